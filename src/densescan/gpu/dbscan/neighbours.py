"""DBSCAN's passes over the neighbours, in three ways that differ in what they keep of them.

Each has `counts` of neighbours that may stop at `min_samples`. `weigh` sums their weights for the
points that are `seeking`, or for all, and may stop at `enough`. `link` unites the sets of
neighbouring cores. `attach` gives each other point the lowest cluster among its neighbours.
"""

import functools

import torch
from torch import Tensor

from densescan.gpu.language import NO_CLUSTER
from densescan.gpu.search import short_lists
from densescan.gpu.search.batches import Search
from densescan.gpu.search.jobs import COUNT, LINK, LIST, LOWEST, WEIGH
from densescan.gpu.search.pairs import Pairs, new_pair_buffer, take_pairs
from densescan.gpu.search.visitors import Visitor
from densescan.gpu.union_find import find_roots

_NO_CLUSTER, _CAPACITY = NO_CLUSTER.value, short_lists.CAPACITY.value
# Listed pairs for each row. With more, passes that can stop early cost less than the list.
_PRODUCT_PAIRS = 1024


def lowest_clusters(
    search: Search, seeking: Tensor | None, clusters: Tensor, label: str, own: Tensor | None = None
) -> Tensor:
    """Each query's lowest neighbouring cluster other than its `own`, or NO_CLUSTER."""
    best = search.queries.full(_NO_CLUSTER, torch.int32)
    summaries = search.targets.summarise(clusters)
    return search.run(Visitor(best, seeking, clusters, summaries, own), LOWEST, label)


class Searched:
    """Nothing is kept: each pass is a search."""

    def __init__(self, search: Search, min_samples: int | None) -> None:
        """`min_samples` is None if there are weights."""
        self._index, self._search, self._min_samples = search.targets, search, min_samples

    def _count(self, counts: Tensor, enough: int, lists: Tensor | None = None) -> Tensor:
        limit = counts.new_full((), enough)
        visitor = Visitor(counts, enough=limit, lists=lists)
        return self._search.run(visitor, COUNT, "Counting neighbours")

    @functools.cached_property
    def counts(self) -> Tensor:
        assert self._min_samples is not None
        return self._count(self._index.full(0, torch.int32), self._min_samples)

    def weigh(self, seeking: Tensor | None, weights: Tensor, enough: float) -> Tensor:
        totals, summaries = self._index.full(0, torch.float64), self._index.summarise(weights)
        limit = totals.new_full((), enough)
        visitor = Visitor(totals, seeking, weights, summaries, enough=limit)
        return self._search.run(visitor, WEIGH, "Weighing neighbours")

    def link(self, parents: Tensor) -> None:
        """Borůvka's rounds: every point joins the lowest other set among its neighbours.

        One that finds none never will, and each round halves the sets that have a pair left.
        """
        seeking = parents != _NO_CLUSTER
        while seeking.any():
            roots = find_roots(parents)
            found = lowest_clusters(self._search, seeking, roots, "Linking cores", roots)
            seeking = (found != _NO_CLUSTER) & seeking
            ends = torch.stack([roots, found], 1).where(seeking[:, None], 0)
            take_pairs(Pairs(ends), parents, None, LINK)

    def _attach(self, seeking: Tensor, clusters: Tensor) -> Tensor:
        return lowest_clusters(self._search, seeking, clusters, "Attaching borders")

    def attach(self, clusters: Tensor) -> Tensor:
        seeking = clusters == _NO_CLUSTER
        if self._min_samples is not None:
            seeking &= self.counts > 1
        return self._attach(seeking, clusters).minimum(clusters)


class ShortListed(Searched):
    """With the tree, each point keeps a short list, and only the crowded ones search again."""

    def __init__(self, search: Search, min_samples: int | None) -> None:
        super().__init__(search, min_samples)
        self.counts = self._index.full(0, torch.int32)
        self._lists = short_lists.new_lists(self.counts)
        self._count(self.counts, max(min_samples or 0, _CAPACITY + 1), self._lists)

    def weigh(self, seeking: Tensor | None, weights: Tensor, enough: float) -> Tensor:
        crowded = self.counts > _CAPACITY
        totals = super().weigh(crowded if seeking is None else crowded & seeking, weights, enough)
        return totals.add_(short_lists.fold(self._lists, self.counts, weights, WEIGH))

    def link(self, parents: Tensor) -> None:
        short_lists.link(self._lists, self.counts, parents)
        roots = find_roots(parents, self.counts, _CAPACITY + 1)
        visitor = Visitor(parents, None, roots, self._index.summarise(roots), roots)
        self._search.run(visitor, LINK, "Linking cores")

    def attach(self, clusters: Tensor) -> Tensor:
        best = short_lists.fold(self._lists, self.counts, clusters, LOWEST)
        if self._min_samples is not None and self._min_samples <= _CAPACITY + 1:
            return best  # Every crowded point is core.
        seeking = (self.counts > _CAPACITY) & (clusters == _NO_CLUSTER)
        return self._attach(seeking, clusters).minimum(best)


class Listed:
    """With the product, each pair of distinct neighbours is listed once."""

    def __init__(self, search: Search, batches: list[Pairs]) -> None:
        self._index, self._batches = search.targets, batches

    def _take(self, states: Tensor, marks: Tensor | None, job: object) -> Tensor:
        for pairs in self._batches:
            take_pairs(pairs, states, marks, job, mutual=job is not LINK)
        return states

    @functools.cached_property
    def counts(self) -> Tensor:
        return self._take(self._index.full(1, torch.int32), None, COUNT)

    def weigh(self, seeking: Tensor | None, weights: Tensor, enough: float) -> Tensor:
        return self._take(weights.clone(), weights, WEIGH)

    def link(self, parents: Tensor) -> None:
        self._take(parents, None, LINK)

    def attach(self, clusters: Tensor) -> Tensor:
        best = clusters.clone()  # A core's neighbours are in its cluster, or not core.
        return self._take(best, clusters, LOWEST)


def _list_pairs(search: Search) -> Listed | None:
    """List all near pairs, or return None if they exceed their budget."""
    n_rows, device = search.targets.size, search.device
    room = min(n_rows * min(n_rows, _PRODUCT_PAIRS), device.pair_budget())
    try:
        near = new_pair_buffer(room, device.location)
    except torch.OutOfMemoryError:
        return None
    batches, n_unsure = [], 0
    for unsure in search.visit(Visitor(near=near), LIST, "Finding neighbours"):
        n_unsure += len(unsure)
        if 2 * n_unsure > room:
            return None
        batches.append(search.settle(unsure.clone()))
    count = int(near.tally)
    return Listed(search, [Pairs(near.pairs[:count]), *batches]) if count <= near.room else None


def find_neighbours(search: Search, min_samples: int | None) -> Listed | Searched:
    """Choose one of the three ways. `min_samples` is None if there are weights."""
    if not search.filter.is_product:
        return ShortListed(search, min_samples)
    return _list_pairs(search) or Searched(search, min_samples)
