"""A default DBSCAN fit beside the fastest that pip installs."""

import os
import platform
from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.inputs import Real

EARTH_RADIUS_M = 6_371_008.8
AVX2 = f"{OURS}, AVX2"
_AVX2_FEATURES = "+avx2,+fma,+bmi,+bmi2,+popcnt,+lzcnt"


def as_euclidean(X, eps, metric):
    """The form in which peers are fastest. Converting is not timed."""
    if metric == "haversine":
        (sin_lat, sin_lon), (cos_lat, cos_lon) = np.sin(X.T), np.cos(X.T)
        return np.column_stack([cos_lat * cos_lon, cos_lat * sin_lon, sin_lat]), 2 * np.sin(eps / 2)
    if metric == "cosine":
        return X / np.linalg.norm(X, axis=1, keepdims=True), (2 * eps) ** 0.5
    return X, eps


def ours(eps, min_samples, X, factor, **parameters):
    from densescan import DBSCAN

    return partial(DBSCAN(eps * factor, min_samples=min_samples, **parameters).fit_predict, X)


def on_avx2(contender):
    """The contender, held to AVX2. None on other processors."""

    def held(*arguments, **parameters):
        # Numba reads these when it is first imported, which in this process is now.
        os.environ.update(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES=_AVX2_FEATURES)
        return contender(*arguments, **parameters)

    return held if platform.machine() == "x86_64" else None


def rand_index(ours, theirs):
    from sklearn.metrics import adjusted_rand_score

    return f"ARI {adjusted_rand_score(ours, theirs):.4f}"


def scikit_learn(eps, min_samples, X, factor, metric):
    from sklearn.cluster import DBSCAN

    X, eps = as_euclidean(X.astype(float), eps * factor, metric)
    return partial(DBSCAN(eps, min_samples=min_samples, n_jobs=-1).fit_predict, X)


def intelex(eps, min_samples, X, factor, metric):
    from sklearnex.cluster import DBSCAN

    X, eps = as_euclidean(X, eps * factor, metric)
    return partial(DBSCAN(eps, min_samples=min_samples, n_jobs=-1).fit_predict, X)


def parallel_grid(eps, min_samples, X, factor, metric):
    from dbscan import DBSCAN

    return partial(DBSCAN, *as_euclidean(X, eps * factor, metric), min_samples)


def job(name, source, eps, min_samples, metric="euclidean", narrow=True, small=True):
    """`dbscan` takes at most 20 columns, and intelex, being quadratic, only small inputs."""
    contenders = {OURS: ours, AVX2: on_avx2(ours)}
    contenders |= {"dbscan": narrow and parallel_grid, "scikit-learn": scikit_learn}
    contenders["intelex"] = small and intelex
    bound = {k: partial(v, eps, min_samples, metric=metric) for k, v in contenders.items() if v}
    return Job(name, source, bound, witness="scikit-learn", aside=(AVX2,))


large, wide = partial(job, small=False), partial(job, narrow=False)
MILLION = 10**6


def places(name):
    return Real(name, ["lat", "lon"], np.radians)


def five_blobs(n, width):
    return partial(inputs.blobs, n=n, width=width, count=5)


JOBS = [
    job("rings-30k", lambda rng: inputs.rings(rng, 30_000), 0.3, 10),
    large("rings-1m", lambda rng: inputs.rings(rng, MILLION), 0.03, 10),
    large("uniform2-1m", lambda rng: rng.random((MILLION, 2)), 0.0013, 5),
    large("walks3-1m", lambda rng: inputs.walks(rng, MILLION, 3), 100, 10),
    large("uniform3-1m", lambda rng: rng.random((MILLION, 3)), 0.01, 5),
    large("lidar-519k", Real("cloud_lone_star", ["x", "y", "z"]), 0.1, 10),
    large("towns-235k", places("geo_geonames_cities500"), 2e4 / EARTH_RADIUS_M, 10, "haversine"),
    large("ships-173k", places("geo_ais_nyharbor_week"), 50 / EARTH_RADIUS_M, 20, "haversine"),
    *(job(f"blobs5-{n}k", five_blobs(n * 1000, 5), 1.5, 5) for n in (10, 30, 50)),
    large("walks7-500k", lambda rng: inputs.walks(rng, 500_000, 7), 200, 10),
    job("normal8-100k", lambda rng: rng.standard_normal((100_000, 8)), 1, 5),
    job("shuttle9-58k", Real("table_shuttle"), 4, 10),
    job("casp10-46k", Real("table_casp", prepare=inputs.z_scores), 0.5, 10),
    job("blobs16-100k", lambda rng: inputs.blobs(rng, 100_000, 16, 20, 0.05), 3.2, 10),
    *(wide(f"blobs50-{n}k", five_blobs(n * 1000, 50), 7.5, 5) for n in (10, 30, 50)),
    wide("topics384-50k", lambda rng: inputs.topics(rng, 50_000, 384), 0.28, 5, "cosine"),
    wide("news384-11k", Real("news_googlenews_T.minilm.npy"), 0.3, 5, "cosine"),
    wide("fashion784-10k", Real("highdim_fashion_mnist_10k"), 1000, 5),
]
