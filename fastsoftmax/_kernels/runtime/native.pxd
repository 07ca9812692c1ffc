cimport numpy as cnp

from .csrc cimport fs_kernels, fs_matrix, fs_task, fs_type


cdef const fs_kernels *kernels(fs_type type) noexcept nogil
cdef void run(fs_task task, void *context, int parts) noexcept nogil
cdef int parts_for(double cycles, object n_threads) except -1
cdef int parts_for_call(double cycles, object n_threads) except -1
cdef void run_call(fs_task task, void *context, int parts, double cycles) noexcept nogil

cdef int type_of(cnp.dtype dtype) noexcept
cdef fs_type real_type(object dtype) except *
cdef fs_matrix view(cnp.ndarray array) except *
cdef void *vector(object array, object dtype, Py_ssize_t length) except? NULL
cdef double *doubles(object array, Py_ssize_t length) except NULL
cdef fs_matrix float64_like(object array, fs_matrix model) except *
cdef void copy(fs_matrix source, fs_matrix out) noexcept nogil
cdef void clear(fs_matrix m) noexcept nogil


cdef class Arena:
    cdef void *newest
    cdef object arrays
    cdef bint is_shared
    cdef void *take(self, Py_ssize_t size, Py_ssize_t gap=*) except NULL
    cdef fs_matrix padded(self, Py_ssize_t rows, Py_ssize_t cols, fs_type type,
                          bint by_columns=*) except *
    cdef fs_matrix compact(self, Py_ssize_t rows, Py_ssize_t cols, fs_type type) except *
