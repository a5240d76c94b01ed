"""The third pass: each border point joins the lowest-numbered cluster that reaches it."""

from typing import NamedTuple

import numpy as np

from densescan.algorithms.dbscan.count_neighbours import Cores
from densescan.algorithms.dbscan.labels import NO_CLUSTER, Representatives
from densescan.runtime.arrays import Int32s, Masks
from densescan.runtime.jit.lanes import ALL_LANES, LANES, Vector, lane_of, load, smallest_of, where
from densescan.runtime.jit.machine import first_lane
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import fold_up, reduce_by_node
from densescan.search.tree.visitor import Search, range_visitor
from densescan.search.tree.walk import walk


@range_visitor
class AttachVisitor(NamedTuple):
    """It takes no whole nodes, as `narrow` leads straight to the leaf with the lowest cluster."""

    seeking: Masks  # [leaf]: the points that are not core
    contacts: Masks  # As in `Cores`.
    best: Int32s  # [position]: the lowest cluster so far
    cores: Representatives

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        lanes &= self.seeking[leaf]
        if node * LANES < len(self.cores.clusters):
            lanes &= self.contacts[leaf, node % LANES]
        return lanes and lanes & (load(self.best, leaf * LANES) > self.cores.lowest[node])

    def candidates(self, query: int, target_leaf: int) -> int:
        return load(self.cores.clusters, target_leaf * LANES) < self.best[query]

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        clusters = load(self.cores.clusters, target_leaf * LANES)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            best = self.best[leaf * LANES + lane]
            cluster = smallest_of(where(lane_of(near, lane), clusters, best))
            self.best[leaf * LANES + lane] = cluster if cluster < best else best


def attach_borders(
    search: Search, cores: Cores, clusters: Representatives, best: Int32s, pool: ThreadPool
) -> None:
    """Lower `best`, for each point that is not core, to the lowest cluster within eps of it."""
    fold_up(search.targets, clusters.lowest, np.minimum)
    visitor = AttachVisitor(~cores.masks, cores.contacts, best, clusters)
    walk(search, visitor, pool, "Attaching borders")


def lowest_neighbours(search: Search, pool: ThreadPool, label: str) -> Int32s:
    """For each query position, the lowest target row within eps of it, or NO_CLUSTER."""
    queries, targets = search.queries, search.targets
    rows = Representatives(targets.rows, reduce_by_node(targets, targets.rows, np.minimum))
    contacts = np.full((queries.n_leaves, LANES), ALL_LANES, np.uint32)
    best = np.full(len(queries.rows), NO_CLUSTER, np.int32)
    walk(search, AttachVisitor(queries.members, contacts, best, rows), pool, label)
    return best
