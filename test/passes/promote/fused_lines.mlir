// RUN: vyre-opt %s -p vyre-normalize,vyre-promote-fma --print-debuginfo | filecheck %s

// Fused work keeps its own line.
// CHECK: } result {
func.func @main(%A: memref<16x16xf16>, %B: memref<16x16xf16>, %Y: memref<16x16xf32>) {
  linalg.matmul ins(%A, %B : memref<16x16xf16>, memref<16x16xf16>) outs(%Y : memref<16x16xf32>)
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 16 {
      %y = affine.load %Y[%i, %j] : memref<16x16xf32>
      // CHECK: math.tanh {{.*}}fused_lines.mlir":[[# @LINE + 1]]:
      %t = math.tanh %y : f32
      // CHECK: arith.mulf {{.*}}fused_lines.mlir":[[# @LINE + 1]]:
      %u = arith.mulf %t, %y : f32
      affine.store %u, %Y[%i, %j] : memref<16x16xf32>
    }
  }
  return
}
