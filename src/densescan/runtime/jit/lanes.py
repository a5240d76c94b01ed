"""Vectors of 32 numbers as values in kernels. LLVM lowers them to AVX-512, AVX2 or NEON.

`+ - * / & | ^ << >>` work lane by lane, and a scalar operand is cast to the lanes' type. A
comparison gives a *mask*: an integer with bit i set where lane i holds. NaN fails them all.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from densescan.runtime.jit.internals import cgutils

LANES = 32
ALL_LANES = 2**LANES - 1
LANE_BITS = LANES.bit_length() - 1

Vector = Any  # Exists only in compiled code.

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_FLAGS = ir.VectorType(ir.IntType(1), LANES)


def whole_vectors(count: int) -> int:
    """The count, rounded up to a multiple of LANES."""
    return count + -count % LANES


class LanesType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, LANES))


def _family(lanes: LanesType) -> int:
    """Which of an instruction's (float, signed, unsigned) forms applies."""
    return 0 if isinstance(lanes.dtype, types.Float) else 1 if lanes.dtype.signed else 2


def _suffix(lanes: LanesType) -> str:
    return f"v{LANES}{'i' if _family(lanes) else 'f'}{lanes.dtype.bitwidth}"


def _first_lanes(*kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _widen(context: Any, builder: Any, value: Any, kind: Any, lanes: LanesType) -> Any:
    if isinstance(kind, LanesType):
        return value
    undefined = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    scalar = context.cast(builder, value, kind, lanes.dtype)
    first = builder.insert_element(undefined, scalar, _I32(0))
    return builder.shuffle_vector(first, undefined, ir.Constant(ir.VectorType(_I32, LANES), None))


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    lanes = _first_lanes(*kinds)
    return [_widen(context, builder, v, k, lanes) for v, k in zip(values, kinds, strict=True)]


def _flags(context: Any, builder: Any, mask: Any, kind: Any) -> Any:
    return builder.bitcast(context.cast(builder, mask, kind, types.uint32), _FLAGS)


def call_llvm(builder: Any, name: str, result: Any, *args: Any, **options: Any) -> Any:
    signature = ir.FunctionType(result, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, args, **options)


def address(context: Any, builder: Any, kinds: Any, values: Any, span: int = 1) -> Any:
    """A pointer to `array[index]`, for the first two of an intrinsic's arguments."""
    array = context.make_array(kinds[0])(context, builder, values[0])
    if isinstance(kinds[1], types.BaseTuple):
        parts = zip(cgutils.unpack_tuple(builder, values[1]), kinds[1], strict=True)
    else:
        parts = zip(values[1:2], kinds[1:2], strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    if context.enable_boundscheck:
        for edge in (index, [*index[:-1], builder.add(index[-1], _I64(span - 1))]):
            cgutils.get_item_pointer(context, builder, kinds[0], array, edge, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kinds[0], array, index)


def _vector_address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    vector = context.get_value_type(LanesType(kinds[0].dtype))
    return builder.bitcast(address(context, builder, kinds, values, LANES), vector.as_pointer())


def _define_operator(symbol: Any, emit: Callable[..., Any], result: Any = None) -> None:
    @type_callable(symbol)
    def typing(context: Any) -> Any:
        return lambda a, b: (lanes := _first_lanes(a, b)) and (result or lanes)

    @lower_builtin(symbol, LanesType, LanesType)
    @lower_builtin(symbol, LanesType, types.Number)
    @lower_builtin(symbol, types.Number, LanesType)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        family = _family(_first_lanes(*signature.args))
        return emit(builder, family, *_operands(context, builder, signature.args, values))


def _compare(builder: Any, family: int, symbol: str, a: Any, b: Any) -> Any:
    return (builder.fcmp_ordered, builder.icmp_signed, builder.icmp_unsigned)[family](symbol, a, b)


def _define_arithmetic(name: str, *forms: str) -> None:
    def emit(builder: Any, family: int, a: Any, b: Any) -> Any:
        return getattr(builder, forms[family])(a, b)

    _define_operator(getattr(operator, name), emit)
    _define_operator(getattr(operator, f"i{name.rstrip('_')}"), emit)


def _define_comparison(name: str, symbol: str) -> None:
    def emit(builder: Any, family: int, a: Any, b: Any) -> Any:
        return builder.zext(builder.bitcast(_compare(builder, family, symbol, a, b), _I32), _I64)

    _define_operator(getattr(operator, name), emit, types.int64)


_define_arithmetic("add", "fadd", "add", "add")
_define_arithmetic("sub", "fsub", "sub", "sub")
_define_arithmetic("mul", "fmul", "mul", "mul")
_define_arithmetic("truediv", "fdiv", "", "")
_define_arithmetic("and_", "", "and_", "and_")
_define_arithmetic("or_", "", "or_", "or_")
_define_arithmetic("xor", "", "xor", "xor")
_define_arithmetic("lshift", "", "shl", "shl")
_define_arithmetic("rshift", "", "ashr", "lshr")
_define_comparison("lt", "<")
_define_comparison("le", "<=")
_define_comparison("gt", ">")
_define_comparison("ge", ">=")
_define_comparison("eq", "==")
_define_comparison("ne", "!=")


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """The 32 elements from `array[index]` on, along the last axis."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = _vector_address(context, builder, signature.args, values)
        return builder.load(pointer, align=array.dtype.bitwidth // 8)

    return LanesType(array.dtype)(array, index), emit


@intrinsic
def gather(typing: Any, matrix: Any, rows: Any, column: Any) -> Any:
    """`matrix[rows, column]`, by plain loads: gather instructions are slower on most processors."""
    lanes = LanesType(matrix.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = matrix, types.Tuple([rows.dtype, column])
        vector = ir.Constant(context.get_value_type(lanes), ir.Undefined)
        for lane in map(_I32, range(LANES)):
            row = builder.extract_element(values[1], lane)
            index = context.make_tuple(builder, kinds[1], [row, values[2]])
            cell = builder.load(address(context, builder, kinds, (values[0], index)))
            vector = builder.insert_element(vector, cell, lane)
        return vector

    return lanes(matrix, rows, column), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write 32 elements from `array[index]` on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _vector_address(context, builder, signature.args, values)
        vector = _widen(context, builder, values[2], value, LanesType(array.dtype))
        builder.store(vector, pointer, align=array.dtype.bitwidth // 8)

    return types.void(array, index, value), emit


@intrinsic
def store_where(typing: Any, array: Any, index: Any, mask: Any, value: Any) -> Any:
    """As `store`, but lanes outside the mask are not touched: other threads may own them."""
    lanes = LanesType(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer = _vector_address(context, builder, signature.args, values)
        vector = _widen(context, builder, values[3], value, lanes)
        flags = _flags(context, builder, values[2], mask)
        name, alignment = f"masked.store.{_suffix(lanes)}.p0", _I32(lanes.dtype.bitwidth // 8)
        call_llvm(builder, name, ir.VoidType(), vector, pointer, alignment, flags)

    return types.void(array, index, mask, value), emit


@intrinsic
def spread(typing: Any, scalar: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _widen(context, builder, values[0], scalar, signature.return_type)

    return LanesType(scalar)(scalar), emit


@intrinsic
def lane_numbers(typing: Any) -> Any:
    """0 to 31, as int32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return ir.Constant(ir.VectorType(_I32, LANES), list(range(LANES)))

    return LanesType(types.int32)(), emit


@intrinsic
def convert(typing: Any, lanes: Any, dtype: Any) -> Any:
    """Each lane cast to a NumPy type. A float must lie within an integer type's range."""
    result = LanesType(dtype.dtype)
    source, target = _family(lanes), _family(result)
    wider = result.dtype.bitwidth > lanes.dtype.bitwidth
    if bool(source) != bool(target):
        instruction = (("", "fptosi", "fptoui"), ("sitofp",), ("uitofp",))[source][target]
    elif wider:
        instruction = ("fpext", "sext", "zext")[source]
    else:
        instruction = ("fptrunc", "trunc", "trunc")[source]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(values[0], context.get_value_type(result))

    return result(lanes, dtype), emit


@intrinsic
def reinterpret(typing: Any, lanes: Any, dtype: Any) -> Any:
    """The same bits as another type of equal size."""
    result = LanesType(dtype.instance_type)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(result))

    return result(lanes, dtype), emit


@intrinsic
def where(typing: Any, mask: Any, inside: Any, outside: Any) -> Any:
    """`inside` in the lanes of the mask, and `outside` in the others."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        choices = _operands(context, builder, signature.args[1:], values[1:])
        return builder.select(_flags(context, builder, values[0], mask), *choices)

    return _first_lanes(inside, outside)(mask, inside, outside), emit


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the processor can: for filters, never for a reference formula."""
    lanes = _first_lanes(a, b, c)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = _operands(context, builder, signature.args, values)
        return call_llvm(builder, f"fmuladd.{_suffix(lanes)}", operands[0].type, *operands)

    return lanes(a, b, c), emit


@intrinsic
def subtract_product(typing: Any, c: Any, a: Any, b: Any) -> Any:
    """`c - a * b`, likewise."""
    lanes = _first_lanes(a, b, c)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        c, a, b = _operands(context, builder, signature.args, values)
        return call_llvm(builder, f"fmuladd.{_suffix(lanes)}", c.type, builder.fneg(a), b, c)

    return lanes(c, a, b), emit


@intrinsic
def count_bits(typing: Any, lanes: Any) -> Any:
    """How many bits are set in each lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"ctpop.{_suffix(lanes)}", values[0].type, values[0])

    return lanes(lanes), emit


def _pick(builder: Any, family: int, symbol: str, a: Any, b: Any) -> Any:
    return builder.select(_compare(builder, family, symbol, a, b), a, b)


def _picker(symbol: str) -> Any:
    def pick(typing: Any, a: Any, b: Any) -> Any:
        lanes = _first_lanes(a, b)

        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            operands = _operands(context, builder, signature.args, values)
            return _pick(builder, _family(lanes), symbol, *operands)

        return lanes(a, b), emit

    return intrinsic(pick)


# Lane by lane; the second operand wins where either is NaN.
smaller = _picker("<")
larger = _picker(">")


def _reducer(combine: Callable[[Any, int, Any, Any], Any]) -> Any:
    def reduce(typing: Any, lanes: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            vector = values[0]
            while (half := vector.type.count // 2) > 0:
                index = ir.VectorType(_I32, half)
                low, high = (
                    builder.shuffle_vector(vector, vector, index(list(range(at, at + half))))
                    for at in (0, half)
                )
                vector = combine(builder, _family(lanes), low, high)
            return builder.extract_element(vector, _I32(0))

        return lanes.dtype(lanes), emit

    return intrinsic(reduce)


# From 32 lanes to one number.
sum_of = _reducer(lambda builder, family, a, b: (builder.add if family else builder.fadd)(a, b))
union_of = _reducer(lambda builder, family, a, b: builder.or_(a, b))
smallest_of = _reducer(lambda builder, family, a, b: _pick(builder, family, "<", a, b))
largest_of = _reducer(lambda builder, family, a, b: _pick(builder, family, ">", a, b))


@intrinsic
def add_in_order(typing: Any, total: Any, lanes: Any) -> Any:
    """`total` plus each lane of floats in turn, rounded as a scalar loop would round it."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"vector.reduce.fadd.{_suffix(lanes)}", values[0].type, *values)

    return lanes.dtype(lanes.dtype, lanes), emit


@intrinsic
def lane_of(typing: Any, lanes: Any, lane: Any) -> Any:
    """The number in one lane."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(*values)

    return lanes.dtype(lanes, types.int64), emit


@intrinsic
def magnitude(typing: Any, lanes: Any) -> Any:
    """The absolute value of floats."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return call_llvm(builder, f"fabs.{_suffix(lanes)}", values[0].type, values[0])

    return lanes(lanes), emit
