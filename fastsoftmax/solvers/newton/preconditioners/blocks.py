"""Cholesky factors of the Hessian's blocks, each summed over the rows that matter most to it."""

import numpy as np

from ...._arrays import Array
from ...._kernels.newton.cholesky import BlockFactors
from ...._kernels.newton.hessian import Hessian
from ...._kernels.newton.leverage import diagonal_leverage
from .clusters import MOST_CLASSES, weakly_linked


class Blocks:
    """One block for each class, or one for their mean, from about `rows` rows each. Any clusters of
    classes get blocks too, if it `seeks_clusters`.

    A row is drawn for its leverage under the block's diagonal (Drineas et al., 2012). So a class
    keeps the few rows in which it meets a rare feature, however little curvature they have.
    Where no feature is rare, the rows' squared `norms` serve as well.
    """

    def __init__(
        self,
        hessian: Hessian,
        by_class: bool,
        seeks_clusters: bool,
        l2: Array,
        rows: float,
        norms: Array | None,
        n_threads: int,
    ) -> None:
        classes = len(hessian.class_curvature)
        curvature = hessian.own_curvatures() if by_class else hessian.row_curvature[None] / classes
        sizes, self.clusters = np.ones(len(curvature)), np.empty((0, classes))
        if by_class and seeks_clusters and 3 < classes <= MOST_CLASSES:
            p, a = hessian.terms()
            self.clusters = inside = weakly_linked(np.abs(a, out=a) @ p.T)
            outside = 1 - inside
            between = (inside @ a) * (outside @ p) ** 2 + (outside @ a) * (inside @ p) ** 2
            curvature = np.vstack([curvature, between])
            sizes = np.append(sizes, inside.sum(axis=1) * outside.mean(axis=1))
        leverage = curvature
        if norms is not None:
            leverage = curvature * norms
        elif rows < curvature.shape[1]:
            leverage = diagonal_leverage(hessian, curvature, l2)
        ridges = np.outer(sizes, l2)
        self.factors = BlockFactors(hessian, curvature, leverage, ridges, rows, n_threads)
        self.weakest_pivot = self.factors.weakest_pivot

    def solve(self, residual: Array, out: Array) -> None:
        if not len(self.clusters):
            self.factors.solve(residual, out)
            return
        sides, classes = np.hstack([residual, residual @ self.clusters.T]), out.shape[1]
        self.factors.solve(sides, sides)
        np.add(sides[:, :classes], sides[:, classes:] @ self.clusters, out=out)
