"""The plain coordinates: a coefficient for each column of X, centred and scaled as it is read."""

from copy import copy
from dataclasses import replace

import numpy as np
from scipy.special import entr

from ...._arrays import FLOAT32, FLOAT64, Array
from ...._kernels.data.columns import inputs_in_units, unit_scales
from ...._kernels.data.rows import Rows
from ...._kernels.linalg.vectors import divide_rows
from ....data.dataset import Dataset
from ....data.passes import Evaluation, Passes, PassSettings, Sample
from ....data.scaling import FLOAT32_OFFSET, Standardisation
from ....data.statistics import Summary
from ....penalties import Penalty, PenaltyShape
from ..cg import Operator

_HELD_DOWN = 10.0  # times the L2 strength: a quieter column is not blown up into an outlier
DROWNING = 1e5  # a loudness at which the penalty no longer matters to a column
_PLAIN = 1e10  # strengths within this factor of 1 leave float32 room enough
_MOST_SAMPLE_BYTES = 1 << 30


def standardisation(
    summary: Summary, intercept: bool, l2: Array, fills: bool, is_firm: bool
) -> Standardisation:
    """Units in which every column is of about unit size. Powers of two scale without rounding.

    A method that `fills` in the columns that it centres gets a shift in the fullest ones alone.
    A penalty that `is_firm` evens out the columns by itself, so small ones keep their units. That
    saves a copy of sparse values.
    """
    columns = summary.columns
    if is_firm and 1 / _PLAIN < l2.min() <= l2.max() < _PLAIN and abs(columns.mean).max() <= 1:
        scale = np.ones(len(l2))
    else:
        scale = unit_scales(columns.squares(intercept) + _HELD_DOWN * l2)
    if not intercept:
        return Standardisation(None, scale)
    return Standardisation(columns.sparse_centre() if fills else columns.centre(), scale)


def fits_float32(summary: Summary, units: Standardisation) -> bool:
    scale = units.scale
    is_in_range = 1e-15 < scale.min() <= scale.max() < 1e15
    return bool(is_in_range and abs(summary.columns.mean * scale).max() <= FLOAT32_OFFSET)


class Columns:
    """Coefficients have a row for each input, the intercept last, and a column for each output.

    `weights` are each feature's L2 and L1 factors, in the units of X.
    """

    has_blocks = True  # whether a Cholesky block over the inputs can serve as a preconditioner
    features: Array | slice = slice(None)  # of X, that can have a coefficient
    has_cheap_trials = False  # whether evaluating a point costs far less than a product with X

    def __init__(
        self,
        dataset: Dataset,
        settings: PassSettings,
        weights: tuple[Array, Array],
        n_threads: int,
        curvature_dtype: np.dtype = FLOAT64,
    ) -> None:
        self.dataset, self.summary, self.n_threads = dataset, dataset.summary(), n_threads
        self.settings, self.curvature_dtype = settings, curvature_dtype
        self.pass_count = 0
        self._passes: Passes | None = None
        self.class_totals = self.summary.class_totals[settings.classes]
        units = settings.units
        self.shape = len(units.scale) + settings.intercept, settings.outputs
        self.squares, self.extents, self.l2, self.l1 = inputs_in_units(
            self.summary.columns, units.shift, units.scale, *weights
        )
        self._null_loss: float | None = None

    @property
    def passes(self) -> Passes:
        self._passes = self._passes or self.dataset.passes(self.settings)
        return self._passes

    @property
    def pass_cycles(self) -> float:
        return self.read_cycles

    @property
    def read_cycles(self) -> float:
        """Of a pass over X itself, which any step needs."""
        summary, outputs = self.summary, self.shape[1]
        per_value = (
            (outputs / 24 + 1 / 8) * self.settings.dtype.itemsize * (1 + 3 * summary.is_sparse)
        )
        return summary.stored * per_value + summary.rows * (20 + 4 * outputs)

    def penalty(self, shape: PenaltyShape, strength: float) -> Penalty:
        return shape.penalty(strength * self.l2, strength * self.l1, self.n_threads)

    def evaluate(self, coef: Array) -> Evaluation:
        self.pass_count += 1
        return self.passes.evaluate(coef)

    def null_model(self) -> Array:
        """The best model that ignores the features and any offset."""
        coef = np.zeros(self.shape)
        if self.settings.intercept:
            logs = np.log(self.class_totals)
            coef[-1] = logs - logs.sum() / len(logs) if self.shape[1] > 1 else logs[1] - logs[0]
        return coef

    def evaluate_null_model(self) -> tuple[Array, Evaluation]:
        evaluation = self.evaluate(coef := self.null_model())
        self._null_loss = evaluation.loss
        return coef, evaluation

    def null_loss(self) -> float:
        is_plain = self.settings.loss == "cross_entropy" and not self.summary.has_offset
        if self._null_loss is None and is_plain:
            shares = self.class_totals / self.class_totals.sum()
            entropy = entr(shares).sum() if self.settings.intercept else np.log(len(shares))
            self._null_loss = float(entropy)
        elif self._null_loss is None:
            self.evaluate_null_model()
        assert self._null_loss is not None
        return self._null_loss

    def widened(self, coordinates: Array) -> Array:
        """Earlier coordinates, with zeros for any inputs that have joined since."""
        return coordinates

    def coordinates(self, coef: Array, intercept: Array) -> Array:
        """From the units of X. `coef` has a row for each feature."""
        return self.settings.units.weights_of(coef, intercept)

    def coefficients(self, coordinates: Array) -> tuple[Array, Array]:
        return self.settings.units.coefficients_of(coordinates, FLOAT64)

    def affordable_rows(self, row_bytes: float) -> float:
        """How large a sample may be, if its user keeps this much for each row."""
        budget = min(self.summary.budget, _MOST_SAMPLE_BYTES)
        return budget / (row_bytes + self.summary.sample_row_bytes)

    def sample(
        self, evaluation: Evaluation, size: float, seed: int, most: float, dtype: np.dtype | None
    ) -> Sample:
        """As `Passes.sample`, with at most about `most` rows."""
        size = size if self.summary.rows <= most else min(size, most)
        return self.passes.sample(evaluation, size, seed % 2**20, dtype or self.settings.dtype)

    def diagonal_inverse(
        self, penalty: Penalty, curvature: float, without: Array | None
    ) -> tuple[Operator, Array]:
        """Inverts the penalty plus `curvature` times each input's mean square. Also returns the
        diagonal that it multiplies by, which is zero for the inputs in `without`."""
        diagonal = curvature * self.squares + penalty.l2
        diagonal[diagonal == 0] = 1
        if without is not None:
            diagonal[without] = np.inf

        def divide(residual: Array, out: Array) -> None:
            divide_rows(residual, diagonal, out, self.n_threads)

        return divide, 1 / diagonal

    def feels(self, penalty: Penalty) -> bool:
        """Whether the penalty matters to most of the columns that vary."""
        drowned = np.count_nonzero(self.squares > DROWNING * penalty.l2)
        return bool(2 * drowned < np.count_nonzero(self.squares))

    def sparse_features(self, sample: Sample) -> tuple[Rows, Array]:
        """The rows that `diagonal_inverse` acts on, and the sampled ones' squared lengths."""
        return sample.rows, sample.importance.norms

    def on_sample(self, sample: Sample) -> "Columns":
        """The same coordinates, with a copy of this sample in place of the data."""
        other = copy(self)
        other._passes, other._null_loss = sample.as_passes(self.n_threads), None
        rows, summary = len(sample.factors), self.summary
        stored = summary.stored * rows // summary.rows
        other.summary = replace(summary, rows=rows, stored=stored, sample_row_bytes=0)
        return other

    def with_loss(self, loss: str) -> "Columns":
        """The same coordinates, under another loss."""
        other = copy(self)
        other.settings, other._null_loss = replace(self.settings, loss=loss), None
        other._passes = None
        return other


def narrowed(units: Standardisation) -> Standardisation:
    """Units that float32 and float64 read alike."""
    shift = units.shift
    return replace(units, shift=None if shift is None else shift.astype(FLOAT32).astype(FLOAT64))
