"""HDBSCAN, OPTICS and the tools for choosing eps."""

from functools import partial

import numpy as np

import densescan
from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.inputs import Real
from benchmarks.suites.dbscan import MILLION, rand_index, scikit_learn

PEER = "peer"


def our_hdbscan(X, factor):
    return partial(densescan.HDBSCAN(15, 10).fit_predict, X)


def rust_hdbscan(X, factor):
    from hdbscan_rs import HDBSCAN

    return partial(HDBSCAN(15, 10).fit_predict, X.astype(float))


def numba_hdbscan(X, factor):
    from fast_hdbscan import HDBSCAN

    model = HDBSCAN(min_cluster_size=15, min_samples=9)  # It does not count the point itself.
    return partial(model.fit(X[:2000]).fit_predict, X)


def hdbscan_job(name, source, with_numba=False):
    contenders = {OURS: our_hdbscan, PEER: rust_hdbscan}
    contenders |= {"fast_hdbscan": numba_hdbscan} if with_numba else {}
    return Job(f"HDBSCAN, {name}", source, contenders, PEER, rand_index)


def our_optics(X, factor, **parameters):
    return partial(densescan.OPTICS(**parameters).fit_predict, X)


def their_optics(X, factor):
    from sklearn.cluster import OPTICS

    return partial(OPTICS(n_jobs=None).fit_predict, X)


def kd_tree_distances(X, factor):
    from scipy.spatial import KDTree

    return lambda: KDTree(X).query(X, [10], workers=-1)[0][:, 0]


def fifty_labellings(X, factor):
    def call():
        swept = densescan.sweep(X, 10)
        return [swept.labels(eps).max() for eps in np.geomspace(0.005, 0.3, 50)]

    return call


million = partial(inputs.rings, n=MILLION)
JOBS = [
    hdbscan_job("rings-200k", partial(inputs.rings, n=200_000), with_numba=True),
    hdbscan_job("lidar-519k", Real("cloud_lone_star", ["x", "y", "z"])),
    hdbscan_job("casp10-46k", Real("table_casp", prepare=inputs.z_scores), with_numba=True),
    hdbscan_job("blobs50-20k", partial(inputs.blobs, n=20_000, width=50, count=5)),
    hdbscan_job("news384-11k", Real("news_googlenews_T.minilm.npy")),
    Job(
        "OPTICS, rings-10k",
        partial(inputs.rings, n=10_000),
        {OURS: our_optics, PEER: their_optics},
        PEER,
        rand_index,
    ),
    Job(
        "OPTICS to 0.03, rings-1m",
        million,
        {
            OURS: partial(our_optics, min_samples=10, max_eps=0.03),
            PEER: partial(scikit_learn, 0.03, 10, metric="euclidean"),
        },
    ),
    Job(
        "k_distances, rings-1m",
        million,
        {OURS: lambda X, _: partial(densescan.k_distances, X, 10), PEER: kd_tree_distances},
        PEER,
        lambda ours, theirs: "equal" if np.allclose(ours, theirs, 1e-14, 0) else "DIFFERENT",
    ),
    Job("sweep and 50 labellings, rings-1m", million, {OURS: fifty_labellings, PEER: our_hdbscan}),
    Job(
        'DBSCAN("auto"), rings-1m',
        million,
        {
            OURS: lambda X, _: partial(densescan.DBSCAN("auto", min_samples=10).fit_predict, X),
            PEER: our_hdbscan,
        },
    ),
]
