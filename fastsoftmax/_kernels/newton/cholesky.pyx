"""Cholesky factors of the Hessian's diagonal blocks: one for each output, or one for their mean."""

from libc.math cimport sqrt

from ..runtime.alarm cimport is_interrupted, raise_if_interrupted
from ..runtime.csrc cimport fs_matrix, fs_selected, fs_selection, fs_type
from .hessian cimport Hessian
from ..linalg.lapack cimport factorise, solve_rows
from ..runtime.matrix cimport (
    address, get, put, row_range, share_of, some_cols, some_rows, transposed,
)
from ..linalg.products cimport multiply, product_cycles, scaled
from ..data.sampling cimport Draw, draw_factor, filling_rate, new_draw
from ..data.rows cimport Source, read_dense
from ..runtime.native cimport Arena, copy, float64_like, kernels, parts_for, run, vector, view

import numpy as np

cdef enum:
    CHUNK = 256  # rows that join a Gram matrix at once
    PANEL = 72   # rows of a Gram matrix in one product
    FILLING = 100  # the most by which the rows' chances rise, to use up a block's budget


cdef struct Part:
    fs_matrix buffer
    double *diagonal
    double weakest_pivot
    Py_ssize_t index[CHUNK]
    double shares[CHUNK]


cdef struct Job:
    fs_matrix blocks  # stacked; only their lower triangles count
    Py_ssize_t inputs, groups
    # For building:
    const Source *source
    fs_selection rows
    fs_matrix curvature, leverage  # a row for each block, and a column for each of those rows
    const double *totals           # of the leverage
    const double *penalty
    double budget
    int alarm
    Part *parts
    # For solving: a row for each class.
    fs_matrix sides


cdef void add_chunk(const Job *job, Part *own, Py_ssize_t count, fs_matrix block, int slice,
                    int slices) noexcept nogil:
    cdef fs_matrix x = some_rows(own.buffer, 0, count), panel
    cdef Py_ssize_t i, first, stop
    read_dense(job.source, fs_selection(&own.index[0], 0, count), x)
    for i in range(count):
        kernels(x.type).scale(sqrt(own.shares[i]), address(x, i, 0), x.cols)
    for i in range(slice, (job.inputs + PANEL - 1) // PANEL):
        if i % slices == slice:
            first, stop = i * PANEL, min((i + 1) * PANEL, job.inputs)
            panel = some_cols(some_rows(block, first, stop - first), 0, stop)
            multiply(transposed(some_cols(x, first, stop - first)), some_cols(x, 0, stop), panel,
                     scaled(1, 1), NULL)


cdef void sum_block(const Job *job, Part *own, Py_ssize_t group, int slice,
                    int slices) noexcept nogil:
    """Sums curvature * x x' over about `budget` rows, drawn by their leverage."""
    cdef fs_matrix block = some_rows(job.blocks, group * job.inputs, job.inputs)
    cdef const double *curvature = <double *>address(job.curvature, group, 0)
    cdef const double *leverage = <double *>address(job.leverage, group, 0)
    cdef Py_ssize_t position = 0, count
    cdef double total = job.totals[group], factor
    cdef double rate = job.budget / total if job.budget < job.rows.count and total > 1e-290 else 0
    if rate:
        rate = filling_rate(leverage, job.rows.count, job.budget, rate, FILLING * rate)
    cdef Draw draw = new_draw(group)
    while position < job.rows.count:
        count = 0
        while position < job.rows.count and count < CHUNK:
            factor = draw_factor(&draw, rate * leverage[position] if rate else 1)
            if factor:
                own.index[count] = fs_selected(&job.rows, position)
                own.shares[count] = factor * curvature[position]
                count += 1
            position += 1
        if count:
            add_chunk(job, own, count, block, slice, slices)


cdef void factor_block(const Job *job, Part *own, Py_ssize_t group) noexcept nogil:
    cdef fs_matrix block = some_rows(job.blocks, group * job.inputs, job.inputs)
    cdef Py_ssize_t j
    for j in range(job.inputs):
        put(block, j, j, get(block, j, j) + job.penalty[group * job.inputs + j])
    own.weakest_pivot = min(own.weakest_pivot, factorise(block, own.diagonal))


cdef void sum_part(void *context, int part, int parts) noexcept nogil:
    sum_block(<Job *>context, &(<Job *>context).parts[part], 0, part, parts)


cdef void build_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection groups = share_of(row_range(0, job.groups), part, parts)
    cdef Py_ssize_t group
    cdef double unchecked = 0
    for group in range(groups.first, groups.first + groups.count):
        if is_interrupted(&job.alarm, part, &unchecked, job.budget * job.inputs * job.inputs / 20):
            return
        if job.groups > 1:
            sum_block(job, &job.parts[part], group, 0, 1)
        factor_block(job, &job.parts[part], group)


cdef void solve_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = share_of(row_range(0, job.sides.rows), part, parts)
    cdef Py_ssize_t k
    if job.groups == 1:
        solve_rows(job.blocks, some_rows(job.sides, own.first, own.count))
        return
    for k in range(own.first, own.first + own.count):
        solve_rows(some_rows(job.blocks, k * job.inputs, job.inputs), some_rows(job.sides, k, 1))


cdef class BlockFactors:
    """`curvature` and `leverage` have a row for each block, and a column for each
    of the Hessian's rows. `penalty` has a row for each block too.

    `weakest_pivot` is the smallest share of an input's curvature that the inputs before it leave
    unexplained, and 0 if a block could not be factored.
    """

    cdef Job job
    cdef Arena arena
    cdef int parts
    cdef readonly double weakest_pivot

    def __cinit__(self, Hessian hessian not None, curvature, leverage, penalty, double budget,
                  n_threads):
        cdef Job *job = &self.job
        cdef const Source *source = hessian.job.source
        cdef Py_ssize_t inputs = hessian.job.weights.rows, outputs = hessian.job.weights.cols
        cdef fs_type type = source.type
        job.source, job.rows, job.inputs, job.budget = source, hessian.job.rows, inputs, budget
        job.curvature = view(curvature)
        job.groups = job.curvature.rows
        outputs = outputs if job.groups == 1 else job.groups
        vector(curvature, np.float64, job.groups * job.rows.count)
        job.leverage = float64_like(leverage, job.curvature)
        totals = leverage.sum(axis=1)
        job.totals = <double *>vector(totals, np.float64, job.groups)
        job.penalty = <double *>vector(penalty, np.float64, job.groups * inputs)
        self.arena = Arena()
        job.blocks = self.arena.padded(job.groups * inputs, inputs, type)
        job.sides = self.arena.padded(outputs, inputs, type)
        self.parts = min(parts_for(outputs * inputs * (inputs / 2.0 + 30), n_threads), outputs)

        cdef double rows = min(budget, <double>hessian.job.rows.count)
        cdef int parts = parts_for(job.groups * (
            product_cycles((rows + inputs) * inputs * inputs / 2, type) + 60 * rows), n_threads)
        cdef Arena scratch = Arena()
        cdef int part
        scratch.is_shared = parts > 1
        job.parts = <Part *>scratch.take(parts * sizeof(Part))
        for part in range(parts):
            job.parts[part].buffer = scratch.padded(CHUNK, inputs, type)
            job.parts[part].diagonal = <double *>scratch.take(8 * inputs)
            job.parts[part].weakest_pivot = 1
        with nogil:
            if job.groups == 1:
                run(sum_part, job, parts if inputs > 2 * PANEL else 1)
            run(build_part, job, parts if job.groups > 1 else 1)
        raise_if_interrupted(&job.alarm)
        self.weakest_pivot = min([job.parts[part].weakest_pivot for part in range(parts)])

    def solve(self, residual, out):
        """out = the blocks' inverse times `residual`, both float64 and shaped like the weights."""
        cdef fs_matrix sides = transposed(self.job.sides)
        cdef fs_matrix given = float64_like(residual, sides), result = float64_like(out, sides)
        with nogil:
            copy(given, sides)
            run(solve_part, &self.job, self.parts)
            copy(sides, result)
