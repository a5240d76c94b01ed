"""What the passes do with lists of near pairs, which are [pair, query or target] positions."""

import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import Block, Pointer, own_items
from densescan.gpu.visitors import COUNT, NO_NAME

_PER_PROGRAM = tl.constexpr(512)


@triton.jit
def _offer(
    states: Pointer, marks: Pointer, query: Block, target: Block, real: Block, job: tl.constexpr
) -> None:
    if job == COUNT:
        weights = 1.0 if marks is None else tl.load(marks + target, real)
        tl.atomic_add(states + query, weights, real, sem="relaxed")
    else:
        names = tl.load(marks + target, real, NO_NAME)
        # States only fall, so a stale reading costs no more than a needless atomic.
        lower = names < tl.load(states + query, real, -1)
        tl.atomic_min(states + query, names, lower, sem="relaxed")


@triton.jit(do_not_specialize=["count"])
def _take_pairs(
    pairs: Pointer,
    states: Pointer,
    marks: Pointer,
    count: Block,
    job: tl.constexpr,
    mutual: tl.constexpr,
) -> None:
    at = own_items(_PER_PROGRAM)
    query, target = tl.load(pairs + 2 * at, at < count), tl.load(pairs + 2 * at + 1, at < count)
    _offer(states, marks, query, target, at < count, job)
    if mutual:
        _offer(states, marks, target, query, at < count, job)


def take_pairs(
    pairs: Tensor, states: Tensor, marks: Tensor | None, job: int, mutual: bool = False
) -> None:
    """Add each target's weight to its query's state, or lower that to the target's name."""
    if len(pairs):
        grid = (triton.cdiv(len(pairs), _PER_PROGRAM.value),)
        _take_pairs[grid](pairs.contiguous(), states, marks, len(pairs), job, mutual)
