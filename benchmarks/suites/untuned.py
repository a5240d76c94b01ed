"""Awkward shapes, sizes and settings, beside the peers and each forced `algorithm`."""

import timeit
from functools import partial

import numpy as np

import densescan
from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.inputs import Real
from benchmarks.suites import dbscan, hierarchies

FORCED = f"{OURS}, best forced"


def sorted_rows(rng, n):
    X = rng.random((n, 2))
    return X[X[:, 0].argsort()]


def lattice(rng, n):
    return rng.integers(round(n ** (1 / 3)), size=(n, 3)).astype(float)


def heavy_tails(rng, n):
    return rng.standard_cauchy((n, 2))


def constant_columns(rng, n):
    return np.hstack([np.full((n, 8), 7.0), rng.standard_normal((n, 2))])


def sheet(rng, n):
    """A curved surface in 100 columns."""
    flat = 6 * rng.random((n, 2))
    bent = np.hstack([np.sin(flat), np.cos(1.3 * flat), 0.3 * flat]) @ rng.standard_normal((6, 100))
    return bent + rng.normal(0, 1e-3, bent.shape)


def no_structure(rng, n):
    return rng.standard_normal((n, 64))


def at_scale(fit, times, min_samples, X, factor, **parameters):
    """eps is so many `times` the distance at which half of the rows are core."""
    typical = np.median(densescan.k_distances(X, max(min_samples, 5), sample=200))
    return fit(times * float(typical), min_samples, X, factor, **parameters)


def best_forced(eps, min_samples, X, factor):
    names = ["grid", "kd_tree", "r_tree"] + ["brute"] * (X.shape[1] > 3)
    fits = [dbscan.ours(eps, min_samples, X, factor, algorithm=name) for name in names]
    return min(fits, key=lambda fit: min(timeit.repeat(fit, number=1, repeat=4)))


def job(name, source, n, width, times=1, min_samples=10):
    peer = dbscan.parallel_grid if width <= 20 else dbscan.intelex
    fits = {OURS: dbscan.ours, "peer": partial(peer, metric="euclidean"), FORCED: best_forced}
    bound = {who: partial(at_scale, fit, times, min_samples) for who, fit in fits.items()}
    settings = f"eps x {times:g}, " * (times != 1) + f"min_samples {min_samples}, " * (
        min_samples != 10
    )
    source = source if isinstance(source, Real) else partial(source, n=n)
    return Job(f"{name}, {settings}{n:,} x {width}", source, bound, FORCED, aside=(FORCED,))


def nearest(k, X, factor, brute=False):
    from scipy.spatial import KDTree
    from sklearn.neighbors import NearestNeighbors

    if brute:
        return partial(NearestNeighbors(n_neighbors=k, algorithm="brute").fit(X).kneighbors, X)
    return lambda: KDTree(X).query(X, [k], workers=-1)


def k_job(name, source, n, k, brute=False):
    ours = {OURS: lambda X, _: partial(densescan.k_distances, X, k)}
    return Job(
        f"k_distances, {name}, k {k:,}, {n:,} rows",
        partial(source, n=n),
        ours | {"peer": partial(nearest, k, brute=brute)},
    )


def hdbscan_job(name, source, n):
    fits = {OURS: hierarchies.our_hdbscan, "peer": hierarchies.rust_hdbscan}
    return Job(f"HDBSCAN, {name}, {n:,} rows", partial(source, n=n), fits)


autzen = Real("cloud_autzen", ["x", "y", "z"])
JOBS = [
    job("rings", inputs.rings, 100, 2),
    job("sheet", sheet, 100, 100),
    job("autzen", autzen, 110_000, 3),
    job("autzen", autzen, 110_000, 3, min_samples=1000),
    job("sorted", sorted_rows, 100_000, 2, min_samples=1),
    job("lattice", lattice, 100_000, 3),
    job("lattice", lattice, 100_000, 3, times=1e4),
    job("heavy tails", heavy_tails, 100_000, 2, times=1e-4),
    job("heavy tails", heavy_tails, 1_000_000, 2),
    job("constant columns", constant_columns, 100_000, 10),
    job("sheet", sheet, 20_000, 100),
    job("sheet", sheet, 20_000, 100, min_samples=1000),
    job("no structure", no_structure, 2000, 64),
    job("no structure", no_structure, 10_000, 64),
    k_job("sorted", sorted_rows, 50_000, 1000),
    k_job("no structure", no_structure, 5000, 1000, brute=True),
    hdbscan_job("rings", inputs.rings, 100),
    hdbscan_job("sheet", sheet, 100),
    hdbscan_job("heavy tails", heavy_tails, 100_000),
]
