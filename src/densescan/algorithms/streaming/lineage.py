"""Which component inherits which cluster's id, from how their core points overlap."""

from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.jit.compiler import kernel

_NONE = np.iinfo(np.int64).max


class Event(NamedTuple):
    """`cluster` was born, ended, absorbed the `others`, or lost parts to the `others`."""

    kind: Literal["born", "merged", "split", "ended"]
    cluster: int
    others: tuple[int, ...] = ()


class Overlaps(NamedTuple):
    """An entry for each cluster and component that share core points."""

    clusters: Int64s  # An id, or -1 for points that were not core.
    components: Int64s
    sizes: Int64s
    firsts: Int64s  # The lowest slot, or -1 where it is dear to find.


@kernel
def _tally(clusters: Array, components: Array, latest: Array, entries: Array) -> int:
    """Finds a pair's entry if it is the latest of its cluster or its component; else adds one."""
    count = 0
    for at in range(len(clusters)):
        cluster, component = clusters[at], components[at]
        if component < 0:
            continue
        entry = latest[component, 0 if cluster >= 0 else 1]
        if cluster >= 0 and (entry < 0 or entries[entry, 0] != cluster):
            entry = latest[cluster, 2]
        if entry < 0 or entries[entry, 0] != cluster or entries[entry, 1] != component:
            entry, count = count, count + 1
            entries[entry, 0] = cluster
            entries[entry, 1] = component
            entries[entry, 2] = 0
            entries[entry, 3] = at
            latest[component, 0 if cluster >= 0 else 1] = entry
            if cluster >= 0:
                latest[cluster, 2] = entry
        entries[entry, 2] += 1
    return count


def tally(clusters: Array, components: Array, n_nodes: int) -> Array:
    """Rows of (cluster, component, size, first index), skipping negative components."""
    entries = np.empty((len(clusters), 4), np.int64)
    entries = entries[: _tally(clusters, components, np.full((n_nodes, 3), -1), entries)]
    codes = entries[:, 0] * n_nodes + entries[:, 1]
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-2 * n_nodes - 1))
    merged = entries[order[starts]]
    merged[:, 2] = np.add.reduceat(entries[order, 2], starts) if len(starts) else 0
    return merged


class Succession(NamedTuple):
    components: Int64s
    ids: Int64s  # For each of those components.
    sizes: Int64s
    next_id: int
    outcomes: tuple[
        Int64s, Int64s, Array
    ]  # For each overlap: the old id, the new, and if it is heir
    lapsed: Int64s  # Ids that had no overlap, or only empty ones.

    def events(self) -> Iterator[Event]:
        old, new, heirs = self.outcomes
        yield from (Event("ended", cluster) for cluster in np.sort(self.lapsed).tolist())
        for kind, chosen, subjects, objects in (
            ("split", (old >= 0) & ~heirs, old, new),
            ("merged", heirs & (old != new), new, old),
        ):
            grouped: dict[int, list[int]] = {}
            for subject, other in sorted(
                zip(subjects[chosen].tolist(), objects[chosen].tolist(), strict=True)
            ):
                grouped.setdefault(subject, []).append(other)
            yield from (Event(kind, subject, tuple(others)) for subject, others in grouped.items())  # type: ignore[arg-type]
        yield from (Event("born", cluster) for cluster in np.setdiff1d(new, new[old >= 0]).tolist())


def succeed(
    overlaps: Overlaps, candidates: Int64s, next_id: int, find_first: Callable[[int], int]
) -> Succession:
    """A cluster's id goes to its largest part; of equals, the one with the oldest point.

    A component keeps the oldest id that comes to it. The others get new ids, in the order of their
    oldest points. `candidates` are the ids that may have ended, and `find_first` gives the lowest
    slot of an overlap that lacks it.
    """
    old, _, sizes, firsts = overlaps
    components, places = np.unique(overlaps.components, return_inverse=True)

    def fill_in(needed: Array) -> None:
        for entry in needed[firsts[needed] < 0].tolist():
            firsts[entry] = find_first(entry)

    order = np.lexsort((-sizes, old))
    tied = np.flatnonzero(
        (old[order[1:]] == old[order[:-1]]) & (sizes[order[1:]] == sizes[order[:-1]])
    )
    if len(tied):
        fill_in(order[np.union1d(tied, tied + 1)])
        order = np.lexsort((firsts, -sizes, old))
    heirs = np.zeros(len(old), bool)
    heirs[order[np.diff(old[order], prepend=-1) > 0]] = True
    ids, oldest = np.full((2, len(components)), _NONE)
    np.minimum.at(ids, places[heirs], old[heirs])
    nameless = np.flatnonzero(ids == _NONE)
    if len(nameless):
        fill_in(np.flatnonzero(ids[places] == _NONE))
        np.minimum.at(oldest, places, firsts)
        ids[nameless[np.argsort(oldest[nameless])]] = next_id + np.arange(len(nameless))
    totals = np.bincount(places, sizes, len(components)).astype(np.int64)
    lapsed = candidates[~np.isin(candidates, old[heirs])]
    return Succession(
        components, ids, totals, next_id + len(nameless), (old, ids[places], heirs), lapsed
    )
