"""Prints one kernel as a WGSL entry point. Each op becomes a `let`, and a vector one `let` for each element."""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any, ClassVar

from xdsl.dialects import arith, gpu, memref, scf
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DenseIntOrFPElementsAttr,
    FloatAttr,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    VectorType,
)
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.utils.hints import isa
from xdsl.utils.type import get_element_type_or_self

from vyre_dialect.backend import wgsl_scalars
from vyre_dialect.backend.wgsl_abi import GRID_FIELDS, entry_name
from vyre_dialect.ir.abi import memref_parameters, memref_type, storage_bits
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.ir.effects import is_read, is_written
from vyre_dialect.ir.memory_space import is_shared
from vyre_dialect.ir.types import ArrangementAttr, tile_layout
from vyre_dialect.isa.arrangements import Arrangement

if TYPE_CHECKING:
    from xdsl.dialects import vector

Elements = Sequence[str]  # the names that hold a value
Number = int | str

_MAX_VECTOR_ELEMENTS = 4096


@dataclass(frozen=True)
class _View:
    array: str
    offset: Number
    sizes: Sequence[Number]
    strides: Sequence[Number]


def _times(lhs: Number, rhs: Number) -> Number:
    if isinstance(lhs, int) and isinstance(rhs, int):
        return lhs * rhs
    return lhs if rhs == 1 else rhs if lhs == 1 else f"{lhs} * {rhs}"


def _row_major(sizes: Sequence[Number]) -> list[Number]:
    strides: list[Number] = [1] * len(sizes)
    for axis in reversed(range(len(sizes) - 1)):
        strides[axis] = _times(strides[axis + 1], sizes[axis + 1])
    return strides


def _passed(block: Block) -> Sequence[SSAValue]:
    return block.last_op.operands if block.last_op else ()


class KernelPrinter:
    """`prefix` sets this kernel's variables apart from those of the others in the shader."""

    def __init__(self, kernel: gpu.FuncOp, prefix: str) -> None:
        if not kernel.known_block_size:
            raise error_at(kernel, "WGSL fixes a block's size when compiling; launch with constant sizes")
        self._kernel, self._prefix, self._block_size = kernel, prefix, kernel.known_block_size.get_values()
        self._op: Operation = kernel
        self._reads_what_it_writes = any(
            is_written(value) and is_read(value)
            for value in kernel.body.block.args
            if isinstance(value.type, MemRefType)
        )
        self._globals: list[str] = []
        self._fields = [f"{name}: i32" for name in GRID_FIELDS]
        self._body: list[str] = []
        self._indent = "    "
        self._numbers = count()
        self._values: dict[SSAValue, Elements] = {}
        self._views: dict[SSAValue, _View] = {}

    def lines(self) -> list[str]:
        for argument in self._kernel.body.block.args:
            self._receive(argument)
        self._block(self._kernel.body.block)
        return [
            f"struct {self._prefix}_Arguments {{ {', '.join(self._fields)} }}",
            f"@group(0) @binding(0) var<uniform> {self._prefix}: {self._prefix}_Arguments;",
            *self._globals,
            f"@compute @workgroup_size({', '.join(map(str, self._block_size))})",
            f"fn {entry_name(self._kernel.sym_name.data)}("
            "@builtin(workgroup_id) block: vec3<u32>, @builtin(local_invocation_id) thread: vec3<u32>) {",
            *self._body,
            "}",
        ]

    # Statements and values

    def _line(self, text: str) -> None:
        self._body.append(self._indent + text)

    @contextmanager
    def _braces(self, head: str) -> Generator[None]:
        self._line(f"{head} {{")
        self._indent += "    "
        yield
        self._indent = self._indent[4:]
        self._line("}")

    def _let(self, expression: str, keyword: str = "let") -> str:
        self._line(f"{keyword} {(name := f'v{next(self._numbers)}')} = {expression};")
        return name

    def _type(self, value: SSAValue) -> str:
        return wgsl_scalars.type_name(self._op, get_element_type_or_self(value.type))

    def _length(self, value: SSAValue) -> int:
        if not isa(value.type, VectorType):
            return 1
        if value.type.get_num_dims() > 1 or value.type.element_count() > _MAX_VECTOR_ELEMENTS:
            raise error_at(
                self._op, f"a kernel has no {value.type}; use one dimension of at most {_MAX_VECTOR_ELEMENTS}"
            )
        return value.type.element_count()

    def _scalar(self, value: SSAValue) -> str:
        return self._values[value][0]

    def _number(self, number: Number) -> str:
        return wgsl_scalars.literal(self._op, number, "i32") if isinstance(number, int) else number

    def _block(self, block: Block) -> None:
        for op in block.ops:
            if op.next_op:
                self._op = op
                results = self._RULES.get(op.name, KernelPrinter._elementwise)(self, op)
                self._values.update(zip(op.results, results or (), strict=False))

    def _elementwise(self, op: Operation) -> Sequence[Elements]:
        if op.name.startswith(("vyre.", "gpu.")):
            raise error_at(
                op, f"WebGPU has no warp-level op such as {op.name}; compile this kernel for an NVIDIA target"
            )
        if len(op.results) == 1 and all(operand in self._values for operand in op.operands):
            length, types = self._length(op.results[0]), [self._type(operand) for operand in op.operands]
            rows = ([(parts := self._values[v])[place % len(parts)] for v in op.operands] for place in range(length))
            expressions = [wgsl_scalars.expression(op, row, types, self._type(op.results[0])) for row in rows]
            if None not in expressions:
                return [[self._let(expression) for expression in expressions if expression]]
        raise error_at(
            op, f"this {op.name} cannot run on WebGPU; write it with other ops, or compile for an NVIDIA target"
        )

    def _constant(self, op: arith.ConstantOp) -> Sequence[Elements]:
        value, type = op.value, self._type(op.result)
        assert isa(value, IntegerAttr | FloatAttr | DenseIntOrFPElementsAttr)
        numbers = value.get_values() if isinstance(value, DenseIntOrFPElementsAttr) else [value.value.data]
        names = [self._let(wgsl_scalars.literal(op, n, type)) for n in numbers if not isinstance(n, tuple)]
        return [names * (self._length(op.result) // len(names))]

    def _id(self, op: gpu.ThreadIdOp) -> Sequence[Elements]:
        axis = op.dimension.data.value
        thread, size = f"i32(thread.{axis})", self._number(self._block_size["xyz".index(axis)])
        block = f"({self._prefix}.first_block_{axis} + i32(block.{axis}))"
        expressions = {
            "gpu.thread_id": thread,
            "gpu.block_id": block,
            "gpu.block_dim": size,
            "gpu.grid_dim": f"{self._prefix}.grid_{axis}",
            "gpu.global_id": f"{block} * {size} + {thread}",
        }
        return [[self._let(expressions[op.name])]]

    # Vectors

    def _gathered(self, op: Operation) -> Sequence[Elements]:
        elements = [element for operand in op.operands for element in self._values[operand]]
        return [elements * (self._length(op.results[0]) // len(elements))]

    def _extract(self, op: "vector.ExtractOp") -> Sequence[Elements]:
        elements, place = self._values[op.vector], (*op.static_position.get_values(), None)[0]
        if op.dynamic_position:
            return [[self._let(f"array({', '.join(elements)})[{self._scalar(op.dynamic_position[0])}]")]]
        return [elements if place is None else [elements[place % len(elements)]]]

    def _insert(self, op: "vector.InsertOp") -> Sequence[Elements]:
        new, old = self._values[op.source], enumerate(self._values[op.dest])
        if op.dynamic_position:
            place = self._scalar(op.dynamic_position[0])
            return [[self._let(f"select({kept}, {new[0]}, {place} == {n})") for n, kept in old]]
        places = op.static_position.get_values()
        return [[new[0] if n in places else kept for n, kept in old] if places else new]

    # Control flow

    def _variables(self, values: Sequence[SSAValue]) -> list[Elements]:
        return [[self._let(f"{self._type(value)}()", "var") for _ in range(self._length(value))] for value in values]

    def _assign(self, variables: Sequence[Elements], values: Sequence[SSAValue]) -> None:
        for names, value in zip(variables, values, strict=True):
            for name, element in zip(names, self._values[value], strict=True):
                self._line(f"{name} = {element};")

    def _enter(self, block: Block, variables: Sequence[Elements]) -> None:
        """The arguments are copies, so the variables can be set one by one at the block's end."""
        for argument, names in zip(block.args, variables, strict=True):
            self._values[argument] = [self._let(name) for name in names]
        self._block(block)

    def _for(self, op: scf.ForOp) -> Sequence[Elements]:
        carried, i = self._variables(op.results), f"v{next(self._numbers)}"
        self._assign(carried, op.iter_args)
        start, stop, step = map(self._scalar, (op.lb, op.ub, op.step))
        with self._braces(f"for (var {i} = {start}; {i} < {stop}; {i} += {step})"):
            self._enter(op.body.block, [[i], *carried])
            self._assign(carried, _passed(op.body.block))
        return carried

    def _while(self, op: scf.WhileOp) -> Sequence[Elements]:
        carried, results = self._variables(op.arguments), self._variables(op.results)
        self._assign(carried, op.arguments)
        with self._braces("loop"):
            self._enter(op.before_region.block, carried)
            condition, *values = _passed(op.before_region.block)
            self._assign(results, values)
            self._line(f"if (!{self._scalar(condition)}) {{ break; }}")
            self._enter(op.after_region.block, results)
            self._assign(carried, _passed(op.after_region.block))
        return results

    def _if(self, op: scf.IfOp) -> Sequence[Elements]:
        results = self._variables(op.results)
        for head, region in zip((f"if ({self._scalar(op.cond)})", "else"), op.regions, strict=True):
            for block in region.blocks:
                with self._braces(head):
                    self._block(block)
                    self._assign(results, _passed(block))
        return results

    def _barrier(self, op: Operation) -> None:
        """A block's threads may also hand each other data through a buffer that they write."""
        self._line("workgroupBarrier();")
        if self._reads_what_it_writes:
            self._line("storageBarrier();")

    # Memory

    def _field(self, type: str) -> str:
        self._fields.append(f"{(name := f'p{len(self._fields) - len(GRID_FIELDS)}')}: {type}")
        return f"{self._prefix}.{name}"

    def _receive(self, argument: BlockArgument) -> None:
        if not isinstance(argument.type, MemRefType):
            type = wgsl_scalars.type_name(self._op, argument.type)
            self._values[argument] = [self._let(f"{type}({self._field('f32' if type[0] == 'f' else 'i32')})")]
            return
        type, array = memref_type(argument), f"{self._prefix}_buffer{len(self._globals)}"
        if type.element_type.name == "index" or storage_bits(type.element_type) < 16:
            raise error_at(self._op, f"WGSL has no buffers of {type.element_type}; use f32, f16 or i32")
        access = "read_write" if is_written(argument) else "read"
        self._globals.append(
            f"@group(0) @binding({len(self._globals) + 1}) var<storage, {access}> {array}: "
            f"array<{wgsl_scalars.type_name(self._op, type.element_type)}>;"
        )
        given = {(field.kind, field.axis): self._field("i32") for field in memref_parameters(type)[1:]}
        self._views[argument] = self._root_view(array, type, given)

    def _root_view(self, array: str, type: MemRefType, given: dict[tuple[str, int], str]) -> _View:
        sizes = [given.get(("size", axis), size) for axis, size in enumerate(type.get_shape())]
        layout = type.layout
        if isinstance(layout, StridedLayoutAttr):
            strides = [given.get(("stride", axis), step or 0) for axis, step in enumerate(layout.get_strides())]
            return _View(array, given.get(("offset", 0), layout.get_offset() or 0), sizes, strides)
        if not isinstance(layout, NoneAttr | ArrangementAttr):
            raise error_at(self._op, f"the layout {layout} is not supported; use strided<...>")
        # A swizzle serves tensor cores, so such a stage lies in order here.
        is_padded = isinstance(layout, ArrangementAttr) and layout.arrangement is Arrangement.PADDED
        pitch = [tile_layout(type).pitch * 8 // storage_bits(type.element_type)] if is_padded else sizes[-1:]
        return _View(array, 0, sizes, _row_major([*sizes[:-1], *pitch]))

    def _allocate(self, op: Operation) -> None:
        type, array = memref_type(op.results[0]), f"{self._prefix}_memory{next(self._numbers)}"
        if DYNAMIC_INDEX in type.get_shape() or op.operands:
            raise error_at(op, "WGSL sizes a kernel's own buffers when compiling; replace each ?")
        view = self._views[op.results[0]] = self._root_view(array, type, {})
        last = int(view.offset) + sum(
            (int(n) - 1) * int(step) for n, step in zip(view.sizes, view.strides, strict=True)
        )
        element = wgsl_scalars.type_name(op, type.element_type)
        declared = f"{array}: array<{element}, {last + 1 if prod(type.get_shape()) else 1}>;"
        if is_shared(type):
            self._globals.append(f"var<workgroup> {declared}")
        else:
            self._line(f"var {declared}")

    def _view(self, buffer: SSAValue) -> _View:
        if buffer not in self._views:
            raise error_at(
                self._op, "this buffer is chosen at run time; index one buffer, or branch around each access"
            )
        return self._views[buffer]

    def _reinterpret(self, op: memref.ReinterpretCastOp) -> None:
        given = map(self._scalar, op.operands[1:])
        offsets, sizes, strides = (
            [next(given) if number == DYNAMIC_INDEX else number for number in numbers.get_values()]
            for numbers in (op.static_offsets, op.static_sizes, op.static_strides)
        )
        self._views[op.result] = _View(self._view(op.source).array, offsets[0], sizes, strides)

    def _metadata(self, op: memref.ExtractStridedMetaDataOp) -> Sequence[Elements]:
        view = self._view(op.source)
        self._views[op.base_buffer] = _View(view.array, 0, (), ())
        return [(), *([self._let(self._number(number))] for number in (view.offset, *view.sizes, *view.strides))]

    def _dim(self, op: memref.DimOp) -> Sequence[Elements]:
        size, *others = map(self._number, self._view(op.source).sizes)
        for axis, other in enumerate(others, 1):
            size = f"select({size}, {other}, {self._scalar(op.index)} == {axis})"
        return [[self._let(size)]]

    def _cells(self, buffer: SSAValue, subscripts: Sequence[SSAValue], length: int) -> list[str]:
        view = self._view(buffer)
        steps = (
            _times(self._scalar(subscript), step) for subscript, step in zip(subscripts, view.strides, strict=True)
        )
        first = " + ".join(str(term) for term in (view.offset, *steps) if term != 0) or "0"
        if length == 1:
            return [f"{view.array}[{first}]"]
        first = self._let(first)
        return [f"{view.array}[{first} + {_times(place, view.strides[-1])}]" for place in range(length)]

    def _load(self, op: Operation) -> Sequence[Elements]:
        return [[self._let(cell) for cell in self._cells(op.operands[0], op.operands[1:], self._length(op.results[0]))]]

    def _store(self, op: Operation) -> None:
        value, buffer, *subscripts = op.operands
        self._assign([self._cells(buffer, subscripts, self._length(value))], [value])

    _RULES: ClassVar[dict[str, Callable[[Any, Any], Sequence[Elements] | None]]] = {
        "arith.constant": _constant,
        **dict.fromkeys(("gpu.thread_id", "gpu.block_id", "gpu.block_dim", "gpu.grid_dim", "gpu.global_id"), _id),
        **dict.fromkeys(("vector.broadcast", "vector.from_elements"), _gathered),
        "vector.extract": _extract,
        "vector.insert": _insert,
        "scf.for": _for,
        "scf.while": _while,
        "scf.if": _if,
        "gpu.barrier": _barrier,
        **dict.fromkeys(("memref.alloc", "memref.alloca", "vyre.stage"), _allocate),
        "memref.dealloc": lambda self, op: None,
        "memref.reinterpret_cast": _reinterpret,
        "memref.extract_strided_metadata": _metadata,
        "memref.dim": _dim,
        **dict.fromkeys(("memref.load", "vector.load"), _load),
        **dict.fromkeys(("memref.store", "vector.store"), _store),
    }
