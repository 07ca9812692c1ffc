"""Products with the Hessian of the loss, on a weighted sample of rows."""

from cython cimport floating

from ..linalg.products cimport multiply, scaled
from ..losses.loss cimport TargetView, Workspace
from ..losses.passes cimport Job, LinearPass, own_columns, probabilities_of, stops
from ..runtime.alarm cimport raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT32, FS_FLOAT64, fs_matrix, fs_selected, fs_selection
from ..runtime.matrix cimport (
    absent, address, has_contiguous_rows, matrix, row_range, share_of, some_rows, transposed,
    within,
)
from ..runtime.native cimport copy, kernels, run, vector, view

import numpy as np


cdef void factor_rows(const RowFactors *factors, const Workspace *work, fs_selection rows,
                      double *class_curvature, fs_matrix sums, floating *weights) noexcept nogil:
    """Turns the rows' probabilities into p and the weighted a, and sums their curvature."""
    cdef const TargetView *target = factors.job.target
    cdef Py_ssize_t first = rows.first - factors.job.rows.first, classes = target.classes, i, k, row
    cdef fs_matrix all_p = some_rows(factors.p, first, rows.count)
    cdef fs_matrix all_a = some_rows(factors.a, first, rows.count)
    cdef fs_matrix own = some_rows(work.residual, 0, rows.count)
    cdef Py_ssize_t step = all_p.col_step // sizeof(floating)
    cdef floating *traces = weights + rows.count
    cdef floating *a
    for i in range(rows.count):
        row, a = fs_selected(&rows, i), <floating *>address(all_a, i, 0)
        weights[i] = factors.factors[first + i] * (target.weights[row] if target.weights else 1)
        if target.labels:
            a[target.labels[row] * step] = 1
        for k in range(0 if target.labels else classes):
            a[k * step] = target.soft[row * classes + k]
    target.curvature(all_p, all_a, factors.smoothing, factors.convex)
    kernels(own.type).diagonal(&all_p, &all_a, weights, &own, traces)
    for i in range(rows.count):
        factors.row_curvature[first + i], weights[i] = traces[i], 1
    multiply(matrix(weights, 1, rows.count, rows.count * sizeof(floating), sizeof(floating),
                    own.type), own, sums, scaled(1, 0), NULL)
    for k in range(classes):
        class_curvature[k] += (<floating *>sums.data)[k]


cdef void factor_part(void *context, int part, int parts) noexcept nogil:
    cdef RowFactors *factors = <RowFactors *>context
    cdef Job *job = factors.job
    cdef fs_selection mine = share_of(job.rows, part, parts), rows
    cdef double *by_class = <double *>address(factors.class_curvature, part, 0)
    cdef Py_ssize_t done = 0, position
    cdef const Workspace *work = &job.parts[part].work
    cdef fs_matrix sums = some_rows(factors.block_sums, part, 1), p
    cdef double unchecked = 0
    while done < mine.count and not stops(job, part, &unchecked):
        rows = within(mine, done, job.height)
        done += rows.count
        position = rows.first - job.rows.first
        p = some_rows(factors.p, position, rows.count)
        if factors.given.data:
            copy(some_rows(factors.given, position, rows.count), p)
        else:
            probabilities_of(job, &job.parts[part], rows, within(mine, done, job.height), p)
        if factors.p.type == FS_FLOAT32:
            factor_rows(factors, work, rows, by_class, sums, <float *>work.row_weights)
        else:
            factor_rows(factors, work, rows, by_class, sums, <double *>work.row_weights)


cdef void diagonal_part(void *context, int part, int parts) noexcept nogil:
    cdef RowFactors *factors = <RowFactors *>context
    cdef Job *job = factors.job
    cdef fs_selection mine = share_of(row_range(0, job.p.rows), part, parts), rows
    cdef fs_matrix p, a, own
    cdef Py_ssize_t done = 0
    while done < mine.count:
        rows = within(mine, done, job.height)
        done += rows.count
        p, a = some_rows(job.p, rows.first, rows.count), some_rows(job.a, rows.first, rows.count)
        own = some_rows(job.parts[part].work.residual, 0, rows.count)
        kernels(p.type).diagonal(&p, &a, NULL, &own, NULL)
        copy(own_columns(job, own, rows.count),
             some_rows(factors.diagonals, rows.first, rows.count))


cdef class Hessian(LinearPass):
    """The Hessian on the rows in `index`, once `evaluate` has been called."""

    def evaluate(self, weights, row_factors, double smoothing=0, bint convex=False,
                 probabilities=None):
        """Fixes the point, by its `weights` or else its `probabilities`, and a factor for each
        row's weight. loss.pxd explains the others."""
        cdef Job *job = &self.job
        cdef RowFactors *factors = &self.factors
        cdef fs_matrix given = absent(), scores = job.parts[0].work.scores
        cdef Py_ssize_t count = job.rows.count, part
        cdef bint by_class = not has_contiguous_rows(scores)
        if job.p.data:
            raise ValueError("A Hessian is evaluated once.")
        if probabilities is None:
            given, factors.given = self.like_weights(weights), absent()
        else:
            factors.given = view(probabilities)
            if factors.given.rows != count or factors.given.cols != scores.cols:
                raise ValueError("Expected a probability for each row and class.")
        factors.job, factors.smoothing, factors.convex = job, smoothing, convex
        factors.factors = <double *>vector(row_factors, np.float64, count)
        factors.p = self.arena.padded(count, scores.cols, scores.type, by_class)
        factors.a = self.arena.padded(count, scores.cols, scores.type, by_class)
        self.row_curvature = np.empty(count)
        self.class_curvature = np.zeros(scores.cols)
        factors.row_curvature = <double *>view(self.row_curvature).data
        factors.block_sums = self.arena.padded(job.part_count, scores.cols, scores.type)
        factors.class_curvature = self.arena.padded(job.part_count, scores.cols, FS_FLOAT64)
        cdef char *totals = view(self.class_curvature).data
        with nogil:
            if given.data:
                self.load(given, job.weights)
            run(factor_part, factors, job.part_count)
            for part in range(job.part_count):
                kernels(FS_FLOAT64).axpy(1, address(factors.class_curvature, part, 0), totals,
                                         scores.cols)
        raise_if_interrupted(&job.alarm)
        job.p, job.a = factors.p, factors.a
        return self

    def terms(self):
        """p and a, in float64, with a row for each class."""
        terms = np.empty((2, self.job.p.cols, self.job.p.rows))
        copy(transposed(self.job.p), view(terms[0]))
        copy(transposed(self.job.a), view(terms[1]))
        return terms

    def own_curvatures(self):
        """Each row's curvature in each output's own score, with a row for each output."""
        cdef Job *job = &self.job
        if not job.p.data:
            raise ValueError("The Hessian has not been evaluated.")
        curvatures = np.empty((job.weights.cols, job.p.rows))
        self.factors.diagonals = transposed(view(curvatures))
        with nogil:
            run(diagonal_part, &self.factors, job.part_count)
        return curvatures

    def product(self, direction, out):
        """out = the Hessian times `direction`."""
        cdef fs_matrix given = self.like_weights(direction)
        if not self.job.p.data:
            raise ValueError("The Hessian has not been evaluated.")
        with nogil:
            self.load(given, self.job.weights)
        self.sum_rows(out)
