"""L1, elastic-net and grouped fits: their gap, and the conditions that hold at an optimum."""

import numpy as np
import optimum
import pytest
import reference
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.datasets import load_breast_cancer, load_wine

import fastsoftmax as fs
from fastsoftmax._kernels.proximal.matrix import hessian_matrix
from fastsoftmax._kernels.proximal.probabilities import chi_squared
from fastsoftmax._kernels.proximal.products import Products
from fastsoftmax._kernels.proximal.store import copy_columns
from fastsoftmax.data.dataset import ArrayDataset
from fastsoftmax.data.labels import checked_labels
from fastsoftmax.penalties import ElasticNet, PenaltyShape
from fastsoftmax.solvers.newton import problem
from fastsoftmax.solvers.newton.proximal import proof, working_set
from fastsoftmax.solvers.newton.proximal.exact import step_from_matrix
from fastsoftmax.solvers.newton.proximal.method import ProximalNewton
from fastsoftmax.solvers.newton.route import Route

# The method, the coordinates, and whether a matrix takes the place of iterations.
ROUTES = {
    "dense": ("dense", "columns", True),
    "iterations": ("proximal", "working set", False),
    "matrix": ("proximal", "working set", True),
    "sampled iterations": ("proximal", "columns", False),
    "sampled matrix": ("proximal", "columns", True),
}


def take_route(monkeypatch, name):
    method, basis, has_matrix = ROUTES[name]
    only = Route(method, basis, np.dtype(float))
    monkeypatch.setattr(problem, "choose_routes", lambda *_: [only])
    monkeypatch.setattr(ProximalNewton, "_pays", lambda *_: has_matrix)
    monkeypatch.setattr(working_set, "_FEWEST_ENTRANTS", 5)
    if name == "iterations":
        monkeypatch.setattr(proof, "_FEWEST_REPAIRED", 0)
        monkeypatch.setattr(proof, "_WORTH_REPAIRING", 1)


def sizes(coef, grouped):
    return np.linalg.norm(coef, axis=1, keepdims=True) if grouped else abs(coef)


def assert_stationary(coef, slope, l1, grouped, atol):
    """`slope` is the smooth part's, and both have a row for each feature."""
    lengths = sizes(coef, grouped)
    residual = slope + l1 * coef / np.where(lengths, lengths, 1)
    assert (sizes(residual, grouped) <= l1 * (lengths == 0) + atol).all()


class ProximalGradient:
    """The accelerated proximal gradient method, with restarts, from zero."""

    def __init__(self, X, y, C, l1_ratio, grouped):
        self.X, self.Y, self.grouped = X, np.eye(y.max() + 1)[y], grouped
        self.l1, self.l2 = np.array([l1_ratio, 1 - l1_ratio]) / (C * len(y))

    def value(self, coef, intercept):
        penalty = self.l1 * sizes(coef, self.grouped).sum() + self.l2 / 2 * (coef**2).sum()
        return reference.mean_loss(self.X, self.Y, [coef], [intercept]) + penalty

    def minimum(self):
        Z = np.c_[self.X, np.ones(len(self.X))]
        rate = 1 / (np.linalg.norm(Z, 2) ** 2 / (2 * len(Z)) + self.l2)
        point = ahead = np.zeros((Z.shape[1], self.Y.shape[1]))
        run = 0
        while True:
            new = ahead - rate * Z.T @ (softmax(Z @ ahead, 1) - self.Y) / len(Z)
            new[:-1] -= rate * self.l2 * ahead[:-1]
            new[:-1] *= 1 - rate * self.l1 / sizes(new[:-1], self.grouped).clip(rate * self.l1)
            if abs(new - ahead).max() < 1e-10:
                return new[:-1], new[-1]
            run = 0 if np.vdot(ahead - new, new - point) > 0 else run + 1
            point, ahead = new, new + run / (run + 3) * (new - point)


@given(
    seed=st.integers(0, 10**6),
    C=st.sampled_from([0.03, 1, 30]),
    l1_ratio=st.sampled_from([1, 0.5, 0.05]),
    dtype=st.sampled_from([np.float32, np.float64]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_default_fit_reaches_the_optimum_of_awkward_tables(seed, C, l1_ratio, dtype, flags):
    intercept, weighted, sparse = flags
    X, y = optimum.awkward_table(seed, 600, 12)
    X = sp.csr_array(X.astype(dtype)) if sparse else X.astype(dtype)
    weights = np.random.default_rng(seed).exponential(size=len(y)) if weighted else None
    model = fs.SoftmaxRegression(C=C, l1_ratio=l1_ratio, fit_intercept=intercept).fit(X, y, weights)
    assert optimum.Problem(X, y, C, l1_ratio, weights, intercept).gap(model) <= 1e-5


def one_hot_table():
    X, y = reference.blobs(3000, 4, 4)
    groups = (np.random.default_rng(0).zipf(1.4, 3000) + y) % 12
    return np.c_[X * 300 + 2000, np.eye(12)[groups]], y


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(
    "table", [load_breast_cancer(return_X_y=True), load_wine(return_X_y=True), one_hot_table()]
)
def test_unscaled_tables(table, l1_ratio):
    model = fs.SoftmaxRegression(l1_ratio=l1_ratio).fit(*table)
    assert optimum.Problem(*table, 1, l1_ratio).gap(model) <= 1e-5


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize(
    ("route", "form", "l1_ratio", "loss"),
    [
        ("dense", "dense", 1, "cross_entropy"),
        ("dense", "soft", 0.3, "cross_entropy"),
        ("iterations", "dense", 1, "cross_entropy"),
        ("iterations", "sparse", 0.3, "cross_entropy"),
        ("matrix", "soft", 1, "cross_entropy"),
        ("sampled iterations", "soft", 0.3, "mse"),
        ("sampled iterations", "sparse", 1, "cross_entropy"),
        ("sampled matrix", "sparse", 1, "mse"),
    ],
)
def test_optimality_conditions(isa, monkeypatch, route, form, l1_ratio, loss, grouped):
    take_route(monkeypatch, route)
    X, y = reference.blobs(100, 60, 4, density=np.linspace(0.05, 1, 60))
    Y = np.eye(4)[y] * 0.92 + 0.02 if form == "soft" else np.eye(4)[y]
    model = fs.SoftmaxRegression(C=0.4, l1_ratio=l1_ratio, loss=loss, grouped=grouped, tol=1e-10)
    model.fit(sp.csr_array(X) if form == "sparse" else X, Y if form == "soft" else y)
    coef = model.coef_.T
    slope, of_intercept = reference.gradients(X, Y, [coef], [model.intercept_], loss)
    assert 0.05 < (coef == 0).mean() < 0.98
    assert_stationary(coef, slope * 0.4 * 100 + (1 - l1_ratio) * coef, l1_ratio, grouped, 1e-3)
    assert abs(of_intercept).max() < 1e-5


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(("l1_ratio", "grouped"), [(1, False), (1, True), (0.5, True)])
def test_every_gap_bounds_the_distance_to_a_plain_method(monkeypatch, route, l1_ratio, grouped):
    take_route(monkeypatch, route)
    X, y = reference.blobs(50, 70, 3)
    plain = ProximalGradient(X, y, 0.3, l1_ratio, grouped)
    best = plain.minimum()
    for tol in (0.3, 1e-2, 1e-5, 1e-9):
        model = fs.SoftmaxRegression(C=0.3, l1_ratio=l1_ratio, grouped=grouped, tol=tol).fit(X, y)
        gap = plain.value(model.coef_.T, model.intercept_) / plain.value(*best) - 1
        assert -1e-12 < gap <= model.gap_ <= tol
    assert ((model.coef_.T == 0) == (best[0] == 0)).all()


@pytest.mark.parametrize("route", ["dense", "iterations", "matrix", "sampled iterations"])
@pytest.mark.parametrize("grouped", [False, True])
def test_a_path_with_weights_offsets_factors_and_standardisation(monkeypatch, route, grouped):
    take_route(monkeypatch, route)
    rng = np.random.default_rng(0)
    X, y = reference.blobs(60, 80, 3)
    X, offset = (X + 2) * rng.lognormal(0, 2, 80), rng.normal(size=(60, 3))
    weights, factors = rng.exponential(size=60) * (np.arange(60) > 2), rng.uniform(0.5, 2, 80)
    factors[:2] = 0
    settings = {"l1_ratio": 1, "grouped": grouped, "standardize": True, "penalty_factor": factors}
    settings |= {"sample_weight": weights, "offset": offset, "tol": 1e-9}
    first = fs.regularization_path(X, y, 1, **settings).Cs[0]
    path = fs.regularization_path(X, y, first * np.geomspace(1 / 1.001, 10, 12), **settings)
    deviations = np.sqrt(np.cov(X.T, aweights=weights, ddof=0).diagonal())[:, None]
    for C, coef, intercept in zip(*path[:3], strict=True):
        residuals = softmax(X @ coef.T + intercept + offset, 1) - np.eye(3)[y]
        slope = C * (X.T * weights) @ residuals / deviations
        assert_stationary(coef.T, slope, factors[:, None], grouped, 1e-3)
    assert not path.coefs[0][:, 2:].any()
    assert fs.regularization_path(X, y, [first * 1.01], **settings).coefs[0][:, 2:].any()


@pytest.mark.parametrize("route", ["dense", "sampled matrix"])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_difference_of_two_timestamps_is_found(monkeypatch, route, grouped):
    take_route(monkeypatch, route)
    rng = np.random.default_rng(0)
    y = np.arange(300) % 3
    start, wait = rng.integers(10**10, size=300) + 1.7e12, rng.poisson(300 + 20 * y)
    model = fs.SoftmaxRegression(l1_ratio=1, grouped=grouped).fit(np.c_[start, start + wait], y)
    free = optimum.Problem(np.c_[start, wait], y, np.inf)
    least = free.optimum()
    # The penalty on so small a coefficient costs far less than the wait gains.
    assert least < model.history_["loss"][-1] < least + 0.01 < np.log(3) - 0.1
    assert model.converged_


@given(seed=st.integers(0, 999), width=st.integers(1, 3), rows=st.integers(2, 40))
def test_an_exact_step_is_stationary_even_where_the_matrix_is_singular(seed, width, rows):
    rng = np.random.default_rng(seed)
    A = rng.normal(size=(rows, 8 * width))
    start = rng.normal(size=(8, width)) * (rng.random((8, 1)) < 0.5)
    gradient = (A.T @ rng.normal(size=rows)).reshape(8, width)
    l1 = rng.uniform(0.1, 5, 8) * (np.arange(8) > 0)
    step = step_from_matrix(A.T @ A, start, gradient, l1).step
    slope = gradient + (A.T @ A @ step.ravel()).reshape(8, width)
    assert_stationary(start + step, slope, l1[:, None], True, 1e-5)


@pytest.mark.parametrize("form", [np.asarray, np.asfortranarray, sp.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_products_with_copied_columns(isa, form, dtype):
    rng = np.random.default_rng(0)
    X = reference.blobs(1500, 150, density=np.geomspace(0.01, 1, 150))[0]
    index, features = rng.permutation(1500)[:1100], np.flatnonzero(rng.random(150) < 0.9)
    shift, scale = rng.normal(size=150) * (rng.random(150) < 0.1), rng.lognormal(size=150)
    store = copy_columns(form(X), index, features, shift, scale, 2).astype(np.dtype(dtype))
    Z = np.c_[((X - shift) * scale)[index][:, features], np.ones(1100)]
    assert_allclose(store.take(np.arange(Z.shape[1])), Z.T, atol=1e-5)
    inputs, residuals = rng.integers(Z.shape[1], size=300), rng.normal(size=(3, 1100))
    for classes in (None, inputs % 3):
        kept = np.ones((300, 3), bool) if classes is None else np.eye(3, dtype=bool)[classes]
        coef, scores = rng.normal(size=(300, 3)) * kept, np.empty((3, 1100))
        products = Products(store, inputs, classes, 3, 2)
        products.scores(coef[kept], scores)
        assert_allclose(scores.T, Z[:, inputs] @ coef, atol=1e-3)
        gradient = products.gradient(residuals.astype(dtype))
        assert_allclose(gradient.ravel(), (residuals @ Z[:, inputs]).T[kept], atol=1e-2)


@pytest.mark.parametrize("classes", [2, 3])
def test_chi_squared_distance(isa, classes):
    rng = np.random.default_rng(0)
    scores, shares = rng.normal(size=(classes, 30_000)), rng.exponential(size=30_000)
    p, q = softmax(scores, 0), rng.dirichlet(np.ones(classes), 30_000).T.copy()
    residuals = (shares * (q - p))[classes == 2 :]
    found = chi_squared(p, residuals, shares, 2)
    assert found == pytest.approx((shares * (q - p) ** 2 / p).sum(), rel=1e-12)


def test_a_strong_penalty_leaves_only_the_class_shares():
    X, y = reference.blobs(100, 5, 3)
    model = fs.SoftmaxRegression(C=1e-3, l1_ratio=1).fit(X, y)
    assert not model.coef_.any()
    assert_allclose(model.predict_proba(X[:1])[0], np.bincount(y) / 100)


@given(seed=st.integers(0, 999), classes=st.integers(2, 7), l2=st.sampled_from([0, 0.1, 10]))
def test_best_shift_is_no_worse_than_any_on_a_grid(seed, classes, l2):
    row = np.random.default_rng(seed).normal(size=classes).round(1)
    best = ElasticNet(np.full(1, float(l2)), np.ones(1), 1).best_shifts(row[None], [0])[0]
    moved = row - np.r_[best, np.linspace(-4, 4, 801)][:, None]
    penalties = (abs(moved) + l2 / 2 * moved**2).sum(1)
    assert penalties[0] <= penalties.min() + 1e-12


@pytest.mark.parametrize("intercept", [True, False])
def test_a_penalty_that_keeps_every_feature_of_wide_data_out(intercept):
    X, y = reference.blobs(60, 1500, 3)
    model = fs.SoftmaxRegression(C=1e-4, l1_ratio=1, fit_intercept=intercept).fit(X, y)
    assert model.converged_
    assert not model.coef_.any()


@pytest.mark.parametrize("classes", [2, 3, 30])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_matrix_among_chosen_coefficients(isa, classes, dtype):
    rng = np.random.default_rng(classes)
    X = reference.blobs(1000, 40, density=np.geomspace(0.01, 1, 40))[0]
    store = copy_columns(X, None, np.arange(40), None, np.ones(40), 2)
    inputs, own = rng.integers(40, size=90), rng.integers(classes == 2, classes, size=90)
    p, a = softmax(rng.normal(size=(classes, 1000)), 0), rng.random((classes, 1000))
    shares = rng.exponential(size=1000)
    centring = np.eye(classes)[own] - p.T[:, own, None]
    rooted = X[:, inputs, None] * centring * np.sqrt(a * shares).T[:, None]
    expected = np.einsum("ijk,ilk->jl", rooted, rooted, optimize=True)
    found = hessian_matrix(store, inputs, own, p, a, shares, np.dtype(dtype), 2)
    assert_allclose(found, expected, atol=30 * np.finfo(dtype).eps * expected.max())


@given(seed=st.integers(0, 999), classes=st.sampled_from([2, 3]), grouped=st.booleans())
def test_the_screen_misses_no_feature_as_the_residuals_drift(seed, classes, grouped):
    rng = np.random.default_rng(seed)
    X, y = reference.blobs(30, 1200, classes, density=np.linspace(0.05, 1, 1200))
    data = ArrayDataset(X, checked_labels(y, 30, rng.exponential(size=30)))
    shape = PenaltyShape(1, grouped, rng.uniform(0.5, 2, 1200))
    space = problem.Problem(data, shape, True, "cross_entropy", 1, 1e-5, 1).setup.space
    outside = np.flatnonzero(space.is_outside)
    columns, residuals = space.rows.store.take(outside), rng.normal(size=(space.shape[1], 30))
    for drift in (0, 0.01, 0.1, 0.01, 1, 0.03):
        residuals = rng.uniform(0.8, 1.1) * residuals + drift * rng.normal(size=residuals.shape)
        space.screen.move_to(residuals, grouped)
        pulls = sizes(columns @ residuals.T, grouped).max(axis=1) / space.whole.l1[outside]
        level, found = np.quantile(pulls, 0.98), np.zeros(1201, bool)
        found[space.screen.above(level)] = True
        assert found[outside][pulls > level].all()
        assert not found[outside][pulls < 0.999 * level].any()


@pytest.mark.parametrize(("classes", "l1_ratio"), [(2, 1), (3, 0.5), (4, 1)])
@pytest.mark.parametrize("form", [np.asarray, sp.csr_array])
def test_a_long_path_is_smooth_and_agrees_with_single_fits(form, classes, l1_ratio):
    X, y = reference.blobs(800, 25, classes, density=np.linspace(0.05, 1, 25))
    first = fs.regularization_path(X, y, 1, l1_ratio=l1_ratio).Cs[0]
    Cs = first * np.geomspace(1, 100, 80)
    path = fs.regularization_path(form(X), y, Cs, l1_ratio=l1_ratio)
    for i in range(5, 80, 12):
        alone = fs.SoftmaxRegression(C=Cs[i], l1_ratio=l1_ratio, tol=1e-9).fit(X, y)
        assert -1e-9 < path.objectives[i] / alone.history_["loss"][-1] - 1 <= path.gaps[i] <= 1e-5
    bends, strides = (abs(np.diff(path.coefs, order, axis=0)).sum() for order in (2, 1))
    assert bends < 0.15 * strides
    assert path.n_iters.mean() < 2


@pytest.mark.parametrize(
    ("classes", "fits", "basis"),
    [(4, 1, "columns"), (4, 100, "working set"), (2, 1, "working set")],
)
def test_a_single_fit_of_tall_data_takes_its_hessian_from_a_sample(classes, fits, basis):
    X, y = reference.blobs(60_000, 30, classes)
    data = ArrayDataset(X, checked_labels(y, len(y)))
    tall = problem.Problem(data, PenaltyShape(1), True, "cross_entropy", 0.01, 1e-5, None, fits)
    fit = tall.solve(0.01, 200, lambda *_, **__: None)
    assert fit.route.basis == basis
    plain = optimum.Problem(X, y, 0.01, 1)
    slope = plain.derivatives(plain.point_of(fit.coef, fit.intercept))[0]
    slope = slope.reshape(len(fit.coef), -1)[:, :-1] * plain.unit
    assert_stationary(fit.coef.T, slope.T, plain.l1, False, 0.01 * plain.l1)
