"""The objective for data with more features than rows, in the coordinates of the rows.

Under an L2 penalty the optimal coefficients are X' A for some A, which has a row for each row of
X. The weights here are the scores X X' A, then the intercept, then A. Every step moves them
together, so the loss needs no pass over X; only the preconditioner, X X', makes one.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from .._arrays import FLOAT64, Array, is_sparse
from .._kernels.products import matmul
from .._kernels.rows import Rows
from .._kernels.span import SparseKernel
from .._kernels.vectors import blend, dot, penalise
from .blocks import Reading, RowBlock, Summary
from .columns import Units
from .conjugate import Direction, conjugate_gradients
from .objective import Curvature, Objective

_MOST_ITERATIONS = 2000
_FEWEST_FEATURES = 600  # below this, Cholesky blocks are cheap
_CONDITION, _FLOAT32_CONDITION = 1e7, 1e3
_DENSE_BLOCK = 1 << 20  # values of a dense X that are converted at once


def span_dtype(summary: Summary, reading: Reading, l2: float) -> np.dtype | None:
    """The float type for these coordinates, or None if the features' own are better.

    Columns cannot be rescaled here, so the widest must not curve too far above the penalty.
    """
    features = len(reading.units.scale)
    if features <= max(1.5 * summary.rows, _FEWEST_FEATURES):
        return None
    if not summary.is_sparse and summary.rows > 500 * reading.outputs + 1000:
        return None  # X X' would cost more than the passes that it saves
    if not summary.is_sparse and 16 * summary.rows**2 > summary.budget:
        return None
    widest = summary.columns.squares(reading.intercept and not summary.is_sparse).max()
    if widest >= _CONDITION * l2:
        return None
    return reading.dtype if widest < _FLOAT32_CONDITION * l2 else FLOAT64


class SpanObjective(Objective):
    def __init__(self, block: RowBlock, summary: Summary, reading: Reading, n_threads: int) -> None:
        self.data, self.count, self.usual_iterations = block, block.count, 0
        rows = slice(None) if block.index is None else block.index
        self.X = block.X if block.index is None or not is_sparse(block.X) else block.X[rows]
        weights = None if block.weights is None else block.weights[rows]
        self.shares = np.ones(self.count) if weights is None else weights.copy()
        self.shares /= self.shares.sum()
        self.mean = summary.columns.mean if reading.intercept else None
        self.spread = summary.columns.squares(reading.intercept).sum() / self.count
        # To the loss, the scores are the weights of an identity matrix.
        numbers = np.arange(self.count + 1, dtype=np.int32)
        identity = csr_array((np.ones(self.count), numbers[:-1], numbers))
        scores = RowBlock(identity, block.y[rows], weights, block.classes, None, n_threads)
        units = Units(np.zeros(self.count) if reading.intercept else None, np.ones(self.count))
        super().__init__(scores, summary, replace(reading, units=units), n_threads)

    def read_as(self, reading: Reading) -> None:
        self.reading = reading
        self.blocks.prepare(reading)
        if is_sparse(self.X):
            transposed = Rows(self.X.tocsc().T, reading.dtype)
            self.kernel = SparseKernel(transposed, reading.outputs, self.n_threads)
        elif not hasattr(self, "gram"):
            self.gram = np.zeros((self.count, self.count))
            for _, piece in self._dense_pieces():
                self.gram += matmul(piece, piece.T, self.n_threads)

    def _dense_pieces(self) -> Iterator[tuple[slice, Array]]:
        """Ranges of columns of a dense X, centred, in float64."""
        width = max(256, _DENSE_BLOCK // self.count)
        for first in range(0, self.X.shape[1], width):
            columns = slice(first, first + width)
            shift = None if self.mean is None else self.mean[columns]
            yield columns, Rows(self.X[:, columns], FLOAT64, shift).take(self.data.index)

    def set_penalty(self, strength: float) -> None:
        self.l2 = strength

    def start(self) -> Array:
        return np.vstack([super().start(), np.zeros((self.count, self.shape[1]))])

    def weights_of(self, coef: Array, intercept: Array) -> Array:
        """At the optimum, A is the residual over -l2. Far from it, that is worse than no start."""
        if is_sparse(self.X):
            scores = self.X @ coef + intercept
        else:
            scores = intercept + (0 if self.mean is None else self.mean @ coef)
            for columns, piece in self._dense_pieces():
                scores = scores + piece @ coef[columns]
        weights = self.start()
        level = self.shares @ scores if self.reading.intercept else 0
        weights[: self.count], weights[self.count : self.shape[0]] = scores - level, level
        residual = self.blocks.evaluate(weights[: self.shape[0]], -self.scale / self.l2)[1]
        self._expand(residual[: self.count], weights)
        penalise(weights, weights, None, self.centres, self.n_threads)
        return min(weights, self.start(), key=lambda candidate: self.evaluate(candidate)[0])

    def _expand(self, factors: Array, weights: Array) -> None:
        """Set A to `factors`, and the scores to match, for X with its mean row subtracted."""
        scores, kept = weights[: self.count], weights[self.shape[0] :]
        np.copyto(kept, factors)
        self.passes += 1
        if not is_sparse(self.X):
            scores[:] = matmul(self.gram, kept, self.n_threads)
        elif self.mean is None:
            self.kernel.product(kept, scores)
        else:
            kept -= self.shares[:, None] * (np.ones(self.count) @ kept)
            self.kernel.product(kept, scores)
            scores -= self.shares @ scores

    def coefficients_of(self, weights: Array) -> tuple[Array, Array]:
        factors = weights[self.shape[0] :]
        if is_sparse(self.X):
            coef = self.X.T @ factors
        else:
            coef = np.empty((self.X.shape[1], self.shape[1]))
            for columns, piece in self._dense_pieces():
                coef[columns] = matmul(piece.T, factors, self.n_threads)
        coef = coef.astype(self.reading.dtype, copy=False)
        if self.mean is None:
            return coef, np.zeros(self.shape[1], coef.dtype)
        return coef, (weights[self.count] - self.mean @ coef).astype(coef.dtype)

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        loss, gradient = self.blocks.evaluate(weights[: self.shape[0]], self.scale)
        return loss + self.add_penalty(gradient, weights), gradient

    def add_penalty(self, gradient: Array, weights: Array) -> float:
        factors = weights[self.shape[0] :]
        blend(gradient[: self.count], 1, factors, self.l2, self.n_threads)
        penalise(gradient, gradient, None, self.centres, self.n_threads)
        return self.l2 / 2 * dot(factors, weights, self.n_threads)

    def without_fading(self, before: Curvature, weights: Array) -> None:
        """The penalty's curvature is never that far below an outlier's here."""

    def direction(
        self, curvature: Curvature, weights: Array, gradient: Array, small_gain: float
    ) -> Direction:
        hessian, rows = curvature.hessian, self.shape[0]
        bend = hessian.class_curvature.mean() or 1.0
        intercept_gain = self.l2 / bend + self.spread

        def product(direction: Array, out: Array) -> None:
            hessian.product(direction[:rows], out)
            self.add_penalty(out, direction)

        def precondition(residual: Array, out: Array) -> None:
            self._expand(residual[: self.count], out)
            out[self.count : rows] = intercept_gain * residual[self.count :]

        found = conjugate_gradients(
            product,
            precondition,
            gradient,
            weights.shape,
            small_gain,
            self.usual_iterations,
            _MOST_ITERATIONS,
            self.n_threads,
        )
        self.usual_iterations = found.iterations
        return found
