"""One DBSCAN fit, from rows on the device to labels on the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from densescan.algorithms.weights import Slices, split_weights, weigh_cores
from densescan.gpu.dbscan import labels
from densescan.gpu.dbscan.labels import Labelled, Roles, number_clusters
from densescan.gpu.dbscan.neighbours import find_neighbours
from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows, as_rows
from densescan.gpu.language import NO_CLUSTER
from densescan.gpu.points import has_duplicates, merge_duplicates, nonzero_rows
from densescan.gpu.search.batches import Search
from densescan.gpu.search.filters import Filter
from densescan.gpu.union_find import single_cores
from densescan.runtime.arrays import Array

_NO_CLUSTER = NO_CLUSTER.value


def _as_rows_of(clusters: Tensor, rows: Tensor) -> Tensor:
    """Turn representatives that are indices into `rows` into the rows themselves."""
    return rows[clusters.clamp(max=len(rows) - 1)].int().where(clusters != _NO_CLUSTER, _NO_CLUSTER)


@dataclass(frozen=True)
class _Fit:
    filter: Filter
    min_samples: int
    merges_duplicates: bool
    device: Device

    def _search_roles(self, rows: Rows, slices: Slices | None) -> Roles:
        index = self.filter.index(rows, self.device)
        search = Search(self.filter, index, index, self.device)
        if slices is None:
            least = min(self.min_samples, index.size + 1)
            neighbours = find_neighbours(search, least)
            parents = single_cores(neighbours.counts, least, index.size)
        else:
            neighbours = find_neighbours(search, None)
            slices = [index.by_position(each, 0) for each in slices]
            core = weigh_cores(neighbours.weigh, slices, float(self.min_samples))
            parents = single_cores(core, 1, index.size)
        neighbours.link(parents)
        clusters = neighbours.attach(labels.find_representatives(parents, index.order))
        return labels.roles_by_row(clusters, parents, index.order)

    def roles(self, rows: Rows, slices: Slices | None) -> Roles:
        if not self.merges_duplicates:
            return self._search_roles(rows, slices)
        firsts, original_of = merge_duplicates(rows.cells)
        # Sums within a slice are exact, so the order in which the device adds cannot matter.
        merged = [
            each.new_zeros(len(firsts)).index_add_(0, original_of, each)
            for each in slices or [torch.ones_like(original_of, dtype=torch.float64)]
        ]
        clusters, core = self._search_roles(rows.subset(firsts), merged)
        return Roles(_as_rows_of(clusters, firsts)[original_of], core[original_of])


def find_clusters(
    X: Tensor,
    sample: Array,
    weights: Tensor | None,
    filter: Filter,
    min_samples: int,
    device: Device,
) -> Labelled:
    """Run DBSCAN. `sample` holds a few rows on the host, to tell whether duplicates are many."""
    fit = _Fit(filter, min_samples, has_duplicates(sample, len(X)), device)
    rows = as_rows(X, filter.plan.metric)
    slices = None if weights is None else split_weights(weights, torch)
    kept = nonzero_rows(rows, filter.eps)
    if kept is None:
        return number_clusters(fit.roles(rows, slices))
    numbers = torch.arange(len(X), dtype=torch.int32, device=device.location)
    core = (torch.ones_like(numbers) if weights is None else weights).double() >= float(min_samples)
    clusters = numbers.where(core, _NO_CLUSTER)
    if len(kept):
        slices = slices and [each[kept] for each in slices]
        found, core[kept] = fit.roles(rows.subset(kept), slices)
        clusters[kept] = _as_rows_of(found, kept)
    return number_clusters(Roles(clusters, core))
