"""Random programs on tensors and vectors, whose values are used again and again, against numpy.

Every value is 4x4 and of i32, so any value can go anywhere. Each step is written twice: as MLIR and as Python.
"""

import random

import numpy as np
import pytest

from support.interpreter import interpret
from support.normal_form import normalized

TENSOR, VECTOR, MEMREF = "tensor<4x4xi32>", "vector<4x4xi32>", "memref<6x4xi32>"
ROWS, WINDOW = "tensor<2x4xi32>", "[2, 4] [1, 1]"
MAPS = "[affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]"


class Writer:
    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.mlir: list[str] = []
        self.python: list[str] = []
        self.tensors, self.vectors, self.offsets = ["A", "B"], ["ones"], ["c0", "c1", "c2"]
        self.depth = self.count = 0

    def name(self) -> str:
        self.count += 1
        return f"v{self.count}"

    def pick(self, values: list[str]) -> str:
        """Mostly a recent one, so that many values die young and their memory is reused."""
        return values[-1] if self.rng.random() < 0.5 else self.rng.choice(values)

    def line(self, mlir: str, python: str) -> None:
        self.mlir.append(mlir)
        self.python.append("    " * self.depth + python)

    def value(self, mlir: str, python: str) -> str:
        name = self.name()
        self.line(f"%{name} = {mlir}", f"{name} = {python}")
        return name

    def steps(self, count: int) -> None:
        kinds = [self.tensor_op, self.tensor_op, self.update_rows, self.vector_op, self.transfer, self.accumulate]
        for _ in range(count):
            self.rng.choice(kinds + [self.loop, self.branch] * (self.depth < 2))()

    def tensor_op(self) -> None:
        a, b, out = (self.pick(self.tensors) for _ in range(3))
        empty = self.value(f"tensor.empty() : {TENSOR}", "None")
        ins, any_out = f"ins(%{a}, %{b} : {TENSOR}, {TENSOR})", f"outs(%{self.rng.choice([out, empty])} : {TENSOR})"
        choices = [
            (f"linalg.matmul {ins} outs(%{out} : {TENSOR}) -> {TENSOR}", f"{out} + {a} @ {b}"),
            (f"linalg.sub {ins} {any_out} -> {TENSOR}", f"{a} - {b}"),
            (f"linalg.transpose ins(%{a} : {TENSOR}) {any_out} permutation = [1, 0]", f"{a}.T"),
            (f"linalg.fill ins(%seven : i32) {any_out} -> {TENSOR}", "ones * 7"),
            (f"arith.addi %{a}, %{b} : {TENSOR}", f"{a} + {b}"),
            (f"tensor.insert %seven into %{a}[%c1, %c2] : {TENSOR}", f"put({a}, (1, 2), 7)"),
        ]
        self.tensors.append(self.value(*self.rng.choice(choices)))

    def rows(self, tensor: str, offset: str) -> str:
        mlir = f"tensor.extract_slice %{tensor}[%{offset}, 0] {WINDOW} : {TENSOR} to {ROWS}"
        return self.value(mlir, f"{tensor}[{offset}:{offset} + 2]")

    def update_rows(self) -> None:
        """What tiling prints, or nearly: the slice may go back elsewhere, and other work may come between."""
        whole, offset = self.pick(self.tensors), self.pick(self.offsets)
        old, other = self.rows(whole, offset), self.rows(self.pick(self.tensors), self.pick(self.offsets))
        new = self.value(
            f"linalg.add ins(%{old}, %{other} : {ROWS}, {ROWS}) outs(%{old} : {ROWS}) -> {ROWS}", f"{old} + {other}"
        )
        if self.rng.random() < 0.3:
            self.steps(1)
        whole = whole if self.rng.random() < 0.8 else self.pick(self.tensors)
        offset = offset if self.rng.random() < 0.8 else self.pick(self.offsets)
        mlir = f"tensor.insert_slice %{new} into %{whole}[%{offset}, 0] {WINDOW} : {ROWS} into {TENSOR}"
        self.tensors.append(self.value(mlir, f"put({whole}, slice({offset}, {offset} + 2), {new})"))

    def vector_op(self) -> None:
        a, b, c = (self.pick(self.vectors) for _ in range(3))
        traits = f'{{indexing_maps = {MAPS}, iterator_types = ["parallel", "parallel", "reduction"]}}'
        choices = [
            (f"vector.contract {traits} %{a}, %{b}, %{c} : {VECTOR}, {VECTOR} into {VECTOR}", f"{c} + {a} @ {b}"),
            (f"arith.subi %{a}, %{b} : {VECTOR}", f"{a} - {b}"),
            (f"vector.transpose %{a}, [1, 0] : {VECTOR} to {VECTOR}", f"{a}.T"),
        ]
        self.vectors.append(self.value(*self.rng.choice(choices)))

    def read(self, offset: str) -> None:
        self.vectors.append(
            self.value(f"vector.load %M[%{offset}, %c0] : {MEMREF}, {VECTOR}", f"M[{offset}:{offset} + 4].copy()")
        )

    def write(self, offset: str) -> None:
        value = self.pick(self.vectors)
        self.line(
            f"vector.store %{value}, %M[%{offset}, %c0] : {MEMREF}, {VECTOR}", f"M[{offset}:{offset} + 4] = {value}"
        )

    def transfer(self) -> None:
        tensor, vector, offset = self.pick(self.tensors), self.pick(self.vectors), self.pick(self.offsets)
        match self.rng.randrange(4):
            case 0:
                self.read(offset)
            case 1:
                self.write(offset)
            case 2:
                mlir = f"vector.transfer_read %{tensor}[%{offset}, %c0], %seven : {TENSOR}, {VECTOR}"
                self.vectors.append(self.value(mlir, f"np.vstack([{tensor}, ones * 7])[{offset}:{offset} + 4]"))
            case _:
                mlir = f"vector.transfer_write %{vector}, %{tensor}[%{offset}, %c0] : {VECTOR}, {TENSOR}"
                self.tensors.append(self.value(mlir, f"put({tensor}, slice({offset}, 4), {vector}[:4 - {offset}])"))

    def accumulate(self) -> None:
        offset = self.pick(self.offsets)
        self.read(offset)
        (self.loop if self.depth < 2 else self.vector_op)()
        self.write(offset if self.rng.random() < 0.8 else self.pick(self.offsets))

    def body(self, names: list[str], pools: list[list[str]], types: str) -> None:
        """A region's steps and its yield, which Python assigns to `names`."""
        self.depth += 1
        self.steps(self.rng.randint(1, 3))
        results = [self.pick(pool) for pool in pools]
        self.line(f"scf.yield %{', %'.join(results)} : {types}", f"{', '.join(names)} = {', '.join(results)}")
        self.depth -= 1

    def carried(self) -> tuple[list[str], list[list[str]], str]:
        pools = [self.rng.choice([self.tensors, self.vectors]) for _ in range(self.rng.randint(1, 3))]
        types = ", ".join(TENSOR if pool is self.tensors else VECTOR for pool in pools)
        return [self.name() for _ in pools], pools, types

    def leave(self, sizes: tuple[int, int, int]) -> None:
        for pool, size in zip((self.tensors, self.vectors, self.offsets), sizes, strict=True):
            del pool[size:]

    def loop(self) -> None:
        (names, pools, types), index = self.carried(), self.name()
        sizes, initial = (len(self.tensors), len(self.vectors), len(self.offsets)), [self.pick(pool) for pool in pools]
        arguments = ", ".join(f"%{name} = %{value}" for name, value in zip(names, initial, strict=True))
        results = [f"{name}_out" for name in names]
        self.line("", f"{', '.join(names)} = {', '.join(initial)}")
        header = (
            f"%{', %'.join(results)} = scf.for %{index} = %c0 to %c3 step %c1 iter_args({arguments}) -> ({types}) {{"
        )
        self.line(header, f"for {index} in range(3):")
        for pool, name in zip([*pools, self.offsets], [*names, index], strict=True):
            pool.append(name)
        self.body(names, pools, types)
        self.leave(sizes)
        self.line("}", f"{', '.join(results)} = {', '.join(names)}")
        for pool, name in zip(pools, results, strict=True):
            pool.append(name)

    def branch(self) -> None:
        (names, pools, types), offset = self.carried(), self.pick(self.offsets)
        sizes = len(self.tensors), len(self.vectors), len(self.offsets)
        condition = self.value(f"arith.cmpi eq, %{offset}, %c1 : index", f"{offset} == 1")
        for mlir, python in (
            (f"%{', %'.join(names)} = scf.if %{condition} -> ({types}) {{", f"if {condition}:"),
            ("} else {", "else:"),
        ):
            self.line(mlir, python)
            self.body(names, pools, types)
            self.leave(sizes)
        self.line("}", "pass")
        for pool, name in zip(pools, names, strict=True):
            pool.append(name)


def put(array, where, values):
    changed = array.copy()
    changed[where] = values
    return changed


@pytest.mark.parametrize("seed", range(80))
def test_values_are_those_of_numpy(seed):
    writer = Writer(seed)
    writer.steps(7)
    writer.write("c1")
    first, second = writer.tensors[-1], writer.pick(writer.tensors)
    # A vector put together from scalars makes all of a function's vectors scalars, so both ways are tried.
    source = f"""
        func.func @main(%A: {TENSOR}, %B: {TENSOR}, %M: {MEMREF}) -> ({TENSOR}, {TENSOR}) {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %c2 = arith.constant 2 : index
          %c3 = arith.constant 3 : index
          %seven = arith.constant 7 : i32
          %ones = arith.constant dense<1> : {VECTOR}
          {"%pair = vector.from_elements %seven, %seven : vector<2xi32>" if seed % 4 == 0 else ""}
          {chr(10).join(writer.mlir)}
          return %{first}, %{second} : {TENSOR}, {TENSOR}
        }}"""
    rng = np.random.default_rng(seed)
    arguments = {name: rng.integers(-9, 9, (rows, 4), np.int32) for name, rows in (("A", 4), ("B", 4), ("M", 6))}
    wanted = {"np": np, "put": put, "ones": np.ones((4, 4), np.int32), "c0": 0, "c1": 1, "c2": 2}
    wanted |= {name: array.copy() for name, array in arguments.items()}
    exec("\n".join(writer.python), wanted)
    results = interpret(normalized(source), *arguments.values())
    for name, got in (*zip((first, second), results, strict=True), *arguments.items()):
        np.testing.assert_array_equal(got, wanted[name], f"{name} in\n{source}")
