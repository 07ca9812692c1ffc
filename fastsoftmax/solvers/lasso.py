"""Minimises Newton's quadratic model under an L1 penalty, on a working set.

Coordinate descent finds which weights are zero, but crawls along correlated features. Conjugate
gradients cannot change the zeros, but cross such valleys quickly. They take turns.
"""

import numpy as np

from .._arrays import Array
from .._kernels.coordinate import CoordinateDescent
from .._kernels.hessian import Hessian
from .._kernels.rows import Rows
from .conjugate import Direction, conjugate_gradients, has_levelled_off
from .preconditioner import factor_blocks

_ROUNDS = 60
_BLOCK_WORK = 3e9  # multiplications that Cholesky blocks may always take
_PINNED = 1e15  # a penalty that takes a weight out of its block


def best_shifts(weights: Array, l1: Array, l2: Array) -> Array:
    """For each row, the c that minimises the penalty of weights - c. The loss cannot tell."""
    ordered, count = np.sort(weights, axis=1), weights.shape[1]
    # With i weights below c, the derivative l1 (2 i - count) + l2 (count c - sum) is zero here.
    with np.errstate(divide="ignore", invalid="ignore"):
        slack = (l1 / l2)[:, None] * (count - 2 * np.arange(count + 1)) / count
    roots = weights.mean(axis=1, keepdims=True) + np.nan_to_num(slack, nan=np.inf)
    # The roots fall as the weights rise, so the two meet at the median of them all.
    return np.sort(np.hstack([ordered, roots]), axis=1)[:, count]


class LassoModel:
    """gradient.step + step.(H + l2) step / 2 + l1 (|weights + step| - |weights|)."""

    def __init__(
        self,
        hessian: Hessian,
        columns: Rows,
        norms: Array,
        weights: Array,
        gradient: Array,
        working: Array,
        l1: Array,
        l2: Array,
        n_threads: int,
    ) -> None:
        self.hessian, self.norms, self.n_threads = hessian, norms, n_threads
        self.weights, self.gradient, self.working = weights, gradient, working
        self.l1, self.l2 = l1[:, None], l2[:, None]
        self.step = np.zeros_like(weights)
        squares = columns.X.power(2) if columns.is_sparse else np.square(columns.X)
        bends = squares @ hessian.diagonals()[:, -weights.shape[1] :] + self.l2
        # An input that the sample never shows still gets a finite step.
        self.bends = np.maximum(bends, 1e-14 * (bends.max() or 1))
        inputs, outputs = weights.shape
        self.has_blocks = outputs * inputs**3 * 3 < max(_BLOCK_WORK, 200 * hessian.cycles)
        self.sweeps = 8 if self.has_blocks else 30
        self.descent = CoordinateDescent(
            hessian, columns, gradient, weights, self.step, working, self.bends, l1, l2
        )

    def _curved(self, step: Array) -> Array:
        image = np.empty_like(step)
        self.hessian.product(step, image)
        return image + self.l2 * step

    def _gain(self, step: Array) -> float:
        smooth = np.vdot(self.gradient + self._curved(step) / 2, step)
        return -float(smooth + (self.l1 * (abs(self.weights + step) - abs(self.weights))).sum())

    def _shift(self) -> None:
        moved = self.weights + self.step
        rows = np.flatnonzero(np.count_nonzero(moved, axis=1) * 2 >= moved.shape[1])
        rows = rows[self.l1[rows, 0] > 0]
        if moved.shape[1] > 1 and len(rows):
            shifts = best_shifts(moved[rows], self.l1[rows, 0], self.l2[rows, 0])
            self.step[rows] = (moved[rows] - shifts[:, None]) - self.weights[rows]
            self.working[rows] = True

    def _newton_on_face(self, small_gain: float) -> Direction:
        """Newton's step for the weights that are not zero, as if none could change its sign."""
        moved = self.weights + self.step
        free = (moved != 0) | (self.l1 == 0)
        slope = free * (self.gradient + self._curved(self.step) + self.l1 * np.sign(moved))
        blocks = None
        if self.has_blocks:
            strengths = np.ascontiguousarray(np.where(free, self.l2, _PINNED).T)
            blocks = factor_blocks(
                self.hessian, True, self.norms, strengths, max(8 * len(free), 2000), self.n_threads
            )

        def product(direction: Array, out: Array) -> None:
            np.multiply(self._curved(direction), free, out=out)

        def precondition(residual: Array, out: Array) -> None:
            if blocks is None:
                np.divide(residual, self.bends, out=out)
            else:
                blocks.solve(residual, out)
            out *= free

        most = 200 if self.has_blocks else 20
        return conjugate_gradients(
            product, precondition, slope, free.shape, small_gain, 8, most, self.n_threads
        )

    def _follow(self, direction: Array, gain: float) -> float:
        """Go along it, stopping weights at zero. Returns the new gain."""
        moved = self.weights + self.step
        closing = (moved * direction < 0) & (self.l1 > 0)
        reach = np.where(closing, -moved / np.where(closing, direction, 1), np.inf)
        first = min(reach.min(), 1.0)
        best = None
        # Up to the first zero the model must improve. Further on it often does, and by more.
        for length in sorted({first, *(t for t in (1, 0.4, 0.1, 0.02) if t > first)}, reverse=True):
            step = np.where(reach <= length, 0, moved + length * direction) - self.weights
            if (found := self._gain(step)) > gain:
                gain, best = found, step
            elif best is not None:
                break
        if best is not None:
            self.step[...] = best
        return gain

    def minimise(self, small_gain: float) -> Direction:
        gain = 0.0
        for count in range(1, _ROUNDS + 1):
            gains = [gain]
            while len(gains) <= self.sweeps and not (
                len(gains) > self.sweeps / 4 and has_levelled_off(gains, 0.03)
            ):
                gains.append(gains[-1] + self.descent.sweep())
            self._shift()
            before = self._gain(self.step)
            # Far from the optimum, the model is not worth solving closely.
            if before > 200 * small_gain and has_levelled_off(gains):
                return Direction(self.step, before, count, True)
            face = self._newton_on_face(max(small_gain - before, 0))
            gain = self._follow(face.step, before)
            # An exact face step bounds what is left, even if a zero blocked it.
            left = face.gain if self.has_blocks else gain - (gains[0] if count > 1 else before)
            if left <= 0.1 * max(gain, small_gain) or (
                gain > small_gain and count > 1 and gain - gains[0] < 0.1 * gain
            ):
                self._shift()
                return Direction(self.step, max(gain, 0), count, True)
            self.descent.notice_step()
        return Direction(self.step, max(gain, 0), _ROUNDS, False)
