"""The rows that Newton's model stands on: all those of a working set, or else a sample."""

from typing import NamedTuple

import numpy as np

from ...._arrays import Array
from ...._kernels.losses.loss import Targets
from ...._kernels.proximal.probabilities import probabilities_of
from ...._kernels.proximal.products import Products
from ...._kernels.proximal.store import copy_columns
from ..objective import Point
from ..parametrisations.columns import Columns
from .copied import CopiedRows
from .working_set import WorkingSet

_ROWS_PER_INPUT, _FEWEST_ROWS, _SHARE = 20, 3000, 1 / 25
_CHEAP_VALUES = 2e6  # rows times coefficients; a smaller sample would save less than it costs
_FINEST_REDUCTION = 1e-3  # of r.z; a sample's own error would spoil a closer solve
_VALUE_BYTES = 16  # in both float types, with a position


class ModelRows(NamedTuple):
    copied: CopiedRows
    places: Array  # of the inputs that were asked for, among its columns
    probabilities: Array


def first_sample_size(rows: int, inputs: int, outputs: int) -> float:
    cheap = max(_CHEAP_VALUES / (inputs * outputs), _FEWEST_ROWS)
    return min(max(_ROWS_PER_INPUT * inputs, cheap, _SHARE * rows), rows)


class RowSource:
    def __init__(self, space: Columns) -> None:
        self.space, self.draws, rows = space, 0, space.summary.rows
        self.size = rows if isinstance(space, WorkingSet) else first_sample_size(rows, *space.shape)

    @property
    def finest_reduction(self) -> float:
        return _FINEST_REDUCTION if self.size < self.space.summary.rows else 0

    def enlarge(self) -> None:
        self.size = min(2 * self.size, self.space.summary.rows)

    def column_cycles(self, inputs: Array) -> float:
        """Of a product with one of these columns, in float64."""
        space = self.space
        if isinstance(space, WorkingSet):
            return float(space.rows.store.cycles[space.inputs[inputs]].sum()) / len(inputs)
        return self.size / 3

    def rows(self, point: Point, inputs: Array, needs_all: bool) -> ModelRows:
        """`inputs` include all those in the model."""
        space = self.space
        if isinstance(space, WorkingSet):
            p = point.evaluation.importance.probabilities
            return ModelRows(space.rows, space.inputs[inputs], p)
        summary, outputs = space.summary, space.shape[1]
        used, places = np.unique(inputs, return_inverse=True)
        values = min(len(used), summary.stored / summary.rows)
        most = max(space.affordable_rows(_VALUE_BYTES * values + 64 * outputs), _FEWEST_ROWS)
        size = np.inf if needs_all or self.size >= summary.rows else self.size
        self.draws += 1
        sample = space.sample(point.evaluation, size, self.draws, most, None)
        units, whole = sample.settings.units, sample.targets
        features = used[used < len(units.scale)]
        store = copy_columns(
            sample.X, sample.index, features, units.shift, units.scale, space.n_threads
        )
        y, offset = (
            None if part is None else sample.chosen(part) for part in (whole.y, whole.offset)
        )
        assert y is not None
        targets = Targets(y, whole.classes, None, whole.loss, offset)
        copied = CopiedRows(store, targets, sample.shares() * sample.factors)
        products = Products(store, np.arange(len(used)), None, outputs, space.n_threads)
        scores = np.zeros((whole.classes, len(y)))
        products.scores(point.coef[used], scores[-outputs:])
        if copied.offset is not None:
            scores[-outputs:] += copied.offset
        return ModelRows(copied, places, probabilities_of(scores))
