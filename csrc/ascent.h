/* One row's step of dual coordinate ascent: see fastsoftmax/_kernels/newton/dual_ascent.pyx. */
#ifndef FS_ASCENT_H
#define FS_ASCENT_H

#include "softmax.h"

INLINE bits label_lane(ptrdiff_t at, ptrdiff_t label) {
    return (bits)((vec){EACH_LANE(SWAP, 0)} == splat((real)(label - at)));
}

/* Newton's step in z, whose Jacobian is a diagonal less a matrix of rank one. */
INLINE void step_logits(const fs_dual_row *row, const real *excess, const real *residual,
                        real *steps) {
    real *z = row->logits;
    const real stiffness = (real)row->stiffness, longest = (real)row->longest_rise;
    vec sums[2] = {{0}};
    EACH_VECTOR(at, n, row->classes, {
        const vec one = (vec)(label_lane(at, row->label) & (bits)splat(1));
        const vec q = larger(load_part(excess + at, n) + one, splat(0)), step = 1 / (1 + stiffness * q);
        store(steps + at, step);
        sums[0] += step * q * load(residual + at), sums[1] += step * q;
    });
    const vec both = sum_each(sums, 2);
    const real mean = both[0] / both[1];
    EACH_VECTOR(at, n, row->classes, store_part(
        z + at,
        load_part(z + at, n) - larger(load(steps + at) * (mean - load(residual + at)), splat(-longest)),
        n));
}

/* softmax(z) less the target, whose label's entry is minus the sum of the others. */
INLINE void excess_of(const fs_dual_row *row, real *excess) {
    const real *z = row->logits;
    const vec top = splat(top_of_row(z, row->classes));
    vec sums[2] = {{0}};
    EACH_VECTOR(at, n, row->classes, {
        vec term = load_scores(z + at, n) - top;
        exp_nonpositive(&term, 1);
        store(excess + at, term);
        sums[0] += term, sums[1] += (vec)(~label_lane(at, row->label) & (bits)term);
    });
    const vec both = sum_each(sums, 2);
    const real share = 1 / both[0];
    for (ptrdiff_t at = 0; at < row->classes; at += LANES)
        store(excess + at,
              share * choose(label_lane(at, row->label), splat(-both[1]), load(excess + at)));
}

static double settle(const fs_dual_row *row) {
    const ptrdiff_t classes = row->classes;
    const real *scores = row->scores, stiffness = (real)row->stiffness;
    real *z = row->logits, *excess = row->excess, *change = row->change;
    real *residual = row_of(&row->scratch, 0), *trial = row_of(&row->scratch, 1);
    real rise = 0, moved = 0;
    EACH_VECTOR(at, n, classes, store(residual + at, load_part(scores + at, n) - load_part(z + at, n)));
    for (int count = 0; count < row->most_trials; count++) {
        if (row->is_first && !count) memcpy(z, scores, (size_t)classes * sizeof(real));
        else step_logits(row, count ? trial : excess, residual, row_of(&row->scratch, 2));
        excess_of(row, trial);
        vec sums[4] = {{0}};
        EACH_VECTOR(at, n, classes, {
            const vec more = load(trial + at) - load_part(excess + at, n);
            const vec left = load_part(scores + at, n) - load_part(z + at, n) - stiffness * more;
            sums[0] += more * load(residual + at), sums[1] += more * more, sums[2] += left;
            store_part(change + at, more, n), store(residual + at, left);
        });
        const vec first = sum_each(sums, 2);
        if (!count && !row->is_first) rise = first[0];
        moved = stiffness * first[1];
        const real mean = sum_lanes(sums[2]) / (real)classes; /* which changes no probability */
        EACH_VECTOR(at, n, classes, {
            const vec left = load(residual + at) - mean;
            store_part(z + at, load_part(z + at, n) + mean, n), store(residual + at, left);
            sums[3] += (n == LANES ? left : (vec)(first_lanes(n) & (bits)left)) * left;
        });
        const real pull = stiffness * trial[row->label];
        const double rounding = row->rounding * ((real)classes + pull * pull);
        if (!(sum_lanes(sums[3]) > row->error * stiffness * moved + rounding)) break;
    }
    memcpy(excess, trial, (size_t)classes * sizeof(real));
    return rise > moved ? rise : moved;
}

#endif
