import argparse
import sys
from importlib import import_module
from pathlib import Path

import benchmarks
from benchmarks import attention, layers, rows
from benchmarks.without_gpu import KERNELS
from vyre_dialect.runtime.cuda.gpu import why_no_gpu
from vyre_dialect.tools.console import run_tool


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    add = parser.add_argument
    add(
        "types",
        nargs="*",
        help="f16, bf16, i8, fp8, rows, attention, layers; without a GPU, tf32 and f32 (default: all)",
    )
    add("--no-gpu", action="store_true", help="count and time on the CPU even if there is a GPU")
    add("--autotune", action=argparse.BooleanOptionalAction, default=True, help="on a GPU, tune our schedule too")
    add("--seconds", type=float, default=420, help="on a GPU, the most that the run may take (default: 420)")
    add("--repeats", type=int, default=2, help="of each cold compile; the quickest counts")
    add("--triton-python", default=sys.executable, help="without a GPU, a Python that has Triton")
    add("--output", type=Path, default=Path(__file__).with_name("results"), help="a folder")
    options = parser.parse_args()
    known = dict.fromkeys([*(kernel.name for kernel in KERNELS), rows.NAME, attention.NAME, layers.NAME])
    if unknown := [name for name in options.types if name not in known]:
        parser.error(f"there is no type {unknown[0]}; choose from {', '.join(known)}")
    if reason := "--no-gpu was given" if options.no_gpu else why_no_gpu():
        print(f"No kernel is timed: {reason}.")
    print(f"Results go to {options.output}.", flush=True)
    mode = import_module("benchmarks.without_gpu" if reason else "benchmarks.on_gpu")
    return run_tool("benchmarks", lambda: mode.run(options), show_traceback=True)


if __name__ == "__main__":
    sys.exit(main())
