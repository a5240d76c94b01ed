"""What a search does with the pairs that it finds, for the tree and the product alike.

Each query has one number, its state, which a program keeps in a register and merges into memory at
its end. A filter gives its results as words, with a bit for each of 32 consecutive targets. Pairs
that it cannot decide go into a buffer, and their exact distances decide them afterwards.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import LANES, NO_CLUSTER, Block, any_of, count_bits, first_bit
from densescan.gpu.search import short_lists
from densescan.gpu.search.jobs import CLOSEST, COUNT, LINK, LIST, LOWEST, WEIGH
from densescan.gpu.search.pairs import PairBuffer, append_pairs
from densescan.gpu.search.summaries import clusters_in
from densescan.gpu.union_find import find, unite


class Visitor(NamedTuple):
    """Arrays go by position, padded to whole blocks. A job leaves what it does not use None."""

    states: Tensor | None = None  # [query]; for LINK, the parents
    seeking: Tensor | None = None  # [query]: whether it takes part. None means all.
    marks: Tensor | None = None  # [target]: weights, or clusters (NO_CLUSTER unless core)
    summaries: Tensor | None = None  # [node]: of the marks
    own_clusters: Tensor | None = None  # [query]
    enough: Tensor | None = None
    lists: Tensor | None = None  # Short lists, for COUNT to fill.
    radii: Tensor | None = None  # [query]: scaled, for LIST, if they are less than eps
    near: PairBuffer | None = None  # For LIST's sure pairs. Without it they count as unsure.


@triton.jit
def begin(
    visitor: Visitor, query: Block, start: Block, stop: Block, job: tl.constexpr
) -> tuple[Block, Block]:
    """Which of a block's queries take part in this launch, and their states."""
    seeking = (query >= start) & (query < stop)
    if visitor.seeking is not None:
        seeking &= tl.load(visitor.seeking + query)
    if job == LINK:
        state = tl.load(visitor.marks + query, seeking, NO_CLUSTER)
        seeking = state != NO_CLUSTER
    elif job == LIST:
        state = tl.zeros_like(query)
    else:
        # Other programs may have advanced the state. A stale reading costs work, but is safe.
        state = tl.load(visitor.states + query)
        if job == COUNT or job == WEIGH:
            seeking, state = unfinished(visitor, seeking, state), tl.zeros_like(state)
    return seeking, state


@triton.jit
def finish(visitor: Visitor, query: Block, seeking: Block, state: Block, job: tl.constexpr) -> None:
    if job == COUNT or job == WEIGH:
        tl.atomic_add(visitor.states + query, state, seeking & (state != 0), sem="relaxed")
    elif job == LOWEST or job == CLOSEST:
        lower = state < tl.load(visitor.states + query)
        tl.atomic_min(visitor.states + query, state, seeking & lower, sem="relaxed")


@triton.jit
def outer_radii(visitor: Visitor, query: Block, maybe: Block) -> Block:
    radii = tl.zeros(query.shape, tl.float32) + maybe
    if visitor.radii is not None:
        radii = tl.minimum(tl.load(visitor.radii + query), radii)
    return radii


@triton.jit
def unfinished(visitor: Visitor, seeking: Block, state: Block) -> Block:
    if visitor.enough is not None:
        seeking &= state < tl.load(visitor.enough)
    return seeking


@triton.jit
def are_needed(
    visitor: Visitor, nodes: Block, active: Block, state: Block, job: tl.constexpr
) -> Block:
    """Whether any active query could need each of 32 nodes."""
    useful = nodes >= 0
    if job == LOWEST:
        useful = clusters_in(visitor.summaries, nodes)[0] < tl.max(tl.where(active, state, 0))
    elif job == LINK:
        lowest, alone = clusters_in(visitor.summaries, nodes)
        own = find(visitor.states, tl.where(active, state, NO_CLUSTER))
        common = tl.min(own)
        joined = find(visitor.states, tl.where(alone, lowest, NO_CLUSTER)) == common
        useful = (lowest != NO_CLUSTER) & (~joined | any_of(active & (own != common)))
    return useful


@triton.jit
def narrow(
    visitor: Visitor, query: Block, active: Block, state: Block, node: Block, job: tl.constexpr
) -> tuple[Block, Block]:
    """The queries that need this node of the targets, and all their states."""
    if job == LOWEST:
        lowest, alone = clusters_in(visitor.summaries, node)
        active &= lowest < state
        if visitor.own_clusters is not None:
            active &= ~alone | (lowest != tl.load(visitor.own_clusters + query))
    elif job == LINK:
        lowest, alone = clusters_in(visitor.summaries, node)
        state = find(visitor.states, state)
        if alone:
            active &= find(visitor.states, tl.zeros_like(state) + lowest) != state
    return active, state


@triton.jit
def take_node(
    visitor: Visitor, covering: Block, state: Block, node: Block, size: Block, job: tl.constexpr
) -> tuple[Block, Block]:
    """Count a whole node for the `covering` queries. Returns those that took it, and states."""
    if job == WEIGH:
        state += tl.where(covering, tl.load(visitor.summaries + node), 0.0)
    else:
        covering &= state > short_lists.CAPACITY  # Until then, each neighbour is listed.
        state += tl.where(covering, size, 0)
    return covering, state


@triton.jit
def _weigh(visitor: Visitor, state: Block, first: Block, near: Block) -> Block:
    left = tl.max(count_bits(near))
    while left > 0:
        state += tl.load(visitor.marks + first + first_bit(near), near != 0, 0)
        near &= near - 1
        left -= 1
    return state


@triton.jit
def _take_clusters(
    visitor: Visitor,
    query: Block,
    state: Block,
    first: Block,
    near: Block,
    undecided: Block,
    job: tl.constexpr,
) -> tuple[Block, Block]:
    """The new states, and the undecided pairs that could change them."""
    words, known = near | undecided, tl.full(query.shape, NO_CLUSTER, tl.int32)
    if visitor.own_clusters is not None:
        known = tl.load(visitor.own_clusters + query)
    left = tl.max(count_bits(words))
    while left > 0:
        bit = words & -words
        cluster = tl.load(visitor.marks + first + first_bit(words), words != 0, NO_CLUSTER)
        needed = (cluster < state) if job == LOWEST else (cluster != NO_CLUSTER)
        useful = (cluster != known) & needed
        taken = useful & (near & bit != 0)
        if job == LOWEST:
            state = tl.where(taken, cluster, state)
        else:
            state = unite(visitor.states, state, tl.where(taken, cluster, NO_CLUSTER))
            known = tl.where(taken, cluster, known)
        undecided = tl.where(useful, undecided, undecided & ~bit)
        words ^= bit
        left -= 1
    return state, undecided


@triton.jit
def before(ends: Block, first: Block) -> Block:
    """Words of the targets from `first` on that come before `ends`."""
    count = tl.minimum(tl.maximum(ends - first, 0), LANES)
    return ((tl.full([], 1, tl.int64) << count) - 1).to(tl.int32)


@triton.jit
def take_words(
    visitor: Visitor,
    unsure: PairBuffer,
    query: Block,
    state: Block,
    first: Block,
    near: Block,
    possible: Block,
    job: tl.constexpr,
) -> tuple[Block, Block]:
    """The new states, and whether the buffers had room. Not for CLOSEST, which needs no pairs."""
    near &= possible
    undecided, fits = possible ^ near, tl.full([], True, tl.int1)
    if job == COUNT:
        if visitor.lists is not None:
            short_lists.extend(visitor.lists, query, state, near, first)
        state += count_bits(near)
    elif job == WEIGH:
        state = _weigh(visitor, state, first, near)
    elif job != LIST:
        state, undecided = _take_clusters(visitor, query, state, first, near, undecided, job)
    elif visitor.near is not None:
        fits = append_pairs(visitor.near, near, query, first)
    else:
        undecided = possible
    return state, fits & append_pairs(unsure, undecided, query, first)
