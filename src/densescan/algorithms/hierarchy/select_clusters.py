"""Selects HDBSCAN's clusters from the condensed tree: by excess of mass, or its leaves."""

import numpy as np

from densescan.algorithms.hierarchy.condense import CondensedTree
from densescan.runtime.arrays import Array, Doubles, Int64s
from densescan.runtime.jit.compiler import kernel

_TIE = 1 + 1e-12  # Sums of the same stabilities in another order are within this.


@kernel
def _excess_of_mass(tree: CondensedTree, most: int, below: Doubles, chosen: Array) -> None:
    """Deselect each cluster that is less stable than its selected descendants are together."""
    for cluster in range(len(chosen)):
        stability = tree.masses[cluster] - tree.sizes[cluster] / tree.births[cluster]
        if below[cluster] > stability * _TIE or tree.sizes[cluster] > most:
            chosen[cluster], stability = False, below[cluster]
        if tree.parents[cluster] >= 0:
            below[tree.parents[cluster]] += stability


@kernel
def _topmost(parents: Int64s, chosen: Array, owners: Int64s) -> None:
    """For each cluster, write the highest chosen cluster among itself and its ancestors, or -1."""
    for cluster in range(len(parents) - 1, -1, -1):
        above = owners[parents[cluster]] if parents[cluster] >= 0 else -1
        owners[cluster] = cluster if above < 0 and chosen[cluster] else above


@kernel
def _epsilon_ancestors(
    tree: CondensedTree, epsilon: float, ceiling: int, ancestors: Int64s
) -> None:
    """For each cluster, its nearest ancestor born above epsilon, but not past the ceiling."""
    for cluster in range(len(ancestors) - 2, -1, -1):
        parent = tree.parents[cluster]
        if parent >= ceiling:
            ancestors[cluster] = cluster
        else:
            ancestors[cluster] = parent if tree.births[parent] > epsilon else ancestors[parent]


def select_clusters(
    tree: CondensedTree, method: str, epsilon: float, most: int | None, allow_root: bool
) -> Int64s:
    """For each cluster of the tree, the selected cluster that holds it, or -1.

    The arguments are HDBSCAN's `cluster_selection_method`, `cluster_selection_epsilon`,
    `max_cluster_size` and `allow_single_cluster`.
    """
    count = len(tree.parents)
    chosen, owners = np.ones(count, bool), np.empty(count, np.int64)
    if method == "eom":
        _excess_of_mass(tree, most or len(tree.homes), np.zeros(count), chosen)
    else:
        chosen[tree.parents[:-1]] = False
    chosen[-1] &= allow_root
    _topmost(tree.parents, chosen, owners)
    if epsilon:
        ancestors, chosen = np.arange(count), owners == np.arange(count)
        _epsilon_ancestors(tree, epsilon, count if allow_root else count - 1, ancestors)
        chosen[ancestors[chosen & (tree.births < epsilon)]] = True
        _topmost(tree.parents, chosen, owners)
    return owners


def level_limits(tree: CondensedTree, epsilon: float) -> Doubles:
    """By cluster: the highest level at which a point is still inside it."""
    limits = np.nextafter(tree.births, 0)
    limits[-1] = epsilon or tree.deaths[-1]
    return limits
