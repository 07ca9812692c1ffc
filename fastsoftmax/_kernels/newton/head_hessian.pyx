"""Products with the part of the Hessian that lies in the rows' heads: see losses/heads.pxd."""

from libc.stdint cimport int32_t

from ..data.rows cimport Rows, Source, input_buffer, read_block
from ..losses.heads cimport HEAD
from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport fs_matrix, fs_selected, fs_selection
from ..runtime.matrix cimport (
    CACHE_LINE, address, prefetch, row_range, share_of, some_cols, some_rows, transposed, within,
)
from ..runtime.native cimport Arena, clear, copy, float64_like, kernels, parts_for, run, vector

import numpy as np

cdef enum:
    BLOCK_VALUES = 512  # that are converted at once


cdef inline void prefetch_rows(fs_matrix source, fs_selection rows) noexcept nogil:
    cdef Py_ssize_t i, line
    for i in range(rows.count if 0 < source.col_step <= 8 else 0):
        for line in range(source.cols * source.col_step // CACHE_LINE + 1):
            prefetch(address(source, fs_selected(&rows, i), 0) + line * CACHE_LINE)


cdef void add_row(const Job *job, Py_ssize_t position, const char *x,
                  const fs_matrix *total) noexcept nogil:
    cdef const int32_t *classes = job.classes + position * HEAD
    cdef const float *p = job.probabilities + position * HEAD
    cdef double scores[HEAD]
    cdef double mass = p[0], mean = 0, tail = job.tails[position] if job.tails else 0, change
    cdef int used = 1, entry
    while used < HEAD and p[used] > 0:
        mass += p[used]
        used += 1
    if not mass > 0 or (used == 1 and not tail):
        return
    if not job.sums_curvature:
        kernels(total.type).chosen_dots(x, &job.direction, classes, used, scores)
        for entry in range(used):
            mean += p[entry] * scores[entry]
    mean /= mass
    for entry in range(used):
        if job.sums_curvature:
            change = 1 - p[entry] / mass * (1 - tail)
        else:
            change = (scores[entry] - mean) + tail * mean
        scores[entry] = job.weights[position] * p[entry] * change
    kernels(total.type).chosen_axpy(x, total, classes, used, scores)


cdef void product_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection mine = share_of(job.rows, part, parts), rows
    cdef fs_matrix buffer = job.buffers[part]
    cdef Py_ssize_t done = 0, i
    cdef double unchecked = 0
    clear(job.totals[part])
    while done < mine.count and not is_interrupted(&job.alarm, part, &unchecked,
                                                   4 * buffer.rows * buffer.cols):
        rows = within(mine, done, buffer.rows)
        done += rows.count
        read_block(job.source, rows, 0, job.source.cols, buffer)
        for i in range(rows.count):
            prefetch_rows(job.source.dense, within(mine, done + i, 1))
            add_row(job, rows.first + i, address(buffer, i, 0), &job.totals[part])


cdef void load_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = share_of(row_range(0, job.direction.rows), part, parts)
    copy(transposed(some_cols(job.given, own.first, own.count)),
         some_rows(job.direction, own.first, own.count))


cdef fs_matrix collected(const Job *job, fs_selection classes) noexcept nogil:
    """Adds up these classes' totals in those of the first part, and returns them."""
    cdef fs_matrix total = some_rows(job.totals[0], classes.first, classes.count)
    cdef Py_ssize_t k
    cdef int other
    for k in range(classes.count):
        for other in range(1, job.parts):
            kernels(total.type).axpy(1, address(job.totals[other], classes.first + k, 0),
                                     address(total, k, 0), total.cols)
    return total


cdef void collect_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = share_of(row_range(0, job.direction.rows), part, parts)
    copy(transposed(collected(job, own)), some_cols(job.out, own.first, own.count))


cdef class HeadHessian:
    """Of the dense rows in `index`, or all, whose heads, weights and tails come in that order.

    A row's curvature is that among the classes of its head. With `tails`, it is also that between
    them and a tail whose scores stay as they are.
    """

    def __cinit__(self, Rows rows not None, bint intercept, index, Py_ssize_t n_classes,
                  classes not None, probabilities not None, weights not None, tails, n_threads):
        cdef Job *job = &self.job
        cdef const Source *source = &rows.source
        cdef Py_ssize_t inputs = source.cols + intercept, i
        if source.is_sparse:
            raise ValueError("Expected dense rows.")
        self.keep, self.arena = (rows, index, classes, probabilities, weights, tails), Arena()
        job.source, job.rows = source, rows.select(index)
        job.classes = <int32_t *>vector(classes, np.int32, job.rows.count * HEAD)
        job.probabilities = <float *>vector(probabilities, np.float32, job.rows.count * HEAD)
        job.weights = <double *>vector(weights, np.float64, job.rows.count)
        job.tails = <float *>vector(tails, np.float32, job.rows.count)
        for i in range(job.rows.count * HEAD):
            if not 0 <= job.classes[i] < n_classes:
                raise ValueError("A head names no class.")
        job.parts = parts_for(job.rows.count * HEAD * (40 + inputs / 4.0), n_threads)
        self.arena.is_shared = job.parts > 1
        job.direction = self.arena.padded(n_classes, inputs, source.type)
        job.buffers = <fs_matrix *>self.arena.take(job.parts * sizeof(fs_matrix))
        job.totals = <fs_matrix *>self.arena.take(job.parts * sizeof(fs_matrix))
        for i in range(job.parts):
            job.buffers[i] = input_buffer(self.arena, 1 + BLOCK_VALUES // (inputs + 16),
                                          source.cols, intercept, source.type)
            job.totals[i] = self.arena.padded(n_classes, inputs, source.type)

    def product(self, direction, out):
        """out = the Hessian times `direction`. For None, it is the sum of the rows, each times
        its curvature in each class's own score."""
        cdef Job *job = &self.job
        job.out, job.sums_curvature = float64_like(out,
                                                   transposed(job.direction)), direction is None
        if direction is not None:
            job.given = float64_like(direction, job.out)
        with nogil:
            if not job.sums_curvature:
                run(load_part, job, job.parts)
            run(product_part, job, job.parts)
            run(collect_part, job, job.parts)
        raise_if_interrupted(&job.alarm)
