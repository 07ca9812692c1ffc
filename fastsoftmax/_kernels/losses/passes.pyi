from typing import Any

from numpy.typing import NDArray

from ..data.rows import Rows
from .loss import Targets

class LinearPass:
    cycles: float
    def __init__(
        self,
        rows: Rows,
        targets: Targets,
        outputs: int,
        intercept: bool,
        index: NDArray[Any] | None = None,
        n_threads: int | None = None,
    ) -> None: ...
    def gradient(
        self,
        weights: NDArray[Any],
        scale: float = 1.0,
        row_curvature: NDArray[Any] | None = None,
        norms: NDArray[Any] | None = None,
        heads: tuple[NDArray[Any], ...] | None = None,
        head_floor: float = 0.0,
    ) -> tuple[float, NDArray[Any]]: ...
    def head_gradient(self) -> NDArray[Any]: ...
    def transposed_product(self, residuals: NDArray[Any]) -> NDArray[Any]: ...
