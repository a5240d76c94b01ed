"""Searches with no geometry: they list the neighbours of a block of rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from densescan.inputs.sides import Sides
from densescan.metrics.external import Pairwise
from densescan.runtime.arrays import Array, Doubles, Int64s, Matrix

BLOCK_PAIRS = 2**20
_PYTHON_BLOCK_PAIRS = 2**16


class Edges(NamedTuple):
    places: Int64s  # Each edge's source, as its place in the block; ascending.
    targets: Array
    distances: Doubles | None

    def subset(self, keep: Array) -> "Edges":
        distances = None if self.distances is None else self.distances[keep]
        return Edges(self.places[keep], self.targets[keep], distances)

    def allowed(self, rows: Int64s, sides: Sides, target_sides: Sides) -> "Edges":
        if len(sides.limits) == 0:
            return self
        return self.subset(sides.allow(rows[self.places], target_sides, self.targets))


class Graph(Protocol):
    @property
    def block_rows(self) -> int:
        """How many rows' edges surely fit the budget."""

    @property
    def releases_gil(self) -> bool: ...

    def near(self, rows: Int64s, eps: Any, measured: bool = False) -> Edges:
        """The edges within eps. If `measured`: with distances, and eps may be one per target."""


def _threshold(distances: Array, eps: Any, measured: bool) -> Edges:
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

    def near(self, rows: Int64s, eps: Any, measured: bool = False) -> Edges:
        unbroken = rows[-1] - rows[0] == len(rows) - 1 and (np.diff(rows) == 1).all()
        block = self.distances[rows[0] : rows[-1] + 1] if unbroken else self.distances[rows]
        return _threshold(block, eps, measured)


@dataclass(frozen=True)
class StoredGraph:
    distances: Matrix
    releases_gil = True

    @property
    def block_rows(self) -> int:
        return int(BLOCK_PAIRS * self.distances.shape[0] // (self.distances.nnz + 1) + 1)

    def near(self, rows: Int64s, eps: Any, measured: bool = False) -> Edges:
        block = self.distances[rows]
        places = np.repeat(np.arange(len(rows)), np.diff(block.indptr))
        edges = Edges(places, block.indices, block.data if measured else None)
        return edges.subset(block.data <= (eps[block.indices] if np.ndim(eps) else np.float64(eps)))


@dataclass(frozen=True)
class PairwiseGraph:
    metric: Pairwise
    queries: Matrix
    targets: Matrix

    @property
    def releases_gil(self) -> bool:
        return not self.metric.runs_python

    @property
    def block_rows(self) -> int:
        pairs = _PYTHON_BLOCK_PAIRS if self.metric.runs_python else 4 * BLOCK_PAIRS
        return int(pairs // self.targets.shape[0] + 1)

    def near(self, rows: Int64s, eps: Any, measured: bool = False) -> Edges:
        return _threshold(self.metric.matrix(self.queries[rows], self.targets), eps, measured)
