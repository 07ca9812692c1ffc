from cython cimport floating
from libc.stdint cimport int64_t, uint64_t


cdef enum:
    PROBE = 2048  # rows that estimate the count of a draw


cdef inline double uniform(uint64_t state) noexcept nogil:
    """A number in [0, 1) that depends only on `state`, through a multiply-xorshift hash."""
    state *= 0x9E3779B97F4A7C15ULL
    state = (state ^ state >> 31) * 0xD6E8FEB86659FD93ULL
    state = (state ^ state >> 32) * 0xD6E8FEB86659FD93ULL
    return <long long>(state >> 11) * (1.0 / 9007199254740992.0)


cdef inline double filling_rate(const floating *importance, Py_ssize_t count, Py_ssize_t stride,
                                double size, double rate, double most) noexcept nogil:
    """The factor from importance to chance at which about `size` rows are drawn, judged by every
    `stride`th. A chance cannot pass 1, so the `rate` rises until the others use up the budget."""
    cdef double expected
    cdef Py_ssize_t i
    for _ in range(12):
        expected = 1
        for i in range((count + stride - 1) // stride):
            expected += stride * min(rate * importance[i * stride], 1.0)
        if expected > 0.9 * size or rate >= most:
            break
        rate = min(rate * min((size / expected) ** 2, 16.0), most)
    return rate


cdef struct Draw:
    # Stratified importance sampling. The rows' chances lie end to end, and each unit of that line
    # draws the row under one random point. So the count is nearly fixed, and no period in the data
    # can hide rows. A row whose chance is 1 or more is simply taken.
    double line
    uint64_t seed
    int64_t passed  # points


cdef inline Draw new_draw(uint64_t seed) noexcept nogil:
    return Draw(0, seed << 40, 0)


cdef inline double draw_factor(Draw *draw, double chance) noexcept nogil:
    """What the next row's weight is multiplied by: 0 if it is left out, and 1 on average. It has no
    branch on that, which no processor could foresee."""
    if not chance < 1:
        return 1
    draw.line += chance
    cdef int64_t unit = <int64_t>draw.line, before = draw.passed
    draw.passed = unit + (draw.line - unit > uniform(draw.seed + unit))
    return (draw.passed - before) / (chance + 1e-300)
