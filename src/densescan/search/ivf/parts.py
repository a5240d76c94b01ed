"""Divides wide rows into parts by k-means, and chooses the parts that each query searches."""

import math
from typing import Any, NamedTuple

import numpy as np

from densescan.runtime.arrays import (
    Doubles,
    Int32s,
    Int64s,
    Keys,
    Masks,
    Singles,
    aligned,
    sample_rows,
)
from densescan.runtime.jit.borrowed import borrow
from densescan.runtime.jit.compiler import SUMS_AT_ONCE, inline, kernel
from densescan.runtime.jit.lanes import (
    LANES,
    convert,
    lane_numbers,
    load,
    multiply_add,
    smaller,
    smallest_of,
    store,
    where,
    whole_vectors,
)
from densescan.runtime.threads import ThreadPool
from densescan.search.product.factors import Encoded, Factors, ProductTest, factors, query_factors
from densescan.search.product.projection import BOX_AXES
from densescan.search.product.rounding import Rounded, round_rows
from densescan.search.tree.kd_order import kd_order, row_mask
from densescan.search.tree.visitor import NO_PROBES, Probes

_LABEL = "Dividing the rows into parts"
_FEWEST_ROWS = 4096  # With fewer, the exact search ends before the parts are ready.
_MOST_PARTS = 4096  # A query keeps a bit for each.
_TRAINING_ROWS, _ROUNDS = 32, 4  # The rows are for each part.
_IN_A_ROW = 0, 1, SUMS_AT_ONCE - 2, SUMS_AT_ONCE - 1  # A `Group` of consecutive queries.
_QUERIES_AT_ONCE = 16  # They share each load of the centres into the nearest cache.


class Parts(NamedTuple):
    centres: Factors
    homes: Int32s  # [row]: its part
    starts: Int64s  # [part]: its first position, and then the end of the last


class Effort(NamedTuple):
    margin: float  # See `Choices`.
    recall: float  # As estimated from a sample.
    recall_of_pairs: float  # The same, if it is enough that either row of a pair finds the other.


def suits_partition(n_rows: int, width: int) -> bool:
    """Otherwise the exact search is the quicker."""
    return n_rows >= _FEWEST_ROWS and width > BOX_AXES


class Choices(NamedTuple):
    """What each query makes of the parts. An empty array is not asked for."""

    homes: Int32s  # [query]: the part with the nearest centre
    wanted: Masks = NO_PROBES.wanted  # As in `Probes`: the parts whose excess is within the margin.
    margin: float = 0.0
    # A part's excess is how much greater its centre's squared distance is than that of the home.
    asked: Int32s = np.empty((0, 0), np.int32)  # [query, any]: some parts...
    excess: Singles = np.empty((0, 0), np.float32)  # ...and theirs.


@inline
def _record(out: Choices, query: int, scores: Singles, turn: int) -> None:
    least, homes = load(scores, (turn, 0)), lane_numbers()
    for first in range(LANES, scores.shape[1], LANES):
        nearer = load(scores, (turn, first)) < least
        least = smaller(load(scores, (turn, first)), least)
        homes = where(nearer, lane_numbers() + first, homes)
    nearest = smallest_of(least)
    out.homes[query] = smallest_of(where(~(least > nearest), homes, scores.shape[1] - 1))
    for word in range(len(out.wanted)):
        beyond = load(scores, (turn, word * LANES)) - nearest > out.margin
        out.wanted[word, query // LANES, query % LANES] = ~beyond
    for at in range(out.asked.shape[1]):
        out.excess[query, at] = scores[turn, out.asked[query, at]] - nearest


@kernel
def _choose(test: ProductTest, out: Choices, scores: Singles, start: int, stop: int) -> None:
    test, out = borrow(test), borrow(out)
    for first in range(start * LANES, stop * LANES, len(scores)):
        for leaf in range(len(test.targets.columns)):
            for a in range(0, len(scores), SUMS_AT_ONCE):
                totals = test.group_totals(scores, first + a, _IN_A_ROW, leaf)
                for turn in range(SUMS_AT_ONCE):
                    store(scores, (a + turn, leaf * LANES), totals[turn])
        for turn in range(len(scores)):
            _record(out, first + turn, scores, turn)


def choose(queries: Factors, centres: Factors, pool: ThreadPool, **asked: Any) -> Choices:
    """`asked` are further fields of `Choices`."""
    test, n_queries = ProductTest(queries, centres), len(queries.rows)
    out = Choices(np.empty(n_queries, np.int32), **asked)

    def task(start: int, stop: int) -> None:
        scores = aligned((_QUERIES_AT_ONCE, len(centres.rows)), np.float32)
        _choose(test, out, scores, start, stop)

    pool.split(task, n_queries // LANES, centres.columns.size / 3, _LABEL)
    return out


@kernel
def _add_rows(features: Rounded, rows: Int32s, homes: Int32s, sums: Singles) -> None:
    for at in range(len(rows)):
        for column in range(0, sums.shape[1], LANES):
            codes, cell = load(features.codes, (rows[at], column)), (homes[at], column)
            step = features.steps[rows[at]]
            store(sums, cell, multiply_add(convert(codes, np.float32), step, load(sums, cell)))


def _move_centres(centres: Singles, features: Rounded, rows: Int32s, homes: Int32s) -> None:
    """To the direction of their rows' mean, at those rows' typical length.

    The mean itself is short if the rows are loosely related, and would draw in all stray rows.
    """
    sums = np.zeros_like(centres)
    _add_rows(features, rows, homes, sums)
    sizes = np.bincount(homes, minlength=len(sums))
    typical = np.bincount(homes, features.lengths[rows], len(sums)) / sizes
    stretch = typical / np.linalg.norm(sums.astype(np.float64), axis=1)
    moved = np.isfinite(stretch)
    centres[moved] = sums[moved] * stretch[moved, None]


def _as_targets(centres: Singles, like: Encoded, pool: ThreadPool) -> Factors:
    features = round_rows(centres, Rounded.empty(np.empty_like(centres, like.features.codes.dtype)))
    nothing, squares = np.zeros(len(centres), np.float32), np.vecdot(centres, centres)
    encoded = like._replace(features=features, squares=squares, leftovers=nothing, margins=nothing)
    return factors(encoded, np.arange(len(centres), dtype=np.int32), pool)


@np.errstate(all="ignore")
def partition(encoded: Encoded, axes: Doubles, pool: ThreadPool) -> tuple[Parts, Keys]:
    """The parts, and the order of the rows that keeps each part together."""
    n_rows, features = len(axes), encoded.features
    count = min(whole_vectors(2 * math.isqrt(n_rows)), _MOST_PARTS)
    seeds = sample_rows(n_rows, count)
    near_together = kd_order(axes[seeds], 1.0, pool) & np.uint64(row_mask(count))
    seeds = seeds[near_together]  # Then the queries of a batch want the same parts.
    centres = features.codes[seeds] * features.steps[seeds, None]
    training = sample_rows(n_rows, min(_TRAINING_ROWS * count, n_rows & -LANES)).astype(np.int32)
    queries = query_factors(encoded, training)
    for _ in range(_ROUNDS):
        homes = choose(queries, _as_targets(centres, encoded, pool), pool).homes
        _move_centres(centres, features, training, homes)
    targets = _as_targets(centres, encoded, pool)
    everyone = np.arange(whole_vectors(n_rows), dtype=np.int32).clip(max=n_rows - 1)
    homes = choose(query_factors(encoded, everyone), targets, pool).homes[:n_rows]
    starts = np.append(0, np.bincount(homes, minlength=count).cumsum())
    order = homes.astype(np.uint16).argsort(kind="stable")  # By radix, for this type.
    return Parts(targets, homes, starts), order.view(np.uint64)


def choose_probes(queries: Factors, parts: Parts, margin: float, pool: ThreadPool) -> Probes:
    wanted = np.empty((len(parts.centres.columns), len(queries.rows) // LANES, LANES), np.uint32)
    homes = choose(queries, parts.centres, pool, wanted=wanted, margin=margin).homes
    return Probes(parts.starts, homes, wanted)
