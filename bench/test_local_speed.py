"""LocalRegressionClassifier beside brute-force nearest neighbours, each fitting and predicting.

The two are different methods, so the check is that ours is as accurate on the same rows.
"""

import numpy as np
import pytest
import workloads
from racing import Grid, Peer
from sklearn.neighbors import KNeighborsClassifier

import fastsoftmax as fs


def race_neighbours(race, work, data, *, slack=0.0, threads=(None, 1), **settings):
    def answer(model):
        return lambda: np.mean(model.fit(data.X, data.y).predict(data.X_test) == data.y_test)

    scores = []

    def check(ours, theirs):
        scores.append(theirs)
        assert ours > theirs - slack

    peer = Peer(answer(KNeighborsClassifier(3, algorithm="brute")), threads)
    return race(
        f"Local classifier, {work}",
        answer(fs.LocalRegressionClassifier()),
        {"KNeighborsClassifier(3)": peer},
        check=check,
        note=lambda ours: f"accuracy {ours:.2%} against {scores[0]:.2%}",
        **settings,
    )


def test_local_mnist(race):
    # The peer's time is one large product, which a single thread could only lengthen.
    data = workloads.mnist("float32")
    assert race_neighbours(race, "MNIST", data, threads=[None], target=2) >= 0.98


@pytest.mark.parametrize(("name", "floor"), [("letter", 0.965), ("spiral", 0.98), ("clinc150", 0)])
def test_local_data(race, name, floor):
    assert race_neighbours(race, name, getattr(workloads, name)(), slack=0.005) >= floor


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
        slack=1.01 / np.sqrt(queries),  # two standard errors
        grid=Grid("Local classifier, other shapes"),
    )
