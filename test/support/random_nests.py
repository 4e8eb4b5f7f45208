"""Random spellings of products, with work before and after them, and random small changes that make near misses."""

import itertools
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, reduce

from support.nest_language import DTYPES, Buffer, Compute, For, If, Index, Launch, Load, Program, Store

# Left and right element, how each is widened, and the sum.
_TYPES = [
    *[("f16", "extf", "f16", "extf", "f32")] * 4,
    ("bf16", "extf", "bf16", "extf", "f32"),
    ("f16", "extf", "i8", "sitofp", "f32"),
    ("i8", "extsi", "i8", "extsi", "i32"),
    ("i8", "extui", "i8", "extsi", "i32"),
    ("f32", None, "f32", None, "f32"),
    ("f64", None, "f64", None, "f64"),
    ("f16", None, "f16", None, "f16"),
    ("i32", None, "i32", None, "i32"),
]
_EXTREME_TYPES = [
    *[("f16", None, "f16", None, "f16")] * 3,
    ("f16", "extf", "f16", "extf", "f32"),
    ("bf16", None, "bf16", None, "bf16"),
    ("bf16", "extf", "bf16", "extf", "f32"),
    ("f16", "extf", "i8", "sitofp", "f32"),
    *[("f32", None, "f32", None, "f32")] * 2,
    ("f64", None, "f64", None, "f64"),
]
# The least and greatest power of two that a buffer's small whole numbers can be scaled by.
_EXPONENTS = {"f16": (-24, 14), "bf16": (-133, 126), "f32": (-149, 126), "f64": (-1074, 1022)}
_GROUPS = ["/i/j/k"] * 8 + ["b/i/j/k", "/ih/j/k", "/i/j/kl", "/i//k", "//j/k"]
_SPELLINGS = ["plain"] * 5 + ["stepped", "reversed", "tiled", "guarded", "unrolled", "jammed", "whole"]

Point = dict[str, Index]
Inner = Callable[[list[Point], list[str]], list[str]]  # takes and gives the values carried through it


def _add(lhs: Index, rhs: Index) -> Index:
    return lhs if rhs == 0 else rhs if lhs == 0 else ("addi", lhs, rhs)


def _at(points: list[Point], axis: str, *indices: Index) -> list[Point]:
    return [{**point, axis: index} for index in indices for point in points]


class Generator:
    """Builds `program`: one or two products, each spelled in some way.

    An `extreme` one has values near the limits of their types, and more factors, which bring its terms back in range.
    """

    def __init__(self, rng: random.Random, extreme: bool = False) -> None:
        self.rng, self.program, self.names = rng, Program(), itertools.count()
        self.body, self.extents, self.places = self.program.body, {}, {}
        self.types, self.extreme = rng.choice(_EXTREME_TYPES if extreme else _TYPES), extreme
        self.sum = self.types[-1]
        batch, m, n, k = rng.choice(_GROUPS).split("/")
        self.is_dynamic = self._chance(0.1)
        for axis in batch + m + n + k + "p":
            size = rng.randint(2, 5 if len(batch + m + n + k) < 4 else 3) + 2 * (axis == "k" and self._chance(0.5))
            self.extents[axis] = self._size(rng.randint(0, 1) if self._chance(0.03) else size)
        with self._loop(0, 2) if self._chance(0.06) else self._inside(None):
            self._layer(batch + m, batch + n, batch + m + n, k)

    def _chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def _name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self.names)}_"

    def _size(self, size: int) -> Index:
        if not (self.is_dynamic and self._chance(0.6)):
            return size
        self.program.sizes[name := self._name("n")] = size
        return name

    def _shuffled(self, items) -> list:
        return self.rng.sample(list(items), len(items))

    # Statements

    @contextmanager
    def _inside(self, statement: For | If | Launch | None) -> Iterator[None]:
        outer = self.body
        if statement:
            outer.append(statement)
            self.body = statement.body
        yield
        self.body = outer

    def _loop(self, start: Index, stop: Index):
        return self._inside(For(self._name("i"), start, stop, 1))

    def _compute(self, op: str, *operands, type: str | None = None) -> str:
        result = type or self.sum
        if op in ("add", "sub", "mul", "max"):
            op = {"maxf": "maximumf", "maxi": "maxsi"}.get(op := op + "fi"[result[0] == "i"], op)
        self.body.append(Compute(name := self._name(), op, list(operands), result))
        return name

    def _buffer(self, type: str, axes: str, is_temporary: bool = False, exponent: int = 0) -> str:
        """A buffer indexed by `axes`, in any order, shifted, and perhaps flattened."""
        order, name = self._shuffled(axes) if self._chance(0.5) else list(axes), self._name("M")
        shifts = [self.rng.randint(1, 2) if self._chance(0.1) else 0 for _ in order]
        is_flat = len(order) > 1 and self._chance(0.2)
        sizes = [self.program.sizes.get(self.extents[axis], self.extents[axis]) for axis in order]
        widths = (
            [self._size(size + shift + self._chance(0.3)) for size, shift in zip(sizes, shifts, strict=True)]
            if is_flat
            else []
        )

        def place(point: Point) -> list[Index]:
            subscripts = [_add(point[axis], shift) for axis, shift in zip(order, shifts, strict=True)]
            if not is_flat:
                return subscripts
            return [
                reduce(
                    lambda at, pair: _add(("muli", at, pair[1]), pair[0]),
                    zip(subscripts[1:], widths[1:], strict=True),
                    subscripts[0],
                )
            ]

        layouts = ["plain"] * 5 + ["view"] + ["dynamic", "strided"] * (self.is_dynamic and not is_temporary)
        rank = 1 if is_flat else len(order)
        self.program.buffers[name] = Buffer(type, rank, self.rng.choice(layouts) if rank else "plain", is_temporary)
        self.program.buffers[name].exponent = exponent
        self.places[name] = place
        return name

    def _load(self, buffer: str, point: Point) -> str:
        self.body.append(Load(name := self._name(), buffer, self.places[buffer](point)))
        return name

    def _store(self, value: str, buffer: str, point: Point) -> None:
        self.body.append(Store(value, buffer, self.places[buffer](point)))

    # Loops

    def _for(self, bounds: tuple[Index, Index, int], carried: list[str], inner) -> list[str]:
        loop, arguments = For(self._name("i"), *bounds), [self._name() for _ in carried]
        with self._inside(loop):
            following = inner(loop.counter, arguments)
        loop.carried = [[*names, self._name()] for names in zip(carried, arguments, following, strict=True)]
        return [names[-1] for names in loop.carried]

    def _if(self, condition: tuple, carried: list[str], inner: Callable[[], list[str]]) -> list[str]:
        with self._inside(guard := If(condition)):
            following = inner()
        guard.carried = [[*names, self._name()] for names in zip(carried, following, strict=True)]
        return [names[-1] for names in guard.carried]

    def _levels(self, axis: str, is_plain: bool) -> list[Callable]:
        """The loops that spell one axis, outermost first."""
        extent, step, tile = self.extents[axis], self.rng.randint(2, 3), f"{axis}0"
        spelling = "plain" if is_plain else self.rng.choice(_SPELLINGS)

        def counted(bounds, index=lambda counter: counter, name=axis):
            return lambda inner, points, carried: self._for(
                bounds(points[0]) if callable(bounds) else bounds,
                carried,
                lambda counter, values: inner(_at(points, name, index(counter)), values),
            )

        def guarded(inner, points, carried):
            def body(counter, values):
                index = _add(points[0][tile], counter)
                return self._if(("slt", index, extent), values, lambda: inner(_at(points, axis, index), values))

            return self._for((0, step, 1), carried, body)

        def copies(inner, points, indices, values):
            for group in [indices] if spelling == "jammed" else [[index] for index in indices]:
                values = inner(_at(points, axis, *group), values)
            return values

        def unrolled(inner, points, carried):
            end = ("subi", extent, ("remui", extent, step))
            carried = self._for(
                (0, end, step), carried, lambda i, v: copies(inner, points, [_add(i, n) for n in range(step)], v)
            )
            return counted((end, extent, 1))(inner, points, carried)

        tiles = counted((0, extent, step), name=tile)
        if spelling == "whole" and isinstance(extent, int) and 0 < extent < (8 if axis in "kl" else 4):
            return [lambda inner, points, carried: copies(inner, points, range(extent), carried)]
        return {
            "stepped": [counted((3, _add(3, ("muli", extent, 2)), 2), lambda i: ("divui", ("subi", i, 3), 2))],
            "reversed": [counted((0, extent, 1), lambda i: ("subi", ("subi", extent, 1), i))],
            "tiled": [tiles, counted(lambda point: (point[tile], ("minsi", _add(point[tile], step), extent), 1))],
            "guarded": [tiles, guarded],
            "unrolled": [unrolled],
            "jammed": [unrolled],
        }.get(spelling, [counted((0, extent, 1))])

    def _nest(self, axes: str, inner: Inner, points: list[Point], carried: list[str], is_plain: bool = False):
        """Loops over `axes` in any order, and their tiles interleaved."""
        spellings = {axis: self._levels(axis, is_plain) for axis in axes}
        order = [spellings[axis].pop(0) for axis in self._shuffled([a for a in axes for _ in spellings[a]])]
        return reduce(lambda inner, level: partial(level, inner), reversed(order), inner)(points, carried)

    def _each(
        self, axes: str, action: Callable[[Point], object], points: list[Point] | None = None, is_plain: bool = False
    ) -> None:
        def inner(points: list[Point], _: list[str]) -> list[str]:
            for point in points:
                action(point)
            return []

        self._nest(axes, inner, points or [{}], [], is_plain or self._chance(0.7))

    def _threads(self, axes: str, inner: Inner) -> None:
        ids, extents = [self._name("g") for _ in range(4)], [self.extents[axis] for axis in axes]
        if len(axes) != 2 or self._chance(0.4):
            extents = [reduce(lambda lhs, rhs: ("muli", lhs, rhs), extents), 1]
        sides = [self.rng.randint(1, 4) if extent != 1 else 1 for extent in extents]
        grid = [("divui", _add(extent, side - 1), side) for extent, side in zip(extents, sides, strict=True)]
        x, y = (_add(("muli", ids[axis], sides[axis]), ids[axis + 2]) for axis in range(2))
        point, rest = {}, x
        for axis in reversed(axes[1:]):
            point[axis], rest = ("remui", rest, self.extents[axis]), ("divui", rest, self.extents[axis])
        point = {**point, axes[0]: rest} if extents[1] == 1 else {axes[0]: x, axes[1]: y}
        with self._inside(Launch(ids, [*grid, *sides])), self._inside(If(("slt", x, extents[0]))):
            self._if(("slt", y, extents[1]), [], lambda: inner([point], []))

    # Products

    def _exponent(self, type: str, with_total: int | None = None) -> int:
        """Near a limit of `type`, or anywhere between; but such that a factor can bring it to `with_total`."""
        if not self.extreme or type not in _EXPONENTS:
            return 0
        low, high = _EXPONENTS[type]
        if with_total is not None:
            low, high = max(low, with_total - _EXPONENTS[self.sum][1]), min(high, with_total - _EXPONENTS[self.sum][0])
        spread = self.rng.randint(0, 4)
        return self.rng.choice([low + spread, high - spread, high - spread, self.rng.randint(low, max(low, high))])

    def _before_scale(self, type: str, exponent: int) -> int:
        """A factor leaves a sum of bf16 terms as BLAS's alpha does, so it may not be what keeps them in range."""
        return exponent + self.rng.randint(-3, 3) if self.types[0] == "bf16" else self._exponent(type, exponent)

    def _scale(self, axes: str, exponent: int) -> str:
        scale = self._buffer(self.sum, self.rng.choice([*axes, ""]), exponent=exponent)
        self.program.buffers[scale].is_scale = True
        return scale

    def _operand(self, type: str, widening: str | None, axes: str, exponent: int = 0) -> Callable[[Point], str]:
        """Its values are scaled by `exponent`: in memory, or by a factor."""
        low, high = _EXPONENTS.get(type, (0, 0))
        has_scale = self._chance(0.4 if self.extreme else 0.08) or not low <= exponent <= high
        own = self._before_scale(type, exponent) if has_scale and self.extreme else exponent
        buffer = self._buffer(type, axes, exponent=own)
        if self._chance(0.12):
            source, buffer = buffer, self._buffer(type, axes, is_temporary=True)
            is_padded, axis = self._chance(0.4), self.rng.choice(axes)
            if is_padded:
                self._each(axes, lambda point: self._store(self._compute("constant", 0, type=type), buffer, point))
            extent = self.extents[axis]
            self.extents[axis] = ("subi", extent, 1) if is_padded else extent
            self._each(axes, lambda point: self._store(self._load(source, point), buffer, point), is_plain=is_padded)
            self.extents[axis] = extent
        scale = self._scale(axes, exponent - own) if has_scale else None

        def read(point: Point) -> str:
            value = self._load(buffer, point)
            value = self._compute(widening, value) if widening else value
            return self._compute("mul", value, self._load(scale, point)) if scale else value

        return read

    def _layer(self, lhs_axes: str, rhs_axes: str, cells: str, k: str) -> None:
        exponent = self._exponent(self.sum)
        exponent = min(exponent, _EXPONENTS[self.sum][1] - (2 if self.sum == "f16" else 13)) if self.extreme else 0
        exponent = min(max(exponent, -100), 100) if self.types[0] == "bf16" else exponent
        has_scale = self.extreme and self._chance(0.25)
        unscaled = self._before_scale(self.sum, exponent) if has_scale else exponent
        left = self._exponent(self.sum, with_total=unscaled)
        lhs = self._operand(*self.types[:2], lhs_axes + k, left)
        rhs = self._operand(*self.types[2:4], rhs_axes + k, unscaled - left)
        finish_term = None
        if has_scale:
            scale = self._scale(cells + k, exponent - unscaled)
            finish_term = lambda term, point: self._compute("mul", term, self._load(scale, point))  # noqa: E731
        elif self.extreme and self._chance(0.2):
            other = self._operand(*self.types[2:4], rhs_axes + k, unscaled - left)
            finish_term = lambda term, at: self._compute("sub", term, self._compute("mul", lhs(at), other(at)))  # noqa: E731
        has_follower = self._chance(0.35)
        output = self._buffer(self.sum, cells, has_follower and self._chance(0.7), exponent)
        self._product(lhs, rhs, output, cells, k, finish_term)
        if has_follower and self._chance(0.7):
            result, finish = self._buffer(self.sum, cells), self._epilogue(cells, exponent)
            self._each(cells, lambda point: self._store(finish(self._load(output, point), point), result, point))
        elif has_follower:
            weights = self._operand(self.sum, None, cells[-1] + "p")
            result = self._buffer(self.sum, cells[:-1] + "p", exponent=exponent)
            self._product(partial(self._load, output), weights, result, cells[:-1] + "p", cells[-1])

    def _epilogue(self, cells: str, exponent: int) -> Callable[[str, Point], str]:
        bias = self._buffer(self.sum, self.rng.choice([cells, cells[-1]]), exponent=exponent)
        has_relu = self._chance(0.5)

        def finish(value: str, point: Point) -> str:
            value = self._compute("add", value, self._load(bias, point))
            return self._compute("max", value, self._compute("constant", 0)) if has_relu else value

        return finish

    def _product(self, lhs, rhs, output: str, cells: str, k: str, finish_term=None) -> None:
        step = self.rng.choice(["add", "add", "add_to", "sub"] + ["fma"] * 3 * (self.sum[0] != "i" and not finish_term))
        start = self.rng.choice(["zero"] + ["kept", "kept", "scaled"] * (not self.program.buffers[output].is_temporary))
        factors, home = (
            self._shuffled([lhs, rhs]),
            self.rng.choice(["register", "register", "memory", "memory", "cell"]),
        )
        finish = self._epilogue(cells, self.program.buffers[output].exponent) if self._chance(0.2) else None

        def added(total: Callable[[], str], point: Point) -> str:
            values = [factor(point) for factor in factors]
            if step == "fma":
                return self._compute("fma", *values, total())
            term = self._compute("mul", *values)
            terms = [total(), finish_term(term, point) if finish_term else term]
            return self._compute(step[:3], *(terms[::-1] if step == "add_to" else terms))

        def first(point: Point) -> str:
            value = self._compute("constant", 0) if start == "zero" else self._load(output, point)
            return self._compute("mul", value, self._compute("constant", -2)) if start == "scaled" else value

        def last(value: str, point: Point) -> None:
            self._store(finish(value, point) if finish else value, output, point)

        def in_memory(buffer: str, points: list[Point], _: list[str]) -> list[str]:
            for point in points:
                self._store(added(partial(self._load, buffer, point), point), buffer, point)
            return []

        def chain(points: list[Point], totals: list[str]) -> list[str]:
            totals = list(totals)
            for point in points:
                totals[point["slot"]] = added(lambda point=point: totals[point["slot"]], point)
            return totals

        def in_registers(points: list[Point], _: list[str]) -> list[str]:
            points = [{**point, "slot": slot} for slot, point in enumerate(points)]
            for point, total in zip(points, self._nest(k, chain, points, list(map(first, points))), strict=True):
                last(total, point)
            return []

        def in_a_cell(points: list[Point], _: list[str]) -> list[str]:
            for point in points:
                self._store(first(point), cell, point)
                self._nest(k, partial(in_memory, cell), [point], [])
                last(self._load(cell, point), point)
            return []

        def in_phases(points: list[Point], _: list[str]) -> list[str]:
            if start != "kept":
                self._each(inner_cells, lambda point: self._store(first(point), output, point), points)
            self._nest(inner_cells + k, partial(in_memory, output), points, [])
            if finish:
                self._each(inner_cells, lambda point: last(self._load(output, point), point), points)
            return []

        outer = "".join(axis for axis in cells if home != "memory" or self._chance(0.25))
        inner_cells = "".join(axis for axis in cells if axis not in outer)
        cell = self._buffer(self.sum, "", is_temporary=True) if home == "cell" else ""
        inner = {"register": in_registers, "memory": in_phases, "cell": in_a_cell}[home]
        if outer and home != "cell" and self._chance(0.2):
            self._threads(outer, inner)
        else:
            self._nest(outer, inner, [{}], [])


def _scopes(body: list, counters: tuple[str, ...] = ()) -> Iterator[tuple[list, int, tuple[str, ...]]]:
    """Each statement's block and place, with the counters that it sees."""
    for place, statement in enumerate(body):
        yield body, place, counters
        own = [statement.counter] if isinstance(statement, For) else getattr(statement, "ids", [])
        yield from _scopes(getattr(statement, "body", []), (*counters, *own))


def _defined(statement) -> set[str]:
    return {getattr(statement, "name", None), *(names[-1] for names in getattr(statement, "carried", []))} - {None}


def _mentions(statement, names: set[str]) -> bool:
    return any(repr(name) in repr(statement) for name in names)


def spoil(program: Program, rng: random.Random) -> None:
    """Makes one small change, after which the program most likely computes something else."""
    sites = list(_scopes(program.body))
    while not rng.choice(_CHANGES)(program, rng, *rng.choice(sites)):
        pass


def _change_subscript(program, rng, body, place, counters) -> bool:
    if not (subscripts := getattr(body[place], "subscripts", None)):
        return False
    axis, counter, access = rng.randrange(len(subscripts)), rng.choice(counters or [1]), body[place]
    old, before = subscripts[axis], list(subscripts)
    new = rng.choice([counter, _add(old, counter), _add(old, 1), ("divui", old, 2), ("remui", old, 2), 0])
    # Changing a load with its store keeps a sum a sum, but makes outputs overlap.
    alike = [each for each in body if getattr(each, "subscripts", None) == before and each.buffer == access.buffer]
    for each in alike if rng.random() < 0.5 else [access]:
        each.subscripts = [*before[:axis], new, *before[axis + 1 :]]
    return True


def _change_buffer(program, rng, body, place, counters) -> bool:
    if not isinstance(access := body[place], Load | Store):
        return False
    old = program.buffers[access.buffer]
    others = [n for n, b in program.buffers.items() if b is not old and (b.type, b.rank) == (old.type, old.rank)]
    access.buffer = rng.choice(others or [access.buffer])
    return bool(others)


def _change_bound(program, rng, body, place, counters) -> bool:
    if not isinstance(loop := body[place], For):
        return False
    counter = rng.choice(counters or [1])
    loop.start, loop.stop, loop.step = rng.choice(
        [
            (loop.start, _add(counter, 1), loop.step),
            (counter, loop.stop, loop.step),
            (loop.start, _add(loop.stop, rng.choice([-1, 1])), loop.step),
            (_add(loop.start, 1), loop.stop, loop.step),
            (loop.start, loop.stop, 1 + loop.step % 3),
        ]
    )
    return True


def _change_operation(program, rng, body, place, counters) -> bool:
    if not isinstance(op := body[place], Compute) or len(op.operands) < 2:
        return False
    if op.op == "select" or op.type == "i1":
        op.operands[-2:] = op.operands[:-3:-1]
        return True
    kinds = ["addi", "subi", "muli", "maxsi"] if op.type[0] == "i" else ["addf", "subf", "mulf", "maximumf"]
    op.op = op.op if op.op == "fma" else rng.choice(kinds)
    op.operands = rng.choice([op.operands[::-1], op.operands, [op.operands[0], *op.operands[:-1]]])
    return True


def _leak(program, rng, body, place, counters) -> bool:
    if not isinstance(op := body[place], Compute) or op.type not in DTYPES:
        return False
    subscripts = rng.sample(counters, rng.randint(0, min(3, len(counters))))
    program.buffers[name := f"leak{len(program.buffers)}"] = Buffer(op.type, len(subscripts))
    body.insert(place + 1, Store(op.name, name, subscripts))
    return True


def _guard(program, rng, body, place, counters) -> bool:
    if not counters or isinstance(body[place], Load | Compute) or _defined(body[place]):
        return False
    condition = (rng.choice(["slt", "sge", "eq", "ne"]), rng.choice(counters), rng.choice([*counters, 1, 2]))
    body[place] = If(condition, [body[place]])
    return True


def _reorder(program, rng, body, place, counters) -> bool:
    """Moves a statement up, as far as the values that it uses allow."""
    target = place
    while target and not _mentions(body[place], _defined(body[target - 1])):
        target -= 1
    body.insert(target := rng.randint(target, place), body.pop(place))
    return target < place and not isinstance(body[target], Compute)


def _hoist(program, rng, body, place, counters) -> bool:
    if not isinstance(loop := body[place], For):
        return False
    inner = {loop.counter}.union(*map(_defined, loop.body))
    loads = [each for each in loop.body if isinstance(each, Load) and not _mentions(each.subscripts, inner)]
    if loads:
        body.insert(place, loop.body.pop(loop.body.index(rng.choice(loads))))
    return bool(loads)


_CHANGES = (
    _change_subscript,
    _change_subscript,
    _change_buffer,
    _change_bound,
    _change_operation,
    _leak,
    _guard,
    _reorder,
    _hoist,
)
