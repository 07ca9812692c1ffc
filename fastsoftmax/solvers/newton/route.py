"""Which coordinates, method and precision a problem gets. The choice changes only the speed."""

from dataclasses import dataclass, replace

import numpy as np

from ..._arrays import FLOAT32, FLOAT64, Array, sums_in_float32
from ..._kernels.losses.loss import Loss
from ...data.statistics import Summary
from .dense_system import MOST_UNKNOWNS, dense_cycles
from .dual_ascent import suits_dual_ascent
from .objective import hidden_gap
from .parametrisations.kernel_form import own_columns
from .parametrisations.row_space import GRAM_LOUDNESS
from .proximal.rows import first_sample_size
from .proximal.working_set import suits_working_set

_SMALL_CYCLES = 6e6  # of a dense step: about what Python spends on an iterative one
_FREE_FACTOR = 8
_SMALL_LASSO_CYCLES, _LONG_PATH = 1e6, 30  # along so many fits, one matrix serves for several
_MOST_DENSE_CYCLES = 3e10
_PATIENCE = 25  # iterations of an iterative method, where a dense one costs about the same
_MODEL_PATIENCE = 20  # the same for the model of many classes, which most often needs ten
_WIDE, _FEWEST_WIDE_FEATURES = 1.5, 200  # features for each row, and in all
_FEWEST_PRODUCTS, _MOST_PRODUCTS = 15, 250  # with X, in a fit
_FREE_CLASSES = 8  # a product with fewer is bound by memory
_SMALL_MODEL = 0.25  # coefficients for each stored value
_MANY_CLASSES, _MANY_CLASS_FEATURES = 32, 24
_TALL = 4  # rows for each coefficient
_ROUNDING_SHARE = 0.2  # of tol, that float32 may hide
_FLOAT32_TOL = 1e-7
_LEAST_SAVING = 2  # times the rows of a sample, and once more for each fit
_GRAM_STEPS = 10  # of a dense fit, that share the price of X X'
_SHORT, _FEW_ROWS = 28, 5700  # for each feature, and in all: the Hessian's sample is most of them
_FULL = 30  # stored values for each feature; with fewer, L-BFGS's own vectors cost too much
_DEAR_GRAM, _FEW_FITS = 22, 2  # passes; and more fits than this repay it anyway


@dataclass(frozen=True)
class Route:
    method: str  # "dense", "sampled", "many classes" or "proximal"
    basis: str  # "columns", "row space", "kernel form" or "working set"
    dtype: np.dtype
    patience: float = np.inf  # iterations of one fit, before the next route takes over
    ascends: bool = False  # whether a cold start is by dual coordinate ascent
    starts_by_lbfgs: bool = False

    def __str__(self) -> str:
        return f"{self.method}, {self.basis}, {self.dtype}"


def choose_routes(
    summary: Summary,
    intercept: bool,
    loss: Loss,
    l2: Array,
    l1: Array | None,
    tol: float,
    fits: int = 1,
) -> list[Route]:
    """The fastest, and then surer ones for when that stalls. `l2` and `l1` are each feature's
    weakest strengths, and the second is None if no fit has that term."""
    rows, features, has_l1 = summary.rows, len(l2), l1 is not None
    classes = int(np.count_nonzero(summary.class_totals))
    free = features - int(np.count_nonzero(l2))
    # Wide data is read in other ways than by passes, so it must be at hand.
    is_wide = (
        features > max(_WIDE * rows, _FEWEST_WIDE_FEATURES)
        and not has_l1
        and free <= rows // 4
        and rows * summary.sample_row_bytes <= summary.budget
    )
    inputs = (rows + free if is_wide else features) + intercept
    if l1 is not None and (not l2.any() or inputs * classes <= 4 * MOST_UNKNOWNS):
        # A lasso needs no more features than there are rows, and only those are factorised.
        inputs = min(inputs, 2 * rows + features - int(np.count_nonzero(l1)))
    cycles = dense_cycles(rows, inputs, classes)
    row_bytes = 8 * (2 * (features + intercept) + 6 * classes) + summary.sample_row_bytes
    can_be_dense = (
        loss.has_dual
        and inputs * (classes - 1) <= MOST_UNKNOWNS
        and cycles <= _MOST_DENSE_CYCLES
        and rows * row_bytes <= 4 * summary.allowance(FLOAT64.itemsize)
        and rows * row_bytes <= summary.budget
    )
    # Without a penalty the proof needs dense systems anyway.
    small = _SMALL_CYCLES * (_FREE_FACTOR if free and not has_l1 else 1)
    has_working_set = (
        l1 is not None
        and loss.has_dual
        and suits_working_set(summary, l1)
        and not _sample_pays(summary, inputs, classes, fits)
    )
    if has_working_set:
        small = _SMALL_LASSO_CYCLES if fits < _LONG_PATH else 0
    dense = Route("dense", "row space" if is_wide else "columns", FLOAT64)
    step_cycles = dense_cycles(rows, features if has_l1 else inputs, classes)
    if can_be_dense and step_cycles + is_wide * _gram_cycles(summary) / _GRAM_STEPS <= small:
        return [dense]

    squares = summary.columns.squares(intercept)
    loudness = float(squares @ (1 / l2)) if not free else np.inf
    fast = Route("proximal" if has_l1 else "sampled", "columns", FLOAT64)
    if (
        tol >= _FLOAT32_TOL
        and not has_l1
        and hidden_gap(FLOAT32, loudness, rows) <= _ROUNDING_SHARE * tol
    ):
        fast = replace(fast, dtype=FLOAT32)
    if loss.has_dual and not has_l1 and suits_dual_ascent(summary, l2):
        fast = replace(fast, ascends=True)
    if is_wide and summary.is_sparse:
        # After that start, a small model has too little left to do to repay transposing X.
        is_small = fast.ascends and features * (classes - 1) <= _SMALL_MODEL * summary.stored
        if not is_small and own_columns(summary, l2) is not None:
            fast = replace(fast, basis="kernel form")
    elif is_wide and _row_space_pays(summary, classes, loudness):
        fast = replace(fast, basis="row space")
    elif fast.method == "sampled" and loss.has_dual and _has_many_classes(summary, classes):
        fast = replace(fast, method="many classes")
    elif has_working_set:
        fast = replace(fast, basis="working set")

    if fast.basis == "columns" and not sums_in_float32(summary.is_sparse, rows):
        fast = replace(fast, dtype=FLOAT64)

    first = []
    is_plain = fast.method == "sampled" and loss.has_dual and not (free or fast.ascends)
    if is_plain and _is_short(summary):
        if fast.basis == "columns":
            fast = replace(fast, starts_by_lbfgs=True)
        elif fast.basis == "row space" and fits <= _FEW_FITS and _has_dear_gram(summary, classes):
            first = [replace(fast, basis="columns", patience=0, starts_by_lbfgs=True)]
    if fast.method == "many classes":
        # Its model knows nothing of single rows outside their heads, such as outliers.
        first, fast = [replace(fast, patience=_MODEL_PATIENCE)], replace(fast, method="sampled")
    routes = [fast]
    if fast.dtype == FLOAT32:
        routes.append(Route(fast.method, fast.basis, FLOAT64))
    elif fast.basis == "working set":
        routes.append(replace(fast, basis="columns"))
    if can_be_dense:
        iterative_cycles = _SMALL_CYCLES + 3 * summary.stored * classes
        patience = _PATIENCE * max(1, cycles / iterative_cycles / 4)
        routes = [replace(fast, patience=patience), dense]
    return first + routes


def _sample_pays(summary: Summary, inputs: int, classes: int, fits: int) -> bool:
    """A working set's Hessian has all the rows, which two classes or a long path can afford."""
    saving = summary.rows / first_sample_size(summary.rows, inputs, classes)
    return classes > 2 and not summary.is_sparse and saving >= _LEAST_SAVING + fits


def _gram_cycles(summary: Summary) -> float:
    """To convert X, multiply it by its transpose, and factorise that."""
    rows, features = summary.rows, len(summary.columns.mean)
    return rows * features * (rows / 12 + 8) + rows**3 / 3


def _has_dear_gram(summary: Summary, classes: int) -> bool:
    return _gram_cycles(summary) > _DEAR_GRAM * summary.stored * (0.7 + classes / 6)


def _is_short(summary: Summary) -> bool:
    """Where a sample is a copy, a pass costs far more than a product with it."""
    features = len(summary.columns.mean)
    return (
        not summary.sample_row_bytes
        and summary.rows <= max(_SHORT * features, _FEW_ROWS)
        and summary.stored >= _FULL * features
    )


def _row_space_pays(summary: Summary, classes: int, loudness: float) -> bool:
    """X X' must cost less than the products that it saves, which grow with the loudness."""
    products = _FEWEST_PRODUCTS * (1 + loudness / summary.rows) ** 0.25
    most_rows = min(
        2 * max(classes, _FREE_CLASSES) * min(products, _MOST_PRODUCTS),
        (summary.budget / 32) ** 0.5,
    )
    fits = loudness <= GRAM_LOUDNESS or 16 * summary.stored <= summary.budget
    return summary.rows <= most_rows and fits


def _has_many_classes(summary: Summary, classes: int) -> bool:
    """The covariance's eigenvectors must cost no more than a few passes. On very tall data, a
    sample's Hessian has little noise."""
    features = len(summary.columns.mean)
    return (
        classes >= _MANY_CLASSES
        and not (summary.is_sparse or summary.has_soft_labels)
        and features >= _MANY_CLASS_FEATURES
        and summary.rows <= _TALL * features * classes
        and features**2 <= 4 * summary.rows * classes
        and 16 * features**2 <= summary.allowance(FLOAT64.itemsize) * 4
    )
