"""Penalties on the coefficients: each knows its value, its slope and its conjugate."""

from dataclasses import dataclass

import numpy as np

from .._arrays import Array
from ..data.statistics import ColumnStatistics
from .elastic_net import ElasticNet
from .group_lasso import GroupLasso
from .ridge import Ridge

__all__ = ["ElasticNet", "GroupLasso", "Penalty", "PenaltyShape", "Ridge"]

Penalty = Ridge  # the others add a norm to it


@dataclass
class PenaltyShape:
    """A penalty but for its strength: what the user's arguments say."""

    l1_ratio: float = 0.0
    grouped: bool = False
    factors: Array | None = None  # one for each feature
    standardize: bool = False

    def weights(self, columns: ColumnStatistics) -> tuple[Array, Array]:
        """What each feature's L2 term and L1 term are multiplied by, in the units of X."""
        l2 = l1 = np.ones(len(columns.mean)) if self.factors is None else self.factors
        if self.standardize:
            variance = np.where(columns.variance > 0, columns.variance, 1)
            l2, l1 = l2 * variance, l1 * np.sqrt(variance)
        return (1 - self.l1_ratio) * l2, self.l1_ratio * l1

    def penalty(self, l2: Array, l1: Array, n_threads: int) -> Penalty:
        """With these strengths for each input."""
        if not (self.l1_ratio and np.count_nonzero(l1)):
            return Ridge(l2, n_threads)
        return (GroupLasso if self.grouped else ElasticNet)(l2, l1, n_threads)
