"""The reference formula as kernels reach it: through a pointer, so that it is compiled once."""

import functools
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import typeof, types
from numba.extending import intrinsic

from densescan.metrics.formulas import EUCLIDEAN, Formula, Rows, as_rows, measure
from densescan.runtime.arrays import Array, Doubles, Int32s
from densescan.runtime.jit.borrowed import Borrowed, borrow
from densescan.runtime.jit.compiler import callback, inline, kernel
from densescan.runtime.jit.internals import global_compiler_lock


class ExactDistances(NamedTuple):
    address: int
    formula: Formula
    queries: Rows
    targets: Rows
    order: Int32s = np.empty(0, np.int32)  # If not empty, row i on either side means `order[i]`.


def _distance(exact: ExactDistances, query_row: int, target_row: int) -> float:
    if len(exact.order):
        query_row, target_row = exact.order[query_row], exact.order[target_row]
    return measure(exact.formula, exact.queries, query_row, exact.targets, target_row)


@global_compiler_lock  # Two racing threads would each compile, and one address would dangle.
@functools.cache
def _compiled_distance() -> Any:
    rows = as_rows(np.empty((0, 0)))
    exact = Borrowed(typeof(ExactDistances(0, Formula(EUCLIDEAN), rows, rows)))
    return callback(_distance, (exact, types.int64, types.int64), types.float64)


@functools.cache
def _address() -> int:
    return _compiled_distance().address


@functools.cache
def _check_kind(kind: int) -> None:
    """An error cannot pass back through the pointer, so try each kind once in plain Python."""
    rows = as_rows(np.ones((1, 2)))
    measure(Formula(kind, weights=np.ones(4)), rows, 0, rows, 0)


def exact_distances(formula: Formula, queries: Rows, targets: Rows) -> ExactDistances:
    _check_kind(formula.kind)
    return ExactDistances(_address(), formula, queries, targets)


@intrinsic
def _call(typing: Any, address: Any, exact: Any, query_row: Any, target_row: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function = ir.FunctionType(ir.DoubleType(), [value.type for value in values[1:]])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), values[1:])

    return types.float64(address, exact, types.int64, types.int64), emit


@inline
def exact_distance(exact: ExactDistances, query_row: int, target_row: int) -> float:
    """`exact` must be borrowed, or be a field of a borrowed tuple."""
    return _call(exact.address, exact, query_row, target_row)


@kernel
def measure_pairs(
    exact: ExactDistances, query_rows: Array, target_rows: Array, out: Doubles
) -> None:
    exact = borrow(exact)
    for pair in range(len(out)):
        out[pair] = exact_distance(exact, query_rows[pair], target_rows[pair])
