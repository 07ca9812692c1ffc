"""The lasso and the elastic net (Zou and Hastie, 2005)."""

import numpy as np

from .._arrays import Array
from .._kernels.newton.terms import ratios
from .._kernels.proximal import norms
from .ridge import Ridge


class ElasticNet(Ridge):
    """Adds sum(l1 sizes(coef)), with a strength for each input."""

    is_smooth = False
    centres = False  # it prefers a median of zero
    is_grouped = False

    def __init__(self, l2: Array, l1: Array, n_threads: int) -> None:
        super().__init__(l2, n_threads)
        self.l1, self.has_l2 = l1, bool(np.count_nonzero(l2))

    def pooled(self, products: Array) -> Array:
        """Sums over each group of coefficients that leaves the model together."""
        return products

    def sizes(self, coef: Array) -> Array:
        return abs(coef)

    def norm(self, coef: Array) -> float:
        return norms.norm(coef, self.l1, self.is_grouped)

    def norm_slope(self, coef: Array, direction: Array) -> float:
        return norms.norm_slope(coef, direction, self.l1, self.is_grouped)

    def loudness(self, squares: Array) -> Array:
        return ratios(squares, self.l2 + self.l1 * self.l1)

    def on_face(self, coef: Array, moved: Array) -> Array:
        return norms.on_face(coef, moved, self.l1, self.is_grouped)

    def on(self, inputs: Array) -> Ridge:
        l2, l1 = self.l2[inputs], self.l1[inputs]
        return (
            type(self)(l2, l1, self.n_threads)
            if np.count_nonzero(l1)
            else Ridge(l2, self.n_threads)
        )

    def best_shifts(self, coef: Array, inputs: Array) -> Array:
        """For these inputs' rows, the c at which coef - c has the least penalty."""
        count, l1, l2 = coef.shape[1], self.l1[inputs], self.l2[inputs]
        # With i entries below c, the derivative l1 (2 i - count) + l2 (count c - sum) is zero here.
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            apart = (l1 / l2)[:, None] * (1 - 2 * np.arange(count + 1) / count)
        roots = coef.mean(axis=1, keepdims=True) + np.nan_to_num(apart)
        # The roots fall as the entries rise, so the two meet at the median of them all.
        return np.sort(np.hstack([coef, roots]), axis=1)[:, count, None]

    def feasible_share(self, pull: Array, slack: Array) -> float:
        """How much of -G lies in the norm's dual ball. Without an L2 term, the conjugate is finite
        only there."""
        return norms.feasible_share(pull, self.l1, slack, self.is_grouped)

    def fenchel_gap(self, coef: Array, gradient: Array, slack: Array, loss: float) -> float:
        return norms.fenchel_gap(coef, gradient, self.l1, self.l2, slack, loss, self.is_grouped)
