"""Passes of a linear model over rows: its loss and gradient, and its loss along a line."""

cimport numpy as cnp

from .csrc cimport FS_FLOAT32, FS_FLOAT64, FS_SOFTMAX, fs_ahead, fs_matrix, fs_selection, fs_type
from .loss cimport Scoring, Targets, Truth, loss_and_residual, new_scoring
from .matrix cimport (
    address, as_stored, has_contiguous_rows, matrix, merge_rows, row_range, share_of, some_cols,
    some_rows, within,
)
from .products cimport product_cycles, stores_by_class
from .rows cimport (
    Block, Rows, Source, accumulate_outer, block_height, block_scores, input_buffer,
    read_and_score, upcoming,
)
from .runtime cimport Arena, clear, copy, kernels, parts_for, run, vector, view

import numpy as np

cnp.import_array()

cdef enum:
    # float32 sums move to float64 after about this many rows.
    FLOAT32_RUN = 4096
    MOST_STEPS = 16


cdef struct Part:
    fs_matrix buffer, slopes, gradient, total
    double *wide_row
    Scoring room
    double *losses


cdef struct Job:
    const Source *source
    const Truth *truth
    fs_selection rows
    fs_matrix weights, direction, out
    Py_ssize_t height, step_count
    const double *steps
    double scale
    Part *parts
    int part_count


cdef inline fs_matrix own_columns(const Job *job, fs_matrix scores,
                                  Py_ssize_t count) noexcept nogil:
    """The columns that have weights. With one fewer than classes, the first class scores 0."""
    return some_cols(some_rows(scores, 0, count), scores.cols - job.weights.cols, job.weights.cols)


cdef inline Block score(const Job *job, const Part *own, fs_selection rows,
                        fs_selection later) noexcept nogil:
    return read_and_score(job.source, rows, 0, job.source.cols, own.buffer, job.weights,
                          own_columns(job, own.room.scores, rows.count), False, later)


cdef void add_to(fs_matrix total, double factor, fs_matrix term, double *wide_row) noexcept nogil:
    """total += factor * term, where both lie the same way. A float32 term may be widened."""
    cdef Py_ssize_t i
    total, term = as_stored(total), as_stored(term)
    if term.type == total.type:
        merge_rows(&total, &term)
    for i in range(total.rows):
        if term.type == total.type:
            kernels(total.type).axpy(factor, address(term, i, 0), address(total, i, 0), total.cols)
        else:
            copy(some_rows(term, i, 1), matrix(wide_row, 1, term.cols, 0, 8, FS_FLOAT64))
            kernels(FS_FLOAT64).axpy(factor, wide_row, address(total, i, 0), total.cols)


cdef void gradient_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = share_of(job.rows, part, parts), rows, later
    cdef Py_ssize_t done = 0, pending = 0, features = job.source.cols
    cdef fs_ahead ahead
    cdef Block block
    own.losses[0] = 0
    if own.total.data != own.gradient.data or mine.count == 0:
        clear(own.total)
    while done < mine.count:
        rows = within(mine, done, job.height)
        done += rows.count
        later = within(mine, done, job.height)
        block = score(job, own, rows, share_of(later, 0, 2))
        own.losses[0] += loss_and_residual(job.truth, rows, &own.room, 1)
        ahead = upcoming(job.source, share_of(later, 1, 2), 0, features)
        accumulate_outer(&block, own_columns(job, own.room.residual, rows.count), own.gradient,
                         job.scale, pending > 0, &ahead)
        pending += rows.count
        if own.total.data != own.gradient.data and (pending >= FLOAT32_RUN or later.count == 0):
            add_to(own.total, 1, own.gradient, own.wide_row)
            pending = 0


cdef void collect_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection own = share_of(row_range(0, job.out.rows), part, parts)
    cdef fs_matrix total = some_rows(job.parts[0].total, own.first, own.count)
    cdef int other
    for other in range(1, job.part_count):
        add_to(total, 1, some_rows(job.parts[other].total, own.first, own.count), NULL)
    copy(total, some_rows(job.out, own.first, own.count))


cdef void line_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = share_of(job.rows, part, parts), rows
    cdef Py_ssize_t done = 0, i
    cdef fs_matrix scores, slopes
    cdef Block block
    for i in range(job.step_count):
        own.losses[i] = 0
    while done < mine.count:
        rows = within(mine, done, job.height)
        done += rows.count
        block = score(job, own, rows, within(mine, done, job.height))
        scores = own_columns(job, own.room.scores, rows.count)
        slopes = own_columns(job, own.slopes, rows.count)
        block_scores(&block, job.direction, slopes, False, NULL)
        for i in range(job.step_count):
            add_to(scores, job.steps[i] - (job.steps[i - 1] if i else 0), slopes, NULL)
            own.losses[i] += loss_and_residual(job.truth, rows, &own.room, 1)


cdef void probability_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef Part *own = &job.parts[part]
    cdef fs_selection mine = share_of(job.rows, part, parts), rows
    cdef Py_ssize_t done = 0
    cdef fs_matrix scores, result
    while done < mine.count:
        rows = within(mine, done, job.height)
        done += rows.count
        score(job, own, rows, within(mine, done, job.height))
        scores = some_rows(own.room.scores, 0, rows.count)
        result = some_rows(own.room.residual, 0, rows.count)
        kernels(scores.type).softmax(&scores, &result, FS_SOFTMAX, NULL, NULL)
        copy(result, some_rows(job.out, rows.first - job.rows.first, rows.count))


cdef class LinearPass:
    """Working memory for passes over some rows (`index`, or all), for one thread of Python.

    Weights have a row for each feature and then one for the intercept, if any. They have a column
    for each class or, with two classes, maybe only for the second.
    """

    cdef Job job
    cdef Arena arena
    cdef object keep

    def __cinit__(self, Rows rows not None, Targets targets not None, Py_ssize_t outputs,
                  bint intercept, index=None, n_threads=None):
        cdef Job *job = &self.job
        cdef const Source *source = &rows.source
        cdef Py_ssize_t classes = targets.truth.classes, inputs = source.cols + intercept
        cdef fs_type type = source.type
        if targets.truth.rows != source.rows or not 0 < outputs <= classes <= outputs + 1:
            raise ValueError("The rows, targets and outputs do not fit each other.")
        self.keep, self.arena = (rows, targets, index), Arena.__new__(Arena)
        job.source, job.truth, job.rows = source, &targets.truth, rows.select(index)
        job.height = max(1, min(block_height(source, classes), job.rows.count))

        cdef bint by_class = not source.is_sparse and stores_by_class(inputs, outputs, type)
        cdef double terms = 2 * source.row_entries * outputs * (4 if source.is_sparse else 1)
        cdef double cycles = job.rows.count * (
            product_cycles(terms, type) + source.row_entries / 2 + 2 * classes + 10)
        # Each thread sums a gradient of its own, which a few rows would not repay.
        job.part_count = min(parts_for(cycles, n_threads),
                             1 + <int>min(job.rows.count * source.row_entries / inputs / 4, 1e3))
        self.arena.is_shared = job.part_count > 1
        job.weights = self.new_weights(inputs, outputs, type, by_class)
        job.parts = <Part *>self.arena.take(job.part_count * sizeof(Part))
        cdef Part *own
        cdef int part
        for part in range(job.part_count):
            own = &job.parts[part]
            own.buffer = input_buffer(self.arena, job.height,
                                      0 if source.is_sparse else source.cols, intercept, type)
            own.room = new_scoring(self.arena, job.height, classes, type, by_class)
            own.slopes = self.arena.padded(job.height, classes, type,
                                           not has_contiguous_rows(own.room.scores))
            own.losses = <double *>self.arena.take(8 * MOST_STEPS)
            own.gradient = own.total = self.new_weights(inputs, outputs, type, by_class)
            # A sparse column meets few rows, so its sum is short anyway.
            if type == FS_FLOAT32 and job.rows.count * source.row_entries > FLOAT32_RUN * inputs:
                own.total = self.new_weights(inputs, outputs, FS_FLOAT64, by_class)
                own.wide_row = <double *>self.arena.take(8 * max(inputs, outputs))

    cdef fs_matrix new_weights(self, Py_ssize_t inputs, Py_ssize_t outputs, fs_type type,
                               bint by_class) except *:
        if self.job.source.is_sparse:
            return self.arena.compact(inputs, outputs, type)
        return self.arena.padded(inputs, outputs, type, by_class)

    cdef fs_matrix like_weights(self, array) except *:
        cdef fs_matrix given = view(array)
        if given.rows != self.job.weights.rows or given.cols != self.job.weights.cols:
            raise ValueError(f"Expected weights of shape "
                             f"{(self.job.weights.rows, self.job.weights.cols)}.")
        return given

    cdef double total_loss(self, Py_ssize_t step) noexcept:
        cdef double total = 0
        cdef int part
        for part in range(self.job.part_count):
            total += self.job.parts[part].losses[step]
        return total

    def gradient(self, weights, double scale=1.0):
        """`scale` times the weighted sum of the losses, and its float64 gradient."""
        cdef fs_matrix given = self.like_weights(weights)
        out = np.empty((given.rows, given.cols))
        self.job.out, self.job.scale = view(out), scale
        with nogil:
            copy(given, self.job.weights)
            run(gradient_part, &self.job, self.job.part_count)
            run(collect_part, &self.job,
                self.job.part_count if given.rows * given.cols > 20_000 else 1)
        return scale * self.total_loss(0), out

    def losses_along(self, weights, direction, steps):
        """The weighted sum of the losses at weights + step * direction, for each rising step.

        X is read once: scores are linear in the step.
        """
        cdef fs_matrix given = self.like_weights(weights), towards = self.like_weights(direction)
        if len(steps) > MOST_STEPS:
            raise ValueError("Too many steps for one pass.")
        self.job.step_count = len(steps)
        self.job.steps = <double *>vector(steps, np.float64, len(steps))
        # Outside a gradient's pass, that memory is free.
        self.job.direction = self.job.parts[0].gradient
        with nogil:
            copy(given, self.job.weights)
            copy(towards, self.job.direction)
            run(line_part, &self.job, self.job.part_count)
        return np.array([self.total_loss(step) for step in range(len(steps))])

    def probabilities(self, weights, Py_ssize_t first, Py_ssize_t most):
        """Class probabilities of up to `most` of the rows, from position `first` on."""
        cdef fs_matrix given = self.like_weights(weights)
        cdef Job job = self.job
        job.rows = within(job.rows, max(first, 0), most)
        out = np.empty((job.rows.count, job.truth.classes), self.keep[0].dtype)
        job.out = view(out)
        with nogil:
            copy(given, job.weights)
            run(probability_part, &job, job.part_count)
        return out
