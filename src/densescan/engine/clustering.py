"""What the results of all methods have in common."""

import functools
import math
from dataclasses import dataclass, field

import numpy as np

from densescan.engine.nearest_core import NearestCore
from densescan.engine.settings import Settings
from densescan.engine.transform import Transform
from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints, ConstraintScheme
from densescan.runtime.arrays import Doubles, Int64s, Matrix


@dataclass(kw_only=True)
class Clustering:
    """It owns a copy of the rows, so later changes to X cannot affect it."""

    settings: Settings
    algorithm: str  # The search that ran.
    recall: float = 1.0  # As "ivf" estimated it.
    labels: Int64s
    core_rows: Int64s
    weights: Doubles | None = None
    constraints: Constraints = NO_CONSTRAINTS
    scheme: ConstraintScheme = field(default_factory=ConstraintScheme)
    transform: Transform | None = None  # What the command did to the columns before the fit.
    device: str = "cpu"  # What ran the fit.

    def points(self, rows: Int64s) -> Matrix:
        """A copy of some of the fitted rows."""
        raise NotImplementedError

    @property
    def typical_distance(self) -> float:
        """Between neighbours in a cluster."""
        raise NotImplementedError

    @functools.cached_property
    def nearest_core(self) -> NearestCore:
        rows = self.core_rows
        return NearestCore(self.points(rows), self.labels[rows], self.settings, rows=rows)

    def assign_noise(self, max_distance: object = None) -> Int64s:
        """New labels, in which noise takes the cluster of its nearest core point."""
        labels, noise, radius = self.labels.copy(), np.flatnonzero(self.labels < 0), math.inf
        points, constraints = self.points(noise), self.constraints.subset(noise)
        if max_distance not in (None, math.inf):
            radius = self.settings.metric.check_eps(max_distance, "max_distance")
        with self.settings.pool() as pool:
            labels[noise] = self.nearest_core.labels(points, constraints, radius, pool)
        return labels


@dataclass(kw_only=True)
class Hierarchical(Clustering):
    """HDBSCAN's and OPTICS's. They have no eps and no border points: all but noise is core."""

    X: Matrix
    core_distances: Doubles
    core_rows: Int64s = field(init=False)

    def __post_init__(self) -> None:
        self.core_rows = np.flatnonzero(self.labels >= 0)

    def points(self, rows: Int64s) -> Matrix:
        return self.X[rows]

    @property
    def typical_distance(self) -> float:
        usable = self.core_distances[:: len(self.labels) // 1000 + 1]
        usable = np.sort(usable[(usable > 0) & (usable < np.inf)])
        return float(usable[len(usable) // 2]) if len(usable) else 1.0
