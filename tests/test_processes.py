"""Threads, forks, signals and memory."""

import gc
import os
import signal
import sys
import sysconfig
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
import reference
from estimators import ESTIMATORS, each_estimator, fitted_scores
from numpy.testing import assert_array_equal
from processes import in_child, needs_fork, run_python
from sklearn.base import clone
from threadpoolctl import threadpool_info, threadpool_limits

import fastsoftmax as fs
from fastsoftmax._kernels.runtime import threads

# Large enough for the threads to share the work.
X, y = reference.blobs(300, 400, 6)
X = X.astype(np.float32)
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture(autouse=True)
def _two_blas_threads():
    with threadpool_limits(2, "blas"):
        yield


def test_softmax_needs_neither_scipy_nor_scikit_learn():
    code = "import sys, fastsoftmax as fs; fs.softmax([1, 2]); print(*sys.modules)"
    loaded = set(run_python(code).stdout.split())
    assert "fastsoftmax.functional" in loaded
    assert not loaded & {"scipy", "sklearn"}


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free threading")
def test_no_compiled_module_turns_the_gil_on():
    code = (
        "import importlib, pkgutil, sys, fastsoftmax._kernels as kernels\n"
        "for module in pkgutil.walk_packages(kernels.__path__, kernels.__name__ + '.'):\n"
        "    importlib.import_module(module.name)\n"
        "print(sys._is_gil_enabled(), 'fastsoftmax._kernels.runtime.native' in sys.modules)"
    )
    assert run_python(code).stdout.split() == ["False", "True"]


def test_the_environment_chooses_the_instruction_set(isa):
    code = "import fastsoftmax as fs; print(fs.runtime_info()['isa'])"
    assert run_python(code, FASTSOFTMAX_ISA=isa.upper()).stdout.strip() == isa


def test_an_unknown_instruction_set_is_refused():
    code = "import fastsoftmax as fs; fs.runtime_info()"
    assert "FASTSOFTMAX_ISA is 'mmx'" in run_python(code, FASTSOFTMAX_ISA="mmx").stderr


@each_estimator()
def test_python_threads_that_crowd_the_machine_get_the_same_bits(model):
    model.set_params(n_threads=3)
    expected = model.fit(X, y).decision_function(X)
    with ThreadPoolExecutor(6) as pool:
        before = blas_threads()
        fits = [pool.submit(fitted_scores, model, X, y) for _ in range(4)]
        predictions = [pool.submit(model.decision_function, X) for _ in range(12)]
        for job in fits + predictions:
            assert_array_equal(job.result(), expected)
        assert blas_threads() == before


def test_blas_is_held_from_the_first_fit_to_the_last_on_any_thread():
    if not blas_threads():
        pytest.skip("this BLAS, such as Accelerate, has no count to hold")
    hold = threads.serial_blas
    with ThreadPoolExecutor(1) as pool:
        with hold:
            pool.submit(hold.__enter__).result()
        assert blas_threads() == {1}
        pool.submit(hold.__exit__).result()
        assert blas_threads() == {2}
        pool.submit(hold.__enter__).result()
        with hold:
            pool.submit(hold.__exit__).result()
            assert blas_threads() == {1}
        assert blas_threads() == {2}


def test_joblib_processes_get_the_same_bits():
    models = [clone(model).set_params(n_threads=2) for model in ESTIMATORS.values()]
    # Every array reaches the workers as a read-only memory map.
    parallel = joblib.Parallel(2, max_nbytes=0, timeout=120)
    fitted = parallel(joblib.delayed(model.fit)(X, y) for model in models)
    for theirs, model in zip(fitted, models, strict=True):
        assert_array_equal(theirs.decision_function(X), fitted_scores(model, X, y))


def scores_of_all():
    return [fitted_scores(clone(m).set_params(n_threads=2), X, y) for m in ESTIMATORS.values()]


def test_a_spawned_process_gets_the_same_bits():
    for theirs, ours in zip(in_child("spawn", scores_of_all), scores_of_all(), strict=True):
        assert_array_equal(theirs, ours)


@needs_fork
@each_estimator()
def test_fit_then_fork_then_fit(model):
    expected = fitted_scores(model.set_params(n_threads=2), X, y)
    assert_array_equal(in_child("fork", fitted_scores, model, X, y), expected)


@needs_fork
def test_fork_while_another_thread_fits():
    model = fs.SoftmaxSGD(max_steps=50, n_threads=2, random_state=0)
    expected, started, done = fitted_scores(model, X, y), threading.Event(), threading.Event()
    endless = clone(model).set_params(
        max_steps=10**9, callback=lambda _: started.set() or done.is_set()
    )
    with ThreadPoolExecutor(1) as pool:
        before, job = blas_threads(), pool.submit(endless.fit, X, y)
        try:
            assert started.wait(60)
            assert_array_equal(in_child("fork", fitted_scores, model, X, y), expected)
            assert in_child("fork", blas_threads) == before
        finally:
            done.set()
        job.result()


@needs_fork
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_fork_inherits_no_lock_from_another_threads_set_up():
    """Up to Python 3.11, functools.cached_property would hold one lock for all instances."""
    rows = np.random.default_rng(0).normal(size=(100_000, 20))
    labels, done = rows[:, :3].argmax(axis=1), threading.Event()
    fs.SoftmaxRegression().fit(rows[:100], labels[:100])

    def set_up_fits():
        while not done.is_set():
            fs.SoftmaxRegression(max_iter=0).fit(rows, labels)

    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(set_up_fits)
        try:
            for _ in range(25):
                time.sleep(0.003)
                if not (child := os.fork()):
                    signal.signal(signal.SIGALRM, signal.SIG_DFL)
                    signal.alarm(60)
                    try:
                        fs.SoftmaxRegression().fit(rows[:100], labels[:100])
                        os._exit(0)
                    finally:
                        os._exit(1)
                assert os.waitpid(child, 0)[1] == 0
        finally:
            done.set()
        job.result()


@needs_fork
def test_a_fork_waits_while_another_thread_changes_the_count_of_blas_threads(monkeypatch):
    has_begun, blas_lock = threading.Event(), threading.Lock()

    def set_slowly(count):
        if blas_lock.acquire(blocking=False):
            has_begun.set()
            time.sleep(0.1)
            blas_lock.release()

    def enter_and_leave():
        with threads.serial_blas:
            pass

    limit = threads._Limit(lambda: 2, set_slowly)
    monkeypatch.setattr(threads, "_blas_limits", lambda: ([limit], []))
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(enter_and_leave)
        assert has_begun.wait(60)
        if not (child := os.fork()):
            os._exit(blas_lock.locked())
        assert os.waitpid(child, 0)[1] == 0
        job.result()


@pytest.mark.parametrize("model", ["sgd", "mlp"], indirect=True)
@pytest.mark.parametrize("batch_size", [1, 100])
def test_ctrl_c_ends_a_long_fit(model, batch_size):
    expected, before, sent = fitted_scores(model, X, y), blas_threads(), []

    def interrupt():
        sent.append(time.process_time())
        signal.raise_signal(signal.SIGINT)

    endless = clone(model).set_params(max_steps=10**12, batch_size=batch_size, n_threads=1)
    # A shell starts background jobs with this signal ignored.
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.1, interrupt).start()
        with pytest.raises(KeyboardInterrupt):
            endless.fit(X, y)
    finally:
        signal.signal(signal.SIGINT, previous)
    # Processor time, which a busy machine does not stretch.
    assert time.process_time() - sent[0] < 1
    assert blas_threads() == before
    assert_array_equal(fitted_scores(endless.set_params(**model.get_params()), X, y), expected)


def native_threads():
    return len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0


def test_a_thousand_fits_leak_nothing():
    models = [clone(model).set_params(n_threads=2) for model in ESTIMATORS.values()]
    for model in models:
        model.set_params(**{"max_steps": 2} if hasattr(model, "max_steps") else {})
    rows, labels = X[:24, :3], np.arange(24) % 3

    def memory_after(fits):
        for number in range(fits):
            models[number % len(models)].fit(rows, labels).predict(rows)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    memory_after(len(models))
    counts = blas_threads(), native_threads(), sys.getrefcount(rows)
    # The kernels take their memory from Python's allocator, so this sees it.
    tracemalloc.start()
    try:
        settled, final = memory_after(200), memory_after(800)
    finally:
        tracemalloc.stop()
    assert final - settled < 800 * 64
    assert blas_threads() == counts[0]
    assert native_threads() <= counts[1]
    assert sys.getrefcount(rows) == counts[2]
