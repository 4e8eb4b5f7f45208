// Each sum right of the diagonal is copied below it.
// name: upper_triangle_mirrored
// args: A:f16:40x24 C:f32:40x40
// numpy: U = np.triu(C + A @ A.T); C[:] = U + np.triu(U, 1).T
// contracts: m(40) n(40) k(24) f16 f16
// remark: computed ahead of it
func.func @main(%A: memref<40x24xf16>, %C: memref<40x40xf32>) {
  affine.for %i = 0 to 40 {
    affine.for %j = affine_map<(i) -> (i)>(%i) to 40 {
      affine.for %k = 0 to 24 {
        %a = affine.load %A[%i, %k] : memref<40x24xf16>
        %b = affine.load %A[%j, %k] : memref<40x24xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %old = affine.load %C[%i, %j] : memref<40x40xf32>
        %new = math.fma %aw, %bw, %old : f32
        affine.store %new, %C[%i, %j] : memref<40x40xf32>
      }
      %sum = affine.load %C[%i, %j] : memref<40x40xf32>
      affine.store %sum, %C[%j, %i] : memref<40x40xf32>
    }
  }
  return
}

// -----

// A rank-k update as BLAS writes it. An infinity in a row spoils only the cells that use it.
// name: triangle_with_k_outside
// args: A:f16:40x24 C:f32:40x40
// numpy: C[:] = np.where(np.tri(40), C + A @ A.T, C)
// setup: A[30, 3] = np.inf
// contracts: m(?) n(?) k(24) f16 f16
// remark: computed ahead of it
func.func @main(%A: memref<?x24xf16>, %C: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %C, %c0 : memref<?x?xf32>
  affine.for %i = 0 to %n {
    affine.for %k = 0 to 24 {
      affine.for %j = 0 to affine_map<(i) -> (i + 1)>(%i) {
        %a = affine.load %A[%i, %k] : memref<?x24xf16>
        %b = affine.load %A[%j, %k] : memref<?x24xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %old = affine.load %C[%i, %j] : memref<?x?xf32>
        %new = math.fma %aw, %bw, %old : f32
        affine.store %new, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}

// -----

// The guard is left out ahead of the nest.
// name: triangle_under_a_guard
// args: A:f16:40x24 C:f32:40x40
// numpy: C += np.tril(A @ A.T, -1)
// contracts: m(40) n(40) k(24) f16 f16
// remark: computed ahead of it
func.func @main(%A: memref<40x24xf16>, %C: memref<40x40xf32>) {
  affine.for %i = 0 to 40 {
    affine.for %j = 0 to 40 {
      affine.if affine_set<(i, j) : (i - j - 1 >= 0)>(%i, %j) {
        affine.for %k = 0 to 24 {
          %a = affine.load %A[%i, %k] : memref<40x24xf16>
          %b = affine.load %A[%j, %k] : memref<40x24xf16>
          %aw = arith.extf %a : f16 to f32
          %bw = arith.extf %b : f16 to f32
          %old = affine.load %C[%i, %j] : memref<40x40xf32>
          %new = math.fma %aw, %bw, %old : f32
          affine.store %new, %C[%i, %j] : memref<40x40xf32>
        }
      }
    }
  }
  return
}

// -----

// The whole square would read the row before the first.
// name: triangle_that_keeps_a_load_in_bounds
// args: A:f16:40x24 C:f32:40x40
// numpy: C += np.tril(np.roll(A, 1, 0) @ A.T, -1)
// contracts: none
// remark: not promoted
func.func @main(%A: memref<40x24xf16>, %C: memref<40x40xf32>) {
  affine.for %i = 0 to 40 {
    affine.for %j = 0 to affine_map<(i) -> (i)>(%i) {
      affine.for %k = 0 to 24 {
        %a = affine.load %A[%i - 1, %k] : memref<40x24xf16>
        %b = affine.load %A[%j, %k] : memref<40x24xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %old = affine.load %C[%i, %j] : memref<40x40xf32>
        %new = math.fma %aw, %bw, %old : f32
        affine.store %new, %C[%i, %j] : memref<40x40xf32>
      }
    }
  }
  return
}

// -----

// The last row of the square lies past the end of A, so the launch runs the nest as written.
// name: triangle_in_bounds_known_at_launch
// args: A:f16:39x24 C:f32:40x40
// numpy: C[:39] += np.triu(np.pad(A @ A.T, ((0, 0), (1, 0))), 1)
// contracts: m(?) n(?) k(24) f16 f16
// remark: computed ahead of it
func.func @main(%A: memref<?x24xf16>, %C: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %n = memref.dim %C, %c0 : memref<?x?xf32>
  affine.for %i = 0 to %n {
    affine.for %j = affine_map<(i) -> (i + 1)>(%i) to %n {
      affine.for %k = 0 to 24 {
        %a = affine.load %A[%i, %k] : memref<?x24xf16>
        %b = affine.load %A[%j - 1, %k] : memref<?x24xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %old = affine.load %C[%i, %j] : memref<?x?xf32>
        %new = math.fma %aw, %bw, %old : f32
        affine.store %new, %C[%i, %j] : memref<?x?xf32>
      }
    }
  }
  return
}
