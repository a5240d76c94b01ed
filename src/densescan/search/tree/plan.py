"""Plans a search in the box tree, builds trees for it, and pairs them up as a `Search`."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.metrics.base import CompiledMetric, outer_radius
from densescan.metrics.exact import exact_distances
from densescan.metrics.formulas import Rows, as_rows
from densescan.runtime.arrays import Array, Doubles, frozen, sample_rows
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.ivf.parts import Parts, partition, suits_partition
from densescan.search.product.encoding import encode_rows
from densescan.search.product.factors import Factors, ProductTest, factors
from densescan.search.product.projection import (
    BOX_AXES,
    Projection,
    choose_projection,
    projection_error,
)
from densescan.search.tree.boxes import SINGLE_ROUNDOFF, Tree, build_tree
from densescan.search.tree.choice import choose_algorithm
from densescan.search.tree.constraint_tests import (
    ConstraintBoxes,
    ConstraintTest,
    NoConstraintTest,
    constraint_boxes,
)
from densescan.search.tree.grid_order import grid_order
from densescan.search.tree.kd_order import kd_order, tile_order
from densescan.search.tree.leaf_tests import DirectTest, LeafTest
from densescan.search.tree.order_space import order_space
from densescan.search.tree.ties import NO_TIES, Ties, find_ties
from densescan.search.tree.visitor import TILE_LEAVES, Search

_ORDERS = {"grid": grid_order, "kd_tree": kd_order, "r_tree": tile_order, "brute": kd_order}
_WORTH_ORDERING = 4 * LANES
_WALK_ROWS = 8192  # Long enough that threads seldom write to the same cache line.


class IndexedRows(NamedTuple):
    """Rows in a tree, with what the leaf test, the constraints and ties need of them."""

    tree: Tree
    rows: Rows
    factors: Factors | None
    constraints: ConstraintBoxes | None
    ties: Ties = NO_TIES
    parts: Parts | None = None


@dataclass(frozen=True)
class Plan:
    """What queries and targets must share to be searched against each other."""

    algorithm: str
    metric: CompiledMetric
    width: int  # Of X, before embedding.
    unit: float  # The embedded length that trees scale to 1.
    scales: Doubles
    constraint_limits: Array
    projection: Projection | None
    batch_size: int | None
    eps: float  # The distance at which indexes expect ties.

    @property
    def relative_error(self) -> float:
        """Of a length that a filter computes.

        A sum rounds once for each axis, and beside a product only the boxes' axes are summed. The
        differences (see `SLACK_PER_UNIT`) and the limits account for the rest.
        """
        terms = BOX_AXES if self.projection else len(self.scales)
        return (1.1 * terms + 16) * SINGLE_ROUNDOFF + self.metric.norm.error

    def radii(self, eps: float) -> tuple[float, float]:
        """Scaled lengths, as a filter computes them, that are surely and maybe within eps."""
        metric, error = self.metric, self.relative_error
        return (
            metric.inner_radius(eps, self.width) / self.unit * (1 - error),
            outer_radius(metric.reach(self.width), eps) / self.unit * (1 + error),
        )

    def _index_product(
        self, X: Array, constraints: Constraints, pool: ThreadPool, in_parts: bool
    ) -> tuple[Tree, Factors, Parts | None]:
        """The tree is built on the leading principal axes."""
        assert self.projection
        encoded, axes = encode_rows(X, self.metric, self.projection, pool)
        if in_parts and suits_partition(len(X), len(self.scales)):
            parts, keys = partition(encoded, axes, pool)
        else:
            parts, keys = None, kd_order(order_space(axes, None, 1.0, constraints), 1.0, pool)
        axes = axes[:, :1].copy() if parts and not self.projection.boxes_prune else axes
        error = projection_error(len(self.scales), axes.shape[1])
        tree = build_tree(frozen(axes), keys, np.full(axes.shape[1], 1 / (1 + error)), pool)
        # Both rows of a pair are projected, and the other row is longer than this one by at most
        # their distance. Shrinking the axes above has allowed for the error on that extra length.
        tree.slack[:] += 2 * np.sqrt(encoded.squares[tree.rows]) * error
        return tree, factors(encoded, tree.rows, pool), parts

    def index(
        self, X: Array, constraints: Constraints, pool: ThreadPool, in_parts: bool = False
    ) -> IndexedRows:
        """Order the rows and build their tree. `in_parts` orders wide rows by k-means."""
        product = parts = None
        if self.projection:
            tree, product, parts = self._index_product(X, constraints, pool, in_parts)
        else:
            points = self.metric.embed_all(X, pool)
            if len(X) <= _WORTH_ORDERING:
                keys = np.arange(len(X), dtype=np.uint64)
            else:
                coordinates = order_space(points, self.metric.axis_scales, self.unit, constraints)
                keys = _ORDERS[self.algorithm](coordinates, self.unit, pool)
            tree = build_tree(points, keys, self.scales, pool)
        boxes = constraint_boxes(tree, constraints) if len(constraints.limits) else None
        ties = find_ties(X, tree, self.metric, self.eps, self.projection is None, pool)
        return IndexedRows(tree, as_rows(X), product, boxes, ties, parts)

    def search(self, queries: IndexedRows, targets: IndexedRows, eps: float) -> Search:
        """Set two indexes of this plan against each other. They may be the same one."""
        metric, tiled, (sure, maybe) = self.metric, self.algorithm == "brute", self.radii(eps)
        batch_rows = self.batch_size or (TILE_LEAVES * LANES if tiled else _WALK_ROWS)
        test: LeafTest = DirectTest(targets.tree.offsets, metric.norm)
        if queries.factors and targets.factors:
            test = ProductTest(queries.factors, targets.factors)
        allowed: ConstraintTest | NoConstraintTest = NoConstraintTest()
        if queries.constraints and targets.constraints:
            limits = self.constraint_limits
            allowed = ConstraintTest(queries.constraints, targets.constraints, limits)
        return Search(
            queries=queries.tree,
            targets=targets.tree,
            norm=metric.norm,
            test=test,
            constraints=allowed,
            exact=exact_distances(metric.formula, queries.rows, targets.rows),
            ties=targets.ties,
            query_copies=queries.ties.copies,
            eps=eps,
            sure=sure,
            maybe=maybe,
            filters_decide=self.projection is None,
            batch_leaves=max(min(batch_rows, queries.tree.n_leaves) // LANES, 1),
            tiled=tiled,
            meets_most=bool(self.projection and not self.projection.boxes_prune),
        )


@np.errstate(all="ignore")
def _typical_spread(X: Array, metric: CompiledMetric, scales: Doubles) -> float:
    sample = np.sort(metric.embed(X.take(sample_rows(len(X), 16), axis=0)), axis=0)
    return float(((sample[len(sample) * 3 // 4] - sample[len(sample) // 4]) * scales).max())


def plan_search(
    X: Array,
    constraints: Constraints,
    metric: CompiledMetric,
    eps: float,
    asked: str,
    batch_size: int | None,
    k: int = 0,
    enough: float = math.inf,
) -> Plan:
    """Choose the tree's order, scale and leaf test for searches of X at about `eps`.

    `asked` is the user's `algorithm`. `k` is for k-nearest-neighbour searches, which need the
    tight leaves that medians give. `enough` is the number of neighbours at which a query may stop.
    """
    width = metric.embedded_width(X.shape[1])
    radius = outer_radius(metric.reach(X.shape[1]), eps)
    scales = np.ones(width) if metric.axis_scales is None else metric.axis_scales
    # With a tiny eps as the unit, the squares of ordinary distances would overflow float32.
    unit = min(max(radius, 1e-9 * _typical_spread(X, metric, scales)), 1e200)
    scales = scales / unit
    algorithm, projection = "kd_tree" if asked == "ball_tree" else asked, None
    if asked == "ivf":
        algorithm = "brute" if suits_partition(len(X), width) else "auto"
    if algorithm == "auto":
        tight = k > 0 or len(constraints.limits) > 0
        algorithm = choose_algorithm(X, metric, scales, radius / unit, tight, enough)
    if algorithm == "brute" and metric.embeds_euclidean:
        projection = choose_projection(X, metric, scales, min(radius / unit, 1), k)
    return Plan(
        algorithm, metric, X.shape[1], unit, scales, constraints.limits, projection, batch_size, eps
    )
