"""DBSCAN's three passes in two ways: from one list of all near pairs, or by a search for each."""

import torch
from torch import Tensor

from densescan.gpu.pairs import take_pairs
from densescan.gpu.search import Search
from densescan.gpu.union_find import Components
from densescan.gpu.visitors import COUNT, LIST, LOWEST, NO_NAME, Visitor, new_notes

# Listed pairs for each row. Past these, passes that can stop early cost less than the list.
_TREE_PAIRS, _PRODUCT_PAIRS = 6, 512
_FEW_PAIRS = 2**22


class Listed:
    """Each pair of distinct neighbours, once."""

    def __init__(self, search: Search, batches: list[Tensor]) -> None:
        self._index, self._batches = search.targets, batches

    def sum_near(self, seeking: Tensor, weights: Tensor | None, enough: float) -> Tensor:
        totals = self._index.everyone().double() if weights is None else weights.clone()
        for pairs in self._batches:
            take_pairs(pairs, totals, weights, COUNT.value, mutual=True)
        return totals

    def link(self, core: Tensor) -> Tensor:
        components = Components(core)
        for pairs in self._batches:
            components.unite(pairs)
        return components.roots()

    def attach(self, seeking: Tensor, names: Tensor) -> Tensor:
        best = names.clone()  # A core point's neighbours have its name or none.
        for pairs in self._batches:
            take_pairs(pairs, best, names, LOWEST.value, mutual=True)
        return best


def lowest_other_names(
    search: Search, seeking: Tensor, own: Tensor, names: Tensor, half: bool, label: str
) -> Tensor:
    """For each query: the lowest of its neighbours' `names` that is not its `own`, or NO_NAME."""
    lowest = search.targets.fold(names, torch.amin, NO_NAME.value)
    highest = search.targets.fold(names.where(names != NO_NAME.value, -1), torch.amax, -1)
    best = search.queries.full(NO_NAME.value, torch.int32)
    visitor = Visitor(seeking, best, names, lowest, highest, own)
    for unsure in search.visit(visitor, LOWEST.value, half, label):
        take_pairs(search.settle(unsure), best, names, LOWEST.value)
    return best


class Searched:
    def __init__(self, search: Search) -> None:
        self._index, self._search = search.targets, search

    def sum_near(self, seeking: Tensor, weights: Tensor | None, enough: float) -> Tensor:
        """A sum may stop once it is `enough`."""
        index, search = self._index, self._search
        each = index.everyone().double() if weights is None else weights
        visitor = Visitor(
            seeking,
            index.full(0, torch.float64),
            weights,
            index.fold(each, torch.sum, 0),
            enough=search.device.tensor([enough], torch.float64),
        )
        for unsure in search.visit(visitor, COUNT.value, False, "Counting neighbours"):
            take_pairs(search.settle(unsure), visitor.states, weights, COUNT.value)
        return visitor.states

    def link(self, core: Tensor) -> Tensor:
        """In each round, every point joins the lowest other component among its earlier neighbours.

        One that finds none never will. A component with a pair left is joined to another within
        two rounds, so the rounds are few.
        """
        components, seeking = Components(core), core
        while True:
            roots = components.roots()
            found = lowest_other_names(self._search, seeking, roots, roots, True, "Linking cores")
            seeking = found != NO_NAME.value
            finders = seeking.nonzero()[:, 0]
            if len(finders) == 0:
                return roots
            components.unite(torch.stack([roots[finders], found[finders]], 1))

    def attach(self, seeking: Tensor, names: Tensor) -> Tensor:
        return lowest_other_names(
            self._search, seeking, names, names, False, "Attaching borders"
        ).minimum(names)


def find_neighbours(search: Search) -> Listed | Searched:
    """Listing is given up as soon as the pairs pass their budget."""
    index, device = search.targets, search.device
    n_rows, each = len(index.order), _PRODUCT_PAIRS if search.filter.is_product else _TREE_PAIRS
    room = min(max(n_rows * each, _FEW_PAIRS), n_rows**2, device.pair_budget())
    near = new_notes(room, device.place)
    settled: list[Tensor] = []
    visitor = Visitor(index.everyone(), index.full(torch.inf, torch.float32), near=near)
    for unsure in search.visit(visitor, LIST.value, True, "Finding neighbours"):
        count = int(near.tally[0])
        if count + sum(map(len, settled)) + len(unsure) > room:
            return Searched(search)
        settled.append(search.settle(unsure))
    return Listed(search, [near.pairs[:count], *settled])
