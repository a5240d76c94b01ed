"""A few neighbours of each point, itself among them, as [leaf, slot, lane] positions.

A point with more than fit is crowded, and only the start of its list is filled. Most of DBSCAN is
settled from these lists, which need no counter that all warps would share.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import (
    LANES,
    NO_NAME,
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

SLOTS = tl.constexpr(16)
# Linking each point to two of its neighbours already joins most of a dense cluster (Sutton,
# Ben-Nun and Barak, "Optimizing parallel graph connectivity computation via subgraph sampling").
_SAMPLED = tl.constexpr(2)


def new_lists(counts: Tensor) -> Tensor:
    return counts.new_empty((len(counts) // LANES.value, SLOTS.value, LANES.value))


@triton.jit
def _slot(lists: Pointer, point: Block, slot: Block) -> Pointer:
    return lists + (point & -LANES).to(tl.int64) * SLOTS + (slot * LANES + (point & LANES - 1))


@triton.jit
def put(lists: Pointer, point: Block, slot: Block, neighbour: Block, real: Block) -> None:
    tl.store(_slot(lists, point, slot), neighbour, real & (slot < SLOTS))


@triton.jit
def extend(lists: Pointer, point: Block, length: Block, words: Block, first: Block) -> None:
    """By a neighbour for each bit of the words."""
    counts = count_bits(words)
    wanted = tl.where(length + counts > SLOTS, -length + _SAMPLED, counts)
    at, added, most = _slot(lists, point, length), tl.zeros([], tl.int32), tl.max(wanted)
    while added < most:
        tl.store(at + added * LANES, first + first_bit(words), added < wanted)
        words &= words - 1
        added += 1


@triton.jit(do_not_specialize=["count"])
def _link(lists: Pointer, counts: Pointer, parents: Pointer, count: Block) -> None:
    point = own_items(PER_PROGRAM).to(tl.int32)
    own = tl.load(parents + point, point < count, NO_NAME)
    length = tl.load(counts + point, own != NO_NAME, 0)
    crowded = length > SLOTS
    length = tl.where(crowded, _SAMPLED, length)
    slot, most = tl.zeros([], tl.int32), tl.max(length)
    while slot < most:
        other = tl.load(_slot(lists, point, slot), slot < length, point)
        # A pair that is in both lists falls to the later point.
        later = (other > point) & ~crowded
        mine = (other != point) & (tl.load(counts + other, later, SLOTS + 1) > SLOTS)
        own = unite(parents, own, tl.load(parents + other, mine, NO_NAME))
        slot += 1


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
        state, needed = tl.zeros(point.shape, tl.float64), length <= SLOTS
    else:
        state = tl.load(marks + point, point < count)
        needed = (length <= SLOTS) & (state == NO_NAME)
    length = tl.where(needed, length, 0)
    slot, most = tl.zeros([], tl.int32), tl.max(length)
    while slot < most:
        mark = marks + tl.load(_slot(lists, point, slot), slot < length, 0)
        if job == WEIGH:
            state += tl.load(mark, slot < length, 0)
        else:
            state = tl.minimum(state, tl.load(mark, slot < length, NO_NAME))
        slot += 1
    tl.store(out + point, state, point < count)


def fold(lists: Tensor, counts: Tensor, marks: Tensor, job: tl.constexpr) -> Tensor:
    """The neighbours' weight, or their lowest name for a point with none; unless it is crowded."""
    out, grid = torch.empty_like(marks), (programs(len(counts), 2 * PER_PROGRAM.value),)
    launch(_fold, grid, lists, counts, marks, out, len(counts), job.value, num_warps=1)
    return out
