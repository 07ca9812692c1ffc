"""The exact minimum of a small quadratic with a kink at zero in each unknown.

This is the primal active-set method (Nocedal and Wright, 2006, section 16.5). The unknowns that
may move, the face, come first in a triangular factor, which rotations keep triangular as they are
reordered (Gill, Golub, Murray and Saunders, 1974). So no digit of the factor is lost.
"""

from libc.math cimport hypot, sqrt

from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT64
from ..runtime.native cimport Arena, doubles, kernels, vector

import numpy as np

cdef object INTP = np.dtype(np.intp)
cdef double VIOLATION = 1 + 1e-12  # of a kink's slope; less could be rounding
cdef Py_ssize_t CHANGES = 6  # of the face, for each unknown at most


cdef struct Job:
    Py_ssize_t size, face
    double *lower       # L, with L L' the matrix. Its rows are in the `order`.
    Py_ssize_t *order
    # For each unknown:
    const double *start
    const double *gradient
    const double *rise  # the penalty's slope above zero
    const double *fall  # and less that below it
    double *step
    double *signs
    char *is_barred     # from entering again
    # In the order:
    double *slope
    double *work


cdef inline double *row(const Job *job, Py_ssize_t i) noexcept nogil:
    return job.lower + i * job.size


cdef void swap_with_next(Job *job, Py_ssize_t k) noexcept nogil:
    cdef double *first = row(job, k)
    cdef double *second = row(job, k + 1)
    cdef double length = hypot(second[k], second[k + 1])
    cdef double cosine = second[k] / length, sine = second[k + 1] / length
    cdef Py_ssize_t i
    job.order[k], job.order[k + 1] = job.order[k + 1], job.order[k]
    job.slope[k], job.slope[k + 1] = job.slope[k + 1], job.slope[k]
    for i in range(k):
        first[i], second[i] = second[i], first[i]
    second[k], second[k + 1] = cosine * first[k], sine * first[k]
    first[k] = length
    for i in range(k + 2, job.size):
        first = row(job, i) + k
        first[0], first[1] = (cosine * first[0] + sine * first[1],
                              sine * first[0] - cosine * first[1])


cdef void find_slope(Job *job) noexcept nogil:
    """Of the quadratic. It leaves L' step in `work`."""
    cdef Py_ssize_t i
    for i in range(job.size):
        job.work[i] = 0
        if job.step[job.order[i]] != 0:
            kernels(FS_FLOAT64).axpy(job.step[job.order[i]], row(job, i), job.work, i + 1)
    for i in range(job.size):
        job.slope[i] = job.gradient[job.order[i]] + kernels(FS_FLOAT64).dot(row(job, i), job.work,
                                                                            i + 1)


cdef inline double kink_slope(const Job *job, Py_ssize_t j) noexcept nogil:
    return job.rise[j] if job.signs[j] >= 0 else -job.fall[j]


cdef inline double kink_height(const Job *job, Py_ssize_t j, double at) noexcept nogil:
    return at * job.rise[j] if at > 0 else -at * job.fall[j] if at < 0 else 0


cdef bint reaches_minimum(Job *job) noexcept nogil:
    """Heads for the face's minimum. The first unknown to reach its kink stops there and leaves."""
    cdef double *direction = job.work
    cdef double length = 1, reach
    cdef Py_ssize_t blocked = -1, i, j
    for i in range(job.face):
        direction[i] = -(job.slope[i] + kink_slope(job, job.order[i])
                         + kernels(FS_FLOAT64).dot(row(job, i), direction, i)) / row(job, i)[i]
    for i in range(job.face - 1, -1, -1):
        direction[i] /= row(job, i)[i]
        kernels(FS_FLOAT64).axpy(-direction[i], row(job, i), direction, i)
        j = job.order[i]
        if job.signs[j] * direction[i] < 0:
            reach = max(-(job.start[j] + job.step[j]) / direction[i], 0.0)
            if reach < length:
                length, blocked = reach, i
    for i in range(job.face):
        j = job.order[i]
        job.step[j] += length * direction[i]
        job.slope[i] -= length * (job.slope[i] + kink_slope(job, j))
    if blocked < 0:
        return True
    j = job.order[blocked]
    job.step[j], job.signs[j] = -job.start[j], 0
    job.face -= 1
    for i in range(blocked, job.face):
        swap_with_next(job, i)
    return False


cdef Py_ssize_t admit(Job *job) noexcept nogil:
    """Adds the unknown that would fall fastest to the face, and returns it, or -1."""
    cdef Py_ssize_t best = -1, i, j
    cdef double steepest = 0, excess
    for i in range(job.face, job.size):
        j = job.order[i]
        excess = abs(job.slope[i]) - VIOLATION * (job.rise[j] if job.slope[i] < 0 else job.fall[j])
        if excess > 0 and not job.is_barred[j]:
            excess /= sqrt(kernels(FS_FLOAT64).dot(row(job, i), row(job, i), i + 1))
            if excess > steepest:
                steepest, best = excess, i
    if best < 0:
        return -1
    j = job.order[best]
    job.signs[j] = 1 if job.slope[best] < 0 else -1
    for i in range(best - 1, job.face - 1, -1):
        swap_with_next(job, i)
    job.face += 1
    return j


cdef double decrease_of(const Job *job) noexcept nogil:
    """After `find_slope`. A step that keeps its sign adds no term that is larger than itself."""
    cdef double total = kernels(FS_FLOAT64).dot(job.work, job.work, job.size) / 2, before, after
    cdef Py_ssize_t j
    for j in range(job.size):
        before, after = job.start[j], job.start[j] + job.step[j]
        total += job.step[j] * job.gradient[j]
        if before > 0 and after > 0 or before < 0 and after < 0:
            total += job.step[j] * kink_slope(job, j)
        else:
            total += kink_height(job, j, after) - kink_height(job, j, before)
    return -total


cdef void gather_face(Job *job) noexcept nogil:
    """Puts the unknowns first that have no kink, have left it, or have too steep a slope there."""
    cdef Py_ssize_t i, j, k
    job.face = 0
    for i in range(job.size):
        j = job.order[i]
        job.slope[i] = job.gradient[j]
        if job.rise[j] == 0 and job.fall[j] == 0:
            job.signs[j] = 0
        elif job.start[j] != 0:
            job.signs[j] = 1 if job.start[j] > 0 else -1
        elif job.gradient[j] < -job.rise[j] or job.gradient[j] > job.fall[j]:
            job.signs[j] = 1 if job.gradient[j] < 0 else -1
        else:
            continue
        for k in range(i - 1, job.face - 1, -1):
            swap_with_next(job, k)
        job.face += 1


def minimise_on_faces(lower, order, start, gradient, rise, fall):
    """The step that minimises gradient.step + |lower' step[order]|^2 / 2 plus the kinks, its
    decrease, the size of its face, and the signs on that.

    It reorders `lower` and `order`, which then suit the next call for a similar problem.
    """
    cdef Job job
    cdef Py_ssize_t size = len(order), entrant = -1, i, _
    cdef Arena arena = Arena.__new__(Arena)
    step, signs = np.zeros(size), np.zeros(size)
    job.size, job.lower = size, doubles(lower, size * size)
    job.order = <Py_ssize_t *>vector(order, INTP, size)
    job.start, job.gradient = doubles(start, size), doubles(gradient, size)
    job.rise, job.fall = doubles(rise, size), doubles(fall, size)
    job.signs, job.step = doubles(signs, size), doubles(step, size)
    job.slope = <double *>arena.take(8 * 3 * size)
    job.work, job.is_barred = job.slope + size, <char *>(job.slope + 2 * size)
    for i in range(size):
        if <size_t>job.order[i] >= <size_t>size:
            raise IndexError("There is no such unknown.")
    cdef double unchecked = 0
    cdef int alarm = 0
    with nogil:
        gather_face(&job)
        for _ in range(CHANGES * size + 1):
            if is_interrupted(&alarm, 0, &unchecked, size * size):
                break
            if reaches_minimum(&job):
                find_slope(&job)
                entrant = admit(&job)
                if entrant < 0:
                    break
                continue
            # An entrant that turns back at once had a slope of mere rounding.
            if entrant >= 0 and job.signs[entrant] == 0:
                job.is_barred[entrant] = True
            entrant = -1
        else:
            find_slope(&job)
    raise_if_interrupted(&alarm)
    return step, decrease_of(&job), job.face, signs
