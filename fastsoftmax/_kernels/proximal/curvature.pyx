"""The Hessian of the loss among some coefficients, from the copied columns."""

from cython cimport floating

from ..linalg.entrywise cimport multiply_each
from ..runtime.csrc cimport (
    FS_FLOAT32, FS_FLOAT64, FS_MAX_PARTS, fs_matrix, fs_selection, fs_type,
)
from ..runtime.matrix cimport (
    address, row_range, share_of, some_cols, some_rows, transposed, within,
)
from ..runtime.native cimport copy, kernels, vector, view
from .products cimport Products, Units, collect, run_parts
from .store cimport Store, column_dot

import numpy as np

cdef enum:
    HEIGHT = 1024  # rows of the data at once


cdef struct Bending:
    const Units *units
    const Factors *factors
    fs_matrix image
    bint collects
    double sums[FS_MAX_PARTS]


cdef struct Job:
    const Units *units
    const Factors *factors
    const fs_matrix *images
    fs_matrix out


cdef void apply_rows(const Factors *factors, Py_ssize_t first, fs_matrix scores,
                     fs_matrix out) noexcept nogil:
    """Multiplies the scores of each row from the `first` on by its Hessian."""
    cdef fs_matrix p = transposed(some_cols(factors.p, first, out.cols))
    cdef fs_matrix a = transposed(some_cols(factors.a, first, out.cols))
    cdef char *own = address(factors.own, 0, first)
    if scores.rows > 1:
        scores, out = transposed(scores), transposed(out)
        kernels(p.type).curve(&p, &a, &scores, &out)
    elif p.type == FS_FLOAT32:
        multiply_each(<float *>own, <float *>scores.data, <float *>out.data, out.cols)
    else:
        multiply_each(<double *>own, <double *>scores.data, <double *>out.data,
                      out.cols)


cdef void bend_part(void *context, int part, int parts) noexcept nogil:
    cdef Bending *job = <Bending *>context
    cdef fs_selection mine = share_of(row_range(0, job.image.cols), part, parts), rows
    cdef fs_matrix scores, image
    cdef Py_ssize_t block, k
    cdef double total = 0
    for block in range((mine.count + HEIGHT - 1) // HEIGHT):
        rows = within(mine, block * HEIGHT, HEIGHT)
        if job.collects:
            collect(job.units, rows)
        scores = some_cols(job.units.parts[0].scores, rows.first, rows.count)
        image = some_cols(job.image, rows.first, rows.count)
        apply_rows(job.factors, rows.first, scores, image)
        for k in range(image.rows):
            total += kernels(image.type).dot(address(scores, k, 0), address(image, k, 0),
                                             rows.count)
    job.sums[part] = total


cdef double bend_of(const Units *units, const Factors *factors, fs_matrix image,
                    bint collects) noexcept nogil:
    """u.Hu for the first part's scores u, to which it first `collects` the others' if asked.
    `image` receives Hu."""
    cdef Bending job
    cdef double total = 0
    cdef int part
    job.units, job.factors, job.image, job.collects = units, factors, image, collects
    run_parts(units, bend_part, &job)
    for part in range(units.part_count):
        total += job.sums[part]
    return total


cdef void weigh_rows(const Factors *factors, fs_matrix given_p, fs_matrix given_a,
                     const double *shares, fs_matrix room) noexcept nogil:
    """`room` is for a block's a and then its diagonals, in float64."""
    cdef Py_ssize_t classes = given_p.rows, outputs = factors.own.rows, first = 0, count
    cdef fs_matrix p, a, own
    while first < given_p.cols:
        count = min(room.cols, given_p.cols - first)
        p = transposed(some_cols(given_p, first, count))
        a = transposed(some_cols(some_rows(room, 0, classes), 0, count))
        own = transposed(some_cols(some_rows(room, classes, classes), 0, count))
        copy(some_cols(given_a, first, count), transposed(a))
        kernels(FS_FLOAT64).diagonal(&p, &a, shares + first, &own, NULL)
        copy(some_rows(transposed(own), classes - outputs, outputs),
             some_cols(factors.own, first, count))
        if outputs > 1:
            copy(transposed(p), some_cols(factors.p, first, count))
            copy(transposed(a), some_cols(factors.a, first, count))
        first += count


cdef inline double weighted_squares(const Store *store, Py_ssize_t j, const floating *weights,
                                    floating *scratch) noexcept nogil:
    cdef const floating *x = <const floating *>store.sparse.values
    cdef Py_ssize_t at
    cdef floating total = 0
    if store.places[j] >= 0:
        multiply_each(<floating *>address(store.dense, store.places[j], 0), weights, scratch,
                      store.dense.cols)
        return column_dot(store, j, scratch)
    for at in range(store.sparse.starts[j], store.sparse.starts[j + 1]):
        total += x[at] * x[at] * weights[store.sparse.columns[at]]
    return total


cdef void diagonal_part(void *context, int part, int _parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef const Units *units = job.units
    cdef char *scratch = job.images[part].data
    cdef char *weights
    cdef double *out = <double *>job.out.data
    cdef Py_ssize_t unit, k, j
    for k in range(units.width):
        for unit in range(units.parts[part].first, units.parts[part].stop):
            j, weights = units.inputs[unit], address(job.factors.own, units.classes[unit] + k, 0)
            if job.factors.own.type == FS_FLOAT32:
                out[unit * units.width + k] = weighted_squares(units.store, j, <float *>weights,
                                                               <float *>scratch)
            else:
                out[unit * units.width + k] = weighted_squares(units.store, j, <double *>weights,
                                                               <double *>scratch)


cdef class Curvature:
    """`p` and `a` are those of `row_factors`, and `shares` the rows' weights."""

    def __cinit__(self, Products products not None, p, a, shares):
        cdef const Units *units = &products.units
        cdef Py_ssize_t rows = units.store.dense.cols, classes = max(units.outputs, 2), part
        cdef fs_type type = units.store.dense.type
        vector(p, np.float64, classes * rows)
        vector(a, np.float64, classes * rows)
        cdef fs_matrix given_p = view(p), given_a = view(a)
        if given_p.rows != classes or given_a.rows != classes:
            raise ValueError("Expected a row for each class.")
        cdef const double *weights = <double *>vector(shares, np.float64, rows)
        cdef fs_matrix room = products.arena.padded(2 * classes, min(rows, HEIGHT // 4), FS_FLOAT64)
        self.products = products
        self.factors.p = products.arena.padded(classes if classes > 2 else 0, rows, type)
        self.factors.a = products.arena.padded(classes if classes > 2 else 0, rows, type)
        self.factors.own = products.arena.padded(units.outputs, rows, type)
        self.images = <fs_matrix *>products.arena.take(units.part_count * sizeof(fs_matrix))
        for part in range(units.part_count):
            self.images[part] = products.arena.padded(units.outputs, rows, type)
        with nogil:
            weigh_rows(&self.factors, given_p, given_a, weights, room)

    def diagonal(self):
        """With a row for each unit."""
        cdef const Units *units = &self.products.units
        diagonal = np.empty((units.count, units.width))
        cdef Job job = Job(units, &self.factors, self.images, view(diagonal))
        with nogil:
            run_parts(units, diagonal_part, &job)
        return diagonal
