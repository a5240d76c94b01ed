"""The words that the kernels share."""

from typing import TypeAlias

import triton
import triton.language as tl

from densescan.runtime import lanes

Block: TypeAlias = tl.tensor  # A scalar, vector or matrix in a kernel's registers.
Pointer: TypeAlias = tl.tensor  # A tensor, as a kernel sees it.

LANES = tl.constexpr(lanes.LANES)  # Also the threads of a warp.
LEVEL_BITS = tl.constexpr(lanes.LANES.bit_length() - 1)
INFINITY = tl.constexpr(float("inf"))


@triton.jit
def any_of(flags: Block) -> Block:
    return tl.max(flags.to(tl.int32)) > 0


@triton.jit
def own_items(size: tl.constexpr) -> Block:
    """The numbers of the `size` items that fall to this program."""
    return tl.program_id(0).to(tl.int64) * size + tl.arange(0, size)


@triton.jit
def count_bits(words: Block) -> Block:
    """Of int32. Written out because the interpreter cannot run the instruction."""
    words -= (words >> 1) & 0x55555555
    words = (words & 0x33333333) + ((words >> 2) & 0x33333333)
    return (((words + (words >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24
