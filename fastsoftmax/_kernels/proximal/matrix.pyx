"""The Hessian of the loss among some coefficients, built whole from the copied columns.

Between two classes it is X' diag(w) X for some weights w, so with the coefficients in order of
their classes, each block of rows adds a few products.
"""

from libc.string cimport memset

from ..linalg.entrywise cimport multiply_each
from ..linalg.products cimport multiply, product_cycles, scaled
from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT32, FS_FLOAT64, fs_matrix, fs_selection, fs_type
from ..runtime.matrix cimport (
    address, get, put, row_range, share_of, some_cols, some_rows, transposed, within,
)
from ..runtime.native cimport (
    Arena, copy, doubles, kernels, parts_for, real_type, run, vector, view,
)
from .store cimport ColumnStore, Store

import numpy as np

cdef enum:
    HEIGHT = 384  # rows of the data at once
    STRIP = 24    # coefficients in a product's left side; beyond the diagonal, they are wasted
    MOST_SUMS = 1 << 25  # of all threads together


cdef struct Part:
    fs_matrix x, weighted  # a row for each coefficient
    fs_matrix a, own       # a row for each class
    fs_matrix weights      # in float64, and then in the type of the products
    fs_matrix narrow
    fs_matrix sums
    Py_ssize_t *cursors    # each sparse column's next value


cdef struct Job:
    const Store *store
    const Py_ssize_t *inputs
    const Py_ssize_t *starts  # of each class's coefficients
    fs_matrix p, a
    const double *shares
    Part *parts
    double cycles  # of a block of rows
    int alarm


cdef inline double *row(fs_matrix m, Py_ssize_t i) noexcept nogil:
    return <double *>address(m, i, 0)


cdef void read_columns(const Job *job, Part *own, fs_selection rows) noexcept nogil:
    cdef const Store *store = job.store
    cdef fs_matrix dense = some_cols(store.dense, rows.first, rows.count)
    cdef fs_matrix x = some_cols(own.x, 0, rows.count)
    cdef Py_ssize_t i, j, at, position
    for i in range(x.rows):
        j = job.inputs[i]
        if store.places[j] >= 0:
            copy(some_rows(dense, store.places[j], 1), some_rows(x, i, 1))
            continue
        memset(address(x, i, 0), 0, x.cols * x.col_step)
        at = max(own.cursors[i], store.sparse.starts[j])
        while at < store.sparse.starts[j + 1]:
            position = store.sparse.columns[at] - rows.first
            if position >= rows.count:
                break
            if position >= 0:
                put(x, i, position, get(x, i, position) + (<double *>store.sparse.values)[at])
            at += 1
        own.cursors[i] = at


cdef void weigh_classes(const Job *job, Part *own, fs_selection rows) noexcept nogil:
    """Leaves the diagonals in `own`, and in `a` the v for which the rest is -(v p' + p v')."""
    cdef fs_matrix p = some_cols(job.p, rows.first, rows.count), a = some_cols(own.a, 0, rows.count)
    copy(some_cols(job.a, rows.first, rows.count), a)
    cdef fs_matrix p_by_row = transposed(p), a_by_row = transposed(a)
    cdef fs_matrix own_by_row = transposed(some_cols(own.own, 0, rows.count))
    kernels(FS_FLOAT64).diagonal(&p_by_row, &a_by_row, job.shares + rows.first, &own_by_row, NULL)
    if p.rows == 2 and job.starts[1] == 0:
        return
    cdef double *half = row(own.weights, 0)
    cdef double *v
    cdef const double *probability
    cdef Py_ssize_t k, i
    memset(half, 0, 8 * rows.count)
    for k in range(p.rows):
        kernels(FS_FLOAT64).axpy(0.5, row(a, k), half, rows.count)
    for k in range(p.rows):
        v, probability = row(a, k), row(p, k)
        for i in range(rows.count):
            v[i] -= half[i] * probability[i]


cdef void weigh_columns(const Job *job, Part *own, fs_selection rows, Py_ssize_t k,
                        Py_ssize_t other) noexcept nogil:
    """The `other` class's columns, times each row's curvature between the two."""
    cdef fs_matrix p = some_cols(job.p, rows.first, rows.count)
    cdef double *weights = row(own.weights, 0)
    cdef const double *v = row(own.a, k)
    cdef const double *w = row(own.a, other)
    cdef const double *first = row(p, k)
    cdef const double *second = row(p, other)
    cdef Py_ssize_t i
    for i in range(rows.count if k != other else 0):
        weights[i] = -(v[i] * second[i] + first[i] * w[i])
    copy(some_cols(own.weights if k != other else some_rows(own.own, k, 1), 0, rows.count),
         some_cols(own.narrow, 0, rows.count))
    for i in range(job.starts[other], job.starts[other + 1]):
        if own.x.type == FS_FLOAT32:
            multiply_each(<float *>own.narrow.data, <float *>address(own.x, i, 0),
                          <float *>address(own.weighted, i, 0), rows.count)
        else:
            multiply_each(row(own.narrow, 0), row(own.x, i), row(own.weighted, i), rows.count)


cdef void add_rows(const Job *job, Part *own, fs_selection rows) noexcept nogil:
    cdef fs_matrix x = some_cols(own.x, 0, rows.count)
    cdef fs_matrix weighted = some_cols(own.weighted, 0, rows.count)
    cdef Py_ssize_t k, other, first, stop
    read_columns(job, own, rows)
    weigh_classes(job, own, rows)
    for k in range(job.p.rows):
        first = job.starts[k]
        for other in range(k + 1 if first < job.starts[k + 1] else 0):
            if job.starts[other] < job.starts[other + 1]:
                weigh_columns(job, own, rows, k, other)
        while first < job.starts[k + 1]:
            stop = min(first + STRIP, job.starts[k + 1])
            multiply(some_rows(x, first, stop - first), transposed(some_rows(weighted, 0, stop)),
                     some_cols(some_rows(own.sums, first, stop - first), 0, stop), scaled(1, 1),
                     NULL)
            first = stop


cdef void sum_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection mine = share_of(row_range(0, job.p.cols), part, parts)
    cdef Py_ssize_t done = 0
    cdef double unchecked = 0
    while done < mine.count and not is_interrupted(&job.alarm, part, &unchecked, job.cycles):
        add_rows(job, &job.parts[part], within(mine, done, HEIGHT))
        done += HEIGHT


cdef void spread_out(const Job *job, int parts, const Py_ssize_t *ranks,
                     fs_matrix out) noexcept nogil:
    cdef fs_matrix sums = job.parts[0].sums
    cdef Py_ssize_t i, j
    cdef int part
    for part in range(1, parts):
        for i in range(sums.rows):
            kernels(sums.type).axpy(1, address(job.parts[part].sums, i, 0), address(sums, i, 0),
                                    i + 1)
    for i in range(out.rows):
        for j in range(out.rows):
            row(out, i)[j] = get(sums, max(ranks[i], ranks[j]), min(ranks[i], ranks[j]))


def hessian_matrix(ColumnStore store not None, inputs, classes, p, a, shares, dtype, n_threads):
    """Among the coefficients of these `inputs` and `classes`, from products in `dtype`.

    `p` and `a` are those of `row_factors`, and `shares` the rows' weights.
    """
    cdef Job job
    cdef fs_type type = real_type(dtype)
    cdef Py_ssize_t size = len(inputs), rows = store.store.dense.cols, count = len(p)
    if store.store.dense.type != FS_FLOAT64 or count < 2:
        raise ValueError("Expected columns in float64, and two classes or more.")
    if size and not (0 <= inputs.min() <= inputs.max() < store.store.inputs
                     and 0 <= classes.min() <= classes.max() < count):
        raise IndexError("There is no such coefficient.")
    order = classes.argsort(kind="stable")
    inputs, ranks = inputs[order], order.argsort()
    starts, matrix = classes[order].searchsorted(np.arange(count + 1)), np.empty((size, size))
    job.store, job.alarm = &store.store, 0
    job.inputs = <Py_ssize_t *>vector(inputs, np.intp, size)
    job.starts = <Py_ssize_t *>vector(starts, np.intp, count + 1)
    job.shares = doubles(shares, rows)
    job.p, job.a = view(p.reshape(count, rows)), view(a.reshape(count, rows))
    doubles(p, count * rows), doubles(a, count * rows)
    cdef Py_ssize_t height = min(rows, <Py_ssize_t>HEIGHT)
    job.cycles = height * (product_cycles(size * size / 2.0, type) + size + 10 * count)
    cdef int parts = min(parts_for(job.cycles * rows / max(height, 1), n_threads),
                         1 + min(rows // 64, MOST_SUMS // (size * size + 1))), part
    cdef Arena arena = Arena()
    arena.is_shared = parts > 1
    job.parts = <Part *>arena.take(parts * sizeof(Part))
    for part in range(parts):
        job.parts[part] = Part(
            arena.padded(size, height, type), arena.padded(size, height, type),
            arena.padded(count, height, FS_FLOAT64), arena.padded(count, height, FS_FLOAT64),
            arena.padded(1, height, FS_FLOAT64), arena.padded(1, height, type),
            arena.padded(size, size, type), <Py_ssize_t *>arena.take(size * sizeof(Py_ssize_t)))
    cdef const Py_ssize_t *rank = <Py_ssize_t *>vector(ranks, np.intp, size)
    cdef fs_matrix out = view(matrix)
    with nogil:
        run(sum_part, &job, parts)
        spread_out(&job, parts, rank, out)
    raise_if_interrupted(&job.alarm)
    return matrix
