// RUN: vyre-opt %s --split-input-file --print-debuginfo | filecheck %s

// What xDSL's printer would lose or change.

// CHECK-LABEL: @kept
// CHECK: linalg.matmul indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>,
// CHECK: affine.load %A[%i, symbol(%n) + %i * 2]
// CHECK: dense<[0.000000e+00, -0.000000e+00]> : tensor<2xf32>
// CHECK: dense<0xff800000> : vector<4xf32>
func.func @kept(%A: memref<8x8xf16>, %C: memref<8x8xf32>, %n: index) {
  linalg.matmul indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>]
      ins(%A, %A : memref<8x8xf16>, memref<8x8xf16>) outs(%C : memref<8x8xf32>)
  affine.for %i = 0 to 2 {
    %a = affine.load %A[%i, symbol(%n) + %i * 2] : memref<8x8xf16>
  }
  %zeros = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %lowest = arith.constant dense<0xFF800000> : vector<4xf32>
  return
}

// -----

// CHECK-LABEL: @attributions
// CHECK: gpu.launch clusters(%cx, %cy, %cz) in (%nx = %n, %ny = %n, %nz = %n) blocks(%bx, %by, %bz) in
// CHECK-SAME: workgroup(%tile : memref<4xf32, #gpu.address_space<workgroup>>) private(%own : memref<4xf32>) {
func.func @attributions(%n: index) {
  gpu.launch clusters(%cx, %cy, %cz) in (%nx = %n, %ny = %n, %nz = %n)
      blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n)
      workgroup(%tile : memref<4xf32, #gpu.address_space<workgroup>>) private(%own : memref<4xf32>) {
    gpu.terminator
  }
  return
}

// -----

// A location that names a file is kept, through aliases, names, fusions and ranges. Any other gives way to the place here.

// CHECK-LABEL: @locations
func.func @locations() {
  // CHECK: arith.constant 1 : i32 loc("model.py":12:4)
  %a = arith.constant 1 : i32 loc(#fused)
  // CHECK: arith.constant 2 : i32 loc("{{.*}}syntax.mlir":[[# @LINE + 1]]:3)
  %b = arith.constant 2 : i32 loc("<stdin>":7:1)
  // CHECK: arith.constant 3 : i32 loc("{{.*}}syntax.mlir":[[# @LINE + 1]]:3)
  %c = arith.constant 3 : i32
  return
}
#range = loc("model.py":12:4 to :30)
#named = loc(callsite("linear"(#range) at "main.py":3))
#fused = loc(fused<"pass">[unknown, #named])

// -----

// CHECK-LABEL: @"gr\C3\B6\C3\9Fe"
// CHECK: dense<[1.000000e+00, 2.000000e+00]> : tensor<2xf32>
// CHECK: dense<[true, false, true]> : tensor<3xi1>
func.func @"gr\C3\B6\C3\9Fe"() attributes {origin = #torch.signature<"kept as text">} {
  %weights = arith.constant dense_resource<weights> : tensor<2xf32>
  %flags = arith.constant dense<"0x05"> : tensor<3xi1>
  return
}
{-# dialect_resources: { builtin: { weights: "0x040000000000803F00000040" } } #-}
