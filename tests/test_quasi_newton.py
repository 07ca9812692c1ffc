"""The start of short data by L-BFGS, and the row space that wide data falls back on."""

import numpy as np
import optimum
import pytest
import reference
from sklearn.exceptions import ConvergenceWarning

import fastsoftmax as fs
from fastsoftmax.data.dataset import ArrayDataset
from fastsoftmax.data.labels import checked_labels
from fastsoftmax.penalties import PenaltyShape
from fastsoftmax.solvers.newton import route
from fastsoftmax.solvers.newton.parametrisations.row_space import RowSpace
from fastsoftmax.solvers.newton.problem import Problem


def with_factors(X, count):
    random = np.random.default_rng(1)
    sizes = np.geomspace(0.1, 3, count)
    return X + random.normal(size=(len(X), count)) * sizes @ random.normal(size=(count, X.shape[1]))


def solved(X, y, report=lambda *_, **__: None):
    data = ArrayDataset(X, checked_labels(y, len(y)))
    return Problem(data, PenaltyShape(), True, "cross_entropy", 1, 1e-5, None).solve(1, 200, report)


@pytest.mark.parametrize("shape", [(900, 400, 2), (600, 1200, 2), (600, 120, 5)])
@pytest.mark.parametrize("case", ["plain", "weights", "no intercept", "constant column"])
def test_uncorrelated_features_need_no_newton_steps(shape, case):
    X, y = reference.blobs(*shape)
    X[:, 0] *= case != "constant column"
    weights = np.random.default_rng(0).integers(3, size=len(y)) if case == "weights" else None
    intercept = case != "no intercept"
    model = fs.SoftmaxRegression(C=0.1, fit_intercept=intercept).fit(X, y, weights)
    assert model.n_iter_[0] == 1
    assert model.history_["passes"][-1] <= 30
    assert optimum.Problem(X, y, 0.1, 0, weights, intercept).gap(model) <= model.gap_ <= 1e-5


@pytest.mark.parametrize(("features", "basis"), [(400, "columns"), (1000, "row space")])
def test_correlated_features_are_soon_handed_to_newtons_method(features, basis):
    X, y = reference.blobs(600, features, 2)
    X, done = with_factors(X, 60), []
    fit = solved(X, y, lambda count, **_: done.append(count))
    assert fit.route.basis == basis
    # The progress bar hears of each step, and counts only Newton's.
    assert 6 <= done.count(0) <= 45
    assert done[-1] == len(fit.history["loss"]) > 1
    assert fit.value / optimum.Problem(X, y).optimum() - 1 <= fit.gap + 1e-7 <= 1e-5


def test_max_iter_cuts_the_start_short():
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        model = fs.SoftmaxRegression(max_iter=1).fit(*reference.blobs(900, 400, 2))
    assert model.history_["passes"][-1] <= 6


def test_a_path_agrees_with_newtons_method_alone(monkeypatch):
    X, y = reference.blobs(700, 150, 4)
    Cs = np.geomspace(1e-3, 100, 8)
    path = fs.regularization_path(X, y, Cs, l1_ratio=0)
    monkeypatch.setattr(route, "_is_short", lambda _: False)
    newton = fs.regularization_path(X, y, Cs, l1_ratio=0, tol=1e-9)
    assert path.n_iters.sum() < newton.n_iters.sum()
    assert (abs(path.objectives / newton.objectives - 1) <= path.gaps + 1e-6).all()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("twin", [None, 0.0, 1e-7])
def test_loud_rows_need_qr_only_if_they_nearly_depend_on_each_other(intercept, twin):
    X, y = reference.blobs(130, 600, 3)
    if twin is not None:
        X[1] = X[0] + twin * X[1]
    X = 1e4 * (X + 2)
    space = RowSpace(ArrayDataset(X, checked_labels(y, len(y))), intercept, np.ones(600), 1e-3, 2)
    assert (space.basis is None) == (twin is None)
    count = space.square.shape[1]
    basis = space.inverse_transform(np.eye(count), np.zeros(count))[0]
    assert abs(basis.T @ basis - np.eye(count)).max() < 1e-10
    assert abs(space.square @ basis.T - (X - intercept * X.mean(axis=0))).max() < 1e-6
