// RUN: vyre-opt %s -p canonicalize | filecheck %s

// CHECK-LABEL: @folds
func.func @folds(%any: index) -> (index, index, index, index) {
  %lane = arith.constant 5 : index
  %element = arith.constant 7 : index
  // CHECK: %row = arith.constant 9 : index
  %row = vyre.row_index %lane, %element : !vyre.fragment<a, 16x16xf16>
  // CHECK: %col = arith.constant 11 : index
  %col = vyre.col_index %lane, %element : !vyre.fragment<a, 16x16xf16>
  // CHECK: %run = arith.constant 4 : index
  %run = vyre.contiguous_elements : !vyre.fragment<b, 32x8xi8>
  // CHECK: %open = vyre.row_index %any, %element
  %open = vyre.row_index %any, %element : !vyre.fragment<a, 16x16xf16>
  return %row, %col, %run, %open : index, index, index, index
}
