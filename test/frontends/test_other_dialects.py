"""A framework's dialect that cannot be read gets an error that names the op and the way round."""

import sys

import pytest

import vyre_dialect


@pytest.mark.parametrize(
    ("op", "message"),
    [
        ("stablehlo.abs %a : tensor<2xf32>", r"stablehlo.abs is StableHLO.*pip install 'vyre-dialect\[jax\]'"),
        ("tosa.cast %a : (tensor<2xf32>) -> tensor<2xf32>", "tosa.cast.*export to linalg"),
        ("tosa.add %a, %a : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>", "tosa.add.*export to linalg"),
        ("torch.aten.abs %a", "torch.aten.abs.*linalg-on-tensors"),
    ],
)
def test_the_way_round(op, message, monkeypatch):
    monkeypatch.setitem(sys.modules, "jaxlib", None)
    with pytest.raises(vyre_dialect.CompileError, match=f"<source>:2:3: error: .*{message}"):
        vyre_dialect.compile(
            f"func.func @f(%a: tensor<2xf32>) -> tensor<2xf32> {{\n  %r = {op}\n  return %r : tensor<2xf32>\n}}"
        )
