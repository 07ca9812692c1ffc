"""The whole Hessian of cross-entropy as a matrix, and its Cholesky solve.

Arrays are contiguous float64, with a column for each row of the data. Between classes k and l the
Hessian is -sum(share p_k p_l x x'), and a class's own block is what makes its row of blocks sum to
zero. So only one triangle of each pair is summed, and nothing cancels.
"""

cimport numpy as cnp

from ..linalg.entrywise cimport multiply_each
from ..linalg.lapack cimport factorise, jitter, solve_rows
from ..linalg.products cimport multiply, product_cycles, scaled
from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport FS_FLOAT32, FS_FLOAT64, FS_SOFTMAX, fs_matrix, fs_selection
from ..runtime.matrix cimport (
    address, matrix, row_range, share_of, some_cols, some_rows, transposed, within,
)
from ..runtime.native cimport Arena, kernels, parts_for_call, run_call, vector, view

import numpy as np

cnp.import_array()

cdef object FLOAT64 = np.dtype(np.float64)
JITTER = jitter(FS_FLOAT64)
JITTERS = {4: jitter(FS_FLOAT32), 8: JITTER}  # by the size of the float type

cdef enum:
    CHUNK = 256  # rows of the data in one product
    PANEL = 12   # rows of a product's left side, which then stays in the L1 cache
    PAIRS = 32   # of classes, in a product's right side


cdef inline double *row(fs_matrix m, Py_ssize_t i) noexcept nogil:
    return <double *>address(m, i, 0)


cdef fs_matrix checked(cnp.ndarray array, Py_ssize_t columns) except *:
    cdef fs_matrix given = view(array)
    vector(array, FLOAT64, given.rows * columns)
    return given


cdef struct Part:
    fs_matrix left, right
    # With few classes, a row for each input and pair of classes, and a column for each input.
    # With few inputs, a row for each pair of inputs, and a column for each pair of classes.
    fs_matrix sums


cdef struct Job:
    fs_matrix x, p
    const double *shares
    Py_ssize_t pairs
    bint has_few_inputs
    Part *parts
    int alarm


cdef void add_pairs(fs_matrix x, fs_matrix left, fs_matrix right, fs_matrix sums) noexcept nogil:
    """Adds the products of each pair of inputs with each row of `right`."""
    cdef Py_ssize_t filled = 0, done = 0, i, j
    for i in range(x.rows):
        for j in range(i + 1):
            multiply_each(row(x, i), row(x, j), row(left, filled), x.cols)
            filled += 1
            if filled == PANEL // 2 or done + filled == sums.rows:
                multiply(some_rows(left, 0, filled), transposed(right),
                         some_rows(sums, done, filled), scaled(1, 1), NULL)
                filled, done = 0, done + filled


cdef void add_few_inputs(const Job *job, Part *own, fs_selection rows) noexcept nogil:
    cdef fs_matrix x = some_cols(job.x, rows.first, rows.count)
    cdef fs_matrix p = some_cols(job.p, rows.first, rows.count)
    cdef fs_matrix left = some_cols(own.left, 0, rows.count)
    cdef fs_matrix right = some_cols(own.right, 0, rows.count)
    cdef double weighted[CHUNK]
    cdef Py_ssize_t filled = 0, done = 0, k, other
    for k in range(1, p.rows):
        multiply_each(job.shares + rows.first, row(p, k), &weighted[0], rows.count)
        for other in range(k):
            multiply_each(&weighted[0], row(p, other), row(right, filled), rows.count)
            filled += 1
            if filled == PAIRS or done + filled == job.pairs:
                add_pairs(x, left, some_rows(right, 0, filled), some_cols(own.sums, done, filled))
                filled, done = 0, done + filled


cdef void add_few_classes(const Job *job, Part *own, fs_selection rows) noexcept nogil:
    cdef fs_matrix x = some_cols(job.x, rows.first, rows.count)
    cdef fs_matrix p = some_cols(job.p, rows.first, rows.count)
    cdef fs_matrix left = some_cols(own.left, 0, rows.count)
    cdef const double *shares = job.shares + rows.first
    cdef double weighted[CHUNK]
    cdef const double *first
    cdef const double *second
    cdef Py_ssize_t filled = 0, done = 0, j, k, other, i
    for j in range(x.rows):
        for k in range(1, p.rows):
            first, second = row(x, j), row(p, k)
            for i in range(rows.count):
                weighted[i] = shares[i] * first[i] * second[i]
            for other in range(k):
                multiply_each(&weighted[0], row(p, other), row(left, filled), rows.count)
                filled += 1
                if filled == PANEL or done + filled == own.sums.rows:
                    multiply(some_rows(left, 0, filled), transposed(some_rows(x, 0, j + 1)),
                             some_cols(some_rows(own.sums, done, filled), 0, j + 1), scaled(1, 1),
                             NULL)
                    filled, done = 0, done + filled


cdef void sum_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection mine = share_of(row_range(0, job.x.cols), part, parts)
    cdef Py_ssize_t done = 0
    cdef double unchecked = 0, cycles = CHUNK * job.pairs * job.x.rows * job.x.rows / 8.0
    while done < mine.count and not is_interrupted(&job.alarm, part, &unchecked, cycles):
        if job.has_few_inputs:
            add_few_inputs(job, &job.parts[part], within(mine, done, CHUNK // 2))
            done += CHUNK // 2
        else:
            add_few_classes(job, &job.parts[part], within(mine, done, CHUNK))
            done += CHUNK


cdef inline void add_symmetric(fs_matrix out, Py_ssize_t inputs, Py_ssize_t k, Py_ssize_t other,
                               Py_ssize_t i, Py_ssize_t j, double value) noexcept nogil:
    if k >= 0 and other >= 0:
        row(out, k * inputs + i)[other * inputs + j] += value
        if i != j:
            row(out, k * inputs + j)[other * inputs + i] += value


cdef void spread_out(const Job *job, int parts, Py_ssize_t reference,
                     fs_matrix out) noexcept nogil:
    cdef Py_ssize_t inputs = job.x.rows, pair, i, j, k, other, first, second
    cdef double value
    cdef int part
    for i in range(inputs):
        pair = 0
        for k in range(1, job.p.rows):
            first = -1 if k == reference else k - (0 <= reference < k)
            for other in range(k):
                second = -1 if other == reference else other - (0 <= reference < other)
                for j in range(i + 1):
                    value = 0
                    for part in range(parts):
                        if job.has_few_inputs:
                            value += row(job.parts[part].sums, i * (i + 1) // 2 + j)[pair]
                        else:
                            value += row(job.parts[part].sums, i * job.pairs + pair)[j]
                    add_symmetric(out, inputs, first, first, i, j, value)
                    add_symmetric(out, inputs, second, second, i, j, value)
                    add_symmetric(out, inputs, first, second, i, j, -value)
                    add_symmetric(out, inputs, second, first, i, j, -value)
                pair += 1


def add_hessian(cnp.ndarray out not None, cnp.ndarray columns not None,
                cnp.ndarray probabilities not None, cnp.ndarray shares not None,
                Py_ssize_t reference, n_threads):
    """Adds the Hessian, ordered by class and then by input. It leaves out the `reference` class,
    unless that is negative."""
    cdef Job job
    cdef Py_ssize_t count = shares.size
    job.x, job.p = checked(columns, count), checked(probabilities, count)
    job.shares, job.alarm = <double *>vector(shares, FLOAT64, count), 0
    job.pairs = job.p.rows * (job.p.rows - 1) // 2
    cdef Py_ssize_t inputs = job.x.rows, size = inputs * (job.p.rows - (reference >= 0))
    cdef fs_matrix total = checked(out, size)
    if total.rows != size or reference >= job.p.rows:
        raise ValueError("The matrix does not fit the inputs and classes.")
    cdef double cycles = count * job.pairs * inputs * (product_cycles(inputs / 2.0, FS_FLOAT64) + 1)
    cdef int parts = min(parts_for_call(cycles, n_threads), 1 + count // CHUNK), part
    cdef Arena arena = Arena.__new__(Arena)
    arena.is_shared = parts > 1
    job.parts = <Part *>arena.take(parts * sizeof(Part))
    # Whichever way has fewer rows to multiply entry by entry.
    job.has_few_inputs = inputs + 1 < 2 * min(job.pairs, <Py_ssize_t>PAIRS) and job.pairs > 3
    cdef Py_ssize_t width = min(count, <Py_ssize_t>(CHUNK // 2 if job.has_few_inputs else CHUNK))
    cdef Part *own
    for part in range(parts):
        own = &job.parts[part]
        own.left = arena.padded(PANEL, width, FS_FLOAT64)
        if job.has_few_inputs:
            own.right = arena.padded(min(job.pairs, <Py_ssize_t>PAIRS), width, FS_FLOAT64)
            own.sums = arena.compact(inputs * (inputs + 1) // 2, job.pairs, FS_FLOAT64)
        else:
            own.sums = arena.compact(inputs * job.pairs, inputs, FS_FLOAT64)
    with nogil:
        run_call(sum_part, &job, parts, cycles)
        spread_out(&job, parts, reference, total)
    raise_if_interrupted(&job.alarm)


def cholesky_solve(cnp.ndarray system not None, cnp.ndarray side not None):
    """Solves in place, and leaves the factor in the lower triangle of `system`.

    Returns the weakest pivot, which is 0 for a failure, and solution' diag(system) solution.
    """
    cdef Py_ssize_t size = side.size, j
    cdef fs_matrix block = checked(system, size)
    cdef double *solution = <double *>vector(side, FLOAT64, block.rows)
    cdef Arena arena = Arena.__new__(Arena)
    cdef double *diagonal = <double *>arena.take(8 * size)
    cdef double pivot, length = 0
    with nogil:
        pivot = factorise(block, diagonal) if size else 1
        if pivot and size:
            solve_rows(block, matrix(solution, 1, size, 8 * size, 8, FS_FLOAT64))
        for j in range(size):
            length += diagonal[j] * solution[j] * solution[j]
    return pivot, length


def solve_again(cnp.ndarray factor not None, cnp.ndarray side not None):
    """Solves in place, with the factor that `cholesky_solve` left."""
    cdef Py_ssize_t size = side.size
    cdef fs_matrix block = checked(factor, size)
    cdef void *solution = vector(side, FLOAT64, block.rows)
    if size:
        solve_rows(block, matrix(solution, 1, size, 8 * size, 8, FS_FLOAT64))


def probabilities_by_class(cnp.ndarray columns not None, cnp.ndarray coef not None, offset):
    """The softmax of a model's scores. `offset` is None, or has a row for each output."""
    cdef fs_matrix x = checked(columns, view(columns).cols), weights = checked(coef,
                                                                               view(coef).cols)
    cdef Py_ssize_t outputs = weights.cols, classes = max(outputs, 2)
    if weights.rows != x.rows:
        raise ValueError("The coefficients do not fit the columns.")
    probabilities = np.zeros((classes, x.cols))
    if offset is not None:
        probabilities[classes - outputs:] = offset
    cdef fs_matrix scores = view(probabilities), by_row = transposed(scores)
    with nogil:
        multiply(transposed(weights), x, some_rows(scores, classes - outputs, outputs),
                 scaled(1, 1), NULL)
        kernels(FS_FLOAT64).softmax(&by_row, &by_row, FS_SOFTMAX, NULL, NULL)
    return probabilities


def relative_changes(cnp.ndarray probabilities not None, cnp.ndarray scores not None,
                     cnp.ndarray shares not None):
    """Turns a step's scores into d = scores - their mean under p, so that p (1 + d) is the first
    order of the new probabilities.

    Returns the least d and the divergence, as kernels.h says.
    """
    cdef Py_ssize_t count = shares.size
    cdef fs_matrix p = transposed(checked(probabilities, count))
    cdef fs_matrix u = transposed(checked(scores, count))
    cdef const void *share = vector(shares, FLOAT64, count)
    cdef double least, divergence
    if u.cols != p.cols:
        raise ValueError("The scores do not fit the probabilities.")
    with nogil:
        divergence = kernels(FS_FLOAT64).relative_changes(&p, &u, share, &least)
    return least, divergence
