"""Every memref view, to one `memref.reinterpret_cast` of its root; and copies, to loops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import AffineMapAttr, MemRefType, ModuleOp, NoneAttr, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.normalize.effects import root_of
from vyre_dialect.passes.normalize.maps import evaluate, plain_axes
from vyre_dialect.passes.normalize.nests import for_each
from vyre_dialect.passes.normalize.rewriting import Rule, drop, functions_of, rewrite, update_signature
from vyre_dialect.passes.normalize.windows import (
    Regrouping,
    Slice,
    contiguous,
    load,
    memref_of,
    permuted,
    refined,
    same_place,
    store,
)
from vyre_dialect.passes.symbolic.builder import Builder
from vyre_dialect.passes.symbolic.indices import View
from vyre_dialect.passes.symbolic.poly import ZERO, Poly, Symbol
from vyre_dialect.upstream.memref import ReshapeOp, TransposeOp
from vyre_dialect.upstream.shapes import shape_of


def normalize(module: ModuleOp) -> None:
    for function in functions_of(module):
        if isinstance(function, func.FuncOp):
            _use_strided_layouts(function)
    rewrite(module, RULES)


def _use_strided_layouts(function: func.FuncOp) -> None:
    for argument in function.body.block.args:
        if isinstance(argument.type, MemRefType) and isinstance(layout := memref_type(argument).layout, AffineMapAttr):
            type = memref_type(argument)
            strided = MemRefType(type.element_type, type.shape, _strided(function, type, layout), type.memory_space)
            Rewriter.replace_value_with_new_type(argument, strided)
    update_signature(function)


def _strided(function: Operation, type: MemRefType, layout: AffineMapAttr) -> StridedLayoutAttr | NoneAttr:
    map = layout.data
    if plain_axes(map) == list(range(map.num_dims)):
        return NoneAttr()
    unknowns = [Symbol(None, 0, 2**62) for _ in range(map.num_dims + map.num_symbols)]
    addresses = evaluate(function, map, [Poly.of(unknown) for unknown in unknowns])
    strides = [stride for unknown in unknowns[: map.num_dims] if (stride := addresses[0].stride(unknown)) is not None]
    if len(addresses) != 1 or len(strides) != map.num_dims:
        raise error_at(function, f"the layout of {type} has no strides; write it as strided<[...]>")
    offset = addresses[0].substitute(dict.fromkeys(unknowns[: map.num_dims], 0))
    return StridedLayoutAttr([stride.constant for stride in strides], offset.constant)


def _awaits_buffer(op: Operation) -> bool:
    """Whether the op's root is a tensor's buffer, which is known only once tensors are placed."""
    roots = (root_of(operand).owner for operand in op.operands)
    return any(isinstance(root, Operation) and root.name == "bufferization.to_buffer" for root in roots)


def _view(find: Callable[[Builder, Any, View], View]) -> Rule:
    def rule(builder: Builder, op: Operation) -> Sequence[SSAValue] | None:
        source, result = op.operands[0], op.results[0]
        if _awaits_buffer(op) or not (isinstance(source.type, MemRefType) and isinstance(result.type, MemRefType)):
            return None
        view = find(builder, op, builder.indices.view(source))
        view = replace(view, sizes=refined(view.sizes, result.type))
        is_passed_on = any(use.operation.name in ("gpu.launch_func", "func.return", "scf.yield") for use in result.uses)
        return [memref_of(builder, view, memref_type(result) if is_passed_on else None)]

    return rule


def _cast(_builder: Builder, op: Operation, source: View) -> View:
    """Takes over the strides that the result's type promises."""
    type = memref_type(op.results[0])
    if isinstance(layout := type.layout, StridedLayoutAttr):
        offset, *strides = (
            known if promised is None else Poly.of(promised)
            for known, promised in zip(
                (source.offset, *source.strides), (layout.get_offset(), *layout.get_strides()), strict=True
            )
        )
        return View(source.root, offset, source.sizes, tuple(strides))
    return contiguous(source.root, refined(source.sizes, type)) if isinstance(layout, NoneAttr) else source


def _regroup(builder: Builder, op: Operation, source: View) -> View:
    view = Regrouping.of(builder.indices, op, source.sizes).view(source, is_promised=True)
    assert view is not None
    return view


def _transpose(_builder: Builder, op: TransposeOp, source: View) -> View:
    order = [axis for axis in plain_axes(op.permutation.data) if axis is not None]
    if sorted(order) != list(range(len(source.sizes))):
        raise error_at(op, "memref.transpose: expected a permutation of the axes")
    return permuted(source, order)


def _reshape(builder: Builder, op: ReshapeOp, source: View) -> View:
    def size(axis: int) -> Poly:
        return builder.indices.of(load(builder, builder.indices.view(op.shape), [Poly.of(axis)]))

    sizes = [size(axis) if n < 0 else Poly.of(n) for axis, n in enumerate(shape_of(op.result.type))]
    return contiguous(source.root, sizes, source.offset)


def _subview(builder: Builder, op: memref.SubviewOp, source: View) -> View:
    return Slice.of(builder.indices, op, op.result.type).view(source)


_RECAST = _view(lambda builder, op, _: builder.indices.view(op.result))


def _reinterpret_cast(builder: Builder, op: memref.ReinterpretCastOp) -> Sequence[SSAValue] | None:
    return None if root_of(op.source) is op.source else _RECAST(builder, op)


def _metadata(builder: Builder, op: memref.ExtractStridedMetaDataOp) -> Sequence[SSAValue] | None:
    if _awaits_buffer(op):
        return None
    view = builder.indices.view(op.source)
    base = memref_of(builder, View(view.root, ZERO, (), ()), memref_type(op.base_buffer))
    return [base, *builder.subscripts([view.offset, *view.sizes, *view.strides])]


def _dim(builder: Builder, op: memref.DimOp) -> Sequence[SSAValue] | None:
    if _awaits_buffer(op) or not isinstance(op.source.type, MemRefType):
        return None
    axis, sizes = builder.indices.of(op.index).constant, builder.indices.view(op.source).sizes
    if axis is None or not 0 <= axis < len(sizes):
        raise error_at(op, f"memref.dim needs a constant axis below {len(sizes)}")
    return [builder.index(sizes[axis])]


def _dealloc(builder: Builder, op: memref.DeallocOp) -> Sequence[SSAValue] | None:
    root = root_of(op.memref)
    return None if root is op.memref or _awaits_buffer(op) else builder.emit(memref.DeallocOp.get(root))


def _copy(builder: Builder, op: memref.CopyOp) -> Sequence[SSAValue] | None:
    if _awaits_buffer(op) or not all(isinstance(type, MemRefType) for type in op.operand_types):
        return None
    source, target = builder.indices.view(op.source), builder.indices.view(op.destination)
    if not same_place(source, target):
        shape = refined(target.sizes, op.source.type)
        parallel = () if source.root is target.root else range(len(shape))
        for_each(builder, shape, lambda at: store(builder, load(builder, source, at), target, at), parallel)
    return ()


def _rank(builder: Builder, op: memref.RankOp) -> Sequence[SSAValue]:
    return [builder.constant(len(shape_of(op.source.type)))]


RULES: dict[str, Rule] = {
    "memref.subview": _view(_subview),
    "memref.cast": _view(_cast),
    "memref.memory_space_cast": _view(lambda _builder, _op, source: source),
    "memref.assume_alignment": _view(lambda _builder, _op, source: source),
    "memref.collapse_shape": _view(_regroup),
    "memref.expand_shape": _view(_regroup),
    "memref.transpose": _view(_transpose),
    "memref.reshape": _view(_reshape),
    "memref.reinterpret_cast": _reinterpret_cast,
    "memref.extract_strided_metadata": _metadata,
    "memref.dim": _dim,
    "memref.rank": _rank,
    "memref.dealloc": _dealloc,
    "memref.copy": _copy,
    "memref.prefetch": drop,
}
