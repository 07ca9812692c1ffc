"""The exact minimum of gradient.step + step.H step / 2 + sum(l1 |start + step|), where each row of
`start` is a unit. H is known by its triangular factors, which may hold more digits than it does."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...._arrays import Array, triangle_of
from ...._kernels.newton.dense import JITTER, cholesky_solve
from ...._kernels.proximal.active_set import minimise_on_faces
from ...._kernels.proximal.norms import row_lengths
from ..dense_system import JITTER_SHARE

_MOST_ROUNDS, _MOST_CUTS = 30, 12
_SOLVED = 1e-11  # the relative error in the length of each group's slope
_ROUGH_SHARE = 0.05  # of the decrease, that jitter may take from a matrix that is only a guide
_LEEWAY = 0.05  # of a pivot, by which the ridge may move under a factor
_NOISE = 1e-13  # of the terms of the decrease
_DEPENDENT = 1e-7  # of a column's length: the least pivot among the groups' variances


class ExactStep(NamedTuple):
    step: Array
    decrease: float
    refine: Callable[[Array], Array]  # from the smooth part's gradient after the step, to a change


def first_order(start: Array, gradient: Array, l1: Array) -> Array:
    """Of the unknowns in a factor. Those that are likeliest to change sides lie nearest to the edge
    of the face. Groups stay as they are."""
    if start.shape[1] > 1:
        return np.arange(start.size)
    excess, is_held = abs(gradient[:, 0]) - l1, (start[:, 0] != 0) | (l1 == 0)
    return np.argsort(np.where(is_held, -np.inf, -excess), kind="stable")


def exact_step(lower: Array, order: Array, start: Array, gradient: Array, l1: Array) -> ExactStep:
    """lower lower' is H in that order. It may reorder both."""
    if start.shape[1] > 1:
        return _group_step(np.triu(lower.T), start, gradient, l1)
    step, decrease, count, signs = minimise_on_faces(lower, order, start, gradient, l1, l1)

    def refine(rest: Array) -> Array:
        change, face = np.zeros_like(rest), order[:count]
        change[face, 0] = -_solve(lower[:count, :count].T, (rest[:, 0] + l1 * signs)[face])
        return change

    return ExactStep(step[:, None], decrease, refine)


class Factored:
    """A matrix plus a ridge. Its factor serves for one step after another, while the ridge stays
    near. `jitter` is the share of the diagonal that lies above the matrix's rounding."""

    def __init__(self, matrix: Array, jitter: float = JITTER) -> None:
        self.matrix, self.blur = matrix, jitter * matrix.diagonal()
        self.most_blur = 2 * (JITTER_SHARE if jitter == JITTER else _ROUGH_SHARE)
        self.lower: Array | None = None
        self.ridge = self.leeway = np.empty(0)
        self.order: Array = np.empty(0, int)

    def step(self, start: Array, gradient: Array, l1: Array, ridge: Array) -> ExactStep | None:
        """None if the matrix has rounded away something that matters."""
        if self.lower is None or np.count_nonzero(abs(ridge - self.ridge) > self.leeway):
            self.ridge, self.order = ridge, first_order(start, gradient, l1)
            self.lower = lower = self.matrix.take(self.order, axis=0).take(self.order, axis=1)
            lower.flat[:: len(lower) + 1] += (ridge + self.blur)[self.order]
            if not cholesky_solve(lower, np.zeros(len(lower)))[0]:
                self.lower = None
                return None
            self.leeway = np.empty(len(lower))
            self.leeway[self.order] = _LEEWAY * lower.diagonal() ** 2
        found = exact_step(self.lower, self.order, start, gradient, l1)
        blur = self.blur.dot(found.step.ravel() ** 2)
        return found if blur <= self.most_blur * found.decrease else None


def step_from_matrix(matrix: Array, start: Array, gradient: Array, l1: Array) -> ExactStep | None:
    return Factored(matrix).step(start, gradient, l1, np.zeros(len(matrix)))


def _decrease(start: Array, gradient: Array, l1: Array, step: Array, image: Array) -> float:
    """`image` is L' step. A difference of lengths is taken from that of their squares."""
    both = row_lengths(start) + row_lengths(start + step)
    growth = np.einsum("ij,ij->i", 2 * start + step, step) / np.where(both, both, 1)
    return -float(np.vdot(gradient, step) + image @ image / 2 + l1 @ growth)


def _solve(upper: Array, side: Array) -> Array:
    return linalg.lapack.dpotrs(upper, side)[0] if len(side) else side


class _Ridge:
    """The minimum with |x|^2 / (2 variance) + l1^2 variance / 2 in the place of each l1 |x|.

    That is never less, and equal at the best variance. Its minimum is a smooth and convex function
    of the variances, even where they are zero (Bach et al., 2012, chapter 5).
    """

    def __init__(
        self, upper: Array, start: Array, gradient: Array, l1: Array, variances: Array
    ) -> None:
        self.upper, self.variances, self.l1, width = upper, variances, l1, start.shape[1]
        self.is_on = is_on = (variances > 0) | (l1 == 0)
        self.precisions = np.divide(1, variances, out=np.zeros(len(l1)), where=variances > 0)
        self.on = np.flatnonzero(is_on.repeat(width))
        roots = np.sqrt(self.precisions.repeat(width)[self.on])
        self.stacked = np.vstack([upper[:, self.on], np.diag(roots)])
        self.triangle = triangle_of(self.stacked) if len(self.on) else upper[:0, :0]
        self.pulls = self.precisions[:, None] * start
        self.step = np.where(is_on[:, None], 0, -start)
        self.step += self.refine(gradient + self._product(self.step))
        moved, slopes = start + self.step, gradient + self._product(self.step)
        self.pulls = np.where(is_on[:, None], self.precisions[:, None] * moved, -slopes)
        self.decrease = _decrease(start, gradient, l1, self.step, upper @ self.step.ravel())
        excess = self.precisions @ (row_lengths(moved) - l1 * variances) ** 2 / 2
        self.value = excess - self.decrease
        self.noise = _NOISE * (np.vdot(abs(gradient), abs(self.step)) + excess)

    def _product(self, step: Array) -> Array:
        return (self.upper @ step.ravel() @ self.upper).reshape(step.shape)

    def refine(self, rest: Array) -> Array:
        change = np.zeros(rest.shape)
        change.flat[self.on] = -_solve(self.triangle, (rest + self.pulls).ravel()[self.on])
        return change

    def next_variances(self) -> Array | None:
        """Newton's step towards pulls of length l1, or None if they have it.

        One over such a length is nearly linear in its variance (Moré and Sorensen, 1983), and the
        Hessian is scaled to take that step.
        """
        lengths, width = row_lengths(self.pulls), self.pulls.shape[1]
        groups = np.flatnonzero((self.variances > 0) | (lengths > self.l1) & ~self.is_on)
        groups = groups[np.argsort(self.variances[groups] == 0, kind="stable")]
        lengths, l1, old = lengths[groups], self.l1[groups], self.variances[groups]
        if (abs(lengths - l1) <= _SOLVED * l1).all():
            return None
        sizes = np.sqrt(l1 * (lengths + l1) / 2) / np.where(lengths, lengths, 1)
        pulls = np.zeros((len(self.l1), width, len(groups)))
        pulls[groups, :, np.arange(len(groups))] = self.pulls[groups] * sizes[:, None]
        flat = pulls.reshape(-1, len(groups))
        # The Hessian is the Gram matrix of these columns, less their part in the stacked ones.
        columns = np.vstack(
            [self.upper @ (flat * (old == 0)), -self.stacked[len(self.upper) :] @ flat[self.on]]
        )
        floors = _DEPENDENT * np.linalg.norm(columns, axis=0)
        rest = triangle_of(np.hstack([self.stacked, columns]))[len(self.on) :, len(self.on) :]
        floors = np.diag(np.where(floors, floors, l1 / np.sqrt(np.where(old, old, 1))))
        lower = triangle_of(np.vstack([rest, floors])).T.copy()
        count, slope = len(groups), (l1 - lengths) * (l1 + lengths) / 2
        bounds = np.zeros(count), np.full(count, np.inf)
        new = self.variances.copy()
        new[groups] += minimise_on_faces(lower, np.arange(count), old, slope, *bounds)[0]
        return new.clip(0)


def _group_step(upper: Array, start: Array, gradient: Array, l1: Array) -> ExactStep:
    variances = np.divide(row_lengths(start), l1, out=np.zeros(len(l1)), where=l1 > 0)
    best = _Ridge(upper, start, gradient, l1, variances)
    for _ in range(_MOST_ROUNDS):
        if (proposed := best.next_variances()) is None:
            break
        variances = proposed
        for _ in range(_MOST_CUTS):
            trial = _Ridge(upper, start, gradient, l1, variances)
            if trial.value <= best.value + best.noise:
                break
            variances = best.variances + (variances - best.variances) / 3
        else:
            break
        best, is_level = trial, trial.value >= best.value - best.noise
        if is_level:
            break
    return ExactStep(best.step, best.decrease, best.refine)
