"""Readers of .npy, .npz, IDX and svmlight files."""

import io
import math
import os
import re
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from . import limits
from .files import PathLike, format_of, is_gzipped, open_bytes

_IDX_TYPES = {8: "u1", 9: "i1", 11: ">i2", 12: ">i4", 13: ">f4", 14: ">f8"}
# What NumPy's header parser and zipfile raise on damage, besides ValueError.
_DAMAGE = (
    *(SyntaxError, TokenError, TypeError, OverflowError, EOFError, RuntimeError, OSError),
    *(zipfile.BadZipFile, zlib.error, struct.error, UnicodeError),
)


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ValueError(f"the file is damaged ({error})") from None


def _read_values(file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype) -> NDArray:
    """Read the rest of a file. Memory follows the bytes that arrive, not the header's claim."""
    limits.check("the declared rows × features", math.prod(shape), limits.CELLS)
    size = math.prod(shape) * dtype.itemsize
    data = bytearray()
    while len(data) <= size and (piece := file.read(2**22)):
        data += piece
    if len(data) != size:
        amount = "less" if len(data) < size else "more"
        raise ValueError(f"the file is damaged: it holds {amount} than its header's shape {shape}")
    return np.frombuffer(data, dtype)


def _read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    old = npy.read_magic(file) == (1, 0)
    header = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(file)
    if header[2].hasobject:
        raise ValueError(
            "it holds pickled objects, which are never loaded; save it as numbers or .astype(str)"
        )
    return header


def _read_npy(file: IO[bytes]) -> NDArray:
    shape, fortran, dtype = _read_npy_header(file)
    return _read_values(file, shape, dtype).reshape(shape, order="F" if fortran else "C")


def _read_idx(file: IO[bytes]) -> NDArray:
    code, n_axes = struct.unpack(">2xBB", file.read(4))
    shape = struct.unpack(f">{n_axes}I", file.read(4 * n_axes))
    values = _read_values(file, shape, np.dtype(_IDX_TYPES[code]))
    return values.astype(values.dtype.newbyteorder("="), copy=False).reshape(shape)


def read_array(path: PathLike) -> NDArray:
    """Read an IDX or .npy file. An .npy file is mapped, unless it is gzipped."""
    kind = format_of(path)
    if kind not in ("idx", "npy"):
        raise ValueError("this is neither an IDX nor an .npy file")
    with open_bytes(path) as file, _reporting_damage():
        if kind == "idx":
            return _read_idx(file)
        if is_gzipped(path):
            return _read_npy(file)
        shape, _, dtype = _read_npy_header(file)
        if file.tell() + math.prod(shape) * dtype.itemsize != os.path.getsize(path):
            raise ValueError(f"the file is damaged: its size does not fit its shape {shape}")
        return np.load(path, mmap_mode="r")


class Archive:
    """The arrays of an .npz file, each read on request and checked against its checksum."""

    def __init__(self, file: IO[bytes], packed_size: int) -> None:
        with _reporting_damage():
            self._zip = zipfile.ZipFile(file)
        members = self._zip.infolist()
        limits.check_unpacked(sum(member.file_size for member in members), packed_size)
        self.names = [m.filename[:-4] for m in members if m.filename.endswith(".npy")]

    def __getitem__(self, name: str) -> NDArray:
        if name not in self.names:
            raise ValueError(f"it has no array {name!r}, only {', '.join(self.names)}")
        with _reporting_damage(), self._zip.open(f"{name}.npy") as file:
            return _read_npy(file)


@contextmanager
def open_archive(path: PathLike) -> Iterator[Archive]:
    with open_bytes(path) as file:
        seekable = io.BytesIO(file.read()) if is_gzipped(path) else file
        yield Archive(seekable, os.path.getsize(path))


def read_npz(
    path: PathLike, part: str, features: str | None, target: str | None
) -> tuple[Any, NDArray | None, str]:
    """Return the features, any labels, and the names of the arrays that they came from.

    Unnamed arrays are found by their customary names; `part` is "train" or "test".
    """
    with open_archive(path) as archive:
        if not archive.names:
            raise ValueError("this zip file holds no arrays. Unpack it, or save a workbook as CSV")
        if {"indptr", "indices", "data", "format", "shape"} <= set(archive.names):
            return _read_sparse(archive), None, "a sparse matrix"
        features = features or _customary_features(archive.names, part)
        target = target or _customary_labels(archive.names, features)
        if target is None:
            return archive[features], None, features
        return archive[features], archive[target], f"{features} and {target}"


_FEATURES = "x|data|features|images|embeddings|arr_0"


def _customary_features(names: list[str], part: str) -> str:
    for pattern in (f"({_FEATURES})_?{part}|{part}_?({_FEATURES})", _FEATURES):
        found = [name for name in names if re.fullmatch(pattern, name, re.I)]
        if len(found) == 1:
            return found[0]
    if len(names) > 1:
        raise ValueError(f"name the features with --array, out of {', '.join(names)}")
    return names[0]


def _customary_labels(names: list[str], features: str) -> str | None:
    words = ("y", "labels", "label", "target", "targets", "arr_1")
    wanted = {re.sub(_FEATURES, word, features.lower(), count=1) for word in words}
    found = [name for name in names if name.lower() in wanted and name != features]
    return found[0] if len(found) == 1 else None


def _read_sparse(archive: Archive) -> Any:
    from scipy import sparse

    kind = {b"csr": sparse.csr_matrix, b"csc": sparse.csc_matrix}.get(archive["format"].tobytes())
    if kind is None:
        raise ValueError("save the sparse matrix as CSR or CSC")
    shape = tuple(archive["shape"])
    limits.check("the sparse matrix's longest side", max(shape), limits.FEATURE_INDEX)
    matrix = kind((archive["data"], archive["indices"], archive["indptr"]), shape=shape)
    matrix.check_format(full_check=True)
    return matrix.tocsr()


def read_svmlight(path: PathLike) -> tuple[Any, NDArray]:
    """Return a CSR matrix whose column i holds index i, and the labels as they were typed."""
    from sklearn.datasets import load_svmlight_file

    with open_bytes(path) as file:
        data = file.read().removeprefix(b"\xef\xbb\xbf")
    try:
        X, values = load_svmlight_file(io.BytesIO(data), zero_based=True)
    except OverflowError:
        raise ValueError(f"a feature index is over the limit of {limits.FEATURE_INDEX:,}") from None
    except ValueError as error:
        raise ValueError(f"this is not valid svmlight data: {error}") from None
    limits.check("the highest feature index", X.shape[1] - 1, limits.FEATURE_INDEX)
    if not np.isfinite(values).all():
        raise ValueError(f"row {np.isfinite(values).argmin() + 1} has no finite label")
    # Labels are numbers here, so +1 and 1 are one class, under its first spelling.
    typed = re.findall(rb"(?m)^[^\S\n]*([^\s#]+)", data)
    _, first, codes = np.unique(values, return_index=True, return_inverse=True)
    return X, np.array([typed[row].decode() for row in first])[codes]


def as_features(X: Any) -> Any:
    """Check that an array holds rows of numbers, and flatten images."""
    if X.dtype.kind not in "biuf":
        raise ValueError(f"the features must be numbers, not {X.dtype}")
    if X.ndim < 2 or 0 in X.shape:
        raise ValueError(f"the features must be rows × columns, not of shape {X.shape}")
    return X if X.ndim == 2 else X.reshape(len(X), -1)
