"""The second pass: join neighbouring core points into clusters, with a union-find."""

import functools
from typing import NamedTuple

import numpy as np

from densescan.algorithms.union_find import find, unite
from densescan.runtime.arrays import Int32s, Masks, aligned
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    LANES,
    Vector,
    lane_of,
    largest_of,
    load,
    smallest_of,
    spread,
    store,
    store_where,
    union_of,
    where,
)
from densescan.runtime.jit.machine import first_lane, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import fold_up
from densescan.search.tree.visitor import Search, range_visitor
from densescan.search.tree.walk import Scope, walk

_NONE = np.iinfo(np.int32).max
# Each round's scope, and how close in the order the leaves are that earlier rounds have linked.
Rounds = tuple[tuple[Scope, int], ...]
NEARBY_ROUNDS: Rounds = (Scope.OWN_LEAF, -1), (Scope.PRECEDING_LEAVES, 0)
_ALL_ROUNDS: Rounds = (*NEARBY_ROUNDS, (Scope.ALL, LANES))


@inline
def lanes_with(parents: Int32s, leaf: int, parent: int) -> int:
    return load(parents, leaf * LANES) == parent


@range_visitor
class LinkVisitor(NamedTuple):
    """Of two components, only the one that began the round with the larger root searches.

    So each pair is tested once. A very large component has a small root, and skips nearly all of
    this search, because the smaller components will find it.

    It takes no whole nodes: the first block joins the two, and `narrow` then drops the rest.
    """

    core: Masks
    parents: Int32s
    roots: Int32s  # [position], as the round began
    lowest: Int32s  # [node]: the range of those roots among its core points
    highest: Int32s
    leaves_done: int  # Earlier rounds have linked leaves this close in the order.
    by_roots: bool  # In an IVF search the probes, and not the roots, decide who searches.

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        lanes &= self.core[leaf]
        if self.by_roots or self.lowest[node] == _NONE:
            lanes &= load(self.roots, leaf * LANES) > self.lowest[node]
        if not lanes or (node < len(self.core) and abs(node - leaf) <= self.leaves_done):
            return 0
        if self.lowest[node] == self.highest[node]:
            lanes &= ~lanes_with(self.parents, leaf, find(self.parents, self.lowest[node]))
        return lanes

    def candidates(self, query: int, target_leaf: int) -> int:
        return self.core[target_leaf] & ~lanes_with(self.parents, target_leaf, self.parents[query])

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        if leaf == target_leaf:
            _flood_leaf(self.parents, leaf, signed(self.core[leaf]), near)
            return
        near &= self.core[target_leaf]
        lanes = near != 0
        while lanes:
            root = signed(self.parents[leaf * LANES + first_lane(lanes)])
            group = lanes_with(self.parents, leaf, root) | lanes & -lanes
            lanes &= ~group
            reached = signed(union_of(where(group, near, 0)))
            while reached:
                other = self.parents[target_leaf * LANES + first_lane(reached)]
                reached &= (reached - 1) & ~lanes_with(self.parents, target_leaf, other)
                root = unite(self.parents, root, other)
            # Point the group at its root, to help `narrow`. Another thread may be giving the root a
            # parent, so its own entry is left alone.
            if root // LANES == leaf:
                group &= ~(1 << root % LANES)
            store_where(self.parents, leaf * LANES, group, root)


@inline
def _flood_leaf(parents: Int32s, leaf: int, core: int, near: Vector) -> None:
    """Link the cores within one leaf. In this first round no other thread touches the leaf."""
    while core:
        component, grown = 0, core & -core
        while grown != component:
            component = grown
            grown |= core & (near & component != 0)
        store_where(parents, leaf * LANES, component, leaf * LANES + first_lane(core))
        core &= ~component


@kernel
def _record_roots(visitor: LinkVisitor, start: int, stop: int) -> None:
    """After a round, record each core's root, and each leaf's range of roots."""
    for leaf in range(start, stop):
        core = lanes = signed(visitor.core[leaf])
        parents, roots = load(visitor.parents, leaf * LANES), spread(np.int32(-1))
        while lanes:
            parent = lane_of(parents, first_lane(lanes))
            group = parents == parent
            roots = where(group, find(visitor.parents, parent), roots)
            lanes &= ~group
        store(visitor.roots, leaf * LANES, roots)
        store(visitor.parents, leaf * LANES, where(core, roots, parents))
        visitor.lowest[leaf] = smallest_of(where(core, roots, _NONE))
        visitor.highest[leaf] = largest_of(roots)


def link_cores(
    search: Search, core: Masks, pool: ThreadPool, rounds: Rounds = _ALL_ROUNDS
) -> Int32s:
    """For each position, the lowest position in its component, or -1 if it is not core.

    Two cheap local rounds join most of each cluster, so that the full round skips whole nodes.
    """
    tree = search.targets
    parents, roots = (aligned(tree.rows.shape, np.int32) for _ in range(2))

    def make_singletons(start: int, stop: int) -> None:
        parents[start:stop] = np.arange(start, stop, dtype=np.int32)
        roots[start:stop] = 0

    pool.split(make_singletons, len(parents), 0.5)
    lowest, highest = np.full_like(tree.first_child, -1), np.zeros_like(tree.first_child)
    for scope, done in rounds:
        visitor = LinkVisitor(
            core,
            parents,
            roots,
            lowest,
            highest,
            done,
            not (search.is_probing and scope is Scope.ALL),
        )
        if core.any():
            walk(search.each_pair_once(), visitor, pool, "Linking cores", scope)
        pool.split(functools.partial(_record_roots, visitor), len(core), LANES)
        fold_up(tree, lowest, np.minimum)
        fold_up(tree, highest, np.maximum)
    return roots
