"""A C library with the CUDA driver's functions, which hands each call to the mock driver; and building against it."""

import ctypes
import shutil
import subprocess
import sys
from ctypes import POINTER, c_int, c_uint64
from functools import cache
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import pytest
from cuda.bindings import driver as real

_WHEELS = [Path(folder, "nvidia", "cu13", "include") for folder in sys.path]
TOOLKIT_HEADERS = next((folder for folder in _WHEELS if (folder / "cuda.h").exists()), None)
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]

# A letter for each parameter: an int or a 64-bit word that goes in, or in capitals one that comes out.
_SIGNATURES = {
    "cuInit": "i", "cuGetErrorName": "iW", "cuDeviceGet": "Ii", "cuDeviceGetAttribute": "Iii",
    "cuDevicePrimaryCtxRetain": "Wi", "cuCtxSetCurrent": "w", "cuCtxGetCurrent": "W", "cuCtxGetId": "wW",
    "cuCtxGetDevice": "I", "cuCtxSynchronize": "", "cuStreamCreate": "Wi", "cuStreamDestroy_v2": "w",
    "cuStreamSynchronize": "w", "cuStreamIsCapturing": "wI", "cuThreadExchangeStreamCaptureMode": "w",
    "cuModuleLoadDataEx": "Wwiww", "cuModuleUnload": "w", "cuModuleGetFunction": "Www", "cuFuncSetAttribute": "wii",
    "cuLaunchKernel": "wiiiiiiiwww", "cuMemAlloc_v2": "Ww", "cuMemFree_v2": "w", "cuMemPoolCreate": "Ww",
    "cuLaunchKernelEx": "wwww", "cuDriverGetVersion": "I",
    "cuMemPoolDestroy": "w", "cuMemPoolSetAttribute": "wiw", "cuMemAllocFromPoolAsync": "Wwww", "cuMemFreeAsync": "ww",
    "cuMemHostRegister_v2": "wwi", "cuMemHostUnregister": "w", "cuMemHostGetDevicePointer_v2": "Wwi",
    "cuMemcpyHtoDAsync_v2": "wwww", "cuMemcpyDtoHAsync_v2": "wwww", "cuMemcpyDtoDAsync_v2": "wwww",
    "cuTensorMapEncodeTiled": "wiiwwwwwiiii", "cuTensorMapEncodeIm2col": "wiiwwwwwiiwiiii",
}  # fmt: skip
_NAMES = {int(status): ctypes.create_string_buffer(status.name.encode()) for status in real.CUresult}
_numbers = count()


@cache
def _folder() -> TemporaryDirectory:
    return TemporaryDirectory()


def build(*sources: str, flags=(), compiler="cc") -> Path:
    """A shared library of the C texts."""
    if not shutil.which(compiler):
        pytest.skip(f"there is no compiler called {compiler}")
    paths = [Path(_folder().name, f"file{next(_numbers)}.c") for _ in sources]
    for path, source in zip(paths, sources, strict=True):
        path.write_text(source, encoding="utf-8")
    library = paths[0].with_suffix(".so")
    command = [compiler, "-shared", "-fPIC", "-pthread", *flags, *paths, "-o", library, "-lm"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[:3000]
    return library


@cache
def library_path() -> Path:
    lines = ["#include <stdint.h>", "int (*stand_in)(int, uint64_t *);"]
    for number, (name, kinds) in enumerate(_SIGNATURES.items()):
        parameters = ", ".join(f"{'unsigned' if kind == 'i' else 'uint64_t'} a{n}" for n, kind in enumerate(kinds))
        words = "".join(f"a{n}, " for n in range(len(kinds)))
        lines.append(f"int {name}({parameters}) {{ uint64_t a[] = {{{words}0}}; return stand_in({number}, a); }}")
    return build("\n".join(lines))


class StandIn:
    """Makes `driver` the one that answers."""

    current = None

    def __init__(self, driver):
        self.driver, self.errors, self._serial = driver, [], next(_numbers)
        self._callback = ctypes.CFUNCTYPE(c_int, c_int, POINTER(c_uint64))(self._answer)
        library = ctypes.CDLL(library_path(), ctypes.RTLD_GLOBAL)
        ctypes.c_void_p.in_dll(library, "stand_in").value = ctypes.cast(self._callback, ctypes.c_void_p).value
        StandIn.current = self

    def _answer(self, number, words):
        name, kinds = list(_SIGNATURES.items())[number]
        name, arguments = name.removesuffix("_v2"), list(zip(kinds, words[: len(kinds)], strict=True))
        try:
            function = getattr(self, name, None) or getattr(self.driver, name)
            status, *results = function(*(word for kind, word in arguments if kind.islower()))
            for kind, place in arguments:
                if kind.isupper() and not status:
                    (c_int if kind == "I" else c_uint64).from_address(place).value = int(results[0])
            return int(status)
        except Exception as error:  # ctypes would only print it
            self.errors.append(error)
            return int(real.CUresult.CUDA_ERROR_UNKNOWN)

    # Those that the mock lacks, or takes in another form

    def cuInit(self, flags):
        return (0,)

    def cuGetErrorName(self, status):
        return 0, ctypes.addressof(_NAMES[status])

    def cuCtxSetCurrent(self, context):
        self.driver.contexts[-1:] = [real.CUcontext(context)]
        return (0,)

    def cuCtxGetId(self, context):
        return 0, self._serial << 8 | context

    def cuDeviceGetAttribute(self, attribute, device):
        return self.driver.cuDeviceGetAttribute(real.CUdevice_attribute(attribute), device)

    def cuThreadExchangeStreamCaptureMode(self, place):
        mode = c_int.from_address(place)
        mode.value = int(self.driver._cuThreadExchangeStreamCaptureMode(real.CUstreamCaptureMode(mode.value)))
        return (0,)

    def cuModuleLoadDataEx(self, image, count, options, values):
        options = list(map(real.CUjit_option, (c_int * count).from_address(options)))
        log, size = (c_uint64 * count).from_address(values)
        values = [(ctypes.c_char * size).from_address(log), size]
        return self.driver.cuModuleLoadDataEx(ctypes.string_at(image) + b"\0", count, options, values)

    def cuModuleGetFunction(self, module, name):
        return self.driver.cuModuleGetFunction(module, ctypes.string_at(name))

    def cuLaunchKernelEx(self, place, function, pointers, extra):
        """The bindings' own types read the bytes, which checks the layout of ours."""
        given = real.CUlaunchConfig(_ptr=place)
        attributes = real.CUlaunchAttribute(_ptr=c_uint64.from_address(place + 40).value)
        fields = {name: getattr(given, name) for name in dir(given) if "Dim" in name or name == "sharedMemBytes"}
        config = SimpleNamespace(**fields, hStream=given.hStream, attrs=[attributes][: given.numAttrs])
        return self.driver.cuLaunchKernelEx(config, function, pointers, extra)

    def cuMemPoolCreate(self, place):
        properties = real.CUmemPoolProps(_ptr=place)
        assert properties.allocType == real.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        assert properties.location.type == real.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        return self.driver.cuMemPoolCreate(properties)

    def cuMemPoolSetAttribute(self, pool, attribute, place):
        assert attribute == real.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        return self.driver.cuMemPoolSetAttribute(pool, attribute, real.cuuint64_t(c_uint64.from_address(place).value))

    def cuMemPoolDestroy(self, pool):
        return (0,)

    def cuTensorMapEncodeTiled(self, *words):
        return _call_with_words(self.driver.encode_tiled, words)

    def cuTensorMapEncodeIm2col(self, *words):
        return _call_with_words(self.driver.encode_im2col, words)


def _call_with_words(function, words):
    pairs = zip(words, function.argtypes, strict=True)
    return (function(*(ctypes.cast(w, t) if hasattr(t, "contents") else w for w, t in pairs)),)
