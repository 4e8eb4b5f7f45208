"""Tensor maps: the driver's rules for them, and the 128 opaque bytes that stand for one in the simulator."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from vyre_dialect.errors import LaunchError
from vyre_dialect.isa.arrangements import SWIZZLE_WIDTHS
from vyre_dialect.isa.targets import TMA_ALIGNMENT, TMA_MAX_BOX, TMA_MAX_RANK
from vyre_dialect.sim.memory import Memory
from vyre_dialect.sim.scalars import Array

TENSOR_MAP_BYTES = 128
TENSOR_MAP_ALIGNMENT = 64
_MAGIC = b"vyre.tma"
_ENCODING = struct.Struct("<8sQ4B5Q5Q5H18x")


@dataclass(frozen=True)
class Tiling:
    """A decoded tensor map. Axes are listed innermost first, and strides are in bytes."""

    address: int
    dims: tuple[int, ...]
    strides: tuple[int, ...]
    box: tuple[int, ...]
    swizzle: int

    @property
    def element_bytes(self) -> int:
        return self.strides[0]

    @property
    def box_bytes(self) -> int:
        return prod(self.box) * self.element_bytes


def encode_tensor_map(
    address: int, element_bytes: int, dims: Sequence[int], strides: Sequence[int], box: Sequence[int], swizzle: int = 0
) -> bytes:
    """As cuTensorMapEncodeTiled: `dims` and `box` innermost first, `strides` in bytes for the outer axes."""
    tiling = Tiling(address, tuple(dims), (element_bytes, *strides), tuple(box), swizzle)
    if refusal := _refusal(tiling):
        raise LaunchError(f"the driver would refuse this tensor map: {refusal}")
    padding = (0,) * (TMA_MAX_RANK - len(dims))
    axes = (*tiling.dims, *padding, *tiling.strides, *padding, *tiling.box, *padding)
    return _ENCODING.pack(_MAGIC, address, len(dims), swizzle, 0, 0, *axes)


def decode_tensor_map(data: bytes) -> Tiling | None:
    magic, address, rank, swizzle, _, _, *axes = _ENCODING.unpack(data)
    dims, strides, box = (tuple(axes[i * TMA_MAX_RANK :][:rank]) for i in range(3))
    tiling = Tiling(address, dims, strides, box, swizzle)
    return tiling if magic == _MAGIC and not _refusal(tiling) else None


def _refusal(tiling: Tiling) -> str | None:
    rank, outer = len(tiling.dims), tiling.strides[1:]
    if not 1 <= rank <= TMA_MAX_RANK or len(tiling.box) != rank or len(tiling.strides) != rank:
        return f"it needs 1 to {TMA_MAX_RANK} axes, each with a box extent; it has {rank}, and the box {tiling.box}"
    row, swizzle = tiling.box[0] * tiling.element_bytes, tiling.swizzle
    rules = (
        (tiling.element_bytes in (1, 2, 4, 8), f"elements take 1, 2, 4 or 8 bytes, not {tiling.element_bytes}"),
        (tiling.address % TMA_ALIGNMENT == 0, f"the base address must be a multiple of {TMA_ALIGNMENT} bytes"),
        (all(0 < dim <= 2**32 for dim in tiling.dims), f"each extent must be 1 to 2^32, not {tiling.dims}"),
        (
            all(stride % TMA_ALIGNMENT == 0 and 0 <= stride < 2**40 for stride in outer),
            f"each outer stride must be a multiple of {TMA_ALIGNMENT} bytes below 2^40, not {outer}",
        ),
        (all(0 < n <= TMA_MAX_BOX for n in tiling.box), f"box extents must be 1 to {TMA_MAX_BOX}, not {tiling.box}"),
        (row % TMA_ALIGNMENT == 0, f"a row of the box must be a multiple of {TMA_ALIGNMENT} bytes, not {row}"),
        (swizzle in (0, *SWIZZLE_WIDTHS), f"the swizzle must be 0 or one of {SWIZZLE_WIDTHS}, not {swizzle}"),
        (not swizzle or row <= swizzle, f"a row of the box, {row} bytes, is wider than the {swizzle}-byte swizzle"),
    )
    return next((message for holds, message in rules if not holds), None)


@dataclass(frozen=True)
class TensorMap:
    """A kernel argument that tiles `array`, of rank 1 to 5. `box` is innermost first, as the driver takes it."""

    array: Array
    box: tuple[int, ...]
    swizzle: int = 0

    def encode(self, memory: Memory, name: str) -> bytes:
        array = self.array
        if array.ndim and array.shape[-1] > 1 and array.strides[-1] != array.itemsize:
            raise LaunchError("the driver would refuse this tensor map: the innermost axis must be contiguous")
        dims, strides = array.shape[::-1], array.strides[::-1][1:]
        return encode_tensor_map(memory.map(array, name), array.itemsize, dims, strides, self.box, self.swizzle)
