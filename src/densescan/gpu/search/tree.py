"""The box tree: leaves of 32 consecutive points of an order, under nodes of 32 children.

Nodes are numbered level by level, leaves first, each level padded to whole families of 32. The
root has no box. Coordinates are the points' own, halved so that no difference overflows.
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import LANES, LEVEL_BITS, Block, Pointer, launch, own_items, programs

_LEAST_SCALE = 1e-15  # Between this scale and its inverse, float32 coordinates are good enough.


class Tree(NamedTuple):
    coordinates: Tensor  # [leaf, axis, lane]; lanes past the last point repeat it
    boxes: Tensor  # [family, axis, low or high, lane]


def level_families(n_points: int) -> list[int]:
    families = [programs(n_points, LANES.value**2)]
    while families[-1] > 1:
        families.append(programs(families[-1], LANES))
    return families


@triton.jit
def level_size(n_points: Block, level: Block) -> Block:
    """The number of nodes on a level, with the padding."""
    return (((n_points - 1) >> tl.minimum((level + 2) * LEVEL_BITS, 31)) + 1) * LANES


@triton.jit
def column_of(tree: Tree, leaf: Block, axis: Block, width: tl.constexpr) -> Pointer:
    return tree.coordinates + (leaf.to(tl.int64) * width + axis) * LANES


@triton.jit
def low_of(tree: Tree, node: Block, axis: Block, width: tl.constexpr) -> Pointer:
    """A pointer to the low end of a node's box on an axis. The high end is `LANES` further on."""
    family = (node >> LEVEL_BITS).to(tl.int64)
    return tree.boxes + (family * width + axis) * (2 * LANES) + (node & LANES - 1)


@triton.jit(do_not_specialize=["n_children", "first_child", "first_node"])
def _fill_level(
    tree: Tree,
    points: Pointer,
    rows: Pointer,
    n_children: Block,
    first_child: Block,
    first_node: Block,
    width: tl.constexpr,
) -> None:
    """A program boxes a family of leaves, or without `points` a family of higher nodes."""
    index, lane = own_items(LANES), tl.arange(0, LANES)[None, :]
    children = first_child + tl.minimum(index[:, None] * LANES + lane, n_children - 1)
    if points is not None:
        children = tl.load(rows + children)
    for axis in range(width):
        if points is not None:
            lows = tl.load(points + children * width + axis).to(tree.boxes.dtype.element_ty) * 0.5
            highs = lows
            tl.store(column_of(tree, index[:, None], axis, width) + lane, lows)
        else:
            lows = tl.load(low_of(tree, children, axis, width))
            highs = tl.load(low_of(tree, children, axis, width) + LANES)
        tl.store(low_of(tree, first_node + index, axis, width), tl.min(lows, 1))
        tl.store(low_of(tree, first_node + index, axis, width) + LANES, tl.max(highs, 1))


def suits_float32(scales: list[float]) -> bool:
    return all(scale == 0 or _LEAST_SCALE < scale < 1 / _LEAST_SCALE for scale in scales)


def build_tree(points: Tensor, rows: Tensor, dtype: torch.dtype) -> Tree:
    """Box the points, taken in the order of `rows`."""
    (n_children, width), lanes = points.shape, LANES.value
    families = level_families(n_children)
    tree = Tree(
        points.new_empty((families[0] * lanes, width, lanes), dtype=dtype),
        points.new_empty((sum(families), width, 2, lanes), dtype=dtype),
    )
    below: tuple[Tensor | None, ...] = points, rows
    first_child = first_node = 0
    for count in families:
        numbers = n_children, first_child, first_node
        launch(_fill_level, (count,), tree, *below, *numbers, width, num_warps=8)
        below, n_children = (None, None), programs(n_children, lanes)
        first_child, first_node = first_node, first_node + count * lanes
    return tree
