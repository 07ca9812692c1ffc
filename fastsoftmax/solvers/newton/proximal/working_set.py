"""Coordinates for just the features that may be in the model, read from a copy of X's columns.

The others stay at zero. A bound on the optimum of the smaller problem holds for the whole, if its
dual point pulls on none of them harder than their L1 term holds (Johnson and Guestrin, 2015).
"""

import math

import numpy as np

from ...._arrays import Array
from ...._kernels.proximal.store import copy_columns
from ....data.dataset import ArrayDataset
from ....data.passes import Evaluation, PassSettings, targets_of
from ....data.statistics import Summary
from ....penalties import PenaltyShape
from ..parametrisations.columns import Columns
from .copied import ColumnPasses, CopiedRows
from .screen import Screen

_FEWEST_ENTRANTS = 1000  # features; so few cost less than a look outside
_GROWTH = 2  # entrants for each feature inside
_NEAR, _FAR = 0.9, 0.6  # of their threshold, bounds on the least pull on features that enter
MOST_STIFF = 300  # coefficients that the proof solves for exactly
_VALUE_BYTES = 12  # of the copy, in both float types
# A copy of tall data saves less, because a sample of its rows serves as well.
_MOST_TALL_BYTES, _MOST_WIDE_BYTES = 128 << 20, 512 << 20


def suits_working_set(summary: Summary, l1: Array) -> bool:
    """Sparse data is copied on every route, to scale its values."""
    free, size = len(l1) - np.count_nonzero(l1), _VALUE_BYTES * summary.stored
    most = _MOST_WIDE_BYTES if len(l1) > summary.rows else _MOST_TALL_BYTES
    return bool(
        free < len(l1)
        and (free + 1) * len(summary.class_totals) <= max(MOST_STIFF, len(summary.class_totals))
        and (summary.is_sparse or size <= most)
        and size + summary.rows * summary.sample_row_bytes <= summary.budget
    )


class WorkingSet(Columns):
    """`inputs` are positions among those of the `whole`. Features join, and never leave."""

    features: Array

    def __init__(self, whole: Columns, dataset: ArrayDataset) -> None:
        vars(self).update(vars(whole))
        self.whole, self.is_grouped, self.strength = whole, False, math.inf
        settings: PassSettings = whole.settings
        units, features = settings.units, len(settings.units.scale)
        store = copy_columns(
            dataset.X, dataset.index, np.arange(features), units.shift, units.scale, self.n_threads
        )
        own = dataset.compacted(np.empty(0))
        targets = targets_of(own.labels, own.offset, settings)
        weights = np.ones(dataset.count) if targets.weights is None else targets.weights
        self.rows = CopiedRows(store, targets, weights * settings.scale)
        self.column_passes = ColumnPasses(self.rows, self.shape[1], settings.scale, self.n_threads)
        self.seen_at, self.is_crowded = math.inf, False  # the strength when the screen last moved
        self._thinned: tuple[object, tuple[Array, Array]] | None = None
        is_small = features <= max(_FEWEST_ENTRANTS, dataset.count // 2)
        self.is_outside = (whole.l1 > 0) & (not is_small)
        self.is_outside[self.is_outside.argmax()] = False  # so that the penalty always has a norm
        self.screen = Screen(whole, self.rows, self.is_outside) if self.is_outside.any() else None
        self._choose(np.flatnonzero(~self.is_outside))

    def _choose(self, inputs: Array) -> None:
        whole, self.inputs = self.whole, inputs
        self.shape = len(inputs), whole.shape[1]
        self.features = inputs[: len(inputs) - self.settings.intercept]
        self.is_outside[inputs] = False
        if self.screen:
            self.screen.admit(inputs)
        self.squares, self.extents = whole.squares[inputs], whole.extents[inputs]
        self.l2, self.l1 = whole.l2[inputs], whole.l1[inputs]
        self.column_passes.choose(inputs)

    def _add(self, features: Array) -> None:
        if len(features):
            intercept = self.inputs[len(self.features) :]
            self._choose(np.concatenate([self.features, features, intercept]))

    def evaluate(self, coef: Array) -> Evaluation:
        self.pass_count += 1
        return self.column_passes.evaluate(coef)

    def thinned(self, inputs: Array, stride: int) -> tuple[Array, Array]:
        """A few columns, and the shares, of every `stride`th row. The last are kept."""
        key = self.inputs[inputs].tolist(), stride
        if self._thinned is None or self._thinned[0] != key:
            columns = self.rows.store.take(self.inputs[inputs])[:, ::stride].copy()
            self._thinned = key, (columns, self.rows.shares[::stride].copy())
        return self._thinned[1]

    def holds_others(self, residuals: Array) -> bool:
        """Whether these residuals surely leave every feature outside at zero."""
        if self.screen is None:
            return True
        self.screen.move_to(residuals, self.is_grouped)
        self.seen_at = self.strength
        return not len(self.screen.above(self.strength))

    def prepare(self, shape: PenaltyShape, strength: float) -> None:
        """Admits the features that the strong rule (Tibshirani et al., 2012) cannot rule out."""
        self.is_grouped, self.strength = shape.grouped, strength
        if self.screen is None:
            return
        if self.seen_at == math.inf:
            self.holds_others(self.evaluate_null_model()[1].importance.residuals)
        entrants = self.screen.above(strength * min(max(2 - self.seen_at / strength, _FAR), _NEAR))
        entrants = entrants[self.is_outside[entrants]]
        most, self.is_crowded = max(_GROWTH * self.shape[0], _FEWEST_ENTRANTS), False
        if len(entrants) > most:
            pulls = self.screen.bounds[entrants]
            order = np.argpartition(-pulls, most)
            self.is_crowded = pulls[order[most]] > strength
            entrants = np.sort(entrants[order[:most]])
        self._add(entrants)

    def widened(self, coordinates: Array) -> Array:
        if len(coordinates) == self.shape[0]:
            return coordinates
        wide, count = np.zeros(self.shape), len(coordinates) - self.settings.intercept
        wide[:count], wide[len(self.features) :] = coordinates[:count], coordinates[count:]
        return wide

    def coordinates(self, coef: Array, intercept: Array) -> Array:
        whole = self.whole.coordinates(coef, intercept)
        self._add(np.flatnonzero(whole.any(axis=1) & self.is_outside))
        return whole[self.inputs]

    def coefficients(self, coordinates: Array) -> tuple[Array, Array]:
        units, features = self.settings.units, self.features
        inside = coordinates[: len(features)] * units.scale[features, None]
        coef = np.zeros((len(units.scale), self.shape[1]))
        coef[features] = inside
        if units.shift is None:
            return coef, np.zeros(self.shape[1])
        return coef, coordinates[-1] - units.shift[features] @ inside
