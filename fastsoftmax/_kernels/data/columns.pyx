"""Formulas in each column's statistics. Their NumPy calls would outlast a small fit's arithmetic,
and their temporary arrays a wide sparse one's."""

from libc.math cimport frexp, isfinite, ldexp

from ..runtime.csrc cimport fs_matrix
from ..runtime.matrix cimport address
from ..runtime.native cimport doubles, vector, view

import numpy as np

cdef object FLOAT64 = np.dtype(np.float64)


cdef struct Statistics:
    Py_ssize_t count
    const double *mean
    const double *variance
    const double *low
    const double *high


cdef Statistics statistics_of(columns) except *:
    cdef Py_ssize_t count = len(columns.mean)
    return Statistics(count, doubles(columns.mean, count), doubles(columns.variance, count),
                      doubles(columns.low, count), doubles(columns.high, count))


cdef inline double entry(fs_matrix m, Py_ssize_t i, Py_ssize_t j) noexcept nogil:
    return (<double *>address(m, i, j))[0]


def moments_of(sums, origin, double weight):
    """From the `column_sums` of rows less an `origin`, if any: rows of means, variances, minima and
    maxima. None if a column's sum of squares is not finite."""
    cdef fs_matrix given = view(sums)
    cdef Py_ssize_t count = given.cols, j
    if sums.dtype != FLOAT64 or given.rows < 4:
        raise ValueError("Expected the sums of columns.")
    table = np.empty((4, count))
    cdef double *out = doubles(table, 4 * count)
    cdef const double *origins = <double *>vector(origin, FLOAT64, count)
    cdef double mean, start
    for j in range(count):
        if not isfinite(entry(given, 1, j)):
            return None
        mean, start = entry(given, 0, j) / weight, origins[j] if origins else 0
        out[j], out[count + j] = start + mean, max(entry(given, 1, j) / weight - mean * mean, 0.0)
        out[2 * count + j] = start + entry(given, 2, j)
        out[3 * count + j] = start + entry(given, 3, j)
    return table


def centres(columns):
    """Each column's mean, unless a few far values have dragged it out of the others' range.

    A variance near its greatest possible, (mean - low) (high - mean), shows two clusters. If one
    end is then far nearer than the other, the bulk of the column lies there.
    """
    cdef Statistics own = statistics_of(columns)
    found = np.empty(own.count)
    cdef double *out = doubles(found, own.count)
    cdef double below, above, near
    cdef Py_ssize_t j
    for j in range(own.count):
        below, above = own.mean[j] - own.low[j], own.high[j] - own.mean[j]
        near = -below if below < above else above
        out[j] = own.mean[j] + near * ((2 * own.variance[j] > below * above)
                                       & (16 * near * near < own.variance[j]))
    return found


def unit_scales(squares):
    """The powers of two that bring these mean squares near 1."""
    cdef Py_ssize_t count = len(squares), j
    found = np.empty(count)
    cdef double *out = doubles(found, count)
    cdef const double *given = doubles(squares, count)
    cdef int exponent
    for j in range(count):
        frexp(given[j] if 0 < given[j] < 1e308 else 1, &exponent)
        out[j] = ldexp(1, -exponent >> 1)
    return found


def inputs_in_units(columns, shift, scale, l2, l1):
    """Rows of mean squares, of largest sizes, and of the penalty's two factors. They have an entry
    for each column of (X - shift) * scale and, unless `shift` is None, one for the intercept."""
    cdef Statistics own = statistics_of(columns)
    cdef Py_ssize_t inputs = own.count + (shift is not None), j
    cdef const double *shifts = <double *>vector(shift, FLOAT64, own.count)
    cdef const double *scales = doubles(scale, own.count)
    cdef const double *ridge = doubles(l2, own.count)
    cdef const double *lasso = doubles(l1, own.count)
    table = np.empty((4, inputs))
    cdef double *out = doubles(table, 4 * inputs)
    cdef double centre, apart, unit
    for j in range(own.count):
        centre, unit = shifts[j] if shifts else 0, scales[j]
        apart = own.mean[j] - centre
        out[j] = (own.variance[j] + apart * apart) * unit * unit
        out[inputs + j] = max(own.high[j] - centre, centre - own.low[j]) * unit
        out[2 * inputs + j], out[3 * inputs + j] = ridge[j] * unit * unit, lasso[j] * unit
    for j in range(4 if shifts else 0):
        out[j * inputs + own.count] = j < 2
    return table
