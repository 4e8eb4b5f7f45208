"""Logic, shifts and bit fields."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from vyre_dialect.sim.execution.decoder import Decode, Decoder
from vyre_dialect.sim.execution.machine import Machine
from vyre_dialect.sim.execution.ops import Kind
from vyre_dialect.sim.numerics.scalars import BIT_TYPES, INTEGER_TYPES, PRED, S32, U32, Array, unsigned
from vyre_dialect.sim.reading.syntax import Vector

_REVERSED_BYTES = np.packbits(np.unpackbits(np.arange(256, dtype=np.uint8)), bitorder="little")
# The selector that each mode of prmt stands for, by the two low bits of its last operand.
_PERMUTE_MODES = {
    "f4e": (0x3210, 0x4321, 0x5432, 0x6543),
    "b4e": (0x5670, 0x6701, 0x7012, 0x0123),
    "rc8": (0x0000, 0x1111, 0x2222, 0x3333),
    "ecl": (0x3210, 0x3211, 0x3222, 0x3333),
    "ecr": (0x0000, 0x1110, 0x2210, 0x3210),
    "rc16": (0x1010, 0x3232, 0x1010, 0x3232),
}


def _logic(function: Callable[..., Array], arity: int, decoder: Decoder) -> None:
    scalar = decoder.scalar("pred", *BIT_TYPES)
    decoder.compute(function, Kind.INTEGER, scalar, *[scalar] * arity)


def _and_or(function: np.ufunc, decoder: Decoder) -> None:
    """A false operand decides `and.pred` and a true one `or.pred`, even if the other is undefined."""
    if "pred" not in decoder.modifiers:
        return _logic(function, 2, decoder)
    destination, *operands = decoder.operands(3)
    a, b = (decoder.source(operand, PRED) for operand in operands)
    write, slots = decoder.result(destination, decoder.scalar("pred")), decoder.slots(Vector(tuple(operands)))
    deciding = function is np.bitwise_or

    def carry(machine: Machine) -> Array:
        of_a, of_b = (machine.undefined_in(slot) for slot in slots)
        is_decided = (a(machine) == deciding) & (of_a == 0) | (b(machine) == deciding) & (of_b == 0)
        return np.maximum(of_a, of_b) * ~is_decided

    decoder.emit(
        lambda machine: write(machine, function(a(machine), b(machine))), Kind.INTEGER, carries_undefined=carry
    )


def _amount(amount: Array, like: Array) -> Array:
    """numpy, like PTX, shifts everything out when the amount reaches the width."""
    return np.minimum(amount, 8 * like.itemsize).astype(like.dtype, copy=False)


def _shift(function: Callable[[Array, Array], Array], decoder: Decoder) -> None:
    scalar = decoder.scalar(*BIT_TYPES, *INTEGER_TYPES)

    def shift(a: Array, amount: Array) -> Array:
        return function(a, _amount(amount, a))

    decoder.compute(function if scalar.dtype == np.uint32 else shift, Kind.INTEGER, scalar, scalar, U32)


def _joined(low: Array, high: Array) -> Array:
    return high.astype(np.uint64) << 32 | low


def _funnel_shift(decoder: Decoder) -> None:
    is_left, wraps = decoder.need("l", "r") == "l", decoder.need("wrap", "clamp") == "wrap"

    def function(low: Array, high: Array, amount: Array) -> Array:
        amount = amount & 31 if wraps else np.minimum(amount, 32)
        return _joined(low, high) >> (32 - amount if is_left else amount)

    decoder.compute(function, Kind.INTEGER, decoder.scalar("b32"), U32, U32, U32)


def _lop3(decoder: Decoder) -> None:
    table = decoder.constant(decoder.operands(5)[4], range(256))

    def function(a: Array, b: Array, c: Array, _: Array) -> Array:
        rows = [row for row in range(8) if table >> row & 1]
        terms = ((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)
        return reduce(np.bitwise_or, terms, np.zeros(1, np.uint32))

    decoder.compute(function, Kind.INTEGER, decoder.scalar("b32"), U32, U32, U32, U32)


def _permute(decoder: Decoder) -> None:
    mode = decoder.take(*_PERMUTE_MODES)

    def function(a: Array, b: Array, selector: Array) -> Array:
        if mode:
            selector = np.array(_PERMUTE_MODES[mode], np.uint32)[selector & 3]
        source, result = _joined(a, b), np.zeros(1, np.uint32)
        for place in range(4):
            nibble = selector >> 4 * place
            byte = (source >> 8 * (nibble & 7)).astype(np.uint32) & 0xFF
            if (nibble & 8).any():
                byte = np.where(nibble & 8, (byte >> 7) * 0xFF, byte)
            result = result | byte << 8 * place
        return result

    decoder.compute(function, Kind.INTEGER, decoder.scalar("b32"), U32, U32, U32)


def _low_bits(count: Array, like: Array) -> Array:
    return ~(~np.zeros(1, like.dtype) << _amount(count, like))


def _extract(a: Array, position: Array, length: Array) -> Array:
    position, length = position & 0xFF, length & 0xFF
    field = a >> _amount(position, a)
    if a.dtype.kind == "u":
        return field & _low_bits(length, a)
    unused = 8 * a.itemsize - _amount(length, a)
    return field << unused >> unused


def _insert(field: Array, base: Array, position: Array, length: Array) -> Array:
    shift = _amount(position & 0xFF, base)
    mask = _low_bits(length & 0xFF, base) << shift
    return base & ~mask | field << shift & mask


def _bit_field_extract(decoder: Decoder) -> None:
    scalar = decoder.scalar("u32", "u64", "s32", "s64")
    decoder.compute(_extract, Kind.INTEGER, scalar, scalar, U32, U32)


def _bit_field_insert(decoder: Decoder) -> None:
    scalar = decoder.scalar("b32", "b64")
    decoder.compute(_insert, Kind.INTEGER, scalar, scalar, scalar, U32, U32)


def _bit_mask(decoder: Decoder) -> None:
    wraps = decoder.need("clamp", "wrap") == "wrap"

    def function(position: Array, length: Array) -> Array:
        position, length = (position & 31, length & 31) if wraps else (position, length)
        return _low_bits(length, length) << position

    decoder.compute(function, Kind.INTEGER, decoder.scalar("b32"), U32, U32)


def _extend(decoder: Decoder) -> None:
    wraps, scalar = decoder.need("clamp", "wrap") == "wrap", decoder.scalar("u32", "s32")

    def function(a: Array, length: Array) -> Array:
        return _extract(a, np.zeros(1, np.uint32), length & 31 if wraps else np.minimum(length, 32))

    decoder.compute(function, Kind.INTEGER, scalar, scalar, U32)


def _nth_set_bit(mask: Array, base: Array, offset: Array) -> Array:
    """Counting from bit `base`, upward or downward by the sign of `offset`; for 0, only that bit is looked at."""
    places = base[:, None].astype(np.int64) + np.sign(offset)[:, None] * np.arange(32)
    is_set = (places >= 0) & (mask[:, None] >> places & 1 == 1)
    found = is_set & (is_set.cumsum(axis=1) == np.maximum(np.abs(offset), 1)[:, None])
    return np.where(found, places, -1).max(axis=1)


def _find_nth(decoder: Decoder) -> None:
    decoder.compute(_nth_set_bit, Kind.INTEGER, decoder.scalar("b32"), U32, U32, S32)


def _bit_length(a: Array) -> Array:
    for shift in (1, 2, 4, 8, 16, 32):
        a = a | a >> shift
    return np.bitwise_count(a).astype(np.int32)


def _leading_zeros(a: Array) -> Array:
    return 8 * a.itemsize - _bit_length(a)


def _count(function: Callable[[Array], Array], decoder: Decoder) -> None:
    decoder.compute(function, Kind.INTEGER, U32, decoder.scalar("b32", "b64"))


def _find_highest(decoder: Decoder) -> None:
    as_shift, scalar = decoder.flag("shiftamt"), decoder.scalar("u32", "u64", "s32", "s64")

    def function(a: Array) -> Array:
        length = _bit_length(np.where(a < 0, ~a, a).view(unsigned(a.itemsize)))
        return np.where(length == 0, -1, scalar.bits - length if as_shift else length - 1)

    decoder.compute(function, Kind.INTEGER, U32, scalar)


def _reverse(a: Array) -> Array:
    return _REVERSED_BYTES[a.byteswap().view(np.uint8)].view(a.dtype)


def _is_zero(a: Array) -> Array:
    return a == 0


DECODERS: dict[str, Decode] = {
    "and": partial(_and_or, np.bitwise_and),
    "or": partial(_and_or, np.bitwise_or),
    "xor": partial(_logic, np.bitwise_xor, 2),
    "not": partial(_logic, np.invert, 1),
    "cnot": partial(_logic, _is_zero, 1),
    "brev": partial(_logic, _reverse, 1),
    "shl": partial(_shift, np.left_shift),
    "shr": partial(_shift, np.right_shift),
    "shf": _funnel_shift,
    "lop3": _lop3,
    "prmt": _permute,
    "bfe": _bit_field_extract,
    "bfi": _bit_field_insert,
    "popc": partial(_count, np.bitwise_count),
    "clz": partial(_count, _leading_zeros),
    "bfind": _find_highest,
    "fns": _find_nth,
    "bmsk": _bit_mask,
    "szext": _extend,
}
