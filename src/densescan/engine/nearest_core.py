"""The label of the nearest core point, for `predict` and for assigning noise."""

import math
from dataclasses import dataclass, field

import numpy as np

from densescan.engine.settings import Settings
from densescan.inputs.constraints import NO_CONSTRAINTS, Constraints
from densescan.runtime.arrays import Int64s, Matrix
from densescan.runtime.threads import ThreadPool
from densescan.search.index import Index, build_index
from densescan.search.knn.in_tree import TreeIndex
from densescan.search.knn.lists import NOBODY
from densescan.search.method import Method

_SOME_NEIGHBOURS = 4


@dataclass
class NearestCore:
    cores: Matrix
    core_labels: Int64s
    settings: Settings
    eps: float = math.inf  # The radius that most queries will have.
    constraints: Constraints = NO_CONSTRAINTS
    rows: Int64s | None = None  # The cores' columns among precomputed distances.
    _indexes: dict[float, Index] = field(default_factory=dict)  # By the eps that they expect.

    def _index_for(self, eps: float, pool: ThreadPool) -> Index:
        if eps not in self._indexes:
            self._indexes[eps] = build_index(
                self.cores,
                self.settings.metric,
                pool,
                eps=eps,
                k=_SOME_NEIGHBOURS,
                constraints=self.constraints,
                method=Method(self.settings.algorithm),
                batch_size=self.settings.batch_size,
                merge_duplicates=True,
            )
        return self._indexes[eps]

    def labels(
        self, X: Matrix, constraints: Constraints, radius: float, pool: ThreadPool
    ) -> Int64s:
        """-1 for a row with no core point within the radius."""
        if X.shape[0] == 0 or len(self.core_labels) == 0:
            return np.full(X.shape[0], -1)
        eps = self.eps
        index = self._index_for(eps, pool)
        if radius > eps and isinstance(index, TreeIndex) and index.plan.projection:
            index = self._index_for(math.inf, pool)  # Its product suits only its own radius.
        X = X[:, self.rows] if self.settings.metric.is_precomputed else X
        nearest = index.nearest(X, constraints, 1, radius, pool).targets[:, 0]
        labels = self.core_labels.take(nearest, mode="clip")
        labels[nearest == NOBODY] = -1
        return labels
