"""The order of a Hilbert curve through a grid, with a finer grid in each crowded cell."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import INFINITY, Block, Pointer, launch, own_items, programs

_MAX_AXES = tl.constexpr(8)
_CODE_BITS = tl.constexpr(30)
_PER_PROGRAM = tl.constexpr(256)
_PROBE_STEP = tl.constexpr(64)  # A cell is crowded if it holds three probes.
_MOST_ROUNDS = 16
# A grid covers what each of these groups of sampled rows spans, so strays cannot stretch it.
_GROUPS, _GROUP_ROWS = tl.constexpr(4), tl.constexpr(128)

# A run is a stretch of the order with a grid of its own. Its record holds where it starts in the
# order and among the round's keys, and for each axis a column, a corner and an inverse side.
_START, _FIRST_KEY, _AXES = (tl.constexpr(field) for field in range(3))
_ONE_RUN = tl.constexpr(2**32)  # A tally counts runs in its upper half, and keys in its lower.


@triton.jit
def _hilbert_code(head: Block, cells: tl.tuple, bits: tl.constexpr) -> Block:
    """Skilling's method, as in the CPU's `grid_order.py`. `head` is the cell on the first axis."""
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
def _record(runs: Pointer, run: Block, n_axes: tl.constexpr) -> Pointer:
    return runs + run * (_AXES + 3 * n_axes)


@triton.jit
def _widest_axes(
    points: Pointer, sample: Block, scales: Pointer, width: tl.constexpr, n_axes: tl.constexpr
) -> tuple[Block, Block, Block]:
    """The columns, low ends and scaled spans of the sample's `n_axes` widest axes."""
    axis = tl.arange(0, _MAX_AXES)
    columns, lows = tl.zeros([_MAX_AXES], tl.int32), tl.zeros([_MAX_AXES], tl.float64)
    spans = lows - 1
    for column in range(width):
        values = tl.load(points + sample * width + column).to(tl.float64)
        low, high = tl.max(tl.min(values, 1)), tl.min(tl.max(values, 1))
        span = (high - low) * tl.load(scales + column)
        narrowest = axis == tl.argmin(tl.where(axis < n_axes, spans, INFINITY), 0)
        wider = narrowest & ((span > spans) | (spans < 0))
        columns, lows = tl.where(wider, column, columns), tl.where(wider, low, lows)
        spans = tl.where(wider, tl.where(span > 0, span, 0.0), spans)
    return columns, lows, spans


@triton.jit
def _crowded_run(keys: Pointer, n_keys: Block) -> tuple[Block, Block]:
    """The start and size of the run of equal keys that this program is the first to probe."""
    probe = tl.program_id(0).to(tl.int64) * _PROBE_STEP
    key, end = tl.load(keys + probe), probe + 2 * _PROBE_STEP
    start, size = probe, probe - probe
    is_first = tl.load(keys + probe - _PROBE_STEP, probe > 0, -1) != key
    if is_first & (tl.load(keys + end) == key):
        before = probe - 1 - tl.arange(0, _PROBE_STEP)
        start -= tl.sum((tl.load(keys + before, before >= 0, -1) == key).to(tl.int32))
        beyond = n_keys.to(tl.int64)
        while beyond - end > 1:
            middle = (end + beyond) // 2
            inside = tl.load(keys + middle) == key
            end, beyond = tl.where(inside, middle, end), tl.where(inside, beyond, middle)
        size = beyond - start
    return start, size


@triton.jit(do_not_specialize=["n_keys"])
def _lay_grids(
    points: Pointer,
    scales: Pointer,
    rows: Pointer,
    keys: Pointer,
    positions: Pointer,
    runs: Pointer,
    tally: Pointer,
    n_keys: Block,
    least_side: Block,
    width: tl.constexpr,
    n_axes: tl.constexpr,
) -> None:
    """Fit a grid to each crowded run of `keys`, or without keys one grid to all points."""
    if keys is None:
        start, size = tl.zeros([], tl.int64), n_keys.to(tl.int64)
    else:
        start, size = _crowded_run(keys, n_keys)
    if size > 0:
        if positions is not None:
            start = tl.load(positions + start)
        step = tl.arange(0, _GROUPS)[:, None] + tl.arange(0, _GROUP_ROWS)[None, :] * _GROUPS
        # The golden ratio's multiples have no period that data could share.
        sample = start + ((step * 1024 + step * 633 % 1024) * size) // (step.numel * 1024)
        if keys is not None:
            sample = tl.load(rows + sample)
        columns, lows, spans = _widest_axes(points, sample, scales, width, n_axes)
        side, before = tl.max(spans), tl.zeros([], tl.int64)
        if keys is None or side > least_side:
            if keys is not None:
                before = tl.atomic_add(tally, size + _ONE_RUN, sem="relaxed")
            record = _record(runs, before // _ONE_RUN, n_axes)
            tl.store(record + _START, start.to(tl.float64))
            tl.store(record + _FIRST_KEY, (before % _ONE_RUN).to(tl.float64))
            axis = tl.arange(0, _MAX_AXES)
            inverses = tl.load(scales + columns) / (1.25 * side)
            tl.store(record + _AXES + 3 * axis, columns.to(tl.float64), axis < n_axes)
            tl.store(record + _AXES + 3 * axis + 1, lows - 0.1 / inverses, axis < n_axes)
            tl.store(record + _AXES + 3 * axis + 2, inverses, axis < n_axes)


@triton.jit
def _cell(point: Pointer, record: Pointer, axis: tl.constexpr, bits: tl.constexpr) -> Block:
    at = record + _AXES + 3 * axis
    share = (tl.load(point + tl.load(at).to(tl.int32)) - tl.load(at + 1)) * tl.load(at + 2)
    cell = tl.where(share > 0, share, 0.0) * (1 << bits)  # NaN too goes to an edge.
    return tl.minimum(cell, (1 << bits) - 1).to(tl.int32)


@triton.jit
def _run_of(runs: Pointer, n_runs: Block, key: Block, n_axes: tl.constexpr) -> Block:
    run, left = tl.zeros_like(key), n_runs
    while left > 1:
        middle = run + left // 2
        run = tl.where(tl.load(_record(runs, middle, n_axes) + _FIRST_KEY) <= key, middle, run)
        left -= left // 2
    return run


@triton.jit(do_not_specialize=["n_runs", "n_keys"])
def _fill_keys(
    points: Pointer,
    rows: Pointer,
    runs: Pointer,
    keys: Pointer,
    positions: Pointer,
    n_runs: Block,
    n_keys: Block,
    width: tl.constexpr,
    n_axes: tl.constexpr,
) -> None:
    """A key is its run, then its cell's number on the curve."""
    at = tl.minimum(own_items(_PER_PROGRAM), n_keys - 1)
    run, row = tl.zeros([], tl.int32), at
    if rows is not None:
        run = _run_of(runs, n_runs, at, n_axes)
    record = _record(runs, run, n_axes)
    if rows is not None:
        position = at + (tl.load(record + _START) - tl.load(record + _FIRST_KEY)).to(tl.int64)
        tl.store(positions + at, position)
        row = tl.load(rows + position)
    point = points + row * width
    bits: tl.constexpr = _CODE_BITS.value // n_axes
    cells = ()
    for axis in tl.static_range(1, n_axes):
        cells += (_cell(point, record, axis, bits),)  # type: ignore[assignment]
    code = _hilbert_code(_cell(point, record, 0, bits), cells, bits)
    tl.store(keys + at, run << _CODE_BITS | code)


def curve_order(points: Tensor, scales: Tensor, radius: float) -> Tensor:
    """The rows in the curve's order. Points within the scaled `radius` may come in any order.

    Only the start of `scales` is read, so it may be a `Filter.frame`.
    """
    n_keys, width = points.shape
    n_axes, crowd = min(width, _MAX_AXES.value), 2 * _PROBE_STEP.value
    runs = scales.new_empty((n_keys // crowd + 1, _AXES.value + 3 * n_axes))
    rows = keys = positions = None  # `keys` belong to these `positions` of `rows`, at first to all.

    def lay_grids(probes: int, tally: Tensor | None) -> None:
        shared = points, scales, rows, keys, positions, runs, tally, n_keys, radius, width, n_axes
        launch(_lay_grids, (probes,), *shared, num_warps=1)

    def sorted_keys(n_runs: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        out = points.new_empty(n_keys, dtype=dtype)
        grid = (programs(n_keys, _PER_PROGRAM),)
        launch(_fill_keys, grid, points, rows, runs, out, positions, n_runs, n_keys, width, n_axes)
        return out.sort()

    lay_grids(1, None)
    keys, rows = sorted_keys(1, torch.int32)
    for _ in range(_MOST_ROUNDS):
        tally = rows.new_zeros(())
        lay_grids(programs(max(n_keys - crowd, 0), _PROBE_STEP), tally)
        n_runs, n_keys = divmod(int(tally), _ONE_RUN.value)
        if n_runs == 0:
            break
        positions = rows.new_empty(n_keys)
        keys, order = sorted_keys(n_runs, torch.int64)
        rows[positions] = rows[positions[order]]
    return rows
