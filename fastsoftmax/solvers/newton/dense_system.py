"""Newton's system for cross-entropy on some rows and inputs, built whole and solved exactly."""

from collections.abc import Callable
from copy import copy

import numpy as np
from scipy import linalg

from ..._arrays import Array, triangle_of
from ..._kernels.newton.dense import JITTER, add_hessian, cholesky_solve, solve_again
from ..._kernels.newton.terms import direction_of, ridge_matrix, side_of
from ...penalties import Penalty

MOST_UNKNOWNS = 2500  # 50 MB, and a fifth of a second to factorise
# Once jitter takes this share of the decrease, the matrix has rounded away something that matters.
JITTER_SHARE = 1e-3
# A pivot of QR below this is taken for an exact dependence. Under a penalty there is none.
DEPENDENT, DEPENDENT_IF_PENALISED = 1e-13, 3e-16
_JACOBIAN_VALUES = 1 << 20  # that are factorised at once
_STACKED = 3  # rows for each unknown, that wait to join a triangle

Solver = Callable[[Array], Array]  # from a gradient to its step


def dense_cycles(rows: float, inputs: int, classes: int) -> float:
    """The rough cost of one system."""
    size = inputs * (classes - 1)
    sums = rows * classes * (classes - 1) / 2 * inputs * (inputs / 10 + 1)
    return sums + 20 * rows * classes + size**2 * (size / 20 + 10)


class DenseSystem:
    """`columns` has a row for each input, and the probabilities one for each class.

    Only differences between classes matter, so the unknowns are those from a `reference` class.
    """

    def __init__(
        self, columns: Array, shares: Array, totals: Array, penalty: Penalty, n_threads: int
    ) -> None:
        self.columns, self.shares, self.penalty = columns, shares, penalty
        self.classes, self.n_threads = len(totals), n_threads
        self.reference = 0 if self.classes == 2 else int(totals.argmax())
        self.needs_qr = False

    def with_more_ridge(self, l2: Array) -> "DenseSystem":
        other = copy(self)
        other.penalty = copy(self.penalty)
        other.penalty.l2 = self.penalty.l2 + l2
        return other

    def _direction(self, solution: Array) -> Array:
        return direction_of(solution, self.classes, self.reference)

    def solve(self, p: Array, coef: Array, gradient: Array) -> tuple[Array, float, Solver | None]:
        """The step, its predicted decrease, and a way to refine it."""
        if not self.penalty.is_smooth:
            from .proximal.dense import dense_proximal_step

            return dense_proximal_step(self, p, coef, gradient)
        side = side_of(gradient, self.reference)
        if not self.needs_qr:
            system, solution = ridge_matrix(self.penalty.l2, self.classes), side.copy()
            add_hessian(system, self.columns, p, self.shares, self.reference, self.n_threads)
            pivot, length = cholesky_solve(system, solution)
            twice = float(side.dot(solution))
            if pivot and JITTER * length <= JITTER_SHARE * twice:

                def again(rest: Array) -> Array:
                    solve_again(system, solved := side_of(rest, self.reference))
                    return self._direction(solved)

                return self._direction(solution), twice / 2, again
            self.needs_qr = True
        inverse = self._qr_inverse(p)
        solution = inverse(side)
        return (
            self._direction(solution),
            float(side @ solution) / 2,
            lambda rest: self._direction(inverse(side_of(rest, self.reference))),
        )

    def square_root(self, p: Array, classes: Array, ridge_root: Array, columns: Array) -> Array:
        """R with R'R = the Hessian among these classes and columns + ridge_root' ridge_root.

        It comes from QR of the weighted rows, so it keeps twice the digits of a Cholesky factor:
        enough for two timestamps that differ by seconds, or a code of 2^31 among small numbers.
        """
        inputs, identity, blocks = len(columns), np.eye(len(p))[:, classes], [ridge_root]
        for k in range(1, len(p)):
            # The Hessian is the sum over pairs of classes of share p_k p_l (e_k - e_l)^2 x x'.
            height, roots = (
                max(_JACOBIAN_VALUES // (k * inputs), 2 * inputs),
                np.empty((k, 0, inputs)),
            )
            for first in range(0, len(self.shares), height):
                rows = slice(first, first + height)
                sizes = np.sqrt(self.shares[rows] * p[k, rows]) * np.sqrt(p[:k, rows])
                weighted = sizes[:, :, None] * columns[:, rows].T
                roots = triangle_of(np.concatenate([roots, weighted], axis=1))
            contrasts = identity[k] - identity[:k]
            spread = contrasts[:, None, :, None] * roots[:, :, None]
            blocks.append(spread.reshape(-1, len(classes) * inputs))
            if k + 1 == len(p) or sum(map(len, blocks)) > _STACKED * len(classes) * inputs:
                blocks = [triangle_of(np.vstack(blocks))]
        return blocks[0]

    def _qr_inverse(self, p: Array) -> Callable[[Array], Array]:
        l2 = self.penalty.l2
        others = np.delete(np.arange(self.classes), self.reference)
        contrasts = self._direction(np.eye(len(others)).ravel())
        ridge_root = np.kron(contrasts.T, np.diag(np.sqrt(l2)))
        root = self.square_root(p, others, ridge_root, self.columns)
        lengths = np.linalg.norm(root, axis=0)
        lengths[lengths == 0] = 1
        root, order = linalg.qr(root / lengths, mode="r", pivoting=True, check_finite=False)
        is_penalised = np.count_nonzero(l2 > DEPENDENT_IF_PENALISED**4) >= len(l2) - 1
        least = DEPENDENT_IF_PENALISED if is_penalised else DEPENDENT
        order = order[: np.count_nonzero(abs(root.diagonal()) > least)]
        factor, lengths = root[: len(order), : len(order)], lengths[order]

        def inverse(side: Array) -> Array:
            solution = np.zeros(len(side))
            if len(order):
                solved = linalg.cho_solve((factor, False), side[order] / lengths, False, False)
                solution[order] = solved / lengths
            return solution

        return inverse
