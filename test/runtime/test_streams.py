"""How calls keep to the streams and the bookkeeping of PyTorch and CuPy, on the mock driver."""

import sys

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect import LaunchError

ADD = """
func.func @add(%a: memref<4xf32>, %b: memref<4xf32>, %c: memref<4xf32>) {
  linalg.add ins(%a, %b : memref<4xf32>, memref<4xf32>) outs(%c : memref<4xf32>)
  return
}
func.func @twice(%a: tensor<4xf32>) -> tensor<4xf32> {
  %b = arith.addf %a, %a : tensor<4xf32>
  return %b : tensor<4xf32>
}
func.func @same(%a: memref<4xf32>) -> memref<4xf32> {
  return %a : memref<4xf32>
}"""
ONES = np.ones(4, np.float32)


@pytest.fixture
def program(driver):
    return vyre_dialect.compile(ADD)


def array(driver, library):
    return (sys.modules["torch"].Tensor if library == "torch" else sys.modules["cupy"].ndarray).of(driver, ONES)


@pytest.mark.parametrize("library", ["torch", "cupy"])
@pytest.mark.parametrize(("given", "used"), [(None, 7), (9, 9), (0, 0), (1, 0)])
def test_results_are_allocated_on_the_stream_that_writes_them(driver, program, library, given, used):
    sys.modules[library].stream = 7
    for _ in range(2):
        result = program["twice"](array(driver, library), stream=given)
        assert result.allocated_on == used
        np.testing.assert_array_equal(result.numpy(used), 2 * ONES)
    assert sys.modules[library].stream == 7


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_a_returned_argument_stays_on_the_card(driver, program, library):
    given = array(driver, library)
    result = program["same"](given)
    assert type(result) is type(given)
    np.testing.assert_array_equal(result.numpy(), ONES)


@pytest.mark.parametrize(("first", "second"), [("torch", "cupy"), ("cupy", "torch")])
@pytest.mark.parametrize("reader", [7, 8])
def test_a_mixed_call_comes_between_the_work_of_both_streams(driver, program, first, second, reader):
    sys.modules[first].stream, sys.modules[second].stream = 7, 8
    a, b, c = (array(driver, library) for library in (first, second, second))
    for value in (2, 3):  # the first call, and a repeat
        a.assign(value * ONES, 7)
        b.assign(10 * value * ONES, 8)
        program["add"](a, b, c)
        b.assign(0 * ONES, 8)
        np.testing.assert_array_equal(c.numpy(reader), 11 * value * ONES)
    assert driver.calls["cuStreamSynchronize"] == 0


@pytest.mark.parametrize("capturing", ["torch", "cupy"])
def test_a_mixed_call_joins_the_graph_that_either_captures(driver, program, capturing):
    sys.modules[capturing].stream = 7
    a, b, c = (array(driver, library) for library in ("torch", "cupy", "cupy"))
    driver.cuStreamBeginCapture(7, 0)
    for _ in range(2):
        program["add"](a, b, c)
    status, graph = driver.cuStreamEndCapture(7)
    assert (status.name, driver.streams_launched_on) == ("CUDA_SUCCESS", [7, 7])
    driver.cuGraphLaunch(graph, 7)
    np.testing.assert_array_equal(c.numpy(), 2 * ONES)


@pytest.mark.parametrize("stream", ["7", -1, 1.5])
def test_what_is_no_stream_is_refused(driver, program, stream):
    with pytest.raises(LaunchError, match="is no CUDA stream"):
        program["twice"](array(driver, "torch"), stream=stream)


def test_every_write_counts_as_a_version(driver, program):
    arrays = [array(driver, "torch") for _ in range(3)]
    for _ in range(3):
        program["add"](*arrays)
    assert [each._version for each in arrays] == [0, 0, 3]


@pytest.mark.parametrize(
    ("library", "change", "message"),
    [
        ("torch", {"is_negated": True}, "negatives of its values"),
        ("torch", {"address": 0}, "no memory holds its values"),
        ("torch", {"nbytes": 4}, "no memory holds its values"),
        ("cupy", {"address": 0}, "no memory holds its values"),
    ],
)
def test_a_repeat_refuses_what_a_first_call_would(driver, program, library, change, message):
    program["twice"](array(driver, library))
    vars(changed := array(driver, library)).update(change)
    with pytest.raises(LaunchError, match=f"argument 0 of @twice.*{message}"):
        program["twice"](changed)
