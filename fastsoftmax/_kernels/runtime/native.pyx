"""The one module that links csrc/: instruction sets, the thread team, and memory for kernels."""

cimport numpy as cnp
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from libc.math cimport sqrt
from libc.string cimport memset

from .csrc cimport (
    FS_BFLOAT16, FS_BIG_ENDIAN, FS_BOOL, FS_FLOAT16, FS_FLOAT32, FS_FLOAT64, FS_INT8, FS_INT16,
    FS_INT32, FS_INT64, FS_MAX_PARTS, FS_UINT8, FS_UINT16, FS_UINT32, FS_UINT64, fs_isa, fs_kernels,
    fs_matrix, fs_run, fs_run_brief, fs_selection, fs_supported_isa, fs_task, fs_type,
)
from .matrix cimport (
    CACHE_LINE, address, as_stored, has_contiguous_rows, matrix, merge_rows, real_size, row_range,
    transposed,
)

import os
from time import monotonic

import numpy as np

from .threads import thread_count

cnp.import_array()

cdef const fs_isa *active = fs_supported_isa(0)
# Waking a worker costs the caller about this many cycles.
cdef double WAKE_CYCLES = 50_000
# Sharing a job with a worker that is awake costs about this many.
cdef double SHARE_CYCLES = 3_000
cdef double default_threads = 1, default_expires = 0
cdef Py_ssize_t LONGEST_GAP = 256 * 1024
# From this size on, NumPy asks the system for huge pages, which are far cheaper to fault in and to
# read at random.
cdef Py_ssize_t HUGE_BLOCK = 4 * 1024 * 1024


def supported_isas():
    """Names of the instruction sets that this machine runs, best first."""
    names = []
    while fs_supported_isa(len(names)) != NULL:
        names.append(fs_supported_isa(len(names)).name.decode())
    return names


def use_isa(str name):
    global active
    names = supported_isas()
    if name.lower() not in names:
        raise ValueError(f"FASTSOFTMAX_ISA is {name!r}, but this machine runs only {names}.")
    active = fs_supported_isa(names.index(name.lower()))


def runtime_info():
    """The instruction set in use ("isa") and the default number of threads ("threads")."""
    return {"isa": active.name.decode(), "threads": thread_count(None)}


def is_readable(cnp.ndarray array not None):
    """Whether the kernels read this array as it lies."""
    return type_of(array.descr) >= 0 and cnp.PyArray_ISALIGNED(array)


cdef extern from "team.h":
    enum:
        FS_MAX_CORES

    ctypedef void (*fs_thread_limit)(int threads) noexcept nogil
    void fs_add_core(int core)
    void fs_limit_workers(fs_thread_limit limit)


def add_cores(cores):
    """Lets the workers run on these cores, whichever thread started them."""
    for core in cores:
        if 0 <= core < FS_MAX_CORES:
            fs_add_core(core)


def limit_workers(size_t function):
    """Has each worker pass 1 to the C function at this address, which sets a library's threads."""
    fs_limit_workers(<fs_thread_limit>function)


if os.environ.get("FASTSOFTMAX_ISA"):
    use_isa(os.environ["FASTSOFTMAX_ISA"])


cdef const fs_kernels *kernels(fs_type type) noexcept nogil:
    return active.kernels[<int>type]


cdef void run(fs_task task, void *context, int parts) noexcept nogil:
    fs_run(task, context, parts)


cdef int parts_for(double cycles, object n_threads) except -1:
    """How many threads a job of about this length is worth."""
    if cycles < 4 * WAKE_CYCLES:
        return 1
    cdef double allowed = thread_count(n_threads)
    return <int>min(allowed, sqrt(cycles / WAKE_CYCLES), <double>FS_MAX_PARTS)


cdef int parts_for_call(double cycles, object n_threads) except -1:
    """parts_for a job that users may call for in a tight loop, which keeps the workers awake."""
    global default_threads, default_expires
    if cycles < 4 * SHARE_CYCLES:
        return 1
    # Asking the system takes as long as a short job.
    if n_threads is None and (cycles > 40 * WAKE_CYCLES or monotonic() > default_expires):
        default_threads, default_expires = thread_count(None), monotonic() + 0.01
    cdef double allowed = default_threads if n_threads is None else thread_count(n_threads)
    return <int>min(allowed, max(2.0, sqrt(cycles / WAKE_CYCLES)), <double>FS_MAX_PARTS)


cdef void run_call(fs_task task, void *context, int parts, double cycles) noexcept nogil:
    if cycles < 4 * WAKE_CYCLES:
        fs_run_brief(task, context, parts)
    else:
        fs_run(task, context, parts)


# The types that the kernels know, by NumPy's names. ml_dtypes supplies bfloat16.
cdef dict TYPES = {
    "float16": FS_FLOAT16, "bfloat16": FS_BFLOAT16, "float32": FS_FLOAT32, "float64": FS_FLOAT64,
    "int8": FS_INT8, "int16": FS_INT16, "int32": FS_INT32, "int64": FS_INT64,
    "uint8": FS_UINT8, "uint16": FS_UINT16, "uint32": FS_UINT32, "uint64": FS_UINT64,
    "bool": FS_BOOL,
}
# A dtype's name is slow to make, so NumPy's own types go by their numbers.
cdef dict BUILT_IN_TYPES = {
    dtype.num: TYPES[dtype.name] for dtype in map(np.dtype, np.typecodes["All"])
    if dtype.name in TYPES
}


cdef int type_of(cnp.dtype dtype) noexcept:
    """The fs_type of a dtype, or -1."""
    cdef int type
    if not cnp.PyTypeNum_ISUSERDEF(dtype.type_num):
        type = BUILT_IN_TYPES.get(dtype.type_num, -1)
    else:
        type = TYPES.get((<object>dtype).type.__name__, -1)
    if type < 0 or cnp.PyArray_IsNativeByteOrder(dtype.byteorder) or dtype.itemsize == 1:
        return type
    return type + FS_BIG_ENDIAN


cdef fs_type real_type(object dtype) except *:
    cdef int type = type_of(<cnp.dtype?>dtype)
    if type != FS_FLOAT32 and type != FS_FLOAT64:
        raise TypeError(f"Kernels compute in float32 or float64, not {dtype}.")
    return <fs_type>type


cdef fs_matrix view(cnp.ndarray array) except *:
    """A matrix as it lies, or a vector as one row."""
    if array is None or not 1 <= array.ndim <= 2:
        raise ValueError("Expected an array of one or two dimensions.")
    cdef int type = type_of(array.descr), last = array.ndim - 1
    if type < 0 or not cnp.PyArray_ISALIGNED(array):
        raise TypeError(f"Kernels cannot read an unaligned array, or one of {array.dtype}.")
    cdef Py_ssize_t cols = array.shape[last], size = array.descr.itemsize
    # NumPy leaves the stride of an axis of length one arbitrary.
    cdef Py_ssize_t col_step = array.strides[last] if cols > 1 else size
    cdef Py_ssize_t rows = array.shape[0] if last else 1
    return matrix(array.data, rows, cols, array.strides[0] if rows > 1 else cols * size, col_step,
                  <fs_type>type)


cdef void *vector(object array, object dtype, Py_ssize_t length) except? NULL:
    """The data of a contiguous array that holds just that, or NULL for None."""
    if array is None:
        return NULL
    cdef cnp.ndarray checked = <cnp.ndarray?>array
    if not (checked.descr == dtype and cnp.PyArray_SIZE(checked) == length
            and cnp.PyArray_ISCARRAY_RO(checked)):
        raise ValueError(f"Expected {length} contiguous values of {dtype}.")
    return checked.data


cdef double *doubles(object array, Py_ssize_t length) except NULL:
    """As `vector`, for float64 that must be given."""
    if array is None:
        raise ValueError(f"Expected {length} contiguous values of float64.")
    return <double *>vector(array, cnp.PyArray_DescrFromType(cnp.NPY_FLOAT64), length)


cdef fs_matrix float64_like(object array, fs_matrix model) except *:
    """A contiguous float64 matrix, which must have the model's shape."""
    cdef fs_matrix given = view(array)
    if given.rows != model.rows or given.cols != model.cols:
        raise ValueError(f"Expected a matrix of shape {(model.rows, model.cols)}.")
    vector(array, cnp.PyArray_DescrFromType(cnp.NPY_FLOAT64), model.rows * model.cols)
    return given


cdef void copy(fs_matrix source, fs_matrix out) noexcept nogil:
    """Converts from any type and strides. `out` is contiguous along one axis."""
    if not has_contiguous_rows(out):
        source, out = transposed(source), transposed(out)
    merge_rows(&source, &out)
    cdef fs_selection rows = row_range(0, out.rows)
    kernels(out.type).load(&source, &rows, NULL, NULL, &out)


cdef void clear(fs_matrix m) noexcept nogil:
    cdef Py_ssize_t i
    m = as_stored(m)
    if m.row_step == m.cols * m.col_step:
        memset(m.data, 0, m.rows * m.row_step)
    else:
        for i in range(m.rows):
            memset(address(m, i, 0), 0, m.cols * m.col_step)


cdef class Arena:
    """Zeroed memory that lives as long as this object. No two blocks share a cache line."""

    cdef void *take(self, Py_ssize_t size, Py_ssize_t gap=0) except NULL:
        cdef void **block
        cdef cnp.ndarray huge
        if size >= HUGE_BLOCK:
            huge = np.zeros(size + 3 * CACHE_LINE + gap, np.uint8)
            self.arrays = huge, self.arrays
            return <void *>((<size_t>huge.data // CACHE_LINE + 1) * CACHE_LINE)
        # Each block begins with the address of the block before it.
        block = <void **>PyMem_RawMalloc(size + 3 * CACHE_LINE + gap)
        if block == NULL:
            raise MemoryError(f"Cannot allocate {size:,} bytes of working memory.")
        memset(block, 0, size + 3 * CACHE_LINE)
        block[0] = self.newest
        self.newest = block
        return <void *>((<size_t>block // CACHE_LINE + 2) * CACHE_LINE)

    cdef fs_matrix padded(self, Py_ssize_t rows, Py_ssize_t cols, fs_type type,
                          bint by_columns=False) except *:
        """A matrix whose rows (or columns) start on cache lines."""
        if by_columns:
            return transposed(self.padded(cols, rows, type))
        cdef Py_ssize_t size = real_size(type), lines = (cols * size + CACHE_LINE - 1) // CACHE_LINE
        # Steps of a large power of two would crowd all rows into a few cache sets.
        if lines % 8 == 0:
            lines += 1
        cdef Py_ssize_t step = lines * CACHE_LINE
        # A core's prefetcher runs on past the last row, and would take lines from another core.
        cdef Py_ssize_t gap = min(4096 + 48 * step, LONGEST_GAP) if self.is_shared else 0
        return matrix(self.take(rows * step, gap), rows, cols, step, size, type)

    cdef fs_matrix compact(self, Py_ssize_t rows, Py_ssize_t cols, fs_type type) except *:
        """A matrix without padding, which would multiply the size of a tall, thin one."""
        cdef Py_ssize_t size = real_size(type)
        return matrix(self.take(rows * cols * size), rows, cols, cols * size, size, type)

    def __dealloc__(self):
        cdef void *block
        while self.newest != NULL:
            block = self.newest
            self.newest = (<void **>block)[0]
            PyMem_RawFree(block)
