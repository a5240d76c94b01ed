"""Disjoint sets of core points that many warps join at once.

`parents` goes by position, and is NO_NAME for a point that is not core. A parent is only ever
lowered, and by an atomic, so there is no cycle and every loop ends. A stale reading is still a
member of the same set, so readings may come from a cache.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import NO_NAME, Block, Pointer, any_of, launch, own_items, programs

# A program is one warp, so that its loops need no barrier.
PER_PROGRAM = tl.constexpr(64)
_PLANTED = tl.constexpr(1024)


@triton.jit
def find(parents: Pointer, point: Block) -> Block:
    """The root. NO_NAME stays as it is."""
    parent = tl.load(parents + point, point != NO_NAME, NO_NAME)
    while any_of(parent != point):
        grandparent = tl.load(parents + parent, parent != point, parent)
        tl.atomic_min(parents + point, grandparent, grandparent != parent, sem="relaxed")
        point, parent = parent, grandparent
    return point


@triton.jit
def unite(parents: Pointer, a: Block, b: Block) -> Block:
    """Where neither is NO_NAME. Gives a low member of a's set."""
    apart = (a != b) & (a != NO_NAME) & (b != NO_NAME)
    own = a
    while any_of(apart):
        a, b = (
            find(parents, tl.where(apart, a, NO_NAME)),
            find(parents, tl.where(apart, b, NO_NAME)),
        )
        high, low = tl.maximum(a, b), tl.minimum(a, b)
        own = tl.minimum(own, low)
        apart &= high != low
        former = tl.atomic_min(parents + high, low, apart, sem="relaxed")
        # If `high` was hooked meanwhile, it keeps the lower of two parents, which must be joined.
        apart &= former != high
        a, b = former, low
    return own


@triton.jit(do_not_specialize=["count", "least", "n_points"])
def _plant(totals: Pointer, parents: Pointer, count: Block, least: Block, n_points: Block) -> None:
    at = own_items(_PLANTED)
    core = tl.load(totals + at, at < n_points, 0).to(tl.int32) >= least
    tl.store(parents + at, tl.where(core, at, NO_NAME), at < count)


def single_cores(totals: Tensor, least: int, n_points: int) -> Tensor:
    """The parents, while each point whose total is `least` or more is a set of its own."""
    parents, count = torch.empty_like(totals, dtype=torch.int32), len(totals)
    launch(_plant, (programs(count, _PLANTED),), totals, parents, count, least, n_points)
    return parents


@triton.jit(do_not_specialize=["count", "least"])
def _note_roots(
    parents: Pointer, totals: Pointer, roots: Pointer, count: Block, least: Block
) -> None:
    at = own_items(PER_PROGRAM)
    wanted = at < count
    if totals is not None:
        wanted &= tl.load(totals + at, wanted, 0) >= least
    tl.store(roots + at, find(parents, tl.load(parents + at, wanted, NO_NAME)), at < count)


def find_roots(parents: Tensor, totals: Tensor | None = None, least: int = 0) -> Tensor:
    """NO_NAME for the points that are not core, or whose total is below `least`."""
    roots, grid = torch.empty_like(parents), (programs(len(parents), PER_PROGRAM),)
    launch(_note_roots, grid, parents, totals, roots, len(parents), least, num_warps=1)
    return roots
