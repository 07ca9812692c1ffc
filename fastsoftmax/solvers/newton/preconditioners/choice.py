"""Which preconditioner to use, and when to build it anew.

Each kind is dearer to build and better than the last. As in renting skis, one is bought once the
conjugate gradients have spent about its price without it.
"""

from enum import IntEnum

import numpy as np

from ...._arrays import FLOAT32, Array
from ...._kernels.linalg.vectors import penalise
from ...._kernels.newton.hessian import Hessian
from ....data.passes import Sample
from ..cg import Ending, Operator, Solution
from ..objective import Objective
from ..parametrisations.columns import Columns
from .blocks import Blocks
from .loud_block import whitening
from .woodbury import REPAYING_REDUCTION, SLOW_SOLVE, UNDERSTATEMENT, with_heavy_rows


class Kind(IntEnum):
    DIAGONAL = 0
    SHARED = 1  # one Cholesky block for all classes
    BY_CLASS = 2


class PrecisionError(Exception):
    """The features are too nearly dependent for float32."""


# Costs are in cycles of one core with 256-bit vectors, and matter only within a factor of two.
_TRIFLE = 1e6
_CLUSTER_PRICE = 1e8  # of a build, beside which a search for clusters costs nothing
_MOST_ITERATIONS = 1000
_ROWS_PER_INPUT, _FEWEST_ROWS = 3, 300  # in a block's own sample
_FRESH_ITERATIONS = 15  # new blocks need fewer, unless their sample missed rare features
_MOST_DRIFT, _FEW_ITERATIONS = 0.03, 6  # within both, old blocks serve as well as new ones
# A block with a weaker pivot has lost a direction to rounding.
_FLOAT32_PIVOT, _FLOAT64_PIVOT = 1e-4, 1e-10
_HELD = 1e8  # curvature over penalty: up to here, iterations make up for what float32 blocks blur
_RARE = 60  # a column's largest square over its mean one
_CHEAP_BLOCK = 600  # features
_LOUD, _STANDS_OUT, _MOST_LOUD = 1e8, 1e4, 100  # see _loud_inputs


class Preconditioner:
    def __init__(self, space: Columns) -> None:
        self.space, (self.inputs, self.outputs) = space, space.shape
        self.kind, self.size = Kind.DIAGONAL, space.curvature_dtype.itemsize
        self.has_rare_features = bool((space.extents**2 > _RARE * space.squares).any())
        self.blocks: Blocks | None = None
        self.spent = self.last_solve = 0.0  # since the last build, and in the last solve
        self.drift, self.last_iterations = 0.0, 0  # the relative decreases since the last build
        self.wasted, self.fresh_iterations = 0.0, 0  # beyond what new blocks took
        self.rows_per_input, self.is_stuck, self.is_slow = _ROWS_PER_INPUT, False, False
        self.was_slow = False  # some solve with a block for each class
        self.loosest_reduction = 1.0  # of a solve that repays the last operator

    def operator(
        self, objective: Objective, hessian: Hessian, sample: Sample, damping: Array | None
    ) -> Operator:
        """May raise PrecisionError, if the sample is in float32."""
        self.size, self.loosest_reduction = sample.rows.dtype.itemsize, 1.0
        self._refresh(objective, hessian, sample)
        blocks, n_threads = self.blocks, self.space.n_threads
        is_blind = blocks is None or blocks.weakest_pivot < _FLOAT64_PIVOT
        loud = self._loud_inputs(objective) if is_blind and len(sample.factors) else None
        base = blocks.solve if blocks else self._diagonal(objective, hessian, sample, loud)
        if loud is not None:
            curvature = hessian.class_curvature[-self.outputs :]
            curvature = curvature + (1e-6 * curvature.mean() or 1)
            weights = hessian.row_curvature / (hessian.class_curvature.sum() or 1)
            ridge = objective.penalty.l2[loud] + (0 if damping is None else damping[loud])
            basis = whitening(sample.columns(loud), weights, ridge / curvature.mean())

        def precondition(residual: Array, out: Array) -> None:
            base(residual, out)
            if loud is not None:
                out[loud] += basis @ (basis.T @ residual[loud]) / curvature
            if objective.centres:
                penalise(out, out, None, True, n_threads)

        return precondition

    def _loud_inputs(self, objective: Objective) -> Array | None:
        """The intercept and the few features that are huge beside their penalty and the others."""
        space = self.space
        sizes = space.squares[: len(space.settings.units.scale)] / space.settings.units.scale**2
        if not (candidates := np.flatnonzero(objective.loudness[: len(sizes)] > _LOUD)).size:
            return None
        loud = candidates[np.argsort(-sizes[candidates])]
        if len(loud) > _MOST_LOUD:
            loud = loud[sizes[loud] > _STANDS_OUT * sizes[loud[_MOST_LOUD]]]
        return np.append(np.sort(loud), np.arange(len(sizes), self.inputs)) if len(loud) else None

    def _diagonal(
        self, objective: Objective, hessian: Hessian, sample: Sample, loud: Array | None
    ) -> Operator:
        space, curvature = self.space, float(hessian.class_curvature.mean())
        if not (self.is_slow and self._takes_heavy_rows(objective) and len(sample.factors)):
            return space.diagonal_inverse(objective.penalty, curvature, loud)[0]
        rough, gains = space.diagonal_inverse(objective.penalty, UNDERSTATEMENT * curvature, loud)
        self.loosest_reduction = REPAYING_REDUCTION
        features, lengths = space.sparse_features(sample)
        return with_heavy_rows(
            rough, hessian, sample, space.summary, features, lengths, gains, space.n_threads
        )

    def _takes_heavy_rows(self, objective: Objective) -> bool:
        summary = self.space.summary
        is_large = summary.is_sparse and len(summary.columns.mean) > _CHEAP_BLOCK
        return is_large and self.space.feels(objective.penalty)

    def _groups(self, kind: int) -> int:
        return self.outputs if kind == Kind.BY_CLASS else 1

    def _block_rows(self, kind: int, hessian: Hessian) -> float:
        """Enough rows for a block to be right, and more while they cost little."""
        spare = hessian.cycles / self._groups(kind) / (40 + self.inputs**2 * self.size / 120)
        return max(self.rows_per_input * self.inputs, _FEWEST_ROWS, spare)

    def _price(self, kind: int, hessian: Hessian) -> float:
        groups, sampled = self._groups(kind), len(hessian.row_curvature)
        fits = groups * self.inputs**2 * self.size <= self.space.summary.allowance(self.size)
        if kind > Kind.BY_CLASS or not (fits and self.space.has_blocks):
            return np.inf
        rows = min(self._block_rows(kind, hessian), sampled)
        each = (rows + self.inputs) * self.inputs**2 * self.size / 150 + 60 * rows + 20 * sampled
        return groups * each + 2 * hessian.cycles * (self.has_rare_features and rows < sampled)

    def _iteration_cost(self, kind: int, hessian: Hessian) -> float:
        """Blocks of their own come from memory for each class; a shared one stays in cache."""
        per_weight = (0, 1 / 50, 1 / 12)[kind] * self.inputs * self.size + 4
        return hessian.cycles + self.inputs * self.outputs * per_weight

    def _better_kind(self) -> int:
        return self.kind + 1 + (self.kind == Kind.SHARED and self.outputs == 1)

    def _refresh(self, objective: Objective, hessian: Hessian, sample: Sample) -> None:
        """Build anew, or build a better kind, if that pays."""
        full_pass = hessian.cycles * self.space.summary.rows / max(len(sample.factors), 1)
        is_stuck = self.is_stuck
        if self.kind == Kind.DIAGONAL and self._price(Kind.SHARED, hessian) < max(
            8 * full_pass, 30 * _TRIFLE
        ):
            self.kind, is_stuck = Kind.SHARED, False
        better = self._better_kind()
        if (price := self._price(better, hessian)) < np.inf:
            # A better kind takes about a quarter of the iterations, and lasts for a few solves.
            ratio = self._iteration_cost(better, hessian) / self._iteration_cost(self.kind, hessian)
            if is_stuck or price < max(3 * self.last_solve * (1 - ratio / 4), _TRIFLE):
                self.kind, self.blocks = Kind(better), None
        has_aged = self.drift > _MOST_DRIFT or self.last_iterations > _FEW_ITERATIONS
        if self.kind != Kind.DIAGONAL and (
            is_stuck
            or self.blocks is None
            or (has_aged and self._price(self.kind, hessian) < max(self.wasted, hessian.cycles))
        ):
            self._build(objective, hessian, sample)

    def _build(self, objective: Objective, hessian: Hessian, sample: Sample) -> None:
        # Blocks that aged very fast will do so again, so some of their waste counts for the next.
        ages = self.blocks is not None and self.kind == Kind.BY_CLASS
        self.wasted = min(self.wasted / 2, 2 * self._price(self.kind, hessian)) if ages else 0.0
        self.blocks, self.spent, self.drift = None, 0.0, 0.0
        importance = sample.importance
        norms = None if self.has_rare_features else importance.norms + importance.mean_norm
        by_class, rows = self.kind == Kind.BY_CLASS, self._block_rows(self.kind, hessian)
        l2, n_threads = objective.penalty.l2, self.space.n_threads
        seeks_clusters = self.was_slow or self._price(self.kind, hessian) > _CLUSTER_PRICE
        blocks = Blocks(hessian, by_class, seeks_clusters, l2, rows, norms, n_threads)
        if self.size == FLOAT32.itemsize and blocks.weakest_pivot < _FLOAT32_PIVOT:
            loudest = objective.loudness[: len(self.space.settings.units.scale)].max()
            if not (blocks.weakest_pivot and loudest * hessian.class_curvature.max() < _HELD):
                raise PrecisionError
        self.blocks = blocks if blocks.weakest_pivot > 0 else None

    def patience(self, hessian: Hessian) -> int:
        """The iterations after which a new build would have been cheaper."""
        price = self._price(self._better_kind(), hessian)
        if self.spent and self.kind == Kind.BY_CLASS:
            price = self._price(self.kind, hessian)
            return int(_FEW_ITERATIONS + 2 + price / self._iteration_cost(self.kind, hessian))
        if self.spent and self.kind == Kind.SHARED:
            price = min(price, self._price(self.kind, hessian) + 2 * self.last_solve)
        most = _MOST_ITERATIONS
        if self.space.summary.is_sparse and self.blocks is None and not self.is_slow:
            most = 3 * SLOW_SOLVE // 2
        return int(min(20 + 2 * price / self._iteration_cost(self.kind, hessian), most))

    def note(self, hessian: Hessian, found: Solution) -> None:
        if self.kind == Kind.BY_CLASS and not self.spent and found.iterations > _FRESH_ITERATIONS:
            self.rows_per_input = min(2 * self.rows_per_input, self.space.summary.rows)
        self.was_slow |= self.kind == Kind.BY_CLASS and found.iterations > _FRESH_ITERATIONS
        cost = self._iteration_cost(self.kind, hessian)
        if not self.spent:
            self.fresh_iterations = min(found.iterations, _FRESH_ITERATIONS // 2)
        # Blocks that have begun to age go on ageing, so the last waste will come again.
        self.wasted += 2 * max(found.iterations - self.fresh_iterations, 0) * cost
        self.last_solve = found.iterations * cost
        self.spent += self.last_solve
        self.last_iterations = found.iterations
        self.is_slow |= found.iterations >= SLOW_SOLVE
        self.is_stuck = found.ending is not Ending.SOLVED and (
            self.blocks is not None or found.iterations > 3 * SLOW_SOLVE // 2
        )
