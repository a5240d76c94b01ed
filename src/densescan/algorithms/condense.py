"""HDBSCAN's tree of clusters (Campello, Moulavi and Sander, 2013), and the choice among them.

Edges of equal weight leave together, so a cluster may split many ways and row order never matters.
"""

from typing import Any, NamedTuple

import numpy as np

from densescan.algorithms.dendrogram import Dendrogram
from densescan.runtime.arrays import Array, Doubles, Int64s
from densescan.runtime.compiler import inline, kernel

_TIE = 1 + 1e-12  # Sums of the same stabilities in another order are within this.


class Condensed(NamedTuple):
    """Clusters come after their children, and the root last. Levels are distances."""

    parents: Int64s  # -1 for the root
    sizes: Int64s  # At birth.
    births: Doubles  # Where it parts from its siblings; infinite for the root.
    deaths: Doubles  # Where it splits or dissolves.
    masses: Doubles  # The sum over its points of 1 / the level at which they leave it.
    homes: Int64s  # [place]: the last cluster that holds the point
    exits: Doubles  # [place]: where it leaves that


@inline
def _close(
    tree: Condensed, runs: Int64s, first: int, last: int, end: int, level: float, count: int
) -> int:
    """Join runs `first` to `last` into one that is large enough. Returns the clusters so far."""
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
def _condense(gaps: Doubles, least_size: int, runs: Int64s, tree: Condensed) -> int:
    """One pass with a stack of runs, each a start and a cluster or -1, whose gaps never rise."""
    size, top, count = len(gaps), -1, 0
    for end in range(1, size + 1):
        top += 1
        runs[top, 0], runs[top, 1] = end - 1, -1
        while top > 0 and (end == size or gaps[runs[top, 0]] < gaps[end]):
            level, first = gaps[runs[top, 0]], top - 1
            while first > 0 and gaps[runs[first, 0]] == level:
                first -= 1
            if end - runs[first, 0] >= least_size:
                count = _close(tree, runs, first, top, end, level, count)
            top = first
    return count


def condense(line: Dendrogram, least_size: int) -> Condensed:
    size = len(line.rows)
    least_size = max(min(least_size, size), 2)
    most = 2 * (size // least_size) + 1
    by_cluster: dict[str, Any] = {
        "parents": np.full(most, -1),
        "sizes": np.zeros(most, np.int64),
        "births": np.full(most, np.inf),
        "deaths": np.zeros(most),
        "masses": np.zeros(most),
    }
    tree = Condensed(**by_cluster, homes=np.zeros(size, np.int64), exits=np.zeros(size))
    count = _condense(line.gaps, least_size, np.empty((size, 2), np.int64), tree)
    return tree._replace(**{name: values[:count] for name, values in by_cluster.items()})


@kernel
def _excess_of_mass(tree: Condensed, most: int, below: Doubles, chosen: Array) -> None:
    """Unchoose each cluster whose descendants are more stable together than it is."""
    for cluster in range(len(chosen)):
        stability = tree.masses[cluster] - tree.sizes[cluster] / tree.births[cluster]
        if below[cluster] > stability * _TIE or tree.sizes[cluster] > most:
            chosen[cluster], stability = False, below[cluster]
        if tree.parents[cluster] >= 0:
            below[tree.parents[cluster]] += stability


@kernel
def _topmost(parents: Int64s, chosen: Array, owners: Int64s) -> None:
    for cluster in range(len(parents) - 1, -1, -1):
        above = owners[parents[cluster]] if parents[cluster] >= 0 else -1
        owners[cluster] = cluster if above < 0 and chosen[cluster] else above


@kernel
def _climb(tree: Condensed, epsilon: float, ceiling: int, landings: Int64s) -> None:
    """For each cluster, its nearest ancestor born above epsilon, but not past the ceiling."""
    for cluster in range(len(landings) - 2, -1, -1):
        parent = tree.parents[cluster]
        if parent >= ceiling:
            landings[cluster] = cluster
        else:
            landings[cluster] = parent if tree.births[parent] > epsilon else landings[parent]


@kernel
def _least_below(parents: Int64s, values: Doubles) -> None:
    for cluster in range(len(parents) - 1):
        if values[cluster] < values[parents[cluster]]:
            values[parents[cluster]] = values[cluster]


def choose(
    tree: Condensed, method: str, epsilon: float, most: int | None, allow_root: bool
) -> Int64s:
    """For each cluster, the chosen one that holds it, or -1."""
    count = len(tree.parents)
    chosen, owners = np.ones(count, bool), np.empty(count, np.int64)
    if method == "eom":
        _excess_of_mass(tree, most or len(tree.homes), np.zeros(count), chosen)
    else:
        chosen[tree.parents[:-1]] = False
    chosen[-1] &= allow_root
    _topmost(tree.parents, chosen, owners)
    if epsilon:
        landings, chosen = np.arange(count), owners == np.arange(count)
        _climb(tree, epsilon, count - 1 + allow_root, landings)
        chosen[landings[chosen & (tree.births < epsilon)]] = True
        _topmost(tree.parents, chosen, owners)
    return owners


def _closeness(nearest: Doubles, exits: Doubles) -> Doubles:
    return np.divide(nearest, exits, out=np.ones_like(exits), where=exits > nearest)


def strengths(tree: Condensed, clusters: Int64s) -> Doubles:
    """By place: how nearly a point lasts as long as its chosen cluster."""
    return np.where(clusters >= 0, _closeness(tree.deaths[clusters], tree.exits), 0.0)


def outlier_scores(tree: Condensed) -> Doubles:
    """GLOSH (Campello, Moulavi, Zimek and Sander, 2015), by place."""
    # Against the endless density of repeated rows, all the rest would tie as the worst outliers.
    # So they count as denser than the rows beside them, and at least as dense as is typical.
    apart = (tree.exits > 0) & (tree.exits < np.inf)
    typical = np.median(tree.exits[apart]) if apart.any() and not tree.deaths.all() else 1.0
    beside = np.full(len(tree.deaths), np.inf)
    np.minimum.at(beside, tree.homes[apart], tree.exits[apart])
    repeated = np.minimum(beside / 2, tree.births).clip(max=typical)
    densest = np.where(tree.deaths > 0, tree.deaths, repeated)
    _least_below(tree.parents, densest)
    return 1 - _closeness(densest[tree.homes], tree.exits)


def level_limits(tree: Condensed, epsilon: float) -> Doubles:
    """By cluster: the highest level at which a point is still inside it."""
    limits = np.nextafter(tree.births, 0)
    limits[-1] = epsilon or tree.deaths[-1]
    return limits
