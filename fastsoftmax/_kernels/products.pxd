from .csrc cimport fs_ahead, fs_finish, fs_matrix, fs_type


cdef inline fs_finish scaled(double alpha, double beta) noexcept nogil:
    return fs_finish(alpha, beta, False, NULL)


cdef void multiply(fs_matrix a, fs_matrix b, fs_matrix c, fs_finish finish,
                   const fs_ahead *ahead) noexcept nogil
cdef Py_ssize_t blas_side(fs_type type) noexcept nogil
cpdef bint stores_by_class(Py_ssize_t inputs, Py_ssize_t outputs, fs_type type) noexcept nogil
cdef double product_cycles(double terms, fs_type type) noexcept nogil
