/* A row's Hessian in its scores, (I - p 1') diag(a) (I - 1 p'), and the dual point of a step. */
#ifndef FS_CURVATURE_H
#define FS_CURVATURE_H

#include "vector.h"

/* Each kernel takes the row `first` alone or, `across`, that and the next rows in one lane each. */
#define AT(m) (across ? (real *)(m.data + at * m.col_step) + first : row_of(&m, first) + at)
#define ENTRY(m) load_part(AT(m), n)
#define EACH_CLASS(...)                                 \
    if (across)                                         \
        for (ptrdiff_t at = 0; at < p.cols; at++) {     \
            const ptrdiff_t n = lanes;                  \
            __VA_ARGS__;                                \
        }                                               \
    else                                                \
        EACH_VECTOR(at, n, p.cols, __VA_ARGS__)
#define ROW_SUM(v) (across ? v : splat(sum_lanes(v)))
#define EACH_ROW(kernel, ...)                                                    \
    if (p->col_step == REAL_BYTES && out->col_step == REAL_BYTES)                \
        for (ptrdiff_t i = 0; i < p->rows; i++) kernel(0, i, 1, *p, __VA_ARGS__); \
    else                                                                         \
        EACH_VECTOR(first, lanes, p->rows, kernel(1, first, lanes, *p, __VA_ARGS__))

INLINE void curve_rows(int across, ptrdiff_t first, ptrdiff_t lanes, fs_matrix p, fs_matrix a,
                       fs_matrix u, fs_matrix out) {
    vec mean = {0}, pull = {0};
    EACH_CLASS(mean += ENTRY(p) * ENTRY(u));
    mean = ROW_SUM(mean);
    EACH_CLASS(pull += ENTRY(a) * (ENTRY(u) - mean));
    pull = ROW_SUM(pull);
    EACH_CLASS(store_part(AT(out), ENTRY(a) * (ENTRY(u) - mean) - ENTRY(p) * pull, n));
}

static void curve(const fs_matrix *p, const fs_matrix *a, const fs_matrix *u,
                  const fs_matrix *out) {
    EACH_ROW(curve_rows, *a, *u, *out);
}

INLINE vec magnitude(vec v) { return larger(-v, v); }

INLINE void diagonal_rows(int across, ptrdiff_t first, ptrdiff_t lanes, fs_matrix p, fs_matrix a,
                          const real *weights, fs_matrix out, real *traces) {
    vec total = {0}, lesser = {0}, trace = {0};
    if (weights) {
        const vec weight = across ? load_part(weights + first, lanes) : splat(weights[first]);
        EACH_CLASS(store_part(AT(a), ENTRY(a) * weight, n));
    }
    EACH_CLASS(total += magnitude(ENTRY(a)));
    total = ROW_SUM(total);
    /* Beside an entry that is most of the total, the others' sum would be lost in a difference. */
    EACH_CLASS({
        const vec size = magnitude(ENTRY(a));
        lesser += (vec)((bits)size & (bits)(size + size <= total));
    });
    lesser = ROW_SUM(lesser);
    EACH_CLASS({
        const vec size = magnitude(ENTRY(a)), own = ENTRY(p);
        const vec others = choose((bits)(size + size <= total), total - size, lesser);
        const vec entry = size * (1 - own) * (1 - own) + own * own * others;
        store_part(AT(out), entry, n);
        trace += entry;
    });
    if (traces) store_part(traces + first, ROW_SUM(trace), lanes);
}

static void diagonal(const fs_matrix *p, const fs_matrix *a, const void *weights,
                     const fs_matrix *out, void *traces) {
    EACH_ROW(diagonal_rows, *a, weights, *out, traces);
}

static double relative_changes(const fs_matrix *probabilities, const fs_matrix *scores,
                               const void *shares, double *least_change) {
    const fs_matrix p = *probabilities, u = *scores;
    const int across = 1;
    const vec zero = {0};
    vec steepest_fall = zero, divergence = zero;
    EACH_VECTOR(first, lanes, p.rows, {
        /* Measured from the likeliest class, its own tiny change keeps all its digits. */
        vec top = splat(-1), base = zero, mean = zero, mass = zero, total = zero;
        EACH_CLASS(base = choose((bits)(ENTRY(p) > top), ENTRY(u), base), top = larger(ENTRY(p), top));
        EACH_CLASS(mean += ENTRY(p) * (ENTRY(u) - base), mass += ENTRY(p));
        mean = choose((bits)(mass > zero), mean / mass, zero);
        EACH_CLASS({
            const vec change = (ENTRY(u) - base) - mean;
            const vec d = choose((bits)(ENTRY(p) > zero), change, zero);
            const vec series = d * (d * (real)(1.0 / 3) - (real)(1.0 / 6));
            store_part(AT(u), change, n);
            steepest_fall = larger(-d, steepest_fall);
            total += ENTRY(p) * (d * d * ((real)0.5 + choose((bits)(d > (real)0.5), zero, series)));
        });
        divergence += load_part((const real *)shares + first, lanes) * total;
    });
    const real sum = sum_lanes(divergence);
    *least_change = isnan(sum) ? NAN : -largest_lane(steepest_fall);
    return sum;
}

#undef AT
#undef ENTRY
#undef EACH_CLASS
#undef ROW_SUM
#undef EACH_ROW

#endif
