"""A spanning tree laid out in a line, and cuts of it."""

import functools
from typing import NamedTuple

import numpy as np

from densescan.algorithms.dbscan.attach_borders import NO_NAME
from densescan.algorithms.dbscan.labels import NOISE, Assignment, scatter_names
from densescan.algorithms.hierarchy.boruvka import Spanning
from densescan.algorithms.union_find import find
from densescan.runtime.arrays import Doubles, Int32s, Int64s
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.jit.machine import prefetch
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.lists import NearestLists


class Dendrogram(NamedTuple):
    """Rows in an order in which every component, at every distance, is one unbroken run."""

    rows: Int32s
    gaps: Doubles  # [place]: the distance at which it joins the place before; at first infinite
    cores: Doubles  # [place]

    def places(self) -> Int64s:
        """Each row's place in the order."""
        places = np.empty(len(self.rows), np.int64)
        places[self.rows] = np.arange(len(self.rows))
        return places


@kernel
def _chain(
    tree: Spanning, ranked: Int64s, sets: Int32s, rows: Int32s, gaps: Doubles, joins: Doubles
) -> None:
    """Each edge, lightest first, strings two runs together. A run starts at its root."""
    parents, tails, following = sets[0], sets[1], sets[2]
    for rank in range(len(ranked)):
        edge = ranked[rank]
        if rank + 16 < len(ranked):
            prefetch(tree.ends, (ranked[rank + 16], 0))
            prefetch(parents, tree.ends[ranked[rank + 8], 0])
        a, b = find(parents, tree.ends[edge, 0]), find(parents, tree.ends[edge, 1])
        a, b = (a, b) if a < b else (b, a)
        following[tails[a]], joins[b] = b, tree.weights[edge]
        tails[a], parents[b] = tails[b], a
    point = 0
    for place in range(len(rows)):
        rows[place], gaps[place] = point, joins[point]
        point = following[point]


def build_dendrogram(tree: Spanning, cores: Doubles) -> Dendrogram:
    size = len(cores)
    rows = np.empty(size, np.int32)
    gaps = np.empty(size)
    sets = np.tile(np.arange(size, dtype=np.int32), (3, 1))
    _chain(tree, np.argsort(tree.weights), sets, rows, gaps, np.full(size, np.inf))
    return Dendrogram(rows, gaps, cores[rows])


@kernel
def _name_runs(dendrogram: Dendrogram, eps: float, least_size: int, names: Int32s) -> None:
    start, lowest = 0, NO_NAME
    for place in range(len(names)):
        lowest = dendrogram.rows[place] if dendrogram.rows[place] < lowest else lowest
        if place + 1 == len(names) or dendrogram.gaps[place + 1] > eps:
            is_cluster = dendrogram.cores[place] <= eps and place + 1 - start >= least_size
            for member in range(start, place + 1):
                names[member] = lowest if is_cluster else NO_NAME
            start, lowest = place + 1, NO_NAME


@kernel
def _attach(
    lists: NearestLists,
    reached: Doubles,
    eps: float,
    names: Int32s,
    best: Int32s,
    start: int,
    stop: int,
) -> None:
    for place in range(start, stop):
        lowest = NO_NAME
        if reached[place] <= eps and names[place] == NO_NAME:
            for rank in range(lists.targets.shape[1]):
                name = names[lists.targets[place, rank]]
                lowest = name if name < lowest and lists.distances[place, rank] <= eps else lowest
        best[place] = lowest


class Borders(NamedTuple):
    """A point that is not core has all its neighbours among its nearest `min_samples`."""

    lists: NearestLists  # By place, and of places.
    reached: Doubles  # [place]: the least eps at which a core point reaches it


def cut(
    dendrogram: Dendrogram, eps: float, borders: Borders | None, least_size: int, pool: ThreadPool
) -> Assignment:
    """The clusters at eps."""
    size = len(dendrogram.rows)
    names, best = np.empty(size, np.int32), np.full(size, NO_NAME, np.int32)
    _name_runs(dendrogram, eps, least_size, names)
    if borders:
        pool.split(functools.partial(_attach, *borders, eps, names, best), size, 3)
    by_row = np.empty(-(-size // LANES) * LANES, np.int32)
    by_row[size:] = NOISE
    pool.split(functools.partial(scatter_names, dendrogram.rows, names, best, by_row), size, 2)
    return Assignment(by_row, size)
