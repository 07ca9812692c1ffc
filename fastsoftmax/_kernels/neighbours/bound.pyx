"""A lower bound on a centred residual, which costs no factorisation.

Let the rows of D be the neighbours less their mean m, and r = q - m. The squared residual is
r' A⁻¹ r with A = I + D'D / ridge, so by the Cauchy-Schwarz inequality it is at least

    (r'r)² / r'Ar  =  |r|⁴ / (|r|² + |Dr|² / ridge).

All of that follows from the mean of |xᵢ - q|², and from each sᵢ = (xᵢ - q)·(m - q): their mean is
|r|², and they differ from it by -Dr.
"""

from libc.float cimport FLT_MIN
from libc.math cimport sqrt

from ..runtime.csrc cimport FS_FLOAT32, fs_matrix, fs_selection, fs_sparse
from ..runtime.matrix cimport (
    floats, get, put, real_size, row_range, some_cols, some_rows, transposed,
)
from ..linalg.products cimport multiply, scaled
from ..runtime.native cimport Arena, clear, kernels
from .packing cimport Neighbours
from .search cimport Search, neighbours_of, read_relative

cdef enum:
    # Rows of `totals`. Each sums over a query's neighbours.
    COUNT, SCORES, HALF_NORMS, SUMS, SPREAD, TOTALS

cdef enum:
    PRODUCTS_PER_QUERY = 64  # of a class's Gram matrix; more cost more than reading the neighbours
    MOST_TERMS = 20_000      # the same, for each query's product with it

cdef double ROUNDINGS = 6  # of the search's, for a mean of sums of four products
cdef double UNDERFLOW = 1e-28
cdef double MARGIN = 1e-3  # for the rounding of the residual that the bound stands in for


cdef Bounds new_bounds(Arena arena, const Search *search, double alpha) except *:
    cdef Py_ssize_t height = search.chunk.rows, features = search.examples.cols
    cdef Py_ssize_t wanted = search.wanted, queries = search.scores.cols
    return Bounds(
        alpha, <double *>arena.take(queries * sizeof(double)),
        arena.padded(height, height, FS_FLOAT32),
        arena.padded(features + 1 if search.values else 0, height, FS_FLOAT32),
        arena.padded(height, queries, FS_FLOAT32),
        arena.padded(min(features, height), queries, FS_FLOAT32),
        arena.padded(height, queries, FS_FLOAT32),
        arena.padded(TOTALS, queries, FS_FLOAT32),
        arena.compact(wanted, features, search.examples.type),
        arena.padded(1, wanted, search.examples.type),
        arena.padded(1, features, search.examples.type),
        arena.padded(1, wanted, search.examples.type))


cdef inline double bound_from(const Bounds *bounds, const Search *search, Py_ssize_t count,
                              double mean_square, double apart, double spread,
                              double size) noexcept nogil:
    """From the mean of |xᵢ - q|², the mean of s, its sum of squares about that, and the size that
    errors go by. It leaves room for rounding, and is 0 or NaN where nothing is known."""
    cdef double error = ROUNDINGS * search.rounding * size + UNDERFLOW
    cdef double ridge = bounds.alpha * (mean_square - apart - 2 * error)
    cdef double along = sqrt(spread) + error * sqrt(count)
    apart -= error
    if not (apart > 0 and ridge > 0):
        return 0
    return (1 - MARGIN) * apart * apart * ridge / (apart * ridge + along * along) - error


cdef void transpose_chunk(Bounds *bounds, const Search *search, Py_ssize_t count,
                          float factor) noexcept nogil:
    """Without the half norms."""
    cdef Py_ssize_t i, entry
    for i in range(count):
        for entry in range(search.starts[i], search.starts[i + 1]):
            if search.columns[entry] < search.examples.cols:
                put(bounds.by_feature, search.columns[entry], i, factor * search.values[entry])


cdef inline bint skips_gram(const Search *search, Py_ssize_t count) noexcept nogil:
    return not search.values and 2 * search.examples.cols <= count


cdef bint is_small(const Search *search, Py_ssize_t count) noexcept nogil:
    """Whether a class of this size is best bounded for all the queries at once."""
    cdef Py_ssize_t depth = 2 * search.examples.cols if skips_gram(search, count) else count
    return (count <= search.chunk.rows and count * depth <= MOST_TERMS
            and count * count <= PRODUCTS_PER_QUERY * search.scores.cols)


cdef void multiply_by_gram(Bounds *bounds, const Search *search, fs_matrix given,
                           fs_matrix out) noexcept nogil:
    """By that of the rows in the chunk."""
    cdef Py_ssize_t count = given.rows, features = search.examples.cols
    cdef fs_matrix products = some_cols(some_rows(bounds.products, 0, count), 0, count), sums
    cdef fs_matrix chunk = some_cols(some_rows(search.chunk, 0, count), 0, features)
    cdef fs_sparse compressed = fs_sparse(search.values, search.columns, search.starts)
    cdef fs_selection rows = row_range(0, count)
    if skips_gram(search, count):
        sums = some_cols(some_rows(bounds.neighbour_sums, 0, features), 0, given.cols)
        multiply(transposed(chunk), given, sums, scaled(1, 0), NULL)
        multiply(chunk, sums, out, scaled(1, 0), NULL)
        return
    if search.values:
        chunk = some_cols(bounds.by_feature, 0, count)
        transpose_chunk(bounds, search, count, 1)
        kernels(FS_FLOAT32).sparse_gather(&compressed, &rows, &chunk, &products)
        transpose_chunk(bounds, search, count, 0)
    else:
        multiply(chunk, transposed(chunk), products, scaled(1, 0), NULL)
    multiply(products, given, out, scaled(1, 0), NULL)


cdef void bound_class(Bounds *bounds, const Search *search, fs_selection members) noexcept nogil:
    """After `rank_chunk`, fills `least_squares`. Its loops run along the queries, and a mask stands
    in for their shortlists. A query whose neighbours are in doubt gets 0."""
    cdef Py_ssize_t queries = search.block.count, count = min(members.count, search.wanted), i, q
    cdef fs_matrix is_near = some_cols(some_rows(bounds.is_near, 0, members.count), 0, queries)
    cdef fs_matrix sums = some_cols(some_rows(bounds.near_products, 0, members.count), 0, queries)
    cdef const float *limits = <float *>search.ranking.limits
    cdef const float *scores
    cdef float *mask
    cdef float *own
    cdef float *total
    cdef float share = 1.0 / count, longest = 0, half, change
    cdef double mean_product, length
    clear(bounds.totals)
    for i in range(members.count):
        scores, mask = floats(search.scores, i), floats(is_near, i)
        total = floats(bounds.totals, COUNT)
        for q in range(queries):
            mask[q] = 0 if scores[q] < limits[q] else 1
            total[q] += mask[q]
    multiply_by_gram(bounds, search, is_near, sums)
    for i in range(members.count):
        scores, mask, own = floats(search.scores, i), floats(is_near, i), floats(sums, i)
        half = search.half_norms[members.first + i]
        longest, total = max(longest, 2 * half), floats(bounds.totals, SUMS)
        for q in range(queries):
            own[q] = share * own[q] - (scores[q] + half)
            total[q] += mask[q] * own[q]
        total = floats(bounds.totals, SCORES)
        for q in range(queries):
            total[q] += mask[q] * scores[q]
        kernels(FS_FLOAT32).axpy(half, mask, floats(bounds.totals, HALF_NORMS), queries)
    for i in range(members.count):
        mask, own, total = floats(is_near, i), floats(sums, i), floats(bounds.totals, SPREAD)
        for q in range(queries):
            change = own[q] - share * floats(bounds.totals, SUMS)[q]
            total[q] += mask[q] * change * change
    for q in range(queries):
        length = search.lengths[q]
        mean_product = share * (<double>floats(bounds.totals, SCORES)[q]
                                + floats(bounds.totals, HALF_NORMS)[q])
        bounds.least_squares[q] = 0 if floats(bounds.totals, COUNT)[q] != count else bound_from(
            bounds, search, count, length - 2.0 * share * floats(bounds.totals, SCORES)[q],
            share * floats(bounds.totals, SUMS)[q] + length - mean_product,
            # Its terms are fourth powers, which underflow long before the others.
            floats(bounds.totals, SPREAD)[q] + <double>count * FLT_MIN, length + longest)


cdef double least_square(Bounds *bounds, Search *search, Py_ssize_t query) noexcept nogil:
    """The bound for one query, from its shortlist's rows."""
    cdef Neighbours near = neighbours_of(search, query)
    cdef Py_ssize_t count = near.rows.count, width = near.stored.cols, i
    cdef fs_matrix terms = some_cols(some_rows(bounds.terms, 0, count), 0, width)
    cdef fs_matrix mean = some_cols(bounds.mean, 0, width)
    cdef double apart = 0, spread = 0
    terms.row_step = width * real_size(terms.type)
    read_relative(search.examples, near.stored, near.rows, near.query.data, terms)
    for i in range(count):
        put(bounds.shares, 0, i, 1.0 / count)
    multiply(some_cols(bounds.shares, 0, count), terms, mean, scaled(1, 0), NULL)
    multiply(mean, transposed(terms), some_cols(bounds.along, 0, count), scaled(1, 0), NULL)
    for i in range(count):
        apart += get(bounds.along, 0, i)
    apart /= count
    for i in range(count):
        spread += (get(bounds.along, 0, i) - apart) * (get(bounds.along, 0, i) - apart)
    cdef double total = kernels(terms.type).dot(terms.data, terms.data, count * width)
    return bound_from(bounds, search, count, total / count, apart, spread, total)
