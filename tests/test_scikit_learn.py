"""Every estimator as a citizen of scikit-learn."""

import pickle

import numpy as np
import reference
from estimators import ESTIMATORS, each_estimator, has_softmax
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import log_softmax
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)


# Some checks train on unscaled data, which a fixed learning rate does not suit.
@parametrize_with_checks([model for name, model in ESTIMATORS.items() if name != "textbook"])
def test_estimator_checks(estimator, check):
    check(estimator)


@each_estimator()
def test_column_names_are_checked(model):
    check_dataframe_column_names_consistency(type(model).__name__, model)


@each_estimator()
def test_grid_search_over_a_pipeline(model):
    pipeline = make_pipeline(StandardScaler(), model)
    grid = {f"{pipeline.steps[-1][0]}__n_threads": [1, 2]}
    search = GridSearchCV(pipeline, grid, cv=3, error_score="raise")
    assert search.fit(*load_iris(return_X_y=True)).best_score_ > 0.85


@each_estimator()
def test_pickle_keeps_every_bit(model):
    X, y = reference.blobs()
    restored = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert_array_equal(restored.decision_function(X), model.decision_function(X))


@each_estimator(has_softmax)
def test_the_four_predictions_agree(isa, model):
    for classes in (2, 5):
        X, y = reference.blobs(classes=classes)
        scores = model.fit(X, 10 * y - 7).decision_function(X)
        expected = log_softmax(scores if classes > 2 else np.c_[np.zeros(len(X)), scores], 1)
        assert_allclose(model.predict_log_proba(X), expected, atol=1e-12)
        assert_allclose(model.predict_proba(X), np.exp(expected), atol=1e-12)
        assert_array_equal(model.predict(X), 10 * expected.argmax(1) - 7)
