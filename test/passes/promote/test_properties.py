"""Seeded properties of promotion, checked by running what it gives."""

import itertools
import random

import pytest

from support import fuzz
from support.cases import Case
from support.promotion import promote, summary


def _nest(sizes: dict[str, int], order: str, transposed: str, in_memory: bool, is_dynamic: bool) -> Case:
    axes = {
        name: pair[::-1] if name in transposed else pair for name, pair in zip("ABC", ("ik", "kj", "ij"), strict=True)
    }
    shapes = {name: "x".join(str(sizes[axis]) for axis in pair) for name, pair in axes.items()}
    elements = {"A": "f16", "B": "f16", "C": "f32"}
    types = {name: f"memref<{'?x?' if is_dynamic else shapes[name]}x{elements[name]}>" for name in axes}
    a, b, c = (f"%{name}[%{pair[0]}, %{pair[1]}] : {types[name]}" for name, pair in axes.items())
    owners = {"i": "A", "k": "B", "j": "C"}
    extents = (f"%end_{x} = memref.dim %{name}, %c{axes[name].index(x)} : {types[name]}" for x, name in owners.items())
    first, second, third = (f"scf.for %{axis} = %c0 to %end_{axis} step %c1" for axis in order)
    step = f"""%a = memref.load {a}
      %b = memref.load {b}
      %aw = arith.extf %a : f16 to f32
      %bw = arith.extf %b : f16 to f32
      %next = math.fma %aw, %bw, %sum : f32"""
    innermost = f"{third} {{\n%sum = memref.load {c}\n{step}\nmemref.store %next, {c}\n}}"
    if not in_memory:
        innermost = f"""%first = memref.load {c}
      %last = {third} iter_args(%sum = %first) -> f32 {{\n{step}\nscf.yield %next : f32\n}}
      memref.store %last, {c}"""
    views = [name + ".T" * (name in transposed) for name in "CAB"]
    return Case.of(f"""
// args: {" ".join(f"{name}:{elements[name]}:{shapes[name]}" for name in axes)}
// numpy: {"{}[:] += {} @ {}".format(*views)}
// expect: {"mma" if is_dynamic or all(sizes.values()) else "either"}
func.func @main({", ".join(f"%{name}: {type_}" for name, type_ in types.items())}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  {" ".join(extents)}
  {first} {{ {second} {{ {innermost} }} }}
  return
}}""")


_ORDERS = ["".join(order) for order in itertools.permutations("ijk")]


@pytest.mark.parametrize("seed", range(18))
def test_any_sizes_layouts_and_loop_order(seed):
    rng, order = random.Random(seed), _ORDERS[seed % len(_ORDERS)]
    sizes = {axis: rng.choice([0, 1, 2, 7, 8, 16, 17, 24, 33, 40, 64, 70]) for axis in "ijk"}
    transposed = "".join(name for name in "ABC" if rng.random() < 0.4)
    _nest(sizes, order, transposed, order[-1] != "k" or rng.random() < 0.3, seed % 4 == 3).check()


def test_every_loop_order_gives_the_same_contraction():
    sizes = {"i": 5, "j": 6, "k": 7}
    nests = [_nest(sizes, order, "B", True, False) for order in _ORDERS] + [_nest(sizes, "jik", "B", False, False)]
    modules = [promote(nest.text)[0] for nest in nests]
    assert summary(modules[0]) == "m(5) n(6) k(7) f16 f16"
    assert all(module.is_structurally_equivalent(modules[0]) for module in modules)


@pytest.mark.parametrize("seed", [*range(40), 21914, 24041, 25711])
def test_random_nests_and_near_misses(seed):
    fuzz.check(fuzz.make_sample(seed))


@pytest.mark.parametrize("seed", [*range(20), 101, 346, 2792, 3270, 21017])
def test_random_nests_near_the_limits_of_their_types(seed):
    fuzz.check(fuzz.make_sample(seed, extreme=True))


@pytest.mark.parametrize("seed", range(60, 80))
def test_random_nests_unpromoted(seed):
    fuzz.check(fuzz.make_sample(seed), promote=False)


def test_most_random_products_are_promoted():
    """The others have an empty loop, or multiply vectors in a host loop or a batch."""
    samples = (fuzz.make_sample(seed) for seed in range(0, 160, 2))
    found = [summary(promote(sample.text)[0]) != "none" for sample in samples if not sample.has_reductions]
    assert sum(found) >= 0.9 * len(found)


@pytest.mark.parametrize("in_memory", [False, True])
def test_a_long_chain_needs_no_deep_recursion(in_memory):
    length = 1200
    cell = "%C[%i] : memref<4xf32>"
    lines = [f"%sum0 = affine.load {cell}"]
    for n in random.Random(0).sample(range(length), length):
        iteration = (len(lines) - 1) // (3 + in_memory)
        lines += [
            f"%a{n} = affine.load %A[%i, {n}] : memref<4x{length}xf32>",
            f"%x{n} = affine.load %X[{n}] : memref<{length}xf32>",
            f"%sum{iteration + 1} = math.fma %a{n}, %x{n}, %sum{iteration} : f32",
            *[f"affine.store %sum{iteration + 1}, {cell}"] * in_memory,
        ]
    module, _ = promote(f"""func.func @main(%A: memref<4x{length}xf32>, %X: memref<{length}xf32>, %C: memref<4xf32>) {{
      affine.for %i = 0 to 4 {{ {" ".join(lines)} affine.store %sum{length}, {cell} }}
      return
    }}""")
    assert summary(module) == f"m(4) k({length}) f32 f32"
