"""Finds the values that a row's sweeps compute more than once, so that a row is read just once."""

from collections import Counter
from collections.abc import Collection, Hashable

from xdsl.dialects import memref
from xdsl.ir import SSAValue

from vyre_dialect.ir.statements import StatementOp
from vyre_dialect.passes.lower.outlining.fingerprint import Fingerprint
from vyre_dialect.passes.schedule.statements.reading import Statement, symbols_of, work_of
from vyre_dialect.passes.symbolic.indices import integer_bits


def first_spellings(statement: Statement, held: Collection[StatementOp]) -> dict[SSAValue, SSAValue]:
    """For each value in the `held` sweeps that an earlier one has computed, loaded or stored, that earlier value."""
    firsts: dict[SSAValue, SSAValue] = {}
    known: dict[Hashable, tuple[SSAValue, ...]] = {}
    stores = Counter[SSAValue]()  # into each buffer so far
    axes = symbols_of(axis for each in statement.axes.values() for axis in each)

    def named(value: SSAValue) -> Hashable:
        is_index = integer_bits(value) and any(value in op.indices for op in statement.axes)
        return statement.indices.of(value) if is_index else firsts.get(value, value)

    def cell(access: memref.LoadOp | memref.StoreOp) -> Hashable | None:
        address, root = statement.address(access), statement.root(access)
        is_loaded = any(statement.defines(symbol) for symbol in address.symbols - axes)
        return None if is_loaded else (root, stores[root], address)

    for sweep in work_of(statement.op):
        if not isinstance(sweep, StatementOp) or sweep not in held:
            stores.update(statement.written(sweep))
            continue
        extents = tuple(axis.extent for axis in statement.axes[sweep])
        late = statement.in_order(sweep)
        for op in work_of(sweep):
            if changed := statement.written(op):
                stores.update(changed)
                if isinstance(op, memref.StoreOp) and op.value.owner not in late and (key := cell(op)):
                    known[extents, key] = (firsts.get(op.value, op.value),)
                continue
            if not (key := cell(op) if isinstance(op, memref.LoadOp) else None):
                shape = Fingerprint(op, statement.indices)
                inputs = tuple(named(value) for value in shape.inputs if value.owner not in shape.derivations)
                key = shape.key, inputs, frozenset((root, stores[root]) for root in statement.read_by(op))
            if (extents, key) in known:
                firsts.update(zip(op.results, known[extents, key], strict=True))
            elif op not in late:
                known[extents, key] = op.results
    return firsts
