from ..runtime.csrc cimport fs_matrix, fs_selection
from ..runtime.native cimport Arena
from .search cimport Search


cdef struct Bounds:
    # One thread's room to bound residuals from below.
    double alpha
    # For a small class and all the queries, which have a column each:
    double *least_squares
    fs_matrix products    # its Gram matrix
    fs_matrix by_feature  # zeros, into which a sparse chunk is transposed
    fs_matrix is_near, neighbour_sums, near_products, totals
    # For one query's neighbours:
    fs_matrix terms, shares, mean, along


cdef Bounds new_bounds(Arena arena, const Search *search, double alpha) except *
cdef bint is_small(const Search *search, Py_ssize_t count) noexcept nogil
cdef void bound_class(Bounds *bounds, const Search *search, fs_selection members) noexcept nogil
cdef double least_square(Bounds *bounds, Search *search, Py_ssize_t query) noexcept nogil
