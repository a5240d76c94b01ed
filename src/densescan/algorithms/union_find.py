"""Union-find: disjoint sets that many threads may join at once, without locks."""

from densescan.runtime.arrays import Int32s
from densescan.runtime.jit.compiler import inline
from densescan.runtime.jit.machine import compare_and_swap, shared_read, signed


@inline
def find(parents: Int32s, point: int) -> int:
    """The point's root. Races are harmless: only ancestors are written, and never to a root."""
    point = signed(point)
    while True:
        parent = shared_read(parents, point)
        grandparent = shared_read(parents, parent)
        if grandparent == parent:
            return signed(parent)
        parents[point] = grandparent
        point = signed(grandparent)


@inline
def unite(parents: Int32s, a: int, b: int) -> int:
    """Join two components and return their root. The smaller root wins, so there is no cycle."""
    while True:
        a, b = find(parents, a), find(parents, b)
        if a > b:
            a, b = b, a
        if a == b or compare_and_swap(parents, b, b, a):
            return a
