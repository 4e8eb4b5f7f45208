"""Rules for fragments and for the MMAs of one warp."""

from collections.abc import Iterator, Sequence

from xdsl.ir import Operation

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.base import type_as
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.ir.fragment_ops import FillOp, FragmentAccess, LoadOp, PackOp, StoreOp, UnpackOp
from vyre_dialect.ir.mma_ops import FmaOp, MmaScaledOp, MultiplyOp
from vyre_dialect.ir.sparse_ops import MmaSparseOp, SparseOp
from vyre_dialect.ir.types import WMMA_COL, FragmentType, tile_layout
from vyre_dialect.isa.elements import BYTE_CONTAINER_SHIFT, TF32
from vyre_dialect.isa.forms import Family, MmaForm
from vyre_dialect.isa.gate import lacks
from vyre_dialect.isa.layouts import Role
from vyre_dialect.isa.sparsity import sparse_form
from vyre_dialect.isa.targets import MAX_ACCESS_BYTES, TF32_ROUNDING
from vyre_dialect.passes.lower.emission.buffers import is_arranged
from vyre_dialect.passes.lower.emission.code import Emitter, Operand, Parts, braces
from vyre_dialect.passes.lower.emission.lowering import Lowering, Rule
from vyre_dialect.passes.lower.emission.packing import pack, unpack, widths
from vyre_dialect.passes.lower.rules.memory import load_scalar, load_vector, no_code, store_scalar, store_vector
from vyre_dialect.passes.symbolic.poly import Poly


def use_form(emit: Emitter, op: Operation, form: MmaForm) -> MmaForm:
    if not form.is_on(emit.target):
        raise error_at(op, lacks(form, emit.target))
    emit.needs(form.min_ptx)
    return form


def use_sparse_form(lowering: Lowering, op: SparseOp) -> tuple[str, list[Operand | str]]:
    """The opcode, then the metadata and the selector. A constant is made early, to precede a wgmma's fence."""
    (opcode, version), word = sparse_form(op.form), lowering.scalar(op.metadata)
    lowering.emit.needs(version)
    metadata = lowering.emit.at_entry("mov.b32", 32, word) if isinstance(word, int) else word
    return opcode, [metadata, str(op.selector.value.data)]


def _round_tf32(emit: Emitter, op: Operation, value: Operand) -> Operand:
    emit.require(TF32_ROUNDING, op)
    return emit.pure(TF32_ROUNDING.label, 32, emit.register(value, 32))


def _registers(emit: Emitter, op: Operation, type: FragmentType, elements: Sequence[Operand]) -> Parts:
    """Values as they lie in memory, in the form that the MMA reads."""
    if type.element == TF32:
        return tuple(_round_tf32(emit, op, element) for element in elements)
    if type.bits >= 32:
        return tuple(elements)
    words = pack(emit, elements, type.bits)
    if type.element.storage_bits == type.bits:
        return words
    low_bits, shift = 0x01010101 * ((1 << type.element.bits) - 1), BYTE_CONTAINER_SHIFT[type.element]
    return tuple(emit.pure("shl.b32", 32, emit.pure("and.b32", 32, word, low_bits), shift) for word in words)


def _fill(lowering: Lowering, op: FillOp) -> Sequence[Parts]:
    type_ = op.result.type
    one = _registers(lowering.emit, op, type_, lowering.parts(op.scalar) * max(1, 32 // type_.bits))
    return [one * type_.register_count]


def _pack(lowering: Lowering, op: PackOp) -> Sequence[Parts]:
    return [tuple(lowering.scalar(register) for register in op.registers)]


def _unpack(lowering: Lowering, op: UnpackOp) -> Sequence[Parts]:
    return [(part,) for part in lowering.parts(op.fragment)]


def _runs(lowering: Lowering, op: FragmentAccess) -> tuple[int, Iterator[list[Poly]]]:
    """How many of a lane's elements are neighbours in the buffer, and the subscripts at which each such run starts."""
    type_, (*outer, first_row, first_column) = op.fragment_type, lowering.polys(op.indices)
    layout = type_.layout.transposed() if op.transposed else type_.layout
    length = layout.contiguous if (type_.role is Role.B) == bool(op.transposed) else 1
    row, column = layout.cell(lowering.indices.thread % type_.lanes, Poly.of(0))
    cells = (layout.cell(0, element) for element in range(0, layout.elements, length))
    return length, ([*outer, first_row + row + down, first_column + column + right] for down, right in cells)


def _load(lowering: Lowering, op: LoadOp) -> Sequence[Parts]:
    emit, type_ = lowering.emit, op.fragment_type
    if type_.is_opaque:
        opcode, operands, syntax = _wmma_access(lowering, op, f"load.{'c' if type_.role is Role.ACC else type_.role}")
        return [tuple(emit.read(opcode, widths(type_), operands, f"{braces(type_.register_count)}, {syntax}, {{}}"))]
    (length, starts), bits = _runs(lowering, op), type_.element.storage_bits
    elements: list[Operand] = []
    for start in starts:
        if length == 1:
            elements.append(load_scalar(lowering, op.buffer, start))
        else:
            parts = load_vector(lowering, op.buffer, start, length)
            elements += unpack(emit, parts, bits)[:length] if bits < 32 else parts
    return [_registers(emit, op, type_, elements)]


def _store(lowering: Lowering, op: StoreOp) -> None:
    emit, type_ = lowering.emit, op.fragment_type
    if type_.is_opaque:
        opcode, (base, stride), syntax = _wmma_access(lowering, op, "store.d")
        syntax = f"{syntax}, {braces(type_.register_count)}, {{}}"
        emit.effect(opcode, base, *lowering.registers(op.fragment), stride, syntax=syntax)
        return
    (length, starts), parts = _runs(lowering, op), lowering.parts(op.fragment)
    elements = unpack(emit, parts, type_.bits) if type_.bits < 32 else parts
    for number, start in enumerate(starts):
        run = elements[number * length : (number + 1) * length]
        if length == 1:
            store_scalar(lowering, op.buffer, start, run[0])
        else:
            words = pack(emit, run, type_.bits) if type_.bits < 32 else run
            store_vector(lowering, op.buffer, start, length, words)


def _wmma_access(lowering: Lowering, op: FragmentAccess, verb: str) -> tuple[str, list[Operand], str]:
    """The opcode, the address and the stride, and the syntax of the address."""
    type_, buffer, buffers = op.fragment_type, memref_type(op.buffer), lowering.buffers
    form, space = use_form(lowering.emit, op, type_.forms[0]), buffers.place(op.buffer).space
    *_, stride, step = lowering.indices.view(op.buffer).strides
    if is_arranged(buffer):
        stride = Poly.of(tile_layout(buffer).pitch * 8 // type_.bits)
    if space == "local" or step != 1 or (stride.constant or 0) * type_.bits // 8 % MAX_ACCESS_BYTES:
        raise error_at(
            op,
            f"wmma needs contiguous rows in shared or global memory, a multiple of {MAX_ACCESS_BYTES} bytes apart; "
            "copy the matrix into a vyre.stage first",
        )
    address = buffers.address(op.buffer, lowering.polys(op.indices))
    opcode = f"wmma.{verb}.sync.aligned.{'col' if op.transposed else 'row'}.{form.shape}.{space}.{type_.element}"
    stride = lowering.emit.register(lowering.index_code.value(stride, 32), 32)
    return opcode, [address.base, stride], address.syntax


def _multiply(lowering: Lowering, op: MultiplyOp) -> Sequence[Parts]:
    emit = lowering.emit
    form = use_form(emit, op, op.form)
    a, b, c = (lowering.registers(value) for value in (op.a, op.b, op.c))
    b += lowering.registers(op.second_half) if isinstance(op, MmaSparseOp) else []
    results = [emit.fresh(register.bits) for register in c]
    inputs: list[Operand | str] = [*a, *b, *c]
    syntax, opcode = ", ".join(braces(len(group)) for group in (results, a, b, c)), form.instruction
    if form.family is Family.WMMA:
        a_order, b_order = ("col" if type_as(v, FragmentType).variant.data == WMMA_COL else "row" for v in (op.a, op.b))
        opcode = form.wmma_instruction(a_order, b_order)
    if isinstance(op, MmaScaledOp):
        for scales, selector in ((op.a_scales, op.a_selector), (op.b_scales, op.b_selector)):
            inputs += lowering.registers(scales)
            syntax += f", {{}}, {{{{0, {selector.value.data}}}}}"
    if isinstance(op, MmaSparseOp):
        opcode, metadata = use_sparse_form(lowering, op)
        inputs, syntax = [*inputs, *metadata], f"{syntax}, {{}}, {{}}"
    emit.compute(opcode, results, inputs, syntax)
    for result, addend in zip(results, c, strict=True):
        emit.prefer(result, addend)
    return [tuple(results)]


def _leftover_fma(lowering: Lowering, op: FmaOp) -> None:
    from vyre_dialect.passes.promote.idiom import broken_rule

    raise error_at(op, f"vyre.fma means nothing outside a group of four that vyre-promote-fma took: {broken_rule(op)}")


def _round(lowering: Lowering, op: Operation) -> Sequence[Parts]:
    return [(_round_tf32(lowering.emit, op, lowering.scalar(op.operands[0])),)]


def _permute_bytes(lowering: Lowering, op: Operation) -> Sequence[Parts]:
    return [(lowering.emit.pure("prmt.b32", 32, *map(lowering.scalar, op.operands)),)]


RULES: dict[str, Rule] = {
    **dict.fromkeys(("vyre.row_index", "vyre.col_index", "vyre.contiguous_elements"), no_code),
    "vyre.fill": _fill,
    "vyre.pack": _pack,
    "vyre.unpack": _unpack,
    "vyre.load": _load,
    "vyre.store": _store,
    "vyre.mma": _multiply,
    "vyre.mma_scaled": _multiply,
    "vyre.mma_sparse": _multiply,
    "vyre.fma": _leftover_fma,
    "vyre.round_tf32": _round,
    "vyre.permute_bytes": _permute_bytes,
}
