"""Local Dask clusters of one-thread workers, beside the local fit on all cores."""

import atexit
import contextlib
from functools import partial

import densescan
from benchmarks import inputs
from benchmarks.harness import OURS, Job

EPS, MIN_SAMPLES = 0.0067, 10


def on_dask(workers, X, factor):
    import dask
    import dask.array as da

    from densescan.dask.client import local_client

    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    client = stack.enter_context(local_client(workers, "6GB"))
    blocks = client.scatter([X[at : at + 2_500_000] for at in range(0, len(X), 2_500_000)])
    points = da.concatenate([da.from_delayed(block, (2_500_000, 2), float) for block in blocks])
    return lambda: dask.compute(
        *densescan.dask.dbscan(points, EPS * factor, min_samples=MIN_SAMPLES)
    )[1]


def local(X, factor):
    return partial(densescan.DBSCAN(EPS * factor, min_samples=MIN_SAMPLES).fit_predict, X)


CONTENDERS = {OURS: partial(on_dask, 2), "one worker": partial(on_dask, 1), "local": local}
JOBS = [Job("rings-20m", lambda rng: inputs.rings(rng, 20_000_000), CONTENDERS, "local")]
