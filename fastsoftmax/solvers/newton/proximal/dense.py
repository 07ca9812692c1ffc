"""The exact proximal Newton step of a DenseSystem, of which only a working set is factorised."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from ...._arrays import Array, triangle_of
from ...._kernels.newton.dense import add_hessian, relative_changes
from ....penalties import ElasticNet
from ..dense_system import DEPENDENT, DEPENDENT_IF_PENALISED, MOST_UNKNOWNS, DenseSystem, Solver
from ..dual import scores_of
from .exact import ExactStep, exact_step, first_order, step_from_matrix
from .units import Units, working_units

_FEWEST_ENTRANTS = 100  # coefficients
_NEAR = 0.5  # of its threshold, the slope of a unit that may leave zero as the others move
_MOST_ROUNDS = 20


class _Subsystem:
    """Among some units. Groups are centred, so theirs are the unknowns of an orthonormal basis."""

    def __init__(self, system: DenseSystem, penalty: ElasticNet, units: Units) -> None:
        outputs, self.basis = units.outputs, np.ones((1, 1))
        if units.width > 1:
            self.basis = linalg.helmert(outputs)
        elif outputs > 1:
            # Nothing tells apart the shifts of an input without a penalty, so one class stays.
            inputs, classes = units.coefficients()
            stays = (penalty.l1[inputs] == 0) & (classes == system.reference)
            units = replace(units, positions=units.positions[~stays])
        inputs, classes = units.coefficients()
        used, places = np.unique(inputs, return_inverse=True)
        self.system, self.units, self.columns = system, units, system.columns[used]
        self.unknowns = classes * len(used) + places
        self.l1, self.l2 = (
            penalty.l1[units.inputs],
            penalty.l2[units.inputs].repeat(len(self.basis)),
        )

    def _narrowed(self, wide: Array) -> Array:
        """The columns for the unknowns, from those for each class and input."""
        chosen = wide.take(self.unknowns, axis=1)
        if self.units.width == 1:
            return chosen
        return (chosen.reshape(-1, self.units.width) @ self.basis.T).reshape(len(wide), -1)

    def _matrix(self, p: Array) -> Array:
        system, outputs = self.system, self.units.outputs
        matrix = np.zeros((len(self.columns) * outputs,) * 2)
        reference = 0 if outputs == 1 else -1
        add_hessian(matrix, self.columns, p, system.shares, reference, system.n_threads)
        return self._narrowed(self._narrowed(matrix).T) + np.diag(self.l2)

    def _root(self, p: Array) -> Array:
        """R with R'R = the matrix, in twice its digits."""
        classes = np.arange(len(p))[-self.units.outputs :]
        empty = np.empty((0, len(classes) * len(self.columns)))
        root = self._narrowed(self.system.square_root(p, classes, empty, self.columns))
        lengths = np.linalg.norm(root, axis=0)
        lengths[lengths == 0] = 1
        floors = np.sqrt(self.l2) + DEPENDENT_IF_PENALISED * lengths
        # An unknown with no penalty that others can stand in for is held where it is.
        free = np.flatnonzero(self.l1.repeat(len(self.basis)) == 0)
        if len(free):
            triangle, order = linalg.qr(root[:, free] / lengths[free], mode="r", pivoting=True)
            held = free[order[np.count_nonzero(abs(triangle.diagonal()) > DEPENDENT) :]]
            floors[held] = lengths[held]
        return np.vstack([root, np.diag(floors)])

    def solve(self, p: Array, coef: Array, gradient: Array) -> ExactStep:
        start, slope = self.inside(coef), self.inside(gradient)
        if not self.system.needs_qr:
            if found := step_from_matrix(self._matrix(p), start, slope, self.l1):
                return found
            self.system.needs_qr = True
        root = self._root(p)
        order = first_order(start, slope, self.l1)
        return exact_step(triangle_of(root[:, order]).T.copy(), order, start, slope, self.l1)

    def inside(self, values: Array) -> Array:
        return self.units.of(values) @ self.basis.T

    def outside(self, values: Array) -> Array:
        return self.units.spread(values @ self.basis, len(self.system.columns))


def dense_proximal_step(
    system: DenseSystem, p: Array, coef: Array, gradient: Array
) -> tuple[Array, float, Solver | None]:
    penalty, outputs = system.penalty, coef.shape[1]
    assert isinstance(penalty, ElasticNet)
    l2, direction, decrease = penalty.l2[:, None], np.zeros_like(coef), 0.0
    if outputs > 1:
        # The loss's rows sum to zero but for rounding, which no curvature would hold back.
        gradient = gradient - (gradient - l2 * coef).mean(axis=1, keepdims=True)
    slope, solved = gradient, np.zeros(penalty.sizes(coef).size, bool)
    fewest = _FEWEST_ENTRANTS * len(solved) // coef.size + 1
    for count in range(_MOST_ROUNDS):
        moved = coef + direction
        if count and solved[working_units(penalty, moved, slope, 1, 0, coef.size).positions].all():
            break
        units = working_units(
            penalty, moved, slope, _NEAR * (coef.size > _FEWEST_ENTRANTS), 1, fewest
        )
        if not len(units):
            return direction, decrease, None
        if count and len(units) * units.width > MOST_UNKNOWNS:
            break
        subsystem = _Subsystem(system, penalty, units)
        found = subsystem.solve(p, moved, slope)
        is_zero = ~(subsystem.inside(moved) + found.step).any(axis=1) & (subsystem.l1 > 0)
        direction, decrease = direction + subsystem.outside(found.step), decrease + found.decrease
        zeros = subsystem.units.positions[is_zero]
        direction.reshape(-1, units.width)[zeros] = -coef.reshape(-1, units.width)[zeros]
        solved[:] = False
        solved[units.positions] = True
        if solved.all():
            break
        changes = scores_of(system, direction)
        relative_changes(p, changes, system.shares)
        residuals = system.shares * p.sum(axis=0) * p * changes
        slope = gradient + l2 * direction + system.columns @ residuals[-outputs:].T
    return direction, decrease, lambda rest: subsystem.outside(found.refine(subsystem.inside(rest)))
