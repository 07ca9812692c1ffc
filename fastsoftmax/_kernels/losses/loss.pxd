from cython cimport floating
from libc.stdint cimport int32_t

from ..runtime.csrc cimport FS_OTHERS, FS_PEAK, fs_matrix, fs_selection, fs_type
from ..runtime.native cimport Arena


cdef struct Workspace:
    # One thread's room for a block. `scores` and `residual` lie the same way.
    fs_matrix scores, residual
    void *row_weights  # and three more values for each row, as scratch
    void *summary
    float *row_curvature  # if given, receives each row's weighted curvature, roughly
    fs_matrix probabilities  # if given, cross-entropy fills it; all three then lie by class


cdef struct TargetView


# Returns the weighted sum of the losses, and leaves `scale` times its gradient in the residual.
ctypedef double (*Residual)(const TargetView *target, fs_selection rows, Workspace work,
                            double scale) noexcept nogil
# A row's Hessian in its scores is (I - p 1') diag(a) (I - 1 p'). Given the probabilities in p and
# the targets in a, this leaves the unweighted factors. `smoothing`, from 0 to 1, makes the model
# more cautious than the loss, and `convex` forbids negative curvature.
ctypedef void (*Curvature)(fs_matrix p, fs_matrix a, double smoothing, bint convex) noexcept nogil


cdef struct TargetView:
    Residual residual
    Curvature curvature
    Py_ssize_t rows, classes
    const int32_t *labels  # or else
    const double *soft     # rows of probabilities
    const double *weights  # optional
    fs_matrix offset       # optional fixed scores, for the classes that have coefficients


cdef class Loss:
    cdef Residual residual
    cdef Curvature curvature
    cdef readonly str name
    cdef readonly bint is_convex, has_dual


cdef class Targets:
    cdef TargetView target
    cdef readonly object y, weights, offset
    cdef readonly Loss loss


cdef inline floating shortfall(floating p, const floating *summary,
                               Py_ssize_t rows) noexcept nogil:
    """p less the sum of its row, without cancellation when p is nearly all of it."""
    return (p - summary[FS_PEAK * rows]) - summary[FS_OTHERS * rows]


cdef inline double coming_curvature(double loss) noexcept nogil:
    """A confidently wrong row has no curvature now, but will once the model has moved. The few
    that are very wrong may be all that a rare class or feature has, so they count for far more."""
    return 0.1 * min(loss, 1.0) + min(max(loss - 3, 0.0), 4.0)


cdef Loss new_loss(str name, Residual residual, Curvature curvature, bint is_convex, bint has_dual)
cdef Workspace new_workspace(Arena arena, Py_ssize_t rows, Py_ssize_t classes, fs_type type,
                             bint weights_by_class) except *
cdef double loss_and_residual(const TargetView *target, fs_selection rows, const Workspace *work,
                              double scale) noexcept nogil
