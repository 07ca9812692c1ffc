"""Checks of arrays and numbers that need no scikit-learn. Each error names its argument."""

import math
import mmap
from collections.abc import Collection, Sequence
from functools import cache
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._kernels.runtime.native import is_readable

Array: TypeAlias = NDArray[Any]
Matrix: TypeAlias = Any  # a two-dimensional array, or a SciPy CSR matrix

FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_LONGEST_FLOAT32_SUM = 512
_SCAN_ELEMENTS = 1 << 18
# Rounded or half-precision probabilities miss a sum of 1 by up to about this much.
_PROBABILITY_SLACK = 0.02


class RowError(ValueError):
    """Bad input in one row. Whoever checked only a part of the rows can number it anew."""

    def __init__(self, before: str, row: Any, after: str) -> None:
        self.before, self.row, self.after = before, int(row), after
        super().__init__(f"{before} {row}{after}")

    def __reduce__(self) -> Any:
        return RowError, (self.before, self.row, self.after)


@cache
def compute_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """float32 where it holds every value of the type exactly, or else float64."""
    return FLOAT32 if np.can_cast(dtype, FLOAT32) else FLOAT64


def _error_at(place: Any, what: str, advice: str, columns: Sequence[Any] | None = None) -> RowError:
    column = ""
    if len(place) == 2:
        column = f", column {place[1] if columns is None else repr(columns[place[1]])}"
    return RowError(f"{what} in row", place[0], f"{column}. {advice}".rstrip())


def sums_in_float32(is_sparse: bool, rows: int) -> bool:
    """Dense rows are summed in blocks, but sparse ones add to a gradient one by one, and a long
    float32 sum would lose digits."""
    return not is_sparse or rows <= _LONGEST_FLOAT32_SUM


def unmasked(values: Any, name: str) -> Any:
    """Return `values`, unless any is masked: a conversion would expose what the mask hides."""
    # Only subclasses are looked into, since numpy.ma is slow to import.
    if type(values) is np.ndarray or not isinstance(values, np.ndarray):
        return values
    if np.ma.is_masked(values):
        mask = np.atleast_1d(np.ma.getmask(values))
        place = np.unravel_index(mask.argmax(), mask.shape)
        raise _error_at(place, f"{name} contains a masked value", "Fill it in or leave it out.")
    return values


def as_array(values: Any) -> Array:
    """np.asarray, for tensors too: those that need a gradient, and those of types NumPy lacks."""
    if type(values) is np.ndarray:
        return values
    if not hasattr(values, "requires_grad") or not hasattr(values, "detach"):
        return np.asarray(values)
    import torch

    tensor = values.detach()
    if tensor.dtype == torch.bfloat16 and find_spec("ml_dtypes"):
        from ml_dtypes import bfloat16

        return tensor.view(torch.int16).numpy().view(bfloat16)
    is_foreign = tensor.is_floating_point() and tensor.itemsize < 4 and tensor.dtype != torch.half
    return (tensor.float() if is_foreign else tensor).numpy()


def readable_array(values: Any, name: str) -> Array:
    """An array of real numbers that the kernels can read, copied only if they could not."""
    unmasked(values, name)
    try:
        array = as_array(values)
        if is_readable(array):
            return array
        # ml_dtypes' small floats and integers have no kind of their own, but can be cast.
        if array.dtype.kind in "fO" or np.can_cast(array.dtype, FLOAT64):
            return array.astype(compute_dtype(array.dtype))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} must hold only numbers: {error}") from error
    complex_data = "Complex data not supported: " * (array.dtype.kind == "c")
    raise ValueError(f"{complex_data}{name} must hold real numbers, not {array.dtype}.")


def real_array(values: Any, name: str) -> Array:
    """A `readable_array` of one of NumPy's own types, in this machine's byte order."""
    array = readable_array(values, name)
    if array.dtype.kind == "V":
        return array.astype(FLOAT32)
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def is_sparse(X: Any) -> bool:
    return hasattr(X, "tocsr")


def is_dask(values: Any) -> bool:
    return type(values).__module__.startswith("dask")


def is_mapped(X: Any) -> bool:
    while X is not None and not isinstance(X, mmap.mmap):
        X = getattr(X, "base", None)
    return X is not None


def require_finite(
    values: Matrix, name: str, columns: Sequence[Any] | None = None, advice_on_nan: str = ""
) -> None:
    """Raise for the first NaN or infinity, with little memory whatever the size."""
    sparse = is_sparse(values)
    stored = values.data[: values.indptr[-1]] if sparse else values
    if stored.dtype.kind not in "fV" or stored.size == 0:
        return
    # A table lies by columns, and is read far faster in that order.
    if stored.flags.f_contiguous and _first_not_finite(stored.T) is None:
        return
    if (place := _first_not_finite(stored)) is None:
        return
    value = stored[tuple(place)]
    if sparse:
        row = np.searchsorted(values.indptr, place[0], side="right") - 1
        place = np.array([row, values.indices[place[0]]])
    what, advice = ("NaN", advice_on_nan) if np.isnan(value) else ("infinity", "")
    raise _error_at(place, f"{name} contains {what}", advice, columns)


def _first_not_finite(values: Array) -> Array | None:
    step = max(1, _SCAN_ELEMENTS * len(values) // values.size)
    for start in range(0, len(values), step):
        if not (finite := np.isfinite(values[start : start + step])).all():
            row, *rest = np.unravel_index(finite.argmin(), finite.shape)
            return np.array([start + row, *rest])
    return None


def require_length(values: Any, rows: int, name: str) -> None:
    if len(values) != rows:
        raise ValueError(
            f"X and {name} have inconsistent numbers of samples: {rows} and {len(values)} rows."
        )


def row_weights(sample_weight: Any, rows: int, name: str = "sample_weight") -> Array | None:
    """Contiguous float64 weights: finite, not negative and not all zero."""
    if sample_weight is None:
        return None
    weights = real_array(sample_weight, name)
    if weights.ndim > 1:
        raise ValueError(f"{name} must have one value for each row; got shape {weights.shape}.")
    weights = np.full(rows, weights) if weights.ndim == 0 else weights
    weights = np.ascontiguousarray(weights, FLOAT64)
    require_length(weights, rows, name)
    require_finite(weights, name)
    if weights.min() < 0:
        raise RowError(f"{name} is negative in row", (weights < 0).argmax(), ".")
    if not weights.any():
        raise ValueError(f"{name} is zero for every row; at least one weight must be positive.")
    return weights


def probability_rows(y: Any, name: str = "y") -> Array:
    """Contiguous float64 rows that sum to 1 but for rounding. y itself is never changed."""
    given = real_array(y, name)
    rows = np.asarray(given, FLOAT64, order="C")
    totals = np.einsum("ij->i", rows)  # sum(axis=1) is slow on short rows
    errors = np.abs(totals - 1)
    sound = errors <= _PROBABILITY_SLACK
    if not sound.all() or rows.min(initial=0) < 0:
        require_finite(rows, name)
        faulty = ~sound | (rows.min(axis=1) < 0)
        advice = ""
        if rows.min() >= 0:
            advice = (
                f"For counts, pass their shares, {name} / {name}.sum(axis=1, keepdims=True), with "
                f"the totals as weights: sample_weight={name}.sum(axis=1). "
            )
        raise RowError(
            f"{name} has {rows.shape[1]} columns, so its rows must be class probabilities, none "
            "negative and summing to 1. Row",
            faulty.argmax(),
            f" is not. {advice}Multilabel and multi-output targets are not supported.",
        )
    if errors.max(initial=0) < 1e-15:
        return rows
    return np.multiply(rows, 1 / totals[:, None], out=None if rows is given else rows)


def check_number(
    name: str,
    value: Any,
    low: float,
    high: float = math.inf,
    *,
    ends: str = "[)",
    whole: bool = False,
) -> None:
    """Require a number between `low` and `high`, each included or not as `ends` shows."""
    kinds: Any = (int, Integral) if whole else (float, int, Real)
    if not (
        isinstance(value, kinds)
        and (value >= low if ends[0] == "[" else value > low)
        and (value <= high if ends[1] == "]" else value < high)
    ):
        kind = "an integer" if whole else "a number"
        raise ValueError(
            f"{name} must be {kind} in {ends[0]}{low}, {high}{ends[1]}; got {value!r}."
        )


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not isinstance(value, (str, bool, int, np.bool_)) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}; got {value!r}.")


def triangle_of(matrix: Array) -> Array:
    """R of its QR factorisation, so that R'R is its Gram matrix."""
    return np.asarray(np.linalg.qr(matrix, "r"))
