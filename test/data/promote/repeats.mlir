// A row of sums is read as it is and with its halves swapped.
// name: scratch_row_rotated
// args: X:f16:32x32 W:f16:32x64 Y:f32:32x64
// numpy: Q = X @ W; Y[:] = Q + 2 * np.roll(Q, 32, 1)
// contracts: m(32) n(64) k(32) f16 f16
func.func @main(%X: memref<32x32xf16>, %W: memref<32x64xf16>, %Y: memref<32x64xf32>) {
  %zero = arith.constant 0.0 : f32
  %two = arith.constant 2.0 : f32
  %row = memref.alloc() : memref<64xf32>
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 64 {
      %sum = affine.for %k = 0 to 32 iter_args(%acc = %zero) -> (f32) {
        %x = affine.load %X[%i, %k] : memref<32x32xf16>
        %w = affine.load %W[%k, %j] : memref<32x64xf16>
        %xw = arith.extf %x : f16 to f32
        %ww = arith.extf %w : f16 to f32
        %next = math.fma %xw, %ww, %acc : f32
        affine.yield %next : f32
      }
      affine.store %sum, %row[%j] : memref<64xf32>
    }
    affine.for %j = 0 to 64 {
      %here = affine.load %row[%j] : memref<64xf32>
      %across = affine.load %row[(%j + 32) mod 64] : memref<64xf32>
      %y = math.fma %across, %two, %here : f32
      affine.store %y, %Y[%i, %j] : memref<32x64xf32>
    }
  }
  return
}

// -----

// One sum is stored, and added up along its row.
// name: stored_and_summed
// args: X:f32:4x6 W:f32:6x5 Y:f32:4x5 R:f32:4
// numpy: Y[:] = X @ W; R += (Y * Y).sum(1)
// contracts: m(4) n(5) k(6) f32 f32
func.func @main(%X: memref<4x6xf32>, %W: memref<6x5xf32>, %Y: memref<4x5xf32>, %R: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 5 {
      %sum = affine.for %k = 0 to 6 iter_args(%acc = %zero) -> (f32) {
        %x = affine.load %X[%i, %k] : memref<4x6xf32>
        %w = affine.load %W[%k, %j] : memref<6x5xf32>
        %next = math.fma %x, %w, %acc : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<4x5xf32>
      %old = affine.load %R[%i] : memref<4xf32>
      %new = math.fma %sum, %sum, %old : f32
      affine.store %new, %R[%i] : memref<4xf32>
    }
  }
  return
}

// -----

// One sum serves three outputs.
// name: broadcast_sum
// args: X:f32:4x6 W:f32:6x5 S:f32:3 Y:f32:4x5x3
// numpy: Y[:] = (X @ W)[..., None] * S
// contracts: m(4) n(5) k(6) f32 f32
func.func @main(%X: memref<4x6xf32>, %W: memref<6x5xf32>, %S: memref<3xf32>, %Y: memref<4x5x3xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 5 {
      %sum = affine.for %k = 0 to 6 iter_args(%acc = %zero) -> (f32) {
        %x = affine.load %X[%i, %k] : memref<4x6xf32>
        %w = affine.load %W[%k, %j] : memref<6x5xf32>
        %next = math.fma %x, %w, %acc : f32
        affine.yield %next : f32
      }
      affine.for %c = 0 to 3 {
        %s = affine.load %S[%c] : memref<3xf32>
        %y = arith.mulf %sum, %s : f32
        affine.store %y, %Y[%i, %j, %c] : memref<4x5x3xf32>
      }
    }
  }
  return
}

// -----

// The first rows of a product, and then all of them.
// name: part_then_whole
// args: X:f32:8x6 W:f32:6x5 Y:f32:4x5 Z:f32:8x5
// numpy: Y += X[2:6] @ W; Z += X @ W
// contracts: m(8) n(5) k(6) f32 f32
func.func @main(%X: memref<8x6xf32>, %W: memref<6x5xf32>, %Y: memref<4x5xf32>, %Z: memref<8x5xf32>) {
  %part = memref.subview %X[2, 0] [4, 6] [1, 1] : memref<8x6xf32> to memref<4x6xf32, strided<[6, 1], offset: 12>>
  linalg.matmul ins(%part, %W : memref<4x6xf32, strided<[6, 1], offset: 12>>, memref<6x5xf32>) outs(%Y : memref<4x5xf32>)
  linalg.matmul ins(%X, %W : memref<8x6xf32>, memref<6x5xf32>) outs(%Z : memref<8x5xf32>)
  return
}

// -----

// The same subscripts, but an operand has changed.
// name: operand_changed_between
// args: X:f32:4x4 W:f32:4x4 Y:f32:4x4 Z:f32:4x4
// numpy: Y += X @ W; X += Y @ W; Z += X @ W
// contracts: m(4) n(4) k(4) f32 f32; m(4) n(4) k(4) f32 f32; m(4) n(4) k(4) f32 f32
func.func @main(%X: memref<4x4xf32>, %W: memref<4x4xf32>, %Y: memref<4x4xf32>, %Z: memref<4x4xf32>) {
  linalg.matmul ins(%X, %W : memref<4x4xf32>, memref<4x4xf32>) outs(%Y : memref<4x4xf32>)
  linalg.matmul ins(%Y, %W : memref<4x4xf32>, memref<4x4xf32>) outs(%X : memref<4x4xf32>)
  linalg.matmul ins(%X, %W : memref<4x4xf32>, memref<4x4xf32>) outs(%Z : memref<4x4xf32>)
  return
}

// -----

// Three outputs read each cell of the scratch row.
// name: scratch_row_read_through_a_window
// args: A:f16:64x64 B:f16:64x64 Y:f32:64x62 H:f32:3
// numpy: Q=A@B; Y += sum(Q[:,r:r+62]*H[r] for r in range(3))
// expect: mma
// most: tensor_flops=700000
// contracts: m(64) n(64) k(64) f16 f16; m(64, 62) k(3) f32 f32
func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %Y: memref<64x62xf32>, %H: memref<3xf32>) {
  %z = arith.constant 0.0 : f32
  %T = memref.alloc() : memref<64xf32>
  affine.for %i = 0 to 64 {
    affine.for %j = 0 to 64 {
      %s = affine.for %k = 0 to 64 iter_args(%acc = %z) -> (f32) {
        %a = memref.load %A[%i, %k] : memref<64x64xf16>
        %b = memref.load %B[%k, %j] : memref<64x64xf16>
        %x = arith.extf %a : f16 to f32
        %y = arith.extf %b : f16 to f32
        %n = math.fma %x, %y, %acc : f32
        affine.yield %n : f32
      }
      memref.store %s, %T[%j] : memref<64xf32>
    }
    affine.for %j = 0 to 62 {
      affine.for %r = 0 to 3 {
        %h = memref.load %H[%r] : memref<3xf32>
        %q = affine.load %T[%j+%r] : memref<64xf32>
        %o = memref.load %Y[%i, %j] : memref<64x62xf32>
        %u = math.fma %q, %h, %o : f32
        memref.store %u, %Y[%i, %j] : memref<64x62xf32>
      }
    }
  }
  return
}
