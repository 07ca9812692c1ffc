"""A start by L-BFGS, for data so short that a product with the Hessian costs about a pass.

Each pass then serves for both the gradient and the curvature. Where features are little correlated,
that reaches the optimum in under half the time. Elsewhere it soon gives way to Newton's method.
"""

import math
from collections.abc import Callable

import numpy as np

from ..._arrays import Array
from ..._kernels.linalg.vectors import divide_rows, dot
from .cg import Ending, Solution
from .line_search import line_search
from .memory import Memory
from .objective import Objective, Point, Step

_AIM = 0.7  # of the target, for the gap of the features; the proof adds the intercept's
_NEWTON_PASSES = 35  # about what Newton's method takes to finish, with its products
_QUICK = 12  # the same for the next fit of a path, which has a preconditioner
_MOST_STEPS = 70
_RECENT = 6  # steps over which the rate is measured
_PLUNGE = 0.7  # while the value falls to this share, the gap's rate says nothing of the end
_STEEP = 0.9  # of the first slope. Short steps teach the memory more than a search would.


def quasi_newton_start(
    objective: Objective, point: Point, tol: float, steps: int, report: Callable[..., None]
) -> tuple[Point, bool]:
    """A better point after at most so many steps, and whether it came quickly within `tol`.

    Every feature must have an L2 penalty.
    """
    space, penalty = objective.space, objective.penalty
    memory, sizes = Memory(space.n_threads), _sizes(objective)
    slack = np.where(penalty.l2 > 0, 0, np.inf)
    values: list[float] = []
    least_gaps, decrease = [math.inf], 0.0
    for _ in range(min(steps, _MOST_STEPS)):
        loss, target = point.evaluation.loss, tol * point.value
        gap = penalty.fenchel_gap(point.coef, point.gradient, slack, loss)
        if not target or (gap <= _AIM * target and decrease <= target):
            return point, len(values) <= _QUICK
        values.append(point.value)
        least_gaps.append(min(least_gaps[-1], max(gap, decrease) / target))
        if len(values) > _RECENT and _is_slow(values, least_gaps):
            break
        report(loss=point.value, gap=gap / point.value)
        step = _step(objective, point, memory, sizes)
        after, length = line_search(objective, point, step, _STEEP)
        if not length:
            break
        memory.add(point, after)
        point, decrease = after, step.decrease
    return point, False


def _is_slow(values: list[float], least_gaps: list[float]) -> bool:
    """Whether Newton's method would finish sooner. The gaps are in units of the target."""
    fall = least_gaps[-1 - _RECENT] / least_gaps[-1]
    is_plunging = values[-1] < _PLUNGE * values[-1 - _RECENT]
    return not (is_plunging or fall > least_gaps[-1] ** (_RECENT / _NEWTON_PASSES))


def _sizes(objective: Objective) -> Array:
    """Each input's share of the Hessian. Wide data has its total in fewer directions, which only a
    multiple of the penalty treats alike."""
    space, l2 = objective.space, objective.penalty.l2
    excess = max(1 / space.summary.rows - 1 / len(l2), 0)
    return space.squares + excess * objective.loudness[l2 > 0].sum() * l2


def _step(objective: Objective, point: Point, memory: Memory, sizes: Array) -> Step:
    space, n_threads = objective.space, objective.space.n_threads
    # A row's curvature is about the probability that its label lacks, shared among the classes.
    curvature = -math.expm1(-point.evaluation.loss) / len(space.class_totals)
    diagonal, out = -(curvature * sizes + objective.penalty.l2), np.empty_like(point.coef)
    if memory.pairs:
        _, change, bend = memory.pairs[-1]
        divide_rows(change, diagonal, out, n_threads)
        diagonal *= -dot(change, out, n_threads) / bend

    def solve(gradient: Array) -> Solution:
        divide_rows(gradient, diagonal, out, n_threads)
        return Solution(out, 0.0, 1, Ending.SOLVED)

    found = memory.step(point.gradient, solve)
    return Step(found.step, found.decrease)
