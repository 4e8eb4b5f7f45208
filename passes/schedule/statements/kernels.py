"""Builds the kernels of a statement, and the tests by which the host picks among them where sizes are `?`."""

from collections.abc import Callable
from dataclasses import replace

from xdsl.dialects import gpu
from xdsl.ir import SSAValue

from vyre_dialect.ir.statements import MapOp
from vyre_dialect.isa.layouts import COLS
from vyre_dialect.passes.lower.outlining.names import describe
from vyre_dialect.passes.normalize.rewriting import erase
from vyre_dialect.passes.schedule.contraction.alignment import Alignment, is_innermost_stride
from vyre_dialect.passes.schedule.purposes import purpose_of
from vyre_dialect.passes.schedule.statements.arithmetic import spare_instructions
from vyre_dialect.passes.schedule.statements.reading import Statement
from vyre_dialect.passes.schedule.statements.reductions import in_words, without_nan_stops
from vyre_dialect.passes.schedule.statements.shapes import SHORT_LENGTH, Machine, Shape, longest_of, shape_of
from vyre_dialect.passes.schedule.statements.splitting import Split, split_statement
from vyre_dialect.passes.schedule.tiling.statements import tile_statement
from vyre_dialect.passes.symbolic.builder import INDEX, Builder
from vyre_dialect.passes.symbolic.indices import Field
from vyre_dialect.passes.symbolic.poly import Symbol

_LONGEST_LINE = 16


def build_kernels(op: MapOp, machine: Machine) -> list[gpu.LaunchOp]:
    """Inserts them before `op`, which stays as it is."""
    copy = op.clone()
    Builder(op).move([copy])
    in_words(copy)
    if machine.target.prints_ptx:  # WebGPU has no fma that is sure to round once
        spare_instructions(copy)
    builder = _Kernels(machine)
    builder.split_if_long(copy)
    return builder.launches


class _Kernels:
    def __init__(self, machine: Machine) -> None:
        self.machine, self.launches = machine, list[gpu.LaunchOp]()

    def split_if_long(self, op: MapOp) -> None:
        statement = Statement.read(op)
        aligned = replace(statement, assumed=self._alignment(statement).assumed)
        shape, b = shape_of(aligned, self.machine), Builder(op, statement.indices)
        split = Split.of(statement, shape, self.machine) if statement.sweeps else None
        if split is None or not _may_split(statement, shape):
            return self._tile(op)
        whole, parts = list[MapOp](), list[MapOp]()
        is_known = split.parts.low > 1 or longest_of(statement).constant is None
        b.branch(
            is_known or b.less(1, split.parts),
            lambda: parts.extend(split_statement(b, statement, shape, split)),
            lambda: (whole.append(copy := op.clone()), b.move([copy]))[1],
        )
        erase(op)
        for each in (*parts, *whole):
            # Totals of the parts are too few to be worth variants.
            self._tile(
                each, has_variants=each in whole or each in parts[: len(statement.sweeps)], is_part=each in parts
            )

    def _tile(self, op: MapOp, has_variants: bool = True, is_part: bool = False) -> None:
        without_nan_stops(op)
        statement = Statement.read(op)
        b = Builder(op, statement.indices)
        alignment = self._alignment(statement) if has_variants else Alignment({}, ())

        def sized(statement: Statement) -> Callable[[], None]:
            def build() -> None:
                shape = shape_of(statement, self.machine)
                is_open = shape.sweeping and shape.sweeping.along == COLS and shape.sweeping.held == 1
                length = longest_of(statement) if is_open else None
                if length is None or is_part or length.constant or any(map(statement.defines, length.symbols)):
                    return self._launch(b, statement, shape)
                b.branch(
                    b.less(length, SHORT_LENGTH + 1),
                    lambda: self._launch(b, statement, shape_of(statement, self.machine, is_short=True)),
                    lambda: self._launch(b, statement, shape),
                )

            return build

        is_aligned = b.all_of(*alignment.conditions(b))
        b.branch(is_aligned, sized(replace(statement, assumed=alignment.assumed)), sized(statement))
        erase(op)

    def _launch(self, b: Builder, statement: Statement, shape: Shape) -> None:
        self.launches.append(launch := tile_statement(b, statement, shape))
        describe(launch, purpose_of(launch, is_serial=False))

    def _alignment(self, statement: Statement) -> Alignment:
        """The least that gives the longest lines."""
        streams = (each for op in statement.sweeps or [statement.op] for each in statement.streams(op))
        polys = [*map(statement.address, streams), *map(statement.length, statement.axes)]
        found = {
            symbol for poly in polys for symbol in poly.symbols if not statement.defines(symbol) and _is_size(symbol)
        }
        symbols = sorted(found, key=lambda symbol: symbol.serial)
        if not symbols or not self.machine.target.prints_ptx:
            return Alignment({}, ())
        units = tuple(filter(is_innermost_stride, symbols))
        multiples = {symbol: _LONGEST_LINE for symbol in symbols if symbol not in units}

        def widths(multiples: dict[Symbol, int]) -> list[int]:
            aligned = replace(statement, assumed=Alignment(multiples, units).assumed)
            return shape_of(aligned, self.machine).widths(aligned)

        best = widths(multiples)
        for symbol in list(multiples):
            multiples[symbol] = next(n for n in (1, 2, 4, 8, 16) if widths({**multiples, symbol: n}) == best)
        return Alignment(multiples if units or max(multiples.values()) > 1 else {}, units)


def _is_size(symbol: Symbol) -> bool:
    source = symbol.source
    is_index = isinstance(source, Field) or (isinstance(source, SSAValue) and source.type == INDEX)
    return is_index and symbol.high - symbol.low >= _LONGEST_LINE


def _may_split(statement: Statement, shape: Shape) -> bool:
    """Where a row has `?` cells, it must be likely that there are few blocks."""
    assert shape.sweeping is not None
    if longest_of(statement).constant is not None:
        return len(statement.sweeps) == 1 or statement.length(statement.op).constant is not None
    is_few = statement.length(statement.op).constant is not None
    return (
        (is_few or shape.sweeping.along != COLS) if len(statement.sweeps) == 1 else statement.length(statement.op) == 1
    )
