"""LocalRegressionClassifier beside brute-force nearest neighbours.

On the data sets both fit and predict, and on the other shapes they only predict.
The two are different methods, so the check is that ours is as accurate on the same rows.
"""

import numpy as np
import pytest
import workloads
from racing import Grid, Peer, Row
from sklearn.neighbors import KNeighborsClassifier

import fastsoftmax as fs


def race_neighbours(race, work, data, *, fits=True, slack=0.0, threads=(None, 1), **settings):
    def answer(model, X, X_test):
        if not fits:
            model.fit(X, data.y)
        return lambda: np.mean(
            (model.fit(X, data.y) if fits else model).predict(X_test) == data.y_test
        )

    scores = []

    def check(ours, theirs):
        scores.append(theirs)
        assert ours > theirs - slack

    peers = {}
    for dtype in "float32", "float64":
        converted = (X.astype(dtype, copy=False) for X in (data.X, data.X_test))
        call = answer(KNeighborsClassifier(3, algorithm="brute"), *converted)
        peers[f"KNeighborsClassifier(3), {dtype}"] = Peer(call, threads)
    return race(
        f"Local classifier, {work}",
        answer(fs.LocalRegressionClassifier(), data.X, data.X_test),
        peers,
        check=check,
        note=lambda ours: f"accuracy {ours:.2%} against {max(scores):.2%}",
        **settings,
    )


def test_local_mnist(race):
    # The peer's time is one large product, which a single thread could only lengthen.
    data = workloads.mnist("float32")
    assert race_neighbours(race, "MNIST", data, threads=[None], target=2) >= 0.98


@pytest.mark.parametrize(
    ("name", "floor"), [("letter", 0.965), ("spiral", 0.98), ("clinc150", 0.9)]
)
def test_local_data(race, name, floor):
    assert race_neighbours(race, name, getattr(workloads, name)()) >= floor


@pytest.mark.filterwarnings("ignore:Without a ridge")
@pytest.mark.parametrize("name", ["spiral", "letter", "mnist"])
def test_local_forms(rows, name):
    X, y, X_test, y_test = getattr(workloads, name)()
    forms = {"default": {}, "no ridge": {"alpha": 0}, "plain": {"alpha": 0, "center": False}}
    scores = {
        form: fs.LocalRegressionClassifier(**settings).fit(X, y).score(X_test, y_test)
        for form, settings in forms.items()
    }
    note = ", ".join(f"{form} {score:.2%}" for form, score in scores.items())
    rows.append(Row(f"Local classifier's accuracy, {name}", note=note))
    assert scores["default"] > max(scores.values()) - 0.005


@pytest.mark.parametrize(
    ("rows", "features", "classes", "queries"),
    [
        (300_000, 3, 2, 1000),
        (50_000, 64, 1000, 300),
        (50_000, 256, 10, 1),
        (50_000, 32, 5, 3000),
        (2000, 4096, 40, 500),
    ],
)
def test_local_shapes(race, rows, features, classes, queries):
    X, y, *_ = workloads.blobs(rows + queries, features, classes)
    race_neighbours(
        race,
        f"{rows:,} × {features:,}, {classes:,} classes, {queries:,} to predict",
        workloads.Data(X[:rows], y[:rows], X[rows:], y[rows:]),
        fits=False,
        slack=1 / np.sqrt(queries),  # two standard errors
        grid=Grid("Local classifier, other shapes"),
    )
