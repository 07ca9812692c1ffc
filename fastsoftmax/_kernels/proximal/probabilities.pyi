from ..._arrays import Array
from ..losses.loss import Targets

def row_factors(
    probabilities: Array, targets: Targets, smoothing: float, n_threads: int | None
) -> tuple[Array, Array]: ...
def chi_squared(
    probabilities: Array, residuals: Array, shares: Array, n_threads: int | None
) -> float: ...
def probabilities_of(scores: Array) -> Array: ...
