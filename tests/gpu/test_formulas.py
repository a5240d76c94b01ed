"""The GPU's distances are the CPU's, to the bit."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

from densescan.gpu import device, formulas
from densescan.metrics.catalogue import make_metric


@pytest.mark.parametrize("size", [1e-320, 1e-160, 1, 1e160, 1e300])
@pytest.mark.parametrize(
    "name",
    ["euclidean", "sqeuclidean", "seuclidean", "manhattan", "chebyshev", "cosine", "correlation"],
)
def test_formulas_agree_to_the_bit(name, size):
    rng = np.random.default_rng(0)
    X, pairs = rng.normal(size=(40, 7)).clip(-1, 1) * size, rng.integers(40, size=(300, 2))
    X[0] = 0
    metric = make_metric(name, metric_params={"V": rng.random(7)} if name == "seuclidean" else None)
    with device.open_device("cuda", None, None, False) as gpu:
        rows = formulas.Placed(formulas.as_rows(gpu.tensor(X), metric), gpu.tensor(np.arange(40)))
        measured = formulas.measure(metric, rows, rows, gpu.tensor(pairs, torch.int32), gpu)
    assert_array_equal(measured.cpu(), metric.paired(X, pairs[:, 0], X, pairs[:, 1]))


def test_a_formula_that_the_gpu_lacks_fails():
    with pytest.raises(NotImplementedError, match="no formula for metric 'hamming'"):
        formulas.as_rows(torch.ones((2, 2)), make_metric("hamming"))
