"""The programs of the rows for kernels that are no product."""

from dataclasses import dataclass

import numpy as np

from vyre_dialect.runtime.calls.scalars import HostArray
from vyre_dialect.tools.self_test.workloads import Workload


@dataclass(frozen=True)
class _OnMatrix(Workload):
    rows: int
    cols: int

    def _source(self, output: str, body: str) -> str:
        return f"""
        !X = memref<{self.rows}x{self.cols}xf32>
        !Y = memref<{output}xf32>
        func.func @statement(%X: !X, %Y: !Y) {{
          %zero = arith.constant 0.0 : f32
          {body}
          return
        }}"""

    def _sum(self, index: str, count: int) -> str:
        return f"""%sum = affine.for {index} = 0 to {count} iter_args(%partial = %zero) -> f32 {{
            %term = affine.load %X[%i, %j] : !X
            %next = arith.addf %partial, %term : f32
            affine.yield %next : f32
          }}"""

    def arguments(self, rng: np.random.Generator) -> list[HostArray]:
        """Small whole numbers add up exactly in any order."""
        matrix = rng.integers(-9, 10, (self.rows, self.cols)).astype(np.float32)
        return [matrix, np.zeros(self.wanted([matrix]).shape, np.float32)]


class CentredRows(_OnMatrix):
    def source(self) -> str:
        body = f"""affine.for %i = 0 to {self.rows} {{
          {self._sum("%j", self.cols)}
          affine.for %j = 0 to {self.cols} {{
            %x = affine.load %X[%i, %j] : !X
            %y = arith.subf %x, %sum : f32
            affine.store %y, %Y[%i, %j] : !Y
          }}
        }}"""
        return self._source(f"{self.rows}x{self.cols}", body)

    def wanted(self, arguments: list[HostArray]) -> HostArray:
        return arguments[0] - arguments[0].sum(1, keepdims=True)


class ColumnSums(_OnMatrix):
    def source(self) -> str:
        body = f"""affine.for %j = 0 to {self.cols} {{
          {self._sum("%i", self.rows)}
          affine.store %sum, %Y[%j] : !Y
        }}"""
        return self._source(str(self.cols), body)

    def wanted(self, arguments: list[HostArray]) -> HostArray:
        return arguments[0].sum(0)


class Transposition(_OnMatrix):
    def source(self) -> str:
        body = f"""affine.parallel (%i, %j) = (0, 0) to ({self.rows}, {self.cols}) {{
          %x = affine.load %X[%i, %j] : !X
          affine.store %x, %Y[%j, %i] : !Y
        }}"""
        return self._source(f"{self.cols}x{self.rows}", body)

    def wanted(self, arguments: list[HostArray]) -> HostArray:
        return arguments[0].T
