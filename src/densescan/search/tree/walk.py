"""The one traversal: each leaf of queries walks the tree of targets, nearest part first."""

import enum
import itertools
from typing import Any

import numpy as np

from densescan.metrics.norms import inner_limit, outer_limit
from densescan.runtime.arrays import Int64s, Singles, unshared
from densescan.runtime.jit.borrowed import borrow
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    ALL_LANES,
    LANE_BITS,
    LANES,
    Vector,
    convert,
    larger,
    largest_of,
    load,
    magnitude,
    smaller,
    spread,
    store,
)
from densescan.runtime.jit.machine import atomic_add, shared_read, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.ivf.scan import new_queue, scan
from densescan.search.tree.boxes import SLACK_PER_UNIT
from densescan.search.tree.leaf_tests import INNER, NEAR, OUTER, SLACK, sort_pairs
from densescan.search.tree.ties import OPAQUE, new_corner
from densescan.search.tree.visitor import NEXT_LEAF, STOPPED, Scratch, Search, Visitor

BRIEF_WORK = 5e9  # Pairs times columns that take a fraction of a second even with no pruning.


class Scope(enum.IntEnum):
    """Which targets a query leaf meets. All but ALL need a tree searched against itself."""

    ALL = 0
    OWN_LEAF = 1
    PRECEDING_LEAVES = 2  # The LANES leaves before it.
    FAMILY = 3  # The leaves under its parent.


@inline
def _near_children(
    search: Search, visitor: Visitor, scratch: Scratch, depth: int, leaf: int, first: int
) -> int:
    """Which of 32 nodes have a box within reach of the query leaf's box.

    Rounding is monotone, so no query's own distance from a box comes out smaller than this.
    """
    queries, targets = search.queries, search.targets
    root = targets.level_starts[-1]
    total = apart = spread(np.float32(0))
    for axis in range(len(targets.origins)):
        exact_shift = queries.origins[axis, leaf] - load(targets.origins, (axis, first))
        shift = convert(exact_shift * targets.scales[axis], np.float32)
        store(scratch.shifts, (depth, axis, 0), shift)
        above = shift + queries.lows[axis, leaf] - load(targets.highs, (axis, first))
        below = load(targets.lows, (axis, first)) - (shift + queries.highs[axis, leaf])
        gap = larger(larger(above, below), 0)
        total = search.norm.add(total, gap)
        apart += magnitude(shift)
    slack = smaller(apart, load(targets.sizes, first)) * SLACK_PER_UNIT
    store(scratch.slack, (depth, 0), slack)
    radius = largest_of(load(queries.slack, leaf * LANES) + visitor.outer_radii(search, leaf, root))
    far = total > outer_limit(search.norm, slack + radius)
    return search.constraints.children_allowed(leaf, first) & ~far


@inline
def _move_queries(
    search: Search, scratch: Scratch, depth: int, child: int, leaf: int, node: int
) -> Vector:
    """Put the queries in the node's frame, and return their totals for the way to its box."""
    targets, total = search.targets, spread(np.float32(0))
    for axis in range(len(targets.origins)):
        moved = load(search.queries.offsets, (leaf, axis, 0)) + scratch.shifts[depth, axis, child]
        store(scratch.moved, (0, axis, 0), moved)
        gap = moved - smaller(larger(moved, targets.lows[axis, node]), targets.highs[axis, node])
        total = search.norm.add(total, gap)
    return total


@inline
def _farthest(search: Search, moved: Singles, node: int) -> Vector:
    """The queries' totals for the way to the farthest corner of the node's box."""
    targets, total = search.targets, spread(np.float32(0))
    for axis in range(len(targets.origins)):
        coordinate = load(moved, (0, axis, 0))
        gap = larger(targets.highs[axis, node] - coordinate, coordinate - targets.lows[axis, node])
        total = search.norm.add(total, gap)
    return total


@inline
def _descend(
    search: Search,
    visitor: Visitor,
    scratch: Scratch,
    leaf: int,
    lanes: int,
    first: int,
    children: int,
    own: int,
) -> None:
    """Walk depth first below `children`, a mask of the 32 nodes from `first` on.

    Number `own` among those nodes is the one nearest to the query leaf.
    """
    targets, stack = search.targets, scratch.stack
    depth = side = 0
    children &= _near_children(search, visitor, scratch, depth, leaf, first)
    while children or depth:
        if not children:
            depth -= 1
            first, children, lanes = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        child = visitor.next_child(children, side if depth else own)
        if not depth:  # Below a node that lies before home, its last children are the nearest.
            side = LANES if child < own else 0
        children ^= 1 << child
        node = first + child
        active = visitor.narrow(leaf, lanes, node)
        if not active:
            continue
        allowed, wholly_allowed = search.constraints.lanes_allowed(leaf, node)
        slack = load(search.queries.slack, leaf * LANES) + scratch.slack[depth, child]
        outer = outer_limit(search.norm, slack + visitor.outer_radii(search, leaf, node))
        nearest = _move_queries(search, scratch, depth, child, leaf, node)
        active &= allowed & ~(nearest > outer)
        if not active:
            continue
        inner = inner_limit(search.norm, (search.sure if search.filters_decide else 0.0) - slack)
        covering = 0
        may_tie = len(search.ties.kinds) > 0 and search.ties.kinds[node] != OPAQUE
        if may_tie or targets.sizes[node] < (1 + len(targets.origins)) * search.sure:
            farthest = _farthest(search, scratch.moved, node)
            covering = active & wholly_allowed & (farthest < inner)
            if may_tie:
                far = active & ~(nearest < inner)
                near = active & wholly_allowed & ~covering & ~(farthest > outer)
                done, near = visitor.settle_ties(search, scratch, leaf, node, far, near)
                active, covering = active & ~done, covering | near
                if not active:
                    continue
        if targets.first_child[node] < 0:
            store(scratch.limits, (INNER, 0), inner)
            store(scratch.limits, (OUTER, 0), outer)
            store(scratch.limits, (SLACK, 0), slack)
            store(scratch.masks, (NEAR, 0), ALL_LANES)
            sort_pairs(search.test, scratch, leaf, active & ~covering, node)
            search.constraints.strike_out(leaf, active & ~wholly_allowed, node, scratch.masks)
            visitor.take_leaf(search, scratch, leaf, active, node)
            continue
        if covering and visitor.take_node(leaf, covering, node):
            active &= ~covering
        if active:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = first, children, lanes
            depth += 1
            first, lanes = signed(targets.first_child[node]), active
            children = _near_children(search, visitor, scratch, depth, leaf, first)
            children &= targets.members[node]


@inline
def _starting_nodes(search: Search, scope: int, leaf: int, step: int) -> tuple[int, int, int]:
    """Step 0 is the home leaf, where the queries are likely to lie. Later steps are wider rings.

    Returns the first of 32 nodes, a mask of those to visit, and which of them holds the home leaf.
    """
    targets = search.targets
    home, n_query_leaves = leaf, len(search.queries.offsets)
    if n_query_leaves != len(targets.offsets):  # Similar data is ordered in a similar way.
        home = leaf * len(targets.offsets) // n_query_leaves
    if scope == Scope.PRECEDING_LEAVES.value:
        return (home - LANES, ALL_LANES, 0) if home >= LANES else (0, (1 << home) - 1, 0)
    if step == 0:
        return home & -LANES, 1 << home % LANES, 0
    level = 1 if search.tiled else step
    ancestor = home >> level * LANE_BITS
    own = (home >> (level - 1) * LANE_BITS) % LANES
    visited = 1 << own
    if search.tiled and step > 1:
        # Siblings in a k-d order differ in their low bits, so XOR visits the closest first.
        ancestor, own, visited = ancestor ^ step - 1, 0, 0
        if ancestor * LANES >= len(targets.offsets):
            return 0, 0, 0
    node = targets.level_starts[level] + ancestor
    return signed(targets.first_child[node]), targets.members[node] & ~visited, own


@inline
def _take_step(
    search: Search, visitor: Any, scratch: Scratch, scope: int, leaf: int, lanes: int, step: int
) -> None:
    """Walk one ring of nodes for some queries of a leaf. `count_steps` says how many there are."""
    lanes = visitor.narrow(leaf, lanes, search.targets.level_starts[-1])
    first, children, own = _starting_nodes(search, scope, leaf, step)
    if lanes and children:
        _descend(search, visitor, scratch, leaf, lanes, first, children, own)


@inline
def take_point_step(search: Search, visitor: Any, scratch: Scratch, point: int, step: int) -> None:
    """A step for one query position, for kernels that walk by themselves."""
    _take_step(search, visitor, scratch, Scope.ALL.value, point // LANES, 1 << point % LANES, step)


@kernel
def _walk(
    search: Search, visitor: Visitor, scratch: Scratch, scope: int, steps: int, shared: Int64s
) -> None:
    """One thread's share of a walk: it takes batches of query leaves until none is left."""
    search, visitor, scratch = borrow(search), borrow(visitor), borrow(scratch)
    n_leaves = len(search.queries.offsets)
    while True:
        start = atomic_add(shared, NEXT_LEAF, search.batch_leaves)
        if start >= n_leaves:
            return
        stop = start + search.batch_leaves
        for step in range(steps):
            for leaf in range(start, stop if stop < n_leaves else n_leaves):
                if shared_read(shared, STOPPED):
                    return
                lanes = signed(search.queries.members[leaf])
                _take_step(search, visitor, scratch, scope, leaf, lanes, step)


def count_steps(search: Search) -> int:
    """How many steps each query leaf takes when the scope is ALL."""
    if search.tiled:
        return int(1 + 2 ** ((search.targets.n_leaves - 1) // LANES).bit_length())
    return len(search.targets.level_starts)


def new_scratch(search: Search) -> Scratch:
    width, levels = len(search.targets.origins), len(search.targets.level_starts)
    ends = list(itertools.accumulate([levels * width, levels, width, 3, LANES, 2, levels]))
    vectors = unshared((ends[-1], LANES), np.float32)
    shifts, slack, moved, limits, totals, masks, stack = (
        vectors[start:end] for start, end in itertools.pairwise([0, *ends])
    )
    return Scratch(
        stack.view(np.int64),
        shifts.reshape(levels, width, LANES),
        slack,
        moved.reshape(1, width, LANES),
        limits,
        totals,
        masks.view(np.uint32),
        new_corner(search.exact),
    )


def walk(
    search: Search,
    visitor: Any,
    pool: ThreadPool,
    label: str,
    scope: Scope = Scope.ALL,
    effort: float = 1,
    halved: bool = False,
) -> None:
    """Report each near pair in the scope to the `Visitor` once, unless it has declined the pair.

    `label` names the progress bar. `effort` is a query's work, relative to counting a few
    neighbours, and decides how many threads start. `halved` says that a query meets only the
    targets before it, so that the work grows as the walk goes on.
    """
    n_leaves = search.targets.n_leaves
    steps = count_steps(search) if scope is Scope.ALL else 2 if scope is Scope.FAMILY else 1
    shared = np.zeros(2 * STOPPED, np.int64)
    n_queries, columns = len(search.queries.rows), search.width
    probing = search.is_probing and scope is Scope.ALL

    def task() -> None:
        if probing:
            scan(search, visitor, new_scratch(search), new_queue(), shared)
        else:
            _walk(search, visitor, new_scratch(search), int(scope), steps, shared)

    def share_done() -> float:
        taken = max(shared[NEXT_LEAF] - threads * search.batch_leaves / 2, 0) * LANES / n_queries
        return min(taken, 1) ** (2 if halved and not probing else 1)

    n_targets = n_leaves * LANES if scope is Scope.ALL else LANES * LANES
    leaves_met = min(1 if scope is Scope.OWN_LEAF else columns, 16, n_leaves / 2)
    each = 3 + columns * leaves_met + (n_targets / 16 if search.tiled else 0)
    threads = pool.threads_for(n_queries * each * effort)
    try:
        if n_queries * n_targets * columns * effort < BRIEF_WORK:
            pool.run([task] * threads, threads)
        else:
            pool.supervise(task, threads, label, share_done)
    finally:
        shared[STOPPED] = 1
