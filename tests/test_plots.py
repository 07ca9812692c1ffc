import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fastsoftmax as fs

X, Y = fs.datasets.make_spiral(20, random_state=0)
LABELS = np.array([r"$\low$", "_mid", "top"])[Y]


@pytest.fixture
def ax():
    axes = Figure().subplots()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.fixture(scope="module")
def model():
    return fs.SoftmaxSGD(epochs=5, random_state=0).fit(X, LABELS)


def test_loss_curves(model, ax):
    assert fs.plots.loss_curves({"a": model, "b": model}, ax=ax) is ax
    assert [list(line.get_ydata()) for line in ax.lines] == [model.history_["loss"]] * 2


def test_new_axes_are_made_when_none_are_given(model):
    plt.switch_backend("agg")
    assert fs.plots.loss_curves(model) is plt.gca()
    plt.close()


def test_decision_regions_show_the_predictions(ax):
    frame = pd.DataFrame(X * [1000, 0.01], columns=["far", "near"])
    model = fs.SoftmaxSGD(random_state=0).fit(frame, LABELS)
    mesh = fs.plots.decision_regions(model, frame, LABELS, resolution=20, ax=ax).collections[0]
    corners = np.asarray(mesh.get_coordinates())
    centres = pd.DataFrame((corners[1:, 1:] + corners[:-1, :-1]).reshape(-1, 2) / 2)
    expected = model.predict(centres.set_axis(frame.columns, axis=1))
    np.testing.assert_array_equal(model.classes_[mesh.get_array().ravel()], expected)
    assert (ax.get_xlabel(), len(ax.get_legend().texts)) == ("far", 3)
    assert ax.get_ylim()[1] < 0.02


def test_class_weights(model, ax):
    images = [image.get_array()[0] for image in fs.plots.class_weights(model, (1, 2), ax=ax).images]
    np.testing.assert_allclose(images, model.coef_ - model.coef_.mean(axis=0))
    with pytest.raises(ValueError, match="pass their shape"):
        fs.plots.class_weights(model, ax=ax)


def test_regularization_path(ax):
    path = fs.regularization_path(X, Y, Cs=[0.1, 1, 10])
    fs.plots.regularization_path(path, ["a", "b"], ax=ax)
    lines = {line.get_label(): line.get_ydata() for line in ax.lines}
    np.testing.assert_allclose(lines["b"], [np.linalg.norm(coef[:, 1]) for coef in path.coefs])


def test_sweep(ax):
    fs.plots.sweep([1, 10], {"slow": [0.2, 0.5]}, ax=ax)
    assert ax.lines[0].get_xydata().tolist() == [[1, 0.2], [10, 0.5]]
