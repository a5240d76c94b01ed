"""DBSCAN on a graph that may be directed: the textbook's breadth-first flood, in row order."""

import numpy as np

from densescan.algorithms.dbscan.labels import NO_CLUSTER, Assignment
from densescan.algorithms.weights import Slices, sum_reaches
from densescan.inputs.constraints import Constraints
from densescan.runtime.arrays import Array, Int32s, Int64s
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.jit.lanes import whole_vectors
from densescan.runtime.threads import ThreadPool
from densescan.search.graphs.edges import Edges, Graph, for_blocks

# Longer lists of neighbours are found again when the flood reaches them, not kept.
_KEPT_PER_ROW = 128
_KEPT_ANYWAY = 2**24


@kernel
def _flood(
    starts: Int64s, targets: Int32s, core: Array, codes: Int32s, queue: Int64s, seed: int, size: int
) -> tuple[int, int]:
    """Spread clusters from the queued rows, then from later seeds, until a list is found missing.

    Returns the current seed, and how many rows at the queue's front need their lists. A core row
    always keeps its edge to itself, so an empty list is a missing one.
    """
    while True:
        missing = at = 0
        while at < size:
            row, at = queue[at], at + 1
            if starts[row] == starts[row + 1]:
                queue[missing], missing = row, missing + 1
            for edge in range(starts[row], starts[row + 1]):
                target = targets[edge]
                if codes[target] == NO_CLUSTER:
                    codes[target] = seed
                    queue[size], size = target, size + core[target]
        if missing:
            return seed, missing
        while seed < len(core) and (seed < 0 or codes[seed] != NO_CLUSTER or not core[seed]):
            seed += 1
        if seed == len(core):
            return seed, 0
        codes[seed], queue[0], size = seed, seed, 1


def flood_graph(
    graph: Graph,
    n_rows: int,
    eps: float,
    constraints: Constraints,
    slices: Slices | None,
    min_samples: float,
    pool: ThreadPool,
) -> Assignment:
    """Count neighbours, keeping the cores' shorter lists, and then grow one cluster at a time."""
    core, lengths = np.zeros(n_rows, bool), np.zeros(n_rows + 1, np.int64)
    kept: dict[int, Array] = {}
    longest = max(_KEPT_PER_ROW, _KEPT_ANYWAY // n_rows)

    def others(rows: Int64s) -> Edges:
        edges = graph.near(rows, eps).allowed(rows, constraints, constraints)
        return edges.subset(rows[edges.places] != edges.targets)

    def count(rows: Int64s) -> None:
        owners, targets, _ = others(rows)
        counts = np.bincount(owners, minlength=len(rows))
        sums = [each[rows] + np.bincount(owners, each[targets], len(rows)) for each in slices or ()]
        core[rows] = sum_reaches(sums or [counts + 1], min_samples)
        keep = core[rows] & (counts <= longest)
        lengths[rows + 1] = keep * (counts + 1)
        ends = np.cumsum(counts[keep])
        kept[rows[0]] = np.insert(targets[keep[owners]].astype(np.int32), ends, rows[keep])

    for_blocks(graph, np.arange(n_rows), count, pool, "Counting neighbours")
    starts, targets = np.cumsum(lengths), np.concatenate([kept.pop(row) for row in sorted(kept)])
    codes = np.full(whole_vectors(n_rows), NO_CLUSTER, np.int32)
    queue, seed, size = np.empty(n_rows + 1, np.int64), -1, 0
    while True:
        seed, missing = _flood(starts, targets, core, codes, queue, seed, size)
        if not missing:
            break
        reached, unassigned = np.zeros(n_rows, bool), codes[:n_rows] == NO_CLUSTER
        rows = np.sort(queue[: missing if unassigned.any() else 0])
        for_blocks(graph, rows, lambda block: reached.put(others(block).targets, True), pool)  # noqa: B023
        new = np.flatnonzero(reached & unassigned)
        codes[new] = seed
        size = int(core[new].sum())
        queue[:size] = new[core[new]]
    codes[:n_rows][~core] ^= -1  # The complement, as `Assignment` has it.
    codes[n_rows:] ^= -1
    return Assignment(codes, n_rows)
