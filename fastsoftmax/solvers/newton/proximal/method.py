"""Proximal Newton steps (Lee, Sun and Saunders, 2014), among the units that are likely to move.

Conjugate gradients solve the model, unless its matrix costs less. That is then kept for the next
steps and the next strengths, until they converge slowly.
"""

import math
from typing import NamedTuple

import numpy as np

from ...._arrays import FLOAT64, Array
from ...._kernels.proximal.curvature import Curvature
from ...._kernels.proximal.descent import descend
from ...._kernels.proximal.matrix import hessian_matrix
from ...._kernels.proximal.norms import least_slopes
from ...._kernels.proximal.probabilities import row_factors
from ....penalties import ElasticNet
from ..dense_system import MOST_UNKNOWNS, DenseSystem
from ..objective import Objective, Point, Step
from ..parametrisations.columns import Columns
from .kept_matrix import KeptMatrix
from .rows import ModelRows, RowSource
from .units import Units, working_units
from .working_set import WorkingSet

_NEAR, _NEAR_FOR_MATRIX = 0.9, 0.4  # of its threshold, the slope of a unit that may leave zero
_LATE_NEAR = 0.99  # the same, once the slopes hardly move
# Entrants for each unit in the model, before and after it has a share of the coefficients that the
# rows can determine. More would crowd in only to leave again.
_GROWTH, _LATE_GROWTH, _LATE = 3.0, 0.3, 0.25
_FEWEST_ENTRANTS = 200
_OVERCONFIDENT = 0.5  # of the value, the slope of scaling the model; at the optimum it is zero
_PATIENCE = 10  # steps; each one past these casts more doubt on rough iterations
_MOST_SMOOTHING, _SMOOTHING = 0.1, 0.3  # times the root of the relative decrease
_FIRST_DAMPING, _FADING = 0.03, 4.0  # and the factor by which a full step lowers it
_LEAST_DAMPING = 1e-12
_DAMPED_STEPS = 25  # for penalised columns, which it would hold to the scale of their outliers
_LOOSENESS = 3.0  # Newton's model errs by about the decrease, so r.z need fall no further
_TIGHT = 1e-10  # the fall of r.z in an exact step
_MOST_ITERATIONS, _MOST_EXACT_ITERATIONS = 150, 500
_FLOAT32_LOSS = 1e-3  # below this, float32 loses the curvature of rows that are nearly certain
_FLOAT32_STEPS = 25  # more suggest that it has lost something else
_MOVED = 1e-2  # a relative decrease after which the matrix is out of date
_SLOW, _STALE = 0.05, 0.3  # of one decrease to the one before
_MEASURABLE = 1e-11  # a relative fall of the value
_CALL_CYCLES = 5e5  # that Python spends on a step
_FRESH = 1e-4  # of one decrease to the one before, under a new matrix
_SPARE = 25  # units that a matrix may hold beyond twice those that it needs
_REUSE = 8  # steps that a matrix serves along a path, unless its working set grows
_MEMORY = 0.7  # the weight that earlier matrices keep in that count, at each new strength


class _Prices(NamedTuple):
    """In cycles, roughly as measured."""

    build: float
    solve: float
    iteration: float


class ProximalNewton:
    def __init__(self, space: Columns) -> None:
        self.space, self.source, self.dtype = space, RowSource(space), space.curvature_dtype
        self.objective: Objective | None = None
        self.matrix: KeptMatrix | None = None
        self.matrix_dtype = self.dtype
        self.damping, self.iterations, self.strengths = _FIRST_DAMPING, 10.0, 0
        self.builds = self.uses = 0.0  # of matrices
        self.patience = 0.0  # the steps that this one may yet waste
        self.steps, self.decrease, self.is_fresh = 0, math.inf, True

    def step(self, objective: Objective, point: Point, reduction: float) -> Step:
        if objective is not self.objective:
            self.objective, self.steps, self.strengths = objective, 0, self.strengths + 1
            self.builds, self.uses = _MEMORY * self.builds, _MEMORY * self.uses
        penalty, self.steps = objective.penalty, self.steps + 1
        if not isinstance(penalty, ElasticNet):
            penalty = ElasticNet(penalty.l2, 0 * penalty.l2, penalty.n_threads)
        if (gain := _scaling_slope(penalty, point)) > _OVERCONFIDENT * point.value:
            # Rows that are surely wrong have no curvature to guide a step. Shrinking restores it.
            self.matrix = None
            return Step(-point.coef / 2, gain / 4)
        units = self._units(penalty, point, _NEAR if self.decrease > _MOVED else _LATE_NEAR)
        if not len(units):
            return Step(np.zeros_like(point.coef), 0.0, True)
        if reduction == 0:
            self.matrix, self.damping, self.decrease = None, 0.0, 0.0
        if self.matrix and (self.patience < 0 or not self.matrix.covers(point.coef, units)):
            self.matrix = None
        step = None
        if (self.matrix and units.width == 1) or self._pays(units):
            step = self._matrix_step(penalty, point, units, reduction)
        if step is None:
            self.matrix, self.is_fresh = None, True
            step = self._iterative_step(penalty, point, units, reduction)
        if point.coef.shape[1] > 1 and not penalty.centres:
            _shift(penalty, point.coef, step.direction)
        step.is_exact &= reduction == 0 and units.is_complete
        return step

    def _units(self, penalty: ElasticNet, point: Point, near: float) -> Units:
        plenty = _LATE * self.space.summary.rows * point.coef.shape[1]
        growth = _GROWTH if np.count_nonzero(point.coef) < plenty else _LATE_GROWTH
        fewest = min(_FEWEST_ENTRANTS, math.ceil(plenty))
        return working_units(penalty, point.coef, point.gradient, near, growth, fewest)

    @property
    def _doubt(self) -> float:
        return 1 + (self.steps / _PATIENCE) ** 4

    def _prices(self, units: Units) -> _Prices:
        size, outputs = len(units) * units.width, units.outputs
        rows, column = self.source.size, self.source.column_cycles(units.inputs)
        sums = size * (size * self.matrix_dtype.itemsize / 90 + 1 + outputs / 4) + 30 * outputs
        build = rows * sums + size**2 * (size / 20 + 40) + _CALL_CYCLES
        solve = 6 * size**2 if units.width == 1 else size**2 * (5 * size + 2500) + 1.5e7
        iteration = size * (column / min(units.width, 3) + 30) + 2 * outputs * rows
        return _Prices(build, solve, iteration)

    def _pays(self, units: Units) -> bool:
        """Whether a matrix costs less than iterations."""
        size = len(units) * units.width
        if size > MOST_UNKNOWNS or 24 * size**2 > self.space.summary.budget:
            return False
        grows = isinstance(self.space, WorkingSet) and self.space.screen is not None
        reuse = (self.uses + min(self.strengths + 1, 2 if grows else _REUSE)) / (self.builds + 1)
        build, solve, iteration = self._prices(units)
        iterative = ((self.iterations + 8) * iteration + _CALL_CYCLES) * self._doubt
        return build / reuse + solve < iterative

    def _row_factors(self, rows: ModelRows) -> tuple[Array, Array, Array]:
        smoothing = min(_MOST_SMOOTHING, _SMOOTHING * math.sqrt(self.decrease))
        p, a = row_factors(rows.probabilities, rows.copied.targets, smoothing, self.space.n_threads)
        return p, a, rows.copied.shares

    def _ridge(self, penalty: ElasticNet, point: Point, units: Units) -> Array:
        """The L2 term, and damping that fades with the slope (Yue, Zhou and So, 2019). It bounds
        the change of a score where the model has no curvature."""
        inputs = units.inputs
        if self.damping < _LEAST_DAMPING:
            return penalty.l2[inputs]
        l1 = penalty.l1[inputs]
        excess = least_slopes(units.of(point.coef), units.of(point.gradient), l1)
        damping = self.damping if self.steps <= _DAMPED_STEPS else self.damping * (l1 == 0)
        return penalty.l2[inputs] + damping * excess * self.space.extents[inputs]

    def _iterative_step(
        self, penalty: ElasticNet, point: Point, units: Units, reduction: float
    ) -> Step:
        space, units = self.space, units.in_reading_order(self.space)
        inputs = units.inputs
        rows = self.source.rows(point, inputs, reduction == 0)
        if point.evaluation.loss < _FLOAT32_LOSS or self.steps > _FLOAT32_STEPS:
            self.dtype = FLOAT64
        products = units.products(space, rows.copied.columns(self.dtype), rows.places)
        # Without an L2 term the gap is of first order in the gradient, and r.z of second.
        wanted = reduction if penalty.has_l2 else reduction**2
        wanted = max(wanted if reduction < 1 else 0, self.source.finest_reduction, _TIGHT)
        step, decrease, iterations, fall = descend(
            Curvature(products, *self._row_factors(rows)),
            units.of(point.coef),
            units.of(point.gradient),
            penalty.l1[inputs],
            self._ridge(penalty, point, units),
            space.settings.intercept,
            wanted if reduction else _TIGHT,
            _LOOSENESS / point.value / self._doubt**2 if reduction else 0,
            _MOST_ITERATIONS if reduction else _MOST_EXACT_ITERATIONS,
        )
        self.iterations += (iterations - self.iterations) / 2
        return Step(units.spread(step, len(point.coef)), decrease, fall <= math.sqrt(_TIGHT))

    def _matrix_step(
        self, penalty: ElasticNet, point: Point, needed: Units, reduction: float
    ) -> Step | None:
        self.is_fresh = self.matrix is None
        if self.matrix is None:
            units = self._units(penalty, point, _NEAR_FOR_MATRIX)
            units = units if len(units) < 2 * len(needed) + _SPARE else needed
            self.matrix = self._built(point, units, reduction == 0)
        self.builds, self.uses = self.builds + self.is_fresh, self.uses + 1
        matrix, units = self.matrix, self.matrix.units
        ridge = self._ridge(penalty, point, units)
        if step := matrix.step(penalty, point.coef, point.gradient, ridge):
            return step
        self.matrix, self.is_fresh = None, True
        if matrix.dtype == FLOAT64:
            return self._accurate_step(penalty, point, units)
        self.matrix_dtype = FLOAT64
        return self._matrix_step(penalty, point, needed, reduction)

    def _built(self, point: Point, units: Units, is_exact: bool) -> KeptMatrix:
        inputs, classes = units.coefficients()
        rows, n_threads = self.source.rows(point, inputs, is_exact), self.space.n_threads
        is_faint = point.evaluation.loss < _FLOAT32_LOSS or self.steps > _FLOAT32_STEPS
        dtype = FLOAT64 if is_exact or is_faint else self.matrix_dtype
        classes += len(rows.probabilities) - units.outputs
        factors = self._row_factors(rows)
        values = hessian_matrix(rows.copied.store, rows.places, classes, *factors, dtype, n_threads)
        prices = self._prices(units)
        pass_cycles = 4 * prices.iteration + 20 * units.outputs * self.space.summary.rows
        self.patience = prices.build / 2 / (pass_cycles + prices.solve + _CALL_CYCLES)
        return KeptMatrix(units, len(point.coef), values, dtype)

    def _accurate_step(self, penalty: ElasticNet, point: Point, units: Units) -> Step | None:
        """For columns that are so nearly dependent that no matrix tells them apart."""
        space, inputs = self.space, np.unique(units.inputs)
        rows = self.source.rows(point, inputs, False)
        copied = rows.copied
        size = len(inputs) * units.outputs
        if not copied.targets.loss.has_dual or size > MOST_UNKNOWNS:
            return None
        system = DenseSystem(
            copied.store.take(rows.places),
            copied.shares,
            space.class_totals,
            penalty.on(inputs),
            space.n_threads,
        )
        system.needs_qr = True
        p = rows.probabilities
        direction = np.zeros_like(point.coef)
        direction[inputs], decrease, _ = system.solve(p, point.coef[inputs], point.gradient[inputs])
        return Step(direction, decrease, True)

    def update(self, before: Point, step: Step, length: float, after: Point) -> None:
        decrease, earlier = max(step.decrease, 0) / (before.value or 1), self.decrease
        self.decrease = decrease
        if length < 1:
            self.damping = min(max(_FADING * self.damping, _FIRST_DAMPING / 10), 1)
        else:
            self.damping /= _FADING * length**2
        is_slow = self.steps > 1 and decrease > _SLOW * earlier
        if self.is_fresh and decrease < _MOVED and (is_slow or length < 1):
            self.source.enlarge()
        if self.matrix and not self.is_fresh and self.steps > 1 and 0 < decrease < earlier:
            # As in renting skis, a new matrix is bought once the old one has wasted its price.
            self.patience -= max(1 - math.log(decrease / earlier) / math.log(_FRESH), 0)
        if length != 1 or decrease > _MOVED or (self.steps > 1 and decrease > _STALE * earlier):
            self.patience = -1  # but it still serves for a forecast
        elif self.matrix and (fall := before.value - after.value) > _MEASURABLE * before.value:
            self.matrix.rescale(fall, step.decrease)


def _scaling_slope(penalty: ElasticNet, point: Point) -> float:
    return float(np.vdot(point.gradient, point.coef)) + penalty.norm(point.coef)


def _shift(penalty: ElasticNet, coef: Array, direction: Array) -> None:
    """Adding the same to all of an input's coefficients changes only the penalty, so that has a
    valley in which iterations creep. This moves the step to its bottom."""
    moved = coef + direction
    rows = np.flatnonzero(2 * abs(np.sign(moved) @ np.ones(moved.shape[1])) > moved.shape[1])
    if len(rows := rows[penalty.l1[rows] > 0]):
        direction[rows] = moved[rows] - penalty.best_shifts(moved[rows], rows) - coef[rows]
