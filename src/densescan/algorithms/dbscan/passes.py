"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) by passes that store no neighbour lists."""

import functools

import numpy as np

from densescan.algorithms.dbscan.attach_borders import NO_NAME, attach_borders
from densescan.algorithms.dbscan.count_neighbours import find_cores
from densescan.algorithms.dbscan.labels import NOISE, Assignment, name_components, scatter_names
from densescan.algorithms.dbscan.link_cores import link_cores
from densescan.algorithms.dbscan.one_pass import attach_kept, link_in_one_pass, suits_one_pass
from densescan.algorithms.weights import Parts
from densescan.runtime.arrays import aligned
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.visitor import Search


def run_passes(
    search: Search, n_rows: int, weights: Parts | None, min_samples: float, pool: ThreadPool
) -> Assignment:
    tree = search.targets
    by_row, best = (aligned(tree.rows.shape, np.int32) for _ in range(2))
    pool.fill((by_row, NO_NAME), (best, NO_NAME))
    if weights is None and suits_one_pass(search, min_samples):
        roots, kept = link_in_one_pass(search, n_rows, int(min_samples), pool)
        named = name_components(tree, roots, by_row, pool)
        attach_kept(kept, named.names, best)
    else:
        cores = find_cores(search, weights, min_samples, pool)
        named = name_components(tree, link_cores(search, cores.masks, pool), by_row, pool)
        attach_borders(search, ~cores.masks, cores.contacts, named, best, pool)
    by_row[n_rows:] = NOISE
    pool.split(functools.partial(scatter_names, tree.rows, named.names, best, by_row), n_rows, 2)
    return Assignment(by_row, n_rows)
