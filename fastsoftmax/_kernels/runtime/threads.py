"""How many threads to use, and keeping BLAS's own threads out of the team's way."""

import ctypes
import os
import threading
from collections.abc import Callable
from functools import cache
from numbers import Integral
from typing import Any, NamedTuple

from .system import call_around_forks, usable_cores


def thread_count(n_threads: int | None) -> int:
    """Resolve `n_threads`. None and -1 mean all the cores that this process may use."""
    # Asked for any count, since it is also what frees the team from a pinned thread's core.
    cores = usable_cores()
    if n_threads is None or n_threads == -1:
        asked = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
        return min(cores, int(asked) or cores) if asked.isdecimal() else cores
    if not isinstance(n_threads, Integral) or n_threads < 1:
        raise ValueError(f"n_threads must be a positive integer, -1 or None; got {n_threads!r}.")
    return int(n_threads)


class _Limit(NamedTuple):
    """One library's number of threads."""

    get: Callable[[], int]
    set: Callable[[int], Any]


def _native_limit(blas: Any) -> _Limit | None:
    """The C functions behind one of threadpoolctl's controllers. Workers can call them, they cost
    a tenth as much, and they obey any thread: the fit that ends last may be on any."""
    if blas.internal_api == "mkl":
        names = [("MKL_Get_Max_Threads", "MKL_Set_Num_Threads_Local")]
    elif blas.internal_api == "openblas":
        names = [(name, name.replace("_get_", "_set_")) for name in blas.check_symbols]
        if blas.threading_layer == "openmp":
            names.insert(0, ("omp_get_max_threads", "omp_set_num_threads"))
    else:
        return None
    for getter, setter in names:
        if hasattr(blas.dynlib, getter) and hasattr(blas.dynlib, setter):
            return _Limit(getattr(blas.dynlib, getter), getattr(blas.dynlib, setter))
    return None


def _is_process_wide(blas: Any, limit: _Limit) -> bool:
    """Whether this thread sees another's change. That varies with a library's build and version."""
    if getattr(blas, "threading_layer", None) in ("pthreads", "disabled"):
        return True
    count = limit.get()
    other = threading.Thread(target=limit.set, args=[2 if count == 1 else 1])
    other.start()
    other.join()
    if limit.get() == count:
        return False
    limit.set(count)
    return True


@cache
def _blas_limits() -> tuple[list[_Limit], list[_Limit]]:
    """The limits that hold for the whole process, and those that each thread has for itself."""
    from threadpoolctl import ThreadpoolController

    from ..linalg.products import link_blas
    from .native import limit_workers

    link_blas()  # which loads SciPy's BLAS, so that it can be found
    process_wide, per_thread = [], []
    for blas in ThreadpoolController().select(user_api="blas").lib_controllers:
        native = _native_limit(blas)
        limit = native or _Limit(blas.get_num_threads, blas.set_num_threads)
        if _is_process_wide(blas, limit):
            process_wide.append(limit)
        else:
            per_thread.append(limit)
            if native:
                setter: Any = native.set
                limit_workers(ctypes.cast(setter, ctypes.c_void_p).value)
    return process_wide, per_thread


# A count is noted before it changes and forgotten after it is back, so that a fork loses none.
_Counts = list[tuple[_Limit, int]]


def _lower(limits: list[_Limit], counts: _Counts) -> None:
    for limit in limits:
        if (count := limit.get()) != 1:
            counts.append((limit, count))
            limit.set(1)


def _restore(counts: _Counts) -> None:
    for limit, count in reversed(counts):
        limit.set(count)
    counts.clear()


class _SerialBlas:
    """Holds BLAS to one thread for each caller inside, and so for all if its count is shared.

    The team calls BLAS from each of its threads, and two pools that spin against each other
    are far slower than either alone.
    """

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._shared_counts: _Counts = []
        # For each thread inside, its own counts at each of its nested entries.
        self._holders: dict[int, list[_Counts]] = {}
        # OpenBLAS holds a lock while its count changes, and a child would wait on that for ever.
        call_around_forks(
            before=lambda: self._lock.acquire(),
            after_in_parent=lambda: self._lock.release(),
            after_in_child=self._forget_other_threads,
        )

    def __enter__(self) -> None:
        own_counts: _Counts = []
        with self._lock:
            process_wide, per_thread = _blas_limits()
            if not self._holders:
                _lower(process_wide, self._shared_counts)
            self._holders.setdefault(threading.get_ident(), []).append(own_counts)
        _lower(per_thread, own_counts)

    def __exit__(self, *_: object) -> None:
        thread = threading.get_ident()
        with self._lock:
            _restore(self._holders[thread].pop())
            if not self._holders[thread]:
                del self._holders[thread]
            if not self._holders:
                _restore(self._shared_counts)

    def _forget_other_threads(self) -> None:
        self._lock, thread = threading.RLock(), threading.get_ident()
        self._holders = {thread: self._holders[thread]} if thread in self._holders else {}
        if not self._holders:
            _restore(self._shared_counts)


serial_blas = _SerialBlas()
