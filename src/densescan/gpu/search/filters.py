"""Picks the tree or the product for the data, and indexes rows for it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows
from densescan.gpu.language import LANES
from densescan.gpu.points import embed, embedding_of
from densescan.gpu.search import product
from densescan.gpu.search.order import curve_order
from densescan.gpu.search.product import TILE, Factors, build_factors
from densescan.gpu.search.summaries import summarise
from densescan.gpu.search.tree import Tree, build_tree, suits_float32
from densescan.inputs.constraints import NO_CONSTRAINTS
from densescan.metrics.base import CompiledMetric
from densescan.runtime.arrays import Array, Doubles, sample_rows
from densescan.search.tree.plan import Plan, plan_search

_TREE_WIDTH = 20
_MIDDLE_ROWS, _SHARPNESS_ROWS = 15, 256
_MOST_BLUR = 0.2  # The share of eps² that the margins of a typical pair may take.
_MOST_BLURRED_PAIRS = 2e-4


class Index(NamedTuple):
    rows: Rows
    order: Tensor  # [position]: the row
    layout: Tree | Factors

    @property
    def size(self) -> int:
        return self.order.shape[0]

    @property
    def block_size(self) -> int:
        return LANES.value if isinstance(self.layout, Tree) else TILE.value

    def full(self, value: float, dtype: torch.dtype) -> Tensor:
        """An array by position, padded to whole blocks."""
        return self.order.new_full((self.size + -self.size % self.block_size,), value, dtype=dtype)

    def by_position(self, by_row: Tensor, padding: float) -> Tensor:
        values = self.full(padding, by_row.dtype)
        values[: self.size] = by_row[self.order]
        return values

    def summarise(self, marks: Tensor) -> Tensor:
        return summarise(marks, self.size, self.block_size)


@dataclass(frozen=True)
class Filter:
    """What queries and targets must share to be searched against each other."""

    plan: Plan
    eps: float
    sure: float  # The plan's radii, rounded to float32.
    maybe: float
    is_product: bool
    frame: Tensor  # [scale or middle, axis]

    @property
    def algorithm(self) -> str:
        return "brute" if self.is_product else "grid"

    def index(self, rows: Rows, device: Device) -> Index:
        metric = self.plan.metric
        if self.is_product:
            embedding = embedding_of(rows, metric, device)
            order = torch.arange(len(rows.cells), device=device.location)
            return Index(rows, order, build_factors(embedding, self.frame, self.maybe))
        points = embed(rows, metric, device)
        order = curve_order(points, self.frame, self.maybe)
        dtype = points.dtype if suits_float32(self.plan.scales.tolist()) else torch.float64
        return Index(rows, order, build_tree(points, order, dtype))


def _is_sharp(sample: Doubles, radius: float) -> bool:
    """Whether half precision decides nearly all pairs. It fails far from the data's middle."""
    squares = np.vecdot(sample, sample)
    moves = np.sqrt(squares) * product.HALF_ROUNDOFF / 2
    margins = product.margins.fn(squares, moves, radius, sample.shape[1])
    blurred = ~(2 * margins < _MOST_BLUR * radius * radius)
    if blurred.mean() > 0.5:
        return False
    far_out, lows = sample[blurred], (squares - margins)[blurred]
    unsure = ~(lows[:, None] + lows - 2 * np.vecdot(far_out[:, None], far_out) > radius * radius)
    return bool(np.triu(unsure, 1).sum() <= _MOST_BLURRED_PAIRS * len(sample) ** 2 / 2)


def _thinned(sample: Array, count: int) -> Array:
    return sample[sample_rows(len(sample), count)]


@np.errstate(all="ignore")
def choose_filter(
    sample: Array, metric: CompiledMetric, eps: float, asked: str, device: Device
) -> Filter:
    """Take the product for wide rows that half precision can tell apart, and else the tree."""
    plan = plan_search(sample, NO_CONSTRAINTS, metric, eps, "grid", None)
    sure, maybe = np.array(plan.radii(eps), np.float32).tolist()
    few = metric.embed(_thinned(sample, _MIDDLE_ROWS))
    middle, width = np.sort(few, axis=0)[len(few) // 2], len(plan.scales)
    is_product = metric.embeds_euclidean and asked in ("auto", "brute")
    if is_product and asked == "auto":
        is_product = width > _TREE_WIDTH and _is_sharp(
            (metric.embed(_thinned(sample, _SHARPNESS_ROWS)) - middle) * plan.scales, maybe
        )
    return Filter(plan, eps, sure, maybe, is_product, device.tensor([plan.scales, middle]))
