"""A client of the user's scheduler, or of a local cluster that only this machine can reach."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from typing import Any

from distributed import Client, LocalCluster

_LOOPBACK = "127.0.0.1"
_PATIENCE_SECONDS = 10


@contextlib.contextmanager
def local_client(workers: int, memory_limit: str | None) -> Iterator[Any]:
    before = dict(os.environ)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="densescan-") as spill,
            LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                memory_limit=memory_limit or "auto",
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                scheduler_kwargs={"dashboard": False},
                local_directory=spill,
                silence_logs=logging.CRITICAL,
            ) as cluster,
            Client(cluster) as client,
        ):
            yield client
    finally:  # Dask sets the libraries' thread counts here, for its workers to inherit.
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextlib.contextmanager
def remote_client(address: str) -> Iterator[Any]:
    try:
        client = Client(address, timeout=_PATIENCE_SECONDS)
    except OSError:
        raise ValueError(f"No Dask scheduler answers at {address}.") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_PATIENCE_SECONDS)
        except TimeoutError:
            raise ValueError(f"The scheduler at {address} has no workers.") from None
        yield client
