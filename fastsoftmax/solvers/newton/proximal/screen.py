"""Which features outside a working set the residuals pull on.

A feature's *pull* is the strength at which it would leave zero. By Cauchy and Schwarz, it changes
by at most its column's length times that of the residuals' change (El Ghaoui, Viallon and Rabbani,
2012). So along a path, most columns need to be read only now and then.
"""

import numpy as np

from ...._arrays import Array
from ...._kernels.linalg.vectors import axpby
from ...._kernels.proximal.products import Products
from ..objective import ROUNDING
from ..parametrisations.columns import Columns
from .copied import CopiedRows

_MOST_GATHERED = 0.4  # of the columns; to read them all in their order then costs no more


class Screen:
    def __init__(self, whole: Columns, rows: CopiedRows, is_outside: Array) -> None:
        self.outputs, self.n_threads, self.is_grouped = whole.shape[1], whole.n_threads, False
        self.store, self.roots = rows.columns(whole.curvature_dtype), np.sqrt(rows.shares)
        self.inverse_l1 = np.divide(1, whole.l1, out=np.zeros(len(whole.l1)), where=is_outside)
        self.gains = np.sqrt(whole.squares) * self.inverse_l1
        self.bounds = np.zeros(len(is_outside))  # on the pulls, and tight where `is_read`
        self.is_read = np.zeros(len(is_outside), bool)
        self.balanced = np.zeros((self.outputs, len(rows.shares)))  # residuals over `roots`
        self.everything: Products | None = None

    def admit(self, inputs: Array) -> None:
        self.inverse_l1[inputs] = self.gains[inputs] = self.bounds[inputs] = 0

    def move_to(self, residuals: Array, is_grouped: bool) -> None:
        """Only the change counts that is not a multiple of the residuals before."""
        before, self.balanced = self.balanced, residuals / self.roots
        kept = max(float(np.vdot(before, self.balanced)), 0) / (np.vdot(before, before) or 1)
        axpby(before, -kept, self.balanced, 1, self.n_threads)
        squares = np.einsum("ij,ij->i", before, before)
        drift = float(squares.sum() if is_grouped else squares.max()) ** 0.5
        axpby(self.bounds[None], kept, self.gains[None], drift, self.n_threads)
        self.is_read.fill(False)
        self.length = float(np.vdot(self.balanced, self.balanced)) ** 0.5 or 1
        self.narrow = (residuals / self.length).astype(self.store.dtype)
        self.is_grouped = is_grouped

    def above(self, level: float) -> Array:
        """The inputs whose pull may be above this level."""
        (near,) = (~(self.bounds <= level)).nonzero()
        stale = near[~self.is_read[near]]
        if len(stale) > _MOST_GATHERED * len(self.bounds):
            self.everything = self.everything or self._products(np.arange(len(self.bounds)))
            self._read(self.everything, slice(None))
        elif len(stale):
            self._read(self._products(stale), stale)
        return near[~(self.bounds[near] <= level)]

    def _products(self, inputs: Array) -> Products:
        return Products(self.store, inputs, None, self.outputs, self.n_threads)

    def _read(self, products: Products, inputs: Array | slice) -> None:
        pulls = products.largest_slopes(self.narrow, self.is_grouped)
        pulls *= self.inverse_l1[inputs]
        # The rounding of a sum has the same bound, for residuals of unit length.
        roundings = ROUNDING[self.store.dtype.itemsize] * (self.store.counts[inputs] + 4)
        pulls += roundings * self.gains[inputs]
        self.bounds[inputs], self.is_read[inputs] = self.length * pulls, True
