"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) by passes that store no neighbour lists."""

import numpy as np

from densescan.algorithms.dbscan import labels
from densescan.algorithms.dbscan.attach_borders import attach_borders
from densescan.algorithms.dbscan.count_neighbours import find_cores
from densescan.algorithms.dbscan.labels import NO_CLUSTER, Assignment
from densescan.algorithms.dbscan.link_cores import link_cores
from densescan.algorithms.dbscan.one_pass import attach_kept, link_in_one_pass, suits_one_pass
from densescan.algorithms.weights import Slices
from densescan.runtime.arrays import aligned
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.visitor import Search


def run_passes(
    search: Search, n_rows: int, weights: Slices | None, min_samples: float, pool: ThreadPool
) -> Assignment:
    """Find the core points, link them into clusters, and attach the border points.

    `search` sets the rows against themselves, at eps.
    """
    tree = search.targets
    by_row, borders = (aligned(tree.rows.shape, np.int32) for _ in range(2))
    pool.fill((by_row, NO_CLUSTER), (borders, NO_CLUSTER))
    if suits_one_pass(search, weights, min_samples):
        roots, kept = link_in_one_pass(search, n_rows, int(min_samples), pool)
        found = labels.find_representatives(tree, roots, by_row, pool)
        attach_kept(kept, found.clusters, borders)
    else:
        cores = find_cores(search, weights, min_samples, pool)
        roots = link_cores(search, cores.masks, pool)
        found = labels.find_representatives(tree, roots, by_row, pool)
        attach_borders(search, cores, found, borders, pool)
    return labels.assign_rows(tree.rows[:n_rows], found.clusters, borders, by_row, pool)
