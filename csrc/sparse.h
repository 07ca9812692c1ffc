/* Products of sparse rows with a dense matrix that has one row a feature. */
#ifndef FS_SPARSE_H
#define FS_SPARSE_H

#include "vector.h"

#define SPARSE_VECTORS 4
#define LOOK_AHEAD 12 /* entries; dense rows are met in an order that hardware cannot foresee */

/* `vectors` vectors of columns from `offset` on, between `dense` and `thin`, which has one row for
 * each selected row. Gathers into `thin`, or scatters alpha times it. */
INLINE void sparse_panel(int scatter, int vectors, ptrdiff_t last, ptrdiff_t offset, fs_sparse x,
                         fs_selection rows, fs_matrix dense, fs_matrix thin, real alpha) {
    const real *values = x.values;
    for (ptrdiff_t i = 0; i < rows.count; i++) {
        const ptrdiff_t row = fs_selected(&rows, i), stop = x.starts[row + 1];
        const ptrdiff_t horizon = (rows.index ? stop : x.starts[rows.first + rows.count]) - 1;
        real *own = row_of(&thin, i) + offset;
        vec held[SPARSE_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++)
            held[v] = scatter ? alpha * load_part(own + v * LANES, v == vectors - 1 ? last : LANES)
                              : splat(0);
        for (ptrdiff_t entry = x.starts[row]; entry < stop; entry++) {
            const real *soon = row_of(&dense, x.columns[smaller(entry + LOOK_AHEAD, horizon)]);
            __builtin_prefetch(soon + offset);
            __builtin_prefetch(soon + offset + (vectors - 1) * LANES + last - 1);
            real *feature = row_of(&dense, x.columns[entry]) + offset;
            const real value = values[entry];
            UNROLLED for (int v = 0; v < vectors; v++) {
                const ptrdiff_t n = v == vectors - 1 ? last : LANES;
                vec stored = load_part(feature + v * LANES, n);
                if (scatter)
                    store_part(feature + v * LANES, stored + value * held[v], n);
                else
                    held[v] += value * stored;
            }
        }
        UNROLLED for (int v = 0; v < vectors; v++)
            if (!scatter) store_part(own + v * LANES, held[v], v == vectors - 1 ? last : LANES);
    }
}

INLINE void sparse_product(int scatter, const fs_sparse *x, const fs_selection *rows,
                           const fs_matrix *dense, const fs_matrix *thin, real alpha) {
    for (ptrdiff_t offset = 0; offset < dense->cols; offset += SPARSE_VECTORS * LANES) {
        const ptrdiff_t width = smaller(SPARSE_VECTORS * LANES, dense->cols - offset);
        WITH_CONSTANT(vectors, (width + LANES - 1) / LANES, SPARSE_VECTORS,
                      sparse_panel(scatter, vectors, width - (vectors - 1) * LANES, offset, *x,
                                   *rows, *dense, *thin, alpha));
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

#endif
