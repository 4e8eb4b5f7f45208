// Later cells read what earlier ones wrote.
// name: output_is_an_operand
// args: A:f32:4x4 C:f32:4x4
// numpy: for i, j, k in np.ndindex(4, 4, 4): C[i, j] += A[i, k] * C[k, j]
// contracts: none
// remark: another iteration writes
// setup: A[:] = np.sign(A)
func.func @main(%A: memref<4x4xf32>, %C: memref<4x4xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %C[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i, %j] : memref<4x4xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<4x4xf32>
      }
    }
  }
  return
}

// -----

// A polynomial product: many cells share an output.
// name: overlapping_outputs
// args: A:f32:4x4 B:f32:4x4 C:f32:7
// numpy: for i, j, k in np.ndindex(4, 4, 4): C[i + j] += A[i, k] * B[k, j]
// contracts: m(4) n(4) k(4) f32 f32
// remark: may write the same place in %C
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<7xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i + %j] : memref<7xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i + %j] : memref<7xf32>
      }
    }
  }
  return
}

// -----

// Rows of four, three apart.
// name: rows_overlap
// args: A:f32:4x4 B:f32:4x4 C:f32:13
// numpy: for i, j, k in np.ndindex(4, 4, 4): C[i * 3 + j] += A[i, k] * B[k, j]
// contracts: m(4) n(4) k(4) f32 f32
// remark: may write the same place in %C
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<13xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i * 3 + %j] : memref<13xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i * 3 + %j] : memref<13xf32>
      }
    }
  }
  return
}

// -----

// The same with a stride that only the host can check.
// name: rows_overlap_at_run_time
// args: A:f32:4x4 B:f32:4x4 C:f32:16 S:i32:1
// numpy: for i, j, k in np.ndindex(4, 4, 4): C[i * 3 + j] += A[i, k] * B[k, j]
// setup: S[0] = 3
// contracts: m(4) n(4) k(4) f32 f32
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<16xf32>, %S: memref<1xi32>) {
  %stride = affine.load %S[0] : memref<1xi32>
  %ld = arith.index_cast %stride : i32 to index
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i * symbol(%ld) + %j] : memref<16xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i * symbol(%ld) + %j] : memref<16xf32>
      }
    }
  }
  return
}

// -----

// Every partial sum is stored.
// name: partial_sums_escape
// args: A:f32:4x4 B:f32:4x4 C:f32:4x4 P:f32:4x4x4
// numpy: P[:] = C[..., None] + (A[:, None] * B.T).cumsum(2); C += A @ B
// contracts: none
// remark: partial sums
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>, %P: memref<4x4x4xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i, %j] : memref<4x4xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<4x4xf32>
        affine.store %d, %P[%i, %j, %k] : memref<4x4x4xf32>
      }
    }
  }
  return
}

// -----

// Only half of the outputs.
// name: lower_triangle
// args: A:f32:4x4 B:f32:4x4 C:f32:4x4
// numpy: C += np.tril(A @ B, -1)
// contracts: m(4) n(3) k(4) f32 f32
// remark: triangular
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to affine_map<(i)->(i)>(%i) {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i, %j] : memref<4x4xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<4x4xf32>
      }
    }
  }
  return
}

// -----

// The start is read before the k loop, so only the last product stays.
// name: stale_start
// args: A:f32:4x4 B:f32:4x4 C:f32:4x4
// numpy: C += A[:, 3:] @ B[3:]
// contracts: none
// remark: updates one place in %C
func.func @main(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      %c = affine.load %C[%i, %j] : memref<4x4xf32>
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<4x4xf32>
      }
    }
  }
  return
}

// -----

// Bytes multiplied in i8 wrap before they are widened.
// name: product_wraps
// args: A:i8:4x4 B:i8:4x4 C:i32:4x4
// numpy: C += ((A[:, :, None] * B + 128) % 256 - 128).sum(1)
// contracts: none
// remark: not of products
// data: full
func.func @main(%A: memref<4x4xi8>, %B: memref<4x4xi8>, %C: memref<4x4xi32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to 4 {
        %a = affine.load %A[%i, %k] : memref<4x4xi8>
        %b = affine.load %B[%k, %j] : memref<4x4xi8>
        %p = arith.muli %a, %b : i8
        %pw = arith.extsi %p : i8 to i32
        %c = affine.load %C[%i, %j] : memref<4x4xi32>
        %d = arith.addi %c, %pw : i32
        affine.store %d, %C[%i, %j] : memref<4x4xi32>
      }
    }
  }
  return
}

// -----

// A term that is skipped is not a zero times infinity.
// name: skipped_terms
// args: X:f32:4 F:f32:2x3 Y:f32:4x3
// numpy: Y += X[:, None] * F[0]; Y[:3] += X[1:, None] * F[1]
// contracts: none
// remark: select zero
// setup: X[:] = 1; F[1, 0] = np.inf
func.func @main(%X: memref<4xf32>, %F: memref<2x3xf32>, %Y: memref<4x3xf32>) {
  affine.for %x = 0 to 4 {
    affine.for %f = 0 to 3 {
      affine.for %r = 0 to 2 {
        affine.if affine_set<(x, r) : (3 - x - r >= 0)>(%x, %r) {
          %a = affine.load %X[%x + %r] : memref<4xf32>
          %b = affine.load %F[%r, %f] : memref<2x3xf32>
          %c = affine.load %Y[%x, %f] : memref<4x3xf32>
          %d = math.fma %a, %b, %c : f32
          affine.store %d, %Y[%x, %f] : memref<4x3xf32>
        }
      }
    }
  }
  return
}

// -----

// With no terms the output is never touched, so it may be too small.
// name: no_terms_and_no_output
// args: A:f32:4x0 B:f32:0x4 C:f32:1x1
// numpy: C += 0
// contracts: m(4) n(4) k(?) f32 f32
func.func @main(%A: memref<4x?xf32>, %B: memref<?x4xf32>, %C: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %K = memref.dim %B, %c0 : memref<?x4xf32>
  affine.for %k = 0 to %K {
    affine.parallel (%i, %j) = (0, 0) to (4, 4) {
      %a = affine.load %A[%i, %k] : memref<4x?xf32>
      %b = affine.load %B[%k, %j] : memref<?x4xf32>
      %c = affine.load %C[%i, %j] : memref<?x?xf32>
      %d = math.fma %a, %b, %c : f32
      affine.store %d, %C[%i, %j] : memref<?x?xf32>
    }
  }
  return
}

// -----

// Data decides whether a cell is stored at all.
// name: stored_if_positive
// args: A:f32:4x6 B:f32:6x5 C:f32:4x5
// numpy: C[:] = np.where(A @ B > 0, A @ B, C)
// contracts: m(4) n(5) k(6) f32 f32
// remark: condition that is no bound
func.func @main(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<4x5xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.parallel (%i, %j) = (0, 0) to (4, 5) {
    %sum = affine.for %k = 0 to 6 iter_args(%acc = %zero) -> f32 {
      %a = affine.load %A[%i, %k] : memref<4x6xf32>
      %b = affine.load %B[%k, %j] : memref<6x5xf32>
      %next = math.fma %a, %b, %acc : f32
      affine.yield %next : f32
    }
    %is_positive = arith.cmpf ogt, %sum, %zero : f32
    scf.if %is_positive {
      affine.store %sum, %C[%i, %j] : memref<4x5xf32>
    }
  }
  return
}

// -----

// The first iteration's operand is not the one that an iteration before it would have loaded.
// name: loaded_ahead_from_elsewhere
// args: A:f32:6x9 B:f32:9x7 C:f32:6x7
// numpy: C[:] = A[:, [8, *range(1, 8)]] @ B[1:]
// contracts: none
// remark: carries something other than a sum
func.func @main(%A: memref<6x9xf32>, %B: memref<9x7xf32>, %C: memref<6x7xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 6 {
    affine.for %j = 0 to 7 {
      %a0 = affine.load %A[%i, 8] : memref<6x9xf32>
      %r:2 = affine.for %k = 1 to 9 iter_args(%sum = %zero, %a = %a0) -> (f32, f32) {
        %next_a = affine.load %A[%i, %k] : memref<6x9xf32>
        %b = affine.load %B[%k, %j] : memref<9x7xf32>
        %next = math.fma %a, %b, %sum : f32
        affine.yield %next, %next_a : f32, f32
      }
      affine.store %r#0, %C[%i, %j] : memref<6x7xf32>
    }
  }
  return
}
