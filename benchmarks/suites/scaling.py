"""densescan against itself: on one thread, at ten times the size, and on degenerate inputs."""

from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.suites.dbscan import MILLION, ours

ONE_THREAD = f"{OURS}, one thread"


def job(name, source, eps, min_samples):
    fit = partial(ours, eps, min_samples)
    return Job(name, source, {OURS: fit, ONE_THREAD: partial(fit, n_jobs=1)}, witness=ONE_THREAD)


def rounded_job(name, n_rows):
    """Rows on a grid whose step is eps, beside the same fit with an eps that nothing ties with."""

    def rounded(rng):
        return np.c_[np.round(48 + 0.002 * rng.normal(size=(n_rows, 2)), 3), rng.random(n_rows)]

    def fit(eps, X, factor):
        from densescan import DBSCAN

        model = DBSCAN(eps, time_eps=0.25 * factor)  # A factor on eps would break the ties.
        return partial(model.fit_predict, X[:, :2], times=X[:, 2])

    return Job(name, rounded, {OURS: partial(fit, 0.001), "no ties": partial(fit, 0.00101)})


JOBS = [
    job("rings-1m", lambda rng: inputs.rings(rng, MILLION), 0.03, 10),
    job("rings-10m", lambda rng: inputs.rings(rng, 10 * MILLION), 0.03 / 10**0.5, 10),
    job("uniform2-1m", lambda rng: rng.random((MILLION, 2)), 0.0013, 5),
    job("uniform2-10m", lambda rng: rng.random((10 * MILLION, 2)), 0.0013 / 10**0.5, 5),
    job("walks3-1m", lambda rng: inputs.walks(rng, MILLION, 3), 100, 10),
    job("uniform3-1m", lambda rng: rng.random((MILLION, 3)), 0.01, 5),
    job("identical-1m", lambda rng: np.ones((MILLION, 2)), 0.03, 10),
    job("all-within-eps-1m", lambda rng: rng.random((MILLION, 2)), 2, 10),
    rounded_job("rounded-100k", 100_000),
    rounded_job("rounded-400k", 400_000),
]
