"""Curvature for rows that lie far on either side of a boundary.

Such a row has none, so Newton's steps run into one after another: outliers, and the rows with rare
features under a weak penalty. The primal-dual Newton method of Chan, Golub and Mulet (1999) keeps
estimates of the optimum's probabilities, which change slowly, and takes each entry's curvature from
the secant to its estimate. Near the optimum that is the true curvature again.
"""

import numpy as np

from ..._arrays import Array
from ..._kernels.newton.dense import relative_changes
from ...functional import log_softmax

CUT = 0.6  # a step this much shorter than Newton's has met a row that the model did not see
_FIRST_FLOOR = 1e-2  # of the loss
_FASTEST_FALL = 0.2  # of an estimate, in one step
_STEEP_RISE, _HIGHEST_WALL = 2.0, 0.1  # of a score, and of an estimate
_SAME = 1e-6  # logarithms this close give no secant


class Secants:
    """Arrays have a row for each class, and a column for each row of the data."""

    def __init__(self, loss: float) -> None:
        self.floor = _FIRST_FLOOR * min(loss, 1)
        self.estimates: Array | None = None

    def at(self, scores: Array) -> Array:
        """The probabilities for the Hessian. A column may sum to more than 1."""
        self.logs = logs = log_softmax(scores, axis=0)
        self.p = p = np.exp(logs)
        if self.estimates is None:
            self.estimates = p + self.floor
        apart = np.log(self.estimates) - logs
        self.secants = np.divide(self.estimates - p, apart, out=p.copy(), where=apart > _SAME)
        return self.secants

    def follow(self, changes: Array) -> None:
        """Move the estimates to the dual point of a step whose scores it overwrites."""
        assert self.estimates is not None
        relative_changes(self.secants, changes, np.ones(changes.shape[1]))
        least = _FASTEST_FALL * self.estimates + 1e-300
        self.estimates = np.clip(self.p + self.secants * changes, least, 1)
        self.changes = changes

    def note_walls(self, decrease: float, shares: Array) -> None:
        """The last step was cut by the first of many entries that it would have made likely. The
        next would meet the others, so all get an estimate at which they bear its `decrease`."""
        assert self.estimates is not None
        ends, rises = self.logs + self.changes, self.changes > _STEEP_RISE
        if reach := (self.changes * (rises & (ends > 0))).sum(axis=0) @ shares:
            level = min(max(decrease / reach, 1e-300), _HIGHEST_WALL)
            walls = rises & (ends > np.log(level))
            self.estimates[walls] = np.maximum(self.estimates[walls], level)
