"""What the commands that fit models share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from .inputs import batch_rows


def configured(estimator: Any, settings: dict[str, Any], spelled: dict[str, str]) -> Any:
    """Set an estimator's parameters. `spelled` gives the option behind a parameter."""
    known = estimator.get_params()
    for name in settings:
        if name not in known:
            raise ValueError(
                f"{spelled.get(name, name)} does not apply to {type(estimator).__name__}, "
                f"whose parameters are {', '.join(known)}"
            )
    return estimator.set_params(**settings)


def held_out_rows(y: NDArray, share: float, seed: int) -> NDArray[np.bool_]:
    """Choose that share of each class at random, always leaving the class a row to train on."""
    random = np.random.default_rng(seed)
    _, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    by_class = np.lexsort((random.random(len(y)), codes))
    rank = np.arange(len(y)) - np.repeat(np.cumsum(counts) - counts, counts)
    held = np.zeros(len(y), bool)
    held[by_class] = rank < np.repeat(np.minimum(np.round(share * counts), counts - 1), counts)
    return held


def fit_without(estimator: Any, X: Any, y: NDArray, held: NDArray[np.bool_]) -> Any:
    from sklearn.utils.validation import has_fit_parameter

    if not held.any():
        return estimator.fit(X, y)
    # Zero weights drop rows without a copy of X, which may be larger than memory.
    if isinstance(X, np.memmap) and has_fit_parameter(estimator, "sample_weight"):
        return estimator.fit(X, y, sample_weight=~held)
    return estimator.fit(X[~held], y[~held])


def count_correct(model: Any, X: Any, y: NDArray, rows: NDArray[np.bool_]) -> int:
    chosen = np.flatnonzero(rows)
    size = batch_rows(X.shape[1] if isinstance(X, np.ndarray) else len(model.classes_))
    parts = np.split(chosen, range(size, len(chosen), size))
    return sum(int((model.predict(X[part]) == y[part]).sum()) for part in parts)
