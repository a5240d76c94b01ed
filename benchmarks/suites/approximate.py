"""The IVF search beside our exact one, HNSW and faiss's IVF range search."""

from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.suites import neighbours
from benchmarks.suites.dbscan import AVX2, MILLION, on_avx2, ours, rand_index

EXACT, FAISS, HNSW = f"{OURS}, exact", "faiss, IVF", "hnsw"
MIN_SAMPLES, LEAST_ARI = 5, 0.99


def faiss_range_search(eps, metric, parts, X, factor):
    """With the fewest probes that reach LEAST_ARI. Labelling its pairs is not timed."""
    from scipy.sparse import csr_array
    from sklearn.metrics import adjusted_rand_score

    from densescan import DBSCAN

    faiss, eps = neighbours.import_faiss(), eps * factor
    radius = 1 - eps if metric == "cosine" else eps**2

    def build():
        flat = neighbours.flat_index(faiss, X.shape[1], metric)
        index = faiss.IndexIVFFlat(flat, X.shape[1], parts, flat.metric_type)
        index.train(X)
        index.add(X)
        return index

    def search(index, probes):
        return index.range_search(X, radius, params=faiss.SearchParametersIVF(nprobe=probes))

    exact, built = DBSCAN(eps, min_samples=MIN_SAMPLES, metric=metric).fit_predict(X), build()
    for probes in (1, 2, 3, 4, 6, 8, 12, 16, 32, 64, parts):
        starts, _, rows = search(built, probes)
        graph = csr_array((np.ones(len(rows)), rows, starts.astype(np.int64)), (len(X), len(X)))
        labels = DBSCAN(1, min_samples=MIN_SAMPLES, metric="precomputed").fit_predict(graph)
        if adjusted_rand_score(exact, labels) >= LEAST_ARI:
            break
    return lambda: len(search(build(), probes))


def dbscan_job(name, source, metric, eps, parts=None, hnsw=False):
    """`parts` is the number with which faiss was quickest, of three that were tried."""
    fit = partial(ours, eps, MIN_SAMPLES, metric=metric)
    ivf = partial(fit, algorithm="ivf")
    contenders = {
        OURS: ivf,
        AVX2: parts and on_avx2(ivf),
        EXACT: partial(fit, algorithm="brute"),
        FAISS: parts and partial(faiss_range_search, eps, metric, parts),
        HNSW: hnsw and partial(fit, algorithm="hnsw"),
    }
    present = {name: each for name, each in contenders.items() if each}
    return Job(f"DBSCAN, {name}", source, present, EXACT, rand_index, aside=(AVX2, EXACT, HNSW))


def other_job(name, contender, source, metric, compare):
    exact = partial(contender, metric, algorithm="brute")
    contenders = {OURS: partial(exact, algorithm="ivf"), EXACT: exact}
    return Job(name, source, contenders, EXACT, compare, aside=(EXACT,))


def topics(n):
    return partial(inputs.topics, n=n, width=384), "cosine"


TEXTS, FASHION = (neighbours.SOURCES[name] for name in ("texts384-41k", "fashion784-70k"))
JOBS = [
    dbscan_job("topics384-200k", *topics(200_000), 0.28, parts=1024, hnsw=True),
    dbscan_job("topics384-1m", *topics(MILLION), 0.28),
    dbscan_job("texts384-41k", *TEXTS, 0.3, parts=512),
    dbscan_job("fashion784-70k", *FASHION, 1000.0, parts=512),
    *(
        other_job(f"{method}, {name}", contender, *source, compare)
        for method, contender, compare in (
            ("knn", neighbours.our_knn, neighbours.shared_neighbours),
            ("HDBSCAN", neighbours.our_hdbscan, rand_index),
        )
        for name, source in (("topics384-200k", topics(200_000)), ("texts384-41k", TEXTS))
    ),
]
