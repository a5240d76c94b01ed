"""One DBSCAN fit, from rows on the device to labels on the device."""

from typing import NamedTuple

import torch
from torch import Tensor

from densescan.algorithms.weights import Parts, split_weights, weigh_cores
from densescan.gpu.device import Device
from densescan.gpu.formulas import Rows, as_rows
from densescan.gpu.neighbours import find_neighbours
from densescan.gpu.pairs import take_pairs
from densescan.gpu.points import merge_heaps, sociable_rows
from densescan.gpu.search import Filter, Search, choose_filter
from densescan.gpu.visitors import LOWEST, NO_NAME
from densescan.metrics.base import CompiledMetric

_NO_NAME = NO_NAME.value


class Roles(NamedTuple):
    names: Tensor  # [row]: the smallest core row of its cluster, or NO_NAME
    core: Tensor  # [row]


def _renamed(names: Tensor, new_names: Tensor, nameless: int = _NO_NAME) -> Tensor:
    return new_names[names.clamp(max=len(new_names) - 1)].where(names != _NO_NAME, nameless)


def _search_roles(
    rows: Rows, parts: Parts | None, min_samples: float, filter: Filter, device: Device
) -> Roles:
    index = filter.index(rows, device)
    neighbours, everyone = find_neighbours(Search(filter, index, index, device)), index.everyone()
    if parts is None:
        totals = neighbours.sum_near(everyone, None, min_samples)
        core = totals >= min_samples
        others = ~core & (totals > 1)
    else:
        core = everyone & weigh_cores(
            lambda flags, *sum: neighbours.sum_near(
                everyone if flags is None else flags & everyone, *sum
            ),
            [index.placed(part, 0) for part in parts],
            min_samples,
        )
        others = everyone & ~core
    roots, cores = neighbours.link(core), core.nonzero()[:, 0].int()
    first_rows = torch.full_like(roots, _NO_NAME)
    take_pairs(torch.stack([roots[cores], cores], 1), first_rows, index.order, LOWEST.value)
    names = neighbours.attach(others, _renamed(roots, first_rows))
    n_rows = len(index.order)
    roles = Roles(names.new_empty(n_rows), core.new_empty(n_rows))
    roles.names[index.order], roles.core[index.order] = names[:n_rows], core[:n_rows]
    return roles


def _roles_by_heap(
    rows: Rows, parts: Parts | None, min_samples: float, filter: Filter, device: Device
) -> Roles:
    heaps = merge_heaps(rows.cells)
    if heaps is None:
        return _search_roles(rows, parts, min_samples, filter, device)
    firsts, heap_of = heaps
    # Sums within a part are exact, so the order in which the device adds cannot matter.
    merged = [
        part.new_zeros(len(firsts)).index_add_(0, heap_of, part)
        for part in parts or [torch.ones_like(heap_of, dtype=torch.float64)]
    ]
    names, core = _search_roles(rows.subset(firsts), merged, min_samples, filter, device)
    return Roles(_renamed(names, firsts.int())[heap_of], core[heap_of])


def find_clusters(
    X: Tensor,
    weights: Tensor | None,
    metric: CompiledMetric,
    eps: float,
    min_samples: float,
    asked: str,
    device: Device,
) -> tuple[Tensor, Tensor, str]:
    """Each row's label and whether it is core, and the search that ran."""
    rows, filter = as_rows(X, metric), choose_filter(X, metric, eps, asked, device)
    parts = None if weights is None else split_weights(weights, torch)
    numbers = torch.arange(len(X), dtype=torch.int32, device=device.place)
    kept = sociable_rows(rows, eps)
    if kept is None:
        names, core = _roles_by_heap(rows, parts, min_samples, filter, device)
    else:
        core = (torch.ones_like(numbers) if weights is None else weights).double() >= min_samples
        names = numbers.where(core, _NO_NAME)
        if len(kept):
            parts = parts and [part[kept] for part in parts]
            found, core[kept] = _roles_by_heap(
                rows.subset(kept), parts, min_samples, filter, device
            )
            names[kept] = _renamed(found, kept.int())
    return _renamed(names, (names == numbers).cumsum(0) - 1, -1), core, filter.algorithm
