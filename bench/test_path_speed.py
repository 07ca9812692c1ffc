"""Sweeps over C. Each side must come within a gap of 1e-4."""

import signal
from contextlib import contextmanager

import numpy as np
import pytest
import workloads
from exact_peers import objective
from racing import Row, best_seconds
from sklearn.linear_model import LogisticRegressionCV
from sklearn.model_selection import StratifiedKFold

import fastsoftmax as fs

GAP = 1e-4
PEER_SECONDS = 150


# The data, the largest C of a range of five decades, and the peer's best solver with the loosest
# power of ten for `tol` at which a single fit at that C reached the gap.
SWEEPS = {
    "letter": (workloads.letter, 1e2, "newton-cholesky", 1e-3),
    "MNIST, 10,000 rows": (workloads.first_mnist_rows, 1e1, "newton-cg", 1e-6),
    "CLINC150": (workloads.clinc150, 1e3, "lbfgs", 1e-7),
    "20news": (workloads.news20, 1e3, "newton-cg", 1e-6),
}
TARGETS = {"letter": 30, "MNIST, 10,000 rows": 30, "CLINC150": 15, "20news": 15}


def sweep(name, count):
    load, largest, *_ = SWEEPS[name]
    X, y, *_ = load()
    return X, np.unique(y, return_inverse=True)[1], np.geomspace(largest / 1e5, largest, count)


def optima(X, y, Cs):
    path = fs.regularization_path(X, y, Cs, tol=1e-6)
    return np.array([objective(X, y, *point) for point in zip(*path[:3], strict=True)])


@contextmanager
def time_limit(seconds):
    def stop(*_):
        raise TimeoutError

    previous = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("name", SWEEPS)
def test_cross_validation(rows, name):
    """Gaps are checked along the first fold's path. A peer past the target is stopped."""
    X, y, Cs = sweep(name, 10)
    folds, (solver, tol) = list(StratifiedKFold(5).split(X, y)), SWEEPS[name][2:]
    first = X[folds[0][0]], y[folds[0][0]]
    best, values = optima(*first, Cs), []

    def note_value(model, *_):
        values.append(objective(*first, model.C, model.coef_, model.intercept_))
        return 0

    fs.SoftmaxRegressionCV(Cs=Cs, cv=folds[:1], scoring=note_value).fit(X, y)
    assert max(values / best - 1) < GAP
    ours, seconds = best_seconds(lambda: fs.SoftmaxRegressionCV(Cs=Cs).fit(X, y))

    peer = LogisticRegressionCV(Cs=Cs, cv=5, scoring="neg_log_loss", l1_ratios=[0], n_jobs=-1)
    peer.set_params(use_legacy_attributes=False).fit(np.eye(3).repeat(5, 0), np.arange(15) // 5)
    peer.set_params(solver=solver, tol=tol, max_iter=10_000)
    limit = min(PEER_SECONDS, max(20, 1.1 * TARGETS[name] * seconds))
    note = f"C from {Cs[0]:g} to {Cs[-1]:g}; chose {ours.C_:.3g}; "
    try:
        with time_limit(limit):
            theirs = best_seconds(lambda: peer.fit(X, y))[1]
    except TimeoutError:
        theirs, note = limit, note + "the peer was stopped, so the ratio is a lower bound"
    else:
        points = zip(Cs, peer.coefs_paths_[0, 0], strict=True)
        gap = max([objective(*first, C, w[:, :-1], w[:, -1]) for C, w in points] / best - 1)
        note += f"the peer's worst gap is {gap:.0e}"
        assert gap < GAP, f"{note}, after {theirs:.3g} s against {seconds:.3g} s"
    work, label = f"10 values of C × 5 folds, {name}", f"LogisticRegressionCV, {solver}"
    rows.append(Row(work, seconds, label, theirs, TARGETS[name], note))


@pytest.mark.parametrize("name", SWEEPS)
def test_a_path_beside_its_slowest_single_fit(rows, name):
    """Every third of the weakest penalties is fitted alone, which can only understate the ratio."""
    X, y, Cs = sweep(name, 20)
    path, seconds = best_seconds(lambda: fs.regularization_path(X, y, Cs))
    singles = []
    for i in (13, 16, 19):
        alone, taken = best_seconds(lambda i=i: fs.SoftmaxRegression(C=Cs[i]).fit(X, y))
        expected = objective(X, y, Cs[i], alone.coef_, alone.intercept_)
        found = objective(X, y, Cs[i], path.coefs[i], path.intercepts[i])
        assert found == pytest.approx(expected, rel=1e-5)
        singles.append(taken)
    note = f"costs {seconds / max(singles):.1f} single fits"
    work = f"A path of 20 values of C, {name}"
    rows.append(Row(work, seconds, "6 × its slowest single fit", 6 * max(singles), 1, note))


@pytest.mark.parametrize("name", ["red_wine", "digits", "letter"])
def test_a_default_search_beside_single_fits(rows, name):
    X, y, *_ = getattr(workloads, name)()
    search, seconds = best_seconds(lambda: fs.SoftmaxRegressionCV().fit(X, y))
    chosen, weakest = (
        best_seconds(lambda C=C: fs.SoftmaxRegression(C=C).fit(X, y))[1]
        for C in (search.C_, search.Cs_[-1])
    )
    note = f"costs {seconds / chosen:.0f} fits at its C, or {seconds / weakest:.0f} at the largest"
    rows.append(Row(f"Default search, {name}", seconds, "10 fits at its C", 10 * chosen, 1, note))
