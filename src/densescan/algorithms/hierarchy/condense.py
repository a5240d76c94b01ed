"""HDBSCAN's condensed tree (Campello, Moulavi and Sander, 2013), and its scores.

Edges of equal weight leave together, so a cluster may split many ways and row order never matters.
"""

from typing import Any, NamedTuple

import numpy as np

from densescan.algorithms.hierarchy.dendrogram import Dendrogram
from densescan.runtime.arrays import Doubles, Int64s
from densescan.runtime.jit.compiler import inline, kernel


class CondensedTree(NamedTuple):
    """Clusters come after their children, and the root last. Levels are distances."""

    parents: Int64s  # -1 for the root
    sizes: Int64s  # At birth.
    births: Doubles  # The level at which it parts from its siblings; infinite for the root.
    deaths: Doubles  # The level at which it splits or dissolves.
    masses: Doubles  # The sum over its points of λ, which is 1 / the level at which they leave it.
    homes: Int64s  # [place]: the last cluster that holds the point
    exits: Doubles  # [place]: the level at which the point leaves that cluster


@inline
def _merge_runs(
    tree: CondensedTree, runs: Int64s, first: int, last: int, end: int, level: float, count: int
) -> int:
    """Merge runs `first` to `last`, which together are large enough to be a cluster.

    If exactly one of them is a cluster, it grows. Otherwise a new one starts. Returns the number
    of clusters so far.
    """
    n_clusters, cluster = 0, count
    for run in range(first, last + 1):
        if runs[run, 1] >= 0:
            n_clusters, cluster = n_clusters + 1, runs[run, 1]
    if n_clusters != 1:
        cluster, tree.deaths[count] = count, level
        count += 1
    tree.masses[cluster] += (end - runs[first, 0] - tree.sizes[cluster]) / level
    tree.sizes[cluster] = end - runs[first, 0]
    for run in range(first, last + 1):
        if runs[run, 1] < 0:
            for place in range(runs[run, 0], runs[run + 1, 0] if run < last else end):
                tree.homes[place], tree.exits[place] = cluster, level
        elif runs[run, 1] != cluster:
            tree.parents[runs[run, 1]], tree.births[runs[run, 1]] = cluster, level
    runs[first, 1] = cluster
    return count


@kernel
def _condense(gaps: Doubles, least_size: int, runs: Int64s, tree: CondensedTree) -> int:
    """Go through the dendrogram once, and return the number of clusters.

    `runs` is a stack of the stretches that are not merged yet. Each has its first place and its
    cluster, or -1 if it is too small. The gaps between them never rise towards the top.
    """
    size, top, count = len(gaps), -1, 0
    for end in range(1, size + 1):
        top += 1
        runs[top, 0], runs[top, 1] = end - 1, -1
        while top > 0 and (end == size or gaps[runs[top, 0]] < gaps[end]):
            level, first = gaps[runs[top, 0]], top - 1
            while first > 0 and gaps[runs[first, 0]] == level:
                first -= 1
            if end - runs[first, 0] >= least_size:
                count = _merge_runs(tree, runs, first, top, end, level, count)
            top = first
    return count


def condense(dendrogram: Dendrogram, least_size: int) -> CondensedTree:
    """Keep only the splits of the dendrogram whose sides have `least_size` points or more."""
    size = len(dendrogram.rows)
    least_size = max(min(least_size, size), 2)
    most = 2 * (size // least_size) + 1
    by_cluster: dict[str, Any] = {
        "parents": np.full(most, -1),
        "sizes": np.zeros(most, np.int64),
        "births": np.full(most, np.inf),
        "deaths": np.zeros(most),
        "masses": np.zeros(most),
    }
    tree = CondensedTree(**by_cluster, homes=np.zeros(size, np.int64), exits=np.zeros(size))
    count = _condense(dendrogram.gaps, least_size, np.empty((size, 2), np.int64), tree)
    return tree._replace(**{name: values[:count] for name, values in by_cluster.items()})


@kernel
def _least_below(parents: Int64s, values: Doubles) -> None:
    for cluster in range(len(parents) - 1):
        if values[cluster] < values[parents[cluster]]:
            values[parents[cluster]] = values[cluster]


def _closeness(nearest: Doubles, exits: Doubles) -> Doubles:
    return np.divide(nearest, exits, out=np.ones_like(exits), where=exits > nearest)


def strengths(tree: CondensedTree, clusters: Int64s) -> Doubles:
    """By place: the probability of membership, or how long a point stays in its chosen cluster."""
    return np.where(clusters >= 0, _closeness(tree.deaths[clusters], tree.exits), 0.0)


def outlier_scores(tree: CondensedTree) -> Doubles:
    """GLOSH (Campello, Moulavi, Zimek and Sander, 2015), by place."""
    # Duplicates are infinitely dense, so all rows beside them would tie as the worst outliers.
    # Instead they count as denser than the rows around them, and at least as dense as is typical.
    apart = (tree.exits > 0) & (tree.exits < np.inf)
    typical = np.median(tree.exits[apart]) if apart.any() and not tree.deaths.all() else 1.0
    beside = np.full(len(tree.deaths), np.inf)
    np.minimum.at(beside, tree.homes[apart], tree.exits[apart])
    repeated = np.minimum(beside / 2, tree.births).clip(max=typical)
    densest = np.where(tree.deaths > 0, tree.deaths, repeated)
    _least_below(tree.parents, densest)
    return 1 - _closeness(densest[tree.homes], tree.exits)
