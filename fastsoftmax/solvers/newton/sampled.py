"""Newton steps by conjugate gradients, under the Hessian of a sample that is never built."""

from functools import partial

import numpy as np

from ..._arrays import FLOAT32, FLOAT64, Array
from ..._kernels.linalg.vectors import penalise
from ..._kernels.newton.hessian import Hessian
from ...data.dataset import ArrayDataset
from ...data.passes import PassSettings, Sample
from ...losses import loss_named
from .cg import Solution, conjugate_gradients
from .inexact import InexactNewton
from .objective import FREE_LOUDNESS, Objective, Point, Step
from .parametrisations.columns import Columns
from .preconditioners.choice import PrecisionError, Preconditioner
from .secants import CUT, Secants

_FLOAT32_LOSS = 1e-4  # below this, float32 loses the curvature of rows that are nearly certain
_CUT_PASSES, _SECANT_CYCLES = 3, 300  # what a cut step wastes, and what each secant costs
_DAMPING = {4: 1e-6, 8: 1e-12}  # just above the rounding of a product, by the size of its type
_LARGEST_FACTOR = 4  # times the mean one
_NEW_PENALTY = 0.02  # ages a preconditioner about as much as this relative decrease
_SECANT_ARRAYS = 8  # with a float64 for each row and class


class SampledNewton(InexactNewton):
    """The curvature needs few digits, so it is in float32 for as long as that shows no harm."""

    def __init__(self, space: Columns) -> None:
        super().__init__(space, 2 * FLOAT64.itemsize * (space.shape[1] + 4))
        self.dtype, self.preconditioner = space.curvature_dtype, Preconditioner(space)
        self.secants: Secants | None = None
        self.shares: Array | None = None  # of the secants' rows, if they know the last step
        row_bytes = _SECANT_ARRAYS * FLOAT64.itemsize * len(space.settings.classes)
        self.can_keep_secants = (
            space.summary.rows <= space.affordable_rows(row_bytes)
            and loss_named(space.settings.loss).has_dual
        )

    def _model(
        self, point: Point, is_exact: bool, is_proof: bool
    ) -> tuple[Sample, Hessian, Sample | None]:
        """Also returns all the rows, if the curvature came from their secants."""
        coef, n_threads = point.coef[: self.space.shape[0]], self.space.n_threads
        if is_proof:
            # A row's probabilities must stay positive under its factor times the step.
            sample = self.sample(point, False)
            most = _LARGEST_FACTOR * self.space.summary.rows / max(len(sample.factors), 1)
            sample.factors = np.minimum(sample.factors, most)
            return sample, sample.hessian(coef, n_threads), None
        if self.secants is None or is_exact:
            sample = self.sample(point, is_exact)
            return sample, sample.hessian(coef, n_threads, self.smoothing), None
        whole = self.sample(point, True)
        secants = self.secants.at(whole.scores(coef, n_threads, with_offset=True))
        mass = secants.sum(axis=0)
        curvature = whole.shares() * (mass - np.einsum("ki,ki->i", secants, secants) / mass)
        importance = whole.importance._replace(curvature=curvature.clip(0).astype(FLOAT32))
        positions, factors = importance.draw(self.size, self.draws)
        sample, mass = whole.at(positions, factors * mass[positions]), mass[positions]
        return sample, sample.hessian_of(secants[:, positions] / mass, n_threads), whole

    def _damping(self, objective: Objective, hessian: Hessian, sample: Sample) -> Array | None:
        """Columns that depend on each other and have no penalty leave directions with no curvature,
        in which rounding would send the step anywhere."""
        is_free = objective.loudness > FREE_LOUDNESS
        is_free[len(self.space.settings.units.scale) :] = False
        if not is_free.any():
            return None
        floor = _DAMPING[sample.rows.dtype.itemsize] * hessian.class_curvature.mean()
        return floor * self.space.squares * is_free

    def solve(
        self, objective: Objective, point: Point, reduction: float, is_exact: bool
    ) -> Solution:
        return self._solve(objective, point, reduction, is_exact, False)[0]

    def solve_closely(
        self, objective: Objective, point: Point, reduction: float
    ) -> tuple[Step, Sample, Hessian]:
        """For a proof: see sample_dual.py."""
        if objective is not self.objective:
            self.begin(objective, point)
        found, sample, hessian = self._solve(objective, point, reduction, False, True)
        return Step(found.step, found.decrease), sample, hessian

    def _solve(
        self, objective: Objective, point: Point, reduction: float, is_exact: bool, is_proof: bool
    ) -> tuple[Solution, Sample, Hessian]:
        space, n_threads = self.space, self.space.n_threads
        if point.evaluation.loss < _FLOAT32_LOSS:
            self.dtype = FLOAT64
        sample, hessian, whole = self._model(point, is_exact, is_proof)
        damping = self._damping(objective, hessian, sample)
        try:
            precondition = self.preconditioner.operator(objective, hessian, sample, damping)
        except PrecisionError:
            precondition = None
        if precondition is None:  # past the handler, which holds on to the first attempt's arrays
            self.dtype = FLOAT64
            del sample, hessian, whole
            return self._solve(objective, point, reduction, is_exact, is_proof)
        inputs = space.shape[0]

        def product(direction: Array, out: Array) -> None:
            if is_exact and not sample.is_whole:
                task = partial(_exact_product, space.settings, point.coef, direction)
                out[...] = space.dataset.reduce(task)
            else:
                hessian.product(direction[:inputs], out)
            if damping is not None:
                penalise(out, direction, damping, False, n_threads)
            objective.penalty.add_gradient(out, direction, objective.centres)

        reduction = min(reduction, self.preconditioner.loosest_reduction)
        patience = self.preconditioner.patience(hessian)
        found = conjugate_gradients(
            product, precondition, point.gradient, point.coef.shape, reduction, patience, n_threads
        )
        self.preconditioner.note(hessian, found)
        self.shares = whole.shares() if whole else None
        if self.secants and whole:
            changes = whole.scores(found.step[:inputs], n_threads, with_offset=False)
            self.secants.follow(changes)
        return found, sample, hessian

    def begin(self, objective: Objective, point: Point) -> None:
        super().begin(objective, point)
        self.preconditioner.drift += _NEW_PENALTY
        self.secants = None
        self.wasted = 0.0

    def update(self, before: Point, step: Step, length: float, after: Point) -> None:
        super().update(before, step, length, after)
        self.preconditioner.drift += self.decrease
        if length < 1 and self.secants and self.shares is not None:
            self.secants.note_walls(step.decrease, self.shares)
        if length < CUT and self.can_keep_secants and self.secants is None:
            # As in renting skis, they are bought once cut steps have cost about their price.
            space = self.space
            self.wasted += _CUT_PASSES * space.read_cycles
            if self.wasted > _SECANT_CYCLES * space.summary.rows * len(space.settings.classes):
                self.secants = Secants(after.evaluation.loss)


def _exact_product(
    settings: PassSettings, coef: Array, direction: Array, part: ArrayDataset
) -> Array:
    """The Hessian of all rows, where their probabilities do not fit in memory at once."""
    return part.passes(settings).hessian_product(coef, direction)
