"""Passes of a linear model over rows: its loss and gradient."""

cimport numpy as cnp
from libc.stdint cimport int32_t

from ..runtime.alarm cimport raise_if_interrupted
from ..runtime.csrc cimport (
    FS_FLOAT32, FS_FLOAT64, FS_SOFTMAX, fs_prefetch_hint, fs_matrix, fs_selected, fs_selection,
    fs_type,
)
from .heads cimport HEAD, Heads, keep_heads
from .loss cimport Targets, loss_and_residual, new_workspace
from ..runtime.matrix cimport (
    absent, address, as_stored, get, matrix, merge_rows, put, real_size, row_range, share_of,
    some_rows, transposed, within,
)
from ..linalg.products cimport multiply, product_cycles, scaled, stores_by_class
from ..data.rows cimport (
    Block, Rows, Source, accumulate_outer, block_height, input_buffer, read_and_score, read_block,
    upcoming,
)
from ..runtime.native cimport (
    Arena, clear, copy, float64_like, kernels, parts_for, run, vector, view,
)

import numpy as np

cnp.import_array()

cdef object FLOAT32 = np.dtype(np.float32)

cdef enum:
    FLOAT32_RUN = 1024  # float32 sums move to float64 after about this many rows
    LARGE_MODEL = 20_000  # weights that are worth copying on several threads


cdef void add_to(fs_matrix total, double factor, fs_matrix term, double *wide_row) noexcept nogil:
    """total += factor * term, where both lie the same way. A float32 term may be widened."""
    cdef Py_ssize_t i
    total, term = as_stored(total), as_stored(term)
    if term.type == total.type:
        merge_rows(&total, &term)
    for i in range(total.rows):
        if term.type == total.type:
            kernels(total.type).axpy(factor, address(term, i, 0), address(total, i, 0), total.cols)
        else:
            copy(some_rows(term, i, 1), matrix(wide_row, 1, term.cols, 0, 8, FS_FLOAT64))
            kernels(FS_FLOAT64).axpy(factor, wide_row, address(total, i, 0), total.cols)


cdef void square_norms(const Block *block, float *norms) noexcept nogil:
    cdef fs_matrix dense = block.dense
    cdef const char *values
    cdef Py_ssize_t i, row, start
    for i in range(block.rows.count):
        norms[i] = kernels(dense.type).dot(address(dense, i, 0), address(dense, i, 0), dense.cols)
        if block.sparse:
            row = fs_selected(&block.rows, i)
            start = block.sparse.starts[row]
            values = <const char *>block.sparse.values + start * real_size(dense.type)
            norms[i] += kernels(dense.type).dot(values, values,
                                                block.sparse.starts[row + 1] - start)


cdef Block score(const Job *job, const Part *own, fs_selection rows,
                 fs_selection later) noexcept nogil:
    """A Hessian's product is linear in its direction, so it takes no offset."""
    cdef fs_matrix scores = own_columns(job, own.work.scores, rows.count)
    cdef Block block = read_and_score(job.source, rows, 0, job.source.cols, own.buffer, job.weights,
                                      scores, False, later)
    cdef fs_matrix offset = job.target.offset
    cdef Py_ssize_t i, k
    for i in range(rows.count if offset.data and not job.p.data else 0):
        for k in range(scores.cols):
            put(scores, i, k, get(scores, i, k) + get(offset, fs_selected(&rows, i), k))
    return block


cdef Block residuals_of(Job *job, Part *own, fs_selection rows, fs_selection later) noexcept nogil:
    """Reads a block, and leaves in the workspace what its rows are to be multiplied by."""
    cdef Py_ssize_t position = rows.first - job.rows.first
    cdef fs_matrix p, a
    if job.residuals.data:
        copy(some_rows(job.residuals, position, rows.count),
             own_columns(job, own.work.residual, rows.count))
        return read_block(job.source, rows, 0, job.source.cols, own.buffer)
    cdef Block block = score(job, own, rows, later)
    if job.p.data:
        p, a = some_rows(job.p, position, rows.count), some_rows(job.a, position, rows.count)
        kernels(p.type).curve(&p, &a, &own.work.scores, &own.work.residual)
        return block
    own.work.row_curvature = job.row_curvature + position if job.row_curvature else NULL
    # Scaled here, row weights of any size fit float32.
    own.loss += loss_and_residual(job.target, rows, &own.work, job.scale)
    if job.norms:
        square_norms(&block, job.norms + position)
    if job.heads.classes:
        keep_heads(job.target, &block, &own.work, job.heads, position, own.head_total)
    return block


cdef void gradient_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = share_of(job.rows, part, parts), rows, later
    cdef Py_ssize_t done = 0, pending = 0
    cdef bint widens = own.total.data != own.gradient.data
    cdef fs_prefetch_hint ahead
    cdef Block block
    own.loss = 0
    if widens or mine.count == 0:
        clear(own.total)
    cdef double unchecked = 0
    while done < mine.count and not stops(job, part, &unchecked):
        rows = within(mine, done, job.height)
        later = within(mine, done + rows.count, job.height)
        block = residuals_of(job, own, rows, share_of(later, 0, 2))
        ahead = upcoming(job.source, share_of(later, 1, 2), 0, job.source.cols)
        accumulate_outer(&block, own_columns(job, own.work.residual, rows.count), own.gradient,
                         1, pending > 0, &ahead)
        done, pending = done + rows.count, pending + rows.count
        if widens and (pending >= FLOAT32_RUN or later.count == 0):
            add_to(own.total, 1, own.gradient, own.wide_row)
            pending = 0


cdef void collect_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = share_of(row_range(0, job.out.rows), part, parts)
    cdef fs_matrix total = some_rows(job.parts[0].total, own.first, own.count)
    cdef int other
    for other in range(1, job.part_count):
        add_to(total, 1, some_rows(job.parts[other].total, own.first, own.count), NULL)
    cdef fs_matrix centre = job.source.centre
    cdef Py_ssize_t centred = max(0, min(own.count, centre.cols - own.first))
    if centre.data:
        multiply(some_rows(transposed(centre), own.first, centred), job.intercept_sums,
                 some_rows(total, 0, centred), scaled(-1, 1), NULL)
    copy(total, some_rows(job.out, own.first, own.count))


cdef void probabilities_of(const Job *job, const Part *own, fs_selection rows, fs_selection later,
                           fs_matrix out) noexcept nogil:
    cdef fs_matrix scores = some_rows(own.work.scores, 0, rows.count)
    score(job, own, rows, later)
    kernels(scores.type).softmax(&scores, &out, FS_SOFTMAX, NULL, NULL)


cdef void copy_part(void *context, int part, int parts) noexcept nogil:
    cdef fs_matrix *pair = <fs_matrix *>context
    cdef fs_selection own = share_of(row_range(0, pair[0].rows), part, parts)
    copy(some_rows(pair[0], own.first, own.count), some_rows(pair[1], own.first, own.count))


cdef class LinearPass:
    """Working memory for passes over some rows (`index`, or all), for one thread of Python.

    Weights have a row for each feature and then one for the intercept, if any. They have a column
    for each class or, with two classes, maybe only for the second.
    """

    def __cinit__(self, Rows rows not None, Targets targets not None, Py_ssize_t outputs,
                  bint intercept, index=None, n_threads=None):
        cdef Job *job = &self.job
        cdef const Source *source = &rows.source
        cdef Py_ssize_t classes = targets.target.classes, inputs = source.cols + intercept
        cdef fs_type type = source.type
        if targets.target.rows != source.rows or not 0 < outputs <= classes <= outputs + 1:
            raise ValueError("The rows, targets and outputs do not fit each other.")
        if targets.target.offset.data and targets.target.offset.cols != outputs:
            raise ValueError("The offset needs a column for each output.")
        if source.centre.data and not intercept:
            raise ValueError("Only a model with an intercept can centre its rows.")
        self.rows, self.keep, self.arena = rows, (targets, index), Arena.__new__(Arena)
        job.source, job.target, job.rows = source, &targets.target, rows.select(index)
        job.height = max(1, min(block_height(source, classes), job.rows.count))

        cdef bint by_class = not source.is_sparse and stores_by_class(inputs, outputs, type)
        cdef double entries = source.row_entries + 1
        self.cycles = job.rows.count * (product_cycles(2 * entries * outputs, type)
                                        + entries * real_size(type) / 8 + 2 * classes + 10)
        if source.is_sparse:
            self.cycles = 4 * self.cycles + 2.0 * inputs * outputs
        job.row_cycles = self.cycles / max(job.rows.count, 1)
        # Each thread sums a gradient of its own, which a few rows would not repay.
        job.part_count = min(parts_for(self.cycles, n_threads),
                             1 + <int>min(job.rows.count * entries / inputs / 4, 1e3))
        self.arena.is_shared = job.part_count > 1
        job.parts = <Part *>self.arena.take(job.part_count * sizeof(Part))
        cdef Part *own
        cdef int part
        for part in range(job.part_count):
            own = &job.parts[part]
            own.buffer = input_buffer(self.arena, job.height,
                                      0 if source.is_sparse else source.cols, intercept, type)
            own.work = new_workspace(self.arena, job.height, classes, type, by_class)
        if job.source.is_sparse:
            job.weights = self.arena.compact(inputs, outputs, type)
            job.intercept_sums = self.arena.padded(1, outputs, type)
        else:
            job.weights = self.arena.padded(inputs, outputs, type, by_class)
        for part in range(job.part_count):
            own = &job.parts[part]
            if job.source.is_sparse:
                own.gradient = own.total = self.arena.compact(inputs, outputs, type)
                continue
            own.gradient = own.total = self.arena.padded(inputs, outputs, type, by_class)
            if type == FS_FLOAT32 and job.rows.count > 4 * FLOAT32_RUN * job.part_count:
                own.total = self.arena.padded(inputs, outputs, FS_FLOAT64, by_class)
                own.wide_row = <double *>self.arena.take(8 * max(inputs, outputs))

    cdef fs_matrix like_weights(self, array) except *:
        cdef fs_matrix given = view(array)
        if given.rows != self.job.weights.rows or given.cols != self.job.weights.cols:
            raise ValueError(f"Expected weights of shape "
                             f"{(self.job.weights.rows, self.job.weights.cols)}.")
        return given

    cdef void load(self, fs_matrix given, fs_matrix own) noexcept nogil:
        """Converts weights for the products. The intercepts make up for a sparse centre."""
        cdef fs_matrix centre = self.job.source.centre
        cdef fs_matrix pair[2]
        pair[0], pair[1] = given, own
        run(copy_part, pair, self.job.part_count if given.rows * given.cols > LARGE_MODEL else 1)
        if centre.data:
            multiply(centre, some_rows(own, 0, centre.cols), some_rows(own, centre.cols, 1),
                     scaled(-1, 1), NULL)

    cdef void sum_rows(self, out) except *:
        """Runs the job, and adds the threads' totals into `out`."""
        cdef Job *job = &self.job
        job.out = float64_like(out, job.weights)
        cdef int part, parts = job.part_count if job.out.rows * job.out.cols > LARGE_MODEL else 1
        with nogil:
            run(gradient_part, job, job.part_count)
            if job.source.centre.data:
                clear(job.intercept_sums)
                for part in range(job.part_count):
                    add_to(job.intercept_sums, 1,
                           some_rows(job.parts[part].total, job.source.cols, 1), NULL)
            run(collect_part, job, parts)
        job.residuals = absent()
        raise_if_interrupted(&job.alarm)

    def gradient(self, weights, double scale=1.0, row_curvature=None, norms=None, heads=None,
                 double head_floor=0):
        """`scale` times the weighted sum of the losses, and its float64 gradient.

        Two optional float32 arrays receive each row's rough curvature in the scores, and its
        squared length. `heads` are the arrays of heads.pxd, to be filled above `head_floor`.
        """
        cdef Job *job = &self.job
        cdef fs_matrix given = self.like_weights(weights)
        cdef Py_ssize_t count = job.rows.count
        cdef int part
        if job.p.data:
            raise ValueError("A Hessian has no gradient.")
        job.scale, job.heads = scale, Heads(NULL, NULL, NULL, 0)
        job.row_curvature = <float *>vector(row_curvature, FLOAT32, count)
        job.norms = <float *>vector(norms, FLOAT32, count)
        if heads is not None:
            if not job.target.labels or given.cols != job.target.classes:
                raise ValueError("Heads need hard labels, and an output for each class.")
            job.heads = Heads(<int32_t *>vector(heads[0], np.int32, count * HEAD),
                              <float *>vector(heads[1], FLOAT32, count * HEAD),
                              <float *>vector(heads[2], FLOAT32, count), head_floor)
            for part in range(0 if job.source.is_sparse else job.part_count):
                if not job.parts[part].head_total.data:
                    job.parts[part].head_total = self.arena.padded(given.cols, given.rows,
                                                                   job.source.type)
                clear(job.parts[part].head_total)
        out = np.empty((given.rows, given.cols))
        with nogil:
            self.load(given, job.weights)
        self.sum_rows(out)
        cdef double loss = 0
        for part in range(job.part_count):
            loss += job.parts[part].loss
        return scale * loss, out

    def head_gradient(self):
        """The part of the last gradient that came from the heads of dense rows."""
        cdef Job *job = &self.job
        cdef int part
        if not job.parts[job.part_count - 1].head_total.data:
            raise ValueError("No pass has kept the heads of dense rows.")
        total = np.zeros((job.weights.cols, job.weights.rows))
        wide_row = np.empty(job.weights.rows)
        for part in range(job.part_count):
            add_to(view(total), 1, job.parts[part].head_total, <double *>view(wide_row).data)
        return total.T

    def transposed_product(self, residuals):
        """The sum over the rows of outer(row, its row of `residuals`)."""
        cdef Job *job = &self.job
        cdef fs_matrix given = view(residuals)
        if given.rows != job.rows.count or given.cols != job.weights.cols:
            raise ValueError("Expected a residual for each row and output.")
        out = np.empty((job.weights.rows, job.weights.cols))
        job.residuals = given
        self.sum_rows(out)
        return out
