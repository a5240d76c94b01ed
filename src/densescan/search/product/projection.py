"""Chooses what the product multiplies, and how finely, from a sample of the rows."""

import math
from typing import NamedTuple

import numpy as np

from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Singles, sample_rows
from densescan.runtime.blas import single_threaded_blas
from densescan.runtime.jit.lanes import LANES
from densescan.search.product.centring import centre_rows
from densescan.search.product.rounding import dot_for, error_at_peak, typical_error
from densescan.search.tree.boxes import SINGLE_ROUNDOFF

BOX_AXES = 12

_PROBE_ROWS = 256
_MAX_ERROR = 0.1
_SHRINKING = (
    3  # While its radius shrinks, a k-NN search meets this many times k near rows, or more.
)


class Projection(NamedTuple):
    centre: Doubles
    scales: Doubles
    # [column, direction]: `rank` orthonormal ones for the product, and then the axes of the boxes.
    directions: Singles
    rank: int  # 0 if the product takes the columns as they are.
    dtype: type  # Of the rounded features.
    rounding: float  # How far that typically moves them, as a share of their length.
    boxes_prune: bool  # Whether the boxes spare a query most of the rows.
    near_share: float  # Of all pairs.


def projection_error(width: int, rank: int) -> float:
    """How far float32 can move a row's projection, as a share of the row's length.

    Each coordinate is a sum of `width` rounded products with a rounded unit vector.
    """
    return 1.1 * (width + 16) * SINGLE_ROUNDOFF * math.sqrt(max(rank, 1))


def product_error(width: int, rank: int) -> float:
    """The share of `|a|² + |b|²` by which the product may misstate a squared distance.

    With e the projection's error: the projections' dot product is off by (2e + e²)|a||b| and its
    rounding by 1.6e|a||b|, each squared length by e, and centring costs 4 roundoffs.
    """
    return 6 * projection_error(width, rank)


def leftover_lengths(squares: Singles, projected: Singles, width: int) -> Singles:
    """An upper bound on the length of what the projection leaves of each row."""
    error = projection_error(width, projected.shape[1])
    return np.sqrt(squares * (1 + 5 * error) - np.vecdot(projected, projected) + 1e-30)


@np.errstate(all="ignore")
def _centre_without_outliers(points: Doubles, scales: Doubles) -> tuple[Doubles, Singles]:
    """The mean of the ordinary rows, and those rows centred."""
    centre = np.nan_to_num(points.mean(axis=0))
    rows = centre_rows(points, centre, scales)
    squares = np.vecdot(rows, rows)
    ordinary = squares <= 100 * np.median(squares)
    if ordinary.all():
        return centre, rows
    centre = np.nan_to_num(points[ordinary].mean(axis=0))
    return centre, centre_rows(points[ordinary], centre, scales)


def _principal_directions(sample: Singles, count: int) -> Doubles:
    """One step of subspace iteration, started from rows of the sample itself."""
    sample = sample / max(float(np.abs(sample).max()), 1e-30)
    if count < sample.shape[1]:
        starts = sample[sample_rows(len(sample), count)]
        basis = np.linalg.qr(((starts @ sample.T) @ sample).T.astype(np.float64))[0]
    else:
        basis = np.eye(sample.shape[1])
    reduced = sample @ basis.astype(np.float32)
    rotation = np.linalg.eigh((reduced.T @ reduced).astype(np.float64))[1]
    return basis @ rotation[:, ::-1]


def _even_mix(rank: int) -> Doubles:
    """A rotation that spreads each direction over all, so that none is too small to round well."""
    halves = np.arange(rank) + 0.5
    return np.cos(np.pi / rank * np.outer(halves, halves)) * math.sqrt(2 / rank)


class _Trial:
    """Pairs of sampled rows, on which to try each way of filtering."""

    def __init__(self, rows: Singles, n_queries: int, directions: Singles) -> None:
        self.rows, self._a, self._b = rows, slice(n_queries), slice(n_queries, None)
        self._squares, self._projected = np.vecdot(rows, rows), rows @ directions
        self._lengths = self._squares[self._a, None] + self._squares[self._b]
        self.apart = self._lengths - 2 * self._products(rows)

    def _products(self, features: Singles) -> Singles:
        return features[self._a] @ features[self._b].T

    def box_gaps(self) -> Singles:
        """The squared distances along the axes of the boxes."""
        axes = self._projected[:, :BOX_AXES]
        squares = np.vecdot(axes, axes)
        return squares[self._a, None] + squares[self._b] - 2 * self._products(axes)

    def totals(self, rank: int) -> tuple[Singles, Singles]:
        """The pairs' totals before rounding, and the squared lengths that rounding scales with."""
        if not rank:
            return self.apart, self._lengths
        kept = self._projected[:, :rank]
        leftovers = leftover_lengths(self._squares, kept, self.rows.shape[1])
        rounded = np.vecdot(kept, kept)
        totals = self._lengths - 2 * self._products(np.column_stack([kept, leftovers]))
        return totals, rounded[self._a, None] + rounded[self._b]


def _share(flags: Array) -> float:
    return float(np.count_nonzero(flags) / max(flags.size, 1))


def _cheapest_filter(
    trial: _Trial, limits: Singles, most: int, met: float, n_rows: int
) -> tuple[int, type, float]:
    """The rank, type and rounding. More bits cost time, and spare some pairs a closer look."""
    width, costs = trial.rows.shape[1], {}  # In cycles for each pair.
    rank = 0
    while rank <= most:
        totals, rounded = trial.totals(rank)
        for dtype in np.int16, np.int8:
            if rank:  # Evenly mixed features peak as normal numbers do.
                rounding = error_at_peak(math.sqrt(2 * math.log(2 * rank) / rank), rank, dtype)
            else:
                rounding = typical_error(trial.rows[:LANES], dtype)
            words = (rank or width) * np.dtype(dtype).itemsize / 4
            product = (met * words * dot_for(dtype).cycles + width * rank / n_rows) / LANES
            passing = _share(totals - np.float32(2 * rounding) * rounded <= limits)
            costs[rank, dtype, rounding] = product + passing * (250 + width / 8)
        rank += max(8, 1 << max(rank.bit_length() - 3, 0))
    return min(costs, key=costs.__getitem__)


@np.errstate(all="ignore")
def choose_projection(
    X: Array, metric: CompiledMetric, scales: Doubles, radius: float, k: int
) -> Projection:
    """For queries within `radius`, in the trees' scale, or else for the `k` nearest rows."""
    n_rows, width = len(X), metric.embedded_width(X.shape[1])
    count = min(max(n_rows // 96, BOX_AXES), 256, width if width <= 64 else width // 2)
    while count > 1 and projection_error(width, count) > _MAX_ERROR:
        count //= 2
    sampled = metric.embed(X.take(sample_rows(n_rows, 10 * count + 64), axis=0))
    centre, sample = _centre_without_outliers(sampled, scales)
    probed = n_rows - 1 - sample_rows(n_rows, _PROBE_ROWS)
    probe = centre_rows(metric.embed(X.take(probed, axis=0)), centre, scales)
    queries, targets = (probe[::4], sample) if k else (probe[::2], probe[1::2])
    with single_threaded_blas():
        principal = _principal_directions(sample, count)
        trial = _Trial(np.vstack([queries, targets]), len(queries), principal.astype(np.float32))
        limits = np.full((1, 1), radius**2, np.float32)
        if k:
            place = min(_SHRINKING * k * len(targets) // n_rows, len(targets) - 1)
            limits = np.partition(trial.apart, place)[:, place, None]
        met = min(_share(trial.box_gaps() <= limits) ** 0.5 + 0.02, 1)
        rank, dtype, rounding = _cheapest_filter(trial, limits, principal.shape[1], met, n_rows)
        mixed = principal[:, :rank] @ _even_mix(rank) if rank else principal[:, :0]
    directions = np.hstack([mixed, principal[:, :BOX_AXES]]).astype(np.float32)
    return Projection(
        centre, scales, directions, rank, dtype, rounding, met < 0.5, _share(trial.apart <= limits)
    )
