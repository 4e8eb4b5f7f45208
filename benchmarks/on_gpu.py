"""Our kernels beside cuBLAS and tuned Triton: random data, device timers, checked results."""

import statistics
import time
from functools import partial

import torch
import triton
import triton.language as tl
from triton.tools.tensor_descriptor import TensorDescriptor

import vyre_dialect
from benchmarks import triton_kernels
from benchmarks.programs import Matmul
from vyre_dialect.runtime.gpu import current_gpu

DEVICE = "cuda"
SHAPES = (
    *((size, size, size) for size in (1024, 2048, 4096, 8192)),
    *((m, 14336, 4096) for m in (16, 256, 4096)),
    (3000, 5008, 4112),
)
# name: the element, the output, and the first generation with tensor cores for it
TYPES = {
    "f16": ("f16", "f16", 70),
    "bf16": ("bf16", "bf16", 80),
    "fp8": ("f8E4M3FN", "bf16", 89),
    "i8": ("i8", "i32", 75),
}
_DTYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f8E4M3FN": torch.float8_e4m3fn,
    "i8": torch.int8,
    "i32": torch.int32,
}
# tile m, tile n, bytes of k, warps, stages
_TRITON_CONFIGS = (
    (128, 256, 128, 8, 3),
    (128, 256, 128, 8, 1),
    (128, 128, 128, 4, 4),
    (128, 128, 64, 4, 4),
    (64, 128, 128, 4, 4),
    (16, 64, 256, 4, 4),
)
_BEYOND_L2_BYTES = 256 * 2**20
_CHECKED_ROWS = 64
_ALLOWED_ERROR = 0.02  # of the largest output; a dropped or misplaced tile is far past it


def milliseconds(run, repeats=30):
    """The median, with L2 emptied before each run. That also keeps the host ahead of the card."""
    junk = torch.empty(_BEYOND_L2_BYTES, dtype=torch.uint8, device=DEVICE)
    events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(repeats)]
    run()
    for start, end in events:
        junk.zero_()
        start.record()
        run()
        end.record()
    torch.cuda.synchronize()
    return statistics.median(start.elapsed_time(end) for start, end in events)


def random(shape, element):
    if element == "i8":
        return torch.randint(-8, 8, shape, dtype=torch.int8, device=DEVICE)
    return torch.randn(shape, device=DEVICE).to(_DTYPES[element])


def library_ways(problem, a, b, c, bias):
    """cuBLAS, through PyTorch."""
    if problem.gelu:
        functional = torch.nn.functional
        yield partial(torch._addmm_activation, bias, a, b.T, use_gelu=True)
        yield lambda: functional.gelu(functional.linear(a, b, bias), approximate="tanh")
    elif problem.element == "i8":
        yield partial(torch._int_mm, a, b.T, out=c)
    elif problem.element == "f8E4M3FN":
        one = torch.ones((), device=DEVICE)
        yield partial(torch._scaled_mm, a, b.T, one, one, out_dtype=c.dtype)
    else:
        yield partial(torch.matmul, a, b.T, out=c)


def triton_ways(problem, a, b, c, gpu):
    sizes, sum_type = (problem.m, problem.n, problem.k), tl.int32 if problem.element == "i8" else tl.float32
    for m, n, depth, warps, stages in _TRITON_CONFIGS:
        tile = (m, n, depth // a.element_size())
        tiles, settings = (
            triton.cdiv(problem.m, m) * triton.cdiv(problem.n, n),
            {"num_warps": warps, "num_stages": stages},
        )
        is_ragged = any(size % side for size, side in zip(sizes, tile, strict=True))
        kernel = triton_kernels.with_pointers[(tiles,)]
        yield _writing(c, partial(kernel, a, b, c, *sizes, *tile, sum_type, "tf32", True, is_ragged, **settings))
        if gpu.sm >= 90 and m >= 128:
            boxes = ([m, tile[2]], [n, tile[2]], [m, n])
            maps = [TensorDescriptor.from_tensor(*each) for each in zip((a, b, c), boxes, strict=True)]
            kernel = triton_kernels.with_tma[(min(tiles, gpu.sm_count),)]
            yield _writing(c, partial(kernel, *maps, *sizes, *tile, sum_type, **settings))


def _writing(output, launch):
    def run():
        launch()
        return output

    return run


def is_right(result, rows, wanted):
    return bool((result[rows].double() - wanted).abs().max() <= _ALLOWED_ERROR * wanted.abs().max())


def fastest(ways, c, rows, wanted):
    """The milliseconds of the quickest way that gives right values, or why there is none."""
    times, problem = [], "wrong values"
    for way in ways:
        c.zero_()
        try:
            if is_right(way(), rows, wanted):
                times.append((milliseconds(way, repeats=5), way))
        except (RuntimeError, vyre_dialect.VyreError, triton.TritonError) as error:  # such as too much shared memory
            problem = str(error).partition("\n")[0]
    return (milliseconds(min(times, key=lambda each: each[0])[1]), None) if times else (None, problem)


def compare(problem, gpu, autotune):
    a, b = (random(shape, problem.element) for shape in problem.shapes[:2])
    c = torch.empty(problem.shapes[2], dtype=_DTYPES[problem.output], device=DEVICE)
    bias = random((problem.n,), problem.output) if problem.gelu else None
    rows = torch.linspace(0, problem.m - 1, _CHECKED_ROWS, device=DEVICE).long()
    wanted = a.double()[rows] @ b.double().T
    if problem.gelu:
        wanted = torch.nn.functional.gelu(wanted + bias.double(), approximate="tanh")
    arguments = (a, b, c, bias) if problem.gelu else (a, b, c)
    program = vyre_dialect.autotune(problem.mlir(), *arguments) if autotune else vyre_dialect.compile(problem.mlir())
    ways = {
        "vyre": [_writing(c, partial(program, *arguments))],
        "cublas": library_ways(problem, a, b, c, bias),
        **({} if problem.gelu else {"triton": triton_ways(problem, a, b, c, gpu)}),
    }
    result = {
        "problem": str(problem),
        "gelu": problem.gelu,
        "schedules": program.schedules,
        "tflops": {},
        "failures": {},
    }
    for who, each in ways.items():
        taken, failure = fastest(each, c, rows, wanted)
        if failure:
            result["failures"][who] = failure
        else:
            result["tflops"][who] = round(problem.flops / taken / 1e9, 1)
    return result


def host_microseconds(calls=500):
    """Of one repeated call. So few fit in the stream's queue, so the host never waits for the card."""
    problem = Matmul(256, 256, 256, output="f16")
    program, arrays = vyre_dialect.compile(problem.mlir()), [random(shape, "f16") for shape in problem.shapes]
    times = []
    for _ in range(5):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(calls):
            program(*arrays)
        times.append((time.perf_counter() - start) / calls * 1e6)
    return round(statistics.median(times), 1)


def run(options):
    gpu = current_gpu()
    torch.manual_seed(0)
    chosen = [
        spec for name, spec in TYPES.items() if gpu.sm >= spec[2] and (not options.types or name in options.types)
    ]
    problems = [Matmul(*shape, element, "nt", output) for element, output, _ in chosen for shape in SHAPES]
    problems.append(Matmul(*SHAPES[-2], "f16", "nt", "f16", gelu=True))
    row = "{:<36}{:>9}{:>9}{:>9}{:>11}  {}".format
    print(f"{gpu}, TFLOP/s\n{row('', 'vyre', 'cuBLAS', 'Triton', 'of cuBLAS', '')}")
    results, ratios = [], []
    for problem in problems:
        results.append(result := compare(problem, gpu, options.autotune))
        rates = result["tflops"]
        ratio = rates["vyre"] / rates["cublas"] if rates.keys() >= {"vyre", "cublas"} else None
        ratios += [ratio] if ratio and not problem.gelu else []
        notes = "; ".join(f"{who}: {failure:.60}" for who, failure in result["failures"].items())
        columns = (rates.get(who, "-") for who in ("vyre", "cublas", "triton"))
        print(row(str(problem), *columns, f"{ratio:.2f}" if ratio else "-", notes), flush=True)
    mean, host = round(statistics.geometric_mean(ratios), 3) if ratios else None, host_microseconds()
    print(f"geometric mean: {mean} of cuBLAS; host time for a repeated call: {host} us")
    return {
        "gpu": str(gpu),
        "versions": {"torch": torch.__version__, "triton": triton.__version__},
        "problems": results,
        "geometric_mean_of_cublas": mean,
        "host_microseconds": host,
        "failed": [result["problem"] for result in results if "vyre" in result["failures"]],
    }
