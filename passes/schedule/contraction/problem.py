"""A `vyre.contract` read as a batch of m by n by k products."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import copysign, gcd, prod

from xdsl.dialects import arith, memref, scf
from xdsl.dialects.builtin import Float4E2M1FNType, Float8E4M3FNType, FloatAttr, IntegerAttr, f16, f32, f64
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from vyre_dialect.ir.abi import MAX_EXTENT, memref_type, storage_bits
from vyre_dialect.ir.contract import ContractOp, yielded
from vyre_dialect.passes.schedule.contraction.body import TILE_AXES, Access, Axis, Body, Dimension, has_effects, writes
from vyre_dialect.passes.symbolic.indices import Indices
from vyre_dialect.passes.symbolic.poly import ONE, Poly, Symbol, maximum, minimum

_EXACT_IN_F16 = {Float4E2M1FNType(), Float8E4M3FNType()}  # a value times its block scale


@dataclass(frozen=True)
class Operand:
    """A value that a region computes for each cell of `axis` and k."""

    body: Body
    axis: Axis  # M or N
    value: SSAValue
    unsigned: bool = False
    k_unit: int = 1  # a block scale has one value for so many steps of k
    is_rounded: bool = False  # to tf32 already

    @property
    def type(self) -> Attribute:
        return self.value.type

    @cached_property
    def ops(self) -> list[Operation]:
        """The ops that may bear on the value: its slice, or all of them if one has writes of its own."""
        ops = list(self.body.block.ops)
        return ops if any(map(writes, ops)) else self.body.slice([self.value])

    @cached_property
    def load(self) -> memref.LoadOp | None:
        """The load that gives the value, if it is used as it lies in memory, or else is zero by `mask`."""
        op = self.value.owner
        if isinstance(op, scf.IfOp) and len(op.results) == 1 and _is_zero(yielded(op.false_region)):
            op = yielded(op.true_region).owner
        effects = [inner for top in self.ops for inner in top.walk() if has_effects(inner)]
        return op if isinstance(op, memref.LoadOp) and set(effects) == {op, self.value.owner} else None

    @property
    def mask(self) -> SSAValue | None:
        """Where `load` runs, as in a padded convolution."""
        return op.cond if self.load and isinstance(op := self.value.owner, scf.IfOp) else None

    @property
    def plain_load(self) -> memref.LoadOp | None:
        return self.load if self.mask is None else None

    @cached_property
    def main_access(self) -> Access | None:
        """The load that moves the most data: the one that follows the most axes."""
        loads = [inner for op in self.ops for inner in op.walk() if isinstance(inner, memref.LoadOp)]
        return max(loads, key=lambda load: _axes_followed(self.body, load), default=None)

    @cached_property
    def is_k_major(self) -> bool:
        return self._cells_per_element(Axis.K) is not None or self._cells_per_element(self.axis) is None

    @property
    def contiguous_axis(self) -> Axis:
        return Axis.K if self.is_k_major else self.axis

    @cached_property
    def width(self) -> int:
        """How many values one aligned instruction can load."""
        access, unit = self.main_access, self.k_unit if self.is_k_major else 1
        width = self.body.width(access, self.contiguous_axis, unit) if access else 1
        while self.mask and width > 1 and not self.body.is_constant(self.mask, self.contiguous_axis, width * unit):
            width //= 2
        return width

    def _cells_per_element(self, axis: Axis) -> int | None:
        """How many cells along `axis` share an element in memory, as nibbles do a byte; None if they lie apart."""
        if (access := self.main_access) is None:
            return None
        return next((cells for cells in (1, 2, 4, 8) if self.body.step(access, axis, cells) == 1), None)

    @property
    def cells_per_element(self) -> int:
        return self._cells_per_element(self.contiguous_axis) or 1

    @cached_property
    def cell_bytes(self) -> float:
        """What a cell takes in global memory; 0 if it is computed from nothing."""
        bits = storage_bits(memref_type(self.main_access.memref).element_type) if self.main_access else 0
        return bits / 8 / self.cells_per_element

    @cached_property
    def cells_per_load(self) -> int:
        access, unit = self.main_access, self.cells_per_element
        return self.body.width(access, self.contiguous_axis, unit) * unit if access and unit > 1 else self.width

    @cached_property
    def batch_runs(self) -> list[tuple[Dimension, Poly, Poly]]:
        """Each batch axis, with the length and the number of the runs along it in which the operand is the same."""
        runs: list[tuple[Dimension, Poly, Poly]] = []
        for dimension in self.body.groups[Axis.BATCH]:
            extent = dimension.extent.substitute(self.body.assumed)
            length = ONE if any(map(writes, self.ops)) else self.body.repeats(self.value, dimension)
            runs.append((dimension, length, ONE if length == extent else extent // length))
        return runs

    @property
    def distinct_batches(self) -> Poly:
        return prod((count for _, _, count in self.batch_runs), start=ONE)

    def factors(self) -> "tuple[Operand, Operand] | None":
        """The two narrow floats that the value is the widened product of, if it is."""
        op = self.value.owner
        is_narrowed = isinstance(op, arith.TruncFOp) and self.type == f16
        op = op.input.owner if isinstance(op, arith.TruncFOp) and is_narrowed else op
        if not isinstance(op, arith.MulfOp) or op.result.type not in (f32, f64):  # a narrower product would round
            return None
        first, second = (replace(self, value=_narrowest(value)) for value in op.operands)
        return None if is_narrowed and {first.type, second.type} != _EXACT_IN_F16 else (first, second)


@dataclass(frozen=True)
class Result:
    """What happens to each sum."""

    body: Body

    @property
    def sum(self) -> SSAValue:
        return self.body.block.args[-1]

    @cached_property
    def phases(self) -> tuple[list[Operation], list[Operation]]:
        """The ops before the first write, whose loads may be issued early, and the others."""
        ops = list(self.body.block.ops)
        first = next((place for place, op in enumerate(ops) if writes(op)), len(ops))
        return ops[:first], ops[first:]

    @cached_property
    def main_access(self) -> Access | None:
        stores = [access for access in self.body.accesses if isinstance(access, memref.StoreOp)]
        return max(stores, key=lambda store: _axes_followed(self.body, store), default=None)

    @property
    def only_store(self) -> memref.StoreOp | None:
        """The store that ends the region, if it writes nothing else."""
        late = [op for op in self.phases[1] if has_effects(op)]
        return late[0] if len(late) == 1 and isinstance(late[0], memref.StoreOp) else None

    @cached_property
    def width(self) -> int:
        """How many cells along n one aligned instruction stores, all on the same side of the edge."""
        from_memory = self.body.width(self.main_access, Axis.N) if self.main_access else 1
        return gcd(from_memory, self.body.extent(Axis.N).divisor)


@dataclass(frozen=True)
class Problem:
    """n is the axis along which the result is contiguous, so `a` may be the contraction's `rhs`."""

    op: ContractOp
    a: Operand
    b: Operand
    result: Result

    @staticmethod
    def read(op: ContractOp, indices: Indices) -> "Problem":
        groups = {Axis.BATCH: op.batch, Axis.M: op.m, Axis.N: op.n, Axis.K: op.k}
        extents = {
            axis: [minimum(maximum(indices.of(v), 0), MAX_EXTENT) for v in group] for axis, group in groups.items()
        }
        a = Operand(
            _body(op.lhs.block, (Axis.M, Axis.K), extents, indices), Axis.M, yielded(op.lhs), bool(op.lhs_unsigned)
        )
        b = Operand(
            _body(op.rhs.block, (Axis.N, Axis.K), extents, indices), Axis.N, yielded(op.rhs), bool(op.rhs_unsigned)
        )
        problem = Problem(op, a, b, Result(_body(op.result.block, (Axis.M, Axis.N), extents, indices)))
        return problem._sorted()._oriented() if problem.multiplies else problem

    @property
    def bodies(self) -> tuple[Body, Body, Body]:
        return self.a.body, self.b.body, self.result.body

    def extent(self, axis: Axis) -> Poly:
        return (self.b if axis is Axis.N else self.a).body.extent(axis)

    @property
    def is_empty(self) -> bool:
        return any(self.extent(axis) == 0 for axis in (Axis.BATCH, Axis.M, Axis.N))

    @property
    def multiplies(self) -> bool:
        return not self.is_empty and self.extent(Axis.K) != 0

    @property
    def is_static(self) -> bool:
        return all(self.extent(axis).constant is not None for axis in (Axis.BATCH, Axis.M, Axis.N, Axis.K))

    def shown(self, unknown: Callable[[Axis], str]) -> str:
        """Its sizes, as in `128x768x64`, after the batch's if there is one."""
        sizes = {axis: self.extent(axis).constant for axis in (Axis.BATCH, *TILE_AXES)}
        axes = TILE_AXES if sizes[Axis.BATCH] == 1 else sizes
        return "x".join(unknown(axis) if sizes[axis] is None else str(sizes[axis]) for axis in axes)

    def assuming(self, assumed: Mapping[Symbol, Poly]) -> "Problem":
        return self._with([replace(body, assumed=assumed) for body in self.bodies])

    def _with(self, bodies: Sequence[Body]) -> "Problem":
        return Problem(self.op, replace(self.a, body=bodies[0]), replace(self.b, body=bodies[1]), Result(bodies[2]))

    def _sorted(self) -> "Problem":
        """Each group's axes by falling stride, so that neighbouring cells are neighbours in memory."""
        bodies = list(self.bodies)
        for axis, users in (
            (Axis.M, (self.a, self.result)),
            (Axis.N, (self.b, self.result)),
            (Axis.K, (self.a, self.b)),
        ):
            if len(users[0].body.groups[axis]) < 2:
                continue
            choices = [strides for user in users if (strides := _strides(user.body, user.main_access, axis))]
            strides = min(choices, key=lambda strides: 1 not in strides, default=None)
            if strides is not None:
                order = sorted(range(len(strides)), key=strides.__getitem__, reverse=True)
                bodies = [
                    replace(body, groups={**body.groups, axis: [body.groups[axis][i] for i in order]})
                    if axis in body.groups
                    else body
                    for body in bodies
                ]
        return self._with(bodies)

    def _oriented(self) -> "Problem":
        body, store = self.result.body, self.result.main_access
        if store is None or body.step(store, Axis.N) == 1 or body.step(store, Axis.M) != 1:
            return self
        other = {Axis.M: Axis.N, Axis.N: Axis.M}
        swapped = self._with(
            [
                replace(body, groups={other.get(axis, axis): group for axis, group in body.groups.items()})
                for body in self.bodies
            ]
        )
        return Problem(self.op, replace(swapped.b, axis=Axis.M), replace(swapped.a, axis=Axis.N), swapped.result)


def _body(block: Block, axes: tuple[Axis, Axis], extents: Mapping[Axis, Sequence[Poly]], indices: Indices) -> Body:
    arguments = iter(block.args)
    groups = {
        axis: [
            Dimension(indices.bound(next(arguments), 0, max(0, extent.high - 1)), extent) for extent in extents[axis]
        ]
        for axis in (Axis.BATCH, *axes)
    }
    # An axis of one cell would only hide that the others merge.
    return Body(block, {axis: [d for d in group if d.extent != 1] for axis, group in groups.items()}, indices)


def _strides(body: Body, access: Access | None, axis: Axis) -> list[int] | None:
    """How far each axis of a group may step, with those that do not step at all counted as the longest."""
    if access is None:
        return None
    address = body.address(access, {})
    symbols = [dimension.index.atom for dimension in body.groups[axis]]
    strides = [address.stride(symbol) if isinstance(symbol, Symbol) else Poly.of(0) for symbol in symbols]
    known = [max(-stride.low, stride.high) or 1 << 256 for stride in strides if stride is not None]
    return known if len(known) == len(strides) else None


def _axes_followed(body: Body, access: Access) -> int:
    symbols = body.address(access, {}).symbols
    return sum(any(dimension.index.atom in symbols for dimension in group) for group in body.groups.values())


def _narrowest(value: SSAValue) -> SSAValue:
    while isinstance(op := value.owner, arith.ExtFOp):
        value = op.input
    return value


def _is_zero(value: SSAValue) -> bool:
    """Whether all its bits are clear, which those of -0.0 are not."""
    op = value.owner
    number = op.value.value.data if isinstance(op, arith.ConstantOp) and isa(op.value, FloatAttr | IntegerAttr) else 1
    return number == 0 and copysign(1, number) > 0
