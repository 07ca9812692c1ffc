/* Matrix products in register tiles, straight from their operands. BLAS first copies both into
 * panels, which does not pay when one side is as thin as a batch or a handful of classes. */
#ifndef FS_TILES_H
#define FS_TILES_H

#include "vector.h"

/* Accumulators take three quarters of the registers. */
#define OUTER_ROWS 6
#define OUTER_VECTORS (REGISTERS / 8)
#define DOT_ROWS (REGISTERS * 3 / 16)
#define DOT_COLS (LANES < 4 ? LANES : 4)

#define OUTER_DEPTH 128           /* rows of b's panel, which then stays in the L1 cache */
#define PANEL_DEPTH (OUTER_DEPTH * 512 / VECTOR_BITS)
#define PACKING_TILES 12          /* that repay a copy of the panel */
#define SHORT_STEP 1024           /* bytes between its rows, up to which it needs none */
#define DOT_VECTORS (3072 * 8 / VECTOR_BITS) /* of depth, for a tile to fit the L1 cache */
#define L2_SHARE (192 * 1024)     /* bytes of a that stay in the L2 cache */
#define LINE 64

/* Walks the cache lines of an fs_prefetch_hint, and stands still once they are all fetched. */
typedef struct {
    uintptr_t line, end, stride;
    const fs_prefetch_hint *ahead;
    ptrdiff_t next_row;
} fetcher;

INLINE void fetch_next_row(fetcher *f) {
    const fs_prefetch_hint *ahead = f->ahead;
    if (ahead && f->next_row < ahead->rows.count) {
        uintptr_t start = (uintptr_t)row_of(&ahead->source, fs_selected(&ahead->rows, f->next_row++));
        f->line = start & -(uintptr_t)LINE;
        f->end = start + (uintptr_t)(ahead->source.cols * ahead->source.col_step);
        f->stride = LINE;
    } else {
        f->line = (uintptr_t)__builtin_frame_address(0);
        f->end = UINTPTR_MAX;
        f->stride = 0;
    }
}

/* Call this before a step's loads. After them, Clang moves the products past its branch, and spills
 * the sums to make room for their operands. */
INLINE void fetch_line(fetcher *f) {
    __builtin_prefetch((const void *)f->line, 0, 2);
    f->line += f->stride;
    if (__builtin_expect(f->line >= f->end, 0)) fetch_next_row(f);
}

/* An fs_epilogue, made ready for the tiles. */
typedef struct {
    real alpha, beta;
    int relu;
    uintptr_t to_gate; /* from an element of c to its gate; 0 without one */
} ending;

/* Long sums are made in stages, each of which adds to the one before. */
INLINE ending ending_of(const fs_epilogue *epilogue, const fs_matrix *c, int is_first, int is_last) {
    return (ending){(real)epilogue->alpha, is_first ? (real)epilogue->beta : 1, is_last && epilogue->relu,
                    is_last && epilogue->gate ? (uintptr_t)epilogue->gate - (uintptr_t)c->data : 0};
}

/* Ends a tile of `rows` x `vectors` sums, whose last vector has `last` lanes. */
INLINE void finish_tile(vec *sums, int rows, int vectors, ptrdiff_t last, char *c,
                        ptrdiff_t row_step, const ending *end) {
#define EACH_SUM(...)                                                 \
    UNROLLED for (int i = 0; i < rows; i++)                           \
        UNROLLED for (int v = 0; v < vectors; v++) {                  \
            vec *sum = &sums[i * vectors + v];                        \
            real *to = (real *)(c + i * row_step) + v * LANES;        \
            const ptrdiff_t n = v == vectors - 1 ? last : LANES;      \
            (void)to, (void)n;                                        \
            __VA_ARGS__;                                              \
        }
    const real alpha = end->alpha, beta = end->beta;
    const uintptr_t to_gate = end->to_gate;
    if (alpha != 1) EACH_SUM(*sum *= alpha)
    if (beta != 0) EACH_SUM(*sum += beta * load_part(to, n))
    if (end->relu) EACH_SUM(*sum = rectify(*sum))
    if (to_gate)
        EACH_SUM(*sum = choose((bits)(load_part((real *)((uintptr_t)to + to_gate), n) > 0), *sum,
                               splat(0)))
    EACH_SUM(store_part(to, *sum, n))
#undef EACH_SUM
}

/* Sums outer products of a column of a, broadcast, and a row of b. */
INLINE void outer_tile(int rows, int vectors, ptrdiff_t last, const fs_matrix *a,
                       const fs_matrix *b, const fs_matrix *c, const ending *end, fetcher *fetch) {
    vec sums[OUTER_ROWS * OUTER_VECTORS];
    UNROLLED for (int i = 0; i < rows * vectors; i++) sums[i] = splat(0);
    const char *column = a->data, *row = b->data;
    const ptrdiff_t a_row_step = a->row_step, a_col_step = a->col_step, b_step = b->row_step;
    fetcher f = *fetch;
    UNROLLED for (int i = 0; i < rows; i++) __builtin_prefetch(row_of(c, i), 1);
    for (ptrdiff_t k = a->cols; k > 0; k--, column += a_col_step, row += b_step) {
        fetch_line(&f);
        vec right[OUTER_VECTORS];
        UNROLLED for (int v = 0; v < vectors; v++)
            right[v] = in_register(
                load_part((const real *)row + v * LANES, v == vectors - 1 ? last : LANES));
        UNROLLED for (int i = 0; i < rows; i++) {
            vec left = splat(*(const real *)(column + i * a_row_step));
            UNROLLED for (int v = 0; v < vectors; v++) sums[i * vectors + v] += left * right[v];
        }
    }
    *fetch = f;
    finish_tile(sums, rows, vectors, last, c->data, c->row_step, end);
}

/* Height of the next tile. The last two share their rows, since a thin tile is inefficient. */
INLINE int tile_height(ptrdiff_t left, int most) {
    return (int)(left <= most ? left : left < 2 * most ? (left + 1) / 2 : most);
}

INLINE void outer_panel(int vectors, ptrdiff_t last, fs_matrix a, fs_matrix b, fs_matrix c,
                        ending end, fetcher *fetch) {
    for (ptrdiff_t left = a.rows; left > 0;) {
        const int rows = tile_height(left, OUTER_ROWS);
        WITH_CONSTANT(height, rows, OUTER_ROWS,
                      outer_tile(height, vectors, last, &a, &b, &c, &end, fetch));
        a.data += rows * a.row_step;
        c.data += rows * c.row_step;
        left -= rows;
    }
}

/* The first columns of b end to end, since its own rows may each lie on another page. The next
 * columns are fetched meanwhile. */
INLINE fs_matrix packed(fs_matrix b, vec *panel) {
    for (ptrdiff_t k = 0; k < b.rows; k++)
        UNROLLED for (int v = 0; v < OUTER_VECTORS; v++) {
            panel[k * OUTER_VECTORS + v] = load(row_of(&b, k) + v * LANES);
            __builtin_prefetch(row_of(&b, k) + (OUTER_VECTORS + v) * LANES, 0, 2);
        }
    b.data = (char *)panel, b.row_step = OUTER_VECTORS * sizeof(vec);
    return b;
}

static __attribute__((noinline)) void outer_block(fs_matrix a, fs_matrix b, fs_matrix c,
                                                  ending end, fetcher *fetch) {
    vec panel[OUTER_VECTORS * (PANEL_DEPTH + PANEL_DEPTH / 4)];
    const int packs = a.rows >= PACKING_TILES * OUTER_ROWS && b.row_step > SHORT_STEP;
    for (ptrdiff_t left = b.cols; left > 0;) {
        const int vectors = tile_height((left + LANES - 1) / LANES, OUTER_VECTORS);
        const ptrdiff_t width = smaller(left, vectors * LANES), last = width - (vectors - 1) * LANES;
        if (width == OUTER_VECTORS * LANES)
            outer_panel(OUTER_VECTORS, LANES, a, packs ? packed(b, panel) : b, c, end, fetch);
        else
            WITH_CONSTANT(count, vectors, OUTER_VECTORS,
                          outer_panel(count, last, a, b, c, end, fetch));
        b.data += width * REAL_BYTES;
        c.data += width * REAL_BYTES;
        left -= width;
    }
}

INLINE fs_matrix block_of(fs_matrix m, ptrdiff_t row, ptrdiff_t rows, ptrdiff_t col,
                          ptrdiff_t cols) {
    m.data += row * m.row_step + col * m.col_step;
    m.rows = smaller(rows, m.rows - row);
    m.cols = smaller(cols, m.cols - col);
    return m;
}

/* The size of equal blocks, of about `most`, that cover `total`. */
INLINE ptrdiff_t even_block(ptrdiff_t total, ptrdiff_t most) {
    if (total <= most + most / 4) return total;
    const ptrdiff_t blocks = (total + most - 1) / most;
    return (total + blocks - 1) / blocks;
}

static void outer(const fs_matrix *a, const fs_matrix *b, const fs_matrix *c,
                  const fs_epilogue *epilogue, const fs_prefetch_hint *ahead) {
    fetcher fetch = {.ahead = ahead};
    fetch_next_row(&fetch);
    /* With few rows in a, b is read once, and short runs along its rows suit the memory best. */
    const ptrdiff_t depth = even_block(
        a->cols, a->rows <= OUTER_ROWS && b->cols > 16 * LANES ? 16 : PANEL_DEPTH);
    const ptrdiff_t height = L2_SHARE / OUTER_DEPTH / REAL_BYTES;
    for (ptrdiff_t i = 0; i < a->rows; i += height) {
        ptrdiff_t k = 0;
        do {
            const ending end = ending_of(epilogue, c, k == 0, k + depth >= a->cols);
            outer_block(block_of(*a, i, height, k, depth), block_of(*b, k, depth, 0, b->cols),
                        block_of(*c, i, height, 0, c->cols), end, &fetch);
        } while ((k += depth) < a->cols);
    }
}

/* Dot products of rows of a with DOT_COLS columns of b, of which `width` are wanted. */
INLINE void dot_tile(int rows, ptrdiff_t width, const char *a, ptrdiff_t a_step,
                     const real *const *columns, ptrdiff_t depth, char *c, ptrdiff_t c_step,
                     const ending *end, fetcher *fetch) {
    vec sums[DOT_ROWS][DOT_COLS], totals[DOT_ROWS];
    UNROLLED for (int i = 0; i < rows; i++)
        UNROLLED for (int j = 0; j < DOT_COLS; j++) sums[i][j] = splat(0);
    fetcher f = *fetch;
    EACH_VECTOR(at, n, depth, {
        fetch_line(&f);
        vec left[DOT_ROWS];
        UNROLLED for (int i = 0; i < rows; i++)
            left[i] = in_register(load_part((const real *)(a + i * a_step) + at, n));
        UNROLLED for (int j = 0; j < DOT_COLS; j++) {
            vec right = in_register(load_part(columns[j] + at, n));
            UNROLLED for (int i = 0; i < rows; i++) sums[i][j] += left[i] * right;
        }
    });
    *fetch = f;
    UNROLLED for (int i = 0; i < rows; i++) totals[i] = sum_each(sums[i], DOT_COLS);
    if (width == DOT_COLS)
        finish_tile(totals, rows, 1, DOT_COLS, c, c_step, end);
    else
        finish_tile(totals, rows, 1, width, c, c_step, end);
}

static __attribute__((noinline)) void dots_block(fs_matrix a, fs_matrix b, fs_matrix c, ending end,
                                                 fetcher *fetch) {
    for (ptrdiff_t j = 0; j < b.cols; j += DOT_COLS) {
        const ptrdiff_t width = smaller(DOT_COLS, b.cols - j);
        const real *columns[DOT_COLS];
        UNROLLED for (int col = 0; col < DOT_COLS; col++)
            columns[col] = (const real *)(b.data + (j + smaller(col, width - 1)) * b.col_step);
        for (ptrdiff_t i = 0; i < a.rows;) {
            const int rows = tile_height(a.rows - i, DOT_ROWS);
            WITH_CONSTANT(height, rows, DOT_ROWS, dot_tile(
                height, width, a.data + i * a.row_step, a.row_step, columns, a.cols,
                (char *)(row_of(&c, i) + j), c.row_step, &end, fetch));
            i += rows;
        }
    }
}

static void dots(const fs_matrix *a, const fs_matrix *b, const fs_matrix *c,
                 const fs_epilogue *epilogue, const fs_prefetch_hint *ahead) {
    fetcher fetch = {.ahead = ahead};
    fetch_next_row(&fetch);
    /* Stages pay only if both operands are read more than once. */
    const ptrdiff_t depth = a->rows <= DOT_ROWS || b->cols <= DOT_COLS
                                ? a->cols
                                : LANES * even_block((a->cols + LANES - 1) / LANES, DOT_VECTORS);
    /* The longer operand passes through the L1 cache once, if the other stays in the L2 cache. */
    const int streams_a = a->rows > b->cols && b->cols * a->cols * REAL_BYTES <= L2_SHARE;
    const ptrdiff_t height =
        DOT_ROWS * (streams_a ? 1 : 2 + L2_SHARE / DOT_ROWS / REAL_BYTES / (depth + 1));
    for (ptrdiff_t i = 0; i < a->rows; i += height) {
        ptrdiff_t k = 0;
        do {
            const ending end = ending_of(epilogue, c, k == 0, k + depth >= a->cols);
            dots_block(block_of(*a, i, height, k, depth), block_of(*b, k, depth, 0, b->cols),
                       block_of(*c, i, height, 0, c->cols), end, &fetch);
        } while ((k += depth) < a->cols);
    }
}

#endif
