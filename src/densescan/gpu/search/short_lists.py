"""A few neighbours of each point, itself among them, as [leaf, entry, lane] positions.

A point with more than CAPACITY is crowded, and only the start of its list is filled. Most of
DBSCAN is settled from these lists, which need no counter that all warps would share.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import (
    LANES,
    NO_CLUSTER,
    Block,
    Pointer,
    count_bits,
    first_bit,
    launch,
    own_items,
    programs,
)
from densescan.gpu.search.jobs import WEIGH
from densescan.gpu.union_find import PER_PROGRAM, unite

CAPACITY = tl.constexpr(16)
# Linking each point to two of its neighbours already joins most of a dense cluster (Sutton,
# Ben-Nun and Barak, "Optimizing parallel graph connectivity computation via subgraph sampling").
_SAMPLED = tl.constexpr(2)


def new_lists(counts: Tensor) -> Tensor:
    return counts.new_empty((len(counts) // LANES.value, CAPACITY.value, LANES.value))


@triton.jit
def _entry(lists: Pointer, point: Block, entry: Block) -> Pointer:
    return lists + (point & -LANES).to(tl.int64) * CAPACITY + (entry * LANES + (point & LANES - 1))


@triton.jit
def put(lists: Pointer, point: Block, entry: Block, neighbour: Block, real: Block) -> None:
    tl.store(_entry(lists, point, entry), neighbour, real & (entry < CAPACITY))


@triton.jit
def extend(lists: Pointer, point: Block, length: Block, words: Block, first: Block) -> None:
    """Add to each point's list a neighbour for each bit of its word."""
    counts = count_bits(words)
    wanted = tl.where(length + counts > CAPACITY, -length + _SAMPLED, counts)
    at, added, most = _entry(lists, point, length), tl.zeros([], tl.int32), tl.max(wanted)
    while added < most:
        tl.store(at + added * LANES, first + first_bit(words), added < wanted)
        words &= words - 1
        added += 1


@triton.jit(do_not_specialize=["count"])
def _link(lists: Pointer, counts: Pointer, parents: Pointer, count: Block) -> None:
    point = own_items(PER_PROGRAM).to(tl.int32)
    own = tl.load(parents + point, point < count, NO_CLUSTER)
    length = tl.load(counts + point, own != NO_CLUSTER, 0)
    crowded = length > CAPACITY
    length = tl.where(crowded, _SAMPLED, length)
    entry, most = tl.zeros([], tl.int32), tl.max(length)
    while entry < most:
        other = tl.load(_entry(lists, point, entry), entry < length, point)
        # A pair that is in both lists is left to the later point.
        later = (other > point) & ~crowded
        mine = (other != point) & (tl.load(counts + other, later, CAPACITY + 1) > CAPACITY)
        own = unite(parents, own, tl.load(parents + other, mine, NO_CLUSTER))
        entry += 1


def link(lists: Tensor, counts: Tensor, parents: Tensor) -> None:
    """Unite all neighbouring cores, except that two crowded ones may be left apart."""
    grid = (programs(len(counts), PER_PROGRAM),)
    launch(_link, grid, lists, counts, parents, len(counts), num_warps=1)


@triton.jit(do_not_specialize=["count"])
def _fold(
    lists: Pointer, counts: Pointer, marks: Pointer, out: Pointer, count: Block, job: tl.constexpr
) -> None:
    point = own_items(2 * PER_PROGRAM).to(tl.int32)
    length = tl.load(counts + point, point < count, 0)
    if job == WEIGH:
        state, needed = tl.zeros(point.shape, tl.float64), length <= CAPACITY
    else:
        state = tl.load(marks + point, point < count)
        needed = (length <= CAPACITY) & (state == NO_CLUSTER)
    length = tl.where(needed, length, 0)
    entry, most = tl.zeros([], tl.int32), tl.max(length)
    while entry < most:
        mark = marks + tl.load(_entry(lists, point, entry), entry < length, 0)
        if job == WEIGH:
            state += tl.load(mark, entry < length, 0)
        else:
            state = tl.minimum(state, tl.load(mark, entry < length, NO_CLUSTER))
        entry += 1
    tl.store(out + point, state, point < count)


def fold(lists: Tensor, counts: Tensor, marks: Tensor, job: tl.constexpr) -> Tensor:
    """Each point's neighbours' weight, or their lowest cluster if it has none of its own.

    The lists of crowded points are incomplete, so they are skipped.
    """
    out, grid = torch.empty_like(marks), (programs(len(counts), 2 * PER_PROGRAM.value),)
    launch(_fold, grid, lists, counts, marks, out, len(counts), job.value, num_warps=1)
    return out
