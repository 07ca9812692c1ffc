"""The duality gap, which bounds the distance to the optimum (Boyd and Vandenberghe, 2004, 5.5).

For any rows of probabilities q, with G = sum(share x (q - y)'),

    objective(W) - optimum  <=  sum(share KL(q || p)) + R(W) + R*(-G) + <W, G>.

The plain choice q = p is loose in inputs that are loud beside their penalty, and infinite in those
that have none, like the intercept. So q takes an exact Newton step in these *stiff* inputs. Any q
gives a bound, so it takes that step on a sample of the rows, and equals p on the others.
"""

import math
from bisect import bisect
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ..._arrays import FLOAT64, Array
from ..._kernels.newton.terms import gradient_sizes, squares_over
from ...data.passes import HEAD_BYTES, Sample
from .dense_system import MOST_UNKNOWNS, DenseSystem, dense_cycles
from .dual import DualPoint, dual_point
from .head_dual import head_dual_point
from .objective import FREE_LOUDNESS, ROUNDING, Objective, Point, Step, hidden_gap
from .parametrisations.columns import Columns
from .sample_dual import STEP_SHARE, CloseSolver, sample_dual_point

_LOUD = 1e6  # below this loudness, a few more iterations are cheaper than an exact step
_DEAFENING = 1e14  # above this, they may not be enough
_STANDS_OUT = 1e3  # times the loudness of the inputs that do not fit in the system
_CHEAP_CYCLES = 3e6  # or this share of a pass:
_CHEAP_SHARE = 0.3
_SAMPLE_CYCLES = 1e6  # the same for the first sample, which every point of a path pays for
_ROWS_PER_UNKNOWN, _FEWEST_ROWS = 10, 1000
_HEAD_ROWS_PER_UNKNOWN = 100  # a head has only part of its row's curvature
_WORTH_TRYING = 3.0  # times the target, for the gap of the other inputs at q = p
_FIRST_EXCESS = 0.02  # a guess at the proved gap over the last step's decrease
_FIRST_STEP_EXCESS = 4.0  # the same for a sampled step's dual point, over the gap
_WORTH_A_SOLVE = 10.0  # times the target: a smaller gap at q = p is gone after one more step
_FINEST_REDUCTION = 1e-10
_COPY_CYCLES = 30  # for each value of a sample
_NEAR = 1e-2  # the relative decrease below which that gap is looked at
_MARGIN = 0.1  # of the target, which the next step aims at
# A gradient counts as zero within the rounding of its sum. Where columns without a penalty depend
# on each other, nothing can cancel that rounding, so the slack is generous.
_SLACK, _FREE_SLACK = 4.0, 1e-13


@dataclass
class Proof:
    gap: float = math.inf  # absolute, at this point
    lower_bound: float = 0.0  # on the optimum, with room for the rounding of other points' values
    reduction: float = 1.0
    suggestion: Step | None = None
    is_outgrown: bool = False  # the optimum needs features that the coordinates lack


@dataclass
class Evidence:
    """The last dual point's system, from which separation can be told."""

    system: DenseSystem
    probabilities: Array
    dropped: Array | None


class Prover(Protocol):
    evidence: Evidence | None

    def attempt(self, point: Point, last: Step | None, target: float, is_final: bool) -> Proof:
        """May return no proof without trying, while the `target` gap is out of reach."""


def gradient_slack(objective: Objective, point: Point, inputs: Array | slice) -> Array:
    space = objective.space
    share = _SLACK * ROUNDING[space.settings.dtype.itemsize] / math.sqrt(space.summary.rows)
    sizes = gradient_sizes(space.squares[inputs], space.extents[inputs], point.evaluation.loss)
    sizes *= np.where(objective.loudness[inputs] < FREE_LOUDNESS, share, max(share, _FREE_SLACK))
    return sizes


def duality_gap(
    objective: Objective,
    point: Point,
    gradient: Array,
    divergence: float,
    slack: Array,
    target: float,
) -> float:
    """At a q with this gradient and divergence from p. Inputs without slack were not solved for."""
    penalty, rounding = objective.penalty, ROUNDING[objective.space.settings.dtype.itemsize]
    gap = divergence + penalty.fenchel_gap(point.coef, gradient, slack, point.evaluation.loss)
    # The slack itself could hide this much, if the data had directions as faint as its rounding.
    gap += min(squares_over(slack, penalty.l2, 0), _MARGIN * target)
    unsolved = slack == 0 if rounding == ROUNDING[8] else np.isfinite(objective.loudness)
    loudness = objective.loudness[unsolved & (objective.space.squares > 0)].sum()
    space, noise = objective.space, objective.float64_noise(point)
    hidden = hidden_gap(space.settings.dtype, loudness, space.summary.rows) * point.value
    # Rounded scores only make the pass's q differ from p, which is of second order.
    hidden += (noise * rounding / ROUNDING[8]) ** 2 / (point.value or 1)
    return (math.sqrt(gap) + math.sqrt(hidden)) ** 2 + noise if gap >= 0 else math.inf


def _fewest_rows(space: Columns, inputs: int) -> float:
    unknowns = inputs * len(space.settings.classes)
    return min(max(_FEWEST_ROWS, _ROWS_PER_UNKNOWN * unknowns), space.summary.rows)


def _cheap_cycles(space: Columns) -> float:
    return max(_CHEAP_CYCLES, _CHEAP_SHARE * space.pass_cycles)


def stiff_inputs(objective: Objective) -> Array | None:
    """The inputs without a penalty, and those that are far louder than the rest, or all if that
    costs little. None if the first are too many for an exact step."""
    space, classes = objective.space, len(objective.space.settings.classes)
    loudness = np.where(space.squares > 0, objective.loudness, 0)
    most, free = max(MOST_UNKNOWNS // (classes - 1), 1), int(np.isinf(loudness).sum())
    if free > most:
        return None

    def is_dear(inputs: int) -> bool:
        return dense_cycles(_fewest_rows(space, inputs), inputs, classes) > _cheap_cycles(space)

    cheap = bisect(range(1, most + 1), False, key=is_dear)
    if cheap >= len(loudness) and objective.penalty.is_smooth and space.has_blocks:
        return np.arange(len(loudness))
    room = max(cheap, free, min(int((loudness > _DEAFENING).sum()), most))
    loud = np.sort(loudness[loudness > _LOUD / _STANDS_OUT])[::-1]
    least = max(_LOUD, _STANDS_OUT * loud[room]) if len(loud) > room else _LOUD
    return np.flatnonzero(loudness > least)


class SampleProver:
    """Its sample grows whenever that is what stands in the way."""

    def __init__(
        self, objective: Objective, stiff: Array, solver: CloseSolver | None = None
    ) -> None:
        space, self.objective, self.draws = objective.space, objective, 0
        self.has_suggested, self.excess = False, _FIRST_EXCESS
        self.solver = solver if len(stiff) < space.shape[0] else None
        self.earlier_decrease, self.step_excess = math.inf, _FIRST_STEP_EXCESS
        self.evidence: Evidence | None = None
        self.stiff, classes = stiff, len(space.settings.classes)
        row_cycles = dense_cycles(1, len(stiff), classes) - dense_cycles(0, len(stiff), classes)
        row_cycles += 2 * space.pass_cycles / space.summary.rows + _COPY_CYCLES * (len(stiff) + 4)
        spare = max(_SAMPLE_CYCLES, _CHEAP_SHARE * space.pass_cycles)
        self.size = max(_fewest_rows(space, len(stiff)), spare / row_cycles)
        self.most_rows = space.affordable_rows(8 * (len(stiff) + 6 * classes))
        if space.settings.keeps_heads:
            self.size = _HEAD_ROWS_PER_UNKNOWN * len(stiff) * classes
            self.most_rows = space.affordable_rows(8 * len(stiff) + HEAD_BYTES)

    def attempt(self, point: Point, last: Step | None, target: float, is_final: bool) -> Proof:
        objective, stiff = self.objective, self.stiff
        decrease = 0 if last is None else last.decrease
        rate = min(max(decrease / self.earlier_decrease, _FIRST_EXCESS), 1)
        self.earlier_decrease = decrease or math.inf
        if decrease > _NEAR * point.value and not is_final:
            return Proof()
        slack = np.zeros(len(objective.loudness))
        slack[stiff] = np.inf
        others = objective.penalty.fenchel_gap(
            point.coef, point.gradient, slack, point.evaluation.loss
        )
        reduction = min(_MARGIN * target / others, 1.0) if others > 0 else 1.0
        is_within_reach = last is not None and decrease * rate * self.step_excess <= target
        if self.solver and is_within_reach and _WORTH_A_SOLVE * target < others < math.inf:
            return self._by_a_step(self.solver, point, target, reduction)
        is_close = last is not None and decrease <= target
        # The gap of the other inputs falls when the stiff ones move, but only so far.
        is_promising = others <= _WORTH_TRYING * target or (is_close and len(stiff) > 1)
        is_converged = decrease <= target * self.size / objective.space.summary.rows / 4
        if not (is_final or (is_promising and (is_converged or decrease * self.excess <= target))):
            return Proof(reduction=reduction)
        slack[stiff] = gradient_slack(objective, point, stiff)
        dual = self._dual_point(point, slack[stiff], is_close or is_final)
        if is_converged and last and (dual is None or dual.divergence > target / 2):
            self.size *= 4
        if dual is None:
            return Proof(reduction=reduction)
        gap = duality_gap(objective, point, dual.gradient, dual.divergence, slack, target)
        reduction = min(_MARGIN * target / gap, reduction) if 0 < gap < math.inf else reduction
        if last and gap < math.inf:
            self.excess = gap / (decrease or gap) / _WORTH_TRYING
        bound = point.value - gap - 2 * objective.noise(point)
        # Newton's own steps must get their turn, in case the suggestion runs into a wall.
        self.has_suggested = (
            dual.hidden_step is not None
            and gap > target
            and is_converged
            and not self.has_suggested
        )
        suggestion = dual.hidden_step if self.has_suggested else None
        return Proof(gap, bound, reduction, suggestion)

    def _by_a_step(
        self, solver: CloseSolver, point: Point, target: float, reduction: float
    ) -> Proof:
        """If it fails, its step is as good as the one that would have come next."""
        objective, gap = self.objective, math.inf
        step, sample, hessian = solver(objective, point, max(reduction, _FINEST_REDUCTION))
        first = sample_dual_point(objective, point, step.direction, sample, hessian)
        if first is not None and first.divergence <= target:
            slack, share = np.zeros(len(objective.loudness)), 1 - STEP_SHARE
            slack[self.stiff] = gradient_slack(objective, point, self.stiff)
            # The gradient is linear in q, and the divergence is convex.
            rest = replace(point, gradient=first.gradient / share)
            if second := self._dual_point(rest, slack[self.stiff], False):
                divergence = first.divergence + share * second.divergence
                gradient = share * second.gradient
                gap = duality_gap(objective, point, gradient, divergence, slack, target)
        if first is None or first.divergence <= target:
            self.step_excess *= _WORTH_A_SOLVE
        else:
            self.step_excess = first.divergence / (step.decrease or first.divergence)
        return Proof(gap, max(point.value - gap - 2 * objective.noise(point), 0), reduction, step)

    def _dual_point(self, point: Point, slack: Array, may_drop: bool) -> DualPoint | None:
        """With the gradient of all inputs."""
        objective, stiff, space = self.objective, self.stiff, self.objective.space
        if not len(stiff):
            return DualPoint(np.empty(0), point.gradient, 0.0)
        self.draws -= 1
        sample = space.sample(point.evaluation, self.size, self.draws, self.most_rows, None)
        if sample.importance.heads is not None:
            return head_dual_point(objective, point, sample, stiff)
        return self._dense_dual_point(point, sample, slack, may_drop)

    def _dense_dual_point(
        self, point: Point, sample: Sample, slack: Array, may_drop: bool
    ) -> DualPoint | None:
        objective, stiff, space = self.objective, self.stiff, self.objective.space
        if not len(sample.factors):
            return None
        hessian = sample.hessian(point.coef[: space.shape[0]], space.n_threads)
        p = hessian.terms()[0]
        p /= p.sum(axis=0, dtype=FLOAT64)
        penalty = objective.penalty.on(stiff)
        system = DenseSystem(
            sample.columns(stiff), sample.shares(), space.class_totals, penalty, space.n_threads
        )
        coef, gradient = point.coef[stiff], point.gradient[stiff]
        solution = system.solve(p, coef, gradient)
        dual = dual_point(system, p, coef, gradient, solution, may_drop, slack)
        if dual is None:
            return None
        self.evidence = Evidence(system, p, dual.dropped)
        whole = point.gradient
        if len(stiff) < len(whole):
            whole = hessian.transposed_product(dual.residuals[-whole.shape[1] :].T)
            whole += point.gradient
            whole[stiff] = dual.gradient
            dual.gradient = whole
        if step := dual.hidden_step:
            direction = np.zeros_like(point.coef)
            direction[stiff] = step.direction
            dual.hidden_step = Step(direction, step.decrease, ignores_rows=True)
        return dual
