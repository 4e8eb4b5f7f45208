"""The sources of the triton_*.ptx files beside this one, which `python triton_kernels.py` writes. It needs no GPU."""

import re
from pathlib import Path

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    v = tl.load(x + row * n + cols, mask=cols < n, other=-float("inf"))
    e = tl.exp(v - tl.max(v, 0))
    tl.store(y + row * n + cols, e / tl.sum(e, 0), mask=cols < n)


@triton.jit
def layer_norm(x, w, b, y, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    cols = tl.arange(0, BLOCK)
    v = tl.load(x + row * n + cols, mask=cols < n, other=0.0).to(tl.float32)
    centred = tl.where(cols < n, v - tl.sum(v, 0) / n, 0.0)
    scale = 1 / tl.sqrt(tl.sum(centred * centred, 0) / n + 1e-5)
    out = centred * scale * tl.load(w + cols, mask=cols < n) + tl.load(b + cols, mask=cols < n)
    tl.store(y + row * n + cols, out.to(tl.float16), mask=cols < n)


@triton.jit
def attention(q, k, v, o, M: tl.constexpr, N: tl.constexpr, D: tl.constexpr):
    rows = tl.program_id(0) * M + tl.arange(0, M)
    d = tl.arange(0, D)
    query = tl.load(q + rows[:, None] * D + d[None, :])
    peak = tl.full([M], -float("inf"), tl.float32)
    total = tl.zeros([M], tl.float32)
    acc = tl.zeros([M, D], tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * M, N):
        cols = start + tl.arange(0, N)
        s = tl.dot(query, tl.load(k + cols[None, :] * D + d[:, None])) * 0.125
        s = tl.where(rows[:, None] >= cols[None, :], s, -1e30)
        new_peak = tl.maximum(peak, tl.max(s, 1))
        p = tl.exp(s - new_peak[:, None])
        fade = tl.exp(peak - new_peak)
        total = total * fade + tl.sum(p, 1)
        acc = tl.dot(p.to(tl.float16), tl.load(v + cols[:, None] * D + d[None, :]), acc * fade[:, None])
        peak = new_peak
    tl.store(o + rows[:, None] * D + d[None, :], (acc / total[:, None]).to(tl.float16))


@triton.jit
def statistics(x, total, peak, where, running, counts, lock, guarded, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at)
    tl.atomic_add(total, tl.sum(v, 0))
    tl.atomic_max(peak, tl.max(v, 0))
    tl.store(where + tl.program_id(0), tl.argmax(v, 0))
    tl.store(running + at, tl.cumsum(v, 0))
    tl.atomic_add(counts + tl.arange(0, 16), tl.histogram(v.to(tl.int32) & 15, 16))
    while tl.atomic_cas(lock, 0, 1) == 1:
        pass
    tl.store(guarded + tl.arange(0, BLOCK), tl.load(guarded + tl.arange(0, BLOCK)) + v)
    tl.debug_barrier()
    tl.atomic_xchg(lock, 0)


@triton.jit
def own_descriptors(a, b, c, n, TILE: tl.constexpr):
    row, col = tl.program_id(0) * 64, tl.program_id(1) * TILE
    lhs = tl.make_tensor_descriptor(a, [n, n], [n, 1], [64, TILE])
    rhs = tl.make_tensor_descriptor(b, [n, n], [n, 1], [TILE, TILE])
    out = tl.make_tensor_descriptor(c, [n, n], [n, 1], [64, TILE])
    acc = tl.zeros([64, TILE], tl.float32)
    for k in range(0, n, TILE):
        acc = tl.dot(lhs.load([row, k]), rhs.load([k, col]), acc)
    out.atomic_add([row, col], acc)


def write(kernel, types, constants, sm, suffix=""):
    signature = dict(zip(kernel.arg_names, types + ["constexpr"] * len(constants), strict=True))
    aligned = {(i,): [["tt.divisibility", 16]] for i, name in enumerate(types) if name.startswith("*")}
    source = ASTSource(kernel, signature, constants, aligned)
    ptx = triton.compile(source, target=GPUTarget("cuda", sm, 32), options={"num_stages": 2}).asm["ptx"]
    ptx = re.sub(r"\s*//.*|(?<=\")/[^\"]*/", "", ptx[: ptx.index("\t.section")])  # comments, folders, DWARF
    Path(__file__).with_name(f"triton_{kernel.__name__}{suffix}.ptx").write_text(ptx.strip() + "\n")


if __name__ == "__main__":
    write(softmax, ["*fp32", "*fp32", "i32"], {"BLOCK": 512}, 80)
    write(layer_norm, ["*fp16"] * 4 + ["i32"], {"BLOCK": 512}, 80)
    write(statistics, ["*fp32"] * 3 + ["*i32", "*fp32", "*i32", "*i32", "*fp32"], {"BLOCK": 128}, 80)
    write(own_descriptors, ["*fp16", "*fp16", "*fp32", "i32"], {"TILE": 32}, 90)
    for sm in (80, 90):
        write(attention, ["*fp16"] * 4, {"M": 64, "N": 32, "D": 32}, sm, f"_sm{sm}")
