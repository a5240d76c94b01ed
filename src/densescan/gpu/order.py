"""The order of a Hilbert curve through a grid, with a finer grid in each crowded cell."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import Block, Pointer, own_items

_MAX_AXES = 8
_CODE_BITS = tl.constexpr(30)
_PER_PROGRAM = tl.constexpr(256)
_CROWD = 128
_MOST_ROUNDS = 16
_SAMPLES, _MOST_SAMPLES_EACH, _FEWEST_SAMPLES_EACH = 2**16, 512, 8
_STRAYS = 128  # One sampled row in this many, at each end of an axis, may fall off its grid.


@triton.jit
def _hilbert_code(head: Block, cells: tl.tuple, bits: tl.constexpr) -> Block:
    """Skilling's method, as in `search/grid_order.py`. `head` is the cell on the first axis."""
    code = tl.zeros_like(head)
    parity = tl.zeros_like(head)
    for bit in tl.static_range(bits - 1, -1, -1):
        below = (1 << bit) - 1
        high = (head >> bit) & 1
        head ^= high * below
        parity ^= high
        code = code << 1 | parity
        turned = ()
        for axis in tl.static_range(len(cells)):
            high = (cells[axis] >> bit) & 1
            swap = (head ^ cells[axis]) & (1 - high) * below
            head ^= high * below | swap
            turned += (cells[axis] ^ swap,)  # type: ignore[assignment]
            parity ^= high
            code = code << 1 | parity
        cells = turned
    return code


@triton.jit
def _cell(row: Pointer, axes: Pointer, grids: Pointer, at: Block, bits: tl.constexpr) -> Block:
    share = (tl.load(row + tl.load(axes + at)) - tl.load(grids + 2 * at)) * tl.load(
        grids + 2 * at + 1
    )
    cell = tl.where(share > 0, share, 0.0) * (1 << bits)  # NaN too goes to an edge.
    return tl.minimum(cell, (1 << bits) - 1).to(tl.int32)


@triton.jit(do_not_specialize=["count"])
def _fill_codes(
    points: Pointer,
    rows: Pointer,
    runs: Pointer,
    axes: Pointer,
    grids: Pointer,
    codes: Pointer,
    count: Block,
    width: tl.constexpr,
    n_axes: tl.constexpr,
) -> None:
    at = own_items(_PER_PROGRAM)
    row = points + tl.load(rows + at, at < count, 0).to(tl.int64) * width
    grid = tl.load(runs + at, at < count, 0) * n_axes
    bits: tl.constexpr = _CODE_BITS.value // n_axes
    cells = ()
    for axis in tl.static_range(1, n_axes):
        cells += (_cell(row, axes, grids, grid + axis, bits),)  # type: ignore[assignment]
    code = _hilbert_code(_cell(row, axes, grids, grid, bits), cells, bits)
    tl.store(codes + at, code, at < count)


def _lay_grids(
    points: Tensor, scales: Tensor, rows: Tensor, starts: Tensor, sizes: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """From a sample of each run of `rows`: its widest axes, a cube on them, and its scaled side.

    A cube is [run, axis, corner or inverse side], in the points' own units.
    """
    each = min(max(_SAMPLES // len(sizes), _FEWEST_SAMPLES_EACH), _MOST_SAMPLES_EACH)
    steps = torch.arange(each, device=rows.device, dtype=torch.float64)
    shares = (steps + (steps * 0.618034).frac()) / each  # No period that data could share.
    picked = rows[starts[:, None] + (sizes[:, None] * shares).long()]
    sample = points[picked].sort(1)[0]
    low, high = sample[:, each // _STRAYS].double(), sample[:, -1 - each // _STRAYS].double()
    spans, axes = ((high - low) * scales).topk(min(len(scales), _MAX_AXES))
    inverse = scales[axes] / (1.25 * spans[:, :1])
    corners = low.gather(1, axes) - 0.1 / inverse
    return axes.contiguous(), torch.stack([corners, inverse], 2), spans[:, 0]


def _crowded_runs(keys: Tensor) -> tuple[Tensor, Tensor]:
    """Where each long run of equal keys starts, and its size."""
    probes = keys[:: _CROWD // 2]
    crowded = probes[2:][probes[2:] == probes[:-2]].unique_consecutive()
    starts = torch.searchsorted(keys, crowded)
    return starts, torch.searchsorted(keys, crowded, right=True) - starts


def _codes(points: Tensor, rows: Tensor, runs: Tensor, axes: Tensor, grids: Tensor) -> Tensor:
    codes = torch.empty_like(rows)
    _fill_codes[(triton.cdiv(len(rows), _PER_PROGRAM.value),)](
        points, rows, runs, axes, grids, codes, len(rows), points.shape[1], axes.shape[1]
    )
    return codes


def curve_order(points: Tensor, scales: Tensor, radius: float) -> Tensor:
    """Rows as int32. Points that lie within the scaled `radius` may come in any order."""
    rows = torch.arange(len(points), dtype=torch.int32, device=points.device)
    size = rows.new_full((1,), len(rows), dtype=torch.int64)
    axes, grids, _ = _lay_grids(points, scales, rows, size - size, size)
    keys, order = _codes(points, rows, torch.zeros_like(rows), axes, grids).sort()
    rows, places = order.int(), None  # `keys` belong to these places of `rows`, at first to all.
    for _ in range(_MOST_ROUNDS):
        starts, sizes = _crowded_runs(keys)
        if len(starts) == 0:
            break
        starts = starts if places is None else places[starts]
        axes, grids, sides = _lay_grids(points, scales, rows, starts, sizes)
        sizes = sizes * (sides > radius / 2)
        runs = torch.repeat_interleave(sizes)
        if len(runs) == 0:
            break
        places = (starts - sizes.cumsum(0) + sizes)[runs] + torch.arange(
            len(runs), device=runs.device
        )
        crowded = rows[places]
        keys, order = (
            runs << _CODE_BITS.value | _codes(points, crowded, runs.int(), axes, grids)
        ).sort()
        rows[places] = crowded[order]
    return rows
