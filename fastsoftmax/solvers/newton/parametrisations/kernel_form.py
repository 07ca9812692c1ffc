"""Wide sparse data in the coordinates of its rows (the representer theorem; Chapelle, 2007).

Under an L2 penalty the optimal coefficients are X' A for some A, which has a row for each row of
X. The coordinates here are the scores X X' A, then the coefficients of any columns that are kept
out of the kernel, the intercept, and last A. Every step moves the scores and A together, so the
loss needs no pass over X; only the preconditioner, X X', makes one.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse

from ...._arrays import FLOAT64, Array
from ...._kernels.data.rows import Rows
from ...._kernels.linalg.vectors import axpby, dot, penalise
from ...._kernels.newton.kernel_form import SparseKernel
from ....data.dataset import ArrayDataset
from ....data.passes import Evaluation, PassSettings, Sample
from ....data.scaling import Standardisation, score_of
from ....data.statistics import Summary
from ....penalties import Penalty, PenaltyShape, Ridge
from ..cg import Operator
from .columns import DROWNING, Columns

# The kernel cannot rescale its columns. Past the first loudness they keep coefficients of their
# own, as far as there is room. Past the second they must, or X X' would round the others away.
_PREFERS_OWN, _NEEDS_OWN = 1e5, 1e9
_FLOAT64_DROWNING = 1e9


def own_columns(summary: Summary, l2: Array) -> Array | None:
    """None if there are too many for the kernel form."""
    squares, room = summary.columns.squares(False), summary.rows // 4
    if np.count_nonzero(squares > _NEEDS_OWN * l2) > room:
        return None
    loud = np.flatnonzero((squares > _PREFERS_OWN * l2) | (l2 == 0))
    order = np.argsort(l2[loud] / np.maximum(squares[loud], 1e-300), kind="stable")
    return np.sort(loud[order[: max(room, np.count_nonzero(l2 == 0))]])


class KernelRidge(Ridge):
    """`l2` is for the own columns. The others' term is strength A'(X X')A / 2."""

    def __init__(self, space: "KernelForm", strength: float) -> None:
        super().__init__(strength * space.l2, space.n_threads)
        self.space, self.strength = space, strength

    def add_gradient(self, gradient: Array, coef: Array, centre: bool = False) -> float:
        factors = coef[len(gradient) :]
        axpby(gradient[: len(factors)], 1, factors, self.strength, self.n_threads)
        own = super().add_gradient(gradient, coef, centre)
        return own + self.strength / 2 * dot(factors, coef, self.n_threads)

    def loudness(self, squares: Array) -> Array:
        loudness = super().loudness(squares)
        # The scores are no inputs of the real model, whose loudness they share out.
        loudness[: self.space.count] = 0
        return loudness

    def fenchel_gap(self, coef: Array, gradient: Array, slack: Array, loss: float) -> float:
        count, expanded = self.space.count, np.empty(coef.shape)
        self.space.expand(gradient[:count], expanded)
        inside = (
            max(dot(expanded[len(gradient) :], expanded, self.n_threads), 0) / self.strength / 2
        )
        own = self.on(np.arange(count, len(gradient)))
        gap = inside + own.fenchel_gap(coef, gradient[count:], slack[count:], loss)
        return (gap**0.5 + (self.space.rounding / self.strength * loss) ** 0.5) ** 2


class KernelForm(Columns):
    has_blocks, has_cheap_trials = False, True

    def __init__(
        self,
        given: ArrayDataset,
        settings: PassSettings,
        weights: Array,
        own: Array,
        n_threads: int,
    ) -> None:
        self.X, self.count, self.own = given.features(), given.count, own
        self.given_summary, self.units = given.summary(), settings.units
        self.inverse_weights = np.divide(1, weights, out=np.zeros(len(weights)), where=weights > 0)
        self.inverse_weights[own] = 0
        self.feature_squares = self.given_summary.columns.squares(settings.intercept)
        self.centre = self.given_summary.columns.mean.copy()
        if self.units.shift is not None:
            self.centre[own] = self.units.shift[own]
        self.total_square = float(self.feature_squares @ self.inverse_weights)
        self.rounding = float(np.finfo(settings.dtype).epsneg) ** 2 * self.total_square

        # To the loss, the scores are the coefficients of an identity matrix.
        inputs = sparse.eye_array(self.count, format="csr")
        if len(own):
            inputs = sparse.hstack([inputs, self.X[:, own]], "csr")
        shift, scale = self.units.shift, np.append(np.ones(self.count), self.units.scale[own])
        shift = None if shift is None else np.append(np.zeros(self.count), shift[own])
        factors = np.append(np.zeros(self.count), weights[own])
        scores = given.compacted(inputs)
        self.kernel = _kernel_of(self.X, self.inverse_weights, settings, n_threads)
        # Only the own columns are loud enough to need float64, and their passes cost little.
        dtype = FLOAT64 if len(own) else settings.dtype
        settings = replace(settings, units=Standardisation(shift, scale), dtype=dtype)
        super().__init__(scores, settings, (factors, 0 * factors), n_threads, settings.dtype)
        self.summary = replace(self.given_summary, sample_row_bytes=0, budget=np.inf)
        self.shares = settings.scale * scores.targets()[1]
        self._features: tuple[Rows, Array] | None = None

    @property
    def pass_cycles(self) -> float:
        return self.count * (60.0 + 10 * self.shape[1])

    def penalty(self, shape: PenaltyShape, strength: float) -> Penalty:
        return KernelRidge(self, strength)

    def evaluate(self, coef: Array) -> Evaluation:
        return self.passes.evaluate(coef[: self.shape[0]])

    def null_model(self) -> Array:
        return np.vstack([super().null_model(), np.zeros((self.count, self.shape[1]))])

    def expand(self, factors: Array, out: Array) -> None:
        """Set A to `factors`, and the scores to match, for X with its mean row subtracted."""
        scores, kept = out[: self.count], out[self.shape[0] :]
        np.copyto(kept, factors)
        self.pass_count += 1
        if self.settings.intercept:
            kept -= np.multiply.outer(self.shares, np.ones(self.count) @ kept)
        self.kernel.product(kept, scores)
        if self.settings.intercept:
            scores -= self.shares @ scores

    def coordinates(self, coef: Array, intercept: Array) -> Array:
        """At the optimum, A is the residual over the strength, whatever that is: the coefficients'
        own size tells it."""
        found, own = self.null_model(), slice(self.count, self.count + len(self.own))
        scores = self.X @ coef + intercept
        level = self.shares @ scores if self.settings.intercept else 0
        found[: self.count], found[own.stop : self.shape[0]] = scores - level, level
        residuals = -self.evaluate(found).gradient[: self.count]
        found[own] = coef[self.own] / self.units.scale[self.own, None]
        self.expand(residuals, found)
        inside = coef * (self.inverse_weights > 0)[:, None]
        along = np.vdot(found[self.shape[0] :], self.X @ inside)
        square = np.vdot(found[self.shape[0] :], found[: self.count])
        for part in found[: self.count], found[self.shape[0] :]:
            part *= along / square if square > 0 else 0
        if self.units.shift is not None:
            mean = self.given_summary.columns.mean
            found[own.stop] -= (mean - self.units.shift)[self.own] @ coef[self.own]
        penalise(found, found, None, self.shape[1] > 1, self.n_threads)
        return found

    def coordinates_of(self, factors: Array, coef: Array, intercept: Array) -> Array:
        """From the units of X, where A is known as well."""
        found = self.null_model()
        self.expand(factors, found)
        own = slice(self.count, self.count + len(self.own))
        found[own] = coef[self.own] / self.units.scale[self.own, None]
        if self.settings.intercept:
            found[own.stop] = intercept + self.centre.astype(coef.dtype) @ coef
        return found

    def coefficients(self, coordinates: Array) -> tuple[Array, Array]:
        coef = self.X.T @ coordinates[self.shape[0] :]
        coef = coef.astype(FLOAT64, copy=False)
        coef *= self.inverse_weights[:, None]
        own = coordinates[self.count : self.count + len(self.own)]
        coef[self.own] = own * self.units.scale[self.own, None]
        if self.units.shift is None:
            return coef, np.zeros(self.shape[1])
        return coef, coordinates[self.shape[0] - 1] - score_of(self.centre, coef)

    def diagonal_inverse(
        self, penalty: Penalty, curvature: float, without: Array | None
    ) -> tuple[Operator, Array]:
        """The kernel has one curvature for all its features. The other inputs have their own."""
        assert isinstance(penalty, KernelRidge)
        level = penalty.strength + curvature * self.total_square / self.count
        own = super().diagonal_inverse(penalty, curvature, without)[1][self.count :]

        def precondition(residual: Array, out: Array) -> None:
            self.expand(residual[: self.count] / level, out)
            np.multiply(own[:, None], residual[self.count :], out=out[self.count : self.shape[0]])

        gains = np.append(self.inverse_weights / level, own[len(self.own) :])
        gains[self.own] = own[: len(self.own)] * self.units.scale[self.own] ** 2
        return precondition, gains

    def feels(self, penalty: Penalty) -> bool:
        assert isinstance(penalty, KernelRidge)
        loudness = self.feature_squares * self.inverse_weights / penalty.strength
        most = _FLOAT64_DROWNING if self.settings.dtype == FLOAT64 else DROWNING
        return bool(2 * np.count_nonzero(loudness > most) < np.count_nonzero(loudness))

    def sparse_features(self, sample: Sample) -> tuple[Rows, Array]:
        if self._features is None:
            X = self.X
            squares = type(X)((np.square(X.data, dtype=FLOAT64), X.indices, X.indptr), X.shape)
            rows = Rows(X, self.settings.dtype, self.centre if self.settings.intercept else None)
            self._features = rows, squares @ self.inverse_weights
        return self._features[0], sample.chosen(self._features[1])


def _kernel_of(
    X: sparse.csr_array, weights: Array, settings: PassSettings, n_threads: int
) -> SparseKernel:
    """X diag(weights) X'."""
    columns = X.tocsc().T
    # Hashed features leave most columns empty. The others go by length, which makes the kernel's
    # branches predictable.
    lengths = np.minimum(np.diff(columns.indptr), 255).astype(np.uint8) * (weights > 0)
    order = lengths.argsort(kind="stable")[np.count_nonzero(lengths == 0) :]
    columns = columns[order]
    if (weights[order] != 1).any():
        columns.data = columns.data * np.sqrt(weights[order]).repeat(np.diff(columns.indptr))
    return SparseKernel(Rows(columns, settings.dtype), settings.outputs, n_threads)
