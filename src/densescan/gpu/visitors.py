"""What a search does with the pairs that it finds, for the tree and the product alike.

Each query has one number, its state, which a program keeps in a register and merges into memory at
its end. Nothing that a search reads is written while it runs, so its results cannot depend on the
order of its programs. Pairs that the filter cannot decide are noted, to be judged afterwards.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.algorithms import attach
from densescan.gpu.language import INFINITY, LANES, Block, count_bits

# The jobs, and each one's state.
COUNT = tl.constexpr(0)  # The neighbours' weight so far, until it is `enough`.
LOWEST = tl.constexpr(1)  # The lowest name among the neighbours, other than the query's own.
CLOSEST = tl.constexpr(2)  # A scaled radius that holds a target, as small as the filter can tell.
LIST = tl.constexpr(3)  # A fixed scaled radius, within which pairs are noted.

NO_NAME = tl.constexpr(int(attach.NO_NAME))


class Notes(NamedTuple):
    """A bounded list of pairs, in no order. If it overflows, all of it is void."""

    pairs: Tensor  # [pair, query or target], as int32 positions
    tally: Tensor  # The pairs offered, and the room for them.


def new_notes(room: int, place: torch.device) -> Notes:
    pairs = torch.empty((room, 2), dtype=torch.int32, device=place)
    return Notes(pairs, torch.tensor([0, room], device=place))


class Visitor(NamedTuple):
    """Arrays go by position, padded to whole blocks. A job leaves what it does not use None."""

    seeking: Tensor  # [query]: whether it takes part
    states: Tensor  # [query]
    marks: Tensor | None = None  # [target]: weights, or names that are NO_NAME unless core
    node_lows: Tensor | None = None  # [node]: the total weight, or the lowest name
    node_highs: Tensor | None = None  # [node]: the highest name
    own_names: Tensor | None = None  # [query]
    enough: Tensor | None = None
    near: Notes | None = None  # For LIST's sure pairs. Without it they count as unsure.


@triton.jit
def begin(
    visitor: Visitor, query: Block, start: Block, stop: Block, job: tl.constexpr
) -> tuple[Block, Block]:
    """Which of a block's queries take part in this launch, and their states."""
    seeking = tl.load(visitor.seeking + query) & (query >= start) & (query < stop)
    if job == COUNT:
        state = tl.zeros(query.shape, tl.float64)
    elif job == LOWEST:
        state = tl.full(query.shape, NO_NAME, tl.int32)
    elif job == CLOSEST:
        state = tl.full(query.shape, INFINITY, tl.float32)
    else:
        state = tl.load(visitor.states + query)
    return seeking, state


@triton.jit
def finish(visitor: Visitor, query: Block, seeking: Block, state: Block, job: tl.constexpr) -> None:
    if job == COUNT:
        tl.atomic_add(visitor.states + query, state, seeking, sem="relaxed")
    elif job != LIST:
        tl.atomic_min(visitor.states + query, state, seeking, sem="relaxed")


@triton.jit
def outer_radii(state: Block, maybe: Block, job: tl.constexpr) -> Block:
    return tl.minimum(state, maybe) if job >= CLOSEST else tl.zeros(state.shape, tl.float32) + maybe


@triton.jit
def unfinished(visitor: Visitor, seeking: Block, state: Block, job: tl.constexpr) -> Block:
    if job == COUNT:
        seeking &= state < tl.load(visitor.enough)
    return seeking


@triton.jit
def narrow(
    visitor: Visitor, query: Block, active: Block, state: Block, node: Block, job: tl.constexpr
) -> Block:
    """The queries that have a use for this node of the targets."""
    if job == LOWEST:
        lowest, own = tl.load(visitor.node_lows + node), tl.load(visitor.own_names + query)
        active &= (lowest < state) & ((lowest != own) | (tl.load(visitor.node_highs + node) != own))
    return active


@triton.jit
def _as_words(flags: Block, axis: tl.constexpr) -> Block:
    """As [query, word], where a word is a mask of 32 targets."""
    bits = tl.full([LANES], 1, tl.int32) << tl.arange(0, LANES)
    if axis == 0:
        words = tl.sum(tl.where(flags, bits[:, None], 0), 0)[:, None]
    else:
        split = tl.reshape(flags, [flags.shape[0], flags.shape[1] // LANES, LANES])
        words = tl.sum(tl.where(split, bits[None, None, :], 0), 2)
    return words


@triton.jit
def _note(notes: Notes, words: Block, query: Block, firsts: Block) -> Block:
    """Append the pairs, and say whether there was room. `firsts` is each word's first target."""
    counts = count_bits(words)
    by_query = tl.sum(counts, 1)
    total = tl.sum(by_query)
    fits = total == 0
    if total > 0:
        base = tl.atomic_add(notes.tally, total.to(tl.int64), sem="relaxed")
        fits = base + total <= tl.load(notes.tally + 1)
        at = tl.cumsum(by_query, 0)[:, None] - tl.cumsum(counts, 1)
        pairs = notes.pairs + 2 * base
        left = tl.where(fits, tl.max(counts), 0)
        while left > 0:
            lowest = words & -words
            tl.store(pairs + 2 * at, query[:, None], words != 0)
            tl.store(pairs + 2 * at + 1, firsts + count_bits(lowest - 1), words != 0)
            words ^= lowest
            at += 1
            left -= 1
    return fits


@triton.jit
def take_block(
    visitor: Visitor,
    unsure: Notes,
    query: Block,
    state: Block,
    first_target: Block,
    ends: Block,
    near: Block,
    far: Block,
    axis: tl.constexpr,
    job: tl.constexpr,
) -> tuple[Block, Block]:
    """The new states, and whether the notes had room. Not for CLOSEST, which needs no pairs.

    `near` and `far` are the filter's sure verdicts, with targets along `axis`. A query needs only
    the targets before its entry of `ends`, which is 0 if it is not active.
    """
    firsts = first_target + tl.arange(0, near.shape[axis] // LANES)[None, :] * LANES
    needed = tl.minimum(tl.maximum(ends[:, None] - firsts, 0), LANES)
    needed = ((tl.full([], 1, tl.int64) << needed) - 1).to(tl.int32)
    if visitor.marks is not None:
        target = first_target + tl.arange(0, near.shape[axis])
        marks = tl.expand_dims(tl.load(visitor.marks + target), 1 - axis)
    if job == LOWEST:
        others = marks != tl.expand_dims(tl.load(visitor.own_names + query), axis)
        lowest = tl.min(tl.where(near & others, marks, NO_NAME), axis)
        state = tl.where((ends > 0) & (lowest < state), lowest, state)
        doubts = _as_words(~far & others & (marks < tl.expand_dims(state, axis)), axis)
    else:
        doubts = _as_words(~far, axis)
    fits = tl.full([], True, tl.int1)
    if job == COUNT or visitor.near is not None:
        certain = _as_words(near, axis) & needed
        doubts &= ~certain
        if job == LIST:
            fits = _note(visitor.near, certain, query, firsts)
        elif visitor.marks is None:
            state += tl.sum(count_bits(certain), 1).to(tl.float64)
        else:
            state += tl.where(ends > 0, tl.sum(tl.where(near, marks, 0.0), axis), 0.0)
    return state, fits & _note(unsure, doubts & needed, query, firsts)
