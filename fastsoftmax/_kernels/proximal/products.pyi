from typing import Any

from numpy.typing import NDArray

from .store import ColumnStore

class Products:
    def __init__(
        self,
        store: ColumnStore,
        inputs: NDArray[Any],
        classes: NDArray[Any] | None,
        outputs: int,
        n_threads: int | None,
    ) -> None: ...
    def scores(self, coef: NDArray[Any], out: NDArray[Any]) -> None: ...
    def largest_slopes(self, residuals: NDArray[Any], is_grouped: bool) -> NDArray[Any]: ...
    def gradient(self, residuals: NDArray[Any]) -> NDArray[Any]: ...
