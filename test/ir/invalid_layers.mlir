// RUN: vyre-opt %s --split-input-file --verify-diagnostics

func.func @main(%n: index, %w: !vyre.tile<64x64xi8>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{there is no axis 2}}
    %q = vyre.tile.unpack %w[0, 0] {along = 2, apart = 1, first_bits = array<i64: 0, 4>}
        : !vyre.tile<64x64xi8> -> !vyre.tile<64x64xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<64x64xf16>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{it cannot cut f16 into i4}}
    %q = vyre.tile.unpack %w[0, 0] {along = 1, apart = 1, first_bits = array<i64: 0, 4>}
        : !vyre.tile<64x64xf16> -> !vyre.tile<64x64xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<64x64xi8>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{[0, 6] are no fields of i8}}
    %q = vyre.tile.unpack %w[0, 0] {along = 1, apart = 1, first_bits = array<i64: 0, 6>}
        : !vyre.tile<64x64xi8> -> !vyre.tile<64x64xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<64x64xi32>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{[0, 4, 8, 16] are no fields of i32}}
    %q = vyre.tile.unpack %w[0, 0] {along = 1, apart = 1, first_bits = array<i64: 0, 4, 8, 16>}
        : !vyre.tile<64x64xi32> -> !vyre.tile<64x64xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<64x64xi8>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{make `apart` a divisor of 64}}
    %q = vyre.tile.unpack %w[0, 0] {along = 1, apart = 48, first_bits = array<i64: 0, 4>}
        : !vyre.tile<64x64xi8> -> !vyre.tile<64x64xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<64x64xi8>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{is no part of 64x128}}
    %q = vyre.tile.unpack %w[0, 96] {along = 1, apart = 1, first_bits = array<i64: 0, 4>}
        : !vyre.tile<64x64xi8> -> !vyre.tile<64x64xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<64x2xi8>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{rows must be whole 32-bit words}}
    %q = vyre.tile.unpack %w[0, 0] {along = 1, apart = 1, first_bits = array<i64: 0, 4>}
        : !vyre.tile<64x2xi8> -> !vyre.tile<64x4xi4>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%n: index, %w: !vyre.tile<8x16xi8, #vyre.layout<threads [4 cols 4, 8 rows 1], elements [4 cols 1]>>) {
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%x, %y, %z) in (%sx = %n, %sy = %n, %sz = %n) {
    // expected-error @+1 {{it reads shared memory into registers}}
    %q = vyre.tile.unpack %w[0, 0] {along = 1, apart = 1, first_bits = array<i64: 0, 4>}
        : !vyre.tile<8x16xi8, #vyre.layout<threads [4 cols 4, 8 rows 1], elements [4 cols 1]>>
        -> !vyre.tile<8x16xi4, #vyre.layout<threads [4 cols 4, 8 rows 1], elements [4 cols 1]>>
    gpu.terminator
  }
  return
}

// -----

func.func @main(%m: memref<64x63xi4>) {
  // expected-error @+1 {{its rows end within a byte}}
  %map = vyre.tensor_map %m
      : memref<64x63xi4> -> !vyre.tensor_map<memref<64x32xi4>>
  return
}

// -----

func.func @main(%m: memref<64x64xf16>) {
  // expected-error @+1 {{im2col needs 3 to 5 axes, not 2}}
  %map = vyre.tensor_map %m {lower = array<i64: -1>, upper = array<i64: -1>, strides = array<i64: 1>}
      : memref<64x64xf16> -> !vyre.tensor_map<memref<64x64xf16>>
  return
}

// -----

func.func @main(%m: memref<2x9x9x64xf16>) {
  // expected-error @+1 {{for each of 2 spatial axes}}
  %map = vyre.tensor_map %m {lower = array<i64: -1>, upper = array<i64: -1>, strides = array<i64: 1>}
      : memref<2x9x9x64xf16> -> !vyre.tensor_map<memref<1x1x64x64xf16>>
  return
}

// -----

func.func @main(%m: memref<2x9x64xf16>) {
  // expected-error @+1 {{corners must fit 16 signed bits}}
  %map = vyre.tensor_map %m {lower = array<i64: -40000>, upper = array<i64: -1>, strides = array<i64: 1>}
      : memref<2x9x64xf16> -> !vyre.tensor_map<memref<1x64x64xf16>>
  return
}

// -----

func.func @main(%m: memref<2x9x64xf16>) {
  // expected-error @+1 {{strides must be 1 to 8}}
  %map = vyre.tensor_map %m {lower = array<i64: -1>, upper = array<i64: -1>, strides = array<i64: 9>}
      : memref<2x9x64xf16> -> !vyre.tensor_map<memref<1x64x64xf16>>
  return
}

// -----

func.func @main(%m: memref<2x9x64xf16>) {
  // expected-error @+1 {{an im2col box is pixels by channels}}
  %map = vyre.tensor_map %m {lower = array<i64: -1>, upper = array<i64: -1>, strides = array<i64: 1>}
      : memref<2x9x64xf16> -> !vyre.tensor_map<memref<2x64x64xf16>>
  return
}

// -----

func.func @main(%n: index, %x: f16) {
  // expected-error @+1 {{give it a batch axis for the groups and one m axis}}
  vyre.contract batch() m(%n) n(%n) k(%n) lhs {
  ^bb0(%i: index, %k: index):
    vyre.yield %x : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    vyre.yield %x : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    vyre.yield
  } range {
  ^bb0(%group: index, %before: index):
    vyre.yield %before, %n : index, index
  }
  return
}

// -----

func.func @main(%n: index, %x: f16) {
  // expected-error @+1 {{a vyre.yield of two indices}}
  vyre.contract batch(%n) m(%n) n(%n) k(%n) lhs {
  ^bb0(%e: index, %i: index, %k: index):
    vyre.yield %x : f16
  } rhs {
  ^bb0(%e: index, %j: index, %k: index):
    vyre.yield %x : f16
  } result {
  ^bb0(%e: index, %i: index, %j: index, %sum: f32):
    vyre.yield
  } range {
  ^bb0(%group: index, %before: index):
    vyre.yield %n : index
  }
  return
}
