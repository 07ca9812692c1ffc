"""A step length that meets the weak Wolfe conditions (Nocedal and Wright, 2006, section 3.5).

Each trial is an ordinary pass, so the one that is accepted is the next point.
"""

import math
from typing import NamedTuple

from ..._arrays import Array
from .objective import Objective, Point, Step

_ARMIJO = 0.02  # the share of the first slope's promise that a step must keep
# A step is too short while it ends at this share of the first slope. Newton's step on an
# exponential tail ends at 1/e, so at the first threshold it is doubled. After a cut, any flattening
# shows that the next Hessian feels the row that caused it.
_STEEP, _STEEP_AFTER_CUT = 0.35, 0.9
_SLOPING, _PAST = 0.1, 1.2  # the same share where trials are cheap; and exponentials flatten out
_MOST_TRIALS = 40
_LONGEST = 1e6


class _Trial(NamedTuple):
    length: float
    value: float
    slope: float


def line_search(
    objective: Objective, start: Point, step: Step, steep: float = _STEEP
) -> tuple[Point, float]:
    """The next point and the step's length, which is 0 if no better point was found."""
    direction, best, length = step.direction, start, 1.0
    first_slope = objective.slope(start, direction)
    if not first_slope < 0:
        return start, 0.0
    # Under a norm the first slope can be far steeper than the rest, unlike the model's mean one.
    promise = max(first_slope, -2 * step.decrease)
    short, long = _Trial(0.0, start.value, first_slope), None
    for count in range(_MOST_TRIALS):
        point = objective.at(start.coef + (direction if length == 1 else length * direction))
        trial = _Trial(length, point.value, objective.slope(point, direction))
        if not _descends(objective, start, trial, promise):
            long = trial
        elif trial.slope >= promise * (steep if long is None else _STEEP_AFTER_CUT):
            is_short = long is None and trial.slope < _SLOPING * promise
            if is_short and objective.space.has_cheap_trials:
                return _stretched(objective, start, direction, point, trial, promise)
            return point, length
        else:
            short, best = trial, point
        del point
        length = _between(short, long, count) if long else length * max(2, length)
        if not short.length < length < (long.length if long else _LONGEST):
            break
    return best, short.length


def _stretched(
    objective: Objective, start: Point, direction: Array, point: Point, at: _Trial, promise: float
) -> tuple[Point, float]:
    """The better of `point` and one a little past where the slopes' secant is zero."""
    length = at.length * _PAST * promise / (promise - at.slope)
    further = objective.at(start.coef + length * direction)
    return (further, length) if further.value < point.value else (point, at.length)


def _descends(objective: Objective, start: Point, trial: _Trial, promise: float) -> bool:
    """Where values are lost in rounding, slopes decide (Hager and Zhang, 2005)."""
    change = trial.value - start.value
    if change <= _ARMIJO * trial.length * promise:
        return True
    return trial.slope <= (2 * _ARMIJO - 1) * promise and change <= objective.noise(start)


def _between(short: _Trial, long: _Trial, count: int) -> float:
    """The least point of the tangent at `short` plus a power of the distance from it.

    That is exact for a parabola. A row of negligible probability is missing from Newton's model
    but stands like a wall in a long step's way, which a high power fits. Past the wall the loss is
    a line, the power is near 1, and the wall lies where the tangents meet.
    """
    width, bend = long.length - short.length, long.slope - short.slope
    rise = long.value - short.value - short.slope * width
    if not math.isfinite(rise + bend):
        share = 1e-3
    elif not 0 < rise < bend * width or long.slope <= 0 or count % 4 == 3:
        share = 0.5
    elif (power := bend * width / rise) < 1.5:
        share = 1 - 1 / power
    else:
        share = (-short.slope / bend) ** (1 / (power - 1))
    return short.length + width * share
