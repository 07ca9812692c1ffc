/* The leaf kernels. kernels.c is compiled once per instruction set and float type, and each
 * build exports one table. Kernels trust their arguments and never read past a row's end. */
#ifndef FS_KERNELS_H
#define FS_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "fastsoftmax supports only little-endian processors, and this target is big-endian."
#endif

/* Kernels compute in the first two; `load` converts from all of them. */
typedef enum {
    FS_FLOAT32, FS_FLOAT64, FS_FLOAT16, FS_BFLOAT16,
    FS_BOOL, /* a byte that is 1 unless it is 0 */
    FS_UINT8, FS_INT8, FS_UINT16, FS_INT16, FS_UINT32, FS_INT32, FS_UINT64, FS_INT64,
    FS_BIG_ENDIAN = 16 /* is added to any of them */
} fs_type;

/* A strided view, with steps in bytes. An absent optional matrix has no data. */
typedef struct {
    char *data;
    ptrdiff_t rows, cols, row_step, col_step;
    fs_type type;
} fs_matrix;

typedef struct {
    int32_t row, col;
} fs_place;

/* The largest values that each column has had. Every array is padded to whole vectors. */
typedef struct {
    fs_matrix top; /* falling down each column; -inf at the start */
    double growth;
    void *margins;
    void *limits; /* receives growth * the last row of `top` - margins */
} fs_ranking;

/* Compressed sparse rows: row i owns the entries from starts[i] to starts[i + 1]. */
typedef struct {
    const void *values;
    const int32_t *columns;
    const ptrdiff_t *starts;
} fs_sparse;

/* Some rows of a matrix: index[first ...], or first, first + 1, ... without an index. */
typedef struct {
    const ptrdiff_t *index;
    ptrdiff_t first, count;
} fs_selection;

static inline ptrdiff_t fs_selected(const fs_selection *rows, ptrdiff_t position) {
    return rows->index ? rows->index[rows->first + position] : rows->first + position;
}

/* Rows that are needed next. Products fetch them, a cache line a step, while they compute. */
typedef struct {
    fs_matrix source;
    fs_selection rows;
} fs_prefetch_hint;

/* What a product does with its sums while they are still in registers. */
typedef struct {
    double alpha, beta; /* c = alpha * a b + beta * c; c is not read when beta is 0 */
    int relu;           /* then c = max(c, 0) */
    const char *gate;   /* then c = 0 where this matrix, laid out like c, is not positive */
} fs_epilogue;

typedef enum { FS_SOFTMAX, FS_LOG_SOFTMAX, FS_LOGSUMEXP } fs_output;

/* What a loss needs to know of each row of a softmax. */
enum {
    FS_TOP,       /* the largest score */
    FS_LOG_TOTAL, /* logsumexp less that score */
    FS_PEAK,      /* the largest output */
    FS_OTHERS,    /* the sum of the other outputs, free of the cancellation in 1 - peak */
    FS_SUMMARY_FIELDS
};

/* A row of dual coordinate ascent, which keeps probabilities q. */
typedef struct {
    ptrdiff_t classes, label;
    const void *scores;
    void *logits;      /* of q, unless this `is_first` visit */
    void *excess;      /* q less the target, which keeps the digits of a row that is nearly certain */
    void *change;      /* receives that of q */
    fs_matrix scratch; /* three rows, padded to whole vectors */
    int is_first, most_trials;
    double stiffness;
    double longest_rise;    /* of a logit in one trial, since the exponential outruns its tangent */
    double error, rounding; /* allowed in squares: beside the scores' change, and for each score */
} fs_dual_row;

typedef enum { FS_SGD, FS_MOMENTUM, FS_ADAM } fs_optimizer;

/* One optimiser step. Adam's bias correction is already part of `rate` and `epsilon`. */
typedef struct {
    fs_optimizer optimizer;
    double rate, beta_1, beta_2, epsilon;
} fs_rule;

typedef struct {
    int lanes;

    /* Elementwise, for x <= 0 and x >= 0. elementary.h gives the error bounds. */
    void (*exp)(const void *x, void *out, ptrdiff_t count);
    void (*log1p)(const void *x, void *out, ptrdiff_t count);

    /* Over each row of `scores`. Both matrices are contiguous along rows, or both along columns,
     * and may be the same. FS_LOGSUMEXP writes one contiguous column. Optional: `weights` scales
     * each row of probabilities, and `summary` receives FS_SUMMARY_FIELDS arrays of `rows`. */
    void (*softmax)(const fs_matrix *scores, const fs_matrix *out, fs_output output,
                    const void *weights, void *summary);

    /* Each row of out = (I - p 1') diag(a) (I - 1 p') u, the form of both losses' Hessians in the
     * scores. All four matrices are contiguous along the same axis. */
    void (*curve)(const fs_matrix *p, const fs_matrix *a, const fs_matrix *u, const fs_matrix *out);
    /* The diagonals of those Hessians, under |a|. Optional: `weights` first scale the rows of a in
     * place, and `traces` receives each diagonal's sum. */
    void (*diagonal)(const fs_matrix *p, const fs_matrix *a, const void *weights,
                     const fs_matrix *out, void *traces);
    /* Turns each row of u into d = u - its mean under p; both are contiguous along columns. Gives
     * the least d that has any probability, or 0. If that is at least -1, it returns a bound on
     * sum(share KL(p (1 + d) || p)), by (1 + d) log(1 + d) - d <= d^2 / 2 - d^3 / 6 + d^4 / 3. */
    double (*relative_changes)(const fs_matrix *p, const fs_matrix *u, const void *shares,
                               double *least);
    /* Solves logits + stiffness (softmax(logits) - q) = scores by Newton's method, and moves q
     * there. Returns about twice the rise of the dual. */
    double (*settle)(const fs_dual_row *row);

    /* c = a b. Both need contiguous rows in c. `outer` needs them in b too; `dots` needs them
     * in a, and contiguous columns in b. `ahead` is optional. */
    void (*outer)(const fs_matrix *a, const fs_matrix *b, const fs_matrix *c,
                  const fs_epilogue *epilogue, const fs_prefetch_hint *ahead);
    void (*dots)(const fs_matrix *a, const fs_matrix *b, const fs_matrix *c,
                 const fs_epilogue *epilogue, const fs_prefetch_hint *ahead);

    /* out = x[rows] dense, and dense += alpha x[rows]' factors. Dense rows are contiguous. */
    void (*sparse_gather)(const fs_sparse *x, const fs_selection *rows, const fs_matrix *dense,
                          const fs_matrix *out);
    void (*sparse_scatter)(const fs_sparse *x, const fs_selection *rows,
                           const fs_matrix *factors, double alpha, const fs_matrix *dense);
    /* The dot products of x with some contiguous rows, and the addition of its multiples to them. */
    void (*chosen_dots)(const void *x, const fs_matrix *dense, const int32_t *rows, int count,
                        double *dots);
    void (*chosen_axpy)(const void *x, const fs_matrix *dense, const int32_t *rows, int count,
                        double *factors);

    /* Contiguous rows out = (source[rows] - shift) * scale, from any type and strides.
     * `shift` and `scale` are optional and hold one value a column. */
    void (*load)(const fs_matrix *source, const fs_selection *rows, const void *shift,
                 const void *scale, const fs_matrix *out);

    /* The rest take contiguous rows. */
    double (*dot)(const void *x, const void *y, ptrdiff_t count);
    void (*axpy)(double alpha, const void *x, void *y, ptrdiff_t count);
    void (*scale)(double alpha, void *x, ptrdiff_t count);
    int (*all_finite)(const fs_matrix *x);
    /* Adds the rows of x to a ranking. Lists and counts the entries that are then not below their
     * column's limit, NaN among them, unless `found` is NULL. */
    ptrdiff_t (*contenders)(const fs_matrix *x, const fs_ranking *ranking, fs_place *found);
    /* out = the sum of `count` matrices that lie `gap` bytes apart, through ReLU if asked. */
    void (*add_up)(const fs_matrix *first, ptrdiff_t gap, int count, int relu,
                   const fs_matrix *out);
    /* Accumulates by column into the rows of `moments`: weighted sums, weighted sums of squares,
     * minima and maxima. Rows of zero weight only spread their NaN and infinities. */
    void (*moments)(const fs_matrix *x, const void *weights, const fs_matrix *moments);
    /* One step on `weights`, with `decay` * weights added to the gradient. `first` and `second`
     * are the optimiser's moments, laid out like `weights`. `decay` is optional and may have
     * zero steps. */
    void (*update)(const fs_rule *rule, const fs_matrix *gradient, const fs_matrix *decay,
                   const fs_matrix *weights, char *first, char *second);
} fs_kernels;

typedef struct {
    const char *name;
    const fs_kernels *kernels[2]; /* by fs_type */
} fs_isa;

/* The instruction sets that this machine runs, best first; NULL past the last. */
const fs_isa *fs_supported_isa(int rank);

#endif
