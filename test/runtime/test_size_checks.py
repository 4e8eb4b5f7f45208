"""What ops assume of run-time sizes and strides is checked on the host."""

import numpy as np
import pytest

import vyre_dialect
from vyre_dialect import LaunchError

T1, T2, M1, M2 = "tensor<?xf32>", "tensor<?x?xf32>", "memref<?xf32>", "memref<?x?xf32>"
M3 = "memref<?x?x?xf32>"
ANY = "memref<?x?xf32, strided<[?, ?], offset: ?>>"
FLAT = "memref<?xf32, strided<[?], offset: ?>>"


def ones(*shape):
    return np.ones(shape, np.float32)


def returning(arguments, op, type):
    return f"func.func @main({arguments}) -> {type} {{\n  %r = {op}\n  return %r : {type}\n}}"


def doing(arguments, ops):
    return f"func.func @main({arguments}) {{\n  {ops}\n  return\n}}"


def filled(type):
    return f"\n %two = arith.constant 2.0 : f32\n linalg.fill ins(%two : f32) outs(%v : {type})"


PROGRAMS = {
    "linalg.matmul": (
        doing(f"%a: {M2}, %b: {M2}, %c: {M2}", f"linalg.matmul ins(%a, %b : {M2}, {M2}) outs(%c : {M2})"),
        (ones(2, 3), ones(3, 4), ones(2, 4)),
        ((ones(2, 3), ones(5, 4), ones(2, 4)), "dimension 1 of %a is 3, but dimension 0 of %b is 5; pass arrays"),
        ((ones(2, 3), ones(3, 4), ones(2, 6)), "dimension 1 of %b is 4, but dimension 1 of %c is 6"),
    ),
    "linalg.conv_1d": (
        doing(f"%a: {M1}, %b: {M1}, %c: {M1}", f"linalg.conv_1d ins(%a, %b : {M1}, {M1}) outs(%c : {M1})"),
        (ones(9), ones(3), ones(6)),
        ((ones(7), ones(3), ones(6)), "dimension 0 of %a is 7, but the op needs 8"),
    ),
    "arith.addf": (
        returning(f"%a: {T1}, %b: {T1}", f"arith.addf %a, %b : {T1}", T1),
        (ones(0), ones(0)),
        ((ones(3), ones(4)), "%b is 4, but dimension 0 of %a is 3"),
    ),
    "memref.copy": (
        doing(f"%a: {M1}, %b: {M1}", f"memref.copy %a, %b : {M1} to {M1}"),
        (ones(3), ones(3)),
        ((ones(4), ones(3)), "%a is 4, but dimension 0 of %b is 3"),
    ),
    "tensor.concat": (
        returning(
            f"%a: {T2}, %b: {T2}", f"tensor.concat dim(0) %a, %b : ({T2}, {T2}) -> tensor<5x?xf32>", "tensor<5x?xf32>"
        ),
        (ones(2, 3), ones(3, 3)),
        ((ones(2, 3), ones(3, 4)), "dimension 1 of %b is 4"),
        ((ones(2, 3), ones(4, 3)), "dimension 0 is 6, but the size in the result's type is 5"),
    ),
    "tensor.insert_slice": (
        returning(
            f"%a: {T1}, %b: {T1}, %at: index, %n: index",
            f"tensor.insert_slice %a into %b[%at] [%n] [2] : {T1} into {T1}",
            T1,
        ),
        (ones(3), ones(6), 1, 3),
        ((ones(4), ones(6), 1, 3), "%a is 4, but dimension 0 of the slice is 3"),
        ((ones(3), ones(6), 2, 3), "%b is 6, but the op needs 7"),
        ((ones(3), ones(6), -1, 3), "starts at index -1"),
    ),
    "tensor.extract_slice": (
        returning(f"%a: {T2}, %n: index", f"tensor.extract_slice %a[1, 2] [1, %n] [1, 1] : {T2} to {T1}", T1),
        (ones(3, 4), 2),
        ((ones(3, 4), 3), "dimension 1 of %a is 4, but the op needs 5"),
        ((ones(1, 4), 2), "dimension 0 of %a is 1, but the op needs 2"),
        ((ones(3, 4), -2), "a size is -2"),
    ),
    "tensor.expand_shape": (
        returning(
            f"%a: {T1}, %n: index",
            f"tensor.expand_shape %a [[0, 1]] output_shape [%n, 4] : {T1} into tensor<?x4xf32>",
            "tensor<?x4xf32>",
        ),
        (ones(8), 2),
        ((ones(9), 2), "dimension 0 of %a has 9 elements, but must give 8"),
    ),
    "tensor.reshape": (
        returning(f"%a: {T1}, %s: tensor<2xindex>", f"tensor.reshape %a(%s) : ({T1}, tensor<2xindex>) -> {T2}", T2),
        (ones(6), np.array([2, 3])),
        ((ones(6), np.array([2, 2])), "the source has 6 elements, but must give 4"),
    ),
    "linalg.pack": (
        returning(
            f"%a: {T1}, %b: tensor<?x4xf32>",
            f"linalg.pack %a inner_dims_pos = [0] inner_tiles = [4] into %b : {T1} -> tensor<?x4xf32>",
            "tensor<?x4xf32>",
        ),
        (ones(8), ones(2, 4)),
        ((ones(9), ones(2, 4)), "%a is 9, but the tiles hold 8"),
    ),
    "linalg.softmax": (
        doing(f"%a: {M2}, %b: {M2}", f"linalg.softmax dimension(1) ins(%a : {M2}) outs(%b : {M2})"),
        (ones(2, 3), ones(2, 3)),
        ((ones(2, 4), ones(2, 3)), "dimension 1 of %a is 4, but dimension 1 of %b is 3"),
    ),
    "tm_tensor.attention": (
        doing(
            f"%q: {M3}, %k: {M3}, %v: {M3}, %o: {M3}",
            f"tm_tensor.attention ins(%q, %k, %v : {M3}, {M3}, {M3}) outs(%o : {M3})",
        ),
        (ones(1, 2, 3), ones(1, 4, 3), ones(1, 4, 5), ones(1, 2, 5)),
        ((ones(1, 2, 3), ones(1, 4, 3), ones(1, 6, 5), ones(1, 2, 5)), "dimension 1 of %v is 6"),
    ),
    "memref.cast": (
        doing(f"%a: {ANY}", f"%v = memref.cast %a : {ANY} to memref<?x4xf32>" + filled("memref<?x4xf32>")),
        (ones(3, 8)[:1, :4],),
        ((ones(3, 8),), "dimension 1 is 8"),
        ((ones(3, 8)[:, :4],), "stride 0 of %a is 8, but the op needs 4"),
        ((ones(13)[1:].reshape(3, 4),), "the offset of %a is 1"),
    ),
    "memref.collapse_shape": (
        doing(f"%a: {ANY}", f"%v = memref.collapse_shape %a [[0, 1]] : {ANY} into {FLAT}" + filled(FLAT)),
        (ones(3, 8)[:, ::2],),
        ((ones(3, 8)[:, :4],), "stride 0 of %a is 8, but the op needs 4"),
    ),
    "memref.subview": (
        doing(
            f"%a: {M1}, %n: index, %step: index",
            f"affine.for %i = 0 to %n step 4 {{ %v = memref.subview %a[%i] [4] [%step] : {M1} to "
            f"{FLAT.replace('?x', '4x')} {filled(FLAT.replace('?x', '4x'))} }}",
        ),
        (ones(12), 10, 1),
        ((ones(10), 10, 1), "dimension 0 of %a is 10, but the op needs 12"),
        ((ones(12), 10, -1), "reaches index -3"),
    ),
}


@pytest.mark.parametrize("op", PROGRAMS)
def test_an_op_checks_its_sizes(op):
    source, right, *wrongs = PROGRAMS[op]
    program = vyre_dialect.compile(source, "sm_80", assertions=False)
    assert "trap" not in program.ptx
    program(*right, device="sim")
    for arguments, message in wrongs:
        with pytest.raises(LaunchError, match=rf"<source>:2:\d+: error: {op.partition('.')[2]}: .*{message}"):
            program(*arguments, device="sim")


def test_an_op_that_does_not_run_checks_nothing():
    source = doing(
        f"%a: {M1}, %b: {M1}, %parts: index",
        f"""%c0 = arith.constant 0 : index
        %c8 = arith.constant 8 : index
        %any = arith.cmpi ne, %parts, %c0 : index
        scf.if %any {{
          %n = arith.divui %c8, %parts : index
          %v = memref.subview %a[0] [%n] [1] : {M1} to memref<?xf32, strided<[1]>>
          memref.copy %v, %b : memref<?xf32, strided<[1]>> to {M1}
        }}""",
    )
    program = vyre_dialect.compile(source, "sm_80")
    program(ones(1), ones(3), 0, device="sim")
    program(ones(8), ones(4), 2, device="sim")
    with pytest.raises(LaunchError, match="%v is 4, but dimension 0 of %b is 3"):
        program(ones(8), ones(3), 2, device="sim")


def test_rows_that_a_triangular_nest_never_reads_need_not_exist():
    program = vyre_dialect.compile("""func.func @main(%rows: index, %x: memref<2x2xf32>) {
      %one = arith.constant 1.0 : f32
      affine.for %i = 0 to %rows {
        affine.for %j = affine_map<(i) -> (i)>(%i) to 2 {
          affine.store %one, %x[%i, %j] : memref<2x2xf32>
        }
      }
      return
    }""")
    program(3, x := np.zeros((2, 2), np.float32), device="sim")
    np.testing.assert_array_equal(x, [[1, 1], [0, 1]])


def test_a_slice_whose_offset_is_loaded_in_a_loop_is_checked():
    program = vyre_dialect.compile("""func.func @main(%x: memref<2x8xf32>, %offsets: memref<2xindex>) {
      %one = arith.constant 1.0 : f32
      affine.for %i = 0 to 2 {
        %at = affine.load %offsets[%i] : memref<2xindex>
        %part = memref.subview %x[0, %at] [1, 4] [1, 1] : memref<2x8xf32> to memref<1x4xf32, strided<[8, 1], offset: ?>>
        linalg.fill ins(%one : f32) outs(%part : memref<1x4xf32, strided<[8, 1], offset: ?>>)
      }
      return
    }""")
    program(x := np.zeros((2, 8), np.float32), np.array([0, 4]), device="sim")
    np.testing.assert_array_equal(x, [[1] * 8, [0] * 8])
    with pytest.raises(LaunchError, match=r":5:\d+.*subview"):
        program(x, np.array([0, 6]), device="sim")
