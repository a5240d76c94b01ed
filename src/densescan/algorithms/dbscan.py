"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) by passes that store no neighbour lists."""

import functools

import numpy as np

from densescan.algorithms.attach import NO_NAME, attach_borders
from densescan.algorithms.count import find_cores
from densescan.algorithms.link import link_cores
from densescan.algorithms.naming import NOISE, name_components, scatter_names
from densescan.algorithms.one_pass import attach_kept, link_in_one_pass, suits_one_pass
from densescan.algorithms.weights import Parts
from densescan.runtime.arrays import Int32s, aligned
from densescan.runtime.threads import Team
from densescan.search.visitor import Search


def name_points(
    search: Search, n_rows: int, weights: Parts | None, min_samples: float, team: Team
) -> Int32s:
    """Each row's cluster and role, in the form that `number_clusters` takes."""
    tree = search.targets
    by_row, best = (aligned(tree.rows.shape, np.int32) for _ in range(2))
    team.fill((by_row, NO_NAME), (best, NO_NAME))
    if weights is None and suits_one_pass(search, min_samples):
        roots, kept = link_in_one_pass(search, n_rows, int(min_samples), team)
        named = name_components(tree, roots, by_row, team)
        attach_kept(kept, named.names, best)
    else:
        cores = find_cores(search, weights, min_samples, team)
        named = name_components(tree, link_cores(search, cores.masks, team), by_row, team)
        attach_borders(search, ~cores.masks, cores.contacts, named, best, team)
    by_row[n_rows:] = NOISE
    team.split(functools.partial(scatter_names, tree.rows, named.names, best, by_row), n_rows, 2)
    return by_row
