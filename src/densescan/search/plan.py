"""Picks a search for the data and builds it."""

import math

from densescan.metrics.catalogue import Metric
from densescan.metrics.formulas import as_rows
from densescan.runtime.arrays import Array
from densescan.runtime.lanes import LANES
from densescan.runtime.threads import Team
from densescan.search.grid_order import grid_order
from densescan.search.kd_order import kd_order, tile_order
from densescan.search.leaf_tests import DirectTest, LeafTest, ProductTest
from densescan.search.matrix import build_matrix
from densescan.search.projection import choose_projection, product_error
from densescan.search.tree import SINGLE_ROUNDOFF, build_tree
from densescan.search.walk import Judge, Search

_ORDERS = {"grid": grid_order, "kd_tree": kd_order, "r_tree": tile_order}
_GRID_WIDTH = 3
_TREE_WIDTH = 20
_WORTH_PROJECTING = 1e8  # Pairs times columns.
_TILE_ROWS = 512
_WALK_ROWS = 8192  # Long enough that threads seldom write to the same cache line.


def _pick_by_shape(n_rows: int, width: int) -> str:
    if width <= _GRID_WIDTH:
        return "grid"
    if width <= _TREE_WIDTH or n_rows**2 * width < _WORTH_PROJECTING:
        return "kd_tree"
    return "brute"


def plan_search(
    X: Array, metric: Metric, eps: float, algorithm: str, batch_size: int | None, team: Team
) -> tuple[Search, str]:
    """A search of X against itself, and the name of the algorithm that it runs."""
    width = metric.embedded_width(X.shape[1])
    sure, maybe = metric.radii(eps, X.shape[1])
    scale = 2.0 ** -math.frexp(maybe)[1]
    chosen = {"auto": _pick_by_shape(len(X), width), "ball_tree": "kd_tree"}.get(
        algorithm, algorithm
    )
    test: LeafTest
    if chosen == "brute":
        projection = choose_projection(X, metric, scale, maybe * scale)
        # Far from the centre the product cancels too much to tell near from far.
        blur = 2 * projection.typical_square * product_error(width, projection.rank)
        if algorithm == "auto" and blur > 0.2 * (maybe * scale) ** 2:
            chosen = "kd_tree"
        else:
            tree, factors = build_matrix(X, metric, projection, team)
            test = ProductTest(factors, factors)
    if chosen != "brute":
        points = metric.embed_all(X, team)
        tree = build_tree(points, _ORDERS[chosen](points, maybe, team), scale, team)
        test = DirectTest(tree.offsets)

    # Summing the squares rounds `width` times, which moves their root by half as much; the
    # differences (see `SLACK_PER_UNIT`) and the thresholds account for the rest.
    relative = (width + 16) * SINGLE_ROUNDOFF
    rows = as_rows(X)
    batch_rows = _TILE_ROWS if chosen == "brute" else _WALK_ROWS
    search = Search(
        queries=tree,
        targets=tree,
        test=test,
        judge=Judge(metric.formula, eps, rows, rows),
        sure=sure * scale * (1 - relative),
        maybe=maybe * scale * (1 + relative),
        filters_decide=chosen != "brute",
        batch_leaves=max(min(batch_size or batch_rows, len(X) // 32) // LANES, 1),
        tiled=chosen == "brute",
    )
    return search, chosen
