"""The returned coefficients: their float type, and what their rounding adds to the gap."""

import math

import numpy as np

from ..._arrays import FLOAT32, FLOAT64, Array
from ..._kernels.proximal.norms import row_lengths
from ...data.scaling import SCORE_ERROR
from ...data.statistics import Summary
from .objective import ROUNDING

_UNPROVED_SHARE = 0.1  # of tol, that rounding may cost a fit without a proof


def rounded(
    coef: Array,
    intercept: Array,
    features: Array | slice,
    summary: Summary,
    has_intercept: bool,
    value: float,
    gap: float,
    tol: float,
) -> tuple[Array, Array, float]:
    """In the type of X if the relative `gap` then stays within `tol`, or else in float64.

    Only these `features` have coefficients. A change that costs c to second order can cost at most
    2 sqrt(gap c) to first order, or its opposite would lead below the optimum.
    """
    columns, used = summary.columns.at(features), coef[features]
    lengths, mean = row_lengths(used), columns.mean if has_intercept else 0 * columns.mean
    spread = float(np.sqrt(columns.squares(has_intercept)).dot(lengths))
    reach = float(np.maximum(columns.high - mean, mean - columns.low).dot(lengths))
    cancelled = min(ROUNDING[8] * float(abs(mean).dot(lengths)), SCORE_ERROR)
    level = math.sqrt(intercept.dot(intercept))

    def cost(dtype: np.dtype) -> float:
        """A row's curvature is at most 1/2, and at most twice its loss."""
        unit = ROUNDING[dtype.itemsize]
        typical, worst = (unit * (size + level) + cancelled for size in (spread, reach))
        return min(typical**2 / 4 / (value or 1e-300), 4 * worst**2 if worst < 0.1 else math.inf)

    def total(dtype: np.dtype) -> float:
        return (math.sqrt(gap) + math.sqrt(cost(dtype))) ** 2

    is_harmless = total(FLOAT32) <= tol if gap <= tol else cost(FLOAT32) <= _UNPROVED_SHARE * tol
    if summary.dtype == FLOAT32 and is_harmless and 1e-30 < (lengths.max(initial=0) or 1) < 1e30:
        narrow = np.zeros(coef.shape, FLOAT32)
        narrow[features] = used
        # The intercept cancels the coefficients as they were rounded.
        intercept = intercept + mean @ (used - narrow[features])
        return narrow, intercept.astype(FLOAT32), total(FLOAT32)
    return coef, intercept, total(FLOAT64)
