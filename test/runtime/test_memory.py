"""When temporaries, constants and modules are given back, on the mock driver."""

import gc
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect import LaunchError, Program

SIZE = 2048
ROW, ROW_BYTES, X = f"memref<{SIZE}xf32>", 4 * SIZE, np.arange(SIZE, dtype=np.float32)


def doubled(source, destination):
    return f"linalg.add ins({source}, {source} : {ROW}, {ROW}) outs({destination} : {ROW})"


@cache
def chain(length=6):
    """y = 2^length x, through temporaries that are all allocated first, and never freed."""
    names = ["%x", *(f"%t{number}" for number in range(1, length)), "%y"]
    steps = [f"{name} = memref.alloc() : {ROW}" for name in names[1:-1]] + list(map(doubled, names, names[1:]))
    return vyre_dialect.compile(f"func.func @f(%x: {ROW}, %y: {ROW}) {{ {' '.join(steps)} return }}", promote=False)


@cache
def weighted():
    return vyre_dialect.compile("""func.func @f(%x: tensor<2xf32>) -> tensor<2xf32> {
      %w = arith.constant dense<[3.0, 5.0]> : tensor<2xf32>
      %y = arith.mulf %x, %w : tensor<2xf32>
      return %y : tensor<2xf32>
    }""")


def fresh(program):
    """The same code, not yet on any card."""
    return Program(program._compiled)


def tensor(driver, values):
    return sys.modules["torch"].Tensor.of(driver, np.asarray(values, np.float32))


@contextmanager
def capturing(driver, stream):
    """Gives a list that receives the graph."""
    sys.modules["torch"].stream, graphs = stream, []
    driver.cuStreamBeginCapture(stream, 0)
    yield graphs
    status, graph = driver.cuStreamEndCapture(stream)
    assert status.name == "CUDA_SUCCESS"
    graphs.append(graph)


@pytest.mark.parametrize("has_pools", [True, False])
def test_a_second_call_holds_no_more_than_the_first(install, has_pools):
    driver = install(has_pools=has_pools)
    program, x, peaks = fresh(chain()), tensor(driver, X), []
    for _ in range(3):
        driver.peak_bytes, y = 0, tensor(driver, 0 * X)
        program(x, y)
        peaks.append(driver.peak_bytes)
        np.testing.assert_array_equal(y.numpy(), 64 * X)
    assert peaks == [2 * ROW_BYTES] * 3
    assert len(program._replays) == 1
    assert driver.live == {}


def test_a_temporary_outlives_its_views_and_tensor_maps():
    text = """func.func @f(%a: memref<128x128xf16>, %c: memref<128x128xf32>) {
      %t = memref.alloc() : memref<16384xf16>
      %square = memref.expand_shape %t [[0, 1]] output_shape [128, 128] : memref<16384xf16> into memref<128x128xf16>
      %zero = arith.constant 0.0 : f16
      linalg.fill ins(%zero : f16) outs(%square : memref<128x128xf16>)
      linalg.matmul ins(%a, %a : memref<128x128xf16>, memref<128x128xf16>) outs(%square : memref<128x128xf16>)
      linalg.matmul ins(%square, %square : memref<128x128xf16>, memref<128x128xf16>) outs(%c : memref<128x128xf32>)
      linalg.add ins(%a, %a : memref<128x128xf16>, memref<128x128xf16>) outs(%a : memref<128x128xf16>)
      return
    }"""
    program = vyre_dialect.compile(text, "sm_90a")
    steps = [step["op"] for step in program.launch["functions"]["f"]["steps"]]
    assert "tensor_map" in steps
    assert [op for op in steps if op in ("allocate", "launch", "free")][-3:] == ["launch", "free", "launch"]
    a, c = np.ones((128, 128), np.float16), np.zeros((128, 128), np.float32)
    program(a, c, device="sim")
    assert (c == 128**3).all()


def test_a_long_program_replays_with_the_memory_of_one_iteration(driver, monkeypatch):
    program = vyre_dialect.compile(
        f"""func.func @f(%x: {ROW}, %n: index) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          scf.for %i = %c0 to %n step %c1 {{
            %t = memref.alloc() : {ROW}
            {doubled("%x", "%t")}
            linalg.sub ins(%x, %t : {ROW}, {ROW}) outs(%x : {ROW})
          }}
          return
        }}""",
        promote=False,
    )
    driver.is_timing = True  # the first call need not compute
    program(x := tensor(driver, X), 151)
    driver.is_timing = False
    monkeypatch.setattr(program, "bind", None)  # only a first call checks its arguments
    program(x, 151)
    assert driver.calls["cuLaunchKernel"] == 2 * 302
    assert driver.peak_bytes == ROW_BYTES
    np.testing.assert_array_equal(x.numpy(), -X)


def test_threads_share_a_program(driver):
    program = fresh(chain())

    def work(stream):
        x, y = tensor(driver, X + stream), tensor(driver, X)
        for _ in range(2):
            program(x, y, stream=stream)
        return y

    with ThreadPoolExecutor(4) as threads:
        for stream, y in enumerate(threads.map(work, range(3, 7)), start=3):
            np.testing.assert_array_equal(y.numpy(), 64 * (X + stream))
    assert (driver.calls["cuModuleLoadDataEx"], driver.live) == (1, {})


@pytest.mark.parametrize("streams", [[0], [7], [0, 7, 8], range(3, 80)])
def test_a_deleted_program_gives_everything_back_once_its_work_is_done(driver, streams):
    program = fresh(weighted())
    results = [program(tensor(driver, [1, 2]), stream=stream) for stream in streams]
    assert (len(driver.live), len(driver.loaded)) == (1, 1)
    del program
    assert (driver.live, driver.loaded, driver.events, driver.contexts) == ({}, set(), {}, [])
    assert [result.numpy().tolist() for result in results] == [[3, 10]] * len(streams)
    assert driver.fault is None


def test_idle_streams_are_forgotten(driver):
    program, x = fresh(weighted()), tensor(driver, [1, 2])
    for stream in range(3, 103):
        program(x, stream=stream).numpy()
    assert len(driver.events) <= 64


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_may_outlive_its_program(driver, is_warm):
    program, x = fresh(weighted()), tensor(driver, [1, 2])
    if is_warm:
        program(x)
    with capturing(driver, 7) as graphs:
        result = program(x)
        with pytest.raises(LaunchError, match="while a CUDA graph is being captured"):
            program(np.ones(2, np.float32), stream=7)
    del program
    gc.collect()
    driver.cuGraphLaunch(graphs[0], 7)
    assert result.numpy().tolist() == [3, 10]


def test_a_graph_captures_temporaries(driver):
    program, x, ys = fresh(chain()), tensor(driver, X), [tensor(driver, X) for _ in range(2)]
    with capturing(driver, 7) as graphs:
        for y in ys:  # the first call, and a repeat
            program(x, y)
    np.testing.assert_array_equal(ys[1].numpy(), X)
    driver.cuGraphLaunch(graphs[0], 7)
    np.testing.assert_array_equal([y.numpy() for y in ys], [64 * X] * 2)


def test_a_program_deleted_during_a_capture_is_given_back_by_the_next_call(driver):
    doomed, kept, x = fresh(weighted()), fresh(weighted()), tensor(driver, [1, 2])
    doomed(x), kept(x)
    with capturing(driver, 7):
        del doomed
        assert len(driver.loaded) == 2
    kept(x)
    assert (len(driver.live), len(driver.loaded)) == (1, 1)


def test_a_failed_call_frees_its_temporaries(driver):
    program, x, y = fresh(chain()), tensor(driver, X), tensor(driver, X)
    program(x, y)
    driver.shared_limits = dict.fromkeys(driver.shared_limits, -1)
    with pytest.raises(LaunchError, match="cuLaunchKernel failed"):
        program(x, y)
    assert (driver.live, driver.contexts) == ({}, [])


def test_a_thread_may_only_have_the_local_memory_that_a_card_can_reserve(install):
    def private(size):
        return f"""func.func @f(%x: memref<1xf32>, %i: index) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          gpu.launch blocks(%a, %b, %c) in (%d = %c1, %e = %c1, %f = %c1)
              threads(%g, %h, %j) in (%k = %c1, %l = %c1, %m = %c1) {{
            %mine = memref.alloca() : memref<{size // 4}xf32>
            %one = arith.constant 1.0 : f32
            memref.store %one, %mine[%i] : memref<{size // 4}xf32>
            %v = memref.load %mine[%c0] : memref<{size // 4}xf32>
            memref.store %v, %x[%c0] : memref<1xf32>
            gpu.terminator
          }}
          return
        }}"""

    install(sm=80, sm_count=108)
    program, x = vyre_dialect.compile(private(32 * 1024)), np.zeros(1, np.float32)
    program(x, 0, device="cuda")
    assert ".local" in program.ptx
    assert x[0] == 1
    with pytest.raises(vyre_dialect.CompileError, match="the driver reserves them for every thread"):
        vyre_dialect.compile(private(33 * 1024))
