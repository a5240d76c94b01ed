"""The thread pool of one job. Its threads end with the job, so `fork` has nothing to break."""

import functools
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import FIRST_EXCEPTION, Future, ThreadPoolExecutor, wait
from typing import Self, TypeVar

from densescan.runtime.arrays import Array
from densescan.runtime.cores import core_shares, keep_to, own_share, usable_cores
from densescan.runtime.progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Sizes in "elements", each about a nanosecond of work.
_WORTH_A_THREAD = 250_000
_WORTH_BALANCING = 1_000_000
_LONGEST_TASK = 8_000_000
_TASKS_PER_THREAD = 4
_SIGNAL_CHECK_SECONDS = 0.1
_FORECAST_SECONDS = 2  # How long a step is watched before its pace is believed.


class _Pace:
    """Times a step from its first progress on, which leaves out any compiling."""

    def __init__(self) -> None:
        self._first_time, self._first_share = 0.0, 0.0

    def whole_step(self, share: float) -> float | None:
        """Its expected seconds, the first time that they can be told."""
        now = time.monotonic()
        if not self._first_share:
            self._first_time, self._first_share = now, share
        elif now - self._first_time > _FORECAST_SECONDS and share > self._first_share:
            seconds = (now - self._first_time) / (share - self._first_share)
            self._first_share = math.inf
            return seconds
        return None


class ThreadPool:
    """Runs tasks that release the GIL. Threads start only when a task is large enough."""

    def __init__(self, n_jobs: int | None = None, verbose: bool = False) -> None:
        self._n_jobs, self._verbose = n_jobs, verbose
        self._workers: dict[int, ThreadPoolExecutor] = {}  # By share of the cores.
        # Is told, once for each long step, the seconds that it still needs and those in all.
        self.forecast: Callable[[float, float], None] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        for worker in self._workers.values():
            worker.shutdown(wait=error_type is None, cancel_futures=True)

    @functools.cached_property
    def size(self) -> int:
        if self._n_jobs is None:
            return usable_cores()
        return self._n_jobs if self._n_jobs > 0 else max(usable_cores() + 1 + self._n_jobs, 1)

    @functools.cached_property
    def _shares(self) -> list[list[int]]:
        return core_shares(self.size)

    def _hand_out(self, task: Callable[[], object], count: int) -> list[Future[object]]:
        """Submit the task to `count` threads, last to the one that shares the caller's core."""
        first, futures = own_share(self._shares) + 1, []
        for turn in range(first, first + count):
            share = turn % self.size
            if share not in self._workers:
                cores = self._shares[share]
                self._workers[share] = ThreadPoolExecutor(1, "densescan", keep_to, (cores,))
            futures.append(self._workers[share].submit(task))
        return futures

    def threads_for(self, work: float) -> int:
        """How many threads so much work, in elements, is worth."""
        wanted = int(work // _WORTH_A_THREAD)
        return min(wanted, self.size) if wanted > 1 else 1

    def split(
        self, task: Callable[[int, int], object], count: int, work_each: float, label: str = ""
    ) -> None:
        """Call `task(start, stop)` on stretches that cover `range(count)`."""
        work = count * work_each
        threads = self.threads_for(work)
        shares = min(int(work // _WORTH_BALANCING // threads) + 1, _TASKS_PER_THREAD)
        pieces = max(int(work // _LONGEST_TASK), 1 if threads == 1 else threads * shares)
        step = max(-(-count // pieces), 1)
        starts = range(0, count, step)
        self.run(
            [functools.partial(task, at, min(at + step, count)) for at in starts], threads, label
        )

    def fill(self, *arrays_and_values: tuple[Array, float]) -> None:
        """Fill arrays of one size, each with its value."""

        def fill(start: int, stop: int) -> None:
            for array, value in arrays_and_values:
                array.reshape(-1)[start:stop] = value

        self.split(fill, arrays_and_values[0][0].size, len(arrays_and_values) / 8)

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """The task's result for each item, in order."""
        results: dict[int, Result] = {}

        def do(at: int) -> None:
            results[at] = task(items[at])

        threads = self.size if len(items) > 1 else 1
        self.run([functools.partial(do, at) for at in range(len(items))], threads)
        return [results[at] for at in range(len(items))]

    def run(self, tasks: Iterable[Callable[[], object]], threads: int, label: str = "") -> None:
        """Run brief tasks. With a label they get a progress bar, if the pool is verbose."""
        queue = deque(tasks)
        total = len(queue)

        def drain() -> None:
            while True:
                try:
                    task = queue.popleft()
                except IndexError:
                    return
                try:
                    task()
                except BaseException:
                    queue.clear()  # Or the other threads would finish the job first.
                    raise

        threads = min(threads, total)
        try:
            if self._verbose and label and total:
                self.supervise(drain, threads, label, lambda: 1 - len(queue) / total)
                return
            # The caller works too, so it is never woken and need not wait for a late thread.
            helpers = self._hand_out(drain, threads - 1) if threads > 1 else []
            drain()
            for helper in helpers:
                if not helper.cancel():
                    helper.result()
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
        workers, pace = self._hand_out(task, threads), _Pace()
        with progress_bar(label if self._verbose else "") as show:
            while workers:
                done, running = wait(workers, _SIGNAL_CHECK_SECONDS, FIRST_EXCEPTION)
                for worker in done:
                    worker.result()
                show(share_done())
                if self.forecast and (seconds := pace.whole_step(share_done())):
                    self.forecast((1 - share_done()) * seconds, seconds)
                workers = list(running)
