"""Sets the IVF search's effort: the least that finds enough of a sample's true neighbours.

Recall is the share of a row's neighbours that is found, itself left out, averaged over the rows
that have any.
"""

import math
from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.runtime.arrays import Array, Doubles, Int32s, Singles, frozen, sample_rows
from densescan.runtime.jit.lanes import LANES, Vector, lane_of, load
from densescan.runtime.jit.machine import first_lane, signed
from densescan.runtime.threads import ThreadPool
from densescan.search.ivf.parts import Effort, Parts, choose
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.knn.lists import NOBODY, NearestLists, keep_if_nearer
from densescan.search.knn.query import find_nearest
from densescan.search.tree.plan import IndexedRows
from densescan.search.tree.visitor import range_visitor
from densescan.search.tree.walk import walk

_LABEL = "Measuring recall"
_PRECISION = 0.01  # Three standard errors of the estimate.
_MISSES = 5  # The sample should be large enough to miss so many rows' worth of neighbours.
_USUAL_SAMPLE, _LEAST_EVIDENCE = 1024, 200  # Rows that have neighbours.
_LARGEST_SHARE = 1 / 12  # Of the rows. Measuring more would cost much of the exact search's time.
_CHEAP_SAMPLE = 8192  # So many are measured if need be, whatever their share.
_DRAWN = 32  # Of each row's neighbours within eps.


@range_visitor
class DrawVisitor(NamedTuple):
    """Draws a few of each query's neighbours at random: those with the lowest tickets."""

    tickets: Singles  # [target position]
    rows: Int32s
    drawn: NearestLists  # Of tickets and rows.

    def candidates(self, query: int, target_leaf: int) -> int:
        return load(self.tickets, target_leaf * LANES) <= self.drawn.distances[query, 0]

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        while lanes:
            query, lane = leaf * LANES + first_lane(lanes), first_lane(lanes)
            targets = signed(lane_of(near, lane)) & self.candidates(query, target_leaf)
            lanes &= lanes - 1
            while targets:
                target = target_leaf * LANES + first_lane(targets)
                targets &= targets - 1
                keep_if_nearer(self.drawn, query, self.rows[target], self.tickets[target])


def _true_neighbours(
    index: TreeIndex, queries: IndexedRows, size: int, eps: float, k: int, pool: ThreadPool
) -> Int32s:
    """For each query position, rows of the index, or NOBODY."""
    if k:
        search, asking = index.search(queries, index.index, math.inf), queries.tree.members
        return find_nearest([search], index.scaling, asking, slice(0, size), k, pool).targets
    rows = index.index.tree.rows
    tickets = np.random.default_rng(0).random(len(rows), np.float32)
    visitor = DrawVisitor(tickets, rows, NearestLists.empty(size, _DRAWN, pool))
    walk(index.plan.search(queries, index.index, eps), visitor, pool, _LABEL)
    return visitor.drawn.targets


def _excess(parts: Parts, queries: IndexedRows, rows: Int32s, pool: ThreadPool) -> Singles:
    """For each query position and some indexed rows, the least margin at which it finds them."""
    assert queries.factors
    asked = np.zeros((len(queries.tree.rows), rows.shape[1]), np.int32)
    asked[: len(rows)] = parts.homes.take(rows, mode="clip")
    excess = np.empty(asked.shape, np.float32)
    choose(queries.factors, parts.centres, pool, asked=asked, excess=excess)
    return excess[: len(rows)]


def _least_margin(margins: Singles, counted: Array, recall: float, caution: float) -> float:
    """It aims `caution` standard errors high, so that most searches reach the recall."""
    sizes = counted.sum(axis=1)
    shares = np.repeat(1 / sizes, sizes) / (len(sizes) + 1)  # See `measure_effort`.
    ascending = np.argsort(margins[counted], kind="stable")
    levels = margins[counted][ascending]
    reached = shares[ascending].cumsum() + 0.5 / (len(sizes) + 1)

    def margin_for(target: float) -> float:
        return float(levels[min(reached.searchsorted(target), len(levels) - 1)])

    error = _recalls(margins <= margin_for(recall), counted).std() / math.sqrt(len(sizes))
    return margin_for(recall + min(caution * error, (1 - recall) / 2))


def _recalls(found: Array, counted: Array) -> Doubles:
    return np.sum(found & counted, axis=1) / counted.sum(axis=1)


def measure_effort(
    index: TreeIndex,
    X: Array,
    constraints: Constraints,
    eps: float,
    k: int,
    recall: float,
    pool: ThreadPool,
) -> Effort | None:
    """For the `k` nearest neighbours of the queries X, or with k = 0 for those within eps.

    In that case X must be the indexed rows. The result is None if too few rows have neighbours to
    tell, and then the search must be exact.
    """
    parts = index.index.parts
    assert parts
    wanted = max(9 * recall * (1 - recall) / _PRECISION**2, _MISSES / (1 - recall), _USUAL_SAMPLE)
    most = max(int(len(X) * _LARGEST_SHARE), _CHEAP_SAMPLE)
    size = min(int(wanted), most)
    while True:
        rows = sample_rows(len(X), size)
        queries = index.plan.index(frozen(X[rows]), constraints.subset(rows), pool)
        neighbours = _true_neighbours(index, queries, len(rows), eps, k, pool)
        counted, own = neighbours != NOBODY, rows[queries.tree.rows[: len(rows)], None]
        if X is index.targets:
            counted &= neighbours != own
        useful = counted.any(axis=1)
        if useful.sum() >= 0.75 * wanted or size >= min(most, len(X)) or k:
            break
        size = min(int(size * wanted / (useful.sum() + 1)), most)
    if useful.sum() < _LEAST_EVIDENCE:
        return None
    margins, counted = _excess(parts, queries, neighbours, pool)[useful], counted[useful]
    # A range search has a reserve already: a pair that one end misses, the other may find.
    margin = _least_margin(margins, counted, recall, caution=2 if k else 0)
    found = either = margins <= margin
    if not k and (missed := counted & ~found).any():
        # The neighbour's own probes may still hold the query.
        others, own = neighbours[useful][missed], own[useful][missed.nonzero()[0]]
        reverse = index.plan.index(frozen(X[others]), NO_CONSTRAINTS, pool)
        order, either = reverse.tree.rows[: len(others)], found.copy()
        places = np.flatnonzero(missed)[order]
        either.flat[places] = _excess(parts, reverse, own[order], pool)[:, 0] <= margin
    # A sample with no miss does not show that there is none, so one more row counts as half found.
    totals = (float(_recalls(each, counted).sum()) for each in (found, either))
    return Effort(margin, *((total + 0.5) / (len(counted) + 1) for total in totals))
