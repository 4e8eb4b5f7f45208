"""A mock H100 for the self-test."""

from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

from support import mock_cuda


@contextmanager
def mock_hopper(rounding="hardware"):
    """Its launches round as `rounding` says."""
    with (
        mock_cuda.installed(sm=90, name="Mock H100") as driver,
        patch.object(mock_cuda, "sim", wraps=mock_cuda.sim, KernelFault=mock_cuda.sim.KernelFault) as simulator,
    ):
        simulator.run_packed = partial(simulator.run_packed, rounding=rounding)
        driver._cuMemsetD8Async = lambda address, value, size, stream: driver._need_context()  # only a delay
        yield driver
