"""The exact nearest rows of a block of queries.

One float32 product estimates all distances, as |q - x|² = |q|² - 2 (q·x - |x|²/2). Only where
estimates lie too close to tell who is nearer are the rows subtracted from the query.
"""

from libc.float cimport FLT_EPSILON
from libc.math cimport INFINITY, sqrt

from .csrc cimport FS_FLOAT32, fs_ahead, fs_matrix, fs_place, fs_selection
from .matrix cimport (
    address, put, row_range, some_cols, some_rows, transposed, within,
)
from .products cimport multiply, scaled
from .rows cimport Source, read_block, upcoming
from .runtime cimport Arena, copy, kernels

cdef enum:
    FEW_QUERIES = 4       # these leave the lanes to the features
    CHUNK_BYTES = 24_000  # of narrow rows and their scores, which then stay in the L1 cache
    TILE_ROWS = 12

# Squared lengths beyond these may overflow float32, or have lost terms to underflow.
cdef double LONGEST = 1e30, SHORTEST = 1e-28


cdef Search new_search(Arena arena, const Source *examples, const float *half_norms,
                       Py_ssize_t wanted, Py_ssize_t queries) except *:
    cdef Search search
    cdef Py_ssize_t features = examples.cols, i
    # Wide rows need taller chunks, to repay streaming the panel of queries.
    cdef Py_ssize_t height = TILE_ROWS * max(
        1, CHUNK_BYTES // (4 * TILE_ROWS * (queries + 3 * features + 32)),
        min(features // TILE_ROWS, queries // 4, 10, 100_000 // features))
    cdef bint few = queries <= FEW_QUERIES
    search.examples, search.half_norms = examples, half_norms
    search.wanted, search.capacity = wanted, 2 * wanted + 8
    # Rounding errors add like a random walk along the sum.
    search.rounding = (4 + sqrt(features)) * FLT_EPSILON
    search.queries = arena.padded(queries, features, examples.type)
    search.panel = arena.padded(features + 1, queries, FS_FLOAT32, few)
    search.staged = arena.padded(height, features, examples.type)
    search.chunk = arena.padded(height, features + 1, FS_FLOAT32)
    search.scores = arena.padded(height, queries, FS_FLOAT32)
    search.limits = <float *>arena.take(queries * sizeof(float))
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
    out.rows = rows.count
    kernels(source.type).load(&stored, &rows, origin, source.scale, &out)


cdef void set_queries(Search *search, const Source *queries, fs_selection rows) noexcept nogil:
    cdef const Source *examples = search.examples
    cdef Py_ssize_t features = examples.cols, done = 0, i
    cdef fs_selection some
    cdef char *row
    search.queries = read_block(queries, rows, 0, features, search.queries).dense
    search.panel.cols = search.scores.cols = rows.count
    while done < rows.count:
        some = within(row_range(0, rows.count), done, search.staged.rows)
        read_relative(examples, search.queries, some, examples.shift, search.staged)
        copy(some_rows(search.staged, 0, some.count),
             transposed(some_rows(some_cols(search.panel, done, some.count), 0, features)))
        for i in range(some.count):
            row = address(search.staged, i, 0)
            search.shortlists[done + i].squared_length = kernels(examples.type).dot(
                row, row, features)
        done += some.count


cdef inline bint precedes(Candidate a, Candidate b) noexcept nogil:
    return a.distance <= b.distance and (a.distance < b.distance or a.row < b.row)


cdef inline void insert(Candidate *candidates, Py_ssize_t count, Candidate new) noexcept nogil:
    while count and precedes(new, candidates[count - 1]):
        candidates[count] = candidates[count - 1]
        count -= 1
    candidates[count] = new


cdef void settle(Search *search, Py_ssize_t query) noexcept nogil:
    """Cuts a shortlist to the wanted length by true distances. Of equals, the first row stays."""
    cdef Shortlist *shortlist = &search.shortlists[query]
    cdef const Source *examples = search.examples
    cdef char *difference = search.staged.data
    cdef Candidate one
    cdef Py_ssize_t i
    for i in range(shortlist.count):
        one = shortlist.candidates[i]
        read_relative(examples, examples.dense, row_range(one.row, 1),
                      address(search.queries, query, 0), search.staged)
        one.distance = kernels(examples.type).dot(difference, difference, examples.cols)
        insert(shortlist.candidates, i, one)
    shortlist.count = search.wanted


cdef inline void offer(Search *search, Py_ssize_t query, Py_ssize_t row,
                       float score) noexcept nogil:
    cdef Shortlist *shortlist = &search.shortlists[query]
    cdef double length = shortlist.squared_length, reach
    insert(shortlist.candidates, shortlist.count, Candidate(length - 2.0 * score, row))
    shortlist.count += 1
    if shortlist.count >= search.wanted and length < LONGEST:
        # An estimate errs by rounding (|q|² + |x|²) <= rounding (3 |q|² + 2 |q - x|²), and both
        # the last wanted row's and its rival's may.
        reach = shortlist.candidates[search.wanted - 1].distance
        reach += 2 * search.rounding * (3 * length + 2 * max(reach, 0)) + SHORTEST
        while (shortlist.count > search.wanted
               and shortlist.candidates[shortlist.count - 1].distance > reach):
            shortlist.count -= 1
        search.limits[query] = <float>((length - reach) / 2)
    if shortlist.count == search.capacity:
        settle(search, query)


cdef void score_chunk(Search *search, fs_selection rows, fs_selection next_rows) noexcept nogil:
    cdef const Source *examples = search.examples
    cdef Py_ssize_t features = examples.cols, i
    cdef fs_matrix chunk = some_rows(search.chunk, 0, rows.count)
    cdef fs_ahead ahead = upcoming(examples, next_rows, 0, features)
    if examples.type == FS_FLOAT32:
        read_block(examples, rows, 0, features, chunk)
    else:
        # Centring comes before rounding, so that a common offset costs no digits.
        copy(read_block(examples, rows, 0, features, search.staged).dense,
             some_cols(chunk, 0, features))
    for i in range(rows.count):
        (<float *>address(chunk, i, features))[0] = search.half_norms[rows.first + i]
    search.scores.rows = rows.count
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


cdef void search_among(Search *search, fs_selection rows) noexcept nogil:
    """Leaves each query's nearest `wanted` of these rows, or all of them, in its shortlist."""
    cdef Py_ssize_t queries = search.queries.rows, height = search.chunk.rows, query, i
    cdef bint takes_all = rows.count <= search.wanted
    for query in range(queries):
        search.limits[query] = -INFINITY
        search.shortlists[query].count = rows.count if takes_all else 0
        for i in range(search.shortlists[query].count):
            search.shortlists[query].candidates[i].row = rows.first + i
    if takes_all:
        return

    # Sorted rows, taken in order, could each be nearer than all before them.
    cdef Py_ssize_t chunks = (rows.count + height - 1) // height, step = scattering_step(chunks)
    cdef fs_selection current, following = within(rows, 0, height)
    cdef Py_ssize_t position = 0
    cdef fs_place place
    cdef float score
    for _ in range(chunks):
        position = (position + step) % chunks
        current, following = following, within(rows, position * height, height)
        score_chunk(search, current, following)
        for i in range(kernels(FS_FLOAT32).not_below(&search.scores, search.limits, search.found)):
            place = search.found[i]
            score = (<float *>address(search.scores, place.row, place.col))[0]
            if not score < search.limits[place.col]:
                offer(search, place.col, current.first + place.row, score)
    for query in range(queries):
        if search.shortlists[query].count > search.wanted:
            settle(search, query)
