"""Random choices of rows: those that stand in for all in the Hessian, and an epoch's order."""

from libc.stdint cimport uint64_t

from ..runtime.csrc cimport FS_FLOAT32
from ..runtime.matrix cimport prefetch
from ..runtime.native cimport kernels, vector

import numpy as np

cdef double DEFENCE = 0.3  # of the mean curvature, which is added to that of every row

cdef enum:
    # Rows with less than this fraction of the mean importance are thinned whatever the budget.
    NEGLIGIBLE = 40
    LONG = 20     # times the mean squared length
    AHEAD = 32


def shuffled(rows, Py_ssize_t epochs, uint64_t seed):
    """One shuffle of the intp `rows` after another. NumPy's waits for memory at every swap."""
    cdef Py_ssize_t count = len(rows), i, place
    cdef const Py_ssize_t *given = <Py_ssize_t *>vector(rows, np.intp, count)
    order = np.empty(epochs * count, np.intp)
    cdef Py_ssize_t *out = <Py_ssize_t *>vector(order, np.intp, epochs * count)
    with nogil:
        for _ in range(epochs):
            for i in range(count):
                prefetch(out + <Py_ssize_t>(uniform(seed + i + AHEAD) * min(i + AHEAD + 1, count)))
                place = <Py_ssize_t>(uniform(seed + i) * (i + 1))
                out[i] = out[place]
                out[place] = given[i]
            out, seed = out + count, seed + count
    return order


def draw_rows(row_curvature, norms, double mean_norm, double size, uint64_t seed):
    """Positions of about `size` rows at most, and factors that make their sums unbiased.

    A row's chance goes with its curvature times norm + mean_norm: a long row may be the only one
    to show some direction (Xu et al., "Sub-sampled Newton methods with non-uniform sampling",
    2016). The very longest are always drawn. A small sample also takes some rows of little
    curvature, since a rare feature may have no others (Hesterberg, 1995).
    """
    cdef Py_ssize_t count = len(row_curvature), kept = 0, i
    cdef const float *curvature = <float *>vector(row_curvature, np.float32, count)
    cdef const float *norm = <float *>vector(norms, np.float32, count)
    cdef Py_ssize_t room = <Py_ssize_t>min(<double>count, 2 * size + 100)
    positions, factors = np.empty(room + 1, np.intp), np.empty(room + 1)
    importances = np.empty(count, np.float32)
    cdef Py_ssize_t *position = <Py_ssize_t *>vector(positions, np.intp, room + 1)
    cdef double *factor = <double *>vector(factors, np.float64, room + 1)
    cdef float *importance = <float *>vector(importances, np.float32, count)
    cdef double total = mean_norm * float(row_curvature.sum()), rate = 0, drawn
    cdef double long_norm = max(LONG, 8 * count / max(size, 1)) * mean_norm
    cdef float mean = mean_norm, longest = 10 * mean_norm, floor
    cdef Draw draw
    with nogil:
        total += kernels(FS_FLOAT32).dot(curvature, norm, count)
        drawn = DEFENCE * max(1 - 4 * size / count, 0.0) * total / (2 * mean_norm * count)
        total, floor = total + drawn * 3 * mean_norm * count, drawn / mean_norm
        for i in range(count):
            # The floor rises with a row's length, since long rows are those with rare features.
            importance[i] = (curvature[i] + floor * min(norm[i], longest)) * (norm[i] + mean)
        if total > 0:
            rate = filling_rate(importance, count, size, min(size, <double>count) / total,
                                NEGLIGIBLE * count / total)
        while True:
            kept, draw = 0, new_draw(seed)
            for i in range(count):
                drawn = draw_factor(&draw,
                                    1 if norm[i] > long_norm else max(rate * importance[i], 0.0))
                if drawn:
                    position[min(kept, room)], factor[min(kept, room)] = i, drawn
                    kept += 1
            if kept <= room or not rate > 0:
                break
            rate, long_norm = rate / 2, 2 * long_norm + 1
    return positions[:min(kept, room)], factors[:min(kept, room)]
