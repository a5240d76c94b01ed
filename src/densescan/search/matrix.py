"""Lays wide rows out for the filtered matrix product, under a tree of their leading axes."""

import numpy as np

from densescan.metrics.catalogue import Metric
from densescan.runtime.arrays import Array, aligned, frozen
from densescan.runtime.lanes import LANES
from densescan.runtime.threads import Team
from densescan.search.kd_order import kd_order
from densescan.search.leaf_tests import Factors
from densescan.search.projection import (
    BOX_AXES,
    Projection,
    centre_rows,
    leftover_lengths,
    product_error,
    projection_error,
)
from densescan.search.tree import SINGLE_ROUNDOFF, Tree, build_tree, fold_up

_BLOCK_ELEMENTS = 2**16  # Stays in the cache through the steps of preparing it.


def build_matrix(
    X: Array, metric: Metric, projection: Projection, team: Team
) -> tuple[Tree, Factors]:
    centre, scale, directions, rank, _ = projection
    n_rows, width = len(X), len(centre)
    centred = aligned((n_rows, -(-width // LANES) * LANES), np.float32)
    squares = np.empty(n_rows, np.float32)
    axes = np.empty((n_rows, min(BOX_AXES, directions.shape[1])))
    features = np.empty((n_rows, rank + 1), np.float32) if rank else centred[:, :width]
    block_rows = _BLOCK_ELEMENTS // width + 1

    @np.errstate(under="ignore")
    def project(start: int, stop: int) -> None:
        for first in range(start, stop, block_rows):
            block = slice(first, min(first + block_rows, stop))
            centred[block, width:] = 0
            rows = centre_rows(metric.embed(X[block]), centre, scale, centred[block, :width])
            squares[block] = np.vecdot(rows, rows)
            projected = rows @ directions
            axes[block] = projected[:, :BOX_AXES]
            if rank:
                features[block, :rank] = projected[:, :rank]
                features[block, rank] = leftover_lengths(squares[block], projected[:, :rank], width)

    team.split(project, n_rows, 2 * width)
    tree = build_tree(frozen(axes), kd_order(frozen(axes), 1.0, team), 1.0, team)
    n_leaves = len(tree.offsets)
    packed = aligned((n_leaves, features.shape[1], LANES), np.float32)

    def pack(start: int, stop: int) -> None:
        step = block_rows // LANES + 1
        for first in range(start, stop, step):
            leaves = slice(first, min(first + step, stop))
            packed[leaves] = features[tree.rows.reshape(-1, LANES)[leaves]].transpose(0, 2, 1)

    team.split(pack, n_leaves, packed[0].size)
    lengths = np.sqrt(squares)
    longest = np.zeros_like(tree.slack)
    longest[:n_leaves] = lengths[tree.rows].reshape(-1, LANES).max(axis=1)
    fold_up(tree, longest, np.maximum)
    tree.slack[:] += longest * projection_error(width, axes.shape[1])
    trusted_squares = squares[tree.rows] * np.float32(1 - product_error(width, rank))
    return tree, Factors(packed, trusted_squares, centred, lengths * (2 * SINGLE_ROUNDOFF) + 1e-15)
