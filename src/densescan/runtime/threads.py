"""The threads of one job. Nothing outlives the job, so there is nothing for `fork` to break."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Self

# Sizes in "elements", each about a nanosecond of work.
_WORTH_A_THREAD = 100_000
_LONGEST_TASK = 8_000_000
_TASKS_PER_THREAD = 4
_SIGNAL_CHECK_SECONDS = 0.1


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


class Team:
    """Runs tasks that release the GIL. Threads start only when a task is large enough."""

    def __init__(self, n_jobs: int | None = None) -> None:
        self._n_jobs = n_jobs
        self._pool: ThreadPoolExecutor | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        if self._pool:
            self._pool.shutdown(wait=error_type is None, cancel_futures=True)

    @functools.cached_property
    def size(self) -> int:
        if self._n_jobs is None:
            return usable_cores()
        return self._n_jobs if self._n_jobs > 0 else max(usable_cores() + 1 + self._n_jobs, 1)

    def threads_for(self, work: float) -> int:
        wanted = int(work // _WORTH_A_THREAD)
        return min(wanted, self.size) if wanted > 1 else 1

    def split(self, task: Callable[[int, int], object], count: int, work_each: float) -> None:
        """Call `task(start, stop)` on stretches that cover `range(count)`."""
        work = count * work_each
        threads = self.threads_for(work)
        pieces = max(int(work // _LONGEST_TASK), 1 if threads == 1 else threads * _TASKS_PER_THREAD)
        step = max(-(-count // pieces), 1)
        starts = range(0, count, step)
        self.run([functools.partial(task, at, min(at + step, count)) for at in starts], threads)

    def run(self, tasks: Iterable[Callable[[], object]], threads: int) -> None:
        """Run short tasks, with the calling thread as one of the threads."""
        queue = deque(tasks)

        def drain() -> None:
            while True:
                try:
                    task = queue.popleft()
                except IndexError:
                    return
                task()

        helpers = self._start(drain, min(threads, len(queue)) - 1)
        try:
            drain()
            # A helper that has not woken by now has nothing left to do.
            self._finish([helper for helper in helpers if not helper.cancel()])
        finally:
            queue.clear()

    def supervise(self, task: Callable[[], object], threads: int, stop: Callable[[], None]) -> None:
        """Run a long task on each thread while the caller only waits, so that Ctrl-C is heard."""
        try:
            self._finish(self._start(task, threads))
        finally:
            stop()

    def _start(self, task: Callable[[], object], threads: int) -> list[Future[object]]:
        if threads < 1:
            return []
        self._pool = self._pool or ThreadPoolExecutor(self.size, "densescan")
        return [self._pool.submit(task) for _ in range(threads)]

    @staticmethod
    def _finish(futures: list[Future[object]]) -> None:
        while futures and wait(futures, _SIGNAL_CHECK_SECONDS).not_done:
            pass
        for future in futures:
            future.result()
