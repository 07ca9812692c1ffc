"""SoftmaxSGD."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from racing import Grid, Peer, Row, agree
from training_peers import Job, peers_of, with_fastsoftmax
from workloads import blobs, log_uniform, mnist_shaped

import fastsoftmax as fs
from fastsoftmax.cli.naive import train_row_by_row

LOSSES = ["cross_entropy", "mse"]
NAIVE_STEPS = 600


def mnist_job(loss, dtype):
    X, y, *_ = mnist_shaped(dtype)
    return Job(X, y, batch_size=100, steps=6000, rate=0.1, loss=loss, intercept=False)


def same_weights(ours, theirs):
    for our_values, their_values in zip(ours[0], theirs[0], strict=True):
        agree(1e-3)(our_values, their_values)


def naive_loop(job):
    """A tenth of the steps, each of which takes as long as any other."""
    expected = with_fastsoftmax(replace(job, steps=NAIVE_STEPS))()[0][0]
    settings = {"loss": job.loss, "learning_rate": job.rate, "batch_size": job.batch_size}
    return Peer(
        lambda: train_row_by_row(job.X, job.y, 10, steps=NAIVE_STEPS, **settings),
        threads=[1],
        scale=job.steps / NAIVE_STEPS,
        check=agree(1e-3, lambda _: expected),
        target=100,
    )


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize(("dtype", "target"), [("float32", 3), ("float64", 2)])
def test_minibatch_job(race, loss, dtype, target):
    job = mnist_job(loss, dtype)
    peers = peers_of(job) | ({"Naive loop": naive_loop(job)} if dtype == "float32" else {})
    work = f"Mini-batch job, {dtype}, {loss}"
    race(work, with_fastsoftmax(job), peers, check=same_weights, target=target)


@pytest.mark.parametrize("loss", LOSSES)
def test_minibatch_job_on_bytes(race, loss):
    job = mnist_job(loss, "float32")
    # At this rate, raw pixels take the same steps as pixels / 255.
    raw = replace(job, X=mnist_shaped().X, rate=job.rate / 255**2)
    race(
        f"Mini-batch job, uint8, {loss}",
        with_fastsoftmax(raw),
        peers_of(job),
        check=agree_in_pixels,
        target=4,
        note="peers on float32",
    )


def agree_in_pixels(ours, theirs):
    agree(1e-3)(255 * ours[0][0], theirs[0][0])


def test_minibatch_grid(race, draw):
    classes, features = log_uniform(draw, 2, 1000), log_uniform(draw, 4, 4096)
    batch_size, loss = log_uniform(draw, 1, 4096), str(draw.choice(LOSSES))
    dtype = draw.choice(["float32", "float32", "float64"])
    # About 2 GFLOP, where a row, a class and a step each have a floor of their own.
    step_terms = (batch_size + 8) * (features + 32) * (classes + 4)
    steps = int(np.clip(1e9 / step_terms, 2, 5000))
    batches = max(min(steps, 4_000_000 // (batch_size * features)), -(-classes // batch_size))
    X, y, *_ = blobs(batches * batch_size, features, classes, dtype, draw)
    job = Job(X, y, batch_size, steps, rate=0.1, loss=loss)
    race(
        f"{classes} classes, {features} features, batches of {batch_size}",
        with_fastsoftmax(job),
        peers_of(job),
        check=same_weights,
        target=1,
        note=f"{dtype}, {loss}, {steps} steps",
        grid=Grid("Mini-batch shapes", target=2),
    )


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_memory_of_a_fit(rows, dtype):
    X, y, *_ = mnist_shaped(dtype)

    def peak(count):
        """NumPy and the kernels both report their allocations to tracemalloc."""
        tracemalloc.start()
        try:
            fs.SoftmaxSGD(epochs=2).fit(X[:count], y[:count])
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(1000)  # the first fit imports
    half, whole = peak(len(X) // 2), peak(len(X))
    batch, model = 4 * 100 * X.shape[1], 4 * 10 * X.shape[1]
    per_row = (whole - half) / (len(X) // 2)
    note = (
        f"{whole / 1e6:.2f} MB beside {X.nbytes / 1e6:.0f} MB of X, growing by {per_row:.0f} bytes "
        f"a row; a batch is {batch / 1e6:.2f} MB"
    )
    rows.append(Row(f"Memory of a default fit, {dtype}", note=note))
    assert whole < 8 * model + 5 * batch + 32 * len(X)
