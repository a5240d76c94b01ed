"""Check the labels on a GPU, then time its fits beside the CPU's and the usual torch method.

Everything runs in this one process, and needs only torch, Triton, Numba, scikit-learn, pandas,
pyarrow and pytest.
"""

import argparse
import re
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import torch

from benchmarks import inputs
from benchmarks.harness import OURS
from benchmarks.inputs import Real
from benchmarks.suites import dbscan
from benchmarks.suites.dbscan import MILLION
from densescan import DBSCAN

_CARD_TESTS = Path(__file__).parents[1] / "tests" / "gpu" / "test_card.py"
_RUNS = 20
_ENOUGH_SECONDS = 1
_BATCH_CELLS = 2**29
_MOST_TORCH_ROWS = 250_000
_MOST_CPU_CELLS = 10**8


class Job(NamedTuple):
    name: str
    source: Callable | Real
    eps: float
    min_samples: int
    metric: str = "euclidean"


def as_for_the_cpu(job):
    fit = job.contenders[OURS]
    return Job(job.name, job.source, *fit.args, **fit.keywords)


def topics(n):
    return partial(inputs.topics, n=n, width=384)


JOBS = [
    Job("rings-10m", lambda rng: inputs.rings(rng, 10 * MILLION), 0.01, 10),
    Job("uniform2-10m", lambda rng: rng.random((10 * MILLION, 2)), 0.00041, 5),
    Job("walks3-10m", lambda rng: inputs.walks(rng, 10 * MILLION, 3), 100, 10),
    Job("uniform3-10m", lambda rng: rng.random((10 * MILLION, 3)), 0.00464, 5),
    Job("uniform3-100m", lambda rng: rng.random((100 * MILLION, 3), "f4"), 0.00215, 5),
    *map(as_for_the_cpu, dbscan.JOBS),
    Job("topics384-205k", topics(204_800), 0.28, 5, "cosine"),
    Job("topics384-1m", topics(MILLION), 0.28, 5, "cosine"),
]


def flood_all_pairs(points, eps, min_samples):
    """Each point's lowest reachable core row, or the number of rows for noise."""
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


def milliseconds(call, runs=_RUNS):
    """The median of calls that follow a first one, which may compile."""
    times = []
    while len(times) <= runs and sum(times[1:]) < _ENOUGH_SECONDS:
        start = time.perf_counter()
        call()
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    median = 1000 * statistics.median(times[1:])
    return np.format_float_positional(median, 3, fractional=False, trim="-")


def table_row(job, X):
    """The times of a fit from the device, from the host, on the CPU and by torch, and a verdict."""
    options = {"min_samples": job.min_samples, "metric": job.metric}
    on_gpu, on_cpu = (DBSCAN(job.eps, device=name, **options) for name in ("cuda", "cpu"))
    points = torch.tensor(X, device="cuda")
    first = on_gpu.fit_predict(points)
    agrees = all(first.equal(on_gpu.fit_predict(points)) for _ in range(_RUNS))
    cells = [milliseconds(partial(on_gpu.fit, given)) for given in (points, X)] + ["", ""]
    if X.size <= _MOST_CPU_CELLS:
        cells[2] = milliseconds(partial(on_cpu.fit, X), 3)
        agrees &= np.array_equal(on_gpu.labels_, on_cpu.labels_)
        agrees &= np.array_equal(on_gpu.core_sample_indices_, on_cpu.core_sample_indices_)
    if len(X) <= _MOST_TORCH_ROWS and X.shape[1] > 3:
        embedded, radius = dbscan.as_euclidean(X, job.eps, job.metric)
        embedded = torch.tensor(embedded, device="cuda")
        cells[3] = milliseconds(partial(flood_all_pairs, embedded, radius, job.min_samples), 3)
    return [*cells, ("equal" if cells[2] else "steady") if agrees else "DIFFERENT"]


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    add = parser.add_argument
    add("--only", default="", metavar="PATTERN", help="time the jobs that match, without the tests")
    add("--seed", type=int, default=0)
    add("--data", type=Path, metavar="FOLDER", help="real inputs, as named in the docs")
    options = parser.parse_args()
    if not torch.cuda.is_available():
        parser.error("torch finds no GPU.")
    failed = not options.only and pytest.main([str(_CARD_TESTS), "-v", "--tb=short"]) != 0
    print(f"Milliseconds on one {torch.cuda.get_device_name()}\n")
    print("| Job | On the GPU | From the host | CPU | Batched torch | Labels |")
    print("|---|--:|--:|--:|--:|---|", flush=True)
    for job in JOBS:
        is_real = isinstance(job.source, Real)
        if re.search(options.only, job.name) and (options.data or not is_real):
            rng = np.random.default_rng(options.seed)
            X = job.source.load(options.data) if is_real else job.source(rng)
            row = table_row(job, X.astype(np.float32, copy=False))
            failed |= "DIFFERENT" in row
            print(f"| {job.name} | {' | '.join(row)} |", flush=True)
    return failed


if __name__ == "__main__":
    sys.exit(main())
