from cython cimport floating
from libc.stdint cimport uint64_t


cdef enum:
    PROBED = 100  # of the rows to be drawn, that estimate their count


cdef inline double uniform(uint64_t state) noexcept nogil:
    """A number in [0, 1) that depends only on `state`, through a multiply-xorshift hash."""
    state *= 0x9E3779B97F4A7C15ULL
    state = (state ^ state >> 31) * 0xD6E8FEB86659FD93ULL
    state = (state ^ state >> 32) * 0xD6E8FEB86659FD93ULL
    return <long long>(state >> 11) * (1.0 / 9007199254740992.0)


cdef inline double filling_rate(const floating *importance, Py_ssize_t count, double size,
                                double rate, double most) noexcept nogil:
    """The factor from importance to chance at which about `size` rows are drawn. A chance cannot
    pass 1, so the `rate` rises until the others use up the budget."""
    cdef double expected
    cdef Py_ssize_t stride = <Py_ssize_t>(min(size, <double>count) / PROBED) | 1, i
    for _ in range(16):
        expected = 1
        for i in range((count + stride - 1) // stride):
            expected += stride * min(rate * importance[i * stride], 1.0)
        if expected > 0.9 * size or rate >= most:
            break
        rate = min(rate * min(size / expected, 8.0), most)
    return rate


cdef struct Draw:
    # Stratified importance sampling. The rows' chances lie end to end, and each unit of that line
    # draws the row under one random point. So the count is nearly fixed, and no period in the data
    # can hide rows. A row whose chance is 1 or more is simply taken.
    double line, point
    uint64_t seed, unit


cdef inline Draw new_draw(uint64_t seed) noexcept nogil:
    return Draw(0, uniform(seed << 40), seed << 40, 0)


cdef inline double draw_factor(Draw *draw, double chance) noexcept nogil:
    """What the next row's weight is multiplied by: 0 if it is left out, and 1 on average."""
    if not chance < 1:
        return 1
    cdef double factor = 0
    draw.line += chance
    while draw.line > draw.point:
        draw.unit += 1
        draw.point = draw.unit + uniform(draw.seed + draw.unit)
        factor += 1 / chance
    return factor
