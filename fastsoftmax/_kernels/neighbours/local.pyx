"""Least squares of each query on its nearest rows of each class."""

cimport numpy as cnp
from libc.math cimport INFINITY, NAN, isfinite, sqrt

from ..runtime.csrc cimport FS_FLOAT32, FS_FLOAT64, fs_matrix, fs_selection
from ..runtime.matrix cimport (
    address, get, put, row_range, share_of, some_cols, some_rows, transposed, within,
)
from .bound cimport Bounds, bound_class, is_small, least_square, new_bounds
from .packing cimport Neighbours
from .search cimport (
    Search, list_nearest, neighbours_of, new_search, rank_chunk, read_relative, search_among,
    set_queries,
)
from ..linalg.products cimport multiply, product_cycles, scaled
from ..data.rows cimport Rows, Source
from ..runtime.native cimport Arena, kernels, parts_for, run, vector, view

import numpy as np

cnp.import_array()

cdef enum:
    MOST_QUERIES = 512  # in a block; their panel must stay near the core
    SHARED_QUERIES = 48  # fewer than this for each thread, and threads divide the classes instead
    # Each thread would take a small class's Gram matrix again, so many of those are divided too.
    SHARED_CLASSES = 64
    SMALL_CLASS = 120
    GRAM_ROWS = 4
    BOUNDED_CLASSES = 5  # with fewer, bounds rule out too few to repay their cost

# A row is a combination of earlier ones when this share of its squared length is left.
cdef double DEPENDENT = 1e-13
# Between two looks at Ctrl-C.
cdef double CALL_CYCLES = 1.2e9


cdef struct Part:
    Search search
    Bounds bounds
    double *least  # each query's smallest residual so far
    fs_matrix origin, terms, gram
    double *system
    double *lengths


cdef struct Job:
    const Source *queries
    fs_selection rows
    const Py_ssize_t *starts
    Py_ssize_t classes, height
    bint center, divides_classes, skips
    double alpha
    fs_matrix out
    Part *parts


cdef void gram_of_neighbours(Part *own, Py_ssize_t query, bint center) noexcept nogil:
    """The upper triangle of the products of x₀, x₁ - x₀, x₂ - x₀, ..., q - x₀.

    Measured from one of the neighbours, a common offset costs no digits. x₀ itself is a term only
    without centring.
    """
    cdef const Source *examples = own.search.examples
    cdef Neighbours near = neighbours_of(&own.search, query)
    cdef Py_ssize_t count = near.rows.count, first = center
    cdef fs_selection nearest = within(near.rows, 0, 1)
    cdef fs_matrix origin = some_cols(own.origin, 0, near.stored.cols)
    cdef fs_matrix terms = some_cols(own.terms, 0, near.stored.cols)
    kernels(examples.type).load(&near.stored, &nearest, NULL, NULL, &origin)
    if not center:
        read_relative(examples, origin, row_range(0, 1), NULL, terms)
    read_relative(examples, near.stored, within(near.rows, 1, count - 1), origin.data,
                  some_rows(terms, 1, count - 1))
    read_relative(examples, near.query, row_range(0, 1), origin.data, some_rows(terms, count, 1))
    cdef fs_matrix band = own.gram
    while first <= count:
        band.data, band.cols = address(own.gram, first, first), count + 1 - first
        band.rows = min(GRAM_ROWS, band.cols)
        multiply(some_rows(terms, first, band.rows),
                 transposed(some_rows(terms, first, band.cols)), band, scaled(1, 0), NULL)
        first += GRAM_ROWS


cdef double mean_square(fs_matrix gram, Py_ssize_t count, bint center) noexcept nogil:
    """The mean diagonal of the neighbours' own Gram matrix, centred or not."""
    cdef double squares = 0, mixed = 0
    cdef Py_ssize_t i, j
    for i in range(1, count):
        squares += get(gram, i, i)
        if center:
            for j in range(i + 1, count):
                mixed += get(gram, i, j)
        else:
            mixed += get(gram, 0, i)
    if center:
        return (squares - (squares + 2 * mixed) / count) / count
    return get(gram, 0, 0) + (squares + 2 * mixed) / count


cdef double residual(const Job *job, Part *own, Py_ssize_t query) noexcept nogil:
    """The root of the least |q - Σ wᵢ xᵢ|² + ridge Σ (wᵢ - t)².

    With centring the weights sum to 1 and t is their mean; without it they are free and t is 0.
    The penalty is the same as lengthening each xᵢ by √ridge times the i-th unit vector, and q by
    √ridge t in each of those places. Eliminating the neighbours from the Gram matrix of the
    lengthened terms then leaves the minimum in its last corner.
    """
    cdef Py_ssize_t count = own.search.shortlists[query].count, size = count + 1, i, j, column
    gram_of_neighbours(own, query, job.center)
    cdef double ridge = job.alpha * mean_square(own.gram, count, job.center), factor, inverse
    cdef double t = 1.0 / count if job.center else 0
    cdef double *system = own.system
    cdef double *pivot_row
    cdef double *row
    for i in range(job.center, size):
        row = system + i * size
        for j in range(i, size):
            row[j] = get(own.gram, i, j) + (ridge if i else -ridge)
        row[i] += ridge * (2 if i == 0 else 1 if i < count else -t)
        own.lengths[i] = row[i]
        if not isfinite(row[i]):
            return NAN

    cdef Py_ssize_t unspanned = own.terms.cols if ridge == 0 else size
    for i in range(job.center, count):
        pivot_row = system + i * size
        if pivot_row[i] <= DEPENDENT * own.lengths[i]:
            continue
        unspanned -= 1
        if unspanned == 0:
            return 0
        inverse = 1 / pivot_row[i]
        for j in range(i + 1, size):
            row, factor = system + j * size, pivot_row[j] * inverse
            for column in range(j, size):
                row[column] -= factor * pivot_row[column]
    cdef double least = system[size * size - 1]
    return sqrt(least) if least > DEPENDENT * own.lengths[count] else 0


cdef inline bint is_beaten(const Part *own, Py_ssize_t query, double bound) noexcept nogil:
    return own.least[query] * own.least[query] < bound < INFINITY


cdef double residual_unless_beaten(const Job *job, Part *own, Py_ssize_t query,
                                   bint is_bounded) noexcept nogil:
    """A class that cannot be the best gets a lower bound, which shows that."""
    cdef double bound = 0 if is_bounded else least_square(&own.bounds, &own.search, query)
    if is_beaten(own, query, bound):
        return sqrt(bound)
    cdef double found = residual(job, own, query)
    own.least[query] = min(own.least[query], found)
    return found


cdef void small_class_residuals(const Job *job, Part *own, fs_selection members,
                                fs_matrix out) noexcept nogil:
    """Most queries need not even know their neighbours."""
    cdef Py_ssize_t query
    cdef double bound
    rank_chunk(&own.search, members,
               within(row_range(0, job.starts[job.classes]), members.first + members.count,
                      members.count))
    bound_class(&own.bounds, &own.search, members)
    for query in range(out.rows):
        bound = own.bounds.least_squares[query]
        if is_beaten(own, query, bound):
            put(out, query, 0, sqrt(bound))
        else:
            list_nearest(&own.search, members, query)
            put(out, query, 0, residual_unless_beaten(job, own, query, bound > 0))


cdef void residuals_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = job.rows if job.divides_classes else share_of(job.rows, part, parts)
    cdef fs_selection rows, members
    cdef fs_matrix out
    cdef Py_ssize_t done = 0, total = job.starts[job.classes], label, query
    while done < mine.count:
        rows = within(mine, done, job.height)
        done += rows.count
        set_queries(&own.search, job.queries, rows)
        for query in range(rows.count):
            own.least[query] = INFINITY
        for label in range(job.classes):
            members = row_range(job.starts[label], job.starts[label + 1] - job.starts[label])
            if (job.divides_classes
                    and (members.first + members.count // 2) * parts // total != part):
                continue
            out = some_cols(some_rows(job.out, rows.first, rows.count), label, 1)
            if job.skips and is_small(&own.search, members.count):
                small_class_residuals(job, own, members, out)
                continue
            search_among(&own.search, members)
            for query in range(rows.count):
                put(out, query, 0,
                    residual_unless_beaten(job, own, query, False) if job.skips
                    else residual(job, own, query))


cdef double query_cycles(const Source *examples, Py_ssize_t classes,
                         double wanted) noexcept nogil:
    cdef double width = min(<double>examples.cols, (wanted + 1) * examples.row_entries)
    cdef double searching = product_cycles(examples.rows * (examples.row_entries + 4), FS_FLOAT32)
    cdef double fitting = product_cycles(wanted * (wanted + 8) * width, examples.type)
    return searching + classes * (fitting + wanted * (300 + wanted * wanted / 8))


def queries_between_interrupts(Rows examples not None, Py_ssize_t classes, Py_ssize_t wanted):
    """How many queries one thread answers in a few tenths of a second."""
    return <Py_ssize_t>max(1, CALL_CYCLES / query_cycles(&examples.source, classes, wanted))


def local_residuals(Rows examples not None, half_norms, double density, starts,
                    Rows queries not None, Py_ssize_t wanted, double alpha, bint center,
                    bint only_least, n_threads):
    """Each finite query's residual for each class, in the examples' scale; NaN on overflow.

    Class c owns the examples from starts[c] to starts[c + 1]. `half_norms` holds half the squared
    length of each, as it is read, and `density` the share of values that are then not zero.
    With `only_least`, a residual that is not its query's least may be a bound between the two.
    Sparse queries come scaled as the examples are, and neither has duplicate entries.
    """
    cdef const Source *source = &examples.source
    cdef Py_ssize_t classes = len(starts) - 1, count = queries.source.rows, label
    cdef const float *halves = <float *>vector(half_norms, np.float32, source.rows)
    cdef Job job
    job.starts = <Py_ssize_t *>vector(starts, np.intp, classes + 1)
    cdef bint fits = classes > 0 and job.starts[0] == 0 and job.starts[classes] == source.rows
    for label in range(classes):
        fits &= job.starts[label] < job.starts[label + 1]
    if not (fits and halves and wanted > 0 and count > 0 and source.cols == queries.source.cols > 0
            and source.type == queries.source.type
            and source.is_sparse == queries.source.is_sparse):
        raise ValueError("The model's stored rows do not fit its classes, or X.")
    out = np.empty((count, classes))
    job.queries, job.rows, job.classes = &queries.source, row_range(0, count), classes
    job.center, job.alpha, job.out = center, alpha, view(out)
    job.skips = only_least and center and alpha > 0 and wanted > 1 and classes >= BOUNDED_CLASSES

    # A few queries cost what reading the examples costs.
    cdef double cycles = count * query_cycles(source, classes, wanted)
    cdef int parts = parts_for(cycles + source.rows * (source.row_entries / 4 + 8), n_threads), part
    job.divides_classes = (count < min(SHARED_QUERIES, classes * classes) * parts
                           or count < MOST_QUERIES * parts and classes >= SHARED_CLASSES * parts
                           and source.rows <= SMALL_CLASS * classes)
    parts = min(parts, classes if job.divides_classes else count)
    cdef Py_ssize_t share = count if job.divides_classes else (count + parts - 1) // parts
    cdef Py_ssize_t most = max(16, min(MOST_QUERIES, 2_000_000 // source.cols))
    cdef Py_ssize_t blocks = (share + most - 1) // most
    job.height = min(share, ((share + blocks - 1) // blocks + 15) // 16 * 16)

    cdef Arena arena = Arena()
    job.parts = <Part *>arena.take(parts * sizeof(Part))
    cdef Search search
    for part in range(parts):
        search = new_search(arena, source, halves, density, wanted, job.height)
        job.parts[part] = Part(
            search, new_bounds(arena, &search, alpha),
            <double *>arena.take(job.height * sizeof(double)),
            arena.padded(1, source.cols, source.type),
            arena.padded(wanted + 1, source.cols, source.type),
            arena.padded(wanted + 1, wanted + 1, source.type),
            <double *>arena.compact(wanted + 1, wanted + 1, FS_FLOAT64).data,
            <double *>arena.take((wanted + 1) * sizeof(double)))
    with nogil:
        run(residuals_part, &job, parts)
    return out
