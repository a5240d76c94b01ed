"""What each node of a tree, or tile of a product, holds: its range of clusters, or its weight."""

import triton
import triton.language as tl
from torch import Tensor

from densescan.gpu.language import LANES, NO_CLUSTER, Block, Pointer, launch, own_items, programs
from densescan.gpu.search.tree import level_families, level_size


@triton.jit(do_not_specialize=["n_points", "n_levels"])
def _summarise(
    marks: Pointer, summaries: Pointer, n_points: Block, n_levels: Block, size: tl.constexpr
) -> None:
    """A program sums up one family of leaves, and adds it to each of its ancestors."""
    weighs: tl.constexpr = marks.dtype.element_ty.is_floating()
    leaf = own_items(LANES)
    at = leaf[:, None] * size + tl.arange(0, size)[None, :]
    if weighs:
        sums = tl.sum(tl.load(marks + at, at < n_points, 0), 1)
        tl.store(summaries + leaf, sums)
    else:
        clusters = tl.load(marks + at, at < n_points, NO_CLUSTER)
        lows = tl.min(clusters, 1)
        highs = tl.min(tl.where(clusters == NO_CLUSTER, NO_CLUSTER, -clusters), 1)
        tl.store(summaries + 2 * leaf, lows)
        tl.store(summaries + 2 * leaf + 1, highs)
    level, first_node, index = tl.full([], 1, tl.int32), tl.zeros([], tl.int32), tl.program_id(0)
    while level < n_levels:
        first_node += level_size(n_points, level - 1)
        if weighs:
            tl.atomic_add(summaries + first_node + index, tl.sum(sums), sem="relaxed")
        else:
            tl.atomic_min(summaries + 2 * (first_node + index), tl.min(lows), sem="relaxed")
            tl.atomic_min(summaries + 2 * (first_node + index) + 1, tl.min(highs), sem="relaxed")
        level, index = level + 1, index // LANES


def summarise(marks: Tensor, n_points: int, leaf_size: int) -> Tensor:
    """[node] for weights; for clusters, [node, the lowest or minus the highest].

    Leaves of another size than a tree's have no levels above them.
    """
    families = [programs(n_points, leaf_size * LANES.value)]
    if leaf_size == LANES.value:
        families = level_families(n_points)
    n_nodes = sum(families) * LANES.value
    if marks.is_floating_point():
        summaries = marks.new_zeros(n_nodes)
    else:
        summaries = marks.new_full((n_nodes, 2), NO_CLUSTER.value)
    launch(_summarise, (families[0],), marks, summaries, n_points, len(families), leaf_size)
    return summaries


@triton.jit
def clusters_in(summaries: Pointer, node: Block) -> tuple[Block, Block]:
    """The lowest cluster, or NO_CLUSTER, and whether it is the only one."""
    lowest = tl.load(summaries + 2 * node)
    return lowest, lowest == -tl.load(summaries + 2 * node + 1)
