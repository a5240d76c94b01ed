"""The first pass: count or weigh each point's neighbours, to find the core points."""

from typing import NamedTuple

import numpy as np

from densescan.algorithms.weights import Slices, weigh_cores
from densescan.runtime.arrays import Array, Doubles, Masks, aligned, as_flags, as_masks
from densescan.runtime.jit.compiler import inline
from densescan.runtime.jit.lanes import (
    LANES,
    Vector,
    convert,
    count_bits,
    lane_of,
    load,
    store,
    sum_of,
    where,
)
from densescan.runtime.jit.machine import first_lane
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import fold_up
from densescan.search.tree.visitor import Search, range_visitor
from densescan.search.tree.walk import Scope, walk


class Cores(NamedTuple):
    masks: Masks  # [leaf]: the core points
    # [leaf, target leaf % LANES]: the queries with a neighbour in such a leaf. It is complete for
    # the points that are not core, so the third pass need look in no other leaves.
    contacts: Masks


@range_visitor
class CountVisitor(NamedTuple):
    counting: Masks  # [leaf]: the queries whose total is still below `enough`
    totals: Doubles
    enough: float
    weights: Doubles  # [target position]; empty when every weight is 1
    node_weights: Doubles
    contacts: Masks

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes & self.counting[leaf]

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        totals = load(self.totals, leaf * LANES)
        _record(self, leaf, where(lanes, totals + self.node_weights[node], totals))
        store(self.contacts, (leaf, 0), load(self.contacts, (leaf, 0)) | lanes)
        return True

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        self.contacts[leaf, target_leaf % LANES] |= lanes
        totals = load(self.totals, leaf * LANES)
        if len(self.weights) == 0:
            totals += convert(count_bits(near), np.float64)
        else:
            weights = load(self.weights, target_leaf * LANES)
            while lanes:
                lane = lanes & -lanes
                found = sum_of(where(lane_of(near, first_lane(lanes)), weights, 0))
                totals = where(lane, totals + found, totals)
                lanes ^= lane
        _record(self, leaf, totals)


@inline
def _record(visitor: CountVisitor, leaf: int, totals: Vector) -> None:
    store(visitor.totals, leaf * LANES, totals)
    visitor.counting[leaf] &= totals < visitor.enough


def _everyone(search: Search) -> Masks:
    return search.queries.members[: search.queries.n_leaves]


def _count(
    search: Search,
    queries: Masks,
    weights: Doubles | None,
    enough: float,
    pool: ThreadPool,
    scope: Scope = Scope.ALL,
) -> CountVisitor:
    """Sum each query's neighbours' weights, stopping once they reach `enough`."""
    targets = search.targets
    n_leaves = targets.n_leaves
    node_weights = np.zeros(len(targets.members))
    node_weights[:n_leaves] = np.bitwise_count(targets.members[:n_leaves])
    by_position = np.empty(0)
    if weights is not None:
        # Padding weighs nothing, and nor do the zero rows that a stream strikes from its tree.
        by_position = weights[targets.rows] * as_flags(targets.members[:n_leaves])
        node_weights[:n_leaves] = by_position.reshape(-1, LANES).sum(axis=1)
    fold_up(targets, node_weights, np.add)
    totals = aligned((len(queries) * LANES,), np.float64)
    contacts = aligned((len(queries), LANES), np.uint32)
    pool.fill((totals, 0), (contacts, 0))
    visitor = CountVisitor(queries.copy(), totals, enough, by_position, node_weights, contacts)
    walk(search, visitor, pool, "Counting neighbours", scope)
    return visitor


def find_obvious_cores(search: Search, min_samples: float, scope: Scope, pool: ThreadPool) -> Masks:
    """The points that have enough neighbours within a narrow scope already."""
    everyone = _everyone(search)
    return everyone & ~_count(search, everyone, None, float(min_samples), pool, scope).counting


def find_cores(
    search: Search, slices: Slices | None, min_samples: float, pool: ThreadPool
) -> Cores:
    """Find the points whose neighbours weigh `min_samples` or more. `slices` go by row."""
    everyone = _everyone(search)
    if slices is None:
        counted = _count(search, everyone, None, min_samples, pool)
        return Cores(everyone & ~counted.counting, counted.contacts)

    contacts = []

    def sum_near(flags: Array | None, weights: Doubles, enough: float) -> Doubles:
        queries = everyone if flags is None else as_masks(flags) & everyone
        counted = _count(search, queries, weights, enough, pool)
        if flags is None:
            contacts.append(counted.contacts)
        return counted.totals

    core = weigh_cores(sum_near, slices, min_samples)
    return Cores(as_masks(core) & everyone, contacts[0])


def sum_neighbours(
    search: Search, weights: Doubles | None, enough: float, pool: ThreadPool
) -> Doubles:
    """For each query position, its neighbours' weight. A sum may stop once it is `enough`."""
    return _count(search, _everyone(search), weights, enough, pool).totals
