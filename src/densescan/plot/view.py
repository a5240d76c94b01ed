"""Clustered points as a picture shows them: in two dimensions, sampled, framed and coloured."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from densescan.engine.outlines import outlines, unwrapped
from densescan.engine.transform import fit_transform
from densescan.inputs.axis_names import latitude_first
from densescan.inputs.containers import column_names
from densescan.inputs.devices import to_host
from densescan.inputs.points import as_dense, as_matrix, check_finite, is_sparse
from densescan.runtime.arrays import Array, Doubles, Int64s, sample_rows
from densescan.runtime.threads import ThreadPool

NOISE_COLOUR = "#b9bec4"
PALETTE = [
    "#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#17becf",
    "#e377c2", "#8c564b", "#bcbd22", "#0b4f8a", "#f2b600", "#00876c",
]  # fmt: skip
_MOST_OUTLINES = 2000
_SHOWN_OF_EACH = 3


@dataclass(frozen=True)
class View:
    xy: Doubles  # For geographic data, longitude and latitude.
    labels: Int64s
    axis_names: tuple[str, str]
    geographic: bool

    @property
    def by_size(self) -> Int64s:
        """The labels, largest cluster first."""
        sizes = np.bincount(self.labels + 1)[1:]
        return np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]

    @property
    def colours(self) -> Array:
        """By label, with noise last. The largest clusters all differ."""
        colours = np.full(self.labels.max() + 2, NOISE_COLOUR)
        colours[self.by_size] = np.resize(PALETTE, len(self.by_size))
        return colours

    def sample(self, size: int) -> Int64s:
        """About so many rows, some of every cluster, with noise first so that it lies beneath."""
        order = np.argsort(self.labels, kind="stable")
        shown = np.zeros(len(order), bool)
        shown[sample_rows(len(order), size)] = True
        starts = np.flatnonzero(np.diff(self.labels[order], prepend=-2))
        each = max(min(_SHOWN_OF_EACH, size // len(starts)), 1)
        shown[(starts[:, None] + np.arange(each)).clip(max=len(order) - 1)] = True
        return order[shown]

    def frame(self) -> Doubles:
        """The lowest and highest corner of a box round the clustered points, less far strays."""
        xy = self.xy[self.labels >= 0] if self.labels.max() >= 0 else self.xy
        low, high = np.quantile(xy, [0.02, 0.98], axis=0)
        room = (high - low).max() / 2 or np.inf
        near = xy[((xy >= low - room) & (xy <= high + room)).all(axis=1)]
        low, high = near.min(axis=0), near.max(axis=0)
        margin = 0.06 * (high - low).max() or 1e-3
        return np.array([low - margin, high + margin])

    def hulls(self) -> dict[int, Doubles]:
        """The corners of the largest clusters' outlines, by label."""
        chosen = self.by_size[:_MOST_OUTLINES]
        numbers = np.full(self.labels.max() + 2, -1)
        numbers[chosen] = np.arange(len(chosen))
        shapes = outlines(self.xy, numbers[self.labels], np.ptp(self.frame(), axis=0).max() / 400)
        return {
            int(label): np.array(shape.exterior.coords)
            for label, shape in zip(chosen, shapes, strict=True)
        }


def _middle_longitude(longitudes: Doubles) -> float:
    """Opposite the widest empty stretch, so that the map is cut where nothing is."""
    taken = np.unique(np.floor(longitudes) % 360)
    gaps = np.diff(taken, append=taken[0] + 360)
    return 0.0 if gaps.max() < 20 else float(taken[gaps.argmax()] + gaps.max() / 2) % 360 - 180


def view_of(X: Any, labels: Any, metric: str = "euclidean", names: Any = None) -> View:
    names = (column_names(X) or []) if names is None else list(names)
    points, labels = as_matrix(latitude_first(X, metric), short=True), np.asarray(to_host(labels))
    if labels.shape != points.shape[:1] or labels.dtype.kind not in "iu":
        raise ValueError(f"labels must be {points.shape[0]} whole numbers, one for each row of X.")
    check_finite(points, ThreadPool(1))
    labels, width = labels.astype(np.int64).clip(-1), points.shape[1]
    if metric in ("geo", "haversine"):
        lat, lon = (points if metric == "geo" else np.degrees(points)).astype(np.float64).T
        middle = _middle_longitude(lon[labels >= 0] if labels.max() >= 0 else lon)
        return View(
            np.column_stack([unwrapped(lon, middle), lat]), labels, ("longitude", "latitude"), True
        )
    components = ("first principal component", "second principal component")
    if is_sparse(points) and min(points.shape) > 2:
        from scipy.sparse.linalg import svds

        left, values, _ = svds(points, 2, rng=0)
        return View((left * values)[:, ::-1], labels, components, False)
    points = as_dense(points)
    if width > 3 and len(points) > 1:
        sample = points[sample_rows(len(points), 5000)]
        return View(fit_transform(sample, None, 2).apply(points), labels, components, False)
    names = [str(name) for name in names] if len(names) == width else ["x", "y"]
    if width == 1:
        return View(np.column_stack([points, labels]), labels, (names[0], "cluster"), False)
    return View(points[:, :2].astype(np.float64), labels, (names[0], names[1]), False)
