"""All the Python that differs between operating systems: cores, quotas, fork and pipes."""

import ctypes
import errno
import io
import math
import os
import stat
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

# With any of these set, OpenMP may pin the thread that loads it, as scikit-learn's does.
_BINDING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY", "KMP_AFFINITY")
# Where cgroup versions 2 and 1 are mounted, and the files there that give a quota and its period.
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def usable_cores() -> int:
    """How many cores this process may keep busy."""
    if sys.platform == "linux":
        return _linux_cores(frozenset(os.sched_getaffinity(0)))
    if sys.platform == "win32":
        count = _windows_cores()
    else:
        count = _performance_cores() if sys.platform == "darwin" else 0
    return count or os.cpu_count() or 1


def call_around_forks(**handlers: Callable[[], object]) -> None:
    """As `os.register_at_fork`, which Windows lacks."""
    if sys.platform != "win32":
        os.register_at_fork(**handlers)


def set_up_standard_streams() -> None:
    """Make redirected output the same everywhere. Windows would end lines with CR LF, and use a
    code page that lacks most letters; its console takes any text."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            if sys.platform == "win32" and not stream.isatty():
                chosen = os.environ.get("PYTHONIOENCODING")
                stream.reconfigure(encoding=None if chosen else "utf-8", newline="\n")
            # A name that the locale cannot spell must not stop a command.
            stream.reconfigure(errors="backslashreplace")


def is_closed_pipe(error: OSError) -> bool:
    """Whether a write failed because its reader has gone, which Windows calls EINVAL."""
    if sys.platform == "win32" and error.errno == errno.EINVAL:
        return error.filename is None and stat.S_ISFIFO(os.fstat(1).st_mode)
    return isinstance(error, BrokenPipeError)


@cache
def _linux_cores(affinity: frozenset[int]) -> int:
    """A thread that OpenMP has pinned to one of its places stands for a process that has all."""
    places = list(_openmp_places()) if os.environ.keys() & _BINDING_VARIABLES else []
    if affinity in places:
        from .native import add_cores

        affinity = affinity.union(*places)
        add_cores(affinity)
    return int(min(len(affinity), cgroup_quota()))


def _openmp_places() -> Iterator[frozenset[int]]:
    """The sets of cores that each OpenMP library made of the affinity that it found."""
    from threadpoolctl import ThreadpoolController

    for controller in ThreadpoolController().select(user_api="openmp").lib_controllers:
        openmp = controller.dynlib
        for place in range(openmp.omp_get_num_places()):
            cores = (ctypes.c_int * openmp.omp_get_place_num_procs(place))()
            openmp.omp_get_place_proc_ids(place, cores)
            yield frozenset(cores)


def cgroup_quota(root: Path = Path("/")) -> float:
    """The cores allowed by the tightest quota of this process's cgroup and those above it."""
    # A container may see its own group at the top, whatever name it is told.
    groups = {"": "/", "cpu": "/"}
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        groups.update(dict.fromkeys(controllers.split(","), name))
    cores = math.inf
    for controller, files in _QUOTA_FILES.items():
        group = PurePosixPath(groups[controller].lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controller / level
            match " ".join(_read(folder / file) for file in files).split():
                case [quota, period] if quota.isdecimal() and int(quota) and int(period):
                    cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError:
        return ""


@cache
def _system_library(name: str) -> Any:
    return ctypes.CDLL(name)


def _windows_cores() -> int:
    """The cores in the process's affinity mask, or 0 if it spans several groups of 64."""
    allowed, present, this_process = ctypes.c_size_t(), ctypes.c_size_t(), ctypes.c_void_p(-1)
    _system_library("kernel32").GetProcessAffinityMask(
        this_process, ctypes.byref(allowed), ctypes.byref(present)
    )
    return allowed.value.bit_count()


@cache
def _performance_cores() -> int:
    """A Mac's fastest cores, or 0 before macOS 12. Equal parts would wait for the slower ones.

    See "Determining system capabilities" in Apple's documentation of sysctlbyname.
    """
    count = ctypes.c_int()
    size = ctypes.c_size_t(ctypes.sizeof(count))
    _system_library("/usr/lib/libSystem.B.dylib").sysctlbyname(
        b"hw.perflevel0.logicalcpu",
        ctypes.byref(count),
        ctypes.byref(size),
        None,
        ctypes.c_size_t(0),
    )
    return count.value
