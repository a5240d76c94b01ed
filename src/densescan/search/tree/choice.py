"""Chooses how the tree is built under `algorithm="auto"`, from the data's shape and a sample."""

import math

import numpy as np

from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, sample_rows
from densescan.runtime.jit.lanes import LANES
from densescan.search.product.projection import BOX_AXES, product_error

_GRID_WIDTH, _TREE_WIDTH = 6, 32
_WIDEST_EASY_TREE = 256  # Wider trees take longer to build than a product takes to run.
_WORTH_PROBING = 1200  # Rows.
_PROBE_ROWS, _PROBE_CELLS, _FEWEST_PROBE_ROWS = 64, 2**22, 8
_FEW_SAMPLES = 64
_NEARLY_ALL = 0.8


@np.errstate(all="ignore")
def choose_algorithm(
    X: Array, metric: CompiledMetric, scales: Doubles, radius: float, tight: bool, enough: float
) -> str:
    """Returns "grid", "kd_tree" or "brute".

    `radius` is in the trees' scale. `tight` says that the search needs tight leaves, which the
    grid does not give. A query may stop once it has `enough` neighbours.
    """
    width, is_slim = len(scales), len(scales) <= _WIDEST_EASY_TREE
    if width <= _GRID_WIDTH and not tight:
        return "grid"
    if len(X) < (_WORTH_PROBING if is_slim else _WORTH_PROBING / 4) or not metric.embeds_euclidean:
        return "kd_tree"
    count = max(min(_PROBE_ROWS, math.isqrt(_PROBE_CELLS // width)), _FEWEST_PROBE_ROWS)
    rows = metric.embed(X.take(sample_rows(len(X), count), axis=0))
    ranked = np.sort(rows, axis=0)
    rows = (rows - ranked[count // 2]) * scales
    squares, a, b = np.vecdot(rows, rows), slice(0, None, 2), slice(1, None, 2)
    squared_distances = squares[a, None] + squares[b] - 2 * np.vecdot(rows[a, None], rows[b])

    # Where nearly all pairs are near, a query ends in its own leaf, whatever the order.
    stops_early = enough <= _FEW_SAMPLES and not tight
    if is_slim and stops_early and np.mean(squared_distances <= radius * radius) >= _NEARLY_ALL:
        return "grid"
    # Where one axis alone confines a query to a few leaves, the cheapest order is good enough.
    step = (np.sort(np.diff(ranked, axis=0), axis=0)[count // 2] * scales).max()
    if is_slim and radius * len(X) < LANES * step * count:
        return "kd_tree" if tight else "grid"
    if width <= _TREE_WIDTH:
        return "kd_tree"
    # Far from the middle, cancellation in the product blurs near and far. That is harmless if the
    # blur is small beside the radius, or beside the distances between rows.
    blur = 2 * np.sort(squares)[count // 2] * product_error(width, BOX_AXES)
    spacing = np.sort(squared_distances.min(axis=1))[len(squared_distances) // 2]
    return "brute" if blur < 0.2 * radius * radius or blur < spacing / 400 else "kd_tree"
