"""Brings core points and their components up to date after a few insertions and removals.

Points go by slot. Nothing here changes which cluster a slot is recorded in, so giving up
halfway costs only the time, and the caller can refit instead.
"""

from typing import Any, NamedTuple

from densescan.algorithms.union_find import find, unite
from densescan.metrics.exact import exact_distance
from densescan.runtime.arrays import Array, Doubles, Int32s, Int64s
from densescan.runtime.jit.borrowed import borrow
from densescan.runtime.jit.compiler import inline, kernel, subroutine
from densescan.runtime.jit.machine import shared_read, signed
from densescan.search.tree.pairs import overflowed
from densescan.search.tree.walk import take_point_step

GONE, LIVE, LEAVING = range(3)  # The values of `Points.presence`.
# The entries of `Work.counts`.
QUERIES_LEFT, TOUCHED, GAINED, LOST, MOVED, NODES, FAILED, ROUND, STOPPED = range(9)
# The columns of `Work.spans`, `Work.marks` and `Work.searches`.
_LISTED_IN, _START, _STOP = range(3)
_TOUCHED_IN, _VISITED_IN, _SEARCH, _NEXT = range(4)
_PARENT, _HEAD, _TAIL, _SIZE = range(4)
_TESTS_PER_SEED = 16


class Points(NamedTuple):
    """The store's columns that an update uses. Each goes by slot."""

    presence: Array
    core: Array
    weights: Doubles
    support: Doubles  # The neighbours' weight, or for a core point a lower bound on it...
    drift: Doubles  # ...give or take this.
    clusters: Int32s  # A node of `Work.parents`; -1 unless it was core before this update.
    positions: Int32s  # In its index; -1 for a zero row, which is nobody's neighbour.


class Work(NamedTuple):
    """An update's bookkeeping. A call is one update, and a round is one `_separate`."""

    counts: Int64s
    spans: Array  # [slot]: the call that listed its neighbours, and where the list starts and stops
    marks: Array  # [slot]: the last call to touch it, and the round and the search that visited it
    pieces: Int32s  # [slot]: the node that this update gave it, or -1
    touched: Int64s  # The slots whose support has changed...
    gained: Int64s  # ...that have become core...
    lost: Int64s  # ...that are no longer core...
    moved: Int64s  # ...and that have split off from their cluster.
    parents: Int32s  # Disjoint sets of the clusters, and of the nodes that this update adds.
    searches: Array  # [search]: a breadth-first search, with its queue linked through `marks`
    visited: Int64s
    call: int
    first_recent: int
    min_samples: float


class Indexes(NamedTuple):
    """A search from each of the old and the recent points to each, and a visitor per target."""

    old_old: Any
    old_recent: Any
    recent_old: Any
    recent_recent: Any
    in_old: Any
    in_recent: Any
    scratch: Any
    old_steps: int
    recent_steps: int
    exact: Any  # By slot.


@subroutine
def _list_neighbours(indexes: Indexes, points: Points, work: Work, slot: int) -> None:
    """Search both indexes for the slot's neighbours, and append them to the list of pairs."""
    used, position, recent = indexes.in_old.used, points.positions[slot], slot >= work.first_recent
    start = used[0]
    work.counts[QUERIES_LEFT] -= 1
    if shared_read(work.counts, STOPPED):  # Another thread sets this on Ctrl-C.
        work.counts[QUERIES_LEFT] = -1
    n_indexes = 2 if position >= 0 and work.counts[QUERIES_LEFT] >= 0 else 0
    for to_recent in range(n_indexes):  # A loop, so that the walk is compiled in only once.
        if to_recent:
            search = indexes.recent_recent if recent else indexes.old_recent
        else:
            search = indexes.recent_old if recent else indexes.old_old
        visitor = indexes.in_recent if to_recent else indexes.in_old
        for step in range(indexes.recent_steps if to_recent else indexes.old_steps):
            take_point_step(search, visitor, indexes.scratch, position, step)
    if work.counts[QUERIES_LEFT] < 0 or overflowed(indexes.in_old):
        work.counts[FAILED] = 1
    work.spans[slot, _LISTED_IN], work.spans[slot, _START] = work.call, start
    work.spans[slot, _STOP] = start if work.counts[FAILED] else used[0]


@inline
def _neighbours(indexes: Indexes, points: Points, work: Work, slot: int) -> range:
    """Where the slot's neighbours are in the list of pairs. They include itself and gone points."""
    if work.spans[slot, _LISTED_IN] != work.call:
        _list_neighbours(indexes, points, work, slot)
    return range(work.spans[slot, _START], work.spans[slot, _STOP])


@inline
def _append(work: Work, items: Int64s, counter: int, item: int) -> None:
    if work.counts[counter] == len(items):
        work.counts[FAILED] = 1
    else:
        items[work.counts[counter]] = item
        work.counts[counter] += 1


@inline
def _new_node(work: Work) -> int:
    if work.counts[NODES] + 1 == len(work.parents):
        work.counts[FAILED] = 1
    else:
        work.counts[NODES] += 1
    return work.counts[NODES] - 1


@inline
def _two_sum(a: float, b: float) -> tuple[float, float]:
    """The rounded sum, and exactly what rounding lost (Knuth)."""
    total = a + b
    return total, (a - (total - (total - a))) + (b - (total - a))


@inline
def _recount(indexes: Indexes, points: Points, work: Work, slot: int) -> float:
    """Sum the weights of the slot's live neighbours again, and return the correctly rounded sum."""
    total, lost = points.weights[slot], 0.0
    for pair in _neighbours(indexes, points, work, slot):
        other = indexes.in_old.pairs[1, pair]
        if points.presence[other] == LIVE and other != slot:
            total, error = _two_sum(total, points.weights[other])
            lost, inexact = _two_sum(lost, error)
            work.counts[FAILED] |= inexact != 0
    points.support[slot], points.drift[slot] = total + lost, abs(lost)
    return total + lost


@inline
def _shift_support(indexes: Indexes, points: Points, work: Work, slot: int, sign: float) -> None:
    """Add the slot's weight to its neighbours' support, or with `sign` -1 take it away."""
    for pair in _neighbours(indexes, points, work, slot):
        other = indexes.in_old.pairs[1, pair]
        if points.presence[other] == LIVE:
            total, error = _two_sum(points.support[other], sign * points.weights[slot])
            points.support[other] = total
            points.drift[other] += abs(error) * 2
            if work.marks[other, _TOUCHED_IN] != work.call:
                work.marks[other, _TOUCHED_IN] = work.call
                _append(work, work.touched, TOUCHED, other)


@inline
def _update_core_status(indexes: Indexes, points: Points, work: Work, slot: int) -> None:
    """Record the slot as gained or lost if its support has crossed `min_samples`."""
    core, margin = points.core[slot], points.support[slot] - work.min_samples
    doubtful = margin < points.drift[slot] if core else margin >= -2 * points.drift[slot]
    if doubtful and (_recount(indexes, points, work, slot) >= work.min_samples) != core:
        if core:
            _append(work, work.lost, LOST, slot)
        else:
            points.core[slot], work.pieces[slot] = True, _new_node(work)
            _append(work, work.gained, GAINED, slot)


@inline
def _root(work: Work, search: int) -> int:
    while work.searches[search, _PARENT] != search:
        work.searches[search, _PARENT] = work.searches[work.searches[search, _PARENT], _PARENT]
        search = work.searches[search, _PARENT]
    return search


@inline
def _enqueue(work: Work, search: int, first: int, last: int, size: int) -> None:
    if first >= 0:
        if work.searches[search, _HEAD] < 0:
            work.searches[search, _HEAD] = first
        else:
            work.marks[work.searches[search, _TAIL], _NEXT] = first
        work.searches[search, _TAIL] = last
    work.searches[search, _SIZE] += size


@inline
def _visit(work: Work, search: int, slot: int, n_visited: int) -> int:
    work.marks[slot, _VISITED_IN] = work.counts[ROUND]
    work.marks[slot, _SEARCH], work.marks[slot, _NEXT] = search, -1
    work.visited[n_visited] = slot
    _enqueue(work, search, slot, slot, 1)
    return n_visited + 1


@subroutine
def _stay_joined(indexes: Indexes, points: Points, work: Work, lost: int) -> bool:
    """Whether a lost core's core neighbours reach each other directly, which takes no query."""
    seeds, n_seeds = work.visited, 0
    for pair in _neighbours(indexes, points, work, lost):
        if points.core[indexes.in_old.pairs[1, pair]]:
            seeds[n_seeds], n_seeds = indexes.in_old.pairs[1, pair], n_seeds + 1
    done, reached, tests_left = 0, 1, _TESTS_PER_SEED * n_seeds
    while done < reached < n_seeds and tests_left > 0:
        # The last one reached lies at the frontier, so it reaches the most that is new.
        seeds[done], seeds[reached - 1] = seeds[reached - 1], seeds[done]
        tests_left -= n_seeds - reached
        for at in range(reached, n_seeds):
            if exact_distance(indexes.exact, seeds[done], seeds[at]) <= indexes.old_old.eps:
                seeds[at], seeds[reached] = seeds[reached], seeds[at]
                reached += 1
        done += 1
    return reached >= n_seeds


@subroutine
def _separate(indexes: Indexes, points: Points, work: Work, lost: int) -> None:
    """Search from each core neighbour of a lost core, in turn, until at most one search goes on.

    Searches that meet become one. One that runs out has found a piece, so the cost is that of the
    smaller pieces, however large the rest.
    """
    work.counts[ROUND] += 1
    searches, n_searches = work.searches, 0
    for pair in _neighbours(indexes, points, work, lost):
        seed = indexes.in_old.pairs[1, pair]
        if points.core[seed]:
            searches[n_searches, _PARENT] = n_searches
            searches[n_searches, _HEAD], searches[n_searches, _SIZE] = -1, 0
            n_searches = _visit(work, n_searches, seed, n_searches)
    n_visited, going, largest_piece, search = n_searches, n_searches, 0, 0
    while going and not work.counts[FAILED]:
        search = search + 1 if search + 1 < n_searches else 0
        slot = searches[search, _HEAD]
        if searches[search, _PARENT] != search or slot < 0:
            continue
        if going == 1 and searches[search, _SIZE] > largest_piece:
            break
        searches[search, _HEAD] = work.marks[slot, _NEXT]
        for pair in _neighbours(indexes, points, work, slot):
            other = indexes.in_old.pairs[1, pair]
            if not points.core[other]:
                continue
            if work.marks[other, _VISITED_IN] != work.counts[ROUND]:
                n_visited = _visit(work, search, other, n_visited)
            elif _root(work, work.marks[other, _SEARCH]) != search:
                met = _root(work, work.marks[other, _SEARCH])
                head, tail = searches[met, _HEAD], searches[met, _TAIL]
                _enqueue(work, search, head, tail, searches[met, _SIZE])
                searches[met, _PARENT], going = search, going - 1
        if searches[search, _HEAD] < 0 and (going > 1 or largest_piece):
            size = searches[search, _SIZE]
            largest_piece = size if size > largest_piece else largest_piece
            searches[search, _SIZE] = ~_new_node(work)  # Negative marks a finished piece.
        going -= searches[search, _HEAD] < 0
    for slot in work.visited[: n_visited if largest_piece else 0]:
        piece = ~searches[_root(work, work.marks[slot, _SEARCH]), _SIZE]
        if piece >= 0:
            if work.pieces[slot] < 0:
                _append(work, work.moved, MOVED, slot)
            work.pieces[slot] = piece


@inline
def _node_of(points: Points, work: Work, slot: int) -> int:
    return signed(work.pieces[slot] if work.pieces[slot] >= 0 else points.clusters[slot])


@kernel
def update(indexes: Indexes, points: Points, work: Work, arriving: Int64s, leaving: Int64s) -> None:
    """Apply one batch (Ester, Kriegel, Sander, Wimmer and Xu, 1998), or set `counts[FAILED]`.

    New cores join first, so that no cluster is searched for a split that they would mend.
    """
    indexes, points, work = borrow(indexes), borrow(points), borrow(work)
    for slot in leaving:
        _shift_support(indexes, points, work, slot, -1.0)
        if points.core[slot]:
            _append(work, work.lost, LOST, slot)
    for slot in arriving:
        _shift_support(indexes, points, work, slot, 1.0)
    for slot in arriving:
        _recount(indexes, points, work, slot)
        if work.marks[slot, _TOUCHED_IN] != work.call:
            _append(work, work.touched, TOUCHED, slot)
    for slot in work.touched[: work.counts[TOUCHED]]:
        _update_core_status(indexes, points, work, slot)
    for slot in work.gained[: work.counts[GAINED]]:
        for pair in _neighbours(indexes, points, work, slot):
            other = indexes.in_old.pairs[1, pair]
            if points.core[other] and not work.counts[FAILED]:
                unite(work.parents, _node_of(points, work, slot), _node_of(points, work, other))
    for slot in work.lost[: work.counts[LOST]]:
        points.core[slot] = False
        if not _stay_joined(indexes, points, work, slot):
            _separate(indexes, points, work, slot)
    for node in range(work.counts[NODES]):
        work.parents[node] = find(work.parents, node)
