"""The filter for wide rows: a half-precision product on the tensor cores, fused with its compare.

Rounding to float16 moves a scaled row by a length e that is measured, and the product is taken of
the moved rows a and b. Their terms are exact in float32, so `|a|² + |b|² - 2 a·b` is off only by
the error of summing, under g (|a|² + |b|²). Up to the outer radius r, the squared distances of the
moved and of the true rows differ by at most 2 r (e + e') + 2 e² + 2 e'². So each row has its own
margin, g |a|² + 2 r e + 2 e².
"""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import (
    INFINITY,
    LANES,
    Block,
    Pointer,
    any_of,
    launch,
    own_items,
    tile_columns,
)
from densescan.gpu.points import Embedding, embedded
from densescan.gpu.search import visitors
from densescan.gpu.search.jobs import CLOSEST
from densescan.gpu.search.pairs import PairBuffer
from densescan.gpu.search.visitors import Visitor
from densescan.metrics.formulas import DOUBLE_ROUNDOFF
from densescan.metrics.norms import UNDERFLOW
from densescan.search.tree.boxes import SINGLE_ROUNDOFF

TILE = tl.constexpr(128)
HALF_ROUNDOFF = 2.0**-11
_WORDS = tl.constexpr(TILE.value // LANES.value)  # For each query and tile.
GROUP = tl.constexpr(16)  # So many query tiles meet each target tile together, for the cache.
_LEAST_DEPTH, _MOST_DEPTH = 16, 64  # Columns multiplied at a time.
_FACTOR_ROWS = tl.constexpr(16)
_LARGEST = tl.constexpr(60_000.0)  # Within float16.
_SINGLE_ROUNDOFF, _DOUBLE_ROUNDOFF = tl.constexpr(SINGLE_ROUNDOFF), tl.constexpr(DOUBLE_ROUNDOFF)
_UNDERFLOW = tl.constexpr(UNDERFLOW)


class Factors(NamedTuple):
    halves: Tensor  # [row, column], padded with zeros to whole tiles
    lows: Tensor  # [row]: the squared length less the margin
    highs: Tensor  # [row]: plus the margin


def depth_for(width: int) -> int:
    return min(max(tile_columns(width), _LEAST_DEPTH), _MOST_DEPTH)


@triton.jit
def margins(squares: Block, moves: Block, radius: Block, width: Block) -> Block:
    """Tensor cores truncate where they should round: each term is allowed four roundoffs."""
    summing = 4 * (width + 16) * _SINGLE_ROUNDOFF.value
    return summing * squares + 2.02 * moves * (radius + moves) + _UNDERFLOW.value


@triton.jit(do_not_specialize=["n_rows"])
def _fill_factors(
    embedding: Embedding,
    frame: Pointer,
    factors: Factors,
    n_rows: Block,
    radius: Block,
    width: tl.constexpr,
    padded: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    at = own_items(_FACTOR_ROWS)
    row = tl.minimum(at, n_rows - 1)[:, None]
    squares = tl.zeros([_FACTOR_ROWS, depth], tl.float64)
    squared_moves = squares
    for first in range(0, padded, depth):
        axis = first + tl.arange(0, depth)[None, :]
        middle = tl.load(frame + width + axis, axis < width, 0)
        scales = tl.load(frame + axis, axis < width, 0)
        points = (embedded(embedding, row, axis, width) - middle) * scales
        # Clamping never lengthens a difference, so a clamped row keeps its lower bounds.
        points = tl.where(points == points, points, 0.0)
        points = tl.minimum(tl.maximum(points, -_LARGEST), _LARGEST)
        halves = points.to(tl.float32).to(tl.float16)
        tl.store(factors.halves + at[:, None] * padded + axis, halves)
        moved = halves.to(tl.float32).to(tl.float64)
        squares += moved * moved
        squared_moves += (points - moved) * (points - moved)
    square = tl.sum(squares, 1)
    length = tl.sqrt(square)
    moves = tl.sqrt(tl.sum(squared_moves, 1)) + length * 4 * _DOUBLE_ROUNDOFF
    margin = margins(square, moves, radius, width)
    tl.store(factors.lows + at, square - margin)
    tl.store(factors.highs + at, tl.where(length < _LARGEST, square + margin, INFINITY))


def build_factors(embedding: Embedding, frame: Tensor, radius: float) -> Factors:
    """Round the scaled rows to float16, and find each one's margin."""
    n_rows, width = len(embedding.rows.cells), frame.shape[1]
    depth = depth_for(width)
    shape = n_rows + -n_rows % TILE.value, width + -width % depth
    lows, highs = (frame.new_empty(shape[0], dtype=torch.float32) for _ in range(2))
    factors = Factors(frame.new_empty(shape, dtype=torch.float16), lows, highs)
    numbers = n_rows, radius, width, shape[1], depth
    grid = (shape[0] // _FACTOR_ROWS.value,)
    launch(_fill_factors, grid, embedding, frame, factors, *numbers)
    return factors


@triton.jit
def _column_targets() -> Block:
    """The target in each column of a tile.

    The tensor cores deal a row's columns to four threads, two at a time. In this order each thread
    is dealt 32 consecutive targets, and so makes a word by itself.
    """
    column = tl.arange(0, TILE)
    return column // 2 % _WORDS * LANES + column // (2 * _WORDS) * 2 + column % 2


@triton.jit
def _by_word(cells: Block) -> Block:
    """From [query, column] to [query, pair of bits, word, bit of the pair]."""
    return tl.reshape(cells, [TILE, LANES // 2, _WORDS, 2])


@triton.jit
def _as_words(flags: Block) -> Block:
    bits = tl.full([TILE], 1, tl.int32) << _column_targets() % LANES
    words = tl.sum(tl.sum(_by_word(tl.where(flags, bits[None, :], 0)), 3), 1)
    return tl.reshape(words, [TILE * _WORDS])


@triton.jit
def _multiply(here: Pointer, there: Pointer, width: tl.constexpr, depth: tl.constexpr) -> Block:
    columns = tl.arange(0, depth)
    here += tl.arange(0, TILE)[:, None] * width + columns[None, :]
    there += _column_targets()[None, :] * width + columns[:, None]
    dots = tl.zeros([TILE, TILE], tl.float32)
    for first in range(0, width, depth):
        dots = tl.dot(tl.load(here + first), tl.load(there + first), dots)
    return dots


@triton.jit
def _half_less_own(squares: Pointer, tile: Block, dots: Block) -> Block:
    """Half a squared distance, less the query's own square, which the limit allows for."""
    return tl.load(squares + tile * TILE + _column_targets())[None, :] * 0.5 - dots


@triton.jit(do_not_specialize=["start", "stop", "n_targets"])
def sweep(
    queries: Factors,
    targets: Factors,
    visitor: Visitor,
    unsure: PairBuffer,
    start: Block,
    stop: Block,
    n_targets: Block,
    sure: Block,
    maybe: Block,
    job: tl.constexpr,
    width: tl.constexpr,
    depth: tl.constexpr,
) -> None:
    """A program sets one tile of queries against one of targets. Each word has its own state.

    A list of all pairs takes each once: with the tiles in a ring, each meets the half ahead of it.
    """
    half: tl.constexpr = visitor.near is not None
    own_tile = start // TILE + tl.program_id(1) * GROUP + tl.program_id(0) % GROUP
    tile, n_tiles = tl.program_id(0) // GROUP, tl.cdiv(n_targets, TILE)
    needless = own_tile * TILE >= stop
    if half:
        needless |= (2 * tile == n_tiles) & (own_tile >= tile)
        tile = (own_tile + tile) % n_tiles
    if needless:
        return
    word, row = tl.arange(0, TILE * _WORDS), own_tile * TILE + tl.arange(0, TILE)
    query, first = own_tile * TILE + word // _WORDS, tile * TILE + word % _WORDS * LANES
    active, state = visitors.begin(visitor, query, start, stop, job)
    active, state = visitors.narrow(visitor, query, active, state, tile, job)
    if half or any_of(active):
        here = queries.halves + own_tile.to(tl.int64) * TILE * width
        dots = _multiply(here, targets.halves + tile.to(tl.int64) * TILE * width, width, depth)
        if job == CLOSEST:
            least = tl.min(tl.min(_by_word(_half_less_own(targets.highs, tile, dots)), 3), 1)
            closest = tl.sqrt(2 * tl.reshape(least, word.shape) + tl.load(queries.highs + query))
            state = tl.where(closest < tl.minimum(state, maybe), closest, state)
        else:
            radii, sure = visitors.outer_radii(visitor, row, maybe), tl.maximum(sure, 0.0)
            outer = (radii * radii - tl.load(queries.lows + row)) * 0.5
            far = _as_words(_half_less_own(targets.lows, tile, dots) > outer[:, None])
            ends = tl.where(tile == own_tile, query, n_targets) if half else n_targets
            possible = ~far & tl.where(active, visitors.before(ends, first), 0)
            if any_of(possible != 0):
                inner = (sure * sure - tl.load(queries.highs + row)) * 0.5
                near = _as_words(_half_less_own(targets.highs, tile, dots) < inner[:, None])
                state = visitors.take_words(
                    visitor, unsure, query, state, first, near, possible, job
                )[0]
        visitors.finish(visitor, query, active, state, job)
