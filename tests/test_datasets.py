import numpy as np
import pytest

from fastsoftmax.datasets import make_spiral


def test_spiral_follows_its_definition_arm_by_arm():
    X, y = make_spiral(random_state=0)
    random, r = np.random.RandomState(0), np.linspace(0, 1, 100)
    for arm in range(3):
        t = np.linspace(4 * arm, 4 * arm + 4, 100) + 0.2 * random.randn(100)
        np.testing.assert_allclose(X[y == arm], np.c_[r * np.sin(t), r * np.cos(t)], atol=1e-14)
    assert y.tolist() == sorted([0, 1, 2] * 100)


def test_spiral_sizes():
    assert make_spiral(7, 4, random_state=np.random.default_rng(0))[0].shape == (28, 2)
    with pytest.raises(ValueError, match="n_per_class"):
        make_spiral(0)
