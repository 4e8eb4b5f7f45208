"""Which stream a call runs on, and how it is ordered with the streams of the other arrays' libraries."""

from collections.abc import Sequence
from typing import Any

from vyre_dialect.errors import LaunchError
from vyre_dialect.runtime.calls.frameworks import Framework
from vyre_dialect.runtime.cuda.gpu import DEFAULT_STREAM, Gpu, call

_LEGACY_STREAM = 1  # another name for the default one


def stream_handle(stream: Any) -> int:
    """Of PyTorch's, CuPy's or NVIDIA's stream object, or of a handle."""
    if hasattr(stream, "__cuda_stream__"):
        handle = stream.__cuda_stream__()[1]
    elif isinstance(stream, int) or type(stream).__name__ == "CUstream":
        handle = int(stream)
    else:
        handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", None))
    if not isinstance(handle, int) or not 0 <= handle < 2**64:
        raise LaunchError(f"{stream!r} is no CUDA stream; pass a stream of PyTorch or CuPy, or its handle")
    return DEFAULT_STREAM if handle == _LEGACY_STREAM else handle


def choose_streams(gpu: Gpu, frameworks: Sequence[Framework], given: int | None) -> tuple[int, Sequence[int]]:
    """The stream to launch on, and the others that must come before and after the call."""
    if given is not None or not frameworks:
        return given or DEFAULT_STREAM, ()
    if len(frameworks) == 1:
        return frameworks[0].current_stream(gpu.ordinal), ()
    streams = list(dict.fromkeys(framework.current_stream(gpu.ordinal) for framework in frameworks))
    with gpu.current():  # a graph cannot wait for work outside it
        capturing = [stream for stream in streams if stream != DEFAULT_STREAM and gpu.is_capturing(stream)]
    first, *others = capturing or streams
    return first, others


def order_streams(gpu: Gpu, earlier: int, later: int) -> None:
    """Makes what comes next on one stream wait for what is already on the other. The host waits for neither."""
    event = gpu.new_event()
    try:
        call(gpu.cuda.cuEventRecord, event, earlier)
        call(gpu.cuda.cuStreamWaitEvent, later, event, 0)
    finally:
        gpu.cuda.cuEventDestroy(event)
