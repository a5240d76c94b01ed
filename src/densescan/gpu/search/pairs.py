"""Lists of pairs of positions, as [pair, query or target]: writing one, and acting on it."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import (
    NO_CLUSTER,
    Block,
    Pointer,
    count_bits,
    first_bit,
    launch,
    own_items,
    programs,
)
from densescan.gpu.search import short_lists
from densescan.gpu.search.jobs import COUNT, LINK, WEIGH
from densescan.gpu.union_find import PER_PROGRAM, unite

_MOST_ROOM = 2**30
_ROOM_STEP = 16  # Triton would compile again for a number that this does not divide.


class PairBuffer(NamedTuple):
    """A bounded list of pairs, in no order. If it overflows, none of it may be used."""

    pairs: Tensor
    tally: Tensor  # How many pairs were offered, whether or not they fitted.
    room: int


class Pairs(NamedTuple):
    """Pairs to act on. With `distances`, only those within `eps` count."""

    ends: Tensor
    distances: Tensor | None = None
    eps: Tensor | None = None


def new_pair_buffer(room: int, location: torch.device) -> PairBuffer:
    room = min(room + -room % _ROOM_STEP, _MOST_ROOM)
    pairs = torch.empty((room, 2), dtype=torch.int32, device=location)
    return PairBuffer(pairs, pairs.new_zeros((), dtype=torch.int64), room)


@triton.jit
def append_pairs(buffer: PairBuffer, words: Block, query: Block, first_target: Block) -> Block:
    """Append a pair for each bit of the words, and say whether there was room."""
    counts = count_bits(words)
    left = tl.max(counts)
    fits = left == 0
    if left > 0:
        total = tl.sum(counts)
        base = tl.atomic_add(buffer.tally, total.to(tl.int64), sem="relaxed")
        fits = base + total <= buffer.room
        pairs, at = buffer.pairs + 2 * base, tl.cumsum(counts, 0) - counts
        while fits & (left > 0):
            tl.store(pairs + 2 * at, query, words != 0)
            tl.store(pairs + 2 * at + 1, first_target + first_bit(words), words != 0)
            words &= words - 1
            at += 1
            left -= 1
    return fits


@triton.jit
def _offer(
    states: Pointer, marks: Pointer, query: Block, target: Block, real: Block, job: tl.constexpr
) -> None:
    if job == COUNT:
        length = tl.atomic_add(states + query, 1, real, sem="relaxed")
        if marks is not None:
            short_lists.put(marks, query, length, target, real)
    elif job == WEIGH:
        tl.atomic_add(states + query, tl.load(marks + target, real), real, sem="relaxed")
    elif job == LINK:
        here = tl.load(states + query, real, NO_CLUSTER)
        unite(states, here, tl.load(states + target, real, NO_CLUSTER))
    else:
        clusters = tl.load(marks + target, real, NO_CLUSTER)
        # States only decrease, so a stale reading costs no more than a needless atomic.
        lower = clusters < tl.load(states + query, real, -1)
        tl.atomic_min(states + query, clusters, lower, sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def _take_pairs(
    pairs: Pairs,
    states: Pointer,
    marks: Pointer,
    count: Block,
    job: tl.constexpr,
    mutual: tl.constexpr,
) -> None:
    at = own_items(PER_PROGRAM)
    real = at < count
    if pairs.distances is not None:
        real &= tl.load(pairs.distances + at, real) <= tl.load(pairs.eps)
    query, target = tl.load(pairs.ends + 2 * at, real), tl.load(pairs.ends + 2 * at + 1, real)
    _offer(states, marks, query, target, real, job)
    if mutual:
        _offer(states, marks, target, query, real, job)


def take_pairs(
    pairs: Pairs, states: Tensor, marks: Tensor | None, job: tl.constexpr, mutual: bool = False
) -> None:
    """Do the job for each query. COUNT's `marks` are short lists, and LINK's `states` parents."""
    count = len(pairs.ends)
    grid = (programs(count, PER_PROGRAM),)
    launch(_take_pairs, grid, pairs, states, marks, count, job.value, mutual, num_warps=1)
