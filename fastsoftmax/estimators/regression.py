"""The linear model, solved to its optimum."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._arrays import Array, check_choice, check_number, require_finite
from .._kernels.loss import LOSSES
from ..solvers.blocks import RowBlock
from ..solvers.problem import Problem
from ..solvers.progress import progress_bar
from ._base import SoftmaxClassifier, fitting
from ._validation import checked_features, checked_labels, with_class_weight


@dataclass(kw_only=True, repr=False, eq=False)
class SoftmaxRegression(SoftmaxClassifier):
    """Multinomial logistic regression that reaches its optimum, on scaled or unscaled data.

    It minimises the weighted mean loss + penalty / (C sum(weights)), as scikit-learn's
    `LogisticRegression` does, with penalty = l1_ratio |coef_| + (1 - l1_ratio) |coef_|^2 / 2.
    The intercept is not penalised.

    Parameters
    ----------
    C : float
        The inverse strength of the penalty. `numpy.inf` turns it off.
    l1_ratio : float
        From 0 (L2) to 1 (L1). Above 0, coefficients can be exactly zero.
    loss : {"cross_entropy", "mse"}
        "mse" is not convex, and is solved to a stationary point.
    tol : float
        A bound on the estimated relative gap, (objective - optimum) / optimum.
    max_iter : int
        The most Newton iterations.
    fit_intercept : bool
    class_weight : None, "balanced" or dict
    warm_start : bool
        Start from the last fit, if its classes and features are the same.
    n_threads : int or None
    verbose : bool
    random_state : ignored
        The fit is deterministic. It is accepted because callers of scikit-learn pass it.

    Attributes
    ----------
    coef_ : array of shape (classes, features), or (1, features) for two classes
    intercept_ : array of shape (classes,) or (1,)
    n_iter_ : array of shape (1,)
    converged_ : bool
    history_ : dict with each iteration's "loss" (the objective), estimated "gap" and "passes"
    """

    C: float = 1.0
    l1_ratio: float = 0.0
    loss: str = "cross_entropy"
    tol: float = 1e-5
    max_iter: int = 200
    fit_intercept: bool = True
    class_weight: Any = None
    warm_start: bool = False
    n_threads: int | None = None
    verbose: bool | int = False
    random_state: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> "SoftmaxRegression":
        """y holds labels, or rows of class probabilities."""
        with fitting(self):
            check_number("C", self.C, 0, ends="(]")
            check_number("l1_ratio", self.l1_ratio, 0, 1, ends="[]")
            check_number("tol", self.tol, 0)
            check_number("max_iter", self.max_iter, 0, whole=True)
            check_choice("loss", self.loss, LOSSES)
            for name in ("fit_intercept", "warm_start"):
                check_choice(name, getattr(self, name), (True, False))
            X = checked_features(self, X, reset=True)
            labels = with_class_weight(
                checked_labels(y, X.shape[0], sample_weight), self.class_weight
            )
            if labels.weighted_rows() is not None:
                require_finite(X, "X")
            start = self._warm_start(labels.classes)
            self.classes_ = labels.classes
            block = RowBlock(
                X,
                labels.y,
                labels.weights,
                len(labels.classes),
                labels.weighted_rows(),
                self.n_threads,
            )
            problem = Problem(
                block, self.fit_intercept, self.loss, self.C, self.n_threads, self.l1_ratio
            )
            with progress_bar(self.verbose, type(self).__name__, "iteration") as report:
                fit = problem.solve(self.C, self.tol, self.max_iter, report, start)
            self.coef_, self.intercept_, self.history_ = fit.coef, fit.intercept, fit.history
            self.n_iter_ = np.array([len(fit.history["loss"])], np.int32)
            self.converged_ = fit.failure is None
        if fit.failure:
            message = f"{type(self).__name__} did not converge: {fit.failure}."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def _warm_start(self, classes: Array) -> tuple[Array, Array] | None:
        if not (self.warm_start and hasattr(self, "coef_")):
            return None
        coef = np.asarray(self.coef_, float)
        shape = (1 if len(classes) == 2 else len(classes), self.n_features_in_)
        if coef.shape != shape or not np.array_equal(getattr(self, "classes_", classes), classes):
            return None
        return coef, np.broadcast_to(np.asarray(getattr(self, "intercept_", 0), float), len(coef))
