"""Chooses the few directions that the matrix product multiplies, from a sample of the rows."""

import math
from typing import NamedTuple

import numpy as np

from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, Singles, sample_rows
from densescan.runtime.blas import single_threaded_blas
from densescan.runtime.jit.lanes import LANES
from densescan.search.product.centring import centre_rows
from densescan.search.tree.boxes import SINGLE_ROUNDOFF

BOX_AXES = 12

_PROBE_ROWS = 256
_MAX_ERROR = 0.1


class Projection(NamedTuple):
    centre: Doubles
    scales: Doubles
    directions: Singles  # [column, direction]: orthonormal, by falling variance
    rank: int  # How many directions the product takes; 0 for the columns as they are.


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


def _principal_directions(sample: Singles, count: int) -> Singles:
    """One step of subspace iteration, started from rows of the sample itself."""
    sample = sample / max(float(np.abs(sample).max()), 1e-30)
    if count < sample.shape[1]:
        starts = sample[sample_rows(len(sample), count)]
        basis = np.linalg.qr(((starts @ sample.T) @ sample).T.astype(np.float64))[0]
    else:
        basis = np.eye(sample.shape[1])
    reduced = sample @ basis.astype(np.float32)
    rotation = np.linalg.eigh((reduced.T @ reduced).astype(np.float64))[1]
    return (basis @ rotation[:, ::-1]).astype(np.float32)


def _cheapest_rank(probe: Singles, directions: Singles, radius: float, n_rows: int) -> int:
    """How many directions to multiply. Each costs time, and spares some pairs a full-width test."""
    width = probe.shape[1]
    squares = np.vecdot(probe, probe)
    projected = probe @ directions
    a, b = slice(0, None, 2), slice(1, None, 2)
    needed = (squares[a, None] + squares[b] - radius**2) / 2
    pairs = max(needed.size, 1)

    def passing(features: Singles) -> float:
        return float(np.count_nonzero(features[a] @ features[b].T >= needed) / pairs)

    def with_leftover(rank: int) -> Singles:
        kept = projected[:, :rank]
        return np.column_stack([kept, leftover_lengths(squares, kept, width)])

    # In cycles per pair. Boxes on the leading axes remove some pairs before any product.
    near, met = passing(probe), passing(with_leftover(BOX_AXES)) ** 0.5 + 0.02
    costs = {0: met * width / LANES}
    rank = 8
    while rank <= directions.shape[1]:
        product = met * (rank + 1) / LANES + width * rank / LANES / n_rows
        costs[rank] = product + (passing(with_leftover(rank)) - near) * (60 + width / 3)
        rank += max(8, 1 << rank.bit_length() - 3)
    return min(costs, key=costs.__getitem__)


@np.errstate(under="ignore")
def choose_projection(
    X: Array, metric: CompiledMetric, scales: Doubles, radius: float
) -> Projection:
    """Find principal directions from a small sample. `radius` is in the trees' scale."""
    n_rows, width = len(X), metric.embedded_width(X.shape[1])
    count = min(max(n_rows // 96, BOX_AXES), 256, width if width <= 64 else width // 2)
    while count > 1 and projection_error(width, count) > _MAX_ERROR:
        count //= 2
    sampled = metric.embed(X.take(sample_rows(n_rows, 10 * count + 64), axis=0))
    centre, sample = _centre_without_outliers(sampled, scales)
    probed = n_rows - 1 - sample_rows(n_rows, _PROBE_ROWS)
    probe = centre_rows(metric.embed(X.take(probed, axis=0)), centre, scales)
    with single_threaded_blas():
        directions = _principal_directions(sample, count)
        rank = _cheapest_rank(probe, directions, radius, n_rows)
    directions = np.ascontiguousarray(directions[:, : max(rank, BOX_AXES)])
    return Projection(centre, scales, directions, rank)
