"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) as three passes that store no neighbour lists."""

import functools

import numpy as np

from densescan.algorithms.attach import NO_NAME, attach_borders
from densescan.algorithms.count import find_cores
from densescan.algorithms.link import link_cores
from densescan.algorithms.naming import NOISE, name_components, scatter_names
from densescan.runtime.arrays import Doubles, Int32s, aligned
from densescan.runtime.threads import Team
from densescan.search.walk import Search


def name_points(
    search: Search, n_rows: int, weights: Doubles | None, min_samples: float, team: Team
) -> Int32s:
    """Each row's cluster and role, in the form that `number_clusters` takes."""
    tree = search.targets
    cores = find_cores(search, weights, min_samples, team)
    best = aligned(tree.rows.shape, np.int32)
    named = name_components(tree, link_cores(search, cores.masks, team), best, team)
    team.split(lambda start, stop: best[start:stop].fill(NO_NAME), len(best), 0.3)
    attach_borders(search, ~cores.masks, cores.contacts, named, best, team)
    by_row = aligned(tree.rows.shape, np.int32)
    by_row[n_rows:] = NOISE
    team.split(functools.partial(scatter_names, tree.rows, named.names, best, by_row), n_rows, 2)
    return by_row
