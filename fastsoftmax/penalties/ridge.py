"""The L2 penalty, and what the solver asks of every penalty."""

import numpy as np

from .._arrays import Array
from .._kernels.linalg.vectors import penalise
from .._kernels.newton.terms import ratios, squares_over
from .._kernels.proximal.norms import row_lengths


class Ridge:
    """sum(l2 coef^2) / 2, with a strength for each input. The intercept's is zero.

    A `gradient` below is that of the smooth part: the loss and this term.
    """

    is_smooth = True
    centres = True  # whether each row of the optimal coefficients has a mean of zero

    def __init__(self, l2: Array, n_threads: int) -> None:
        self.l2, self.n_threads = l2, n_threads

    def add_gradient(self, gradient: Array, coef: Array, centre: bool = False) -> float:
        """Add the smooth term's gradient, and return its value."""
        return penalise(gradient, coef, self.l2, centre, self.n_threads)

    def norm(self, coef: Array) -> float:
        """The term that is not smooth."""
        return 0.0

    def norm_slope(self, coef: Array, direction: Array) -> float:
        """That term's derivative from the right."""
        return 0.0

    def loudness(self, squares: Array) -> Array:
        """How far each input's mean square exceeds its penalty's hold; inf where there is none."""
        return ratios(squares, self.l2)

    def on_face(self, coef: Array, moved: Array) -> Array:
        """`moved`, but zero wherever the norm has a kink at `coef` or on the way from it."""
        return moved

    def on(self, inputs: Array) -> "Ridge":
        return Ridge(self.l2[inputs], self.n_threads)

    def fenchel_gap(self, coef: Array, gradient: Array, slack: Array, loss: float) -> float:
        """R(W) + R*(-G) + <W, G>, where G is the loss's part of `gradient`.

        Each row of G may first move by its `slack`. A penalty may also shrink G, by mixing the
        dual point with the targets, which costs at most the same share of the `loss`.
        """
        return self._quadratic(row_lengths(gradient) - slack)

    def _quadratic(self, excess: Array) -> float:
        """sum(excess^2 / (2 l2)) over the positive entries."""
        return squares_over(excess, self.l2, np.inf) / 2
