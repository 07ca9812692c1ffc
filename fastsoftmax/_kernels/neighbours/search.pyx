"""The exact nearest rows of a block of queries.

One float32 product estimates all distances, as |q - x|² = |q|² - 2 (q·x - |x|²/2). Only where
estimates lie too close to tell who is nearer are the rows subtracted from the query.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, NAN, sqrt
from libc.stdint cimport int32_t

from ..runtime.csrc cimport (
    FS_FLOAT32, fs_prefetch_hint, fs_matrix, fs_place, fs_ranking, fs_selection, fs_sparse,
)
from ..runtime.matrix cimport (
    address, get, put, row_range, some_cols, some_rows, transposed, within,
)
from ..linalg.products cimport multiply, scaled
from ..data.rows cimport Source, read_block, upcoming
from ..runtime.native cimport Arena, copy, kernels
from .packing cimport Neighbours, longest_row, packed, value_at

cdef enum:
    FEW_QUERIES = 4  # these leave the lanes to the features
    CHUNK_ROWS = 120
    CHUNK_VALUES = 1_000_000

# Squared lengths beyond these may overflow float32, or have lost terms to underflow.
cdef double LONGEST = 1e30, SHORTEST = 1e-28


cdef Search new_search(Arena arena, const Source *examples, const float *half_norms,
                       double density, Py_ssize_t wanted, Py_ssize_t queries) except *:
    cdef Search search
    cdef Py_ssize_t features = examples.cols, i
    cdef Py_ssize_t height = max(6, min(CHUNK_ROWS, CHUNK_VALUES // features))
    if queries < 16:  # few queries only read each row, which should then stay in the L1 cache
        height = min(height, max(12, 6000 // features // 6 * 6))
    cdef bint few = queries <= FEW_QUERIES and not examples.is_sparse
    cdef Py_ssize_t width = 0 if examples.is_sparse else features, entries
    search.examples, search.half_norms = examples, half_norms
    search.wanted, search.capacity = wanted, 3 * wanted + 8
    # Rounding errors add like a random walk along the sum.
    search.rounding = (4 + sqrt(features)) * FLT_EPSILON
    search.queries = arena.padded(queries, width, examples.type)
    search.block, search.lengths = row_range(0, 0), <double *>arena.take(queries * sizeof(double))
    search.index = <Py_ssize_t *>arena.take(wanted * sizeof(Py_ssize_t))
    search.packed = arena.compact(wanted + 1, features - width, examples.type)
    search.places = <int32_t *>arena.take((features - width) * sizeof(int32_t))
    search.panel = arena.padded(features + 1, queries, FS_FLOAT32, few)
    search.staged = arena.padded(height if width else 1, features, examples.type)
    search.chunk = arena.padded(height, width + 1, FS_FLOAT32)
    search.values = NULL
    # A sparse term costs about two dense ones, and finding it is shared among the queries.
    if examples.is_sparse or (2.5 * density + 48.0 / queries < 1 and features >= 32):
        entries = height * (1 + (width or longest_row(examples)))
        search.values = <float *>arena.take(entries * sizeof(float))
        search.columns = <int32_t *>arena.take(entries * sizeof(int32_t))
        search.starts = <Py_ssize_t *>arena.take((height + 1) * sizeof(Py_ssize_t))
    search.scores = arena.padded(height, queries, FS_FLOAT32)
    # An estimated distance errs by rounding (|q|² + |x|²) <= rounding (3 |q|² + 2 |q - x|²), which
    # is rounding (5 |q|² - 4 score). A score errs by half of that, but two are compared.
    search.ranking = fs_ranking(
        arena.padded(wanted, queries, FS_FLOAT32), 1 + 4 * search.rounding,
        arena.padded(1, queries, FS_FLOAT32).data, arena.padded(1, queries, FS_FLOAT32).data)
    search.found = <fs_place *>arena.take(height * queries * sizeof(fs_place))
    search.shortlists = <Shortlist *>arena.take(queries * sizeof(Shortlist))
    cdef Candidate *candidates = <Candidate *>arena.take(
        queries * search.capacity * sizeof(Candidate))
    for i in range(queries):
        search.shortlists[i].candidates = candidates + i * search.capacity
        put(search.panel, features, i, -1)
    return search


cdef void read_relative(const Source *source, fs_matrix stored, fs_selection rows,
                        const char *origin, fs_matrix out) noexcept nogil:
    """out = stored[rows] - origin, in the source's scale. Without an origin, it is zero."""
    out.rows, out.cols = rows.count, stored.cols
    kernels(source.type).load(&stored, &rows, origin, source.scale, &out)


cdef void spread_dense_queries(Search *search) noexcept nogil:
    cdef const Source *examples = search.examples
    cdef Py_ssize_t features = examples.cols, done = 0, i
    cdef fs_selection some
    cdef char *row
    search.queries = read_block(search.asked, search.block, 0, features, search.queries).dense
    while done < search.block.count:
        some = within(row_range(0, search.block.count), done, search.staged.rows)
        read_relative(examples, search.queries, some, examples.shift, search.staged)
        copy(some_rows(search.staged, 0, some.count),
             transposed(some_rows(some_cols(search.panel, done, some.count), 0, features)))
        for i in range(some.count):
            row = address(search.staged, i, 0)
            search.lengths[done + i] = kernels(examples.type).dot(row, row, features)
        done += some.count


cdef void spread_sparse_queries(Search *search, bint erases) noexcept nogil:
    cdef const fs_sparse *sparse = &search.asked.sparse
    cdef Py_ssize_t i, entry, first = search.block.first
    cdef double value
    for i in range(search.block.count):
        search.lengths[i] = 0
        for entry in range(sparse.starts[first + i], sparse.starts[first + i + 1]):
            value = 0 if erases else value_at(search.asked, entry)
            put(search.panel, sparse.columns[entry], i, value)
            search.lengths[i] += value * value


cdef void set_queries(Search *search, const Source *queries, fs_selection rows) noexcept nogil:
    """`rows` is a range."""
    search.asked = queries
    if queries.is_sparse:
        spread_sparse_queries(search, True)
    search.block = rows
    search.panel.cols = search.scores.cols = rows.count
    if queries.is_sparse:
        spread_sparse_queries(search, False)
    else:
        spread_dense_queries(search)
    cdef Py_ssize_t i
    for i in range(rows.count):
        (<float *>search.ranking.margins)[i] = (5 * search.rounding * search.lengths[i] + SHORTEST
                                                if search.lengths[i] < LONGEST else INFINITY)


cdef Neighbours beside_query(Search *search, Py_ssize_t query, fs_selection rows) noexcept nogil:
    if search.examples.is_sparse:
        return packed(search.examples, rows, search.asked, search.block.first + query,
                      search.packed, search.places)
    return Neighbours(search.examples.dense, some_rows(search.queries, query, 1), rows)


cdef Neighbours neighbours_of(Search *search, Py_ssize_t query) noexcept nogil:
    cdef const Shortlist *shortlist = &search.shortlists[query]
    cdef Py_ssize_t i
    for i in range(shortlist.count):
        search.index[i] = shortlist.candidates[i].row
    return beside_query(search, query, fs_selection(search.index, 0, shortlist.count))


cdef inline bint precedes(Candidate a, Candidate b) noexcept nogil:
    return a.score >= b.score and (a.score > b.score or a.row < b.row)


cdef void settle(Search *search, Py_ssize_t query) noexcept nogil:
    """Cuts a shortlist to the wanted length by true distances. Of equals, the first row stays."""
    cdef Shortlist *shortlist = &search.shortlists[query]
    cdef Candidate *candidates = shortlist.candidates
    cdef const Source *examples = search.examples
    cdef char *difference = search.staged.data
    cdef double last = get(search.ranking.top, search.wanted - 1, query)
    cdef double beyond_doubt = 2 * last - (<float *>search.ranking.limits)[query]
    cdef Candidate one
    cdef Neighbours near
    cdef Py_ssize_t certain = 0, i, place
    for i in range(shortlist.count):
        one = candidates[i]
        candidates[i], candidates[certain] = candidates[certain], one
        certain += one.score > beyond_doubt
    for i in range(certain, shortlist.count):
        one, place = candidates[i], i
        near = beside_query(search, query, row_range(one.row, 1))
        read_relative(examples, near.stored, near.rows, near.query.data, search.staged)
        one.score = -kernels(examples.type).dot(difference, difference, near.stored.cols)
        while place > certain and precedes(one, candidates[place - 1]):
            candidates[place] = candidates[place - 1]
            place -= 1
        candidates[place] = one
    # Nothing is nearer than copies of the query, which abound where features take few values.
    if not certain and candidates[search.wanted - 1].score == 0:
        for i in range(search.wanted):
            put(search.ranking.top, i, query, INFINITY)
    for i in range(certain, search.wanted):
        candidates[i].score = NAN
    shortlist.count = search.wanted


cdef void shorten(Search *search, Py_ssize_t query, Py_ssize_t most) noexcept nogil:
    """Drops the rows that have been overtaken, and settles the rest if over `most` are left."""
    cdef Shortlist *shortlist = &search.shortlists[query]
    cdef double limit = (<float *>search.ranking.limits)[query]
    cdef Py_ssize_t kept = 0, i
    cdef Candidate one
    for i in range(shortlist.count):
        one = shortlist.candidates[i]
        shortlist.candidates[kept] = one
        kept += not one.score < limit
    shortlist.count = kept
    if kept > most:
        settle(search, query)


cdef void copy_sparse_chunk(Search *search, fs_selection rows) noexcept nogil:
    cdef const fs_sparse *sparse = &search.examples.sparse
    cdef Py_ssize_t stored = 0, row, entry
    for row in range(rows.first, rows.first + rows.count):
        for entry in range(sparse.starts[row], sparse.starts[row + 1]):
            search.values[stored] = value_at(search.examples, entry)
            search.columns[stored] = sparse.columns[entry]
            stored += 1
        search.values[stored], search.columns[stored] = search.half_norms[row], search.examples.cols
        stored += 1
        search.starts[row - rows.first + 1] = stored


cdef void drop_zeros(Search *search, fs_matrix chunk) noexcept nogil:
    cdef float *values = search.values
    cdef int32_t *columns = search.columns
    cdef const float *row
    cdef Py_ssize_t stored = 0, i, j
    cdef float value
    for i in range(chunk.rows):
        row = <float *>address(chunk, i, 0)
        for j in range(chunk.cols):
            value = row[j]
            values[stored], columns[stored] = value, <int32_t>j
            stored += value != 0
        search.starts[i + 1] = stored


cdef void sparse_scores(Search *search) noexcept nogil:
    cdef fs_sparse compressed = fs_sparse(search.values, search.columns, search.starts)
    cdef fs_selection rows = row_range(0, search.scores.rows)
    kernels(FS_FLOAT32).sparse_gather(&compressed, &rows, &search.panel, &search.scores)


cdef void score_chunk(Search *search, fs_selection rows, fs_selection next_rows) noexcept nogil:
    cdef const Source *examples = search.examples
    cdef Py_ssize_t features = examples.cols, i
    cdef fs_matrix chunk = some_rows(search.chunk, 0, rows.count)
    cdef fs_prefetch_hint ahead = upcoming(examples, next_rows, 0, features)
    search.scores.rows = rows.count
    if examples.is_sparse:
        copy_sparse_chunk(search, rows)
        sparse_scores(search)
        return
    if examples.type == FS_FLOAT32:
        read_block(examples, rows, 0, features, chunk)
    else:
        # Centring comes before rounding, so that a common offset costs no digits.
        copy(read_block(examples, rows, 0, features, search.staged).dense,
             some_cols(chunk, 0, features))
    for i in range(rows.count):
        (<float *>address(chunk, i, features))[0] = search.half_norms[rows.first + i]
    if search.values:
        drop_zeros(search, chunk)
        sparse_scores(search)
    else:
        multiply(chunk, search.panel, search.scores, scaled(1, 0), &ahead)


cdef Py_ssize_t scattering_step(Py_ssize_t count) noexcept nogil:
    """A step that visits all of `count` places in a cycle, about a golden section apart."""
    cdef Py_ssize_t step = <Py_ssize_t>(0.618 * count), a = 0, b
    while a != 1:
        step += 1
        a, b = step, count
        while b:
            a, b = b, a % b
    return step


cdef inline void enlist(Search *search, Py_ssize_t query, float score,
                        Py_ssize_t row) noexcept nogil:
    cdef Shortlist *shortlist = &search.shortlists[query]
    shortlist.candidates[shortlist.count] = Candidate(score, row)
    shortlist.count += 1
    if shortlist.count == search.capacity:
        shorten(search, query, 2 * search.wanted)


cdef void clear_ranking(Search *search) noexcept nogil:
    cdef Py_ssize_t i, query
    for i in range(search.wanted):
        for query in range(search.block.count):
            (<float *>address(search.ranking.top, i, 0))[query] = -INFINITY


cdef void rank_chunk(Search *search, fs_selection rows, fs_selection next_rows) noexcept nogil:
    """Scores rows that fit in one chunk, and sets the limits. It makes no shortlist."""
    clear_ranking(search)
    score_chunk(search, rows, next_rows)
    kernels(FS_FLOAT32).contenders(&search.scores, &search.ranking, NULL)


cdef void list_nearest(Search *search, fs_selection rows, Py_ssize_t query) noexcept nogil:
    """After `rank_chunk`, does for one query what `search_among` does for all."""
    cdef float limit = (<float *>search.ranking.limits)[query], score
    cdef Py_ssize_t i
    search.shortlists[query].count = 0
    for i in range(rows.count):
        score = (<float *>address(search.scores, i, query))[0]
        if not score < limit:
            enlist(search, query, score, rows.first + i)
    shorten(search, query, search.wanted)


cdef void search_among(Search *search, fs_selection rows) noexcept nogil:
    """Leaves each query's nearest `wanted` of these rows, or all of them, in its shortlist."""
    cdef Py_ssize_t queries = search.block.count, height = search.chunk.rows, query, i
    cdef bint takes_all = rows.count <= search.wanted
    for query in range(queries):
        search.shortlists[query].count = rows.count if takes_all else 0
        for i in range(search.shortlists[query].count):
            search.shortlists[query].candidates[i].row = rows.first + i
    if takes_all:
        return
    clear_ranking(search)

    # Sorted rows, taken in order, could each be nearer than all before them.
    cdef Py_ssize_t chunks = (rows.count + height - 1) // height, step = scattering_step(chunks)
    cdef fs_selection current, following = within(rows, 0, height)
    cdef Py_ssize_t position = 0
    cdef fs_place place
    for _ in range(chunks):
        position = (position + step) % chunks
        current, following = following, within(rows, position * height, height)
        score_chunk(search, current, following)
        for i in range(kernels(FS_FLOAT32).contenders(&search.scores, &search.ranking,
                                                      search.found)):
            place = search.found[i]
            enlist(search, place.col, (<float *>address(search.scores, place.row, place.col))[0],
                   current.first + place.row)
    for query in range(queries):
        shorten(search, query, search.wanted)
