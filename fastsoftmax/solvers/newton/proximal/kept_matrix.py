"""Newton's matrix among some units, which serves for many steps and many strengths."""

import numpy as np

from ...._arrays import Array
from ...._kernels.newton.dense import JITTERS
from ....penalties import ElasticNet
from ..objective import Step
from .exact import Factored
from .units import Units

_MOST_MISFIT = 0.3  # of a step's decrease, that its `scale` answers to


class KeptMatrix:
    """`values` were summed in `dtype`, for coefficients with this many `inputs`."""

    def __init__(self, units: Units, inputs: int, values: Array, dtype: np.dtype) -> None:
        self.units, self.inputs, self.dtype, self.scale = units, inputs, dtype, 1.0
        self.factored = Factored(values, JITTERS[dtype.itemsize])

    def covers(self, coef: Array, needed: Units) -> bool:
        return self.inputs == len(coef) and self.units.include(needed)

    def step(self, penalty: ElasticNet, coef: Array, gradient: Array, ridge: Array) -> Step | None:
        """`ridge` has a value for each unit. None if the matrix has too few digits."""
        units, scale = self.units, self.scale
        slope, l1 = units.of(gradient) / scale, penalty.l1.take(units.inputs) / scale
        found = self.factored.step(units.of(coef), slope, l1, ridge.repeat(units.width))
        return found and Step(units.spread(found.step, len(coef)), scale * found.decrease, True)

    def forecast(self, penalty: ElasticNet, coef: Array, slopes: Array) -> Array | None:
        """The next point of a path, from a guess at the coefficients and at the loss's gradient
        there. Unlike the guess, the model's step from it knows which units enter and leave."""
        if self.inputs != len(coef):
            return None
        gradient = slopes + penalty.l2[:, None] * coef
        step = self.step(penalty, coef, gradient, penalty.l2.take(self.units.inputs))
        if step is None:
            return None
        ahead = self.units.spread(self.units.of(coef + step.direction), len(coef))
        if coef.shape[1] % 2 == 0 and not (penalty.centres or penalty.has_l2):
            _leave_level_ground(ahead, penalty.l1)
        return ahead

    def rescale(self, fall: float, promised: float) -> None:
        """Along a path the curvature fades in all directions together, so one factor makes up for
        much of it (Oren and Luenberger, 1974). Half of the misfit is taken for noise."""
        misfit = min(max(fall / promised - 1, -_MOST_MISFIT), _MOST_MISFIT)
        self.scale /= 1 + misfit / 2


def _leave_level_ground(coef: Array, l1: Array) -> None:
    """With an even number of classes, the lasso is indifferent to any shift between an input's two
    medians, and forecasts would swing to and fro there. The nearer end is steady, and sparser."""
    middle = coef.shape[1] // 2
    low, high = np.sort(coef)[:, middle - 1 : middle + 1].T
    coef -= (np.where(abs(low) < abs(high), low, high) * (l1 > 0))[:, None]
