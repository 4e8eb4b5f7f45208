import argparse
import json
import sys
from importlib import import_module
from pathlib import Path

import benchmarks
from vyre_dialect.runtime.gpu import why_no_gpu


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=benchmarks.__doc__)
    parser.add_argument("types", nargs="*", help="of f16, bf16, i8, fp8, and without a GPU tf32 and f32 (default: all)")
    parser.add_argument("--no-gpu", action="store_true", help="count and time on the CPU even if there is a GPU")
    parser.add_argument("--autotune", action="store_true", help="on a GPU, tune our schedule too")
    parser.add_argument("--repeats", type=int, default=2, help="of each cold compile; the quickest counts")
    parser.add_argument("--triton-python", default=sys.executable, help="without a GPU, a Python that has Triton")
    parser.add_argument("--output", type=Path, default=Path(__file__).with_name("results"), help="a folder")
    options = parser.parse_args()
    if reason := "--no-gpu was given" if options.no_gpu else why_no_gpu():
        print(f"No kernel is timed: {reason}.")
    name = "without_gpu" if reason else "on_gpu"
    results = import_module(f"benchmarks.{name}").run(options)
    options.output.mkdir(parents=True, exist_ok=True)
    (options.output / f"{name}.json").write_text(json.dumps(results, indent=2) + "\n")
    if not reason:
        import_module("benchmarks.plot").draw(results, options.output / f"{name}.png")
    print(f"results are in {options.output}")
    return 1 if results.get("failed") else 0


if __name__ == "__main__":
    sys.exit(main())
