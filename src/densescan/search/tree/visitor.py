"""What a walk needs (`Search`), and what it reports to (`Visitor`).

Points go by position in the tree: lane l of leaf f is position `f * LANES + l`. `leaf` is the
query leaf, which one thread owns during a call, and `lanes` is a mask of its points.

A visitor is a NamedTuple, which cannot inherit. So a decorator, `@range_visitor` or
`@knn_visitor`, copies into it the methods that it does not define itself.
"""

from typing import NamedTuple

import numpy as np

from densescan.metrics.exact import ExactDistances, exact_distance
from densescan.metrics.norms import Norm
from densescan.runtime.arrays import Int32s, Int64s, Masks, Singles
from densescan.runtime.jit.compiler import Class, compiled_methods
from densescan.runtime.jit.lanes import ALL_LANES, LANES, Vector, load, store, where
from densescan.runtime.jit.machine import first_lane, signed
from densescan.search.tree.boxes import Tree
from densescan.search.tree.constraint_tests import ConstraintTest, NoConstraintTest
from densescan.search.tree.leaf_tests import FAR, NEAR, LeafTest
from densescan.search.tree.ties import Corner, Ties, copies_of, corner_distance

NEXT_LEAF, STOPPED = 0, 16  # Two counters that the threads share, on separate cache lines.
TILE_LEAVES = 16  # A batch of wide queries.


class Probes(NamedTuple):
    """Confines each query to some parts of the targets. All empty in an exact search."""

    part_starts: Int64s  # [part]: its first position, and then the end of the last
    homes: Int32s  # [query]: its nearest part
    wanted: Masks  # [part // 32, leaf, lane]: bit `part % 32` says whether the query searches it
    one_end_only: bool = False  # Of two rows that probe each other, only the later searches.


NO_PROBES = Probes(np.empty(0, np.int64), np.empty(0, np.int32), np.empty((0, 0, 0), np.uint32))


class Search(NamedTuple):
    """A tree of queries, a tree of targets, and the tests that tell which pairs are near."""

    queries: Tree
    targets: Tree
    norm: Norm
    test: LeafTest
    constraints: ConstraintTest | NoConstraintTest
    exact: ExactDistances
    ties: Ties  # Of the targets.
    query_copies: Masks  # As in `Ties`.
    eps: float
    # The metric's inner and outer radius in the trees' scale, widened by float32's relative error.
    sure: float
    maybe: float
    filters_decide: bool  # False where the tree holds only a projection of the points.
    batch_leaves: int
    tiled: bool  # Meet the targets 1,024 at a time, so that a batch finds them in the cache.
    meets_most: bool  # Whether a query is tested against most targets, as boxes prune too little.
    probes: Probes = NO_PROBES

    # For Python only.
    @property
    def width(self) -> int:
        return self.exact.targets.width

    @property
    def is_probing(self) -> bool:
        return len(self.probes.part_starts) > 0

    def each_pair_once(self) -> "Search":
        """For a visitor that needs a pair from one end only. Probes decide which end that is."""
        return self._replace(probes=self.probes._replace(one_end_only=self.is_probing))

    def exactly(self) -> "Search":
        return self._replace(probes=NO_PROBES, batch_leaves=min(self.batch_leaves, TILE_LEAVES))


class Scratch(NamedTuple):
    """One thread's working memory."""

    stack: Int64s  # [depth]: first child, children left, query lanes
    shifts: Singles  # [depth, axis, child]: the query leaf's origin, seen from each child's
    slack: Singles  # [depth, child]: the error that comes with those shifts
    moved: Singles  # [0, axis, lane]: the queries, seen from the current node's origin
    limits: Singles  # [INNER, OUTER or SLACK; lane]
    totals: Singles  # [lane, target lane]: the leaf test's result, to compare with the limits
    masks: Masks  # [NEAR or FAR, lane]: the targets that are surely so
    corner: Corner


class Visitor:
    """The methods that the walk calls, with their defaults."""

    def outer_radii(self, search: Search, leaf: int, node: int) -> Vector:
        """How far the queries now look in a node, in the trees' scale: a float or a vector."""
        return search.maybe

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        """The queries that still need this node of the targets."""
        return lanes

    def next_child(self, children: int, own: int) -> int:
        """Which of a mask of nodes to visit first. The closer to number `own`, the nearer."""
        return first_lane(children)

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        """Take a node whose points are all near these queries, or return False for its leaves."""
        return False

    def settle_ties(
        self, search: Search, scratch: Scratch, leaf: int, node: int, far: int, near: int
    ) -> tuple[int, int]:
        """Decide a whole node for queries that the filters leave unsure.

        All of it may be too far from the queries in `far`, or near those in `near`. Returns the
        queries that are done with the node, and those that all of it is near.
        """
        return 0, 0

    def take_leaf(self, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int) -> None:
        """Take the leaf test's results for these queries, which are in `scratch`."""

    def candidates(self, query: int, target_leaf: int) -> int:
        """For `take_leaf`: a mask of the targets that are worth an exact distance to this query."""
        return ALL_LANES


class RangeVisitor(Visitor):
    """A visitor that only asks who is within eps. It must define `take_block`."""

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        """Each lane of `near` is the mask of that query's neighbours; it is 0 outside `lanes`."""

    def settle_ties(
        self, search: Search, scratch: Scratch, leaf: int, node: int, far: int, near: int
    ) -> tuple[int, int]:
        lanes, queries, corner = far | near, search.exact.queries, scratch.corner
        while lanes:
            copies = copies_of(search.query_copies, leaf, first_lane(lanes))
            row = signed(search.queries.rows[leaf * LANES + first_lane(lanes)])
            lanes &= ~copies
            if copies & far:
                if corner_distance(corner, queries, row, search.ties, node, False) > search.eps:
                    near &= ~copies
                else:
                    far &= ~copies
            if copies & near and (
                corner_distance(corner, queries, row, search.ties, node, True) > search.eps
            ):
                near &= ~copies
        return far, near

    def take_leaf(self, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int) -> None:
        """Decide the pairs that the leaf test left unsure, and pass the block to `take_block`."""
        masks, members = scratch.masks, search.targets.members[node]
        near = where(lanes, load(masks, (NEAR, 0)) & members, 0)
        unsure = lanes & ((load(masks, (FAR, 0)) | near) & members != members)
        if unsure:
            store(masks, (NEAR, 0), near)
            copies = decided = found_near = 0  # Duplicate queries go together, and share results.
            while unsure:
                if not unsure & copies:
                    copies = copies_of(search.query_copies, leaf, first_lane(unsure))
                    decided = found_near = 0
                lane = first_lane(unsure & copies)
                unsure ^= 1 << lane
                row = signed(search.queries.rows[leaf * LANES + lane])
                query, totals = leaf * LANES + lane, load(scratch.totals, (lane, 0))
                pairs = members & ~signed(masks[NEAR, lane] | masks[FAR, lane])
                masks[NEAR, lane] |= pairs & search.test.also_near(totals, query, node, search.sure)
                pairs &= self.candidates(query, node) & ~signed(masks[NEAR, lane])
                while pairs & ~decided:
                    target = first_lane(pairs & ~decided)
                    target_row = signed(search.targets.rows[node * LANES + target])
                    target_copies = copies_of(search.ties.copies, node, target)
                    at_least, at_most = search.test.bracket(query, node * LANES + target)
                    if at_least <= search.maybe and (
                        at_most < search.sure
                        or exact_distance(search.exact, row, target_row) <= search.eps
                    ):
                        found_near |= target_copies
                    decided |= target_copies
                masks[NEAR, lane] |= pairs & found_near
            near = load(masks, (NEAR, 0))
        lanes = near != 0
        if lanes:
            self.take_block(leaf, lanes, node, near)


def with_methods_of(base: type[Visitor], cls: Class) -> Class:
    """Give `cls` the methods of `base` that it lacks, and let kernels call them all."""
    for name in dir(base):
        if not hasattr(cls, name) and not name.startswith("_"):
            setattr(cls, name, getattr(base, name))
    return compiled_methods(cls)


def range_visitor(cls: Class) -> Class:
    return with_methods_of(RangeVisitor, cls)
