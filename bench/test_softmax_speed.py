"""softmax, log_softmax and logsumexp."""

from functools import partial

import numpy as np
import pytest
import scipy.special
from racing import Grid, Peer, agree, optional
from workloads import log_uniform

import fastsoftmax as fs

FUNCTIONS = ["softmax", "log_softmax", "logsumexp"]
DTYPES = ["float32", "float64"]
SHAPES = [(100, 10), (1_000_000, 10), (10_000, 1000), (256, 50_257)]


def race_function(race, name, x, axis, grid):
    peers = {"SciPy": Peer(partial(getattr(scipy.special, name), x, axis), threads=[None])}
    if torch := optional("torch"):
        peers["PyTorch"] = partial(getattr(torch, name), torch.from_numpy(x), axis)
    if jax := optional("jax"):
        jax.config.update("jax_enable_x64", True)
        held = jax.device_put(x)
        compiled = jax.jit(partial(getattr(jax.nn, name), axis=axis))
        compiled(held).block_until_ready()
        peers["JAX"] = Peer(lambda: compiled(held).block_until_ready(), threads=[None])
    race(
        f"{name}, {x.dtype}, {' × '.join(f'{length:,}' for length in x.shape)}",
        partial(getattr(fs, name), x, axis),
        peers,
        check=agree(1e-4 if x.dtype == np.float32 else 1e-12),
        target=3,
        note="" if axis in (-1, x.ndim - 1) else f"axis {axis}",
        grid=Grid(grid, target=3),
    )


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_listed_shapes(race, name, dtype, shape):
    x = 3 * np.random.default_rng(0).standard_normal(shape, dtype)
    race_function(race, name, x, -1, "Softmax, listed shapes")


@pytest.mark.parametrize("shape", [(1_000_000, 10), (4_000_000, 3), (100_000, 10)], ids=str)
@pytest.mark.parametrize("dtype", DTYPES)
def test_short_rows_beside_a_copy(race, dtype, shape):
    x = 3 * np.random.default_rng(0).standard_normal(shape, dtype)
    race(
        f"softmax, {dtype}, {shape[0]:,} × {shape[1]}, beside a copy",
        partial(fs.softmax, x),
        {"NumPy's copy": Peer(x.copy, threads=[None])},
        check=lambda ours, copy: agree(1e-4)(ours, scipy.special.softmax(copy, -1)),
        target=1 / 1.3,
    )


def test_softmax_grid(race, draw):
    classes = log_uniform(draw, 2, 100_000)
    rows = log_uniform(draw, 1, 4_000_000 // classes)
    inner = log_uniform(draw, 1, rows)
    shape, axis = [
        ((rows, classes), -1),
        ((rows, classes), -1),
        ((classes, rows), 0),
        ((rows // inner, classes, inner), 1),
    ][draw.integers(4)]
    x = 3 * draw.standard_normal(shape, draw.choice(DTYPES))
    race_function(race, draw.choice(FUNCTIONS), x, axis, "Softmax, other shapes")
