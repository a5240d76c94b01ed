"""DBSCAN on a graph that may be directed: the textbook flood, in row order."""

import numpy as np

from densescan.algorithms.dbscan.attach_borders import NO_NAME
from densescan.algorithms.dbscan.labels import Assignment
from densescan.algorithms.weights import Parts, sum_reaches
from densescan.inputs.constraints import Constraints
from densescan.runtime.arrays import Array, Int32s, Int64s
from densescan.runtime.jit.compiler import kernel
from densescan.runtime.jit.lanes import LANES
from densescan.runtime.threads import ThreadPool
from densescan.search.graphs.edges import Edges, Graph, for_blocks

# Longer lists of neighbours are found again when the flood reaches them, not kept.
_KEPT_PER_ROW = 128
_KEPT_ANYWAY = 2**24


@kernel
def _flood(
    starts: Int64s, targets: Int32s, core: Array, names: Int32s, queue: Int64s, seed: int, size: int
) -> tuple[int, int]:
    """Spread names from the queued rows, then from later seeds, until a list is found missing.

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
                if names[target] == NO_NAME:
                    names[target] = seed
                    queue[size], size = target, size + core[target]
        while (
            not missing
            and seed < len(core)
            and (seed < 0 or names[seed] != NO_NAME or not core[seed])
        ):
            seed += 1
        if missing or seed == len(core):
            return seed, missing
        names[seed], queue[0], size = seed, seed, 1


def flood_graph(
    graph: Graph,
    n_rows: int,
    eps: float,
    constraints: Constraints,
    parts: Parts | None,
    min_samples: float,
    pool: ThreadPool,
) -> Assignment:
    core, lengths = np.zeros(n_rows, bool), np.zeros(n_rows + 1, np.int64)
    kept: dict[int, Array] = {}
    longest = max(_KEPT_PER_ROW, _KEPT_ANYWAY // n_rows)

    def others(rows: Int64s) -> Edges:
        edges = graph.near(rows, eps).allowed(rows, constraints, constraints)
        return edges.subset(rows[edges.places] != edges.targets)

    def count(rows: Int64s) -> None:
        places, targets, _ = others(rows)
        counts = np.bincount(places, minlength=len(rows))
        sums = [part[rows] + np.bincount(places, part[targets], len(rows)) for part in parts or ()]
        core[rows] = sum_reaches(sums or [counts + 1], min_samples)
        keep = core[rows] & (counts <= longest)
        lengths[rows + 1] = keep * (counts + 1)
        ends = np.cumsum(counts[keep])
        kept[rows[0]] = np.insert(targets[keep[places]].astype(np.int32), ends, rows[keep])

    for_blocks(graph, np.arange(n_rows), count, pool, "Counting neighbours")
    starts, targets = np.cumsum(lengths), np.concatenate([kept.pop(row) for row in sorted(kept)])
    names = np.full(-(-n_rows // LANES) * LANES, NO_NAME, np.int32)
    queue, seed, size = np.empty(n_rows + 1, np.int64), -1, 0
    while True:
        seed, missing = _flood(starts, targets, core, names, queue, seed, size)
        if not missing:
            break
        reached, unnamed = np.zeros(n_rows, bool), names[:n_rows] == NO_NAME
        rows = np.sort(queue[: missing if unnamed.any() else 0])
        for_blocks(graph, rows, lambda block: reached.put(others(block).targets, True), pool)  # noqa: B023
        new = np.flatnonzero(reached & unnamed)
        names[new] = seed
        size = int(core[new].sum())
        queue[:size] = new[core[new]]
    names[:n_rows][~core] ^= -1
    names[n_rows:] ^= -1
    return Assignment(names, n_rows)
