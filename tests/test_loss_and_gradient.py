"""loss_and_gradient and one_hot."""

import numpy as np
import pytest
import reference
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import fastsoftmax as fs

each_loss = pytest.mark.parametrize("loss", ["cross_entropy", "mse"])


def problem(rows=30, features=5, classes=3):
    X, y = reference.blobs(rows, features, classes, density=0.7)
    rng = np.random.default_rng(1)
    return X, y, rng.normal(size=(classes, features)) / features**0.5, rng.normal(size=classes)


def assert_right(X, y, coef, intercept, loss, weights=None, tolerance=1e-11):
    found = fs.loss_and_gradient(X, y, coef, intercept, loss=loss, sample_weight=weights)
    arguments = X, reference.targets(y, len(coef)), [coef.T], [intercept], loss, weights
    of_weights, of_intercept = reference.gradients(*arguments)
    expected = reference.mean_loss(*arguments), of_weights.T, of_intercept
    for ours, theirs in zip(found, expected, strict=True):
        assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance)
    return found


@each_loss
@given(
    rows=st.sampled_from([1, 7, 8, 50, 401]),
    features=st.sampled_from([1, 3, 16, 17, 130]),
    classes=st.sampled_from([1, 2, 3, 10, 17, 40]),
    form=st.sampled_from([np.array, np.asfortranarray, sp.csr_array, sp.csc_matrix]),
    flags=st.tuples(st.booleans(), st.booleans(), st.booleans()),
)
def test_against_numpy(isa, loss, rows, features, classes, form, flags):
    single, weighted, soft = flags
    X, y, coef, intercept = problem(rows, features, classes)
    rng, dtype = np.random.default_rng(2), np.float32 if single else np.float64
    y = rng.dirichlet(np.ones(classes), rows) if soft else y
    weights = rng.uniform(0.1, 3, rows) if weighted else None
    X, coef = form(X.astype(dtype)), coef.astype(dtype)
    found = assert_right(X, y, coef, intercept, loss, weights, 1e-5 if single else 1e-11)
    assert found[1].dtype == found[2].dtype == dtype


@each_loss
@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.int64])
def test_many_rows_of_each_type(loss, dtype):
    X, y, coef, intercept = problem(20_001, 33, 4)
    X = np.abs(2 * X).astype(dtype)
    assert_right(X, y, coef.astype(np.float32), intercept, loss, tolerance=1e-5)


@each_loss
def test_against_finite_differences(loss):
    X, y, coef, intercept = problem()
    _, *slopes = fs.loss_and_gradient(X, y, coef, intercept, loss=loss)
    for values, slope in zip((coef, intercept), slopes, strict=True):
        for place in np.ndindex(values.shape):
            centre, losses = values[place], []
            for offset in (1e-6, -1e-6, 0):
                values[place] = centre + offset
                losses.append(fs.loss_and_gradient(X, y, coef, intercept, loss=loss)[0])
            assert slope[place] == pytest.approx((losses[0] - losses[1]) / 2e-6, abs=1e-8)


@each_loss
@pytest.mark.parametrize("unit", [1, 1e-60, 1e60])
def test_weights_of_any_size_repeat_or_drop_rows(loss, unit):
    X, y, coef, _ = problem()
    X, coef, counts = X.astype(np.float32), coef.astype(np.float32), np.arange(len(y)) % 4
    weighted = fs.loss_and_gradient(X, y, coef, loss=loss, sample_weight=unit * counts)
    repeated = fs.loss_and_gradient(X.repeat(counts, 0), y.repeat(counts), coef, loss=loss)
    for ours, theirs in zip(weighted, repeated, strict=True):
        assert_allclose(ours, theirs, atol=1e-6)


def of_scores(scores, y, dtype, loss="cross_entropy"):
    X, coef = np.zeros((1, 1), dtype), np.zeros((len(scores), 1), dtype)
    value, _, slope = fs.loss_and_gradient(X, [y], coef, scores, loss=loss)
    return [value, *slope]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_extreme_scores(isa, dtype):
    assert_allclose(of_scores([1e8, 1e8], 0, dtype), [np.log(2), -0.5, 0.5], rtol=1e-6)
    assert_allclose(of_scores([0, -40], 0, dtype), 4.248354e-18 * np.r_[1, -1, 1], rtol=1e-6)
    assert of_scores([0, -1e4], 1, dtype) == [1e4, 1, -1]
    assert of_scores([-np.inf, 0], 0, dtype) == [np.inf, -1, 1]
    for loss in ("cross_entropy", "mse"):
        assert of_scores([-np.inf, 0], [0, 1], dtype, loss) == [0, 0, 0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": [[1, 2], [np.nan, 3]]}, "X contains NaN in row 1"),
        ({"X": [[1, 2], [3, np.inf]]}, "X contains infinity in row 1"),
        ({"X": [1, 2]}, "X must be a matrix"),
        ({"X": np.empty((0, 2)), "y": []}, "X must be a matrix"),
        ({"y": [0, 3]}, "y must hold class numbers from 0 to 2; row 1"),
        ({"y": [0, np.nan]}, "y contains NaN in row 1"),
        ({"y": [0]}, "X and y"),
        ({"y": [[1, 0], [0, 1]]}, "y must have shape"),
        ({"y": [[1, 0, 0], [1, 1, 0]]}, "Row 1"),
        ({"coef": np.ones((3, 3))}, "coef must have shape"),
        ({"coef": [[1, 1], [1, 1], [np.nan, 1]]}, "coef contains NaN in row 2"),
        ({"intercept": [0, 0]}, "intercept must have shape"),
        ({"intercept": [0, np.nan, 0]}, "intercept contains NaN"),
        ({"sample_weight": [1, -1]}, "sample_weight is negative in row 1"),
        ({"loss": "hinge"}, "loss must be one of"),
    ],
)
def test_bad_arguments(arguments, message):
    good = {"X": np.ones((2, 2)), "y": [0, 1], "coef": np.ones((3, 2))}
    with pytest.raises(ValueError, match=message):
        fs.loss_and_gradient(**good | arguments)


@pytest.mark.parametrize("y", [[2, 0, 1], 2, [[0, 2], [1, 1]], [2.0, 0.0], np.eye(3).T[::-1] * 2])
def test_one_hot(y):
    rows = np.asarray(y).astype(int)
    assert_array_equal(fs.one_hot(y), np.eye(3)[rows], strict=True)
    assert_array_equal(fs.one_hot(y, 5, dtype=bool), np.eye(5, dtype=bool)[rows], strict=True)
    assert_array_equal(fs.one_hot(y, 100), np.eye(100)[rows], strict=True)


@pytest.mark.parametrize("rows", [3000, 50_000])
def test_one_hot_on_the_team(rows):
    y = np.random.default_rng(0).integers(100, size=rows)
    assert_array_equal(fs.one_hot(y, 100), np.eye(100)[y])
    with pytest.raises(TypeError, match="dtype"):
        fs.one_hot(y, dtype=object)


def test_one_hot_of_nothing_and_of_narrow_types():
    assert fs.one_hot([], 3).shape == (0, 3)
    y = np.arange(256, dtype=np.uint8)
    assert_array_equal(fs.one_hot(y, np.int16(300)), np.eye(256, 300))


@pytest.mark.parametrize(
    ("y", "classes", "message"),
    [
        ([0, -1], None, "row 1 is -1"),
        ([0, 3], 3, "row 1 is 3"),
        ([0.5], None, "row 0 is 0.5"),
        ([2**40], None, "row 0"),
        (["cat"], None, "y must hold real numbers"),
        ([0], 0, "n_classes"),
    ],
)
def test_one_hot_refuses(y, classes, message):
    with pytest.raises(ValueError, match=message):
        fs.one_hot(y, classes)
