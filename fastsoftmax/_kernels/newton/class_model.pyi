from ..._arrays import Array
from .head_hessian import HeadHessian

class ClassModel:
    def __init__(
        self,
        heads: HeadHessian,
        basis: Array,
        basis_transposed: Array,
        variances: Array,
        ridge: Array,
        l2: Array,
        intercept: bool,
    ) -> None: ...
    def describe(
        self, tail_mass: Array, tail_means: Array, curvature: Array, means: Array
    ) -> None: ...
    def turned(self, gradient: Array) -> Array: ...
    def plain(self, step: Array) -> Array: ...
    def product(self, direction: Array, out: Array) -> None: ...
    def precondition(self, residual: Array, out: Array) -> None: ...
