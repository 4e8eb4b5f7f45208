// RUN: vyre-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: error: {{.*}}the value is f16; convert it to f32
func.func @main(%x: f16) {
  %c = vyre.fill %x : f16 -> !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}has 4 registers a lane, not 2; list them all
func.func @main(%x: f32) {
  %c = vyre.pack %x, %x : f32, f32 -> !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}is not f32; use vector<2xf16>
func.func @main(%x: f32) {
  %c = vyre.pack %x, %x : f32, f32 -> !vyre.fragment<b, 16x8xf16>
  return
}

// -----

// CHECK: error: {{.*}}a wmma fragment is opaque; go through memory
func.func @main(%c: !vyre.fragment<acc, 16x16xf32, wmma>) {
  %x = vyre.unpack %c : !vyre.fragment<acc, 16x16xf32, wmma> -> f32
  return
}

// -----

// CHECK: error: {{.*}}takes 2 subscripts, not 1; give one each
func.func @main(%m: memref<64x64xf16>, %i: index) {
  %a = vyre.load %m[%i] : memref<64x64xf16> -> !vyre.fragment<a, 16x16xf16>
  return
}

// -----

// CHECK: error: {{.*}}has no rows and columns; view it in two dimensions
func.func @main(%m: memref<256xf16>, %i: index) {
  %a = vyre.load %m[%i] : memref<256xf16> -> !vyre.fragment<a, 16x16xf16>
  return
}

// -----

// CHECK: error: {{.*}}lies in memory as f32, not f16
func.func @main(%m: memref<64x64xf16>, %i: index) {
  %a = vyre.load %m[%i, %i] : memref<64x64xf16> -> !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}it cannot follow a swizzle; make the stage in order or padded
func.func @main(%m: memref<64x64xf16, #vyre.arrangement<swizzled>, 3>, %i: index) {
  %a = vyre.load %m[%i, %i] : memref<64x64xf16, #vyre.arrangement<swizzled>, 3> -> !vyre.fragment<a, 16x16xf16, wmma>
  return
}

// -----

// CHECK: error: {{.*}}use wmma_transposed exactly when the load is transposed
func.func @main(%m: memref<64x64xf16>, %i: index) {
  %a = vyre.load %m[%i, %i] transposed : memref<64x64xf16> -> !vyre.fragment<a, 16x16xf16, wmma>
  return
}

// -----

// CHECK: error: {{.*}}only accumulators are stored
func.func @main(%m: memref<64x64xf16>, %i: index, %a: !vyre.fragment<a, 16x16xf16>) {
  vyre.store %a, %m[%i, %i] : !vyre.fragment<a, 16x16xf16>, memref<64x64xf16>
  return
}

// -----

// CHECK: error: {{.*}}vyre.row_index: a wmma fragment is opaque
func.func @main(%i: index) {
  %r = vyre.row_index %i, %i : !vyre.fragment<acc, 16x16xf32, wmma>
  return
}

// -----

// CHECK: error: {{.*}}has no element 4; use 0 to 3
func.func @main(%i: index) {
  %c4 = arith.constant 4 : index
  %r = vyre.col_index %i, %c4 : !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}vyre.contiguous_elements: a wmma fragment is opaque
func.func @main() {
  %r = vyre.contiguous_elements : !vyre.fragment<acc, 16x16xf32, wmma>
  return
}
