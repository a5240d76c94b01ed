"""Each query's nearest target within a radius. A tie goes to the lower row."""

import functools
import math
from typing import NamedTuple

import numpy as np

from densescan.algorithms.duplicates import find_originals
from densescan.algorithms.flood import for_blocks
from densescan.inputs.sides import Sides
from densescan.metrics.base import Reach, outer_radius
from densescan.metrics.judge import exact_distance
from densescan.metrics.norms import outer_limit
from densescan.runtime.arrays import Array, Doubles, Int64s, Singles
from densescan.runtime.compiler import compiled_methods
from densescan.runtime.lanes import LANES, Vector, load, smallest_of, spread, where
from densescan.runtime.machine import first_lane, signed
from densescan.runtime.threads import Team
from densescan.search.graphs import Graph
from densescan.search.plan import Index, Plan
from densescan.search.visitor import Scratch, Search
from densescan.search.walk import walk

_WIDE_RADIUS = 4  # In leaves' sizes.
_SMALLEST_COARSE_INDEX = 64


@compiled_methods
class NearestVisitor(NamedTuple):
    radii: Singles  # [position]: shrinks as nearer targets are found
    distances: Doubles
    found: Int64s  # [query row]: a target row
    reach: Reach
    scale: float  # From the embedding to the trees, with room for their error.

    def outer_radii(self, search: Search, leaf: int) -> Vector:
        return load(self.radii, leaf * LANES)

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        return False

    def take_leaf(self, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int) -> None:
        members = search.targets.members[node]
        lanes &= load(scratch.masks, (1, 0)) & members != members
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            query = leaf * LANES + lane
            row, totals = signed(search.queries.rows[query]), load(scratch.totals, (lane, 0))
            pairs = members & ~signed(scratch.masks[1, lane])
            while pairs:
                # The most promising first, which usually rules out all the rest.
                best = first_lane(pairs & ~(totals > smallest_of(where(pairs, totals, np.inf))))
                pairs &= ~(1 << best)
                target = signed(search.targets.rows[node * LANES + best])
                if search.test.bracket(row, target)[0] > self.radii[query]:
                    continue
                distance, so_far = exact_distance(search.judge, row, target), self.distances[query]
                if distance < so_far or (distance == so_far and not 0 <= self.found[row] < target):
                    self.distances[query], self.found[row] = distance, target
                    self.radii[query] = outer_radius(self.reach, distance) * self.scale
                    radius = spread(self.radii[query]) + scratch.limits[2, lane]
                    pairs &= ~(totals > outer_limit(search.norm, radius))


class NearestIndex:
    def __init__(self, targets: Array, sides: Sides, plan: Plan, team: Team) -> None:
        originals = find_originals(targets, sides, team)
        self._rows = None  # The targets that stand for their copies, if any have many.
        if originals is not None:
            self._rows = np.flatnonzero(originals == np.arange(len(targets)))
            targets, sides = targets[self._rows], sides.subset(self._rows)
        self._plan, self._targets, self._sides = plan, targets, sides
        self._index = plan.index(targets, sides, team)
        tree = self._index.tree
        self._leaf_size = float(np.sort(tree.sizes[: len(tree.offsets)])[len(tree.offsets) // 2])
        self._reach = plan.metric.reach(plan.width)

    @functools.cached_property
    def _coarse(self) -> list[Index]:
        """Ever smaller samples, coarsest first. Each gives the next a radius of about a leaf."""
        rows, indexes = self._index.tree.rows, []
        while len(rows := rows[LANES // 2 :: LANES]) >= _SMALLEST_COARSE_INDEX:
            indexes.append(self._plan.index(self._targets[rows], self._sides.subset(rows), Team(1)))
        return indexes[::-1]

    def find(self, X: Array, sides: Sides, radius: float, team: Team) -> Int64s:
        """Target rows, or -1."""
        plan, queries = self._plan, self._plan.index(X, sides, team)
        search = plan.search(queries, self._index, radius)
        wide = search.maybe > _WIDE_RADIUS * self._leaf_size
        samples = [plan.search(queries, index, radius) for index in self._coarse] if wide else []
        radii = np.full(
            len(queries.tree.rows), search.maybe if search.maybe < 1e30 else np.inf, "f4"
        )
        for each in (*samples, search):
            found, scale = np.full(len(X), -1), (1 + plan.relative_error) / plan.unit
            visitor = NearestVisitor(radii, np.full(len(radii), radius), found, self._reach, scale)
            walk(each._replace(sure=-math.inf), visitor, team, "Finding the nearest cores")
        return found if self._rows is None else np.where(found < 0, -1, self._rows[found])


def nearest_in_graph(
    graph: Graph, n_rows: int, sides: Sides, target_sides: Sides, radii: list[float], team: Team
) -> Int64s:
    """Target rows, or -1. Each radius is tried for the rows that the ones before left."""
    found = np.full(n_rows, -1)

    def find(radius: float, rows: Int64s) -> None:
        places, targets, distances = graph.near(rows, radius, True).allowed(
            rows, sides, target_sides
        )
        assert distances is not None
        least, first = np.full(len(rows), np.inf), np.full(len(rows), np.iinfo(np.int64).max)
        np.minimum.at(least, places, distances)
        tied = (distances == least[places]) & (distances < np.inf)
        np.minimum.at(first, places[tied], targets[tied])
        found[rows] = np.where(least < np.inf, first, -1)

    for radius in radii:
        task = functools.partial(find, radius)
        for_blocks(graph, np.flatnonzero(found < 0), task, team, "Finding the nearest cores")
    return found
