"""The threads of one job. Nothing outlives the job, so there is nothing for `fork` to break."""

import contextlib
import functools
import os
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from typing import Self, TypeVar

from densescan.runtime.arrays import Array
from densescan.runtime.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Sizes in "elements", each about a nanosecond of work.
_WORTH_A_THREAD = 250_000
_WORTH_BALANCING = 1_000_000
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


def _core_assigner(n_threads: int) -> Callable[[], None] | None:
    """Gives each new thread its own share of the cores.

    In a virtual machine Linux often wakes two threads on one core and takes milliseconds to part
    them, which is as long as a whole pass over a million points.
    """
    if not hasattr(os, "sched_setaffinity") or n_threads > len(os.sched_getaffinity(0)):
        return None
    cores = sorted(os.sched_getaffinity(0))
    shares = [cores[thread::n_threads] for thread in range(n_threads)]

    def assign() -> None:
        with contextlib.suppress(OSError):
            os.sched_setaffinity(0, shares.pop())

    return assign


class Team:
    """Runs tasks that release the GIL. Threads start only when a task is large enough."""

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        self._n_jobs, self._verbose = n_jobs, verbose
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
        shares = min(int(work // _WORTH_BALANCING // threads) + 1, _TASKS_PER_THREAD)
        pieces = max(int(work // _LONGEST_TASK), 1 if threads == 1 else threads * shares)
        step = max(-(-count // pieces), 1)
        starts = range(0, count, step)
        self.run([functools.partial(task, at, min(at + step, count)) for at in starts], threads)

    def fill(self, *arrays_and_values: tuple[Array, float]) -> None:
        """Fill arrays of one size, each with its value."""

        def fill(start: int, stop: int) -> None:
            for array, value in arrays_and_values:
                array.reshape(-1)[start:stop] = value

        self.split(fill, arrays_and_values[0][0].size, len(arrays_and_values) / 8)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        results: dict[int, Result] = {}

        def do(at: int) -> None:
            results[at] = task(items[at])

        self.run(
            [functools.partial(do, at) for at in range(len(items))],
            self.size if len(items) > 1 else 1,
        )
        return [results[at] for at in range(len(items))]

    def run(self, tasks: Iterable[Callable[[], object]], threads: int, label: str = "") -> None:
        """Run brief tasks. With a label they get a progress bar, if the team is verbose."""
        queue = deque(tasks)
        total = len(queue)

        def drain() -> None:
            while True:
                try:
                    task = queue.popleft()
                except IndexError:
                    return
                task()

        try:
            if min(threads, total) > 1 or (self._verbose and label and total):
                self.supervise(drain, min(threads, total), label, lambda: 1 - len(queue) / total)
            else:
                drain()
        finally:
            queue.clear()

    def repeat(
        self, step: Callable[[], object], label: str, share_done: Callable[[], float]
    ) -> None:
        """Take brief steps on the calling thread until all is done."""
        with progress_bar(label if self._verbose else "") as show:
            while share_done() < 1:
                step()
                show(share_done())

    def supervise(
        self, task: Callable[[], object], threads: int, label: str, share_done: Callable[[], float]
    ) -> None:
        """Run a task on each thread. The caller only waits, and so hears Ctrl-C."""
        if self._pool is None:
            self._pool = ThreadPoolExecutor(self.size, "densescan", _core_assigner(self.size))
        workers = [self._pool.submit(task) for _ in range(threads)]
        with progress_bar(label if self._verbose else "") as show:
            while workers:
                done, running = wait(workers, _SIGNAL_CHECK_SECONDS, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                show(share_done())
                workers = list(running)
