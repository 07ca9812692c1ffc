"""The plain coordinates, over the copy of the data that dense Newton systems need anyway."""

import numpy as np

from ...._arrays import Array
from ...._kernels.newton.by_class import PassByClass
from ....data.dataset import ArrayDataset
from ....data.passes import Evaluation, PassSettings, columns_in_units, targets_of
from .columns import Columns


class ColumnsByClass(Columns):
    """An evaluation's `importance` is its probabilities. They, `columns` and `offset` all have a
    column for each row of the data."""

    def __init__(
        self,
        dataset: ArrayDataset,
        settings: PassSettings,
        weights: tuple[Array, Array],
        n_threads: int,
    ) -> None:
        super().__init__(dataset, settings, weights, n_threads)
        own = dataset.compacted(np.empty(0))
        targets = targets_of(own.labels, own.offset, settings)
        self.columns = columns_in_units(dataset.X, dataset.index, settings.units)
        self.offset = None if targets.offset is None else targets.offset.T.copy()
        self.shares = np.full(dataset.count, settings.scale)
        if targets.weights is not None:
            self.shares *= targets.weights
        self.kernel = PassByClass(
            self.columns, targets, settings.outputs, settings.scale, n_threads
        )

    def evaluate(self, coef: Array) -> Evaluation:
        self.pass_count += 1
        return Evaluation(*self.kernel.evaluate(coef, self.offset))
