from cython cimport floating
from libc.stdint cimport int32_t

from ..runtime.csrc cimport fs_matrix, fs_sparse
from ..runtime.matrix cimport address
from ..runtime.native cimport kernels


cdef struct Store:
    Py_ssize_t inputs
    fs_matrix dense           # a row for each dense column, and a column for each row of the data
    fs_sparse sparse          # a row for each input, which is empty for a dense one
    const Py_ssize_t *places  # each input's row of `dense`, or -1


cdef class ColumnStore:
    cdef Store store
    cdef tuple arrays
    cdef readonly object dtype, dense, places
    cdef readonly object counts  # of each column's stored values
    cdef readonly object cycles  # of a product with each column, roughly
    cdef hold(self, dense, places, values, positions, starts)


cdef inline double column_dot(const Store *store, Py_ssize_t j,
                              const floating *values) noexcept nogil:
    if store.places[j] >= 0:
        return kernels(store.dense.type).dot(address(store.dense, store.places[j], 0), values,
                                             store.dense.cols)
    cdef const floating *x = <const floating *>store.sparse.values
    cdef const int32_t *rows = store.sparse.columns
    cdef Py_ssize_t at = store.sparse.starts[j], stop = store.sparse.starts[j + 1]
    cdef floating first = 0, second = 0, third = 0, fourth = 0
    while at + 4 <= stop:
        first += x[at] * values[rows[at]]
        second += x[at + 1] * values[rows[at + 1]]
        third += x[at + 2] * values[rows[at + 2]]
        fourth += x[at + 3] * values[rows[at + 3]]
        at += 4
    while at < stop:
        first += x[at] * values[rows[at]]
        at += 1
    return (first + second) + (third + fourth)


cdef inline void add_column(const Store *store, Py_ssize_t j, double factor,
                            floating *values) noexcept nogil:
    if store.places[j] >= 0:
        kernels(store.dense.type).axpy(factor, address(store.dense, store.places[j], 0), values,
                                       store.dense.cols)
        return
    cdef const floating *x = <const floating *>store.sparse.values
    cdef const int32_t *rows = store.sparse.columns
    cdef floating narrow = <floating>factor
    cdef Py_ssize_t at
    for at in range(store.sparse.starts[j], store.sparse.starts[j + 1]):
        values[rows[at]] += narrow * x[at]
