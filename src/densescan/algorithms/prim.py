"""Prim's order on a graph with no geometry, which is both OPTICS and a spanning tree."""

import numpy as np

from densescan.algorithms.optics import Ordering
from densescan.runtime.arrays import Doubles
from densescan.runtime.threads import Team
from densescan.search.graphs import Graph

_ROUNDING = 1 + 1e-15


def prim_order(
    graph: Graph, cores: Doubles, team: Team, max_eps: float = np.inf, alpha: float | None = None
) -> Ordering:
    """With `alpha`, edges weigh their mutual reachability. A tie goes to the lowest row."""
    size, largest = len(cores), np.finfo(np.float64).max
    result = Ordering(np.empty(size, np.int64), np.full(size, np.inf), np.full(size, -1))
    waiting, turns = np.full(size, largest), iter(range(size))
    limits, share = np.full(size, min(max_eps, largest)), [0.0]

    def advance() -> None:
        turn = next(turns)
        row = result.order[turn] = waiting.argmin()
        waiting[row], limits[row], share[0] = np.inf, -1, (turn + 1) / size
        if cores[row] < np.inf:
            _, targets, distances = graph.near(np.array([row]), limits, True)
            assert distances is not None
            reach = np.maximum(distances.astype(np.float64) / (alpha or 1), cores[row])
            reach = np.maximum(reach, cores[targets]) if alpha else reach
            better = reach < result.reachability[targets]
            targets, reach = targets[better], reach[better]
            result.reachability[targets] = waiting[targets] = reach
            result.predecessors[targets] = row
            limits[targets] = np.minimum(reach * (alpha or 1) * _ROUNDING, limits[targets])

    team.repeat(advance, "Ordering the points", lambda: share[0])
    return result
