"""A fitted model."""

import dataclasses
from typing import Any

import numpy as np

from densescan.engine.settings import Settings
from densescan.engine.transform import Transform
from densescan.inputs.points import is_sparse
from densescan.inputs.sides import Sides, SideScheme
from densescan.runtime.arrays import Doubles, Int64s, Matrix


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
    index: Any = None  # Of the core points, built by the first prediction.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"index": None}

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
