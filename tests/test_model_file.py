import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsoftmax as fs

X, CODES = load_iris(return_X_y=True)
Y = np.array(["007", "NA", "Rosé"])[CODES]
SETTINGS = {
    "SoftmaxSGD": {"epochs": 3, "random_state": 0},
    "SoftmaxMLP": {"epochs": 3, "hidden_layer_sizes": (5, 4), "random_state": 0},
    "SoftmaxRegression": {"class_weight": {"NA": 2.0}},
    "SoftmaxRegressionCV": {"Cs": [0.1, 1.0], "cv": StratifiedKFold(2)},
    "LocalRegressionClassifier": {},
}
INPUTS = {
    "float64": (X, Y),
    "float32, two classes": (X.astype(np.float32), CODES == 1),
    "frame": (pd.DataFrame(X, columns=list("abcd")), pd.Series(Y, dtype=object)),
    "sparse": (sparse.csr_matrix(X), CODES),
}


def estimator(name, **settings):
    return getattr(fs, name)(**SETTINGS[name] | settings)


def round_trip(model, folder):
    fs.save(model, folder / "model")
    return fs.load(folder / "model")


@pytest.fixture(scope="module")
def model():
    return estimator("SoftmaxSGD").fit(X, Y)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    fs.save(model, path := tmp_path_factory.mktemp("saved") / "model.npz")
    return path


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("name", SETTINGS)
def test_loaded_model_predicts_the_same_bits(name, kind, tmp_path):
    X, y = INPUTS[kind]
    model = estimator(name)
    if name == "SoftmaxRegression" and kind != "float64":
        model.set_params(class_weight="balanced")
    loaded = round_trip(model.fit(X, y), tmp_path)
    assert repr(loaded) == repr(model)
    np.testing.assert_array_equal(loaded.decision_function(X), model.decision_function(X))
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X), strict=True)
    np.testing.assert_array_equal(clone(loaded).fit(X, y).predict(X), model.predict(X))


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
@pytest.mark.parametrize("name", ["SoftmaxSGD", "SoftmaxMLP"])
def test_loaded_model_continues_partial_fit(name, optimizer, tmp_path):
    model = estimator(name, optimizer=optimizer, random_state=np.random.RandomState(1))
    loaded = round_trip(model.partial_fit(X, Y, classes=np.unique(Y)), tmp_path)
    before = loaded.predict_proba(X)
    after = loaded.partial_fit(X, Y).predict_proba(X)
    np.testing.assert_array_equal(after, model.partial_fit(X, Y).predict_proba(X))
    assert (after != before).any()


def test_infinite_parameter_survives(tmp_path):
    model = fs.SoftmaxRegression(C=np.inf).fit(X[:, :1], Y)
    assert np.isinf(round_trip(model, tmp_path).C)


def test_code_is_left_out_with_a_warning(tmp_path):
    model = estimator("SoftmaxSGD", callback=lambda model: False).fit(X, Y)
    with pytest.warns(UserWarning, match="callback"):
        assert round_trip(model, tmp_path).callback is None


def test_what_cannot_be_saved_is_refused(tmp_path):
    with pytest.raises(NotFittedError):
        fs.save(fs.SoftmaxSGD(), tmp_path / "m")
    with pytest.raises(TypeError, match="LogisticRegression"):
        fs.save(LogisticRegression(), tmp_path / "m")
    with pytest.raises(TypeError, match="StandardScaler"):
        fs.save(make_pipeline(StandardScaler(), estimator("SoftmaxSGD")).fit(X, Y), tmp_path / "m")
    assert not os.listdir(tmp_path)


def test_interrupted_save_leaves_the_old_file(model, tmp_path, monkeypatch):
    def interrupted(file, **arrays):
        file.write(b"half")
        raise KeyboardInterrupt

    (path := tmp_path / "m.npz").write_bytes(b"old")
    monkeypatch.setattr(np, "savez", interrupted)
    with pytest.raises(KeyboardInterrupt):
        fs.save(model, path)
    assert (os.listdir(tmp_path), path.read_bytes()) == (["m.npz"], b"old")


def test_save_keeps_links_and_permissions(model, tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    fs.save(model, tmp_path / "link")
    assert (tmp_path / "real").stat().st_mode & 0o777 == 0o600
    assert zipfile.is_zipfile(tmp_path / "real")


def test_numpy_alone_reads_the_weights(model, saved):
    with np.load(saved, allow_pickle=False) as arrays:
        np.testing.assert_array_equal(arrays["coef_"], model.coef_)
        assert json.loads(arrays["fastsoftmax"].tobytes())["format"] == 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"format": 1', b'"format": 2', "format 2.*upgrade"),
        (b'"SoftmaxSGD"', b'"os.system"', "'os.system', which this release does not know"),
        (b'{"array": "coef_"}', b'{"array": "intercept_"}', "damaged"),
        (b'"model"', b'"other"', "damaged"),
        (b"}", b"", "damaged"),
    ],
)
def test_edited_document_is_refused(saved, tmp_path, old, new, message):
    with np.load(saved) as arrays:
        document = np.frombuffer(arrays["fastsoftmax"].tobytes().replace(old, new), np.uint8)
        np.savez(tmp_path / "m.npz", **{**arrays, "fastsoftmax": document})
    with pytest.raises(ValueError, match=message):
        fs.load(tmp_path / "m.npz")


def test_other_files_are_not_models(tmp_path):
    np.savez(tmp_path / "data.npz", X=X)
    for path in (tmp_path / "data.npz", __file__):
        with pytest.raises(ValueError, match="not a fastsoftmax model"):
            fs.load(path)


@settings(max_examples=200, deadline=None, derandomize=True)
@given(st.floats(0, 0.9999), st.integers(1, 255), st.booleans())
def test_damaged_file_is_refused_or_predicts_the_same(model, saved, place, flip, cut):
    contents = bytearray(saved.read_bytes())
    place = int(place * len(contents))
    contents[place : None if cut else place + 1] = [contents[place] ^ flip]
    (path := saved.with_name("damaged")).write_bytes(contents)
    try:
        loaded = fs.load(path)
    except ValueError:
        return
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
