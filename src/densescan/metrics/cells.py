"""Reads the bytes of a matrix as float64, whichever type it is stored in.

The type is a run-time value, so that no kernel is compiled once for each.
"""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic, lower_builtin, type_callable

from densescan.runtime.arrays import Array, Doubles, frozen
from densescan.runtime.jit.compiler import inline, kernel
from densescan.runtime.jit.lanes import (
    LANES,
    LanesType,
    Vector,
    address,
    call_llvm,
    convert,
    lane_of,
    reinterpret,
    smaller,
    spread,
    store,
)

CELL_TYPES = tuple(map(np.dtype, ("float64", "float32", "float16", "uint8", "int8")))
FLOAT64, FLOAT32, FLOAT16, UINT8, INT8 = range(len(CELL_TYPES))


def _load(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    raw, row, column, dtype = signature.args
    size = dtype.instance_type.bitwidth // 8
    offset = context.cast(builder, values[2], column, types.int64)
    place = types.Tuple([row, types.int64])
    index = context.make_tuple(builder, place, [values[1], builder.mul(offset, offset.type(size))])
    pointer = address(context, builder, (raw, place), (values[0], index), count * size)
    result = context.get_value_type(signature.return_type)
    return builder.load(builder.bitcast(pointer, result.as_pointer()), align=size)


def _read(raw: Array, row: int, column: int, dtype: Any) -> Any:
    """It runs in plain Python too, where each formula is tried once."""
    return raw[row].view(dtype)[column]


@type_callable(_read)
def _type_read(context: Any) -> Any:
    return lambda raw, row, column, dtype: dtype.instance_type


@lower_builtin(_read, types.Array, types.Integer, types.Integer, types.NumberClass)
def _lower_read(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _load(context, builder, signature, values, 1)


@intrinsic
def _read_lanes(typing: Any, raw: Any, row: Any, column: Any, dtype: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _load(context, builder, signature, values, LANES)

    return LanesType(dtype.instance_type)(raw, row, column, dtype), emit


def _rarely(flag: bool) -> bool:
    """Tells the compiler to keep the branch out of the usual types' way."""
    return flag


@type_callable(_rarely)
def _type_rarely(context: Any) -> Any:
    return lambda flag: types.boolean


@lower_builtin(_rarely, types.boolean)
def _lower_rarely(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return call_llvm(builder, "expect.i1", values[0].type, values[0], values[0].type(0))


@inline
def _from_halves(halves: Vector) -> Vector:
    """Finite float16 values from their bits. Numba lacks the type, and some processors do too."""
    bits = convert(halves, np.uint32)
    size = reinterpret(((bits & 0x7FFF) << 13) + ((127 - 15) << 23), np.float32)
    # A subnormal has no leading 1, and the next exponent. Only for it is the second form smaller.
    size = smaller(size, size * 2 - 2.0**-14)
    signed = reinterpret(size, np.uint32) | (bits & 0x8000) << 16
    return convert(reinterpret(signed, np.float32), np.float64)


@inline
def _read_short_cell(raw: Array, kind: int, row: int, column: int) -> float:
    if kind == FLOAT16:
        return lane_of(_from_halves(spread(_read(raw, row, column, np.uint16))), 0)
    byte = _read(raw, row, column, np.uint8)
    return np.float64(byte) if kind == UINT8 else np.float64(np.int8(byte))


@inline
def read_cell(raw: Array, kind: int, row: int, column: int) -> float:
    if _rarely(kind > FLOAT32):
        return _read_short_cell(raw, kind, row, column)
    if kind == FLOAT64:
        return _read(raw, row, column, np.float64)
    return np.float64(_read(raw, row, column, np.float32))


@inline
def read_cells(raw: Array, kind: int, row: int, column: int) -> Vector:
    """LANES cells, from this column on."""
    if kind == FLOAT64:
        return _read_lanes(raw, row, column, np.float64)
    if kind == FLOAT32:
        return convert(_read_lanes(raw, row, column, np.float32), np.float64)
    if kind == FLOAT16:
        return _from_halves(_read_lanes(raw, row, column, np.uint16))
    if kind == UINT8:
        return convert(_read_lanes(raw, row, column, np.uint8), np.float64)
    return convert(_read_lanes(raw, row, column, np.int8), np.float64)


@kernel
def _widen_halves(raw: Array, out: Doubles) -> None:
    for at in range(0, len(out), LANES):
        first = at if at + LANES <= len(out) else len(out) - LANES
        store(out, first, _from_halves(_read_lanes(raw, 0, first, np.uint16)))


def as_doubles(X: Array, copy: bool = True) -> Doubles:
    """`X.astype(np.float64)` for finite values. NumPy converts float16 one number at a time."""
    if X.dtype != np.float16 or X.size < LANES:
        return X.astype(np.float64, copy=copy)
    out = np.empty(X.shape)
    _widen_halves(frozen(X.ravel().view(np.uint8)[None]), out.reshape(-1))
    return out
