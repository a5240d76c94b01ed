"""Rows on the device: where a metric embeds them, and which of them need no search."""

from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows, load_direction
from densescan.gpu.language import Block, Pointer, launch, own_items, programs, tile_columns
from densescan.gpu.matrices import take_rows
from densescan.metrics.base import CompiledMetric
from densescan.metrics.formulas import ZERO_ROW_DISTANCE
from densescan.runtime.arrays import Array
from densescan.search.duplicates import MIXER, duplicate_sample, shows_duplicates

_PER_PROGRAM = tl.constexpr(512)
_MIXER = tl.constexpr(MIXER)


class Embedding(NamedTuple):
    rows: Rows
    radians_per_unit: Tensor | None  # None unless the rows are places on a sphere.


def embedding_of(rows: Rows, metric: CompiledMetric, device: Device) -> Embedding:
    if metric.on_sphere:
        return Embedding(rows, device.tensor([metric.radians_per_unit]))
    return Embedding(rows, None)


@triton.jit
def embedded(embedding: Embedding, row: Block, axis: Block, width: tl.constexpr) -> Block:
    """As `metric.embed`, and within its error. Axes from `width` on hold nothing of use."""
    cells = embedding.rows.cells
    if embedding.radians_per_unit is None:
        points = tl.load(cells + row * width + axis, axis < width, 0).to(tl.float64)
    else:
        lat = tl.load(cells + 2 * row) * tl.load(embedding.radians_per_unit)
        lon = tl.load(cells + 2 * row + 1) * tl.load(embedding.radians_per_unit)
        points = tl.cos(lat) * tl.where(axis == 0, tl.cos(lon), tl.sin(lon))
        points = tl.where(axis == 2, tl.sin(lat), points)
    if embedding.rows.directions is not None:
        first, mean, scale, length = load_direction(embedding.rows, row)
        points = (points - first - mean) * scale * (1 / tl.where(length > 0, length, 1.0))
    return points


@triton.jit(do_not_specialize=["n_rows"])
def _embed(
    embedding: Embedding, out: Pointer, n_rows: Block, width: tl.constexpr, columns: tl.constexpr
) -> None:
    row = tl.minimum(own_items(_PER_PROGRAM // columns), n_rows - 1)[:, None]
    for first in range(0, width, columns):
        axis = first + tl.arange(0, columns)[None, :]
        tl.store(out + row * width + axis, embedded(embedding, row, axis, width), axis < width)


def embed(rows: Rows, metric: CompiledMetric, device: Device) -> Tensor:
    """float64, except that rows which are their own embedding keep their type."""
    if metric.embeds_as_is:
        return rows.cells
    n_rows, width = len(rows.cells), metric.embedded_width(rows.cells.shape[1])
    points, columns = (
        rows.cells.new_empty((n_rows, width), dtype=torch.float64),
        tile_columns(width),
    )
    grid = (programs(n_rows, _PER_PROGRAM.value // columns),)
    launch(_embed, grid, embedding_of(rows, metric, device), points, n_rows, width, columns)
    return points


def nonzero_rows(rows: Rows, eps: float) -> Tensor | None:
    """All but `CompiledMetric.zero_rows`, or None if that is every row."""
    if rows.directions is None or eps >= ZERO_ROW_DISTANCE:
        return None
    lengths = rows.directions[:, 3]
    return None if lengths.all() else lengths.nonzero()[:, 0]


@triton.jit(do_not_specialize=["n_rows"])
def _hash_rows(words: Pointer, codes: Pointer, n_rows: Block, width: tl.constexpr) -> None:
    row, code = own_items(_PER_PROGRAM), tl.zeros([_PER_PROGRAM], tl.int64)
    for column in range(width):
        code = (code ^ code >> 32 ^ tl.load(words + row * width + column, row < n_rows)) * _MIXER
    tl.store(codes + row, code, row < n_rows)


def has_duplicates(sample: Array, n_rows: int) -> bool:
    """Whether enough rows repeat to matter."""
    return len(duplicate_sample(n_rows)) > 0 and shows_duplicates(sample, n_rows)


def merge_duplicates(X: Tensor) -> tuple[Tensor, Tensor]:
    """The first row of each set of duplicates, in order, and each row's place among those.

    Rows with one hash are compared, so a collision only leaves some duplicates unmerged.
    """
    words, codes = X.view(torch.int32), X.new_empty(len(X), dtype=torch.int64)
    launch(_hash_rows, (programs(len(X), _PER_PROGRAM),), words, codes, *words.shape)
    rows = codes.sort(stable=True)[1]
    in_order, starts = take_rows(X, rows), torch.ones_like(rows, dtype=torch.bool)
    starts[1:] = (in_order[1:] != in_order[:-1]).any(1)
    firsts, by_row = rows[starts].sort()
    codes[rows] = by_row.argsort()[starts.cumsum(0) - 1]
    return firsts, codes
