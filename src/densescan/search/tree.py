"""The box tree: leaves of 32 consecutive points of an order, under nodes of 32 children."""

import itertools
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s, Keys, Masks, Singles, aligned
from densescan.runtime.compiler import kernel
from densescan.runtime.lanes import ALL_LANES, LANES, convert, largest_of, load, smallest_of, store
from densescan.runtime.machine import prefetch
from densescan.runtime.threads import Team
from densescan.search.kd_order import row_mask

SINGLE_ROUNDOFF = 2.0**-24
_PREFETCH_AHEAD = 2 * LANES


class Tree(NamedTuple):
    """Nodes are numbered level by level, leaves first, each level padded to whole vectors.

    Only corners are float64. Everything else is float32, measured from a node's own corner and
    multiplied by `scale`, so its precision does not depend on where the data lies.
    """

    rows: Int32s  # [position]: the row of X; the last leaf repeats its last row
    offsets: Singles  # [leaf, axis, lane]
    corners: Doubles  # [axis, node]
    sizes: Singles  # [axis, node]
    diagonals: Singles  # [node]
    slack: Singles  # [node]: the node's share of the error in a float32 distance
    members: Masks  # [node]: the children, or a leaf's lanes, that exist
    first_child: Int32s  # [node]: -1 for a leaf
    level_starts: Int64s  # [level]: the last level is the root alone
    scale: float


def _level_counts(n_leaves: int) -> list[int]:
    counts = [n_leaves]
    while len(counts) < 2 or counts[-1] > 1:
        counts.append(-(-counts[-1] // LANES))
    return counts


def _fold(values: Array, combine: np.ufunc, starts: list[int], counts: list[int]) -> None:
    for child, children, parent, parents in zip(
        starts, counts, starts[1:], counts[1:], strict=False
    ):
        combine.reduceat(
            values[..., child : child + children],
            np.arange(0, children, LANES),
            axis=-1,
            out=values[..., parent : parent + parents],
        )


def fold_up(tree: Tree, values: Array, combine: np.ufunc) -> None:
    """Given `values` for the leaves, fill in each inner node's from its children's."""
    _fold(values, combine, tree.level_starts.tolist(), _level_counts(len(tree.offsets)))


@kernel
def _fill_leaves(
    points: Doubles,
    keys: Keys,
    mask: int,
    columns: Doubles,
    tree: Tree,
    highs: Doubles,
    start: int,
    stop: int,
) -> None:
    last = len(keys) - 1
    for leaf in range(start, stop):
        for lane in range(LANES):
            at = leaf * LANES + lane
            if at + _PREFETCH_AHEAD <= last:
                prefetch(points, (np.int64(keys[at + _PREFETCH_AHEAD]) & mask, 0))
            row = np.int64(keys[at if at < last else last]) & mask
            tree.rows[at] = row
            for axis in range(len(columns)):
                columns[axis, lane] = points[row, axis]
        for axis in range(len(columns)):
            column = load(columns, (axis, 0))
            low = smallest_of(column)
            tree.corners[axis, leaf] = low
            highs[axis, leaf] = largest_of(column)
            store(tree.offsets, (leaf, axis, 0), convert((column - low) * tree.scale, np.float32))


def build_tree(points: Doubles, keys: Keys, scale: float, team: Team) -> Tree:
    """`scale` is a power of two that brings the distances of interest close to 1."""
    n_rows, width = points.shape
    counts = _level_counts(-(-n_rows // LANES))
    *starts, n_nodes = itertools.accumulate((-(-c // LANES) * LANES for c in counts), initial=0)
    tree = Tree(
        rows=aligned((counts[0] * LANES,), np.int32),
        offsets=aligned((counts[0], width, LANES), np.float32),
        corners=np.zeros((width, n_nodes)),
        sizes=np.empty((width, n_nodes), np.float32),
        diagonals=np.empty(n_nodes, np.float32),
        slack=np.empty(n_nodes, np.float32),
        members=np.zeros(n_nodes, np.uint32),
        first_child=np.full(n_nodes, -1, np.int32),
        level_starts=np.array(starts),
        scale=scale,
    )
    for start, count, children in zip(starts, counts, [n_rows, *counts], strict=False):
        tree.members[start : start + count] = ALL_LANES
        tree.members[start + count - 1] = ALL_LANES >> (-children % LANES)
    for child, start, count in zip(starts, starts[1:], counts[1:], strict=False):
        tree.first_child[start : start + count] = np.arange(child, child + count * LANES, LANES)

    highs = np.zeros((width, n_nodes))

    def fill(start: int, stop: int) -> None:
        columns = np.empty((width, LANES))
        _fill_leaves(points, keys, row_mask(n_rows), columns, tree, highs, start, stop)

    team.split(fill, counts[0], LANES * (2 + width))
    _fold(tree.corners, np.minimum, starts, counts)
    _fold(highs, np.maximum, starts, counts)
    with np.errstate(all="ignore"):  # An infinite size gives infinite slack: all is unsure.
        highs -= tree.corners
        np.multiply(highs, scale, out=tree.sizes, casting="same_kind")
        np.sqrt(np.einsum("an,an->n", tree.sizes, tree.sizes), out=tree.diagonals)
        # Along an axis, a difference t between points or boxes of two nodes comes from rounded
        # offsets, sizes and a shift of corners. None exceeds t plus both sizes, so it is off by
        # under 4u (|t| + both sizes). `Search` allows for |t|. The constant covers underflow.
        np.add(tree.diagonals * (8 * SINGLE_ROUNDOFF), 1e-15, out=tree.slack)
    return tree
