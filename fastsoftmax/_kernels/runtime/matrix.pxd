# Views of an fs_matrix. None of them copies or owns data.
from .csrc cimport FS_FLOAT32, FS_FLOAT64, fs_matrix, fs_selection, fs_type


cdef enum:
    CACHE_LINE = 64


cdef extern from * nogil:
    """
    #define fs_prefetch(address) __builtin_prefetch(address, 0, 2)
    """
    void prefetch "fs_prefetch"(const void *address)


cdef inline Py_ssize_t real_size(fs_type type) noexcept nogil:
    return 4 if type == FS_FLOAT32 else 8


cdef inline fs_matrix matrix(void *data, Py_ssize_t rows, Py_ssize_t cols, Py_ssize_t row_step,
                             Py_ssize_t col_step, fs_type type) noexcept nogil:
    return fs_matrix(<char *>data, rows, cols, row_step, col_step, type)


cdef inline fs_matrix absent() noexcept nogil:
    return matrix(NULL, 0, 0, 0, 0, FS_FLOAT64)


cdef inline fs_matrix transposed(fs_matrix m) noexcept nogil:
    return matrix(m.data, m.cols, m.rows, m.col_step, m.row_step, m.type)


cdef inline char *address(fs_matrix m, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    return m.data + row * m.row_step + col * m.col_step


cdef inline float *floats(fs_matrix m, Py_ssize_t row) noexcept nogil:
    return <float *>address(m, row, 0)


cdef inline fs_matrix some_rows(fs_matrix m, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return matrix(address(m, first, 0), count, m.cols, m.row_step, m.col_step, m.type)


cdef inline fs_matrix some_cols(fs_matrix m, Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return matrix(address(m, 0, first), m.rows, count, m.row_step, m.col_step, m.type)


cdef inline bint has_contiguous_rows(fs_matrix m) noexcept nogil:
    return m.col_step == real_size(m.type)


cdef inline fs_matrix as_stored(fs_matrix m) noexcept nogil:
    """The matrix or its transpose, whichever has contiguous rows."""
    return m if has_contiguous_rows(m) else transposed(m)


cdef inline void merge_rows(fs_matrix *a, fs_matrix *b) noexcept nogil:
    """Makes one long row of each, if neither has gaps between its rows."""
    if a.row_step == a.cols * a.col_step and b.row_step == b.cols * b.col_step:
        a.cols, a.rows = a.rows * a.cols, 1
        b.cols, b.rows = b.rows * b.cols, 1


cdef inline double get(fs_matrix m, Py_ssize_t row, Py_ssize_t col) noexcept nogil:
    if m.type == FS_FLOAT32:
        return (<float *>address(m, row, col))[0]
    return (<double *>address(m, row, col))[0]


cdef inline void put(fs_matrix m, Py_ssize_t row, Py_ssize_t col, double value) noexcept nogil:
    if m.type == FS_FLOAT32:
        (<float *>address(m, row, col))[0] = <float>value
    else:
        (<double *>address(m, row, col))[0] = value


cdef inline fs_selection row_range(Py_ssize_t first, Py_ssize_t count) noexcept nogil:
    return fs_selection(NULL, first, count)


cdef inline fs_selection within(fs_selection rows, Py_ssize_t offset,
                                Py_ssize_t most) noexcept nogil:
    """Up to `most` of the rows, from `offset` on."""
    return fs_selection(rows.index, rows.first + offset, max(0, min(most, rows.count - offset)))


cdef inline fs_selection share_of(fs_selection rows, int part, int parts) noexcept nogil:
    cdef Py_ssize_t start = rows.count * part // parts
    return within(rows, start, rows.count * (part + 1) // parts - start)
