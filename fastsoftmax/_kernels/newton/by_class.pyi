from ..._arrays import Array
from ..losses.loss import Targets

class PassByClass:
    def __init__(
        self, columns: Array, targets: Targets, outputs: int, scale: float, n_threads: int | None
    ) -> None: ...
    def evaluate(
        self,
        coef: Array,
        offset: Array | None = None,
        residuals: Array | None = None,
        probabilities: Array | None = None,
    ) -> tuple[float, Array, Array]: ...
