"""The traversal of a box tree: one warp takes a leaf of queries through it, from near to far."""

import triton
import triton.language as tl

from densescan.gpu.language import INFINITY, LANES, LEVEL_BITS, Block, any_of
from densescan.gpu.search import leaf_view, visitors
from densescan.gpu.search.jobs import CLOSEST, COUNT, LINK, WEIGH
from densescan.gpu.search.leaf_view import Trees, View
from densescan.gpu.search.pairs import PairBuffer
from densescan.gpu.search.tree import level_size
from densescan.gpu.search.visitors import Visitor


@triton.jit
def _family(level: Block, parent: Block, end: Block) -> tuple[Block, Block]:
    """A parent's 32 children on `level`, and which of them start before the position `end`."""
    index = parent * LANES + tl.arange(0, LANES)
    return index, index <= (end - 1) >> (level + 1) * LEVEL_BITS


@triton.jit
def _closest_leaf(view: View, n_targets: Block, norm: tl.constexpr, width: tl.constexpr) -> Block:
    """Guess the nearest leaf, by always stepping down to the nearest box."""
    level = tl.zeros([], tl.int32)
    first_node, best = level, level
    while level_size(n_targets, level) > LANES:
        first_node += level_size(n_targets, level)
        level += 1
    while level >= 0:
        index, exist = _family(level, best, n_targets)
        totals = leaf_view.between_boxes(view, first_node + index, norm, width)
        best = best * LANES + tl.argmin(tl.where(exist & (totals >= 0), totals, INFINITY), 0)
        level -= 1
        first_node -= level_size(n_targets, level)
    return best


@triton.jit
def _as_words(flags: Block) -> Block:
    bits = tl.full([LANES], 1, tl.int32) << tl.arange(0, LANES)
    return tl.sum(tl.where(flags, bits[:, None], 0), 0)


@triton.jit(do_not_specialize=["start", "stop", "n_targets"])
def walk(
    trees: Trees,
    visitor: Visitor,
    unsure: PairBuffer,
    start: Block,
    stop: Block,
    n_targets: Block,
    sure: Block,
    maybe: Block,
    power: Block,
    job: tl.constexpr,
    norm: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """Walk the targets for one leaf of queries.

    It starts among the siblings of a home leaf, and climbs a level whenever all below is done.
    """
    lane, leaf = tl.arange(0, LANES), start // LANES + tl.program_id(0)
    query = leaf * LANES + lane
    seeking, state = visitors.begin(visitor, query, start, stop, job)
    going = any_of(seeking)
    if not going:
        return
    view = leaf_view.view_from(trees, leaf, power, width)
    slack = leaf_view.own_slack(view, width)
    inner = leaf_view.inner_limit(view, sure - slack, norm)
    outer = leaf_view.outer_limit(view, visitors.outer_radii(visitor, query, maybe) + slack, norm)
    end, ends = n_targets, n_targets
    if job == LINK:  # Each pair is needed only once.
        end, ends = tl.minimum(leaf * LANES + LANES, n_targets), query
    if job == CLOSEST:
        home = _closest_leaf(view, n_targets, norm, width)
    else:
        # With the leaf before, so that the first neighbours found form chains along the curve.
        home = tl.minimum(tl.maximum(leaf - 1, 0), (n_targets - 1) // LANES)

    # The stack is two bits for each lane and level: whether that child of the level's parent is
    # still to be visited, and whether that query needs the parent.
    waiting, interested = tl.zeros([LANES], tl.int32), -seeking.to(tl.int32)
    level = tl.zeros([], tl.int32)
    highest, first_node, parent = level, level, home // LANES
    arrived, done_child = going, level - 1
    while going:
        active = visitors.unfinished(visitor, (interested >> level) & 1 != 0, state)
        if arrived:
            index, due = _family(level, parent, end)
            totals = leaf_view.between_boxes(view, first_node + index, norm, width)
            due &= ~(totals > tl.max(tl.where(active, outer, 0.0))) & (index != done_child)
            if any_of(due):
                due &= visitors.are_needed(visitor, first_node + index, active, state, job)
            waiting |= due.to(tl.int32) << level
        # Children are taken in order of their number's XOR with the way home.
        digit = (home >> level * LEVEL_BITS) & LANES - 1
        turn = tl.min(tl.where((waiting >> level) & 1 != 0, lane ^ digit, LANES))
        if turn == LANES:
            size = level_size(n_targets, level)
            going, arrived = size > LANES, level == highest
            first_node, level = first_node + size, level + 1
            done_child, parent = parent, parent >> LEVEL_BITS
            highest = tl.maximum(highest, level)
        else:
            waiting ^= (lane == turn ^ digit).to(tl.int32) << level
            child = parent * LANES + (turn ^ digit)
            node = first_node + child
            active, state = visitors.narrow(visitor, query, active, state, node, job)
            nearest, farthest = leaf_view.to_box(view, node, norm, width)
            active &= ~(nearest > outer)
            if job == COUNT or job == WEIGH:
                bits = (level + 1) * LEVEL_BITS
                points = tl.minimum(n_targets - (child << bits), 1 << bits)
                covering = active & (farthest < inner)
                covering, state = visitors.take_node(visitor, covering, state, node, points, job)
                active &= ~covering
            needed = any_of(active)
            arrived = needed & (level > 0)
            if arrived:
                level, parent, done_child = level - 1, child, tl.full([], -1, tl.int32)
                first_node -= level_size(n_targets, level)
                interested = interested & ~(1 << level) | active.to(tl.int32) << level
            elif needed:
                pairs = leaf_view.to_points(view, node, norm, width)
                if job == CLOSEST:
                    closest = leaf_view.length_at_most(view, tl.min(pairs, 0), norm) + slack
                    state = tl.where(active & (closest < state), closest, state)
                    outer = leaf_view.outer_limit(view, tl.minimum(state, maybe) + slack, norm)
                else:
                    first = node * LANES
                    wanted = tl.where(active, visitors.before(ends, first), 0)
                    near = _as_words(pairs < inner[None, :])
                    possible = ~_as_words(pairs > outer[None, :]) & wanted
                    state, going = visitors.take_words(
                        visitor, unsure, query, state, first, near, possible, job
                    )
            if visitor.enough is not None:
                going &= any_of(visitors.unfinished(visitor, seeking, state))
    visitors.finish(visitor, query, seeking, state, job)
