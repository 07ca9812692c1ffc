"""The start of sparse text, by coordinate ascent on the dual."""

import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.exceptions import ConvergenceWarning

import fastsoftmax as fs
from fastsoftmax._kernels.data.rows import Rows
from fastsoftmax._kernels.losses.loss import Targets
from fastsoftmax._kernels.newton.dual_ascent import DualAscent
from fastsoftmax.losses import loss_named
from fastsoftmax.solvers.newton import route


def documents(rows, words, classes, length=30):
    random = np.random.default_rng(0)
    y = random.integers(classes, size=rows)
    columns = (words ** random.random((rows, length))).astype(int)
    columns[:, :3] = (columns[:, :3] + 97 * y[:, None]) % words
    places = np.arange(rows).repeat(length), columns.ravel()
    X = sp.csr_array((np.full(columns.size, length**-0.5), places), (rows, words))
    return sp.csr_array(sp.diags_array(1.0 * (np.arange(rows) > 0)) @ X), y  # one empty row


@pytest.mark.parametrize("classes", [2, 3, 37])
@pytest.mark.parametrize("cost", [0.01, 10.0, 1e7])
def test_a_visit_leaves_the_row_agreeing_with_its_scores(isa, classes, cost):
    X, y = documents(40, 200, classes)
    outputs, squares = 1 if classes == 2 else classes, X.multiply(X).sum(axis=1)
    targets = Targets(y.astype(np.int32), classes, None, loss_named("cross_entropy"), None)
    rows, costs = Rows(X, np.float32), np.full(len(y), cost)
    ascent = DualAscent(rows, targets, costs, squares, np.zeros(outputs), 0.0)
    ascent.sweep(np.append(np.arange(len(y)), [7] * 12), 0.0)
    assert_allclose(ascent.weights, -cost * X.T @ ascent.excess[:, -outputs:], 1e-3, 1e-4)
    scores = np.append(np.zeros(classes - outputs), (X @ ascent.weights)[7])
    expected = softmax(scores) - np.eye(classes)[y[7]]
    assert_allclose(ascent.excess[7], expected, rtol=1e-2)


@pytest.mark.parametrize(("words", "classes"), [(1500, 2), (1200, 5), (4000, 2), (9000, 4)])
@pytest.mark.parametrize("case", ["plain", "weights", "offset", "standardised", "no intercept"])
def test_the_start_needs_no_newton_steps_to_speak_of(monkeypatch, words, classes, case):
    X, y = documents(1500, words, classes)
    random, options, given = np.random.default_rng(1), {"C": 3.0}, {}
    if case == "weights":
        given["sample_weight"] = random.integers(3, size=len(y))
    elif case == "offset":
        given["offset"] = random.normal(size=(len(y), classes))
    elif case == "standardised":
        options = {"C": 0.002, "standardize": True}
    elif case == "no intercept":
        options["fit_intercept"] = False
    model = fs.SoftmaxRegression(**options).fit(X, y, **given)
    assert model.converged_
    assert model.n_iter_[0] <= 2
    assert_array_equal(fs.SoftmaxRegression(**options).fit(X, y, **given).coef_, model.coef_)

    monkeypatch.setattr(route, "suits_dual_ascent", lambda *_: False)
    newton = fs.SoftmaxRegression(tol=1e-10, **options).fit(X, y, **given)
    excess = model.history_["loss"][-1] / newton.history_["loss"][-1] - 1
    assert abs(excess) <= model.gap_ + 1e-6
    assert_allclose(model.coef_, newton.coef_, atol=1e-2 * abs(newton.coef_).max())


def test_max_iter_cuts_the_start_short():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        fs.SoftmaxRegression(C=10, max_iter=1).fit(*documents(1500, 4000, 3))


@pytest.mark.parametrize("unit", [1e-4, 1, 1e4, 1e8])
def test_text_stays_sparse_in_any_units(unit):
    X, y = documents(3000, 3000, 2)
    X = X * unit
    fs.SoftmaxRegression().fit(X[:50] / unit, y[:50])  # the first fit imports
    tracemalloc.start()
    try:
        assert fs.SoftmaxRegression(C=1 / unit**2).fit(X, y).converged_
        assert tracemalloc.get_traced_memory()[1] < 10 * X.data.nbytes + 3e6
    finally:
        tracemalloc.stop()
