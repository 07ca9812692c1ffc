"""Separation: a direction in which no row's loss rises and some fall for ever, so that without a
penalty there is no optimum, only an infimum (Albert and Anderson, 1984)."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from operator import add
from typing import Any

import numpy as np

from ..._arrays import Array, triangle_of
from ..._kernels.newton.dense import add_hessian
from ...data.dataset import ArrayDataset, Dataset
from ...data.statistics import Summary, column_statistics
from ...penalties import PenaltyShape
from .proof import Evidence

_NO_PENALTY = 1e-13  # one over C, beside the features' variance or 1
_VANISHED, _NEGLIGIBLE = 1e-10, 1e-4  # probabilities
_NULL = 1e-11  # an eigenvalue, of the largest
_ALIASED = 1e-12  # a singular value, of the largest
_ROUNDS = 3  # of making every row equally long, and the columns orthonormal
_TINY = 1e-300

# Combines, over blocks of rows, a function of their columns and of which classes each row keeps.
Total = Callable[[Callable[[Array, Array], Any], Callable[[Any, Any], Any]], Any]


@dataclass
class Separation:
    """Classes and columns are positions."""

    sides: list[list[int]]  # the classes, in groups that are wholly separated from each other
    ruled_out: list[int] = field(default_factory=list)  # by only some rows of their own group
    columns: dict[int, list[int]] = field(default_factory=dict)  # that do it alone, and for whom
    jointly: list[int] = field(default_factory=list)  # other columns that take part


def free_features(shape: PenaltyShape, summary: Summary, C: float) -> Array:
    """Those with no penalty, or with one so weak that it was meant as none."""
    columns = summary.columns
    strength = summary.rows / (C * columns.weight) / _NO_PENALTY
    if strength <= 1 and (shape.standardize or strength <= columns.variance.max()):
        return np.ones(len(columns.mean), bool)
    return np.zeros(len(columns.mean), bool) if shape.factors is None else shape.factors == 0


def stacked_root(*blocks: Array) -> Array:
    """R of the QR factorisation of these rows together."""
    return triangle_of(np.vstack(blocks))


def _unit_rows(basis: Array, columns: Array) -> Array:
    columns = basis @ columns
    return columns / np.maximum(np.linalg.norm(columns, axis=0), _TINY)


def _unit_root(basis: Array, columns: Array, _: Array) -> Array:
    return stacked_root(_unit_rows(basis, columns).T)


def _pattern(basis: Array, columns: Array, kept: Array) -> Array:
    matrix, counts = np.zeros((len(basis) * (len(kept) - 1),) * 2), np.ones(kept.shape[1])
    add_hessian(matrix, _unit_rows(basis, columns), np.ascontiguousarray(kept, float), counts, 0, 1)
    return matrix


def undetermined_directions(total: Total, inputs: int) -> Array:
    """Those that move no row's kept classes apart, in the shape (classes, inputs, directions).

    That is a matter of which entries are kept, so they count alike, and so do rows of any length.
    """
    basis = np.eye(inputs)
    for _ in range(_ROUNDS):
        root = total(partial(_unit_root, basis), stacked_root)
        lengths = np.maximum(np.linalg.norm(root, axis=0), _TINY**0.5)
        _, sizes, axes = np.linalg.svd(root / lengths, full_matrices=False)
        is_real = sizes > _ALIASED * sizes[0]
        basis = (axes[is_real] / sizes[is_real, None] * root.any(axis=0) / lengths) @ basis
    values, vectors = np.linalg.eigh(total(partial(_pattern, basis), add))
    null = vectors[:, values <= _NULL * max(values[-1], 1)]
    directions = basis.T @ null.reshape(len(null) // len(basis), len(basis), null.shape[1])
    return np.concatenate([np.zeros_like(directions[:1]), directions])


def separation_of(
    dataset: Dataset, is_free: Array, intercept: bool, evidence: Evidence | None, is_whole: bool
) -> Separation | None:
    """Where the solver has no `evidence`, only single columns can show a partial separation."""
    classes = dataset.summary().class_totals.nonzero()[0]
    found = None
    if is_whole:
        found = Separation(classes[:, None].tolist())
    elif evidence and not (found := _from_evidence(evidence, classes, is_free, intercept)):
        return None
    columns = separating_columns(dataset, is_free) if intercept else {}
    if found is None:
        labels = sorted({label for labels in columns.values() for label in labels})
        return Separation([classes.tolist()], labels, columns) if columns else None
    return replace(found, columns=columns, jointly=[j for j in found.jointly if j not in columns])


def _from_evidence(
    evidence: Evidence, classes: Array, is_free: Array, intercept: bool
) -> Separation | None:
    """Some entries vanish, and the others leave a direction undetermined that moves them."""
    gone, system = evidence.probabilities < _VANISHED, evidence.system
    gone = gone if evidence.dropped is None else gone | evidence.dropped
    if not gone.any():
        return None
    inputs = np.isinf(system.penalty.loudness(np.ones(len(system.columns)))) | is_free.all()
    columns, kept = system.columns[inputs], ~gone
    if not columns.any():
        return None
    null = undetermined_directions(lambda function, _: function(columns, kept), len(columns))
    if not null.size:
        return None
    # Any mixture of the null directions moves the entries that one of them does.
    direction = null @ np.cos(np.arange(null.shape[-1]))
    scores = direction @ columns / np.maximum(np.linalg.norm(columns, axis=0), _TINY)
    moved = abs(scores - (kept * scores).sum(axis=0) / kept.sum(axis=0).clip(1))
    is_out = gone & (moved > _NULL**0.5 * moved.max())

    from scipy.sparse.csgraph import connected_components

    # The fit stops before every entry of a separated class has vanished.
    is_certain = evidence.probabilities > 1 - _NEGLIGIBLE
    is_settled = is_certain.any(axis=0) | is_certain.any(axis=1, keepdims=True)
    possible = (~(is_out | is_settled & (evidence.probabilities < _NEGLIGIBLE))).astype(float)
    count, sides = connected_components(possible @ possible.T)
    own_side = sides[:, None] == sides[evidence.probabilities.argmax(axis=0)]
    ruled_out = (is_out & own_side).any(axis=1)
    found = Separation([classes[sides == side].tolist() for side in range(count)])
    found.ruled_out = classes[ruled_out].tolist()
    if count == 1 and len(columns) == is_free.sum() + intercept:
        sizes = abs(direction[:, : is_free.sum()]).max(axis=0)
        found.jointly = np.flatnonzero(is_free)[sizes > _NULL**0.5 * sizes.max()].tolist()
    return found if count > 1 or found.ruled_out else None


def separating_columns(dataset: Dataset, is_free: Array) -> dict[int, list[int]]:
    """Columns in which all of a class's values lie on one side of all the others'."""
    low, high = dataset.reduce(_class_ranges, _wider)
    found: dict[int, list[int]] = {}
    varies = is_free & (low.min(axis=0) < high.max(axis=0))
    for least, greatest in (low, high), (-high, -low):
        first, second = np.partition(least, 1, axis=0)[:2]
        others = np.where(least == first, second, first)
        for label, column in np.argwhere((greatest <= others) & np.isfinite(greatest) & varies):
            found.setdefault(int(column), []).append(int(label))
    for column, labels in found.items():
        # Of an indicator, it is the classes with only one of its values that tell the story.
        found[column] = sorted([k for k in labels if low[k, column] == high[k, column]] or labels)
    return dict(sorted(found.items()))


def _class_ranges(part: ArrayDataset) -> tuple[Array, Array]:
    rows, y = part.rows(), part.labels.y
    low = np.full((len(part.classes), part.X.shape[1]), np.inf)
    high = -low
    for label in range(len(low)):
        own = replace(part, index=rows[y[rows] == label if y.ndim == 1 else y[rows, label] > 0])
        if own.count:
            columns = column_statistics(part.X, None, own.index, part.n_threads)
            low[label], high[label] = columns.low, columns.high
    return low, high


def _wider(one: tuple[Array, Array], other: tuple[Array, Array]) -> tuple[Array, Array]:
    return np.minimum(one[0], other[0]), np.maximum(one[1], other[1])
