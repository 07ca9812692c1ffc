"""The textbook training loop, one row at a time: the baseline of the demo and the benchmarks."""

import numpy as np
from numpy.typing import NDArray


def train_row_by_row(
    X: NDArray,
    y: NDArray,
    n_classes: int,
    *,
    loss: str = "cross_entropy",
    learning_rate: float,
    batch_size: int,
    steps: int,
) -> NDArray:
    """Return the weights after plain gradient steps from zero over consecutive batches.

    X holds floats and y class numbers. There is no intercept.
    """
    coef = np.zeros((n_classes, X.shape[1]), X.dtype)
    targets = np.eye(n_classes, dtype=X.dtype)
    starts = range(0, len(X), batch_size)
    for step in range(steps):
        start = starts[step % len(starts)]
        rows = range(start, min(start + batch_size, len(X)))
        gradient = np.zeros_like(coef)
        for row in rows:
            scores = coef @ X[row]
            p = np.exp(scores - scores.max())
            p /= p.sum()
            residual = p - targets[y[row]]
            if loss == "mse":
                residual = 2 * p * (residual - p @ residual)
            gradient += np.outer(residual, X[row])
        coef -= learning_rate / len(rows) * gradient
    return coef
