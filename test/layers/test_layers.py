"""Layers as torch-mlir exports them: they reach `wgmma` at a real size, and are right at a small one."""

import numpy as np
import pytest

import vyre_dialect

torch = pytest.importorskip("torch", reason="PyTorch is not installed")
fx = pytest.importorskip("torch_mlir.fx", reason="torch-mlir is not installed")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore")


def _heads(x):
    return x.unflatten(-1, (-1, 64)).transpose(1, 2)


def mlp_with_residual_norm(x, up, down):
    total = x + F.linear(F.relu(F.linear(x, up)), down)
    return total, F.layer_norm(total, total.shape[-1:])


def widened_and_clamped(x, first, second):
    return ((x @ first).float().clamp(0, 6) @ second.float()).to(x.dtype)


def rotated_attention(x, weight, out):
    q = _heads(F.linear(x, weight))
    low, high = q.chunk(2, -1)
    mixed = F.scaled_dot_product_attention(q + torch.cat([-high, low], -1), _heads(x), q, is_causal=True)
    return F.linear(mixed.transpose(1, 2).flatten(2), out)


# Each with its type, and the places of its weights' products among all.
LAYERS = [
    (mlp_with_residual_norm, torch.float16, 2, [0, 1]),
    (widened_and_clamped, torch.bfloat16, 2, [0, 1]),
    (rotated_attention, torch.bfloat16, 3, [0, 1, 2]),
]


def _compiled(function, arguments):
    module = type("Layer", (torch.nn.Module,), {"forward": lambda _, *inputs: function(*inputs)})()
    text = str(fx.export_and_import(module, *arguments, output_type="linalg-on-tensors"))
    return vyre_dialect.compile(text, "sm_90a", round_probabilities=True)


def _shapes(rows, width):
    return (2, rows, width), (width, width), (width, width)


@pytest.mark.parametrize(("function", "dtype", "products", "weights"), LAYERS)
def test_each_product_runs_once_on_tensor_cores(function, dtype, products, weights):
    program = _compiled(function, [torch.empty(shape, dtype=dtype) for shape in _shapes(1024, 2048)])
    paths = [schedule["path"] for schedule in program.schedules]
    assert len(paths) == products
    assert "cooperative" not in paths
    assert {paths[place] for place in weights} == {"wgmma"}


@pytest.mark.parametrize(("function", "dtype"), [layer[:2] for layer in LAYERS])
def test_values_are_as_good_as_pytorchs(function, dtype):
    torch.manual_seed(0)
    arguments = [(torch.randn(shape) / (11 if len(shape) == 2 else 1)).to(dtype) for shape in _shapes(24, 128)]
    results = (
        _compiled(function, arguments)(*arguments, device="sim"),
        function(*arguments),
        function(*(argument.double() for argument in arguments)),
    )
    for ours, eager, exact in zip(*(each if isinstance(each, tuple) else [each] for each in results), strict=True):
        values = ours.double() if isinstance(ours, torch.Tensor) else torch.from_numpy(ours.astype(np.float64))
        allowed = 3 * (eager - exact).abs().max() + torch.finfo(dtype).eps * exact.abs().max()
        assert (values - exact).abs().max() <= allowed
