"""The tensor and bufferization dialects, and the tensors that a function returns."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr
from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from vyre_dialect.ir.abi import memref_type
from vyre_dialect.ir.diagnostics import error_at
from vyre_dialect.passes.normalize.array import Array, Home, splat, static_shape
from vyre_dialect.passes.normalize.effects import is_written
from vyre_dialect.passes.normalize.rewriting import copy_body, polys, terminator
from vyre_dialect.passes.normalize.root_subscripts import Position
from vyre_dialect.passes.normalize.storage import ArrayRule, Storage
from vyre_dialect.passes.normalize.windows import (
    Regrouping,
    Slice,
    contiguous,
    delinearize,
    linearize,
    memref_of,
    refined,
    reshaped,
    same_place,
    store,
    volume,
)
from vyre_dialect.passes.symbolic.builder import INDEX
from vyre_dialect.passes.symbolic.indices import Field, View
from vyre_dialect.passes.symbolic.poly import ZERO, Poly
from vyre_dialect.upstream.shapes import element_of, integer, is_memref, is_tensor, shape_of


def _shape(storage: Storage, op: Operation, dynamic: Sequence[SSAValue]) -> list[Poly]:
    """The result's shape, given a value for each `?`."""
    shape, values = shape_of(op.results[0].type), iter(dynamic)
    if shape.count(DYNAMIC_INDEX) != len(dynamic):
        raise error_at(op, f"{op.name} needs one size for each ? in {op.results[0].type}")
    return [storage.indices.of(next(values)) if size == DYNAMIC_INDEX else Poly.of(size) for size in shape]


def _position(storage: Storage, op: Operation, array: Array, indices: Sequence[SSAValue]) -> list[Poly]:
    if len(indices) != len(array.shape):
        raise error_at(op, f"{op.name} takes {len(array.shape)} subscripts here, not {len(indices)}")
    return [storage.indices.of(index) for index in indices]


def rearranged(
    storage: Storage,
    source: Array,
    shape: Sequence[Poly],
    locate: Callable[[Position], Position],
    of_view: Callable[[View], View | None],
) -> Array:
    """Some of an array's elements, each at most once: in the same memory, if `of_view` finds strides for that."""
    if source.empty is not None:
        return storage.undefined(storage.builder.anchor, shape, source.element)
    if source.home and (view := of_view(source.home.view)):
        return storage.stored(source.home.narrowed(view))
    return source.reindexed(shape, locate)


def _empty(storage: Storage, op: Operation) -> Sequence[Array]:
    return [storage.undefined(op, _shape(storage, op, op.operands), element_of(op.results[0].type))]


def _alloc_tensor(storage: Storage, op: Any) -> Sequence[Array]:
    if op.copy is not None:
        return [storage[op.copy]]
    return [storage.undefined(op, _shape(storage, op, op.dynamic_sizes), element_of(op.tensor.type))]


def _splat(storage: Storage, op: Operation) -> Sequence[Array]:
    return [splat(_shape(storage, op, op.operands[1:]), op.operands[0])]


def from_elements(storage: Storage, op: Operation) -> Sequence[Array]:
    return [storage.listed(static_shape(op.results[0]), element_of(op.results[0].type), op.operands)]


def _dim(storage: Storage, op: Operation) -> Sequence[SSAValue]:
    axis, shape = storage.indices.of(op.operands[1]).constant, storage[op.operands[0]].shape
    if axis is None or not 0 <= axis < len(shape):
        raise error_at(op, f"tensor.dim needs a constant axis below {len(shape)}")
    return [storage.builder.index(shape[axis])]


def _cast(storage: Storage, op: Operation) -> Sequence[Array]:
    source = storage[op.operands[0]]
    shape = refined(source.shape, op.results[0].type)
    if source.home and shape != source.shape:
        return [storage.stored(source.home.narrowed(replace(source.home.view, sizes=shape)))]
    return [replace(source, shape=shape)]


def _extract(storage: Storage, op: Operation) -> Sequence[SSAValue]:
    source = storage[op.operands[0]]
    return [source.read(_position(storage, op, source, op.operands[1:]))]


def _insert(storage: Storage, op: Operation) -> Sequence[Array]:
    scalar, dest, *indices = op.operands
    home = storage.claim(dest)
    store(storage.builder, scalar, home.view, _position(storage, op, storage[dest], indices))
    return [storage.stored(home)]


def _extract_slice(storage: Storage, op: Operation) -> Sequence[Array]:
    source, part = storage[op.operands[0]], Slice.of(storage.indices, op, op.results[0].type)
    if (
        source.empty is not None
        and source.empty.parent is not op.parent
        and any(offset.constant is None for offset in part.offsets)
    ):
        # A tile of a temporary. With the whole temporary outside the loops, this reads like untiled code.
        storage.forbid_parallel(op)
        with storage.building_before(source.empty):
            source = storage.stored(storage.allocate(source.shape, source.element))
    return [rearranged(storage, source, part.sizes, part.whole_position, part.view)]


def inserted_window(storage: Storage, op: Operation) -> View | None:
    home = storage[op.operands[1]].home
    return home and Slice.of(storage.indices, op, op.operands[0].type).view(home.view)


def _insert_slice(storage: Storage, op: Operation) -> Sequence[Array]:
    source, dest = storage[op.operands[0]], storage[op.operands[1]]
    if source.home and same_place(source.home.view, inserted_window(storage, op)):
        return [dest]
    part = Slice.of(storage.indices, op, op.operands[0].type)
    if part.sizes == dest.shape and all(step == 1 for step in part.steps):
        return [source]
    home = storage.claim(op.operands[1])
    storage.assign(part.view(home.view), source)
    return [storage.stored(home)]


def _regroup(storage: Storage, op: Operation) -> Sequence[Array]:
    source = storage[op.operands[0]]
    groups = Regrouping.of(storage.indices, op, source.shape)
    return [rearranged(storage, source, groups.sizes, lambda at: groups.source_position(at, source.shape), groups.view)]


def reshape(storage: Storage, source: Array, shape: Sequence[Poly]) -> Array:
    def locate(at: Position) -> Position:
        return delinearize(linearize(at, shape), source.shape)

    return rearranged(storage, source, shape, locate, lambda view: reshaped(view, shape))


def _reshape(storage: Storage, op: Operation) -> Sequence[Array]:
    source, sizes = (storage[operand] for operand in op.operands)
    static = enumerate(shape_of(op.results[0].type))
    shape = [
        storage.indices.of(sizes.read([Poly.of(axis)])) if n == DYNAMIC_INDEX else Poly.of(n) for axis, n in static
    ]
    return [reshape(storage, source, shape)]


def _concat(storage: Storage, op: Any) -> Sequence[Array]:
    parts, axis = [storage[operand] for operand in op.operands], integer(op, "dim")
    shape = list(parts[0].shape)
    shape[axis] = sum((part.shape[axis] for part in parts), ZERO)
    home, offsets = storage.allocate(refined(shape, op.result.type), parts[0].element), [ZERO] * len(shape)
    for part in parts:
        storage.assign(Slice.at(offsets, part.shape).view(home.view), part)
        offsets[axis] += part.shape[axis]
    return [storage.stored(home)]


def _computed(storage: Storage, op: Operation, shape: Sequence[Poly], read: Callable[[Position], SSAValue]) -> Array:
    """Stored at once, since the op's body may read what changes later."""
    type = op.results[0].type
    return storage.stored(storage.copied(Array(refined(shape, type), element_of(type), read)))


def _body_at(storage: Storage, op: Operation, at: Position) -> SSAValue:
    block = op.regions[0].block
    if block.arg_types != (INDEX,) * len(at) or terminator(block).operand_types != (element_of(op.results[0].type),):
        raise error_at(op, f"the body of {op.name} must take one index for each axis and yield one element")
    return copy_body(storage.builder, block, storage.builder.subscripts(at))[0]


def _generate(storage: Storage, op: Operation) -> Sequence[Array]:
    return [_computed(storage, op, _shape(storage, op, op.operands), lambda at: _body_at(storage, op, at))]


def _pad(storage: Storage, op: Any) -> Sequence[Array]:
    source, builder = storage[op.source], storage.builder
    low, high = polys(storage.indices, op.static_low, op.low), polys(storage.indices, op.static_high, op.high)
    if all(amount == 0 for amount in low + high):
        return _cast(storage, op)

    def read(at: Position) -> SSAValue:
        inner = [index - before for index, before in zip(at, low, strict=True)]
        tests = (
            test
            for index, size in zip(inner, source.shape, strict=True)
            for test in (builder.less(-1, index), builder.less(index, size))
        )
        return builder.branch(
            builder.all_of(*tests), lambda: [source.read(inner)], lambda: [_body_at(storage, op, at)]
        )[0]

    return [_computed(storage, op, [sum(sizes, ZERO) for sizes in zip(low, source.shape, high, strict=True)], read)]


def _to_tensor(storage: Storage, op: Operation) -> Sequence[Array]:
    return [storage[op.operands[0]]]


def _to_buffer(storage: Storage, op: Operation) -> Sequence[SSAValue]:
    """The tensor's own memory, if neither name for it will be used to change it; else a copy."""
    array, buffer = storage[op.operands[0]], op.results[0]
    view = array.home.view if array.home and array.home.lease < 0 else None
    if view is None or is_written(view.root) or is_written(buffer) or not _suits(view, memref_type(buffer)):
        view = storage.copied(array).view
    return [memref_of(storage.builder, view)]


def _suits(view: View, type: MemRefType) -> bool:
    """Whether `view` has the strides that `type` promises."""
    if not isinstance(type.layout, StridedLayoutAttr):
        return same_place(view, contiguous(view.root, view.sizes))
    promised = (type.layout.get_offset(), *type.layout.get_strides())
    return all(
        number is None or known == number for number, known in zip(promised, (view.offset, *view.strides), strict=True)
    )


def _materialize(storage: Storage, op: Operation) -> Sequence[Array]:
    source, dest = op.operands
    if op.results:
        return [storage[source]]
    storage.assign(storage.indices.view(dest), storage[source])
    return []


def _clone(storage: Storage, op: Operation) -> Sequence[SSAValue]:
    return [storage.copied(storage[op.operands[0]]).view.root]


def _return(storage: Storage, op: Operation) -> None:
    """Each tensor leaves as an allocation of its own."""
    arrays = {value: storage[value] for value in op.operands if storage.is_lowered(value.type)}
    taken = {storage.indices.view(value).root for value in op.operands if is_memref(value.type)}
    homes: list[Home | SSAValue] = []
    for value in op.operands:
        if value not in arrays:
            homes.append(value)
            continue
        if not is_tensor(value.type):
            raise error_at(op, f"a function cannot return {value.type}; return a tensor, or write to a memref")
        home = arrays[value].home
        if home is None or home.view.root in taken or not _fills_allocation(storage, home.view):
            home = storage.copied(arrays[value])
        taken.add(home.view.root)
        homes.append(home)
    op.operands = [_as_root(storage, each.view) if isinstance(each, Home) else each for each in homes]


def _fills_allocation(storage: Storage, view: View) -> bool:
    allocation, whole = view.root.owner, storage.indices.view(view.root)
    if not isinstance(allocation, memref.AllocOp) or allocation.parent_op() is not storage.function:
        return False
    if not same_place(view, contiguous(view.root, view.sizes)) or not same_place(
        whole, contiguous(view.root, whole.sizes)
    ):
        return False
    sources = [symbol.source for size in view.sizes for symbol in size.symbols]
    from_arguments = all(isinstance(s.root if isinstance(s, Field) else s, BlockArgument) for s in sources)
    return view.sizes == whole.sizes or (from_arguments and volume(view.sizes) == volume(whole.sizes))


def _as_root(storage: Storage, view: View) -> SSAValue:
    """Makes a reshaped allocation the allocation, and its first shape the view."""
    old, whole = view.root, storage.indices.view(view.root)
    if view.sizes == whole.sizes:
        return old
    assert isinstance(old, OpResult)
    with storage.building_before(old.op):
        root = storage.allocate(view.sizes, element_of(old.type)).view.root
        for use in list(old.uses):
            if isinstance(use.operation, memref.ReinterpretCastOp):
                use.operation.operands[0] = root
        old.replace_all_uses_with(memref_of(storage.builder, replace(whole, root=root)))
    return root


RULES: dict[str, ArrayRule] = {
    "tensor.empty": _empty,
    "tensor.splat": _splat,
    "tensor.from_elements": from_elements,
    "tensor.dim": _dim,
    "tensor.cast": _cast,
    "tensor.extract": _extract,
    "tensor.insert": _insert,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.collapse_shape": _regroup,
    "tensor.expand_shape": _regroup,
    "tensor.reshape": _reshape,
    "tensor.concat": _concat,
    "tensor.generate": _generate,
    "tensor.pad": _pad,
    "bufferization.alloc_tensor": _alloc_tensor,
    "bufferization.to_tensor": _to_tensor,
    "bufferization.to_buffer": _to_buffer,
    "bufferization.materialize_in_destination": _materialize,
    "bufferization.clone": _clone,
    "func.return": _return,
}
