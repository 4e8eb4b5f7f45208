"""How values lie in registers.

A scalar has a register of its own: a predicate for i1, 16 bits for what takes two bytes in memory, else 32 or 64.
Bits above its width are unspecified. Narrow elements of a vector share 32-bit words, low bits first, as in memory.
"""

from collections.abc import Sequence

from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType, VectorType, i1
from xdsl.ir import Attribute
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import storage_bits
from vyre_dialect.ir.types import DescriptorType, FragmentType
from vyre_dialect.isa.targets import PACKED_ROUNDING
from vyre_dialect.passes.lower.emission.code import (
    PREDICATE,
    Emitter,
    Instruction,
    Operand,
    Parts,
    Register,
    made_by,
    operands_of,
)

_SPLIT, _JOIN = "{{{}, {}}}, {}", "{}, {{{}, {}}}"
_PAIRED = {
    **{f"{mnemonic}.rn.f16": f"{mnemonic}.rn.f16x2" for mnemonic in ("add", "sub", "mul", "fma")},
    "fma.rn.bf16": "fma.rn.bf16x2",
    "and.b16": "and.b32",
    "xor.b16": "xor.b32",
}
_AND_THEN_XOR = 0x6A  # the truth table of (a & b) ^ c
_PAIRED_DEPTH = 12  # how far back from a packed register its halves are paired


def is_number(type: Attribute) -> bool:
    return isinstance(type, IntegerType | IndexType | AnyFloat)


def scalar_bits(type: Attribute) -> int:
    """The width of the register that holds one `type`."""
    return PREDICATE if type == i1 else 16 if (bits := storage_bits(type)) == 16 else max(32, bits)


def widths(type: Attribute) -> list[int]:
    """The width of each register that a value of `type` takes."""
    if isinstance(type, FragmentType):
        return [max(32, type.bits)] * type.register_count
    if isinstance(type, DescriptorType) and type.is_in_tensor_memory:
        return [32]
    if isinstance(type, DescriptorType | IndexType):
        return [64]
    if not isa(type, VectorType):
        return [scalar_bits(type)]
    if is_packed(element := type.element_type):
        return [32] * -(-type.element_count() * storage_bits(element) // 32)
    return [scalar_bits(element)] * type.element_count()


def is_packed(element: Attribute) -> bool:
    return element != i1 and storage_bits(element) < 32


def elements_of(emit: Emitter, parts: Parts, type: VectorType) -> Parts:
    if not is_packed(type.element_type):
        return parts
    return unpack(emit, parts, storage_bits(type.element_type))[: type.element_count()]


def vector_of(emit: Emitter, elements: Sequence[Operand], element: Attribute) -> Parts:
    return pack(emit, elements, storage_bits(element)) if is_packed(element) else tuple(elements)


def unpack(emit: Emitter, words: Sequence[Operand], bits: int) -> Parts:
    """Each `bits` wide piece of the 32-bit `words`."""
    return tuple(piece for word in words for piece in _pieces(emit, word, bits))


def pack(emit: Emitter, pieces: Sequence[Operand], bits: int) -> Parts:
    """The reverse of `unpack`; zeros fill the last word."""
    count = 32 // bits
    padded = [*pieces, *[0] * (-len(pieces) % count)]
    return tuple(_word(emit, padded[start : start + count], bits) for start in range(0, len(padded), count))


def halves(emit: Emitter, value: Operand, bits: int) -> Parts:
    """The low and the high half of a register of `bits`."""
    if isinstance(value, int):
        return value % (1 << bits // 2), (value >> bits // 2) % (1 << bits // 2)
    if (join := made_by(value, f"mov.b{bits}")) and join.syntax == _JOIN:
        return operands_of(join)
    return tuple(emit.pure_many(f"mov.b{bits}", [bits // 2] * 2, (value,), _SPLIT))


def joined(emit: Emitter, low: Operand, high: Operand, bits: int, depth: int = _PAIRED_DEPTH) -> Operand:
    """The reverse of `halves`. Halves that were computed alike are computed together instead."""
    half, low, high = bits // 2, _unwrapped(low), _unwrapped(high)
    if isinstance(low, int) and isinstance(high, int):
        return low % (1 << half) | high % (1 << half) << half
    split = made_by(low, f"mov.b{bits}")
    if split and [low, high] == split.outputs:
        return operands_of(split)[0]
    if bits == 32 and depth and (together := _paired(emit, low, high, depth - 1)):
        return together
    return emit.pure(f"mov.b{bits}", bits, emit.register(low, half), emit.register(high, half), syntax=_JOIN)


def _unwrapped(value: Operand) -> Operand:
    """The number, if `value` is a 16-bit register that holds one."""
    return operands_of(move)[0] if (move := made_by(value, "mov.b16")) else value


def _paired(emit: Emitter, low: Operand, high: Operand, depth: int) -> Register | None:
    first = low.origin if isinstance(low, Register) else None
    if first is None or (second := made_by(high, first.opcode)) is None:
        return None
    # The pair is charged to the source line of its halves, not to that of whatever packs them.
    packer, emit.source = emit.source, first.source
    together = _together(emit, first, second, depth)
    emit.source = packer
    return together


def _together(emit: Emitter, first: Instruction, second: Instruction, depth: int) -> Register | None:
    pairs = list(zip(operands_of(first), operands_of(second), strict=True))
    if first.opcode in ("cvt.rn.f16.f32", "cvt.rn.bf16.f32") and emit.uses(PACKED_ROUNDING):
        return emit.pure(first.opcode.replace("16.", "16x2."), 32, *reversed(pairs[0]))
    if first.opcode not in _PAIRED:
        return None
    words = [joined(emit, *pair, 32, depth) for pair in pairs]
    sources = [operands_of(cut)[0] for half in pairs[0] if (cut := made_by(half, "cvt.u16.u32"))]
    if first.opcode == "and.b16" and len(sources) == 2 and isinstance(words[1], int) and not words[1] & 0xFF00FF00:
        low, high = (unpack_source(source, 8) for source in sources)
        words[0] = low[0] if (low[1], high) == (0, (low[0], 16)) else _gather(emit, [low, low, high, high])
    if first.opcode == "xor.b16" and (masked := made_by(words[0], "and.b32")):
        return emit.pure("lop3.b32", 32, *operands_of(masked), words[1], _AND_THEN_XOR)
    return emit.pure(_PAIRED[first.opcode], 32, *(emit.register(word, 32) for word in words))


def _pieces(emit: Emitter, word: Operand, bits: int) -> Sequence[Operand]:
    if bits == 16:
        return halves(emit, word, 32)
    if isinstance(word, int):
        return [(word >> shift) % (1 << bits) for shift in range(0, 32, bits)]
    return [emit.pure("shr.u32", 32, word, shift) if shift else word for shift in range(0, 32, bits)]


def unpack_source(piece: Operand, step: int) -> tuple[Operand, int]:
    """The word that `piece` was shifted out of by a multiple of `step`, and that multiple."""
    if shift := made_by(piece, "shr.u32"):
        word, amount = operands_of(shift)
        if isinstance(word, Register) and isinstance(amount, int) and amount in range(0, 32, step):
            return word, amount
    return piece, 0


def _word(emit: Emitter, pieces: Sequence[Operand], bits: int) -> Operand:
    if bits == 16:
        return joined(emit, pieces[0], pieces[1], 32)
    if len(numbers := [piece for piece in pieces if isinstance(piece, int)]) == len(pieces):
        return sum(number % (1 << bits) << place * bits for place, number in enumerate(numbers))
    if all(unpack_source(piece, bits) == (pieces[0], place * bits) for place, piece in enumerate(pieces) if place):
        return pieces[0]
    if bits == 4:
        pieces = [_nibbles(emit, low, high) for low, high in zip(pieces[::2], pieces[1::2], strict=True)]
    bytes_ = [unpack_source(piece, 8) for piece in pieces]
    if len({word for word, _ in bytes_}) <= 2:
        return _gather(emit, bytes_)
    return emit.pure("prmt.b32", 32, _gather(emit, bytes_[:2]), _gather(emit, bytes_[2:]), 0x5410)


def _nibbles(emit: Emitter, low: Operand, high: Operand) -> Operand:
    word, shift = unpack_source(low, 4)
    return low if unpack_source(high, 4) == (word, shift + 4) else emit.pure("bfi.b32", 32, high, low, 4, 4)


def _gather(emit: Emitter, bytes_: Sequence[tuple[Operand, int]]) -> Register:
    """Bytes of at most two words, each given by its word and its shift."""
    words = list(dict.fromkeys(word for word, _ in bytes_))
    selector = sum(4 * words.index(word) + shift // 8 << 4 * place for place, (word, shift) in enumerate(bytes_))
    return emit.pure("prmt.b32", 32, words[0], words[-1], selector)
