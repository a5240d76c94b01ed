"""A stream's present time, which one wrong timestamp cannot move.

An era is a stretch of the sorted times with no far gap in it. The clock enters another era only
when several rows agree on it.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from densescan.runtime.arrays import Array

CROWD = 8  # This many rows in one era are not a mistake.
_FAR_IN_AGES = 2  # A gap is far if it is over so many times max_age...
_FAR_IN_STEPS = 10  # ...and over so many times the usual gap, which in a sparse feed is longer.


class Clock(NamedTuple):
    newest: Any = None  # The latest time that counts.
    recent: tuple[Any, ...] = ()  # The times of the last CROWD rows that were not far from it.


class Verdict(NamedTuple):
    clock: Clock
    admitted: Array  # Flags for the rows that go on to the window, if only to expire there.
    n_held: int = 0  # This many last rows wait for the next batch. The other rejected ones go.


def _far_gap(gaps: Array, max_age: float) -> float:
    # The usual gap is the lower median. A single gap does not show what is usual.
    usual = float(np.quantile(gaps, 0.5, method="lower")) if len(gaps) > 1 else 0
    return max(_FAR_IN_AGES * max_age, _FAR_IN_STEPS * usual)


def _moved_on(clock: Clock, times: Array, far: float) -> Clock:
    newest = clock.newest
    if len(times) and (newest is None or times.max() > newest):
        newest = times.max().item()
    current = times[newest - times <= far][-CROWD:].tolist()
    return Clock(newest, (*clock.recent, *current)[-CROWD:])


def _rows_to_go_back(support: int, in_future: bool) -> float:
    """How many consecutive rows far behind the clock show that it is wrong, and they not late."""
    if support <= 1:
        return 2
    return CROWD if support < CROWD or in_future else math.inf


def advance(clock: Clock, times: Array, max_age: float, now: float = math.inf) -> Verdict:
    """Move the clock on by a batch, and decide which of the batch's rows to believe.

    `times` are in order of arrival, held rows first. `now` is no earlier than the real time.
    """
    newest, far = clock.newest, float(_FAR_IN_AGES * max_age)
    if newest is not None and times.max() - newest <= far and newest - times[-1] <= far:
        return Verdict(_moved_on(clock, times, far), np.ones(len(times), bool))

    ordered = np.sort(np.append(np.array(clock.recent, times.dtype), times))
    far = _far_gap(np.diff(ordered), max_age)
    n_behind = 0
    if newest is not None and newest - times[-1] > far:
        is_behind = newest - times > far
        support = sum(newest - time <= far for time in clock.recent) + int((~is_behind).sum())
        needed = _rows_to_go_back(support, newest > now)
        n_behind = int(np.argmin(np.append(is_behind[::-1], False)))
        if n_behind >= needed:
            again = advance(Clock(), times[-n_behind:], max_age)
            dropped = np.zeros(len(times) - n_behind, bool)
            return again._replace(admitted=np.append(dropped, again.admitted))
        n_behind = n_behind if needed < math.inf else 0

    if newest is not None:
        ordered = np.insert(ordered, ordered.searchsorted(newest), newest)
    era_starts = ordered[1:][np.diff(ordered) > far]
    eras = era_starts.searchsorted(times, "right")
    enough = min(max(len(times) / 2, 2), CROWD)
    present = max(
        0 if newest is None else era_starts.searchsorted(newest, "right"),
        eras[-2:].min() if len(times) > 1 else 0,  # The last two rows have both got this far.
        np.flatnonzero(np.bincount(eras) >= enough).max(initial=0),
    )
    admitted = eras <= present
    n_held = n_behind if admitted[-1] else 1
    admitted[len(times) - n_held :] = False
    return Verdict(_moved_on(clock, times[admitted], far), admitted, n_held)
