"""One batch through a sliding window, beside one refit of the window."""

import itertools

import numpy as np

import densescan
from benchmarks import inputs
from benchmarks.harness import OURS, Job

BATCH = 100


def job(name, source, window, batches, eps, **options):
    def slide(X, factor):
        model = densescan.StreamingDBSCAN(eps * factor, window=window, **options).fit(X[:window])
        arrivals = itertools.cycle(np.split(np.roll(X, -window, axis=0), len(X) // BATCH))
        return lambda: len([model.insert(X) for X in itertools.islice(arrivals, batches)])

    def refit(X, factor):
        model = densescan.DBSCAN(eps * factor, **options)
        return lambda: len(model.fit_predict(X[:window]))

    def shuffled(rng):
        return rng.permutation(source(rng, 2 * window))

    return Job(name, shuffled, {OURS: slide, "refit": refit}, repeats={OURS: batches})


def uniform(rng, n):
    return rng.random((n, 2))


JOBS = [
    job("rings-1m", inputs.rings, 10**6, 1000, 0.03, min_samples=10),
    job("uniform-1m", uniform, 10**6, 1000, 0.0013),
    job("giant-1m", uniform, 10**6, 1000, 0.002),
    job(
        "topics384-100k",
        lambda rng, n: inputs.topics(rng, n, 384),
        10**5,
        20,
        0.28,
        metric="cosine",
    ),
]
