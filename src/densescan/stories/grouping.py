"""Groups articles: DBSCAN finds tight seeds, and average linkage gathers them."""

from collections.abc import Iterator

import numpy as np

from densescan.engine.dbscan.fit import fit_dbscan
from densescan.engine.knn import knn
from densescan.engine.parameters import DbscanParameters
from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.runtime.arrays import Array, Int64s
from densescan.stories.linkage import link_groups, sums_by_group
from densescan.stories.scale import Scale

_NEIGHBOURS = 11


def _periods(times: Array, within: float) -> Iterator[Int64s]:
    """Overlapping sets of articles, such that any two close in time share one."""
    order = np.argsort(times, kind="stable")
    times, start = times[order], 0
    while start < len(order):
        middle = int(times.searchsorted(times[start] + within, "right"))
        yield order[start : times.searchsorted(times[middle - 1] + within, "right")]
        start = middle


def _nearest_pairs(centres: Array, seeds: Int64s) -> Int64s:
    nearest = knn(centres[seeds], min(_NEIGHBOURS, len(seeds)), "cosine")[0]
    return np.array([seeds.repeat(nearest.shape[1]), seeds[nearest.ravel()]])


def _pairs_in_time(centres: Array, seeds: Int64s, times: Array, within: float) -> Int64s:
    a, b = np.hstack(
        [_nearest_pairs(centres, np.unique(seeds[rows])) for rows in _periods(times, within)]
    )
    first, last = np.full(len(centres), times.max()), np.full(len(centres), times.min())
    np.minimum.at(first, seeds, times)
    np.maximum.at(last, seeds, times)
    # A seed has no gap longer than `within`, so its ends decide.
    allowed = np.maximum(first[a], first[b]) - np.minimum(last[a], last[b]) <= within
    return np.array([a[allowed], b[allowed]])


def group_articles(
    vectors: Array, originals: Int64s, scale: Scale, constraints: Constraints = NO_CONSTRAINTS
) -> Int64s:
    """Copies take their original's vector, so they reach nothing that it does not."""
    timed = len(constraints.limits) > 0
    times, within = (constraints.values[0], constraints.limits[0]) if timed else (None, None)
    points, places = (vectors[originals], slice(None)) if timed else (vectors, originals)
    given = DbscanParameters(scale.close, min_samples=1, metric="cosine", time_eps=within)
    seeds = fit_dbscan(points, given, times=times).labels
    if scale.threshold is None:
        return seeds[places]
    owners = originals if timed else np.arange(len(vectors))
    once = np.unique(seeds * len(vectors) + owners, return_index=True)[1]
    sums, sizes = sums_by_group(points[once], seeds[once]), np.bincount(seeds[once])
    if times is None or within is None:
        a, b = _nearest_pairs(sums, np.arange(len(sums)))
    else:
        a, b = _pairs_in_time(sums, seeds, times, within)
    return link_groups(sums, sizes, a, b, scale.threshold)[seeds][places]
