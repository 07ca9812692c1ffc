/* The largest entries of each column of a matrix, with a column in each lane. */
#ifndef FS_SCAN_H
#define FS_SCAN_H

#include "vector.h"

#define SCAN_ROWS 128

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

INLINE unsigned passing(const real *values, ptrdiff_t count, vec limit) {
    return ~lanes_less(load_part(values, count), limit) & ((1u << count) - 1);
}

/* Gives b where either is NaN. */
INLINE vec lesser(vec a, vec b) {
#ifdef X86
    return X86(min)(a, b);
#else
    return choose((bits)(a < b), a, b);
#endif
}

/* Lets `count` rows sink through the sorted rows of `top`. Comparisons that the processor cannot
 * foresee cost far more as branches than as a maximum and a minimum in every lane. */
INLINE void sink(const fs_matrix *x, const int32_t *rows, int count, ptrdiff_t at, ptrdiff_t n,
                 const fs_matrix *top) {
    vec sinking[4];
    UNROLLED for (int i = 0; i < count; i++) sinking[i] = load_part(row_of(x, rows[i]) + at, n);
    for (ptrdiff_t rank = 0; rank < top->rows; rank++) {
        vec held = load(row_of(top, rank) + at);
        UNROLLED for (int i = 0; i < count; i++) {
            const vec loser = lesser(held, sinking[i]);
            held = larger(sinking[i], held);
            sinking[i] = loser;
        }
        store(row_of(top, rank) + at, held);
    }
}

static ptrdiff_t contenders(const fs_matrix *matrix, const fs_ranking *ranking, fs_place *found) {
    const fs_matrix x = *matrix, top = ranking->top;
    const real *last = row_of(&top, top.rows - 1), *margins = ranking->margins;
    const real growth = (real)ranking->growth;
    fs_place *next = found;
    for (ptrdiff_t first = 0; first < x.rows; first += SCAN_ROWS)
        EACH_VECTOR(at, n, x.cols, {
            vec limit = growth * load(last + at) - load(margins + at);
            int32_t rows[SCAN_ROWS];
            int count = 0, sunk = 0;
            for (ptrdiff_t row = first; row < smaller(first + SCAN_ROWS, x.rows); row++) {
                rows[count] = (int32_t)row;
                count += passing(row_of(&x, row) + at, n, limit) != 0;
            }
            for (; sunk + 4 <= count; sunk += 4) sink(&x, rows + sunk, 4, at, n, &top);
            for (; sunk < count; sunk++) sink(&x, rows + sunk, 1, at, n, &top);
            limit = growth * load(last + at) - load(margins + at);
            store((real *)ranking->limits + at, limit);
            for (int i = 0; found && i < count; i++)
                for (unsigned left = passing(row_of(&x, rows[i]) + at, n, limit); left;
                     left &= left - 1)
                    *next++ = (fs_place){rows[i], (int32_t)at + __builtin_ctz(left)};
        });
    return found ? next - found : 0;
}

#endif
