"""The coefficients that a step may change. A unit is what leaves the model together: one
coefficient, or all those of an input."""

from dataclasses import dataclass, field, replace

import numpy as np

from ...._arrays import Array
from ...._kernels.proximal.norms import units_in_play
from ...._kernels.proximal.products import Products
from ...._kernels.proximal.store import ColumnStore
from ....penalties import ElasticNet
from ..parametrisations.columns import Columns


@dataclass
class Units:
    positions: Array  # among all the units
    width: int
    outputs: int
    is_complete: bool  # whether no other unit would leave zero
    inputs: Array = field(init=False)

    def __post_init__(self) -> None:
        self.inputs = self.positions // (self.outputs // self.width)

    def __len__(self) -> int:
        return len(self.positions)

    def coefficients(self) -> tuple[Array, Array]:
        """The input and the class of each."""
        flat = self.positions[:, None] * self.width + np.arange(self.width)
        return np.divmod(flat.ravel(), self.outputs)

    def include(self, others: "Units") -> bool:
        """These must be in rising order."""
        nearest = self.positions.take(self.positions.searchsorted(others.positions), mode="clip")
        return not np.count_nonzero(nearest != others.positions)

    def in_reading_order(self, space: Columns) -> "Units":
        """Sparse columns reach all over the scores, so they go one class at a time."""
        if not space.summary.is_sparse or self.width == self.outputs:
            return self
        is_intercept = self.inputs >= space.shape[0] - space.settings.intercept
        keys = self.positions % self.outputs + self.outputs * is_intercept
        return replace(self, positions=self.positions[keys.argsort(kind="stable")])

    def products(self, space: Columns, store: ColumnStore, places: Array) -> Products:
        """`places` are those of the units' inputs in the store."""
        classes = self.positions % self.outputs if self.width == 1 else None
        return Products(store, places, classes, self.outputs, space.n_threads)

    def of(self, values: Array) -> Array:
        """A row for each unit, from a row for each input."""
        return values.reshape(-1, self.width).take(self.positions, axis=0)

    def spread(self, values: Array, inputs: int) -> Array:
        whole = np.zeros((inputs, self.outputs))
        whole.reshape(-1, self.width)[self.positions] = values
        return whole


def working_units(
    penalty: ElasticNet, coef: Array, gradient: Array, near: float, growth: float, fewest: int
) -> Units:
    """Those that are not zero or have no penalty, and entrants, whose slope is above the share
    `near` of their threshold. Only the steepest enter: `growth` times as many, or `fewest`."""
    positions, excess, held = units_in_play(coef, gradient, penalty.l1, near, penalty.is_grouped)
    most, is_complete = held + max(int(growth * held), fewest), True
    if len(positions) > most:
        order = np.argpartition(-excess, most)
        positions, is_complete = np.sort(positions[order[:most]]), bool(excess[order[most]] <= 0)
    outputs = coef.shape[1]
    return Units(positions, outputs if penalty.is_grouped else 1, outputs, is_complete)
