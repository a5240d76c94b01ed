"""A fitted DBSCAN, and its predictions."""

import functools
from dataclasses import dataclass, replace
from importlib import import_module
from typing import Any, Self

import numpy as np

from densescan.engine.checks import check_width, checked_rows
from densescan.engine.clustering import Clustering
from densescan.engine.nearest_core import NearestCore
from densescan.engine.parameters import DbscanParameters
from densescan.engine.support import Feature
from densescan.inputs.constraints import time_limit
from densescan.inputs.devices import to_host
from densescan.inputs.points import as_queries, is_sparse
from densescan.runtime.arrays import Int64s, Matrix
from densescan.runtime.extras import import_extra


def gpu_engine() -> Any:
    """The module `on_gpu`, which loads torch and Triton."""
    for module in ("torch", "triton"):
        import_extra(module, "gpu", "The GPU")
    return import_module("densescan.engine.dbscan.on_gpu")


@dataclass(kw_only=True)
class DbscanModel(Clustering):
    parameters: DbscanParameters
    eps: float
    core_points: Matrix
    other_points: Matrix
    # A model from a file without the other rows has this instead, and blank constraints for them.
    saved_summary: dict[str, Any] | None = None
    gpu_index: Any = None  # Of the core points, built by the first prediction there.

    def on_host(self) -> Self:
        """A fit of data that is on a GPU leaves its arrays there. This brings them over."""
        for name in ("labels", "core_rows", "core_points", "other_points", "weights"):
            setattr(self, name, to_host(getattr(self, name)))
        return self

    def check_has_rows(self, job: str) -> None:
        if self.saved_summary is not None:
            raise ValueError(
                f"{job} needs every fitted row, but this model's file held only the core points. "
                "Fit again, and save with keep_rows=True (--keep-rows)."
            )

    @property
    def n_features(self) -> int:
        return len(self.transform.offsets) if self.transform else int(self.core_points.shape[1])

    @property
    def typical_distance(self) -> float:
        return self.eps

    def points(self, rows: Int64s) -> Matrix:
        self.check_has_rows("assign_noise")
        other_rows = np.delete(np.arange(len(self.labels)), self.core_rows)
        places = np.empty(len(self.labels), np.int64)
        places[np.concatenate([self.core_rows, other_rows])] = np.arange(len(places))
        places, n_cores = places[rows], len(self.core_rows)
        if places.min(initial=n_cores) >= n_cores:
            return self.other_points[places - n_cores]
        if is_sparse(self.core_points):
            from scipy import sparse

            return sparse.vstack([self.core_points, self.other_points], "csr")[places]
        points, others = self.core_points.take(places, axis=0, mode="clip"), places >= n_cores
        points[others] = self.other_points[places[others] - n_cores]
        return points

    @functools.cached_property
    def nearest_core(self) -> NearestCore:
        rows = self.core_rows
        labels, constraints = self.labels[rows], self.constraints.subset(rows)
        return NearestCore(self.core_points, labels, self.settings, self.eps, constraints, rows)

    def predict(self, X: Any, times: Any = None, groups: Any = None, device: str = "cpu") -> Any:
        if device != "cpu":
            self.settings.check_support(
                {
                    Feature.GPU: True,
                    Feature.SPARSE: is_sparse(X),
                    Feature.TIMES: times is not None or self.scheme.time_type is not None,
                    Feature.GROUPS: groups is not None or self.scheme.group_keys is not None,
                }
            )
            return gpu_engine().predict_on_gpu(self, X, device)
        points = as_queries(X, self.n_features, self.settings.metric.takes_short_types)
        check_width("DBSCAN", points.shape[1], self.n_features)
        with self.settings.pool() as pool:
            points = checked_rows(points, self.settings, pool)
            points = self.transform.apply(points) if self.transform else points
            constraints = self.scheme.encode(times, groups, points.shape[0])
            return self.on_host().nearest_core.labels(points, constraints, self.eps, pool)

    def pruned(self, min_size: int | None, min_duration: float | np.timedelta64 | None) -> Self:
        """Small or brief clusters become noise, and the rest are numbered again, in order."""
        clusters = self.labels + 1
        keep = np.bincount(clusters) >= (min_size or 0)
        if min_duration is not None:
            times, dtype = self.constraints.values[0], np.dtype(self.scheme.time_type)
            first, last = np.full(len(keep), times.max()), np.full(len(keep), times.min())
            np.minimum.at(first, clusters, times)
            np.maximum.at(last, clusters, times)
            keep &= last - first >= time_limit("The least duration", min_duration, dtype)
        keep[0] = False
        labels = np.where(keep, np.cumsum(keep) - 1, -1)[clusters]
        core_rows = self.core_rows[labels[self.core_rows] >= 0]
        cores, others = map(self.points, (core_rows, np.delete(np.arange(len(labels)), core_rows)))
        return replace(
            self, labels=labels, core_rows=core_rows, core_points=cores, other_points=others
        )
