// Two products in one loop, multiplied: one goes through a temporary.
// name: gated_unit
// args: X:f32:4x6 G:f32:6x5 U:f32:6x5 Y:f32:4x5
// numpy: Y[:] = (X @ G) * (X @ U)
// contracts: m(4) n(5) k(6) f32 f32
// kernels: 1
func.func @main(%X: memref<4x6xf32>, %G: memref<6x5xf32>, %U: memref<6x5xf32>, %Y: memref<4x5xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 5 {
      %sums:2 = affine.for %k = 0 to 6 iter_args(%gate = %zero, %up = %zero) -> (f32, f32) {
        %x = affine.load %X[%i, %k] : memref<4x6xf32>
        %g = affine.load %G[%k, %j] : memref<6x5xf32>
        %u = affine.load %U[%k, %j] : memref<6x5xf32>
        %more_gate = math.fma %x, %g, %gate : f32
        %more_up = math.fma %x, %u, %up : f32
        affine.yield %more_gate, %more_up : f32, f32
      }
      %y = arith.mulf %sums#0, %sums#1 : f32
      affine.store %y, %Y[%i, %j] : memref<4x5xf32>
    }
  }
  return
}

// -----

// Two layers for each row, through a buffer of one row.
// name: row_by_row
// args: X:f32:4x6 V:f32:6x5 U:f32:5x3 Y:f32:4x3
// numpy: Y += np.maximum(X @ V, 0) @ U
// contracts: m(4) n(5) k(6) f32 f32; m(4) n(3) k(5) f32 f32
// kernels: 2
func.func @main(%X: memref<4x6xf32>, %V: memref<6x5xf32>, %U: memref<5x3xf32>, %Y: memref<4x3xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    %row = memref.alloc() : memref<5xf32>
    affine.for %j = 0 to 5 {
      affine.store %zero, %row[%j] : memref<5xf32>
      affine.for %k = 0 to 6 {
        %a = affine.load %X[%i, %k] : memref<4x6xf32>
        %b = affine.load %V[%k, %j] : memref<6x5xf32>
        %c = affine.load %row[%j] : memref<5xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %row[%j] : memref<5xf32>
      }
      %h = affine.load %row[%j] : memref<5xf32>
      %relu = arith.maximumf %h, %zero : f32
      affine.store %relu, %row[%j] : memref<5xf32>
    }
    affine.for %j = 0 to 3 {
      affine.for %k = 0 to 5 {
        %a = affine.load %row[%k] : memref<5xf32>
        %b = affine.load %U[%k, %j] : memref<5x3xf32>
        %c = affine.load %Y[%i, %j] : memref<4x3xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %Y[%i, %j] : memref<4x3xf32>
      }
    }
    memref.dealloc %row : memref<5xf32>
  }
  return
}

// -----

// The sum and its activation are both outputs of one kernel.
// name: both_results_kept
// args: A:f32:4x6 B:f32:6x5 C:f32:20 R:f32:20
// numpy: C[:] = 2 * C + (A @ B).ravel(); R[:] = np.maximum(C, 0)
// contracts: m(4) n(5) k(6) f32 f32
// kernels: 1
func.func @main(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<20xf32>, %R: memref<20xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %x = 0 to 20 {
    %c = affine.load %C[%x] : memref<20xf32>
    %twice = arith.addf %c, %c : f32
    affine.store %twice, %C[%x] : memref<20xf32>
  }
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 5 {
      affine.for %k = 0 to 6 {
        %a = affine.load %A[%i, %k] : memref<4x6xf32>
        %b = affine.load %B[%k, %j] : memref<6x5xf32>
        %c = affine.load %C[%i * 5 + %j] : memref<20xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i * 5 + %j] : memref<20xf32>
      }
    }
  }
  affine.for %x = 0 to 20 {
    %c = affine.load %C[%x] : memref<20xf32>
    %relu = arith.maximumf %c, %zero : f32
    affine.store %relu, %R[%x] : memref<20xf32>
  }
  return
}

// -----

// A transposed copy of an operand is never made.
// name: transposed_copy
// args: A:f32:4x6 B:f32:5x6 C:f32:4x5
// numpy: C += A @ B.T
// contracts: m(4) n(5) k(6) f32 f32
// kernels: 1
func.func @main(%A: memref<4x6xf32>, %B: memref<5x6xf32>, %C: memref<4x5xf32>) {
  %T = memref.alloc() : memref<6x5xf32>
  linalg.transpose ins(%B : memref<5x6xf32>) outs(%T : memref<6x5xf32>) permutation = [1, 0]
  linalg.matmul ins(%A, %T : memref<4x6xf32>, memref<6x5xf32>) outs(%C : memref<4x5xf32>)
  memref.dealloc %T : memref<6x5xf32>
  return
}

// -----

// The copy must be made: its source changes before the product.
// name: source_overwritten
// remark: no sum of products
// args: A:f32:4x4 B:f32:4x4 C:f32:4x4
// numpy: C += B.copy() @ A; B[:] = A
// contracts: m(4) n(4) k(4) f32 f32
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>) {
  %T = memref.alloc() : memref<4x4xf32>
  memref.copy %B, %T : memref<4x4xf32> to memref<4x4xf32>
  memref.copy %A, %B : memref<4x4xf32> to memref<4x4xf32>
  linalg.matmul ins(%T, %B : memref<4x4xf32>, memref<4x4xf32>) outs(%C : memref<4x4xf32>)
  return
}

// -----

// Each iteration feeds the next, so the loop stays on the host.
// name: powers
// remark: stays on the host
// args: A:f32:4x4 X:f32:4x4
// numpy: X[:] = X @ A @ A @ A
// contracts: m(4) n(4) k(4) f32 f32
func.func @main(%A: memref<4x4xf32>, %X: memref<4x4xf32>) {
  %zero = arith.constant 0.0 : f32
  %T = memref.alloc() : memref<4x4xf32>
  affine.for %iteration = 0 to 3 {
    linalg.fill ins(%zero : f32) outs(%T : memref<4x4xf32>)
    linalg.matmul ins(%X, %A : memref<4x4xf32>, memref<4x4xf32>) outs(%T : memref<4x4xf32>)
    memref.copy %T, %X : memref<4x4xf32> to memref<4x4xf32>
  }
  return
}

// -----

// A sum that is no product is computed once for each row, ahead of the product.
// name: row_sums_beside
// args: A:f32:4x6 B:f32:6x5 C:f32:4x5
// numpy: C[:] = A @ B - A.sum(1)[:, None]
// contracts: m(4) n(5) k(6) f32 f32
// kernels: 2
func.func @main(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<4x5xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 5 {
      %sums:2 = affine.for %k = 0 to 6 iter_args(%dot = %zero, %row = %zero) -> (f32, f32) {
        %a = affine.load %A[%i, %k] : memref<4x6xf32>
        %b = affine.load %B[%k, %j] : memref<6x5xf32>
        %more = math.fma %a, %b, %dot : f32
        %longer = arith.addf %row, %a : f32
        affine.yield %more, %longer : f32, f32
      }
      %c = arith.subf %sums#0, %sums#1 : f32
      affine.store %c, %C[%i, %j] : memref<4x5xf32>
    }
  }
  return
}

// -----

// A scalar is read from the first result before the second product overwrites it.
// name: read_between
// args: A:f32:4x4 B:f32:4x4 C:f32:4x4
// numpy: C += A @ B; result = C[1, 2].copy(); C += A @ A
// contracts: m(4) n(4) k(4) f32 f32; m(4) n(4) k(4) f32 f32
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>) -> f32 {
  linalg.matmul ins(%A, %B : memref<4x4xf32>, memref<4x4xf32>) outs(%C : memref<4x4xf32>)
  %seen = affine.load %C[1, 2] : memref<4x4xf32>
  linalg.matmul ins(%A, %A : memref<4x4xf32>, memref<4x4xf32>) outs(%C : memref<4x4xf32>)
  return %seen : f32
}

// -----

// Adding and taking away a large number rounds; the two must not cancel.
// name: rounding_trick
// args: A:f32:4x6 B:f32:6x5 C:f32:4x5
// numpy: C[:] = np.round(A @ B / 4)
// contracts: m(4) n(5) k(6) f32 f32
// kernels: 1
func.func @main(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<4x5xf32>) {
  %zero = arith.constant 0.0 : f32
  %quarter = arith.constant 0.25 : f32
  %large = arith.constant 12582912.0 : f32
  linalg.fill ins(%zero : f32) outs(%C : memref<4x5xf32>)
  linalg.matmul ins(%A, %B : memref<4x6xf32>, memref<6x5xf32>) outs(%C : memref<4x5xf32>)
  affine.parallel (%i, %j) = (0, 0) to (4, 5) {
    %c = affine.load %C[%i, %j] : memref<4x5xf32>
    %up = math.fma %c, %quarter, %large : f32
    %rounded = arith.subf %up, %large : f32
    affine.store %rounded, %C[%i, %j] : memref<4x5xf32>
  }
  return
}
