/* Brings rows of any type and strides into contiguous rows of `real`. */
#ifndef FS_CONVERT_H
#define FS_CONVERT_H

#include "vector.h"

INLINE float half_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7fffu, pattern;
    /* Rebias the exponent, twice for infinity and NaN, whose exponent stays all ones. */
    pattern = (magnitude << 13) + (magnitude >= 0x7c00 ? 224u << 23 : 112u << 23);
    float value;
    memcpy(&value, &pattern, sizeof value);
    if (magnitude < 0x400) value = (float)(int32_t)magnitude * 0x1p-24f;
    return half & 0x8000 ? -value : value;
}

INLINE ptrdiff_t size_of(fs_type type) {
    switch (type) {
    case FS_UINT8: case FS_INT8: return 1;
    case FS_FLOAT16: case FS_UINT16: case FS_INT16: return 2;
    case FS_FLOAT32: case FS_INT32: return 4;
    default: return 8;
    }
}

INLINE real read_one(const char *from, fs_type type) {
    switch (type) {
    case FS_FLOAT32: return (real)*(const float *)from;
    case FS_FLOAT64: return (real)*(const double *)from;
    case FS_FLOAT16: return half_to_float(*(const uint16_t *)from);
    case FS_UINT8: return *(const uint8_t *)from;
    case FS_INT8: return *(const int8_t *)from;
    case FS_UINT16: return *(const uint16_t *)from;
    case FS_INT16: return *(const int16_t *)from;
    case FS_INT32: return (real)*(const int32_t *)from;
    default: return (real)*(const int64_t *)from;
    }
}

/* Like load_part, from contiguous elements of another type. */
INLINE vec read_part(const char *from, ptrdiff_t count, fs_type type) {
    if (type == REAL_TYPE) return load_part((const real *)from, count);
    vec v = {0};
    if (count < LANES) {
        for (ptrdiff_t lane = 0; lane < count; lane++)
            v[lane] = read_one(from + lane * size_of(type), type);
        return v;
    }
    /* Compilers do not find these widening instructions by themselves. */
#if VECTOR_BITS == 512 && FS_BITS == 32
    if (type == FS_UINT8)
        return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from)));
    if (type == FS_FLOAT16) return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
#elif VECTOR_BITS == 512
    if (type == FS_UINT8)
        return _mm512_cvtepi32_pd(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
    if (type == FS_FLOAT16)
        return _mm512_cvtps_pd(_mm256_cvtph_ps(_mm_loadu_si128((const void *)from)));
#elif VECTOR_BITS == 256 && FS_BITS == 32
    if (type == FS_UINT8)
        return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)from)));
    if (type == FS_FLOAT16) return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
#endif
    real values[LANES];
    /* Left as a loop, which compilers turn into one vector conversion. */
    _Pragma("GCC unroll 1") for (int lane = 0; lane < LANES; lane++)
        values[lane] = read_one(from + lane * size_of(type), type);
    return load(values);
}

INLINE void store_standardised(real *to, ptrdiff_t at, ptrdiff_t count, vec v, const real *shift,
                               const real *scale) {
    if (shift) v -= load_part(shift + at, count);
    if (scale) v *= load_part(scale + at, count);
    store_part(to + at, v, count);
}

INLINE void load_by_rows(fs_matrix source, fs_selection rows, const real *shift,
                         const real *scale, fs_matrix out, fs_type type) {
    const ptrdiff_t size = size_of(type), cols = source.cols;
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const char *from = source.data + fs_selected(&rows, i) * source.row_step;
        real *to = row_of(&out, i);
        if (source.col_step != size || (type != REAL_TYPE && cols < LANES)) {
            for (ptrdiff_t j = 0; j < cols; j++)
                to[j] = (read_one(from + j * source.col_step, type) - (shift ? shift[j] : 0)) *
                        (scale ? scale[j] : 1);
            continue;
        }
        EACH_VECTOR(at, n, cols, {
            /* Other types have no masked load, so their last vector overlaps the one before. */
            const ptrdiff_t lanes = type == REAL_TYPE ? n : LANES, start = at + n - lanes;
            store_standardised(to, start, lanes, read_part(from + start * size, lanes, type),
                               shift, scale);
        });
    }
}

INLINE void load_by_columns(fs_matrix source, fs_selection rows, const real *shift,
                            const real *scale, fs_matrix out, fs_type type) {
    for (ptrdiff_t j = 0; j < source.cols; j += LANES) {
        const ptrdiff_t width = smaller(LANES, source.cols - j);
        for (ptrdiff_t i = 0; i < rows.count; i += LANES) {
            const ptrdiff_t height = smaller(LANES, rows.count - i);
            const char *from = source.data + (rows.first + i) * size_of(type) + j * source.col_step;
            vec square[LANES];
            UNROLLED for (int c = 0; c < LANES; c++)
                square[c] = c < width ? read_part(from + c * source.col_step, height, type)
                                      : splat(0);
            transpose(square);
            UNROLLED for (int r = 0; r < LANES; r++)
                if (r < height)
                    store_standardised(row_of(&out, i + r), j, width, square[r], shift, scale);
        }
    }
}

INLINE void load_as(const fs_matrix *source, const fs_selection *rows, const real *shift,
                    const real *scale, const fs_matrix *out, fs_type type) {
    const int by_columns = !rows->index && source->row_step == size_of(type) &&
                           source->col_step != size_of(type);
    /* Only the types that tables come in are worth a transposing build. */
    if (by_columns && (type == FS_FLOAT32 || type == FS_FLOAT64 || type == FS_INT64))
        load_by_columns(*source, *rows, shift, scale, *out, type);
    else if (!shift && !scale)
        load_by_rows(*source, *rows, NULL, NULL, *out, type);
    else
        load_by_rows(*source, *rows, shift, scale, *out, type);
}

static void load_rows(const fs_matrix *source, const fs_selection *rows, const void *shift,
                      const void *scale, const fs_matrix *out) {
#define CASE(type) case type: load_as(source, rows, shift, scale, out, type); break
    switch (source->type) {
        CASE(FS_FLOAT32); CASE(FS_FLOAT64); CASE(FS_FLOAT16); CASE(FS_UINT8); CASE(FS_INT8);
        CASE(FS_UINT16); CASE(FS_INT16); CASE(FS_INT32); CASE(FS_INT64);
    }
#undef CASE
}

static __attribute__((noinline)) void copy_transposed(const fs_matrix *source,
                                                      const fs_matrix *out) {
    load_by_columns(*source, (fs_selection){NULL, 0, source->rows}, NULL, NULL, *out, REAL_TYPE);
}

#endif
