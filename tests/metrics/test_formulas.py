"""The vectorised formulas give the very bits of a scalar loop in column order."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from densescan.metrics.catalogue import make_metric


def in_order(terms):
    return terms.cumsum(axis=1)[:, -1]


def unit(X, centred):
    if centred:
        X = X - X[:, :1]
        X = X - in_order(X)[:, None] / X.shape[1]
    return X / np.sqrt(in_order(X * X))[:, None]


IN_COLUMN_ORDER = {
    "euclidean": lambda A, B: np.sqrt(in_order((A - B) ** 2)),
    "sqeuclidean": lambda A, B: in_order((A - B) ** 2),
    "manhattan": lambda A, B: in_order(np.abs(A - B)),
    "cosine": lambda A, B: in_order((unit(A, False) - unit(B, False)) ** 2) / 2,
    "correlation": lambda A, B: in_order((unit(A, True) - unit(B, True)) ** 2) / 2,
}


def row_by_row(name, A, B):
    rows = np.arange(len(A))
    return make_metric(name).paired(A, rows, B, rows)


@pytest.mark.parametrize("dtype", ["float64", "float32", "float16", "uint8", "int8"])
@pytest.mark.parametrize("name", IN_COLUMN_ORDER)
def test_sums_run_in_column_order(name, dtype):
    rng = np.random.default_rng(0)
    for width in (3, 31, 32, 33, 64, 389):
        A, B = rng.uniform(0 if dtype == "uint8" else -127, 127, (2, 50, width))
        A = A.astype(dtype)
        assert_array_equal(row_by_row(name, A, B), IN_COLUMN_ORDER[name](A.astype(float), B))


@pytest.mark.parametrize("name", ["cosine", "correlation"])
def test_either_row_may_be_extreme_or_zero(name):
    A, B = np.random.default_rng(0).normal(size=(2, 5, 70))
    expected = row_by_row(name, A, B)
    for a, b in [(2.0**-700, 1), (1, 2.0**700), (2.0**700, 2.0**-700)]:
        assert_array_equal(row_by_row(name, A * a, B * b), expected)
    assert_array_equal(row_by_row(name, A * 0, B), 1)
    assert_array_equal(row_by_row(name, A * 2.0**700, B * 0), 1)


@pytest.mark.parametrize("width", [1, 32])
@pytest.mark.parametrize("dtype", ["float16", "uint8", "int8"])
def test_every_short_value_is_read_exactly(dtype, width):
    size = np.dtype(dtype).itemsize
    values = np.arange(256**size, dtype=f"u{size}").view(dtype)
    A = values[np.isfinite(values)].reshape(-1, width)
    assert_array_equal(row_by_row("manhattan", A, A.astype(float)), 0)
