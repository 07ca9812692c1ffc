"""More busy processes or threads than cores: default threads against one thread for each job."""

import multiprocessing
from functools import partial
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from racing import Peer, agree

import fastsoftmax as fs

POOLS = {"processes": multiprocessing.get_context("fork").Pool, "threads": ThreadPool}
MODELS = {
    "SoftmaxSGD": partial(fs.SoftmaxSGD, learning_rate=0.1, max_steps=4000),
    "SoftmaxMLP": partial(fs.SoftmaxMLP, optimizer="sgd", learning_rate=0.01, max_steps=200),
}
X = np.random.default_rng(0).standard_normal((5000, 784), np.float32)
y = X[:, :10].argmax(axis=1)


def job(name, n_threads):
    return MODELS[name](n_threads=n_threads, random_state=0).fit(X, y).predict_proba(X)[:100]


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("jobs_per_core", [1, 2])
@pytest.mark.parametrize("kind", POOLS)
@pytest.mark.parametrize("name", MODELS)
def test_crowded_machine(race, name, kind, jobs_per_core):
    jobs = jobs_per_core * fs.runtime_info()["threads"]
    with POOLS[kind](jobs) as pool:

        def all_at_once(n_threads):
            return pool.starmap(job, [(name, n_threads)] * jobs, chunksize=1)

        race(
            f"{name} in {jobs} {kind} at once",
            partial(all_at_once, None),
            {"One thread each": Peer(partial(all_at_once, 1), threads=[None])},
            check=agree(0.02),
            target=0.77,  # at most 30% slower
        )
