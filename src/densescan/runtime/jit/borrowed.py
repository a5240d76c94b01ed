"""Passes large NamedTuples between compiled functions by reference.

Numba hands a tuple to a helper as every scalar in it, hundreds for a search, and writing those
out takes much of the compile time. Once helpers are inlined, the machine code is the same.
"""

import itertools
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_getattr_generic, models, register_model

from densescan.runtime.jit.internals import AttributeTemplate, cgutils, infer_getattr

_SMALL = 4  # Flat tuples of so few fields go by value, as a `@subroutine` needs its arguments to.
CLASSES_WITH_METHODS: set[type] = set()  # Always borrowed: only a `Borrowed` has methods.


class Borrowed(types.Type):
    def __init__(self, whole: Any) -> None:
        self.whole, self.instance_class = whole, whole.instance_class
        super().__init__(f"Borrowed({whole})")


register_model(Borrowed)(models.OpaqueModel)


def _as_seen(field: Any) -> Any:
    """The type that a field has when it is read through a borrowed tuple."""
    if not isinstance(field, types.BaseNamedTuple):
        return field
    if field.instance_class in CLASSES_WITH_METHODS:
        return Borrowed(field)
    flat = not any(isinstance(inner, types.BaseNamedTuple) for inner in field)
    return field if flat and len(field) <= _SMALL else Borrowed(field)


@infer_getattr
class _Fields(AttributeTemplate):
    key = Borrowed

    def generic_resolve(self, borrowed: Borrowed, name: str) -> Any:
        whole = borrowed.whole
        return _as_seen(whole[whole.fields.index(name)]) if name in whole.fields else None


def _offsets(context: Any, whole: Any) -> list[int]:
    """The offset of each field, and of the end, in 8-byte words."""
    sizes = (context.get_abi_sizeof(context.get_value_type(_as_seen(field))) for field in whole)
    return list(itertools.accumulate((-(-size // 8) for size in sizes), initial=0))


def _field_pointer(context: Any, builder: Any, whole: Any, memory: Any, index: int) -> Any:
    offset = ir.IntType(64)(8 * _offsets(context, whole)[index])
    field_type = context.get_value_type(_as_seen(whole[index]))
    return builder.bitcast(builder.gep(memory, [offset], inbounds=True), field_type.as_pointer())


@lower_getattr_generic(Borrowed)
def _read_field(context: Any, builder: Any, borrowed: Borrowed, memory: Any, name: str) -> Any:
    index = borrowed.whole.fields.index(name)
    return builder.load(_field_pointer(context, builder, borrowed.whole, memory, index))


def _lend(context: Any, builder: Any, whole: Any, value: Any) -> Any:
    """Store a tuple on the stack. Inner tuples are stored apart, so LLVM can use registers."""
    words = ir.ArrayType(ir.IntType(64), _offsets(context, whole)[-1])
    memory = builder.bitcast(cgutils.alloca_once(builder, words), cgutils.voidptr_t)
    for index, field in enumerate(whole):
        part = builder.extract_value(value, index)
        if isinstance(_as_seen(field), Borrowed):
            part = _lend(context, builder, field, part)
        builder.store(part, _field_pointer(context, builder, whole, memory, index))
    return memory


@intrinsic
def borrow(typing: Any, whole: Any) -> Any:
    """A reference with the tuple's fields and methods, valid until the calling kernel returns."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _lend(context, builder, whole, values[0])

    return Borrowed(whole)(whole), emit
