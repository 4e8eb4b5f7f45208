"""What sizes known only at launch would have to be for a problem to get its widest accesses."""

from dataclasses import dataclass
from math import gcd

from vyre_dialect.ir.abi import memref_type, storage_bits
from vyre_dialect.isa.targets import MAX_ACCESS_BYTES
from vyre_dialect.passes.schedule.contraction.problem import Problem
from vyre_dialect.passes.symbolic.builder import Builder, Condition
from vyre_dialect.passes.symbolic.indices import Field
from vyre_dialect.passes.symbolic.poly import ONE, Poly, Symbol
from vyre_dialect.passes.tiles.kernel import LARGEST_ASSUMED, multiple_of


@dataclass(frozen=True)
class Alignment:
    multiples: dict[Symbol, int]
    units: tuple[Symbol, ...]  # innermost strides, which are 1

    @staticmethod
    def wanted_by(problem: Problem) -> "Alignment":
        """The least that gives all that alignment can."""
        ends = (problem.a, problem.b, *problem.twins, problem.result)
        users = [(user.body, access) for user in ends if (access := user.main_access)]
        polys = [body.address(access, {}) for body, access in users]
        polys += [body.extent(axis) for body, _ in users for axis in body.groups]
        found = {
            s for poly in polys for s in poly.symbols if not any(body.defines(s.source) for body in problem.bodies)
        }
        symbols = sorted(found, key=lambda symbol: symbol.serial)
        if not symbols or not users:
            return Alignment({}, ())
        units = tuple(filter(is_innermost_stride, symbols))
        most = max(8 * MAX_ACCESS_BYTES // storage_bits(memref_type(access.memref).element_type) for _, access in users)
        multiples = {symbol: most for symbol in symbols if symbol not in units and symbol.high - symbol.low >= most}
        best = Alignment(multiples, units)._widths(problem)
        for symbol in list(multiples):
            trials = (2**power for power in range(most.bit_length()))
            multiples[symbol] = next(
                n for n in trials if Alignment({**multiples, symbol: n}, units)._widths(problem) == best
            )
        wanted = Alignment(multiples if units or max(multiples.values(), default=1) > 1 else {}, units)
        # The remainder of a tiled loop has no cells at all where sizes are aligned.
        return wanted if wanted.applied(problem).multiplies else Alignment({}, ())

    @property
    def assumed(self) -> dict[Symbol, Poly]:
        return {symbol: multiple_of(symbol, n) for symbol, n in self.multiples.items()} | dict.fromkeys(self.units, ONE)

    def applied(self, problem: Problem) -> Problem:
        return problem.assuming(self.assumed)

    def conditions(self, b: Builder) -> list[Condition]:
        divisible = [b.equal(Poly.of(symbol) % multiple, 0) for symbol, multiple in self.multiples.items()]
        small = [b.less(Poly.of(symbol), LARGEST_ASSUMED) for symbol in self.multiples]
        return divisible + small + [b.equal(Poly.of(symbol), 1) for symbol in self.units]

    def _widths(self, problem: Problem) -> list[int]:
        """Of each access, and of the part of it that no edge runs through."""
        aligned = self.applied(problem)
        operands = aligned.a, aligned.b, *aligned.twins
        unbroken = [gcd(operand.width, operand.body.extent(operand.contiguous_axis).divisor) for operand in operands]
        return [*(operand.width for operand in operands), aligned.result.width, *unbroken]


def is_innermost_stride(symbol: Symbol) -> bool:
    field = symbol.source
    return (
        isinstance(field, Field) and field.kind == "stride" and field.axis == memref_type(field.root).get_num_dims() - 1
    )
