"""A preconditioner for sparse X that is exact in the few rows that hold most of the curvature.

Under a weak penalty, each class is unsure of only a few hundred rows. Those give the Hessian its
large eigenvalues, in directions that no scaling of the features can reach. They are added to a
diagonal by Woodbury's identity (as in Zhang and Xiao, "DiSCO", 2015).
"""

import numpy as np

from ...._arrays import Array
from ...._kernels.data.rows import Rows
from ...._kernels.linalg.vectors import axpby
from ...._kernels.newton.hessian import Hessian
from ...._kernels.newton.woodbury import WoodburyFactors
from ....data.passes import Sample
from ....data.statistics import Summary
from ..cg import Operator

SLOW_SOLVE = 24  # iterations, after which these factors pay
REPAYING_REDUCTION = 0.1  # they serve one solve, which should not end before this
# The other rows curve few directions. Conjugate gradients soon find those, whereas a diagonal that
# overstates the rest would hide them.
UNDERSTATEMENT = 3e-4


def _affordable_count(summary: Summary, outputs: int, rows: int, size: int) -> int:
    """The rows whose Gram matrices and factors take about half as long as a slow solve."""
    entries = summary.stored / summary.rows + 1
    cycles = SLOW_SOLVE * rows * entries * (8 / outputs + 0.5)  # for each class
    values = min(cycles / entries / 3, summary.allowance(size) / outputs / size)
    return max(int(min(values**0.5, (10 * cycles) ** (1 / 3), rows)), 1)


def with_heavy_rows(
    rough: Operator,
    hessian: Hessian,
    sample: Sample,
    summary: Summary,
    features: Rows,
    lengths: Array,
    gains: Array,
    n_threads: int,
) -> Operator:
    """Add each class's heaviest rows of the sample to `rough`.

    On those rows' `features`, whose squared `lengths` are given, `rough` must act as the diagonal
    `gains`. That ends with the intercept's, if there is one.
    """
    curvature = hessian.own_curvatures()
    count = _affordable_count(summary, len(curvature), len(lengths), sample.rows.dtype.itemsize)
    places = np.sort(np.argpartition(curvature * lengths, -count)[:, -count:])
    chosen = places if sample.index is None else sample.index[places]
    offsets, own_gains = np.zeros(chosen.shape), gains[: features.X.shape[1]]
    if (centre := features.shift) is not None:
        weighted = own_gains * centre
        offsets += (features.X @ (weighted * (1 if features.scale is None else features.scale)))[
            chosen
        ]
        offsets -= (weighted @ centre + gains[-1]) / 2
    # Only their product matters, and apart either could leave the range of float32.
    unit = float(own_gains.max()) or 1.0
    curvature = np.maximum(np.take_along_axis(curvature, places, 1) * unit, 1e-30)
    factors = WoodburyFactors(
        sample.rows, features, chosen, curvature, own_gains / unit, offsets / unit, n_threads
    )

    def precondition(residual: Array, out: Array) -> None:
        rough(residual, out)
        corrected = np.empty_like(residual)
        factors.correct(out[: len(residual)], corrected)
        axpby(corrected, 1 / unit, residual, 1, n_threads)
        rough(corrected, out)

    return precondition
