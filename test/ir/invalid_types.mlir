// RUN: vyre-opt %s --split-input-file --verify-diagnostics

// expected-error @+1 {{no MMA takes a 16x32xf16 fragment as a}}
func.func @main(%a: !vyre.fragment<a, 16x32xf16>) {
  return
}

// -----

// expected-error @+1 {{expected one of a, b, acc}}
func.func @main(%a: !vyre.fragment<c, 16x8xf32>) {
  return
}

// -----

// expected-error @+1 {{expected rows, columns and an element type}}
func.func @main(%a: !vyre.fragment<a, 16xf16>) {
  return
}

// -----

// expected-error @+1 {{an accumulator has no order of its own; write wmma}}
func.func @main(%a: !vyre.fragment<acc, 16x16xf32, wmma_transposed>) {
  return
}

// -----

// expected-error @+1 {{no wgmma reads a 16x16xf16 matrix as a}}
func.func @main(%a: !vyre.descriptor<a, 16x16xf16>) {
  return
}

// -----

// expected-error @+1 {{no MMA reads tf32 mn_major; store it with k contiguous}}
func.func @main(%a: !vyre.descriptor<b, 8x64xtf32, mn_major>) {
  return
}

// -----

// expected-error @+1 {{a chunk cannot be 24 bytes; use 16, 32, 64 or 128}}
func.func @main(%a: memref<8x64xf16, #vyre.arrangement<padded, 24>, 3>) {
  return
}
