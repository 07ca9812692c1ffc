from ..runtime.csrc cimport fs_matrix, fs_selection, fs_task
from ..runtime.native cimport Arena
from .store cimport Store


cdef struct Part:
    Py_ssize_t first, stop  # its units
    fs_matrix scores        # its own sums, with a row for each output
    fs_matrix by_row        # scores or residuals, as the sparse kernels take them
    fs_matrix panel, coef   # a batch of dense columns, and its coefficients or gradient


cdef struct Units:
    # A unit is one coefficient, or all those of an input. Its values are `width` doubles.
    const Store *store
    Py_ssize_t count, width, outputs
    const Py_ssize_t *inputs
    const Py_ssize_t *classes  # of each unit's first coefficient
    Part *parts
    int part_count
    double cycles
    fs_matrix residuals, out
    double *values
    bint only_sizes, is_grouped  # whether each unit's slopes give one value, and which


cdef class Products:
    cdef Units units
    cdef Arena arena
    cdef object keep


cdef void run_parts(const Units *units, fs_task task, void *context) noexcept nogil
cdef void forward(Units *units, const double *coef) noexcept nogil
cdef fs_matrix collect(const Units *units, fs_selection rows) noexcept nogil
cdef void backward(Units *units, fs_matrix residuals, double *gradient) noexcept nogil
cdef void add_unit(const Units *units, Py_ssize_t unit, const double *coef,
                   fs_matrix scores) noexcept nogil
