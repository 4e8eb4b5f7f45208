// RUN: vyre-opt %s --split-input-file --verify-diagnostics

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{give its region an index argument for each extent}}
  vyre.map (%n) {
    vyre.map.yield
  }
  return
}

// -----

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{end its region with a vyre.map.yield of nothing}}
  vyre.map () {
    vyre.map.yield %x : f32
  }
  return
}

// -----

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{there is no combiner "sum"; use one of addf}}
  %r = vyre.reduce () ["sum"] -> f32 {
    vyre.map.yield %x : f32
  }
  return
}

// -----

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{give it a result for each combiner, and two for an `arg` one}}
  %r = vyre.reduce () ["argmaxnumf"] -> f32 {
    vyre.map.yield %x : f32
  }
  return
}

// -----

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{addi cannot combine f32}}
  %r = vyre.reduce () ["addi"] -> f32 {
    vyre.map.yield %x : f32
  }
  return
}

// -----

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{move its stores to a vyre.map}}
  %r = vyre.reduce () ["addf"] -> f32 {
    memref.store %x, %A[] : memref<f32>
    vyre.map.yield %x : f32
  }
  return
}

// -----

func.func @main(%A: memref<f32>, %n: index, %x: f32) {
  // expected-error @+1 {{put it in a vyre.map, which may have no extents}}
  %r = vyre.reduce () ["addf"] -> f32 {
    vyre.map.yield %x : f32
  }
  return
}
