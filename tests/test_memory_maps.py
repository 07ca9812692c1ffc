"""Data on a disk: read-only, in half precision, and larger than the memory allowed."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import reference
from estimators import each_estimator, fitted_scores, has_softmax
from numpy.testing import assert_allclose

import fastsoftmax as fs


@each_estimator(has_softmax)
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(400, 9), (40, 700)])
def test_a_read_only_map_gives_the_model_of_an_array(tmp_path, model, dtype, shape):
    X, y = reference.blobs(*shape)
    np.save(tmp_path / "X.npy", X := X.astype(dtype))
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    assert_allclose(fitted_scores(model, mapped, y), fitted_scores(model, X, y), atol=1e-5)


CAPPED = """
import faulthandler, resource, sys
import numpy as np
import fastsoftmax as fs

faulthandler.dump_traceback_later(300, exit=True)  # OpenBLAS waits for ever for memory
X, y = np.load("X.npy", mmap_mode="r"), np.load("y.npy")
models = [
    fs.SoftmaxRegression(),
    fs.SoftmaxRegression(l1_ratio=1, C=0.01, tol=1e-2),
    fs.SoftmaxRegressionCV(Cs=[1.0], cv=2, tol=1e-2),
    fs.SoftmaxSGD(epochs=1, random_state=0),
    fs.SoftmaxMLP((16,), epochs=1, random_state=0),
]
for model in models:
    resource.setrlimit(resource.RLIMIT_DATA, (resource.RLIM_INFINITY,) * 2)
    model.fit(X[:: len(X) // 3000], y[:: len(X) // 3000])
    # The cap comes on top of what Python and its libraries have reserved, most of it never used.
    held = int(open("/proc/self/status").read().split("VmData:")[1].split()[0]) << 10
    resource.setrlimit(resource.RLIMIT_DATA, (held + X.nbytes // 4, resource.RLIM_INFINITY))
    try:
        np.empty(X.nbytes // 2, np.uint8)
        sys.exit("The cap has no effect.")
    except MemoryError:
        print(model.fit(X, y).score(X, y))
print(models[0].history_["loss"][-1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux caps all allocated memory")
def test_a_file_sorted_by_class_and_four_times_the_memory_allowed(tmp_path):
    X, y = reference.blobs(5000, 200, 4)
    X, y, repeats = X[y.argsort()].astype(np.float16), np.sort(y), 200
    mapped = np.lib.format.open_memmap(tmp_path / "X.npy", "w+", X.dtype, (repeats * 5000, 200))
    for label in range(4):
        mapped.reshape(4, repeats, -1, 200)[label] = X[y == label]
    np.save(tmp_path / "y.npy", y.repeat(repeats))
    code = f"import sys; sys.path.insert(0, {str(Path(fs.__file__).parents[1])!r})" + CAPPED
    run = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    (tmp_path / "X.npy").unlink()
    assert run.returncode == 0, run.stderr
    *accuracies, objective = map(float, run.stdout.split())
    expected = fs.SoftmaxRegression(C=repeats, tol=1e-8).fit(X, y)
    assert objective == pytest.approx(expected.history_["loss"][-1], rel=1e-5)
    assert min(accuracies) > expected.score(X, y) - 0.03
