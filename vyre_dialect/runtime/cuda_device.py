"""A stream of an NVIDIA card as a device."""

import ctypes
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from vyre_dialect.errors import LaunchError
from vyre_dialect.isa.targets import MAX_BLOCK_THREADS, MAX_GRID, TENSOR_MAP_BYTES
from vyre_dialect.runtime.device import Buffer, Device, Launch, TensorMap
from vyre_dialect.runtime.gpu import Gpu, call
from vyre_dialect.runtime.scalars import Bytes

# TMA only moves elements, so their size is all that it needs to know.
_TMA_TYPES = {1: "UINT8", 2: "UINT16", 4: "UINT32", 8: "UINT64"}


class Prepared(NamedTuple):
    """A launch in the form that cuLaunchKernel takes."""

    geometry: tuple[Any, ...]  # the function, grid, block and shared bytes
    parameters: int  # the address of an array of pointers, one to each parameter
    storage: object


def prepare(gpu: Gpu, ptx: str, launch: Launch, moved: Mapping[Buffer, int] | None = None) -> Prepared:
    """Each parameter goes by its own pointer: where an aligned one lies in a packed buffer depends on the card."""
    threads = launch.block[0] * launch.block[1] * launch.block[2]
    if any(size > most for size, most in zip(launch.grid, MAX_GRID, strict=True)) or threads > MAX_BLOCK_THREADS:
        raise LaunchError(
            f"{launch.entry} needs a grid of {launch.grid} with {threads} threads a block, and a GPU allows "
            f"{MAX_GRID} with {MAX_BLOCK_THREADS}; split the problem"
        )
    function = gpu.kernel(ptx, launch.entry, launch.shared_bytes)
    values = launch.values(partial(_encode, gpu.cuda), moved)
    pointers = (ctypes.c_char_p * len(values))(*values)
    return Prepared((function, *launch.grid, *launch.block, launch.shared_bytes), ctypes.addressof(pointers), pointers)


def _encode(cuda: Any, map: TensorMap, address: int) -> bytes:
    encoded = call(
        cuda.cuTensorMapEncodeTiled,
        getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{_TMA_TYPES[map.element_bytes]}"),
        len(map.dims),
        address,
        [cuda.cuuint64_t(size) for size in map.dims],
        [cuda.cuuint64_t(stride) for stride in map.strides or (0,)],  # the driver wants an array even for rank 1
        [cuda.cuuint32_t(size) for size in map.box],
        [cuda.cuuint32_t(1) for _ in map.box],
        cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        getattr(cuda.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{f'{map.swizzle}B' if map.swizzle else 'NONE'}"),
        cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,  # which fills with zeros
    )
    return ctypes.string_at(encoded.getPtr(), TENSOR_MAP_BYTES)


class CudaDevice(Device):
    """Nothing waits for the stream unless values must come back to the host, or the call `waits` at its end."""

    def __init__(self, gpu: Gpu, ptx: str, stream: int = 0, waits: bool = False) -> None:
        self.gpu = gpu
        self.ptx = ptx
        self.stream = stream
        self.waits = waits
        self._live: set[int] = set()
        self._exit = ExitStack()
        self._exit.enter_context(gpu.current())

    def upload(self, data: Bytes, start: int, name: str) -> int:
        self._refuse_capture(f"copy {name} from the host")
        address = self.allocate(start + len(data) + -(start + len(data)) % 4, name)
        if len(data):
            call(self.gpu.cuda.cuMemcpyHtoDAsync, address + start, data.ctypes.data, len(data), self.stream)
            call(self.gpu.cuda.cuStreamSynchronize, self.stream)  # pinned memory is read later, not at the call
        return address

    def allocate(self, size: int, name: str) -> int:
        address = self.gpu.allocate(size, self.stream)
        self._live.add(address)
        return address

    def read(self, address: int, start: int, size: int) -> Bytes:
        self._refuse_capture("read values back to the host")
        data = np.empty(size, np.uint8)
        call(self.gpu.cuda.cuMemcpyDtoHAsync, data.ctypes.data, address + start, size, self.stream)
        call(self.gpu.cuda.cuStreamSynchronize, self.stream)
        return data

    def free(self, address: int) -> None:
        self._live.remove(address)
        self.gpu.free(address, self.stream)

    def launch(self, launch: Launch) -> None:
        prepared = prepare(self.gpu, self.ptx, launch)
        call(self.gpu.cuda.cuLaunchKernel, *prepared.geometry, self.stream, prepared.parameters, 0)

    def constant(self, data: Bytes, symbol: str) -> int:
        """Uploaded once, on a stream of its own, since the caller's may be capturing."""
        gpu, cuda, key = self.gpu, self.gpu.cuda, (symbol, data.tobytes())
        if key not in gpu.constants:
            with gpu.outside_capture():
                address = int(call(cuda.cuMemAlloc, max(len(data), 1)))
                stream = call(cuda.cuStreamCreate, int(cuda.CUstream_flags.CU_STREAM_NON_BLOCKING))
                call(cuda.cuMemcpyHtoDAsync, address, data.ctypes.data, len(data), stream)
                call(cuda.cuStreamSynchronize, stream)
                call(cuda.cuStreamDestroy, stream)
            gpu.constants[key] = address
        return gpu.constants[key]

    def close(self) -> None:
        with self._exit:
            while self._live:
                self.gpu.free(self._live.pop(), self.stream)
            if self.waits and not self._is_capturing():
                call(self.gpu.cuda.cuStreamSynchronize, self.stream)

    def _is_capturing(self) -> bool:
        cuda = self.gpu.cuda
        return call(cuda.cuStreamIsCapturing, self.stream) != cuda.CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_NONE

    def _refuse_capture(self, action: str) -> None:
        if self._is_capturing():
            raise LaunchError(f"cannot {action} while a CUDA graph is being captured; keep every array on the GPU")
