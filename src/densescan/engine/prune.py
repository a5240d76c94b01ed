"""Turns small or brief clusters into noise."""

import dataclasses

import numpy as np

from densescan.engine.clustering import Clustering
from densescan.inputs.sides import time_limit


def prune(
    model: Clustering, min_size: int | None, min_duration: float | np.timedelta64 | None
) -> Clustering:
    """The clusters that remain are numbered from 0 again, in the same order."""
    clusters = model.labels + 1
    keep = np.bincount(clusters) >= (min_size or 0)
    if min_duration is not None:
        times = model.sides.values[0]
        first, last = np.full(len(keep), times.max()), np.full(len(keep), times.min())
        np.minimum.at(first, clusters, times)
        np.maximum.at(last, clusters, times)
        keep &= last - first >= time_limit(
            "The least duration", min_duration, np.dtype(model.scheme.time_type)
        )
    keep[0] = False
    labels = np.where(keep, np.cumsum(keep) - 1, -1)[clusters]
    core_rows = model.core_rows[labels[model.core_rows] >= 0]
    return dataclasses.replace(
        model,
        labels=labels,
        core_rows=core_rows,
        core_points=model.points(core_rows),
        other_points=model.points(np.delete(np.arange(len(labels)), core_rows)),
        index=None,
    )
