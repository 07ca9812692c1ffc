"""Finds each row's head in the residuals of cross-entropy, while a pass has them in the cache."""

from cython cimport floating
from libc.stdint cimport int32_t

from ..data.rows cimport Block
from ..runtime.csrc cimport FS_FLOAT32, fs_matrix, fs_selected
from ..runtime.matrix cimport address
from ..runtime.native cimport kernels
from .loss cimport TargetView, Workspace

HEAD_SIZE = HEAD

cdef enum:
    RIVALS = 32  # a rival has at least this fraction of the probability that the label lacks
    RUN = 16     # residuals that are passed over with one branch


cdef int rank_rivals(const floating *residual, Py_ssize_t step, Py_ssize_t count, floating floor,
                     int32_t *classes, floating *sizes) noexcept nogil:
    """Sorts the largest residuals into the places after the label's. Returns the places used."""
    cdef Py_ssize_t first = 0, k
    cdef int used = 1, place, found
    while first < count:
        found = step != 1 or first + RUN > count
        if not found:
            for k in range(RUN):
                found |= residual[first + k] > floor
        for k in range(first, min(first + RUN, count) if found else first):
            if residual[k * step] > floor:
                place = min(used, HEAD - 1)
                used = place + 1
                while place > 1 and sizes[place - 1] < residual[k * step]:
                    sizes[place], classes[place] = sizes[place - 1], classes[place - 1]
                    place -= 1
                sizes[place], classes[place] = residual[k * step], k
                if used == HEAD:
                    floor = sizes[HEAD - 1]
        first += RUN
    return used


cdef floating largest(const floating *residual, Py_ssize_t step, Py_ssize_t count) noexcept nogil:
    cdef floating even = 0, odd = max(residual[(count - 1) * step], 0)
    cdef Py_ssize_t k
    for k in range(count // 2):
        even, odd = max(residual[2 * k * step], even), max(residual[(2 * k + 1) * step], odd)
    return max(even, odd)


cdef void keep_typed(const TargetView *target, const Block *block, const Workspace *work,
                     const floating *row_weights, Heads heads, fs_matrix total) noexcept nogil:
    cdef Py_ssize_t step = work.residual.col_step // sizeof(floating), i
    cdef const floating *residual
    cdef floating sizes[HEAD]
    cdef double factors[HEAD]
    cdef floating floor
    cdef int32_t *classes
    cdef float *probabilities
    cdef double unweigh, tail
    cdef int used, place
    for i in range(block.rows.count):
        residual = <floating *>address(work.residual, i, 0)
        classes, probabilities = heads.classes + i * HEAD, heads.probabilities + i * HEAD
        classes[0] = target.labels[fs_selected(&block.rows, i)]
        sizes[0] = residual[classes[0] * step]
        floor = max(-sizes[0] / RIVALS, row_weights[i] * heads.floor)
        used = rank_rivals(residual, step, target.classes, floor, classes, sizes)
        if used == 1:  # the proof needs each row to link its label to some other class
            floor = largest(residual, step, target.classes) * <floating>0.999
            used = min(rank_rivals(residual, step, target.classes, floor, classes, sizes), 2)
        unweigh, tail = 1.0 / row_weights[i] if row_weights[i] > 0 else 0, 0
        for place in range(HEAD):
            if place < used:
                tail, factors[place] = tail - sizes[place], sizes[place]
                probabilities[place] = max(sizes[place] * unweigh + (place == 0), 0.0)
            else:
                classes[place], probabilities[place] = classes[0], 0
        heads.tails[i] = max(tail * unweigh, 0.0)
        if total.data:
            kernels(total.type).chosen_axpy(address(block.dense, i, 0), &total, classes, used,
                                            factors)


cdef void keep_heads(const TargetView *target, const Block *block, const Workspace *work,
                     Heads heads, Py_ssize_t position, fs_matrix total) noexcept nogil:
    """Writes the block's heads from `position` on, and adds their gradient to `total`, if any."""
    heads = Heads(heads.classes + position * HEAD, heads.probabilities + position * HEAD,
                  heads.tails + position, heads.floor)
    if work.residual.type == FS_FLOAT32:
        keep_typed(target, block, work, <float *>work.row_weights, heads, total)
    else:
        keep_typed(target, block, work, <double *>work.row_weights, heads, total)
