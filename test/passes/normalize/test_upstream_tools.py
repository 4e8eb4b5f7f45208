"""What upstream's own passes make of a program still computes the same, on tensor cores."""

import re

import numpy as np
import pytest

from support.interpreter import interpret
from support.normal_form import mlir_opt, needs_mlir_opt, normalized
from support.spellings import spellings
from vyre_dialect.upstream.dialects.linalg_named import NAMED

pytestmark = needs_mlir_opt


@pytest.mark.parametrize("spelling", spellings(), ids=str)
def test_spelling(spelling):
    program = spelling.case().check()
    assert len(program.schedules) == 1
    assert not any("around the products" in remark for remark in program.remarks)


def _operand_shapes(subscripts: str) -> list[list[int]]:
    """Sizes that differ from letter to letter, with room for windows of stride 2 and dilation 3."""
    groups = re.split(",|->", subscripts)
    sizes = {letter: 2 + number % 2 for number, letter in enumerate(dict.fromkeys("".join(groups[::-1])))}
    first = [2 * sizes[x] + 3 * sizes[x.lower()] if x.isupper() else sizes[x] for x in groups[0]]
    return [first, *([sizes[letter] for letter in group] for group in groups[1:])]


@pytest.mark.parametrize("name", [name for name, named in NAMED.items() if named.subscripts])
def test_named_op_means_what_upstream_generalizes_it_to(name):
    shapes = _operand_shapes(NAMED[name].subscripts)
    types = [f"memref<{''.join(f'{size}x' for size in shape)}i32>" if shape else "i32" for shape in shapes[:-1]]
    types.append(f"memref<{''.join(f'{size}x' for size in shapes[-1])}i32>")
    names = [f"%x{number}" for number in range(len(types))]
    rank = len({letter for letter in NAMED[name].subscripts if letter.isupper()})
    steps = f"{{strides = dense<2> : tensor<{rank}xi64>, dilations = dense<3> : tensor<{rank}xi64>}}"
    source = f"""func.func @main({", ".join(map("{}: {}".format, names, types))}) {{
      linalg.{name} {steps if rank and not re.fullmatch("conv_.d", name) else ""}
          ins({", ".join(names[:-1])} : {", ".join(types[:-1])}) outs({names[-1]} : {types[-1]})
      return
    }}"""

    def output(text: str) -> np.ndarray:
        rng = np.random.default_rng(0)
        arrays = [rng.integers(-9, 9, shape, np.int32) for shape in shapes]
        interpret(
            normalized(text),
            *(np.asarray(x) if "memref" in type_ else x[()] for x, type_ in zip(arrays, types, strict=True)),
        )
        return arrays[-1]

    generic = mlir_opt(source, "--linalg-generalize-named-ops")
    assert "linalg.generic" in generic
    np.testing.assert_array_equal(output(source), output(generic))
