"""A CUDA driver whose card is the simulator, and just enough of PyTorch and CuPy to hold arrays on it.

Types and enums are the real bindings', and every call must fit the real function's signature.
"""

import ctypes
import functools
import inspect
from collections import Counter
from math import prod
from types import SimpleNamespace

import numpy as np
from cuda.bindings import driver as real

from vyre_dialect import capabilities, sim
from vyre_dialect.runtime import dlpack
from vyre_dialect.runtime.arrays import row_major
from vyre_dialect.runtime.scalars import numpy_dtype

_DEFAULT_SHARED_BYTES = 48 * 1024


class Refusal(Exception):
    """The driver answers with this error."""


class MockDriver:
    def __init__(self, sm=80, name="Mock A100", has_pools=True):
        self.sm, self.name, self.has_pools = sm, name, has_pools
        self.memory = sim.Memory()
        self.calls = Counter()
        self.contexts = []
        self.live = {}  # the size of each allocation
        self.spare = []  # freed ones, which the pool hands out again
        self.modules, self.functions, self.shared_limits = [], [], {}
        self.streams_launched_on = []
        self.graph = None  # while capturing, the launches so far
        self.capture_mode = real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
        self.jit_error = None
        self.cost = lambda module, grid, block: 5.0  # the milliseconds that a launch takes
        self.clock, self.events, self.is_timing = 0.0, [], False

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)
        original = getattr(real, name)
        if isinstance(original, type):
            return original

        @functools.wraps(original)
        def function(*arguments):
            inspect.signature(original).bind(*arguments)
            self.calls[name] += 1
            try:
                result = getattr(self, f"_{name}")(*arguments)
            except Refusal as refusal:
                return getattr(real.CUresult, f"CUDA_ERROR_{refusal}"), None
            return (real.CUresult.CUDA_SUCCESS, *([] if result is None else [result]))

        return function

    def _need_context(self, allowed_in_capture=True):
        if not self.contexts:
            raise Refusal("INVALID_CONTEXT")
        is_relaxed = self.capture_mode == real.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        if self.graph is not None and not (allowed_in_capture or is_relaxed):
            raise Refusal("STREAM_CAPTURE_UNSUPPORTED")

    def _cuDeviceGetCount(self):
        return 1

    def _cuDeviceGet(self, ordinal):
        return real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return self.name.encode().ljust(length, b"\0")

    def _cuDeviceGetAttribute(self, attribute, device):
        return {
            "COMPUTE_CAPABILITY_MAJOR": self.sm // 10,
            "COMPUTE_CAPABILITY_MINOR": self.sm % 10,
            "MULTIPROCESSOR_COUNT": 2,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": capabilities(f"sm_{self.sm}").shared_bytes,
            "MEMORY_POOLS_SUPPORTED": int(self.has_pools),
        }[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuDevicePrimaryCtxRetain(self, device):
        return real.CUcontext(1)

    def _cuCtxPushCurrent(self, context):
        self.contexts.append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts.pop()

    def _cuCtxGetCurrent(self):
        return self.contexts[-1] if self.contexts else real.CUcontext(0)

    def _cuCtxGetDevice(self):
        self._need_context()
        return real.CUdevice(0)

    def _cuCtxSynchronize(self):
        self._need_context(allowed_in_capture=False)

    def _cuThreadExchangeStreamCaptureMode(self, mode):
        mode, self.capture_mode = self.capture_mode, mode
        return mode

    def _cuStreamIsCapturing(self, stream):
        return real.CUstreamCaptureStatus(int(self.graph is not None))

    def _cuStreamCreate(self, flags):
        return real.CUstream(99)

    def _cuStreamDestroy(self, stream):
        pass

    def _cuStreamSynchronize(self, stream):
        self._need_context(allowed_in_capture=False)

    def _cuMemPoolCreate(self, properties):
        self._need_context(allowed_in_capture=False)
        return real.CUmemoryPool(1)

    def _cuMemPoolSetAttribute(self, pool, attribute, value):
        assert isinstance(value, real.cuuint64_t)

    def _cuMemAlloc(self, size):
        self._need_context(allowed_in_capture=False)
        return self._cuMemAllocFromPoolAsync(size, None, 0)

    def _cuMemAllocFromPoolAsync(self, size, pool, stream):
        self._need_context()
        assert size > 0
        address = next((address for address, room in self.spare if room == size), None) or self.memory.allocate(size)
        self.spare = [each for each in self.spare if each[0] != address]
        self.live[address] = size
        return real.CUdeviceptr(address)

    def _cuMemFree(self, address):
        self.spare.append((address, self.live.pop(address)))

    def _cuMemFreeAsync(self, address, stream):
        self._cuMemFree(address)

    def _cuMemcpyHtoDAsync(self, address, host, size, stream):
        self._need_context()
        self.memory.write(address, ctypes.string_at(host, size))

    def _cuMemcpyDtoHAsync(self, host, address, size, stream):
        self._need_context()
        ctypes.memmove(host, self.memory.read(address, size), size)

    def _cuModuleLoadDataEx(self, image, count, options, values):
        self._need_context(allowed_in_capture=False)
        assert image.endswith(b"\0")
        assert count == len(options) == len(values)
        if self.jit_error:
            values[options.index(real.CUjit_option.CU_JIT_ERROR_LOG_BUFFER)][: len(self.jit_error)] = self.jit_error
            raise Refusal("UNSUPPORTED_PTX_VERSION")
        self.modules.append(sim.parse_ptx(image[:-1].decode()))
        return real.CUmodule(len(self.modules))

    def _cuModuleGetFunction(self, module, name):
        self.functions.append((self.modules[int(module) - 1], name.decode()))
        return real.CUfunction(len(self.functions))

    def _cuFuncSetAttribute(self, function, attribute, value):
        assert attribute == real.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        self.shared_limits[int(function)] = value

    def _cuTensorMapEncodeTiled(self, type, rank, address, dims, strides, box, steps, interleave, swizzle, l2, fill):
        assert all(isinstance(number, real.cuuint64_t) for number in dims + strides)
        assert all(isinstance(number, real.cuuint32_t) for number in box + steps)
        assert rank == len(dims) == len(box) == len(steps)
        size, width = int(type.name.rpartition("UINT")[2]) // 8, (0, 32, 64, 128)[int(swizzle)]
        dims, strides, box = ([int(number) for number in each] for each in (dims, strides[: rank - 1], box))
        encoded = real.CUtensorMap()
        ctypes.memmove(encoded.getPtr(), sim.encode_tensor_map(address, size, dims, strides, box, width), 128)
        return encoded

    def _cuLaunchKernel(self, function, x, y, z, width, height, depth, shared_bytes, stream, pointers, extra):
        self._need_context()
        if shared_bytes > self.shared_limits.get(int(function), _DEFAULT_SHARED_BYTES):
            raise Refusal("INVALID_VALUE")
        module, entry = self.functions[int(function) - 1]
        kernel, grid, block = module.kernels[entry], (x, y, z), (width, height, depth)
        packed = bytearray(kernel.parameter_bytes)
        places = (ctypes.c_void_p * len(kernel.parameters)).from_address(pointers)
        for parameter, place in zip(kernel.parameters, places, strict=True):
            packed[parameter.offset : parameter.offset + parameter.size] = ctypes.string_at(place, parameter.size)
        run = functools.partial(
            sim.run_packed, module, entry, self.memory, bytes(packed), grid=grid, block=block, shared_bytes=shared_bytes
        )
        self.streams_launched_on.append(stream)
        self.clock += self.cost(module, grid, block)
        if self.graph is not None:
            self.graph.append(run)
        elif not self.is_timing:  # nobody reads what timed launches compute
            run()

    def _cuEventCreate(self, flags):
        self.events.append(None)
        return real.CUevent(len(self.events))

    def _cuEventRecord(self, event, stream):
        self.events[int(event) - 1], self.is_timing = self.clock, not self.is_timing

    def _cuEventSynchronize(self, event):
        pass

    def _cuEventElapsedTime(self, start, end):
        return self.events[int(end) - 1] - self.events[int(start) - 1]

    def _cuEventDestroy(self, event):
        pass


class CardArray:
    """An array on the mock card that speaks only DLPack."""

    def __init__(self, driver, address, dtype, shape):
        self.driver, self.address, self.item, self.shape = driver, address, numpy_dtype(dtype), tuple(shape)
        self.exported_for = []

    @classmethod
    def of(cls, driver, values, misalignment=0):
        return cls(driver, driver.memory.map(values.copy(), misalignment=misalignment), values.dtype.name, values.shape)

    def numpy(self):
        data = self.driver.memory.read(self.address, prod(self.shape) * self.item.itemsize)
        return np.frombuffer(data, self.item).reshape(self.shape)

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, *, stream, **options):
        self.exported_for.append(stream)
        capsule = np.empty(self.shape, self.item).__dlpack__(**options)
        tensor = dlpack._VersionedTensor.from_address(dlpack._capsule_pointer(capsule, b"dltensor_versioned")).tensor
        tensor.data, tensor.device_type = self.address, 2
        return capsule


def mock_torch(driver):
    class Tensor(CardArray):
        device, layout, is_cuda = type("device", (), {"type": "cuda", "index": 0})(), "strided", True
        dtype = property(lambda self: f"torch.{self.item.name}")

        def data_ptr(self):
            return self.address

        def element_size(self):
            return self.item.itemsize

        def stride(self):
            return row_major(self.shape)

        def get_device(self):
            return 0

        def is_neg(self):
            return False

        def view(self, dtype):
            return Tensor(driver, self.address, dtype, [prod(self.shape) // numpy_dtype(dtype).itemsize])

        def as_strided(self, shape, strides, offset):
            assert (strides, offset) == (row_major(shape), 0)
            return Tensor(driver, self.address, self.item.name, shape)

    torch = SimpleNamespace(Tensor=Tensor, strided="strided", stream=0, device=lambda *place: place)
    torch.__dict__.update({name: name for name in ("uint8", "float16", "float32")})
    torch._C = SimpleNamespace(_cuda_getCurrentRawStream=lambda gpu: torch.stream)
    torch.empty = lambda size, dtype, device: Tensor(driver, driver.memory.allocate(size), dtype, [size])
    return torch


def mock_cupy(driver):
    class Array(CardArray):
        data = property(lambda self: SimpleNamespace(ptr=self.address, device_id=0))
        dtype = property(lambda self: self.item)
        strides = property(lambda self: row_major(self.shape))

    cupy = SimpleNamespace(ndarray=Array, stream=0)
    cupy.cuda = SimpleNamespace(get_current_stream=lambda gpu: SimpleNamespace(ptr=cupy.stream))
    return cupy
