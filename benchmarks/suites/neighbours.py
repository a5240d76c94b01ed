"""Exact nearest neighbours and HDBSCAN on wide rows, beside faiss's flat search."""

import os
from functools import partial

import numpy as np
import threadpoolctl

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.suites.dbscan import AVX2, on_avx2

FLAT = "faiss, flat"
K = 30
SOURCES = {
    "topics384-50k": (partial(inputs.topics, n=50_000, width=384), "cosine"),
    "texts384-41k": (inputs.Texts(), "cosine"),
    "fashion784-70k": (inputs.Fashion(), "euclidean"),
}


def import_faiss():
    """Its old OpenBLAS takes a slow kernel on newer processors, unless it is told NumPy's."""
    for library in threadpoolctl.threadpool_info():
        if library["internal_api"] == "openblas":
            os.environ["OPENBLAS_CORETYPE"] = library["architecture"]
    import faiss

    return faiss


def flat_index(faiss, width, metric):
    """The cosine sets have unit rows."""
    return faiss.IndexFlatIP(width) if metric == "cosine" else faiss.IndexFlatL2(width)


def flat_search(metric, X, factor):
    faiss = import_faiss()

    def call():
        index = flat_index(faiss, X.shape[1], metric)
        index.add(X)
        return index.search(X, K)[1]

    return call


def our_knn(metric, X, factor, **options):
    from densescan import knn

    return lambda: knn(X, K, metric, **options)[0]


def our_hdbscan(metric, X, factor, **options):
    from densescan import HDBSCAN

    return partial(HDBSCAN(15, 10, metric=metric, **options).fit_predict, X)


def shared_neighbours(ours, theirs):
    merged = np.sort(np.hstack([ours, theirs]))
    return f"{np.count_nonzero(np.diff(merged) == 0) / ours.size:.2%} shared"


def job(name, ours, source, metric, **comparison):
    contenders = {OURS: ours, AVX2: on_avx2(ours), FLAT: flat_search}
    bound = {name: partial(each, metric) for name, each in contenders.items() if each}
    return Job(name, source, bound, aside=(AVX2,), **comparison)


JOBS = [
    *(
        job(f"knn, {name}", our_knn, *source, witness=FLAT, compare=shared_neighbours)
        for name, source in SOURCES.items()
    ),
    *(job(f"HDBSCAN, {name}", our_hdbscan, *source) for name, source in SOURCES.items()),
]
