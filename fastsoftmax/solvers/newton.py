"""Newton's method on sampled curvature. Each iteration takes one pass, if its step is good."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from .._arrays import Array
from .objective import Objective
from .preconditioner import PrecisionError

_MOST_SMOOTHING = 0.1
_STEPS = np.array([1e-12, 1e-10, 1e-8, 1e-6, 1e-5, 1e-4, 1e-3, 0.004, 0.015, 0.05, 0.12, 0.25, 0.5])
# Below these, float32 cannot resolve the gap, or the curvature of rows that are nearly certain.
_FLOAT32_TOL, _FLOAT32_LOSS = 1e-6, 1e-4
_SEPARATED = 1e-7  # of the loss without features


@dataclass
class Solution:
    weights: Array
    value: float
    failure: str | None = None  # why it stopped short
    history: dict[str, list[float]] = field(
        default_factory=lambda: {"loss": [], "gap": [], "passes": []}
    )


class Newton:
    """`tol` bounds the decrease that Newton's model predicts, relative to the objective. The step
    that makes that decrease is still taken, which leaves a margin for the model's error."""

    def __init__(self, objective: Objective, weights: Array, tol: float, is_near: bool) -> None:
        self.objective, self.tol = objective, tol
        self.first_pass = objective.passes
        if tol < _FLOAT32_TOL:
            objective.widen()
        self.weights = weights
        self.value, self.gradient = objective.evaluate(weights)
        # Smoothed curvature overstates the true one, so it may judge the gap only when slight.
        self.slight = max(0.02, math.sqrt(tol))
        self.smoothing = 0.02 if is_near else _MOST_SMOOTHING
        self.gap = math.inf

    def run(self, max_iter: int, report: Callable[..., None]) -> Solution:
        solution = Solution(self.weights, self.value)
        totals = self.objective.summary.class_totals
        shares = totals[self.objective.reading.classes] / totals.sum()
        separated = 0 if self.objective.is_penalised else _SEPARATED * (1 - shares @ shares)
        for iteration in range(1, max_iter + 1):
            try:
                outcome = self._iterate()
            except PrecisionError:
                self._widen()
                outcome = self._iterate()
            solution.history["loss"].append(self.value)
            solution.history["gap"].append(self.gap)
            solution.history["passes"].append(self.objective.passes - self.first_pass)
            report(iteration, loss=self.value, gap=self.gap)
            if self.value < separated:
                solution.failure = (
                    "the classes are perfectly separable, so without a penalty no optimum exists "
                    "and the separation would grow without end. Give C a finite value"
                )
                break
            if outcome == "converged":
                break
            if (outcome == "stalled" or self.value < _FLOAT32_LOSS) and self._widen():
                continue
            if outcome == "stalled":
                solution.failure = (
                    f"rounding error stopped it at an estimated gap of {self.gap:.1e}, so "
                    f"tol={self.tol:g} cannot be had on this data. Raise tol or lower C"
                )
                break
        else:
            solution.failure = (
                f"max_iter={max_iter} was reached at an estimated gap of {self.gap:.1e}. "
                "Raise max_iter or lower C"
            )
        solution.weights, solution.value = self.weights, self.value
        return solution

    def _widen(self) -> bool:
        if not self.objective.widen():
            return False
        self.value, self.gradient = self.objective.evaluate(self.weights)
        return True

    def _iterate(self) -> str:
        objective, before = self.objective, self.value
        small_gain = self.tol * before / 2
        curvature = objective.curvature(self.weights, self.smoothing)
        found = objective.direction(curvature, self.weights, self.gradient, small_gain)
        earlier_gap, self.gap = self.gap, found.gain / (before or 1)
        is_small = found.gain <= small_gain and found.finished
        is_trusted = self.smoothing <= self.slight
        self.smoothing = min(_MOST_SMOOTHING, 0.3 * math.sqrt(self.gap))

        trial = self.weights + found.step
        value, gradient = objective.evaluate(trial)
        agreement = (before - value) / found.gain if found.gain else 1.0
        if agreement > 0.1 or (is_small and value <= before * (1 + 1e-14)):
            self.weights, self.value, self.gradient = trial, value, gradient
        elif not (is_small and is_trusted):
            del trial, gradient
            if not self._search(found.step, 0) and not is_small:
                was_partial = objective.enlarge_sample()
                return "moved" if was_partial else "stalled"
        if is_small and is_trusted:
            bolder = objective.without_fading_rows(curvature, self.weights)
            if bolder is None:
                return "converged"
            found = objective.direction(bolder, self.weights, self.gradient, small_gain)
            if found.gain <= small_gain or not self._search(found.step, 2 * small_gain, True):
                return "converged"
            self.gap = math.inf
        elif self.gap < 1e-3 and (agreement < 0.5 or self.gap > earlier_gap / 3):
            # This near the optimum, it is the sample's noise that spoils a step.
            objective.enlarge_sample()
        return "moved"

    def _search(self, direction: Array, least_gain: float, whole_too: bool = False) -> bool:
        """Take the best of several shorter steps, if it gains enough. Returns whether it did."""
        steps = np.append(_STEPS, 1.0) if whole_too else _STEPS
        values = np.nan_to_num(
            self.objective.values_along(self.weights, direction, steps), nan=np.inf
        )
        moves = values.min() < self.value - least_gain
        if moves:
            self.weights = self.weights + steps[values.argmin()] * direction
        if moves or not whole_too:
            # The next sample is drawn at the last point evaluated.
            before, (self.value, self.gradient) = self.value, self.objective.evaluate(self.weights)
            moves = self.value < before
        return bool(moves)
