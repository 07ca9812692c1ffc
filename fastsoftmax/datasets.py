"""Small synthetic data sets."""

import numpy as np
from numpy.typing import NDArray


def make_spiral(
    n_per_class: int = 100,
    n_classes: int = 3,
    *,
    noise: float = 0.2,
    random_state: int | np.random.RandomState | np.random.Generator | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return points X and labels y on interleaved spiral arms, as in Stanford's CS231n notes.

    Along arm j the radius grows from 0 to 1 while the angle goes from 4j to 4j + 4, plus Gaussian
    noise of deviation `noise`. Rows are grouped by arm.
    """
    if n_per_class < 1 or n_classes < 1 or not noise >= 0:
        raise ValueError("n_per_class and n_classes must be at least 1, and noise at least 0")
    if not isinstance(random_state, np.random.RandomState | np.random.Generator):
        random_state = np.random.RandomState(random_state)
    y = np.repeat(np.arange(n_classes, dtype=np.int64), n_per_class)
    radius = np.tile(np.linspace(0, 1, n_per_class), n_classes)
    angle = 4 * (y + radius) + noise * random_state.standard_normal(len(y))
    return np.column_stack([radius * np.sin(angle), radius * np.cos(angle)]), y
