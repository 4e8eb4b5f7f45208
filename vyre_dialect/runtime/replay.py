"""Repeats a call on a GPU with arrays of the same layout, without checking or interpreting anything twice."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from vyre_dialect.runtime.arguments import Memref, require_apart
from vyre_dialect.runtime.call import Call, as_result
from vyre_dialect.runtime.cuda_device import Prepared, prepare
from vyre_dialect.runtime.frameworks import Framework
from vyre_dialect.runtime.gpu import Gpu, failure
from vyre_dialect.runtime.host import View

_MOST_PLACEMENTS = 256


class Replay:
    """The launches of one call. Only addresses change between calls, and allocators soon repeat those too."""

    def __init__(self, call: Call, memrefs: Sequence[Memref], gpu: Gpu, ptx: str, framework: Framework) -> None:
        self.gpu, self.ptx, self.framework = gpu, ptx, framework
        self.context = int(gpu.context)
        self.launches = call.trace.launches
        self.memrefs = [replace(memref, array=replace(memref.array, owner=None)) for memref in memrefs]
        self.arguments = [view.buffer for view in call.arguments if isinstance(view, View)]
        self.results = [view for view in call.results if isinstance(view, View)]
        self.allocations = call.trace.allocations
        self.returned = {view.buffer for view in self.results}
        self.placements: dict[tuple[int, ...], list[Prepared]] = {}

    @staticmethod
    def can_repeat(call: Call) -> bool:
        allocated = {buffer for buffer, _ in call.trace.allocations}
        returns_only_allocations = all(isinstance(view, View) and view.buffer in allocated for view in call.results)
        return call.trace.is_repeatable and returns_only_allocations

    def __call__(self, addresses: tuple[int, ...], stream: int | None) -> Any:
        """`addresses` are those of the arrays among the arguments."""
        gpu = self.gpu
        if int(gpu.cuda.cuCtxGetCurrent()[1]) != self.context:
            with gpu.current():
                return self(addresses, stream)
        if stream is None:
            stream = self.framework.current_stream(gpu.ordinal)
        return self._allocate_and_launch(addresses, stream) if self.allocations else self._launch(addresses, stream)

    def _launch(self, addresses: tuple[int, ...], stream: int) -> None:
        launch = self.gpu.cuda.cuLaunchKernel
        for geometry, parameters, _ in self.placements.get(addresses) or self._place(addresses):
            if status := launch(*geometry, stream, parameters, 0)[0]:
                raise failure(launch, status)

    def _allocate_and_launch(self, addresses: tuple[int, ...], stream: int) -> Any:
        storage: dict[object, Any] = {}
        temporaries: list[int] = []
        try:
            for buffer, size in self.allocations:
                if buffer in self.returned:
                    storage[buffer] = self.framework.allocate(size, self.gpu.ordinal)
                    addresses += (self.framework.identify(storage[buffer])[0],)
                else:
                    temporaries.append(self.gpu.allocate(size, stream))
                    addresses += (temporaries[-1],)
            self._launch(addresses, stream)
        finally:
            for address in temporaries:
                self.gpu.free(address, stream)
        return as_result([self.framework.typed(storage[view.buffer], view) for view in self.results])

    def _place(self, addresses: tuple[int, ...]) -> list[Prepared]:
        given, allocated = addresses[: len(self.memrefs)], addresses[len(self.memrefs) :]
        pairs = list(zip(self.memrefs, given, strict=True))
        require_apart([replace(memref, array=replace(memref.array, address=address)) for memref, address in pairs])
        moved = {
            buffer: buffer.address + address - memref.array.address
            for buffer, (memref, address) in zip(self.arguments, pairs, strict=True)
        }
        moved.update(zip((buffer for buffer, _ in self.allocations), allocated, strict=True))
        if len(self.placements) >= _MOST_PLACEMENTS:
            self.placements.clear()
        placed = self.placements[addresses] = [prepare(self.gpu, self.ptx, launch, moved) for launch in self.launches]
        return placed
