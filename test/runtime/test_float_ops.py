"""One sweep of every float op over each type's whole range: in PTX, in WGSL and in host code."""

import math

import numpy as np
import pytest
from xdsl.dialects import math as math_dialect

import vyre_dialect
from support.devices import require_an_adapter
from support.kernels import lowered, run
from support.scalar_ops import FLOAT_OPS, errors, exact_values, mapping, operands
from support.toolchain import assemble
from vyre_dialect.runtime.calls.arithmetic import evaluate
from vyre_dialect.runtime.calls.scalars import scalar_type

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

ULPS = {"f32": 4, "f64": 8}  # narrower types compute in f32, and may then miss the nearest by a hair
TYPES = ["f64", "f32", "f16", "bf16", "f8E4M3FN", "f8E5M2"]


def check(type, inputs, results, flushes=False):
    """With `flushes`, a subnormal operand or result may count as zero."""
    for op, got in zip(FLOAT_OPS, results, strict=True):
        exact, columns = exact_values(op, inputs), [inputs[name][1].astype(np.float64) for name in op.operands]
        error = errors(got, exact)
        if op.name == "math.copysign":
            error[np.isnan(columns[1])] = 0  # widening a NaN need not keep its sign
        for values in (exact, *columns) if flushes else ():
            error[(abs(values) < 2.0**-126) & (values != 0)] = 0
        worst = error.argmax()
        assert error[worst] <= (0 if op.is_exact else ULPS.get(type, 0.51)), (
            f"{op.name}{[column[worst] for column in columns]} gives {got[worst]}, not {exact[worst]}"
        )


@pytest.mark.parametrize(("type", "arch"), [*((each, "sm_89") for each in TYPES), ("bf16", "sm_70"), ("f32", "sm_70")])
def test_in_ptx(type, arch):
    inputs = operands(type, 300)
    text, arguments = mapping([(op.text(type), type) for op in FLOAT_OPS], "", inputs)
    program = lowered(text, arch)
    if type in ("f64", "bf16"):
        assemble(program.ptx)
    check(type, inputs, run(program, *arguments)[len(inputs) :])


@pytest.mark.parametrize("type", ["f32", "f16"])
def test_in_wgsl(type):
    require_an_adapter()
    inputs, results, at_once = operands(type, 600), [], 9  # an adapter binds only so many buffers
    for first in range(0, len(FLOAT_OPS), at_once):
        text, arguments = mapping([(op.text(type), type) for op in FLOAT_OPS[first : first + at_once]], "", inputs)
        vyre_dialect.compile(text, "wgpu")(*arguments)
        results += arguments[len(inputs) :]
    check(type, inputs, results, flushes=True)


@pytest.mark.parametrize("type", TYPES[:4])
def test_on_the_host(type):
    inputs, scalar = operands(type, 60), scalar_type(type)
    columns = {name: values.astype(int if name == "n" else float).tolist() for name, (_, values) in inputs.items()}
    results = [
        [
            evaluate(op.name.split(".")[1], row, scalar, scalar)
            for row in zip(*map(columns.get, op.operands), strict=True)
        ]
        for op in FLOAT_OPS
    ]
    check(type, inputs, np.array(results).astype(scalar.dtype))


def test_the_sweep_has_every_math_op():
    on_integers = {"math.absi", "math.ctlz", "math.cttz", "math.ctpop", "math.ipowi", "math.constant"}
    assert {op.name for op in math_dialect.Math.operations} - on_integers <= {op.name for op in FLOAT_OPS}


def test_the_sweep_sees_a_lost_sign_a_lost_tail_and_an_overflow():
    got, exact = np.float32([0, 0, np.inf, np.nan, 1 + 2**-23]), np.longdouble([-0.0, 1.5e-8, 1e38, 1, 1])
    assert np.all(errors(got, exact) >= [np.inf, 1e6, 1e6, np.inf, 1])


@pytest.mark.parametrize("where", ["sm_80", "wgpu", "host"])
@pytest.mark.parametrize("signedness", "su")
def test_64_bit_integers_round_once(where, signedness):
    """Each lies just past a tie of a narrower float, by less than an f64 holds."""
    expected = {"f32": 2**62 + 2**39, "f16": np.inf} | ({} if where == "wgpu" else {"bf16": 2**62})
    numbers = {2**62 + 2**38 + 1: expected, 2**62 + 2**54 + 1: {"f32": 2**62 + 2**54, "bf16": 2**62 + 2**55}}
    numbers[-(2**62) - 2**38 - 1] = {"f32": -(2**62) - 2**39 if signedness == "s" else 3 * 2**62}
    name = f"{signedness}itofp"
    if where == "host":
        got = {t: [evaluate(name, [n], scalar_type("i64"), scalar_type(t)) for n in numbers] for t in expected}
    else:
        ops = [(f"arith.{name} %n : i64 to {each}", each) for each in expected]
        text, arguments = mapping(ops, "", {"n": ("i64", np.array(list(numbers)))})
        if where == "wgpu":
            require_an_adapter()
        vyre_dialect.compile(text, where)(*arguments)
        got = dict(zip(expected, arguments[1:], strict=True))
    for place, wanted in enumerate(numbers.values()):
        for type_ in wanted.keys() & got.keys():
            assert float(got[type_][place]) == wanted[type_]


@pytest.mark.parametrize("arch", ["sm_80", "wgpu"])
def test_erfc_and_remf_reach_kernels_and_the_host_unchanged(arch):
    if arch == "wgpu":
        require_an_adapter()
    text = """
    func.func @f(%x: tensor<2xf32>, %y: tensor<2xf32>, %s: f32) -> (tensor<2xf32>, tensor<2xf32>, f32, f32) {
      %tails = math.erfc %y : tensor<2xf32>
      %rests = arith.remf %x, %y : tensor<2xf32>
      %tail = math.erfc %s : f32
      %rest = arith.remf %s, %tail : f32
      return %tails, %rests, %tail, %rest : tensor<2xf32>, tensor<2xf32>, f32, f32
    }"""
    x, y = np.float32([1e30, -3e38]), np.float32([4, 8.7])
    tails, rests, tail, rest = vyre_dialect.compile(text, arch)(x, y, 7.0)
    np.testing.assert_allclose([*tails, tail], [math.erfc(each) for each in (*y, 7)], rtol=1e-6)
    np.testing.assert_array_equal([*rests, rest], [*np.fmod(x, y), math.fmod(7, tail)])
