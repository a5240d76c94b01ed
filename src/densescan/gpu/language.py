"""The types, constants and small functions that the kernels share, and `launch`."""

from typing import Any, TypeAlias

import triton
import triton.language as tl

from densescan.algorithms.dbscan import labels
from densescan.runtime.jit import lanes

Block: TypeAlias = tl.tensor  # A scalar, vector or matrix in a kernel's registers.
Pointer: TypeAlias = tl.tensor  # A tensor, as a kernel sees it.

LANES = tl.constexpr(lanes.LANES)  # Also the threads of a warp.
LEVEL_BITS = tl.constexpr(lanes.LANE_BITS)
INFINITY = tl.constexpr(float("inf"))
NO_CLUSTER = tl.constexpr(int(labels.NO_CLUSTER))


def launch(kernel: Any, grid: tuple[int, ...], *arguments: Any, **options: Any) -> None:
    """Start a kernel. Multiplications and additions may be fused, unless the options forbid it."""
    if all(grid):
        kernel[grid](*arguments, **{"enable_fp_fusion": True} | options)


def programs(count: int, each: Any) -> int:
    """How many programs `count` items take, at `each` to a program. That may be a constexpr."""
    return -(-count // getattr(each, "value", each))


def tile_columns(width: int) -> int:
    """The width of a tile that reads a matrix in whole rows, or in long stretches of wide ones."""
    return min(1 << (width - 1).bit_length(), 128)


@triton.jit
def any_of(flags: Block) -> Block:
    return tl.max(flags.to(tl.int32)) > 0


@triton.jit
def own_items(size: tl.constexpr) -> Block:
    """The numbers of the `size` items that fall to this program."""
    return tl.program_id(0).to(tl.int64) * size + tl.arange(0, size)


@triton.jit
def count_bits(words: Block) -> Block:
    """Written out for the interpreter, in the form that the compiler turns into one instruction."""
    bits = words.to(tl.uint32)
    bits -= (bits >> 1) & 0x55555555
    bits = (bits & 0x33333333) + ((bits >> 2) & 0x33333333)
    return ((((bits + (bits >> 4)) & 0x0F0F0F0F) * 0x01010101) >> 24).to(tl.int32)


@triton.jit
def first_bit(words: Block) -> Block:
    """The number of the lowest bit that is set."""
    return count_bits(~words & (words - 1))
