"""Between the registers of a warp or warpgroup and the matrices that they hold."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from vyre_dialect.isa.elements import BYTE_CONTAINER_SHIFT, TF32, UE4M3, Element
from vyre_dialect.isa.forms import Family, MmaForm
from vyre_dialect.isa.layouts import Role
from vyre_dialect.sim.numerics.floats import TF32_FRACTION_BITS, limits
from vyre_dialect.sim.numerics.scalars import Array, Scalar, bits_type, dtype_of, unsigned


@cache
def _table(element: Element, bits: int) -> Array:
    codes = np.arange(1 << bits) >> (BYTE_CONTAINER_SHIFT.get(element, 0) if bits == 8 else 0)
    codes &= 0x7F if element == UE4M3 else (1 << element.bits) - 1
    dtype = dtype_of(element)
    return codes.astype(unsigned(dtype.itemsize)).view(dtype).astype(np.float64)


def decode_values(codes: Array, element: Element, bits: int) -> Array:
    """As float64, the values that a tensor core reads from fields of `bits` bits."""
    if bits <= 16:
        return _table(element, bits).take(codes)
    if element == TF32:
        ignored = limits(np.dtype(np.float32))[0] - TF32_FRACTION_BITS
        codes = codes >> ignored << ignored
    return codes.view(dtype_of(element)).astype(np.float64)


def fields_of(data: Array, bits: int) -> Array:
    """Bytes as fields of `bits` bits, in order."""
    return np.stack([data & 0xF, data >> 4], axis=-1) if bits == 4 else data.view(unsigned(bits // 8))


@dataclass(frozen=True)
class Fragment:
    element: Element
    bits: int
    shape: tuple[int, int]
    registers: int
    cells: Array  # for each lane and element in turn, its place in the row-major matrix
    holders: Array  # the inverse

    @property
    def scalar(self) -> Scalar:
        """The type of its registers."""
        return bits_type(max(4, self.bits // 8))

    def codes(self, rows: Array) -> Array:
        """From a row of bytes for each thread, to one matrix of bit patterns for each warp or warpgroup."""
        fields = fields_of(rows, self.bits)
        return fields.reshape(-1, len(self.cells)).take(self.holders, axis=1).reshape(-1, *self.shape)

    def values(self, rows: Array) -> Array:
        return decode_values(self.codes(rows), self.element, self.bits)

    def rows(self, matrices: Array) -> Array:
        """The inverse of `codes`, for elements of whole bytes."""
        fields = matrices.reshape(len(matrices), -1).take(self.cells, axis=1)
        return fields.view(np.uint8).reshape(-1, self.registers * self.scalar.size)


@cache
def fragment_of(form: MmaForm, role: Role) -> Fragment:
    (rows, cols), bits, registers = form.matrix(role), form.bits(role), form.registers(role)
    elements = registers * max(32, bits) // bits
    lane, element = np.indices((form.lanes, elements))
    if form.family is Family.WMMA:  # opaque, so any layout serves; a kernel that relies on a real one goes wrong here
        distinct = rows * cols // form.lanes
        cells = lane * distinct + element % distinct
    else:
        row, col = form.layout(role).cell(lane, element)
        cells = row * cols + col
    holders = np.unique(cells, return_index=True)[1]
    return Fragment(form.element(role), bits, (rows, cols), registers, cells.reshape(-1), holders)
