"""Disjoint sets of core points that many warps join at once.

`parents` goes by position, and is NO_CLUSTER for a point that is not core. A parent is only ever
lowered, and by an atomic, so there is no cycle and every loop ends. A stale reading is still a
member of the same set, so readings may come from a cache.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import NO_CLUSTER, Block, Pointer, any_of, launch, own_items, programs

# A program is one warp, so that its loops need no barrier.
PER_PROGRAM = tl.constexpr(64)
_SINGLETONS = tl.constexpr(1024)


@triton.jit
def find(parents: Pointer, point: Block) -> Block:
    """Each point's root. NO_CLUSTER stays as it is."""
    parent = tl.load(parents + point, point != NO_CLUSTER, NO_CLUSTER)
    while any_of(parent != point):
        grandparent = tl.load(parents + parent, parent != point, parent)
        tl.atomic_min(parents + point, grandparent, grandparent != parent, sem="relaxed")
        point, parent = parent, grandparent
    return point


@triton.jit
def unite(parents: Pointer, a: Block, b: Block) -> Block:
    """Join the sets of a and b, where neither is NO_CLUSTER. Returns a low member of a's set."""
    apart = (a != b) & (a != NO_CLUSTER) & (b != NO_CLUSTER)
    own = a
    while any_of(apart):
        a = find(parents, tl.where(apart, a, NO_CLUSTER))
        b = find(parents, tl.where(apart, b, NO_CLUSTER))
        high, low = tl.maximum(a, b), tl.minimum(a, b)
        own = tl.minimum(own, low)
        apart &= high != low
        former = tl.atomic_min(parents + high, low, apart, sem="relaxed")
        # If `high` got a parent meanwhile, it keeps the lower of the two, and they must be joined.
        apart &= former != high
        a, b = former, low
    return own


@triton.jit(do_not_specialize=["count", "least", "n_points"])
def _make_singletons(
    totals: Pointer, parents: Pointer, count: Block, least: Block, n_points: Block
) -> None:
    at = own_items(_SINGLETONS)
    core = tl.load(totals + at, at < n_points, 0).to(tl.int32) >= least
    tl.store(parents + at, tl.where(core, at, NO_CLUSTER), at < count)


def single_cores(totals: Tensor, least: int, n_points: int) -> Tensor:
    """The first `parents`: each point whose total is `least` or more is a set of its own."""
    parents, count = torch.empty_like(totals, dtype=torch.int32), len(totals)
    grid = (programs(count, _SINGLETONS),)
    launch(_make_singletons, grid, totals, parents, count, least, n_points)
    return parents


@triton.jit(do_not_specialize=["count", "least"])
def _record_roots(
    parents: Pointer, totals: Pointer, roots: Pointer, count: Block, least: Block
) -> None:
    at = own_items(PER_PROGRAM)
    wanted = at < count
    if totals is not None:
        wanted &= tl.load(totals + at, wanted, 0) >= least
    tl.store(roots + at, find(parents, tl.load(parents + at, wanted, NO_CLUSTER)), at < count)


def find_roots(parents: Tensor, totals: Tensor | None = None, least: int = 0) -> Tensor:
    """Each point's root, or NO_CLUSTER if it is not core or its total is below `least`."""
    roots, grid = torch.empty_like(parents), (programs(len(parents), PER_PROGRAM),)
    launch(_record_roots, grid, parents, totals, roots, len(parents), least, num_warps=1)
    return roots
