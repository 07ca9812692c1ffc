import _thread
import pickle
import threading
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_digits
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastsoftmax as fs
from fastsoftmax import LocalRegressionClassifier as Local

FORMS = [(0.5, True), (0.0, True), (0.5, False), (0.0, False)]
spanning_allowed = pytest.mark.filterwarnings("ignore:Without a ridge")


def reference(X, y, queries, n_neighbors=12, alpha=0.5, center=True):
    """One least-squares problem at a time, with the ridge as extra equations."""
    X, queries = np.asarray(X, float), np.asarray(queries, float)
    result = []
    for query in queries:
        for label in np.unique(y):
            rows = X[y == label]
            rows = rows[np.argsort(((rows - query) ** 2).sum(1), kind="stable")[:n_neighbors]]
            target = query
            if center:
                rows, target = rows - rows[0], query - rows[0]
                rows, target = rows - rows.mean(0), target - rows.mean(0)
            ridge = alpha * (rows**2).sum() / len(rows)
            design = np.vstack([rows.T, np.sqrt(ridge) * np.eye(len(rows))])
            target = np.concatenate([target, np.zeros(len(rows))])
            weights = np.linalg.lstsq(design, target, rcond=1e-12)[0]
            result.append(np.linalg.norm(design @ weights - target))
    return np.reshape(result, (len(queries), -1))


def problem(rows=300, features=20, classes=3, queries=20, seed=0):
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows + queries, features))
    return X[:rows], random.permutation(np.arange(rows) % classes), X[rows:]


def assert_matches(X, y, queries, rtol=1e-8, atol=0.0, **form):
    found = Local(**form).fit(X, y).residuals(queries)
    assert_allclose(found, reference(X, y, queries, **form), rtol=rtol, atol=atol)


@parametrize_with_checks([Local(), Local(None, alpha=0.1, center=True)])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("alpha", "center"), FORMS)
@pytest.mark.parametrize("n_neighbors", [1, 7, None])
@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-8), ("float32", 2e-5)])
def test_each_form_matches_least_squares(isa, dtype, rtol, n_neighbors, alpha, center):
    X, y, queries = problem(rows=90, features=37, queries=7)
    form = {"n_neighbors": n_neighbors, "alpha": alpha, "center": center}
    assert_matches(X.astype(dtype), y, queries.astype(dtype), rtol, **form)


@spanning_allowed
@given(
    shape=st.tuples(st.integers(5, 400), st.integers(1, 70), st.integers(2, 5), st.integers(1, 20)),
    n_neighbors=st.none() | st.integers(1, 30),
    form=st.sampled_from(FORMS),
    rounded=st.booleans(),
)
def test_any_shape_with_or_without_ties(shape, n_neighbors, form, rounded):
    X, y, queries = problem(*shape)
    if rounded:
        X, queries = X.round(), queries.round()
    alpha, center = form
    assert_matches(X, y, queries, atol=1e-5, n_neighbors=n_neighbors, alpha=alpha, center=center)


@pytest.mark.parametrize("count", [1, 3, 40, 2100])
def test_threads_and_blocks_change_nothing(isa, count):
    X, y, queries = problem(rows=6000, features=9, classes=7, queries=count)
    found = Local(n_threads=3).fit(X, y).residuals(queries)
    assert_allclose(found, Local(n_threads=1).fit(X, y).residuals(queries), rtol=1e-10)
    assert_allclose(found[::-99], reference(X, y, queries[::-99]), rtol=1e-8)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-8), ("uint8", 2e-5)])
def test_mostly_zero_rows_and_many_queries(isa, dtype, rtol):
    X, y, queries = problem(rows=1000, features=70, queries=333)
    X, queries = ((50 * part * (part > 1.3)).astype(dtype) for part in (X, queries))
    X[::50] = queries[0] = 0
    found = Local(n_threads=1).fit(X, y).residuals(queries)
    assert_allclose(found[::4], reference(X, y, queries[::4]), rtol=rtol, atol=1e-6)


def test_whole_classes_are_the_classical_form():
    random = np.random.default_rng(0)
    faces = random.random((8, 3, 200))
    lit = random.random((8, 10, 3)) @ faces + 0.01 * random.normal(size=(8, 10, 200))
    X, queries, y = lit[:, :5].reshape(40, -1), lit[:, 5:].reshape(40, -1), np.arange(40) // 5
    model = Local(None).fit(X, y)
    assert_allclose(-model.decision_function(queries), reference(X, y, queries, None, 0, False))
    assert model.score(queries, y) == 1


def test_default_is_right_in_few_and_many_dimensions():
    spiral = fs.datasets.make_spiral
    assert Local().fit(*spiral(random_state=0)).score(*spiral(1000, random_state=1)) >= 0.98
    X, y = load_digits(return_X_y=True)
    assert Local().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) >= 0.985


@pytest.mark.parametrize("form", [{"n_neighbors": None}, {"alpha": 0, "center": False}])
def test_rows_that_span_everything_draw_a_warning(form):
    X, y = fs.datasets.make_spiral(random_state=0)
    with pytest.warns(UserWarning, match="span all 2 features"):
        model = Local(**form).fit(X, y)
    assert not model.residuals(X + 0.01).any()


@pytest.mark.parametrize(("alpha", "center"), FORMS)
def test_duplicate_rows_and_small_classes(alpha, center):
    X, _, queries = problem(rows=12)
    X = np.repeat(X, [1, 1, 1, 50, 3, 3, 40, 2, 2, 2, 2, 2], axis=0)
    y = np.repeat([0, 1, 2, 3], [1, 2, 50, 56])
    queries = np.vstack([queries, X[::9]])
    assert_matches(X, y, queries, atol=1e-6, alpha=alpha, center=center)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_copies_of_a_query_end_its_search_in_their_class_alone(isa, dtype):
    random = np.random.default_rng(0)
    X, y = random.integers(3, size=(9000, 3)).astype(dtype), np.arange(9000) % 3
    X[y == 1] += random.normal(0, 0.01, (3000, 3))
    X[y == 2, 0] *= random.random(3000) < 0.03  # few copies of most queries
    assert_matches(X, y, np.vstack([X[:30], X[:5] + 0.25]), rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "offset", "rtol"), [("float64", 1e12, 1e-8), ("float32", 1e5, 2e-5)]
)
def test_common_offset(dtype, offset, rtol):
    X, y, queries = problem()
    assert_matches((X + offset).astype(dtype), y, (queries + offset).astype(dtype), rtol)


@pytest.mark.parametrize("n_neighbors", [5, None])
def test_common_offset_in_the_plain_form(n_neighbors):
    X, y, queries = problem(rows=30)
    assert_matches(X + 1e8, y, queries + 1e8, 1e-5, n_neighbors=n_neighbors, alpha=0, center=False)


@pytest.mark.parametrize(("dtype", "rtol"), [("float64", 1e-8), ("float32", 2e-5)])
@pytest.mark.parametrize("gap", [1e2, 1e4, 1e30])
def test_neighbours_are_exact_far_from_the_mean(isa, dtype, rtol, gap):
    X, y, queries = problem(rows=900, features=4)
    X[::2, 0] += gap
    queries[::2, 0] += gap
    assert_matches(X.astype(dtype), y, queries.astype(dtype), rtol)


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 2.0**100), ("float64", 2.0**400)])
def test_units_do_not_matter(dtype, unit):
    X, y, queries = (part.astype(dtype) for part in problem())
    expected = Local().fit(X, y).residuals(queries)
    for factor in unit, 1 / unit:
        found = Local().fit(X * factor, y).residuals(queries * factor)
        assert_allclose(found / factor, expected, rtol=2e-5)


def test_distant_queries():
    X, y, queries = (part.astype("float32") for part in problem())
    model = Local().fit(X, y)
    for far in queries * 1e30, queries.astype(float) * 1e100:
        shares = model.residuals(far) / np.linalg.norm(far.astype(float), axis=1, keepdims=True)
        assert ((shares > 0.2) & (shares <= 1)).all()
    with pytest.raises(ValueError, match="so large in row 1"):
        model.predict(np.full((2, 20), [[1], [1e300]]))


@pytest.mark.parametrize(
    "convert",
    [
        *(np.uint8, np.int64, np.float16, np.asfortranarray, np.ndarray.tolist, pd.DataFrame),
        *(sparse.csr_array, sparse.coo_matrix, lambda X: np.repeat(X, 2, axis=1)[:, ::2]),
    ],
)
def test_input_types(convert):
    X, y = load_digits(return_X_y=True)
    found = Local().fit(convert(X[:400]), y[:400]).residuals(convert(X[400:410]))
    assert_allclose(found, reference(X[:400], y[:400], X[400:410]), rtol=2e-5)


def test_two_classes_with_text_labels():
    X, y, queries = problem(classes=2)
    model = Local().fit(X, np.array(["no", "yes"])[y])
    first, second = reference(X, y, queries).T
    assert_allclose(model.decision_function(queries), first - second, atol=1e-9)
    assert_array_equal(model.predict(queries), np.where(second < first, "yes", "no"))
    assert not hasattr(model, "predict_proba")


@pytest.mark.parametrize("n_neighbors", [5, None])
def test_model_owns_its_rows_and_can_be_stored(tmp_path, n_neighbors):
    X, y, queries = problem(rows=30)
    y.sort()
    model = Local(n_neighbors).fit(X, y)
    expected = model.residuals(queries)
    X[:], y[:] = 0, 0
    fs.save(model, tmp_path / "model.npz")
    for copy in model, fs.load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model)):
        assert_array_equal(copy.residuals(queries), expected)


@pytest.mark.parametrize(
    "bad",
    [
        *({"n_neighbors": value} for value in (0, 2.5, "auto", 1001)),
        *({"alpha": value} for value in (-1, np.nan, "none")),
        *({"center": "yes"}, {"n_threads": 0}),
    ],
    ids=str,
)
def test_bad_parameters_are_named_and_lose_nothing(bad):
    X, y, queries = problem(rows=3100)
    model = Local().fit(X, y)
    expected = model.predict(queries)
    with pytest.raises(ValueError, match=next(iter(bad))):
        model.set_params(**bad).fit(X[:, :5], y)
    assert_array_equal(model.set_params(n_threads=None).predict(queries), expected)


@pytest.mark.parametrize("n_neighbors", [5, None])
def test_bad_data_is_named(n_neighbors):
    X, y, queries = problem(rows=30)
    model = Local(n_neighbors).fit(X, y)
    with pytest.raises(ValueError, match="No row of y has 3"):
        model.fit(X, np.eye(4)[y])
    with pytest.raises(ValueError, match="saves its rows dense"):
        model.fit(sparse.csr_array((30, 10**8)), y)
    X[7, 2] = queries[4, 1] = np.nan
    with pytest.raises(ValueError, match="NaN in row 7, column 2"):
        model.fit(X, y)
    with pytest.raises(ValueError, match="NaN in row 4, column 1"):
        model.predict(queries)


@pytest.mark.parametrize("starts", [[0, 100, 200, 301], [0, 400, 200, 300], [-5, 100, 200, 300]])
def test_damaged_state_is_refused(starts):
    X, y, queries = problem()
    model = Local().fit(X, y)
    model._solver.starts = np.array(starts)
    with pytest.raises(ValueError, match="stored rows do not fit"):
        model.predict(queries)


def test_memory_ignores_queries_times_rows():
    X, y, queries = problem(rows=50_000, features=8, queries=10_000)
    model = Local(n_threads=2).fit(X, y)
    model.predict(queries[:1])
    tracemalloc.start()
    model.predict(queries)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4e6  # all distances would take 2e9


def test_ctrl_c_stops_a_long_prediction():
    X, y, queries = problem(rows=100_000, features=30, queries=1)
    model = Local().fit(X, y)
    expected = model.predict(queries)
    threading.Timer(0.2, _thread.interrupt_main).start()
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt):
        model.predict(np.broadcast_to(queries, (2_000_000, 30)))
    assert time.monotonic() - start < 5  # the whole takes minutes; a busy machine needs the slack
    assert_array_equal(model.predict(queries), expected)


def mostly_zeros(rows, features, classes, dtype):
    X, y, queries = problem(rows, features, classes, queries=40)
    X, queries = (np.where(one > 1.2, one, 0).astype(dtype) for one in (X, queries))
    X[::17], queries[0], queries[1] = 0, 0, X[1]
    return X, y, queries


@pytest.mark.parametrize(("alpha", "center"), [(0.5, True), (0.5, False)])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-7), ("float32", 1e-3)])
def test_sparse_rows_match_least_squares(isa, dtype, tolerance, alpha, center):
    X, y, queries = mostly_zeros(400, 50, 2, dtype)
    model = Local(alpha=alpha, center=center).fit(sparse.csr_array(X), y)
    expected = reference(X, y, queries, alpha=alpha, center=center)
    assert sparse.issparse(model._solver.rows)
    for given_queries in (queries, sparse.csc_array(queries)):
        assert_allclose(model.residuals(given_queries), expected, atol=tolerance)
    assert_allclose(model.residuals(queries[2:3]), expected[2:3], atol=tolerance)


def test_a_saved_model_of_sparse_rows_answers_alike(tmp_path):
    X, y, queries = mostly_zeros(200, 50, 4, "float32")
    model = Local().fit(sparse.csr_array(X), y)
    fs.save(model, tmp_path / "model")
    assert_array_equal(fs.load(tmp_path / "model").residuals(queries), model.residuals(queries))


@given(
    members=st.sampled_from([2, 9, 30, 150]),
    features=st.sampled_from([1, 3, 40, 90]),
    dtype=st.sampled_from(["float32", "float64"]),
    kind=st.sampled_from(["plain", "sparse", "zeros", "ties", "far apart", "offset"]),
    alpha=st.sampled_from([1e-6, 0.1, 0.5, 100]),
)
def test_predict_rules_out_only_classes_that_lose(members, features, dtype, kind, alpha):
    X, y, queries = problem(8 * members, features, 8, queries=150)
    rows = np.vstack([X, queries])
    rows = {
        "sparse": rows * (rows > 1),
        "zeros": rows * (rows > 1),
        "ties": rows.round(),
        "far apart": rows + 1e4 * (np.arange(len(rows)) % 2)[:, None],
        "offset": rows + 1e4,
    }.get(kind, rows).astype(dtype)
    rows = sparse.csr_array(rows) if kind == "sparse" else rows
    model, queries = Local(alpha=alpha).fit(rows[: len(y)], y), rows[len(y) - 10 :]
    exact, bounded = (model._solver.residuals(queries, 1, least) for least in (False, True))
    assert (bounded <= exact).all()
    assert_array_equal(model.predict(queries), exact.argmin(axis=1))


@pytest.mark.parametrize("outlier", 10.0 ** np.arange(8, 17, 2))
def test_an_outlier_in_training_rules_out_no_winner(outlier):
    X, y, queries = problem(150, 20, 10, queries=300)
    X[0, 0] = outlier
    model = Local().fit(X, y)
    assert_array_equal(model.predict(queries), model.residuals(queries).argmin(axis=1))


@pytest.mark.parametrize("members", [10, 40, 200])
def test_predict_solves_for_few_of_many_classes(members):
    X, y, queries = problem(60 * members, 64, 60, queries=50)
    means = np.random.default_rng(1).normal(size=(60, 64))
    solver = Local().fit(X + means[y], y)._solver
    exact, bounded = (solver.residuals(queries + means[:50], 1, least) for least in (False, True))
    assert np.mean(bounded == exact) < 0.3
