"""From components to labels: name each by its smallest core row, then number the names."""

import functools
from typing import NamedTuple

import numpy as np

from densescan.algorithms.dbscan.attach_borders import NO_NAME, Named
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
)
from densescan.runtime.jit.machine import atomic_min, first_lane, lanes_in, prefetch, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import Tree

_PREFETCH_AHEAD = 2 * LANES

NOISE = ~NO_NAME


class Assignment(NamedTuple):
    """Each row's cluster and role, in one number, before the clusters are numbered.

    A core row holds its cluster's representative, and a border row the complement of that. So
    core rows are the ones that are not negative. Noise holds NOISE.
    """

    padded: Int32s  # With NOISE, to whole vectors.
    n_rows: int

    @classmethod
    def all_noise(cls, n_rows: int) -> "Assignment":
        return cls(np.full(n_rows + -n_rows % LANES, NOISE, np.int32), n_rows)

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
def _name_leaves(
    rows: Int32s,
    roots: Int32s,
    first_rows: Int32s,
    named: Named,
    settled: bool,
    start: int,
    stop: int,
) -> None:
    """Offer each leaf's rows to their roots; once `settled`, read the winners back."""
    for leaf in range(start, stop):
        leaf_roots, names = load(roots, leaf * LANES), spread(np.int32(NO_NAME))
        lanes = leaf_roots >= 0
        while lanes:
            root = lane_of(leaf_roots, first_lane(lanes))
            group = leaf_roots == root
            lanes &= ~group
            if settled:
                names = where(group, first_rows[root], names)
            elif group & (load(rows, leaf * LANES) < first_rows[root]):
                first_row = smallest_of(where(group, load(rows, leaf * LANES), NO_NAME))
                atomic_min(first_rows, root, first_row)
        if settled:
            store(named.names, leaf * LANES, names)
            named.lowest[leaf] = smallest_of(names)


def name_components(tree: Tree, roots: Int32s, first_rows: Int32s, pool: ThreadPool) -> Named:
    """Overwrites `roots` with the names. `first_rows` is scratch, filled with NO_NAME."""
    named = Named(roots, np.empty_like(tree.first_child))
    for settled in (False, True):
        task = functools.partial(_name_leaves, tree.rows, roots, first_rows, named, settled)
        pool.split(task, len(tree.offsets), LANES / 2)
    return named


@kernel
def scatter_names(
    rows: Int32s, names: Int32s, border_names: Int32s, by_row: Int32s, start: int, stop: int
) -> None:
    for at in range(start, stop):
        if at + _PREFETCH_AHEAD < stop:
            prefetch(by_row, rows[at + _PREFETCH_AHEAD])
        by_row[rows[at]] = names[at] if names[at] != NO_NAME else ~border_names[at]


@kernel
def _mark_rows(by_row: Int32s, marks: Masks, start: int, stop: int) -> None:
    for block in range(start, stop):
        names = load(by_row, block * LANES)
        marks[0, block] = names == lane_numbers() + block * LANES
        marks[1, block] = names >= 0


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
    labels, cores, others = out
    for block in range(start, stop):
        first = block * LANES
        for row in range(first, first + LANES):
            name = signed(by_row[row])
            name ^= name >> 63
            noise = name == NO_NAME
            name = 0 if noise else name
            earlier = marks[0, name // LANES] & (1 << name % LANES) - 1
            label = before[0, name // LANES] + lanes_in(earlier)
            labels[row] = -1 if noise else label
        core = signed(marks[1, block])
        _list_rows(first, core, cores, before[1, block])
        _list_rows(first, core ^ ALL_LANES, others, first - before[1, block])


def number_clusters(assignment: Assignment, pool: ThreadPool) -> tuple[Int64s, Int64s, Int64s]:
    """The labels, the core rows and the other rows."""
    by_row, n_rows = assignment
    n_blocks = len(by_row) // LANES
    marks = np.empty((2, n_blocks), np.uint32)  # Rows that name a cluster; core rows.
    pool.split(functools.partial(_mark_rows, by_row, marks), n_blocks, LANES / 8)
    before = np.zeros((2, n_blocks + 1), np.int64)
    np.cumsum(np.bitwise_count(marks), axis=1, out=before[:, 1:])
    n_cores = int(before[1, -1])
    out = tuple(np.empty(size, np.int64) for size in (len(by_row), n_cores, len(by_row) - n_cores))
    pool.split(functools.partial(_write_labels, by_row, marks, before, out), n_blocks, 2 * LANES)
    return out[0][:n_rows], out[1], out[2][: n_rows - n_cores]
