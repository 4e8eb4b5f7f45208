"""Random graphs of forward branches give what walking them gives."""

import random

import numpy as np
import pytest

import vyre_dialect

BITS = 6


def random_graph(seed):
    """For each block, the bit of the input that it tests and where it may go. The last, and some others, return."""
    rng = random.Random(seed)
    count = rng.randrange(3, 10)
    return [
        (rng.randrange(BITS), rng.choices(range(n + 1, min(n + 4, count)), k=rng.choice([0, 1, 2, 2, 2, 2][n == 0 :])))
        for n in range(count - 1)
    ] + [(0, [])]


def source_of(graph):
    """Each block adds its number to a trail, and counts its visit in memory."""
    blocks = []
    for n, (bit, targets) in enumerate(graph):
        jumps = ", ".join(f"^b{target}(%next{n} : i32)" for target in targets)
        end = [f"return %next{n} : i32", f"cf.br {jumps}", f"cf.cond_br %set{n}, {jumps}"][len(targets)]
        blocks.append(f"""^b{n}(%trail{n}: i32):
          %own{n} = arith.constant {n} : i32
          %shifted{n} = arith.muli %trail{n}, %ten : i32
          %next{n} = arith.addi %shifted{n}, %own{n} : i32
          %seen{n} = affine.load %visits[%i, {n}] : memref<?x10xi32>
          %more{n} = arith.addi %seen{n}, %one : i32
          affine.store %more{n}, %visits[%i, {n}] : memref<?x10xi32>
          %bit{n} = arith.constant {bit} : i32
          %low{n} = arith.shrui %input, %bit{n} : i32
          %set{n} = arith.trunci %low{n} : i32 to i1
          {end}""")
    return f"""func.func private @walk(%i: index, %visits: memref<?x10xi32>) -> i32 {{
      %input = arith.index_cast %i : index to i32
      %one = arith.constant 1 : i32
      %ten = arith.constant 10 : i32
      cf.br ^b0(%one : i32)
      {" ".join(reversed(blocks))}
    }}
    func.func @main(%trails: memref<?xi32>, %visits: memref<?x10xi32>) {{
      affine.for %i = 0 to {2**BITS} {{
        %trail = func.call @walk(%i, %visits) : (index, memref<?x10xi32>) -> i32
        affine.store %trail, %trails[%i] : memref<?xi32>
      }}
      return
    }}"""


def path_through(graph, number):
    path = [0]
    while targets := graph[path[-1]][1]:
        path.append(targets[0] if number >> graph[path[-1]][0] & 1 else targets[-1])
    return path


@pytest.mark.parametrize("seed", range(20))
def test_each_input_takes_its_path(seed):
    graph = random_graph(seed)
    trails, visits = np.zeros(2**BITS, np.int32), np.zeros((2**BITS, 10), np.int32)
    vyre_dialect.compile(source_of(graph), "sm_80")(trails, visits, device="sim")
    paths = [path_through(graph, number) for number in range(2**BITS)]
    assert trails.tolist() == [int("1" + "".join(map(str, path))) for path in paths]
    assert visits.tolist() == [[path.count(n) for n in range(10)] for path in paths]
