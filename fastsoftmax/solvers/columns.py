"""Statistics of X's columns, and the change of units that makes them comparable."""

from dataclasses import dataclass

import numpy as np

from .._arrays import FLOAT64, Array, Matrix, is_sparse, require_finite
from .._kernels.moments import column_sums
from .._kernels.rows import Rows

# Past this many deviations from zero, a float32 intercept cannot cancel a column's mean.
FLOAT32_OFFSET = 100.0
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

    def feel(self, l2: float) -> bool:
        """Whether this penalty matters to most of the columns that vary."""
        drowned = np.count_nonzero(self.variance > _DROWNING * l2)
        return bool(2 * drowned < np.count_nonzero(self.variance))

    def centre(self) -> Array:
        """The mean, unless a few far values have dragged it out of the others' range.

        A variance near its greatest possible, (mean - low) (high - mean), shows two clusters. If
        one end is then far nearer than the other, the bulk of the column lies there.
        """
        below, above = self.mean - self.low, self.high - self.mean
        near = np.where(below < above, -below, above)
        is_dragged = (2 * self.variance > below * above) & (16 * near * near < self.variance)
        return self.mean + near * is_dragged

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


def column_statistics(
    X: Matrix, weights: Array | None, index: Array | None, n_threads: int | None
) -> ColumnStatistics:
    """Weighted statistics of the rows in `index`, or of all. Raises if those are not finite."""
    count = X.shape[0] if index is None else len(index)
    weight = count if weights is None else (weights if index is None else weights[index]).sum()
    if is_sparse(X):
        origin = np.zeros(X.shape[1])
        rows = Rows(X, FLOAT64)
    else:
        # Measured from one of the rows, a large offset costs no digits and a constant is exact.
        origin = X[0 if index is None else index[0]].astype(FLOAT64)
        rows = Rows(X, FLOAT64, origin)
    sums = column_sums(rows, weights, index, n_threads)
    if not np.isfinite(sums[1]).all():
        require_finite(X, "X")
        column = np.isfinite(sums[1]).argmin()
        raise ValueError(f"X has values too large to square in column {column}; rescale it.")
    mean = sums[0] / weight
    variance = np.maximum(sums[1] / weight - mean * mean, 0)
    return ColumnStatistics(weight, origin + mean, variance, origin + sums[2], origin + sums[3])


def shifted_sparse(X: Matrix, shift: Array | None) -> Matrix:
    """X - shift, which fills the columns whose shift is not zero."""
    if shift is None or not (centred := np.flatnonzero(shift)).size:
        return X
    from scipy.sparse import csr_array

    count = X.shape[0]
    entries = np.tile(shift[centred], count), np.tile(centred, count)
    return X - csr_array((*entries, np.arange(count + 1) * len(centred)), shape=X.shape)


@dataclass
class Units:
    """Features as (x - shift) * scale. Weights in these units have a row for each feature, and
    then one for the intercept if `shift` is not None."""

    shift: Array | None
    scale: Array

    def weights_of(self, coef: Array, intercept: Array) -> Array:
        """`coef` has a row for each feature."""
        features = len(coef)
        weights = np.empty((features + (self.shift is not None), coef.shape[1]))
        np.divide(coef, self.scale[:, None], out=weights[:features])
        if self.shift is not None:
            weights[features] = intercept + self.shift @ coef
        return weights

    def coefficients_of(self, weights: Array, dtype: np.dtype) -> tuple[Array, Array]:
        """Coefficients and intercepts in the user's units, in `dtype` where that is enough."""
        if self.shift is not None and np.abs(self.shift * self.scale).max() > FLOAT32_OFFSET:
            dtype = FLOAT64
        coef = (weights[: len(self.scale)] * self.scale[:, None]).astype(dtype, copy=False)
        if self.shift is None:
            return coef, np.zeros(weights.shape[1], dtype)
        # The intercept cancels the coefficients as they were rounded.
        return coef, (weights[-1] - self.shift @ coef).astype(dtype, copy=False)
