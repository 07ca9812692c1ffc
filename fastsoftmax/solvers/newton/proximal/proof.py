"""The duality gap of a working set. ../proof.py has the bound, and the meaning of stiff inputs."""

import math

import numpy as np

from ...._arrays import Array
from ...._kernels.newton.dense import relative_changes
from ...._kernels.proximal.curvature import Curvature
from ...._kernels.proximal.descent import descend
from ...._kernels.proximal.scores import chi_squared, probabilities_of
from ....penalties import ElasticNet
from ..dense_system import DenseSystem
from ..dual import LEAST_CHANGE, DualPoint, dual_point
from ..objective import Objective, Point, Step
from ..proof import Evidence, Proof, duality_gap, gradient_slack
from .units import working_units
from .working_set import MOST_STIFF, WorkingSet

_DEAFENING = 1e18  # a loudness at which the gradient's rounding nears what the gap can bear
_FEWEST_ROWS, _ROWS_PER_CLASS = 1000, 50  # on which the intercept is made stationary
_NEAR, _FAR = 1e-3, 3e-2  # relative decreases between which it pays to look for more features
_MARGIN = 0.3  # of the target, which the next step aims at
_FEWEST_REPAIRED = 1000  # coefficients; with fewer, another Newton step is cheaper
_REPAIR_COST, _WORTH_REPAIRING = 1.5, 5.0  # times the mean error, and times that gap
_REPAIR_MARGIN, _MOST_REPAIRS = 0.05, 100  # of the target, and iterations
_STEEP = 0.98  # of its threshold, a slope that a repair could push past it


class WorkingSetProver:
    def __init__(self, objective: Objective, space: WorkingSet) -> None:
        assert isinstance(objective.penalty, ElasticNet)
        self.objective, self.penalty = objective, objective.penalty
        self.space = space
        self.evidence: Evidence | None = None
        loudness = np.where(space.squares > 0, objective.loudness, 0)
        self.stiff = np.flatnonzero(loudness > _DEAFENING)
        if len(self.stiff) * space.shape[1] > MOST_STIFF:
            self.stiff = np.flatnonzero(np.isinf(loudness))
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
        dual: DualPoint | None = DualPoint(np.zeros_like(residuals), point.gradient, 0.0)
        if hoped < plain:
            dual = self._repaired(point, _REPAIR_MARGIN * target / plain)
        is_close = last is not None and last.decrease <= target
        dual = dual and self._stationary(point, dual, slack, is_close)
        if dual is None or dual.divergence > target / 2:
            self.stride = 1
        if dual is None:
            return Proof(reduction=_MARGIN)
        gap = duality_gap(self.objective, point, *self._mixed(point, dual, slack), slack, target)
        if not (gap <= target or is_final):
            return Proof(reduction=_MARGIN * (target / gap if gap < math.inf else 1))
        if not space.holds_others(residuals + dual.residuals):
            return Proof(is_outgrown=True)
        return Proof(gap, point.value - gap - 2 * self.objective.noise(point), _MARGIN)

    def _gap_after_repair(self, point: Point, plain: float) -> float:
        """A guess. Under a pure norm, the plain gap follows the worst error of any unit's slope.
        Once no slope is too steep, the gap follows their mean error, which can be far smaller."""
        penalty, coef = self.penalty, point.coef
        if penalty.l2.any() or np.count_nonzero(coef) < _FEWEST_REPAIRED:
            return plain
        errors = penalty.l1[:, None] * penalty.sizes(coef) + penalty.pooled(coef * point.gradient)
        hoped = _REPAIR_COST * float(abs(errors).sum())
        return hoped if _WORTH_REPAIRING * hoped < plain else plain

    def _repaired(self, point: Point, reduction: float) -> DualPoint | None:
        """The q nearest to p at which no slope is too steep. That is Newton's step for coefficients
        that all start from zero, so it has no valley in which one gives way to another."""
        space, rows, penalty = self.space, self.space.rows, self.penalty
        units = working_units(penalty, point.coef, point.gradient, _STEEP, 0, point.coef.size)
        units = units.in_reading_order(space)
        p = self._probabilities(point, 1)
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
        space.products.scores(units.spread(step, len(point.coef)), changes[-units.outputs :])
        least, divergence = relative_changes(p, changes, rows.shares)
        if not least >= LEAST_CHANGE:
            return None
        residuals = (rows.shares * p * changes)[-units.outputs :]
        return DualPoint(residuals, point.gradient + space.products.gradient(residuals), divergence)

    def _probabilities(self, point: Point, stride: int) -> Array:
        scores = np.ascontiguousarray(point.evaluation.importance.scores[:, ::stride])
        return probabilities_of(scores)

    def _stationary(
        self, point: Point, dual: DualPoint, slack: Array, may_drop: bool
    ) -> DualPoint | None:
        """`dual`, moved on some rows until the stiff inputs need no more than their slack."""
        space, stiff, rows = self.space, self.stiff, slice(None, None, self.stride)
        if not len(stiff):
            return dual
        columns = space.rows.store.take(space.inputs[stiff])[:, rows].copy()
        shares, p = space.rows.shares[rows].copy(), self._probabilities(point, self.stride)
        earlier = dual.residuals[:, rows] / shares
        q = np.maximum(p + (earlier if len(earlier) > 1 else earlier * [[-1], [1]]), 0)
        penalty = self.penalty.on(stiff)
        system = DenseSystem(columns, shares, space.class_totals, penalty, space.n_threads)
        coef, gradient = point.coef[stiff], dual.gradient[stiff]
        solution = system.solve(q, coef, gradient)
        found = dual_point(system, q, coef, gradient, solution, may_drop, slack[stiff])
        if found is None:
            return None
        self.evidence = Evidence(system, q, found.dropped)
        changes = np.zeros_like(dual.residuals)
        changes[:, rows] = found.residuals[-len(changes) :]
        whole = dual.gradient + space.products.gradient(changes)
        whole[stiff] = found.gradient
        # KL(new || p) = KL(new || q) + KL(q || p) + sum((new - q) log(q / p)).
        divergence = found.divergence + dual.divergence
        if dual.divergence:
            logs = np.log(np.divide(q, p, out=np.ones_like(p), where=q > 0))
            divergence += float(
                np.vdot(changes[:, rows], logs if len(logs) > 2 else np.diff(logs.T))
            )
        return DualPoint(dual.residuals + changes, whole, divergence)

    def _mixed(self, point: Point, dual: DualPoint, slack: Array) -> tuple[Array, float]:
        """The gradient and divergence of q, mixed with just enough of the targets for a pure norm.

        The divergence is at most the chi-squared distance, which grows with the square of that
        share. The penalty's own bound, which knows no rows, grows with the share itself.
        """
        if self.penalty.l2.any():
            return dual.gradient, dual.divergence
        share, values = (
            self.penalty.feasible_share(-dual.gradient, slack),
            point.evaluation.importance,
        )
        divergence = dual.divergence + (1 - share) * point.evaluation.loss
        moved = share * dual.residuals - (1 - share) * values.residuals
        rows, n_threads = self.space.rows, self.space.n_threads
        distance = chi_squared(values.scores, rows.targets, moved, rows.shares, n_threads)
        self.distance = distance / (1 - share) ** 2
        return share * dual.gradient, min(divergence, distance)
