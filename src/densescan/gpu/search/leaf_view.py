"""Lengths from one leaf's queries to boxes and points, in float32 with a bounded error.

Everything is measured from the leaf's origin, which is the point of its box nearest the data's
middle, so precision depends neither on where the data lies nor on an outlier in the leaf. Along an
axis, three roundings move a query q and a target t, and one more their gap, which is then off by at
most u (6 |q| + 4 |gap|). The part in |gap| widens the search's radii; the rest is "slack".
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import INFINITY, LANES, Block
from densescan.gpu.search.tree import Tree, column_of, low_of
from densescan.metrics import norms
from densescan.search.tree import boxes as on_cpu

SQUARE, SUM, MAX, POWER = (tl.constexpr(number) for number in range(4))
NORMS = {
    norms.SquareNorm: SQUARE.value,
    norms.SumNorm: SUM.value,
    norms.MaxNorm: MAX.value,
    norms.PowerNorm: POWER.value,
}
_UNDERFLOW = tl.constexpr(norms.UNDERFLOW)
_SLACK_PER_UNIT = tl.constexpr(on_cpu.SLACK_PER_UNIT)
_LEAST_SLACK = tl.constexpr(on_cpu.LEAST_SLACK)
# A length past this counts as infinite, so that no finite one hides an overflow.
_LONGEST = tl.constexpr(1e36)
_HELD_AXES = tl.constexpr(4)  # These stay in registers. The others are read again each time.


class Trees(NamedTuple):
    queries: Tree
    targets: Tree
    frame: Tensor  # [scale or middle, axis]


class Axis(NamedTuple):
    """The leaf along one axis. The last three fields are scaled, and measured from the origin."""

    number: Block
    origin: Block
    scale: Block
    low: Block
    high: Block
    queries: Block


class View(NamedTuple):
    trees: Trees
    leaf: Block
    power: Block
    held: tl.tuple  # Of axes.


@triton.jit
def _add(view: View, total: Block, gap: Block, norm: tl.constexpr) -> Block:
    """As in `metrics/norms.py`. The GPU's logarithm and power err less than `PowerNorm`'s."""
    if norm == SQUARE:
        total += gap * gap
    elif norm == SUM:
        total += tl.abs(gap)
    elif norm == MAX:
        total = tl.maximum(total, tl.abs(gap))
    else:
        total += tl.exp2(view.power * tl.log2(tl.abs(gap)))
    return total


@triton.jit
def length_at_most(view: View, total: Block, norm: tl.constexpr) -> Block:
    total += _UNDERFLOW
    if norm == SQUARE:
        total = tl.sqrt(total)
    elif norm == POWER:
        total = tl.exp2(tl.log2(total) / view.power)
    return total


@triton.jit
def outer_limit(view: View, radius: Block, norm: tl.constexpr) -> Block:
    return _add(view, tl.zeros_like(radius) + _UNDERFLOW, radius, norm)


@triton.jit
def inner_limit(view: View, radius: Block, norm: tl.constexpr) -> Block:
    total = _add(view, tl.zeros_like(radius), radius, norm)
    return tl.where(radius > 0, total - _UNDERFLOW, -INFINITY)


@triton.jit
def _seen(coordinate: Block, origin: Block, scale: Block) -> Block:
    """A coordinate in the leaf's frame. This is monotone, so a box still holds its points."""
    return ((coordinate - origin) * scale).to(tl.float32)


@triton.jit
def _read_axis(trees: Trees, leaf: Block, axis: Block, width: tl.constexpr) -> Axis:
    at = low_of(trees.queries, leaf, axis, width)
    low, high = tl.load(at), tl.load(at + LANES)
    middle = (tl.load(trees.frame + width + axis) * 0.5).to(low.dtype)
    origin = tl.minimum(tl.maximum(middle, low), high)
    scale = (tl.load(trees.frame + axis) * 2).to(low.dtype)
    queries = tl.load(column_of(trees.queries, leaf, axis, width) + tl.arange(0, LANES))
    low, high = _seen(low, origin, scale), _seen(high, origin, scale)
    return Axis(axis, origin, scale, low, high, _seen(queries, origin, scale))


@triton.jit
def view_from(trees: Trees, leaf: Block, power: Block, width: tl.constexpr) -> View:
    """The frame of one query leaf, with its first axes held in registers."""
    held = ()
    for axis in tl.static_range(width if width <= _HELD_AXES else 1):
        held += (_read_axis(trees, leaf, axis, width),)  # type: ignore[assignment]
    return View(trees, leaf, power, held)


@triton.jit
def _over_axes(
    step: tl.constexpr,
    view: View,
    node: Block,
    totals: Block,
    norm: tl.constexpr,
    width: tl.constexpr,
) -> Block:
    """Fold `step` over all axes. Every step takes the same arguments, even if it needs fewer."""
    for held in tl.static_range(len(view.held)):
        totals = step(view, Axis(*view.held[held]), node, totals, norm, width)
    for axis in range(len(view.held), width):
        own = _read_axis(view.trees, view.leaf, axis, width)
        totals = step(view, own, node, totals, norm, width)
    return totals


@triton.jit
def _add_own_length(
    view: View, own: Axis, node: Block, total: Block, norm: tl.constexpr, width: tl.constexpr
) -> Block:
    return total + tl.abs(own.queries)


@triton.jit
def own_slack(view: View, width: tl.constexpr) -> Block:
    """Each query's share of the rounding error, which widens its radii."""
    zeros = tl.zeros([LANES], tl.float32)
    lengths = _over_axes(_add_own_length, view, view.leaf, zeros, SUM, width)
    return tl.where(lengths < _LONGEST, lengths * _SLACK_PER_UNIT + _LEAST_SLACK, INFINITY)


@triton.jit
def _box(view: View, own: Axis, node: Block, width: tl.constexpr) -> tuple[Block, Block]:
    at = low_of(view.trees.targets, node, own.number, width)
    low, high = tl.load(at), tl.load(at + LANES)
    return _seen(low, own.origin, own.scale), _seen(high, own.origin, own.scale)


@triton.jit
def _add_between_boxes(
    view: View, own: Axis, nodes: Block, totals: Block, norm: tl.constexpr, width: tl.constexpr
) -> Block:
    lows, highs = _box(view, own, nodes, width)
    return _add(view, totals, tl.maximum(tl.maximum(own.low - highs, lows - own.high), 0.0), norm)


@triton.jit
def between_boxes(view: View, nodes: Block, norm: tl.constexpr, width: tl.constexpr) -> Block:
    """Totals for the way from the leaf's box to each of 32 nodes."""
    return _over_axes(_add_between_boxes, view, nodes, tl.zeros([LANES], tl.float32), norm, width)


@triton.jit
def _add_to_box(
    view: View, own: Axis, node: Block, totals: tl.tuple, norm: tl.constexpr, width: tl.constexpr
) -> tuple[Block, Block]:
    low, high = _box(view, own, node, width)
    below, above = low - own.queries, own.queries - high
    return (
        _add(view, totals[0], tl.maximum(tl.maximum(below, above), 0.0), norm),
        _add(view, totals[1], tl.minimum(below, above), norm),
    )


@triton.jit
def to_box(view: View, node: Block, norm: tl.constexpr, width: tl.constexpr) -> tuple[Block, Block]:
    """Each query's totals for the nearest and the farthest point of a node's box."""
    zeros = tl.zeros([LANES], tl.float32)
    return _over_axes(_add_to_box, view, node, (zeros, zeros), norm, width)


@triton.jit
def _add_to_points(
    view: View, own: Axis, leaf: Block, totals: Block, norm: tl.constexpr, width: tl.constexpr
) -> Block:
    column = tl.load(column_of(view.trees.targets, leaf, own.number, width) + tl.arange(0, LANES))
    gaps = _seen(column, own.origin, own.scale)[:, None] - own.queries[None, :]
    return _add(view, totals, gaps, norm)


@triton.jit
def to_points(view: View, leaf: Block, norm: tl.constexpr, width: tl.constexpr) -> Block:
    """Totals as [target, query], so that each thread holds all of one query's."""
    zeros = tl.zeros([LANES, LANES], tl.float32)
    return _over_axes(_add_to_points, view, leaf, zeros, norm, width)
