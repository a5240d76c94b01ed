"""The traversal of `search/walk.py`: one warp takes a leaf of queries through the tree."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu import visitors
from densescan.gpu.language import INFINITY, LANES, LEVEL_BITS, Block, any_of
from densescan.gpu.tree import SLACK_PER_UNIT, Tree, place_of
from densescan.gpu.visitors import CLOSEST, COUNT, Notes, Visitor
from densescan.metrics import norms

SQUARE, SUM, MAX, POWER = (tl.constexpr(number) for number in range(4))
NORMS = {
    norms.SquareNorm: SQUARE.value,
    norms.SumNorm: SUM.value,
    norms.MaxNorm: MAX.value,
    norms.PowerNorm: POWER.value,
}
_UNDERFLOW = tl.constexpr(norms.UNDERFLOW)


class Trees(NamedTuple):
    queries: Tree
    targets: Tree
    numbers: Tensor  # float32: the inner radius, the outer radius and the norm's power


@triton.jit
def _add(trees: Trees, total: Block, gap: Block, norm: tl.constexpr) -> Block:
    """As in `metrics/norms.py`. The GPU's logarithm and power err less than `PowerNorm`'s."""
    if norm == SQUARE:
        total += gap * gap
    elif norm == SUM:
        total += tl.abs(gap)
    elif norm == MAX:
        total = tl.maximum(total, tl.abs(gap))
    else:
        total += tl.exp2(tl.load(trees.numbers + 2) * tl.log2(tl.abs(gap)))
    return total


@triton.jit
def _length_at_most(trees: Trees, total: Block, norm: tl.constexpr) -> Block:
    total += _UNDERFLOW
    if norm == SQUARE:
        total = tl.sqrt(total)
    elif norm == POWER:
        total = tl.exp2(tl.log2(total) / tl.load(trees.numbers + 2))
    return total


@triton.jit
def _outer_limit(trees: Trees, radius: Block, norm: tl.constexpr) -> Block:
    return _add(trees, tl.zeros_like(radius) + _UNDERFLOW, radius, norm)


@triton.jit
def _inner_limit(trees: Trees, radius: Block, norm: tl.constexpr) -> Block:
    total = _add(trees, tl.zeros_like(radius), radius, norm)
    return tl.where(radius > 0, total - _UNDERFLOW, -INFINITY)


@triton.jit
def _shift(trees: Trees, leaf: Block, node: Block, axis: Block, width: tl.constexpr) -> Block:
    """The query leaf's origin, seen from a target node's."""
    exact = tl.load(trees.queries.origins + place_of(leaf, axis, width)) - tl.load(
        trees.targets.origins + place_of(node, axis, width)
    )
    return (exact * tl.load(trees.targets.scales + axis)).to(tl.float32)


@triton.jit
def _box(tree: Tree, node: Block, axis: Block, width: tl.constexpr) -> tuple[Block, Block]:
    at = place_of(node, axis, width)
    return tl.load(tree.lows + at), tl.load(tree.highs + at)


@triton.jit
def _slack(trees: Trees, node: Block, apart: Block) -> Block:
    size = tl.load(trees.targets.sizes + node)
    return tl.where(apart < size, apart, size) * SLACK_PER_UNIT


@triton.jit
def _family(trees: Trees, level: Block, parent: Block, end: Block) -> tuple[Block, Block]:
    """A parent's 32 nodes on `level`, and which of them start before the position `end`."""
    index = parent * LANES + tl.arange(0, LANES)
    first_node = tl.load(trees.targets.outline + 2 + level)
    return first_node + index, index << (LEVEL_BITS * (level + 1)) < end


@triton.jit
def _between_boxes(
    trees: Trees, leaf: Block, nodes: Block, norm: tl.constexpr, width: tl.constexpr
) -> tuple[Block, Block]:
    """Totals for the way from the query leaf's box to each node's, and their slack."""
    total = tl.zeros([LANES], tl.float32)
    apart = tl.zeros([LANES], tl.float32)
    for axis in range(width):
        shift = _shift(trees, leaf, nodes, axis, width)
        own_low, own_high = _box(trees.queries, leaf, axis, width)
        lows, highs = _box(trees.targets, nodes, axis, width)
        gap = tl.maximum(shift + own_low - highs, lows - (shift + own_high))
        total = _add(trees, total, tl.maximum(gap, 0.0), norm)
        apart += tl.abs(shift)
    return total, _slack(trees, nodes, apart)


@triton.jit
def _moved(trees: Trees, leaf: Block, node: Block, axis: Block, width: tl.constexpr) -> Block:
    """The queries, seen from a target node's origin."""
    offsets = tl.load(trees.queries.offsets + (leaf * width + axis) * LANES + tl.arange(0, LANES))
    return offsets + _shift(trees, leaf, node, axis, width)


@triton.jit
def _to_box(
    trees: Trees, leaf: Block, node: Block, norm: tl.constexpr, width: tl.constexpr
) -> tuple[Block, Block, Block]:
    """Each query's totals for the nearest and the farthest point of a box, and the box's slack."""
    nearest = tl.zeros([LANES], tl.float32)
    farthest = tl.zeros([LANES], tl.float32)
    apart = tl.zeros([], tl.float32)
    for axis in range(width):
        moved = _moved(trees, leaf, node, axis, width)
        low, high = _box(trees.targets, node, axis, width)
        nearest = _add(trees, nearest, moved - tl.minimum(tl.maximum(moved, low), high), norm)
        farthest = _add(trees, farthest, tl.maximum(high - moved, moved - low), norm)
        apart += tl.abs(_shift(trees, leaf, node, axis, width))
    return nearest, farthest, _slack(trees, node, apart)


@triton.jit
def _to_points(
    trees: Trees, leaf: Block, node: Block, norm: tl.constexpr, width: tl.constexpr
) -> Block:
    """Totals as [target, query], so that each thread holds all of one query's."""
    totals = tl.zeros([LANES, LANES], tl.float32)
    for axis in range(width):
        column = tl.load(
            trees.targets.offsets + (node * width + axis) * LANES + tl.arange(0, LANES)
        )
        gaps = column[:, None] - _moved(trees, leaf, node, axis, width)[None, :]
        totals = _add(trees, totals, gaps, norm)
    return totals


@triton.jit
def _closest_leaf(trees: Trees, leaf: Block, norm: tl.constexpr, width: tl.constexpr) -> Block:
    """A guess, by always stepping down to the nearest box."""
    level = tl.load(trees.targets.outline + 1)
    index = tl.zeros([], tl.int64)
    while level >= 0:
        nodes, exist = _family(trees, level, index, tl.load(trees.targets.outline))
        totals, _ = _between_boxes(trees, leaf, nodes, norm, width)
        index = index * LANES + tl.argmin(tl.where(exist & (totals >= 0), totals, INFINITY), 0)
        level -= 1
    return index


@triton.jit(do_not_specialize=["start", "stop"])
def walk(
    trees: Trees,
    visitor: Visitor,
    unsure: Notes,
    start: Block,
    stop: Block,
    job: tl.constexpr,
    half: tl.constexpr,
    norm: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Depth first. With `half`, a query meets only the targets at positions before its own."""
    lane = tl.arange(0, LANES)
    leaf = start // LANES + tl.program_id(0).to(tl.int64)
    query = leaf.to(tl.int32) * LANES + lane
    seeking, state = visitors.begin(visitor, query, start, stop, job)
    sure, maybe = tl.load(trees.numbers), tl.load(trees.numbers + 1)
    own_slack = tl.load(trees.queries.slack + query)
    end = leaf * LANES + LANES - 1 if half else tl.load(trees.targets.outline)
    ends = query if half else end.to(tl.int32)
    # Nodes are taken in order of their number's XOR with this leaf's, which leads there first.
    home = tl.zeros([], tl.int64)
    if job == COUNT:
        home = leaf
    elif job == CLOSEST:
        home = _closest_leaf(trees, leaf, norm, width)

    # The stack is two bits for each lane and level: whether that child of the level's parent is
    # still to be visited, and whether that query has a use for the parent.
    top = tl.load(trees.targets.outline + 1).to(tl.int32)
    waiting = tl.zeros([LANES], tl.int32)
    interested = seeking.to(tl.int32) << top
    level, parent, arrived = top, tl.zeros([], tl.int64), any_of(seeking)
    going = arrived
    while going & (level <= top):
        active = visitors.unfinished(visitor, (interested >> level) & 1 != 0, state, job)
        radii = own_slack + visitors.outer_radii(state, maybe, job)
        if arrived:
            nodes, exist = _family(trees, level, parent, end)
            totals, slack = _between_boxes(trees, leaf, nodes, norm, width)
            far = totals > _outer_limit(trees, slack + tl.max(tl.where(active, radii, 0.0)), norm)
            waiting |= (exist & ~far).to(tl.int32) << level
        digit = (home >> LEVEL_BITS * level).to(tl.int32) % LANES
        turn = tl.min(tl.where((waiting >> level) & 1 != 0, lane ^ digit, LANES))
        arrived = tl.full([], False, tl.int1)
        if turn == LANES:
            level += 1
            parent //= LANES
        else:
            waiting ^= (lane == turn ^ digit).to(tl.int32) << level
            index = parent * LANES + (turn ^ digit)
            node = tl.load(trees.targets.outline + 2 + level) + index
            active = visitors.narrow(visitor, query, active, state, node, job)
            if any_of(active):
                nearest, farthest, node_slack = _to_box(trees, leaf, node, norm, width)
                outer = _outer_limit(trees, radii + node_slack, norm)
                inner = _inner_limit(trees, sure - (own_slack + node_slack), norm)
                active &= ~(nearest > outer)
                if job == COUNT:
                    covering = active & (farthest < inner)
                    state += tl.where(covering, tl.load(visitor.node_lows + node), 0.0)
                    active &= ~covering
                if any_of(active):
                    if level > 0:
                        level -= 1
                        parent = index
                        interested = interested & ~(1 << level) | active.to(tl.int32) << level
                        arrived = tl.full([], True, tl.int1)
                    else:
                        pairs = _to_points(trees, leaf, node, norm, width)
                        if job == CLOSEST:
                            # Lanes past the last target repeat it.
                            closest = _length_at_most(trees, tl.min(pairs, 0), norm)
                            closest += own_slack + node_slack
                            state = tl.where(active & (closest < state), closest, state)
                        else:
                            state, going = visitors.take_block(
                                visitor,
                                unsure,
                                query,
                                state,
                                node.to(tl.int32) * LANES,
                                tl.where(active, ends, 0),
                                pairs < inner[None, :],
                                pairs > outer[None, :],
                                0,
                                job,
                            )
                if job == COUNT:
                    going &= any_of(visitors.unfinished(visitor, seeking, state, job))
    visitors.finish(visitor, query, seeking, state, job)
