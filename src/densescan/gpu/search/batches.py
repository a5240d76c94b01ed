"""Runs a visitor on a tree or a product, in bounded batches."""

import functools
import math
from collections.abc import Iterator
from typing import Any, cast

import triton.language as tl
from torch import Tensor

from densescan.gpu.device import Device
from densescan.gpu.formulas import Placed, measure
from densescan.gpu.language import launch, programs
from densescan.gpu.search.filters import Filter, Index
from densescan.gpu.search.jobs import COUNT, WEIGH
from densescan.gpu.search.leaf_view import NORMS, Trees
from densescan.gpu.search.pairs import Pairs, new_pair_buffer, take_pairs
from densescan.gpu.search.product import GROUP, TILE, Factors, depth_for, sweep
from densescan.gpu.search.tree import Tree
from densescan.gpu.search.visitors import Visitor
from densescan.gpu.search.walk import walk
from densescan.runtime.progress import progress_bar

_LAUNCH_WORK = 2**45  # Pairs times columns of a product that is brief enough to wait for.
_FEWEST_PRODUCT_ROWS, _FEWEST_WALK_ROWS, _MOST_LAUNCH_ROWS = 2**12, 2**18, 2**24  # To fill a GPU.
_UNSURE_ROOM = 2**21
# Caps that let a multiprocessor hold 32 walks, or on Hopper two products.
_WALK_REGISTERS, _SWEEP_REGISTERS = 64, 128


class Search:
    """Queries against targets: `run` does a job for each query, and `visit` lists pairs."""

    def __init__(self, filter: Filter, queries: Index, targets: Index, device: Device) -> None:
        self.filter, self.queries, self.targets, self.device = filter, queries, targets, device
        n_targets, width = targets.size, len(filter.plan.scales)
        room = min(max(_UNSURE_ROOM, queries.size), device.pair_budget(), queries.size * n_targets)
        room = max(room, n_targets)  # One query's pairs must fit.
        self._unsure = new_pair_buffer(room, device.location)
        self._has_unsure = False
        # A product is some thirty times as quick as direct differences that no box spares.
        work = n_targets * width * (1 if filter.is_product else 32 * (width > 3))
        fewest = _FEWEST_PRODUCT_ROWS if filter.is_product else _FEWEST_WALK_ROWS
        brief = min(max(_LAUNCH_WORK // max(work, 1), fewest), _MOST_LAUNCH_ROWS)
        self._batch_rows = min(brief, device.batch_size or brief)

    def _walk(self, blocks: int, shared: tuple[Any, ...], job: int) -> None:
        filter, metric = self.filter, self.filter.plan.metric
        queries, targets = cast(Tree, self.queries.layout), cast(Tree, self.targets.layout)
        trees = Trees(queries, targets, filter.frame)
        power, norm = float(min(metric.formula.power, 1e30)), NORMS[type(metric.norm)]
        arguments = trees, *shared, power, job, norm, len(filter.plan.scales)
        launch(walk, (blocks,), *arguments, num_warps=1, maxnreg=_WALK_REGISTERS)

    def _sweep(self, blocks: int, shared: tuple[Any, ...], job: int, half: bool) -> None:
        queries, targets = self.queries.layout, cast(Factors, self.targets.layout)
        tiles, width = programs(self.targets.size, TILE), targets.halves.shape[1]
        grid = (tiles // 2 + 1 if half else tiles) * GROUP.value, programs(blocks, GROUP)
        registers = _SWEEP_REGISTERS if self.device.is_hopper else None
        arguments = queries, targets, *shared, job, width, depth_for(width)
        launch(sweep, grid, *arguments, num_warps=8, maxnreg=registers)

    def _launch(self, visitor: Visitor, job: int, start: int, stop: int) -> None:
        filter, size = self.filter, self.queries.block_size
        blocks = programs(stop, size) - start // size
        shared = visitor, self._unsure, start, stop, self.targets.size, filter.sure, filter.maybe
        if filter.is_product:
            self._sweep(blocks, shared, job, half=visitor.near is not None)
        else:
            self._walk(blocks, shared, job)

    def visit(self, visitor: Visitor, job: tl.constexpr, label: str) -> Iterator[Tensor]:
        """Run a job, and give the unsure pairs of each batch, valid until the next is asked for.

        A batch with too many of them is taken back and done in halves.
        """
        (pairs, tally, room), n_queries = self._unsure, self.queries.size
        start, step = 0, self._batch_rows
        with progress_bar(label if self.device.verbose else "") as show:
            while start < n_queries:
                stop = min(start + step, n_queries)
                listed = visitor.near.tally.clone() if visitor.near else None
                if self._has_unsure:
                    tally.zero_()
                self._launch(visitor, job.value, start, stop)
                count = int(tally)
                self._has_unsure = count > 0
                if count > room:
                    if visitor.near:
                        visitor.near.tally.copy_(listed)
                    elif job in (COUNT, WEIGH):  # The other jobs can be done twice.
                        assert visitor.states is not None
                        visitor.states[start:stop] = 0
                    step = math.ceil((stop - start) / 2)
                    continue
                if count:
                    yield pairs[:count]
                start = stop
                step = min(step * 2, self._batch_rows) if count < room / 4 else step
                show(start / n_queries)

    def run(self, visitor: Visitor, job: tl.constexpr, label: str) -> Tensor:
        """Run a job, decide its unsure pairs by their exact distances, and return the states."""
        assert visitor.states is not None
        marks = visitor.lists if job is COUNT else visitor.marks
        for unsure in self.visit(visitor, job, label):
            take_pairs(self.settle(unsure), visitor.states, marks, job)
        return visitor.states

    def distances(self, pairs: Tensor) -> Tensor:
        """The exact distances of pairs of positions."""
        queries, targets = (Placed(each.rows, each.order) for each in (self.queries, self.targets))
        return measure(self.filter.plan.metric, queries, targets, pairs, self.device)

    @functools.cached_property
    def _eps(self) -> Tensor:
        return self.device.tensor([float(self.filter.eps)])

    def settle(self, pairs: Tensor) -> Pairs:
        return Pairs(pairs, self.distances(pairs), self._eps)
