"""Rows on the device: where a metric embeds them, and which of them need no search."""

import torch
from torch import Tensor

from densescan.algorithms.duplicates import heap_sample, shows_heaps
from densescan.gpu.formulas import Rows
from densescan.metrics.base import CompiledMetric
from densescan.metrics.sphere import Haversine


def embed(rows: Rows, metric: CompiledMetric) -> Tensor:
    """As `metric.embed`, and within its error, but float32 stays so where nothing is computed."""
    if rows.directions is not None:
        first, mean, scale, length = rows.directions.T[:, :, None]
        points = (rows.cells - first).sub_(mean).mul_(scale)
        return points.div_(length.where(length > 0, 1))
    if isinstance(metric, Haversine):
        lat, lon = (rows.cells.double() * metric.radians_per_unit).T
        ring = lat.cos()
        return torch.stack([ring * lon.cos(), ring * lon.sin(), lat.sin()], 1)
    return rows.cells


def sociable_rows(rows: Rows, eps: float) -> Tensor | None:
    """All but `CompiledMetric.isolated_rows`, or None if that is every row."""
    if rows.directions is None or eps >= 1:
        return None
    has_direction = rows.directions[:, 3] > 0
    return None if has_direction.all() else has_direction.nonzero()[:, 0]


def merge_heaps(X: Tensor) -> tuple[Tensor, Tensor] | None:
    """The first row of each heap of equal rows, in order, and each row's place among those.

    None when too few rows repeat to matter.
    """
    sample = heap_sample(len(X))
    if len(sample) == 0 or not shows_heaps(X[torch.from_numpy(sample)].cpu().numpy(), len(X)):
        return None
    heap_of = X.unique(dim=0, return_inverse=True)[1]
    heaps, rows = heap_of.sort(stable=True)
    firsts, by_row = rows[heaps.diff(prepend=heaps[:1] - 1) > 0].sort()
    return firsts, by_row.argsort()[heap_of]
