"""Training data, wherever it lies. All that is asked of it is a function of each partition."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import Any, TypeVar

import numpy as np

from .._arrays import Array, Matrix, compute_dtype, is_mapped, is_sparse
from .labels import Labels, with_class_weight
from .passes import ArrayPasses, Passes, PassSettings, targets_of
from .splits import class_census, fold_numbers, fold_sizes
from .statistics import Summary, column_statistics

Result = TypeVar("Result")
Fold = Callable[[], tuple["Dataset", "Dataset"]]  # makes the training rows and the test rows

_SMALLEST_BUDGET = 48 << 20  # bytes
_MAPPED_BUDGET = 1 / 20  # of a file, which may be several times as large as memory


class Dataset(ABC):
    """X, its labels, weights and offsets, and a choice of rows, all of which have some weight."""

    @property
    @abstractmethod
    def classes(self) -> Array: ...

    @property
    @abstractmethod
    def edges(self) -> list[int]:
        """Each partition's first row, and then the number of rows, chosen or not."""

    @property
    def idle_threads(self) -> int | None:
        """Those that wait for the solver between passes, where that is known."""
        return None

    @abstractmethod
    def summary(self) -> Summary:
        """Raises if a chosen row of X is not finite."""

    @abstractmethod
    def map(self, function: Callable[["ArrayDataset"], Result]) -> list[Result]:
        """The function of each partition, in order."""

    @abstractmethod
    def reduce(
        self,
        function: Callable[..., Result],
        combine: Callable[[Result, Result], Result] = add,
        *each: Sequence[Any],
    ) -> Result:
        """The sum, or another combination, over the partitions that have any chosen row.

        The function also gets the partition's item of `each`.
        """

    @abstractmethod
    def changed(self, function: Callable[..., "ArrayDataset"], *each: Sequence[Any]) -> "Dataset":
        """Replace each partition by a function of it and its item of `each`. X must stay."""

    @abstractmethod
    def passes(self, settings: PassSettings) -> Passes: ...

    @abstractmethod
    def rows(self) -> Array:
        """The numbers of the chosen rows."""

    @abstractmethod
    def features(self) -> Any:
        """The chosen rows of X, in the kind of collection that X came in."""

    def in_memory(self) -> "ArrayDataset":
        """One partition with the same rows. The caller checks the summary's budget first."""
        return ArrayDataset.stacked(self.map(ArrayDataset.compacted))

    def totals(self) -> Array:
        """The weight of each class."""
        return np.sum(self.map(_totals), axis=0)

    def all_labels(self) -> Array:
        """The class number of every row, chosen or not."""
        return np.concatenate(self.map(_all_labels))

    def targets(self) -> tuple[Array, Array]:
        """The class numbers and weights of the chosen rows."""
        y, weights = zip(*self.map(_targets), strict=True)
        return np.concatenate(y), np.concatenate(weights)

    def offsets(self) -> Array | None:
        """Those of the chosen rows, if there are any."""
        offsets = self.map(_offsets)
        return None if offsets[0] is None else np.concatenate(offsets)

    def with_class_weight(self, class_weight: Any) -> "Dataset":
        if class_weight is None:
            return self
        return self.changed(partial(_with_class_weight, class_weight, self.totals()))

    def subset(self, rows: Array) -> "Dataset":
        """Those of these rows that have any weight."""
        edges = self.edges
        owners = np.searchsorted(edges[1:-1], rows, "right")
        order = owners.argsort(kind="stable")
        pieces = np.split(rows[order], owners[order].searchsorted(np.arange(1, len(edges) - 1)))
        own = [piece - first for piece, first in zip(pieces, edges[:-1], strict=True)]
        return self.changed(_choose, own)

    def stratified_folds(self, count: int) -> list[Fold]:
        """Those of an unshuffled `StratifiedKFold`, however the rows are partitioned."""
        counts, appearances = zip(*self.map(_census), strict=True)
        appearance = np.array(list(dict.fromkeys(np.concatenate(appearances).tolist())))
        fold_ends = fold_sizes(np.sum(counts, axis=0), appearance, count).cumsum(axis=1)
        # Of each class, the rows in each fold that lie before each edge between partitions.
        before = np.cumsum([0 * counts[0], *counts], axis=0)[:, :, None]
        sizes = list(np.diff(np.diff(np.minimum(fold_ends, before), axis=2, prepend=0), axis=0))

        def fold(held: int) -> tuple[Dataset, Dataset]:
            train, test = (
                self.changed(partial(_side, held, side), sizes) for side in (False, True)
            )
            return train, test

        return [partial(fold, held) for held in range(count)]


@dataclass
class ArrayDataset(Dataset):
    """The rows in `index`, or all, of an array, a memory map or a CSR matrix. None is copied."""

    X: Matrix
    labels: Labels
    offset: Array | None = None  # (rows, classes)
    index: Array | None = None
    n_threads: int | None = None
    _summary: Summary | None = field(default=None, init=False, repr=False)

    @property
    def classes(self) -> Array:
        return self.labels.classes

    @property
    def edges(self) -> list[int]:
        return [0, len(self.labels.y)]

    @property
    def count(self) -> int:
        return len(self.labels.y if self.index is None else self.index)

    def rows(self) -> Array:
        return np.arange(self.count) if self.index is None else self.index

    def summary(self) -> Summary:
        if self._summary is None:
            X, sparse = self.X, is_sparse(self.X)
            dtype = compute_dtype(X.dtype)
            self._summary = Summary(
                self.count,
                (X.nnz if sparse else X.size) * self.count // X.shape[0],
                sparse,
                dtype,
                column_statistics(X, self.labels.weights, self.index, self.n_threads),
                self.labels.totals(self.index),
                self.labels.y.ndim == 2,
                self.offset is not None,
                max(_SMALLEST_BUDGET, X.nbytes * _MAPPED_BUDGET) if is_mapped(X) else np.inf,
                0 if sparse or X.strides[1] == X.itemsize else X.shape[1] * dtype.itemsize,
            )
        return self._summary

    def map(self, function: Callable[["ArrayDataset"], Result]) -> list[Result]:
        return [function(self)]

    def reduce(
        self,
        function: Callable[..., Result],
        combine: Callable[[Result, Result], Result] = add,
        *each: Sequence[Any],
    ) -> Result:
        return function(self, *(items[0] for items in each))

    def changed(self, function: Callable[..., "ArrayDataset"], *each: Sequence[Any]) -> Dataset:
        return function(self, *(items[0] for items in each))

    def passes(self, settings: PassSettings) -> ArrayPasses:
        targets = targets_of(self.labels, self.offset, settings)
        return ArrayPasses(self.X, targets, self.index, settings, self.n_threads)

    def features(self) -> Matrix:
        return self.X if self.index is None else self.X[self.index]

    def in_memory(self) -> "ArrayDataset":
        return self

    def compacted(self, X: Matrix = None) -> "ArrayDataset":
        """A dataset of the chosen rows alone, with this X for them if one is given."""
        rows = slice(None) if self.index is None else self.index
        y, weights, offset = (
            None if values is None else values[rows]
            for values in (self.labels.y, self.labels.weights, self.offset)
        )
        assert y is not None
        X = self.features() if X is None else X
        return ArrayDataset(X, Labels(self.classes, y, weights), offset, None, self.n_threads)

    @staticmethod
    def stacked(parts: Sequence["ArrayDataset"]) -> "ArrayDataset":
        """Join compacted datasets."""
        from scipy import sparse

        matrices = [part.X for part in parts]
        y = np.concatenate([part.labels.y for part in parts])
        weights = np.concatenate([_targets(part)[1] for part in parts])
        offsets = [part.offset for part in parts if part.offset is not None]
        return ArrayDataset(
            sparse.vstack(matrices, "csr") if is_sparse(matrices[0]) else np.concatenate(matrices),
            Labels(parts[0].classes, y, weights),
            np.concatenate(offsets) if offsets else None,
        )


def _totals(part: ArrayDataset) -> Any:
    return part.labels.totals(part.index)


def _all_labels(part: ArrayDataset) -> Array:
    return part.labels.hard()


def _targets(part: ArrayDataset) -> tuple[Array, Array]:
    rows, weights = part.rows(), part.labels.weights
    return part.labels.hard()[rows], np.ones(len(rows)) if weights is None else weights[rows]


def _offsets(part: ArrayDataset) -> Any:
    return None if part.offset is None else part.offset[part.rows()]


def _choose(part: ArrayDataset, rows: Array) -> ArrayDataset:
    weights = part.labels.weights
    return replace(part, index=rows if weights is None else rows[weights[rows] > 0])


def _with_class_weight(class_weight: Any, totals: Array, part: ArrayDataset) -> ArrayDataset:
    weighted = replace(part, labels=with_class_weight(part.labels, class_weight, totals))
    return weighted if weighted.labels.weighted_rows() is None else _choose(weighted, part.rows())


def _census(part: ArrayDataset) -> tuple[Array, Array]:
    return class_census(part.labels.hard()[part.rows()], len(part.classes))


def _side(held: int, is_test: bool, part: ArrayDataset, sizes: Array) -> ArrayDataset:
    rows = part.rows()
    is_held = fold_numbers(part.labels.hard()[rows], sizes) == held
    return replace(part, index=rows[is_held == is_test])
