"""The tasks that workers run, each on one thread.

A part is the rows in one cell. Its halo towards another cell is those of its rows that may have a
neighbour there. Each DBSCAN pass runs within every part, and between every two halos that face
each other.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from densescan.algorithms.dbscan.count_neighbours import sum_neighbours
from densescan.algorithms.weights import slice_weights, sum_reaches
from densescan.dask.cells import Cell, Cut, by_cell, coordinates
from densescan.engine.dbscan.run import run_dbscan
from densescan.engine.settings import Settings
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Int64s, frozen
from densescan.runtime.threads import ThreadPool
from densescan.search.index import build_index
from densescan.search.tree.plan import plan_search

_SLICE_BITS = 16  # Sums of 2**37 such slices are exact, in any order.
_UNREACHED = np.iinfo(np.int64).max

Sums = dict[int, Doubles]  # By the lowest bit of what they sum.


class Part(NamedTuple):
    X: Array
    rows: Int64s  # Ascending rows of the whole X. In a halo, they are indices into its part.
    weights: Doubles | None

    def take(self, indices: Int64s) -> "Part":
        weights = None if self.weights is None else self.weights[indices]
        return Part(self.X.take(indices, axis=0), self.rows.take(indices), weights)


class Roles(NamedTuple):
    """A halo, divided into its core rows and the others."""

    cores: Part  # Its `rows` hold the representative of each one's component.
    others: Part


def _slices(weights: Doubles) -> Sums:
    """Bit slices, cut at the same bits in every part, so that their sums add up exactly."""
    return slice_weights(weights, lambda highest: highest // _SLICE_BITS * _SLICE_BITS)


def _labels_of(representatives: Int64s, numbering: Int64s) -> Int64s:
    return numbering[1, numbering[0].searchsorted(representatives)]


@dataclasses.dataclass(frozen=True)
class Tasks:
    settings: Settings
    metric: CompiledMetric
    eps: float
    radius: float  # Of neighbours, in `coordinates`.

    def _nonzero(self, X: Array) -> Array:
        mask = np.ones(len(X), bool)
        mask[self.metric.zero_rows(X, self.eps)] = False
        return mask

    def split(self, X: Array, weights: Doubles | None, first: int, cut: Cut | None) -> list[Part]:
        """Divide a chunk of X, whose first row is `first`, among the cells."""
        indices, columns = np.arange(len(X)), coordinates(X, self.metric).T.copy()
        whole = Part(X, indices + first, weights)
        return [whole.take(share) for share in by_cell(cut, columns, indices, first)]

    def halos(self, part: Part, lows: Doubles, highs: Doubles) -> list[Part]:
        """The part's halo towards each of some cells."""
        points = np.asfortranarray(coordinates(part.X, self.metric))
        nonzero = self._nonzero(part.X)
        reached = (cell.reaches(points, points, self.radius) for cell in map(Cell, lows, highs))
        return [halo_of(part, np.flatnonzero(near & nonzero)) for near in reached]

    def count_halo(self, queries: Part, targets: Part) -> tuple[Int64s, Sums]:
        return queries.rows, self.count(queries, targets)

    def count(self, queries: Part, targets: Part) -> Sums:
        """For each query, the number or the weight of its neighbours among the targets."""
        if len(queries.X) == 0 or len(targets.X) == 0:
            return {}
        A, B, pool = frozen(queries.X), frozen(targets.X), ThreadPool(1)
        both = A if queries is targets else frozen(np.concatenate([A, B]))
        plan = plan_search(both, NO_CONSTRAINTS, self.metric, self.eps, "auto", None)
        there = plan.index(B, NO_CONSTRAINTS, pool)
        here = there if queries is targets else plan.index(A, NO_CONSTRAINTS, pool)

        def sums(weights: Doubles | None, enough: float) -> Doubles:
            by_position = sum_neighbours(plan.search(here, there, self.eps), weights, enough, pool)
            totals = np.empty(len(A))
            totals[here.tree.rows[: len(A)]] = by_position[: len(A)]
            return totals

        if targets.weights is None:
            return {0: sums(None, float(self.settings.min_samples))}
        return {power: sums(each, np.inf) for power, each in _slices(targets.weights).items()}

    def _cores(self, part: Part, foreign: list[tuple[Int64s, Sums]]) -> Array:
        nonzero, sums = self._nonzero(part.X), dict[int, Doubles]()
        inside = part if nonzero.all() else part.take(np.flatnonzero(nonzero))
        alone = np.ones((~nonzero).sum()) if part.weights is None else part.weights[~nonzero]
        own = [(nonzero, self.count(inside, inside)), (~nonzero, _slices(alone))]
        for indices, counted in (*own, *foreign):
            for power, totals in counted.items():
                sums.setdefault(power, np.zeros(len(nonzero)))[indices] += totals
        slices = list(sums.values()) or [np.zeros(len(nonzero))]
        return sum_reaches(slices, self.settings.min_samples)

    def _representatives(self, X: Array) -> Array:
        """For each of some core rows, the index of the first row in its component."""
        if len(X) == 0:
            return np.empty(0, np.int32)
        settings = dataclasses.replace(self.settings, min_samples=1)
        return run_dbscan(frozen(X), self.eps, settings, ThreadPool(1))[0].codes

    def components(self, part: Part, foreign: list[tuple[Int64s, Sums]]) -> tuple[Array, Int64s]:
        """Each row's component in the part, or -1 if it is not core, and their representatives."""
        cores = np.flatnonzero(self._cores(part, foreign))
        representatives = self._representatives(part.X.take(cores, axis=0))
        first = representatives == np.arange(len(cores), dtype=np.int32)
        numbers = np.full(len(part.X), -1, np.int32)
        numbers[cores] = (np.cumsum(first, dtype=np.int32) - 1).take(representatives)
        return numbers, part.rows[cores[first]]

    def link(self, one: Roles, other: Roles) -> Int64s:
        """Pairs of representatives whose components are connected across two halos."""
        a, b = one.cores, other.cores
        if len(a.X) == 0 or len(b.X) == 0:
            return np.empty((2, 0), np.int64)
        firsts, ends = np.unique(np.append(a.rows, b.rows), return_inverse=True)
        joined_to = ends[self._representatives(np.concatenate([a.X, b.X]))]
        codes = np.unique(ends * len(firsts) + joined_to)
        return firsts[np.array(np.divmod(codes, len(firsts)))]

    def attach(self, others: Part, cores: Part, clusters: Int64s) -> tuple[Int64s, Int64s]:
        """The indices of the `others`, and the lowest of the cores' clusters that reaches each."""
        lowest = np.full(len(others.X), _UNREACHED)
        if len(others.X) and len(cores.X):
            index = build_index(cores.X, self.metric, ThreadPool(1), eps=self.eps)
            for rows, targets in index.within(others.X, self.eps, ThreadPool(1)):
                np.minimum.at(lowest, rows, clusters[targets])
        return others.rows, lowest

    def attach_halo(self, own: Roles, foreign: Roles, numbering: Int64s) -> tuple[Int64s, Int64s]:
        return self.attach(own.others, foreign.cores, _labels_of(foreign.cores.rows, numbering))

    def finish(
        self,
        part: Part,
        components: tuple[Array, Int64s],
        numbering: Int64s,
        foreign: list[tuple[Int64s, Int64s]],
        starts: Int64s,
    ) -> list[tuple[Array, Array, Int64s]]:
        """Attach the part's border points. For each chunk: indices, core flags and labels."""
        numbers, firsts = components
        labels = np.append(_labels_of(firsts, numbering), _UNREACHED).take(numbers)
        core, nonzero = numbers >= 0, self._nonzero(part.X)
        cores, others = (halo_of(part, np.flatnonzero(side & nonzero)) for side in (core, ~core))
        for indices, lowest in (self.attach(others, cores, labels[cores.rows]), *foreign):
            labels[indices] = np.minimum(labels[indices], lowest)
        labels[labels == _UNREACHED] = -1
        spans = map(slice, part.rows.searchsorted(starts[:-1]), part.rows.searchsorted(starts[1:]))
        return [
            (part.rows[span] - start, core[span].copy(), labels[span].copy())
            for span, start in zip(spans, starts, strict=False)
        ]


def join(pieces: list[Part]) -> Part:
    X, rows, weights = zip(*pieces, strict=True)
    joined_weights = None if weights[0] is None else np.concatenate(weights)
    return Part(np.concatenate(X), np.concatenate(rows), joined_weights)


def halo_of(part: Part, indices: Int64s) -> Part:
    return part.take(indices)._replace(rows=indices)


def by_role(halo: Part, components: tuple[Array, Int64s]) -> Roles:
    numbers = components[0][halo.rows]
    cores, others = (halo.take(np.flatnonzero(side)) for side in (numbers >= 0, numbers < 0))
    return Roles(cores._replace(rows=components[1][numbers[numbers >= 0]]), others)


def number_globally(representatives: list[Int64s], edges: list[Int64s]) -> Int64s:
    """The numbering: a row of all parts' representatives, ascending, and one of their labels."""
    known = np.sort(np.concatenate(representatives))
    a, b = known.searchsorted(np.hstack([np.empty((2, 0), np.int64), *edges]))
    graph = coo_array((np.ones(len(a), bool), (a, b)), shape=(len(known), len(known)))
    _, firsts, groups = np.unique(connected_components(graph, False)[1], True, True)
    return np.array([known, np.argsort(np.argsort(firsts))[groups]])


def gather(pieces: list[tuple[Array, Array, Int64s]], size: int) -> tuple[Array, Int64s]:
    core, labels = np.empty(size, bool), np.empty(size, np.int64)
    for indices, some_core, some_labels in pieces:
        core[indices], labels[indices] = some_core, some_labels
    return core, labels
