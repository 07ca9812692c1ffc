import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastsoftmax as fs
from fastsoftmax.io.preparation import Preparation

X, CODES = load_iris(return_X_y=True)
MODELS = {
    "SoftmaxSGD": {"random_state": 0},
    "SoftmaxMLP": {"hidden_layer_sizes": (8, 5), "random_state": 0},
    "SoftmaxRegression": {},
    "SoftmaxRegressionCV": {"Cs": [0.1, 1.0], "cv": 2},
}
LABELS = {
    "numbers": (CODES * 5).astype(np.uint8),
    "text": np.array(["007", "NA", "Rosé"], dtype=object)[CODES],
    "two classes": CODES == 2,
}


def run(exported, **inputs):
    onnx.checker.check_model(exported, full_check=True)
    return onnxruntime.InferenceSession(exported.SerializeToString()).run(None, inputs)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", MODELS)
def test_runtime_agrees(name, labels):
    model = getattr(fs, name)(**MODELS[name]).fit(X, LABELS[labels])
    for dtype, tolerance in ((np.float32, 2e-5), (np.float64, 1e-6)):
        label, probabilities = run(fs.to_onnx(model, dtype=dtype), X=X.astype(dtype))
        assert label.tolist() == model.predict(X).tolist()
        np.testing.assert_allclose(probabilities, model.predict_proba(X), atol=tolerance)


def test_preparation_is_exported():
    frame = pd.DataFrame({"town": np.array(["Oslo", "Köln", "Rome"])[CODES], "size": X[:, 0]})
    frame["shade"] = np.where(X[:, 1] > 3, "dark", "pale")
    model = make_pipeline(Preparation(), fs.SoftmaxSGD(random_state=0)).fit(frame, CODES)
    frame.loc[::7, "size"], frame.loc[::9, "town"] = np.nan, "Bern"
    exported = fs.to_onnx(model)
    columns = {entry.key: json.loads(entry.value) for entry in exported.metadata_props}
    numbers, text = frame[columns["X"]].to_numpy("f4"), frame[columns["text"]].to_numpy(object)
    label, probabilities = run(exported, X=numbers, text=text)
    np.testing.assert_array_equal(label, model.predict(frame))
    np.testing.assert_allclose(probabilities, model.predict_proba(frame), atol=2e-5)


def test_what_would_be_left_out_is_refused():
    with pytest.raises(TypeError, match="StandardScaler"):
        fs.to_onnx(make_pipeline(StandardScaler(), fs.SoftmaxSGD()).fit(X, CODES))
    with pytest.raises(TypeError, match="LocalRegressionClassifier"):
        fs.to_onnx(fs.LocalRegressionClassifier().fit(X, CODES))
