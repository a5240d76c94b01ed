"""The reference formulas on the device, rounding for rounding as in `metrics/formulas.py`.

Addition, multiplication, division and the square root round alike everywhere, as long as none is
fused. Sines and powers do not, so the host measures the pairs of metrics that need them.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.language import Block, Pointer, launch, own_items, programs
from densescan.gpu.matrices import take_rows
from densescan.metrics import formulas
from densescan.metrics.base import CompiledMetric

EUCLIDEAN, SEUCLIDEAN = tl.constexpr(formulas.EUCLIDEAN), tl.constexpr(formulas.SEUCLIDEAN)
MANHATTAN, CHEBYSHEV = tl.constexpr(formulas.MANHATTAN), tl.constexpr(formulas.CHEBYSHEV)

_ON_THE_DEVICE = (
    formulas.EUCLIDEAN,
    formulas.SQEUCLIDEAN,
    formulas.SEUCLIDEAN,
    formulas.MANHATTAN,
    formulas.CHEBYSHEV,
    formulas.COSINE,
    formulas.CORRELATION,
)
_ON_THE_HOST = (formulas.MINKOWSKI, formulas.HAVERSINE, formulas.GEO)
_PER_PROGRAM = tl.constexpr(128)
_UNFUSED: dict[str, Any] = {"enable_fp_fusion": False}


class Rows(NamedTuple):
    cells: Tensor  # [row, column], float32 or float64
    # [row]: first, mean, scale and length, for the unit vector `(cell - first - mean) * scale /
    # length`. None unless the metric is angular.
    directions: Tensor | None

    def subset(self, rows: Tensor) -> "Rows":
        directions = None if self.directions is None else take_rows(self.directions, rows)
        return Rows(take_rows(self.cells, rows), directions)


class Placed(NamedTuple):
    rows: Rows
    order: Tensor  # [position]: the row


@triton.jit
def _cell(cells: Pointer, row: Block, column: Block, width: tl.constexpr) -> Block:
    return tl.load(cells + row * width + column).to(tl.float64)


@triton.jit
def _squared_length(
    cells: Pointer, row: Block, first: Block, mean: Block, scale: Block, width: tl.constexpr
) -> Block:
    total = tl.zeros_like(first)
    for column in range(width):
        value = (_cell(cells, row, column, width) - first - mean) * scale
        total += value * value
    return total


@triton.jit(do_not_specialize=["n_rows"])
def _find_directions(
    cells: Pointer, out: Pointer, n_rows: Block, centred: tl.constexpr, width: tl.constexpr
) -> None:
    at = own_items(_PER_PROGRAM)
    row = tl.minimum(at, n_rows - 1)
    first = tl.zeros([_PER_PROGRAM], tl.float64)
    mean = first
    if centred:
        first = _cell(cells, row, 0, width)
        for column in range(width):
            mean += _cell(cells, row, column, width) - first
        mean /= width
    one = tl.full([_PER_PROGRAM], 1, tl.float64)
    total = _squared_length(cells, row, first, mean, one, width)
    scale = tl.where(total < 1, one * 2.0**600, one * 2.0**-600)
    scale = tl.where((total > one * 1e-200) & (total < one * 1e200), one, scale)
    length = tl.sqrt(_squared_length(cells, row, first, mean, scale, width))
    tl.store(out + 4 * at, first, at < n_rows)
    tl.store(out + 4 * at + 1, mean, at < n_rows)
    tl.store(out + 4 * at + 2, scale, at < n_rows)
    tl.store(out + 4 * at + 3, length, at < n_rows)


def as_rows(X: Tensor, metric: CompiledMetric) -> Rows:
    """All rows pass through here before they are embedded or measured."""
    kind, (n_rows, width) = metric.formula.kind, X.shape
    if kind not in _ON_THE_DEVICE + _ON_THE_HOST:
        raise NotImplementedError(f"gpu/formulas.py has no formula for metric {metric.name!r}.")
    if not metric.is_angular:
        return Rows(X, None)
    directions = X.new_empty((n_rows, 4), dtype=torch.float64)
    grid, centred = (programs(n_rows, _PER_PROGRAM),), kind == formulas.CORRELATION
    launch(_find_directions, grid, X, directions, n_rows, centred, width, **_UNFUSED)
    return Rows(X, directions)


@triton.jit
def load_direction(rows: Rows, row: Block) -> tuple[Block, Block, Block, Block]:
    at = rows.directions + 4 * row
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3)


@triton.jit
def _cosine(a: Rows, i: Block, b: Rows, j: Block, width: tl.constexpr) -> Block:
    first_a, mean_a, scale_a, length_a = load_direction(a, i)
    first_b, mean_b, scale_b, length_b = load_direction(b, j)
    total = tl.zeros_like(first_a)
    for column in range(width):
        gap = (_cell(a.cells, i, column, width) - first_a - mean_a) * scale_a / length_a
        gap -= (_cell(b.cells, j, column, width) - first_b - mean_b) * scale_b / length_b
        total += gap * gap
    return tl.where((length_a == 0) | (length_b == 0), 1.0, total / 2)


@triton.jit
def _minkowski(
    a: Rows, i: Block, b: Rows, j: Block, weights: Pointer, kind: tl.constexpr, width: tl.constexpr
) -> Block:
    total = tl.zeros(i.shape, tl.float64)
    for column in range(width):
        gap = tl.abs(_cell(a.cells, i, column, width) - _cell(b.cells, j, column, width))
        term = gap if kind == MANHATTAN else gap * gap
        if weights is not None:
            weight = tl.load(weights + column)
            term = tl.where(weight > 0, term / weight if kind == SEUCLIDEAN else term * weight, 0.0)
        total = tl.maximum(total, gap) if kind == CHEBYSHEV else total + term
    if kind == EUCLIDEAN or kind == SEUCLIDEAN:
        total = tl.sqrt(total)
    return total


@triton.jit(do_not_specialize=["n_pairs"])
def _measure(
    a: Placed,
    b: Placed,
    pairs: Pointer,
    weights: Pointer,
    out: Pointer,
    n_pairs: Block,
    kind: tl.constexpr,
    width: tl.constexpr,
) -> None:
    at = own_items(_PER_PROGRAM)
    i = tl.load(a.order + tl.load(pairs + 2 * at, at < n_pairs, 0))
    j = tl.load(b.order + tl.load(pairs + 2 * at + 1, at < n_pairs, 0))
    if a.rows.directions is not None:
        tl.store(out + at, _cosine(a.rows, i, b.rows, j, width), at < n_pairs)
    else:
        tl.store(out + at, _minkowski(a.rows, i, b.rows, j, weights, kind, width), at < n_pairs)


def measure(metric: CompiledMetric, a: Placed, b: Placed, pairs: Tensor, device: Device) -> Tensor:
    """The reference distances of `pairs`, which is [pair, position in a or in b]."""
    formula, count, width = metric.formula, len(pairs), a.rows.cells.shape[1]
    out = pairs.new_empty(count, dtype=torch.float64)
    if formula.kind in _ON_THE_HOST:
        for block in device.blocks(count, 8 * width):
            here, there = (
                take_rows(placed.rows.cells, placed.order[end]).cpu().numpy()
                for placed, end in zip((a, b), pairs[block].T, strict=True)
            )
            order = np.arange(len(here))
            out[block] = device.tensor(metric.paired(here, order, there, order))
    else:
        weights = device.tensor(formula.weights) if len(formula.weights) else None
        grid = (programs(count, _PER_PROGRAM),)
        launch(_measure, grid, a, b, pairs, weights, out, count, formula.kind, width, **_UNFUSED)
    return out
