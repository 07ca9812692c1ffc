/* Kernels that visit each element once. */
#ifndef FS_SWEEPS_H
#define FS_SWEEPS_H

#include "vector.h"

static double dot(const void *left, const void *right, ptrdiff_t count) {
    const real *x = left, *y = right;
    vec sums[4] = {{0}};
    ptrdiff_t done = 0;
    for (; done + 4 * LANES <= count; done += 4 * LANES)
        UNROLLED for (int v = 0; v < 4; v++)
            sums[v] += load(x + done + v * LANES) * load(y + done + v * LANES);
    EACH_VECTOR(at, n, count - done,
        sums[0] += load_part(x + done + at, n) * load_part(y + done + at, n));
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static void axpy(double alpha, const void *from, void *to, ptrdiff_t count) {
    const real *x = from;
    real *y = to;
    EACH_VECTOR(at, n, count,
        store_part(y + at, load_part(y + at, n) + (real)alpha * load_part(x + at, n), n));
}

static void scale(double alpha, void *values, ptrdiff_t count) {
    real *x = values;
    EACH_VECTOR(at, n, count, store_part(x + at, (real)alpha * load_part(x + at, n), n));
}

static int all_finite(const fs_matrix *x) {
    /* x - x has no bit set unless it is NaN. */
    bits seen = {0};
    for (ptrdiff_t i = 0; i < x->rows; i++)
        EACH_VECTOR(at, n, x->cols, {
            vec v = load_part(row_of(x, i) + at, n);
            seen |= (bits)(v - v);
        });
    return sum_lanes((vec)seen) == 0;
}

static void add_up(const fs_matrix *first, ptrdiff_t gap, int count, int relu,
                   const fs_matrix *out) {
    const ptrdiff_t cols = out->cols;
    for (ptrdiff_t i = 0; i < out->rows; i++) {
        const char *from = (const char *)row_of(first, i);
        real *to = row_of(out, i);
        EACH_VECTOR(at, n, cols, {
            vec sum = load_part((const real *)from + at, n);
            for (int term = 1; term < count; term++)
                sum += load_part((const real *)(from + term * gap) + at, n);
            store_part(to + at, relu ? rectify(sum) : sum, n);
        });
    }
}

static void moments(const fs_matrix *x, const void *row_weights, const fs_matrix *out) {
    const real *weights = row_weights;
    EACH_VECTOR(at, n, x->cols, {
        vec sum = {0}, squares = {0};
        vec negated_low = -load_part(row_of(out, 2) + at, n);
        vec high = load_part(row_of(out, 3) + at, n);
        for (ptrdiff_t i = 0; i < x->rows; i++) {
            const real weight = weights ? weights[i] : 1;
            vec value = load_part(row_of(x, i) + at, n), weighted = value * weight;
            sum += weighted;
            squares += weighted * value;
            if (weight > 0) {
                negated_low = larger(-value, negated_low);
                high = larger(value, high);
            }
        }
        store_part(row_of(out, 0) + at, load_part(row_of(out, 0) + at, n) + sum, n);
        store_part(row_of(out, 1) + at, load_part(row_of(out, 1) + at, n) + squares, n);
        store_part(row_of(out, 2) + at, -negated_low, n);
        store_part(row_of(out, 3) + at, high, n);
    });
}

INLINE void update_with(fs_optimizer optimizer, const fs_rule *rule, fs_matrix gradient,
                        fs_matrix decay, fs_matrix weights, char *first, char *second) {
    const real rate = (real)rule->rate, epsilon = (real)rule->epsilon;
    const real beta_1 = (real)rule->beta_1, fresh_1 = (real)(1 - rule->beta_1);
    const real beta_2 = (real)rule->beta_2, fresh_2 = (real)(1 - rule->beta_2);
    for (ptrdiff_t i = 0; i < weights.rows; i++)
        EACH_VECTOR(at, n, weights.cols, {
            const ptrdiff_t offset = i * weights.row_step + at * REAL_BYTES;
            vec weight = load_part(row_of(&weights, i) + at, n);
            vec slope = load_part(row_of(&gradient, i) + at, n), move;
            if (decay.data)
                slope += weight * (decay.col_step ? load_part(row_of(&decay, i) + at, n)
                                                  : splat(*row_of(&decay, i)));
            if (optimizer == FS_SGD) {
                move = slope;
            } else {
                real *mean = (real *)(first + offset);
                move = beta_1 * load_part(mean, n) + (optimizer == FS_ADAM ? fresh_1 * slope : slope);
                store_part(mean, move, n);
            }
            if (optimizer == FS_ADAM) {
                real *variance = (real *)(second + offset);
                vec square = beta_2 * load_part(variance, n) + fresh_2 * slope * slope;
                store_part(variance, square, n);
                move /= root(square) + epsilon;
            }
            store_part(row_of(&weights, i) + at, weight - rate * move, n);
        });
}

static void update(const fs_rule *rule, const fs_matrix *gradient, const fs_matrix *decay,
                   const fs_matrix *weights, char *first, char *second) {
    if (rule->optimizer == FS_SGD)
        update_with(FS_SGD, rule, *gradient, *decay, *weights, first, second);
    else if (rule->optimizer == FS_MOMENTUM)
        update_with(FS_MOMENTUM, rule, *gradient, *decay, *weights, first, second);
    else
        update_with(FS_ADAM, rule, *gradient, *decay, *weights, first, second);
}

#endif
