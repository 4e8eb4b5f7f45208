"""Packs Python values into a kernel's parameter bytes."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from vyre_dialect.errors import LaunchError
from vyre_dialect.sim.numerics.scalars import Array
from vyre_dialect.sim.reading.syntax import Function, Variable
from vyre_dialect.sim.storage.memory import Memory
from vyre_dialect.sim.storage.tensor_map import TensorMap


def pack_arguments(function: Function, args: Sequence[object], memory: Memory) -> bytes:
    if len(args) != len(function.parameters):
        raise LaunchError(f"{function.name} takes {len(function.parameters)} arguments, but {len(args)} were given")
    packed = bytearray(function.parameter_bytes)
    for number, (parameter, value) in enumerate(zip(function.parameters, args, strict=True)):
        name = f"argument {number} ({parameter.name})"
        data = _encode(value, parameter, memory, name)
        if len(data) != parameter.size:
            raise LaunchError(f"{name} takes {parameter.size} bytes, but the {type(value).__name__} has {len(data)}")
        packed[parameter.offset : parameter.offset + len(data)] = data
    return bytes(packed)


def _encode(value: object, parameter: Variable, memory: Memory, name: str) -> bytes:
    scalar = parameter.scalar
    if isinstance(value, TensorMap):
        return value.encode(memory, name)
    if isinstance(value, np.ndarray):
        return memory.map(cast(Array, value), name).to_bytes(8, "little")
    if isinstance(value, bytes):
        return value
    if isinstance(value, np.generic):
        return value.tobytes()
    if isinstance(value, float | int) and scalar.is_float:
        return np.array(value, scalar.dtype).tobytes()
    if isinstance(value, float) and scalar.name in ("b32", "b64"):
        return np.array(value, f"f{scalar.size}").tobytes()
    if isinstance(value, int) and -(2 ** (scalar.bits - 1)) <= value < 2**scalar.bits:
        return (value % 2**scalar.bits).to_bytes(scalar.size, "little")
    raise LaunchError(f"{name} is a .{scalar.name} and cannot hold {value!r:.40}; pass a numpy array or scalar")
