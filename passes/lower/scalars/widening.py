"""Widens 8-, 6- and 4-bit floats to f16 two at a time, as a product's operands are where no MMA takes them."""

from xdsl.dialects.builtin import ReducedPrecisionFloatType, f16

from vyre_dialect.ir.elements import element_of
from vyre_dialect.isa.elements import E4M3, E5M2
from vyre_dialect.isa.targets import FP8_CONVERSION
from vyre_dialect.passes.lower.emission.code import Emitter, Operand, Register
from vyre_dialect.passes.lower.emission.packing import halves, unpack_source
from vyre_dialect.passes.lower.scalars.conversions import bits_of

_BOTH = 0x10001  # times a 16-bit pattern, puts it in both halves
_F16_MANTISSA_BITS, _F16_BIAS = 10, 15


def to_f16(emit: Emitter, code: Register, type: ReducedPrecisionFloatType) -> Operand:
    """Converts the pair that `code` was cut out of. Its neighbour then finds the work done."""
    step = 4 if type.bitwidth == 4 else 8
    word, shift = unpack_source(code, step)
    if element_of(type) == E4M3 and emit.uses(FP8_CONVERSION):
        pair = emit.pure("cvt.rn.f16x2.e4m3x2", 32, halves(emit, word, 32)[shift // 16])
    else:
        byte = shift // (2 * step) * (step // 4)
        other, other_byte = (emit.pure("shr.u32", 32, word, 4), byte + 4) if step == 4 else (0, byte + 1)
        pair = _decode(emit, emit.pure("prmt.b32", 32, word, other, other_byte << 12 | byte << 4 | 0x404), type)
    return halves(emit, pair, 32)[shift // step % 2]


def _decode(emit: Emitter, codes: Register, type: ReducedPrecisionFloatType) -> Register:
    """Each half of `codes` has a code from bit 8 up. Multiplying mends the bias, for subnormals too."""
    pure, layout, element = emit.pure, type.SEMANTICS, element_of(type)
    if element == E5M2:
        return codes  # the high byte of an f16
    fields = pure("and.b32", 32, codes, ((1 << layout.sign_shift) - 1 << 8) * _BOTH)
    if up := _F16_MANTISSA_BITS - layout.mantissa_bits - 8:
        fields = pure("shl.b32" if up > 0 else "shr.u32", 32, fields, abs(up))
    if element == E4M3:
        # Only NaN has all ones, which carry into the exponent bit that an f16 has more.
        carried = pure("and.b32", 32, pure("add.s32", 32, fields, 0x80 * _BOTH), 0x4000 * _BOTH)
        fields = pure("or.b32", 32, fields, carried)
    signs = pure("shl.b32", 32, codes, 8 - type.bitwidth) if type.bitwidth < 8 else codes
    fields = pure("or.b32", 32, fields, pure("and.b32", 32, signs, 0x8000 * _BOTH))
    factor = bits_of(2.0 ** (_F16_BIAS - layout.exponent_bias), f16) * _BOTH
    return pure("mul.rn.f16x2", 32, fields, emit.register(factor, 32))
