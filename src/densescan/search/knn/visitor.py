"""Visitors that want exact distances, and look less far as they find nearer targets."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from densescan.metrics.base import Reach, outer_radius
from densescan.metrics.exact import exact_distance
from densescan.metrics.norms import outer_limit
from densescan.runtime.arrays import Singles
from densescan.runtime.jit.compiler import Class, compiled_methods, inline
from densescan.runtime.jit.lanes import LANES, Vector, load, smaller, smallest_of, spread, where
from densescan.runtime.jit.machine import first_lane, last_lane, signed
from densescan.search.tree.ties import HEAP, copies_of
from densescan.search.tree.visitor import Scratch, Search

_NO_ROW = np.iinfo(np.int32).max


class Ruler(NamedTuple):
    """From the metric's distances to outer radii in the trees' scale."""

    reach: Reach
    scale: float


@inline
def radius_for(ruler: Ruler, distance: float) -> float:
    return outer_radius(ruler.reach, distance) * ruler.scale


class KnnVisitor(Protocol):
    """`@knn_visitor` makes a `Visitor` of one that has these and `narrow`."""

    radii: Singles  # [query]: how far it looks

    def candidates(self, query: int, target_leaf: int) -> int:
        """A mask of the targets that could matter to this query."""

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        """May lower the query's radius."""

    def node_radius(self, node: int) -> float:
        """Optional: no query from farther than this matters to the node."""

    def target_radii(self, target_leaf: int) -> Vector:
        """Optional: the same for each point of a leaf."""

    def wants_copies(self) -> bool:
        """Optional: False if, of identical targets, only the one with the lowest row matters."""


def _outer_radii(self: KnnVisitor, search: Search, leaf: int, node: int) -> Vector:
    return smaller(load(self.radii, leaf * LANES), self.node_radius(node))


def _take_leaf(
    self: KnnVisitor, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int
) -> None:
    members = search.targets.members[node]
    lanes &= load(scratch.masks, (1, 0)) & members != members
    while lanes:
        lane = first_lane(lanes)
        lanes &= lanes - 1
        query, slack = leaf * LANES + lane, scratch.limits[2, lane]
        row, totals = signed(search.queries.rows[query]), load(scratch.totals, (lane, 0))
        pairs = members & self.candidates(query, node) & ~signed(scratch.masks[1, lane])
        while True:
            radii = smaller(spread(self.radii[query]), self.target_radii(node))
            pairs &= ~(totals > outer_limit(search.norm, radii + slack))
            if not pairs:
                break
            # The most promising first, which usually rules out most of the rest.
            best = first_lane(pairs & ~(totals > smallest_of(where(pairs, totals, np.inf))))
            if len(search.ties.copies) and not self.wants_copies():
                copies = pairs & copies_of(search.ties.copies, node, best)
                rows = where(copies, load(search.targets.rows, node * LANES), _NO_ROW)
                best, pairs = first_lane(rows == smallest_of(rows)), pairs & ~copies
            pairs &= ~(1 << best)
            target_row = signed(search.targets.rows[node * LANES + best])
            if search.test.bracket(row, target_row)[0] <= self.radii[query]:
                distance = exact_distance(search.exact, row, target_row)
                self.offer(search, query, node * LANES + best, distance)


def _offer_heap(
    self: KnnVisitor,
    search: Search,
    scratch: Scratch,
    leaf: int,
    node: int,
    far: int,
    near: int,
) -> tuple[int, int]:
    if self.wants_copies() or search.ties.kinds[node] != HEAP:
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


def _settle_ties(
    self: object, search: Search, scratch: Scratch, leaf: int, node: int, far: int, near: int
) -> tuple[int, int]:
    return 0, 0


def _next_child(self: object, children: int, own: int) -> int:
    later, earlier = children >> own, children & (1 << own) - 1
    after = first_lane(later) if later else 2 * LANES
    before = own - last_lane(earlier) if earlier else 2 * LANES
    return own + after if after <= before else own - before


def _take_node(self: object, leaf: int, lanes: int, node: int) -> bool:
    return False


def _node_radius(self: object, node: int) -> float:
    return math.inf


def _target_radii(self: object, target_leaf: int) -> Vector:
    return math.inf


def _wants_copies(self: object) -> bool:
    return True


def knn_visitor(cls: Class) -> Class:
    if hasattr(cls, "wants_copies"):
        cls.settle_ties = _offer_heap  # type: ignore[attr-defined]
    defaults: tuple[Any, ...] = _outer_radii, _next_child, _settle_ties, _take_leaf, _take_node
    for method in (*defaults, _node_radius, _target_radii, _wants_copies):
        if not hasattr(cls, method.__name__[1:]):
            setattr(cls, method.__name__[1:], method)
    return compiled_methods(cls)
