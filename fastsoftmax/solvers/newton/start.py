"""Where a fit starts."""

from collections.abc import Callable

import numpy as np

from ..._arrays import Array
from ...losses import loss_named
from .objective import Method, Objective, Point
from .parametrisations.columns import Columns
from .solve import minimise
from .stopping import Stopping

_CONVEX_TOL, _ROUGH_ITERATIONS = 0.1, 20
_ROWS_PER_UNKNOWN, _FEWEST_ROWS = 40, 2000  # of a sample that is fitted first
_SAMPLE_SHARE = 1 / 20  # of the rows, if that is more
# The sample has every row with a rare feature, whose coefficient converges last and slowly.
_SAMPLE_TOL = 1e-6
_LEAST_SAVING = 6  # times as many rows in the data


def first_point(
    objective: Objective, given: Array | None, method_for: Callable[[Columns], Method] | None
) -> Point:
    """A start that is worse than the null model gives way to it. With `method_for`, a rough fit of
    an easier problem may come first."""
    space = objective.space
    if given is not None:
        point = objective.at(given)
        if point.value - objective.noise(point) <= space.null_loss():
            return point
    null = objective.at(*space.evaluate_null_model())
    if method_for is None:
        return null
    size: float = max(_ROWS_PER_UNKNOWN * space.shape[0] * space.shape[1], _FEWEST_ROWS)
    if not loss_named(space.settings.loss).is_convex:
        # MSE is flat wherever the softmax saturates. Cross-entropy leads into the right valley.
        easier, tol = space.with_loss("cross_entropy"), _CONVEX_TOL
    elif space.summary.rows >= _LEAST_SAVING * size:
        tol, size = _SAMPLE_TOL, max(size, space.summary.rows * _SAMPLE_SHARE)
        easier = space.on_sample(space.sample(null.evaluation, size, 0, np.inf, None))
    else:
        return null
    rough = Objective(easier, objective.penalty, objective.centres)
    stopping = Stopping(rough, None, tol, _ROUGH_ITERATIONS, False, is_rough=True)
    start = rough.at(*easier.evaluate_null_model())
    point = objective.at(minimise(rough, method_for(easier), start, stopping, lambda *_: None).coef)
    return point if point.value <= null.value else null
