"""Python's arithmetic on integers, with the bounds of each result."""

from itertools import product

import numpy as np

from vyre_dialect.frontends.loops.code import Bounds, Code, Value
from vyre_dialect.frontends.loops.comparisons import holds
from vyre_dialect.frontends.loops.floats import on_floats
from vyre_dialect.frontends.loops.scalars import (
    INT64,
    TOO_LARGE,
    Number,
    Operator,
    Scalar,
    bits_of,
    bounds_of,
    convert,
    is_within,
    limits_of,
    operator,
    require_int64,
    spelling,
)

_RING: dict[Operator, str] = {operator.add: "arith.addi", operator.sub: "arith.subi", operator.mul: "arith.muli"}
_BITWISE: dict[Operator, str] = {operator.and_: "arith.andi", operator.or_: "arith.ori", operator.xor: "arith.xori"}
_MOST_SQUARED_EXPONENT = 2**16


class Integers:
    """numpy's wrap, and give 0 for a division by 0. Python's are exact, or an assertion fails."""

    def __init__(self, code: Code, type_: type) -> None:
        self.code, self.type, self.limits = code, type_, limits_of(type_)
        self.sign = "si" if self.limits[0] else "ui"

    def operate(self, function: Operator, *operands: Number) -> Scalar:
        if function is operator.pow:
            return self._power(*operands)
        first, *others = (convert(self.code, each, self.type) for each in operands)
        if function is operator.neg:
            return self.operate(operator.sub, self.type(0), first)
        if function is operator.invert:
            return self.operate(operator.xor, first, self.type(-1 if self.limits[0] else self.limits[1]))
        if function is abs:
            return self._magnitude(first)
        if function in _RING:
            return self._exact(function, _RING[function], first, *others)
        if function in _BITWISE:
            return self._bitwise(function, first, *others)
        if function in (operator.floordiv, operator.mod):
            return self._divide(function, first, *others)
        return self._shift(function, first, *others)

    def _emit(self, name: str, bounds: Bounds, *operands: Scalar) -> Scalar:
        code, bounds = self.code, bounds if is_within(bounds, self.limits) else self.limits
        names = {spelling(self.type, bounds), *(operand.value.type for operand in operands)}
        common = names.pop() if len(names) == 1 else "i64"
        value = code.arithmetic(name, *(code.cast("index_cast", operand.value, common) for operand in operands))
        return Scalar(self.type, code.cast("index_cast", value, spelling(self.type, bounds)), bounds)

    def _number(self, number: int) -> Scalar:
        return convert(self.code, number, self.type)

    def _unless(self, condition: Value, instead: Scalar, usual: Scalar, bounds: Bounds) -> Scalar:
        code, name = self.code, spelling(self.type, bounds)
        values = (code.cast("index_cast", each.value, name) for each in (instead, usual))
        return Scalar(self.type, code.select(condition, *values), bounds)

    def _require(self, function: Operator, number: Number, limit: int, message: str) -> None:
        self.code.require(holds(self.code, function, number, limit), message)

    def _require_int64(self, function: Operator, *operands: Number) -> None:
        estimate = on_floats(self.code, function, float, operands)
        require_int64(self.code, estimate, TOO_LARGE)

    def _exact(self, function: Operator, name: str, lhs: Scalar, rhs: Scalar) -> Scalar:
        corners = [function(*pair) for pair in product(lhs.bounds, rhs.bounds)]
        bounds = min(corners), max(corners)
        if self.type is int and not is_within(bounds, INT64):
            self._require_int64(function, lhs, rhs)
            bounds = min(max(bounds[0], INT64[0]), INT64[1]), max(min(bounds[1], INT64[1]), INT64[0])
        return self._emit(name, bounds, lhs, rhs)

    def extreme(self, function: Operator, lhs: Number, rhs: Number) -> Scalar:
        """`max` or `min`."""
        first, second = (convert(self.code, each, self.type) for each in (lhs, rhs))
        low, high = map(function, first.bounds, second.bounds)
        return self._emit(f"arith.{function.__name__}{self.sign}", (low, high), first, second)

    def _magnitude(self, number: Scalar) -> Scalar:
        if number.bounds[0] >= 0:
            return number
        opposite = self.operate(operator.neg, number)
        low = self.limits[0] if self.type is not int and number.bounds[0] == self.limits[0] else 0
        return self._emit("arith.maxsi", (low, max(number.bounds[1], opposite.bounds[1])), number, opposite)

    def _bitwise(self, function: Operator, lhs: Scalar, rhs: Scalar) -> Scalar:
        size = 1 << max(abs(bound) for bound in (*lhs.bounds, *rhs.bounds)).bit_length()
        naturals = [each.bounds[1] for each in (lhs, rhs) if each.bounds[0] >= 0]
        bounds = (0 if len(naturals) == 2 else -size, size - 1)
        return self._emit(
            _BITWISE[function], (0, min(naturals)) if naturals and function is operator.and_ else bounds, lhs, rhs
        )

    def _divide(self, function: Operator, dividend: Scalar, divisor: Scalar) -> Scalar:
        (low, high), (least, most) = dividend.bounds, divisor.bounds
        if self.type is int:
            self._require(operator.ne, divisor, 0, "integer division or modulo by zero")
        # The hardware's quotient is undefined for these two.
        is_zero = holds(self.code, operator.eq, divisor, 0)
        is_minus_one = holds(self.code, operator.eq, divisor, -1) if low == self.limits[0] < 0 else self.code.false
        safe = divisor
        for condition in (is_zero, is_minus_one):
            safe = self._unless(condition, self._number(1), safe, (min(least, 1), max(most, 1)))
        is_natural, size = low >= 0 and least >= 0, max(-low, high)
        if function is operator.mod:
            bounds = min(least + 1, 0), max(most - 1, 0)
            rest = self._emit(f"arith.rem{self.sign}", bounds if is_natural else (-size, size), dividend, safe)
            if is_natural:
                return rest
            differ = holds(self.code, operator.lt, self._bitwise(operator.xor, rest, safe), 0)
            needs_step = self.code.both(differ, holds(self.code, operator.ne, rest, 0))
            return self._unless(needs_step, self._emit("arith.addi", bounds, rest, safe), rest, bounds)
        corners = (
            [a // b for a, b in product((low, high), (least, most))]
            if least > 0
            else [0 if is_natural else -size, size]
        )
        bounds = (min(corners), max(corners)) if is_within((min(corners), max(corners)), self.limits) else self.limits
        quotient = self._emit(f"arith.div{self.sign}" if is_natural else "arith.floordivsi", bounds, dividend, safe)
        if is_minus_one is not self.code.false:
            with self.code.assuming(is_minus_one):
                quotient = self._unless(is_minus_one, self.operate(operator.neg, dividend), quotient, bounds)
        return self._unless(is_zero, self._number(0), quotient, bounds)

    def _shift(self, function: Operator, number: Scalar, count: Scalar) -> Scalar:
        """numpy shifts everything out for a count that is negative or too large."""
        code, last = self.code, bits_of(self.type) - 1
        if self.type is int:
            self._require(operator.ge, count, 0, "negative shift count")
        is_beyond = code.either(holds(code, operator.lt, count, 0), holds(code, operator.gt, count, last))
        safe = self._unless(
            is_beyond, self._number(last), count, count.bounds if is_within(count.bounds, (0, last)) else (0, last)
        )
        corners = [function(*pair) for pair in product(number.bounds, safe.bounds)]
        bounds = min(corners), max(corners)
        if function is operator.lshift and self.type is int and not is_within(bounds, INT64):
            self._require_int64(operator.mul, number, on_floats(code, operator.pow, float, (2.0, safe)))
        if function is operator.rshift and self.sign == "si":
            return self._emit("arith.shrsi", bounds, number, safe)
        shifted = self._emit("arith.shli" if function is operator.lshift else "arith.shrui", bounds, number, safe)
        if is_within(count.bounds, (0, last)):
            return shifted
        return self._unless(is_beyond, self._number(0), shifted, (min(shifted.bounds[0], 0), max(shifted.bounds[1], 0)))

    def _power(self, base: Number, exponent: Number) -> Scalar:
        factor = convert(self.code, base, self.type)
        least, most = bounds_of(self.code, exponent)
        if 0 <= least == most <= _MOST_SQUARED_EXPONENT:
            result = factor if least else self._number(1)
            for digit in f"{least:b}"[1:]:
                result = self.operate(operator.mul, result, result)
                result = self.operate(operator.mul, result, factor) if digit == "1" else result
            return result
        self._require(operator.ge, exponent, 0, "an integer is raised to a negative power; make the base a float")
        if self.type is int:
            self._require_int64(operator.pow, factor, exponent)
        wide = [
            convert(self.code, each, np.int64, is_checked=False).value
            for each in (factor, convert(self.code, exponent, self.type))
        ]
        return convert(self.code, Scalar(np.int64, self.code.arithmetic("math.ipowi", *wide), INT64), self.type)
