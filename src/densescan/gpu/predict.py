"""The label of the nearest core point within eps."""

import torch
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.formulas import as_rows
from densescan.gpu.points import merge_heaps, sociable_rows
from densescan.gpu.search import Search, choose_filter
from densescan.gpu.visitors import CLOSEST, LIST, Visitor
from densescan.metrics.base import CompiledMetric


def _least(owners: Tensor, values: Tensor, count: int) -> Tensor:
    """For each entry, the least value among the entries with its owner."""
    least = values.new_zeros(count).scatter_reduce_(0, owners, values, "amin", include_self=False)
    return least[owners]


class CoreIndex:
    def __init__(
        self,
        cores: Tensor,
        labels: Tensor,
        metric: CompiledMetric,
        eps: float,
        asked: str,
        device: Device,
    ) -> None:
        self.place, self._filter = device.place, choose_filter(cores, metric, eps, asked, device)
        rows = as_rows(cores, metric)
        if (kept := sociable_rows(rows, eps)) is not None:
            rows, labels = rows.subset(kept), labels[kept]
        if heaps := merge_heaps(rows.cells):
            rows, labels = rows.subset(heaps[0]), labels[heaps[0]]
        self._labels = labels
        self._index = self._filter.index(rows, device) if len(labels) else None

    def _decide(self, search: Search, pairs: Tensor, surely_near: Tensor, labels: Tensor) -> None:
        """`pairs` holds all the rivals for the nearest core of some queries."""
        queries, count = pairs[:, 0].long(), len(labels)
        rows = search.targets.order[pairs[:, 1]]
        offered = self._labels[rows]
        # Rivals of one cluster need no measuring, if one of them is surely within eps.
        agreed = _least(queries, offered, count) == -_least(queries, -offered, count)
        agreed &= surely_near[queries]
        labels[queries[agreed]] = offered[agreed]
        pairs, queries, rows = pairs[~agreed], queries[~agreed], rows[~agreed]
        distances = search.distances(pairs)
        nearest = (distances == _least(queries, distances, count)) & (distances <= self._filter.eps)
        queries = queries[nearest]
        labels[queries] = self._labels[_least(queries, rows[nearest], count)]

    def predict(self, X: Tensor, device: Device) -> Tensor:
        plan, eps = self._filter.plan, self._filter.eps
        rows, by_row = as_rows(X, plan.metric), X.new_full((len(X),), -1, dtype=torch.int64)
        kept = sociable_rows(rows, eps)
        rows = rows if kept is None else rows.subset(kept)
        if self._index is None or len(rows.cells) == 0:
            return by_row
        queries = self._filter.index(rows, device)
        search = Search(self._filter, queries, self._index, device)
        visitor = Visitor(queries.everyone(), queries.full(torch.inf, torch.float32))
        for _ in search.visit(visitor, CLOSEST.value, False, "Finding cores"):
            pass
        # Widened to hold every target that the formula could rank before the one found.
        radii = visitor.states.mul_(1 + 4 * plan.relative_error)
        radii += 4 * plan.metric.reach(plan.width).error / plan.unit
        surely_near, labels = radii.double() < plan.radii(eps)[0], queries.full(-1, torch.int64)
        for pairs in search.visit(visitor, LIST.value, False, "Choosing cores"):
            self._decide(search, pairs, surely_near, labels)
        by_row[queries.order if kept is None else kept[queries.order]] = labels[
            : len(queries.order)
        ]
        return by_row
