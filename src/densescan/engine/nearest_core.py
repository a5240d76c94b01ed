"""The label of the nearest core point, for `predict` and for assigning noise."""

import math
from dataclasses import dataclass

import numpy as np

from densescan.engine.settings import Settings
from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.runtime.arrays import Int64s, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.index import Index, build_index
from densescan.search.knn.lists import NOBODY

_SOME_NEIGHBOURS = 4


@dataclass
class NearestCore:
    cores: Matrix
    core_labels: Int64s
    settings: Settings
    eps: float = math.inf  # The radius that most queries will have.
    constraints: Constraints = NO_CONSTRAINTS
    rows: Int64s | None = None  # The cores' columns among precomputed distances.
    _index: Index | None = None

    def labels(
        self, X: Matrix, constraints: Constraints, radius: float, pool: ThreadPool
    ) -> Int64s:
        """-1 for a row with no core point within the radius."""
        if X.shape[0] == 0 or len(self.core_labels) == 0:
            return np.full(X.shape[0], -1)
        settings = self.settings
        self._index = self._index or build_index(
            self.cores,
            settings.metric,
            pool,
            eps=self.eps,
            k=_SOME_NEIGHBOURS,
            constraints=self.constraints,
            algorithm=settings.algorithm,
            batch_size=settings.batch_size,
            merge_duplicates=True,
        )
        X = X[:, self.rows] if settings.metric.is_precomputed else X
        nearest = self._index.nearest(X, constraints, 1, radius, pool).targets[:, 0]
        labels = self.core_labels.take(nearest, mode="clip")
        labels[nearest == NOBODY] = -1
        return labels
