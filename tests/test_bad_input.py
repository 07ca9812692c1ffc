"""Every estimator names what is wrong, and loses nothing over it."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import reference
import scipy.sparse as sp
from estimators import each_estimator, has_softmax, takes_sparse, takes_weights
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import fastsoftmax as fs

X, y = reference.blobs(60, 5, 3)
WORDS = np.array(["ant", "bee", "cat"], object)[y]


def spoiled(array, place, value, dtype=None):
    array = np.array(array, dtype)
    array[place] = value
    return array


def assert_refused(model, message, *arguments):
    before = model.fit(X[:, :3], y % 2).decision_function(X[:, :3])
    with pytest.raises(ValueError, match=message):
        model.fit(*arguments)
    assert_array_equal(model.decision_function(X[:, :3]), before)


@each_estimator()
@pytest.mark.parametrize("form", [np.float64, np.float32, np.float16, pd.DataFrame, sp.csr_array])
@pytest.mark.parametrize(
    ("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")]
)
def test_values_that_are_not_finite(model, form, value, word):
    if form is sp.csr_array and not takes_sparse(model):
        pytest.skip("takes dense rows only")
    bad = form(spoiled(X, ([17, 40], [2, 0]), value))
    message = f"X contains {word} in row 17, column 2"
    assert_refused(model, message, bad, y)
    model.fit(X, y)
    for method in ("predict", "predict_proba", "predict_log_proba", "decision_function"):
        if hasattr(model, method):
            with pytest.raises(ValueError, match=message):
                getattr(model, method)(bad)


@each_estimator()
def test_a_missing_value_in_a_table_to_predict_is_named_by_its_column(model):
    table = pd.DataFrame(X).add_prefix("x")
    model.fit(table, y)
    table.iloc[5, 1] = np.nan
    with pytest.raises(ValueError, match=r"NaN in row 5, column 'x1'.*Preparation"):
        model.predict(table)


def masked(array, place):
    return np.ma.array(array, mask=spoiled(np.zeros(array.shape), place, 1))


@each_estimator()
def test_masked_values(model):
    message = "X contains a masked value in row 17, column 2"
    assert_refused(model, message, masked(X, ([17, 40], [2, 0])), y)
    expected = model.fit(X, y).decision_function(X)
    with pytest.raises(ValueError, match=message):
        model.predict(masked(X, (17, 2)))
    whole = masked(X, [])
    assert_array_equal(model.fit(whole, masked(y, [])).decision_function(whole), expected)


@each_estimator()
def test_masked_values_in_score(model):
    model.fit(X, y)
    with pytest.raises(ValueError, match="y contains a masked value in row 7"):
        model.score(X, masked(y, 7))
    with pytest.raises(ValueError, match="sample_weight contains a masked value in row 7"):
        model.score(X, y, masked(np.ones(60), 7))


@pytest.mark.parametrize("function", [fs.softmax, fs.log_softmax, fs.logsumexp, fs.one_hot])
def test_masked_values_in_functions(function):
    with pytest.raises(ValueError, match="masked value in row 7"):
        function(masked(y.astype(float), 7))
    assert_array_equal(function(masked(y, [])), function(y))


@pytest.mark.parametrize("name", ["X", "y", "sample_weight"])
@pytest.mark.parametrize("others_are_lazy", [False, True])
def test_masked_values_with_dask(name, others_are_lazy):
    given = {"X": X, "y": y, "sample_weight": np.ones(60)}
    given[name] = masked(given[name], 37)
    for key in given if others_are_lazy else ["X"]:
        given[key] = da.from_array(given[key], chunks={0: 30 if key == "X" else 20})
    with pytest.raises(ValueError, match=f"{name} contains a masked value in row 37"):
        fs.SoftmaxRegression().fit(**given)


BAD_DATA = {
    "no rows": (X[:0], y[:0], "X has no rows"),
    "no columns": (X[:, :0], y, "0 feature"),
    "a vector": (X[:, 0], y, "2D array"),
    "images": (X[:, :, None], y, "dim 3"),
    "text": (spoiled(X, (3, 1), "red", object), y, "red"),
    "complex": (X + 1j, y, "Complex"),
    "None": (spoiled(X, (3, 1), None, object).tolist(), y, "X contains NaN in row 3, column 1"),
    "pandas NA": (pd.DataFrame(spoiled(X, (3, 1), np.nan), dtype="Float64"), y, "NaN in row 3"),
    "short y": (X, y[1:], "X and y .* 60 and 59"),
    "no y": (X, None, "y is None"),
    "one class": (X, 0 * y, "y has only one class"),
    "NaN label": (X, spoiled(y, 7, np.nan, float), "y contains NaN in row 7"),
    "infinite label": (X, spoiled(y, 7, np.inf, float), "y contains infinity in row 7"),
    "None label": (X, spoiled(WORDS, 7, None), "y contains a missing value .* row 7"),
    "NaN among words": (X, spoiled(WORDS, 7, np.nan).tolist(), "y contains a missing .* row 7"),
    "pandas NA label": (X, pd.Series(spoiled(WORDS, 7, None), dtype="string"), "y .* row 7"),
    "polars null label": (X, pl.Series(spoiled(WORDS, 7, None).tolist()), "y .* row 7"),
    "masked label": (X, masked(WORDS, 7), "y contains a masked value in row 7"),
    "masked probability": (X, masked(np.eye(3)[y], (7, 1)), "y contains a masked value in row 7"),
    "continuous": (X, spoiled(y, 7, 0.5, float), "y is 0.5 in row 7"),
    "multilabel": (X, spoiled(np.eye(3)[y], 7, 1), "y has 3 columns"),
}


@each_estimator()
@pytest.mark.parametrize("case", BAD_DATA)
def test_bad_data(model, case):
    *arguments, message = BAD_DATA[case]
    assert_refused(model, message, *arguments)


@each_estimator(takes_weights)
@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (spoiled(np.ones(60), 7, np.nan), "sample_weight contains NaN in row 7"),
        (spoiled(np.ones(60), 7, np.inf), "sample_weight contains infinity in row 7"),
        (spoiled(np.ones(60), 7, -1), "sample_weight is negative in row 7"),
        (masked(np.ones(60), 7), "sample_weight contains a masked value in row 7"),
        (np.zeros(60), "sample_weight is zero"),
        (np.ones(59), "X and sample_weight"),
        (np.ones((60, 2)), "sample_weight must have one value for each row"),
    ],
)
def test_bad_weights(model, weights, message):
    assert_refused(model, message, X, y, weights)


@each_estimator(takes_weights)
def test_nan_is_found_in_a_row_without_weight(model):
    weights = spoiled(np.ones(60), 7, 0)
    assert_refused(model, "X contains NaN in row 7", spoiled(X, 7, np.nan), y, weights)


@each_estimator(takes_weights)
@pytest.mark.parametrize("value", ["even", {7: 1}, {0: -1}, {0: 0, 1: 0, 2: 0}, [1, 2, 3]])
def test_bad_class_weight(model, value):
    with pytest.raises(ValueError, match="class_weight"):
        model.set_params(class_weight=value).fit(X, y)


@each_estimator()
@pytest.mark.parametrize("value", [0, -2, 1.5, "all"])
def test_bad_thread_count(model, value):
    with pytest.raises(ValueError, match="n_threads"):
        model.set_params(n_threads=value).fit(X, y)


@each_estimator()
def test_a_failed_first_fit_leaves_no_model(model):
    with pytest.raises(ValueError, match="NaN"):
        model.fit(spoiled(X, 59, np.nan), y)
    with pytest.raises(NotFittedError):
        model.predict(X)


DAMAGE = {
    "index past the shape": ("indices", lambda a: spoiled(a, 9, 10**6)),
    "negative index": ("indices", lambda a: spoiled(a, 9, -1)),
    "index that wraps": ("indices", lambda a: spoiled(a, 9, 2**32, np.int64)),
    "float indices": ("indices", lambda a: a.astype(float)),
    "few indices": ("indices", lambda a: a[:-1]),
    "few values": ("data", lambda a: a[:-1]),
    "falling indptr": ("indptr", lambda a: spoiled(a, 2, 0)),
    "indptr past the data": ("indptr", lambda a: spoiled(a, -1, 10**6)),
    "negative indptr": ("indptr", lambda a: spoiled(a, 0, -5)),
    "short indptr": ("indptr", lambda a: a[:-1]),
}


@each_estimator(takes_sparse)
@pytest.mark.parametrize("form", [sp.csr_array, sp.csc_matrix])
def test_malformed_sparse_matrices(model, form):
    model.fit(X, y)
    for name, damage in DAMAGE.values():
        bad = form(X)
        setattr(bad, name, damage(getattr(bad, name)))
        with pytest.raises(ValueError, match="malformed sparse"):
            model.fit(bad, y)
        with pytest.raises(ValueError, match="malformed sparse"):
            model.predict(bad)


@each_estimator(takes_sparse)
def test_coordinates_outside_the_shape(model):
    bad = sp.coo_array(X)
    bad.row[9] = 10**6
    assert_refused(model, "exceeds", bad, y)


def replace(model, name, change):
    """Changes `coef_` or `intercept_`, or the first layer's in a network."""
    if hasattr(model, "coefs_"):
        layers = getattr(model, f"{name}s_")
        layers[0] = change(layers[0])
    else:
        setattr(model, f"{name}_", change(getattr(model, f"{name}_")))


@each_estimator(has_softmax)
@pytest.mark.parametrize("form", [np.array, sp.csr_array])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("coef", lambda a: a[:-1]),
        ("coef", lambda a: a[:, :-1]),
        ("coef", lambda a: a[:0]),
        ("coef", lambda a: np.vstack([a, a])),
        ("coef", np.transpose),
        ("coef", np.ravel),
        ("coef", lambda a: a[None]),
        ("coef", lambda a: a * np.nan),
        ("coef", lambda a: a * 1j),
        ("coef", lambda a: None),
        ("intercept", lambda a: a[:-1]),
        ("intercept", lambda a: np.c_[a, a]),
        ("intercept", lambda a: 0.0),
    ],
)
def test_coefficients_replaced_by_wrong_ones(model, form, name, change):
    replace(model.fit(X, y), name, change)
    for rows in (X, np.eye(1, 5)):
        with pytest.raises(ValueError, match=r"coef|intercept"):
            model.predict(form(rows))
    if hasattr(model, "partial_fit"):
        with pytest.raises(ValueError, match=r"coef|intercept"):
            model.partial_fit(form(X), y)


@each_estimator(has_softmax)
@pytest.mark.parametrize(
    "change",
    [
        np.ndarray.tolist,
        np.asfortranarray,
        lambda a: a.astype(">f8"),
        lambda a: a.repeat(2, -1)[..., ::2],
        lambda a: a[::-1].copy()[::-1],
    ],
)
def test_coefficients_replaced_by_equal_ones(model, change):
    expected = model.fit(X, y).predict_proba(X)
    replace(model, "coef", change)
    replace(model, "intercept", change)
    assert_allclose(model.predict_proba(X), expected, atol=1e-12)
    assert_allclose(model.predict_proba(X[:1]), expected[:1], atol=1e-12)


@each_estimator(has_softmax)
def test_scores_that_overflow(model):
    model.fit(X.astype(np.float32), y)
    huge = np.float32(3e38) * np.sign(X, dtype=np.float32)
    assert_array_equal(model.predict(huge), model.predict(huge.astype(float)))
    replace(model, "coef", lambda a: 1e30 * np.abs(a))
    for method in (model.predict, model.predict_proba):
        with pytest.raises(ValueError, match="overflow"):
            method(1e300 * np.sign(X))
