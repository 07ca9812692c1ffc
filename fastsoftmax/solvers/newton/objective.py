"""The penalised objective, its points, and the steps between them."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from ..._arrays import FLOAT64, Array
from ..._kernels.linalg.vectors import dot
from ..._kernels.newton.terms import score_sizes
from ...data.passes import Evaluation
from ...penalties import Penalty
from .parametrisations.columns import Columns

ROUNDING = {4: 2.0**-24, 8: 2.0**-53}  # by the size of the float type
FREE_LOUDNESS = 1e32  # here a penalty is lost in the rounding of the data
_RUN = 1024  # rows, as in _kernels/losses/passes.pyx
_VALUE_ROUNDINGS = 16  # that a row's loss can suffer


def hidden_gap(dtype: np.dtype, loudness: float, rows: int) -> float:
    """The relative gap that the rounding of a pass's gradient can hide, under an L2 penalty.

    Errors e in the rows move it by at most |e| sqrt(2 loss). They add up in step within a run of
    rows that is summed in this type, and at random between runs.
    """
    runs = 1 if dtype == FLOAT64 else max(rows / _RUN, 1)
    return ROUNDING[dtype.itemsize] ** 2 * loudness / runs


@dataclass(slots=True)
class Point:
    coef: Array
    value: float
    gradient: Array  # of the smooth part
    evaluation: Evaluation
    noise: float | None = None  # once it has been asked for


@dataclass(slots=True)
class Step:
    direction: Array
    decrease: float  # what the quadratic model predicts: about the gap, and no proof of it
    is_exact: bool = False  # from the true Hessian of all rows, solved tightly
    lower_bound: float = 0.0  # on the optimum, if one was proved on the way
    ignores_rows: bool = False  # it is a proof's, and says nothing of the method's Hessian


class Method(Protocol):
    """A way to minimise Newton's quadratic model. It may carry what it has learnt along a path."""

    def step(self, objective: "Objective", point: Point, reduction: float) -> Step:
        """The squared gradient should fall by the factor `reduction`. Zero asks for exactness."""

    def update(self, before: Point, step: Step, length: float, after: Point) -> None: ...


class Objective:
    """The weighted mean loss plus the penalty, in the coordinates of `space`."""

    def __init__(self, space: Columns, penalty: Penalty, centres: bool) -> None:
        self.space, self.penalty = space, penalty
        # Adding the same to every class changes no probability, so iterative methods leave it out.
        self.centres = centres and penalty.centres and space.shape[1] > 1
        self.loudness = penalty.loudness(space.squares)

    def at(self, coef: Array, evaluation: Evaluation | None = None) -> Point:
        evaluation = evaluation or self.space.evaluate(coef)
        gradient, penalty = evaluation.gradient, self.penalty
        value = evaluation.loss + penalty.add_gradient(gradient, coef, self.centres)
        return Point(coef, value + penalty.norm(coef), gradient, evaluation)

    def slope(self, point: Point, direction: Array) -> float:
        smooth = dot(point.gradient, direction, self.space.n_threads)
        return smooth + self.penalty.norm_slope(point.coef, direction)

    def float64_noise(self, point: Point) -> float:
        """What rounding the scores to float64 can do to the value."""
        if point.noise is None:
            space, loss = self.space, point.evaluation.loss
            sizes = score_sizes(space.squares, space.extents, loss, point.coef)
            point.noise = ROUNDING[8] * (sizes + _VALUE_ROUNDINGS * point.value)
        return point.noise

    def noise(self, point: Point) -> float:
        """Values that differ by less than this cannot be told apart."""
        if self.space.settings.dtype == FLOAT64:
            return self.float64_noise(point)
        # Most of the rows' errors average out.
        roundings = 2 + _VALUE_ROUNDINGS * min(1, 10 / self.space.summary.rows**0.5)
        return self.float64_noise(point) + roundings * ROUNDING[4] * point.value
