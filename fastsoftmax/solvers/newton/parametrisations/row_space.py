"""Wide data in an orthonormal basis of its rows, which an L2 penalty cannot tell from the columns.

The optimal coefficients lie in the span of the rows, so X shrinks to a square (Hastie and
Tibshirani, "Efficient quadratic regularization for expression arrays", 2004). Columns without a
penalty, and those that would round the others away, stay as they are.
"""

from collections.abc import Iterator

import numpy as np
from scipy import linalg

from ...._arrays import FLOAT64, Array, is_sparse
from ...._kernels.data.rows import Rows
from ...._kernels.linalg.products import matmul
from ....data.dataset import ArrayDataset
from ....data.scaling import score_of

_PIECE_VALUES = 1 << 20  # of X, that are converted at once
_BANDS, _LEAST_BAND = 8, 96  # of X X', which end at the diagonal; and their rows
_STANDS_OUT = 1e6  # times the typical loudness
# X X' is rounded by this share of the penalty, at a total loudness of 1e7. Past that, QR of a copy.
GRAM_LOUDNESS = 1e7


def own_columns(squares: Array, l2: Array, most: int) -> Array:
    """Those without a penalty, and up to `most` of the loudest."""
    loudness = np.divide(squares, l2, out=np.full(len(l2), np.inf), where=l2 > 0)
    typical = np.median(loudness[squares > 0]) if squares.any() else 0
    loud = np.flatnonzero((loudness > _STANDS_OUT * typical) & (l2 > 0))
    return np.union1d(np.flatnonzero(l2 == 0), loud[np.argsort(-loudness[loud])[:most]])


class RowSpace:
    """`dataset` has the same rows: their coordinates in the basis, and then the own columns.
    `weights` are its L2 factors."""

    def __init__(
        self, given: ArrayDataset, intercept: bool, weights: Array, strength: float, n_threads: int
    ) -> None:
        columns, count = given.summary().columns, given.count
        squares = columns.squares(intercept)
        self.given, self.n_threads, self.mean = given, n_threads, columns.mean * intercept
        self.own = own_columns(squares, weights, count // 4)
        self.scale = np.divide(1, np.sqrt(weights), out=np.zeros(len(weights)), where=weights > 0)
        self.scale[self.own] = 0
        self.basis: Array | None = None
        gram, is_loud = self._gram(), squares @ self.scale**2 > GRAM_LOUDNESS * strength
        # Rows that are far from dependent lose nothing to that rounding, however loud they are.
        least = gram.trace() / GRAM_LOUDNESS if is_loud else -1
        factor, order, rank, _ = linalg.lapack.dpstrf(gram.T, least, overwrite_a=True)
        if is_loud and rank < count - intercept:
            del gram, factor
            centred = np.hstack([piece for _, piece in self._pieces()])
            self.basis, triangle = linalg.qr(centred.T, overwrite_a=True, mode="economic")
            self.square = triangle.T
        else:
            self.order, self.square = order[:rank] - 1, np.zeros((count, max(rank, 1)))
            self.square[order - 1, :rank] = np.tril(factor.T[:, :rank])
        own = self._columns(self.own, None)
        self.dataset = given.compacted(np.ascontiguousarray(np.hstack([self.square, own])))
        self.weights = np.append(np.ones(self.square.shape[1]), weights[self.own])

    def _gram(self) -> Array:
        """The lower triangle of X X'."""
        count = self.given.count
        gram, height = np.zeros((count, count)), max(_LEAST_BAND, count // _BANDS)
        for _, piece in self._pieces():
            for first in range(0, count, height):
                band, last = piece[first : first + height], first + height
                gram[first:last, :last] += matmul(band, piece[:last].T, self.n_threads)
        return gram

    def _columns(self, chosen: Array | slice, scale: Array | None) -> Array:
        X, index = self.given.X[:, chosen], self.given.index
        if not X.shape[1]:
            return np.empty((self.given.count, 0))
        X = X.toarray() if is_sparse(X) else X
        return Rows(X, FLOAT64, self.mean[chosen], scale).take(index)

    def _pieces(self) -> Iterator[tuple[slice, Array]]:
        """Ranges of centred columns, in the units of their penalty. The own ones are zero."""
        width = max(256, _PIECE_VALUES // self.given.count)
        for first in range(0, len(self.scale), width):
            chosen = slice(first, first + width)
            yield chosen, self._columns(chosen, self.scale[chosen])

    def transform(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        """Coefficients, with a row for each feature, that give the same scores."""
        scale = self.scale[:, None]
        scaled = np.divide(coef, scale, out=np.zeros(coef.shape), where=scale > 0)
        if self.basis is not None:
            inside = self.basis.T @ scaled
        else:
            scores = sum(piece @ scaled[chosen] for chosen, piece in self._pieces())
            inside = self._solve(scores[self.order], "N")  # type: ignore[index]
        return np.vstack([inside, coef[self.own]]), intercept + self.mean @ coef

    def inverse_transform(self, coef: Array, intercept: Array) -> tuple[Array, Array]:
        inside = coef[: self.square.shape[1]]
        if self.basis is not None:
            whole = self.basis @ inside
        else:
            factors = np.zeros((self.given.count, coef.shape[1]))
            factors[self.order] = self._solve(inside, "T")[: len(self.order)]
            whole = np.vstack(
                [matmul(part.T, factors, self.n_threads) for _, part in self._pieces()]
            )
        whole *= self.scale[:, None]
        whole[self.own] = coef[len(inside) :]
        return whole, intercept - score_of(self.mean, whole)

    def _solve(self, sides: Array, form: str) -> Array:
        if not len(self.order):
            return np.zeros((1, sides.shape[1]))
        return linalg.solve_triangular(self.square[self.order], sides, form, lower=True)
