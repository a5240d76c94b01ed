"""Which processor cores this process may use, and which one a thread is on."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable


@functools.cache
def _cores_granted() -> int:
    from joblib import cpu_count  # Knows cgroup quotas; slow to import, so only for real jobs.

    return int(cpu_count())


def usable_cores() -> int:
    """Cores left by affinity, container quota and the OMP_NUM_THREADS that joblib workers get."""
    limits = [_cores_granted()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    requested = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if requested.isdecimal() and int(requested) > 0:
        limits.append(int(requested))
    return min(limits)


def core_shares(n_threads: int) -> list[list[int]]:
    """A disjoint set of cores for each thread. The sets are empty if threads cannot be pinned.

    In a virtual machine Linux often wakes two threads on one core and takes milliseconds to part
    them, which is as long as a whole pass over a million points.
    """
    cores = sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_setaffinity") else []
    return [
        cores[thread::n_threads] if n_threads <= len(cores) else [] for thread in range(n_threads)
    ]


def keep_to(cores: list[int]) -> None:
    """Pin the calling thread to these cores, if there are any."""
    if cores:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, cores)


@functools.cache
def _core_getter() -> Callable[[], int]:
    return ctypes.PyDLL(None).sched_getcpu


def own_share(shares: list[list[int]]) -> int:
    """The index of the share that holds the calling thread's core."""
    core = _core_getter()() if shares[0] else -1
    return next((at for at, cores in enumerate(shares) if core in cores), 0)
