"""predict_proba of linear models and networks."""

from functools import partial
from itertools import pairwise

import numpy as np
import pytest
import scipy.special
from racing import Grid, Peer, agree, optional
from sklearn.linear_model import LogisticRegression
from training_peers import layers_of
from workloads import blobs, log_uniform, mnist_shaped

import fastsoftmax as fs


def forward(X, layers, relu, softmax):
    for weights, intercepts in layers[:-1]:
        X = relu(X @ weights.T + intercepts)
    return softmax(X @ layers[-1][0].T + layers[-1][1], 1)


def onnx_runtime_peers(model, X):
    onnx, runtime = optional("onnx"), optional("onnxruntime")
    if not (onnx and runtime):
        return {}
    # Without its label output, the graph does only what predict_proba does.
    graph = onnx.utils.Extractor(fs.to_onnx(model)).extract_model(["X"], ["probabilities"])
    peers = {}
    for name, threads in (
        ("ONNX Runtime", fs.runtime_info()["threads"]),
        ("ONNX Runtime, 1 thread", 1),
    ):
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        session = runtime.InferenceSession(graph.SerializeToString(), options)
        peers[name] = Peer(lambda run=session.run: run(None, {"X": X})[0], threads=[None])
    return peers


def peers_of(model, X):
    layers = layers_of(model)
    peers = {"NumPy": partial(forward, X, layers, partial(np.maximum, 0), scipy.special.softmax)}
    if torch := optional("torch"):
        tensors = [tuple(map(torch.from_numpy, layer)) for layer in layers]
        peers["PyTorch"] = partial(
            forward, torch.from_numpy(X), tensors, torch.relu_, torch.softmax
        )
    if jax := optional("jax"):
        held = jax.device_put((X, layers))
        compiled = jax.jit(partial(forward, relu=jax.nn.relu, softmax=jax.nn.softmax))
        compiled(*held).block_until_ready()
        peers["JAX"] = Peer(lambda: compiled(*held).block_until_ready(), threads=[None])
    return peers | onnx_runtime_peers(model, X)


@pytest.mark.parametrize(("count", "target"), [(1, 2), (10_000, 1)])
def test_linear_prediction(race, count, target):
    X, y, X_test, _ = mnist_shaped("float32")
    model = fs.SoftmaxSGD(learning_rate=0.1, epochs=1, random_state=0).fit(X, y)
    queries = X_test[:count]
    twin = LogisticRegression()
    twin.coef_, twin.intercept_, twin.classes_ = model.coef_, model.intercept_, model.classes_
    race(
        f"predict_proba, 784 × 10, {count:,} row{'s' * (count > 1)}",
        partial(model.predict_proba, queries),
        peers_of(model, queries) | {"scikit-learn": partial(twin.predict_proba, queries)},
        check=agree(1e-4),
        target=target,
    )


def test_prediction_grid(race, draw):
    hidden = [log_uniform(draw, 8, 1024) for _ in range(draw.integers(1, 4))]
    widths = log_uniform(draw, 4, 2048), *hidden, log_uniform(draw, 2, 1000)
    weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
    count = log_uniform(draw, 1, min(20_000, 2e9 / weights))
    X, y, *_ = blobs(max(count, widths[-1]), widths[0], widths[-1], seed=draw)
    model = fs.SoftmaxMLP(hidden, learning_rate=1e-3, max_steps=5, random_state=0).fit(X, y)
    race(
        f"predict_proba, {'-'.join(map(str, widths))}, {count:,} row{'s' * (count > 1)}",
        partial(model.predict_proba, X[:count]),
        peers_of(model, X[:count]),
        check=agree(1e-4),
        target=1,
        grid=Grid("Network prediction"),
    )
