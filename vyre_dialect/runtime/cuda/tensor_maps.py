"""Has the driver encode a tensor map.

It must write one at an aligned address. NVIDIA's bindings give it the inside of a Python object, which is aligned to
16 bytes only, so this calls the driver's C function itself.
"""

import ctypes
from ctypes import POINTER, c_int, c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from vyre_dialect.errors import LaunchError
from vyre_dialect.isa.targets import TENSOR_MAP_BYTES
from vyre_dialect.runtime.cuda.gpu import call, failure
from vyre_dialect.runtime.devices.device import TensorMap

_ALIGNMENT = 128  # the function's documentation asks for 64, and CUDA 13's declaration of the type for 128
_CUDA_VERSION = 12000  # whose signature this is
_SIGNATURE = ctypes.CFUNCTYPE(
    c_int, c_void_p, c_int, c_uint32, c_void_p, *[POINTER(c_uint64)] * 2, *[POINTER(c_uint32)] * 2, *[c_int] * 4
)


@cache
def _encoder(cuda: Any) -> Any:
    address = int(call(cuda.cuGetProcAddress, b"cuTensorMapEncodeTiled", _CUDA_VERSION, 0))
    if not address:
        raise LaunchError("the driver cannot encode tensor maps; update the NVIDIA driver")
    return _SIGNATURE(address)


def encode_tensor_map(cuda: Any, tensor_map: TensorMap, address: int) -> bytes:
    room = ctypes.create_string_buffer(TENSOR_MAP_BYTES + _ALIGNMENT)
    aligned = ctypes.addressof(room) + -ctypes.addressof(room) % _ALIGNMENT
    rank, swizzle = len(tensor_map.dims), f"{tensor_map.swizzle}B" if tensor_map.swizzle else "NONE"
    status = _encoder(cuda)(
        aligned,
        # TMA only moves elements, so their size is all that it needs to know.
        int(getattr(cuda.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_UINT{8 * tensor_map.element_bytes}")),
        rank,
        address,
        (c_uint64 * rank)(*tensor_map.dims),
        (c_uint64 * rank)(*tensor_map.strides),  # one to spare: the driver wants an array even for rank 1
        (c_uint32 * rank)(*tensor_map.box),
        (c_uint32 * rank)(*[1] * rank),
        int(cuda.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE),
        int(getattr(cuda.CUtensorMapSwizzle, f"CU_TENSOR_MAP_SWIZZLE_{swizzle}")),
        int(cuda.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B),
        int(cuda.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),  # which fills with zeros
    )
    if status:
        raise failure(cuda.cuTensorMapEncodeTiled, cuda.CUresult(status))
    return ctypes.string_at(aligned, TENSOR_MAP_BYTES)
