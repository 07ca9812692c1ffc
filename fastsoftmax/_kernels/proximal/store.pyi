from typing import Any

import numpy as np
from numpy.typing import NDArray

class ColumnStore:
    dtype: np.dtype[Any]
    dense: NDArray[Any]
    places: NDArray[Any]
    counts: NDArray[Any]
    cycles: NDArray[Any]
    def astype(self, dtype: np.dtype[Any]) -> ColumnStore: ...
    def take(self, inputs: NDArray[Any]) -> NDArray[Any]: ...

def copy_columns(
    X: Any,
    index: NDArray[Any] | None,
    features: NDArray[Any],
    shift: NDArray[Any] | None,
    scale: NDArray[Any],
    n_threads: int | None,
) -> ColumnStore: ...
