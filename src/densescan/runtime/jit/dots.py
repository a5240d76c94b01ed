"""Dot products of small integers, which processors multiply several at a time.

A *word* is an int32 that holds four bytes or two shorts. Two vectors of words are multiplied part
by part, and each lane's products are added to that lane's sum. The sums are exact, modulo 2**32.
"""

from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from llvmlite import ir
from numba.extending import intrinsic

from densescan.runtime.jit.internals import CPU_FEATURES
from densescan.runtime.jit.lanes import LANES, call_llvm

_I32 = ir.IntType(32)
# Takes a builder, and a register each of sums, of targets' words and of queries' words.
Emit = Callable[[Any, Any, Any, Any], Any]


class Dot(NamedTuple):
    """How one kind of processor multiplies one kind of word."""

    emit: Emit
    lanes: int  # In a register.
    cycles: float  # For a whole vector.
    limit: int  # The largest size of a part.
    offset: int = 0  # What the targets' parts must have added, where the processor wants no sign.


def _parts(builder: Any, words: Any, bits: int) -> Any:
    return builder.bitcast(words, ir.VectorType(ir.IntType(bits), words.type.count * 32 // bits))


def _pick(builder: Any, first: Any, second: Any, lanes: range) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_I32, len(lanes))(list(lanes)))


def _portable(bits: int) -> Emit:
    def emit(builder: Any, sums: Any, targets: Any, query: Any) -> Any:
        wide = ir.VectorType(_I32, sums.type.count * 32 // bits)
        factors = (builder.sext(_parts(builder, each, bits), wide) for each in (targets, query))
        terms = builder.mul(*factors)
        while (count := terms.type.count) > sums.type.count:
            terms = builder.add(
                *(_pick(builder, terms, terms, range(at, count, 2)) for at in (0, 1))
            )
        return builder.add(sums, terms)

    return emit


def _fused(name: str, bits: int = 32) -> Emit:
    def emit(builder: Any, sums: Any, targets: Any, query: Any) -> Any:
        factors = (_parts(builder, each, bits) for each in (targets, query))
        return call_llvm(builder, name, sums.type, sums, *factors)

    return emit


def _by_pairs(shorts_name: str, bytes_name: str = "") -> Emit:
    """x86 adds neighbouring products: of shorts into a word, or of bytes into a short."""

    def emit(builder: Any, sums: Any, targets: Any, query: Any) -> Any:
        factors = [_parts(builder, each, 8 if bytes_name else 16) for each in (targets, query)]
        if bytes_name:
            shorts = ir.VectorType(ir.IntType(16), 2 * sums.type.count)
            factors = [call_llvm(builder, bytes_name, shorts, *factors), shorts([1] * shorts.count)]
        return builder.add(sums, call_llvm(builder, shorts_name, sums.type, *factors))

    return emit


def dots_for(features: Collection[str]) -> tuple[Dot, Dot]:
    """The best ways for bytes and for shorts, given LLVM's names of a processor's features."""
    for feature, bits in ("+avx512vnni", 512), ("+avxvnni", 256):
        if feature in features:
            lanes, cycles = bits // 32, 512 / bits
            return (
                Dot(_fused(f"x86.avx512.vpdpbusd.{bits}"), lanes, cycles, 127, 128),
                Dot(_fused(f"x86.avx512.vpdpwssd.{bits}"), lanes, cycles, 32767),
            )
    for feature, lanes, shorts_name, bytes_name in (
        ("+avx512bw", 16, "x86.avx512.pmaddw.d.512", "x86.avx512.pmaddubs.w.512"),
        ("+avx2", 8, "x86.avx2.pmadd.wd", "x86.avx2.pmadd.ub.sw"),
    ):
        if feature in features:
            return (  # Two products must fit a short: 2 * (90 + 90) * 90 does.
                Dot(_by_pairs(shorts_name, bytes_name), lanes, 32 / lanes, 90, 90),
                Dot(_by_pairs(shorts_name), lanes, 20 / lanes, 32767),
            )
    shorts = Dot(_portable(16), 4, 8, 32767)
    if "+dotprod" in features:
        return Dot(_fused("aarch64.neon.sdot.v4i32.v16i8", 8), 4, 3, 127), shorts
    return Dot(_portable(8), 4, 32, 127), shorts


def emit_dot(dot: Dot, builder: Any, *vectors: Any) -> Any:
    """For whole vectors, a register at a time."""
    pieces = []
    for first in range(0, LANES, dot.lanes):
        lanes = range(first, first + dot.lanes)
        pieces.append(dot.emit(builder, *(_pick(builder, each, each, lanes) for each in vectors)))
    while len(pieces) > 1:
        pairs = zip(pieces[::2], pieces[1::2], strict=True)
        pieces = [_pick(builder, a, b, range(2 * a.type.count)) for a, b in pairs]
    return pieces[0]


def _dot_intrinsic(dot: Dot) -> Any:
    def add_products(typing: Any, sums: Any, targets: Any, queries: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return emit_dot(dot, builder, *values)

        return targets(sums, targets, queries), emit

    return intrinsic(add_products)


BYTES, SHORTS = dots_for(CPU_FEATURES.split(","))
add_byte_products, add_short_products = _dot_intrinsic(BYTES), _dot_intrinsic(SHORTS)
