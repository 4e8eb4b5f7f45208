// RUN: vyre-opt %s -p vyre-normalize | filecheck %s

// CHECK-NOT: "regular"
// CHECK: "irregular"
// CHECK-NOT: "regular"
memref.global "private" constant @regular : memref<2x4xi64> = dense<[[1, 2, 11, 12], [101, 102, 111, 112]]>
memref.global "private" constant @irregular : memref<2x4xi64> = dense<[[1, 2, 11, 12], [101, 102, 111, 113]]>

// No entry is negative, so none is counted from the end.
// CHECK-LABEL: @lookups
// CHECK-NOT: arith.select
// CHECK: arith.remui
// CHECK-NOT: arith.select
// CHECK: memref.load
// CHECK-NOT: memref.load
func.func @lookups(%Y: memref<2x4xi64>) {
  %zero = arith.constant 0 : i64
  %size = arith.constant 200 : i64
  %regular = memref.get_global @regular : memref<2x4xi64>
  %irregular = memref.get_global @irregular : memref<2x4xi64>
  affine.parallel (%i, %j) = (0, 0) to (2, 4) {
    %a = affine.load %regular[%i, %j] : memref<2x4xi64>
    %is_negative = arith.cmpi slt, %a, %zero : i64
    %from_end = arith.addi %a, %size : i64
    %place = arith.select %is_negative, %from_end, %a : i64
    %b = affine.load %irregular[%i, %j] : memref<2x4xi64>
    %y = arith.addi %place, %b : i64
    affine.store %y, %Y[%i, %j] : memref<2x4xi64>
  }
  return
}
