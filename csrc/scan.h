/* Finding the few entries of a matrix that pass a test. */
#ifndef FS_SCAN_H
#define FS_SCAN_H

#include "vector.h"

/* One bit for each lane in which a is less than b. */
INLINE unsigned lanes_less(vec a, vec b) {
#if VECTOR_BITS == 512
    return JOIN(X86(cmp), _mask)(a, b, _CMP_LT_OQ);
#elif defined(X86)
    return (unsigned)X86(movemask)((vec)(a < b));
#else
    unsigned mask = 0;
    UNROLLED for (int lane = 0; lane < LANES; lane++) mask |= (unsigned)(a[lane] < b[lane]) << lane;
    return mask;
#endif
}

static ptrdiff_t not_below(const fs_matrix *matrix, const void *limits, fs_place *found) {
    const fs_matrix x = *matrix;
    fs_place *next = found;
    for (ptrdiff_t i = 0; i < x.rows; i++)
        EACH_VECTOR(at, n, x.cols, {
            const vec limit = load_part((const real *)limits + at, n);
            unsigned passed = ~lanes_less(load_part(row_of(&x, i) + at, n), limit) & ((1u << n) - 1);
            for (; passed; passed &= passed - 1)
                *next++ = (fs_place){(int32_t)i, (int32_t)at + __builtin_ctz(passed)};
        });
    return next - found;
}

#endif
