from typing import Any

from numpy.typing import NDArray

from .passes import LinearPass

class Hessian(LinearPass):
    dtype: Any
    row_curvature: NDArray[Any]
    class_curvature: NDArray[Any]
    def place(
        self, weights: NDArray[Any], factors: NDArray[Any], smoothing: float, plain: bool = False
    ) -> None: ...
    def diagonals(self) -> NDArray[Any]: ...
    def product(self, direction: NDArray[Any], out: NDArray[Any]) -> None: ...
