"""Tells the user early when the exact search of wide rows is going to be long."""

import time

from densescan.engine.settings import Settings
from densescan.inputs.points import is_sparse
from densescan.runtime.arrays import Matrix
from densescan.runtime.threads import ThreadPool
from densescan.runtime.warn import warn
from densescan.search.ivf.parts import suits_partition

LONG_SECONDS = 60
WITH_SPANNING_TREE = 2.5  # Times the search for nearest neighbours alone.


def _in_words(seconds: float) -> str:
    for unit, length in ("days", 86_400), ("hours", 3600), ("minutes", 60):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{round(seconds, -1):.0f} seconds"


def watch_exact_search(X: Matrix, settings: Settings, pool: ThreadPool, passes: float = 1) -> None:
    """Where "ivf" could serve. The job takes `passes` times as long as its first long step."""
    could_probe = settings.metric.embeds_euclidean and not is_sparse(X)
    if settings.algorithm != "auto" or not could_probe or not suits_partition(*X.shape):
        return
    began = time.monotonic()

    def hear(seconds_left: float, step_seconds: float) -> None:
        nonlocal passes
        left, passes = seconds_left + (passes - 1) * step_seconds, 1
        if time.monotonic() - began + left > LONG_SECONDS:
            pool.forecast = None
            warn(
                f"The exact search of these {X.shape[0]:,} rows will take about {_in_words(left)} "
                "more. algorithm='ivf' (--algorithm ivf) is far quicker, but misses about 1% of "
                "the neighbours. algorithm='brute' stays exact, without this notice."
            )

    pool.forecast = hear
