"""The IVF search's stand-in for the walk: each part meets the queries that probe it.

Those queries are scattered over many leaves. They are gathered, so that the product stays as
efficient as in the exact search, and their results go to the same visitors.
"""

from typing import NamedTuple

import numpy as np

from densescan.metrics.norms import outer_limit
from densescan.runtime.arrays import Int64s, Singles, unshared
from densescan.runtime.jit.borrowed import borrow
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, inline, kernel
from densescan.runtime.jit.lanes import ALL_LANES, LANES, load, spread, store
from densescan.runtime.jit.machine import atomic_add, first_lane, lanes_in, shared_read, signed
from densescan.search.tree.leaf_tests import FAR, NEAR, OUTER
from densescan.search.tree.visitor import NEXT_LEAF, STOPPED, Probes, Scratch, Search, Visitor

BATCH_LEAVES = 1024  # So that many queries share each part, once it has come from memory.
_GATHERED = 96  # About so many queries meet a part at a time, and stay in the cache meanwhile.


class Queue(NamedTuple):
    """One thread's working memory."""

    leaves: Int64s  # [entry]: the leaves with queries that probe the part...
    lanes: Int64s  # ...and those queries.
    queries: Int64s  # [slot]: the positions that meet one leaf of the part
    limits: Singles
    far: Int64s
    totals: Singles  # [slot, target lane]


def new_queue() -> Queue:
    slots = _GATHERED + LANES + SUMS_AT_ONCE
    leaves, lanes, queries, far = unshared((4, slots), np.int64)
    limits, totals = unshared((slots,), np.float32), unshared((slots, LANES), np.float32)
    return Queue(leaves, lanes, queries, limits, far, totals)


@inline
def _left_to_targets(probes: Probes, query: int, node: int) -> int:
    """The targets in a leaf that will search for the query themselves."""
    before = query - node * LANES
    if not probes.one_end_only or before >= LANES:
        return 0
    home = probes.homes[query]
    probing = load(probes.wanted, (home // LANES, node, 0)) & 1 << home % LANES != 0
    return probing & -1 << max(before, 0)


@inline
def _gather_queries(
    search: Search,
    visitor: Visitor,
    scratch: Scratch,
    queue: Queue,
    entries: int,
    node: int,
    outside: int,
) -> int:
    """Queue the queries for one leaf, some of whose targets lie `outside` the part."""
    count = 0
    for entry in range(entries):
        leaf = queue.leaves[entry]
        lanes = visitor.narrow(leaf, queue.lanes[entry], node)
        radii = spread(np.float32(0)) + visitor.outer_radii(search, leaf, node)
        store(scratch.limits, (OUTER, 0), outer_limit(search.norm, radii))
        while lanes:
            query = leaf * LANES + first_lane(lanes)
            far = outside | _left_to_targets(search.probes, query, node)
            queue.queries[count], queue.far[count] = query, far
            queue.limits[count] = scratch.limits[OUTER, first_lane(lanes)]
            lanes, count = lanes & lanes - 1, count + (far != ALL_LANES)
    return count


@inline
def _filter_queries(search: Search, queue: Queue, count: int, node: int) -> int:
    """Keep in the queue only those that may be near a target."""
    kept, queries, last = 0, queue.queries, count - 1
    for at in range(0, count, SUMS_AT_ONCE):
        b, c, d = min(at + 1, last), min(at + 2, last), min(at + 3, last)
        group = queries[at], queries[b], queries[c], queries[d]
        totals = search.test.group_totals(queue.totals, 0, group, node)
        for turn in range(SUMS_AT_ONCE):
            far = queue.far[at + turn] | (totals[turn] > queue.limits[at + turn])
            queries[kept], queue.far[kept] = group[turn], far
            store(queue.totals, (kept, 0), totals[turn])
            kept += (far != ALL_LANES) & (at + turn <= last)
    return kept


@inline
def _report(
    search: Search, visitor: Visitor, scratch: Scratch, queue: Queue, count: int, node: int
) -> None:
    at = 0
    while at < count:
        leaf, lanes = queue.queries[at] // LANES, 0
        store(scratch.masks, (NEAR, 0), 0)
        while at < count and queue.queries[at] // LANES == leaf:
            lane = queue.queries[at] % LANES
            store(scratch.totals, (lane, 0), load(queue.totals, (at, 0)))
            scratch.masks[FAR, lane] = queue.far[at]
            lanes, at = lanes | 1 << lane, at + 1
        search.constraints.strike_out(leaf, lanes, node, scratch.masks)
        visitor.take_leaf(search, scratch, leaf, lanes, node)


@inline
def _find_probers(
    search: Search, queue: Queue, leaf: int, stop: int, part: int, at_home: bool
) -> tuple[int, int]:
    """Returns the number of entries, and the leaf to go on from."""
    probes, entries, count = search.probes, 0, 0
    while leaf < stop and count < _GATHERED:
        lanes = load(probes.wanted, (part // LANES, leaf, 0)) & 1 << part % LANES != 0
        if lanes:
            residents = load(probes.homes, leaf * LANES) == part
            lanes &= signed(search.queries.members[leaf]) & (residents if at_home else ~residents)
            queue.leaves[entries], queue.lanes[entries] = leaf, lanes
            entries, count = entries + (lanes != 0), count + lanes_in(lanes)
        leaf += 1
    return entries, leaf


@inline
def _scan_part(
    search: Search, visitor: Visitor, scratch: Scratch, queue: Queue, entries: int, part: int
) -> None:
    position, end = search.probes.part_starts[part], search.probes.part_starts[part + 1]
    while position < end:
        node = position // LANES
        after = min(end, node * LANES + LANES)
        inside = (1 << after - position) - 1 << position % LANES
        count = _gather_queries(search, visitor, scratch, queue, entries, node, ALL_LANES ^ inside)
        _report(search, visitor, scratch, queue, _filter_queries(search, queue, count, node), node)
        position = after


@kernel
def scan(search: Search, visitor: Visitor, scratch: Scratch, queue: Queue, shared: Int64s) -> None:
    """One thread's share. A query meets its own part first, which gives it a small radius."""
    search, visitor = borrow(search), borrow(visitor)
    scratch, queue = borrow(scratch), borrow(queue)
    n_leaves, n_parts = len(search.queries.offsets), len(search.probes.part_starts) - 1
    while True:
        start = atomic_add(shared, NEXT_LEAF, search.batch_leaves)
        if start >= n_leaves:
            return
        stop = min(start + search.batch_leaves, n_leaves)
        for turn in range(2 * n_parts):
            leaf, part = start, turn % n_parts
            while leaf < stop:
                if shared_read(shared, STOPPED):
                    return
                entries, leaf = _find_probers(search, queue, leaf, stop, part, turn < n_parts)
                if entries:
                    _scan_part(search, visitor, scratch, queue, entries, part)
