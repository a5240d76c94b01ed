"""What `algorithm="auto"` takes, from the shape of the data and a few of its rows."""

import math

import numpy as np

from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, sample_rows
from densescan.runtime.jit.lanes import LANES
from densescan.search.product.projection import BOX_AXES, product_error

_GRID_WIDTH, _TREE_WIDTH = 6, 32
_WIDEST_EASY_TREE = 256  # Past this, even a tree with nothing to search is the dearer to build.
_WORTH_PROBING = 1200  # Rows.
_PROBE_ROWS, _PROBE_CELLS, _FEWEST_PROBE_ROWS = 64, 2**22, 8
_FEW_SAMPLES = 64
_NEARLY_ALL = 0.8


@np.errstate(all="ignore")
def choose_algorithm(
    X: Array, metric: CompiledMetric, scales: Doubles, radius: float, uneven: bool, enough: float
) -> str:
    """`radius` is scaled. `uneven` data needs tight leaves. A query stops at `enough`."""
    width, is_slim = len(scales), len(scales) <= _WIDEST_EASY_TREE
    if width <= _GRID_WIDTH and not uneven:
        return "grid"
    if len(X) < (_WORTH_PROBING if is_slim else _WORTH_PROBING / 4) or not metric.embeds_euclidean:
        return "kd_tree"
    count = max(min(_PROBE_ROWS, math.isqrt(_PROBE_CELLS // width)), _FEWEST_PROBE_ROWS)
    rows = metric.embed(X.take(sample_rows(len(X), count), axis=0))
    ranked = np.sort(rows, axis=0)
    rows = (rows - ranked[count // 2]) * scales
    squares, a, b = np.vecdot(rows, rows), slice(0, None, 2), slice(1, None, 2)
    apart = squares[a, None] + squares[b] - 2 * np.vecdot(rows[a, None], rows[b])

    # Where nearly all pairs are near, a query ends in its own leaf, whatever the order.
    stops_early = enough <= _FEW_SAMPLES and not uneven
    if is_slim and stops_early and np.mean(apart <= radius * radius) >= _NEARLY_ALL:
        return "grid"
    # Where one axis alone leaves a query a few leaves, the cheapest order serves.
    step = (np.sort(np.diff(ranked, axis=0), axis=0)[count // 2] * scales).max()
    if is_slim and radius * len(X) < LANES * step * count:
        return "kd_tree" if uneven else "grid"
    if width <= _TREE_WIDTH:
        return "kd_tree"
    # Far from the middle the product cancels too much to tell near from far. That matters unless
    # rows lie much farther apart still.
    blur = 2 * np.sort(squares)[count // 2] * product_error(width, BOX_AXES)
    spacing = np.sort(apart.min(axis=1))[len(apart) // 2]
    return "brute" if blur < 0.2 * radius * radius or blur < spacing / 400 else "kd_tree"
