import numpy as np

from ..._arrays import Array
from .store import ColumnStore

def hessian_matrix(
    store: ColumnStore,
    inputs: Array,
    classes: Array,
    p: Array,
    a: Array,
    shares: Array,
    dtype: np.dtype,
    n_threads: int | None,
) -> Array: ...
