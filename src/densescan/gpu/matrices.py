"""Two plain passes over a matrix, at which torch is slow when the rows are short."""

import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.language import (
    INFINITY,
    Block,
    Pointer,
    launch,
    own_items,
    programs,
    tile_columns,
)
from densescan.runtime.arrays import Array, Int64s

_COPIED_CELLS, _SCANNED_CELLS = tl.constexpr(1024), tl.constexpr(8192)  # By each program.


@triton.jit(do_not_specialize=["count"])
def _take_rows(
    X: Pointer,
    rows: Pointer,
    out: Pointer,
    count: Block,
    width: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    at = own_items(_COPIED_CELLS // columns)[:, None]
    row = tl.load(rows + at, at < count, 0).to(tl.int64)
    for first in range(0, width, columns):
        column = first + tl.arange(0, columns)[None, :]
        real = (at < count) & (column < width)
        tl.store(out + at * width + column, tl.load(X + row * width + column, real), real)


def take_rows(X: Tensor, rows: Tensor, out: Tensor | None = None) -> Tensor:
    """`X[rows]`, which fills the start of `out` if that is given."""
    count, width = rows.shape[0], X.shape[1]
    out = X.new_empty((count, width)) if out is None else out
    columns = tile_columns(width)
    grid = (programs(count, _COPIED_CELLS.value // columns),)
    launch(_take_rows, grid, X, rows.contiguous(), out, count, width, columns)
    return out


@triton.jit(do_not_specialize=["n_rows", "out_row"])
def _record_magnitudes(
    X: Pointer,
    out: Pointer,
    n_rows: Block,
    out_row: Block,
    width: tl.constexpr,
    columns: tl.constexpr,
) -> None:
    row = own_items(_SCANNED_CELLS // columns)[:, None]
    for first in range(0, width, columns):
        column = first + tl.arange(0, columns)
        real = (row < n_rows) & (column < width)[None, :]
        sizes = tl.abs(tl.load(X + row * width + column[None, :], real, 0))
        largest = tl.max(tl.where(sizes < INFINITY, sizes, INFINITY), 0)
        so_far = out + out_row.to(tl.int64) * width + column
        larger = largest > tl.load(so_far, column < width, INFINITY)
        tl.atomic_max(so_far, largest, larger, sem="relaxed")


def survey(X: Tensor, rows: Int64s, device: Device) -> tuple[Array, Array]:
    """On the host: some rows, and a row of each column's largest magnitude, with NaN as inf."""
    (n_rows, width), columns = X.shape, tile_columns(X.shape[1])
    both = take_rows(X, device.tensor(rows), X.new_zeros((len(rows) + 1, width)))
    grid = (programs(n_rows, _SCANNED_CELLS.value // columns),)
    launch(_record_magnitudes, grid, X, both, n_rows, len(rows), width, columns, num_warps=8)
    on_host = both.cpu().numpy()
    return on_host[:-1], on_host[-1:]
