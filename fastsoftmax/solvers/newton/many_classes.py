"""Newton steps for many classes, under a model of the Hessian that has no sampling noise.

Each row keeps the curvature of its head: its label and likeliest rivals. The rest of a class's
curvature is its total tail probability, times the features' covariance plus the outer product of
its tail-weighted mean. A product then costs at most two dozen classes a row.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from ..._arrays import FLOAT64, Array
from ..._kernels.linalg.products import matmul
from ..._kernels.linalg.vectors import penalise
from ..._kernels.newton.class_model import ClassModel
from ..._kernels.newton.head_hessian import HeadHessian
from ...data.passes import HEAD_BYTES, Sample
from .cg import Solution, conjugate_gradients
from .inexact import NEAR, InexactNewton
from .memory import Memory
from .objective import Objective, Point, Step
from .parametrisations.columns import Columns

_COVARIANCE_ROWS = 12  # for each feature
_LOUDEST = 1e6  # the eigenbasis treats a weaker penalty as if it were this strong
_PRIOR = 1e-4  # of the mean curvature: the weight that draws a class's means to the overall one
_MOST_ITERATIONS = 100
_SLIGHT, _HIGHEST_FLOOR = 0.05, 0.01


def head_floor(squares: Array, l2: Array, rows: int) -> float:
    """Below this probability a row's own curvature is slight beside the penalty's, so it counts
    only together with many others, as the tail has it."""
    loudness = float(squares @ (1 / l2)) if l2.all() else np.inf
    return min(_SLIGHT * rows / (loudness or 1), _HIGHEST_FLOOR)


class _Basis(NamedTuple):
    """In it, both the covariance and the penalty are diagonal. An intercept stays as it is."""

    vectors: Array
    transposed: Array
    squares: Array  # of the vectors' entries
    variances: Array
    mean: Array


def _eigenbasis(space: Columns, l2: Array, sample: Sample) -> _Basis:
    features, count = sample.X.shape[1], len(sample.factors)
    # Multiples of the golden ratio spread evenly, and match no period in the data.
    drawn = np.unique((np.arange(_COVARIANCE_ROWS * features) * 0.618034 % 1 * count).astype(int))
    shares = (sample.shares() * sample.factors)[drawn]
    X = sample.rows.take(drawn if sample.index is None else sample.index[drawn], space.n_threads)
    shares = (shares / shares.sum()).astype(X.dtype)
    mean = shares @ X
    hold = np.maximum(l2[:features], space.squares[:features] / _LOUDEST)
    units = np.where(hold > 0, hold, 1) ** -0.5
    units = (units / units.max()).astype(X.dtype)
    X -= mean
    X *= np.sqrt(shares)[:, None]
    covariance = matmul(X.T, X, space.n_threads) * units * units[:, None]
    values, rotation = eigh(covariance, driver="evd", overwrite_a=True, check_finite=False)
    vectors, variances = np.eye(len(l2), dtype=X.dtype), np.zeros(len(l2))
    vectors[:features, :features] = units[:, None] * rotation
    variances[:features] = np.maximum(values, 1e-7 * values[-1])
    squares = np.square(vectors, dtype=FLOAT64)
    return _Basis(vectors, vectors.T.copy(), squares, variances, mean @ vectors[:features])


class ManyClassNewton(InexactNewton):
    sample_share = 1.0
    finest_reduction = 3e-2

    def __init__(self, space: Columns) -> None:
        super().__init__(space, HEAD_BYTES)
        self.size = np.inf if self.most_rows >= space.summary.rows else self.most_rows
        self.basis: _Basis | None = None

    def begin(self, objective: Objective, point: Point) -> None:
        super().begin(objective, point)
        self.memory = Memory(self.space.n_threads)

    def finest(self) -> float:
        return self.finest_reduction

    def update(self, before: Point, step: Step, length: float, after: Point) -> None:
        super().update(before, step, length, after)
        if self.decrease < NEAR:
            self.memory.add(before, after)

    def solve(
        self, objective: Objective, point: Point, reduction: float, is_exact: bool
    ) -> Solution:
        model, n_threads = self._model(objective, point), self.space.n_threads

        def solve(gradient: Array) -> Solution:
            turned = model.turned(gradient)
            found = conjugate_gradients(
                model.product,
                model.precondition,
                turned,
                turned.shape,
                reduction,
                _MOST_ITERATIONS,
                n_threads,
            )
            found.step = model.plain(found.step)
            penalise(found.step, found.step, None, True, n_threads)
            return found

        return self.memory.step(point.gradient, solve)

    def _model(self, objective: Objective, point: Point) -> ClassModel:
        space, sample, kept = self.space, self.sample(point, False), 1 - self.smoothing
        heads, tail_sums = sample.importance.heads, point.evaluation.tail_sums
        assert heads is not None
        assert tail_sums is not None
        classes, intercept, l2 = space.shape[1], space.settings.intercept, objective.penalty.l2
        self.basis = basis = self.basis or _eigenbasis(space, l2, sample)
        weights = sample.shares() * sample.factors
        p, tails = (values * np.float32(kept) for values in heads[1:])
        p[:, 0] += self.smoothing
        hessian = HeadHessian(
            sample.rows,
            intercept,
            sample.index,
            classes,
            heads.classes,
            p,
            weights,
            tails,
            space.n_threads,
        )
        ridge = l2 @ basis.squares + 1e-300
        model = ClassModel(
            hessian, basis.vectors, basis.transposed, basis.variances, ridge, l2, intercept
        )

        head_sums = np.empty(space.shape)
        hessian.product(None, head_sums)
        if intercept:
            tail_mass, head_mass = kept * tail_sums[-1].clip(0), head_sums[-1].clip(0)
        else:
            tail_mass = float(weights @ tails) * space.class_totals / space.class_totals.sum()
            own = weights[:, None] * p * (1 - p)
            head_mass = np.bincount(heads.classes.ravel(), own.ravel(), classes).clip(0)
        prior = _PRIOR * float((tail_mass + head_mass).mean()) or 1e-300
        curvature = tail_mass + head_mass + prior
        tail_means, means = model.turned(tail_sums), model.turned(head_sums)
        tail_means *= kept
        tail_means += prior * basis.mean
        means += tail_means
        means *= 1 / curvature[:, None]
        tail_means *= 1 / (tail_mass + prior)[:, None]
        if intercept:
            tail_means[:, -1] = 1
        model.describe(tail_mass, tail_means, curvature, means)
        return model
