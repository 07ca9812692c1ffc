"""Products with some of the copied columns, which the threads share out among them."""

from cython cimport floating
from libc.math cimport fabs, sqrt

from ..linalg.products cimport multiply, scaled
from ..runtime.csrc cimport FS_FLOAT32, fs_matrix, fs_selection, fs_task, fs_type
from ..runtime.matrix cimport (
    address, get, put, real_size, row_range, share_of, some_cols, some_rows, transposed,
)
from ..runtime.native cimport Arena, clear, copy, kernels, parts_for_call, run_call, vector, view
from .store cimport ColumnStore, Store, add_column, column_dot

import numpy as np

cdef enum:
    BATCH = 32  # columns in one product
    PANEL_BYTES = 4096  # of each, so that the batch stays in the L2 cache


cdef struct Batch:
    Py_ssize_t count
    bint is_sparse
    Py_ssize_t units[BATCH]
    Py_ssize_t places[BATCH]  # rows of the store's dense or sparse part


cdef void run_parts(const Units *units, fs_task task, void *context) noexcept nogil:
    run_call(task, context, units.part_count, units.cycles)


cdef double dot_row(const Store *store, Py_ssize_t j, fs_matrix values,
                    Py_ssize_t k) noexcept nogil:
    if values.type == FS_FLOAT32:
        return column_dot(store, j, <float *>address(values, k, 0))
    return column_dot(store, j, <double *>address(values, k, 0))


cdef void add_unit(const Units *units, Py_ssize_t unit, const double *coef,
                   fs_matrix scores) noexcept nogil:
    cdef Py_ssize_t k
    cdef char *out
    for k in range(units.width):
        out = address(scores, units.classes[unit] + k, 0)
        if coef[k] != 0 and scores.type == FS_FLOAT32:
            add_column(units.store, units.inputs[unit], coef[k], <float *>out)
        elif coef[k] != 0:
            add_column(units.store, units.inputs[unit], coef[k], <double *>out)


cdef inline bint is_zero(const double *values, Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(count):
        if values[k] != 0:
            return False
    return True


cdef inline double size_of(const floating *values, Py_ssize_t count,
                           bint is_grouped) noexcept nogil:
    """The length, or else the largest absolute value. Either is NaN if a value is."""
    cdef double squares = 0, largest = 0, size
    cdef Py_ssize_t k
    for k in range(count):
        size = fabs(values[k])
        squares += size * size
        largest = size if size > largest else largest
    return sqrt(squares) if is_grouped or squares != squares else largest


cdef bint next_batch(const Units *units, Py_ssize_t *unit, Py_ssize_t stop, bint skips_zeros,
                     Batch *batch) noexcept nogil:
    """Fills the batch with columns of its kind, and returns whether there were any."""
    cdef Py_ssize_t j
    batch.count = 0
    while unit[0] < stop and batch.count < BATCH:
        j = units.inputs[unit[0]]
        if (units.store.places[j] < 0) == batch.is_sparse and not (
                skips_zeros and is_zero(units.values + unit[0] * units.width, units.width)):
            batch.units[batch.count] = unit[0]
            batch.places[batch.count] = j if batch.is_sparse else units.store.places[j]
            batch.count += 1
        unit[0] += 1
    return batch.count > 0


cdef void multiply_batch(const Units *units, const Part *own, const Batch *batch,
                         bint is_forward) noexcept nogil:
    """Between the part's `coef` and its scores, or the residuals."""
    cdef fs_matrix coef = some_rows(own.coef, 0, batch.count), dense = units.store.dense, x, panel
    cdef fs_selection chosen = fs_selection(&batch.places[0], 0, batch.count)
    if batch.is_sparse and is_forward:
        kernels(coef.type).sparse_scatter(&units.store.sparse, &chosen, &coef, 1, &own.by_row)
    elif batch.is_sparse:
        kernels(coef.type).sparse_gather(&units.store.sparse, &chosen, &own.by_row, &coef)
    cdef bint is_run = True
    cdef Py_ssize_t first = 0, rows, i
    for i in range(batch.count):
        is_run = is_run and batch.places[i] == batch.places[0] + i
    while first < dense.cols and not batch.is_sparse:
        rows = min(own.panel.cols, dense.cols - first)
        x = some_cols(dense, first, rows)
        if is_run:
            panel = some_rows(x, batch.places[0], batch.count)
        else:
            panel = some_cols(some_rows(own.panel, 0, batch.count), 0, rows)
            kernels(x.type).load(&x, &chosen, NULL, NULL, &panel)
        if is_forward:
            multiply(transposed(coef), panel, some_cols(own.scores, first, rows), scaled(1, 1),
                     NULL)
        else:
            multiply(panel, transposed(some_cols(units.residuals, first, rows)), coef,
                     scaled(1, first > 0), NULL)
        first += rows


cdef void multiply_blocks(const Units *units, const Part *own, bint is_sparse,
                          bint is_forward) noexcept nogil:
    cdef Batch batch
    cdef Py_ssize_t unit = own.first, width = units.width, i, k
    batch.is_sparse = is_sparse
    while next_batch(units, &unit, own.stop, is_forward, &batch):
        for i in range(batch.count if is_forward else 0):
            for k in range(width):
                put(own.coef, i, k, units.values[batch.units[i] * width + k])
        multiply_batch(units, own, &batch, is_forward)
        for i in range(0 if is_forward else batch.count):
            if units.only_sizes and own.coef.type == FS_FLOAT32:
                units.values[batch.units[i]] = size_of(<float *>address(own.coef, i, 0), width,
                                                       units.is_grouped)
            elif units.only_sizes:
                units.values[batch.units[i]] = size_of(<double *>address(own.coef, i, 0), width,
                                                       units.is_grouped)
            for k in range(0 if units.only_sizes else width):
                units.values[batch.units[i] * width + k] = get(own.coef, i, k)


cdef void forward_part(void *context, int part, int _parts) noexcept nogil:
    cdef Units *units = <Units *>context
    cdef Part *own = &units.parts[part]
    cdef Py_ssize_t unit
    if own.by_row.data:
        clear(own.by_row)
        multiply_blocks(units, own, True, True)
        copy(transposed(own.by_row), own.scores)
    else:
        clear(own.scores)
    if units.width > 1:
        multiply_blocks(units, own, False, True)
        return
    for unit in range(own.first, own.stop):
        add_unit(units, unit, units.values + unit, own.scores)


cdef void backward_part(void *context, int part, int _parts) noexcept nogil:
    cdef Units *units = <Units *>context
    cdef Part *own = &units.parts[part]
    cdef Py_ssize_t unit
    if own.by_row.data:
        copy(transposed(units.residuals), own.by_row)
        multiply_blocks(units, own, True, False)
    if units.width > 1:
        multiply_blocks(units, own, False, False)
        return
    for unit in range(own.first, own.stop):
        units.values[unit] = dot_row(units.store, units.inputs[unit], units.residuals,
                                     units.classes[unit])


cdef void forward(Units *units, const double *coef) noexcept nogil:
    """Leaves each part with its share of the scores."""
    units.values = <double *>coef
    run_parts(units, forward_part, units)


cdef fs_matrix collect(const Units *units, fs_selection rows) noexcept nogil:
    """Adds up these rows' scores in those of the first part, and returns them."""
    cdef fs_matrix total = some_cols(units.parts[0].scores, rows.first, rows.count)
    cdef Py_ssize_t part, k
    for part in range(1, units.part_count):
        for k in range(total.rows):
            kernels(total.type).axpy(1, address(units.parts[part].scores, k, rows.first),
                                     address(total, k, 0), total.cols)
    return total


cdef void collect_part(void *context, int part, int parts) noexcept nogil:
    cdef Units *units = <Units *>context
    cdef fs_selection mine = share_of(row_range(0, units.out.cols), part, parts)
    copy(collect(units, mine), some_cols(units.out, mine.first, mine.count))


cdef void backward(Units *units, fs_matrix residuals, double *gradient) noexcept nogil:
    units.residuals, units.values = residuals, gradient
    run_parts(units, backward_part, units)


cdef class Products:
    """With the coefficient of each of `classes` in its input or, for None, with all of them."""

    def __cinit__(self, ColumnStore store not None, inputs, classes, Py_ssize_t outputs, n_threads):
        cdef Units *units = &self.units
        cdef Py_ssize_t rows = store.store.dense.cols, unit
        cdef fs_type type = store.store.dense.type
        units.store, units.count, units.outputs = &store.store, len(inputs), outputs
        units.width = outputs if classes is None else 1
        classes = np.zeros(units.count, np.intp) if classes is None else classes
        self.keep, self.arena = (store, inputs, classes), Arena()
        units.inputs = <Py_ssize_t *>vector(inputs, np.intp, units.count)
        units.classes = <Py_ssize_t *>vector(classes, np.intp, units.count)
        cdef bint has_sparse = False
        for unit in range(units.count):
            if (<size_t>units.inputs[unit] >= <size_t>store.store.inputs
                    or <size_t>units.classes[unit] >= <size_t>outputs):
                raise IndexError("There is no such coefficient.")
            has_sparse = has_sparse or store.store.places[units.inputs[unit]] < 0
        ends = store.cycles.take(inputs).cumsum()
        cdef double total = ends[units.count - 1] if units.count else 0
        units.cycles = total * (1 + (units.width - 1) / 4.0)
        # Each part sums scores of its own, which a few columns would not repay.
        units.part_count = min(parts_for_call(units.cycles / 4, n_threads),
                               1 + <int>min(units.cycles / (rows * outputs + 1), 1e3))
        self.arena.is_shared = units.part_count > 1
        units.parts = <Part *>self.arena.take(units.part_count * sizeof(Part))
        cdef Part *own
        cdef int part
        for part in range(units.part_count):
            own = &units.parts[part]
            own.first = units.parts[part - 1].stop if part else 0
            own.stop = (units.count if part + 1 == units.part_count
                        else ends.searchsorted(total * (part + 1) / units.part_count))
            own.scores = self.arena.padded(outputs, rows, type)
            if units.width > 1:
                own.coef = self.arena.compact(BATCH, outputs, type)
                own.panel = self.arena.padded(BATCH, min(rows, PANEL_BYTES // real_size(type)),
                                              type)
            if units.width > 1 and has_sparse:
                own.by_row = self.arena.compact(rows, outputs, type)

    def scores(self, coef, out):
        """`coef` has a row for each unit, and `out` one for each output."""
        cdef Units *units = &self.units
        cdef double *given = <double *>vector(coef, np.float64, units.count * units.width)
        cdef fs_matrix result = view(out)
        vector(out, np.float64, units.outputs * units.store.dense.cols)
        if result.rows != units.outputs:
            raise ValueError("Expected a row for each output.")
        with nogil:
            forward(units, given)
            units.out = result
            run_parts(units, collect_part, units)

    def largest_slopes(self, residuals, bint is_grouped):
        """The length of each row of the gradient, or its largest size. It is never held whole."""
        self.units.only_sizes, self.units.is_grouped = True, is_grouped
        try:
            return np.abs(self.gradient(residuals)[:, 0])
        finally:
            self.units.only_sizes = False

    def gradient(self, residuals):
        """`residuals` has a row for each output."""
        cdef Units *units = &self.units
        cdef fs_matrix given = view(residuals)
        vector(residuals, self.keep[0].dtype, units.outputs * units.store.dense.cols)
        if given.rows != units.outputs:
            raise ValueError("Expected a row for each output.")
        gradient = np.empty((units.count, 1 if units.only_sizes else units.width))
        cdef double *out = <double *>view(gradient).data
        with nogil:
            backward(units, given, out)
        return gradient
