// RUN: vyre-opt %s --split-input-file --verify-diagnostics

func.func @main(%x: f16) {
  // expected-error @+1 {{the value is f16; convert it to f32}}
  %c = vyre.fill %x : f16 -> !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{has 4 registers a lane, not 2; list them all}}
  %c = vyre.pack %x, %x : f32, f32 -> !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

func.func @main(%x: f32) {
  // expected-error @+1 {{is not f32; use vector<2xf16>}}
  %c = vyre.pack %x, %x : f32, f32 -> !vyre.fragment<b, 16x8xf16>
  return
}

// -----

func.func @main(%c: !vyre.fragment<acc, 16x16xf32, wmma>) {
  // expected-error @+1 {{a wmma fragment is opaque; go through memory}}
  %x = vyre.unpack %c : !vyre.fragment<acc, 16x16xf32, wmma> -> f32
  return
}

// -----

func.func @main(%m: memref<64x64xf16>, %i: index) {
  // expected-error @+1 {{takes 2 subscripts, not 1; give one each}}
  %a = vyre.load %m[%i] : memref<64x64xf16> -> !vyre.fragment<a, 16x16xf16>
  return
}

// -----

func.func @main(%m: memref<256xf16>, %i: index) {
  // expected-error @+1 {{has no rows and columns; view it in two dimensions}}
  %a = vyre.load %m[%i] : memref<256xf16> -> !vyre.fragment<a, 16x16xf16>
  return
}

// -----

func.func @main(%m: memref<64x64xf16>, %i: index) {
  // expected-error @+1 {{lies in memory as f32, not f16}}
  %a = vyre.load %m[%i, %i] : memref<64x64xf16> -> !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

func.func @main(%m: memref<64x64xf16, #vyre.arrangement<swizzled>, 3>, %i: index) {
  // expected-error @+1 {{it cannot follow a swizzle; make the stage in order or padded}}
  %a = vyre.load %m[%i, %i] : memref<64x64xf16, #vyre.arrangement<swizzled>, 3> -> !vyre.fragment<a, 16x16xf16, wmma>
  return
}

// -----

func.func @main(%m: memref<64x64xf16>, %i: index) {
  // expected-error @+1 {{use wmma_transposed exactly when the load is transposed}}
  %a = vyre.load %m[%i, %i] transposed : memref<64x64xf16> -> !vyre.fragment<a, 16x16xf16, wmma>
  return
}

// -----

func.func @main(%m: memref<64x64xf16>, %i: index, %a: !vyre.fragment<a, 16x16xf16>) {
  // expected-error @+1 {{only accumulators are stored}}
  vyre.store %a, %m[%i, %i] : !vyre.fragment<a, 16x16xf16>, memref<64x64xf16>
  return
}

// -----

func.func @main(%i: index) {
  // expected-error @+1 {{vyre.row_index: a wmma fragment is opaque}}
  %r = vyre.row_index %i, %i : !vyre.fragment<acc, 16x16xf32, wmma>
  return
}

// -----

func.func @main(%i: index) {
  %c4 = arith.constant 4 : index
  // expected-error @+1 {{has no element 4; use 0 to 3}}
  %r = vyre.col_index %i, %c4 : !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

func.func @main() {
  // expected-error @+1 {{vyre.contiguous_elements: a wmma fragment is opaque}}
  %r = vyre.contiguous_elements : !vyre.fragment<acc, 16x16xf32, wmma>
  return
}

// -----

func.func @main(%c: !vyre.fragment<acc, 16x8xf32>) {
  // expected-error @+1 {{arith.addf does not apply to !vyre.fragment<acc, 16x8xf32>; take its registers out with vyre.unpack}}
  %d = arith.addf %c, %c : !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

func.func @main(%c: !vyre.fragment<acc, 16x8xf32>) {
  // expected-error @+1 {{math.exp does not apply to}}
  %d = math.exp %c : !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

func.func @main(%c: !vyre.tile<16x8xf32>) {
  // expected-error @+1 {{put the op in the region of a vyre.tile.map}}
  %d = arith.truncf %c : !vyre.tile<16x8xf32> to !vyre.tile<16x8xf16>
  return
}
