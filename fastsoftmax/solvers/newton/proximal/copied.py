"""Some rows of X copied by columns, and passes over chosen columns of them."""

import math
import weakref
from typing import NamedTuple

import numpy as np

from ...._arrays import Array
from ...._kernels.losses.loss import Targets
from ...._kernels.newton.by_class import PassByClass
from ...._kernels.proximal.products import Products
from ...._kernels.proximal.store import ColumnStore
from ....data.passes import Evaluation

_FEWEST_RECYCLED = 8000  # values


class RowValues(NamedTuple):
    """With a row for each class, and one for each output."""

    probabilities: Array
    residuals: Array


class CopiedRows:
    """The columns of some rows, with their targets and their shares of the weight."""

    def __init__(self, store: ColumnStore, targets: Targets, shares: Array) -> None:
        self.store, self.targets, self.shares = store, targets, shares
        self.offset = None if targets.offset is None else targets.offset.T.copy()
        self.copies = {store.dtype: store}

    def columns(self, dtype: np.dtype) -> ColumnStore:
        if dtype not in self.copies:
            self.copies[dtype] = self.store.astype(dtype)
        return self.copies[dtype]


class _Recycler:
    """New arrays of one shape, in the memory of those that are gone. malloc would hand that back to
    the system, and the page faults would cost as much as a pass."""

    def __init__(self, *shape: int) -> None:
        self.shape, self.spare = shape, list[Array]()

    def __call__(self) -> Array:
        if math.prod(self.shape) < _FEWEST_RECYCLED:
            return np.empty(self.shape)
        memory = self.spare.pop() if self.spare else np.empty(math.prod(self.shape))
        flat = np.frombuffer(memory.data)  # which is the base of all its views
        weakref.finalize(flat, self.spare.append, memory)
        return flat.reshape(self.shape)


class ColumnPasses:
    """If the chosen columns are all of them, the dense ones are read once for both products."""

    def __init__(self, rows: CopiedRows, outputs: int, scale: float, n_threads: int) -> None:
        self.rows, self.outputs, self.scale, self.n_threads = rows, outputs, scale, n_threads
        self.new_values = _Recycler(rows.targets.classes + outputs, len(rows.shares))
        self._fuse(rows.store.dense[:0], slice(0))

    def _fuse(self, dense: Array, fused: Array | slice) -> None:
        self.dense, self.fused, self.thinned = dense, fused, {1: dense}
        self.kernel = PassByClass(
            dense, self.rows.targets, self.outputs, self.scale, self.n_threads
        )

    def choose(self, inputs: Array) -> None:
        """Coefficients then have a row for each of these."""
        store, self.count = self.rows.store, len(inputs)
        self.apart: Array | slice = slice(None)
        if len(inputs) == len(store.places):
            places = store.places[inputs]
            self.apart, fused = np.split(places.argsort(), [len(places) - len(store.dense)])
            is_in_order = np.array_equal(fused, np.arange(len(fused)))
            self._fuse(store.dense, slice(len(fused)) if is_in_order else fused)
            self.apart.sort()
        self.others = None
        if len(others := inputs[self.apart]):
            self.others = Products(store, others, None, self.outputs, self.n_threads)

    def evaluate(self, coef: Array) -> Evaluation:
        values, offset = self.new_values(), self.rows.offset
        p, residuals = values[: -self.outputs], values[-self.outputs :]
        if self.others:
            self.others.scores(coef[self.apart], residuals)
            offset = residuals if offset is None else np.add(residuals, offset, out=residuals)
        loss, fused, _ = self.kernel.evaluate(coef[self.fused], offset, residuals, p)
        return Evaluation(loss, self._joined(fused, residuals), RowValues(p, residuals))

    def gradient(self, residuals: Array, stride: int) -> Array:
        """For the residuals of every `stride`th row."""
        if stride not in self.thinned:
            self.thinned[stride] = self.dense[:, ::stride].copy()
        fused = self.thinned[stride].dot(residuals.T)
        return self._joined(fused, self.spread(residuals, stride) if self.others else residuals)

    def spread(self, residuals: Array, stride: int) -> Array:
        if stride == 1:
            return residuals
        whole = np.zeros((self.outputs, len(self.rows.shares)))
        whole[:, ::stride] = residuals
        return whole

    def _joined(self, fused: Array, residuals: Array) -> Array:
        if self.others and not len(fused):
            return self.others.gradient(residuals)
        gradient = np.empty((self.count, self.outputs))
        gradient[self.fused] = fused
        if self.others:
            gradient[self.apart] = self.others.gradient(residuals)
        return gradient
