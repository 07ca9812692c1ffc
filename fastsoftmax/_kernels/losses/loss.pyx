"""What every loss has, and the targets that it is measured against."""

from libc.stdint cimport int32_t

from ..runtime.csrc cimport FS_SUMMARY_FIELDS, fs_selected, fs_selection, fs_type
from ..runtime.matrix cimport absent, prefetch, some_rows
from ..runtime.native cimport Arena, vector, view

import numpy as np


cdef class Loss:
    """A function of a row's scores and target. `has_dual` says that the solver's duality gap
    holds for it."""


cdef Loss new_loss(str name, Residual residual, Curvature curvature, bint is_convex, bint has_dual):
    cdef Loss loss = Loss()
    loss.name, loss.residual, loss.curvature = name, residual, curvature
    loss.is_convex, loss.has_dual = is_convex, has_dual
    return loss


cdef class Targets:
    """What each row should predict: int32 class numbers, or float64 rows of probabilities."""

    def __cinit__(self, y, Py_ssize_t classes, weights, Loss loss not None, offset=None):
        cdef TargetView *target = &self.target
        cdef Py_ssize_t i
        if loss.residual == NULL:
            raise ValueError("This loss has no kernels.")
        self.y, self.weights, self.loss, self.offset = y, weights, loss, offset
        target.residual, target.curvature = loss.residual, loss.curvature
        target.rows, target.classes = len(y), classes
        target.weights = <double *>vector(weights, np.float64, target.rows)
        if offset is not None:
            target.offset = view(offset)
            vector(offset, np.float64, target.rows * target.offset.cols)
        if y.ndim == 2:
            target.soft = <double *>vector(y, np.float64, target.rows * classes)
            return
        target.labels = <int32_t *>vector(y, np.int32, target.rows)
        for i in range(target.rows):
            if not 0 <= target.labels[i] < classes:
                raise ValueError(f"y is {y[i]} in row {i}, but there are {classes} classes.")

    @property
    def classes(self):
        return self.target.classes


cdef Workspace new_workspace(Arena arena, Py_ssize_t rows, Py_ssize_t classes, fs_type type,
                             bint weights_by_class) except *:
    # Scores that lie by class fill the softmax's lanes with rows, if there are enough of those.
    cdef bint by_class = weights_by_class and rows >= 8
    return Workspace(arena.padded(rows, classes, type, by_class),
                     arena.padded(rows, classes, type, by_class),
                     arena.take(8 * 4 * rows), arena.take(8 * FS_SUMMARY_FIELDS * rows), NULL,
                     absent())


cdef double loss_and_residual(const TargetView *target, fs_selection rows, const Workspace *work,
                              double scale) noexcept nogil:
    """Returns the weighted sum of the losses of `work.scores`, and leaves `scale` times its
    gradient in `work.residual`."""
    cdef Workspace used = work[0]
    cdef Py_ssize_t i, row
    # The targets of shuffled rows arrive during the softmax.
    for i in range(rows.count if rows.index else 0):
        row = fs_selected(&rows, i)
        if target.labels:
            prefetch(target.labels + row)
        else:
            prefetch(target.soft + row * target.classes)
        if target.weights:
            prefetch(target.weights + row)
    used.scores = some_rows(work.scores, 0, rows.count)
    used.residual = some_rows(work.residual, 0, rows.count)
    return target.residual(target, rows, used, scale)
