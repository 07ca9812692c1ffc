from typing import Any

from numpy.typing import NDArray

from .products import Products

class Curvature:
    def __init__(
        self, products: Products, p: NDArray[Any], a: NDArray[Any], shares: NDArray[Any]
    ) -> None: ...
    def diagonal(self) -> NDArray[Any]: ...
