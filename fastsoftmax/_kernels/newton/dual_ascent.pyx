"""Coordinate ascent on the dual of L2-penalised cross-entropy, one sparse row at a time.

Each row keeps probabilities q, and the weights are the sum of cost * outer(row, target - q). A
visit finds the q that equals the softmax of the scores which that q itself leads to.
"""

from libc.math cimport expf, fabsf
from libc.stdint cimport int32_t

from ..data.rows cimport Rows
from ..losses.loss cimport Targets, TargetView
from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT32, fs_dual_row, fs_kernels, fs_matrix, fs_selection, fs_sparse
from ..runtime.matrix cimport CACHE_LINE, address, floats, get, prefetch, row_range
from ..runtime.native cimport Arena, kernels, vector, view

import numpy as np

cdef enum:
    MOST_TRIALS = 60
    LONGEST_RISE = 2

cdef double ROW_ERROR = 0.1  # below 1/4, the dual is sure to rise
cdef double ROUNDING = 1e-9


cdef inline double settle_pair(const fs_dual_row *row) noexcept nogil:
    """`settle` of kernels.h for two classes, whose one unknown is the log odds against the label.
    The score and the change are the second class's."""
    cdef float *excess = <float *>row.excess
    cdef float one = 1, sign = 1 - 2 * row.label, stiffness = row.stiffness
    cdef float score = sign * (<float *>row.scores)[0], odds = (<float *>row.logits)[0]
    cdef float before = excess[1 - row.label], q = before, first = score - odds, residual = first
    cdef float longest = 2 * LONGEST_RISE, tail, moved = 0, rise = 0
    cdef int trial
    for trial in range(MOST_TRIALS):
        if row.is_first and trial == 0:
            odds = score
        else:
            residual /= one + stiffness * q * (one - q)
            # Only a step towards even odds can outrun its tangent.
            odds += min(max(residual, -longest), longest) if residual * odds <= 0 else residual
        tail = expf(-fabsf(odds))
        q = (one if odds > 0 else tail) / (one + tail)
        rise = (q - before) * first if trial == 0 and not row.is_first else rise
        moved = stiffness * (q - before)
        residual = score - odds - moved
        if not residual * residual > ROW_ERROR * moved * moved + ROUNDING * (
                4 + stiffness * q * stiffness * q):
            break
    (<float *>row.logits)[0], (<float *>row.change)[0] = odds, sign * (q - before)
    excess[1 - row.label], excess[row.label] = q, -q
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
    cdef fs_matrix logits, scores, change, scratch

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
        self.scores = self.arena.padded(1, outputs, FS_FLOAT32)
        self.change = self.arena.padded(1, outputs, FS_FLOAT32)
        self.scratch = self.arena.padded(3, outputs, FS_FLOAT32)

    def sweep(self, order, double drift):
        """Visits these rows, and notes in `rises` what each adds to the dual. Returns their rough
        share of the objective, over the strength. `drift` is the multipliers' step at each row."""
        cdef fs_selection chosen = self.rows.select(order), one
        cdef const fs_kernels *leaf = kernels(FS_FLOAT32)
        cdef const fs_sparse *x = &self.rows.source.sparse
        cdef const TargetView *target = &self.targets.target
        cdef fs_matrix weights = view(self.weights), q = view(self.excess)
        cdef Py_ssize_t outputs = weights.cols, i, k, row, later
        cdef float *score = floats(self.scores, 0)
        cdef float *changed = floats(self.change, 0)
        cdef fs_dual_row visit = fs_dual_row(q.cols, 0, score, NULL, NULL, changed, self.scratch, 0,
                                             MOST_TRIALS, 0, LONGEST_RISE, ROW_ERROR, ROUNDING)
        cdef double *intercepts = <double *>vector(self.intercepts, np.float64, outputs)
        cdef double *rises = <double *>vector(self.rises, np.float64, q.rows)
        cdef double *imbalance = self.imbalance
        cdef double constant = self.constant, value = 0, unchecked = 0, cost, along, moved
        cdef float *excess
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
                leaf.sparse_gather(x, &one, &weights, &self.scores)
                excess = floats(q, row)
                along = score[0] * excess[1] if outputs == 1 else leaf.dot(score, excess, outputs)
                value -= cost * (excess[label] + along / 2)
                for k in range(outputs):
                    score[k] += <float>intercepts[k]
                for k in range(outputs if target.offset.data else 0):
                    score[k] += get(target.offset, row, k)
                visit.label, visit.logits, visit.excess = label, floats(self.logits, row), excess
                visit.is_first, self.is_visited[row] = not self.is_visited[row], True
                visit.stiffness = cost * (self.squares[row] + constant)
                rises[row] = cost / 2 * (settle_pair(&visit) if outputs == 1
                                         else leaf.settle(&visit))
                leaf.sparse_scatter(x, &one, &self.change, -cost, &weights)
                for k in range(outputs):
                    moved = cost * constant * changed[k]
                    imbalance[k] -= moved
                    intercepts[k] += drift * imbalance[k] - moved
        raise_if_interrupted(&alarm)
        return value
