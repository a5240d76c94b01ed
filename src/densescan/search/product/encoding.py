"""Prepares wide rows for the product: centres, projects and rounds them, a block at a time."""

import numpy as np

from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Singles, aligned
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, kernel
from densescan.runtime.jit.lanes import LANES, load, multiply_add, spread, store, whole_vectors
from densescan.runtime.threads import ThreadPool
from densescan.search.product.centring import CLAMP, centre_rows
from densescan.search.product.factors import ERROR, SQUARE, STEP, Encoded, Whole
from densescan.search.product.projection import Projection, leftover_lengths, product_error
from densescan.search.product.rounding import Rounded, round_rows
from densescan.search.tree.boxes import SINGLE_ROUNDOFF

_BLOCK_ELEMENTS = 2**16  # Stays in the cache through the steps of preparing it.


@kernel
def _multiply(rows: Singles, directions: Singles, out: Singles) -> None:
    """`rows @ directions`. BLAS is no faster, and cannot safely be kept to each calling thread."""
    last = len(rows) - 1
    for a in range(0, len(rows), SUMS_AT_ONCE):
        b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
        for first in range(0, directions.shape[1], LANES):
            total_a = total_b = total_c = total_d = spread(np.float32(0))
            for column in range(len(directions)):
                weights = load(directions, (column, first))
                total_a = multiply_add(weights, rows[a, column], total_a)
                total_b = multiply_add(weights, rows[b, column], total_b)
                if SUMS_AT_ONCE > 2:
                    total_c = multiply_add(weights, rows[c, column], total_c)
                    total_d = multiply_add(weights, rows[d, column], total_d)
            sums = (a, total_a), (b, total_b), (c, total_c), (d, total_d)
            for turn in range(SUMS_AT_ONCE):
                store(out, (sums[turn][0], first), sums[turn][1])


def _empty_rounded(n_rows: int, width: int, dtype: type) -> Rounded:
    return Rounded.empty(aligned((n_rows, whole_vectors(width)), dtype))


def _whole_terms(rounded: Rounded) -> Doubles:
    terms = np.empty((len(rounded.codes), 3))
    terms[:, STEP] = rounded.steps
    terms[:, SQUARE] = rounded.squares * terms[:, STEP] ** 2
    # Centring moves a row by 2 roundoffs, and `bracket`'s cancellation by less than one more.
    terms[:, ERROR] = rounded.errors + rounded.lengths * (4 * SINGLE_ROUNDOFF)
    return terms


@np.errstate(under="ignore", over="ignore")
def encode_rows(
    X: Array, metric: CompiledMetric, projection: Projection, pool: ThreadPool
) -> tuple[Encoded, Doubles]:
    """The encoded rows, and their coordinates along the axes of the boxes."""
    n_rows, width, rank = len(X), len(projection.centre), projection.rank
    padded = 2 * whole_vectors(-(-width // 2))
    whole = features = _empty_rounded(n_rows, padded, np.int16)
    if rank or projection.dtype is np.int8:
        features = _empty_rounded(n_rows, rank or width, projection.dtype)
    squares, leftovers = np.zeros((2, n_rows), np.float32)
    n_directions = projection.directions.shape[1]
    axes = np.empty((n_rows, n_directions - rank))
    directions = aligned((width, whole_vectors(n_directions)), np.float32)
    directions[:] = 0
    directions[:, :n_directions] = projection.directions
    block_rows = _BLOCK_ELEMENTS // width + 1

    @np.errstate(under="ignore")
    def encode(start: int, stop: int) -> None:
        scratch = aligned((min(block_rows, stop - start), padded), np.float32)
        for first in range(start, stop, block_rows):
            block = slice(first, min(first + block_rows, stop))
            points = metric.embed(X[block])
            rows = centre_rows(points, projection.centre, projection.scales, scratch[: len(points)])
            squares[block] = np.vecdot(rows, rows)
            round_rows(rows, whole.part(block))
            projected = np.empty((len(rows), directions.shape[1]), np.float32)
            _multiply(rows, directions, projected)
            axes[block] = projected[:, rank:n_directions]
            if rank:
                projected[:, rank:] = 0
                leftovers[block] = leftover_lengths(squares[block], projected[:, :rank], width)
            if features is not whole:
                round_rows(projected if rank else rows, features.part(block))

    pool.split(encode, n_rows, 3 * width, "Preparing the rows")
    terms = _whole_terms(whole)
    if len(zero_rows := metric.zero_rows(X, 0.0)):
        # Each is as far from all others as a unit vector along an axis of its own would be.
        unit_square = min(projection.scales[0], CLAMP) ** 2
        squares[zero_rows] += unit_square
        terms[zero_rows, SQUARE] += unit_square
    # Rounding a and b by e and f moves 2 a·b by at most 2 e |b| + 2 f |a|. For any share s,
    # 2 e |b| <= e² / s + s |b|², which gives each row a margin of its own.
    share = np.float32(projection.rounding)
    margins = features.errors**2 / share + features.lengths**2 * share
    margins += squares * np.float32(product_error(width, rank))
    return Encoded(
        features,
        rank or width,
        squares,
        leftovers,
        margins,
        Whole(whole.codes.view(np.int32), terms),
    ), axes
