"""Nearest neighbours where there is no geometry, from a graph's edges."""

import functools

import numpy as np

from densescan.algorithms.flood import for_blocks
from densescan.algorithms.nearest_lists import LABEL, NOBODY, Lists, keep_if_nearer
from densescan.inputs.sides import Sides
from densescan.runtime.arrays import Doubles, Int64s
from densescan.runtime.compiler import kernel
from densescan.runtime.threads import Team
from densescan.search.graphs import Graph


@kernel
def _keep_nearest(lists: Lists, queries: Int64s, targets: Int64s, distances: Doubles) -> None:
    for edge in range(len(queries)):
        keep_if_nearer(lists, queries[edge], targets[edge], distances[edge])


def nearest_in_graph(
    graph: Graph,
    rows: Int64s,
    k: int,
    radii: list[float],
    team: Team,
    sides: tuple[Sides, Sides] | None,
) -> Lists:
    """For each of the ascending `rows`. Each radius is tried for those that the ones before left.

    `sides` are the queries' and the targets'. None means that the two are one set.
    """
    lists = Lists.empty(len(rows), k, team)
    unconditional_k = 0 if sides and len(sides[0].limits) else k

    def find(radius: float, block: Int64s) -> None:
        edges, own = (
            graph.near(block, radius, True, unconditional_k),
            Lists.empty(len(block), k, Team(1)),
        )
        if sides:
            edges = edges.allowed(block, *sides)
        else:
            edges = edges.subset(block[edges.places] != edges.targets)
            _keep_nearest(own, np.arange(len(block)), block.copy(), np.zeros(len(block)))
        assert edges.distances is not None
        edges = edges.subset(edges.distances < np.inf)
        _keep_nearest(
            own,
            edges.places,
            edges.targets.astype(np.int64),
            np.asarray(edges.distances, np.float64),
        )
        places = rows.searchsorted(block)
        lists.distances[places], lists.targets[places] = own

    for radius in radii:
        for_blocks(
            graph,
            rows[lists.targets[:, 0] == NOBODY],
            functools.partial(find, radius),
            team,
            LABEL,
        )
    return lists
