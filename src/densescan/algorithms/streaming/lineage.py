"""Matches the components after a batch to the clusters before it, by their shared core points."""

import itertools
from collections.abc import Callable, Iterator
from typing import Literal, NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Int64s
from densescan.runtime.jit.compiler import kernel

_NONE = np.iinfo(np.int64).max
_CLUSTER, _COMPONENT, _SIZE, _FIRST = range(4)  # The columns of `entries`, as in `Overlaps`.
_OF_COMPONENT, _OF_NEW_CORES, _OF_CLUSTER = range(3)  # The columns of `latest`.


class Event(NamedTuple):
    """`cluster` was born, ended, absorbed the `others`, or lost pieces to the `others`."""

    kind: Literal["born", "merged", "split", "ended"]
    cluster: int
    others: tuple[int, ...] = ()


class Overlaps(NamedTuple):
    """An entry for each cluster and component that share core points."""

    clusters: Int64s  # An id, or -1 for points that were not core.
    components: Int64s
    sizes: Int64s
    firsts: Int64s  # The lowest slot, or -1 where it is expensive to find.


@kernel
def _tally(clusters: Array, components: Array, latest: Array, entries: Array) -> int:
    """Count equal pairs, and return the number of entries. One pair may get several entries.

    Without a hash table, it finds only the latest entry of a pair's component or of its cluster.
    """
    count = 0
    for at in range(len(clusters)):
        cluster, component = clusters[at], components[at]
        if component < 0:
            continue
        kind = _OF_COMPONENT if cluster >= 0 else _OF_NEW_CORES
        entry = latest[component, kind]
        if cluster >= 0 and (entry < 0 or entries[entry, _CLUSTER] != cluster):
            entry = latest[cluster, _OF_CLUSTER]
        if (
            entry < 0
            or entries[entry, _CLUSTER] != cluster
            or entries[entry, _COMPONENT] != component
        ):
            entry, count = count, count + 1
            entries[entry, _CLUSTER], entries[entry, _COMPONENT] = cluster, component
            entries[entry, _SIZE], entries[entry, _FIRST] = 0, at
            latest[component, kind] = entry
            if cluster >= 0:
                latest[cluster, _OF_CLUSTER] = entry
        entries[entry, _SIZE] += 1
    return count


def tally(clusters: Array, components: Array, n_nodes: int) -> Array:
    """Rows of (cluster, component, size, first index), skipping negative components."""
    entries = np.empty((len(clusters), 4), np.int64)
    entries = entries[: _tally(clusters, components, np.full((n_nodes, 3), -1), entries)]
    codes = entries[:, _CLUSTER] * n_nodes + entries[:, _COMPONENT]
    order = np.argsort(codes, kind="stable")
    starts = np.flatnonzero(np.diff(codes[order], prepend=-2 * n_nodes - 1))
    merged = entries[order[starts]]
    merged[:, _SIZE] = np.add.reduceat(entries[order, _SIZE], starts) if len(starts) else 0
    return merged


def _grouped(keys: Int64s, values: Int64s) -> Iterator[tuple[int, tuple[int, ...]]]:
    pairs = sorted(zip(keys.tolist(), values.tolist(), strict=True))
    for key, group in itertools.groupby(pairs, lambda pair: pair[0]):
        yield key, tuple(value for _, value in group)


class Transitions(NamedTuple):
    """The id that each component takes, and the events that this amounts to."""

    components: Int64s
    ids: Int64s  # For each of those components.
    sizes: Int64s
    next_id: int
    # For each overlap: the old id, the new id, and whether it is the old cluster's largest.
    outcomes: tuple[Int64s, Int64s, Array]
    lapsed: Int64s  # Ids that had no overlap, or only empty ones.

    def events(self) -> Iterator[Event]:
        old, new, heirs = self.outcomes
        yield from (Event("ended", cluster) for cluster in np.sort(self.lapsed).tolist())
        split, merged = (old >= 0) & ~heirs, heirs & (old != new)
        yield from (Event("split", *each) for each in _grouped(old[split], new[split]))
        yield from (Event("merged", *each) for each in _grouped(new[merged], old[merged]))
        yield from (Event("born", cluster) for cluster in np.setdiff1d(new, new[old >= 0]).tolist())


def match_clusters(
    overlaps: Overlaps, candidates: Int64s, next_id: int, find_first: Callable[[int], int]
) -> Transitions:
    """Give each cluster's id to its largest piece, or of equals to the one with the oldest point.

    A component keeps the oldest id that comes to it. The others get new ids, in the order of their
    oldest points. `candidates` are the ids that may have ended, and `find_first` gives the lowest
    slot of an overlap that lacks it.
    """
    old, _, sizes, firsts = overlaps
    components, owners = np.unique(overlaps.components, return_inverse=True)

    def fill_in(needed: Array) -> None:
        for entry in needed[firsts[needed] < 0].tolist():
            firsts[entry] = find_first(entry)

    order = np.lexsort((-sizes, old))
    tied = np.flatnonzero((np.diff(old[order]) == 0) & (np.diff(sizes[order]) == 0))
    if len(tied):
        fill_in(order[np.union1d(tied, tied + 1)])
        order = np.lexsort((firsts, -sizes, old))
    heirs = np.zeros(len(old), bool)
    heirs[order[np.diff(old[order], prepend=-1) > 0]] = True
    ids, oldest = np.full((2, len(components)), _NONE)
    np.minimum.at(ids, owners[heirs], old[heirs])
    new = np.flatnonzero(ids == _NONE)
    if len(new):
        fill_in(np.flatnonzero(ids[owners] == _NONE))
        np.minimum.at(oldest, owners, firsts)
        ids[new[np.argsort(oldest[new])]] = next_id + np.arange(len(new))
    totals = np.bincount(owners, sizes, len(components)).astype(np.int64)
    lapsed = candidates[~np.isin(candidates, old[heirs])]
    outcomes = old, ids[owners], heirs
    return Transitions(components, ids, totals, next_id + len(new), outcomes, lapsed)
