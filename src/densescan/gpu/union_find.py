"""Disjoint sets that many warps join at once: the only kernels that read what others write.

A parent is only ever lowered, and by an atomic, so there is no cycle and every loop ends.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import LANES, Block, Pointer, any_of, own_items
from densescan.gpu.visitors import NO_NAME


@triton.jit
def _find(parents: Pointer, point: Block) -> Block:
    parent = tl.load(parents + point, volatile=True)
    while any_of(parent != point):
        grandparent = tl.load(parents + parent, volatile=True)
        tl.atomic_min(parents + point, grandparent, grandparent != parent, sem="relaxed")
        point, parent = parent, grandparent
    return point


@triton.jit(do_not_specialize=["count"])
def _unite(parents: Pointer, core: Pointer, pairs: Pointer, count: Block) -> None:
    at = own_items(LANES)
    a, b = tl.load(pairs + 2 * at, at < count, 0), tl.load(pairs + 2 * at + 1, at < count, 0)
    apart = tl.load(core + a) & tl.load(core + b) & (a != b)
    while any_of(apart):
        a, b = _find(parents, a), _find(parents, b)
        high, low = tl.maximum(a, b), tl.minimum(a, b)
        apart &= high != low
        former = tl.atomic_min(parents + high, low, apart, sem="relaxed")
        # If `high` was hooked meanwhile, it keeps the lower of two parents, which must be joined.
        apart &= former != high
        a, b = tl.where(apart, former, low), low


@triton.jit
def _note_roots(parents: Pointer, core: Pointer, roots: Pointer) -> None:
    at = own_items(LANES).to(tl.int32)
    tl.store(roots + at, tl.where(tl.load(core + at), _find(parents, at), NO_NAME))


class Components:
    """Of the core points. `core` is by position, padded to whole leaves."""

    def __init__(self, core: Tensor) -> None:
        self._core = core
        self._parents = torch.arange(len(core), dtype=torch.int32, device=core.device)

    def unite(self, pairs: Tensor) -> None:
        """Pairs with an end that is not core are passed over."""
        if len(pairs):
            grid = (triton.cdiv(len(pairs), LANES.value),)
            _unite[grid](self._parents, self._core, pairs.contiguous(), len(pairs), num_warps=1)

    def roots(self) -> Tensor:
        """The lowest position in each point's component, or NO_NAME if it is not core."""
        roots = torch.empty_like(self._parents)
        _note_roots[(len(roots) // LANES.value,)](self._parents, self._core, roots, num_warps=1)
        return roots
