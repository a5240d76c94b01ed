"""One DBSCAN fit, from rows on the device to labels on the device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from densescan.algorithms.weights import Parts, split_weights, weigh_cores
from densescan.gpu.dbscan.labels import Labelled, Roles, name_cores, number_clusters, roles_by_row
from densescan.gpu.dbscan.neighbours import find_neighbours
from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows, as_rows
from densescan.gpu.language import NO_NAME
from densescan.gpu.points import has_duplicates, merge_duplicates, nonzero_rows
from densescan.gpu.search.batches import Search
from densescan.gpu.search.filters import Filter
from densescan.gpu.union_find import single_cores
from densescan.runtime.arrays import Array

_NO_NAME = NO_NAME.value


def _renamed(names: Tensor, rows: Tensor) -> Tensor:
    """From places among `rows` to the rows themselves."""
    return rows[names.clamp(max=len(rows) - 1)].int().where(names != _NO_NAME, _NO_NAME)


@dataclass(frozen=True)
class _Fit:
    filter: Filter
    min_samples: int
    merges_duplicates: bool
    device: Device

    def _search_roles(self, rows: Rows, parts: Parts | None) -> Roles:
        index = self.filter.index(rows, self.device)
        search = Search(self.filter, index, index, self.device)
        if parts is None:
            least = min(self.min_samples, index.size + 1)
            neighbours = find_neighbours(search, least)
            parents = single_cores(neighbours.counts, least, index.size)
        else:
            neighbours = find_neighbours(search, None)
            parts = [index.placed(part, 0) for part in parts]
            core = weigh_cores(neighbours.weigh, parts, float(self.min_samples))
            parents = single_cores(core, 1, index.size)
        neighbours.link(parents)
        names = neighbours.attach(name_cores(parents, index.order))
        return roles_by_row(names, parents, index.order)

    def roles(self, rows: Rows, parts: Parts | None) -> Roles:
        if not self.merges_duplicates:
            return self._search_roles(rows, parts)
        firsts, heap_of = merge_duplicates(rows.cells)
        # Sums within a part are exact, so the order in which the device adds cannot matter.
        merged = [
            part.new_zeros(len(firsts)).index_add_(0, heap_of, part)
            for part in parts or [torch.ones_like(heap_of, dtype=torch.float64)]
        ]
        names, core = self._search_roles(rows.subset(firsts), merged)
        return Roles(_renamed(names, firsts)[heap_of], core[heap_of])


def find_clusters(
    X: Tensor,
    sample: Array,
    weights: Tensor | None,
    filter: Filter,
    min_samples: int,
    device: Device,
) -> Labelled:
    fit = _Fit(filter, min_samples, has_duplicates(sample, len(X)), device)
    rows = as_rows(X, filter.plan.metric)
    parts = None if weights is None else split_weights(weights, torch)
    kept = nonzero_rows(rows, filter.eps)
    if kept is None:
        return number_clusters(fit.roles(rows, parts))
    numbers = torch.arange(len(X), dtype=torch.int32, device=device.place)
    core = (torch.ones_like(numbers) if weights is None else weights).double() >= float(min_samples)
    names = numbers.where(core, _NO_NAME)
    if len(kept):
        found, core[kept] = fit.roles(rows.subset(kept), parts and [part[kept] for part in parts])
        names[kept] = _renamed(found, kept)
    return number_clusters(Roles(names, core))
