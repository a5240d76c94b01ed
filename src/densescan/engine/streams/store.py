"""The points of a stream, in order of arrival. A point's index there is its slot."""

import bisect

import numpy as np

from densescan.algorithms.streaming.update import GONE, LIVE
from densescan.runtime.arrays import Array, Int64s

_LEAST_ROOM = 1024


class Store:
    """Arrays by slot, with room at the end. Gone points stay until `compact`.

    No method writes over a slot in use, so restoring the attributes takes any of them back.
    """

    def __init__(self, **columns: Array) -> None:
        self._columns, self.size = columns, len(columns["ids"])
        self.n_live = self.size
        self._oldest = 0  # No slot before this is live.
        # Of the slots before `_sorted`, those that have not expired, in order of time.
        self._by_time: Int64s | None = None
        self._times, self._sorted = np.empty(0), 0

    def __getitem__(self, name: str) -> Array:
        return self._columns[name][: self.size]

    @property
    def live(self) -> Int64s:
        return np.flatnonzero(self["presence"] == LIVE)

    def append(self, count: int, **values: Array | float) -> Int64s:
        stop, self._columns = self.size + count, dict(self._columns)
        for name, column in self._columns.items():
            if stop > len(column):
                grown = np.empty((stop + stop // 8 + _LEAST_ROOM, *column.shape[1:]), column.dtype)
                grown[: self.size] = column[: self.size]
                column = self._columns[name] = grown
            column[self.size : stop] = values.get(name, 0)
        self.size, self.n_live = stop, self.n_live + count
        return np.arange(stop - count, stop)

    def widen(self, name: str, dtype: np.dtype) -> None:
        column = self._columns[name]
        if np.promote_types(column.dtype, dtype) != column.dtype:
            self._columns = self._columns | {name: column.astype(dtype)}

    def compact(self) -> None:
        """Drop the points that have gone, which renumbers the slots."""
        if self.n_live == self.size:
            return
        first = int(np.argmax(self["presence"] != GONE)) if self.n_live else self.size
        unbroken = self.size - first == self.n_live
        kept = slice(first, self.size) if unbroken else np.flatnonzero(self["presence"] != GONE)
        self._columns = {  # A view saves the copy, as long as it wastes little memory.
            name: column[first:] if unbroken and 4 * first < len(column) else column[kept].copy()
            for name, column in self._columns.items()
        }
        self.size, self._oldest, self._by_time = self.n_live, 0, None

    def slots_of(self, ids: Int64s) -> Int64s:
        """The slot of each id, or -1 for an id that is not live."""
        if self.size == 0:
            return np.full(len(ids), -1)
        slots = self["ids"].searchsorted(ids).clip(max=self.size - 1)
        return np.where((self["ids"][slots] == ids) & (self["presence"][slots] == LIVE), slots, -1)

    def oldest(self, count: int) -> Int64s:
        """The first live slots."""
        reach = 2 * count
        while True:
            ahead = self["presence"][self._oldest :][:reach]
            found = self._oldest + np.flatnonzero(ahead == LIVE)[:count]
            if len(found) == count:
                self._oldest = int(found[0]) if count else self._oldest
                return found
            reach *= 4

    def older_than(self, newest: float, age: float) -> Int64s:
        """Live slots whose time is more than `age` before the newest. Each comes only once."""
        times = self["times"]
        if self._by_time is None or self.size - self._sorted > self.size // 16 + _LEAST_ROOM:
            self._by_time, self._sorted = np.argsort(times, kind="stable"), self.size
            self._times = times[self._by_time]
        count = bisect.bisect_left(self._times, True, key=lambda time: newest - time <= age)
        recent = self._sorted + np.flatnonzero(newest - times[self._sorted :] > age)
        slots = np.concatenate([self._by_time[:count], recent])
        self._by_time, self._times = self._by_time[count:], self._times[count:]
        return slots[self["presence"][slots] == LIVE]
