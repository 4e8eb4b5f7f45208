"""Writes `vyre.map` and `vyre.reduce` from Python, so that a test of their kernels does not depend on fusion."""

from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from itertools import count

import numpy as np

import vyre_dialect
from support.devices import devices_for

TYPES = {
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "int8": "i8",
    "int32": "i32",
    "int64": "i64",
    "bool": "i1",
}


@dataclass
class Value:
    writer: "Writer"
    name: str
    type: str

    def apply(self, op, *others, result=None):
        others = [each if isinstance(each, Value) else self.writer.constant(each, self.type) for each in others]
        return self.writer.emit(
            f"{op} {', '.join(each.name for each in (self, *others))} : {self.type}", result or self.type
        )

    def _arith(self, stem, other):
        return self.apply(f"arith.{stem}{'f' if self.type[0] == 'f' else 'i'}", other)

    def __add__(self, other):
        return self._arith("add", other)

    def __sub__(self, other):
        return self._arith("sub", other)

    def __mul__(self, other):
        return self._arith("mul", other)

    def __truediv__(self, other):
        return self._arith("div", other)

    def __lt__(self, other):
        return self.apply("arith.cmpf olt," if self.type[0] == "f" else "arith.cmpi slt,", other, result="i1")

    def to(self, type):
        if type == self.type:
            return self
        kind = (
            "index_cast" if "index" in (type, self.type) else "ext" if int(type[1:]) > int(self.type[1:]) else "trunc"
        )
        suffix = {"ext": "f" if type[0] == "f" else "si", "trunc": type[0]}.get(kind, "")
        return self.writer.emit(f"arith.{kind}{suffix} {self.name} : {self.type} to {type}", type)


@dataclass
class Buffer:
    writer: "Writer"
    name: str
    sizes: list
    element: str

    @property
    def type(self):
        return f"memref<{''.join(f'{size}x' for size in self.sizes)}{self.element}>"

    @property
    def shape(self):
        axes = (self.writer.constant(axis) for axis in range(len(self.sizes)))
        return [self.writer.emit(f"memref.dim {self.name}, {axis.name} : {self.type}", "index") for axis in axes]

    def _cell(self, subscripts):
        subscripts = subscripts if isinstance(subscripts, tuple) else (subscripts,)
        return f"{self.name}[{', '.join(self.writer.index(each).name for each in subscripts)}] : {self.type}"

    def __getitem__(self, subscripts):
        return self.writer.emit(f"memref.load {self._cell(subscripts)}", self.element)

    def __setitem__(self, subscripts, value):
        value = value.to(self.element)
        self.writer.lines.append(f"memref.store {value.name}, {self._cell(subscripts)}")


class Writer:
    def __init__(self):
        self.lines, self._numbers = [], count()

    def _fresh(self, type):
        return Value(self, f"%v{next(self._numbers)}", type)

    def emit(self, text, type):
        self.lines.append(f"{(value := self._fresh(type)).name} = {text}")
        return value

    def constant(self, number, type="index"):
        return self.emit(f"arith.constant {f'{number:e}' if type[0] == 'f' else number} : {type}", type)

    def index(self, value):
        return value.to("index") if isinstance(value, Value) else self.constant(value)

    def _open(self, extents):
        """Gives the place of the op's first line, its operands, and its indices."""
        operands, indices = [self.index(each).name for each in extents], [self._fresh("index") for _ in extents]
        self.lines += ["", f"^bb0({', '.join(f'{each.name}: index' for each in indices)}):"]
        return len(self.lines) - 2, f"({', '.join(operands)})", indices

    @contextmanager
    def map(self, *extents):
        head, operands, indices = self._open(extents)
        yield indices[0] if len(indices) == 1 else tuple(indices)
        self.lines[head] = f"vyre.map {operands} {{"
        self.lines += ["vyre.map.yield", "}"]

    def reduce(self, combiners, extents, function):
        head, operands, indices = self._open(extents)
        terms = terms if isinstance(terms := function(*indices), tuple) else (terms,)
        totals, types = [self._fresh(term.type) for term in terms], ", ".join(term.type for term in terms)
        kinds = ", ".join(f'"{each}"' for each in combiners.split())
        self.lines[head] = f"{', '.join(each.name for each in totals)} = vyre.reduce {operands} [{kinds}] -> {types} {{"
        self.lines += [f"vyre.map.yield {', '.join(term.name for term in terms)} : {types}", "}"]
        return totals if len(totals) > 1 else totals[0]

    def require(self, condition, message):
        self.lines.append(f'cf.assert {condition.name}, "{message}"')

    def choose(self, condition, then, otherwise):
        head = len(self.lines)
        self.lines.append("")
        for side, end in ((then, "} else {"), (otherwise, "}")):
            value = side()
            self.lines += [f"scf.yield {value.name} : {value.type}", end]
        self.lines[head] = f"{(result := self._fresh(value.type)).name} = scf.if {condition.name} -> {value.type} {{"
        return result


def written(program, *arrays, dynamic=()):
    """`program` takes a `Writer` and a `Buffer` for each array. Sizes that are listed in `dynamic` become `?`."""
    writer = Writer()
    buffers = [
        Buffer(writer, f"%A{place}", ["?" if size in dynamic else size for size in each.shape], TYPES[each.dtype.name])
        for place, each in enumerate(arrays)
    ]
    program(writer, *buffers)
    signature = ", ".join(f"{each.name}: {each.type}" for each in buffers)
    return "\n".join([f"func.func @main({signature}) {{", *writer.lines, "return", "}"])


@lru_cache(maxsize=2)
def _compiled(text, arch, promote=False, **options):
    """Promotion would fuse the statements anew."""
    return vyre_dialect.compile(text, arch, cache=False, promote=promote, **options)


def check(program, arrays, wanted, arch="sm_80", dynamic=(), tolerance=0, **options):
    """The last arrays must become those in `wanted`, on every device. Gives the compiled program."""
    compiled = _compiled(written(program, *arrays, dynamic=dynamic), arch, **options)
    for device in devices_for(compiled):
        copies = [np.copy(each) for each in arrays]
        compiled(*copies, device=device)
        for got, right in zip(copies[-len(wanted) :], wanted, strict=True):
            if tolerance:
                np.testing.assert_allclose(got.astype(np.float64), right, tolerance, tolerance, err_msg=device)
            else:
                np.testing.assert_array_equal(got, right, err_msg=device)
    return compiled
