"""The box tree of `search/tree.py` on the device, with the same frames and so the same slack."""

import itertools
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import INFINITY, LANES, Block, Pointer, own_items
from densescan.search import tree as on_cpu

SLACK_PER_UNIT = tl.constexpr(on_cpu.SLACK_PER_UNIT)
_LEAST_SLACK = tl.constexpr(on_cpu.LEAST_SLACK)
# A length past this counts as infinite, so that no finite one hides an overflow.
_LONGEST = tl.constexpr(1e36)


class Tree(NamedTuple):
    """Nodes are numbered level by level, leaves first, each padded to whole families of 32."""

    offsets: Tensor  # [leaf, axis, lane]
    slack: Tensor  # [position]
    origins: Tensor  # [family, axis, lane], the only float64
    lows: Tensor  # [family, axis, lane]
    highs: Tensor
    sizes: Tensor  # [node]
    scales: Tensor  # [axis]
    # The number of points, the level of the root's children, and each level's first node.
    outline: Tensor


@triton.jit
def place_of(node: Block, axis: Block, width: tl.constexpr) -> Block:
    """In an array of [family, axis, lane]; or of a position in [leaf, axis, lane]."""
    return (node // LANES * width + axis) * LANES + node % LANES


@triton.jit(do_not_specialize=["n_children", "first_child", "first_node"])
def _fill_level(
    tree: Tree,
    points: Pointer,
    rows: Pointer,
    middle: Pointer,
    bounds: Pointer,
    n_children: Block,
    first_child: Block,
    first_node: Block,
    leaves: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """A program boxes one node's points or children. `bounds` is [family, axis, lane, end]."""
    node = first_node + tl.program_id(0).to(tl.int64)
    slots = own_items(LANES)
    children = first_child + tl.minimum(slots, n_children - 1)
    if leaves:
        children = tl.load(rows + children).to(tl.int64)
    lengths = tl.zeros([LANES], tl.float32)
    size = tl.zeros([], tl.float32)
    for axis in range(width):
        if leaves:
            lows = tl.load(points + children * width + axis).to(tl.float64)
            highs = lows
        else:
            lows = tl.load(bounds + 2 * place_of(children, axis, width))
            highs = tl.load(bounds + 2 * place_of(children, axis, width) + 1)
        low, high, scale = tl.min(lows), tl.max(highs), tl.load(tree.scales + axis)
        origin = tl.minimum(tl.maximum(tl.load(middle + axis).to(tl.float64), low), high)
        at = place_of(node, axis, width)
        tl.store(bounds + 2 * at, low)
        tl.store(bounds + 2 * at + 1, high)
        tl.store(tree.origins + at, origin)
        tl.store(tree.lows + at, ((low - origin) * scale).to(tl.float32))
        tl.store(tree.highs + at, ((high - origin) * scale).to(tl.float32))
        size += ((high - low) * scale).to(tl.float32)
        if leaves:
            offsets = ((lows - origin) * scale).to(tl.float32)
            tl.store(tree.offsets + place_of(slots, axis, width), offsets)
            lengths += tl.abs(offsets)
    tl.store(tree.sizes + node, tl.where(size < _LONGEST, size, INFINITY))
    if leaves:
        slack = tl.where(lengths < _LONGEST, lengths * SLACK_PER_UNIT + _LEAST_SLACK, INFINITY)
        tl.store(tree.slack + slots, slack)


def build_tree(points: Tensor, rows: Tensor, scales: Tensor, middle: Tensor) -> Tree:
    (n_rows, width), lanes = points.shape, LANES.value
    counts = on_cpu.level_counts(triton.cdiv(n_rows, lanes))[:-1]  # The root needs no box.
    *starts, n_nodes = itertools.accumulate((c + -c % lanes for c in counts), initial=0)
    singles, boxes = scales.float(), (n_nodes // lanes, width, lanes)
    tree = Tree(
        offsets=singles.new_empty((counts[0], width, lanes)),
        slack=singles.new_empty(counts[0] * lanes),
        origins=scales.new_zeros(boxes),
        lows=singles.new_zeros(boxes),
        highs=singles.new_zeros(boxes),
        sizes=singles.new_zeros(n_nodes),
        scales=scales,
        outline=torch.tensor([n_rows, len(counts) - 1, *starts], device=points.device),
    )
    bounds = scales.new_empty((*boxes, 2))
    below = zip([n_rows, *counts], [0, *starts], strict=True)
    for level, (count, start, children) in enumerate(zip(counts, starts, below, strict=False)):
        _fill_level[(count,)](
            tree, points, rows, middle, bounds, *children, start, level == 0, width, num_warps=1
        )
    return tree
