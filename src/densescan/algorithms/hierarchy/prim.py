"""Prim's algorithm on a graph. Its order gives both OPTICS and a minimum spanning tree."""

import math
import sys
from typing import NamedTuple

import numpy as np

from densescan.algorithms.hierarchy.optics import Ordering
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.threads import ThreadPool
from densescan.search.graphs.edges import DenseGraph, Graph

_ROUNDING = 1 + 1e-15
_PAIRS_PER_CALL = 2**26


class Frontier(NamedTuple):
    order: Int64s
    reachability: Doubles
    predecessors: Int64s
    waiting: Doubles  # [row]: its reachability, kept finite; infinite once it has had its turn
    limits: Doubles  # [row]: no longer edge can improve it
    cores: Doubles
    alpha: float
    mutual: bool


@inline
def _offer(frontier: Frontier, row: int, target: int, distance: float) -> None:
    if distance <= frontier.limits[target]:
        reach = max(distance / frontier.alpha, frontier.cores[row])
        reach = max(reach, frontier.cores[target]) if frontier.mutual else reach
        if reach < frontier.reachability[target]:
            frontier.reachability[target] = frontier.waiting[target] = reach
            frontier.predecessors[target] = row
            limit = reach * frontier.alpha * _ROUNDING
            frontier.limits[target] = min(limit, frontier.limits[target])


@kernel
def _take_turn(frontier: Frontier, turn: int) -> int:
    """Take the waiting row with the least reachability as the next in the order."""
    row, least = 0, math.inf
    for other in range(len(frontier.waiting)):
        if frontier.waiting[other] < least:
            row, least = other, frontier.waiting[other]
    frontier.order[turn], frontier.waiting[row], frontier.limits[row] = row, math.inf, -1
    return row


@kernel
def _offer_edges(frontier: Frontier, row: int, targets: Int64s, distances: Doubles) -> None:
    for edge in range(len(targets)):
        _offer(frontier, row, targets[edge], distances[edge])


@kernel
def _take_dense_turns(frontier: Frontier, distances: Array, start: int, stop: int) -> None:
    for turn in range(start, stop):
        row = _take_turn(frontier, turn)
        for target in range(len(distances)):
            _offer(frontier, row, target, np.float64(distances[row, target]))


def prim_order(
    graph: Graph,
    cores: Doubles,
    pool: ThreadPool,
    max_eps: float = np.inf,
    alpha: float | None = None,
) -> Ordering:
    """The OPTICS order of a graph's rows. A tie goes to the lowest row.

    With `alpha`, edges weigh their mutual reachability, and the predecessors form HDBSCAN's tree.
    """
    size, largest, turn = len(cores), sys.float_info.max, 0
    result = Ordering(np.empty(size, np.int64), np.full(size, np.inf), np.full(size, -1))
    waiting, limits = np.full(size, largest), np.full(size, min(max_eps, largest))
    frontier = Frontier(*result, waiting, limits, cores, alpha or 1.0, alpha is not None)

    def advance() -> None:
        nonlocal turn
        if isinstance(graph, DenseGraph):
            start, turn = turn, min(turn + _PAIRS_PER_CALL // size + 1, size)
            _take_dense_turns(frontier, frozen(graph.distances), start, turn)
            return
        row, turn = _take_turn(frontier, turn), turn + 1
        if cores[row] < np.inf:
            _, targets, distances = graph.near(np.array([row]), limits, True)
            _offer_edges(frontier, row, targets.astype(np.int64), np.array(distances, np.float64))

    pool.repeat(advance, "Ordering the points", lambda: turn / size)
    return result
