"""The duality gap of a working set. ../proof.py has the bound, and the meaning of stiff inputs."""

import math
from typing import NamedTuple

import numpy as np

from ...._arrays import Array
from ...._kernels.newton.dense import relative_changes
from ...._kernels.proximal.curvature import Curvature
from ...._kernels.proximal.descent import descend
from ...._kernels.proximal.probabilities import chi_squared
from ...._kernels.proximal.products import Products
from ....penalties import ElasticNet
from ..dense_system import DenseSystem
from ..dual import LEAST_CHANGE, dual_point
from ..objective import Objective, Point, Step
from ..proof import Evidence, Proof, duality_gap, gradient_slack
from .units import working_units
from .working_set import MOST_STIFF, WorkingSet

_DEAFENING = 1e18  # a loudness at which the gradient's rounding nears what the gap can bear
_FEWEST_ROWS, _ROWS_PER_CLASS = 250, 20  # on which the intercept is made stationary
_NEAR, _FAR = 1e-3, 3e-2  # relative decreases between which it pays to look for more features
_MARGIN = 0.3  # of the target, which the next step aims at
_FEWEST_REPAIRED = 1000  # coefficients; with fewer, another Newton step is cheaper
_REPAIR_COST, _WORTH_REPAIRING = 1.5, 5.0  # times the mean error, and times that gap
_REPAIR_MARGIN, _MOST_REPAIRS = 0.05, 100  # of the target, and iterations
_STEEP = 0.98  # of its threshold, a slope that a repair could push past it
_NEGLIGIBLE = 0.3  # of the target, a divergence that needs no closer bound


class _Moved(NamedTuple):
    """A dual point q that differs from p in every `stride`th row."""

    residuals: Array  # share (q - p) in those rows
    stride: int
    gradient: Array
    divergence: float


class WorkingSetProver:
    def __init__(self, objective: Objective, space: WorkingSet) -> None:
        assert isinstance(objective.penalty, ElasticNet)
        self.objective, self.penalty = objective, objective.penalty
        self.space = space
        self.evidence: Evidence | None = None
        (self.stiff,) = ((objective.loudness > _DEAFENING) & (space.squares > 0)).nonzero()
        if len(self.stiff) * space.shape[1] > MOST_STIFF:
            self.stiff = self.stiff[np.isinf(objective.loudness[self.stiff])]
        enough = max(_FEWEST_ROWS, _ROWS_PER_CLASS * space.shape[1])
        is_plain = len(self.stiff) <= space.settings.intercept
        self.stride = max(space.summary.rows // enough, 1) if is_plain else 1
        # A guess at the chi-squared distance of the targets from the probabilities.
        self.distance = float(space.rows.targets.classes)

    def attempt(self, point: Point, last: Step | None, target: float, is_final: bool) -> Proof:
        space, residuals = self.space, point.evaluation.importance.residuals
        decrease = 0.0 if last is None or is_final else last.decrease / point.value
        if decrease and (space.is_crowded or _NEAR < decrease < _FAR):
            if not space.holds_others(residuals):
                return Proof(is_outgrown=True)
            space.is_crowded = False
        if decrease > _NEAR:
            return Proof(reduction=_MARGIN * target / point.value)
        slack = np.zeros(space.shape[0])
        slack[self.stiff] = np.inf
        mixing = min(point.evaluation.loss, math.sqrt(target * self.distance) / 2)
        plain = self.penalty.fenchel_gap(point.coef, point.gradient, slack, mixing)
        hoped = plain if plain <= target else self._gap_after_repair(point, plain)
        if hoped > target and not is_final:
            return Proof(reduction=_MARGIN * target / hoped)
        slack[self.stiff] = gradient_slack(self.objective, point, self.stiff)
        repaired = None
        if hoped < plain:
            repaired = self._repaired(point, _REPAIR_MARGIN * target / plain)
        dual = self._stationary(
            point, repaired, slack, last is not None and last.decrease <= target
        )
        if dual is None or dual.divergence > target / 2:
            self.stride = 1
        if dual is None:
            return Proof(reduction=_MARGIN)
        gap = duality_gap(
            self.objective, point, *self._mixed(point, dual, slack, target), slack, target
        )
        if not (gap <= target or is_final):
            return Proof(reduction=_MARGIN * (target / gap if gap < math.inf else 1))
        if space.screen:
            changes = space.column_passes.spread(dual.residuals, dual.stride)
            if not space.holds_others(residuals + changes):
                return Proof(is_outgrown=True)
        return Proof(gap, point.value - gap - 2 * self.objective.noise(point), _MARGIN)

    def _gap_after_repair(self, point: Point, plain: float) -> float:
        """A guess. Under a pure norm, the plain gap follows the worst error of any unit's slope.
        Once no slope is too steep, the gap follows their mean error, which can be far smaller."""
        penalty, coef = self.penalty, point.coef
        if penalty.has_l2 or np.count_nonzero(coef) < _FEWEST_REPAIRED:
            return plain
        errors = penalty.l1[:, None] * penalty.sizes(coef) + penalty.pooled(coef * point.gradient)
        hoped = _REPAIR_COST * float(abs(errors).sum())
        return hoped if _WORTH_REPAIRING * hoped < plain else plain

    def _repaired(self, point: Point, reduction: float) -> _Moved | None:
        """The q nearest to p at which no slope is too steep. That is Newton's step for coefficients
        that all start from zero, so it has no valley in which one gives way to another."""
        space, rows, penalty = self.space, self.space.rows, self.penalty
        units = working_units(penalty, point.coef, point.gradient, _STEEP, 0, point.coef.size)
        units = units.in_reading_order(space)
        p = point.evaluation.importance.probabilities
        products = units.products(
            space, rows.columns(space.curvature_dtype), space.inputs[units.inputs]
        )
        slopes, l1 = units.of(point.gradient), penalty.l1[units.inputs]
        step = descend(
            Curvature(products, p, p, rows.shares),
            0 * slopes,
            slopes,
            l1,
            0 * l1,
            space.settings.intercept,
            reduction**2,
            0,
            _MOST_REPAIRS,
        )[0]
        changes = np.zeros_like(p)
        everything = Products(rows.store, space.inputs, None, units.outputs, space.n_threads)
        everything.scores(units.spread(step, len(point.coef)), changes[-units.outputs :])
        least, divergence = relative_changes(p, changes, rows.shares)
        if not least >= LEAST_CHANGE:
            return None
        residuals = (rows.shares * p * changes)[-units.outputs :]
        return _Moved(residuals, 1, point.gradient + everything.gradient(residuals), divergence)

    def _stationary(
        self, point: Point, repaired: _Moved | None, slack: Array, may_drop: bool
    ) -> _Moved | None:
        """p or the `repaired` q, moved on some rows until the stiff inputs need no more than their
        slack."""
        space, stiff, stride = self.space, self.stiff, self.stride
        q = p = point.evaluation.importance.probabilities[:, ::stride].copy()
        if not len(stiff):
            return repaired or _Moved(0 * p[-space.shape[1] :], stride, point.gradient, 0.0)
        columns, shares = space.thinned(stiff, stride)
        gradient = repaired.gradient if repaired else point.gradient
        if repaired:
            earlier = repaired.residuals[:, ::stride] / shares
            q = np.maximum(p + (earlier if len(earlier) > 1 else earlier * [[-1], [1]]), 0)
        penalty = self.penalty.on(stiff)
        system = DenseSystem(columns, shares, space.class_totals, penalty, space.n_threads)
        given = q, point.coef[stiff], gradient[stiff]
        found = dual_point(system, *given, system.solve(*given), may_drop, slack[stiff])
        if found is None:
            return None
        self.evidence = Evidence(system, q, found.dropped)
        changes = found.residuals[-space.shape[1] :]
        gradient = gradient + space.column_passes.gradient(changes, stride)
        gradient[stiff] = found.gradient
        if not repaired:
            return _Moved(changes, stride, gradient, found.divergence)
        # KL(new || p) = KL(new || q) + KL(q || p) + sum((new - q) log(q / p)).
        logs = np.log(np.divide(q, p, out=np.ones_like(p), where=q > 0))
        crossed = float(np.vdot(changes, logs if len(logs) > 2 else np.diff(logs.T)))
        residuals = repaired.residuals + space.column_passes.spread(changes, stride)
        return _Moved(residuals, 1, gradient, found.divergence + repaired.divergence + crossed)

    def _mixed(
        self, point: Point, dual: _Moved, slack: Array, target: float
    ) -> tuple[Array, float]:
        """The gradient and divergence of q, mixed with just enough of the targets for a pure norm.

        The divergence is at most the chi-squared distance, which grows with the square of that
        share. The penalty's own bound, which knows no rows, grows with the share itself.
        """
        if self.penalty.has_l2:
            return dual.gradient, dual.divergence
        share = self.penalty.feasible_share(-dual.gradient, slack)
        divergence = dual.divergence + (1 - share) * point.evaluation.loss
        if divergence > _NEGLIGIBLE * target:
            (p, residuals), shares = point.evaluation.importance, self.space.rows.shares
            n_threads, rows = self.space.n_threads, slice(None, None, dual.stride)
            self.distance = chi_squared(p, residuals, shares, n_threads)
            moved = chi_squared(p[:, rows].copy(), dual.residuals, shares[rows].copy(), n_threads)
            # The root of that distance is a norm.
            root = share * math.sqrt(moved) + (1 - share) * math.sqrt(self.distance)
            divergence = min(divergence, root * root)
        return share * dual.gradient, divergence
