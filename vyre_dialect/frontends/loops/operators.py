"""Python's operators on numbers of one type each."""

from vyre_dialect.frontends.loops.code import Code, Value
from vyre_dialect.frontends.loops.comparisons import PREDICATES, compare
from vyre_dialect.frontends.loops.floats import on_floats
from vyre_dialect.frontends.loops.integers import Integers
from vyre_dialect.frontends.loops.scalars import (
    Number,
    Operator,
    Scalar,
    bounds_of,
    convert,
    is_bool,
    is_float,
    operator,
    result_type,
)


def operate(code: Code, function: Operator, *operands: Number) -> Number:
    if function in PREDICATES:
        return compare(code, function, *operands)
    type_ = result_type(function, *operands)
    if function is operator.pow and type_ is int and bounds_of(code, operands[1])[1] < 0:
        type_ = float
    if function is operator.pos:
        return convert(code, operands[0], type_)
    if is_float(type_):
        return on_floats(code, function, type_, operands)
    if is_bool(type_):
        return _on_bools(code, function, type_, [convert(code, each, type_).value for each in operands])
    return Integers(code, type_).operate(function, *operands)


def _on_bools(code: Code, function: Operator, type_: type, values: list[Value]) -> Scalar:
    if len(values) == 1:
        return Scalar(type_, values[0] if function is abs else code.negation(values[0]), (0, 1))
    if function is operator.xor:
        return Scalar(type_, code.arithmetic("arith.xori", *values), (0, 1))
    return Scalar(type_, (code.either if function in (operator.add, operator.or_) else code.both)(*values), (0, 1))
