"""One mini-batch job, as fastsoftmax, NumPy, PyTorch and JAX each run it.

Each function takes a `Job` and returns a call, which trains and returns the layers as a list of
(weights of shape (outputs, inputs), intercepts). Peers get their data converted and their code
compiled beforehand.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from racing import Peer, optional
from scipy.special import log_softmax

import fastsoftmax as fs

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


@dataclass
class Job:
    X: np.ndarray  # whole batches
    y: np.ndarray
    batch_size: int
    steps: int
    rate: float
    loss: str = "cross_entropy"
    hidden: tuple[int, ...] = ()
    optimizer: str = "sgd"
    init: str = "zeros"
    l2: float = 0.0
    intercept: bool = True
    shuffle: bool = False

    def model(self, steps):
        settings = {"hidden_layer_sizes": self.hidden} if self.hidden else {}
        return (fs.SoftmaxMLP if self.hidden else fs.SoftmaxSGD)(
            loss=self.loss,
            optimizer=self.optimizer,
            learning_rate=self.rate,
            batch_size=self.batch_size,
            max_steps=steps,
            l2=self.l2,
            shuffle=self.shuffle,
            fit_intercept=self.intercept,
            init=self.init,
            random_state=0,
            **settings,
        )

    @cached_property
    def start(self):
        """Everyone begins with the same weights."""
        return layers_of(self.model(0).fit(self.X, self.y))

    @cached_property
    def targets(self):
        return np.eye(self.y.max() + 1, dtype=self.X.dtype)[self.y]

    def batches(self):
        """The rows of each step: slices, or an array of shuffled row numbers."""
        rows, size = self.X.shape[0], self.batch_size
        if not self.shuffle:
            return [slice(at % rows, at % rows + size) for at in range(0, self.steps * size, size)]
        random, epochs = np.random.default_rng(0), -(-self.steps * size // rows)
        order = np.concatenate([random.permutation(rows) for _ in range(epochs)])
        return order.reshape(-1, size)[: self.steps]

    def objective(self, layers):
        """The penalised cross-entropy on up to 10,000 of the rows, in float64."""
        values, penalty = self.X[:10_000].astype(float), 0
        for weights, intercepts in layers:
            weights = np.asarray(weights, float)
            scores = values @ weights.T + np.asarray(intercepts)
            values, penalty = np.maximum(scores, 0), penalty + self.l2 / 2 * np.sum(weights**2)
        return penalty - log_softmax(scores, 1)[np.arange(len(scores)), self.y[:10_000]].mean()


def layers_of(model):
    if hasattr(model, "coef_"):
        return [(model.coef_, model.intercept_)]
    return [(W.T, b) for W, b in zip(model.coefs_, model.intercepts_, strict=True)]


def with_fastsoftmax(job):
    return lambda: layers_of(job.model(job.steps).fit(job.X, job.y))


def peers_of(job, without=()):
    """The peers that are installed."""
    peers = {"NumPy": Peer(with_numpy(job))}
    if "PyTorch" not in without and (torch := optional("torch")):
        peers["PyTorch"] = Peer((with_autograd if job.hidden else with_torch)(job, torch))
    if "JAX" not in without and (jax := optional("jax")):
        peers["JAX"] = Peer(with_jax(job, jax), threads=[None])
    return peers


def _residual(loss, p, targets, axis):
    residual = p - targets
    if loss == "mse":
        return 2 * p * (residual - (p * residual).sum(axis, keepdims=True))
    return residual


def _adam(gradient, mean, variance, step):
    """The new moments and the move, in arrays of any library."""
    mean = BETA_1 * mean + (1 - BETA_1) * gradient
    variance = BETA_2 * variance + (1 - BETA_2) * gradient**2
    size = (variance / (1 - BETA_2**step)) ** 0.5 + EPSILON
    return mean, variance, mean / (1 - BETA_1**step) / size


def with_numpy(job):
    # A batch's rows are columns here, since NumPy reduces a short last axis slowly.
    X, targets, start = job.X, job.targets, job.start

    def train():
        layers = [(W.copy(), b[:, None].copy()) for W, b in start]
        moments = {}
        for step, rows in enumerate(job.batches(), 1):
            inputs = [X[rows].T]
            for W, b in layers:
                scores = W @ inputs[-1]
                if job.intercept:
                    scores += b
                if len(inputs) < len(layers):
                    inputs.append(np.maximum(scores, 0, out=scores))
            scores -= scores.max(0)
            p = np.exp(scores, out=scores)
            p /= p.sum(0)
            delta = _residual(job.loss, p, targets[rows].T, 0)
            # Plain steps carry the rate in the residual, which spares a pass over the weights.
            carried = job.rate if job.optimizer == "sgd" else 1
            delta *= carried / job.batch_size
            for level in reversed(range(len(layers))):
                W, b = layers[level]
                moves = [delta @ inputs[level].T]
                if job.l2:
                    moves[0] += carried * job.l2 * W
                if job.intercept:
                    moves.append(delta.sum(1, keepdims=True))
                if level:
                    delta = W.T @ delta
                    delta *= inputs[level] > 0
                for values, move in zip((W, b), moves, strict=False):
                    if job.optimizer == "adam":
                        key = id(values)
                        *moments[key], move = _adam(move, *moments.get(key, (0, 0)), step)
                        move *= job.rate
                    values -= move
        return [(W, b[:, 0]) for W, b in layers]

    return train


def with_torch(job, torch):
    """Plain steps of a linear model, with the gradient written out: quicker than autograd."""
    X, targets, start = torch.from_numpy(job.X), torch.from_numpy(job.targets), job.start

    @torch.inference_mode()
    def train():
        W, b = map(torch.tensor, start[0])
        rate = job.rate / job.batch_size
        for rows in job.batches():
            batch = X[rows]
            scores = torch.nn.functional.linear(batch, W, b if job.intercept else None)
            delta = _residual(job.loss, scores.softmax(1), targets[rows], 1)
            W.addmm_(delta.T, batch, beta=1 - job.rate * job.l2, alpha=-rate)
            if job.intercept:
                b.sub_(delta.sum(0), alpha=rate)
        return [(W, b)]

    return train


def with_autograd(job, torch):
    """A network under cross-entropy, with PyTorch's fused optimisers."""
    X, y, start = torch.from_numpy(job.X), torch.from_numpy(job.y), job.start
    functional = torch.nn.functional
    kind = torch.optim.Adam if job.optimizer == "adam" else torch.optim.SGD

    def train():
        layers = [
            [torch.tensor(np.ascontiguousarray(x)).requires_grad_() for x in p] for p in start
        ]
        weights, intercepts = zip(*layers, strict=True)
        groups = [{"params": weights, "weight_decay": job.l2}, {"params": intercepts}]
        optimizer = kind(groups, lr=job.rate, fused=True)
        for rows in job.batches():
            scores = functional.linear(X[rows], *layers[0])
            for layer in layers[1:]:
                scores = functional.linear(scores.relu_(), *layer)
            optimizer.zero_grad()
            functional.cross_entropy(scores, y[rows]).backward()
            optimizer.step()
        return [(W.detach(), b.detach()) for W, b in layers]

    kind([torch.zeros(1, requires_grad=True)], lr=1).step()  # the first optimiser imports for long
    return train


def with_jax(job, jax):
    """The whole job as one compiled `scan`."""
    jax.config.update("jax_enable_x64", True)
    jnp, size = jax.numpy, job.batch_size

    def objective(layers, values, targets):
        for W, b in layers:
            scores = values @ W + b if job.intercept else values @ W
            values = jax.nn.relu(scores)
        if job.loss == "mse":
            total = jnp.sum((jax.nn.softmax(scores) - targets) ** 2)
        else:
            total = -jnp.sum(targets * jax.nn.log_softmax(scores))
        return total / size + sum(job.l2 / 2 * jnp.sum(W**2) for W, _ in layers if job.l2)

    def train(layers, X, targets, batches):
        values, tree = jax.tree.flatten(layers)

        def step(state, numbered):
            (values, moments), (number, rows) = state, numbered
            moves = jax.tree.leaves(
                jax.grad(objective)(tree.unflatten(values), X[rows], targets[rows])
            )
            if job.optimizer == "adam":
                after = [_adam(g, *pair, number) for g, pair in zip(moves, moments, strict=True)]
                moments, moves = [one[:2] for one in after], [one[2] for one in after]
            return ([x - job.rate * m for x, m in zip(values, moves, strict=True)], moments), None

        moments = [(jnp.zeros_like(x),) * 2 for x in values if job.optimizer == "adam"]
        numbers = jnp.arange(1, job.steps + 1, dtype=X.dtype)
        (values, _), _ = jax.lax.scan(step, (values, moments), (numbers, batches))
        return [(W.T, b) for W, b in tree.unflatten(values)]

    if job.shuffle:
        data = job.X, job.targets, job.batches()
    else:
        data = [array.reshape(-1, size, array.shape[1]) for array in (job.X, job.targets)]
        data.append(np.arange(job.steps) % len(data[0]))
    arguments = jax.device_put(([(W.T, b) for W, b in job.start], *data))
    compiled = jax.jit(train).lower(*arguments).compile()
    return lambda: jax.block_until_ready(compiled(*arguments))
