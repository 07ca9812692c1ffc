"""What the methods with an approximate Hessian share: its smoothing, its sample, its accuracy."""

import math
from abc import ABC, abstractmethod

import numpy as np

from ...data.passes import Sample
from .cg import Ending, Solution
from .objective import Objective, Point, Step
from .parametrisations.columns import Columns

# A confidently wrong row has almost no curvature, so a plain Newton step overshoots. The Hessian
# moves the probabilities this share of the way to the targets, and less as the gap closes.
_MOST_SMOOTHING = 0.1
_SMOOTHING = 0.3  # times the root of the relative decrease
_SLIGHT_SMOOTHING = 0.02  # for a start that is near the optimum
_ROWS_PER_INPUT, _FEWEST_ROWS, _MOST_ROWS_PER_INPUT = 20, 4000, 2000
_SAMPLE_SCORES = 1 << 24  # a sample's probabilities, unless it needs more
NEAR = 0.05  # a relative decrease below which it is the Hessian's error that spoils a step
_SLOW = 0.25  # of one decrease to the one before
_POOR = 0.5  # of the promised decrease
_THINNED = 16  # times the rows; up to this size, a sample still thins the negligible ones
_BLIND = 1e-2  # a step length
# A model that missed the last decrease by some share is not worth solving closer (Eisenstat and
# Walker, 1996). Below that relative decrease, the miss may be rounding.
_FORCING, _MEASURABLE = 0.3, 1e-6
_TIGHT = 1e-6  # the reduction of an exact step


class InexactNewton(ABC):
    sample_share = 1 / 8  # of the rows; more would make the inner solves dearer than the passes
    finest_reduction = 1e-2  # the Hessian's own error would spoil a closer solve

    def __init__(self, space: Columns, row_bytes: float) -> None:
        """`row_bytes` is what the method keeps for each sampled row."""
        self.space, self.draws, self.dtype = space, 0, space.settings.dtype
        rows, inputs = space.summary.rows, space.shape[0]
        fewest = max(_ROWS_PER_INPUT * inputs, _FEWEST_ROWS)
        affordable = space.affordable_rows(row_bytes)
        plenty = min(
            rows * self.sample_share,
            _SAMPLE_SCORES / space.shape[1],
            _MOST_ROWS_PER_INPUT * inputs,
            affordable / 4,
        )
        self.size, self.most_rows = max(fewest, plenty), max(fewest, affordable)
        self.objective: Objective | None = None
        self.smoothing, self.decrease = _MOST_SMOOTHING, math.inf
        self.misfit = 0.0

    @abstractmethod
    def solve(
        self, objective: Objective, point: Point, reduction: float, is_exact: bool
    ) -> Solution:
        """Minimise the model at this point. An exact one has the true Hessian of all rows."""

    def sample(self, point: Point, is_whole: bool) -> Sample:
        """Even a whole one has only as many rows as there is room for."""
        self.draws += 1
        size = np.inf if is_whole else self.size
        return self.space.sample(point.evaluation, size, self.draws, self.most_rows, self.dtype)

    def begin(self, objective: Objective, point: Point) -> None:
        """Called before the first step on each objective."""
        is_near = bool(point.coef[: len(self.space.settings.units.scale)].any())
        self.objective = objective
        self.smoothing = _SLIGHT_SMOOTHING if is_near else _MOST_SMOOTHING
        self.decrease = math.inf

    def step(self, objective: Objective, point: Point, reduction: float) -> Step:
        if objective is not self.objective:
            self.begin(objective, point)
        is_exact = reduction == 0
        if is_exact:
            self.smoothing, reduction = 0.0, _TIGHT
        elif self.decrease < NEAR**2:
            reduction = max(reduction, self.finest(), min(_FORCING * self.misfit**2, 1.0))
        else:
            reduction = 1.0
        found = self.solve(objective, point, reduction, is_exact)
        return Step(found.step, found.decrease, is_exact and found.ending is Ending.SOLVED)

    def finest(self) -> float:
        return _TIGHT if self.size >= self.space.summary.rows else self.finest_reduction

    def update(self, before: Point, step: Step, length: float, after: Point) -> None:
        decrease, earlier = max(step.decrease, 0) / (before.value or 1), self.decrease
        self.decrease = decrease
        fall = before.value - after.value
        misfit = abs(fall / step.decrease - 1) if decrease > _MEASURABLE else 0.0
        self.misfit = max(misfit, self.misfit / 2)  # one good prediction may be luck
        self.smoothing = min(_MOST_SMOOTHING, _SMOOTHING * math.sqrt(decrease))
        # A step that gains more than it promised was held back by fading curvature, not by noise.
        is_noisy = fall < step.decrease and decrease > _SLOW * earlier
        if length < _BLIND:
            # The step ran into rows that the sample lacks, and thinning may be what left them out.
            self.size = 4 * self.size if self.size < self.space.summary.rows else np.inf
        elif length < 1 or fall < _POOR * step.decrease or (decrease < NEAR**2 and is_noisy):
            self.size = 2 * self.size if self.size < _THINNED * self.space.summary.rows else np.inf
