"""Cross-entropy: -sum(y log p)."""

from cython cimport floating
from libc.stdint cimport int32_t

from ..linalg.entrywise cimport multiply_each
from ..runtime.csrc cimport (
    FS_FLOAT32, FS_LOG_TOTAL, FS_OTHERS, FS_PEAK, FS_SOFTMAX, FS_TOP, fs_matrix, fs_selected,
    fs_selection,
)
from ..runtime.matrix cimport address, as_stored
from ..runtime.native cimport kernels
from .loss cimport TargetView, Workspace, coming_curvature, new_loss, shortfall


cdef void weighted_softmax(Workspace work, const floating *weights,
                           floating *summary) noexcept nogil:
    cdef Py_ssize_t n = work.scores.rows, k
    if not work.probabilities.data:
        kernels(work.scores.type).softmax(&work.scores, &work.residual, FS_SOFTMAX, weights,
                                          summary)
        return
    kernels(work.scores.type).softmax(&work.scores, &work.probabilities, FS_SOFTMAX, NULL, summary)
    for k in range(work.scores.cols):
        multiply_each(<floating *>address(work.probabilities, 0, k), weights,
                      <floating *>address(work.residual, 0, k), n)
    multiply_each(summary + FS_PEAK * n, weights, summary + FS_PEAK * n, n)
    multiply_each(summary + FS_OTHERS * n, weights, summary + FS_OTHERS * n, n)


cdef void subtract_labels(const int32_t *labels, fs_selection rows, Workspace work,
                          floating *summary) noexcept nogil:
    """Turns the probabilities into residuals, and the logarithms of the totals into losses."""
    cdef Py_ssize_t n = rows.count, i, k
    cdef floating *losses = summary + FS_LOG_TOTAL * n
    cdef floating *p
    cdef floating behind
    for i in range(n):
        k = labels[fs_selected(&rows, i)]
        # Differences from the top score come first: huge scores would swallow the logarithm.
        behind = summary[FS_TOP * n + i] - (<floating *>address(work.scores, i, k))[0]
        losses[i] += behind if behind == behind else 0  # NaN if both are infinite
        p = <floating *>address(work.residual, i, k)
        p[0] = shortfall(p[0], summary + i, n)


cdef void subtract_soft(const double *targets, fs_selection rows, Workspace work,
                        floating *summary) noexcept nogil:
    """The same for rows of probabilities."""
    cdef Py_ssize_t n = rows.count, classes = work.scores.cols, i, k
    cdef Py_ssize_t step = work.scores.col_step // sizeof(floating)
    cdef floating *z
    cdef floating *p
    cdef const double *y
    cdef floating weight
    cdef double top, excess
    for i in range(n):
        z, p = <floating *>address(work.scores, i, 0), <floating *>address(work.residual, i, 0)
        y, top = targets + fs_selected(&rows, i) * classes, summary[FS_TOP * n + i]
        weight, excess = (<floating *>work.row_weights)[i], 0
        for k in range(classes):
            excess += y[k] * (top - z[k * step])
            p[k * step] -= weight * <floating>y[k]
        if excess != excess:
            # An infinite score made NaN, which a second, slower look can avoid.
            excess = 0
            for k in range(classes):
                if y[k] != 0 and z[k * step] != top:
                    excess += y[k] * (top - z[k * step])
        summary[FS_LOG_TOTAL * n + i] += <floating>excess


cdef double cross_entropy(const TargetView *target, fs_selection rows, Workspace work,
                          floating *summary, double scale) noexcept nogil:
    cdef Py_ssize_t n = rows.count, i
    cdef floating *row_weights = <floating *>work.row_weights
    cdef const floating *losses = summary + FS_LOG_TOTAL * n
    cdef const double *weights = target.weights
    cdef double total = 0
    if weights:
        for i in range(n):
            row_weights[i] = scale * weights[fs_selected(&rows, i)]
    else:
        for i in range(n):
            row_weights[i] = scale
    weighted_softmax(work, row_weights, summary)
    if target.labels:
        subtract_labels(target.labels, rows, work, summary)
    else:
        subtract_soft(target.soft, rows, work, summary)
    for i in range(n):
        total += losses[i] * weights[fs_selected(&rows, i)] if weights else losses[i]
    for i in range(n if work.row_curvature else 0):
        work.row_curvature[i] = (summary[FS_OTHERS * n + i]
                                 + row_weights[i] * coming_curvature(losses[i]))
    return total


cdef void row_factors(fs_matrix all_p, fs_matrix all_a, floating smoothing) noexcept nogil:
    """a = p. Newton's method overshoots where a confidently wrong row has lost its curvature, and
    moving p a little towards the target restores some."""
    all_p, all_a = as_stored(all_p), as_stored(all_a)
    cdef floating *p
    cdef floating *a
    cdef Py_ssize_t i, k
    for i in range(all_p.rows):
        p, a = <floating *>address(all_p, i, 0), <floating *>address(all_a, i, 0)
        for k in range(all_p.cols):
            p[k] += smoothing * (a[k] - p[k])
            a[k] = p[k]


cdef double residual(const TargetView *target, fs_selection rows, Workspace work,
                     double scale) noexcept nogil:
    if work.scores.type == FS_FLOAT32:
        return cross_entropy(target, rows, work, <float *>work.summary, scale)
    return cross_entropy(target, rows, work, <double *>work.summary, scale)


cdef void curvature(fs_matrix p, fs_matrix a, double smoothing, bint _convex) noexcept nogil:
    if p.type == FS_FLOAT32:
        row_factors[float](p, a, smoothing)
    else:
        row_factors[double](p, a, smoothing)


LOSS = new_loss("cross_entropy", residual, curvature, is_convex=True, has_dual=True)
