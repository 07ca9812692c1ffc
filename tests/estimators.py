"""The estimators that every shared test runs on."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

import fastsoftmax as fs

ESTIMATORS = {
    "sgd": fs.SoftmaxSGD(max_steps=200, random_state=0),
    "textbook": fs.SoftmaxSGD(loss="mse", learning_rate=0.2, max_steps=200, random_state=0),
    "regression": fs.SoftmaxRegression(),
    "cv": fs.SoftmaxRegressionCV(Cs=[0.1, 1.0], cv=2),
    "mlp": fs.SoftmaxMLP((16,), max_steps=200, random_state=0),
    "local": fs.LocalRegressionClassifier(),
}


def each_estimator(where=lambda model: True):
    """Runs a test with `model` as a fresh copy of each estimator that meets the condition."""
    names = [name for name, model in ESTIMATORS.items() if where(model)]
    return pytest.mark.parametrize("model", names, indirect=True)


def takes_sparse(model):
    return get_tags(model).input_tags.sparse


def takes_weights(model):
    return has_fit_parameter(model, "sample_weight")


def has_softmax(model):
    return hasattr(model, "predict_log_proba")


def fitted_scores(model, X, y, *weights):
    """Scores that a fresh copy gives its own training rows."""
    return np.asarray(clone(model).fit(X, y, *weights).decision_function(X), float)
