"""Passes over a float64 copy of the data that has a row for each input.

Lanes then run along the rows of the data, so none is idle however few the inputs and classes.
"""

cimport numpy as cnp

from ..linalg.products cimport multiply, product_cycles, scaled
from ..losses.loss cimport Targets, TargetView, Workspace, loss_and_residual, new_workspace
from ..runtime.csrc cimport FS_FLOAT64, fs_matrix, fs_selection
from ..runtime.matrix cimport (
    absent, row_range, share_of, some_cols, some_rows, transposed, within,
)
from ..runtime.native cimport (
    Arena, clear, copy, doubles, float64_like, kernels, parts_for_call, run_call, view,
)

import numpy as np

cnp.import_array()

cdef enum:
    SCORES = 8192  # and other values for each row, in one block. Long runs suit the memory best.


cdef struct Part:
    Workspace work
    fs_matrix gradient
    double loss


cdef struct Job:
    const TargetView *target
    fs_matrix x, coef, offset, p, residuals
    double scale
    Py_ssize_t height
    Part *parts


cdef void add_chunk(const Job *job, Part *own, fs_selection rows) noexcept nogil:
    cdef Py_ssize_t outputs = job.coef.cols, first = job.p.rows - outputs
    cdef fs_matrix x = some_cols(job.x, rows.first, rows.count)
    cdef fs_matrix scores = some_cols(some_rows(own.work.scores, 0, rows.count), first, outputs)
    cdef fs_matrix residual = some_cols(some_rows(own.work.residual, 0, rows.count), first, outputs)
    if job.offset.data:
        copy(some_cols(job.offset, rows.first, rows.count), transposed(scores))
    multiply(transposed(job.coef), x, transposed(scores), scaled(1, job.offset.data != NULL), NULL)
    own.work.probabilities = transposed(some_cols(job.p, rows.first, rows.count))
    own.loss += loss_and_residual(job.target, rows, &own.work, job.scale)
    multiply(x, residual, own.gradient, scaled(1, 1), NULL)
    if job.residuals.data:
        copy(transposed(residual), some_cols(job.residuals, rows.first, rows.count))


cdef void sum_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = share_of(row_range(0, job.x.cols), part, parts)
    cdef Py_ssize_t done = 0
    own.loss = 0
    clear(own.gradient)
    while done < mine.count:
        add_chunk(job, own, within(mine, done, job.height))
        done += job.height


cdef fs_matrix by_output(const Job *job, array) except *:
    if array is None:
        return absent()
    cdef fs_matrix given = view(array)
    if given.rows != job.coef.cols or given.cols != job.x.cols:
        raise ValueError("Expected a row for each output, and a column for each row of the data.")
    return given


cdef class PassByClass:
    """`columns` may be none at all. The `targets`' own offset is ignored."""

    cdef Job job
    cdef Arena arena
    cdef object keep
    cdef int parts
    cdef double cycles

    def __cinit__(self, cnp.ndarray columns not None, Targets targets not None, Py_ssize_t outputs,
                  double scale, n_threads):
        cdef Job *job = &self.job
        cdef Py_ssize_t classes = targets.target.classes
        job.x, job.target, job.scale = view(columns), &targets.target, scale
        doubles(columns, job.x.rows * job.x.cols)
        if job.target.rows != job.x.cols or not 0 < outputs <= classes <= outputs + 1:
            raise ValueError("The columns, targets and outputs do not fit each other.")
        self.keep, self.arena = (columns, targets), Arena.__new__(Arena)
        self.cycles = job.x.cols * (product_cycles(2 * job.x.rows * outputs, FS_FLOAT64)
                                    + 6 * classes + 10)
        self.parts = parts_for_call(self.cycles, n_threads)
        self.arena.is_shared = self.parts > 1
        job.parts = <Part *>self.arena.take(self.parts * sizeof(Part))
        cdef Py_ssize_t height = min(job.x.cols, max(SCORES // (classes + 6) // 32, 4) * 32), part
        job.height, job.p.rows, job.p.cols = height, classes, job.x.cols
        cdef Part *own
        for part in range(self.parts):
            own = &job.parts[part]
            own.work = new_workspace(self.arena, height, 1, FS_FLOAT64, True)
            own.work.scores = self.arena.padded(height, classes, FS_FLOAT64, True)
            own.work.residual = self.arena.padded(height, classes, FS_FLOAT64, True)
            own.gradient = self.arena.compact(job.x.rows, outputs, FS_FLOAT64)

    def evaluate(self, coef, offset=None, residuals=None, probabilities=None):
        """The scaled loss, its gradient, and the probabilities with a row for each class.

        `offset` is added to the scores, and `residuals` receives the gradient in them. Both have a
        row for each output, and they may be the same array.
        """
        cdef Job *job = &self.job
        coef = cnp.PyArray_GETCONTIGUOUS(<cnp.ndarray?>coef)
        job.coef = float64_like(coef, job.parts[0].gradient)
        job.offset, job.residuals = by_output(job, offset), by_output(job, residuals)
        if residuals is not None:
            doubles(residuals, job.coef.cols * job.x.cols)
        gradient = np.zeros((job.coef.rows, job.coef.cols))
        if probabilities is None:
            probabilities = np.empty((job.target.classes, job.x.cols))
        job.p = float64_like(probabilities, job.p)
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
