"""The one traversal: each leaf of queries walks the tree of targets, nearest part first."""

import enum
from typing import NamedTuple

import numpy as np

from densescan.metrics.formulas import Rows, measure
from densescan.runtime.arrays import Int64s, Masks, Singles, unshared
from densescan.runtime.compiler import inline, kernel
from densescan.runtime.lanes import (
    ALL_LANES,
    LANES,
    Vector,
    convert,
    larger,
    largest_of,
    load,
    magnitude,
    multiply_add,
    smaller,
    spread,
    store,
    where,
)
from densescan.runtime.machine import atomic_add, first_lane, shared_read, signed
from densescan.runtime.threads import Team
from densescan.search.leaf_tests import LeafTest, sort_pairs
from densescan.search.tree import SLACK_PER_UNIT, Tree
from densescan.search.visitor import Visitor

_LEVEL_BITS = LANES.bit_length() - 1
_NEXT_LEAF, _STOPPED = 0, 16  # Two counters that the threads share, on separate cache lines.
_BRIEF_WORK = 5e9  # Pairs times columns that take a fraction of a second even with no pruning.


class Scope(enum.IntEnum):
    """Which targets a query leaf meets. The narrow scopes need queries and targets to be one."""

    ALL = 0
    OWN_LEAF = 1
    PRECEDING_LEAVES = 2  # The LANES leaves before it.


class Judge(NamedTuple):
    """What the reference formula needs."""

    formula: int
    eps: float
    queries: Rows
    targets: Rows


class Search(NamedTuple):
    queries: Tree
    targets: Tree
    test: LeafTest
    judge: Judge
    # The metric's radii in the trees' scale, widened by float32's relative error.
    sure: float
    maybe: float
    filters_decide: bool  # False where the tree holds only a projection of the points.
    batch_leaves: int
    tiled: bool  # Meet the targets 1,024 at a time, so that a batch finds them in the cache.


class Scratch(NamedTuple):
    stack: Int64s  # [depth]: first child, children left, query lanes
    shifts: Singles  # [depth, axis, child]: the query leaf's origin, seen from each child's
    slack: Singles  # [depth, child]: the error that comes with those shifts
    moved: Singles  # [0, axis, lane]: the queries, seen from the current node's origin
    limits: Singles  # [sure or maybe, lane]: the queries' squared radii
    masks: Masks  # [surely near or surely far, lane]


@inline
def _near_children(search: Search, scratch: Scratch, depth: int, leaf: int, first: int) -> int:
    """Which of 32 nodes have a box within reach of the query leaf's box.

    Rounding is monotone, so no query's own distance from a box comes out smaller than this.
    """
    queries, targets = search.queries, search.targets
    total = apart = spread(np.float32(0))
    for axis in range(len(targets.origins)):
        exact_shift = queries.origins[axis, leaf] - load(targets.origins, (axis, first))
        shift = convert(exact_shift * targets.scale, np.float32)
        store(scratch.shifts, (depth, axis, 0), shift)
        above = shift + queries.lows[axis, leaf] - load(targets.highs, (axis, first))
        below = load(targets.lows, (axis, first)) - (shift + queries.highs[axis, leaf])
        gap = larger(larger(above, below), 0)
        total = multiply_add(gap, gap, total)
        apart += magnitude(shift)
    slack = smaller(apart, load(targets.sizes, first)) * SLACK_PER_UNIT
    store(scratch.slack, (depth, 0), slack)
    reach = slack + (search.maybe + largest_of(load(queries.slack, leaf * LANES)))
    return ~(total > reach * reach)


@inline
def _move_queries(
    search: Search, scratch: Scratch, depth: int, child: int, leaf: int, node: int
) -> Vector:
    """Put the queries in the node's frame, and return their squared distances from its box."""
    targets, total = search.targets, spread(np.float32(0))
    for axis in range(len(targets.origins)):
        moved = load(search.queries.offsets, (leaf, axis, 0)) + scratch.shifts[depth, axis, child]
        store(scratch.moved, (0, axis, 0), moved)
        gap = moved - smaller(larger(moved, targets.lows[axis, node]), targets.highs[axis, node])
        total = multiply_add(gap, gap, total)
    return total


@inline
def _farthest_squares(targets: Tree, moved: Singles, node: int) -> Vector:
    total = spread(np.float32(0))
    for axis in range(len(targets.origins)):
        place = load(moved, (0, axis, 0))
        gap = larger(targets.highs[axis, node] - place, place - targets.lows[axis, node])
        total = multiply_add(gap, gap, total)
    return total


@inline
def _is_near(search: Search, query: int, target: int) -> bool:
    i, j = search.queries.rows[query], search.targets.rows[target]
    at_least, at_most = search.test.bracket(i, j)
    if at_least > search.maybe:
        return False
    judge = search.judge
    return (
        at_most < search.sure
        or measure(judge.formula, judge.queries, i, judge.targets, j) <= judge.eps
    )


@inline
def _report_block(
    search: Search, visitor: Visitor, masks: Masks, leaf: int, lanes: int, target_leaf: int
) -> None:
    """Settle the pairs that the leaf test left unsure, and hand the block over."""
    members = search.targets.members[target_leaf]
    near = where(lanes, load(masks, (0, 0)) & members, 0)
    unsure = lanes & ((load(masks, (1, 0)) | near) & members != members)
    if unsure:
        store(masks, (0, 0), near)
        while unsure:
            lane = first_lane(unsure)
            unsure &= unsure - 1
            query = leaf * LANES + lane
            pairs = visitor.candidates(query, target_leaf) & members
            pairs &= ~signed(masks[0, lane] | masks[1, lane])
            while pairs:
                if _is_near(search, query, target_leaf * LANES + first_lane(pairs)):
                    masks[0, lane] |= pairs & -pairs
                pairs &= pairs - 1
        near = load(masks, (0, 0))
    lanes = near != 0
    if lanes:
        visitor.take_block(leaf, lanes, target_leaf, near)


@inline
def _descend(
    search: Search,
    visitor: Visitor,
    scratch: Scratch,
    leaf: int,
    lanes: int,
    first: int,
    children: int,
) -> None:
    """Depth first through some of the 32 nodes from `first` on."""
    targets, stack = search.targets, scratch.stack
    depth = 0
    children &= _near_children(search, scratch, depth, leaf, first)
    while children or depth:
        if not children:
            depth -= 1
            first, children, lanes = stack[depth, 0], stack[depth, 1], stack[depth, 2]
            continue
        child = first_lane(children)
        children &= children - 1
        node = first + child
        active = visitor.narrow(leaf, lanes, node)
        if not active:
            continue
        slack = load(search.queries.slack, leaf * LANES) + scratch.slack[depth, child]
        maybe = slack + search.maybe
        active &= ~(_move_queries(search, scratch, depth, child, leaf, node) > maybe * maybe)
        if not active:
            continue
        sure = (search.sure if search.filters_decide else 0.0) - slack
        sure_square = where(sure > 0, sure * sure, -np.inf)
        covering = 0
        if targets.sizes[node] < (1 + len(targets.origins)) * search.sure:
            covering = active & (_farthest_squares(targets, scratch.moved, node) < sure_square)
        if targets.first_child[node] < 0:
            store(scratch.limits, (0, 0), sure_square)
            store(scratch.limits, (1, 0), maybe * maybe)
            store(scratch.masks, (0, 0), ALL_LANES)
            sort_pairs(
                search.test,
                scratch.moved,
                leaf,
                active & ~covering,
                node,
                scratch.limits,
                scratch.masks,
            )
            _report_block(search, visitor, scratch.masks, leaf, active, node)
            continue
        if covering and visitor.take_node(leaf, covering, node):
            active &= ~covering
        if active:
            stack[depth, 0], stack[depth, 1], stack[depth, 2] = first, children, lanes
            depth += 1
            first, lanes = signed(targets.first_child[node]), active
            children = _near_children(search, scratch, depth, leaf, first)
            children &= targets.members[node]


@inline
def _starting_nodes(search: Search, scope: int, leaf: int, step: int) -> tuple[int, int]:
    """Step 0 is the home leaf; each later step is a wider ring of nodes round it."""
    targets = search.targets
    home = leaf if leaf < len(targets.offsets) else len(targets.offsets) - 1
    if scope == Scope.PRECEDING_LEAVES.value:
        return (home - LANES, ALL_LANES) if home >= LANES else (0, (1 << home) - 1)
    if step == 0:
        return home & -LANES, 1 << home % LANES
    level = 1 if search.tiled else step
    ancestor = home >> level * _LEVEL_BITS
    own = 1 << (home >> (level - 1) * _LEVEL_BITS) % LANES
    if search.tiled and step > 1:
        # Siblings in a k-d order differ in their low bits, so XOR visits the closest first.
        ancestor, own = ancestor ^ step - 1, 0
        if ancestor * LANES >= len(targets.offsets):
            return 0, 0
    node = targets.level_starts[level] + ancestor
    return signed(targets.first_child[node]), targets.members[node] & ~own


@kernel
def _walk(
    search: Search, visitor: Visitor, scratch: Scratch, scope: int, steps: int, shared: Int64s
) -> None:
    n_leaves, root = len(search.queries.offsets), search.targets.level_starts[-1]
    while True:
        start = atomic_add(shared, _NEXT_LEAF, search.batch_leaves)
        if start >= n_leaves:
            return
        stop = start + search.batch_leaves
        for step in range(steps):
            for leaf in range(start, stop if stop < n_leaves else n_leaves):
                if shared_read(shared, _STOPPED):
                    return
                lanes = visitor.narrow(leaf, signed(search.queries.members[leaf]), root)
                first, children = _starting_nodes(search, scope, leaf, step)
                if lanes and children:
                    _descend(search, visitor, scratch, leaf, lanes, first, children)


def walk(search: Search, visitor: Visitor, team: Team, scope: Scope = Scope.ALL) -> None:
    """Report each near pair in the scope once, unless the visitor has turned it down."""
    n_leaves, width, _ = search.targets.offsets.shape
    levels = len(search.targets.level_starts)
    if scope is not Scope.ALL:
        steps = 1
    elif search.tiled:
        steps = 1 + 2 ** ((n_leaves - 1) // LANES).bit_length()
    else:
        steps = levels
    shared = unshared((2 * _STOPPED,), np.int64)

    def task() -> None:
        scratch = Scratch(
            unshared((levels, 3), np.int64),
            unshared((levels, width, LANES), np.float32),
            unshared((levels, LANES), np.float32),
            unshared((1, width, LANES), np.float32),
            unshared((2, LANES), np.float32),
            unshared((2, LANES), np.uint32),
        )
        _walk(search, visitor, scratch, int(scope), steps, shared)

    n_queries = len(search.queries.rows)
    columns = max(rows.shape[1] for rows in search.judge.targets)
    threads = team.threads_for(n_queries * (3 + columns * min(columns, 16)))
    n_targets = n_leaves * LANES if scope is Scope.ALL else LANES * LANES
    try:
        team.run([task] * threads, threads, brief=n_queries * n_targets * columns < _BRIEF_WORK)
    finally:
        shared[_STOPPED] = 1
