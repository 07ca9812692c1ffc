"""Passes over a float64 copy of the data that has a row for each input.

Lanes then run along the rows of the data, so none is idle however few the inputs and classes.
"""

cimport numpy as cnp

from ..data.rows cimport Rows
from ..linalg.products cimport multiply, product_cycles, scaled
from ..losses.loss cimport Targets, TargetView, Workspace, loss_and_residual, new_workspace
from ..runtime.csrc cimport FS_FLOAT64, fs_matrix, fs_selected, fs_selection
from ..runtime.matrix cimport (
    get, put, row_range, share_of, some_cols, some_rows, transposed, within,
)
from ..runtime.native cimport (
    Arena, clear, float64_like, kernels, parts_for_call, run_call, vector, view,
)

import numpy as np

cnp.import_array()

cdef object FLOAT64 = np.dtype(np.float64)

cdef enum:
    CHUNK = 256  # rows of the data in one product


cdef struct Part:
    Workspace work
    fs_matrix gradient
    double loss


cdef struct Job:
    const TargetView *target
    fs_selection rows  # of the targets
    fs_matrix x, coef, p
    double scale
    Part *parts


cdef void add_chunk(const Job *job, Part *own, fs_selection chunk) noexcept nogil:
    cdef Py_ssize_t outputs = job.coef.cols, first = job.p.rows - outputs, i, k
    cdef fs_selection rows = within(job.rows, chunk.first, chunk.count)
    cdef fs_matrix x = some_cols(job.x, chunk.first, chunk.count), offset = job.target.offset
    cdef fs_matrix p = transposed(some_cols(job.p, chunk.first, chunk.count))
    cdef fs_matrix scores = some_rows(own.work.scores, 0, chunk.count)
    cdef fs_matrix free = some_cols(scores, first, outputs)
    multiply(transposed(job.coef), x, transposed(free), scaled(1, 0), NULL)
    for i in range(chunk.count if offset.data else 0):
        for k in range(outputs):
            put(free, i, k, get(free, i, k) + get(offset, fs_selected(&rows, i), k))
    own.work.probabilities = p
    own.loss += loss_and_residual(job.target, rows, &own.work, job.scale)
    multiply(x, some_cols(some_rows(own.work.residual, 0, chunk.count), first, outputs),
             own.gradient, scaled(1, 1), NULL)


cdef void sum_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = share_of(row_range(0, job.x.cols), part, parts)
    cdef Py_ssize_t done = 0
    own.loss = 0
    clear(own.gradient)
    while done < mine.count:
        add_chunk(job, own, within(mine, done, CHUNK))
        done += CHUNK


cdef class PassByClass:
    """`columns` are the inputs of the `rows` in `index`, or of all."""

    cdef Job job
    cdef Arena arena
    cdef object keep
    cdef int parts
    cdef double cycles

    def __cinit__(self, cnp.ndarray columns not None, Rows rows not None, Targets targets not None,
                  index, Py_ssize_t outputs, double scale, n_threads):
        cdef Job *job = &self.job
        cdef Py_ssize_t classes = targets.target.classes
        job.x, job.rows = view(columns), rows.select(index)
        job.target, job.scale = &targets.target, scale
        vector(columns, FLOAT64, job.x.rows * job.rows.count)
        if job.target.rows != rows.source.rows or not 0 < outputs <= classes <= outputs + 1:
            raise ValueError("The rows, targets and outputs do not fit each other.")
        if job.target.offset.data and job.target.offset.cols != outputs:
            raise ValueError("The offset needs a column for each output.")
        self.keep, self.arena = (columns, targets, index), Arena.__new__(Arena)
        self.cycles = job.x.cols * (product_cycles(2 * job.x.rows * outputs, FS_FLOAT64)
                                    + 6 * classes + 10)
        self.parts = parts_for_call(self.cycles, n_threads)
        self.arena.is_shared = self.parts > 1
        job.parts = <Part *>self.arena.take(self.parts * sizeof(Part))
        cdef Py_ssize_t height = min(job.x.cols, <Py_ssize_t>CHUNK), part
        cdef Part *own
        for part in range(self.parts):
            own = &job.parts[part]
            own.work = new_workspace(self.arena, height, 1, FS_FLOAT64, True)
            own.work.scores = self.arena.padded(height, classes, FS_FLOAT64, True)
            own.work.residual = self.arena.padded(height, classes, FS_FLOAT64, True)
            own.gradient = self.arena.compact(job.x.rows, outputs, FS_FLOAT64)

    def evaluate(self, coef):
        """The scaled loss, its gradient, and the probabilities with a row for each class."""
        cdef Job *job = &self.job
        coef = cnp.PyArray_GETCONTIGUOUS(<cnp.ndarray?>coef)
        job.coef = float64_like(coef, job.parts[0].gradient)
        gradient = np.zeros((job.coef.rows, job.coef.cols))
        probabilities = np.empty((job.target.classes, job.x.cols))
        job.p = view(probabilities)
        cdef char *total = view(gradient).data
        cdef double loss = 0
        cdef int part
        with nogil:
            run_call(sum_part, job, self.parts, self.cycles)
            for part in range(self.parts):
                loss += job.parts[part].loss
                kernels(FS_FLOAT64).axpy(1, job.parts[part].gradient.data, total,
                                         job.coef.rows * job.coef.cols)
        return job.scale * loss, gradient, probabilities
