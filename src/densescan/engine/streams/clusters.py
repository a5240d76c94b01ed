"""Keeps a stream's core points, components and cluster ids up to date, by updates or refits."""

import threading

import numpy as np

from densescan.algorithms.dbscan.count_neighbours import sum_neighbours
from densescan.algorithms.streaming import update as steps
from densescan.algorithms.streaming.lineage import Overlaps, Transitions, match_clusters, tally
from densescan.algorithms.streaming.update import GONE, LEAVING, Points, Work
from densescan.engine.dbscan.run import run_dbscan
from densescan.engine.settings import Settings
from densescan.engine.streams.store import Store
from densescan.engine.streams.transactions import UndoLog
from densescan.engine.streams.window import Window
from densescan.metrics.formulas import DOUBLE_ROUNDOFF
from densescan.runtime.arrays import Array, Int64s, frozen
from densescan.runtime.threads import ThreadPool
from densescan.search.tree.walk import BRIEF_WORK

# Once an update has made one query for this many live points, a refit would have been as quick.
_POINTS_PER_QUERY = {"tree": 80, "product": 20}
_QUERIES_PER_CHANGE = 3
_LEAST_QUERIES = 400
_PAIRS_PER_QUERY = 100
_SPARE_SUPPORT = 64  # Counting this far past min_samples spares most recounts.
_PRUNED_WIDTH = 6  # With so few columns, a query is brief however large the window.


class Clusters:
    """A stream's clusters, as disjoint sets of nodes.

    The store gives each core slot a node. A node's root holds the cluster's id and its number of
    core points, so merging clusters touches no slot.
    """

    def __init__(
        self, store: Store, settings: Settings, eps: float, ids: Int64s, next_id: int
    ) -> None:
        assert settings.metric.compiled
        self.store, self._settings, self._eps = store, settings, eps
        self._metric = settings.metric.compiled
        self.next_id, self._calls, self._rounds = next_id, 0, 0
        self._window: Window | None = None
        self._supported = False  # Whether `support` is known; a refit does not find it.
        self._set_nodes(ids, np.bincount(store["clusters"] + 1, minlength=len(ids) + 1)[1:])

    def _set_nodes(self, ids: Int64s, sizes: Int64s) -> None:
        self._ids, self._sizes, self._roots = ids, sizes, np.arange(len(ids), dtype=np.int32)

    def _begin_change(self, undo: UndoLog) -> None:
        """Only `presence` and `clusters` are logged slot by slot. The rest follows from them."""
        undo.on_failure(self._forget_derived)
        undo.keep_attributes(self)
        undo.keep_attributes(self.store)

    def _forget_derived(self) -> None:
        store, self._window, self._supported = self.store, None, False
        store["core"][:], store["pieces"][:] = store["clusters"] >= 0, -1
        store["spans"][:] = store["marks"][:] = 0

    def core_ids(self, slots: Int64s | slice) -> Int64s:
        """The cluster id of each slot, or -1 for a slot that is not core."""
        nodes = self.store["clusters"][slots]
        if len(self._ids) == 0:
            return np.full(len(nodes), -1)
        return np.where(nodes >= 0, self._ids[self._roots[nodes]], -1)

    def _fresh_window(self, pool: ThreadPool, undo: UndoLog) -> Window:
        self.store.compact()
        alive, nodes = np.flatnonzero(self._sizes), self.store["clusters"]
        numbers = np.full(len(self._roots) + 1, -1, np.int32)
        numbers[alive] = np.arange(len(alive))
        undo.assign(nodes, ..., np.append(numbers[self._roots], np.int32(-1)).take(nodes))
        self._set_nodes(self._ids[alive], self._sizes[alive])
        return Window(self.store, self._metric, self._eps, pool)

    def prepare(self, changes: int, pool: ThreadPool, undo: UndoLog) -> bool:
        """Say whether a batch is small enough for an update. This may renumber the slots."""
        self._begin_change(undo)
        store = self.store
        if store.n_live == 0 or changes * _QUERIES_PER_CHANGE > self._most_queries():
            return False
        many_gone = store.size > 1.25 * store.n_live + 64
        if self._window is None or self._window.is_due(changes) or many_gone:
            self._window = self._fresh_window(pool, undo)
        if not self._supported:
            self._count_support(self._window, pool)
        return True

    def _count_support(self, window: Window, pool: ThreadPool) -> None:
        store, weights = self.store, self._weights()
        search = window.plan.search(window.old.points, window.old.points, self._eps)
        enough = float(self._settings.min_samples + _SPARE_SUPPORT)
        totals = sum_neighbours(search, weights, enough, pool).take(store["positions"])
        store["support"][:] = np.where(store["positions"] < 0, store["weights"], totals)
        exact = weights is None or ((weights % 1 == 0) & (weights < 2**20)).all()
        store["drift"][:] = 0 if exact else 2 * store.size * DOUBLE_ROUNDOFF * store["support"]
        self._supported = True

    def _weights(self) -> Array | None:
        return None if (self.store["weights"] == 1).all() else self.store["weights"]

    def _most_queries(self) -> int:
        kind = "product" if self.store["X"].shape[1] > 20 else "tree"
        return max(self.store.n_live // _POINTS_PER_QUERY[kind], _LEAST_QUERIES)

    def apply(
        self, arriving: Int64s, leaving: Int64s, small: bool, pool: ThreadPool, undo: UndoLog
    ) -> Transitions:
        """Update the clusters if the batch is `small`, or else refit. The store holds the batch."""
        store = self.store
        undo.assign(store["presence"], leaving, LEAVING)
        result = self._update(arriving, leaving, pool, undo) if small else None
        store["presence"][leaving] = GONE
        store.n_live -= len(leaving)
        result = result or self._refit(pool, undo)
        self.next_id = result.next_id
        return result

    def _refit(self, pool: ThreadPool, undo: UndoLog) -> Transitions:
        store, self._window, self._supported = self.store, None, False
        store.compact()
        X, codes = frozen(store["X"]), np.full(store.size, -1, np.int32)
        if store["weights"].any():
            codes = run_dbscan(X, self._eps, self._settings, pool, self._weights())[0].codes
        representatives = np.flatnonzero(codes == np.arange(store.size, dtype=np.int32))
        numbers = np.empty(store.size + 1, np.int32)
        numbers[representatives], numbers[-1] = np.arange(len(representatives)), -1
        components = numbers.take(np.maximum(codes, -1))
        roots = np.append(self._roots, np.int32(-1))
        n_nodes = max(len(roots), len(representatives))
        nodes, *rest = tally(roots.take(store["clusters"]), components, n_nodes).T
        overlaps = Overlaps(np.append(self._ids, -1)[nodes], *rest)
        result = match_clusters(overlaps, self._ids[self._sizes > 0], self.next_id, int)
        undo.assign(store["clusters"], ..., components)
        store["core"][:], store["pieces"][:] = components >= 0, -1
        self._set_nodes(result.ids, result.sizes)
        return result

    def _update(
        self, arriving: Int64s, leaving: Int64s, pool: ThreadPool, undo: UndoLog
    ) -> Transitions | None:
        """None if the update ran out of its budget, so that a refit is needed."""
        store, window, most = self.store, self._window, self._most_queries()
        assert window
        self._calls += 1
        pairs, used = np.empty((2, most * _PAIRS_PER_QUERY), np.int64), np.zeros(1, np.int64)
        changed = np.append(arriving, leaving)
        if window.plan.projection and not self._list_together(changed, pairs, used, pool):
            return None
        counts, n_nodes = np.zeros(steps.STOPPED + 1, np.int64), len(self._roots)
        counts[[steps.QUERIES_LEFT, steps.NODES, steps.ROUND]] = most, n_nodes, self._rounds
        lists = np.empty((5, pairs.shape[1] + len(arriving)), np.int64)
        work = Work(
            counts=counts,
            spans=store["spans"],
            marks=store["marks"],
            pieces=store["pieces"],
            touched=lists[0],
            gained=lists[1],
            lost=lists[2],
            moved=lists[3],
            visited=lists[4],
            parents=np.append(self._roots, np.arange(n_nodes, n_nodes + 2 * most, dtype=np.int32)),
            searches=np.empty((pairs.shape[1], 4), np.int64),
            call=self._calls,
            first_recent=window.first_recent,
            min_samples=float(self._settings.min_samples),
        )
        points = Points(*(store[name] for name in Points._fields))
        indexes, running = window.indexes(pairs, used, pool), threading.Lock()

        def update() -> None:
            with running:
                if not counts[steps.STOPPED]:
                    steps.update(indexes, points, work, arriving, leaving)

        def stop() -> None:
            counts[steps.STOPPED] = 1
            with running:  # Nothing can be taken back while the kernel still writes.
                pass

        width = store["X"].shape[1]
        if width <= _PRUNED_WIDTH or most * store.size * width < BRIEF_WORK:
            steps.update(indexes, points, work, arriving, leaving)
        else:
            undo.on_failure(stop)
            pool.supervise(update, 1, "", lambda: 0)
        self._rounds = int(counts[steps.ROUND])
        return None if counts[steps.FAILED] else self._commit(work, undo)

    def _list_together(self, slots: Int64s, pairs: Array, used: Int64s, pool: ThreadPool) -> bool:
        """List these slots' neighbours now, as a product is several times quicker for a block."""
        assert self._window
        for owners, neighbours in self._window.pairs(slots, pool):
            start, used[0] = used[0], used[0] + len(owners)
            if used[0] > pairs.shape[1]:
                return False
            pairs[:, start : used[0]] = slots[owners], neighbours
        found = pairs[:, : used[0]]
        found[:] = found[:, np.argsort(found[0])]
        ends = (found[0].searchsorted(slots, side) for side in ("left", "right"))
        self.store["spans"][slots] = np.column_stack([np.full(len(slots), self._calls), *ends])
        return True

    def _commit(self, work: Work, undo: UndoLog) -> Transitions:
        """Record what a successful update found, and give ids to the components that it changed."""
        store, counts, n_old = self.store, work.counts, len(self._roots)
        nodes, parents = store["clusters"], work.parents[: counts[steps.NODES]]
        lost, gained = work.lost[: counts[steps.LOST]], work.gained[: counts[steps.GAINED]]
        listed = np.sort(np.append(gained, work.moved[: counts[steps.MOVED]]))
        pieces = parents[work.pieces[listed]]
        work.pieces[listed] = -1
        cores = store["core"][listed]
        listed, pieces = listed[cores], pieces[cores]
        before = np.append(self._roots, np.int32(-1))[nodes[listed]]
        entries = tally(before, pieces, len(parents))
        entries[:, 3] = listed[entries[:, 3]]

        # What was not listed of each cluster stays together, in the set of its old root.
        shrunk = np.append(self._roots[nodes[lost]], before[before >= 0])
        joined = np.flatnonzero(parents[:n_old] != self._roots)
        changed = shrunk, self._roots[joined], parents[joined], pieces[pieces < n_old]
        affected = np.unique(np.concatenate(changed))
        self._sizes = self._sizes.copy()
        np.subtract.at(self._sizes, shrunk, 1)
        staying = affected[self._sizes[affected] > 0]
        unknown = np.full(len(staying), -1)
        rests = np.column_stack([staying, parents[staying], self._sizes[staying], unknown])
        old_nodes, *rest = np.vstack([entries, rests]).T
        undo.assign(nodes, np.append(lost, listed), -1)

        def first_staying(entry: int) -> int:
            return int(np.argmax(np.append(self._roots == old_nodes[entry], False).take(nodes)))

        overlaps = Overlaps(np.append(self._ids, -1)[old_nodes], *rest)
        result = match_clusters(overlaps, self._ids[affected], self.next_id, first_staying)
        nodes[listed], self._sizes[affected] = pieces, 0
        room = np.zeros(len(parents) - n_old, np.int64)
        self._ids = np.append(self._ids, room)
        self._sizes = np.append(self._sizes, room)
        self._roots = parents
        self._ids[result.components], self._sizes[result.components] = result.ids, result.sizes
        return result

    def labels(self, ids: Int64s | None, pool: ThreadPool, undo: UndoLog) -> Int64s:
        """The labels of these live points, or of all. Border points take the oldest id in reach."""
        store = self.store
        self._begin_change(undo)
        if self._window is None and store.n_live:
            self._window = self._fresh_window(pool, undo)
        slots = store.live if ids is None else store.slots_of(ids)
        labels = self.core_ids(slots)
        not_core = np.flatnonzero(labels < 0)
        if self._window and len(not_core):
            for owners, neighbours in self._window.pairs(slots[not_core], pool):
                # As unsigned numbers, -1 is the largest.
                offered = self.core_ids(neighbours).view(np.uint64)
                np.minimum.at(labels.view(np.uint64), not_core[owners], offered)
        return labels
