/* Softmax, log-softmax and logsumexp of rows.
 *
 * A row's total is kept as 1 + rest, the 1 being its top score's own term, so that log1p keeps
 * the digits of a tiny rest. Lanes run along a long row, and across rows when they are short. */
#ifndef FS_SOFTMAX_H
#define FS_SOFTMAX_H

#include "convert.h"
#include "elementary.h"
#include "unshifted.h"

#define PANEL 512     /* rows in progress at once, when lanes run across them */
#define FEW_ROWS 64   /* too few to fill the lanes, or to make long runs of memory */
#define SHORT_ROW 24  /* rows up to this length are transposed */
#define TRANSPOSED 64 /* how many of those at once */
#define LONGEST_LINE (4 * LANES)
#define HELD (8192 / VECTOR_BITS * 8) /* vectors of terms that wait on the stack */
/* Terms summed before they join the total. Rounding grows with each lane's share of them. */
#define RUN (LANES < 8 ? 1024 : 2048)

typedef struct {
    fs_output output;
    const real *weights;
    real *summary, *logsumexp;
    ptrdiff_t rows;
} request;

/* score - top, but 0 where they are equal, so that several infinities share the mass. */
INLINE vec below_top(vec score, vec top) { return if_equal(score, top, splat(0), score - top); }

INLINE vec load_scores(const real *from, ptrdiff_t count) {
    vec v = load_part(from, count);
    return count == LANES ? v : choose(first_lanes(count), v, splat(-INFINITY));
}

/* Sums exp(score - top) over `count` vectors of `n` scores, and writes those terms to `to`, if
 * given. The terms of top scores are counted in `ties`, the others in `rest`. */
INLINE void add_terms(int count, ptrdiff_t n, const real *from, ptrdiff_t from_step, vec top,
                      vec *rest, vec *ties, real *to, ptrdiff_t to_step, ptrdiff_t to_lanes) {
    vec terms[CHAINS];
    EACH_CHAIN terms[c] = load_scores(from + c * from_step, n) - top;
    exp_nonpositive(terms, count);
    EACH_CHAIN {
        const vec score = load_scores(from + c * from_step, n);
        const vec other = if_equal(score, top, splat(0), terms[c]);
        const vec tie = if_equal(score, top, splat(1), splat(0));
        *rest += other, *ties += tie;
        if (to) store_part(to + c * to_step, (vec)((bits)other | (bits)tie), to_lanes);
    }
}

/* The same for any number of vectors. */
INLINE void add_run(ptrdiff_t vectors, ptrdiff_t n, const real *from, ptrdiff_t from_step, vec top,
                    vec *rest, vec *ties, real *to, ptrdiff_t to_step, const real *later) {
    ptrdiff_t v = 0;
    UNROLLED for (int count = CHAINS; count > 0; count /= 2)
        for (; v + count <= vectors; v += count) {
            EACH_CHAIN if (later && c * LANES * REAL_BYTES % 64 == 0)
                __builtin_prefetch(later + (v + c) * from_step, 0, 2);
            add_terms(count, n, from + v * from_step, from_step, top, rest, ties,
                      to ? to + v * to_step : NULL, to_step, n);
        }
}

/* Replaces each `rest` by what the last sweep applies: a factor, or the log of the total. */
INLINE void conclude_vector(const request *job, ptrdiff_t row, ptrdiff_t n, vec top, real *rests) {
    vec rest = load_part(rests, n), log_total = {0};
    if (job->output != FS_SOFTMAX || job->summary) log_total = log1p_nonnegative(rest);
    if (job->output == FS_LOGSUMEXP) {
        store_part(job->logsumexp + row, top + log_total, n);
        return;
    }
    vec result = log_total;
    if (job->output == FS_SOFTMAX)
        result = (job->weights ? load_part(job->weights + row, n) : splat(1)) / (rest + 1);
    result = choose((bits)(top == splat(-INFINITY)), splat(NAN), result);
    store(rests, result);
    if (job->summary) {
        store_part(job->summary + FS_TOP * job->rows + row, top, n);
        store_part(job->summary + FS_LOG_TOTAL * job->rows + row, log_total, n);
        store_part(job->summary + FS_PEAK * job->rows + row, result, n);
        store_part(job->summary + FS_OTHERS * job->rows + row, rest * result, n);
    }
}

static void conclude(const request *job, ptrdiff_t first, ptrdiff_t count, const real *tops,
                     real *rests) {
    EACH_VECTOR(at, n, count,
        conclude_vector(job, first + at, n, load_part(tops + at, n), rests + at));
}

/* The top and the rest of each of the rows that `across_rows` takes. `terms` is optional. */
INLINE void sum_across(ptrdiff_t count, ptrdiff_t classes, ptrdiff_t group, const real *in,
                       ptrdiff_t in_step, real *terms, ptrdiff_t step, real *tops, real *rests) {
    _Alignas(vec) real ties[PANEL], runs[PANEL];
    for (ptrdiff_t at = 0; at < count; at += LANES) {
        store(tops + at, splat(-INFINITY));
        store(ties + at, splat(-1));
        store(rests + at, splat(0));
        store(runs + at, splat(0));
    }
    for (ptrdiff_t start = 0; start < classes; start += group) {
        const ptrdiff_t stop = smaller(start + group, classes);
        EACH_VECTOR(at, n, count, {
            vec top = load(tops + at);
            for (ptrdiff_t k = start; k < stop; k++) {
                if (k + group < classes) __builtin_prefetch(in + (k + group) * in_step + at, 0, 2);
                top = larger(load_part(in + k * in_step + at, n), top);
            }
            store(tops + at, top);
        });
    }
    for (ptrdiff_t start = 0; start < classes; start += group) {
        const ptrdiff_t stop = smaller(start + group, classes);
        EACH_VECTOR(at, n, count, {
            vec top = load(tops + at), run = {0}, tied = load(ties + at);
            add_run(stop - start, n, in + start * in_step + at, in_step, top, &run, &tied,
                    terms ? terms + start * step + at : NULL, step, NULL);
            run += load(runs + at);
            if (stop == classes || stop % RUN == 0) {
                /* Ties are counted only within a run, and what the total rounds off is kept. */
                const vec counted = stop == classes ? tied : larger(tied, splat(0));
                const vec before = load(rests + at), added = run + counted, after = before + added;
                store(rests + at, after);
                run = added - (after - before);
                tied -= counted;
            }
            store(runs + at, run);
            store(ties + at, tied);
        });
    }
}

/* The same for two classes, whose rest is a single exponential. */
INLINE void sum_pairs(ptrdiff_t count, const real *in, ptrdiff_t in_step, real *terms,
                      ptrdiff_t step, real *tops, real *rests) {
    EACH_VECTOR(at, n, count, {
        const vec first = load_part(in + at, n), second = load_part(in + in_step + at, n);
        const vec lead = below_top(first, second);
        store(tops + at, larger(second, larger(first, splat(-INFINITY))));
        store(rests + at, -larger(-lead, lead));
    });
    exp_array(rests, rests, count);
    if (terms)
        EACH_VECTOR(at, n, count, {
            const bits leads = (bits)(load_part(in + at, n) == load(tops + at));
            store_part(terms + at, choose(leads, splat(1), load(rests + at)), n);
            store_part(terms + step + at, choose(leads, load(rests + at), splat(1)), n);
        });
}

/* Up to PANEL rows, whose scores for class k lie side by side at in + k * in_step. */
static void across_rows(const request *job, ptrdiff_t first, ptrdiff_t count, ptrdiff_t classes,
                        const real *in, ptrdiff_t in_step, real *out, ptrdiff_t out_step) {
    _Alignas(vec) real tops[PANEL], rests[PANEL];
    const fs_output output = job->output;
    real *terms = output == FS_SOFTMAX ? out : NULL;
    /* A few classes at a time keep the sums in registers and the memory streams few. */
    const ptrdiff_t group = classes <= 2 * SHORT_ROW ? classes : 16;
    if (classes == 2)
        sum_pairs(count, in, in_step, terms, out_step, tops, rests);
    else
        sum_across(count, classes, group, in, in_step, terms, out_step, tops, rests);
    conclude(job, first, count, tops, rests);
    for (ptrdiff_t k = 0; k < classes && output != FS_LOGSUMEXP; k++) {
        const real *from = in + k * in_step;
        real *to = out + k * out_step;
        /* Each class is a short stream of its own, which hardware notices too late. */
        for (ptrdiff_t at = 0; at < count && group < classes && k + 2 < classes; at += LANES) {
            __builtin_prefetch(to + 2 * out_step + at, 1);
            if (output != FS_SOFTMAX) __builtin_prefetch(from + 2 * in_step + at);
        }
        if (output == FS_SOFTMAX)
            EACH_VECTOR(at, n, count,
                store_part(to + at, load_part(to + at, n) * load(rests + at), n));
        else
            EACH_VECTOR(at, n, count, store_part(
                to + at, below_top(load_part(from + at, n), load(tops + at)) - load(rests + at), n));
    }
}

INLINE real top_of_row(const real *row, ptrdiff_t classes) {
    vec even = splat(-INFINITY), odd = even;
    ptrdiff_t done = 0;
    for (; done + 2 * LANES <= classes; done += 2 * LANES) {
        even = larger(load(row + done), even);
        odd = larger(load(row + done + LANES), odd);
    }
    EACH_VECTOR(at, n, classes - done, even = larger(load_scores(row + done + at, n), even));
    return largest_lane(larger(even, odd));
}

/* Also writes the terms to `terms`, if given, and fetches the row at `next`. */
INLINE real rest_of_row(const real *row, ptrdiff_t classes, real top, real *terms, int is_padded,
                        const real *next) {
    /* Summed apart: a tie would swallow a tiny rest before the -1 cancels it. */
    double rest = 0, ties = -1;
    for (ptrdiff_t start = 0; start < classes; start += RUN) {
        vec run = {0}, tied = {0};
        const ptrdiff_t length = smaller(RUN, classes - start), left = length % LANES;
        const ptrdiff_t tail = start + length - left;
        add_run(length / LANES, LANES, row + start, LANES, splat(top), &run, &tied,
                terms ? terms + start : NULL, LANES, next + start);
        if (left)
            add_terms(1, left, row + tail, 0, splat(top), &run, &tied, terms ? terms + tail : NULL,
                      0, is_padded ? LANES : left);
        vec both[2] = {run, tied};
        const vec sums = sum_each(both, 2);
        rest += sums[0];
        ties += sums[1];
    }
    return (real)(rest + ties);
}

static void along_rows(const request *job, fs_matrix scores, fs_matrix out) {
    /* Terms wait here if they fit: reading them back from unaligned rows would stall. */
    vec held[HELD];
    const ptrdiff_t classes = scores.cols, vectors = (classes + LANES - 1) / LANES;
    /* Several rows at a time hide the latency of the reductions, while they fit the L1 cache. */
    const ptrdiff_t group = vectors > HELD ? 1 : smaller(LANES, HELD / vectors);
    const fs_output output = job->output;
    for (ptrdiff_t first = 0; first < scores.rows; first += group) {
        const ptrdiff_t count = smaller(group, scores.rows - first);
        real tops[LANES], rests[LANES];
        for (ptrdiff_t i = 0; i < count; i++)
            tops[i] = top_of_row(row_of(&scores, first + i), classes);
        for (ptrdiff_t i = 0; i < count; i++) {
            const real *from = row_of(&scores, first + i);
            const real *next = row_of(&scores, smaller(first + i + group, scores.rows - 1));
            if (output != FS_SOFTMAX)
                rests[i] = rest_of_row(from, classes, tops[i], NULL, 0, next);
            else if (vectors > HELD)
                rests[i] = rest_of_row(from, classes, tops[i], row_of(&out, first), 0, next);
            else
                rests[i] = rest_of_row(from, classes, tops[i], (real *)&held[i * vectors], 1, next);
        }
        conclude(job, first, count, tops, rests);
        for (ptrdiff_t i = 0; i < count && output != FS_LOGSUMEXP; i++) {
            const real *from = row_of(&scores, first + i), top = tops[i], result = rests[i];
            real *to = row_of(&out, first + i);
            const real *terms = vectors > HELD ? to : (real *)&held[i * vectors];
            if (output == FS_SOFTMAX)
                EACH_VECTOR(at, n, classes,
                    store_part(to + at, load_part(terms + at, n) * result, n));
            else
                EACH_VECTOR(at, n, classes, store_part(
                    to + at, below_top(load_part(from + at, n), splat(top)) - result, n));
        }
    }
}

/* Up to FEW_ROWS rows whose scores alternate, without gaps. The lanes run along the memory, in
 * lines that hold the same number of scores of each row. */
static void interleaved_rows(const request *job, ptrdiff_t classes, const real *in, real *out) {
    _Alignas(vec) real tops[PANEL], rests[PANEL], ties[PANEL];
    double rest_sums[FEW_ROWS], tie_sums[FEW_ROWS];
    const ptrdiff_t rows = job->rows, size = rows * classes;
    const fs_output output = job->output;
    ptrdiff_t line = rows;
    while ((line % LANES || line < 2 * LANES) && line + rows <= smaller(PANEL, size / 8))
        line += rows;
    const ptrdiff_t run = line * (RUN / LANES);
#define EACH_SCORE(from, to, ...)                                             \
    for (ptrdiff_t start = from; start < (to); start += line)                 \
        EACH_VECTOR(at, n, smaller(line, (to) - start), {                     \
            const vec score = load_scores(in + start + at, n);                \
            __VA_ARGS__;                                                      \
        })
    for (ptrdiff_t at = 0; at < line; at += LANES) store(tops + at, splat(-INFINITY));
    EACH_SCORE(0, size, store(tops + at, larger(score, load(tops + at))));
    for (ptrdiff_t i = 0; i < rows; i++) {
        real top = tops[i];
        for (ptrdiff_t at = i + rows; at < line; at += rows) top = tops[at] > top ? tops[at] : top;
        for (ptrdiff_t at = i; at < line; at += rows) tops[at] = top;
        rest_sums[i] = 0, tie_sums[i] = -1;
    }
    for (ptrdiff_t first = 0; first < size; first += run) {
        for (ptrdiff_t at = 0; at < line; at += LANES)
            store(rests + at, splat(0)), store(ties + at, splat(0));
        for (ptrdiff_t start = first; start < smaller(first + run, size);) {
            const ptrdiff_t width = smaller(line, size - start);
            const ptrdiff_t lines = smaller(2 * CHAINS, (size - start) / width);
            EACH_VECTOR(at, n, width, {
                vec rest = load(rests + at), tied = load(ties + at), top = load(tops + at);
                /* Lanes past the end must not tie with a top of -inf. */
                if (n < LANES) top = choose(first_lanes(n), top, splat(0));
                add_run(lines, n, in + start + at, line, top, &rest, &tied,
                        output == FS_SOFTMAX ? out + start + at : NULL, line, NULL);
                store(rests + at, rest), store(ties + at, tied);
            });
            start += lines * width;
        }
        for (ptrdiff_t at = 0; at < line; at += rows)
            for (ptrdiff_t i = 0; i < rows; i++)
                rest_sums[i] += rests[at + i], tie_sums[i] += ties[at + i];
    }
    for (ptrdiff_t i = 0; i < rows; i++) rests[i] = (real)(rest_sums[i] + tie_sums[i]);
    conclude(job, 0, rows, tops, rests);
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t at = i + rows; at < line; at += rows) rests[at] = rests[i];
    if (output == FS_SOFTMAX) {
        in = out;
        EACH_SCORE(0, size, store_part(out + start + at, score * load(rests + at), n));
    } else if (output == FS_LOG_SOFTMAX) {
        EACH_SCORE(0, size, store_part(
            out + start + at, below_top(score, load(tops + at)) - load(rests + at), n));
    }
#undef EACH_SCORE
}

/* Writes a matrix of `rows` x `cols` as `cols` x `rows`. Steps are in elements. */
INLINE void turn(const real *from, ptrdiff_t from_step, ptrdiff_t rows, ptrdiff_t cols, real *to,
                 ptrdiff_t to_step) {
    copy_transposed(
        &(fs_matrix){(char *)from, cols, rows, REAL_BYTES, from_step * REAL_BYTES, REAL_TYPE},
        &(fs_matrix){(char *)to, cols, rows, to_step * REAL_BYTES, REAL_BYTES, REAL_TYPE});
}

/* Transposes rows, so that the lanes run across them. Where they lie end to end, several make
 * one line, which fills the squares of the transposition better. */
static void short_rows(const request *job, fs_matrix scores, fs_matrix out) {
    _Alignas(vec) real buffer[LONGEST_LINE * TRANSPOSED];
    const ptrdiff_t classes = scores.cols, in_step = scores.row_step / REAL_BYTES;
    const int is_total = job->output == FS_LOGSUMEXP;
    const int is_gapless = in_step == classes && (is_total || out.row_step == scores.row_step);
    const int joins = is_gapless && !job->weights && !job->summary;
    const ptrdiff_t most = joins ? LONGEST_LINE / classes : 1;
    for (ptrdiff_t first = 0, left = scores.rows; left > 0;) {
        const ptrdiff_t lines = smaller(TRANSPOSED, left), joined = smaller(most, left / lines);
        const ptrdiff_t width = joined * classes, block = width * TRANSPOSED;
        turn(row_of(&scores, first), joined * in_step, lines, width, buffer, TRANSPOSED);
        for (ptrdiff_t i = 0; i < joined; i++) {
            /* Hardware is slow to see a stream in these accesses. */
            if (is_gapless && left >= 2 * joined * TRANSPOSED)
                for (ptrdiff_t at = 0; at < classes * TRANSPOSED; at += 64 / REAL_BYTES) {
                    const ptrdiff_t later = block + i * classes * TRANSPOSED + at;
                    __builtin_prefetch(row_of(&scores, first) + later, 0, 2);
                    if (!is_total) __builtin_prefetch(row_of(&out, first) + later, 1, 2);
                }
            real *own = buffer + i * classes * TRANSPOSED;
            request part = *job;
            part.logsumexp = buffer + i * TRANSPOSED;
            across_rows(joined > 1 ? &part : job, joined > 1 ? 0 : first, lines, classes, own,
                        TRANSPOSED, own, TRANSPOSED);
        }
        if (!is_total)
            turn(buffer, TRANSPOSED, width, lines, row_of(&out, first),
                 joined * out.row_step / REAL_BYTES);
        else if (joined > 1)
            turn(buffer, TRANSPOSED, joined, lines, job->logsumexp + first, joined);
        first += joined * lines, left -= joined * lines;
    }
}

/* Rows whose scores lie side by side. */
static void contiguous_rows(const request *job, fs_matrix scores, fs_matrix out) {
    const ptrdiff_t classes = scores.cols, gapless = classes * REAL_BYTES;
    if (job->output == FS_SOFTMAX && !job->weights && !job->summary && scores.rows > 2 &&
        classes <= UNSHIFTED_VECTORS * LANES && scores.row_step == gapless &&
        out.row_step == gapless) {
        const ptrdiff_t done =
            unshifted_rows(row_of(&scores, 0), row_of(&out, 0), scores.rows, classes);
        scores.data += done * gapless, out.data += done * gapless;
        scores.rows -= done, out.rows -= done;
    }
    if (classes <= smaller(SHORT_ROW, 3 * LANES) && scores.rows > 2)
        short_rows(job, scores, out);
    else
        along_rows(job, scores, out);
}

static void softmax(const fs_matrix *scores, const fs_matrix *out, fs_output output,
                    const void *weights, void *summary) {
    const request job = {output, weights, summary, (real *)out->data, scores->rows};
    const ptrdiff_t gapless = scores->rows * REAL_BYTES;
    if (scores->rows > 1 && scores->rows <= FEW_ROWS && scores->cols >= 64 &&
        scores->col_step == gapless && (output == FS_LOGSUMEXP || out->col_step == gapless))
        interleaved_rows(&job, scores->cols, (const real *)scores->data, (real *)out->data);
    else if (scores->col_step != REAL_BYTES || (output != FS_LOGSUMEXP && out->col_step != REAL_BYTES))
        for (ptrdiff_t first = 0; first < scores->rows; first += PANEL)
            across_rows(&job, first, smaller(PANEL, scores->rows - first), scores->cols,
                        (const real *)scores->data + first, scores->col_step / REAL_BYTES,
                        (real *)out->data + first, out->col_step / REAL_BYTES);
    else
        contiguous_rows(&job, *scores, *out);
}

#endif
