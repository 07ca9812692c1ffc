"""The losses of a block of scores, and their gradients in those scores."""

from cython cimport floating
from libc.stdint cimport int32_t

from .csrc cimport (
    FS_FLOAT32, FS_LOG_TOTAL, FS_OTHERS, FS_PEAK, FS_SOFTMAX, FS_SUMMARY_FIELDS, FS_TOP,
    fs_selected, fs_selection, fs_type,
)
from .matrix cimport address, some_rows
from .runtime cimport Arena, kernels, vector

import numpy as np

LOSSES = ("cross_entropy", "mse")


cdef class Targets:
    """What each row should predict: int32 class numbers, or float64 rows of probabilities."""

    def __cinit__(self, y, Py_ssize_t classes, weights=None, loss="cross_entropy"):
        cdef Truth *truth = &self.truth
        cdef Py_ssize_t i
        if loss not in LOSSES:
            raise ValueError(f"loss must be one of {LOSSES}; got {loss!r}.")
        self.y, self.weights, self.loss = y, weights, loss
        truth.mse, truth.rows, truth.classes = loss == "mse", len(y), classes
        truth.weights = <double *>vector(weights, np.float64, truth.rows)
        if y.ndim == 2:
            truth.soft = <double *>vector(y, np.float64, truth.rows * classes)
            return
        truth.labels = <int32_t *>vector(y, np.int32, truth.rows)
        for i in range(truth.rows):
            if not 0 <= truth.labels[i] < classes:
                raise ValueError(f"y is {y[i]} in row {i}, but there are {classes} classes.")

    @property
    def classes(self):
        return self.truth.classes


cdef Scoring new_scoring(Arena arena, Py_ssize_t rows, Py_ssize_t classes, fs_type type,
                         bint weights_by_class) except *:
    # Scores that lie by class fill the softmax's lanes with rows, if there are enough of those.
    cdef bint by_class = weights_by_class and rows >= 8
    return Scoring(arena.padded(rows, classes, type, by_class),
                   arena.padded(rows, classes, type, by_class),
                   arena.take(8 * rows), arena.take(8 * FS_SUMMARY_FIELDS * rows), NULL)


cdef inline floating shortfall(floating p, const floating *summary,
                               Py_ssize_t rows) noexcept nogil:
    """p less the sum of its row, without cancellation when p is nearly all of it."""
    return (p - summary[FS_PEAK * rows]) - summary[FS_OTHERS * rows]


cdef inline double error_doubt(double loss) noexcept nogil:
    """A confidently wrong row has no curvature now, but will once the model has moved."""
    return 0.1 * min(loss, 1.0)


cdef double cross_entropy(const Truth *truth, fs_selection rows, Scoring room,
                          floating *summary, double scale) noexcept nogil:
    cdef floating *row_weights = <floating *>room.row_weights
    cdef floating *z
    cdef floating *p
    cdef const double *y
    cdef Py_ssize_t n = rows.count, step = room.scores.col_step // sizeof(floating), i, k, row
    cdef double total = 0, loss, top
    for i in range(n):
        row_weights[i] = scale * truth.weights[fs_selected(&rows, i)] if truth.weights else scale
    kernels(room.scores.type).softmax(&room.scores, &room.residual, FS_SOFTMAX, row_weights,
                                      summary)
    for i in range(n):
        row = fs_selected(&rows, i)
        z, p = <floating *>address(room.scores, i, 0), <floating *>address(room.residual, i, 0)
        # Differences from the top score come first: huge scores would swallow the logarithm.
        top, loss = summary[FS_TOP * n + i], summary[FS_LOG_TOTAL * n + i]
        if truth.labels:
            k = truth.labels[row] * step
            loss += top - z[k] if z[k] != top else 0
            p[k] = shortfall(p[k], summary + i, n)
        else:
            y = truth.soft + row * truth.classes
            for k in range(truth.classes):
                loss += y[k] * (top - z[k * step]) if y[k] != 0 and z[k * step] != top else 0
                p[k * step] -= row_weights[i] * <floating>y[k]
        total += loss * truth.weights[row] if truth.weights else loss
        if room.doubts:
            room.doubts[i] = summary[FS_OTHERS * n + i] + row_weights[i] * error_doubt(loss)
    return total


cdef inline void contract_jacobian(floating *p, Py_ssize_t step, Py_ssize_t classes,
                                   const double *y, floating p_dot_r,
                                   floating factor) noexcept nogil:
    """Replaces p by factor (diag p - p p') r = factor p (r - p.r), where r = p - y.

    That takes O(classes); the Jacobian is never built. A missing y stands for zeros.
    """
    cdef Py_ssize_t k
    if y:
        for k in range(classes):
            p[k * step] *= factor * (p[k * step] - <floating>y[k] - p_dot_r)
    elif step == 1:
        for k in range(classes):
            p[k] *= factor * (p[k] - p_dot_r)
    else:
        for k in range(classes):
            p[k * step] *= factor * (p[k * step] - p_dot_r)


cdef double squared_error(const Truth *truth, fs_selection rows, Scoring room,
                          floating *summary, double scale) noexcept nogil:
    cdef floating *p
    cdef const double *y
    cdef Py_ssize_t n = rows.count, step = room.scores.col_step // sizeof(floating)
    cdef Py_ssize_t classes = truth.classes, i, k, row, label
    cdef floating loss, p_dot_r, r, p_label, factor
    cdef double total = 0, weight
    kernels(room.scores.type).softmax(&room.scores, &room.residual, FS_SOFTMAX, NULL, summary)
    for i in range(n):
        row = fs_selected(&rows, i)
        p = <floating *>address(room.residual, i, 0)
        weight = truth.weights[row] if truth.weights else 1
        factor, loss, p_dot_r = 2 * scale * weight, 0, 0
        if truth.labels:
            # Every class but the label has a target of zero.
            label = truth.labels[row] * step
            p_label, p[label] = p[label], 0
            if step == 1 and classes > 24:
                loss = kernels(room.scores.type).dot(p, p, classes)
            else:
                for k in range(classes):
                    loss += p[k * step] * p[k * step]
            r = shortfall(p_label, summary + i, n)
            p_dot_r = loss + p_label * r
            loss += r * r
            contract_jacobian(p, step, classes, NULL, p_dot_r, factor)
            p[label] = factor * p_label * (r - p_dot_r)
        else:
            y = truth.soft + row * classes
            for k in range(classes):
                r = p[k * step] - <floating>y[k]
                loss += r * r
                p_dot_r += p[k * step] * r
            contract_jacobian(p, step, classes, y, p_dot_r, factor)
        total += weight * loss
        if room.doubts:
            room.doubts[i] = scale * weight * (summary[FS_OTHERS * n + i] + error_doubt(loss))
    return total


cdef inline double either_loss(const Truth *truth, fs_selection rows, Scoring room,
                               floating *summary, double scale) noexcept nogil:
    if truth.mse:
        return squared_error(truth, rows, room, summary, scale)
    return cross_entropy(truth, rows, room, summary, scale)


cdef double loss_and_residual(const Truth *truth, fs_selection rows, const Scoring *room,
                              double scale) noexcept nogil:
    """Returns the weighted sum of the losses of `room.scores`, and leaves `scale` times its
    gradient in `room.residual`."""
    cdef Scoring used = room[0]
    used.scores = some_rows(room.scores, 0, rows.count)
    used.residual = some_rows(room.residual, 0, rows.count)
    if used.scores.type == FS_FLOAT32:
        return either_loss(truth, rows, used, <float *>used.summary, scale)
    return either_loss(truth, rows, used, <double *>used.summary, scale)
