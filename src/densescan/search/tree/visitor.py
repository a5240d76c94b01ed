"""The seam between a search and what it reports to.

Points go by position in the tree: lane l of leaf f is position `f * LANES + l`. `leaf` is the
query leaf, which one thread owns during a call, and `lanes` is a mask of its points.
"""

from typing import NamedTuple, Protocol

from densescan.metrics.exact import ExactDistances, exact_distance
from densescan.metrics.norms import Norm
from densescan.runtime.arrays import Int64s, Masks, Singles
from densescan.runtime.jit.compiler import Class, compiled_methods
from densescan.runtime.jit.lanes import LANES, Vector, load, store, where
from densescan.runtime.jit.machine import first_lane, signed
from densescan.search.tree.boxes import Tree
from densescan.search.tree.constraint_tests import ConstraintTest, NoConstraintTest
from densescan.search.tree.leaf_tests import LeafTest
from densescan.search.tree.ties import Corner, Ties, copies_of, corner_distance


class Search(NamedTuple):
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


class Scratch(NamedTuple):
    """One thread's working memory."""

    stack: Int64s  # [depth]: first child, children left, query lanes
    shifts: Singles  # [depth, axis, child]: the query leaf's origin, seen from each child's
    slack: Singles  # [depth, child]: the error that comes with those shifts
    moved: Singles  # [0, axis, lane]: the queries, seen from the current node's origin
    limits: Singles  # [inner limit, outer limit or slack; lane]
    totals: Singles  # [lane, target lane]: the leaf test's result, to compare with the limits
    masks: Masks  # [surely near or surely far, lane]
    corner: Corner


class Visitor(Protocol):
    """A NamedTuple with `@compiled_methods`."""

    def outer_radii(self, search: Search, leaf: int, node: int) -> Vector:
        """How far the queries now look in a node, in the trees' scale: a float or a vector."""

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        """The queries that still have a use for this node of the targets."""

    def next_child(self, children: int, own: int) -> int:
        """Which of a mask of nodes to visit first. The closer to number `own`, the nearer."""

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        """Every point of the node is near these queries. False asks for its leaves anyway."""

    def settle_ties(
        self, search: Search, scratch: Scratch, leaf: int, node: int, far: int, near: int
    ) -> tuple[int, int]:
        """For all that the filters know, the whole node may be `far` from, or `near`, some queries.

        Gives the queries that are done with the node, and those that all of it is near.
        """

    def take_leaf(self, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int) -> None:
        """The leaf test's results for these queries are in `scratch`."""


class RangeVisitor(Protocol):
    """One that only asks who is within eps. `@range_visitor` makes a `Visitor` of it."""

    def candidates(self, query: int, target_leaf: int) -> int:
        """A mask of the targets that matter enough to this query to settle an unsure pair."""

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        """Each lane of `near` is the mask of that query's neighbours; it is 0 outside `lanes`."""


def _fixed_radius(self: object, search: Search, leaf: int, node: int) -> Vector:
    return search.maybe


def _first_child(self: object, children: int, own: int) -> int:
    return first_lane(children)


def _settle_ties(
    self: object, search: Search, scratch: Scratch, leaf: int, node: int, far: int, near: int
) -> tuple[int, int]:
    lanes, queries = far | near, search.exact.queries
    while lanes:
        copies = copies_of(search.query_copies, leaf, first_lane(lanes))
        row = signed(search.queries.rows[leaf * LANES + first_lane(lanes)])
        lanes &= ~copies
        if copies & far:
            if corner_distance(scratch.corner, queries, row, search.ties, node, False) > search.eps:
                near &= ~copies
            else:
                far &= ~copies
        if copies & near and (
            corner_distance(scratch.corner, queries, row, search.ties, node, True) > search.eps
        ):
            near &= ~copies
    return far, near


def _settle_block(
    self: RangeVisitor, search: Search, scratch: Scratch, leaf: int, lanes: int, node: int
) -> None:
    """Decide the pairs that the leaf test left unsure, and hand the block over."""
    masks, members = scratch.masks, search.targets.members[node]
    near = where(lanes, load(masks, (0, 0)) & members, 0)
    unsure = lanes & ((load(masks, (1, 0)) | near) & members != members)
    if unsure:
        store(masks, (0, 0), near)
        copies = judged = judged_near = 0  # Identical queries come in a row, and share verdicts.
        while unsure:
            if not unsure & copies:
                copies = copies_of(search.query_copies, leaf, first_lane(unsure))
                judged = judged_near = 0
            lane = first_lane(unsure & copies)
            unsure ^= 1 << lane
            row = signed(search.queries.rows[leaf * LANES + lane])
            query, totals = leaf * LANES + lane, load(scratch.totals, (lane, 0))
            pairs = members & ~signed(masks[0, lane] | masks[1, lane])
            masks[0, lane] |= pairs & search.test.also_near(totals, query, node, search.sure)
            pairs &= self.candidates(query, node) & ~signed(masks[0, lane])
            while pairs & ~judged:
                target = first_lane(pairs & ~judged)
                target_row = signed(search.targets.rows[node * LANES + target])
                target_copies = copies_of(search.ties.copies, node, target)
                at_least, at_most = search.test.bracket(row, target_row)
                if at_least <= search.maybe and (
                    at_most < search.sure
                    or exact_distance(search.exact, row, target_row) <= search.eps
                ):
                    judged_near |= target_copies
                judged |= target_copies
            masks[0, lane] |= pairs & judged_near
        near = load(masks, (0, 0))
    lanes = near != 0
    if lanes:
        self.take_block(leaf, lanes, node, near)


def range_visitor(cls: Class) -> Class:
    methods = {
        "outer_radii": _fixed_radius,
        "next_child": _first_child,
        "settle_ties": _settle_ties,
        "take_leaf": _settle_block,
    }
    for name, method in methods.items():
        setattr(cls, name, method)
    return compiled_methods(cls)
