"""Wide dense data in an orthonormal basis of its rows, which an L2 penalty cannot tell apart.

It takes a copy of X, but unlike X X' it keeps the digits of small columns beside huge ones.
"""

import numpy as np
from scipy.linalg import qr

from .._arrays import FLOAT64, Array
from .._kernels.rows import Rows
from .blocks import RowBlock, Summary

_MOST_ROWS = 2500  # beyond, a Cholesky block would not fit its allowance


def suits_rotation(summary: Summary) -> bool:
    return not summary.is_sparse and summary.budget == np.inf and summary.rows <= _MOST_ROWS


class Rotation:
    """`block` has the same rows with as many features. Coefficients have a row for each feature."""

    def __init__(self, block: RowBlock, intercept: bool) -> None:
        self.mean = block.summary().columns.mean * intercept
        centred = Rows(block.X, FLOAT64, self.mean).take(block.index)
        self.basis, triangle = qr(centred.T, overwrite_a=True, mode="economic", check_finite=False)
        self.block = block.only_its_rows(np.ascontiguousarray(triangle.T))

    def forth(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        return self.basis.T @ coef, intercept + self.mean @ coef

    def back(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        coef = self.basis @ coef
        return coef, intercept - self.mean @ coef
