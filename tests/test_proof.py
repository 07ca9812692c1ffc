"""`gap_` is never below the true gap, and `converged_` means that it is within `tol`."""

import warnings

import dask
import dask.array as da
import numpy as np
import optimum
import pytest
import reference
import scipy.sparse as sp
from hard_problems import hard_problem
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import fastsoftmax as fs
from fastsoftmax.data import statistics
from fastsoftmax.data.dataset import ArrayDataset
from fastsoftmax.data.labels import checked_labels
from fastsoftmax.penalties import PenaltyShape
from fastsoftmax.solvers.newton import proof, route, sampled
from fastsoftmax.solvers.newton.cg import Ending, Solution
from fastsoftmax.solvers.newton.parametrisations import columns
from fastsoftmax.solvers.newton.preconditioners import blocks
from fastsoftmax.solvers.newton.problem import Problem


@pytest.fixture
def _no_dense_method(monkeypatch):
    """Nor a start by L-BFGS, which would leave the iterative methods nothing to do."""
    monkeypatch.setattr(route, "MOST_UNKNOWNS", 0)
    monkeypatch.setattr(route, "_is_short", lambda _: False)


def fits_by_route(problem, folder, monkeypatch):
    """Each route's coefficients, intercepts and proved gap."""
    X, y, weights, C, l1_ratio = problem

    def fit(given, model=None, **settings):
        model = model or fs.SoftmaxRegression(C=C, l1_ratio=l1_ratio, **settings)
        model.fit(given, y, weights)
        assert model.converged_
        return model.coef_, model.intercept_, model.gap_

    np.save(folder / "X.npy", X)
    yield "dense", fit(X, n_threads=1)
    yield "sparse", fit(sp.csr_array(X), n_threads=2)
    yield "mapped", fit(np.load(folder / "X.npy", mmap_mode="r"))
    with dask.config.set(scheduler="synchronous"):
        yield "dask", fit(da.from_array(X, (len(X) // 2 + 1, -1)))
    misled = fs.SoftmaxRegression(C=C, l1_ratio=l1_ratio, warm_start=True)
    misled.coef_ = np.random.default_rng(0).normal(size=fit(X)[0].shape)
    yield "warm", fit(X, misled)
    path = fs.regularization_path(X, y, [C / 30, C], sample_weight=weights, l1_ratio=l1_ratio)
    yield "path", (path.coefs[1], path.intercepts[1], path.gaps[1])
    yield "refit", fit(X, fs.SoftmaxRegressionCV(Cs=[C], l1_ratios=l1_ratio, cv=2))
    monkeypatch.setattr(route, "MOST_UNKNOWNS", 0)
    yield "started by L-BFGS", fit(X)
    monkeypatch.setattr(route, "_is_short", lambda _: False)
    yield "iterative", fit(X)
    yield "iterative and sparse", fit(sp.csr_array(X))


@pytest.mark.parametrize("seed", range(32))
def test_hard_problems_on_every_route(seed, tmp_path, monkeypatch):
    problem = hard_problem(seed)
    fits = dict(fits_by_route(problem, tmp_path, monkeypatch))
    values = {name: problem.objective(*fit[:2]) for name, fit in fits.items()}
    best = min(values.values())
    if problem.X.shape[1] < 50:
        X, y, weights, C, l1_ratio = problem
        best = min(best, optimum.Problem(X, y, C, l1_ratio, weights).optimum())
    # Where long double is no wider than double, the evaluation itself loses this much.
    error = 1e-9 if np.finfo(np.longdouble).eps < 1e-17 else 1e-6
    for name, (*_, gap) in fits.items():
        assert values[name] / best - 1 - error <= gap <= 1e-5, name


def test_the_reference_catches_a_bad_model():
    """The fit is at a point where an outlier's curvature leaves Newton's method nothing to gain."""
    X, y = reference.blobs(300, 3, 2)
    X[:, 0] = X[:, 0] + 2 * y
    X[y.argmax(), 0] = 1e9
    model = fs.SoftmaxRegression().fit(X[:, 1:], y)
    model.coef_ = np.c_[3e-8, model.coef_]
    assert optimum.Problem(X, y).gap(model) > 0.1
    assert optimum.Problem(X, y).gap(fs.SoftmaxRegression().fit(X, y)) <= 1e-5


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("unknowns", [0, 2500])
def test_the_bound_holds_far_from_the_optimum_too(monkeypatch, unknowns, dtype, l1_ratio):
    monkeypatch.setattr(route, "MOST_UNKNOWNS", unknowns)
    X, y = reference.blobs(1500, 8, 4)
    X = (X * np.logspace(-1, 1, 8)).astype(dtype)
    problem, finite = optimum.Problem(X, y, 0.1, l1_ratio), 0
    for settings in [{"max_iter": count} for count in range(6)] + [{"tol": 0.1}, {"tol": 1e-3}]:
        model = fs.SoftmaxRegression(C=0.1, l1_ratio=l1_ratio, **settings).fit(X, y)
        assert problem.gap(model) <= model.gap_
        assert model.converged_ == (model.gap_ <= model.tol)
        losses, gaps = (np.array(model.history_[key]) for key in ("loss", "gap"))
        assert (losses / problem.optimum() - 1 <= gaps + 1e-6).all()
        finite += np.isfinite(model.gap_)
    assert finite >= 3


def probe(rows, features, classes):
    rng = np.random.default_rng(0)
    y = np.arange(rows) % classes
    X = rng.normal(size=(classes // 10, features)).repeat(10, 0) + rng.normal(size=(classes, 1))
    X = (X + 0.5 * rng.normal(size=X.shape))[y] + 1.5 * rng.normal(size=(rows, features))
    return (X / np.linalg.norm(X, axis=1, keepdims=True)).astype("f"), y


ROUTES = {
    "dense, columns, float64": lambda: reference.blobs(200, 5, 3),
    "dense, row space, float64": lambda: reference.blobs(40, 900, 3),
    "sampled, columns, float32": lambda: reference.blobs(3000, 60, 8),
    "sampled, row space, float32": lambda: reference.blobs(200, 1500, 5),
    "many classes, columns, float32": lambda: probe(4000, 40, 200),
}


@pytest.mark.parametrize("name", [*ROUTES, "sampled, kernel form, float32"])
@pytest.mark.parametrize("intercept", [True, False])
def test_each_route_is_taken_and_agrees_with_a_closer_fit(name, intercept):
    X, y = ROUTES[name]() if name in ROUTES else reference.blobs(600, 3000, 5, density=0.01)
    data = ArrayDataset(X if name in ROUTES else sp.csr_array(X), checked_labels(y, len(y)))
    loose, close = (
        Problem(data, PenaltyShape(), intercept, "cross_entropy", 3, tol, None).solve(
            3, 200, lambda *_, **__: None
        )
        for tol in (1e-5, 1e-10)
    )
    assert str(loose.route) == name
    assert len(loose.history["loss"]) <= 16
    Y, coef = np.eye(y.max() + 1)[y], loose.coef.T.astype(float)
    value = reference.mean_loss(X, Y, [coef], [loose.intercept]) + (coef**2).sum() / 6 / len(y)
    assert close.gap <= 1e-10
    assert -1e-9 <= value / close.value - 1 <= loose.gap <= 1e-5


def fall_by_lbfgs(model, X, y):
    """The share by which scikit-learn lowers the objective, starting from the model."""
    X, Y = X.astype(float), np.eye(y.max() + 1)[y]
    peer = LogisticRegression(C=model.C, fit_intercept=model.fit_intercept, warm_start=True)
    peer.coef_, peer.intercept_ = model.coef_.astype(float), model.intercept_.astype(float)

    def value():
        penalty = (peer.coef_**2).sum() / 2 / model.C / len(y)
        return reference.mean_loss(X, Y, [peer.coef_.T], [peer.intercept_]) + penalty

    before = value()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        peer.set_params(tol=1e-12, max_iter=20).fit(X, y)
    return before / value() - 1


@pytest.mark.parametrize("weight", [1e-307, 5e-324])
def test_a_subnormal_weight_is_as_good_as_none(weight):
    X, y = reference.blobs(200, 5, 3)
    model = fs.SoftmaxRegression().fit(X, y, np.r_[weight, np.ones(199)])
    np.testing.assert_allclose(model.coef_, fs.SoftmaxRegression().fit(X[1:], y[1:]).coef_, 1e-3)


@pytest.mark.parametrize("intercept", [True, False])
def test_an_outlier_among_many_classes_does_not_stop_the_fit(intercept):
    rng = np.random.default_rng(0)
    y = np.arange(1800) % 120
    X = rng.normal(size=(12, 24))[y // 10] + rng.normal(size=(120, 24))[y]
    X += rng.normal(size=X.shape)
    X[5] *= 300
    model = fs.SoftmaxRegression(C=100, fit_intercept=intercept).fit(X, y)
    assert fall_by_lbfgs(model, X, y) <= model.gap_ <= 1e-5
    assert model.n_iter_[0] <= 100


def test_families_of_classes_that_never_rival_each_other_are_proved_at_once():
    rng = np.random.default_rng(0)
    y = np.arange(3000) % 600
    X = rng.normal(size=(30, 32))[y // 20] + rng.normal(size=(3000, 32))
    X = (X / np.linalg.norm(X, axis=1, keepdims=True)).astype("f")
    model = fs.SoftmaxRegression(C=10).fit(X, y)
    assert 0 < fall_by_lbfgs(model, X, y) <= model.gap_ <= 1e-5
    assert model.n_iter_[0] <= 8


@pytest.mark.usefixtures("_no_dense_method")
def test_separable_groups_of_classes_under_a_weak_penalty_take_few_products(monkeypatch):
    rng, iterations = np.random.default_rng(0), []
    y = np.arange(6000) % 8
    X = (4 * rng.normal(size=(2, 60))[y // 4] + 0.3 * rng.normal(size=(8, 60))[y]) / 4
    X += rng.normal(size=X.shape)
    solve = sampled.conjugate_gradients

    def counted(*arguments):
        iterations.append((found := solve(*arguments)).iterations)
        return found

    monkeypatch.setattr(sampled, "conjugate_gradients", counted)
    assert fs.SoftmaxRegression(C=1e4).fit(X, y).gap_ <= 1e-5
    with_clusters = sum(iterations)
    monkeypatch.setattr(blocks, "MOST_CLASSES", 0)
    fs.SoftmaxRegression(C=1e4).fit(X, y)
    assert with_clusters < 0.75 * (sum(iterations) - with_clusters)


@pytest.mark.usefixtures("_no_dense_method")
@pytest.mark.parametrize("tol", [1e-3, 1e-5])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_many_loud_columns_are_proved_by_a_sampled_step(monkeypatch, dtype, tol):
    monkeypatch.setattr(proof, "_CHEAP_CYCLES", 0)
    found, by_a_step = [], proof.SampleProver._by_a_step
    monkeypatch.setattr(
        proof.SampleProver, "_by_a_step", lambda *a: found.append(by_a_step(*a)) or found[-1]
    )
    X, y = reference.blobs(9000, 25, 6)
    X = (100 * (X + X[:, :1] + 2)).astype(dtype)
    model = fs.SoftmaxRegression(tol=tol).fit(X, y)
    assert found[-1].gap < np.inf
    assert optimum.Problem(X, y).gap(model) <= model.gap_ <= tol


def test_tall_data_is_fitted_on_a_sample_first():
    X, y = reference.blobs(120_000, 12, 3)
    X[:, 0] = (np.arange(len(y)) % 900 == 0) & (y > 0)
    model = fs.SoftmaxRegression().fit(X, y)
    assert optimum.Problem(X, y).gap(model) <= model.gap_ <= 1e-5


@pytest.mark.parametrize("code", [999_999, 2**31 - 1])
@pytest.mark.parametrize("l1_ratio", [0, 1])
def test_a_warm_start_that_meets_an_outlier_ends_where_a_cold_fit_does(code, l1_ratio):
    X, y = load_iris(return_X_y=True)
    model = fs.SoftmaxRegression(warm_start=True, l1_ratio=l1_ratio).fit(X, y)
    X[10, 3] = code
    cold = fs.SoftmaxRegression(l1_ratio=l1_ratio).fit(X, y).history_["loss"][-1]
    assert model.fit(X, y).history_["loss"][-1] == pytest.approx(cold, rel=1e-5)


@pytest.mark.usefixtures("_no_dense_method")
@pytest.mark.parametrize("settings", [{}, {"loss": "mse"}])
def test_a_breakdown_is_never_taken_for_convergence(monkeypatch, settings):
    def broken(product, precondition, gradient, shape, *_):
        return Solution(np.zeros(shape), 0.0, 1, Ending.BREAKDOWN)

    monkeypatch.setattr(sampled, "conjugate_gradients", broken)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        assert not fs.SoftmaxRegression(**settings).fit(*reference.blobs(500, 30, 4)).converged_


def test_mse_has_no_proof():
    model = fs.SoftmaxRegression(loss="mse").fit(*reference.blobs())
    assert model.converged_
    assert model.gap_ == np.inf


@pytest.mark.usefixtures("_no_dense_method")
@pytest.mark.parametrize("sample_bytes", [1 << 30, 1 << 16])
def test_a_large_problem_without_a_penalty_ends_on_an_exact_step(monkeypatch, sample_bytes):
    monkeypatch.setattr(proof, "MOST_UNKNOWNS", 0)
    monkeypatch.setattr(columns, "_MOST_SAMPLE_BYTES", sample_bytes)
    X, y = reference.blobs(5000, 10, 3)
    X = np.c_[X, X[:, 0] - X[:, 1]]
    model = fs.SoftmaxRegression(C=np.inf).fit(X, y)
    assert model.converged_
    assert model.gap_ == np.inf
    assert abs(model.coef_).max() < 10
    assert optimum.Problem(X, y, np.inf).gap(model) <= 1e-5
    with pytest.warns(ConvergenceWarning, match="no proof.*too many features have no penalty"):
        fs.SoftmaxRegression(penalty_factor=[0] * 10 + [1]).fit(X, y)


@pytest.mark.usefixtures("_no_dense_method")
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_timestamps_among_many_features_cost_few_iterations(monkeypatch, form):
    monkeypatch.setattr(statistics, "_LARGEST_ALLOWANCE", 1 << 16)  # no Cholesky block fits
    rng, y = np.random.default_rng(0), np.arange(600) % 3
    counts = rng.poisson(rng.lognormal(size=(3, 700))[y] * 4 / np.arange(1, 701)).astype(float)
    opened = np.round(1.7e9 + 3e7 * rng.random(600))
    extra = np.c_[opened, opened + np.round(rng.exponential(60 * (1 + y))), rng.lognormal(y, 3)]
    plain, loud = (fs.SoftmaxRegression().fit(form(X), y) for X in (counts, np.c_[counts, extra]))
    assert loud.history_["loss"][-1] < plain.history_["loss"][-1]
    assert loud.n_iter_ <= 3 * plain.n_iter_


@pytest.mark.filterwarnings("ignore:.*separat")
def test_levels_that_lack_some_classes_are_proved_with_modest_weights():
    for seed in range(100):
        rng = np.random.default_rng(seed)
        level = rng.choice(4, 60, p=[0.6, 0.3, 0.05, 0.05])
        X = np.c_[rng.normal(size=60).round(), np.eye(4)[level, 1:]]
        y = (X @ rng.normal(size=(4, 4)) * 2 + rng.gumbel(size=(60, 4))).argmax(1)
        model = fs.SoftmaxRegression(C=[np.inf, 1e42][seed % 2]).fit(X, y)
        assert model.gap_ <= 1e-5
        assert abs(model.coef_).max() < 1000
