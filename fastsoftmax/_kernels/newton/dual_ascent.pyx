"""Coordinate ascent on the dual of L2-penalised cross-entropy, one sparse row at a time.

Each row keeps probabilities q, and the weights are the sum of cost * outer(row, target - q). A
visit finds the q that equals the softmax of the scores which that q itself leads to.
"""

from libc.math cimport expf, fabsf
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from ..data.rows cimport Rows
from ..losses.loss cimport Targets, TargetView
from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT32, FS_SOFTMAX, fs_kernels, fs_matrix, fs_selection, fs_sparse
from ..runtime.matrix cimport (
    CACHE_LINE, address, get, matrix, prefetch, row_range, some_cols, some_rows,
)
from ..runtime.native cimport Arena, kernels, vector, view

import numpy as np

cdef enum:
    SCORES, RESIDUAL, STEP, CHANGE, TRIAL, DAMPED, ONES, SCRATCH_ROWS

cdef enum:
    MOST_TRIALS = 60
    LONGEST_RISE = 2  # of a score in one trial, since the exponential outruns its tangent

# Squared, and beside the change of the scores. Below 1/4, the dual is sure to rise.
cdef double ROW_ERROR = 0.1
cdef double ROUNDING = 1e-9  # squared, of a float32 score


cdef inline float *line(fs_matrix m, Py_ssize_t row) noexcept nogil:
    return <float *>address(m, row, 0)


cdef inline float dot(const fs_kernels *leaf, const float *a, const float *b,
                      Py_ssize_t count) noexcept nogil:
    return <float>leaf.dot(a, b, count)


cdef double settle_row(const fs_kernels *leaf, fs_matrix scratch, float *z, float *excess,
                       int32_t label, float stiffness, bint is_first) noexcept nogil:
    """Solves z + stiffness (softmax(z) - q) = scores by Newton's method, whose Jacobian is a
    diagonal less a matrix of rank one. Moves q there, and returns about twice the dual's rise.

    `excess` is q less the target, which keeps the digits of a row that is nearly certain.
    """
    cdef Py_ssize_t classes = scratch.cols, k, trial
    cdef float *scores = line(scratch, SCORES)
    cdef float *residual = line(scratch, RESIDUAL)
    cdef float *step = line(scratch, STEP)
    cdef float *change = line(scratch, CHANGE)
    cdef float *damped = line(scratch, DAMPED)
    cdef float *ones = line(scratch, ONES)
    cdef float *p = excess
    cdef fs_matrix logits = matrix(z, 1, classes, 4 * classes, 4, FS_FLOAT32)
    cdef fs_matrix trial_p = some_rows(scratch, TRIAL, 1)
    cdef float mean, longest = LONGEST_RISE, one = 1
    cdef double error, moved = 0, rise = 0, rounding
    for k in range(classes):
        residual[k] = scores[k] - z[k]
    for trial in range(MOST_TRIALS):
        if is_first and trial == 0:
            memcpy(z, scores, classes * sizeof(float))
        else:
            for k in range(classes):
                step[k] = one / (one + stiffness * p[k])
                damped[k] = step[k] * p[k]
            step[label] = one / (one + stiffness * max(one + p[label], 0))
            damped[label] = step[label] * (one + p[label])
            mean = dot(leaf, damped, residual, classes) / dot(leaf, damped, ones, classes)
            for k in range(classes):
                z[k] += min(step[k] * (residual[k] - mean), longest)
        p = line(scratch, TRIAL)
        leaf.softmax(&logits, &trial_p, FS_SOFTMAX, NULL, NULL)
        ones[label] = 0
        p[label] = -dot(leaf, p, ones, classes)
        ones[label] = 1
        for k in range(classes):
            change[k] = p[k] - excess[k]
        if trial == 0 and not is_first:
            rise = dot(leaf, change, residual, classes)
        for k in range(classes):
            residual[k] = scores[k] - z[k] - stiffness * change[k]
        mean = dot(leaf, residual, ones, classes) / classes  # which changes no probability
        for k in range(classes):
            z[k] += mean
            residual[k] -= mean
        error = dot(leaf, residual, residual, classes)
        moved = stiffness * dot(leaf, change, change, classes)
        rounding = ROUNDING * (classes + stiffness * p[label] * stiffness * p[label])
        if not error > ROW_ERROR * stiffness * moved + rounding:
            break
    for k in range(classes):
        excess[k] = p[k]
    return max(rise, moved)


cdef inline double settle_pair(float score, float *z, float *excess, int32_t label, float stiffness,
                               bint is_first, float *change) noexcept nogil:
    """The same in one unknown: the log odds of the class that is not the label."""
    cdef float one = 1, sign = 1 - 2 * label, before = excess[1 - label], q = before
    cdef float odds = z[0], first = sign * score - odds, residual = first
    cdef float longest = 2 * LONGEST_RISE, tail, moved = 0, rise = 0
    cdef int trial
    for trial in range(MOST_TRIALS):
        if is_first and trial == 0:
            odds += residual
        else:
            residual /= one + stiffness * q * (one - q)
            # Only a step towards even odds, and past them, can outrun its tangent.
            odds += min(max(residual, -longest), longest) if residual * odds <= 0 else residual
        tail = expf(-fabsf(odds))
        q = (one if odds > 0 else tail) / (one + tail)
        rise = (q - before) * first if trial == 0 and not is_first else rise
        moved = stiffness * (q - before)
        residual = sign * score - odds - moved
        if not residual * residual > ROW_ERROR * moved * moved + ROUNDING * (
                4 + stiffness * q * stiffness * q):
            break
    z[0], excess[1 - label], excess[label], change[0] = odds, q, -q, sign * (q - before)
    return max(rise, moved * (q - before))


cdef void fetch_row(const fs_sparse *x, Py_ssize_t row) noexcept nogil:
    cdef Py_ssize_t entry = x.starts[row]
    while entry < x.starts[row + 1]:
        prefetch(x.columns + entry)
        prefetch(<const float *>x.values + entry)
        entry += CACHE_LINE // sizeof(float)


cdef class DualAscent:
    """Starts from zero weights, where q is the targets. `costs` has each row's weight over the
    penalty's strength, and `squares` its squared length.

    The intercepts move as the weights of a constant feature with the square `constant`, and drift
    until the residuals balance (the method of multipliers).
    """

    cdef readonly object weights, intercepts, excess, rises
    cdef Rows rows
    cdef Targets targets
    cdef Arena arena
    cdef object keep
    cdef const double *costs
    cdef const double *squares
    cdef double *imbalance
    cdef char *is_visited
    cdef double constant
    cdef fs_matrix logits, scratch

    def __cinit__(self, Rows rows not None, Targets targets not None, costs, squares, intercepts,
                  double constant):
        cdef Py_ssize_t count = rows.source.rows, classes = targets.target.classes
        cdef Py_ssize_t outputs = len(intercepts)
        if not (rows.is_sparse and rows.source.type == FS_FLOAT32 and targets.target.labels
                and targets.target.rows == count and 0 < outputs and classes == max(outputs, 2)
                and (targets.offset is None or targets.target.offset.cols == outputs)):
            raise ValueError("Expected sparse float32 rows, and a label for each.")
        self.rows, self.targets, self.keep, self.arena = rows, targets, (costs, squares), Arena()
        self.costs = <double *>vector(costs, np.float64, count)
        self.squares, self.constant = <double *>vector(squares, np.float64, count), constant
        self.weights = np.zeros((rows.source.cols, outputs), np.float32)
        self.intercepts, self.rises = np.array(intercepts, np.float64), np.zeros(count)
        self.excess = np.zeros((count, classes), np.float32)
        self.imbalance = <double *>self.arena.take(8 * outputs)
        self.is_visited = <char *>self.arena.take(count)
        self.logits = self.arena.compact(count, outputs, FS_FLOAT32)
        self.scratch = self.arena.padded(SCRATCH_ROWS, classes, FS_FLOAT32)
        cdef Py_ssize_t k
        for k in range(classes):
            line(self.scratch, ONES)[k] = 1

    def sweep(self, order, double drift):
        """Visits these rows, and notes in `rises` what each adds to the dual. Returns their rough
        share of the objective, over the strength. `drift` is the multipliers' step at each row."""
        cdef fs_selection chosen = self.rows.select(order), one
        cdef const fs_kernels *leaf = kernels(FS_FLOAT32)
        cdef const fs_sparse *x = &self.rows.source.sparse
        cdef const TargetView *target = &self.targets.target
        cdef fs_matrix weights = view(self.weights), q = view(self.excess)
        cdef Py_ssize_t outputs = weights.cols, first = q.cols - outputs, i, k, row, later
        cdef fs_matrix scratch = self.scratch, own = some_cols(scratch, first, outputs)
        cdef fs_matrix scores = some_rows(own, SCORES, 1), change = some_rows(own, CHANGE, 1)
        cdef float *score = line(scores, 0)
        cdef float *changed = line(change, 0)
        cdef double *intercepts = <double *>vector(self.intercepts, np.float64, outputs)
        cdef double *rises = <double *>vector(self.rises, np.float64, q.rows)
        cdef double *imbalance = self.imbalance
        cdef double constant = self.constant, value = 0, unchecked = 0, cost, stiffness, moved
        cdef double along, rise
        cdef float *excess
        cdef float *z
        cdef int32_t label
        cdef int alarm = 0
        if chosen.index == NULL:
            raise ValueError("Expected an order of the rows.")
        with nogil:
            for i in range(chosen.count):
                if is_interrupted(&alarm, 0, &unchecked, self.rows.source.row_entries * q.cols):
                    break
                row, later = chosen.index[i], chosen.index[min(i + 2, chosen.count - 1)]
                one, cost, label = row_range(row, 1), self.costs[row], target.labels[row]
                prefetch(x.starts + chosen.index[min(i + 8, chosen.count - 1)])
                fetch_row(x, later)
                for k in range(1 + q.row_step // CACHE_LINE):
                    prefetch(address(q, later, 0) + k * CACHE_LINE)
                    prefetch(address(self.logits, later, 0) + k * CACHE_LINE)
                leaf.sparse_gather(x, &one, &weights, &scores)
                excess = line(q, row)
                along = dot(leaf, score, excess, outputs) if first == 0 else score[0] * excess[1]
                value -= cost * (excess[label] + along / 2)
                for k in range(outputs):
                    score[k] += <float>intercepts[k]
                for k in range(outputs if target.offset.data else 0):
                    score[k] += get(target.offset, row, k)
                stiffness, z = cost * (self.squares[row] + constant), line(self.logits, row)
                if first:
                    rise = settle_pair(score[0], z, excess, label, stiffness,
                                       not self.is_visited[row], changed)
                else:
                    rise = settle_row(leaf, scratch, z, excess, label, stiffness,
                                      not self.is_visited[row])
                rises[row], self.is_visited[row] = cost / 2 * rise, True
                leaf.sparse_scatter(x, &one, &change, -cost, &weights)
                for k in range(outputs):
                    moved = cost * constant * changed[k]
                    imbalance[k] -= moved
                    intercepts[k] += drift * imbalance[k] - moved
        raise_if_interrupted(&alarm)
        return value
