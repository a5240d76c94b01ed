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
from densescan.gpu.language import Block, Pointer, own_items
from densescan.metrics import formulas
from densescan.metrics.base import CompiledMetric

SQEUCLIDEAN, SEUCLIDEAN = tl.constexpr(formulas.SQEUCLIDEAN), tl.constexpr(formulas.SEUCLIDEAN)
MANHATTAN, CHEBYSHEV = tl.constexpr(formulas.MANHATTAN), tl.constexpr(formulas.CHEBYSHEV)
COSINE = tl.constexpr(formulas.COSINE)

_ON_THE_HOST = (formulas.MINKOWSKI, formulas.HAVERSINE, formulas.GEO)
_PER_PROGRAM = tl.constexpr(128)
_UNFUSED: dict[str, Any] = {"enable_fp_fusion": False}


class Rows(NamedTuple):
    cells: Tensor  # [row, column], float32 or float64
    # [row]: first, mean, scale and length, for the unit vector `(cell - first - mean) * scale /
    # length`. None unless the metric is angular.
    directions: Tensor | None

    def subset(self, rows: Tensor | slice) -> "Rows":
        return Rows(self.cells[rows], None if self.directions is None else self.directions[rows])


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
    kind, (n_rows, width) = metric.formula.kind, X.shape
    if kind not in (formulas.COSINE, formulas.CORRELATION):
        return Rows(X, None)
    directions = X.new_empty((n_rows, 4), dtype=torch.float64)
    _find_directions[(triton.cdiv(n_rows, _PER_PROGRAM.value),)](
        X, directions, n_rows, kind == formulas.CORRELATION, width, **_UNFUSED
    )
    return Rows(X, directions)


@triton.jit
def _load_direction(rows: Rows, row: Block) -> tuple[Block, Block, Block, Block]:
    at = rows.directions + 4 * row
    return tl.load(at), tl.load(at + 1), tl.load(at + 2), tl.load(at + 3)


@triton.jit
def _cosine(a: Rows, i: Block, b: Rows, j: Block, width: tl.constexpr) -> Block:
    first_a, mean_a, scale_a, length_a = _load_direction(a, i)
    first_b, mean_b, scale_b, length_b = _load_direction(b, j)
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
    if kind != SQEUCLIDEAN and kind < MANHATTAN:
        total = tl.sqrt(total)
    return total


@triton.jit(do_not_specialize=["n_pairs"])
def _measure(
    a: Rows,
    b: Rows,
    pairs: Pointer,
    weights: Pointer,
    out: Pointer,
    n_pairs: Block,
    kind: tl.constexpr,
    width: tl.constexpr,
) -> None:
    at = own_items(_PER_PROGRAM)
    i = tl.load(pairs + 2 * at, at < n_pairs, 0).to(tl.int64)
    j = tl.load(pairs + 2 * at + 1, at < n_pairs, 0).to(tl.int64)
    if kind >= COSINE:
        tl.store(out + at, _cosine(a, i, b, j, width), at < n_pairs)
    else:
        tl.store(out + at, _minkowski(a, i, b, j, weights, kind, width), at < n_pairs)


def measure(metric: CompiledMetric, a: Rows, b: Rows, pairs: Tensor, device: Device) -> Tensor:
    """The reference distances of `pairs`, which is [pair, row of a or row of b]."""
    formula, width = metric.formula, a.cells.shape[1]
    out = pairs.new_empty(len(pairs), dtype=torch.float64)
    if formula.kind in _ON_THE_HOST:
        for block in device.blocks(len(pairs), 8 * width):
            here, there = (
                rows.cells[end].cpu().numpy()
                for rows, end in zip((a, b), pairs[block].T, strict=True)
            )
            order = np.arange(len(here))
            out[block] = torch.from_numpy(metric.paired(here, order, there, order))
    elif len(pairs):
        weights = device.tensor(formula.weights) if len(formula.weights) else None
        _measure[(triton.cdiv(len(pairs), _PER_PROGRAM.value),)](
            a, b, pairs.contiguous(), weights, out, len(pairs), formula.kind, width, **_UNFUSED
        )
    return out
