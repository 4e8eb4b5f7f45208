"""What the simulator raises."""

from vyre_dialect.errors import Location, VyreError

Dim3 = tuple[int, int, int]


class KernelFault(VyreError):
    """The simulator stopped at a line of PTX. `source` is the place that `.loc` gives for that line."""

    def __init__(
        self,
        message: str,
        location: Location | None = None,
        *,
        cause: str | None = None,
        block: Dim3 | None = None,
        thread: Dim3 | None = None,
        source: Location | None = None,
    ) -> None:
        super().__init__(message, location)
        self.cause = cause or message
        self.line = location.line if location else 0
        self.block = block
        self.thread = thread
        self.source = source


class PtxError(KernelFault):
    """The PTX is malformed, or uses something that the simulator does not model. No thread has run."""


class Violation(Exception):
    """A thread of the batch broke a rule. The scheduler adds the place and turns this into a `KernelFault`."""

    def __init__(self, cause: str, thread: int) -> None:
        super().__init__(cause)
        self.cause = cause
        self.thread = int(thread)
