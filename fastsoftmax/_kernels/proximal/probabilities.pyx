"""What follows from float64 probabilities that have a row for each class."""

from libc.float cimport DBL_MIN

from ..losses.loss cimport Targets, TargetView
from ..runtime.csrc cimport FS_FLOAT64, FS_MAX_PARTS, FS_SOFTMAX, fs_matrix, fs_selection
from ..runtime.matrix cimport address, row_range, share_of, some_cols, transposed, within
from ..runtime.native cimport (
    clear, copy, doubles, kernels, parts_for, parts_for_call, run, run_call, view,
)

import numpy as np

cdef enum:
    HEIGHT = 256  # rows of the data at once


cdef struct Job:
    const TargetView *target
    fs_matrix given, p, terms
    const double *shares
    double smoothing
    double sums[FS_MAX_PARTS]


cdef fs_matrix checked(array, Py_ssize_t rows) except *:
    cdef fs_matrix given = view(array)
    doubles(array, given.rows * rows)
    return given


cdef inline fs_matrix by_row(fs_matrix by_class, fs_selection rows) noexcept nogil:
    return transposed(some_cols(by_class, rows.first, rows.count))


cdef void factor_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef const TargetView *target = job.target
    cdef fs_selection mine = share_of(row_range(0, job.p.cols), part, parts), rows
    cdef fs_matrix p, a
    cdef Py_ssize_t block, i, k
    for block in range((mine.count + HEIGHT - 1) // HEIGHT):
        rows = within(mine, block * HEIGHT, HEIGHT)
        p, a = by_row(job.p, rows), by_row(job.terms, rows)
        copy(by_row(job.given, rows), p)
        clear(a)
        for i in range(rows.count):
            if target.labels:
                (<double *>address(a, i, target.labels[rows.first + i]))[0] = 1
            for k in range(0 if target.labels else target.classes):
                (<double *>address(a, i, k))[0] = target.soft[(rows.first + i) * target.classes + k]
        target.curvature(p, a, job.smoothing, True)


def row_factors(probabilities, Targets targets not None, double smoothing, n_threads):
    """The unweighted p and a of a convex Hessian, as loss.pxd explains them."""
    cdef Job job
    job.target, job.given = &targets.target, checked(probabilities, targets.target.rows)
    if job.given.rows != job.target.classes:
        raise ValueError("The probabilities do not fit the targets.")
    p, a = np.empty_like(probabilities), np.empty_like(probabilities)
    job.p, job.terms, job.smoothing = view(p), view(a), smoothing
    cdef int parts = parts_for(5 * p.size, n_threads)
    with nogil:
        run(factor_part, &job, parts)
    return p, a


cdef void distance_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection mine = share_of(row_range(0, job.p.cols), part, parts), rows
    cdef Py_ssize_t block, i, k
    cdef double ratios[HEIGHT]
    cdef const double *p
    cdef const double *other
    cdef const double *moved
    cdef const double *shares
    cdef double total = 0
    for k in range(job.terms.rows):
        for block in range((mine.count + HEIGHT - 1) // HEIGHT):
            rows = within(mine, block * HEIGHT, HEIGHT)
            p, shares = <double *>address(job.p, k, rows.first), job.shares + rows.first
            moved = <double *>address(job.terms, k, rows.first)
            if job.terms.rows == 1:
                # Both classes move alike, and 1 / p + 1 / (1 - p) is one over their product.
                other = <double *>address(job.p, 1, rows.first)
                for i in range(rows.count):
                    ratios[i] = moved[i] / (shares[i] * p[i] * other[i] + DBL_MIN)
            else:
                for i in range(rows.count):
                    ratios[i] = moved[i] / (shares[i] * p[i] + DBL_MIN)
            total += kernels(FS_FLOAT64).dot(ratios, moved, rows.count)
    job.sums[part] = total


def chi_squared(probabilities, residuals, shares, n_threads):
    """sum(share (q - p)^2 / p), where `residuals` are share (q - p), with a row for each output."""
    cdef Job job
    cdef Py_ssize_t rows = len(shares)
    job.p, job.terms = checked(probabilities, rows), checked(residuals, rows)
    job.shares = doubles(shares, rows)
    if max(job.terms.rows, 2) != job.p.rows:
        raise ValueError("The residuals do not fit the probabilities.")
    cdef double cycles = 3.0 * job.terms.rows * rows, total = 0
    cdef int parts = parts_for_call(cycles, n_threads), part
    with nogil:
        run_call(distance_part, &job, parts, cycles)
    for part in range(parts):
        total += job.sums[part]
    return total


def probabilities_of(scores):
    p = np.empty_like(scores)
    cdef fs_matrix given = transposed(checked(scores, scores.shape[1])), out = transposed(view(p))
    with nogil:
        kernels(FS_FLOAT64).softmax(&given, &out, FS_SOFTMAX, NULL, NULL)
    return p
