import pytest
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp, f32
from xdsl.ir import Block, Region

import vyre_dialect
from support.cases import Case
from vyre_dialect.ir.mma_ops import F16_PAIR, FmaOp, MmaOp
from vyre_dialect.passes.promote.idiom import broken_rule
from vyre_dialect.passes.promote.promote_fma import PromoteFma
from vyre_dialect.upstream.context import make_context
from vyre_dialect.upstream.text.parser import parse_module


def _warp(scalar: bool = False, b_order: tuple[int, ...] = (0, 1, 0, 1)) -> Case:
    """One warp loads its registers as the PTX manual lays them out, and multiplies them by the idiom."""
    pair, lines = "vector<2xf16>", []
    for name, buffer, row, column in [
        *((f"a{n}", "%A", f"%r{n % 2}", f"%k{n // 2}") for n in range(4)),
        *((f"b{n}", "%B", "%r0", f"%k{n}") for n in range(2)),
    ]:
        shape = "16x16" if buffer == "%A" else "8x16"
        lines.append(f"%{name}{'p' * scalar} = vector.load {buffer}[{row}, {column}] : memref<{shape}xf16>, {pair}")
        if scalar:
            lines.append(f"%{name}w = vector.bitcast %{name}p : {pair} to vector<1xf32>")
            lines.append(f"%{name} = vector.extract %{name}w[0] : f32 from vector<1xf32>")
    cells = [f"%C[%r{n // 2}, %{'odd' if n % 2 else 'k0'}] : memref<16x8xf32>" for n in range(4)]
    lines += [f"%c{n} = memref.load {cell}" for n, cell in enumerate(cells)]
    op, types = ("math.fma", "f32") if scalar else ("vyre.fma", f"{pair}, f32")
    lines += [f"%d{n} = {op} %a{n}, %b{b}, %c{n} : {types}" for n, b in enumerate(b_order)]
    lines += [f"memref.store %d{n}, {cell}" for n, cell in enumerate(cells)]
    constants = " ".join(f"%n{n} = arith.constant {n} : index" for n in (1, 2, 4, 8, 32))
    return Case.of(f"""
// args: A:f16:16x16 B:f16:8x16 C:f32:16x8
// numpy: C += A @ B.T
// expect: mma
func.func @main(%A: memref<16x16xf16>, %B: memref<8x16xf16>, %C: memref<16x8xf32>) {{
  {constants}
  gpu.launch blocks(%x, %y, %z) in (%gx = %n1, %gy = %n1, %gz = %n1)
             threads(%lane, %ty, %tz) in (%sx = %n32, %sy = %n1, %sz = %n1) {{
    %r0 = arith.divui %lane, %n4 : index
    %r1 = arith.addi %r0, %n8 : index
    %quad = arith.remui %lane, %n4 : index
    %k0 = arith.muli %quad, %n2 : index
    %k1 = arith.addi %k0, %n8 : index
    %odd = arith.addi %k0, %n1 : index
    {" ".join(lines)}
    gpu.terminator
  }}
  return
}}""")


def test_the_idiom_multiplies():
    _warp().check()


def test_scalar_fmas_multiply_when_declared_to_hold_fragments():
    _warp(scalar=True).check(assume_fragments=True)


def test_a_leftover_is_an_error_that_names_the_rule():
    case = _warp(b_order=(0, 0, 1, 1))
    with pytest.raises(vyre_dialect.VyreError, match="out of their cycle"):
        case.compile()
    assert all("cycle" in broken_rule(op) for op in parse_module(case.text).walk() if isinstance(op, FmaOp))


def test_the_builder_gives_what_the_pass_takes():
    block = Block(arg_types=[F16_PAIR] * 6 + [f32] * 4)
    ops = vyre_dialect.build_fma_idiom(block.args[:4], block.args[4:6], block.args[6:])
    block.add_ops([*ops, func.ReturnOp(*ops)])
    module = ModuleOp([func.FuncOp("main", (block.arg_types, [f32] * 4), Region(block))])
    PromoteFma().apply(make_context(), module)
    module.verify()
    (mma,) = (op for op in module.walk() if isinstance(op, MmaOp))
    assert [register for fragment in mma.operands for register in fragment.owner.operands] == list(block.args)


def test_the_builder_counts_its_registers():
    with pytest.raises(vyre_dialect.VyreError, match="4 a, 2 b and 4 c registers, not 0"):
        vyre_dialect.build_fma_idiom([], [], [])
