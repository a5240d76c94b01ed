"""Wide float16 and bytes give what the same values give as float64, and are never widened whole."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import densescan
from densescan import DBSCAN, HDBSCAN, OPTICS, k_distances, sweep
from densescan.engine.transform import fit_transform
from densescan.metrics.cells import as_doubles
from tests.support import oracle

SHORT = ["float16", "uint8", "int8"]


def clumps(dtype, n_rows=150, width=41):
    """They reach the type's limits, where its own arithmetic would overflow."""
    rng = np.random.default_rng(0)
    low, high = {"float16": (-65504, 65504), "uint8": (0, 255), "int8": (-128, 127)}[dtype]
    X = rng.random((4, width))[rng.integers(4, size=n_rows)]
    X += rng.normal(size=X.shape) * rng.uniform(0.02, 0.2, (n_rows, 1))
    X = (low + (high - low) * X.clip(0, 1)).astype(dtype)
    X[:2], X[2] = 0, 7
    return X


def assert_same_summary(model, reference):
    found, expected = model.summary(), reference.summary()
    for name in expected:
        assert_array_equal(np.stack(found[name]), np.stack(expected[name]), strict=True)


@pytest.mark.parametrize("dtype", SHORT)
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "manhattan"])
def test_dbscan_matches_the_oracle(metric, dtype):
    X = clumps(dtype)
    apart = oracle.distances(X.astype(float), X.astype(float), metric)
    eps = np.median(np.sort(apart)[:, 4])
    model = DBSCAN(eps, metric=metric).fit(X)
    oracle.assert_textbook(model, apart <= eps)
    assert_array_equal(model.components_, X[model.core_sample_indices_].astype(float), strict=True)


@pytest.mark.parametrize("dtype", SHORT)
@pytest.mark.parametrize("metric", ["cosine", "seuclidean", "hamming", "jaccard", "braycurtis"])
def test_a_model_does_all_that_one_of_float64_does(metric, dtype, tmp_path):
    X = clumps(dtype)
    wide = X.astype(float)
    cores = k_distances(wide, metric=metric)
    assert_array_equal(k_distances(X, metric=metric), cores)
    eps = max(np.median(cores), 1e-9)
    model, reference = (DBSCAN(eps, metric=metric).fit(rows) for rows in (X, wide))
    model.save(tmp_path / "model", keep_rows=True)
    for each in (pickle.loads(pickle.dumps(model)), densescan.load(tmp_path / "model"), model):
        assert_array_equal(each.labels_, reference.labels_)
        assert_array_equal(each.components_, reference.components_, strict=True)
        assert_array_equal(each.assign_noise(), reference.assign_noise())
        assert_array_equal(each.predict(wide), reference.predict(X))
        assert_same_summary(each, reference)


@pytest.mark.parametrize("dtype", SHORT)
def test_hierarchies_match_those_of_float64(dtype):
    X = clumps(dtype)
    if dtype == "float16":
        X[5, 3], X[6, 40], X[7, 0] = np.nan, np.inf, -np.inf
    wide = X.astype(float)
    model, reference = (HDBSCAN(store_centers="both").fit(rows) for rows in (X, wide))
    for name in ("labels_", "probabilities_", "centroids_", "medoids_"):
        assert_array_equal(getattr(model, name), getattr(reference, name), strict=True)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), reference.predict(wide))
    assert_array_equal(OPTICS().fit(X[8:]).reachability_, OPTICS().fit(wide[8:]).reachability_)
    assert_array_equal(sweep(X[8:]).k_distances(), k_distances(wide[8:]))


@pytest.mark.parametrize("dtype", ["float16", "uint8", "bool"])
@pytest.mark.parametrize("width", [41, 300])
def test_repeated_and_mostly_zero_rows(dtype, width):
    rng = np.random.default_rng(0)
    X = (rng.random((12, width)) < 0.02).astype(dtype)[rng.integers(12, size=1500)]
    for algorithm in ("auto", "kd_tree"):
        model, reference = (
            DBSCAN(1.5, algorithm=algorithm).fit(rows) for rows in (X, X.astype(float))
        )
        assert_array_equal(model.labels_, reference.labels_)
        assert_array_equal(model.predict(X), reference.labels_)


def test_components_follow_the_latest_fit():
    model = DBSCAN(1e9)
    assert not hasattr(model, "components_")
    for dtype in SHORT:
        assert_array_equal(model.fit(clumps(dtype)).components_, clumps(dtype))


@pytest.mark.parametrize(("value", "what"), [(np.nan, "NaN"), (-np.nan, "NaN"), (-np.inf, "inf")])
def test_a_float16_that_is_not_finite_is_named(value, what):
    X = clumps("float16")
    X[9, 4] = value
    with pytest.raises(ValueError, match=f"Row 9, column 4 of X is {what}"):
        DBSCAN().fit(X)


def test_every_finite_float16_widens_exactly():
    values = np.arange(2**16, dtype=np.uint16).view(np.float16)
    values = values[np.isfinite(values)][1:].reshape(1, -1)
    assert as_doubles(values).tobytes() == values.astype(float).tobytes()


@pytest.mark.parametrize("scaling", [None, "standard", "robust"])
def test_transforms_do_not_overflow(scaling):
    X = clumps("float16", 4000)
    found, expected = (fit_transform(rows, scaling, 3).apply(rows) for rows in (X, X.astype(float)))
    assert_array_equal(found, expected)
    assert np.corrcoef(found.T) == pytest.approx(np.eye(3), abs=1e-9)


def bytes_per_cell(job, X):
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / X.size


@pytest.mark.parametrize(("dtype", "order"), [("float16", "C"), ("uint8", "F")])
def test_a_mapped_matrix_is_never_widened(dtype, order, tmp_path):
    np.save(tmp_path / "X.npy", np.asarray(clumps(dtype, 6000, 300), order=order))
    X, model = np.load(tmp_path / "X.npy", mmap_mode="r"), DBSCAN(0.1, metric="cosine", n_jobs=1)
    single, own = np.ascontiguousarray(X, np.float32), X.itemsize
    model.fit(X).summary()  # What is imported or compiled does not count.
    model.predict(X[:500])
    for job in (model.fit, model.predict):
        usual = bytes_per_cell(partial(job, single), X)
        assert bytes_per_cell(partial(job, X), X) < usual + (order == "F") * own + 0.5
    model.fit(X).save(tmp_path / "model", keep_rows=True)
    assert (tmp_path / "model").stat().st_size < (own + 0.2) * X.size
    assert bytes_per_cell(partial(densescan.load, tmp_path / "model"), X) < 3 * own + 0.5
    assert bytes_per_cell(model.summary, X) < own + 2
    assert bytes_per_cell(lambda: fit_transform(X, "standard", 2).apply(X), X) < 4
