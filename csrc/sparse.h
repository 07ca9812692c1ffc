/* Products of sparse rows with a dense matrix that has one row a feature. */
#ifndef FS_SPARSE_H
#define FS_SPARSE_H

#include "vector.h"

#define SPARSE_VECTORS 4
#define FEW_COLUMNS 6
#define CACHED_BYTES (256 << 10)
/* In entries. Hardware cannot foresee the order of the dense rows, and among those it loses track
 * of the sparse ones. */
#define LOOK_AHEAD 12
#define STREAM_AHEAD 512

/* Columns past the last whole vector go in pieces of 8, 4, 2 and 1. A masked vector would reach
 * into the next row's cache line, and stall on the last store to it. */
typedef real piece_8 __attribute__((vector_size(8 * sizeof(real))));
typedef real piece_4 __attribute__((vector_size(4 * sizeof(real))));
typedef real piece_2 __attribute__((vector_size(2 * sizeof(real))));
typedef real piece_1;
#define IF_PIECE(n, step) \
    if (n < LANES && rest & n) step(piece_##n, held_##n, vectors * LANES + (rest & -2 * n))
#define EACH_PIECE(step)                                                       \
    do {                                                                       \
        UNROLLED for (int v = 0; v < vectors; v++) step(vec, held[v], v * LANES); \
        IF_PIECE(8, step);                                                     \
        IF_PIECE(4, step);                                                     \
        IF_PIECE(2, step);                                                     \
        IF_PIECE(1, step);                                                     \
    } while (0)
#define TAKE(type, kept, at) { type got; memcpy(&got, own + (at), sizeof got); kept = alpha * got; }
#define GIVE(type, kept, at) { const type sum = kept; memcpy(own + (at), &sum, sizeof sum); }
#define MEET(type, kept, at)                                \
    {                                                       \
        type stored;                                        \
        memcpy(&stored, feature + (at), sizeof stored);     \
        if (scatter) {                                      \
            stored += value * kept;                         \
            memcpy(feature + (at), &stored, sizeof stored); \
        } else {                                            \
            kept += value * stored;                         \
        }                                                   \
    }

/* `vectors` vectors and `rest` more columns from `offset` on, between `dense` and `thin`, which
 * has one row for each selected row. Gathers into `thin`, or scatters alpha times it. */
INLINE void sparse_panel(int scatter, int vectors, int rest, ptrdiff_t offset, fs_sparse x,
                         fs_selection rows, fs_matrix dense, fs_matrix thin, real alpha) {
    const real *values = x.values;
    const int is_far = dense.rows * dense.row_step > CACHED_BYTES;
    dense.data += offset * REAL_BYTES;
    /* Most samples rise and skip few rows, so the entries that follow are the best guess. */
    const ptrdiff_t last = rows.count ? x.starts[fs_selected(&rows, rows.count - 1) + 1] : 0;
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const ptrdiff_t row = fs_selected(&rows, i), stop = x.starts[row + 1];
        const ptrdiff_t horizon = (last > stop ? last : stop) - 1;
        real *own = row_of(&thin, i) + offset;
        vec held[SPARSE_VECTORS] = {{0}};
        piece_8 held_8 = {0};
        piece_4 held_4 = {0};
        piece_2 held_2 = {0};
        piece_1 held_1 = 0;
        if (scatter) EACH_PIECE(TAKE);
        for (ptrdiff_t at = x.starts[row]; !scatter && at < stop; at += 64 / REAL_BYTES) {
            __builtin_prefetch(x.columns + at + STREAM_AHEAD);
            __builtin_prefetch(values + at + STREAM_AHEAD);
        }
        for (ptrdiff_t entry = x.starts[row]; entry < stop; entry++) {
            if (is_far) {
                const real *soon = row_of(&dense, x.columns[smaller(entry + LOOK_AHEAD, horizon)]);
                __builtin_prefetch(soon);
                __builtin_prefetch(soon + vectors * LANES + rest - 1);
            }
            real *feature = row_of(&dense, x.columns[entry]);
            const real value = values[entry];
            EACH_PIECE(MEET);
        }
        if (!scatter) EACH_PIECE(GIVE);
    }
}

/* With one contiguous column, a single sum would wait on each addition. */
INLINE void sparse_column(int scatter, fs_sparse x, fs_selection rows, real *dense, fs_matrix thin,
                          real alpha) {
    enum { SUMS = 4 };
    const real *values = x.values;
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const ptrdiff_t row = fs_selected(&rows, i), stop = x.starts[row + 1];
        const real factor = scatter ? alpha * *row_of(&thin, i) : 0;
        real sums[SUMS] = {0};
        ptrdiff_t entry = x.starts[row];
        UNROLLED for (int count = SUMS; count > 0; count /= SUMS)
            for (; entry + count <= stop; entry += count)
                UNROLLED for (int c = 0; c < count; c++) {
                    real *feature = dense + x.columns[entry + c];
                    if (scatter) *feature += factor * values[entry + c];
                    else sums[c] += values[entry + c] * *feature;
                }
        if (!scatter) *row_of(&thin, i) = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
}

INLINE void sparse_product(int scatter, const fs_sparse *x, const fs_selection *rows,
                           const fs_matrix *dense, const fs_matrix *thin, real alpha) {
    if (dense->row_step == REAL_BYTES && dense->cols == 1) {
        sparse_column(scatter, *x, *rows, (real *)dense->data, *thin, alpha);
        return;
    }
    if (dense->cols <= FEW_COLUMNS) {
        WITH_CONSTANT(cols, dense->cols, FEW_COLUMNS,
                      sparse_panel(scatter, cols / LANES, cols % LANES, 0, *x, *rows, *dense, *thin,
                                   alpha));
        return;
    }
    for (ptrdiff_t offset = 0, whole; offset < dense->cols; offset += whole * LANES) {
        const ptrdiff_t left = dense->cols - offset;
        whole = smaller(left / LANES, SPARSE_VECTORS);
        const int rest = left - whole * LANES < LANES ? (int)(left % LANES) : 0;
        WITH_CONSTANT(one_more, whole + 1, SPARSE_VECTORS + 1,
                      sparse_panel(scatter, one_more - 1, rest, offset, *x, *rows, *dense, *thin,
                                   alpha));
        offset += rest;
    }
}

static void sparse_gather(const fs_sparse *x, const fs_selection *rows, const fs_matrix *dense,
                          const fs_matrix *out) {
    sparse_product(0, x, rows, dense, out, 1);
}

static void sparse_scatter(const fs_sparse *x, const fs_selection *rows, const fs_matrix *factors,
                           double alpha, const fs_matrix *dense) {
    sparse_product(1, x, rows, dense, factors, (real)alpha);
}

/* A dense row meets `count` rows of a matrix, and is read once for all of them. */
INLINE void meet_rows(int scatter, int count, const real *x, const fs_matrix *dense,
                      const int32_t *rows, double *values) {
    real *met[SPARSE_VECTORS];
    vec held[SPARSE_VECTORS];
    UNROLLED for (int i = 0; i < count; i++)
        met[i] = row_of(dense, rows[i]), held[i] = splat(scatter ? (real)values[i] : 0);
    const ptrdiff_t length = dense->cols;
    EACH_VECTOR(at, n, length, {
        const vec own = load_part(x + at, n);
        UNROLLED for (int i = 0; i < count; i++)
            if (scatter) store_part(met[i] + at, load_part(met[i] + at, n) + held[i] * own, n);
            else held[i] += load_part(met[i] + at, n) * own;
    });
    UNROLLED for (int i = 0; i < count; i++) if (!scatter) values[i] = sum_lanes(held[i]);
}

INLINE void meet_all(int scatter, const real *x, const fs_matrix *dense, const int32_t *rows,
                     int count, double *values) {
    for (int done = 0; done < count; done += SPARSE_VECTORS)
        WITH_CONSTANT(some, smaller(count - done, SPARSE_VECTORS), SPARSE_VECTORS,
                      meet_rows(scatter, some, x, dense, rows + done, values + done));
}

static void chosen_dots(const void *x, const fs_matrix *dense, const int32_t *rows, int count,
                        double *dots) {
    meet_all(0, x, dense, rows, count, dots);
}

static void chosen_axpy(const void *x, const fs_matrix *dense, const int32_t *rows, int count,
                        double *factors) {
    meet_all(1, x, dense, rows, count, factors);
}

#endif
