"""A fit on the GPU, beside the CPU's and the usual torch method. It needs a card."""

from functools import partial

import numpy as np

from benchmarks import inputs
from benchmarks.harness import OURS, Job
from benchmarks.suites import dbscan
from benchmarks.suites.dbscan import MILLION

ON_CPU = f"{OURS}, CPU"
_RUNS = 20
_BATCH_CELLS = 2**29


def on_device(X):
    import torch

    return torch.tensor(X, dtype=torch.float32, device="cuda")


def timed(fit):
    """Reading one label waits for the device; the rest come over outside the timing."""

    def call():
        labels = fit()
        labels[-1].item()
        return lambda: (labels.cpu().numpy(), None)

    return call


def ours(eps, min_samples, X, factor, metric):
    from densescan import DBSCAN

    model = DBSCAN(eps * factor, min_samples=min_samples, metric=metric, device="cuda")
    fit = partial(model.fit_predict, on_device(X))
    first = fit()
    if not all(first.equal(fit()) for _ in range(_RUNS)):
        raise RuntimeError("Two runs gave different labels.")
    return timed(fit)


def on_cpu(eps, min_samples, X, factor, metric):
    return dbscan.ours(eps, min_samples, X.astype(np.float32), factor, metric=metric)


def flood_all_pairs(points, eps, min_samples):
    """Each point's lowest reachable core row, or the number of rows for noise."""
    import torch

    n_rows, step = len(points), max(_BATCH_CELLS // len(points), 1)
    sources, targets = [], []
    for start in range(0, n_rows, step):
        near = torch.cdist(points[start : start + step], points) <= eps
        here, there = near.nonzero(as_tuple=True)
        sources.append(here + start)
        targets.append(there)
    sources, targets = torch.cat(sources), torch.cat(targets)
    core = sources.bincount(minlength=n_rows) >= min_samples
    sources, targets = sources[core[targets]], targets[core[targets]]
    names = torch.arange(n_rows, device=points.device).where(core, n_rows)
    while True:
        former, names = names, names.scatter_reduce(0, sources, names[targets], "amin")
        if names.equal(former):
            return names


def batched_torch(eps, min_samples, X, factor, metric):
    X, eps = dbscan.as_euclidean(X, eps * factor, metric)
    return timed(partial(flood_all_pairs, on_device(X), eps, min_samples))


def job(name, source, eps, min_samples, metric="euclidean", small=False, witnessed=True):
    contenders = {OURS: ours, ON_CPU: witnessed and on_cpu, "torch": small and batched_torch}
    bound = {k: partial(v, eps, min_samples, metric=metric) for k, v in contenders.items() if v}
    return Job(name, source, bound, witness=ON_CPU if witnessed else None)


def as_for_the_cpu(other):
    fit = other.contenders[OURS]
    return job(
        other.name, other.source, *fit.args, **fit.keywords, small="intelex" in other.contenders
    )


def topics(n):
    return partial(inputs.topics, n=n, width=384)


JOBS = [
    *map(as_for_the_cpu, dbscan.JOBS),
    job("rings-10m", lambda rng: inputs.rings(rng, 10 * MILLION), 0.01, 10),
    job("uniform2-10m", lambda rng: rng.random((10 * MILLION, 2)), 0.00041, 5),
    job("walks3-10m", lambda rng: inputs.walks(rng, 10 * MILLION, 3), 100, 10),
    job("uniform3-10m", lambda rng: rng.random((10 * MILLION, 3)), 0.00464, 5),
    job("uniform3-100m", lambda rng: rng.random((100 * MILLION, 3), "f4"), 0.00215, 5),
    job("topics384-205k", topics(204_800), 0.28, 5, "cosine", small=True),
    job("topics384-1m", topics(MILLION), 0.28, 5, "cosine", witnessed=False),
]
