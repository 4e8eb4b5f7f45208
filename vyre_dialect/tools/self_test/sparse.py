"""The programs of the rows for 2:4 sparsity."""

from dataclasses import dataclass

import numpy as np

from vyre_dialect.runtime.calls.scalars import HostArray, scalar_type
from vyre_dialect.runtime.sparsity import pack_sparse
from vyre_dialect.tools.self_test.workloads import Workload

_M, _N = 64, 32


@dataclass(frozen=True)
class SparseProduct(Workload):
    """C = A * B^T by one block, on tiles. The arguments are A's kept values, its metadata, B and C."""

    element: str = "f16"

    @property
    def _k(self) -> int:
        return 64 if self.element == "i8" else 32

    @property
    def _sum_type(self) -> str:
        return "i32" if self.element == "i8" else "f32"

    @property
    def _shapes(self) -> dict[str, str]:
        return {
            "a": f"{_M}x{self._k // 2}x{self.element}",
            "e": f"{_M}x{self._k // 8}xi8",
            "b": f"{_N}x{self._k}x{self.element}",
            "c": f"{_M}x{_N}x{self._sum_type}",
        }

    def _body(self) -> str:
        shapes = self._shapes
        a, e, b, c = (f"!vyre.tile<{shape}>" for shape in shapes.values())
        loads = "\n".join(
            f"%{x} = vyre.tile.load %{x.upper()}[%c0, %c0] : memref<{shapes[x]}> -> !vyre.tile<{shapes[x]}>"
            for x in "aeb"
        )
        return f"""{loads}
            %zeros = vyre.tile.splat %zero : {self._sum_type} -> {c}
            %d = vyre.tile.dot %a, transpose %b, %zeros metadata(%e : {e}) : {a}, {b}, {c}
            vyre.tile.store %d, %C[%c0, %c0] : {c}, memref<{shapes["c"]}>"""

    def source(self) -> str:
        return f"""
        func.func @product({", ".join(f"%{x.upper()}: memref<{shape}>" for x, shape in self._shapes.items())}) {{
          {" ".join(f"%c{n} = arith.constant {n} : index" for n in (0, 1, 2, 4, 8, 16, 32, 64, 128))}
          %zero = arith.constant {"0" if self.element == "i8" else "0.0"} : {self._sum_type}
          gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
                     threads(%t, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {{
            {self._body()}
            gpu.terminator
          }}
          return
        }}"""

    def arguments(self, rng: np.random.Generator) -> list[HostArray]:
        is_kept = rng.permuted(np.tile([1, 1, 0, 0], (_M, self._k // 4, 1)), axis=2).reshape(_M, -1)
        a, b = rng.integers(1, 4, is_kept.shape) * is_kept, rng.integers(-2, 3, (_N, self._k))
        a, b = (each.astype(np.float32).astype(scalar_type(self.element).dtype) for each in (a, b))
        return [*pack_sparse(a), b, np.zeros((_M, _N), scalar_type(self._sum_type).dtype)]

    def wanted(self, arguments: list[HostArray]) -> HostArray:
        values, metadata, b, c = arguments
        positions = (metadata[:, :, None] >> np.arange(0, 8, 2) & 3).reshape(_M, -1) + np.arange(self._k // 2) // 2 * 4
        return np.einsum("mk,nmk->mn", values.astype(np.float32), b.astype(np.float32)[:, positions]).astype(c.dtype)


@dataclass(frozen=True)
class SparseWarpgroupProduct(SparseProduct):
    """The same by one `wgmma.sp`. Only the lanes that the selector names hold metadata."""

    selector: int = 0

    def _body(self) -> str:
        shapes, sums = self._shapes, f"!vyre.fragment<acc, {_M}x{_N}xf32>"
        a, b = f"!vyre.descriptor<a, {_M}x16x{self.element}>", f"!vyre.descriptor<b, 16x{_N}x{self.element}>"

        def staged(x: str, rows: int, cols: int, descriptor: str) -> str:
            stage, line = f"memref<{shapes[x]}, #vyre.arrangement<swizzled>, 3>", f"vector<{cols}x{self.element}>"
            return f"""%stage_{x} = vyre.stage : {stage}
            scf.for %row = %t to %c{rows} step %c128 {{
              %line = vector.load %{x.upper()}[%row, %c0] : memref<{shapes[x]}>, {line}
              vector.store %line, %stage_{x}[%row, %c0] : {stage}, {line}
            }}
            %{x} = vyre.descriptor %stage_{x}[%c0, %c0] : {stage} -> {descriptor}"""

        return f"""{staged("a", _M, 16, a)}
            {staged("b", _N, 32, b)}
            %upper = affine.apply affine_map<(t) -> (t floordiv 32 * 16 + t mod 32 floordiv 4)>(%t)
            %lower = arith.addi %upper, %c8 : index
            %first = affine.apply affine_map<(t) -> (t mod 2 * 2)>(%t)
            %second = arith.addi %first, %c1 : index
            %e0 = memref.load %E[%upper, %first] : memref<{shapes["e"]}>
            %e1 = memref.load %E[%upper, %second] : memref<{shapes["e"]}>
            %e2 = memref.load %E[%lower, %first] : memref<{shapes["e"]}>
            %e3 = memref.load %E[%lower, %second] : memref<{shapes["e"]}>
            %own = vector.from_elements %e0, %e1, %e2, %e3 : vector<4xi8>
            %none = arith.constant dense<0> : vector<4xi8>
            %pair = affine.apply affine_map<(t) -> (t mod 4 floordiv 2)>(%t)
            %is_selected = arith.cmpi eq, %pair, %c{self.selector} : index
            %e = arith.select %is_selected, %own, %none : vector<4xi8>
            vyre.proxy_fence
            gpu.barrier
            %zeros = vyre.fill %zero : f32 -> {sums}
            %ready = vyre.warpgroup_fence %zeros : {sums}
            %d = vyre.warpgroup_mma_sparse %a, %b, %ready metadata %e {{selector = {self.selector}}}
                : {a}, {b}, {sums}, vector<4xi8>
            vyre.warpgroup_commit
            %done = vyre.warpgroup_wait 0, %d : {sums}
            vyre.store %done, %C[%c0, %c0] : {sums}, memref<{shapes["c"]}>"""
