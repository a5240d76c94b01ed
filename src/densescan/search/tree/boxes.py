"""The box tree: leaves of 32 consecutive points of an order, under nodes of 32 children."""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import (
    Array,
    Doubles,
    Int32s,
    Int64s,
    Keys,
    Masks,
    Singles,
    aligned,
    sample_rows,
)
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    ALL_LANES,
    LANES,
    convert,
    gather,
    largest_of,
    load,
    magnitude,
    smallest_of,
    spread,
    store,
    where,
    whole_vectors,
)
from densescan.runtime.jit.machine import prefetch
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.kd_order import row_mask

SINGLE_ROUNDOFF = 2.0**-24
PREFETCH_AHEAD = 2 * LANES

# Along an axis, the difference t of two points is (offset + shift of origins) - other offset.
# Five roundings put it off by at most u (3 |offset| + 3 |shift| + 2 |t|), and the shift is at most
# |offset| + |t| + the other node's size. Sums over the axes bound the error in any norm. The part
# in |t| is relative, and widens the search's radii; the rest is "slack".
SLACK_PER_UNIT = 8 * SINGLE_ROUNDOFF
LEAST_SLACK = 1e-15  # For what underflows.


class Tree(NamedTuple):
    """Nodes are numbered level by level, leaves first, each level padded to whole vectors.

    Only origins are float64. The rest is float32, measured from a node's own origin and multiplied
    by `scales`, so precision does not depend on where the data lies. The origin is the point of
    the box nearest the data's middle, so an outlier in a leaf costs the rest no precision.
    """

    rows: Int32s  # [position]: the row of X; the last leaf repeats its last row
    offsets: Singles  # [leaf, axis, lane]
    slack: Singles  # [position]
    origins: Doubles  # [axis, node]
    lows: Singles  # [axis, node]
    highs: Singles
    sizes: Singles  # [node]: the sum of the box's sides
    members: Masks  # [node]: the children, or a leaf's lanes, that exist
    first_child: Int32s  # [node]: -1 for a leaf
    level_starts: Int64s  # [level]: the last level is the root alone
    scales: Doubles  # [axis]

    @property
    def n_leaves(self) -> int:
        """For Python only: a kernel takes `len(tree.offsets)`."""
        return len(self.offsets)


def _level_counts(n_leaves: int) -> list[int]:
    counts = [n_leaves]
    while len(counts) < 2 or counts[-1] > 1:
        counts.append(-(-counts[-1] // LANES))
    return counts


def fold_up(tree: Tree, values: Array, combine: np.ufunc) -> None:
    """Given `values` for the leaves, fill in each inner node's from its children's."""
    count = tree.n_leaves
    for child, parent in itertools.pairwise(tree.level_starts.tolist()):
        folded = combine.reduceat(values[child : child + count], np.arange(0, count, LANES))
        count = len(folded)
        values[parent : parent + count] = folded


def reduce_by_node(tree: Tree, values: Array, combine: np.ufunc) -> Array:
    """For each node, the `values` of its positions combined."""
    by_node = np.zeros(len(tree.members), values.dtype)
    by_node[: tree.n_leaves] = combine.reduceat(values, np.arange(0, len(values), LANES))
    fold_up(tree, by_node, combine)
    return by_node


@inline
def _set_box(tree: Tree, node: int, axis: int, low: float, high: float, middle: float) -> float:
    origin = low if middle < low else high if middle > high else middle
    tree.origins[axis, node] = origin
    tree.lows[axis, node] = (low - origin) * tree.scales[axis]
    tree.highs[axis, node] = (high - origin) * tree.scales[axis]
    tree.sizes[node] += (high - low) * tree.scales[axis]
    return origin


@kernel
def _fill_leaves(
    points: Doubles,
    keys: Keys,
    mask: int,
    middle: Doubles,
    tree: Tree,
    bounds: Doubles,
    start: int,
    stop: int,
) -> None:
    last, width = len(keys) - 1, points.shape[1]
    for leaf in range(start, stop):
        for at in range(leaf * LANES, leaf * LANES + LANES):
            if at + PREFETCH_AHEAD <= last:
                prefetch(points, (np.int64(keys[at + PREFETCH_AHEAD]) & mask, 0))
                prefetch(points, (np.int64(keys[at + PREFETCH_AHEAD]) & mask, width - 1))
            tree.rows[at] = np.int64(keys[at if at < last else last]) & mask
        rows, lengths = load(tree.rows, leaf * LANES), spread(np.float32(0))
        for axis in range(width):
            column = gather(points, rows, axis)
            low, high = smallest_of(column), largest_of(column)
            bounds[0, axis, leaf], bounds[1, axis, leaf] = low, high
            origin = _set_box(tree, leaf, axis, low, high, middle[axis])
            offsets = convert((column - origin) * tree.scales[axis], np.float32)
            store(tree.offsets, (leaf, axis, 0), offsets)
            lengths += magnitude(offsets)
        store(tree.slack, leaf * LANES, lengths * SLACK_PER_UNIT + LEAST_SLACK)


@kernel
def _fill_inner_nodes(middle: Doubles, tree: Tree, bounds: Doubles) -> None:
    for node in range(tree.level_starts[1], tree.level_starts[-1] + 1):
        children, first = tree.members[node], tree.first_child[node]
        for axis in range(len(middle) if children else 0):
            low = smallest_of(where(children, load(bounds, (0, axis, first)), np.inf))
            high = largest_of(where(children, load(bounds, (1, axis, first)), -np.inf))
            bounds[0, axis, node], bounds[1, axis, node] = low, high
            _set_box(tree, node, axis, low, high, middle[axis])


def build_tree(points: Doubles, keys: Keys, scales: Doubles, pool: ThreadPool) -> Tree:
    """Box the points in the order of `keys`. `scales` bring the distances of interest near 1."""
    n_rows, width = points.shape
    counts = _level_counts(-(-n_rows // LANES))
    *starts, n_nodes = itertools.accumulate(map(whole_vectors, counts), initial=0)
    tree = Tree(
        rows=aligned((counts[0] * LANES,), np.int32),
        offsets=aligned((counts[0], width, LANES), np.float32),
        slack=aligned((counts[0] * LANES,), np.float32),
        origins=np.zeros((width, n_nodes)),
        lows=np.zeros((width, n_nodes), np.float32),
        highs=np.zeros((width, n_nodes), np.float32),
        sizes=np.zeros(n_nodes, np.float32),
        members=np.zeros(n_nodes, np.uint32),
        first_child=np.full(n_nodes, -1, np.int32),
        level_starts=np.array(starts),
        scales=scales,
    )
    for start, count, children in zip(starts, counts, [n_rows, *counts], strict=False):
        tree.members[start : start + count] = ALL_LANES
        tree.members[start + count - 1] = ALL_LANES >> (-children % LANES)
    for child, start, count in zip(starts, starts[1:], counts[1:], strict=False):
        tree.first_child[start : start + count] = np.arange(child, child + count * LANES, LANES)

    middle = points.take(sample_rows(n_rows, 15), axis=0)
    middle.sort(axis=0)
    shared = middle[len(middle) // 2], tree, aligned((2, width, n_nodes), np.float64)
    task = functools.partial(_fill_leaves, points, keys, row_mask(n_rows), *shared)
    pool.split(task, counts[0], LANES * (2 + width))
    _fill_inner_nodes(*shared)
    return tree
