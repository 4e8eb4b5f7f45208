"""The ways in which a row runs its program. Each raises a `VyreError` if the output is not right."""

import ctypes
from collections.abc import Callable

import numpy as np

from vyre_dialect.errors import VyreError
from vyre_dialect.runtime.analysis.compare import Comparison, is_float
from vyre_dialect.runtime.calls.scalars import HostArray
from vyre_dialect.runtime.cuda.gpu import call
from vyre_dialect.runtime.program import Program
from vyre_dialect.tools.self_test.c_host import Error, build_library
from vyre_dialect.tools.self_test.card import CardStream, card_stream
from vyre_dialect.tools.self_test.workloads import Workload

Trial = Callable[[Program, Workload, str], None]
"""Takes the device last."""

_DELAY_BYTES, _DELAY_PASSES = 2**27, 128


def exact_values(program: Program, workload: Workload, device: str) -> None:
    arguments = workload.arguments(np.random.default_rng(0))
    wanted = workload.wanted(arguments)
    program(*arguments, device=device)
    _require_equal("the output", arguments[-1], wanted)


def rounding(program: Program, workload: Workload, device: str) -> None:
    """Values of many magnitudes make every sum inexact. The card must round each as the simulator's model does."""
    rng = np.random.default_rng(0)
    arguments = [
        np.ldexp(rng.uniform(-2, 2, array.shape), rng.integers(-6, 4, array.shape)).astype(array.dtype)
        for array in workload.arguments(rng)
    ]
    simulated = [array.copy() for array in arguments]
    program(*simulated, device="sim", rounding="hardware")
    program(*arguments, device=device)
    _require_equal("the card's output against the simulator's", arguments[-1], simulated[-1])


def stream_order(program: Program, workload: Workload, device: str) -> None:
    """The inputs arrive late on the stream, so a launch on any other one would read the old values."""
    rng = np.random.default_rng(0)
    old, new = workload.arguments(rng), workload.arguments(rng)
    with card_stream() as stream:
        arrays, arriving = [stream.upload(array) for array in old], [stream.upload(array) for array in new]
        program(*arrays, device=device, stream=stream.handle)  # loading the module may wait for the card
        _delay(stream)
        for array, source in zip(arrays, arriving, strict=True):
            call(stream.cuda.cuMemcpyDtoDAsync, array.address, source.address, array.values.nbytes, stream.handle)
        program(*arrays, device=device, stream=stream.handle)
        _require_equal("the output", stream.download(arrays[-1]), workload.wanted(new))


def graph_capture(program: Program, workload: Workload, device: str) -> None:
    """Captures the very first call, which also loads the module, and replays it twice."""
    arguments = workload.arguments(np.random.default_rng(0))
    with card_stream() as stream:
        cuda, arrays = stream.cuda, [stream.upload(array) for array in arguments]
        call(cuda.cuStreamBeginCapture, stream.handle, cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
        program(*arrays, device=device, stream=stream.handle)
        graph = stream.own(call(cuda.cuStreamEndCapture, stream.handle), cuda.cuGraphDestroy)
        executable = stream.own(call(cuda.cuGraphInstantiate, graph, 0), cuda.cuGraphExecDestroy)
        _require_equal("the output, which capturing must not touch", stream.download(arrays[-1]), arguments[-1])
        for replay in (1, 2):
            arguments[-1] = workload.wanted(arguments)
            call(cuda.cuGraphLaunch, executable, stream.handle)
            _require_equal(f"the output of replay {replay}", stream.download(arrays[-1]), arguments[-1])


def called_from_c(program: Program, workload: Workload, device: str) -> None:
    """Through the file that `-t vyre-c` prints."""
    library, arguments = build_library(program), workload.arguments(np.random.default_rng(0))
    function, error = getattr(library, f"vyre_{program.choose_function()}"), Error()
    with card_stream() as stream:
        arrays = [stream.upload(array) for array in arguments]
        addresses = (ctypes.c_uint64(array.address) for array in arrays)
        if function(*addresses, ctypes.c_void_p(stream.handle), ctypes.byref(error)):
            raise VyreError(error.message.decode(errors="replace"))
        _require_equal("the output", stream.download(arrays[-1]), workload.wanted(arguments))
        library.vyre_unload(None)


CARD_ONLY: dict[Trial, str] = {
    rounding: "it compares a card with the simulator",
    stream_order: "the simulator has no streams",
    graph_capture: "the simulator has no graphs",
    called_from_c: "the simulator has no driver that C could call",
}


def _delay(stream: CardStream) -> None:
    """Keeps the stream busy for longer than a call takes on the host."""
    scratch = stream.allocate(_DELAY_BYTES)
    for _ in range(_DELAY_PASSES):
        call(stream.cuda.cuMemsetD8Async, scratch, 0, _DELAY_BYTES, stream.handle)


def _require_equal(name: str, got: HostArray, wanted: HostArray) -> None:
    """Bit for bit, though any NaN equals any other."""
    bits = f"u{got.itemsize}"
    is_wrong = got.view(bits) != wanted.view(bits)
    if is_float(got):
        is_wrong &= ~(np.isnan(got) & np.isnan(wanted))
    if is_wrong.any():
        raise VyreError(str(Comparison(name, got, wanted, is_wrong, largest_error=np.inf, allowed=0)))
