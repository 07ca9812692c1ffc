"""What the estimators share: fits that fail without harm, scoring, and softmax prediction."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any, TypeVar

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError

from .._arrays import Array, is_dask, row_weights
from .._features import feature_matrix
from .._kernels.runtime.threads import serial_blas, thread_count
from ..data.labels import encoded_labels
from ..models.network import (
    BEST_CLASS,
    LOG_PROBABILITIES,
    PROBABILITIES,
    SCORES,
    Network,
    decision_values,
)
from ._advice import AdvisingEstimator
from ._tools import KnownToTools
from ._validation import checked_features

Estimator = TypeVar("Estimator")

# For each fit under way, by the id of the attributes that it writes: its thread, and the attributes
# from before. It lies outside the estimator, so that a callback's copy of the model is clean.
_fits: dict[int, tuple[int, dict[str, Any]]] = {}


@contextmanager
def fitting(estimator: Any) -> Iterator[None]:
    """Hold BLAS to one thread, and leave the estimator as it was if the fit fails.

    The fit writes to a copy of the attributes, so `settled` can show other threads the old ones.
    """
    if (n_threads := getattr(estimator, "n_threads", None)) is not None:
        thread_count(n_threads)
    draft = before = settled(estimator).__dict__
    is_nested = id(draft) in _fits
    if is_nested:
        before = dict(draft)
    else:
        draft = dict(before)
        _fits[id(draft)] = get_ident(), before
        estimator.__dict__ = draft
    try:
        with serial_blas:
            yield
    except BaseException:
        draft.clear()
        draft.update(before)
        raise
    finally:
        if not is_nested:
            del _fits[id(draft)]


def settled(estimator: Estimator) -> Estimator:
    """A view of the estimator that no other thread's fit will change, for reading only."""
    state = estimator.__dict__
    if _fits and (fit := _fits.get(id(state))) and fit[0] != get_ident():
        state = fit[1]
    view = object.__new__(type(estimator))
    view.__dict__ = state
    return view


class Classifier(ClassifierMixin, AdvisingEstimator):
    classes_: Array
    n_features_in_: int
    n_threads: int | None

    def _fitted(self: Estimator) -> Estimator:
        """What to predict from: one whole model, even while another thread refits."""
        model = settled(self)
        if "classes_" not in model.__dict__:
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first.")
        return model

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. Rows of probabilities in y count for their likeliest class."""
        model = self._fitted()
        return model._accuracy(model.predict(X), y, sample_weight)

    def _accuracy(self, predicted: Any, y: Any, weights: Any) -> float:
        if any(map(is_dask, (predicted, y, weights))):
            from ..data.dask.blocks import computed_together

            predicted, y, weights = computed_together(predicted, y, weights)
        labels = encoded_labels(y, len(predicted))
        if labels.y.ndim == 2:  # its columns are the model's classes
            labels = encoded_labels(y, len(predicted), self.classes_)
        if isinstance(labels.classes[0], str) != isinstance(self.classes_[0], str):
            raise ValueError(
                f"Mix of label input types (string and number): y holds {labels.classes[0]!r}, "
                f"but the model's classes are like {self.classes_[0]!r}."
            )
        hits = labels.classes.take(labels.hard()) == predicted
        return float(np.average(hits, weights=row_weights(weights, len(hits))))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class SoftmaxClassifier(KnownToTools, Classifier):
    """A linear model in `coef_` and `intercept_`, unless a subclass has other layers."""

    coef_: Array
    intercept_: Array

    def _network(self) -> Network:
        return Network.of(self)

    def _forward(self, X: Any, output: int, offset: Any) -> Any:
        network = self._network()
        if type(X) is not np.ndarray and is_dask(X):
            from ._dask_prediction import lazy_prediction

            return lazy_prediction(self, X, network, output, offset)
        matrix = checked_features(self, X, reset=False, only_products=True, allow_nan=True)
        try:
            return network.forward(matrix, output, self.n_threads, offset=offset)
        except ValueError as error:
            fault = error
        # Only now is a table worth a pass of its own, which names the column of a bad value.
        feature_matrix(X, only_products=True)
        raise fault

    def predict(self, X: Any, *, offset: Any = None) -> Array:
        """The most probable class of each row.

        `offset` adds fixed scores, of shape (rows, classes), or (rows,) for two classes. A model
        that was fitted with one needs one.
        """
        model = self._fitted()
        best = model._forward(X, BEST_CLASS, offset)
        if type(best) is not np.ndarray:
            return best.map_blocks(model.classes_.take, meta=model.classes_[:0])
        return model.classes_.take(best)

    def predict_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The probability of each class, in the order of `classes_`."""
        return self._fitted()._forward(X, PROBABILITIES, offset)

    def predict_log_proba(self, X: Any, *, offset: Any = None) -> Array:
        """The logarithm of `predict_proba`, finite even where that rounds to zero."""
        return self._fitted()._forward(X, LOG_PROBABILITIES, offset)

    def decision_function(self, X: Any, *, offset: Any = None) -> Array:
        """The scores under the softmax. With two classes: the second's log odds, as a vector."""
        return decision_values(self._fitted()._forward(X, SCORES, offset))

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None) -> float:
        """The accuracy. Rows of probabilities in y count for their likeliest class."""
        model = self._fitted()
        predicted = model.predict(X) if offset is None else model.predict(X, offset=offset)
        return model._accuracy(predicted, y, sample_weight)
