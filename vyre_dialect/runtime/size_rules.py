"""Finds what `?` sizes must be for a function in normal form to stay within its arguments.

A rule is made only where an access is certain, so a call that breaks one would surely go out of bounds.
"""

from collections.abc import Iterator

from xdsl.dialects import arith, func, memref, scf
from xdsl.dialects.builtin import DYNAMIC_INDEX, IntegerAttr, ModuleOp
from xdsl.ir import Block, BlockArgument, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.backend.launch_target import host_symbols
from vyre_dialect.ir.abi import memref_type
from vyre_dialect.runtime.compiled import Extent, SizeRule


def find_size_rules(module: ModuleOp) -> dict[str, list[SizeRule]]:
    functions = [op for op in host_symbols(module) if isinstance(op, func.FuncOp) and len(op.body.blocks) == 1]
    return {
        op.sym_name.data: list({repr(rule): rule for rule in _rules(op.body.block, {}, [])}.values())
        for op in functions
    }


def _rules(block: Block, ends: dict[SSAValue, Extent], trips: list[Extent]) -> Iterator[SizeRule]:
    """`ends` has the upper bound of each loop index around `block`."""
    for op in block.ops:
        if isinstance(op, scf.ForOp):
            start, end = _constant(op.lb), extent_of(op.ub)
            if start is not None and end is not None and _constant(op.step) == 1:
                count = Extent(argument=end["argument"], axis=end["axis"], plus=end["plus"] - start)
                yield from _rules(op.body.block, ends | {op.body.block.args[0]: end}, [*trips, count])
        elif isinstance(op, memref.LoadOp | memref.StoreOp) and (position := _position(op.memref)) is not None:
            for axis, (index, size) in enumerate(zip(op.indices, memref_type(op.memref).get_shape(), strict=True)):
                end = ends.get(index)
                if end is None or (size != DYNAMIC_INDEX and end["argument"] is None):
                    continue
                if (end["argument"], end["axis"]) != (position, axis):
                    yield {"argument": position, "axis": axis, "extent": end, "trips": trips}


def _position(value: SSAValue) -> int | None:
    is_argument = isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), func.FuncOp)
    return value.index if is_argument and isinstance(value, BlockArgument) else None


def _constant(value: SSAValue) -> int | None:
    op = value.owner
    return op.value.value.data if isinstance(op, arith.ConstantOp) and isa(op.value, IntegerAttr) else None


def extent_of(value: SSAValue) -> Extent | None:
    op = value.owner
    if (number := _constant(value)) is not None:
        return {"argument": None, "axis": None, "plus": number}
    if (position := _position(value)) is not None:
        return {"argument": position, "axis": None, "plus": 0}
    if isinstance(op, arith.IndexCastOp) and _position(op.input) is not None:
        return extent_of(op.input)
    if isinstance(op, memref.DimOp) and (position := _position(op.source)) is not None:
        axis = _constant(op.index)
        if axis is not None and 0 <= axis < memref_type(op.source).get_num_dims():
            return {"argument": position, "axis": axis, "plus": 0}
    return None
