"""Picks the tree or the product for the data, and runs a visitor on it in bounded batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import triton
from torch import Tensor

from densescan.gpu import product
from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows, measure
from densescan.gpu.language import LANES
from densescan.gpu.order import curve_order
from densescan.gpu.points import embed
from densescan.gpu.product import TILE, Factors, Product, build_factors, sweep
from densescan.gpu.tree import Tree, build_tree
from densescan.gpu.visitors import Visitor, new_notes
from densescan.gpu.walk import NORMS, Trees, walk
from densescan.inputs.sides import NO_SIDES
from densescan.metrics.base import CompiledMetric
from densescan.metrics.norms import SquareNorm
from densescan.runtime.arrays import Doubles, sample_rows
from densescan.runtime.progress import progress_bar
from densescan.search.plan import Plan, plan_search

_TREE_WIDTH = 20
_SAMPLE_ROWS = 256
_MOST_BLUR = 0.2  # The share of eps² that the margins of a typical pair may take.
_MOST_BLURRED_PAIRS = 2e-4
_PROGRAMS = 2**14  # Enough to keep every multiprocessor busy to the end of a launch.
_LAUNCH_WORK = 2**45  # Pairs times columns of a product that is brief enough to wait for.
_FEWEST_PRODUCT_ROWS, _FEWEST_WALK_ROWS, _MOST_LAUNCH_ROWS = 2**12, 2**18, 2**24  # To fill a GPU.
_UNSURE_ROOM = 2**21
# Caps that let a multiprocessor hold 32 walks, or two products. Only Hopper's products fit theirs.
_WALK_REGISTERS, _SWEEP_REGISTERS = 64, 128


class Index(NamedTuple):
    rows: Rows
    order: Tensor  # [position]: the row
    layout: Tree | Factors

    @property
    def block_size(self) -> int:
        return LANES.value if isinstance(self.layout, Tree) else TILE.value

    def full(self, value: float, dtype: torch.dtype) -> Tensor:
        """An array by position, padded to whole blocks."""
        count = len(self.order)
        return self.order.new_full((count + -count % self.block_size,), value, dtype=dtype)

    def placed(self, by_row: Tensor, padding: float) -> Tensor:
        values = self.full(padding, by_row.dtype)
        values[: len(self.order)] = by_row[self.order]
        return values

    def everyone(self) -> Tensor:
        flags = self.full(False, torch.bool)
        flags[: len(self.order)] = True
        return flags

    def fold(self, values: Tensor, reduce: Callable[[Tensor, int], Tensor], neutral: int) -> Tensor:
        """From a value for each position to one for each node, or tile, in their order."""
        levels = [reduce(values.view(-1, self.block_size), 1)]
        while isinstance(self.layout, Tree) and len(levels[-1]) > LANES.value:
            spare = -len(levels[-1]) % LANES.value
            levels[-1] = torch.nn.functional.pad(levels[-1], (0, spare), value=neutral)
            levels.append(reduce(levels[-1].view(-1, LANES.value), 1))
        return torch.cat(levels)


@dataclass(frozen=True)
class Filter:
    """What queries and targets must share to be searched against each other."""

    plan: Plan
    eps: float
    is_product: bool
    middle: Tensor
    scales: Tensor

    @property
    def algorithm(self) -> str:
        return "brute" if self.is_product else "grid"

    def index(self, rows: Rows, device: Device) -> Index:
        metric, maybe = self.plan.metric, self.plan.radii(self.eps)[1]
        if self.is_product:
            order = torch.arange(len(rows.cells), dtype=torch.int32, device=device.place)
            return Index(
                rows, order, build_factors(rows, metric, self.middle, self.scales, maybe, device)
            )
        points = rows.cells
        if not metric.embeds_as_is:
            points = self.scales.new_empty((len(points), len(self.scales)))
            for block in device.blocks(*points.shape):
                points[block] = embed(rows.subset(block), metric)
        order = curve_order(points, self.scales, maybe)
        return Index(rows, order, build_tree(points, order, self.scales, self.middle))


def _is_sharp(sample: Doubles, radius: float) -> bool:
    """Far from the middle, half precision cannot tell near from far. Lone rows may lie there."""
    squares = np.vecdot(sample, sample)
    moves = np.sqrt(squares) * product.HALF_ROUNDOFF / 2
    margins = product.margins(squares, moves, radius, sample.shape[1])
    blurred = ~(2 * margins < _MOST_BLUR * radius * radius)
    if blurred.mean() > 0.5:
        return False
    far_out, lows = sample[blurred], (squares - margins)[blurred]
    unsure = ~(lows[:, None] + lows - 2 * np.vecdot(far_out[:, None], far_out) > radius * radius)
    return bool(np.triu(unsure, 1).sum() <= _MOST_BLURRED_PAIRS * len(sample) ** 2 / 2)


@np.errstate(all="ignore")
def choose_filter(
    X: Tensor, metric: CompiledMetric, eps: float, asked: str, device: Device
) -> Filter:
    sample = X[torch.from_numpy(sample_rows(len(X), _SAMPLE_ROWS))].cpu().numpy()
    plan = plan_search(sample, NO_SIDES, metric, eps, "grid", None)
    points = metric.embed(sample)
    middle, width = np.sort(points, axis=0)[len(points) // 2], len(plan.scales)
    is_product = isinstance(metric.norm, SquareNorm) and asked in ("auto", "brute")
    if is_product and asked == "auto":
        is_product = width > _TREE_WIDTH and _is_sharp(
            (points - middle) * plan.scales, plan.radii(eps)[1]
        )
    return Filter(plan, eps, is_product, device.tensor(middle), device.tensor(plan.scales))


class Search:
    def __init__(self, filter: Filter, queries: Index, targets: Index, device: Device) -> None:
        self.filter, self.queries, self.targets, self.device = filter, queries, targets, device
        power = min(filter.plan.metric.formula.power, 1e30)
        self._numbers = device.tensor(
            [*filter.plan.radii(filter.eps), power], torch.float64
        ).float()
        n_targets, width = len(targets.order), len(filter.scales)
        # One query's pairs always fit.
        room = min(_UNSURE_ROOM, device.pair_budget(), len(queries.order) * n_targets)
        self._unsure = new_notes(max(room, n_targets), device.place)
        # A product is some thirty times as quick as direct differences that no box spares.
        work = n_targets * width * (1 if filter.is_product else 32 * (width > 3))
        fewest = _FEWEST_PRODUCT_ROWS if filter.is_product else _FEWEST_WALK_ROWS
        brief = min(max(_LAUNCH_WORK // max(work, 1), fewest), _MOST_LAUNCH_ROWS)
        self._batch_rows = min(brief, device.batch_size or brief)

    def _launch(self, visitor: Visitor, job: int, half: bool, start: int, stop: int) -> None:
        queries, targets, size = self.queries.layout, self.targets.layout, self.queries.block_size
        blocks = triton.cdiv(stop, size) - start // size
        shared = (visitor, self._unsure, start, stop)
        if isinstance(queries, Tree) and isinstance(targets, Tree):
            norm, width = NORMS[type(self.filter.plan.metric.norm)], len(self.filter.scales)
            trees = Trees(queries, targets, self._numbers)
            walk[(blocks,)](
                trees, *shared, job, half, norm, width, num_warps=1, maxnreg=_WALK_REGISTERS
            )
        elif isinstance(queries, Factors) and isinstance(targets, Factors):
            n_targets, width = stop if half else len(self.targets.order), targets.halves.shape[1]
            span = triton.cdiv(triton.cdiv(n_targets, size) * blocks, _PROGRAMS)
            registers = _SWEEP_REGISTERS if self.device.is_hopper else None
            factors = Product(queries, targets, self._numbers)
            sweep[blocks, triton.cdiv(n_targets, size * span)](
                factors, *shared, n_targets, span, job, half, width, num_warps=8, maxnreg=registers
            )

    def visit(self, visitor: Visitor, job: int, half: bool, label: str) -> Iterator[Tensor]:
        """Run a job, and give the unsure pairs of each batch, valid until the next is asked for.

        A batch with too many of them is taken back and done in halves.
        """
        (pairs, tally), n_queries = self._unsure, len(self.queries.order)
        start, step = 0, self._batch_rows
        with progress_bar(label if self.device.verbose else "") as show:
            while start < n_queries:
                stop = min(start + step, n_queries)
                written = visitor.near.tally if visitor.near else visitor.states[start:stop]
                before = written.clone()
                tally[0] = 0
                self._launch(visitor, job, half, start, stop)
                count = int(tally[0])
                if count > len(pairs):
                    written.copy_(before)
                    step = math.ceil((stop - start) / 2)
                    continue
                yield pairs[:count]
                start = stop
                step = min(step * 2, self._batch_rows) if count < len(pairs) / 4 else step
                show(start / n_queries)

    def distances(self, pairs: Tensor) -> Tensor:
        """By the reference formula, for pairs of positions."""
        rows = torch.stack([self.queries.order[pairs[:, 0]], self.targets.order[pairs[:, 1]]], 1)
        metric = self.filter.plan.metric
        return measure(metric, self.queries.rows, self.targets.rows, rows, self.device)

    def settle(self, pairs: Tensor) -> Tensor:
        """Those that are within eps."""
        return pairs[self.distances(pairs) <= self.filter.eps] if len(pairs) else pairs[:0]
