"""The terms of sum(l1 |unit| + l2 |unit|^2 / 2), where each input has its own two strengths.

Arrays are contiguous float64, with a row for each input. A unit is one coefficient or, if they are
`grouped`, a whole row. A `gradient` is that of the loss and the L2 term.
"""

from libc.math cimport INFINITY, fabs, sqrt

from ..runtime.csrc cimport fs_matrix
from ..runtime.native cimport Arena, doubles, vector, view

import numpy as np

cdef object FLOAT64 = np.dtype(np.float64)


cdef struct Shape:
    Py_ssize_t inputs, outputs, width, units  # the last are those of one input


cdef Shape shape_of(array, bint grouped) except *:
    cdef fs_matrix given = view(array)
    return Shape(given.rows, given.cols, given.cols if grouped else 1, 1 if grouped else given.cols)


cdef inline double inner(const double *x, const double *y, Py_ssize_t width) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t k
    for k in range(width):
        total += x[k] * y[k]
    return total


cdef inline double size_of(const double *x, Py_ssize_t width) noexcept nogil:
    return fabs(x[0]) if width == 1 else sqrt(inner(x, x, width))


cdef inline double largest_of(const double *row, Shape shape) noexcept nogil:
    """NaN if any unit's size is."""
    cdef double largest = 0, size
    cdef Py_ssize_t unit
    for unit in range(shape.units):
        size = size_of(row + unit * shape.width, shape.width)
        largest = size if size > largest or size != size else largest
    return largest


def row_lengths(matrix):
    """Of any float matrix."""
    rows = np.ascontiguousarray(matrix, FLOAT64)
    cdef Shape shape = shape_of(rows, True)
    lengths = np.empty(shape.inputs)
    cdef const double *row = doubles(rows, shape.inputs * shape.width)
    cdef double *out = doubles(lengths, shape.inputs)
    cdef Py_ssize_t j
    for j in range(shape.inputs):
        out[j] = size_of(row + j * shape.width, shape.width)
    return lengths


def norm(coef, strengths, bint grouped):
    cdef Shape shape = shape_of(coef, grouped)
    cdef const double *w = doubles(coef, shape.inputs * shape.outputs)
    cdef const double *l1 = doubles(strengths, shape.inputs)
    cdef double total = 0, sizes
    cdef Py_ssize_t j, unit
    for j in range(shape.inputs):
        sizes = 0
        for unit in range(j * shape.units, (j + 1) * shape.units):
            sizes += size_of(w + unit * shape.width, shape.width)
        total += l1[j] * sizes
    return total


def norm_slope(coef, direction, strengths, bint grouped):
    """The norm's derivative from the right."""
    cdef Shape shape = shape_of(coef, grouped)
    cdef const double *w = doubles(coef, shape.inputs * shape.outputs)
    cdef const double *d = doubles(direction, shape.inputs * shape.outputs)
    cdef const double *l1 = doubles(strengths, shape.inputs)
    cdef double total = 0, size
    cdef Py_ssize_t j, _
    for j in range(shape.inputs):
        for _ in range(shape.units):
            size = size_of(w, shape.width)
            total += l1[j] * (inner(w, d, shape.width) / size if size else size_of(d, shape.width))
            w, d = w + shape.width, d + shape.width
    return total


cdef inline double share_within(double largest, double l1, double share) noexcept nogil:
    return min(share, l1 / largest) if largest > l1 > 0 else share


cdef double INSIDE = 1 - 1e-15  # so that rounding cannot take a shrunk pull out of the ball


def feasible_share(pull, strengths, slack, bint grouped):
    """How much of `pull` lies in the norm's dual ball, once each row has moved by its `slack`."""
    cdef Shape shape = shape_of(pull, grouped)
    cdef const double *rows = doubles(pull, shape.inputs * shape.outputs)
    cdef const double *l1 = doubles(strengths, shape.inputs)
    cdef const double *room = doubles(slack, shape.inputs)
    cdef double share = 1
    cdef Py_ssize_t j
    for j in range(shape.inputs):
        share = share_within(largest_of(rows + j * shape.outputs, shape) - room[j], l1[j], share)
    return share * INSIDE


cdef void add_gaps(Shape shape, const double *w, const double *pull, double share, double l1,
                   double l2, double slack, double *gaps) noexcept nogil:
    """Of one input. The norm takes what it can of `share` times the pull, and the L2 term takes
    the rest. `gaps` has the sums of their two parts."""
    cdef double size, taken, rest, squares = 0
    cdef Py_ssize_t _, k
    for _ in range(shape.units):
        size = share * size_of(pull, shape.width)
        taken = share * (l1 / size) if size > l1 else share
        gaps[0] += l1 * size_of(w, shape.width) - taken * inner(pull, w, shape.width)
        for k in range(shape.width):
            rest = (share - taken) * pull[k] - l2 * w[k]
            squares += rest * rest
        w, pull = w + shape.width, pull + shape.width
    rest = sqrt(squares) - slack * sqrt(shape.outputs)
    if not rest <= 0:
        gaps[1] += rest * (rest / l2) / 2 if l2 else INFINITY


def fenchel_gap(coef, gradient, l1_strengths, l2_strengths, slack, double loss, bint grouped):
    """As `Ridge.fenchel_gap` describes it."""
    cdef Shape shape = shape_of(coef, grouped)
    cdef const double *w = doubles(coef, shape.inputs * shape.outputs)
    cdef const double *slopes = doubles(gradient, shape.inputs * shape.outputs)
    cdef const double *l1 = doubles(l1_strengths, shape.inputs)
    cdef const double *l2 = doubles(l2_strengths, shape.inputs)
    cdef const double *room = doubles(slack, shape.inputs)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double *pull = <double *>arena.take(8 * shape.outputs)
    cdef double share = 1, largest
    cdef double whole[2]
    cdef double shrunk[2]
    cdef bint has_l2 = False, sums
    cdef Py_ssize_t sweep, j, k, first
    whole[:], shrunk[:] = [0, 0], [0, 0]
    for sweep in range(2):  # the first finds the share
        for j in range(shape.inputs):
            first, sums = j * shape.outputs, False
            for k in range(shape.outputs):
                pull[k] = l2[j] * w[first + k] - slopes[first + k]
                sums |= w[first + k] != 0
            largest = largest_of(pull, shape)
            # Most inputs are zero and should be. Those with endless slack are as good as solved.
            if (largest <= l1[j] and not sums) or room[j] == INFINITY:
                continue
            if sweep == 0:
                share, has_l2 = share_within(largest - room[j], l1[j], share), has_l2 or l2[j] > 0
                continue
            add_gaps(shape, w + first, pull, share * INSIDE, l1[j], l2[j], room[j], shrunk)
            if has_l2:
                add_gaps(shape, w + first, pull, 1, l1[j], l2[j], room[j], whole)
    cdef double gap = max(shrunk[0], 0.0) + shrunk[1] + (1 - share * INSIDE) * loss
    return min(gap, max(whole[0], 0.0) + whole[1]) if has_l2 else gap


def on_face(coef, moved, strengths, bint grouped):
    """`moved`, but zero wherever the norm has a kink at `coef` or on the way from it."""
    cdef Shape shape = shape_of(coef, grouped)
    kept = moved.copy()
    cdef const double *w = doubles(coef, shape.inputs * shape.outputs)
    cdef double *out = doubles(kept, shape.inputs * shape.outputs)
    cdef const double *l1 = doubles(strengths, shape.inputs)
    cdef Py_ssize_t j, _, k
    for j in range(shape.inputs):
        for _ in range(shape.units):
            for k in range(0 if l1[j] == 0 or inner(w, out, shape.width) > 0 else shape.width):
                out[k] = 0
            w, out = w + shape.width, out + shape.width
    return kept


def units_in_play(coef, gradient, strengths, double near, bint grouped):
    """The positions of the units that are not zero or have no penalty, and of the others whose
    slope is above the share `near` of their threshold, in one rising list. With it come the slopes'
    excess over the thresholds, which is inf for the first kind, and how many are of that kind."""
    cdef Shape shape = shape_of(coef, grouped)
    cdef const double *w = doubles(coef, shape.inputs * shape.outputs)
    cdef const double *slopes = doubles(gradient, shape.inputs * shape.outputs)
    cdef const double *l1 = doubles(strengths, shape.inputs)
    cdef Py_ssize_t total = shape.inputs * shape.units, count = 0, held = 0, j, unit
    positions, excesses = np.empty(total + 1, np.intp), np.empty(total + 1)
    cdef Py_ssize_t *position = <Py_ssize_t *>vector(positions, np.intp, total + 1)
    cdef double *excess = doubles(excesses, total + 1)
    cdef double slope
    cdef bint is_held
    for j in range(shape.inputs):
        for unit in range(j * shape.units, (j + 1) * shape.units):
            slope = size_of(slopes + unit * shape.width, shape.width)
            is_held = (size_of(w + unit * shape.width, shape.width) > 0) | (l1[j] == 0)
            position[count], excess[count] = unit, INFINITY if is_held else slope - l1[j]
            count, held = count + (is_held | (slope > near * l1[j])), held + is_held
    return positions[:count], excesses[:count], held


def least_slopes(coef, gradient, strengths):
    """For units in rows of their own, the length of the shortest subgradient."""
    cdef Shape shape = shape_of(coef, True)
    cdef const double *w = doubles(coef, shape.inputs * shape.width)
    cdef const double *slopes = doubles(gradient, shape.inputs * shape.width)
    cdef const double *l1 = doubles(strengths, shape.inputs)
    lengths = np.empty(shape.inputs)
    cdef double *out = doubles(lengths, shape.inputs)
    cdef double size, pull, squares
    cdef Py_ssize_t j, k
    for j in range(shape.inputs):
        size, squares = size_of(w, shape.width), 0
        for k in range(shape.width):
            pull = slopes[k] + (l1[j] * w[k] / size if size else 0)
            squares += pull * pull
        out[j] = max(sqrt(squares) - (0 if size else l1[j]), 0.0)
        w, slopes = w + shape.width, slopes + shape.width
    return lengths
