"""A copy of X by columns, each of them dense or sparse as suits it."""

from libc.stdint cimport int32_t

from ..data.rows cimport Rows, Source, read_block
from ..runtime.csrc cimport FS_FLOAT64, fs_matrix, fs_selected, fs_selection
from ..runtime.matrix cimport address, share_of, some_cols, within
from ..runtime.native cimport Arena, parts_for, run, vector, view

import numpy as np

cdef enum:
    TILE_HEIGHT = 32
    TILE_WIDTH = 128
    SPARSE_PRICE = 7  # a sparse value takes as long as this many dense ones


cdef struct Job:
    const Source *source
    fs_selection rows
    const int32_t *inputs  # each feature's input, or -1
    const double *shift    # for each input
    const double *scale
    Store *store           # NULL while the values are only counted
    fs_matrix cursors      # for each part and input: the count, or else where the next value goes
    fs_matrix *tiles


cdef inline void add_sparse(const Job *job, Py_ssize_t *cursor, Py_ssize_t position,
                            double value) noexcept nogil:
    (<double *>job.store.sparse.values)[cursor[0]] = value
    (<int32_t *>job.store.sparse.columns)[cursor[0]] = <int32_t>position
    cursor[0] += 1


cdef void copy_sparse_rows(const Job *job, fs_selection rows, Py_ssize_t *cursors) noexcept nogil:
    cdef const double *values = <const double *>job.source.sparse.values
    cdef const int32_t *features = job.source.sparse.columns
    cdef Py_ssize_t i, row, entry, j
    cdef double *cell
    for i in range(rows.count):
        row = fs_selected(&rows, i)
        for entry in range(job.source.sparse.starts[row], job.source.sparse.starts[row + 1]):
            j = job.inputs[features[entry]]
            if j < 0:
                continue
            if not job.store:
                cursors[j] += 1
            elif cursors[j] >= 0:
                add_sparse(job, cursors + j, rows.first + i, values[entry] * job.scale[j])
            else:
                cell = <double *>address(job.store.dense, job.store.places[j], rows.first + i)
                cell[0] += values[entry] * job.scale[j]


cdef void copy_tile(const Job *job, fs_matrix tile, Py_ssize_t first_feature, Py_ssize_t position,
                    Py_ssize_t *cursors) noexcept nogil:
    cdef Py_ssize_t step = tile.row_step // 8, column, i, j, count
    cdef int32_t filled[TILE_HEIGHT + 1]
    cdef const double *x
    cdef double *out
    cdef double shift, scale
    for column in range(tile.cols):
        j, x = job.inputs[first_feature + column], <double *>tile.data + column
        if j < 0:
            continue
        shift, scale, count = job.shift[j], job.scale[j], 0
        if job.store and cursors[j] < 0:
            out = <double *>address(job.store.dense, job.store.places[j], position)
            for i in range(tile.rows):
                out[i] = (x[i * step] - shift) * scale
            continue
        for i in range(tile.rows):
            filled[count] = <int32_t>i
            count += x[i * step] != 0
        if not job.store:
            cursors[j] += count
        for i in range(count if job.store else 0):
            add_sparse(job, cursors + j, position + filled[i], x[filled[i] * step] * scale)


cdef void copy_part(void *context, int part, int parts) noexcept nogil:
    cdef Job *job = <Job *>context
    cdef fs_selection mine = share_of(job.rows, part, parts), rows
    cdef Py_ssize_t *cursors = <Py_ssize_t *>address(job.cursors, part, 0)
    cdef Py_ssize_t down, across, first, width
    if job.source.is_sparse:
        copy_sparse_rows(job, mine, cursors)
        return
    for down in range((mine.count + TILE_HEIGHT - 1) // TILE_HEIGHT):
        rows = within(mine, down * TILE_HEIGHT, TILE_HEIGHT)
        for across in range((job.source.cols + TILE_WIDTH - 1) // TILE_WIDTH):
            first = across * TILE_WIDTH
            width = min(<Py_ssize_t>TILE_WIDTH, job.source.cols - first)
            copy_tile(job, read_block(job.source, rows, first, width,
                                      some_cols(job.tiles[part], 0, width)).dense,
                      first, rows.first, cursors)


cdef class ColumnStore:
    """Made by `copy_columns`."""

    cdef hold(self, dense, places, values, positions, starts):
        cdef Store *store = &self.store
        self.arrays, self.dtype = (dense, places, values, positions, starts), dense.dtype
        self.dense, self.places = dense, places
        store.inputs, store.dense = len(places), view(dense)
        store.places = <Py_ssize_t *>vector(places, np.intp, store.inputs)
        store.sparse.values = vector(values, self.dtype, len(positions))
        store.sparse.columns = <int32_t *>vector(positions, np.int32, len(values))
        store.sparse.starts = <Py_ssize_t *>vector(starts, np.intp, store.inputs + 1)
        self.counts = np.where(places < 0, np.diff(starts), dense.shape[1])
        self.cycles = 20 + self.counts * np.where(places < 0, 1.5, dense.itemsize / 24)
        return self

    def astype(self, dtype):
        dense, places, values, positions, starts = self.arrays
        if dtype == self.dtype:
            return self
        return ColumnStore().hold(dense.astype(dtype), places, values.astype(dtype), positions,
                                  starts)

    def take(self, inputs):
        """These columns, as the rows of an array."""
        dense, places, values, positions, starts = self.arrays
        taken = np.zeros((len(inputs), dense.shape[1]), self.dtype)
        for out, j in zip(taken, inputs.tolist()):
            if places[j] >= 0:
                out[:] = dense[places[j]]
            else:
                np.add.at(out, positions[starts[j]:starts[j + 1]], values[starts[j]:starts[j + 1]])
        return taken


def copy_columns(X, index, features, shift, scale, n_threads):
    """These features of (X - shift) * scale in float64, from the rows in `index` or from all.

    Unless `shift` is None, a last input holds the intercept's ones.
    """
    cdef Rows rows = Rows(X, np.float64)
    cdef Job job
    cdef Py_ssize_t count = len(features), total = count + (shift is not None)
    inputs = np.full(rows.source.cols, -1, np.int32)
    inputs[features] = np.arange(count)
    shift = np.zeros(count) if shift is None else np.append(shift[features], -1)
    scale = np.append(scale[features], 1.0)[:total]
    job.source, job.rows, job.store = &rows.source, rows.select(index), NULL
    if job.rows.count >= 2**31:
        raise ValueError("The columns have too many rows to copy.")
    job.inputs = <int32_t *>vector(inputs, np.int32, rows.source.cols)
    job.shift = <double *>vector(shift, np.float64, total)
    job.scale = <double *>vector(scale, np.float64, total)
    # Each part keeps a cursor for each input, which a few rows would not repay.
    cdef double values_read = job.rows.count * rows.source.row_entries
    cdef int parts = min(parts_for(3 * values_read, n_threads),
                         1 + <int>min(values_read / (total + 1) / 4, 1e3)), part
    cdef Arena arena = Arena()
    job.tiles = <fs_matrix *>arena.take(parts * sizeof(fs_matrix))
    for part in range(parts):
        job.tiles[part] = arena.padded(TILE_HEIGHT, TILE_WIDTH, FS_FLOAT64)
    cursors = np.zeros((parts, total), np.intp)
    job.cursors = view(cursors)
    with nogil:
        run(copy_part, &job, parts)

    counts = cursors.sum(axis=0)
    is_dense = (shift != 0) | (SPARSE_PRICE * counts > job.rows.count)
    starts = np.zeros(total + 1, np.intp)
    np.cumsum(np.where(is_dense, 0, counts), out=starts[1:])
    cursors[:] = np.where(is_dense, -1, starts[:total] + cursors.cumsum(axis=0) - cursors)
    dense = np.empty((np.count_nonzero(is_dense), job.rows.count))
    # Where no value is read: in the gaps of a sparse X, and in the intercept.
    first_unread = 0 if rows.source.is_sparse else np.count_nonzero(is_dense[:count])
    dense[first_unread:] = (-shift * scale)[is_dense][first_unread:, None]
    places = np.where(is_dense, is_dense.cumsum(dtype=np.intp) - 1, -1)
    cdef ColumnStore copied = ColumnStore().hold(dense, places, np.empty(starts[total]),
                                                 np.empty(starts[total], np.int32), starts)
    job.store = &copied.store
    with nogil:
        run(copy_part, &job, parts)
    return copied
