// RUN: vyre-opt %s --split-input-file --verify-diagnostics

func.func @main(%a: !vyre.fragment<a, 16x8xf16>, %b: !vyre.fragment<b, 8x8xf16>, %h: !vyre.fragment<b, 8x8xf16>, %c: !vyre.fragment<acc, 16x8xf32>, %e: i32) {
  // expected-error @+1 {{has no sparse form}}
  %d = vyre.mma_sparse %a, %b, %h, %c metadata %e : !vyre.fragment<a, 16x8xf16>, !vyre.fragment<b, 8x8xf16>, !vyre.fragment<b, 8x8xf16>, !vyre.fragment<acc, 16x8xf32>, i32
  return
}

// -----

func.func @main(%a: !vyre.fragment<a, 16x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %h: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 16x8xf32>, %e: i32) {
  // expected-error @+1 {{there is no selector 2; use 0 or 1}}
  %d = vyre.mma_sparse %a, %b, %h, %c metadata %e {selector = 2} : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>, i32
  return
}

// -----

func.func @main(%a: !vyre.fragment<a, 16x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %h: !vyre.fragment<b, 16x8xbf16>, %c: !vyre.fragment<acc, 16x8xf32>, %e: i32) {
  // expected-error @+1 {{the halves of b differ in type}}
  %d = vyre.mma_sparse %a, %b, %h, %c metadata %e : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xbf16>, !vyre.fragment<acc, 16x8xf32>, i32
  return
}

// -----

func.func @main(%a: !vyre.descriptor<a, 64x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 64x8xf32>, %e: i32) {
  // expected-error @+1 {{b lies in shared memory}}
  %d = vyre.warpgroup_mma_sparse %a, %b, %c metadata %e : !vyre.descriptor<a, 64x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 64x8xf32>, i32
  return
}

// -----

func.func @main(%a: !vyre.tile<16x16xf16>, %b: !vyre.tile<32x8xf16>, %c: !vyre.tile<16x8xf32>, %e: !vyre.tile<16x2xi8>, %i: index) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %i, %gy = %i, %gz = %i) threads(%tx, %ty, %tz) in (%sx = %i, %sy = %i, %sz = %i) {
    // expected-error @+1 {{give it one tile of metadata, 16x4xi8}}
    %d = vyre.tile.dot %a, %b, %c metadata(%e : !vyre.tile<16x2xi8>) : !vyre.tile<16x16xf16>, !vyre.tile<32x8xf16>, !vyre.tile<16x8xf32>
    gpu.terminator
  }
  return
}
