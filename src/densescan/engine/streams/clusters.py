"""Keeps a stream's core points, components and cluster ids true, by an update or by a refit."""

import threading

import numpy as np

from densescan.algorithms.dbscan.count_neighbours import sum_neighbours
from densescan.algorithms.streaming import update as steps
from densescan.algorithms.streaming.lineage import Overlaps, Succession, succeed, tally
from densescan.algorithms.streaming.update import GONE, LEAVING, Points, Work
from densescan.engine.dbscan.run import run_dbscan
from densescan.engine.settings import Settings
from densescan.engine.streams.store import Store
from densescan.engine.streams.transactions import UndoLog
from densescan.engine.streams.window import Window
from densescan.metrics.formulas import DOUBLE_ROUNDOFF
from densescan.runtime.arrays import Array, Int64s, frozen
from densescan.runtime.threads import ThreadPool

# An update may make one query for so many live points before a refit would have been as quick.
_POINTS_PER_QUERY = {"tree": 80, "product": 20}
_QUERIES_PER_CHANGE = 3
_LEAST_QUERIES = 400
_PAIRS_PER_QUERY = 100
_SPARE_SUPPORT = 64  # Counting this far past min_samples spares most recounts.
_PRUNED_WIDTH = 6  # With so few columns, a query is brief however large the window.
_BRIEF_WORK = 5e9  # Pairs times columns that take a fraction of a second.


class Clusters:
    """A core slot names a node. A node's root holds its cluster's id and its number of cores."""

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
        """-1 for a slot that is not core."""
        nodes = self.store["clusters"][slots]
        return (
            np.where(nodes >= 0, self._ids[self._roots[nodes]], -1)
            if len(self._ids)
            else np.full(len(nodes), -1)
        )

    def _fresh_window(self, pool: ThreadPool, undo: UndoLog) -> Window:
        self.store.compact()
        alive, nodes = np.flatnonzero(self._sizes), self.store["clusters"]
        numbers = np.full(len(self._roots) + 1, -1, np.int32)
        numbers[alive] = np.arange(len(alive))
        undo.assign(nodes, ..., np.append(numbers[self._roots], np.int32(-1)).take(nodes))
        self._set_nodes(self._ids[alive], self._sizes[alive])
        return Window(self.store, self._metric, self._eps, pool)

    def prepare(self, changes: int, pool: ThreadPool, undo: UndoLog) -> bool:
        """Before a batch. Says whether it is small enough for an update. May renumber the slots."""
        self._begin_change(undo)
        store = self.store
        if store.n_live == 0 or changes * _QUERIES_PER_CHANGE > self._most_queries():
            return False
        if (
            self._window is None
            or self._window.is_due(changes)
            or store.size > 1.25 * store.n_live + 64
        ):
            self._window = self._fresh_window(pool, undo)
        if not self._supported:
            index, weights = self._window.old.points, store["weights"]
            enough = float(self._settings.min_samples + _SPARE_SUPPORT)
            totals = sum_neighbours(
                self._window.plan.search(index, index, self._eps),
                self._weights(),
                enough,
                pool,
            )
            store["support"][:] = np.where(
                store["positions"] < 0, weights, totals.take(store["positions"])
            )
            whole = self._weights() is None or ((weights % 1 == 0) & (weights < 2**20)).all()
            store["drift"][:] = 0 if whole else 2 * store.size * DOUBLE_ROUNDOFF * store["support"]
            self._supported = True
        return True

    def _weights(self) -> Array | None:
        return None if (self.store["weights"] == 1).all() else self.store["weights"]

    def _most_queries(self) -> int:
        kind = "product" if self.store["X"].shape[1] > 20 else "tree"
        return max(self.store.n_live // _POINTS_PER_QUERY[kind], _LEAST_QUERIES)

    def apply(
        self, arriving: Int64s, leaving: Int64s, small: bool, pool: ThreadPool, undo: UndoLog
    ) -> Succession:
        """`arriving` are in the store already, and so still are `leaving`."""
        store = self.store
        undo.assign(store["presence"], leaving, LEAVING)
        result = self._update(arriving, leaving, pool, undo) if small else None
        store["presence"][leaving] = GONE
        store.n_live -= len(leaving)
        result = result or self._refit(pool, undo)
        self.next_id = result.next_id
        return result

    def _refit(self, pool: ThreadPool, undo: UndoLog) -> Succession:
        store, self._window, self._supported = self.store, None, False
        store.compact()
        weights, names = self._weights(), np.full(store.size, -1, np.int32)
        if store["weights"].any():
            names = run_dbscan(frozen(store["X"]), self._eps, self._settings, pool, weights)[
                0
            ].codes
        heads = np.flatnonzero(names == np.arange(store.size, dtype=np.int32))
        numbers = np.empty(store.size + 1, np.int32)
        numbers[heads], numbers[-1] = np.arange(len(heads)), -1
        components = numbers.take(np.maximum(names, -1))
        roots = np.append(self._roots, np.int32(-1))
        nodes, *rest = tally(
            roots.take(store["clusters"]), components, max(len(roots), len(heads))
        ).T
        overlaps = Overlaps(np.append(self._ids, -1)[nodes], *rest)
        result = succeed(overlaps, self._ids[self._sizes > 0], self.next_id, int)
        undo.assign(store["clusters"], ..., components)
        store["core"][:], store["pieces"][:] = components >= 0, -1
        self._set_nodes(result.ids, result.sizes)
        return result

    def _update(
        self, arriving: Int64s, leaving: Int64s, pool: ThreadPool, undo: UndoLog
    ) -> Succession | None:
        store, window, most = self.store, self._window, self._most_queries()
        assert window
        self._calls += 1
        pairs, used = np.empty((2, most * _PAIRS_PER_QUERY), np.int64), np.zeros(1, np.int64)
        if window.plan.projection and not self._list_together(
            np.append(arriving, leaving), pairs, used, pool
        ):
            return None
        counts = np.zeros(steps.STOPPED + 1, np.int64)
        lists = np.empty((5, pairs.shape[1] + len(arriving)), np.int64)
        counts[[steps.QUERIES_LEFT, steps.NODES, steps.ROUND]] = (
            most,
            len(self._roots),
            self._rounds,
        )
        parents = np.append(
            self._roots, np.arange(len(self._roots), len(self._roots) + 2 * most, dtype=np.int32)
        )
        work = Work(
            counts,
            store["spans"],
            store["marks"],
            store["pieces"],
            lists[0],
            lists[1],
            lists[2],
            lists[3],
            parents,
            np.empty((pairs.shape[1], 4), np.int64),
            lists[4],
            self._calls,
            window.first_recent,
            float(self._settings.min_samples),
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
        if width <= _PRUNED_WIDTH or most * store.size * width < _BRIEF_WORK:
            steps.update(indexes, points, work, arriving, leaving)
        else:
            undo.on_failure(stop)
            pool.supervise(update, 1, "", lambda: 0)
        self._rounds = int(counts[steps.ROUND])
        return None if counts[steps.FAILED] else self._commit(work, undo)

    def _list_together(self, slots: Int64s, pairs: Array, used: Int64s, pool: ThreadPool) -> bool:
        """A product is several times quicker for a block of queries than for one at a time."""
        assert self._window
        for places, neighbours in self._window.pairs(slots, pool):
            start, used[0] = used[0], used[0] + len(places)
            if used[0] > pairs.shape[1]:
                return False
            pairs[:, start : used[0]] = slots[places], neighbours
        found = pairs[:, : used[0]]
        found[:] = found[:, np.argsort(found[0])]
        ends = (found[0].searchsorted(slots, side) for side in ("left", "right"))
        self.store["spans"][slots] = np.column_stack([np.full(len(slots), self._calls), *ends])
        return True

    def _commit(self, work: Work, undo: UndoLog) -> Succession:
        store, counts, n_old = self.store, work.counts, len(self._roots)
        nodes, parents = store["clusters"], work.parents[: counts[steps.NODES]]
        lost = work.lost[: counts[steps.LOST]]
        listed = np.sort(
            np.append(work.gained[: counts[steps.GAINED]], work.moved[: counts[steps.MOVED]])
        )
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
        affected = np.unique(
            np.concatenate([shrunk, self._roots[joined], parents[joined], pieces[pieces < n_old]])
        )
        self._sizes = self._sizes.copy()
        np.subtract.at(self._sizes, shrunk, 1)
        staying = affected[self._sizes[affected] > 0]
        rests = np.column_stack(
            [staying, parents[staying], self._sizes[staying], np.full(len(staying), -1)]
        )
        old_nodes, *rest = np.vstack([entries, rests]).T
        undo.assign(nodes, np.append(lost, listed), -1)

        def first_staying(entry: int) -> int:
            return int(np.argmax(np.append(self._roots == old_nodes[entry], False).take(nodes)))

        overlaps = Overlaps(np.append(self._ids, -1)[old_nodes], *rest)
        result = succeed(overlaps, self._ids[affected], self.next_id, first_staying)
        nodes[listed], self._sizes[affected] = pieces, 0
        room = np.zeros(len(parents) - n_old, np.int64)
        self._ids = np.append(self._ids, room)
        self._sizes = np.append(self._sizes, room)
        self._roots = parents
        self._ids[result.components], self._sizes[result.components] = result.ids, result.sizes
        return result

    def labels(self, ids: Int64s | None, pool: ThreadPool, undo: UndoLog) -> Int64s:
        """Of these live points, or all. A border point takes the oldest id that reaches it."""
        store = self.store
        self._begin_change(undo)
        if self._window is None and store.n_live:
            self._window = self._fresh_window(pool, undo)
        slots = store.live if ids is None else store.slots_of(ids)
        labels = self.core_ids(slots)
        places = np.flatnonzero(labels < 0)
        if self._window and len(places):
            for owners, neighbours in self._window.pairs(slots[places], pool):
                # As unsigned numbers, -1 is the largest.
                offered = self.core_ids(neighbours).view(np.uint64)
                np.minimum.at(labels.view(np.uint64), places[owners], offered)
        return labels
