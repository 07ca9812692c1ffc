"""However threads divide a prediction, it is the plain forward pass."""

import time

import numpy as np
import pytest
import scipy.special
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import fastsoftmax as fs


@pytest.mark.parametrize("count", [1, 9, 95, 96, 1100])
@pytest.mark.parametrize("hidden", [(9,), (450, 333)])
@pytest.mark.parametrize("n_threads", [1, 3])
def test_rows_or_outputs_in_shares(isa, n_threads, hidden, count):
    X = np.random.default_rng(0).standard_normal((1100, 70), np.float32)
    model = fs.SoftmaxMLP(
        hidden, learning_rate=0.01, max_steps=2, n_threads=n_threads, random_state=0
    ).fit(X, np.arange(1100) % 37)
    values = X[:count].astype(np.float64)
    for weights, intercepts in zip(model.coefs_, model.intercepts_, strict=True):
        scores = values @ weights + intercepts
        values = np.maximum(scores, 0)
    time.sleep(0.002)  # the workers sleep through a short first call, and join the later ones
    first, *later = (model.predict_proba(X[:count]) for _ in range(4))
    assert_allclose(first, scipy.special.softmax(scores, 1), rtol=1e-3, atol=1e-7)
    for again in later:
        assert_array_equal(again, first)


def test_first_weights_are_normal():
    model = fs.SoftmaxMLP(333, init="normal", learning_rate=1e-30, max_steps=1, random_state=0)
    weights = model.fit(np.eye(2, 201), [0, 1]).coefs_[0]
    assert scipy.stats.kstest(weights.ravel() / 0.01, "norm").pvalue > 0.001
