"""The third pass: each border point takes the lowest name that reaches it."""

from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Int32s, Masks
from densescan.runtime.jit.lanes import LANES, Vector, lane_of, load, smallest_of, where
from densescan.runtime.jit.machine import first_lane
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.boxes import fold_up
from densescan.search.tree.visitor import Search, range_visitor
from densescan.search.tree.walk import walk

# A cluster's name is its smallest core row, so names sort as the final labels do.
NO_NAME = np.iinfo(np.int32).max


class Named(NamedTuple):
    """The targets' clusters."""

    names: Int32s  # [position]; NO_NAME unless core
    lowest: Int32s  # [node], given for the leaves


@range_visitor
class AttachVisitor(NamedTuple):
    seeking: Masks
    contacts: Masks
    best: Int32s
    targets: Named

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        lanes &= self.seeking[leaf]
        if node * LANES < len(self.targets.names):
            lanes &= self.contacts[leaf, node % LANES]
        return lanes and lanes & (load(self.best, leaf * LANES) > self.targets.lowest[node])

    def take_node(self, leaf: int, lanes: int, node: int) -> bool:
        return False  # `narrow` leads straight to the leaf with the lowest name.

    def candidates(self, query: int, target_leaf: int) -> int:
        return load(self.targets.names, target_leaf * LANES) < self.best[query]

    def take_block(self, leaf: int, lanes: int, target_leaf: int, near: Vector) -> None:
        names = load(self.targets.names, target_leaf * LANES)
        while lanes:
            lane = first_lane(lanes)
            lanes &= lanes - 1
            best = self.best[leaf * LANES + lane]
            name = smallest_of(where(lane_of(near, lane), names, best))
            self.best[leaf * LANES + lane] = name if name < best else best


def attach_borders(
    search: Search, seeking: Masks, contacts: Masks, targets: Named, best: Int32s, pool: ThreadPool
) -> None:
    """Lower `best` for the queries in `seeking`. `contacts` is as in `Cores`, or all ones."""
    fold_up(search.targets, targets.lowest, np.minimum)
    walk(search, AttachVisitor(seeking, contacts, best, targets), pool, "Attaching borders")
