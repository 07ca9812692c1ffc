/* Every kernel of every table that this machine runs, against plain loops. */
#include "harness.h"

/* On each side of every vector's width, and of the widest tile's. */
static const ptrdiff_t LENGTHS[] = {1,  2,  3,  4,  5,  7,  8,  9,  15, 16, 17,
                                    24, 25, 31, 32, 33, 49, 63, 64, 65, 81};
static const ptrdiff_t HEIGHTS[] = {1, 2, 3, 4, 5, 6, 7, 13, 16, 17};

static void check_elementary(ptrdiff_t n) {
    BEGIN_CASE("exp and log1p of %td", n);
    const fs_matrix x = uniform(1, n, BY_ROWS, -80, 0), out = blank(1, n, BY_ROWS, real);
    if (n > 3) put(x, 0, 1, NAN), put(x, 0, 2, -INFINITY);
    /* Two units for the kernel, and one for the C library. */
    kernels->exp(x.data, out.data, n);
    EACH_ENTRY(i, j, x) {
        expect("exp", get(out, i, j), exp(get(x, i, j)), 3 * exp(get(x, i, j)));
        put(x, i, j, exp2(get(x, i, j) + 30));
    }
    kernels->log1p(x.data, out.data, n);
    EACH_ENTRY(i, j, x)
        expect("log1p", get(out, i, j), log1p(get(x, i, j)), 3 * log1p(get(x, i, j)));
}

static fs_matrix without_gaps(fs_matrix m) {
    fs_matrix packed = m;
    if (m.row_step > m.col_step) packed.row_step = m.cols * m.col_step;
    else packed.col_step = m.rows * m.row_step;
    packed.data = guarded(m.rows * m.cols * bytes_of(real));
    EACH_ENTRY(i, j, m) put(packed, i, j, get(m, i, j));
    return packed;
}

static void check_softmax(ptrdiff_t rows, ptrdiff_t cols, layout order, fs_output output,
                          int has_gaps) {
    const int extras = output == FS_SOFTMAX && random_below(2), in_place = (int)random_below(2);
    BEGIN_CASE("softmax %d of %td x %td, layout %d, extras %d", output, rows, cols, order, extras);
    fs_matrix x = uniform(rows, cols, order, -6, 6);
    if (!has_gaps) x = without_gaps(x);
    const fs_matrix weights = uniform(1, rows, BY_ROWS, 0.5, 2);
    if (cols > 2) put(x, 0, 1, -INFINITY), put(x, rows - 1, cols - 1, 7), put(x, rows - 1, 0, 7);
    if (rows > 3) put(x, 1, cols - 1, NAN), put(x, 2, 0, INFINITY);
    const fs_matrix scores = copy_of(x),
                    summary = blank(1, FS_SUMMARY_FIELDS * rows, BY_ROWS, real);
    const fs_matrix out = output == FS_LOGSUMEXP ? blank(rows, 1, BY_COLUMNS, real)
                          : in_place             ? x
                          : has_gaps             ? blank(rows, cols, order, real)
                                                 : without_gaps(blank(rows, cols, order, real));
    kernels->softmax(&x, &out, output, extras ? weights.data : NULL, extras ? summary.data : NULL);
    for (ptrdiff_t i = 0; i < rows; i++) {
        double top = -INFINITY, total = 0;
        for (ptrdiff_t j = 0; j < cols; j++) top = fmax(top, get(scores, i, j));
        for (ptrdiff_t j = 0; j < cols; j++) {
            put(scores, i, j, get(scores, i, j) == top ? 0 : get(scores, i, j) - top);
            total += exp(get(scores, i, j));
        }
        const double peak = (extras ? get(weights, 0, i) : 1) / total,
                     size = 40 + sqrt((double)cols);
        if (output == FS_LOGSUMEXP) expect("logsumexp", get(out, i, 0), top + log(total), size);
        for (ptrdiff_t j = 0; j < cols && output != FS_LOGSUMEXP; j++) {
            const double below = get(scores, i, j), p = peak * exp(below);
            if (output == FS_SOFTMAX) expect("a probability", get(out, i, j), p, size * p);
            else expect("a log probability", get(out, i, j), below - log(total), size);
        }
        if (!extras || isnan(total)) continue;
        expect("the top", get(summary, 0, FS_TOP * rows + i), top, 0);
        expect("the log total", get(summary, 0, FS_LOG_TOTAL * rows + i), log(total), size);
        expect("the peak", get(summary, 0, FS_PEAK * rows + i), peak, size);
        expect("the others", get(summary, 0, FS_OTHERS * rows + i), peak * (total - 1), size);
    }
    if (has_gaps) expect_gaps_untouched(out);
}

static void check_product(int by_dots, ptrdiff_t rows, ptrdiff_t depth, ptrdiff_t cols) {
    const uint32_t form = random_below(32);
    BEGIN_CASE("%s of %td x %td x %td, form %u", by_dots ? "dots" : "outer", rows, depth, cols,
               form);
    const fs_matrix a = uniform(rows, depth, by_dots ? BY_ROWS : (layout)random_below(3), -1, 1);
    const fs_matrix b = uniform(depth, cols, by_dots ? BY_COLUMNS : BY_ROWS, -1, 1);
    const fs_matrix c =
        form & 1 ? uniform(rows, cols, BY_ROWS, -1, 1) : blank(rows, cols, BY_ROWS, real);
    const fs_matrix before = copy_of(c), gate = uniform(rows, cols, BY_ROWS, -1, 3);
    const fs_epilogue epilogue = {form & 2 ? -0.5 : 1, form & 1 ? 0.25 : 0, (form & 4) != 0,
                              form & 8 ? gate.data : NULL};
    const fs_prefetch_hint ahead = {gate, some_of(rows, rows, (int)random_below(2))};
    (by_dots ? kernels->dots : kernels->outer)(&a, &b, &c, &epilogue, form & 16 ? &ahead : NULL);
    EACH_ENTRY(i, j, c) {
        double sum = form & 1 ? epilogue.beta * get(before, i, j) : 0;
        for (ptrdiff_t k = 0; k < depth; k++) sum += epilogue.alpha * get(a, i, k) * get(b, k, j);
        if ((epilogue.relu && sum < 0) || (epilogue.gate && get(gate, i, j) <= 0)) sum = 0;
        expect("an entry", get(c, i, j), sum, 2.0 * (double)(depth + 1));
    }
    expect_gaps_untouched(c);
}

static void check_sparse(ptrdiff_t count, ptrdiff_t cols, int indexed) {
    enum { FEATURES = 9 };
    BEGIN_CASE("sparse products of %td rows and %td columns, index %d", count, cols, indexed);
    ptrdiff_t *starts = guarded((count + 2) * (ptrdiff_t)sizeof *starts);
    starts[0] = 0;
    for (ptrdiff_t i = 0; i <= count; i++) starts[i + 1] = starts[i] + 5 * random_below(4);
    const ptrdiff_t stored = starts[count + 1];
    int32_t *columns = guarded(stored * 4);
    for (ptrdiff_t entry = 0; entry < stored; entry++)
        columns[entry] = (int32_t)random_below(FEATURES);
    const fs_matrix values = uniform(1, stored, BY_ROWS, -1, 1),
                    thin = blank(count, cols, BY_ROWS, real);
    fs_matrix dense = uniform(FEATURES, cols, BY_ROWS, -1, 1);
    if (cols == 1 && random_below(2)) {
        dense = uniform(1, FEATURES, BY_ROWS, -1, 1);
        dense.rows = FEATURES, dense.cols = 1, dense.row_step = dense.col_step;
    }
    const fs_matrix before = copy_of(dense);
    const fs_sparse x = {values.data, columns, starts};
    const fs_selection rows = some_of(count + 1, count, indexed);
    fs_matrix claimed = dense;
    if (random_below(2)) claimed.rows = 1 << 20; /* so many are fetched ahead */
    kernels->sparse_gather(&x, &rows, &claimed, &thin);
    kernels->sparse_scatter(&x, &rows, &thin, -0.5, &claimed);
    for (ptrdiff_t j = 0; j < cols; j++) {
        double scattered[FEATURES] = {0};
        for (ptrdiff_t i = 0; i < count; i++) {
            const ptrdiff_t row = fs_selected(&rows, i);
            double sum = 0;
            for (ptrdiff_t entry = starts[row]; entry < starts[row + 1]; entry++) {
                sum += get(values, 0, entry) * get(before, columns[entry], j);
                scattered[columns[entry]] -= 0.5 * get(values, 0, entry) * get(thin, i, j);
            }
            expect("a gathered entry", get(thin, i, j), sum, 30);
        }
        for (int k = 0; k < FEATURES; k++)
            expect("a scattered entry", get(dense, k, j), get(before, k, j) + scattered[k], 100);
    }
    expect_gaps_untouched(thin);
    expect_gaps_untouched(dense);
}

static void check_load(ptrdiff_t count, ptrdiff_t cols, layout order, fs_type type) {
    const uint32_t form = random_below(8);
    BEGIN_CASE("load of %td x %td, layout %d, type %d, form %u", count, cols, order, type, form);
    const fs_matrix source = blank(count + 1, cols, order, type),
                    out = blank(count, cols, BY_ROWS, real);
    const fs_matrix shift = uniform(1, cols, BY_ROWS, -1, 1),
                    scale = uniform(1, cols, BY_ROWS, 1, 2);
    EACH_ENTRY(i, j, source) {
        for (int byte = 0; byte < bytes_of(type); byte++)
            place(source, i, j)[byte] = (char)random_below(256);
        if (type <= FS_FLOAT64) put(source, i, j, random_below(1 << 30) / 1e6 - 500);
        /* Clears a bit of the exponent, so that a scaled value stays within float32. */
        if (type == FS_BFLOAT16) place(source, i, j)[1] &= ~0x20;
    }
    const fs_selection rows = some_of(count + 1, count, form & 1);
    fs_matrix given = source;
    if (bytes_of(type) > 1 && random_below(3) == 0) {
        given = blank(count + 1, cols, order, type);
        EACH_ENTRY(i, j, source)
            for (int byte = 0; byte < bytes_of(type); byte++)
                place(given, i, j)[byte] = place(source, i, j)[bytes_of(type) - 1 - byte];
        given.type = (fs_type)(type + FS_BIG_ENDIAN);
    }
    kernels->load(&given, &rows, form & 2 ? shift.data : NULL, form & 4 ? scale.data : NULL, &out);
    EACH_ENTRY(i, j, out) {
        const double value = get(source, fs_selected(&rows, i), j);
        const double moved = value - (form & 2 ? get(shift, 0, j) : 0);
        const double scaled = moved * (form & 4 ? get(scale, 0, j) : 1);
        /* Scaling can take a bfloat16 past the largest float32. */
        expect("an entry", get(out, i, j), real == FS_FLOAT32 ? (float)scaled : scaled,
               form & 6 ? 4 * (fabs(value) + 1) : fabs(value));
    }
    expect_gaps_untouched(out);
}

static void check_vectors(ptrdiff_t n) {
    BEGIN_CASE("dot, axpy and scale of %td", n);
    const fs_matrix x = uniform(1, n, BY_ROWS, -1, 1), y = uniform(1, n, BY_ROWS, -1, 1),
                    before = copy_of(y);
    double sum = 0;
    EACH_ENTRY(i, j, x) sum += get(x, i, j) * get(y, i, j);
    expect("dot", kernels->dot(x.data, y.data, n), sum, 2.0 * (double)n);
    kernels->axpy(0.25, x.data, y.data, n);
    EACH_ENTRY(i, j, x) expect("axpy", get(y, i, j), get(before, i, j) + 0.25 * get(x, i, j), 2);
    const fs_matrix scaled = copy_of(x);
    kernels->scale(-0.5, scaled.data, n);
    EACH_ENTRY(i, j, x) expect("scale", get(scaled, i, j), -0.5 * get(x, i, j), 0);
}

static void check_all_finite(ptrdiff_t rows, ptrdiff_t cols) {
    BEGIN_CASE("all_finite of %td x %td", rows, cols);
    const fs_matrix x = uniform(rows, cols, BY_ROWS, -3e38, 3e38);
    expect("the verdict on finite values", kernels->all_finite(&x), 1, 0);
    put(x, random_below((uint32_t)rows), random_below((uint32_t)cols),
        (double[]){NAN, INFINITY, -INFINITY}[random_below(3)]);
    expect("the verdict on another", kernels->all_finite(&x), 0, 0);
}

static void check_contenders(ptrdiff_t rows, ptrdiff_t cols) {
    const ptrdiff_t ranks = 1 + random_below(5), lanes = kernels->lanes;
    const ptrdiff_t padded = (cols + lanes - 1) / lanes * lanes;
    BEGIN_CASE("contenders of %td x %td for %td ranks", rows, cols, ranks);
    const fs_matrix x = uniform(rows, cols, BY_ROWS, 1, 2),
                    top = blank(ranks, padded, BY_ROWS, real);
    const fs_matrix margins = uniform(1, padded, BY_ROWS, 0, 0.1),
                    limits = blank(1, padded, BY_ROWS, real);
    const fs_matrix listings = uniform(rows, cols, BY_ROWS, 0, 0);
    EACH_ENTRY(i, j, top) put(top, i, j, -INFINITY);
    put(x, rows - 1, 0, NAN);
    fs_place *found = guarded(rows * cols * (ptrdiff_t)sizeof *found);
    const fs_ranking ranking = {top, 0.99, margins.data, limits.data};
    for (ptrdiff_t left = kernels->contenders(&x, &ranking, found); left > 0; left--, found++)
        put(listings, found->row, found->col, get(listings, found->row, found->col) + 1);
    EACH_ENTRY(i, j, x) {
        /* Early rows of a tall matrix may have passed an earlier, lower limit. */
        const int passes = !(get(x, i, j) < get(limits, 0, j));
        if (passes || i >= rows / 128 * 128)
            expect("the times listed", get(listings, i, j), passes, 0);
    }
    for (ptrdiff_t j = 0; j < cols; j++) {
        for (ptrdiff_t rank = 0; rank < ranks; rank++) {
            ptrdiff_t best = 0;
            for (ptrdiff_t i = 0; i < rows; i++) best = get(x, i, j) > get(x, best, j) ? i : best;
            expect("a ranked value", get(top, rank, j), fmax(get(x, best, j), -INFINITY), 0);
            put(x, best, j, -INFINITY);
        }
        expect("a limit", get(limits, 0, j), 0.99 * get(top, ranks - 1, j) - get(margins, 0, j), 4);
    }
    expect_gaps_untouched(top);
}

static void check_curve(ptrdiff_t rows, ptrdiff_t cols, layout order) {
    BEGIN_CASE("curve of %td x %td, layout %d", rows, cols, order);
    const fs_matrix p = uniform(rows, cols, order, 0, 1.0 / (double)cols),
                    a = uniform(rows, cols, order, -1, 1);
    const fs_matrix u = uniform(rows, cols, order, -1, 1), out = blank(rows, cols, order, real);
    kernels->curve(&p, &a, &u, &out);
    for (ptrdiff_t i = 0; i < rows; i++) {
        double mean = 0, pull = 0;
        for (ptrdiff_t j = 0; j < cols; j++) mean += get(p, i, j) * get(u, i, j);
        for (ptrdiff_t j = 0; j < cols; j++) pull += get(a, i, j) * (get(u, i, j) - mean);
        for (ptrdiff_t j = 0; j < cols; j++)
            expect("an entry", get(out, i, j),
                   get(a, i, j) * (get(u, i, j) - mean) - get(p, i, j) * pull, 16);
    }
    expect_gaps_untouched(out);
}

static void check_diagonal(ptrdiff_t rows, ptrdiff_t cols, layout order) {
    const int extras = (int)random_below(2);
    BEGIN_CASE("diagonal of %td x %td, layout %d, extras %d", rows, cols, order, extras);
    const fs_matrix p = uniform(rows, cols, order, 0, 1), a = uniform(rows, cols, order, -1, 1);
    put(p, 0, 0, 1), put(a, 0, 0, 1e20); /* which must not swallow the others */
    const fs_matrix before = copy_of(a), out = blank(rows, cols, order, real);
    const fs_matrix weights = uniform(1, rows, BY_ROWS, 0.5, 2), traces = blank(1, rows, BY_ROWS, real);
    kernels->diagonal(&p, &a, extras ? weights.data : NULL, &out, extras ? traces.data : NULL);
    for (ptrdiff_t i = 0; i < rows; i++) {
        const double weight = extras ? get(weights, 0, i) : 1, size = 8 + (double)cols;
        double trace = 0;
        for (ptrdiff_t j = 0; j < cols; j++) {
            const double term = weight * get(before, i, j);
            double entry = 0;
            for (ptrdiff_t k = 0; k < cols; k++)
                entry += weight * fabs(get(before, i, k)) * pow((k == j) - get(p, i, j), 2);
            expect("a weighted term", get(a, i, j), term, fabs(term));
            expect("an entry", get(out, i, j), entry, size * entry);
            trace += entry;
        }
        if (extras) expect("a trace", get(traces, 0, i), trace, 2 * size * trace);
    }
    expect_gaps_untouched(out);
    expect_gaps_untouched(a);
}

static void check_relative_changes(ptrdiff_t rows, ptrdiff_t cols) {
    BEGIN_CASE("relative changes of %td x %td", rows, cols);
    const fs_matrix p = uniform(rows, cols, BY_COLUMNS, 0.1, 1), u = uniform(rows, cols, BY_COLUMNS, -1, 1);
    if (cols > 1) put(p, 0, 1, 0), put(u, 0, 1, -9);
    const fs_matrix before = copy_of(u), shares = uniform(1, rows, BY_ROWS, 0, 1);
    double least, lowest = 0, bound = 0;
    const double found = kernels->relative_changes(&p, &u, shares.data, &least);
    for (ptrdiff_t i = 0; i < rows; i++) {
        double mean = 0, mass = 0;
        for (ptrdiff_t j = 0; j < cols; j++) mean += get(p, i, j) * get(before, i, j), mass += get(p, i, j);
        for (ptrdiff_t j = 0; j < cols; j++) {
            const double d = get(u, i, j);
            expect("a change", d, get(before, i, j) - mean / mass, 40);
            if (get(p, i, j) > 0) lowest = fmin(lowest, d);
            bound += get(shares, 0, i) * get(p, i, j) * d * d * (d > 0.5 ? 0.5 : 0.5 - d / 6 + d * d / 3);
        }
    }
    expect("the least change", least, lowest, 0);
    expect("the bound", found, bound, 40 * bound);
    expect_gaps_untouched(u);
}

static void check_chosen_rows(int count, ptrdiff_t cols) {
    enum { ROWS = 7 };
    BEGIN_CASE("%d chosen rows of %td", count, cols);
    const fs_matrix x = uniform(1, cols, BY_ROWS, -1, 1), dense = uniform(ROWS, cols, BY_ROWS, -1, 1);
    const fs_matrix before = copy_of(dense);
    int32_t *rows = guarded(4 * count);
    double *dots = guarded(8 * count), factors[ROWS] = {0};
    for (int i = 0; i < count; i++) rows[i] = (int32_t)random_below(ROWS);
    kernels->chosen_dots(x.data, &dense, rows, count, dots);
    for (int i = 0; i < count; i++) {
        double sum = 0;
        for (ptrdiff_t j = 0; j < cols; j++) sum += get(x, 0, j) * get(dense, rows[i], j);
        expect("a dot product", dots[i], sum, 2.0 * (double)cols);
        factors[rows[i]] += dots[i] = 0.125 * (i % 5 - 2);
    }
    kernels->chosen_axpy(x.data, &dense, rows, count, dots);
    EACH_ENTRY(i, j, dense)
        expect("a sum", get(dense, i, j), get(before, i, j) + factors[i] * get(x, 0, j), 20);
    expect_gaps_untouched(dense);
}

static void check_settle(ptrdiff_t classes) {
    BEGIN_CASE("a dual row of %td", classes);
    const fs_matrix z = blank(1, classes, BY_ROWS, real), change = blank(1, classes, BY_ROWS, real);
    const fs_matrix excess = uniform(1, classes, BY_ROWS, 0, 0);
    const fs_matrix scratch = blank(3, (classes + 15) / 16 * 16, BY_ROWS, real);
    fs_dual_row row = {classes, random_below((uint32_t)classes), NULL, z.data, excess.data, change.data,
                       scratch, 1, 60, 1 + random_below(20), 2, 0, 1e-12};
    for (int visit = 0; visit < 2; visit++, row.is_first = 0) {
        const fs_matrix scores = uniform(1, classes, BY_ROWS, -3, 3), before = copy_of(excess);
        row.scores = scores.data;
        expect("a fall of the dual", fmin(kernels->settle(&row), 0), 0, 0);
        double total = 0;
        EACH_ENTRY(i, j, z) total += exp(get(z, i, j));
        EACH_ENTRY(i, j, z) {
            expect("an excess", get(excess, i, j), exp(get(z, i, j)) / total - (j == row.label), 40);
            expect("a change", get(change, i, j), get(excess, i, j) - get(before, i, j), 2);
            const double score = get(z, i, j) + row.stiffness * get(change, i, j);
            if (!(fabs(score - get(scores, i, j)) < 1e-4)) fail("a score", score, get(scores, i, j));
        }
    }
}

static void check_add_up(ptrdiff_t rows, ptrdiff_t cols) {
    const int terms = 1 + (int)random_below(3), relu = (int)random_below(2);
    BEGIN_CASE("add_up of %d times %td x %td, relu %d", terms, rows, cols, relu);
    const fs_matrix stack = uniform(terms * rows, cols, BY_ROWS, -1, 1),
                    out = blank(rows, cols, BY_ROWS, real);
    fs_matrix first = stack;
    first.rows = rows;
    kernels->add_up(&first, rows * stack.row_step, terms, relu, &out);
    EACH_ENTRY(i, j, out) {
        double sum = 0;
        for (int term = 0; term < terms; term++) sum += get(stack, term * rows + i, j);
        expect("a sum", get(out, i, j), relu ? fmax(sum, 0) : sum, 6);
    }
    expect_gaps_untouched(out);
}

static void check_moments(ptrdiff_t rows, ptrdiff_t cols, int weighted) {
    BEGIN_CASE("moments of %td x %td, weights %d", rows, cols, weighted);
    const fs_matrix x = uniform(rows, cols, BY_ROWS, -1, 1),
                    weights = uniform(1, rows, BY_ROWS, 0.5, 1);
    const fs_matrix out = uniform(4, cols, BY_ROWS, -0.5, 0.5), before = copy_of(out);
    put(weights, 0, rows / 2, 0);
    kernels->moments(&x, weighted ? weights.data : NULL, &out);
    for (ptrdiff_t j = 0; j < cols; j++) {
        double found[4] = {get(before, 0, j), get(before, 1, j), get(before, 2, j),
                           get(before, 3, j)};
        for (ptrdiff_t i = 0; i < rows; i++) {
            const double weight = weighted ? get(weights, 0, i) : 1, value = get(x, i, j);
            found[0] += weight * value;
            found[1] += weight * value * value;
            if (weight > 0) found[2] = fmin(found[2], value), found[3] = fmax(found[3], value);
        }
        for (int k = 0; k < 4; k++) expect("a moment", get(out, k, j), found[k], k < 2 ? 40 : 0);
    }
    expect_gaps_untouched(out);
}

static void check_update(ptrdiff_t rows, ptrdiff_t cols, fs_optimizer optimizer) {
    enum { NO_DECAY, BY_ROW, BY_COLUMN };
    const uint32_t form = random_below(3);
    BEGIN_CASE("update %d of %td x %td, decay %u", optimizer, rows, cols, form);
    const fs_rule rule = {optimizer, 0.1, 0.9, 0.99, 1e-3};
    const fs_matrix gradient = uniform(rows, cols, BY_ROWS, -1, 1),
                    w = uniform(rows, cols, BY_ROWS, -1, 1);
    const fs_matrix m = uniform(rows, cols, BY_ROWS, -1, 1),
                    v = uniform(rows, cols, BY_ROWS, 0.1, 1);
    const fs_matrix old_w = copy_of(w), old_m = copy_of(m), old_v = copy_of(v);
    fs_matrix decay = {0};
    if (form == BY_ROW) decay = uniform(rows, 1, BY_COLUMNS, 0, 1), decay.col_step = 0;
    if (form == BY_COLUMN) decay = uniform(1, cols, BY_ROWS, 0, 1), decay.row_step = 0;
    kernels->update(&rule, &gradient, &decay, &w, optimizer == FS_SGD ? NULL : m.data,
                    optimizer == FS_ADAM ? v.data : NULL);
    EACH_ENTRY(i, j, w) {
        const double slope = get(gradient, i, j) + (form ? get(decay, i, j) * get(old_w, i, j) : 0);
        double mean = get(old_m, i, j), square = get(old_v, i, j), move = slope;
        if (optimizer == FS_MOMENTUM) move = mean = 0.9 * mean + slope;
        if (optimizer == FS_ADAM) {
            mean = 0.9 * mean + 0.1 * slope;
            square = 0.99 * square + 0.01 * slope * slope;
            move = mean / (sqrt(square) + rule.epsilon);
        }
        expect("a weight", get(w, i, j), get(old_w, i, j) - rule.rate * move, 8);
        expect("a first moment", get(m, i, j), mean, 8);
        expect("a second moment", get(v, i, j), square, 8);
    }
    expect_gaps_untouched(w);
    expect_gaps_untouched(m);
    expect_gaps_untouched(v);
}

static void check_each_softmax(ptrdiff_t rows, ptrdiff_t cols) {
    for (fs_output output = FS_SOFTMAX; output <= FS_LOGSUMEXP; output++) {
        for (int has_gaps = 0; has_gaps < 2; has_gaps++) {
            check_softmax(rows, cols, BY_ROWS, output, has_gaps);
            check_softmax(rows, cols, BY_COLUMNS, output, has_gaps);
        }
    }
}

static void check_shape(ptrdiff_t rows, ptrdiff_t length) {
    check_each_softmax(rows, length);
    for (int variant = 0; variant < 2; variant++) {
        check_product(variant, rows, length, 1 + random_below(9));
        check_product(variant, rows, random_below(9), length);
        check_sparse(rows, length, variant);
        check_moments(rows, length, variant);
    }
    for (fs_type type = FS_FLOAT32; type <= FS_INT64; type++)
        for (layout order = BY_ROWS; order <= STRIDED; order++)
            check_load(rows, length, order, type);
    check_all_finite(rows, length);
    check_contenders(rows, length);
    check_curve(rows, length, BY_ROWS);
    check_curve(rows, length, BY_COLUMNS);
    check_diagonal(rows, length, BY_ROWS);
    check_diagonal(rows, length, BY_COLUMNS);
    check_relative_changes(rows, length);
    check_chosen_rows((int)rows, length);
    check_settle(length);
    check_add_up(rows, length);
    for (fs_optimizer rule = FS_SGD; rule <= FS_ADAM; rule++) check_update(rows, length, rule);
}

static void check_table(void) {
    EACH(length, LENGTHS) {
        check_vectors(length);
        for (int repeat = 0; repeat < 10; repeat++) check_elementary(length);
        EACH(rows, HEIGHTS) check_shape(rows, length);
    }
    /* Past the kernels' blocks of rows, of classes and of depth. */
    check_contenders(301, 19);
    check_each_softmax(577, 3);
    check_each_softmax(3, 4099);
    for (int repeat = 0; repeat < 8; repeat++) {
        check_product(repeat % 2, 401, 170, 3);
        check_product(repeat % 2, 7, 1001, 9);
        check_product(repeat % 2, 3, 41, 300);
        check_product(0, 80, 330, 270);
    }
}

int main(void) {
    /* A kernel that joins the table needs a check above. */
    _Static_assert(sizeof(fs_kernels) == 23 * sizeof(void *), "a kernel has no check");
    for (int rank = 0; (isa = fs_supported_isa(rank)); rank++) {
        comparisons = 0;
        for (real = FS_FLOAT32; real <= FS_FLOAT64; real++)
            for (ends_at_guard = 0; ends_at_guard < 2; ends_at_guard++) {
                kernels = isa->kernels[real];
                check_table();
            }
        printf("%s: %ld values agree\n", isa->name, comparisons);
    }
    return comparisons == 0;
}
