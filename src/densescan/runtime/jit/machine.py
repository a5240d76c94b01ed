"""Single instructions that Numba does not offer: bit scans, atomics and prefetching."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from densescan.runtime.jit.internals import cgutils
from densescan.runtime.jit.lanes import address, call_llvm

_I64 = ir.IntType(64)


def _to_int64(argument: Any, instruction: Callable[[Any, Any], Any]) -> Any:
    def function(typing: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return instruction(builder, values[0])

        return types.int64(argument), emit

    return intrinsic(function)


# The number of the lowest and of the highest set bit. The mask must not be empty.
first_lane = _to_int64(types.int64, lambda builder, mask: builder.cttz(mask, cgutils.true_bit))
last_lane = _to_int64(
    types.int64, lambda builder, mask: builder.xor(builder.ctlz(mask, cgutils.true_bit), _I64(63))
)
# How many bits are set.
lanes_in = _to_int64(types.int64, lambda builder, mask: builder.ctpop(mask))
# A float64's bits as an int64.
float_bits = _to_int64(types.float64, lambda builder, value: builder.bitcast(value, _I64))


@intrinsic
def item(typing: Any, array: Any, index: Any) -> Any:
    """`array[index]`, without the instructions that would let the index be negative."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(address(context, builder, signature.args, values))

    return array.dtype(array, index), emit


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
def try_lock(typing: Any, locks: Any, index: Any) -> Any:
    """Take a lock that is 0 while it is free, and say whether that worked."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = address(context, builder, signature.args, values)
        held = builder.atomic_rmw("xchg", pointer, ir.IntType(locks.dtype.bitwidth)(1), "acquire")
        return builder.icmp_signed("==", held, held.type(0))

    return types.boolean(locks, index), emit


@intrinsic
def unlock(typing: Any, locks: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, bits = address(context, builder, signature.args, values), locks.dtype.bitwidth
        builder.store_atomic(ir.IntType(bits)(0), pointer, "release", bits // 8)

    return types.void(locks, index), emit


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
def signed(typing: Any, value: Any) -> Any:
    """Cast to int64. Numba makes a float of a variable that is now signed and now unsigned."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.cast(builder, values[0], value, types.int64)

    return types.int64(value), emit
