// RUN: vyre-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: error: {{.*}}is not in shared memory; add the space 3
func.func @main() {
  %s = vyre.stage : memref<64x64xf16>
  return
}

// -----

// CHECK: error: {{.*}}shared memory is sized when compiling
func.func @main() {
  %s = vyre.stage : memref<?x8xf16, 3>
  return
}

// -----

// CHECK: error: {{.*}}a stage takes no such layout
func.func @main() {
  %s = vyre.stage : memref<8x8xf16, strided<[9, 1]>, 3>
  return
}

// -----

// CHECK: error: {{.*}}rows of 24 bytes cannot be swizzled; make them a multiple of 16
func.func @main() {
  %s = vyre.stage : memref<8x12xf16, #vyre.arrangement<swizzled>, 3>
  return
}

// -----

// CHECK: error: {{.*}}must be in shared memory; get it from vyre.stage
func.func @main(%m: memref<64x64xf16>, %i: index) {
  %r = vyre.ldmatrix %m[%i, %i] : memref<64x64xf16> -> i32
  return
}

// -----

// CHECK: error: {{.*}}it cannot move 3 matrices; use 1, 2 or 4
func.func @main(%m: memref<64x64xf16, 3>, %i: index) {
  %r:3 = vyre.ldmatrix %m[%i, %i] : memref<64x64xf16, 3> -> i32, i32, i32
  return
}

// -----

// CHECK: error: {{.*}}f16 is not one register
func.func @main(%m: memref<64x64xf16, 3>, %i: index, %x: f16) {
  vyre.stmatrix %x to %m[%i, %i] : f16 -> memref<64x64xf16, 3>
  return
}

// -----

// CHECK: error: {{.*}}must be in global memory
func.func @main(%m: memref<64x64xf16, 3>, %i: index) {
  vyre.async_copy 8 from %m[%i, %i] to %m[%i, %i] : memref<64x64xf16, 3> -> memref<64x64xf16, 3>
  return
}

// -----

// CHECK: error: {{.*}}a copy cannot turn bf16 into f16
func.func @main(%g: memref<8xbf16>, %m: memref<64x64xf16, 3>, %i: index) {
  vyre.async_copy 8 from %g[%i] to %m[%i, %i] : memref<8xbf16> -> memref<64x64xf16, 3>
  return
}

// -----

// CHECK: error: {{.*}}it cannot copy 2 bytes; copy 4, 8 or 16
func.func @main(%g: memref<64x64xf16>, %m: memref<64x64xf16, 3>, %i: index) {
  vyre.async_copy 1 from %g[%i, %i] to %m[%i, %i] : memref<64x64xf16> -> memref<64x64xf16, 3>
  return
}

// -----

// CHECK: error: {{.*}}-1 groups cannot be pending
func.func @main() {
  vyre.async_wait -1
  return
}

// -----

// CHECK: error: {{.*}}it cannot wait for 48 threads; count whole warps
func.func @main(%i: index) {
  vyre.named_barrier %i threads 48
  return
}
