"""The reference formulas on sparse rows. Columns that both rows lack would add exactly zero."""

from typing import Any, NamedTuple

import numpy as np

from densescan.metrics.formulas import Formula, Rows, as_rows, measure
from densescan.runtime.arrays import Doubles, Int64s, frozen
from densescan.runtime.jit.compiler import kernel


class SparseRows(NamedTuple):
    starts: Int64s
    columns: Int64s
    values: Doubles


def as_sparse_rows(matrix: Any) -> SparseRows:
    arrays = zip((matrix.indptr, matrix.indices, matrix.data), "qqd", strict=True)
    return SparseRows(*(frozen(np.ascontiguousarray(array, dtype)) for array, dtype in arrays))


def longest_row(rows: SparseRows) -> int:
    return int(np.diff(rows.starts).max(initial=0))


@kernel
def _measure(
    formula: Formula,
    a: SparseRows,
    i: Int64s,
    b: SparseRows,
    j: Int64s,
    pair: Doubles,
    scratch: Rows,
    out: Doubles,
) -> None:
    """`pair` and `scratch` are one array, for the columns that either of two rows has."""
    for at in range(len(out)):
        here, here_end = a.starts[i[at]], a.starts[i[at] + 1]
        there, there_end = b.starts[j[at]], b.starts[j[at] + 1]
        width = 0
        while here < here_end or there < there_end:
            in_a = there == there_end or (here < here_end and a.columns[here] <= b.columns[there])
            in_b = here == here_end or (there < there_end and b.columns[there] <= a.columns[here])
            pair[0, width] = a.values[here] if in_a else 0.0
            pair[1, width] = b.values[there] if in_b else 0.0
            here, there, width = here + in_a, there + in_b, width + 1
        merged = Rows(scratch.raw, scratch.kind, width)
        out[at] = measure(formula, merged, 0, merged, 1)


def measure_sparse_pairs(
    formula: Formula, a: SparseRows, i: Int64s, b: SparseRows, j: Int64s
) -> Doubles:
    out = np.empty(len(i))
    if len(i):
        width = (a.starts[i + 1] - a.starts[i] + b.starts[j + 1] - b.starts[j]).max()
        pair = np.empty((2, width))
        _measure(formula, a, i, b, j, pair, as_rows(pair), out)
    return out
