"""A start for sparse text, by coordinate ascent on the dual (Yu, Huang and Lin, 2011).

Rows of text are nearly orthogonal, so under a firm penalty a dozen sweeps get as far as fifty
Hessian products. The result is only a start: it is proved, or improved, like any other point.
"""

import numpy as np

from ..._arrays import FLOAT32, Array
from ..._kernels.data.moments import squared_row_norms
from ..._kernels.data.rows import Rows
from ..._kernels.data.sampling import shuffled
from ..._kernels.newton.dual_ascent import DualAscent
from ...data.dataset import ArrayDataset
from ...data.passes import targets_of
from ...data.statistics import Summary
from .parametrisations.columns import Columns
from .parametrisations.kernel_form import KernelForm

_FEWEST_FEATURES, _ROWS_PER_FEATURE = 1000, 10  # taller data is better served by a sampled Hessian
_MOST_STIFFNESS = 300.0  # C times a row's squared length; the sweeps needed grow with it
_STIFFEST_ROW = 3000.0  # a row far longer than the rest would be thrown about by their updates
_CONSTANT = 0.03  # the square of the intercept's feature, as a share of a row's
_DRIFT = 2.0  # the multipliers' step, in a sweep
_MARGIN = 0.012  # of tol, for the next sweep's rise: the proof is looser than the true gap
_REVISITS, _BUSY = 2, 0.3  # between sweeps, of the rows that rose by this share of the mean
_MOST_SWEEPS = 30
_STALLED = 0.65  # of one sweep's rise to the one before; past this, Newton's method is faster


def suits_dual_ascent(summary: Summary, l2: Array) -> bool:
    """For cross-entropy under this L2 penalty alone."""
    rows, features = summary.rows, len(l2)
    return bool(
        summary.is_sparse
        and not (summary.has_soft_labels or summary.sample_row_bytes)
        and features >= max(_FEWEST_FEATURES, rows / _ROWS_PER_FEATURE)
        and 2 * rows * len(summary.class_totals) * FLOAT32.itemsize <= 4 * summary.allowance(4)
        and l2.all()
        and 0 < summary.columns.squares(False) @ (1 / l2) <= _MOST_STIFFNESS * rows
    )


def ascended(
    space: Columns, dataset: ArrayDataset, weights: Array, strength: float, tol: float, sweeps: int
) -> Array | None:
    """Coordinates near the optimum, after at most so many sweeps, unless some row is too long.

    `weights` are the L2 factors.
    """
    dataset, settings = dataset.compacted(), space.settings
    count, targets = dataset.count, targets_of(dataset.labels, dataset.offset, settings)
    shares = settings.scale * dataset.targets()[1]
    # In these units every feature has a strength of one, and no value is out of float32's range.
    scale = 1 / np.sqrt(weights * strength * count)
    is_plain = (weights == 1).all() and 1e-6 < scale[0] < 1e6
    rows = Rows(dataset.X, FLOAT32, None, None if is_plain else scale)
    costs, squares = shares / strength if is_plain else shares * count, squared_row_norms(rows)
    if not (costs * squares).max() <= _STIFFEST_ROW:
        return None
    intercepts = space.null_model()[space.shape[0] - 1]
    constant = _CONSTANT * float(shares @ squares) * settings.intercept
    ascent = DualAscent(rows, targets, costs, squares, intercepts, constant)

    everyone, visits, earlier = np.arange(count), 0, np.inf
    for sweep in range(min(sweeps, _MOST_SWEEPS)):
        value = ascent.sweep(shuffled(everyone, 1, visits), _DRIFT / count)
        rise = ascent.rises.sum()
        visits += count
        # The first sweep's rise is understated, so it tells nothing of the rate.
        if sweep > 1 and not _MARGIN * tol * value * earlier < rise**2 < (_STALLED * earlier) ** 2:
            break
        earlier, busy = rise, np.flatnonzero(ascent.rises > _BUSY * rise / count)
        if sweep:
            ascent.sweep(shuffled(busy, _REVISITS, visits), _DRIFT / count)
            visits += _REVISITS * len(busy)
    space.pass_count += round(visits / count)

    coef = ascent.weights if is_plain else ascent.weights * scale[:, None]
    intercepts = ascent.intercepts - (ascent.intercepts.mean() if settings.outputs > 1 else 0)
    if not isinstance(space, KernelForm):
        return space.coordinates(coef, intercepts)
    factors = ascent.excess[:, -settings.outputs :] * (-shares / strength)[:, None]
    return space.coordinates_of(factors, coef, intercepts)
