"""The arith and math ops as WGSL expressions."""

import math
from collections.abc import Sequence

from xdsl.dialects import arith
from xdsl.dialects.builtin import IndexType, IntegerAttr, f16, f32, i1, i32
from xdsl.ir import Attribute, Operation

from vyre_dialect.backend.wgsl_abi import INDEX_LIMIT
from vyre_dialect.ir.approximations import ERF_END, ERF_TAIL, LOG2_ERFC, TANH_EDGE, TANH_TAIL
from vyre_dialect.ir.diagnostics import error_at

_TYPES: dict[Attribute, str] = {f32: "f32", f16: "f16", i32: "i32", IndexType(): "i32", i1: "bool"}


def type_name(op: Operation, type: Attribute) -> str:
    if type not in _TYPES:
        raise error_at(op, f"WGSL has no {type}; use f32, f16 or i32, or compile for an NVIDIA target")
    return _TYPES[type]


def literal(op: Operation, number: float, type: str) -> str:
    if type == "bool":
        return "true" if number else "false"
    if type == "i32":
        if not -INDEX_LIMIT <= number < INDEX_LIMIT:
            raise error_at(op, f"an index is an i32 in WGSL, which cannot hold {number}; use smaller sizes")
        return f"i32({number})"
    if math.isfinite(number):
        return f"{type}({float(number)!r}f)" if type == "f16" else f"{float(number)!r}f"
    return f"{type}(from_bits({int.from_bytes(f32.pack((number,)), 'little'):#x}u))"


def _polynomial(variable: str, coefficients: Sequence[float]) -> str:
    first, *others = coefficients
    return f"{first:.9g} + {variable} * ({_polynomial(variable, others)})" if others else f"{first:.9g}"


# Each comes after those that it calls. WGSL may assume that no float is NaN, so the bits are asked instead.
HELPERS = {
    "from_bits": "(bits: u32) -> f32 { return bitcast<f32>(bits); }",
    "is_nan": "(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) > 0x7f800000u; }",
    "with_sign": """(x: f32, y: f32) -> f32 {
    return bitcast<f32>(bitcast<u32>(abs(x)) | (bitcast<u32>(y) & 0x80000000u));
}""",
    "or_nan": "(x: f32, y: f32, usual: f32) -> f32 { return select(usual, x + y, is_nan(x) || is_nan(y)); }",
    "or_number": "(x: f32, y: f32, usual: f32) -> f32 { return select(select(usual, x, is_nan(y)), y, is_nan(x)); }",
    "tanh_of": f"""(x: f32) -> f32 {{
    let z = x * x;
    let near = x + x * z * ({_polynomial("z", TANH_TAIL)});
    let far = with_sign(1.0 - 2.0 / (exp(2.0 * min(abs(x), 20.0)) + 1.0), x);
    return or_nan(x, x, select(far, near, abs(x) < {TANH_EDGE}));
}}""",
    "erf_of": f"""(x: f32) -> f32 {{
    let z = x * x;
    let t = min(abs(x), {ERF_END}) - 1.0;
    let near = x + x * ({_polynomial("z", ERF_TAIL)});
    let far = with_sign(1.0 - exp2({_polynomial("t", LOG2_ERFC)}), x);
    return or_nan(x, x, select(far, near, abs(x) < 1.0));
}}""",
    "expm1_of": f"""(x: f32) -> f32 {{
    return select(exp(x) - 1.0, x * ({_polynomial("x", [1 / math.factorial(n) for n in range(1, 9)])}), abs(x) < 0.5);
}}""",
    "log1p_of": f"""(x: f32) -> f32 {{
    let s = x / (x + 2.0);
    let z = s * s;
    return select(log(1.0 + x), s * ({_polynomial("z", [2 / n for n in range(1, 17, 2)])}), abs(x) < 0.5);
}}""",
    "power": """(x: f32, y: f32) -> f32 {
    if (y == trunc(y) && abs(y) < 2e9) {
        var result = 1.0;
        var square = x;
        for (var rest = u32(abs(y)); rest != 0u; rest >>= 1u) {
            result *= select(1.0, square, (rest & 1u) != 0u);
            square *= square;
        }
        return select(result, 1.0 / result, y < 0.0);
    }
    return pow(select(x, abs(x), y == trunc(y)), y);
}""",
}

_INTEGER = {
    **{f"arith.{name}i": f"{{0}} {sign} {{1}}" for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))},
    **{f"arith.{name}i": f"{{0}} {sign} {{1}}" for name, sign in (("and", "&"), ("or", "|"), ("xor", "^"))},
    "arith.divsi": "{0} / {1}",
    "arith.remsi": "{0} - {0} / {1} * {1}",  # Vulkan leaves % of a negative number undefined
    "arith.divui": "i32(u32({0}) / u32({1}))",
    "arith.remui": "i32(u32({0}) % u32({1}))",
    "arith.floordivsi": "{0} / {1} - i32({0} / {1} * {1} != {0} && ({0} ^ {1}) < 0)",
    "arith.ceildivsi": "{0} / {1} + i32({0} / {1} * {1} != {0} && ({0} ^ {1}) >= 0)",
    "arith.ceildivui": "i32(u32({0}) / u32({1})) + i32(u32({0}) % u32({1}) != 0u)",
    "arith.minsi": "min({0}, {1})",
    "arith.maxsi": "max({0}, {1})",
    "arith.minui": "i32(min(u32({0}), u32({1})))",
    "arith.maxui": "i32(max(u32({0}), u32({1})))",
    "arith.shli": "{0} << u32({1})",
    "arith.shrsi": "{0} >> u32({1})",
    "arith.shrui": "i32(u32({0}) >> u32({1}))",
    "math.absi": "abs({0})",
    "math.ctlz": "countLeadingZeros({0})",
    "math.cttz": "countTrailingZeros({0})",
    "math.ctpop": "countOneBits({0})",
}
_EXACT_FLOAT = {
    **{f"arith.{name}f": f"{{0}} {sign} {{1}}" for name, sign in (("add", "+"), ("sub", "-"), ("mul", "*"))},
    "arith.negf": "-{0}",
    "math.absf": "abs({0})",
}
# These compute in f32.
_FLOAT = {
    "arith.divf": "{0} / {1}",
    "arith.maximumf": "or_nan({0}, {1}, max({0}, {1}))",
    "arith.minimumf": "or_nan({0}, {1}, min({0}, {1}))",
    "arith.maxnumf": "or_number({0}, {1}, max({0}, {1}))",
    "arith.minnumf": "or_number({0}, {1}, min({0}, {1}))",
    **dict.fromkeys(("math.fma", "vector.fma"), "fma({0}, {1}, {2})"),
    **{f"math.{name}": f"{name}({{0}})" for name in ("floor", "ceil", "trunc", "sqrt", "exp", "exp2", "log", "log2")},
    **{f"math.{name}": f"{name}({{0}})" for name in ("sin", "cos", "tan", "asin", "acos", "atan", "cosh")},
    **{f"math.{name}": f"{name}_of({{0}})" for name in ("tanh", "erf", "expm1", "log1p")},
    "math.atan2": "atan2({0}, {1})",
    "math.sinh": "0.5 * (expm1_of({0}) - expm1_of(-{0}))",
    "math.asinh": "with_sign(log1p_of(abs({0}) + {0} * {0} / (1.0 + sqrt({0} * {0} + 1.0))), {0})",
    "math.acosh": "log1p_of({0} - 1.0 + sqrt({0} - 1.0) * sqrt({0} + 1.0))",
    "math.atanh": "0.5 * (log1p_of({0}) - log1p_of(-{0}))",
    "math.cbrt": "with_sign(pow(abs({0}), 1.0 / 3.0), {0})",
    "math.copysign": "with_sign({0}, {1})",
    "math.log10": f"log2({{0}}) * {math.log10(2)}",
    **dict.fromkeys(("math.powf", "math.fpowi"), "power({0}, {1})"),
    "math.round": "trunc({0}) + with_sign(f32(abs({0} - trunc({0})) >= 0.5), {0})",
    "math.roundeven": "round({0})",
    "math.rsqrt": "inverseSqrt({0})",
}
# op: whether it reads an integer as signed
_CASTS = {
    **dict.fromkeys(("arith.extf", "arith.truncf", "arith.fptosi", "arith.sitofp", "arith.extsi"), True),
    **dict.fromkeys(("arith.index_cast", "arith.trunci"), True),
    **dict.fromkeys(("arith.extui", "arith.uitofp", "arith.fptoui"), False),
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def expression(op: Operation, operands: Sequence[str], types: Sequence[str], result: str) -> str | None:
    """One element of the op's result, from one element of each operand; None for an op of another kind."""
    name = op.name
    if name in _INTEGER:
        if result != "bool":
            return _INTEGER[name].format(*operands)
        return f"(({_INTEGER[name].format(*(f'i32({operand})' for operand in operands))}) & 1) != 0"
    if name in _EXACT_FLOAT:
        return _EXACT_FLOAT[name].format(*operands)
    if name in _FLOAT:
        return _as(result, "f32", _FLOAT[name].format(*_all_as("f32", types, operands)))
    if name in _CASTS:
        return _cast(operands[0], types[0], result, _CASTS[name]) if _rounds_to_nearest(op) else None
    if isinstance(op, arith.CmpiOp):
        predicate = arith.CMPI_COMPARISON_OPERATIONS[op.predicate.value.data]
        numbers = (_cast(operand, types[0], "i32", is_signed=True) for operand in operands)
        lhs, rhs = (f"u32({number})" if predicate[0] == "u" else number for number in numbers)
        return f"{lhs} {_RELATIONS[predicate[-2:]]} {rhs}"
    if isinstance(op, arith.CmpfOp):
        return _compare_floats(
            arith.CMPF_COMPARISON_OPERATIONS[op.predicate.value.data], *_all_as("f32", types, operands)
        )
    if isinstance(op, arith.SelectOp):
        return "select({2}, {1}, {0})".format(*operands)
    return f"bitcast<{result}>({operands[0]})" if isinstance(op, arith.BitcastOp) else None


def _as(wanted: str, type: str, value: str) -> str:
    return value if type == wanted else f"{wanted}({value})"


def _all_as(wanted: str, types: Sequence[str], values: Sequence[str]) -> list[str]:
    return [_as(wanted, type_, value) for type_, value in zip(types, values, strict=True)]


def _rounds_to_nearest(op: Operation) -> bool:
    mode = op.attributes.get("roundingmode")
    return not isinstance(mode, IntegerAttr) or mode.value.data == 0


def _cast(value: str, source: str, result: str, is_signed: bool) -> str:
    if source == "bool":
        return _as(result, "i32", f"{'-' * is_signed}i32({value})")
    if result == "bool":
        return f"(i32({value}) & 1) != 0"
    return _as(result, source, value) if is_signed else f"{result}(u32({value}))"


def _compare_floats(predicate: str, lhs: str, rhs: str) -> str:
    unordered = f"(is_nan({lhs}) || is_nan({rhs}))"
    if (relation := _RELATIONS.get(predicate[1:])) is None:
        return {"ord": f"!{unordered}", "uno": unordered}.get(predicate, predicate)
    return (
        f"{unordered} || {lhs} {relation} {rhs}" if predicate[0] == "u" else f"!{unordered} && {lhs} {relation} {rhs}"
    )
