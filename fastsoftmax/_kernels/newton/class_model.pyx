"""The Hessian's model for many classes, and its preconditioner: see solvers/newton/many_classes.py.

Vectors are float64 with a row for each class, in a basis that makes the covariance diagonal. Each
thread takes some of the classes.
"""

from ..linalg.products cimport multiply, scaled
from ..runtime.alarm cimport raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT64, fs_matrix, fs_selection, fs_task
from ..runtime.matrix cimport address, get, put, row_range, share_of, some_rows, transposed
from ..runtime.native cimport Arena, copy, doubles, float64_like, kernels, run, vector, view
from .head_hessian cimport HeadHessian, Job as Heads, collected, product_part

import numpy as np

cdef enum:
    PANEL = 192  # classes that change their basis at once


cdef struct Job:
    Heads *heads
    fs_matrix basis, basis_transposed  # in the type of the rows
    fs_matrix *panels                  # room for each part, in that type
    fs_matrix given, out
    fs_matrix sums                     # over each part's classes
    bint intercept
    # For each input:
    const double *variances
    const double *ridge
    const double *l2                   # in the plain basis
    # For each class:
    const double *tail_mass
    const double *curvature
    fs_matrix tail_means, means


cdef inline double *row(fs_matrix m, Py_ssize_t k) noexcept nogil:
    return <double *>address(m, k, 0)


cdef inline double dot(const double *x, const double *y, Py_ssize_t count) noexcept nogil:
    return kernels(FS_FLOAT64).dot(x, y, count)


cdef inline fs_selection classes_of(const Job *job, int part, int parts) noexcept nogil:
    return share_of(row_range(0, job.heads.direction.rows), part, parts)


cdef void to_plain_part(void *context, int part, int parts) noexcept nogil:
    """From `given` to the heads' direction."""
    cdef Job *job = <Job *>context
    cdef fs_selection own = classes_of(job, part, parts)
    cdef fs_matrix panel
    cdef Py_ssize_t first = own.first
    while first < own.first + own.count:
        panel = some_rows(job.panels[part], 0, min(job.panels[part].rows,
                                                   own.first + own.count - first))
        copy(some_rows(job.given, first, panel.rows), panel)
        multiply(panel, job.basis_transposed, some_rows(job.heads.direction, first, panel.rows),
                 scaled(1, 0), NULL)
        first += panel.rows


cdef void turn(const Job *job, int part, fs_matrix plain, Py_ssize_t first) noexcept nogil:
    """Writes these gradients to `out` in the model's basis, from the row `first` on."""
    cdef fs_matrix panel
    cdef Py_ssize_t done = 0
    while done < plain.rows:
        panel = some_rows(job.panels[part], 0, min(job.panels[part].rows, plain.rows - done))
        multiply(some_rows(plain, done, panel.rows), job.basis, panel, scaled(1, 0), NULL)
        copy(panel, some_rows(job.out, first + done, panel.rows))
        done += panel.rows


cdef void turn_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = classes_of(job, part, parts)
    cdef fs_matrix plain = some_rows(job.heads.direction, own.first, own.count)
    copy(some_rows(job.given, own.first, own.count), plain)
    turn(job, part, plain, own.first)


cdef void add_penalty(const Job *job, fs_matrix direction, fs_matrix total) noexcept nogil:
    cdef Py_ssize_t k, j
    for k in range(total.rows):
        for j in range(total.cols):
            put(total, k, j, get(total, k, j) + job.l2[j] * get(direction, k, j))


cdef void image_part(void *context, int part, int parts) noexcept nogil:
    """Adds the penalty and the tails to the heads' product."""
    cdef Job *job = <Job *>context
    cdef fs_selection own = classes_of(job, part, parts)
    cdef fs_matrix total = collected(job.heads, own)
    cdef Py_ssize_t inputs = total.cols, k, j
    cdef const double *variances = job.variances
    cdef const double *direction
    cdef const double *mean
    cdef double *out
    cdef double mass, along
    add_penalty(job, some_rows(job.heads.direction, own.first, own.count), total)
    turn(job, part, total, own.first)
    for k in range(own.first, own.first + own.count):
        direction, mean, out = row(job.given, k), row(job.tail_means, k), row(job.out, k)
        mass, along = job.tail_mass[k], dot(mean, direction, inputs)
        for j in range(inputs):
            out[j] += mass * (variances[j] * direction[j] + along * mean[j])
        kernels(FS_FLOAT64).axpy(1, out, row(job.sums, part), inputs)


cdef void inverse_part(void *context, int part, int parts) noexcept nogil:
    """Inverts curvature (covariance + mean mean') + ridge, class by class."""
    cdef Job *job = <Job *>context
    cdef fs_selection own = classes_of(job, part, parts)
    cdef Py_ssize_t features = job.out.cols - job.intercept, k, j
    cdef const double *variances = job.variances
    cdef const double *ridge = job.ridge
    cdef const double *residual
    cdef const double *mean
    cdef double *out
    cdef double curvature, level
    for k in range(own.first, own.first + own.count):
        residual, mean, out = row(job.given, k), row(job.means, k), row(job.out, k)
        curvature = job.curvature[k]
        if job.intercept:
            level = residual[features]
        else:  # by Sherman and Morrison's formula
            for j in range(features):
                out[j] = mean[j] / (variances[j] * curvature + ridge[j])
            level = dot(out, residual, features) / (1 / curvature + dot(out, mean, features))
        for j in range(features):
            out[j] = (residual[j] - level * mean[j]) / (variances[j] * curvature + ridge[j])
        if job.intercept:
            out[features] = level / curvature - dot(mean, out, features)
        kernels(FS_FLOAT64).axpy(1, out, row(job.sums, part), job.out.cols)


cdef void centre_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = classes_of(job, part, parts)
    cdef Py_ssize_t k
    for k in range(own.first, own.first + own.count):
        kernels(FS_FLOAT64).axpy(-1.0 / job.out.rows, job.sums.data, row(job.out, k), job.out.cols)


cdef void plain_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = classes_of(job, part, parts)
    to_plain_part(context, part, parts)
    copy(some_rows(job.heads.direction, own.first, own.count),
         some_rows(job.out, own.first, own.count))


cdef class ClassModel:
    """`basis` has a row and a column for each input. `variances` and `ridge` are the diagonals of
    the covariance and of the penalty in it, and `l2` is the penalty's in the plain basis."""

    cdef Job job
    cdef Arena arena
    cdef object keep, terms, sums

    def __cinit__(self, HeadHessian heads not None, basis, basis_transposed, variances, ridge, l2,
                  bint intercept):
        cdef Job *job = &self.job
        cdef fs_matrix like = heads.job.direction
        cdef int part
        self.keep, self.arena = (heads, basis, basis_transposed, variances, ridge, l2), Arena()
        job.heads, job.intercept = &heads.job, intercept
        job.basis, job.basis_transposed = view(basis), view(basis_transposed)
        for given in basis, basis_transposed:
            vector(given, heads.keep[0].dtype, like.cols * like.cols)
        if job.basis.rows != like.cols or job.basis_transposed.rows != like.cols:
            raise ValueError("The basis does not fit the inputs.")
        job.variances = doubles(variances, like.cols)
        job.ridge = doubles(ridge, like.cols)
        job.l2 = doubles(l2, like.cols)
        self.sums = np.empty((heads.job.parts, like.cols))
        job.sums = view(self.sums)
        job.panels = <fs_matrix *>self.arena.take(heads.job.parts * sizeof(fs_matrix))
        for part in range(heads.job.parts):
            job.panels[part] = self.arena.padded(min(like.rows, <Py_ssize_t>PANEL), like.cols,
                                                 like.type)

    def describe(self, tail_mass, tail_means, curvature, means):
        """Each class's tail, and all its curvature. The means are in the model's basis."""
        cdef Job *job = &self.job
        job.curvature, self.terms = NULL, (tail_mass, tail_means, curvature, means)
        job.tail_means = float64_like(tail_means, job.heads.direction)
        job.means = float64_like(means, job.heads.direction)
        job.tail_mass = doubles(tail_mass, job.means.rows)
        job.curvature = doubles(curvature, job.means.rows)

    def turned(self, gradient):
        """In the model's basis, from a plain gradient with a row for each input."""
        cdef Job *job = &self.job
        turned = np.empty((job.heads.direction.rows, job.heads.direction.cols))
        job.out = view(turned)
        job.given = transposed(float64_like(gradient, transposed(job.out)))
        with nogil:
            run(turn_part, job, job.heads.parts)
        return turned

    def plain(self, step):
        """A step's plain coefficients, with a row for each input."""
        cdef Job *job = &self.job
        job.given = float64_like(step, job.heads.direction)
        plain = np.empty((job.given.cols, job.given.rows))
        job.out = transposed(view(plain))
        with nogil:
            run(plain_part, job, job.heads.parts)
        return plain

    cdef void take(self, given, out) except *:
        if not self.job.curvature:
            raise ValueError("The classes have not been described.")
        self.job.given = float64_like(given, self.job.means)
        self.job.out = float64_like(out, self.job.means)

    cdef void run_and_centre(self, fs_task task) except *:
        """Adding the same to every class changes no probability."""
        self.sums.fill(0)
        with nogil:
            run(task, &self.job, self.job.heads.parts)
        self.sums[0] = self.sums.sum(axis=0)
        with nogil:
            run(centre_part, &self.job, self.job.heads.parts)

    def product(self, direction, out):
        cdef Job *job = &self.job
        self.take(direction, out)
        job.heads.sums_curvature = False
        with nogil:
            run(to_plain_part, job, job.heads.parts)
            run(product_part, job.heads, job.heads.parts)
        raise_if_interrupted(&job.heads.alarm)
        self.run_and_centre(image_part)

    def precondition(self, residual, out):
        self.take(residual, out)
        self.run_and_centre(inverse_part)
