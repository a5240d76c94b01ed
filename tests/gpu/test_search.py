"""The GPU's filters, order of rows and buffers."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import densescan
from densescan.gpu import device
from densescan.gpu.search import batches, filters, order
from densescan.metrics.catalogue import make_metric
from tests.support import shapes
from tests.support.gpu import assert_as_on_cpu


def test_unsure_pairs_past_their_buffer(algorithm, monkeypatch):
    monkeypatch.setattr(batches, "_UNSURE_ROOM", 1)
    X = np.delete(np.indices((10, 10)).reshape(2, -1).T, [14, 37, 52, 55], axis=0)
    assert_as_on_cpu(X, 1, algorithm=algorithm, new=X + 0.5)


def test_a_clump_too_far_out_for_half_precision_takes_the_tree():
    X, metric = np.random.default_rng(0).normal(size=(1000, 64)) / 12, make_metric("euclidean")
    strays, clump = X.copy(), X.copy()
    strays[::10] *= 3000
    clump[::10] += 40
    with device.open_device("cuda", None, None, False) as gpu:
        chosen = [
            filters.choose_filter(rows[:256], metric, 1, "auto", gpu) for rows in (X, strays, clump)
        ]
    assert [each.algorithm for each in chosen] == ["brute", "brute", "grid"]


@pytest.mark.parametrize("shape", [shapes.distant_clumps, shapes.heavy_tails, shapes.blobs])
def test_the_order_keeps_neighbours_together(shape):
    X = shape(np.random.default_rng(0), 6000, 2)
    with device.open_device("cuda", None, None, False) as gpu:
        rows = order.curve_order(gpu.tensor(X), gpu.tensor(np.ones(2)), 1e-6).cpu().numpy()
    assert_array_equal(np.sort(rows), np.arange(len(X)))
    steps = np.hypot(*np.diff(X[rows], axis=0).T)
    assert np.median(steps) <= 8 * np.median(densescan.k_distances(X, 2))
