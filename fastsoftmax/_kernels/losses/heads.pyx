"""Finds each row's head in the residuals of cross-entropy, while a pass has them in the cache."""

from cython cimport floating
from libc.stdint cimport int32_t

from ..data.rows cimport Block
from ..data.sampling cimport uniform
from ..runtime.csrc cimport FS_FLOAT32, fs_matrix, fs_selected
from ..runtime.matrix cimport address
from ..runtime.native cimport kernels
from .loss cimport TargetView, Workspace

HEAD_SIZE = HEAD

cdef enum:
    RIVALS = 128  # a rival has at least this fraction of the probability that the label lacks
    RUN = 32      # residuals that are looked at together
    CLASSES_PER_RIVAL = 12  # with more rivals, a product would cost about as much as a dense one
    LINKS = 12    # classes from which a link is chosen


cdef inline int above(const floating *residual, Py_ssize_t step, int32_t *classes, int count,
                      floating floor) noexcept nogil:
    """Keeps those of the classes whose residual is above the floor, and returns their number."""
    cdef int kept = 0, place
    for place in range(count):
        classes[kept] = classes[place]
        kept += residual[classes[place] * step] > floor
    return kept


cdef int find_rivals(const floating *residual, Py_ssize_t step, Py_ssize_t count, floating *floor,
                     int32_t *classes) noexcept nogil:
    """Lists the classes above the floor, which rises until few enough are. `classes` has room for
    RUN more. Branches on single residuals would be unforeseeable, so there are none."""
    cdef Py_ssize_t first = 0, k
    cdef floating least = floor[0]
    cdef int used = 0, found, most = min(max(count // CLASSES_PER_RIVAL, 6), HEAD - 2)
    while first < count:
        found = step != 1 or first + RUN > count
        if not found:
            for k in range(RUN):
                found |= residual[first + k] > least
        for k in range(first, min(first + RUN, count) if found else first):
            classes[used] = k
            used += residual[k * step] > least
        while used > most:
            least = least * <floating>1.5 + <floating>1e-37
            used = above(residual, step, classes, used, least)
        first += RUN
    floor[0] = least
    return used


cdef int32_t find_link(const floating *residual, Py_ssize_t step, Py_ssize_t count, floating floor,
                       Py_ssize_t row) noexcept nogil:
    """The likeliest of a few random classes in the tail, or -1. Rivals alone would leave clusters
    of classes apart, and the proof must be able to move probability between them."""
    cdef Py_ssize_t first = <Py_ssize_t>(uniform(row + 1) * count), k
    cdef floating best = 0, size
    cdef int32_t link = -1
    for k in range(first, first + min(<Py_ssize_t>LINKS, count)):
        k = k - count if k >= count else k
        size = residual[k * step] * (residual[k * step] <= floor)
        link, best = <int32_t>k if size > best else link, max(size, best)
    return link


cdef void keep_typed(const TargetView *target, const Block *block, const Workspace *work,
                     const floating *row_weights, Heads heads, fs_matrix total) noexcept nogil:
    cdef Py_ssize_t step = work.residual.col_step // sizeof(floating), i, row
    cdef const floating *residual
    cdef int32_t found[HEAD + RUN]
    cdef double factors[HEAD]
    cdef floating floor
    cdef int32_t *classes
    cdef float *probabilities
    cdef double unweigh, tail
    cdef int used, place
    for i in range(block.rows.count):
        residual, row = <floating *>address(work.residual, i, 0), fs_selected(&block.rows, i)
        classes, probabilities = heads.classes + i * HEAD, heads.probabilities + i * HEAD
        found[0] = target.labels[row]
        floor = max(-residual[found[0] * step] / RIVALS, row_weights[i] * heads.floor)
        used = 1 + find_rivals(residual, step, target.classes, &floor, &found[1])
        found[used] = find_link(residual, step, target.classes, floor, row)
        used += found[used] >= 0
        unweigh, tail = 1.0 / row_weights[i] if row_weights[i] > 0 else 0, 0
        for place in range(HEAD):
            classes[place], probabilities[place] = found[0], 0
        for place in range(used):
            classes[place], factors[place] = found[place], residual[found[place] * step]
            probabilities[place] = max(factors[place] * unweigh + (place == 0), 0.0)
            tail -= factors[place]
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
