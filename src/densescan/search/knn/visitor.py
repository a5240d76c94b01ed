"""The base of k-NN visitors, which want exact distances and shrink their radius as they go."""

import math
from typing import NamedTuple

import numpy as np

from densescan.metrics.base import Reach, outer_radius
from densescan.metrics.exact import exact_distance
from densescan.metrics.norms import outer_limit
from densescan.runtime.arrays import Doubles, Singles
from densescan.runtime.jit.compiler import Class, inline, kernel
from densescan.runtime.jit.lanes import LANES, Vector, load, smaller, smallest_of, spread, where
from densescan.runtime.jit.machine import first_lane, last_lane, signed
from densescan.search.tree.leaf_tests import FAR, SLACK
from densescan.search.tree.ties import IDENTICAL, copies_of
from densescan.search.tree.visitor import Scratch, Search, Visitor, with_methods_of

_NO_ROW = np.iinfo(np.int32).max


class RadiusScaling(NamedTuple):
    """Turns the metric's distances into outer radii in the trees' scale, by `radius_for`."""

    reach: Reach
    scale: float


@inline
def radius_for(scaling: RadiusScaling, distance: float) -> float:
    return outer_radius(scaling.reach, distance) * scaling.scale


@kernel
def fill_radii(scaling: RadiusScaling, distances: Doubles, radii: Singles) -> None:
    for query in range(len(distances)):
        radii[query] = radius_for(scaling, distances[query])


class KnnVisitor(Visitor):
    """A visitor that is offered exact distances. It must have `radii`, and define `offer`."""

    radii: Singles  # [query]: how far it looks

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        """Take one pair of positions. This may lower the query's radius."""

    def examine(self, search: Search, query: int, target: int) -> None:
        """Take a pair of positions that the leaf test could not rule out."""
        if search.test.bracket(query, target)[0] <= self.radii[query]:
            row, target_row = search.queries.rows[query], search.targets.rows[target]
            distance = exact_distance(search.exact, signed(row), signed(target_row))
            self.offer(search, query, target, distance)

    def node_radius(self, node: int) -> float:
        """No query from farther than this matters to the node's points."""
        return math.inf

    def pair_radii(self, query: int, target_leaf: int) -> Vector:
        """How far the query looks for each point of a leaf."""
        return spread(self.radii[query])

    def wants_copies(self) -> bool:
        """False if, of duplicate targets, only the one with the lowest row matters."""
        return True

    def outer_radii(self, search: Search, leaf: int, node: int) -> Vector:
        return smaller(load(self.radii, leaf * LANES), self.node_radius(node))

    def next_child(self, children: int, own: int) -> int:
        later, earlier = children >> own, children & (1 << own) - 1
        after = first_lane(later) if later else 2 * LANES
        before = own - last_lane(earlier) if earlier else 2 * LANES
        return own + after if after <= before else own - before

    def take_leaf(self, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int) -> None:
        members = search.targets.members[node]
        lanes &= load(scratch.masks, (FAR, 0)) & members != members
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            query, slack = leaf * LANES + lane, scratch.limits[SLACK, lane]
            totals = load(scratch.totals, (lane, 0))
            pairs = members & self.candidates(query, node) & ~signed(scratch.masks[FAR, lane])
            while True:
                pairs &= ~(totals > outer_limit(search.norm, self.pair_radii(query, node) + slack))
                if not pairs:
                    break
                # The most promising target goes first, which usually rules out most of the rest.
                best = first_lane(pairs & ~(totals > smallest_of(where(pairs, totals, np.inf))))
                if len(search.ties.copies) and not self.wants_copies():
                    copies = pairs & copies_of(search.ties.copies, node, best)
                    rows = where(copies, load(search.targets.rows, node * LANES), _NO_ROW)
                    best, pairs = first_lane(rows == smallest_of(rows)), pairs & ~copies
                pairs &= ~(1 << best)
                self.examine(search, query, node * LANES + best)


def _offer_first_duplicate(
    self: KnnVisitor, search: Search, scratch: Scratch, leaf: int, node: int, far: int, near: int
) -> tuple[int, int]:
    """A `settle_ties` that offers only the lowest row of a node whose rows are all identical."""
    if self.wants_copies() or search.ties.kinds[node] != IDENTICAL:
        return 0, 0
    target, lanes = signed(search.ties.firsts[node]), near
    while lanes:
        copies = lanes & copies_of(search.query_copies, leaf, first_lane(lanes))
        row = signed(search.queries.rows[leaf * LANES + first_lane(lanes)])
        distance = exact_distance(search.exact, row, signed(search.targets.rows[target]))
        lanes &= ~copies
        while copies:
            self.offer(search, leaf * LANES + first_lane(copies), target, distance)
            copies &= copies - 1
    return near, 0


def knn_visitor(cls: Class) -> Class:
    if hasattr(cls, "wants_copies"):  # The others need not compile this.
        cls.settle_ties = _offer_first_duplicate  # type: ignore[attr-defined]
    return with_methods_of(KnnVisitor, cls)
