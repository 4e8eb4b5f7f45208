"""Host code computes what a kernel would."""

import math

import pytest
from xdsl.dialects import arith
from xdsl.dialects import math as math_dialect

from vyre_dialect import LaunchError
from vyre_dialect.runtime.calls.arithmetic import evaluate
from vyre_dialect.runtime.calls.scalars import scalar_type

NAN = math.nan


@pytest.mark.parametrize(
    ("name", "operands", "types", "wanted"),
    [
        ("addi", (127, 1), "i8", -128),
        ("divsi", (-7, 2), "i32", -3),
        ("remsi", (-7, 2), "i32", -1),
        ("floordivsi", (-7, 2), "index", -4),
        ("ceildivsi", (-7, 2), "index", -3),
        ("ceildivui", (-7, 2), "i8", 125),
        ("divui", (-2, 2), "i8", 127),
        ("shrui", (-128, 7), "i8", 1),
        ("shrsi", (-128, 7), "i8", -1),
        ("shli", (1, -1), "i64", 0),
        ("minui", (-1, 3), "i16", 3),
        ("cmpi.ult", (3, -1), "i32 i1", -1),
        ("cmpi.slt", (3, -1), "i32 i1", 0),
        ("cmpf.olt", (NAN, 1.0), "f32 i1", 0),
        ("cmpf.ult", (NAN, 1.0), "f32 i1", -1),
        ("cmpf.one", (2.0, 1.0), "f32 i1", -1),
        ("select", (-1, 2.5, 3.5), "i1 f32", 2.5),
        ("extui", (-1,), "i8 i32", 255),
        ("extsi", (-1,), "i1 i32", -1),
        ("uitofp", (-1,), "i8 f16", 255.0),
        ("fptosi", (-2.9,), "f32 i32", -2),
        ("bitcast", (1.0,), "f32 i32", 0x3F800000),
        ("addf", (2048.0, 1.0), "f16", 2048.0),
        ("divf", (1.0, 0.0), "f32", math.inf),
        ("maxnumf", (NAN, 1.0), "f32", 1.0),
        ("fma", (1 + 2**-30, 1 - 2**-30, -1.0), "f64", -(2**-60)),
        ("fma", (1e308, 10.0, -1e308), "f64", math.inf),
        ("powf", (-math.inf, 0.5), "f64", math.inf),
        ("fpowi", (-1.0, 2**60 + 1), "f64", -1.0),
        ("truncf", (1 + 2**-8 + 2**-40,), "f64 bf16", 1 + 2**-7),
        ("truncf", (1 + 2**-4 + 2**-40,), "f64 f8E4M3FN", 1.125),
        ("round", (0.49999999999999994,), "f64", 0.0),
        ("round", (-2.5,), "f32", -3.0),
        ("mului_extended.high", (-1, -1), "i8", -2),
        ("addui_extended.high", (-1, 1), "i8 i1", -1),
        ("ctlz", (4,), "i8", 5),
        ("cttz", (0,), "i8", 8),
        ("ipowi", (-1, -3), "i32", -1),
    ],
)
def test_values(name, operands, types, wanted):
    names = types.split()
    assert evaluate(name, operands, scalar_type(names[0]), scalar_type(names[-1])) == wanted


def test_every_op_is_known():
    variants = {"cmpi": ".eq", "cmpf": ".oeq"}
    for op in (*arith.Arith.operations, *math_dialect.Math.operations):
        name, arity = op.name.partition(".")[2], len(op.get_irdl_definition().operands)
        if arity:
            evaluate(name + variants.get(name, ""), [1] * arity, scalar_type("i32"), scalar_type("f32"))


def test_division_by_zero_is_an_error():
    with pytest.raises(LaunchError, match="divides by zero in remui"):
        evaluate("remui", (1, 0), scalar_type("index"), scalar_type("index"))
