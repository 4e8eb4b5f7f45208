"""The devices that execution tests run on."""

import pytest

from vyre_dialect import LaunchError, Program, capabilities
from vyre_dialect.runtime.cuda.gpu import current_gpu, why_no_gpu
from vyre_dialect.runtime.devices.wgpu_device import open_device


def require_an_adapter() -> None:
    """Skips the test where WebGPU has none."""
    try:
        open_device()
    except LaunchError as error:
        pytest.skip(str(error))


def devices_for(program: Program) -> list[str]:
    """The simulator, and the GPU too if there is one that can run the program; or wgpu."""
    if not program.ptx:
        return ["wgpu"]
    has_gpu = not why_no_gpu() and capabilities(program.arch).runs_on(current_gpu().sm)
    return ["sim", "cuda"] if has_gpu else ["sim"]
