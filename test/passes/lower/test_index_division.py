import numpy as np
import pytest

import vyre_dialect


@pytest.mark.parametrize("bits", [31, 63])
def test_a_constant_divisor_becomes_a_multiplication(bits):
    """Just below a multiple, at the top of the range, a reciprocal that is too coarse would show."""
    divisors, top = (3, 7, 12, 641, 2**20 + 1, 2**30 - 1, 2**31 - 1), 2**bits - 1
    steps = "".join(
        f"""
        %d{n} = arith.constant {divisor} : index
        %q{n} = arith.divui %x, %d{n} : index
        %r{n} = arith.remui %x, %d{n} : index
        affine.store %q{n}, %Y[%i, {n}, 0] : !Y
        affine.store %r{n}, %Y[%i, {n}, 1] : !Y"""
        for n, divisor in enumerate(divisors)
    )
    source = f"""
    !Y = memref<16x7x2xindex>
    func.func @main(%X: memref<16xindex>, %Y: !Y) {{
      %top = arith.constant {top} : index
      affine.for %i = 0 to 16 {{
        %any = affine.load %X[%i] : memref<16xindex>
        %x = arith.andi %any, %top : index
        {steps}
      }}
      return
    }}"""
    x = np.array([0, top, *(top // divisor * divisor - below for divisor in divisors for below in (0, 1))])
    program, y = vyre_dialect.compile(source, "sm_80", promote=False), np.zeros((16, 7, 2), np.int64)
    program(x, y, device="sim")
    np.testing.assert_array_equal(y, np.stack(np.divmod(x[:, None], divisors), -1))
    assert f"mul.hi.u{bits + 1}" in program.ptx and "div." not in program.ptx and "rem." not in program.ptx
