"""Passes of a linear model over a dataset, and samples of its rows for the Hessian."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._arrays import FLOAT32, FLOAT64, Array, Matrix, is_sparse
from .._kernels.data.rows import Rows
from .._kernels.data.sampling import draw_rows
from .._kernels.losses.heads import HEAD_SIZE
from .._kernels.losses.loss import Targets
from .._kernels.losses.passes import LinearPass
from .._kernels.losses.predict import Output, predict
from .._kernels.newton.head_hessian import HeadHessian
from .._kernels.newton.hessian import Hessian
from ..functional import log_softmax
from ..losses import loss_named
from .labels import Labels
from .scaling import Standardisation, shifted_sparse

_SCORES, _SCORES_AT_ONCE = int(Output.SCORES), 1 << 20
HEAD_BYTES = 32 * HEAD_SIZE  # that a solver needs for each row with a head
ALWAYS_WHOLE = 256  # rows; so few are not worth sampling
# Sparse rows are centred through the intercept, which cancels digits of a column that lies this
# many deviations from zero. Such a column is nearly full, so it is shifted in place instead.
_FAR_FROM_ZERO = 8.0


@dataclass
class PassSettings:
    """Coefficients are in these units, with a row for each input and a column for each output."""

    units: Standardisation
    dtype: np.dtype
    loss: str
    classes: Array  # positions of the classes that have any weight
    scale: float  # one over the total weight
    keeps_heads: bool = False
    head_floor: float = 0.0  # a probability too small for a head

    @property
    def intercept(self) -> bool:
        return self.units.shift is not None

    @property
    def outputs(self) -> int:
        """Two classes share one column of coefficients, as in scikit-learn."""
        return 1 if len(self.classes) == 2 else len(self.classes)


class Heads(NamedTuple):
    """Each row's label and likeliest rivals, and the sum of its other probabilities."""

    classes: Array
    probabilities: Array
    tails: Array


class RowImportance(NamedTuple):
    curvature: Array
    norms: Array  # squared lengths
    mean_norm: float
    heads: Heads | None

    def draw(self, size: float, seed: int) -> tuple[Array, Array]:
        """Positions of about `size` rows, or of all for inf, and their factors."""
        if size == np.inf:
            return np.arange(len(self.norms)), np.ones(len(self.norms))
        return draw_rows(self.curvature, self.norms, self.mean_norm, size, seed)

    def at(self, positions: Array) -> "RowImportance":
        heads = self.heads and Heads(*(part[positions] for part in self.heads))
        return RowImportance(
            self.curvature[positions], self.norms[positions], self.mean_norm, heads
        )


@dataclass
class Evaluation:
    loss: float  # the weighted mean
    gradient: Array
    importance: Any  # of the rows, in whatever form its passes can sample from
    tail_sums: Array | None = None  # with heads: the gradient of the other classes


@dataclass
class Sample:
    """The rows in `index`, or all. Their weights times `factors` stand in for the whole data."""

    X: Matrix
    rows: Rows
    targets: Targets
    index: Array | None
    factors: Array
    importance: RowImportance
    settings: PassSettings
    is_whole: bool

    def chosen(self, values: Array) -> Array:
        return values if self.index is None else values[self.index]

    def shares(self) -> Array:
        """Each row's own share of the total weight."""
        weights, scale = self.targets.weights, self.settings.scale
        return (
            np.full(len(self.factors), scale) if weights is None else scale * self.chosen(weights)
        )

    def at(self, positions: Array, factors: Array) -> "Sample":
        """Some of its rows."""
        index = positions if self.index is None else self.index[positions]
        importance = self.importance.at(positions)
        return replace(self, index=index, factors=factors, importance=importance, is_whole=False)

    def _hessian(self, n_threads: int | None) -> Hessian:
        outputs, intercept = self.settings.outputs, self.settings.intercept
        return Hessian(self.rows, self.targets, outputs, intercept, self.index, n_threads)

    def hessian(
        self, coef: Array, n_threads: int | None, smoothing: float = 0.0, convex: bool = False
    ) -> Hessian:
        factors = self.factors * self.settings.scale
        return self._hessian(n_threads).evaluate(coef, factors, smoothing, convex)

    def hessian_of(self, probabilities: Array, n_threads: int | None) -> Hessian:
        """At these probabilities, with a row for each class."""
        factors = self.factors * self.settings.scale
        return self._hessian(n_threads).evaluate(None, factors, probabilities=probabilities.T)

    def scores(self, coef: Array, n_threads: int | None, with_offset: bool) -> Array:
        """In float64, with a row for each class."""
        features = self.X.shape[1]
        intercept = coef[features] if self.settings.intercept else np.zeros(coef.shape[1])
        if self.rows.is_sparse and self.rows.shift is not None:
            intercept = intercept - self.rows.shift @ coef[:features]
        found = predict(self.rows, [coef[:features]], [intercept], _SCORES, n_threads, self.index)[
            0
        ]
        scores = np.zeros((self.targets.classes, len(found)))
        scores[-coef.shape[1] :] = found.T
        if with_offset and self.targets.offset is not None:
            scores[-coef.shape[1] :] += self.chosen(self.targets.offset).T
        return scores

    def compacted(self, n_threads: int | None) -> "Sample":
        """With a copy of its rows alone. Dense ones are then in the units of the passes."""
        y, weights, offset = (
            None if values is None else self.chosen(values)
            for values in (self.targets.y, self.targets.weights, self.targets.offset)
        )
        assert y is not None
        targets = Targets(y, self.targets.classes, weights, self.targets.loss, offset)
        settings = self.settings
        if self.rows.is_sparse:
            X = self.chosen(self.X)
            rows = _rows_in_units(X, settings.units, self.rows.dtype)
        else:
            X = self.rows.take(self.index, n_threads)
            shift = np.zeros(X.shape[1]) if settings.intercept else None
            settings = replace(settings, units=Standardisation(shift, np.ones(X.shape[1])))
            rows = Rows(X, X.dtype)
        return replace(self, X=X, rows=rows, targets=targets, index=None, settings=settings)

    def as_passes(self, n_threads: int | None) -> "ArrayPasses":
        """Over a copy of these rows, weighted to stand in for the whole data."""
        own = self.compacted(n_threads)
        weights = self.factors * (1 if own.targets.weights is None else own.targets.weights)
        targets = Targets(
            own.targets.y, own.targets.classes, weights, own.targets.loss, own.targets.offset
        )
        return ArrayPasses(own.X, targets, None, own.settings, n_threads)

    def columns(self, inputs: Array | None = None) -> Array:
        return columns_in_units(self.X, self.index, self.settings.units, inputs)


class Passes(Protocol):
    def evaluate(self, coef: Array) -> Evaluation: ...

    def sample(self, evaluation: Evaluation, size: float, seed: int, dtype: np.dtype) -> Sample:
        """About `size` rows, chosen for their curvature there, or all for inf. They are read
        in `dtype`."""


class ArrayPasses:
    def __init__(
        self,
        X: Matrix,
        targets: Targets,
        index: Array | None,
        settings: PassSettings,
        n_threads: int | None,
    ) -> None:
        self.X, self.index, self.settings, self.n_threads = X, index, settings, n_threads
        self.count = X.shape[0] if index is None else len(index)
        self.rows = self.sampled_rows = _rows_in_units(X, settings.units, settings.dtype)
        self.targets = targets
        self.kernel = LinearPass(
            self.rows, self.targets, settings.outputs, settings.intercept, index, n_threads
        )
        self.norms: Array | None = None
        self.mean_norm = 1.0

    def evaluate(self, coef: Array) -> Evaluation:
        count, settings, heads = self.count, self.settings, None
        is_flat = settings.keeps_heads and not (coef[0].any() or coef[: self.X.shape[1]].any())
        if is_flat and self.targets.offset is None:
            return self._evaluate_intercepts(coef)
        curvature = np.empty(count, FLOAT32)
        if settings.keeps_heads:
            shape = count, HEAD_SIZE
            heads = Heads(np.empty(shape, np.int32), np.empty(shape, FLOAT32), curvature.copy())
        norms = np.empty(count, FLOAT32) if self.norms is None else None
        loss, gradient = self.kernel.gradient(
            coef, settings.scale, curvature, norms, heads, settings.head_floor
        )
        if norms is not None:
            self.norms, self.mean_norm = norms, float(norms.sum()) / count or 1.0
        assert self.norms is not None
        tail_sums = None if heads is None else gradient - self.kernel.head_gradient()
        importance = RowImportance(curvature, self.norms, self.mean_norm, heads)
        return Evaluation(loss, gradient, importance, tail_sums)

    def _evaluate_intercepts(self, coef: Array) -> Evaluation:
        """All rows have the same probabilities, so each class's sum of rows replaces both products.
        Any row has only its label in its head."""
        settings, ones = self.settings, np.ones(self.count, FLOAT32)
        logs = log_softmax(coef[-1] if settings.intercept else np.zeros(coef.shape[1]))
        sample = self.as_sample(ones, RowImportance(ones, ones, 1.0, None), settings.dtype, True)
        p, y, shares = np.exp(logs), sample.chosen(self.targets.y), sample.shares()
        classes, own = y[:, None].repeat(HEAD_SIZE, 1), np.zeros((len(y), HEAD_SIZE), FLOAT32)
        own[:, 0], sums = 1, np.empty(coef.shape)
        HeadHessian(
            self.rows,
            settings.intercept,
            self.index,
            len(p),
            classes,
            own,
            shares,
            ones,
            self.n_threads,
        ).product(None, sums)
        own[:, 0] = p[y]
        heads = Heads(classes, own, 1 - own[:, 0])
        gradient = np.outer(sums.sum(axis=1), p)
        tail_sums = gradient - sums * p
        gradient -= sums
        importance = RowImportance(shares.astype(FLOAT32), ones, 1.0, heads)
        return Evaluation(-float(shares @ logs[y]), gradient, importance, tail_sums)

    def sample(self, evaluation: Evaluation, size: float, seed: int, dtype: np.dtype) -> Sample:
        importance: RowImportance = evaluation.importance
        if self.count <= ALWAYS_WHOLE or size == np.inf:
            return self.as_sample(np.ones(self.count), importance, dtype, True)
        sample = self.as_sample(np.empty(0), importance, dtype, False)
        sample = sample.at(*importance.draw(size, seed))
        # Scattered rows of a column-major array are slow to read, and a sample is read often.
        is_by_row = is_sparse(self.X) or self.X.strides[1] == self.X.itemsize
        return sample if is_by_row or not len(sample.factors) else sample.compacted(self.n_threads)

    def hessian_product(self, coef: Array, direction: Array) -> Array:
        """Of all rows, in pieces whose probabilities take little memory."""
        settings, total, term = self.settings, np.zeros(coef.shape), np.empty(coef.shape)
        height = max(1, _SCORES_AT_ONCE // settings.outputs)
        for first in range(0, self.count, height):
            index = np.arange(first, min(first + height, self.count))
            index = index if self.index is None else self.index[index]
            hessian = Hessian(
                self.rows, self.targets, settings.outputs, settings.intercept, index, self.n_threads
            )
            hessian.evaluate(coef, np.full(len(index), settings.scale)).product(direction, term)
            total += term
        return total

    def as_sample(
        self, factors: Array, importance: RowImportance, dtype: np.dtype, is_whole: bool
    ) -> Sample:
        """All the rows of these passes."""
        if dtype != self.rows.dtype and dtype != self.sampled_rows.dtype:
            self.sampled_rows = _rows_in_units(self.X, self.settings.units, dtype)
        rows = self.rows if dtype == self.rows.dtype else self.sampled_rows
        return Sample(
            self.X, rows, self.targets, self.index, factors, importance, self.settings, is_whole
        )


def columns_in_units(
    X: Matrix, index: Array | None, units: Standardisation, inputs: Array | None = None
) -> Array:
    """The float64 values of these rising inputs, or of all, with a row for each."""
    shift, scale, width = units.shift, units.scale, X.shape[1]
    count = X.shape[0] if index is None else len(index)
    if inputs is not None:
        features = inputs[inputs < width]
        shift, scale = None if shift is None else shift[features], scale[features]
        if not len(features):
            return np.ones((len(inputs), count))
        if is_sparse(X) or index is None:
            X = X[:, features]
        else:
            X, index = X[index[:, None], features], None
    if is_sparse(X):
        X, index = (X if index is None else X[index]).toarray(), None
    columns = np.ones((width + (shift is not None) if inputs is None else len(inputs), count))
    columns[: len(scale)] = Rows(X, FLOAT64, shift, scale).take(index).T
    return columns


def _rows_in_units(X: Matrix, units: Standardisation, dtype: np.dtype) -> Rows:
    shift, scale = units.shift, units.scale
    if not is_sparse(X):
        return Rows(X, dtype, shift, scale)
    if shift is not None and (is_far := abs(shift * scale) > _FAR_FROM_ZERO).any():
        X, shift = shifted_sparse(X, shift * is_far), shift * ~is_far
    return Rows(X, dtype, shift, None if (scale == 1).all() else scale)


def targets_of(labels: Labels, offset: Array | None, settings: PassSettings) -> Targets:
    """Classes without weight are left out."""
    y, kept = labels.y, settings.classes
    if len(kept) < len(labels.classes) and y.ndim == 2:
        y = np.ascontiguousarray(y[:, kept])
    elif len(kept) < len(labels.classes):
        numbers = kept.searchsorted(np.arange(len(labels.classes))).clip(max=len(kept) - 1)
        y = numbers.astype(np.int32)[y]
    if offset is not None:
        offset = offset if len(kept) == offset.shape[1] else offset[:, kept]
        offset = np.ascontiguousarray(np.diff(offset) if settings.outputs == 1 else offset)
    return Targets(y, len(kept), labels.weights, loss_named(settings.loss), offset)
