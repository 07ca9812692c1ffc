"""What the estimators that solve to the optimum share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from .._arrays import Array, check_choice, check_number, is_dask, real_array, require_finite
from ..data.dataset import ArrayDataset, Dataset
from ..data.labels import checked_labels
from ..losses import LOSSES
from ..models.network import checked_offset
from ..penalties import PenaltyShape
from ..solvers.newton.path import Guide, automatic_range, solve_path
from ..solvers.newton.problem import Fit, Model, Problem
from ._base import SoftmaxClassifier
from ._diagnosis import trouble_of
from ._validation import checked_features

_L1_RANGE = 1e4


def checked_list(name: str, given: Any, low: float, high: float, ends: str) -> Array:
    """One number or several, each within the bounds, as a new float64 vector."""
    values = np.array(real_array(given, name), float, ndmin=1)
    if values.ndim > 1 or not values.size:
        raise ValueError(f"{name} must be a list of at least one number; got {given!r}.")
    for value in values.tolist():
        check_number(f"Each of {name}", value, low, high, ends=ends)
    return values


def checked_Cs(Cs: Any) -> Array | int:
    """The values of C, or how many to choose."""
    if np.ndim(Cs) > 0:
        return checked_list("Cs", Cs, 0, np.inf, "(]")
    if not isinstance(Cs, Integral) or Cs < 1:
        raise ValueError(f"Cs must be a list of values of C, or a count of them; got {Cs!r}.")
    return int(Cs)


@dataclass(kw_only=True, repr=False, eq=False)
class ExactClassifier(SoftmaxClassifier):
    loss: str = "cross_entropy"
    tol: float = 1e-5
    max_iter: int = 200
    fit_intercept: bool = True
    class_weight: Any = None
    standardize: bool = False
    penalty_factor: Any = None
    grouped: bool = False
    n_threads: int | None = None
    verbose: bool | int | None = None
    random_state: Any = None

    def _checked_data(
        self, X: Any, y: Any, sample_weight: Any, offset: Any, metadata: Sequence[Any] = ()
    ) -> Dataset:
        """Checks the shared settings too. `metadata` is that of `dask_data`."""
        check_number("tol", self.tol, 0)
        check_number("max_iter", self.max_iter, 0, whole=True)
        check_choice("loss", self.loss, LOSSES)
        for name in ("fit_intercept", "standardize", "grouped"):
            check_choice(name, getattr(self, name), (True, False))
        self.uses_offset_ = offset is not None
        if is_dask(X):
            from ._dask import dask_data

            return dask_data(self, X, y, sample_weight, offset, metadata)
        X = checked_features(self, X, reset=True)
        labels = checked_labels(y, X.shape[0], sample_weight)
        if offset is not None:
            offset = checked_offset(offset, X.shape[0], len(labels.classes))
        if (index := labels.weighted_rows()) is not None:
            require_finite(X, "X")  # the solver meets only the rows that have weight
        return ArrayDataset(X, labels, offset, index, self.n_threads)

    def _penalty_factors(self) -> Array | None:
        given = self.penalty_factor
        if given is None:
            return None
        names = getattr(self, "feature_names_in_", None)
        # A pandas Series with names goes by them too, and never by its order.
        if hasattr(given, "keys") and not isinstance(given, Mapping):
            given = dict(given) if all(isinstance(key, str) for key in given.keys()) else given  # noqa: SIM118
        if isinstance(given, Mapping):
            columns = list(range(self.n_features_in_) if names is None else names)
            if unknown := sorted(set(given) - set(columns), key=str):
                hint = " X has no column names, so use positions." if names is None else ""
                raise ValueError(f"penalty_factor names {unknown}, which are not in X.{hint}")
            given = [given.get(column, 1) for column in columns]
        factors = np.array(real_array(given, "penalty_factor"), float)
        if factors.shape != (self.n_features_in_,):
            raise ValueError(
                f"penalty_factor needs a value for each of the {self.n_features_in_} features; "
                f"got the shape {factors.shape}."
            )
        if (faulty := ~(np.isfinite(factors) & (factors >= 0))).any():
            raise ValueError(
                "penalty_factor must be finite and not negative; "
                f"it is {factors[faulty][0]} for feature {faulty.argmax()}."
            )
        return factors

    def _problem(self, data: Dataset, largest_C: float, l1_ratio: float, fits: int = 1) -> Problem:
        shape = PenaltyShape(l1_ratio, self.grouped, self._penalty_factors(), self.standardize)
        n_threads = self.n_threads or data.idle_threads
        return Problem(
            data, shape, self.fit_intercept, self.loss, largest_C, self.tol, n_threads, fits
        )

    def _automatic_range(self, data: Dataset, l1_ratio: float) -> tuple[float, float]:
        summary = data.summary()
        ridge = PenaltyShape(0, False, self._penalty_factors(), self.standardize)
        low, high = automatic_range(summary, self.fit_intercept, ridge.weights(summary.columns)[0])
        if l1_ratio and (first := self._problem(data, high, l1_ratio).first_active_C()) < np.inf:
            return first, first * _L1_RANGE
        return low, high

    def _path(
        self,
        data: Dataset,
        Cs: Array,
        l1_ratio: float,
        troubles: list[str],
        start: Model | None = None,
        guide: Guide | None = None,
    ) -> Iterator[Fit]:
        """A fit for each C in turn. Adds to `troubles` what the user should hear of them."""
        problem = partial(self._problem, data, l1_ratio=l1_ratio, fits=len(Cs))
        fits = solve_path(problem, Cs, self.max_iter, start, guide)
        for C, fit in zip(Cs, fits, strict=True):
            troubles += trouble_of(fit, self, C, is_one_of_many=True)
            yield fit

    def _solve(
        self,
        data: Dataset,
        C: float,
        l1_ratio: float,
        report: Callable[..., None],
        start: Model | None,
    ) -> list[str]:
        """Fit at one C and keep the model. Returns what the user should hear of it."""
        fit = self._problem(data, C, l1_ratio).solve(C, self.max_iter, report, start)
        self.coef_, self.intercept_, self.history_ = fit.coef, fit.intercept, fit.history
        self.n_iter_ = np.array([len(fit.history["loss"])], np.int32)
        self.gap_, self.converged_ = fit.gap, fit.has_converged
        self._feature_sizes = np.sqrt(data.summary().columns.squares(False))
        self._fingerprint = np.append(fit.value, data.summary().class_totals)  # for `summary`
        return trouble_of(fit, self, C)
