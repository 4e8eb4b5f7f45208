"""Float arithmetic that takes an instruction or a few. Each op rounds by itself, so ptxas fuses nothing."""

from collections.abc import Callable, Sequence
from functools import partial

from xdsl.dialects.builtin import bf16, f16, f32
from xdsl.ir import Attribute

from vyre_dialect.isa.targets import BF16_FMA, NAN_EXTREMA
from vyre_dialect.passes.lower import elementary, integers
from vyre_dialect.passes.lower.code import PREDICATE, Emitter, Operand
from vyre_dialect.passes.lower.conversions import bits_of, computed_as, convert
from vyre_dialect.passes.lower.reals import Real

# These exist for f16 too.
_HALF_MNEMONICS = {"arith.addf": "add.rn", "arith.subf": "sub.rn", "arith.mulf": "mul.rn", "math.fma": "fma.rn"}

_MNEMONICS = {
    **_HALF_MNEMONICS,
    "arith.divf": "div.rn",
    "arith.negf": "neg",
    "arith.maxnumf": "max",
    "arith.minnumf": "min",
    "math.absf": "abs",
    "math.sqrt": "sqrt.rn",
}


def _bf16_fma_inputs(name: str, operands: Sequence[Operand]) -> Sequence[Operand]:
    """Multiplying by one and adding minus zero change nothing."""
    x, y, *rest = operands
    one, minus_one, minus_zero = (bits_of(number, bf16) for number in (1.0, -1.0, -0.0))
    inputs = {"arith.addf": (x, one, y), "arith.subf": (y, minus_one, x), "arith.mulf": (x, y, minus_zero)}
    return inputs.get(name, (x, y, *rest))


def _extreme(mnemonic: str) -> Callable[[Real, Real], Real]:
    def formula(x: Real, y: Real) -> Real:
        if x.type == f32 and x.emit.uses(NAN_EXTREMA):
            return x.apply(f"{mnemonic}.NaN", y)
        return x.apply(mnemonic, y).unless(x.test("nan", y), float("nan"))

    return formula


def _rounded_away(x: Real) -> Real:
    whole = x.rounded("rzi")
    return whole.unless(abs(x - whole).test("ge", 0.5), whole + x.number(1).with_sign_of(x))


_FORMULAS: dict[str, Callable[..., Real]] = {
    "arith.maximumf": _extreme("max"),
    "arith.minimumf": _extreme("min"),
    "math.copysign": Real.with_sign_of,
    "math.round": _rounded_away,
    **{
        f"math.{name}": partial(Real.rounded, mode=mode)
        for name, mode in (("floor", "rmi"), ("ceil", "rpi"), ("trunc", "rzi"), ("roundeven", "rni"))
    },
    **elementary.FUNCTIONS,
}
NAMES = (*_MNEMONICS, *_FORMULAS)


def widened(emit: Emitter, value: Operand, type: Attribute) -> Real:
    return Real(emit, convert(emit, value, type, computed_as(type)), computed_as(type))


def apply(emit: Emitter, name: str, type: Attribute, *operands: Operand) -> Operand:
    """Narrow types compute in f32, which has enough bits that rounding twice does no harm."""
    if type == f16 and name in _HALF_MNEMONICS:
        return emit.pure(f"{_HALF_MNEMONICS[name]}.f16", 16, *(emit.register(value, 16) for value in operands))
    if type == bf16 and name in _HALF_MNEMONICS and emit.uses(BF16_FMA):
        return emit.pure(BF16_FMA.label, 16, *(emit.register(value, 16) for value in _bf16_fma_inputs(name, operands)))
    first, *others = (widened(emit, value, type) for value in operands)
    result = first.apply(_MNEMONICS[name], *others) if name in _MNEMONICS else _FORMULAS[name](first, *others)
    return convert(emit, result.value, result.type, type)


def integer_power(
    emit: Emitter, type: Attribute, exponent_type: Attribute, base: Operand, exponent: Operand
) -> Operand:
    square = widened(emit, base, type)
    result = square.number(1)
    for is_set in integers.bits_of_magnitude(emit, exponent, exponent_type):
        result = result.unless(is_set, result * square)
        square *= square
    result = result.unless(integers.compare(emit, "slt", exponent, 0, exponent_type), 1 / result)
    return convert(emit, result.value, result.type, type)


def compare(emit: Emitter, predicate: str, lhs: Operand, rhs: Operand, type: Attribute) -> Operand:
    if predicate in ("false", "true"):
        return int(predicate == "true")
    relation = {"ord": "num", "uno": "nan"}.get(predicate) or predicate[1:] + "u" * predicate.startswith("u")
    x, y = widened(emit, lhs, type), widened(emit, rhs, type)
    return emit.pure(f"setp.{relation}.{x.type}", PREDICATE, x.value, y.value)
