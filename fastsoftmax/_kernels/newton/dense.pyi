from typing import Any

from numpy.typing import NDArray

JITTER: float
JITTERS: dict[int, float]

def add_hessian(
    out: NDArray[Any],
    columns: NDArray[Any],
    probabilities: NDArray[Any],
    shares: NDArray[Any],
    reference: int,
    n_threads: int | None,
) -> None: ...
def cholesky_solve(system: NDArray[Any], side: NDArray[Any]) -> tuple[float, float]: ...
def solve_again(factor: NDArray[Any], side: NDArray[Any]) -> None: ...
def probabilities_by_class(
    columns: NDArray[Any], coef: NDArray[Any], offset: NDArray[Any] | None
) -> NDArray[Any]: ...
def relative_changes(
    probabilities: NDArray[Any], scores: NDArray[Any], shares: NDArray[Any]
) -> tuple[float, float]: ...
