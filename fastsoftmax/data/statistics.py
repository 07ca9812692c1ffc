"""Statistics of X's columns."""

from dataclasses import dataclass

import numpy as np

from .._arrays import FLOAT64, Array, Matrix, is_sparse, require_finite
from .._kernels.data.columns import centres, moments_of
from .._kernels.data.moments import column_sums
from .._kernels.data.rows import Rows

_SMALLEST_ALLOWANCE, _LARGEST_ALLOWANCE = 64 << 20, 1 << 30  # bytes
_CANCELLING = 1e4  # a squared mean over its variance, past which sparse sums are taken again
_DROWNING = 1e5  # a variance over the penalty


@dataclass
class ColumnStatistics:
    weight: float
    mean: Array
    variance: Array
    low: Array
    high: Array

    def squares(self, centred: bool) -> Array:
        """Each column's mean square, about its mean or about zero."""
        return self.variance if centred else self.variance + self.mean**2

    def at(self, features: Array | slice) -> "ColumnStatistics":
        values = self.mean, self.variance, self.low, self.high
        return ColumnStatistics(self.weight, *[part[features] for part in values])

    def feel(self, l2: float) -> bool:
        """Whether this penalty matters to most of the columns that vary."""
        drowned = np.count_nonzero(self.variance > _DROWNING * l2)
        return bool(2 * drowned < np.count_nonzero(self.variance))

    def centre(self) -> Array:
        return centres(self)

    def sparse_centre(self) -> Array:
        """Only a column that is mostly filled can have a mean above its deviation, so centring
        just those at most doubles the stored values."""
        return np.where(self.mean**2 > self.variance, self.mean, 0)

    def __add__(self, other: "ColumnStatistics") -> "ColumnStatistics":
        """The statistics of both sets of rows together."""
        weight = self.weight + other.weight
        share, apart = other.weight / weight, other.mean - self.mean
        return ColumnStatistics(
            weight,
            self.mean + share * apart,
            (1 - share) * (self.variance + share * apart**2) + share * other.variance,
            np.minimum(self.low, other.low),
            np.maximum(self.high, other.high),
        )


@dataclass
class Summary:
    """What a solver may know of a dataset before it reads it."""

    rows: int
    stored: int  # values
    is_sparse: bool
    dtype: np.dtype  # the least that holds X exactly
    columns: ColumnStatistics
    class_totals: Array
    has_soft_labels: bool
    has_offset: bool
    # Where X is not in memory: the bytes that a sample, and a preconditioner, may each take.
    budget: float = np.inf
    sample_row_bytes: float = 0  # of X, where a sample is a copy

    def allowance(self, size: int) -> float:
        """The bytes that a preconditioner may take, with values of this size."""
        wanted = max(_SMALLEST_ALLOWANCE, self.stored * size / 2)
        return min(wanted, _LARGEST_ALLOWANCE, self.budget)

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.rows + other.rows,
            self.stored + other.stored,
            self.is_sparse or other.is_sparse,
            np.promote_types(self.dtype, other.dtype),
            self.columns + other.columns,
            self.class_totals + other.class_totals,
            self.has_soft_labels,
            self.has_offset,
        )


def column_statistics(
    X: Matrix, weights: Array | None, index: Array | None, n_threads: int | None
) -> ColumnStatistics:
    """Weighted statistics of the rows in `index`, or of all. Raises if those are not finite."""
    count = X.shape[0] if index is None else len(index)
    weight = count if weights is None else (weights if index is None else weights[index]).sum()
    # Measured from one of the rows, a large offset costs no digits and a constant is exact.
    origin = None if is_sparse(X) else X[0 if index is None else index[0]].astype(FLOAT64)
    sums = column_sums(Rows(X, FLOAT64, origin), weights, index, n_threads)
    if (moments := moments_of(sums, origin, weight)) is None:
        require_finite(X, "X")
        column = np.isfinite(sums[1]).argmin()
        raise ValueError(f"X has values too large to square in column {column}; rescale it.")
    mean, variance, low, high = moments
    columns = ColumnStatistics(weight, mean, variance, low, high)
    if is_sparse(X) and (far := np.flatnonzero(mean * mean > _CANCELLING * variance)).size:
        # Only nearly full columns lie that far from zero, so as dense ones they take no more room.
        again = column_statistics(X[:, far].toarray(), weights, index, n_threads)
        for name in ("mean", "variance", "low", "high"):
            getattr(columns, name)[far] = getattr(again, name)
    return columns
