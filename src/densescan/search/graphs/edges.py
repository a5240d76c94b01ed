"""Searches with no geometry: they list the neighbours of a block of rows."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from densescan.inputs.constraints import Constraints
from densescan.metrics.base import Metric
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix
from densescan.runtime.threads import ThreadPool

BLOCK_PAIRS = 2**20
_PYTHON_BLOCK_PAIRS = 2**16
_TABLE_PAIRS = 2**24


class Edges(NamedTuple):
    places: Int64s  # Each edge's source, as its place in the block; ascending.
    targets: Array
    distances: Doubles | None

    def subset(self, keep: Array) -> "Edges":
        distances = None if self.distances is None else self.distances[keep]
        return Edges(self.places[keep], self.targets[keep], distances)

    def allowed(
        self, rows: Int64s, constraints: Constraints, target_constraints: Constraints
    ) -> "Edges":
        if len(constraints.limits) == 0:
            return self
        return self.subset(constraints.allow(rows[self.places], target_constraints, self.targets))


class Graph(Protocol):
    @property
    def block_rows(self) -> int:
        """How many rows' edges surely fit the budget."""

    @property
    def releases_gil(self) -> bool: ...

    def near(self, rows: Int64s, eps: Any, measured: bool = False, k: int = 0) -> Edges:
        """The edges within eps. If `measured`: with distances, and eps may be one per target.

        With `k`, any edge longer than its row's k-th may be left out.
        """


def for_blocks(
    graph: Graph, rows: Int64s, task: Callable[[Int64s], object], pool: ThreadPool, label: str = ""
) -> None:
    size = graph.block_rows
    tasks = [functools.partial(task, rows[at : at + size]) for at in range(0, len(rows), size)]
    pool.run(tasks, pool.size if graph.releases_gil and len(tasks) > 1 else 1, label)


def _threshold(distances: Array, eps: Any, measured: bool, k: int) -> Edges:
    if 0 < k < distances.shape[1]:
        eps = np.fmin(np.partition(distances, k - 1)[:, k - 1 : k].astype(np.float64), eps)
    hits = np.flatnonzero(distances <= np.asarray(eps, np.float64))
    ends = hits.searchsorted(np.arange(len(distances) + 1) * distances.shape[1])
    places = np.repeat(np.arange(len(distances)), np.diff(ends))
    targets = hits - places * distances.shape[1]
    return Edges(places, targets, distances.take(hits) if measured else None)


@dataclass(frozen=True)
class DenseGraph:
    distances: Array
    releases_gil = True

    @property
    def block_rows(self) -> int:
        return BLOCK_PAIRS // self.distances.shape[1] + 1

    def near(self, rows: Int64s, eps: Any, measured: bool = False, k: int = 0) -> Edges:
        unbroken = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        block = self.distances[rows[0] : rows[-1] + 1] if unbroken else self.distances[rows]
        return _threshold(block, eps, measured, k)


@dataclass(frozen=True)
class StoredGraph:
    distances: Matrix
    releases_gil = True

    @property
    def block_rows(self) -> int:
        return int(BLOCK_PAIRS * self.distances.shape[0] // (self.distances.nnz + 1) + 1)

    def near(self, rows: Int64s, eps: Any, measured: bool = False, k: int = 0) -> Edges:
        block = self.distances[rows]
        places = np.repeat(np.arange(len(rows)), np.diff(block.indptr))
        edges = Edges(places, block.indices, block.data if measured else None)
        return edges.subset(block.data <= (eps[block.indices] if np.ndim(eps) else np.float64(eps)))


@dataclass(frozen=True)
class PairwiseGraph:
    metric: Metric
    queries: Matrix
    targets: Matrix

    @property
    def releases_gil(self) -> bool:
        return not self.metric.runs_python

    @property
    def block_rows(self) -> int:
        pairs = _PYTHON_BLOCK_PAIRS if self.metric.runs_python else 4 * BLOCK_PAIRS
        return int(pairs // self.targets.shape[0] + 1)

    def near(self, rows: Int64s, eps: Any, measured: bool = False, k: int = 0) -> Edges:
        return _threshold(self.metric.matrix(self.queries[rows], self.targets), eps, measured, k)

    def tabulated(self, pool: ThreadPool) -> Graph:
        """Measured once and for all, if that takes little memory."""
        n_rows, n_targets = self.queries.shape[0], self.targets.shape[0]
        if n_rows * n_targets > _TABLE_PAIRS:
            return self
        table = np.empty((n_rows, n_targets))

        def fill(block: slice) -> None:
            table[block] = self.metric.matrix(self.queries[block], self.targets)

        step = self.block_rows // 4 + 1
        tasks = [functools.partial(fill, slice(at, at + step)) for at in range(0, n_rows, step)]
        pool.run(tasks, pool.size if self.releases_gil else 1, "Measuring distances")
        return DenseGraph(table)
