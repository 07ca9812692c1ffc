"""SoftmaxRegression's default fit, at a gap of 1e-5, beside the fastest peer at a gap of 1e-4."""

import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pytest
import workloads
from exact_peers import (
    PEER_GAP,
    Problem,
    fastest_peer,
    objective,
    quietly,
    row_beside,
    run,
    solvers_of,
    time_our_fit,
)
from racing import Row, best_seconds, limited, pause
from sklearn.linear_model import LogisticRegression

import fastsoftmax as fs


class Workload(NamedTuple):
    load: Callable
    target: float
    C: float = 1
    optimum: float | None = None
    l1_ratio: float = 0
    # On large workloads only the fastest peers run, from about the iterations that they need.
    peers: dict[str, int] | None = None

    def problem(self):
        return Problem(*self.load()[:2], self.C, self.l1_ratio, self.optimum)


WORKLOADS = {
    "MNIST": Workload(lambda: workloads.mnist(np.float32), 45, 1, 0.2321177, 0, {"intelex": 280}),
    "covertype": Workload(workloads.covertype, 20, 1, 0.6290763, 0, {"newton-cholesky": 2}),
    "letter": Workload(workloads.letter, 35, 1, 0.8255035),
    "digits": Workload(workloads.digits, 35, 1, 0.009478214),
    "red wine": Workload(workloads.red_wine, 10),
    "iris": Workload(workloads.iris, 10, 1, 0.1925754),
    "CLINC150": Workload(workloads.clinc150, 12, 100, 0.0478352, 0, {"lbfgs": 110}),
    "20news": Workload(workloads.news20, 8, 10, 0.3551255, 0, {"sag": 20}),
    "L1, MNIST 10,000": Workload(workloads.first_mnist_rows, 5, 0.1, 0.5559872, 1, {"Cyanure": 21}),
    # The other optima are the lowest values that any solver has reached.
    "20news counts": Workload(workloads.news20_counts, 2, 1, 0.0605102, 0, {"newton-cg": 16}),
    "L1, 20news": Workload(workloads.news20, 3, 10, 0.3106749, 1, {"saga": 2}),
    "Elastic net, 20news": Workload(workloads.news20, 3, 10, 0.4302649, 0.5, {"saga": 2}),
    "weak, raw MNIST": Workload(workloads.mnist, 4, peers={"newton-cg": 8}),
    "weak, 20news": Workload(workloads.news20, 4, 1e6, peers={"newton-cg": 16}),
}
TABLE_PEERS = {
    "glum": 4,
    "newton-cholesky": 4,
    "glmnet": 6,
    "adelie": 6,
    "LIBLINEAR": 4,
    "skglm": 2,
}
TEXT_PEERS = {"LIBLINEAR dual": 6, "LIBLINEAR": 8, "newton-cg": 6, "glmnet": 6, "skglm": 4}
for title, load, (ridge_C, lasso_C), ridge_target, peers in [
    ("adult", workloads.adult, (1, 0.1), 6, TABLE_PEERS),
    ("covertype", workloads.two_covertypes, (1, 0.1), 6, TABLE_PEERS),
    ("20news", workloads.two_newsgroups, (10, 10), 3, TEXT_PEERS),
    ("characters", workloads.character_ngrams, (10, 10), 3, TEXT_PEERS),
]:
    WORKLOADS[f"binary L2, {title}"] = Workload(load, ridge_target, ridge_C, peers=peers)
    WORKLOADS[f"binary L1, {title}"] = Workload(load, 3, lasso_C, l1_ratio=1, peers=peers)
for *shape, noise in [
    (20_000, 128, 400, 1.8),
    (15_000, 256, 600, 1),
    (50_000, 512, 1000, 1.8),
    (15_000, 64, 5000, 1),
]:
    WORKLOADS["probe, {:,} × {}, {:,} classes".format(*shape)] = Workload(
        partial(workloads.probe, *shape, noise), 12, 30, peers={"newton-cg": 6, "lbfgs": 60}
    )


@pytest.mark.parametrize("name", WORKLOADS)
def test_default_fit(request, rows, name):
    workload, option = WORKLOADS[name], request.config.getoption
    problem, starts = workload.problem(), workload.peers or {}
    if option("all_peers") or not starts:
        starts = starts | {peer: 4 for peer in solvers_of(problem) if peer not in starts}
    if not starts.keys() & solvers_of(problem).keys():
        pytest.skip(f"needs one of {list(starts)}, or --all-peers")
    ours = time_our_fit(problem)
    finish = fastest_peer(problem, starts, option("peer_seconds"))
    rows.append(row_beside(f"{name}, C = {workload.C:g}", ours, finish, target=workload.target))


def test_l1_beside_saga(request, rows):
    """saga needs minutes, so it is stopped once it is past the target."""
    problem, target = WORKLOADS["L1, MNIST 10,000"].problem(), 50
    ours = time_our_fit(problem)
    limit = min(request.config.getoption("peer_seconds"), 1.1 * target * ours[0])
    epoch = run(problem, solvers_of(problem)["saga"][0], 3).seconds / 3
    finish = fastest_peer(problem, {"saga": int(1.3 * limit / epoch) + 1}, limit)
    rows.append(row_beside("L1, MNIST 10,000, C = 0.1", ours, finish, target=target))


def measured_fit(X, y, C=1):
    """Seconds, passes and peak bytes. NumPy and the kernels report to tracemalloc."""
    tracemalloc.start()
    try:
        start = time.perf_counter()
        model = fs.SoftmaxRegression(C=C).fit(X, y)
        seconds, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert model.converged_
    return seconds, int(model.history_["passes"][-1]), peak


def test_a_thousand_classes_beside_their_products(rows):
    """A pass is two products. They are timed on a fifth of the rows, which stays in memory."""
    X, y, *_ = workloads.probe(100_000, 768, 1000, 1.8)
    part, coef = X[:20_000], np.ones((768, 1000), np.float32)
    one_pass = 5 * best_seconds(lambda: part.T @ (part @ coef))[1]
    pause()
    model, seconds = best_seconds(lambda: fs.SoftmaxRegression(C=30).fit(X, y))
    assert model.converged_
    work, note = "probe, 100,000 × 768, 1,000 classes", f"{model.history_['passes'][-1]} passes"
    rows.append(Row(work, seconds, "sgemm, 30 passes", 30 * one_pass, 1, note))


@pytest.mark.parametrize("name", ["weak, raw MNIST", "weak, 20news", "20news counts"])
def test_beside_the_wait_for_an_unconverged_default(rows, name):
    (X, y, *_), C = WORKLOADS[name].load(), WORKLOADS[name].C
    ours, seconds = best_seconds(lambda: fs.SoftmaxRegression(C=C).fit(X, y))
    assert ours.converged_
    peer, theirs = best_seconds(lambda: quietly(LogisticRegression(C=C).fit, X, y))
    numbers = np.unique(y, return_inverse=True)[1]
    excess = objective(X, numbers, C, peer.coef_, peer.intercept_) / ours.history_["loss"][-1] - 1
    note = f"{ours.history_['passes'][-1]} passes; the peer ends {excess:.0%} above the optimum"
    rows.append(Row(name, seconds, "default LogisticRegression", theirs, 1 / 4, note))


def test_ten_times_the_rows(rows):
    X, y, *_ = workloads.blobs(2_000_000, 50, 10)
    X *= np.geomspace(0.1, 1000, X.shape[1], dtype=X.dtype)
    measured_fit(X[:1000], y[:1000])  # the first fit imports
    few, many = (measured_fit(X[:count], y[:count]) for count in (len(X) // 10, len(X)))
    for count, (seconds, passes, peak) in ((len(X) // 10, few), (len(X), many)):
        note = f"{passes} passes; {peak / 1e6:.0f} MB beside {X[:count].nbytes / 1e6:.0f} MB of X"
        rows.append(Row(f"{count:,} × 50, 10 classes", seconds, note=note))
    assert many[2] < 11 * few[2]


@pytest.mark.parametrize("name", ["many classes", "many features"])
def test_a_large_model(rows, name):
    if name == "many classes":
        classes, (X, y, *_) = 1000, workloads.blobs(10_000, 2048, 1000)
        size = X.nbytes
    else:
        classes, random = 10, np.random.default_rng(0)
        y = np.arange(50_000) % classes
        X = workloads.word_counts(random, y, 1_000_000, 50).astype(np.float32) / np.float32(10)
        size = X.data.nbytes + X.indices.nbytes
    seconds, passes, peak = measured_fit(X, y)
    model = X.dtype.itemsize * X.shape[1] * classes
    note = (
        f"{passes} passes; {peak / 1e6:.0f} MB beside {size / 1e6:.0f} MB of X and "
        f"{model / 1e6:.0f} MB of coefficients"
    )
    rows.append(Row(f"{len(y):,} × {X.shape[1]:,}, {classes:,} classes", seconds, note=note))


def our_curve(problem):
    """A fit for each number of iterations, up to the default fit's."""
    for count in range(1, problem.model().fit(problem.X, problem.y).n_iter_[0] + 1):
        start = time.perf_counter()
        model = quietly(problem.model(max_iter=count).fit, problem.X, problem.y)
        yield time.perf_counter() - start, problem.gap(model.coef_, model.intercept_)


def peer_curve(problem, solver, limit):
    for count in 2 ** np.arange(12):
        _, seconds, gap = run(problem, solver, int(count))
        yield seconds, gap
        if 2 * seconds > limit or gap < PEER_GAP:
            return


def test_gap_against_time(request):
    if not (path := request.config.getoption("plot")):
        pytest.skip("--plot names no file")
    from matplotlib.figure import Figure

    figure, colours = Figure((9, 3.8), layout="constrained"), {}
    panels = figure.subplots(1, 2, sharey=True)
    for axes, name, limit in zip(panels, ("letter", "digits"), (0.7, 0.25), strict=True):
        problem = WORKLOADS[name].problem()
        pause()
        axes.loglog(*zip(*our_curve(problem), strict=True), "ko-", ms=4, label="fastsoftmax")
        for peer, (solver, limits) in solvers_of(problem).items():
            with limited(limits[0]):
                quietly(solver, 1)
                pause()
                points = zip(*peer_curve(problem, solver, limit), strict=True)
            colour = colours.setdefault(peer, f"C{len(colours)}")
            axes.loglog(*points, ".-", color=colour, linewidth=1, label=peer)
        axes.axhline(PEER_GAP, color="grey", linestyle=":", linewidth=1)
        rows, features = problem.X.shape
        axes.set(title=f"{name}, {rows:,} × {features}, unscaled", xlabel="seconds")
    panels[0].set(ylabel="(objective − optimum) / optimum", ylim=(1e-6, 1e3))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=90)
