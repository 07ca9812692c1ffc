"""What a route needs, built once and kept along a path: its coordinates and its method."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..._arrays import FLOAT32, FLOAT64, Array
from ...data.dataset import Dataset
from ...data.passes import PassSettings
from ...losses import loss_named
from ...penalties import ElasticNet, Penalty, PenaltyShape
from .dense import DenseNewton
from .dual_ascent import ascended
from .many_classes import ManyClassNewton, head_floor
from .objective import Method, Objective
from .parametrisations.by_class import ColumnsByClass
from .parametrisations.columns import Columns, fits_float32, narrowed, standardisation
from .parametrisations.kernel_form import KernelForm, own_columns
from .parametrisations.row_space import RowSpace
from .proof import Prover, SampleProver, stiff_inputs
from .proximal.method import ProximalNewton
from .proximal.proof import WorkingSetProver
from .proximal.working_set import WorkingSet
from .route import Route
from .sampled import SampledNewton

_METHODS: dict[str, Callable[..., Method]] = {
    "dense": DenseNewton,
    "sampled": SampledNewton,
    "many classes": ManyClassNewton,
    "proximal": ProximalNewton,
}


class Setup:
    """`weights` are each feature's L2 and L1 factors. `strength` is the weakest to come."""

    def __init__(
        self,
        route: Route,
        dataset: Dataset,
        intercept: bool,
        loss: str,
        weights: tuple[Array, Array],
        strength: float,
        n_threads: int,
    ) -> None:
        self.route, self.row_space = route, None
        if route.method == "dense" or route.basis != "columns" or route.ascends:
            dataset = dataset.in_memory()
        if route.basis == "row space":
            self.row_space = RowSpace(
                dataset.in_memory(), intercept, weights[0], strength, n_threads
            )
            dataset = self.row_space.dataset
            weights = self.row_space.weights, np.zeros(len(self.row_space.weights))
        self.dataset, self.weights = dataset, weights
        summary, l2 = dataset.summary(), strength * weights[0]
        fills = route.method == "proximal" and (summary.is_sparse or route.basis == "working set")
        units = standardisation(summary, intercept, l2, fills, route.ascends)
        is_narrow = route.method != "dense" and fits_float32(summary, units)
        settings = PassSettings(
            narrowed(units) if is_narrow else units,
            route.dtype if is_narrow else FLOAT64,
            loss,
            summary.class_totals.nonzero()[0],
            1 / summary.columns.weight,
        )
        if route.method == "many classes":
            floor = head_floor(summary.columns.squares(intercept), l2, summary.rows)
            settings = replace(settings, keeps_heads=True, head_floor=floor)
        self.route = replace(route, dtype=settings.dtype)
        self.space: Columns
        if route.basis == "kernel form":
            own = own_columns(summary, l2)
            assert own is not None
            self.space = KernelForm(dataset.in_memory(), settings, weights[0], own, n_threads)
        elif route.method == "dense":
            self.space = ColumnsByClass(dataset.in_memory(), settings, weights, n_threads)
        elif route.basis == "working set":
            whole = Columns(
                dataset, settings, weights, n_threads, FLOAT32 if is_narrow else FLOAT64
            )
            self.space = WorkingSet(whole, dataset.in_memory())
        else:
            curvature_dtype = FLOAT32 if is_narrow else FLOAT64
            self.space = Columns(dataset, settings, weights, n_threads, curvature_dtype)
        self.method = _METHODS[route.method](self.space)
        self.has_forecasts = isinstance(self.method, ProximalNewton)
        # These steps are cheap, so no rough fit could save any time.
        is_cheap = route.method == "dense" or route.basis == "working set"
        self.method_for = None if is_cheap else _METHODS[route.method]

    def objective(self, shape: PenaltyShape, strength: float) -> Objective:
        if isinstance(self.space, WorkingSet):
            self.space.prepare(shape, strength)
        penalty = self.space.penalty(shape, strength)
        return Objective(self.space, penalty, self.route.method != "dense")

    def cold_start(self, strength: float, tol: float, max_iter: int) -> Array | None:
        if not (self.route.ascends and max_iter):
            return None
        dataset = self.dataset.in_memory()
        return ascended(self.space, dataset, self.weights[0], strength, tol, max_iter)

    def forecast(self, penalty: Penalty, coef: Array, slopes: Array) -> Array | None:
        """As `KeptMatrix.forecast`, if there is such a matrix."""
        matrix = self.method.matrix if isinstance(self.method, ProximalNewton) else None
        if matrix is None or not isinstance(penalty, ElasticNet):
            return None
        return matrix.forecast(penalty, coef, slopes)

    def prover(self, objective: Objective) -> Prover | None:
        """None where no proof is possible."""
        if isinstance(self.method, DenseNewton):
            return self.method
        if isinstance(self.space, WorkingSet):
            return WorkingSetProver(objective, self.space)
        if not loss_named(self.space.settings.loss).has_dual:
            return None
        stiff = stiff_inputs(objective)
        if stiff is None:
            return None
        if isinstance(self.method, SampledNewton) and self.route.basis != "kernel form":
            return SampleProver(objective, stiff, self.method.solve_closely)
        return SampleProver(objective, stiff)

    def coordinates(self, coef: Array, intercept: Array, centre: bool) -> Array:
        """`coef` is in the units of X, with a row for each feature."""
        if coef.shape[1] > 1:
            intercept = intercept - intercept.mean()
            coef = coef - coef.mean(axis=1, keepdims=True) if centre else coef
        if self.row_space:
            coef, intercept = self.row_space.transform(coef, intercept)
        return self.space.coordinates(coef, intercept)

    def coefficients(self, coordinates: Array) -> tuple[Array, Array]:
        found = self.space.coefficients(coordinates)
        coef, intercept = self.row_space.inverse_transform(*found) if self.row_space else found
        # A shift of all the intercepts changes no probability. scikit-learn's sum to zero.
        return coef, intercept - (len(intercept) > 1) * sum(intercept.tolist()) / len(intercept)
