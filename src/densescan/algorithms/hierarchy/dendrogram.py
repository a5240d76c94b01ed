"""The single-linkage dendrogram of a spanning tree, kept as an order of the rows, and its cuts."""

import functools
from typing import NamedTuple

import numpy as np

from densescan.algorithms.dbscan.labels import NO_CLUSTER, Assignment, assign_rows
from densescan.algorithms.hierarchy.boruvka import SpanningTree
from densescan.algorithms.union_find import find
from densescan.runtime.arrays import Doubles, Int32s, Int64s
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.jit.lanes import whole_vectors
from densescan.runtime.jit.machine import prefetch
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.lists import NearestLists


class Dendrogram(NamedTuple):
    """Rows in an order in which every component, at every distance, is one unbroken run."""

    rows: Int32s
    gaps: Doubles  # [place]: the distance at which it joins the place before; infinite at 0
    cores: Doubles  # [place]: the core distance

    def places(self) -> Int64s:
        """Each row's place in the order."""
        places = np.empty(len(self.rows), np.int64)
        places[self.rows] = np.arange(len(self.rows))
        return places


@kernel
def _chain(
    tree: SpanningTree, ranked: Int64s, sets: Int32s, rows: Int32s, gaps: Doubles, joins: Doubles
) -> None:
    """Kruskal's method: each edge, lightest first, joins two runs. A run starts at its root."""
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


def build_dendrogram(tree: SpanningTree, cores: Doubles) -> Dendrogram:
    """Order the tree's points. `cores` are their core distances."""
    size = len(cores)
    rows = np.empty(size, np.int32)
    gaps = np.empty(size)
    sets = np.tile(np.arange(size, dtype=np.int32), (3, 1))
    _chain(tree, np.argsort(tree.weights), sets, rows, gaps, np.full(size, np.inf))
    return Dendrogram(rows, gaps, cores[rows])


@kernel
def _find_representatives(
    dendrogram: Dendrogram, eps: float, least_size: int, clusters: Int32s
) -> None:
    start, lowest = 0, NO_CLUSTER
    for place in range(len(clusters)):
        lowest = dendrogram.rows[place] if dendrogram.rows[place] < lowest else lowest
        if place + 1 == len(clusters) or dendrogram.gaps[place + 1] > eps:
            is_cluster = dendrogram.cores[place] <= eps and place + 1 - start >= least_size
            for member in range(start, place + 1):
                clusters[member] = lowest if is_cluster else NO_CLUSTER
            start, lowest = place + 1, NO_CLUSTER


class Borders(NamedTuple):
    """What finds border points. All neighbours of one are among its nearest `min_samples`."""

    lists: NearestLists  # Each place's nearest neighbours, as places.
    reached: Doubles  # [place]: the least eps at which a core point reaches it


@kernel
def _attach(
    borders: Borders, eps: float, clusters: Int32s, best: Int32s, start: int, stop: int
) -> None:
    lists, reached = borders
    for place in range(start, stop):
        lowest = NO_CLUSTER
        if reached[place] <= eps and clusters[place] == NO_CLUSTER:
            for rank in range(lists.targets.shape[1]):
                cluster = clusters[lists.targets[place, rank]]
                is_lower = cluster < lowest and lists.distances[place, rank] <= eps
                lowest = cluster if is_lower else lowest
        best[place] = lowest


def cut(
    dendrogram: Dendrogram, eps: float, borders: Borders | None, least_size: int, pool: ThreadPool
) -> Assignment:
    """DBSCAN's clusters at eps. Without `borders`, only core points belong to them."""
    size = len(dendrogram.rows)
    clusters, best = np.empty(size, np.int32), np.full(size, NO_CLUSTER, np.int32)
    _find_representatives(dendrogram, eps, least_size, clusters)
    if borders:
        pool.split(functools.partial(_attach, borders, eps, clusters, best), size, 3)
    by_row = np.empty(whole_vectors(size), np.int32)
    return assign_rows(dendrogram.rows, clusters, best, by_row, pool)
