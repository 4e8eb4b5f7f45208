// Two scales, each beyond what the sum could take alone, or together beyond f32.
// name: two_extreme_scales
// args: A:f16:8x16 B:f16:16x8 S:f32:8 T:f32:8 Y:f32:8x8
// numpy: Y[:] = (A * S[:, None]) @ (B * T)
// setup: A *= 2**-10; B *= 2**-10; S[:] = 2.0 ** np.array([70, -138, 0, 9, 70, 1, 2, 3]); T[:] = 2.0**64; T[0] = 0
// contracts: m(8) n(8) k(16) f16 f16
func.func @main(%A: memref<8x16xf16>, %B: memref<16x8xf16>, %S: memref<8xf32>, %T: memref<8xf32>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xf16>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %s = affine.load %S[%i] : memref<8xf32>
        %t = affine.load %T[%j] : memref<8xf32>
        %x = arith.mulf %aw, %s : f32
        %y = arith.mulf %bw, %t : f32
        %term = arith.mulf %x, %y : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// An f32 term keeps its factor, so this one is no product of two operands.
// name: alpha_on_an_f32_term
// args: A:f32:8x16 B:f32:16x8 S:f32:1 Y:f32:8x8
// numpy: Y[:] = A @ B * S
// remark: could make a term overflow or vanish
// contracts: none
func.func @main(%A: memref<8x16xf32>, %B: memref<16x8xf32>, %S: memref<1xf32>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xf32>
        %b = affine.load %B[%k, %j] : memref<16x8xf32>
        %s = affine.load %S[0] : memref<1xf32>
        %p = arith.mulf %a, %b : f32
        %term = arith.mulf %p, %s : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// With tf32 it would miss the tensor cores, so the factor moves.
// name: alpha_on_a_tf32_term
// args: A:f32:8x16 B:f32:16x8 S:f32:1 Y:f32:8x8
// numpy: Y[:] = A @ B * S
// options: tf32=true
// contracts: m(8) n(8) k(16) f32 f32
func.func @main(%A: memref<8x16xf32>, %B: memref<16x8xf32>, %S: memref<1xf32>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xf32>
        %b = affine.load %B[%k, %j] : memref<16x8xf32>
        %s = affine.load %S[0] : memref<1xf32>
        %p = arith.mulf %a, %b : f32
        %term = arith.mulf %p, %s : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// A divisor leaves the sum too.
// name: divided_operand
// args: A:bf16:8x16 B:bf16:16x8 S:f32:8 Y:f32:8x8
// numpy: Y[:] = (A / S[:, None]) @ B
// setup: S[:] = 2.0 ** np.arange(8)
// contracts: m(8) n(8) k(16) bf16 bf16
func.func @main(%A: memref<8x16xbf16>, %B: memref<16x8xbf16>, %S: memref<8xf32>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xbf16>
        %b = affine.load %B[%k, %j] : memref<16x8xbf16>
        %aw = arith.extf %a : bf16 to f32
        %bw = arith.extf %b : bf16 to f32
        %s = affine.load %S[%i] : memref<8xf32>
        %x = arith.divf %aw, %s : f32
        %term = arith.mulf %x, %bw : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// The product of the first two factors fits f16, and that of the first and last does not.
// name: scale_along_k_last
// args: A:f16:8x16 B:f16:16x8 S:f16:16 Y:f16:8x8
// numpy: Y[:] = (A * S) @ B
// setup: A *= 2**-16; S[:] = 2**-10; B *= 2**12
// contracts: m(8) n(8) k(16) f32 f16
func.func @main(%A: memref<8x16xf16>, %B: memref<16x8xf16>, %S: memref<16xf16>, %Y: memref<8x8xf16>) {
  %zero = arith.constant 0.0 : f16
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f16) {
        %a = affine.load %A[%i, %k] : memref<8x16xf16>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %s = affine.load %S[%k] : memref<16xf16>
        %p = arith.mulf %a, %b : f16
        %term = arith.mulf %p, %s : f16
        %next = arith.addf %acc, %term : f16
        affine.yield %next : f16
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf16>
    }
  }
  return
}

// -----

// A clamp to whole numbers, spelled with selects.
// name: clamped_by_selects
// args: A:f32:8x16 B:f16:16x8 Y:f32:8x8
// numpy: Y[:] = np.floor(A).clip(-2048, 100) @ B
// setup: A *= 777.7; A[0, 0] = np.nan; A[1, 1] = -np.inf
// contracts: m(8) n(8) k(16) f16 f16
func.func @main(%A: memref<8x16xf32>, %B: memref<16x8xf16>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xf32>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %low = arith.constant -2048.0 : f32
        %high = arith.constant 100.0 : f32
        %whole = math.floor %a : f32
        %under = arith.cmpf olt, %whole, %low : f32
        %above = arith.select %under, %low, %whole : f32
        %over = arith.cmpf ogt, %above, %high : f32
        %x = arith.select %over, %high, %above : f32
        %bw = arith.extf %b : f16 to f32
        %term = arith.mulf %x, %bw : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// The bound is no f16, so the operand stays f32.
// name: clamped_to_an_f32
// args: A:f16:8x16 B:f16:16x8 Y:f32:8x8
// numpy: Y[:] = np.maximum(A, 1 + 2**-12) @ B
// contracts: m(8) n(8) k(16) f32 f16
func.func @main(%A: memref<8x16xf16>, %B: memref<16x8xf16>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xf16>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %low = arith.constant 1.000244140625 : f32
        %x = arith.maximumf %aw, %low : f32
        %term = arith.mulf %x, %bw : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// An exponential that no softmax normalises is not rounded: it may be beyond f16.
// name: exponential_alone
// args: A:f32:8x16 B:f16:16x8 Y:f32:8x8
// numpy: Y[:] = np.exp(A) @ B
// setup: A *= 5
// tolerance: 1e-5
// options: round_probabilities=true
// contracts: m(8) n(8) k(16) f32 f16
func.func @main(%A: memref<8x16xf32>, %B: memref<16x8xf16>, %Y: memref<8x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      %sum = affine.for %k = 0 to 16 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %A[%i, %k] : memref<8x16xf32>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %x = math.exp %a : f32
        %bw = arith.extf %b : f16 to f32
        %term = arith.mulf %x, %bw : f32
        %next = arith.addf %acc, %term : f32
        affine.yield %next : f32
      }
      affine.store %sum, %Y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// The f32 weights of a softmax meet f16 values, and are rounded on request.
// name: weights_rounded
// args: S:f32:16x32 V:f16:32x8 Y:f32:16x8
// numpy: P = np.exp(S); Y += P / P.sum(1, keepdims=True) @ V
// options: round_probabilities=true
// tolerance: 1e-3
// contracts: m(16) n(8) k(32) f16 f16
// remark: something other than
func.func @main(%S: memref<16x32xf32>, %V: memref<32x8xf16>, %Y: memref<16x8xf32>) {
  %P = memref.alloc() : memref<16x32xf32>
  linalg.softmax dimension(1) ins(%S : memref<16x32xf32>) outs(%P : memref<16x32xf32>)
  linalg.matmul ins(%P, %V : memref<16x32xf32>, memref<32x8xf16>) outs(%Y : memref<16x8xf32>)
  return
}

// -----

// The f32 weights of a softmax meet f16 values, and keep their digits.
// name: weights_kept
// args: S:f32:16x32 V:f16:32x8 Y:f32:16x8
// numpy: P = np.exp(S); Y += P / P.sum(1, keepdims=True) @ V
// tolerance: 1e-6
// contracts: m(16) n(8) k(32) f32 f16
// remark: something other than
func.func @main(%S: memref<16x32xf32>, %V: memref<32x8xf16>, %Y: memref<16x8xf32>) {
  %P = memref.alloc() : memref<16x32xf32>
  linalg.softmax dimension(1) ins(%S : memref<16x32xf32>) outs(%P : memref<16x32xf32>)
  linalg.matmul ins(%P, %V : memref<16x32xf32>, memref<32x8xf16>) outs(%Y : memref<16x8xf32>)
  return
}
