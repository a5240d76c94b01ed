"""`predict` on the GPU: the label of the nearest core point within eps."""

import torch
from torch import Tensor

from densescan.gpu.dbscan.neighbours import lowest_clusters
from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows, as_rows
from densescan.gpu.inputs import sample_of
from densescan.gpu.language import NO_CLUSTER
from densescan.gpu.points import has_duplicates, merge_duplicates, nonzero_rows
from densescan.gpu.search.batches import Search
from densescan.gpu.search.filters import choose_filter
from densescan.gpu.search.jobs import CLOSEST, LIST
from densescan.gpu.search.visitors import Visitor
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
        self.location, sample = device.location, sample_of(cores, device)[0]
        self._filter = choose_filter(sample, metric, eps, asked, device)
        rows = as_rows(cores, metric)
        if (kept := nonzero_rows(rows, eps)) is not None:
            rows, labels = rows.subset(kept), labels[kept]
        if len(labels) and has_duplicates(sample, len(cores)):
            firsts = merge_duplicates(rows.cells)[0]
            rows, labels = rows.subset(firsts), labels[firsts]
        self._labels = labels.int()
        self._index = self._filter.index(rows, device) if len(labels) else None

    def _search(self, rows: Rows, device: Device) -> Search:
        assert self._index
        return Search(self._filter, self._filter.index(rows, device), self._index, device)

    def _decide(self, search: Search, pairs: Tensor, labels: Tensor) -> None:
        """Label some queries, given as `pairs` all the cores that could be their nearest."""
        queries, count = search.queries.order[pairs[:, 0]], len(labels)
        rows = search.targets.order[pairs[:, 1]]
        offered = self._labels[rows]
        # Candidates that are all in one cluster need no measuring.
        agreed = _least(queries, offered, count) == -_least(queries, -offered, count)
        labels[queries[agreed]] = offered[agreed]
        pairs, queries, rows = pairs[~agreed], queries[~agreed], rows[~agreed]
        distances = search.distances(pairs)
        nearest = distances == _least(queries, distances, count)
        queries = queries[nearest]
        labels[queries] = self._labels[_least(queries, rows[nearest], count)]

    def _by_nearest_core(self, rows: Rows, device: Device) -> Tensor:
        """The labels of rows that are known to have a core within eps."""
        search, plan = self._search(rows, device), self._filter.plan
        radii = search.queries.full(torch.inf, torch.float32)
        search.run(Visitor(radii), CLOSEST, "Finding the nearest cores")
        # Widened to hold every target that the formula could put before the one found.
        radii *= 1 + 4 * plan.relative_error
        radii += 4 * plan.metric.reach(plan.width).error / plan.unit
        labels = self._labels.new_empty(len(rows.cells))
        for pairs in search.visit(Visitor(radii=radii), LIST, "Comparing the nearest cores"):
            self._decide(search, pairs, labels)
        return labels

    def _labels_of(self, rows: Rows, device: Device) -> Tensor:
        """Only a row that two clusters reach needs its nearest core."""
        search, nobody = self._search(rows, device), NO_CLUSTER.value
        queries, clusters = search.queries, search.targets.by_position(self._labels, nobody)
        first = lowest_clusters(search, None, clusters, "Finding clusters")
        second = lowest_clusters(search, first != nobody, clusters, "Finding other clusters", first)
        labels = self._labels.new_empty(len(rows.cells))
        labels[queries.order] = first.where(first != nobody, -1)[: len(labels)]
        contested = queries.order[second[: len(labels)] != nobody]
        if len(contested):
            labels[contested] = self._by_nearest_core(rows.subset(contested), device)
        return labels

    def predict(self, X: Tensor, device: Device) -> Tensor:
        rows, labels = as_rows(X, self._filter.plan.metric), self._labels.new_full((len(X),), -1)
        kept = nonzero_rows(rows, self._filter.eps)
        if self._index and kept is None:
            labels = self._labels_of(rows, device)
        elif self._index and kept is not None and len(kept):
            labels[kept] = self._labels_of(rows.subset(kept), device)
        return labels.long()
