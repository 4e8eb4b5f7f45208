"""The peer: a softmax, a layer norm and an RMS norm in Triton, with one row in each program.

As a script, it compiles them without a GPU and prints their PTX as JSON. It imports nothing of this project.
"""

import json
import sys

import triton
import triton.language as tl


@triton.jit
def softmax(x, y, COLS: tl.constexpr):
    cells = tl.program_id(0) * COLS + tl.arange(0, COLS)
    row = tl.load(x + cells).to(tl.float32)
    weights = tl.exp(row - tl.max(row, 0))
    tl.store(y + cells, (weights / tl.sum(weights, 0)).to(tl.float16))


@triton.jit
def layer_norm(x, weight, bias, y, COLS: tl.constexpr):
    cols = tl.arange(0, COLS)
    cells = tl.program_id(0) * COLS + cols
    row = tl.load(x + cells).to(tl.float32)
    centred = row - tl.sum(row, 0) / COLS
    scale = tl.rsqrt(tl.sum(centred * centred, 0) / COLS + 1e-5)
    result = centred * scale * tl.load(weight + cols).to(tl.float32) + tl.load(bias + cols).to(tl.float32)
    tl.store(y + cells, result.to(tl.float16))


@triton.jit
def rms_norm(x, weight, y, COLS: tl.constexpr):
    cols = tl.arange(0, COLS)
    cells = tl.program_id(0) * COLS + cols
    row = tl.load(x + cells).to(tl.float32)
    scale = tl.rsqrt(tl.sum(row * row, 0) / COLS + 1e-5)
    tl.store(y + cells, (row * scale * tl.load(weight + cols).to(tl.float32)).to(tl.float16))


def ptx(name, cols, sm, warps):
    """With the length known and the pointers aligned, as our kernel has them. So it needs no mask."""
    kernel = globals()[name]
    pointers = kernel.arg_names[:-1]
    signature = dict.fromkeys(pointers, "*fp16") | {"COLS": "constexpr"}
    aligned = {(position,): [["tt.divisibility", 16]] for position in range(len(pointers))}
    source = triton.compiler.ASTSource(kernel, signature, {"COLS": cols}, aligned)
    return triton.compile(source, triton.backends.compiler.GPUTarget("cuda", sm, 32), {"num_warps": warps}).asm["ptx"]


if __name__ == "__main__":
    print(json.dumps([ptx(**settings) for settings in json.loads(sys.argv[1])]))
