"""A stream and arrays on the card, straight from the driver, so that the self-test needs no array library."""

from collections.abc import Callable, Generator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from vyre_dialect.runtime.calls import dlpack
from vyre_dialect.runtime.calls.scalars import HostArray
from vyre_dialect.runtime.cuda.gpu import Gpu, call, current_gpu

_DLPACK_CUDA = 2


@dataclass(frozen=True)
class CardArray:
    values: HostArray  # what was uploaded; it gives the shape and the dtype
    address: int
    gpu: int

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CUDA, self.gpu

    def __dlpack__(self, **options: Any) -> object:
        """numpy's capsule, pointed at the card. Only one stream ever uses the array, so nothing has to wait."""
        capsule = self.values.__dlpack__()
        # The runtime only reads capsules, so it has no public way to write one.
        pointer = dlpack._capsule_pointer(capsule, b"dltensor")  # pyright: ignore[reportPrivateUsage]
        tensor = dlpack._Tensor.from_address(pointer)  # pyright: ignore[reportPrivateUsage]
        tensor.data, tensor.byte_offset = self.address, 0
        tensor.device_type, tensor.device_id = self.__dlpack_device__()
        return capsule


class CardStream:
    """It does not wait for the default stream, nor that for it."""

    def __init__(self, gpu: Gpu, cleanup: ExitStack) -> None:
        self.gpu, self.cuda, self._cleanup = gpu, gpu.cuda, cleanup
        stream = call(self.cuda.cuStreamCreate, int(self.cuda.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self.handle = self.own(int(stream), self.cuda.cuStreamDestroy)

    def own(self, resource: Any, release: Callable[[Any], object]) -> Any:
        self._cleanup.callback(release, resource)
        return resource

    def allocate(self, size: int) -> int:
        return self.own(int(call(self.cuda.cuMemAlloc, size)), self.cuda.cuMemFree)

    def upload(self, values: HostArray) -> CardArray:
        array = CardArray(values, self.allocate(values.nbytes), self.gpu.ordinal)
        call(self.cuda.cuMemcpyHtoDAsync, array.address, values.ctypes.data, values.nbytes, self.handle)
        call(self.cuda.cuStreamSynchronize, self.handle)
        return array

    def download(self, array: CardArray) -> HostArray:
        values = np.empty_like(array.values)
        call(self.cuda.cuMemcpyDtoHAsync, values.ctypes.data, array.address, values.nbytes, self.handle)
        call(self.cuda.cuStreamSynchronize, self.handle)
        return values


@contextmanager
def card_stream() -> Generator[CardStream]:
    gpu = current_gpu()
    with gpu.current(), ExitStack() as cleanup:
        yield CardStream(gpu, cleanup)
