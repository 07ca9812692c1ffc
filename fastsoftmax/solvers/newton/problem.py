"""A dataset made ready for exact fits, at one strength of penalty after another."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..._arrays import Array
from ..._kernels.runtime.threads import thread_count
from ...data.dataset import Dataset
from ...losses import loss_named
from ...penalties import PenaltyShape
from .objective import Point
from .quasi_newton import quasi_newton_start
from .rounding import rounded
from .route import Route, choose_routes
from .route_setup import Setup
from .separation import Separation, free_features, separation_of
from .solve import minimise
from .start import first_point
from .stopping import Stopping, Verdict

_ABSENT = 40.0  # how far below the others the intercept of a class without rows lies
_ROOM_FOR_ROUNDING = 0.9  # of tol
_FINEST_TOL = 1e-12  # past this, steps would only follow rounding
_OVERWHELMING = 1e12  # times the strength that would hold every coefficient near zero

Model = tuple[Array, Array]  # coefficients and intercepts, shaped as scikit-learn's


@dataclass
class Fit:
    coef: Array
    intercept: Array
    value: float
    gap: float
    verdict: Verdict
    separation: Separation | None
    lacks_proof_for_size: bool
    route: Route
    history: dict[str, list[float]]

    @property
    def has_converged(self) -> bool:
        return self.verdict in (Verdict.PROVED, Verdict.SETTLED)


class Problem:
    """`largest_C` is the weakest penalty of the `fits` to come. It sets the units and the route."""

    def __init__(
        self,
        dataset: Dataset,
        shape: PenaltyShape,
        intercept: bool,
        loss: str,
        largest_C: float,
        tol: float,
        n_threads: int | None,
        fits: int = 1,
    ) -> None:
        self.dataset, self.summary, self.shape = dataset, dataset.summary(), shape
        self.intercept, self.loss, self.tol = intercept, loss_named(loss), tol
        self.classes = self.summary.class_totals.nonzero()[0]
        if len(self.classes) < 2:
            raise ValueError("Only one class has any weight; a classifier needs two.")
        self.weights, self.n_threads = shape.weights(self.summary.columns), thread_count(n_threads)
        self.weakest = self.strength(largest_C)
        l1 = self.weakest * self.weights[1] if shape.l1_ratio else None
        self.routes = choose_routes(
            self.summary, intercept, self.loss, self.weakest * self.weights[0], l1, tol, fits
        )
        self.setup = self._next_setup()
        self.coordinates: Array | None = None  # of the last solution
        self.slopes: Array | None = None  # the loss's gradient there, for forecasts

    def strength(self, C: float) -> float:
        return 1 / (C * self.summary.columns.weight)

    def _next_setup(self) -> Setup:
        return Setup(
            self.routes.pop(0),
            self.dataset,
            self.intercept,
            self.loss.name,
            self.weights,
            self.weakest,
            self.n_threads,
        )

    def first_active_C(self) -> float:
        """The C above which the L1 term lets a coefficient leave zero; inf if there is none."""
        if self.setup.route.basis == "working set":
            self.routes = [replace(self.setup.route, basis="columns")]
            self.setup = self._next_setup()
        space = self.setup.space
        strength = _OVERWHELMING * float(
            (space.extents / np.where(space.l1, space.l1, np.inf)).max()
        )
        if not strength:
            return np.inf
        # Offsets and features without a penalty make even the empty model a fit.
        objective = self.setup.objective(self.shape, strength)
        tol = max(self.tol**2, _FINEST_TOL)
        stopping = Stopping(objective, self.setup.prover(objective), tol, 30, False)
        start = objective.at(*space.evaluate_null_model())
        point = minimise(objective, self.setup.method, start, stopping, lambda *_: None)
        self.coordinates = point.coef
        sizes = objective.penalty.sizes(point.gradient).max(axis=1)  # type: ignore[attr-defined]
        steepest = float((sizes / np.where(space.l1, space.l1, np.inf)).max())
        return 1 / (steepest * self.summary.columns.weight) if steepest else np.inf

    def solve(
        self, C: float, max_iter: int, report: Callable[..., None], start: Model | None = None
    ) -> Fit:
        """Start from the given model, or else from the last solution."""
        strength = self.strength(C)
        values: list[float] = []
        passes: list[float] = []
        is_free = free_features(self.shape, self.summary, C)
        has_free = bool(np.count_nonzero(is_free))
        coordinates = self.coordinates if start is None else self.coordinates_of(*start)
        earlier_passes = -self.setup.space.pass_count
        if coordinates is None:
            coordinates = self.setup.cold_start(strength, self.tol, max_iter)

        def record(point: Point, estimate: float) -> None:
            values.append(point.value)
            passes.append(earlier_passes + self.setup.space.pass_count)
            report(len(values), loss=point.value, gap=estimate, route=self.setup.route)

        while True:
            setup = self.setup
            objective = setup.objective(self.shape, strength)
            prover, left = setup.prover(objective), max_iter - len(values)
            iterations = int(min(left, setup.route.patience))
            tol = _ROOM_FOR_ROUNDING * self.tol
            coordinates = None if coordinates is None else setup.space.widened(coordinates)
            point = first_point(objective, coordinates, setup.method_for)
            if setup.route.starts_by_lbfgs:
                show = partial(report, len(values), route=setup.route)
                point, was_quick = quasi_newton_start(objective, point, tol, left, show)
                setup.route = replace(setup.route, starts_by_lbfgs=was_quick)
            stopping = Stopping(objective, prover, tol, iterations, has_free)
            point = minimise(objective, setup.method, point, stopping, record)
            if stopping.verdict is Verdict.OUTGROWN:
                coordinates = point.coef
                continue
            model, verdict = setup.coefficients(point.coef), stopping.verdict
            is_stuck = verdict in (Verdict.STALLED, Verdict.EXHAUSTED) and len(values) < max_iter
            if not (is_stuck and self.routes):
                break
            earlier_passes += setup.space.pass_count
            self.setup = self._next_setup()
            coordinates = self.setup.coordinates(*model, objective.penalty.centres)
        self.coordinates = point.coef
        if setup.has_forecasts:
            self.slopes = point.gradient - objective.penalty.l2[:, None] * point.coef
        if max_iter and not values:
            record(point, stopping.gap)

        assert verdict is not None
        coef, intercept, gap = rounded(
            *model,
            setup.space.features,
            self.summary,
            self.intercept,
            point.value,
            stopping.gap,
            self.tol,
        )
        if prover is not None and verdict is not Verdict.SEPARATED:
            missed = Verdict.STALLED if verdict is Verdict.PROVED else verdict
            verdict = Verdict.PROVED if gap <= self.tol else missed
        # The last bound on the optimum holds for every iteration.
        bound = point.value / (1 + gap)
        gaps = [max(value / bound - 1, gap) if bound else math.inf for value in values]
        gaps[-1:] = [gap] if gaps else []
        return Fit(
            *self._for_all_classes(coef, intercept),
            point.value,
            gap,
            verdict,
            self._separation(stopping, is_free) if has_free else None,
            prover is None and self.loss.has_dual,
            setup.route,
            {"loss": values, "gap": gaps, "passes": passes},
        )

    def _separation(self, stopping: Stopping, is_free: Array) -> Separation | None:
        evidence = stopping.prover.evidence if stopping.prover else None
        is_whole = stopping.verdict is Verdict.SEPARATED
        return separation_of(self.dataset, is_free, self.intercept, evidence, is_whole)

    def coordinates_of(self, coef: Array, intercept: Array) -> Array:
        if len(coef) > 1:
            coef, intercept = coef[self.classes], intercept[self.classes]
        if len(coef) == 2:
            coef, intercept = coef[1:] - coef[:1], intercept[1:] - intercept[:1]
        centre = self.shape.grouped or not self.shape.l1_ratio
        return self.setup.coordinates(coef.T.astype(float), intercept.astype(float), centre)

    def _for_all_classes(self, coef: Array, intercept: Array) -> Model:
        classes, count = self.classes, len(self.summary.class_totals)
        if len(classes) < count:
            if len(classes) == 2:
                coef, intercept = coef * [-0.5, 0.5], intercept * [-0.5, 0.5]
            # Some present class always scores at least their mean.
            present, coef = coef, coef.mean(axis=1, keepdims=True).repeat(count, axis=1)
            levels, intercept = intercept, np.full(count, intercept.mean() - _ABSENT, coef.dtype)
            coef[:, classes], intercept[classes] = present, levels
        # Sparse rows read the coefficients by feature, and a dense row reads them by class.
        return coef.T if self.summary.is_sparse else np.ascontiguousarray(coef.T), intercept
