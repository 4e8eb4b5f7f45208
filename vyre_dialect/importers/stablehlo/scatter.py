"""stablehlo.scatter, as a tm_tensor.scatter of whole rows into a matrix."""

from collections.abc import Sequence
from math import prod
from typing import Any

from vyre_dialect.errors import CompileError
from vyre_dialect.importers.stablehlo.jaxlib import (
    compare,
    converted,
    create,
    hlo,
    integer,
    ir,
    is_unsigned,
    place_of,
    splat,
    tensor_type,
)
from vyre_dialect.importers.stablehlo.signs import signless
from vyre_dialect.upstream.dialects.tm_tensor import DROPS_OUTSIDE

_COMBINERS = {  # for floats, signed and unsigned integers, and booleans
    "stablehlo.add": ("addf", "addi", "addi", "ori"),
    "stablehlo.subtract": ("subf", "subi", "subi", "xori"),
    "stablehlo.multiply": ("mulf", "muli", "muli", "andi"),
    "stablehlo.maximum": ("maximumf", "maxsi", "maxui", "ori"),
    "stablehlo.minimum": ("minimumf", "minsi", "minui", "andi"),
    "stablehlo.or": ("ori",) * 4,
    "stablehlo.and": ("andi",) * 4,
}


class _Axes:
    """An axis of the operand that every update covers whole runs along the rows. The others pick a row."""

    def __init__(self, op: Any) -> None:
        self.numbers = numbers = hlo.ScatterDimensionNumbers(op.attributes["scatter_dimension_numbers"])
        self.shape, self.update_shape = op.operands[0].type.shape, op.operands[2].type.shape
        absent = [*numbers.inserted_window_dims, *numbers.input_batching_dims]
        spanned = [axis for axis in range(len(self.shape)) if axis not in absent]
        self.window = dict(zip(spanned, numbers.update_window_dims, strict=True))  # to axes of the updates
        self.indexed = list(numbers.scattered_dims_to_operand_dims)
        self.whole = [axis for axis in spanned if axis not in self.indexed and self.extent(axis) == self.shape[axis]]
        self.picking = [axis for axis in range(len(self.shape)) if axis not in self.whole]
        self.listing = [axis for axis in range(len(self.update_shape)) if axis not in numbers.update_window_dims]
        # The axes of the updates that run over rows.
        self.rows = [*self.listing, *(self.window[axis] for axis in self.picking if axis in self.window)]
        self.row_count = prod(self.shape[axis] for axis in self.picking)

    def extent(self, axis: int) -> int:
        return self.update_shape[self.window[axis]] if axis in self.window else 1


def rewrite(op: Any) -> list[Any]:
    if len(op.operands) != 3 or not all(operand.type.has_static_shape for operand in op.operands):
        problem = "stablehlo.scatter cannot be compiled with several operands or `?` sizes; scatter one array at a time"
        raise CompileError(problem, place_of(op.location))
    operand, indices, updates = op.operands
    axes = _Axes(op)
    if 0 in axes.shape or 0 in axes.update_shape:
        return [operand]
    matrix = _as_matrix(operand, axes.picking, axes.whole)
    rows = _as_matrix(updates, axes.rows, [axes.window[axis] for axis in axes.whole])
    targets = hlo.reshape(tensor_type([rows.type.shape[0], 1], integer(64)), _target_rows(axes, indices))
    attributes = {
        "dimension_map": ir.DenseI64ArrayAttr.get([0]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([2, 1]),
        "unique_indices": op.attributes.get("unique_indices", ir.BoolAttr.get(False)),
        DROPS_OUTSIDE: ir.UnitAttr.get(),
    }
    scatter = ir.Operation.create("tm_tensor.scatter", [matrix.type], [rows, targets, matrix], attributes, regions=1)
    _write_combiner(op, scatter.regions[0])
    order = [*axes.picking, *axes.whole]
    result = hlo.reshape(tensor_type([axes.shape[axis] for axis in order], operand.type.element_type), scatter.result)
    return [hlo.transpose(result, [order.index(axis) for axis in range(len(order))])]


def _as_matrix(tensor: Any, rows: Sequence[int], columns: Sequence[int]) -> Any:
    shape = [prod(tensor.type.shape[axis] for axis in axes) for axes in (rows, columns)]
    return hlo.reshape(tensor_type(shape, tensor.type.element_type), hlo.transpose(tensor, [*rows, *columns]))


def _target_rows(axes: _Axes, indices: Any) -> Any:
    """A window that does not fit goes, all of it, to the row after the last."""
    numbers, type_ = axes.numbers, tensor_type([axes.update_shape[axis] for axis in axes.rows], integer(64))
    batches = dict(zip(numbers.input_batching_dims, numbers.scatter_indices_batching_dims, strict=True))
    row, fits = splat(0, type_), splat(1, tensor_type(type_.shape, integer(1)))
    for axis in axes.picking:
        if axis in batches:
            place = hlo.iota(type_, batches[axis] - (batches[axis] > numbers.index_vector_dim))
        elif axis in axes.indexed:
            column = _column(converted(indices, integer(64)), numbers.index_vector_dim, axes.indexed.index(axis))
            place = hlo.broadcast_in_dim(type_, column, list(range(len(axes.listing))))
            last = splat(axes.shape[axis] - axes.extent(axis), type_)
            fits = hlo.and_(fits, hlo.and_(compare(place, "GE", splat(0, type_)), compare(place, "LE", last)))
        else:
            place = splat(0, type_)
        if axis in axes.window:
            place = hlo.add(place, hlo.iota(type_, axes.rows.index(axes.window[axis])))
        row = hlo.add(hlo.multiply(row, splat(axes.shape[axis], type_)), place)
    return hlo.select(fits, row, splat(axes.row_count, type_))


def _column(indices: Any, axis: int, number: int) -> Any:
    shape = indices.type.shape
    if axis == len(shape):
        return indices
    starts = [number if each == axis else 0 for each in range(len(shape))]
    ends = [number + 1 if each == axis else size for each, size in enumerate(shape)]
    column = hlo.slice(indices, starts, ends, [1] * len(shape))
    return hlo.reshape(tensor_type([*shape[:axis], *shape[axis + 1 :]], integer(64)), column)


def _write_combiner(op: Any, region: Any) -> None:
    source, element = op.regions[0].blocks[0], op.result.type.element_type
    body = region.blocks.append(signless(element), signless(element))
    scalars = dict(zip(source.arguments, reversed(list(body.arguments)), strict=True))  # ours has the update first
    kind = 0 if isinstance(element, ir.FloatType) else 3 if element.width == 1 else 2 if is_unsigned(element) else 1
    with ir.InsertionPoint(body):
        for each in source:
            name, operands = each.operation.name, [scalars.get(operand) for operand in each.operands]
            if name not in (*_COMBINERS, "stablehlo.return") or any(operand is None for operand in operands):
                problem = "stablehlo.scatter can only set, add, subtract, multiply or keep a minimum or maximum"
                raise CompileError(f"{problem}; gather, compute and then set", place_of(op.location))
            if name in _COMBINERS:
                scalars[each.result] = create(f"arith.{_COMBINERS[name][kind]}", operands, signless(element))
            else:
                ir.Operation.create("tm_tensor.yield", [], operands)
