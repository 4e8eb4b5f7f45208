"""Attention whose right answer is exact: scores lie so far apart that each weight is one or zero."""

from dataclasses import dataclass

import numpy as np

from vyre_dialect.runtime.calls.scalars import HostArray
from vyre_dialect.tools.self_test.workloads import Workload

_HEADS, _DEPTH = 2, 64


@dataclass(frozen=True)
class CausalAttention(Workload):
    """The last query sees every key. The output is each sum plus its row's total, which needs no division."""

    queries: int
    keys: int

    def source(self) -> str:
        q, k = (f"memref<{_HEADS}x{rows}x{_DEPTH}xf16>" for rows in (self.queries, self.keys))
        out = q.replace("f16", "f32")
        sizes = {"heads": _HEADS, "m": self.queries, "n": self.keys, "depth": _DEPTH, "first": 0}
        constants = "  ".join(f"%{name} = arith.constant {size} : index" for name, size in sizes.items())

        def loading(buffer: str, type: str) -> str:
            load = f"%x = memref.load %{buffer}[%h, %row, %col] : {type}"
            return f"{{ ^bb0(%h: index, %row: index, %col: index): {load}  vyre.chain.yield %x : f16 }}"

        return f"""func.func @attention(%Q: {q}, %K: {k}, %V: {k}, %O: {out}) {{
  {constants}
  %reach = arith.constant {self.keys - self.queries + 1} : index  %scale = arith.constant 256.0 : f32
  vyre.chain batch(%heads) m(%m) n(%n) k(%depth) d(%depth) attributes {{base_two, masks}} range {{
  ^bb0(%h: index, %i: index):
    %end = arith.addi %i, %reach : index  vyre.chain.yield %first, %end : index, index
  }} lhs {loading("Q", q)} rhs {loading("K", k)} score {{
  ^bb0(%h: index, %i: index, %j: index, %sum: f32):
    %score = arith.mulf %sum, %scale : f32  vyre.chain.yield %score : f32
  }} weight {{
  ^bb0(%h: index, %i: index, %j: index, %sum: f32, %e: f32):
    %weight = arith.truncf %e : f32 to f16  vyre.chain.yield %weight, %e : f16, f32
  }} values {loading("V", k)} result {{
  ^bb0(%h: index, %i: index, %d: index, %sum: f32, %maximum: f32, %total: f32):
    %x = arith.addf %sum, %total : f32  memref.store %x, %O[%h, %i, %d] : {out}  vyre.chain.yield
  }}
  return
}}"""

    def arguments(self, rng: np.random.Generator) -> list[HostArray]:
        shapes = [(_HEADS, rows, _DEPTH) for rows in (self.queries, self.keys, self.keys)]
        return [*(rng.integers(-1, 2, shape).astype(np.float16) for shape in shapes), np.zeros(shapes[0], np.float32)]

    def wanted(self, arguments: list[HostArray]) -> HostArray:
        q, k, v = (each.astype(np.float32) for each in arguments[:3])
        is_seen = np.arange(self.keys) <= np.arange(self.keys - self.queries, self.keys)[:, None]
        scores = np.where(is_seen, q @ k.swapaxes(1, 2), -np.inf)
        weights = (scores == scores.max(-1, keepdims=True)).astype(np.float32)
        return weights @ (v + 1)
