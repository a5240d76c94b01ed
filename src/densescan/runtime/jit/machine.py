"""Single instructions that Numba does not offer: bit scans, atomics and prefetching."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from densescan.runtime.jit.internals import cgutils
from densescan.runtime.jit.lanes import address, call_llvm


@intrinsic
def first_lane(typing: Any, mask: Any) -> Any:
    """The lowest set bit's number. The mask must not be empty."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), emit


@intrinsic
def last_lane(typing: Any, mask: Any) -> Any:
    """The highest set bit's number. The mask must not be empty."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.xor(builder.ctlz(values[0], cgutils.true_bit), values[0].type(63))

    return types.int64(types.int64), emit


@intrinsic
def lanes_in(typing: Any, mask: Any) -> Any:
    """How many bits are set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ctpop(values[0])

    return types.int64(types.int64), emit


@intrinsic
def shared_read(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, read afresh each time because other threads write it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature.args, values)
        return builder.load_atomic(pointer, "monotonic", array.dtype.bitwidth // 8)

    return array.dtype(array, index), emit


@intrinsic
def compare_and_swap(typing: Any, array: Any, index: Any, expected: Any, new: Any) -> Any:
    """Atomically replace `expected` by `new`, and say whether it was still there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature.args, values)
        return builder.extract_value(builder.cmpxchg(pointer, *values[2:], "monotonic"), 1)

    return types.boolean(array, index, array.dtype, array.dtype), emit


def _atomic(operation: str) -> Any:
    def update(typing: Any, array: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pointer = address(context, builder, signature.args, values)
            return builder.atomic_rmw(operation, pointer, values[2], "monotonic")

        return array.dtype(array, index, array.dtype), emit

    return intrinsic(update)


# Each returns the element's previous value.
atomic_add = _atomic("add")
atomic_min = _atomic("min")


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start fetching `array[index]` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = address(context, builder, signature.args, values)
        read, keep_close, data = (ir.IntType(32)(flag) for flag in (0, 3, 1))
        byte = builder.bitcast(pointer, cgutils.voidptr_t)
        call_llvm(builder, "prefetch.p0", ir.VoidType(), byte, read, keep_close, data)

    return types.void(array, index), emit


@intrinsic
def float_bits(typing: Any, value: Any) -> Any:
    """A float64's bits as an int64."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], ir.IntType(64))

    return types.int64(types.float64), emit


@intrinsic
def signed(typing: Any, value: Any) -> Any:
    """As int64. Numba makes a float of a variable that is signed here and unsigned there."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, types.int64)

    return types.int64(value), emit
