/* Vector exp and log, on the ranges that a stable softmax needs. Both keep NaN. */
#ifndef FS_ELEMENTARY_H
#define FS_ELEMENTARY_H

#include "vector.h"

/* LN2_HIGH ends in enough zero bits for its product with any exponent to be exact.
 * EXP_SERIES is a Chebyshev fit of (exp(r) - 1 - r) / r^2 on |r| <= ln(2) / 2. */
#if FS_BITS == 32
#define MANTISSA_BITS 23
#define EXPONENT_BIAS 127
#define LN2_HIGH 0x1.62ep-1f
#define LN2_LOW 3.1946184945309415e-05f
#define LOG_TERMS 4
static const real EXP_SERIES[] = {0.0013926250831497611f, 0.008363232883682618f,
                                  0.04166655421298415f, 0.16666576666119928f, 0.5f};
#else
#define MANTISSA_BITS 52
#define EXPONENT_BIAS 1023
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 1.9082149292705877e-10
#define LOG_TERMS 10
static const real EXP_SERIES[] = {
    2.5100472505694996e-08, 2.7620201591031547e-07, 2.7557268276905696e-06,
    2.4801521057868204e-05, 0.00019841269863171557, 0.0013888888917367081,
    0.008333333333330039,   0.041666666666623824,   0.16666666666666669,
    0.5000000000000001};
#endif

/* Adding this to a small number rounds it to an integer n and leaves n + bias in the low bits. */
#define ROUNDER ((real)((word)3 << (MANTISSA_BITS - 1)) + EXPONENT_BIAS)

/* Each exponential is one long chain of dependent steps, and a processor looks too few steps ahead
 * to overlap enough of them. So up to CHAINS of them advance together. */
#define CHAINS 4
#define EACH_CHAIN UNROLLED for (int c = 0; c < count; c++)

/* (exp(r) - 1) / r, without the `skipped` highest powers of EXP_SERIES. */
INLINE void exp_series(const vec *r, vec *series, int count, size_t skipped) {
    EACH_CHAIN series[c] = splat(EXP_SERIES[skipped]);
    UNROLLED for (size_t i = skipped + 1; i < sizeof EXP_SERIES / sizeof(real); i++)
        EACH_CHAIN series[c] = in_order(series[c] * r[c] + EXP_SERIES[i]);
    EACH_CHAIN series[c] = series[c] * r[c] + 1;
}

/* Replaces each x <= 0 by exp(x), within 2 units in the last place. A result below the smallest
 * normal number may be 0, and exp(-inf) is 0. A positive x is as good, short of overflow. */
INLINE void exp_nonpositive(vec *x, int count) {
    vec rounded[CHAINS], n[CHAINS], series[CHAINS];
#if VECTOR_BITS == 512 && FS_BITS == 64
    /* Two registers hold 2^(i / 16), so n moves in sixteenths and half of the series will do. */
    const vec low = {
        1.0, 1.0442737824274138, 1.0905077326652577, 1.1387886347566916,
        1.189207115002721, 1.241857812073484, 1.2968395546510096, 1.3542555469368927};
    const vec high = {
        1.4142135623730951, 1.4768261459394993, 1.5422108254079407, 1.6104903319492543,
        1.681792830507429, 1.7562521603732995, 1.8340080864093424, 1.9152065613971474};
    const real floor = -750, rounder = 0x1.8p48;
#else
    /* The floor has n = -bias, whose power of two has all bits clear. */
    const real floor = (real)(-EXPONENT_BIAS * 0.6931471805599453), rounder = ROUNDER;
#endif
    /* x = n ln 2 + r, so exp(x) = 2^n exp(r). */
    EACH_CHAIN x[c] = larger(splat(floor), x[c]);
    EACH_CHAIN rounded[c] = x[c] * (real)1.4426950408889634 + rounder;
    EACH_CHAIN n[c] = rounded[c] - rounder;
    EACH_CHAIN x[c] = x[c] - n[c] * LN2_HIGH - n[c] * LN2_LOW;
#if VECTOR_BITS == 512 && FS_BITS == 64
    exp_series(x, series, count, 4);
    EACH_CHAIN {
        const vec power = _mm512_permutex2var_pd(low, (__m512i)rounded[c], high);
        x[c] = _mm512_scalef_pd(series[c] * (x[c] * power) + power, n[c]);
    }
#else
    exp_series(x, series, count, 0);
    EACH_CHAIN x[c] = (series[c] * x[c] + 1) * (vec)((bits)rounded[c] << MANTISSA_BITS);
#endif
}

/* log(1 + x) for 0 <= x <= 2^100, within 2 units in the last place. */
INLINE vec log1p_nonnegative(vec x) {
    /* 1 + x = 2^n (1 + f), with 1 + f between 1 / sqrt(2) and sqrt(2). */
    bits exponent = (bits)((x + 1) * (real)1.4142135623730951) >> MANTISSA_BITS;
    vec power = (vec)(exponent << MANTISSA_BITS);
    vec inverse = (vec)((2 * EXPONENT_BIAS - exponent) << MANTISSA_BITS);
    vec n = (vec)((bits)splat(ROUNDER) + exponent - EXPONENT_BIAS) - ROUNDER;
    /* Taken from x itself, because the sum 1 + x has lost x's low bits. */
    vec f = (x - (power - 1)) * inverse;
    /* log(1 + f) = 2 atanh(s) = f - s (f - 2 s^2 / 3 - 2 s^4 / 5 - ...), s = f / (2 + f). */
    vec s = f / (f + 2), square = s * s, series = {0};
    UNROLLED for (int term = LOG_TERMS; term >= 1; term--)
        series = (series + (real)(2.0 / (2 * term + 1))) * square;
    return n * LN2_HIGH + (f - (s * (f - series) - n * LN2_LOW));
}

static void exp_array(const void *x, void *out, ptrdiff_t count) {
    const real *from = x;
    real *to = out;
    vec v[CHAINS];
    for (; count >= CHAINS * LANES; count -= CHAINS * LANES) {
        UNROLLED for (int c = 0; c < CHAINS; c++, from += LANES) v[c] = load(from);
        exp_nonpositive(v, CHAINS);
        UNROLLED for (int c = 0; c < CHAINS; c++, to += LANES) store(to, v[c]);
    }
    EACH_VECTOR(at, n, count, {
        v[0] = load_part(from + at, n);
        exp_nonpositive(v, 1);
        store_part(to + at, v[0], n);
    });
}

static void log1p_array(const void *x, void *out, ptrdiff_t count) {
    EACH_VECTOR(at, n, count,
        store_part((real *)out + at, log1p_nonnegative(load_part((const real *)x + at, n)), n));
}

#endif
