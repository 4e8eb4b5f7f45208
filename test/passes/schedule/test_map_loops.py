"""What vyre-map-loops gives must compute what the loops did, whichever order its threads take."""

import pytest

from support.cases import Case

# Each: the arguments, their effect, the remark if there is one, and the body.
_PROGRAMS = {
    "row_less_its_first": (
        "X:f32:3x70",
        "X -= X[:, :1].copy()",
        None,
        """affine.parallel (%i) = (0) to (3) {
          %first = affine.load %X[%i, 0] : memref<3x70xf32>
          affine.parallel (%j) = (0) to (70) {
            %x = affine.load %X[%i, %j] : memref<3x70xf32>
            %y = arith.subf %x, %first : f32
            affine.store %y, %X[%i, %j] : memref<3x70xf32>
          }
        }""",
    ),
    "triangle": (
        "X:f32:40x40 Y:f32:40x40",
        "Y[:] = np.where(np.tri(40, k=-1), X.T, Y)",
        None,
        """affine.for %i = 0 to 40 {
          affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
            %x = affine.load %X[%j, %i] : memref<40x40xf32>
            affine.store %x, %Y[%i, %j] : memref<40x40xf32>
          }
        }""",
    ),
    "transposed_in_place": (
        "X:f32:9x9",
        "X[:] = np.tril(X).T + np.tril(X, -1)",
        "runs on one thread",
        """affine.for %i = 0 to 9 {
          affine.for %j = 0 to 9 {
            %x = affine.load %X[%j, %i] : memref<9x9xf32>
            affine.store %x, %X[%i, %j] : memref<9x9xf32>
          }
        }""",
    ),
    "pairs_swapped_across_the_diagonal": (
        "X:f32:40x40",
        "X[:] = X.T.copy()",
        None,
        """affine.for %i = 0 to 40 {
          affine.for %j = 0 to 40 {
            affine.if affine_set<(i, j) : (j - i >= 0)>(%i, %j) {
              %above = affine.load %X[%i, %j] : memref<40x40xf32>
              %below = affine.load %X[%j, %i] : memref<40x40xf32>
              affine.store %below, %X[%i, %j] : memref<40x40xf32>
              affine.store %above, %X[%j, %i] : memref<40x40xf32>
            }
          }
        }""",
    ),
    "triangle_that_overlaps_its_mirror_image": (
        "X:f32:9x9",
        "for i, j in zip(*np.nonzero(np.tri(8, 9, 1))): X[j, i] = X[i, j] + X[j, i]",
        "runs on one thread",
        """affine.for %i = 0 to 8 {
          affine.for %j = 0 to affine_map<(i) -> (i + 2)>(%i) {
            %x = affine.load %X[%i, %j] : memref<9x9xf32>
            %y = affine.load %X[%j, %i] : memref<9x9xf32>
            %sum = arith.addf %x, %y : f32
            affine.store %sum, %X[%j, %i] : memref<9x9xf32>
          }
        }""",
    ),
    "private_buffer": (
        "X:f32:50x4",
        "X[:] = X[:, ::-1].copy()",
        None,
        """affine.for %i = 0 to 50 {
          %row = memref.alloc() : memref<4xf32>
          affine.for %j = 0 to 4 {
            %x = affine.load %X[%i, %j] : memref<50x4xf32>
            affine.store %x, %row[3 - %j] : memref<4xf32>
          }
          affine.for %j = 0 to 4 {
            %x = affine.load %row[%j] : memref<4xf32>
            affine.store %x, %X[%i, %j] : memref<50x4xf32>
          }
          memref.dealloc %row : memref<4xf32>
        }""",
    ),
    "histogram": (
        "X:i32:64 H:i32:7",
        "np.add.at(H, X.astype(int) + 3, X)",
        "runs on one thread",
        """%c3 = arith.constant 3 : index
        affine.for %i = 0 to 64 {
          %x = affine.load %X[%i] : memref<64xi32>
          %signed = arith.index_cast %x : i32 to index
          %bin = arith.addi %signed, %c3 : index
          %old = memref.load %H[%bin] : memref<7xi32>
          %new = arith.addi %old, %x : i32
          memref.store %new, %H[%bin] : memref<7xi32>
        }""",
    ),
    "bound_from_a_total": (
        "X:i32:8 Y:i32:80",
        "Y[:int((X * X).sum())] = (X * X).sum()",
        "runs on one thread",
        """%zero = arith.constant 0 : i32
        %total = affine.for %i = 0 to 8 iter_args(%sum = %zero) -> i32 {
          %x = affine.load %X[%i] : memref<8xi32>
          %square = arith.muli %x, %x : i32
          %next = arith.addi %sum, %square : i32
          affine.yield %next : i32
        }
        %count = arith.index_cast %total : i32 to index
        affine.for %i = 0 to %count {
          affine.store %total, %Y[%i] : memref<80xi32>
        }""",
    ),
    "scalar_read_then_overwritten": (
        "X:f32:64",
        "X[:] = X[5]",
        None,
        """%x = affine.load %X[5] : memref<64xf32>
        affine.for %i = 0 to 64 {
          affine.store %x, %X[%i] : memref<64xf32>
        }""",
    ),
}


@pytest.mark.parametrize("name", _PROGRAMS)
def test_values_and_remarks(name):
    arguments, effect, remark, body = _PROGRAMS[name]
    specs = (argument.split(":") for argument in arguments.split())
    signature = ", ".join(f"%{name}: memref<{shape}x{element}>" for name, element, shape in specs)
    case = Case.of(f"// args: {arguments}\n// numpy: {effect}\nfunc.func @main({signature}) {{\n{body}\nreturn\n}}")
    remarks = case.check_values(promote=False).remarks
    assert [remark in each for each in remarks] == [True] if remark else not remarks


@pytest.mark.parametrize(("rows", "cols"), [(64, 96), (37, 21)])
def test_a_transpose_shares_sectors_on_both_sides(rows, cols):
    case = Case.of(f"""
// args: X:f32:{cols}x{rows} Y:f32:{rows}x{cols}
// numpy: Y[:] = X.T
func.func @main(%X: memref<{cols}x{rows}xf32>, %Y: memref<{rows}x{cols}xf32>) {{
  linalg.transpose ins(%X : memref<{cols}x{rows}xf32>) outs(%Y : memref<{rows}x{cols}xf32>) permutation = [1, 0]
  return
}}""")
    totals = case.check_values().profile(*case.arguments().values())[1].totals
    assert totals.sectors_fetched <= 2.5 * totals.sectors_used, "a thread for each cell of a row would make it 4.5"


def test_long_rows_are_spread_over_the_sms():
    program = Case.of("""
// args: X:f32:256x40 Y:f32:256
// numpy: Y += X.sum(1)
func.func @main(%X: memref<256x40xf32>, %Y: memref<256xf32>) {
  linalg.reduce { arith.addf } ins(%X : memref<256x40xf32>) outs(%Y : memref<256xf32>) dimensions = [1]
  return
}""").check_values(promote=False)
    assert "grid (8, 1, 1), block (32, 1, 1)" in program.ptx
    assert ".entry main_reduction_addf_line5" in program.ptx
