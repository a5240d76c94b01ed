"""From components to labels: find each cluster's representative, then number the clusters.

A cluster's representative is its smallest core row, so representatives sort as the labels do.
Until the clusters are numbered, a "cluster" in the passes is its representative.
"""

import functools
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Int32s, Int64s, Masks
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    ALL_LANES,
    LANES,
    lane_numbers,
    lane_of,
    load,
    smallest_of,
    spread,
    store,
    where,
    whole_vectors,
)
from densescan.runtime.jit.machine import atomic_min, first_lane, lanes_in, prefetch, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import PREFETCH_AHEAD, Tree

NO_CLUSTER = np.iinfo(np.int32).max
NOISE = ~NO_CLUSTER


class Representatives(NamedTuple):
    """The clusters of a tree's core points."""

    clusters: Int32s  # [position]; NO_CLUSTER unless core
    lowest: Int32s  # [node]: the lowest of those, filled in only for the leaves


class Assignment(NamedTuple):
    """Each row's cluster and role, in one number, before the clusters are numbered.

    A core row holds its cluster's representative, and a border row the complement of that. So
    core rows are the ones that are not negative. Noise holds NOISE.
    """

    padded: Int32s  # With NOISE, to whole vectors.
    n_rows: int

    @classmethod
    def all_noise(cls, n_rows: int) -> "Assignment":
        return cls(np.full(whole_vectors(n_rows), NOISE, np.int32), n_rows)

    @property
    def codes(self) -> Int32s:
        return self.padded[: self.n_rows]

    def mapped_codes(self, representatives: Array) -> Int32s:
        """The codes, with each cluster's representative r replaced by `representatives[r]`."""
        codes, clustered = self.codes.copy(), np.flatnonzero(self.codes != NOISE)
        flip = codes[clustered] >> 31  # All ones for a border row.
        codes[clustered] = representatives[codes[clustered] ^ flip] ^ flip
        return codes


@kernel
def _find_first_rows(
    rows: Int32s, found: Representatives, first_rows: Int32s, settled: bool, start: int, stop: int
) -> None:
    """Record the smallest row under each root. Once that is `settled`, replace the roots by it."""
    for leaf in range(start, stop):
        roots, clusters = load(found.clusters, leaf * LANES), spread(np.int32(NO_CLUSTER))
        lanes = roots >= 0
        while lanes:
            root = lane_of(roots, first_lane(lanes))
            group = roots == root
            lanes &= ~group
            if settled:
                clusters = where(group, first_rows[root], clusters)
            elif group & (load(rows, leaf * LANES) < first_rows[root]):
                first_row = smallest_of(where(group, load(rows, leaf * LANES), NO_CLUSTER))
                atomic_min(first_rows, root, first_row)
        if settled:
            store(found.clusters, leaf * LANES, clusters)
            found.lowest[leaf] = smallest_of(clusters)


def find_representatives(
    tree: Tree, roots: Int32s, scratch: Int32s, pool: ThreadPool
) -> Representatives:
    """Overwrite each of the `roots` with its representative. `scratch` must hold NO_CLUSTER."""
    found = Representatives(roots, np.empty_like(tree.first_child))
    for settled in (False, True):
        task = functools.partial(_find_first_rows, tree.rows, found, scratch, settled)
        pool.split(task, tree.n_leaves, LANES / 2)
    return found


@kernel
def _scatter_codes(
    rows: Int32s, cores: Int32s, borders: Int32s, by_row: Int32s, start: int, stop: int
) -> None:
    for at in range(start, stop):
        if at + PREFETCH_AHEAD < stop:
            prefetch(by_row, rows[at + PREFETCH_AHEAD])
        by_row[rows[at]] = cores[at] if cores[at] != NO_CLUSTER else ~borders[at]


def assign_rows(
    rows: Int32s, cores: Int32s, borders: Int32s, out: Int32s, pool: ThreadPool
) -> Assignment:
    """Put the clusters of the core and the border points, given in the order of `rows`, by row."""
    out[len(rows) :] = NOISE
    pool.split(functools.partial(_scatter_codes, rows, cores, borders, out), len(rows), 2)
    return Assignment(out, len(rows))


@kernel
def _mark_rows(by_row: Int32s, marks: Masks, start: int, stop: int) -> None:
    for block in range(start, stop):
        codes = load(by_row, block * LANES)
        marks[0, block] = codes == lane_numbers() + block * LANES
        marks[1, block] = codes >= 0


@inline
def _list_rows(first: int, lanes: int, rows: Array, at: int) -> None:
    while lanes:
        rows[at] = first + first_lane(lanes)
        lanes &= lanes - 1
        at += 1


@kernel
def _write_labels(
    by_row: Int32s, marks: Masks, before: Array, out: tuple[Array, ...], start: int, stop: int
) -> None:
    """A cluster's label is the number of representatives that come before its own."""
    labels, cores, others = out
    for block in range(start, stop):
        first = block * LANES
        for row in range(first, first + LANES):
            cluster = signed(by_row[row])
            cluster ^= cluster >> 63
            noise = cluster == NO_CLUSTER
            cluster = 0 if noise else cluster
            earlier = marks[0, cluster // LANES] & (1 << cluster % LANES) - 1
            label = before[0, cluster // LANES] + lanes_in(earlier)
            labels[row] = -1 if noise else label
        core = signed(marks[1, block])
        _list_rows(first, core, cores, before[1, block])
        _list_rows(first, core ^ ALL_LANES, others, first - before[1, block])


def number_clusters(assignment: Assignment, pool: ThreadPool) -> tuple[Int64s, Int64s, Int64s]:
    """Number the clusters from 0. Returns the labels, the core rows and the other rows."""
    by_row, n_rows = assignment
    n_blocks = len(by_row) // LANES
    marks = np.empty((2, n_blocks), np.uint32)  # Representatives; core rows.
    pool.split(functools.partial(_mark_rows, by_row, marks), n_blocks, LANES / 8)
    before = np.zeros((2, n_blocks + 1), np.int64)
    np.cumsum(np.bitwise_count(marks), axis=1, out=before[:, 1:])
    n_cores = int(before[1, -1])
    out = tuple(np.empty(size, np.int64) for size in (len(by_row), n_cores, len(by_row) - n_cores))
    pool.split(functools.partial(_write_labels, by_row, marks, before, out), n_blocks, 2 * LANES)
    return out[0][:n_rows], out[1], out[2][: n_rows - n_cores]
