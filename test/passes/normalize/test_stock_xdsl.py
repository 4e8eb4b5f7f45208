"""IR that xDSL's own parser built, as a user's tools would hand it over, normalises as ours does."""

from functools import partial

import pytest
from xdsl.context import Context
from xdsl.dialects import get_all_dialects
from xdsl.parser import Parser

from support.cases import Case, case
from support.interpreter import interpret
from support.normal_form import programs
from vyre_dialect.passes.normalize.normalize import Normalize
from vyre_dialect.upstream.verify import verify_module

NAMED_OPS = Case.of(
    """
// args: A:f32:3x4 b:f32:3 X:f32:1x2x4x4 W:f32:3x2x2x2 Y:f32:1x3x2x2
// numpy: result = (A @ A.T + b).sum(0) + 2; Y += np.einsum("ncyrxs,fcrs->nfyx", X.reshape(1, 2, 2, 2, 2, 2), W)
!a = tensor<3x4xf32>
!c = tensor<3x3xf32>
func.func @main(%A: !a, %b: tensor<3xf32>, %X: memref<1x2x4x4xf32>, %W: memref<3x2x2x2xf32>, %Y: memref<1x3x2x2xf32>)
    -> tensor<3xf32> {
  %two = arith.constant 2.0 : f32
  %0 = tensor.empty() : tensor<4x3xf32>
  %1 = tensor.empty() : !c
  %At = linalg.transpose ins(%A : !a) outs(%0 : tensor<4x3xf32>) permutation = [1, 0]
  %rows = linalg.broadcast ins(%b : tensor<3xf32>) outs(%1 : !c) dimensions = [0]
  %C = linalg.matmul ins(%A, %At : !a, tensor<4x3xf32>) outs(%rows : !c) -> !c
  %twos = linalg.fill ins(%two : f32) outs(%b : tensor<3xf32>) -> tensor<3xf32>
  %sums = linalg.reduce ins(%C : !c) outs(%twos : tensor<3xf32>) dimensions = [0] (%x: f32, %total: f32) {
    %sum = arith.addf %x, %total : f32
    linalg.yield %sum : f32
  }
  linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>}
      ins(%X, %W : memref<1x2x4x4xf32>, memref<3x2x2x2xf32>) outs(%Y : memref<1x3x2x2xf32>)
  return %sums : tensor<3xf32>
}""",
    "named_ops",
)
READABLE = ("output_that_is_also_an_input", "loop_swaps_its_tensors", "overlapping_read_and_write")


@pytest.mark.parametrize(
    "program",
    [NAMED_OPS, case("forms_window"), *(each for each in programs("tensors", "vectors") if each.name in READABLE)],
    ids=str,
)
def test_stock_ir(program):
    context = Context()
    for name, loader in get_all_dialects().items():
        context.register_dialect(name, loader)
    module = Parser(context, program.text).parse_module()
    verify_module(module)
    Normalize().apply(context, module)
    module.verify()
    program.check_run(partial(interpret, module))
