"""One problem at many strengths of penalty."""

import math
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np

from ..._arrays import Array
from ...data.statistics import Summary
from .problem import Fit, Model, Problem

# C times the weighted sum of squares of X. At the first, the model has barely left zero.
_STRONG, _WEAK = 1e1, 1e7
_WEAK_FOR_A_COLUMN = 1e2  # the same, of a quiet column alone
# In log C, for extrapolation along a line and along a parabola.
_LONGEST_STRIDE = {2: 3.0, 3: 2.0}
_REACH = 1.5  # strides beyond the last point
_GUIDED_TOL, _GUIDED_ROWS, _GUIDED_LOUDNESS = 1e-5, 4, 1e10  # the rows are for each unknown

Guide = Callable[[float], Model]  # from C to the optimum for similar rows
Trail = list[tuple[float, Array]]  # log C, and the coordinates or their offset from a guide


def automatic_range(summary: Summary, centred: bool, weights: Array) -> tuple[float, float]:
    """The values of C between which an L2 penalty with these weights matters, in any units."""
    squares = summary.columns.squares(centred)[weights > 0] / weights[weights > 0]
    squares *= summary.columns.weight
    squares = np.sort(squares[squares > 0]) if squares.any() else np.ones(1)
    # One loud column must not end the range before the quiet ones have entered the model.
    weak = max(_WEAK / squares.sum(), _WEAK_FOR_A_COLUMN / squares[len(squares) // 4])
    return float(_STRONG / squares.sum()), float(weak)


def solve_path(
    problem_up_to: Callable[[float], Problem],
    Cs: Array,
    max_iter: int,
    start: Model | None,
    guide: Guide | None = None,
) -> Iterator[Fit]:
    """Each fit starts from the ones before, and the first from `start`.

    A path bends much as its `guide` does, so only its offset from that is extrapolated.
    """
    problem = problem_up_to(Cs.max())
    guide = guide if _can_follow_a_guide(problem) else None
    trail: Trail = []
    sloped: Trail = []  # with the gradient of the loss under each point
    for C in Cs.tolist():
        if not problem.loss.is_convex:
            # Another start could end in another valley than a single fit.
            problem, start, trail, sloped = problem_up_to(C), None, [], []
        setup, space, base = problem.setup, problem.setup.space, None
        if guide:
            base = problem.coordinates_of(*guide(C))
            base[space.squares == 0] = 0  # only rows that this problem lacks could have set these
        if trail:
            trail = [(at, space.widened(point)) for at, point in trail]
            ahead = _next_point(problem, C, trail, sloped)
            problem.coordinates = ahead if base is None else base + ahead
        elif base is not None:
            problem.coordinates = base
        fit, start = problem.solve(C, max_iter, lambda *_, **__: None, start), None
        assert problem.coordinates is not None
        point = problem.coordinates if base is None else problem.coordinates - base
        if problem.setup is not setup:
            trail, sloped = [], []
        # An L1 path has kinks, and an offset is mostly noise: a parabola suits neither.
        kept = 1 if guide or problem.shape.l1_ratio else 2
        trail = [*trail[-kept:], (math.log(C), point)]
        if problem.setup.has_forecasts:
            sloped = [(at, both) for at, both in sloped[-2:] if both.shape[1] == len(point)]
            sloped.append((math.log(C), np.array([point, problem.slopes])))
        yield fit


def _next_point(problem: Problem, C: float, trail: Trail, sloped: Trail) -> Array:
    setup, place = problem.setup, math.log(C)
    penalty = setup.space.penalty(problem.shape, problem.strength(C))
    if len(sloped) > 1:
        ahead = setup.forecast(penalty, *_extrapolated(sloped, place))
        if ahead is not None:
            return ahead
    return penalty.on_face(trail[-1][1], _extrapolated(trail, place))


def _can_follow_a_guide(problem: Problem) -> bool:
    """A guide has seen held-out rows, so the optimum must be unique and well determined, and be
    reached closely enough to leave no trace of the start."""
    l2 = problem.weakest * problem.weights[0]
    squares = problem.summary.columns.squares(problem.intercept)
    return bool(
        problem.setup.route.basis == "columns"
        and not problem.shape.l1_ratio
        and problem.tol <= _GUIDED_TOL
        and problem.summary.rows >= _GUIDED_ROWS * len(l2) * (len(problem.classes) - 1)
        and (squares < _GUIDED_LOUDNESS * l2).all()
    )


def _extrapolated(trail: Trail, to: float) -> Array:
    """The value at `to` of the polynomial through as many of the last points as lie closely and
    evenly enough."""
    if len(trail) == 1:
        return trail[0][1]
    places, last = [at for at, _ in trail], to - trail[-1][0]
    strides, longest = [b - a for a, b in pairwise(places)], _LONGEST_STRIDE[len(trail)]
    if not all(0 < abs(stride) < longest and 0 < last / stride < _REACH for stride in strides):
        return _extrapolated(trail[1:], to)
    first, *rest = [
        math.prod([(to - other) / (at - other) for other in places if other != at]) * point
        for at, point in trail
    ]
    for term in rest:
        first += term
    return first
