"""Random chains of elementwise work, broadcasts and reductions, with updates in place and scratch rows."""

import itertools
import math
import random
from collections.abc import Callable
from typing import NamedTuple

from support.nest_language import Compute, If, Program
from support.random_nests import Generator, Point

_ON_FLOATS = ["addf"] * 5 + ["mulf", "maximumf", "minimumf", "maxnumf", "minnumf"]
_ON_INTEGERS = ["addi"] * 3 + ["muli", "andi", "ori", "xori", "maxsi", "minsi", "maxui", "minui"]
_FLOAT_TESTS = ["ogt", "olt"] * 4 + ["oge", "ole", "ugt", "ult", "uge", "ule"]
_INTEGER_TESTS = ["sgt", "slt", "sge", "sle", "ugt", "ult", "uge", "ule"]


class _Array(NamedTuple):
    axes: str
    read: Callable[[Point], str]
    buffer: str | None = None


class _Reduction(NamedTuple):
    types: list[str]
    starts: list[float]
    update: Callable[[list[str], str, Point], list[str]]  # from the totals, a term and its point
    wins: Callable[[list[str], str], str] | None = None  # if the totals only change when a test holds


class RowGenerator(Generator):
    """Builds `program`: a few steps, each in a nest of its own or all in one loop over the rows."""

    def __init__(self, rng: random.Random) -> None:
        self.rng, self.program, self.names = rng, Program(), itertools.count()
        self.body, self.extents, self.places = self.program.body, {}, {}
        self.sum, self.is_dynamic = rng.choice(["f32"] * 4 + ["i32", "i32", "f16", "f64"]), self._chance(0.15)
        self.is_float = self.sum[0] == "f"
        self.rows, self.inner = rng.choice(["i"] * 4 + ["ih", ""]), rng.choice(["j"] * 4 + ["jl"])
        for axis in self.rows + self.inner:
            size = rng.choice([8, 16, 33, 40]) if axis == "j" and self._chance(0.2) else rng.randint(2, 5)
            self.extents[axis] = self._size(rng.randint(0, 1) if self._chance(0.04) else size)
        if self.rows and self._chance(0.2):
            self.extents["j"] = self.extents["i"]
        self.arrays = [self._new(self.rows + self.inner)]
        steps = [rng.choice([self._map, self._reduce]) for _ in range(rng.randint(0, 3))]
        steps = [*self._shuffled([*steps, self._reduce]), lambda point: self._map(point, is_last=True)]
        if self.rows and self._chance(0.4):
            self._in_row_loop(steps)
        else:
            with self._loop(0, 2) if self._chance(0.05) else self._inside(None):
                for step in steps:
                    step({})

    def _in_row_loop(self, steps) -> None:
        """Each copy of an unrolled body makes the same choices, and so names the same buffers."""
        state, arrays, buffers = self.rng.getstate(), list(self.arrays), []

        def row(point: Point) -> None:
            self.rng.setstate(state)
            self.arrays, self.made, self.to_reuse = list(arrays), buffers, iter(list(buffers))
            for step in steps:
                step(point)

        self._each(self.rows, row)

    made: list[str] | None = None

    def _buffer(self, type: str, axes: str, is_temporary: bool = False, exponent: int = 0) -> str:
        name = super()._buffer(type, axes, is_temporary)
        if self.made is None:
            return name
        if earlier := next(self.to_reuse, None):
            del self.program.buffers[name]
            return earlier
        self.made.append(name)
        return name

    def _new(self, axes: str, is_temporary: bool = False, row: Point = (), type: str | None = None) -> _Array:
        """Within a loop over the rows, a temporary is often scratch that all of them share."""
        stored = "".join(axis for axis in axes if axis not in row) if is_temporary and self._chance(0.8) else axes
        buffer = self._buffer(type or self.sum, stored, is_temporary)
        return _Array(axes, lambda point: self._load(buffer, point), buffer)

    def _constant(self, value: float, type: str | None = None) -> str:
        return self._compute("constant", value, type=type)

    def _compare(self, test: str, lhs: str, rhs: str) -> str:
        return self._compute(f"cmp{'if'[self.is_float]} {test}", lhs, rhs, type="i1")

    def _operand(self, axes: str) -> Callable[[Point], str]:
        """Mostly one of the latest arrays. It may be read mirrored, transposed or where data says."""
        fitting = [array for array in self.arrays if set(array.axes) <= set(axes)]
        if not fitting or self._chance(0.15):
            fitting = [self._new("".join(axis for axis in axes if self._chance(0.7)))]
        array, how = self.rng.choice(fitting[-3:]), self.rng.random()
        if "j" not in array.axes or how > 0.15:
            return array.read
        if how < 0.05 and "i" in array.axes and self.extents["i"] == self.extents["j"]:
            return lambda point: array.read({**point, "i": point["j"], "j": point["i"]})
        if how < 0.1:
            return lambda point: array.read({**point, "j": ("subi", ("subi", self.extents["j"], 1), point["j"])})
        picks = self._new(axes[:1], type="i32")

        def gather(point: Point) -> str:
            low_bit = self._compute("andi", picks.read(point), self._constant(1, "i32"), type="i32")
            return array.read({**point, "j": self._compute("index_cast", low_bit, type="index")})

        return gather

    def _expression(self, axes: str) -> Callable[[Point], str]:
        first = self._operand(axes)
        if self._chance(0.3):
            return first
        second, op = self._operand(axes), self.rng.choice(["add", "sub", "sub", "mul", "max"])
        return lambda point: self._compute(op, first(point), second(point))

    def _map(self, row: Point, is_last: bool = False) -> None:
        axes = self.arrays[-1].axes if self._chance(0.3) else self.rows + self.inner
        value, latest = self._expression(axes), self.arrays[-1]
        uses_latest = is_last and set(latest.axes) <= set(axes)
        alike = [array for array in self.arrays if array.axes == axes and array.buffer]
        is_in_place = alike and self._chance(0.3)
        target = self.rng.choice(alike) if is_in_place else self._new(axes, not is_last and self._chance(0.8), row)

        def assign(point: Point) -> None:
            result = self._compute("sub", value(point), latest.read(point)) if uses_latest else value(point)
            self._store(result, target.buffer, point)

        self._each("".join(axis for axis in axes if axis not in row), assign, [row or {}])
        self.arrays.append(target)

    # Reductions

    def _reduce(self, row: Point) -> None:
        axes = self.rows + self.inner
        over = self.inner if row else self.rng.choice([self.inner] * 4 + [self.rows or self.inner, axes, "j"])
        kept = "".join(axis for axis in axes if axis not in over)
        parts = [self.rng.choice([self._plain, self._plain, self._picking])(over) for _ in range(1 + self._chance(0.2))]
        term, types = self._expression(axes), [type_ for part in parts for type_ in part.types]
        stores_terms = self._chance(0.2)
        alike = [array for array in self.arrays if array.axes == axes and array.buffer]
        terms = stores_terms and (self.rng.choice(alike) if self._chance(0.5) else self._new(axes, True, row))
        is_output = [type_ != self.sum or self._chance(0.25) for type_ in types]
        totals = [self._new(kept, not out, row, type_) for out, type_ in zip(is_output, types, strict=True)]
        is_from_memory = [out and self._chance(0.3) for out in is_output]

        def starts(point: Point) -> list[str]:
            values = (start for part in parts for start in part.starts)
            rows = zip(totals, values, types, is_from_memory, strict=True)
            return [total.read(point) if read else self._constant(x, type_) for total, x, type_, read in rows]

        def next_term(point: Point) -> str:
            value = term(point)
            if terms:
                self._store(value, terms.buffer, point)
            return value

        def updated(points: list[Point], values: list[str]) -> list[str]:
            for point in points:
                value, left = next_term(point), iter(values)
                values = [x for part in parts for x in part.update([next(left) for _ in part.types], value, point)]
            return values

        def store(values: list[str], point: Point) -> None:
            for total, value in zip(totals, values, strict=True):
                self._store(value, total.buffer, point)

        def update_memory(point: Point) -> None:
            values = [total.read(point) for total in totals]
            if len(parts) > 1 or not parts[0].wins or not is_branching:
                return store(updated([point], values), point)
            value = next_term(point)
            with self._inside(If(parts[0].wins(values, value))):
                store([value, *([self._position(over, point)] if len(totals) > 1 else [])], point)

        def in_values(point: Point) -> None:
            results[:] = self._nest(over, updated, [point], starts(point), is_plain=self._chance(0.7))
            if is_stored:
                store(results, point)

        outer, results, is_branching = "".join(axis for axis in kept if axis not in row), [], self._chance(0.5)
        is_stored = bool(outer) or any(is_output) or self._chance(0.3)
        if self._chance(0.5):
            self._each(outer, in_values, [row or {}])
        else:
            is_stored = True
            self._each(outer, lambda point: store(starts(point), point), [row or {}])
            self._each(outer + over, update_memory, [row or {}])
        self.arrays += [terms] if terms else []
        for place, total in enumerate(totals):
            if types[place] == self.sum:
                self.arrays.append(total if is_stored else _Array(kept, lambda _, value=results[place]: value))

    def _plain(self, over: str) -> _Reduction:
        op, is_flipped = self.rng.choice(_ON_FLOATS if self.is_float else _ON_INTEGERS), self._chance(0.5)
        is_conditional = self._chance(0.1)

        def update(totals: list[str], term: str, _: Point) -> list[str]:
            if op == "mulf":  # larger factors could overflow in one order and not in another
                term = self._compute("minnumf", self._compute("maxnumf", term, self._constant(-1)), self._constant(2))
            total = self._compute(op, *([term, *totals] if is_flipped else [*totals, term]))
            if not is_conditional:
                return [total]
            is_counted = self._compare("ogt" if self.is_float else "sgt", term, self._constant(-1))
            return [self._compute("select", is_counted, total, *totals)]

        return _Reduction([self.sum], [1 if op[:3] == "mul" else self._start()], update)

    def _start(self) -> float:
        return self.rng.choice([0, 0, 1, -2, *([-math.inf, math.inf, math.nan] if self.is_float else [-(2**31)])])

    def _position(self, over: str, point: Point) -> str:
        index = point[over[0]]
        for axis in over[1:]:
            index = ("addi", ("muli", index, self.extents[axis]), point[axis])
        self.body.append(Compute(name := self._name(), "position", [index], "i32"))
        return name

    def _picking(self, over: str) -> _Reduction:
        """A maximum or minimum by comparisons, often with its position. Some rules for NaN depend on the order."""
        test = self.rng.choice(_FLOAT_TESTS if self.is_float else _INTEGER_TESTS)
        is_flipped, has_position = self._chance(0.2), self._chance(0.7)
        nan_wins, breaks_ties = self.is_float and self._chance(0.2), has_position and self._chance(0.2)
        side = "max" if ("g" in test) != is_flipped or self._chance(0.05) else "min"
        kinds = ["imumf", "imumf", "numf"] if self.is_float else [f"{test[0]}i"]
        op = side + self.rng.choice(kinds) if has_position and self._chance(0.4) else None

        def wins(totals: list[str], term: str) -> str:
            holds = self._compare(test, *([totals[0], term] if is_flipped else [term, totals[0]]))
            if not nan_wins:
                return holds
            is_first_nan = self._compute(
                "andi", self._compare("uno", term, term), self._compare("ord", totals[0], totals[0]), type="i1"
            )
            return self._compute("ori", holds, is_first_nan, type="i1")

        def update(totals: list[str], term: str, point: Point) -> list[str]:
            holds = wins(totals, term)
            best = self._compute(op, term, totals[0]) if op else self._compute("select", holds, term, totals[0])
            if not has_position:
                return [best]
            position = self._position(over, point)
            if breaks_ties:
                is_lower = self._compute("cmpi slt", position, totals[1], type="i1")
                is_equal = self._compare("oeq" if self.is_float else "eq", term, totals[0])
                holds = self._compute("ori", holds, self._compute("andi", is_equal, is_lower, type="i1"), type="i1")
            return [best, self._compute("select", holds, position, totals[1], type="i32")]

        count = 1 + has_position
        starts = [self._start(), self.rng.choice([0, 0, -1, 3])]
        return _Reduction([self.sum, "i32"][:count], starts[:count], update, None if op or breaks_ties else wins)
