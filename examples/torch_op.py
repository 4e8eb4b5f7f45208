"""A compiled program as a PyTorch custom op. On a GPU it runs on the current stream; on a CPU, on the simulator."""

from pathlib import Path

import torch

import vyre_dialect

program = vyre_dialect.compile(Path(__file__).with_name("linear_gelu.mlir"))


@torch.library.custom_op("example::linear_gelu", mutates_args=())
def linear_gelu(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return torch.as_tensor(program(x.contiguous(), weight, bias))  # results on the host are numpy arrays


@linear_gelu.register_fake
def _shape_for_torch_compile(x, weight, bias):
    return x.new_empty(x.shape[0], weight.shape[0])


device = "cuda" if torch.cuda.is_available() else "cpu"
x, weight = (torch.randn(rows, 256, device=device).half() / 4 for rows in (48, 128))
bias = torch.randn(128, device=device)
wanted = torch.nn.functional.gelu(x.float() @ weight.float().T + bias).half()
torch.testing.assert_close(linear_gelu(x, weight, bias), wanted, atol=2e-3, rtol=2e-3)
print(f"example::linear_gelu matches PyTorch on {device}")
