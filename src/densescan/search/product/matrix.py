"""Lays wide rows out for the filtered matrix product, under a tree of their leading axes."""

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Singles, aligned, frozen
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, kernel
from densescan.runtime.jit.lanes import LANES, load, multiply_add, spread, store, whole_vectors
from densescan.runtime.threads import ThreadPool
from densescan.search.product.centring import centre_rows
from densescan.search.product.projection import (
    BOX_AXES,
    Projection,
    leftover_lengths,
    product_error,
    projection_error,
)
from densescan.search.tree.boxes import SINGLE_ROUNDOFF, Tree, build_tree
from densescan.search.tree.kd_order import kd_order
from densescan.search.tree.leaf_tests import Factors
from densescan.search.tree.order_space import order_space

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


def build_matrix(
    X: Array,
    metric: CompiledMetric,
    projection: Projection,
    constraints: Constraints,
    pool: ThreadPool,
) -> tuple[Tree, Factors]:
    """Project the rows, build a tree on their leading axes, and pack their features by leaf."""
    centre, scales, directions, rank = projection
    n_rows, width = len(X), len(centre)
    centred = aligned((n_rows, whole_vectors(width)), np.float32)
    squares = np.empty(n_rows, np.float32)
    axes = np.empty((n_rows, min(BOX_AXES, directions.shape[1])))
    features = np.empty((n_rows, rank + 1), np.float32) if rank else centred[:, :width]
    padded = aligned((width, whole_vectors(directions.shape[1])), np.float32)
    padded[:] = 0
    padded[:, : directions.shape[1]] = directions
    block_rows = _BLOCK_ELEMENTS // width + 1

    @np.errstate(under="ignore")
    def project(start: int, stop: int) -> None:
        for first in range(start, stop, block_rows):
            block = slice(first, min(first + block_rows, stop))
            rows = centre_rows(metric.embed(X[block]), centre, scales, centred[block])
            squares[block] = np.vecdot(rows, rows)
            projected = np.empty((len(rows), padded.shape[1]), np.float32)
            _multiply(centred[block], padded, projected)
            axes[block] = projected[:, : axes.shape[1]]
            if rank:
                features[block, :rank] = projected[:, :rank]
                features[block, rank] = leftover_lengths(squares[block], projected[:, :rank], width)

    pool.split(project, n_rows, 2 * width)
    axis_error = projection_error(width, axes.shape[1])
    tree = build_tree(
        frozen(axes),
        kd_order(order_space(axes, None, 1.0, constraints), 1.0, pool),
        np.full(axes.shape[1], 1 / (1 + axis_error)),
        pool,
    )
    n_leaves = tree.n_leaves
    packed = aligned((n_leaves, features.shape[1], LANES), np.float32)

    def pack(start: int, stop: int) -> None:
        step = block_rows // LANES + 1
        for first in range(start, stop, step):
            leaves = slice(first, min(first + step, stop))
            packed[leaves] = features[tree.rows.reshape(-1, LANES)[leaves]].transpose(0, 2, 1)

    pool.split(pack, n_leaves, packed[0].size)
    lengths = np.sqrt(squares)
    # Both rows of a pair are projected, and the other row is longer than this one by at most their
    # distance. Shrinking the axes above has allowed for the error on that extra length.
    tree.slack[:] += 2 * lengths[tree.rows] * axis_error
    error, by_position = np.float32(product_error(width, rank)), squares[tree.rows]
    leftovers = packed[:, rank].ravel() if rank else np.zeros_like(by_position)
    excess = 2 * np.stack([leftovers, by_position * error])
    slack: Array = lengths * (2 * SINGLE_ROUNDOFF) + 1e-15
    return tree, Factors(packed, by_position * (1 - error), excess, centred, slack)
