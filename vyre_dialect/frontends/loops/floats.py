"""Python's arithmetic on floats."""

import numpy as np

from vyre_dialect.frontends.loops.code import Code, Value
from vyre_dialect.frontends.loops.scalars import (
    Number,
    Operator,
    Scalar,
    bits_of,
    convert,
    is_constant,
    literal,
    operator,
)

_ON_FLOATS: dict[Operator, str] = {
    operator.add: "arith.addf",
    operator.sub: "arith.subf",
    operator.mul: "arith.mulf",
    operator.truediv: "arith.divf",
    operator.pow: "math.powf",
    operator.neg: "arith.negf",
    abs: "math.absf",
}


def on_floats(code: Code, function: Operator, type_: type, operands: tuple[Number, ...]) -> Scalar:
    if function is operator.pow and is_constant(operands[1]) and operands[1] == 2:
        function, operands = operator.mul, (operands[0], operands[0])
    converted = [convert(code, each, type_) for each in operands]
    if function in _ON_FLOATS and function is not operator.pow and bits_of(type_) >= 16:
        return Scalar(type_, code.arithmetic(_ON_FLOATS[function], *(each.value for each in converted)))
    wide = type_ if bits_of(type_) >= 32 else np.float32
    values = [convert(code, each, wide).value for each in converted]
    if function in _ON_FLOATS:
        return convert(code, Scalar(wide, code.arithmetic(_ON_FLOATS[function], *values)), type_)
    quotient, remainder = _divide_floats(code, wide, *values)
    return convert(code, Scalar(wide, remainder if function is operator.mod else quotient), type_)


def _divide_floats(code: Code, type_: type, dividend: Value, divisor: Value) -> tuple[Value, Value]:
    """The remainder is exact and has the divisor's sign, and the quotient agrees with it."""
    zero, half, one = (literal(code, type_(number)) for number in (0, 0.5, 1))
    rest = code.arithmetic("arith.remf", dividend, divisor)
    is_zero = code.compare("cmpf", "oeq", rest, zero)
    signs = (code.compare("cmpf", "olt", each, zero) for each in (rest, divisor))
    needs_step = code.both(code.negation(is_zero), code.arithmetic("arith.xori", *signs))
    remainder = code.select(needs_step, code.arithmetic("arith.addf", rest, divisor), rest)
    remainder = code.select(is_zero, code.arithmetic("math.copysign", zero, divisor), remainder)

    near = code.arithmetic("arith.divf", code.arithmetic("arith.subf", dividend, rest), divisor)
    near = code.select(needs_step, code.arithmetic("arith.subf", near, one), near)
    floor = code.arithmetic("math.floor", near)
    is_nearer_above = code.compare("cmpf", "ogt", code.arithmetic("arith.subf", near, floor), half)
    quotient = code.select(is_nearer_above, code.arithmetic("arith.addf", floor, one), floor)
    plain = code.arithmetic("arith.divf", dividend, divisor)
    signed_zero = code.arithmetic("math.copysign", zero, plain)
    quotient = code.select(code.compare("cmpf", "oeq", near, zero), signed_zero, quotient)
    return code.select(code.compare("cmpf", "oeq", divisor, zero), plain, quotient), remainder
