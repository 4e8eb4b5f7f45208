"""The array libraries whose streams and allocators we use. Any other is read through DLPack alone."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from functools import cache
from math import prod
from typing import Any, cast

import numpy as np

from vyre_dialect.errors import LaunchError
from vyre_dialect.runtime import dlpack
from vyre_dialect.runtime.arguments import Memref
from vyre_dialect.runtime.arrays import Array, row_major
from vyre_dialect.runtime.host import View
from vyre_dialect.runtime.scalars import HostArray, Number, numpy_dtype


class Framework(ABC):
    """`identify` runs on every call, so it reads attributes: a DLPack export costs several times more."""

    def __init__(self, module: Any) -> None:
        self.module = module

    @abstractmethod
    def identify(self, array: Any) -> tuple[int, Hashable]:
        """The address, and a value that is equal for two arrays which differ in nothing else."""

    @abstractmethod
    def describe(self, array: Any) -> Array: ...

    @abstractmethod
    def current_stream(self, gpu: int) -> int: ...

    @abstractmethod
    def allocate(self, size: int, gpu: int) -> Any:
        """An array of bytes."""

    @abstractmethod
    def _cast(self, storage: Any, dtype: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any: ...

    def typed(self, storage: Any, view: View) -> Any:
        """A result that lies in `storage`. 4-bit values stay two to a byte, in one flat run."""
        if view.type.bits == 4:
            return storage[: view.type.bytes_for(prod(view.shape))]
        return self._cast(storage, view.type.dtypes[0], view.offset, view.shape, view.strides)


class _Torch(Framework):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # The public way builds a Stream object, which takes longer than the launch.
        self._raw_stream = getattr(module._C, "_cuda_getCurrentRawStream", None)

    def identify(self, array: Any) -> tuple[int, Hashable]:
        try:
            return array.data_ptr(), (array.dtype, array.shape, array.stride(), array.get_device())
        except RuntimeError:  # it has no storage, which `describe` reports
            return 0, None

    def describe(self, array: Any) -> Array:
        if array.device.type not in ("cpu", "cuda") or array.layout != self.module.strided or array.is_neg():
            raise LaunchError("pass a plain dense tensor on the CPU or on a CUDA device")
        dtype, gpu = str(array.dtype).removeprefix("torch."), array.device.index if array.is_cuda else None
        return Array(array.data_ptr(), dtype, array.element_size(), (*array.shape,), array.stride(), gpu, True, array)

    def current_stream(self, gpu: int) -> int:
        return self._raw_stream(gpu) if self._raw_stream else self.module.cuda.current_stream(gpu).cuda_stream

    def allocate(self, size: int, gpu: int) -> Any:
        return self.module.empty(size, dtype=self.module.uint8, device=self.module.device("cuda", gpu))

    def _cast(self, storage: Any, dtype: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        if not hasattr(self.module, dtype):
            raise LaunchError(f"PyTorch has no {dtype} to return; write the result to an argument of bytes")
        return storage.view(getattr(self.module, dtype)).as_strided(shape, strides, offset)


class _Cupy(Framework):
    def identify(self, array: Any) -> tuple[int, Hashable]:
        return array.data.ptr, (array.dtype, array.shape, array.strides, array.data.device_id)

    def describe(self, array: Any) -> Array:
        return dlpack.describe(array, dlpack.NO_SYNCHRONISATION)

    def current_stream(self, gpu: int) -> int:
        return self.module.cuda.get_current_stream(gpu).ptr

    def allocate(self, size: int, gpu: int) -> Any:
        with self.module.cuda.Device(gpu):
            return self.module.empty(size, np.uint8)

    def _cast(self, storage: Any, dtype: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> Any:
        item = numpy_dtype(dtype)
        steps = None if strides == row_major(shape) else [stride * item.itemsize for stride in strides]
        return self.module.ndarray(shape, item, storage.data + offset * item.itemsize, steps)


_FRAMEWORKS = (("torch", "Tensor", _Torch), ("cupy", "ndarray", _Cupy))


@cache
def framework_of(kind: type) -> Framework | None:
    """Nothing is imported: whoever holds such an array has loaded its library."""
    for name, array_class, adapter in _FRAMEWORKS:
        if (module := sys.modules.get(name)) and issubclass(kind, getattr(module, array_class)):
            return adapter(module)
    return None


def describe_array(value: object, stream: int) -> Array:
    """`stream` is the one that will use it."""
    if isinstance(value, np.ndarray):
        return Array.of_numpy(cast(HostArray, value))
    if framework := framework_of(type(value)):
        return framework.describe(value)
    if hasattr(value, "__dlpack__"):
        return dlpack.describe(value, stream)
    raise LaunchError(f"it is of type {type(value).__name__}; pass a numpy array, or any array with __dlpack__")


def gpu_of(bound: Sequence[Memref | Number]) -> int | None:
    """The card that holds the arrays which are not on the host."""
    memrefs = [each for each in bound if isinstance(each, Memref)]
    cards = {memref.array.gpu: f"%{memref.name}" for memref in memrefs if memref.array.gpu is not None}
    if len(cards) > 1:
        places = " and ".join(f"{name} is on GPU {card}" for card, name in cards.items())
        raise LaunchError(f"{places}; move them to one card")
    return next(iter(cards), None)


def stream_handle(stream: Any) -> int:
    """Of PyTorch's, CuPy's or NVIDIA's stream object, or of a handle."""
    if isinstance(stream, int):
        return stream
    if hasattr(stream, "__cuda_stream__"):
        return stream.__cuda_stream__()[1]
    for name in ("cuda_stream", "ptr"):
        if hasattr(stream, name):
            return getattr(stream, name)
    if type(stream).__name__ == "CUstream":
        return int(stream)
    raise LaunchError(f"a {type(stream).__name__} is no CUDA stream; pass a stream of PyTorch or CuPy, or its handle")
