import numpy as np
import pytest

from fastclf import NearestCentroid, Perceptron
from fastclf._base.memory import memory_limit


@pytest.mark.skipif(memory_limit() < 12 * 2**30, reason="reserves 8 GiB, though it writes a page")
def test_over_two_billion_values():
    X, y = np.zeros((2**19 + 2, 2**12), np.float32), np.zeros(2**19 + 2, int)
    X[-1, -1], y[-1] = 5, 1
    for model in NearestCentroid(), Perceptron(max_iter=1, tol=None, shuffle=False):
        assert np.flatnonzero(model.fit(X, y).predict(X)).tolist() == [len(y) - 1]
    X[-1, -1] = np.nan
    with pytest.raises(ValueError, match="row 524289, column 4095"):
        model.fit(X, y)
