"""The filter for wide rows: a half-precision product on the tensor cores, fused with its compare.

Rounding to float16 moves a scaled row by a length e that is measured, and the product is taken of
the moved rows a and b. Their terms are exact in float32, so `|a|² + |b|² - 2 a·b` is off only by
the error of summing, under g (|a|² + |b|²). Up to the outer radius r, the squared distances of the
moved and of the true rows differ by at most 2 r (e + e') + 2 e² + 2 e'². So each row has its own
margin, g |a|² + 2 r e + 2 e².
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu import visitors
from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows
from densescan.gpu.language import Block, any_of
from densescan.gpu.points import embed
from densescan.gpu.visitors import CLOSEST, Notes, Visitor
from densescan.metrics.base import CompiledMetric
from densescan.metrics.formulas import DOUBLE_ROUNDOFF
from densescan.metrics.norms import UNDERFLOW
from densescan.search.tree import SINGLE_ROUNDOFF

TILE = tl.constexpr(128)
DEPTH = tl.constexpr(64)  # Columns multiplied at a time.
HALF_ROUNDOFF = 2.0**-11
_LARGEST = 60_000.0  # Within float16.


class Factors(NamedTuple):
    halves: Tensor  # [row, column], padded with zeros to whole tiles
    lows: Tensor  # [row]: the squared length less the margin
    highs: Tensor  # [row]: plus the margin


class Product(NamedTuple):
    queries: Factors
    targets: Factors
    numbers: Tensor  # float32: the inner and the outer radius


def margins(squares: Any, moves: Any, radius: float, width: int) -> Any:
    """Tensor cores truncate where they should round: each term is allowed four roundoffs."""
    summing = 4 * (width + 16) * SINGLE_ROUNDOFF
    return summing * squares + 2.02 * moves * (radius + moves) + UNDERFLOW


def build_factors(
    rows: Rows,
    metric: CompiledMetric,
    centre: Tensor,
    scales: Tensor,
    radius: float,
    device: Device,
) -> Factors:
    n_rows, width = len(rows.cells), len(scales)
    shape = n_rows + -n_rows % TILE.value, width + -width % DEPTH.value
    halves = scales.new_zeros(shape, dtype=torch.float16)
    lows, highs = (scales.new_full(shape[:1], torch.inf, dtype=torch.float32) for _ in range(2))
    for block in device.blocks(n_rows, width):
        points = (embed(rows.subset(block), metric) - centre).mul_(scales)
        # Clamping never lengthens a difference, so a clamped row keeps its lower bounds.
        points.nan_to_num_(0).clamp_(-_LARGEST, _LARGEST)
        halves[block, :width] = points
        moved = halves[block, :width]
        lengths = torch.linalg.vector_norm(moved, dim=1, dtype=torch.float64)
        moves = torch.linalg.vector_norm(points.sub_(moved), dim=1) + 4 * DOUBLE_ROUNDOFF * lengths
        margin = margins(lengths**2, moves, radius, width)
        lows[block] = lengths**2 - margin
        highs[block] = (lengths**2 + margin).where(lengths < _LARGEST, torch.inf)
    return Factors(halves, lows, highs)


@triton.jit
def _multiply(product: Product, query_tile: Block, tile: Block, width: tl.constexpr) -> Block:
    rows, columns = tl.arange(0, TILE) * width, tl.arange(0, DEPTH)
    here = product.queries.halves + query_tile.to(tl.int64) * (TILE * width)
    there = product.targets.halves + tile.to(tl.int64) * (TILE * width)
    here += rows[:, None] + columns[None, :]
    there += rows[None, :] + columns[:, None]
    dots = tl.zeros([TILE, TILE], tl.float32)
    for first in range(0, width, DEPTH):
        dots = tl.dot(tl.load(here + first), tl.load(there + first), dots)
    return dots


@triton.jit(do_not_specialize=["start", "stop", "n_targets", "span"])
def sweep(
    product: Product,
    visitor: Visitor,
    unsure: Notes,
    start: Block,
    stop: Block,
    n_targets: Block,
    span: Block,
    job: tl.constexpr,
    half: tl.constexpr,
    width: tl.constexpr,
) -> None:
    """A program sets one tile of queries against `span` tiles of targets."""
    first_query = (start // TILE + tl.program_id(0)) * TILE
    query = first_query + tl.arange(0, TILE)
    seeking, state = visitors.begin(visitor, query, start, stop, job)
    sure, maybe = tl.maximum(tl.load(product.numbers), 0.0), tl.load(product.numbers + 1)
    tile = tl.program_id(1) * span
    end = tl.minimum(tile + span, tl.cdiv(first_query + TILE if half else n_targets, TILE))
    going = any_of(seeking)
    while going & (tile < end):
        active = visitors.unfinished(visitor, seeking, state, job)
        going = any_of(active)
        active = visitors.narrow(visitor, query, active, state, tile, job)
        if any_of(active):
            target = tile * TILE + tl.arange(0, TILE)
            dots = _multiply(product, first_query // TILE, tile, width)
            # Each query's own square is moved to the other side of the compare.
            at_most = tl.load(product.targets.highs + target)[None, :] - 2 * dots
            own_high = tl.load(product.queries.highs + query)
            if job == CLOSEST:
                closest = tl.sqrt(tl.min(at_most, 1) + own_high)
                state = tl.where(active & (closest < tl.minimum(state, maybe)), closest, state)
            else:
                at_least = tl.load(product.targets.lows + target)[None, :] - 2 * dots
                radii = visitors.outer_radii(state, maybe, job)
                outer = radii * radii - tl.load(product.queries.lows + query)
                state, going = visitors.take_block(
                    visitor,
                    unsure,
                    query,
                    state,
                    tile * TILE,
                    tl.where(active, query if half else n_targets, 0),
                    at_most < (sure * sure - own_high)[:, None],
                    at_least > outer[:, None],
                    1,
                    job,
                )
        tile += 1
    visitors.finish(visitor, query, seeking, state, job)
