"""A fitted model."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np

from densescan.algorithms.dendrogram import Dendrogram
from densescan.engine.settings import Settings
from densescan.engine.transform import Transform
from densescan.inputs.devices import to_host
from densescan.inputs.points import is_sparse
from densescan.inputs.sides import NO_SIDES, Sides, SideScheme
from densescan.runtime.arrays import Doubles, Int64s, Matrix


@dataclasses.dataclass
class Hierarchy:
    """What HDBSCAN knows beyond the labels. All but `kinds` is about the finite rows only."""

    parameters: dict[str, Any]
    line: Dendrogram
    kinds: Int64s  # [row of X]: 0, or the label of a row that is not finite
    limits: Doubles  # [row]: the highest reachability at which a new row joins its cluster
    strengths: Doubles
    outlier_scores: Doubles
    index: Any = None  # Of all rows, built by the first prediction.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"index": None}

    @functools.cached_property
    def core_distances(self) -> Doubles:
        return self.line.cores[np.argsort(self.line.rows)]


@dataclasses.dataclass
class Clustering:
    """It owns a copy of the data, split in two, so later changes to X cannot affect it."""

    settings: Settings
    algorithm: str
    labels: Int64s
    core_rows: Int64s
    core_points: Matrix
    other_points: Matrix
    weights: Doubles | None
    sides: Sides
    scheme: SideScheme
    transform: Transform | None = None  # What was done to the columns before the fit.
    hierarchy: Hierarchy | None = None
    device: str = "cpu"  # What ran the fit.
    # Of the core points, built by the first prediction.
    index: Any = None
    gpu_index: Any = None
    # A model from a file without the other rows has this in their place, and blank sides for them.
    cluster_facts: dict[str, Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.on_host()) | {"index": None, "gpu_index": None}

    def on_host(self) -> Self:
        """A fit of data that is on a GPU leaves its arrays there. This brings them over."""
        for name in ("labels", "core_rows", "core_points", "other_points", "weights"):
            setattr(self, name, to_host(getattr(self, name)))
        return self

    def check_has_rows(self, job: str) -> None:
        if self.cluster_facts is not None:
            raise ValueError(
                f"{job} needs every fitted row, but this model's file held only the core points. "
                "Fit again, and save with keep_rows=True (--keep-rows)."
            )

    def check_width(self, width: int) -> None:
        if width != self.n_features:
            raise ValueError(
                f"X has {width} features, but {'H' * bool(self.hierarchy)}DBSCAN is "
                f"expecting {self.n_features} features as input."
            )

    @property
    def n_features(self) -> int:
        return len(self.transform.offsets) if self.transform else int(self.core_points.shape[1])

    @property
    def other_rows(self) -> Int64s:
        return np.delete(np.arange(len(self.labels)), self.core_rows)

    def points(self, rows: Int64s) -> Matrix:
        """Rows of the fitted data."""
        places = np.empty(len(self.labels), np.int64)
        places[np.concatenate([self.core_rows, self.other_rows])] = np.arange(len(places))
        if is_sparse(self.core_points):
            from scipy import sparse

            return sparse.vstack([self.core_points, self.other_points], "csr")[places[rows]]
        return np.concatenate([self.core_points, self.other_points]).take(places[rows], axis=0)


def from_labels(
    X: Matrix, labels: Int64s, core_distances: Doubles, settings: Settings, algorithm: str
) -> Clustering:
    """For methods with no eps and no border points. A typical core distance stands in for eps."""
    usable = core_distances[:: len(labels) // 1000 + 1]
    usable = np.sort(usable[(usable > 0) & (usable < np.inf)])
    settings = dataclasses.replace(
        settings, eps=float(usable[len(usable) // 2]) if len(usable) else 1.0
    )
    cores, others = np.flatnonzero(labels >= 0), np.flatnonzero(labels < 0)
    copies = (X[rows] if is_sparse(X) else X.take(rows, axis=0) for rows in (cores, others))
    return Clustering(
        settings, algorithm, labels, cores, next(copies), next(copies), None, NO_SIDES, SideScheme()
    )
