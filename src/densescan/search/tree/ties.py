"""Decides many pairs at once where rounded data puts them exactly eps apart.

No filter can decide such a pair, and there can be quadratically many. But identical rows need only
one distance between them, and the distance to a corner of a node's exact bounding box bounds the
distances to all its rows.
"""

import functools
from typing import NamedTuple

import numpy as np

from densescan.inputs.points import SHORT_TYPES
from densescan.metrics.base import CompiledMetric
from densescan.metrics.cells import as_doubles
from densescan.metrics.exact import ExactDistances, exact_distance
from densescan.metrics.formulas import Rows, as_rows, cell
from densescan.runtime.arrays import Array, Doubles, Int32s, Masks, frozen, unshared
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    ALL_LANES,
    LANES,
    gather,
    lane_of,
    largest_of,
    load,
    smallest_of,
    store,
)
from densescan.runtime.jit.machine import signed
from densescan.runtime.threads import ThreadPool
from densescan.search.duplicates import HEAVY, duplicate_sample, shows_duplicates
from densescan.search.tree.boxes import Tree, fold_up

# What the reference formula can tell of a node: nothing; bounds on the distances of its rows, from
# the corners of its box; or their one distance, because they are identical.
OPAQUE, BOX, IDENTICAL = range(3)
_TIE_WIDTH = 1e-5  # Relative to eps, about what the float32 filters leave unsure.


class Ties(NamedTuple):
    """All empty unless a sample of the rows shows a need."""

    kinds: Array  # [node]: OPAQUE, BOX or IDENTICAL
    bounds: Doubles  # [low or high, node, column], in the rows' own coordinates
    firsts: Int32s  # [node]: the position of its lowest row
    copies: Masks  # [position]: the lanes of its leaf that hold an identical row


NO_TIES = Ties(
    np.empty(0, np.uint8), np.empty((2, 0, 0)), np.empty(0, np.int32), np.empty(0, np.uint32)
)


class Corner(NamedTuple):
    """One thread's scratch for a query and a corner of a box, and the means to measure them."""

    rows: Doubles
    exact: ExactDistances


def new_corner(exact: ExactDistances) -> Corner:
    rows = unshared((2, exact.targets.width), np.float64)
    both = as_rows(rows)
    return Corner(rows, ExactDistances(exact.address, exact.formula, both, both))


@np.errstate(all="ignore")
def _shows_ties(sample: Array, n_rows: int, metric: CompiledMetric, eps: float) -> bool:
    """Whether many distinct rows lie eps apart, as happens when only some columns are rounded."""
    columns = np.sort(sample.astype(np.float32), axis=0)
    repeats = (columns[1:] == columns[:-1]).sum(axis=0).max()
    if 2 * n_rows * repeats < HEAVY * len(sample) ** 2:
        return False
    first, second = np.triu_indices(len(sample), 1)
    tied = np.abs(metric.paired(sample, first, sample, second) - eps) < _TIE_WIDTH * eps
    return bool(n_rows * tied.mean() >= HEAVY)


@kernel
def _fill_leaves(X: Array, rows: Int32s, ties: Ties, start: int, stop: int) -> None:
    """`rows` begin with those of the leaf `start`."""
    for leaf in range(start, stop):
        store(ties.copies, leaf * LANES, ALL_LANES)
        for column in range(X.shape[1]):
            values = gather(X, load(rows, (leaf - start) * LANES), column)
            low, high = smallest_of(values), largest_of(values)
            ties.bounds[0, leaf, column], ties.bounds[1, leaf, column] = low, high
            for lane in range(LANES if low < high else 0):
                ties.copies[leaf * LANES + lane] &= values == lane_of(values, lane)


def _measure_leaves(X: Array, tree: Tree, ties: Ties, start: int, stop: int) -> None:
    if X.dtype not in SHORT_TYPES:
        _fill_leaves(frozen(X), tree.rows[start * LANES :], ties, start, stop)
        return
    lanes = np.arange(LANES, dtype=np.int32)
    for leaf in range(start, stop):
        rows = as_doubles(X[tree.rows[leaf * LANES : (leaf + 1) * LANES]])
        _fill_leaves(frozen(rows), lanes, ties, leaf, leaf + 1)


def find_ties(
    X: Array, tree: Tree, metric: CompiledMetric, eps: float, whole_rows: bool, pool: ThreadPool
) -> Ties:
    """Without `whole_rows` the tree holds a projection, and cannot tell which boxes are tied."""
    sampled = duplicate_sample(len(X))
    if len(sampled) == 0:
        return NO_TIES
    sample = X.take(sampled, axis=0)
    monotone = metric.monotone_columns(X.shape[1]) & whole_rows
    if not shows_duplicates(sample, len(X)) and not (
        monotone.any() and _shows_ties(sample, len(X), metric, eps)
    ):
        return NO_TIES

    n_nodes, n_leaves = len(tree.members), len(tree.offsets)
    ties = Ties(
        np.full(n_nodes, OPAQUE, np.uint8),
        np.zeros((2, n_nodes, X.shape[1])),
        np.empty(n_nodes, np.int32),
        np.empty(len(tree.rows), np.uint32),
    )
    task = functools.partial(_measure_leaves, X, tree, ties)
    pool.split(task, n_leaves, 3 * LANES * X.shape[1])
    lows, highs = ties.bounds
    fold_up(tree, lows, np.minimum)
    fold_up(tree, highs, np.maximum)
    ties.kinds[((lows == highs) | monotone).all(axis=1)] = BOX
    ties.kinds[(lows == highs).all(axis=1)] = IDENTICAL

    positions = tree.rows.reshape(-1, LANES).argmin(axis=1) + np.arange(n_leaves) * LANES
    lowest = np.zeros(n_nodes, np.int64)
    lowest[:n_leaves] = tree.rows[positions].astype(np.int64) << 32 | positions
    fold_up(tree, lowest, np.minimum)
    ties.firsts[:] = lowest & 0xFFFFFFFF
    return ties


@inline
def copies_of(copies: Masks, leaf: int, lane: int) -> int:
    """The lanes of a leaf that are known to hold the same row as this one, itself included."""
    return signed(copies[leaf * LANES + lane]) if len(copies) else 1 << lane


@inline
def corner_distance(
    corner: Corner, queries: Rows, row: int, ties: Ties, node: int, farthest: bool
) -> float:
    """To the nearest or the farthest point of the box of a node that is not OPAQUE."""
    for column in range(corner.rows.shape[1]):
        value = cell(queries, row, column)
        low, high = ties.bounds[0, node, column], ties.bounds[1, node, column]
        corner.rows[0, column] = value
        if farthest:
            corner.rows[1, column] = low if value - low > high - value else high
        else:
            corner.rows[1, column] = low if value < low else high if value > high else value
    return exact_distance(corner.exact, 0, 1)
