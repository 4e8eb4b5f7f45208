"""Wraps a few lines of PTX in a kernel, for the simulator's tests."""

from typing import Any

import numpy as np
import pytest

from vyre_dialect import sim

SHARED_BYTES = 16384


def kernel(body: str, buffers: int = 1, *, header: str = "", directives: str = "", target: str = "sm_90a") -> str:
    """In `body`, %t is the thread's x index and %g0, %g1, ... point to the buffers.

    %s is the address of the shared array `tile`. %own points to the thread's 32-bit word of %g0, and %cell to that of
    `tile`. The registers %p, %b, %h, %r and %d, numbered from 0, hold predicates and 8, 16, 32 and 64 bits.
    """
    parameters = ", ".join(f".param .u64 buffer{i}" for i in range(buffers))
    loads = " ".join(f"ld.param.u64 %g{i}, [buffer{i}];" for i in range(buffers))
    return f""".version 8.8
.target {target}
.address_size 64
{header}
.visible .entry test({parameters}) {directives}
{{
  .reg .pred %p<8>; .reg .b8 %b<8>; .reg .b16 %h<8>; .reg .b32 %r<300>, %t, %s, %cell; .reg .b64 %d<40>, %g<8>, %own;
  .shared .align 1024 .b8 tile[{SHARED_BYTES}];
  {loads}
  mov.u32 %t, %tid.x; mov.u32 %s, tile; mad.wide.u32 %own, %t, 4, %g0; mad.lo.u32 %cell, %t, 4, %s;
{body}
  ret;
}}
"""


def run(body: str, *buffers: Any, block: Any = 32, grid: Any = 1, header: str = "", **options: Any) -> Any:
    """Returns the profile if one is asked for, or else the first buffer: by default, a word for each thread."""
    buffers = buffers or (np.zeros(block, np.int32),)
    profile = sim.run_ptx(kernel(body, len(buffers), header=header), grid=grid, block=block, args=buffers, **options)
    return profile or buffers[0]


def fault(body: str, cause: str, *buffers: Any, **launch: Any) -> sim.KernelFault:
    with pytest.raises(sim.KernelFault, match=cause) as caught:
        run(body, *buffers, **launch)
    return caught.value


def line_of(body: str, text: str) -> int:
    """The line of the whole kernel on which `text` first stands."""
    ptx = kernel(body)
    return ptx.count("\n", 0, ptx.index(text)) + 1


def registers(first: int, count: int, prefix: str = "%r") -> str:
    return "{" + ", ".join(f"{prefix}{first + i}" for i in range(count)) + "}"
