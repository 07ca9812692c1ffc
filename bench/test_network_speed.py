"""SoftmaxMLP."""

import warnings
from itertools import pairwise

import numpy as np
import pytest
from racing import Grid, Peer
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from training_peers import Job, layers_of, peers_of, with_fastsoftmax
from workloads import blobs, log_uniform, mnist_shaped, spiral


def same_progress(job, tolerance):
    """ReLU amplifies rounding, so networks are compared by how far their objective fell."""

    def check(ours, theirs):
        start = job.objective(job.start)
        fall = start - job.objective(ours)
        assert start - job.objective(theirs) == pytest.approx(fall, rel=tolerance)

    return check


def test_mnist_epoch(race):
    X, y, *_ = mnist_shaped("float32")
    job = Job(X, y, 100, 600, 1e-3, hidden=(256,), optimizer="adam", init="he", shuffle=True)

    def with_scikit_learn():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            model = MLPClassifier(job.hidden, alpha=0, batch_size=100, max_iter=1, random_state=0)
            return layers_of(model.fit(X, y))

    peers = peers_of(job) | {"MLPClassifier": Peer(with_scikit_learn)}
    for name in peers.keys() & {"PyTorch", "MLPClassifier"}:
        peers[name].target = 6
    work = "MNIST network, one epoch"
    race(work, with_fastsoftmax(job), peers, check=same_progress(job, 0.02), target=1.6)


def test_spiral_network(race):
    X, y, *_ = spiral()
    job = Job(X, y, len(X), 10_000, 1.0, hidden=(100,), init="normal", l2=1e-3)
    work = "Spiral network, 10,000 steps"
    race(work, with_fastsoftmax(job), peers_of(job), check=same_progress(job, 0.01), target=4)


def test_network_grid(race, draw):
    hidden = tuple(log_uniform(draw, 8, 1024) for _ in range(draw.integers(1, 5)))
    features, classes = log_uniform(draw, 4, 2048), log_uniform(draw, 2, 200)
    batch_size, optimizer = log_uniform(draw, 1, 2048), str(draw.choice(["adam", "sgd"]))
    widths = (features, *hidden, classes)
    weights = sum((inputs + 16) * (outputs + 4) for inputs, outputs in pairwise(widths))
    # An optimiser's pass over the weights costs about as much as 32 rows.
    steps = int(np.clip(5e8 / (weights * (batch_size + 32)), 2, 500))
    batches = max(min(steps, 8), -(-classes // batch_size))
    X, y, *_ = blobs(batches * batch_size, features, classes, seed=draw)
    rate = 1e-4 if optimizer == "adam" else 3e-3
    job = Job(X, y, batch_size, steps, rate, hidden=hidden, optimizer=optimizer, init="he")
    race(
        f"Network {'-'.join(map(str, widths))}, batches of {batch_size}",
        with_fastsoftmax(job),
        peers_of(job),
        check=same_progress(job, 0.02),
        target=1,
        note=f"{optimizer}, {steps} steps",
        grid=Grid("Network shapes"),
    )
