"""Average linkage of groups of unit vectors, along given edges."""

import numpy as np
from scipy.sparse import csc_array

from densescan.runtime.arrays import Array, Int64s

_BLOCK = 2048


def sums_by_group(vectors: Array, groups: Int64s) -> Array:
    places = np.arange(len(groups) + 1)
    return csc_array((np.ones(len(groups), vectors.dtype), groups, places)) @ vectors


def _dots(sums: Array, a: Int64s, b: Int64s) -> Array:
    blocks = (slice(at, at + _BLOCK) for at in range(0, len(a) + 1, _BLOCK))
    return np.concatenate([np.vecdot(sums[a[block]], sums[b[block]]) for block in blocks])


def link_groups(sums: Array, sizes: Int64s, a: Int64s, b: Int64s, limit: float) -> Int64s:
    """Merge groups joined by an edge (a, b) while their mean cosine distance is within the limit.

    That mean follows from the groups' sums and sizes, which are overwritten. Each round merges the
    pairs that are each other's best.
    """
    owners, changed = np.arange(len(sizes)), np.ones(len(sizes), bool)
    similar = np.zeros(len(a))
    while True:
        codes, kept = np.unique(np.minimum(a, b) * len(sizes) + np.maximum(a, b), return_index=True)
        apart = a[kept] != b[kept]
        (a, b), similar = np.divmod(codes[apart], len(sizes)), similar[kept[apart]]
        stale = changed[a] | changed[b]
        similar[stale] = _dots(sums, a[stale], b[stale]) / (sizes[a[stale]] * sizes[b[stale]])
        ranked = np.flatnonzero(similar >= 1 - limit)
        if len(ranked) == 0:
            return owners
        ranked = ranked[np.argsort(-similar[ranked], kind="stable")]
        ranks, best = np.arange(len(ranked)), np.full(len(sizes), len(ranked))
        for ends in (a, b):
            np.minimum.at(best, ends[ranked], ranks)
        mutual = ranked[(best[a[ranked]] == ranks) & (best[b[ranked]] == ranks)]
        keepers, merged = a[mutual], b[mutual]
        sums[keepers] += sums[merged]
        sizes[keepers] += sizes[merged]
        moves, changed = np.arange(len(sizes)), np.zeros(len(sizes), bool)
        moves[merged], changed[keepers] = keepers, True
        a, b, owners = moves[a], moves[b], moves[owners]
