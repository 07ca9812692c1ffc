from libc.stdint cimport int32_t

from ..data.rows cimport Source
from ..runtime.csrc cimport fs_matrix, fs_selection
from ..runtime.native cimport Arena


cdef struct Job:
    const Source *source
    fs_selection rows
    const int32_t *classes
    const float *probabilities
    const double *weights
    const float *tails
    bint sums_curvature
    fs_matrix given, out  # float64, a row for each input
    fs_matrix direction   # a row for each class, as in `totals`
    fs_matrix *buffers
    fs_matrix *totals     # for each part
    int parts, alarm


cdef class HeadHessian:
    cdef Job job
    cdef Arena arena
    cdef object keep


cdef void product_part(void *context, int part, int parts) noexcept nogil
cdef fs_matrix collected(const Job *job, fs_selection classes) noexcept nogil
