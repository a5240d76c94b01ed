"""DBSCAN and HDBSCAN on more and more threads, for a machine with many cores."""

import os
from functools import partial

from joblib import cpu_count

import densescan
from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.inputs import Real
from benchmarks.suites import dbscan
from benchmarks.suites.dbscan import MILLION

# The plain name stands for all the cores.
THREADS = {f"{OURS}, {2**power}": 2**power for power in range((cpu_count() - 1).bit_length())}


def job(name, source, ours, peers):
    contenders = {label: partial(ours, n_jobs=count) for label, count in THREADS.items()}
    contenders |= {OURS: ours} | peers
    return Job(name, source, contenders, witness=next(iter(THREADS), None), aside=tuple(THREADS))


def parallel_grid(threads, *arguments):
    os.environ["PARLAY_NUM_THREADS"] = str(threads)
    return dbscan.parallel_grid(*arguments, "euclidean")


def dbscan_job(name, source, *parameters, narrow=True, with_scikit_learn=True):
    peers = {}
    if narrow:
        peers["dbscan, 1"] = partial(parallel_grid, 1, *parameters)
        peers["dbscan"] = partial(parallel_grid, cpu_count(), *parameters)
    if with_scikit_learn:
        peers["scikit-learn"] = partial(dbscan.scikit_learn, *parameters, metric="euclidean")
    return job(f"DBSCAN, {name}", source, partial(dbscan.ours, *parameters), peers)


def our_hdbscan(X, factor, **options):
    return partial(densescan.HDBSCAN(15, 10, **options).fit_predict, X)


def their_hdbscan(X, factor):
    from sklearn.cluster import HDBSCAN

    return partial(HDBSCAN(15, 10, n_jobs=-1, copy=False).fit_predict, X)


def rings(n):
    return partial(inputs.rings, n=n)


JOBS = [
    dbscan_job("rings-1m", rings(MILLION), 0.03, 10),
    dbscan_job("rings-10m", rings(10 * MILLION), 0.01, 10, with_scikit_learn=False),
    dbscan_job("lidar-519k", Real("cloud_lone_star", ["x", "y", "z"]), 0.1, 10),
    dbscan_job("blobs50-50k", dbscan.five_blobs(50_000, 50), 7.5, 5, narrow=False),
    job("HDBSCAN, rings-50k", rings(50_000), our_hdbscan, {"scikit-learn": their_hdbscan}),
    job("HDBSCAN, rings-1m", rings(MILLION), our_hdbscan, {}),
]
