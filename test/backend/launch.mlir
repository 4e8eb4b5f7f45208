// RUN: vyre-opt %s -p 'vyre-pipeline{arch=sm_90a}' -t vyre-launch | tr -d ' \n' | filecheck %s
// RUN: vyre-opt %s -t vyre-launch --verify-diagnostics | filecheck %s --check-prefix=EARLY

// CHECK: "format":1,"target":"sm_90a"

// CHECK-SAME: "scale":{"is_public":true,"arguments":[
// CHECK-SAME: {"name":"x","type":"f32","layout":{"shape":[null],"strides":[2],"offset":null},"written":true},
// CHECK-SAME: {"name":"factor","type":"f32"}]
// CHECK-SAME: {"op":"size","result":"{{[^"]+}}","memref":"x","axis":0}
// CHECK-SAME: {"op":"launch","entry":"scale_{{[a-z_]+_line[0-9]+}}"
// CHECK-SAME: {"kind":"pointer","memref":"x","alignment":4,"written":true},
// CHECK-SAME: {"kind":"offset","memref":"x","axis":0},{"kind":"size","memref":"x","axis":0}
// CHECK-SAME: {"kind":"scalar","value":"factor","type":"f32"}
func.func @scale(%x: memref<?xf32, strided<[2], offset: ?>>, %factor: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = memref.dim %x, %c0 : memref<?xf32, strided<[2], offset: ?>>
  scf.for %i = %c0 to %size step %c1 {
    %v = memref.load %x[%i] : memref<?xf32, strided<[2], offset: ?>>
    %w = arith.mulf %v, %factor : f32
    // EARLY: launch.mlir:[[# @LINE + 1]]:5: error: memref.store cannot run on the host
    memref.store %w, %x[%i] : memref<?xf32, strided<[2], offset: ?>>
  }
  return
}

// CHECK-SAME: "product":
// CHECK-SAME: {"op":"tensor_map","result":"{{[^"]+}}","memref":"{{[^"]+}}","box":[{{[0-9]+}},64],"swizzle":128}
// CHECK-SAME: {"kind":"tensor_map"
func.func @product(%A: memref<4096x512xf16>, %B: memref<512x4096xf16>, %C: memref<4096x4096xf32>) {
  linalg.matmul ins(%A, %B : memref<4096x512xf16>, memref<512x4096xf16>) outs(%C : memref<4096x4096xf32>)
  return
}
