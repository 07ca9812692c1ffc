from cython cimport floating


cdef inline void multiply_each(const floating *first, const floating *second, floating *out,
                               Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(count):
        out[i] = first[i] * second[i]
