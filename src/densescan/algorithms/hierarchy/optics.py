"""The OPTICS order (Ankerst, Breunig, Kriegel and Sander, 1999). A tie goes to the lowest row.

A processed point does not update its neighbours at once. It waits in the same queue as the
unprocessed points, keyed by the least reachability that it could still give one of them. When its
turn comes, it searches only as far as the nearest point whose reachability it lowers. So no radius
is needed, and most pairs are never measured.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s, Singles
from densescan.runtime.jit.borrowed import borrow
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import LANES, Vector, largest_of, load, smaller, where
from densescan.runtime.jit.machine import signed
from densescan.runtime.threads import ThreadPool
from densescan.search.knn.in_tree import SelfJoin
from densescan.search.knn.visitor import RadiusScaling, knn_visitor, radius_for
from densescan.search.tree.boxes import Tree
from densescan.search.tree.visitor import Scratch, Search
from densescan.search.tree.walk import count_steps, new_scratch, take_point_step

_WAITING, _GONE = -1, np.iinfo(np.int32).max
_PROCESSED = -1.0
_PAIRS_PER_CALL = 2**28


class Ordering(NamedTuple):
    order: Int64s
    reachability: Doubles
    predecessors: Int64s


class Tournament(NamedTuple):
    """The priority queue: a binary tree in which each entry is the lesser of the two below it.

    The leaves, one for each position, are the second half of each array.
    """

    keys: Doubles  # The reachability, or for a processed point the key of its next search.
    ranks: Int32s  # These break ties: the row, or for a processed point _WAITING or _GONE.
    points: Int32s


@inline
def _requeue(queue: Tournament, point: int, key: float, rank: int) -> None:
    at = len(queue.keys) // 2 + point
    keys, ranks, points = queue.keys, queue.ranks, queue.points
    while at >= 1 and (keys[at] != key or ranks[at] != rank or points[at] != point):
        keys[at], ranks[at], points[at] = key, rank, point
        rival = at ^ 1
        if keys[rival] < key or (keys[rival] == key and ranks[rival] < rank):
            key, rank, point = keys[rival], signed(ranks[rival]), signed(points[rival])
        at >>= 1


@knn_visitor
class OpticsVisitor(NamedTuple):
    """Lowers the reachability of the unprocessed points around one processed point."""

    radii: Singles
    nearest: Doubles  # [0]: the least distance above the core distance that lowered a reachability
    cores: Doubles
    reachability: Doubles
    predecessors: Int64s
    turns: Int64s  # [position]: when it was processed
    open_radii: Singles  # [position]: its reachability as a radius, until it is processed
    node_radii: Singles
    rows: Int64s  # [position]: the lowest row that it stands for
    queue: Tournament
    max_eps: float
    scaling: RadiusScaling

    def narrow(self, leaf: int, lanes: int, node: int) -> int:
        return lanes if self.node_radii[node] >= 0 else 0

    def node_radius(self, node: int) -> float:
        return self.node_radii[node]

    def pair_radii(self, query: int, target_leaf: int) -> Vector:
        return smaller(self.radii[query], load(self.open_radii, target_leaf * LANES))

    def candidates(self, query: int, target_leaf: int) -> int:
        first = target_leaf * LANES
        unprocessed = load(self.open_radii, first) >= 0
        return unprocessed & (load(self.reachability, first) >= self.cores[query])

    def offer(self, search: Search, query: int, target: int, distance: float) -> None:
        core, before = self.cores[query], self.reachability[target]
        reach = distance if distance > core else core
        if distance > self.max_eps or reach > before or reach == math.inf:
            return
        if reach < before:
            self.reachability[target], self.predecessors[target] = reach, query
            self.open_radii[target] = radius_for(self.scaling, reach)
            _requeue(self.queue, target, reach, self.rows[target])
            _refresh(self, search.targets, target)
            if core < distance < self.nearest[0]:
                self.nearest[0], self.radii[query] = distance, radius_for(self.scaling, distance)
        elif self.turns[query] < self.turns[self.predecessors[target]]:
            self.predecessors[target] = query


@inline
def _refresh(state: OpticsVisitor, tree: Tree, point: int) -> None:
    """Bring `node_radii` up to date, from the point's leaf to the root."""
    node = point // LANES
    largest = largest_of(load(state.open_radii, node * LANES))
    for level in range(len(tree.level_starts)):
        at = tree.level_starts[level] + node
        if state.node_radii[at] == largest:
            return
        state.node_radii[at] = largest
        if level + 1 < len(tree.level_starts):
            node //= LANES
            children = tree.members[tree.level_starts[level + 1] + node]
            largest = largest_of(where(children, load(state.node_radii, at & -LANES), _PROCESSED))


@kernel
def _advance(
    search: Search,
    state: OpticsVisitor,
    scratch: Scratch,
    steps: int,
    order: Int64s,
    done: Int64s,
    moves: int,
) -> None:
    """Take the queue's first entry `moves` times: process its point, or search from it."""
    search, state, scratch = borrow(search), borrow(state), borrow(scratch)
    queue = state.queue
    for _ in range(moves):
        point = signed(queue.points[1])
        if done[0] == len(order):
            return
        if queue.ranks[1] == _WAITING:
            state.nearest[0] = math.inf
            state.radii[point] = radius_for(state.scaling, state.max_eps)
            for step in range(steps):
                take_point_step(search, state, scratch, point, step)
            state.radii[point], key = 0, np.nextafter(state.nearest[0], math.inf)
        else:
            order[done[0]], state.turns[point] = point, done[0]
            done[0] += 1
            state.open_radii[point], key = _PROCESSED, state.cores[point]
            _refresh(state, search.targets, point)
        _requeue(queue, point, key, _WAITING if key < math.inf else _GONE)


def _tournament(rows: Int64s) -> Tournament:
    half = 1 << (len(rows) - 1).bit_length()
    ranks, points = np.full(2 * half, _GONE, np.int32), np.zeros(2 * half, np.int32)
    ranks[half : half + len(rows)], points[half:] = rows, np.arange(half)
    while half := half // 2:
        winners = np.arange(2 * half, 4 * half, 2)
        winners += ranks[winners + 1] < ranks[winners]
        ranks[half : 2 * half], points[half : 2 * half] = ranks[winners], points[winners]
    return Tournament(np.full(len(ranks), np.inf), ranks, points)


def order_points(join: SelfJoin, cores: Doubles, max_eps: float, pool: ThreadPool) -> Ordering:
    """The order of the join's positions. `cores` are core distances, infinite beyond `max_eps`."""
    size, tree = join.size, join.search.targets
    padded = len(tree.rows)
    open_radii: Array = np.where(np.arange(padded) < size, np.inf, _PROCESSED).astype(np.float32)
    state = OpticsVisitor(
        radii=np.zeros(padded, np.float32),
        nearest=np.zeros(1),
        cores=cores,
        reachability=np.full(padded, np.inf),
        predecessors=np.full(size, -1),
        turns=np.zeros(size, np.int64),
        open_radii=open_radii,
        node_radii=np.full(len(tree.members), np.inf, np.float32),
        rows=join.rows,
        queue=_tournament(join.rows),
        max_eps=max_eps,
        scaling=join.scaling,
    )
    order, done = np.empty(size, np.int64), np.zeros(1, np.int64)
    moves = max(_PAIRS_PER_CALL // size, 256)
    scratch, steps = new_scratch(join.search), count_steps(join.search)
    step = functools.partial(_advance, join.search, state, scratch, steps, order, done, moves)
    pool.repeat(step, "Ordering the points", lambda: done[0] / size)
    return Ordering(order, state.reachability[:size], state.predecessors)
