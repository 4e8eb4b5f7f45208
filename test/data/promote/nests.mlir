// Flat column-major buffers, as BLAS takes them. The host checks that columns do not overlap.
// name: leading_dimensions
// args: A:f32:120 B:f32:60 C:f32:96 sizes:i32:4
// numpy: C.reshape(8, 12)[:, :10] += B.reshape(-1, 6)[:8] @ A.reshape(10, 12)[:6, :10]
// contracts: m(8) n(?) k(6) f32 f32
// setup: sizes[:2] = 10, 12
func.func @main(%A: memref<120xf32>, %B: memref<60xf32>, %C: memref<96xf32>, %sizes: memref<4xi32>) {
  %m32 = affine.load %sizes[0] : memref<4xi32>
  %ld32 = affine.load %sizes[1] : memref<4xi32>
  %m = arith.index_cast %m32 : i32 to index
  %ld = arith.index_cast %ld32 : i32 to index
  affine.for %j = 0 to 8 {
    affine.for %k = 0 to 6 {
      affine.for %i = 0 to %m {
        %at = affine.apply affine_map<(i, k)[ld] -> (i + k * ld)>(%i, %k)[%ld]
        %to = affine.apply affine_map<(i, j)[ld] -> (i + j * ld)>(%i, %j)[%ld]
        %a = memref.load %A[%at] : memref<120xf32>
        %b = affine.load %B[%j * 6 + %k] : memref<60xf32>
        %c = memref.load %C[%to] : memref<96xf32>
        %d = math.fma %a, %b, %c : f32
        memref.store %d, %C[%to] : memref<96xf32>
      }
    }
  }
  return
}

// -----

// One flat thread id for a matrix of any size.
// name: threads_by_division
// args: A:f16:9x16 B:f16:16x7 C:f32:9x7
// numpy: C[:] = A @ B
// contracts: m(?) n(?) k(?) f16 f16
func.func @main(%A: memref<?x?xf16>, %B: memref<?x?xf16>, %C: memref<?x?xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c31 = arith.constant 31 : index
  %c32 = arith.constant 32 : index
  %zero = arith.constant 0.0 : f32
  %M = memref.dim %C, %c0 : memref<?x?xf32>
  %N = memref.dim %C, %c1 : memref<?x?xf32>
  %K = memref.dim %A, %c1 : memref<?x?xf16>
  %cells = arith.muli %M, %N : index
  %padded = arith.addi %cells, %c31 : index
  %blocks = arith.divui %padded, %c32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %first = arith.muli %bx, %sx : index
    %id = arith.addi %first, %tx : index
    %inside = arith.cmpi ult, %id, %cells : index
    %i = arith.divui %id, %N : index
    %j = arith.remui %id, %N : index
    %total = scf.if %inside -> f32 {
      %sum = scf.for %k = %c0 to %K step %c1 iter_args(%acc = %zero) -> f32 {
        %a = memref.load %A[%i, %k] : memref<?x?xf16>
        %b = memref.load %B[%k, %j] : memref<?x?xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %next = math.fma %aw, %bw, %acc : f32
        scf.yield %next : f32
      }
      scf.yield %sum : f32
    } else {
      scf.yield %zero : f32
    }
    scf.if %inside {
      memref.store %total, %C[%i, %j] : memref<?x?xf32>
    }
    gpu.terminator
  }
  return
}

// -----

// Threads stride over the rows, and blocks along k add their parts atomically.
// name: grid_stride_and_atomics
// args: A:f32:50x16 B:f32:16x4 C:f32:50x4
// numpy: C += A @ B
// contracts: m(50) n(4) k(16) f32 f32
func.func @main(%A: memref<50x16xf32>, %B: memref<16x4xf32>, %C: memref<50x4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %c50 = arith.constant 50 : index
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c1, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %first = arith.muli %bx, %c8 : index
    %end = arith.addi %first, %c8 : index
    scf.for %i = %tx to %c50 step %sx {
      scf.for %j = %c0 to %c4 step %c1 {
        %sum = scf.for %k = %first to %end step %c1 iter_args(%acc = %zero) -> f32 {
          %a = memref.load %A[%i, %k] : memref<50x16xf32>
          %b = memref.load %B[%k, %j] : memref<16x4xf32>
          %next = math.fma %a, %b, %acc : f32
          scf.yield %next : f32
        }
        %old = memref.atomic_rmw addf %sum, %C[%i, %j] : (f32, memref<50x4xf32>) -> f32
      }
    }
    gpu.terminator
  }
  return
}

// -----

// Counters in i32 that may wrap, and an index that walks down a column.
// name: walking_indices_in_i32
// args: N:i32 A:f32:8x4 B:f32:16 C:f32:32
// numpy: n = int(N); C[:8 * n] += (A @ B[:4 * n].reshape(4, n)).ravel()
// contracts: m(8) n(?) k(4) f32 f32
func.func @main(%N: i32, %A: memref<8x4xf32>, %B: memref<16xf32>, %C: memref<32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %eight = arith.constant 8 : i32
  %width = arith.index_cast %N : i32 to index
  scf.for %i = %zero to %eight step %one : i32 {
    scf.for %j = %zero to %N step %one : i32 {
      %row = arith.muli %i, %N : i32
      %cell = arith.addi %row, %j : i32
      %at = arith.index_cast %cell : i32 to index
      %ii = arith.index_cast %i : i32 to index
      %top = arith.index_cast %j : i32 to index
      %c = memref.load %C[%at] : memref<32xf32>
      %sum:2 = scf.for %k = %c0 to %c4 step %c1 iter_args(%acc = %c, %p = %top) -> (f32, index) {
        %a = memref.load %A[%ii, %k] : memref<8x4xf32>
        %b = memref.load %B[%p] : memref<16xf32>
        %next = math.fma %a, %b, %acc : f32
        %below = arith.addi %p, %width : index
        scf.yield %next, %below : f32, index
      }
      memref.store %sum#0, %C[%at] : memref<32xf32>
    }
  }
  return
}

// -----

// A tile of sums in a small array, as C code keeps it.
// name: register_array
// args: A:f32:8x6 B:f32:6x12 C:f32:8x12
// numpy: C[:] = A @ B
// contracts: m(8) n(12) k(6) f32 f32
func.func @main(%A: memref<8x6xf32>, %B: memref<6x12xf32>, %C: memref<8x12xf32>) {
  %zero = arith.constant 0.0 : f32
  %tile = memref.alloca() : memref<2x4xf32>
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 3 {
      linalg.fill ins(%zero : f32) outs(%tile : memref<2x4xf32>)
      affine.for %k = 0 to 6 {
        affine.for %u = 0 to 2 {
          affine.for %v = 0 to 4 {
            %a = affine.load %A[%i * 2 + %u, %k] : memref<8x6xf32>
            %b = affine.load %B[%k, %j * 4 + %v] : memref<6x12xf32>
            %c = affine.load %tile[%u, %v] : memref<2x4xf32>
            %d = math.fma %a, %b, %c : f32
            affine.store %d, %tile[%u, %v] : memref<2x4xf32>
          }
        }
      }
      affine.for %u = 0 to 2 {
        affine.for %v = 0 to 4 {
          %sum = affine.load %tile[%u, %v] : memref<2x4xf32>
          affine.store %sum, %C[%i * 2 + %u, %j * 4 + %v] : memref<8x12xf32>
        }
      }
    }
  }
  return
}

// -----

// The sum starts from its first product, and two accumulators take turns.
// name: first_term_peeled
// args: A:f32:4x9 B:f32:9x5 C:f32:4x5
// numpy: C[:] = A @ B
// contracts: m(4) n(5) k(9) f32 f32
func.func @main(%A: memref<4x9xf32>, %B: memref<9x5xf32>, %C: memref<4x5xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 5 {
      %a = affine.load %A[%i, 0] : memref<4x9xf32>
      %b = affine.load %B[0, %j] : memref<9x5xf32>
      %first = arith.mulf %b, %a : f32
      %sums:2 = affine.for %k = 1 to 9 step 2 iter_args(%odd = %first, %even = %zero) -> (f32, f32) {
        %a0 = affine.load %A[%i, %k] : memref<4x9xf32>
        %b0 = affine.load %B[%k, %j] : memref<9x5xf32>
        %a1 = affine.load %A[%i, %k + 1] : memref<4x9xf32>
        %b1 = affine.load %B[%k + 1, %j] : memref<9x5xf32>
        %x = math.fma %a0, %b0, %odd : f32
        %y = math.fma %a1, %b1, %even : f32
        affine.yield %x, %y : f32, f32
      }
      %sum = arith.addf %sums#0, %sums#1 : f32
      affine.store %sum, %C[%i, %j] : memref<4x5xf32>
    }
  }
  return
}

// -----

// The k loop is outermost, and clears the output as it goes.
// name: cleared_on_the_first_iteration
// args: A:f32:4x6 B:f32:6x5 C:f32:4x5
// numpy: C[:] = A @ B
// contracts: m(4) n(5) k(6) f32 f32
func.func @main(%A: memref<4x6xf32>, %B: memref<6x5xf32>, %C: memref<4x5xf32>) {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  affine.for %k = 0 to 6 {
    affine.for %i = 0 to 4 {
      affine.for %j = 0 to 5 {
        %is_first = arith.cmpi eq, %k, %c0 : index
        %old = affine.load %C[%i, %j] : memref<4x5xf32>
        %c = arith.select %is_first, %zero, %old : f32
        %a = affine.load %A[%i, %k] : memref<4x6xf32>
        %b = affine.load %B[%k, %j] : memref<6x5xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<4x5xf32>
      }
    }
  }
  return
}

// -----

// The update of a blocked factorisation: three windows of one matrix.
// name: trailing_update
// args: M:f32:10x10
// numpy: M[4:, 4:] += M[4:, :4] @ M[:4, 4:]
// contracts: m(6) n(6) k(4) f32 f32
func.func @main(%M: memref<10x10xf32>) {
  affine.for %i = 0 to 6 {
    affine.for %j = 0 to 6 {
      affine.for %k = 0 to 4 {
        %a = affine.load %M[%i + 4, %k] : memref<10x10xf32>
        %b = affine.load %M[%k, %j + 4] : memref<10x10xf32>
        %c = affine.load %M[%i + 4, %j + 4] : memref<10x10xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %M[%i + 4, %j + 4] : memref<10x10xf32>
      }
    }
  }
  return
}

// -----

// Two axes in every group.
// name: einsum
// args: A:f32:2x3x4x2x3 B:f32:2x3x2x5x2 C:f32:3x2x5x4x2
// numpy: C += np.einsum("bipkl,blkjq->ibjpq", A, B)
// contracts: batch(2) m(3, 4) n(5, 2) k(2, 3) f32 f32
func.func @main(%A: memref<2x3x4x2x3xf32>, %B: memref<2x3x2x5x2xf32>, %C: memref<3x2x5x4x2xf32>) {
  affine.parallel (%i, %bt, %j, %p, %q) = (0, 0, 0, 0, 0) to (3, 2, 5, 4, 2) {
    affine.for %l = 0 to 3 {
      affine.for %k = 0 to 2 {
        %a = affine.load %A[%bt, %i, %p, %k, %l] : memref<2x3x4x2x3xf32>
        %b = affine.load %B[%bt, %l, %k, %j, %q] : memref<2x3x2x5x2xf32>
        %c = affine.load %C[%i, %bt, %j, %p, %q] : memref<3x2x5x4x2xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %bt, %j, %p, %q] : memref<3x2x5x4x2xf32>
      }
    }
  }
  return
}

// -----

// Sizes of one still make a product.
// name: one_of_everything
// args: A:f32:1x1 B:f32:1x1 C:f32:1x1
// numpy: C += A @ B
// contracts: k(1) f32 f32
func.func @main(%A: memref<1x1xf32>, %B: memref<1x1xf32>, %C: memref<1x1xf32>) {
  affine.for %i = 0 to 1 {
    affine.for %j = 0 to 1 {
      affine.for %k = 0 to 1 {
        %a = affine.load %A[%i, %k] : memref<1x1xf32>
        %b = affine.load %B[%k, %j] : memref<1x1xf32>
        %c = affine.load %C[%i, %j] : memref<1x1xf32>
        %d = math.fma %a, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<1x1xf32>
      }
    }
  }
  return
}

// -----

// Each tile of B is packed into a buffer of the tile's own size.
// name: packed_ragged_tiles
// args: A:f32:4x6 B:f32:6x7 C:f32:4x7
// numpy: C += A @ B
// contracts: m(4) n(7) k(6) f32 f32
// kernels: 1
func.func @main(%A: memref<4x6xf32>, %B: memref<6x7xf32>, %C: memref<4x7xf32>) {
  affine.for %j = 0 to 7 step 3 {
    %width = affine.min affine_map<(j) -> (3, 7 - j)>(%j)
    %panel = memref.alloc(%width) : memref<6x?xf32>
    %from = memref.subview %B[0, %j] [6, %width] [1, 1] : memref<6x7xf32> to memref<6x?xf32, strided<[7, 1], offset: ?>>
    %to = memref.subview %C[0, %j] [4, %width] [1, 1] : memref<4x7xf32> to memref<4x?xf32, strided<[7, 1], offset: ?>>
    memref.copy %from, %panel : memref<6x?xf32, strided<[7, 1], offset: ?>> to memref<6x?xf32>
    linalg.matmul ins(%A, %panel : memref<4x6xf32>, memref<6x?xf32>)
        outs(%to : memref<4x?xf32, strided<[7, 1], offset: ?>>)
    memref.dealloc %panel : memref<6x?xf32>
  }
  return
}

// -----

// Whole tiles have code of their own, and the ragged edge has the general code.
// name: whole_tiles_apart
// args: A:f32:4x6 B:f32:6x7 C:f32:4x7
// numpy: C += A @ B
// contracts: m(4) n(7) k(6) f32 f32
func.func @main(%A: memref<4x6xf32>, %B: memref<6x7xf32>, %C: memref<4x7xf32>) {
  affine.for %j = 0 to 7 step 3 {
    affine.if affine_set<(j) : (4 - j >= 0)>(%j) {
      %b = memref.subview %B[0, %j] [6, 3] [1, 1] : memref<6x7xf32> to memref<6x3xf32, strided<[7, 1], offset: ?>>
      %c = memref.subview %C[0, %j] [4, 3] [1, 1] : memref<4x7xf32> to memref<4x3xf32, strided<[7, 1], offset: ?>>
      linalg.matmul ins(%A, %b : memref<4x6xf32>, memref<6x3xf32, strided<[7, 1], offset: ?>>)
          outs(%c : memref<4x3xf32, strided<[7, 1], offset: ?>>)
    } else {
      %n = affine.min affine_map<(j) -> (3, 7 - j)>(%j)
      %b = memref.subview %B[0, %j] [6, %n] [1, 1] : memref<6x7xf32> to memref<6x?xf32, strided<[7, 1], offset: ?>>
      %c = memref.subview %C[0, %j] [4, %n] [1, 1] : memref<4x7xf32> to memref<4x?xf32, strided<[7, 1], offset: ?>>
      linalg.matmul ins(%A, %b : memref<4x6xf32>, memref<6x?xf32, strided<[7, 1], offset: ?>>)
          outs(%c : memref<4x?xf32, strided<[7, 1], offset: ?>>)
    }
  }
  return
}

// -----

// Rows shared out among three workers, with min and max spelled as selects.
// name: rows_in_shares
// args: A:f32:7x6 B:f32:6x4 C:f32:7x4
// numpy: C += A @ B
// contracts: m(?) n(4) k(6) f32 f32
func.func @main(%A: memref<?x6xf32>, %B: memref<6x4xf32>, %C: memref<?x4xf32>) {
  %c0 = arith.constant 0 : index
  %c3 = arith.constant 3 : index
  %rows = memref.dim %C, %c0 : memref<?x4xf32>
  %share = arith.ceildivsi %rows, %c3 : index
  scf.forall (%worker) in (3) {
    %first = arith.muli %worker, %share : index
    %left = arith.subi %rows, %first : index
    %is_short = arith.cmpi slt, %left, %share : index
    %least = arith.select %is_short, %left, %share : index
    %is_some = arith.cmpi sge, %least, %c0 : index
    %m = arith.select %is_some, %least, %c0 : index
    %a = memref.subview %A[%first, 0] [%m, 6] [1, 1] : memref<?x6xf32> to memref<?x6xf32, strided<[6, 1], offset: ?>>
    %c = memref.subview %C[%first, 0] [%m, 4] [1, 1] : memref<?x4xf32> to memref<?x4xf32, strided<[4, 1], offset: ?>>
    linalg.matmul ins(%a, %B : memref<?x6xf32, strided<[6, 1], offset: ?>>, memref<6x4xf32>)
        outs(%c : memref<?x4xf32, strided<[4, 1], offset: ?>>)
  }
  return
}

// -----

// A ReLU as two stores.
// name: relu_by_branching
// args: A:f32:4x6 B:f32:6x5 C:f32:4x5
// numpy: C[:] = np.maximum(A @ B, 0)
// contracts: m(4) n(5) k(6) f32 f32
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
    } else {
      affine.store %zero, %C[%i, %j] : memref<4x5xf32>
    }
  }
  return
}

// -----

// One loop over a flat output; only the operands show its rows and columns.
// name: flat_output
// args: A:f32:54 B:f32:42 C:f32:63
// numpy: C += (A.reshape(9, 6) @ B.reshape(6, 7)).ravel()
// contracts: m(9) n(7) k(6) f32 f32
func.func @main(%A: memref<54xf32>, %B: memref<42xf32>, %C: memref<63xf32>) {
  affine.for %cell = 0 to 63 {
    affine.for %k = 0 to 6 {
      %a = affine.load %A[%cell floordiv 7 * 6 + %k] : memref<54xf32>
      %b = affine.load %B[%k * 7 + %cell mod 7] : memref<42xf32>
      %c = affine.load %C[%cell] : memref<63xf32>
      %d = math.fma %a, %b, %c : f32
      affine.store %d, %C[%cell] : memref<63xf32>
    }
  }
  return
}

// -----

// The same, with the column found by subtraction.
// name: column_by_subtraction
// args: A:f32:54 B:f32:42 C:f32:63
// numpy: C += (A.reshape(9, 6) @ B.reshape(6, 7)).ravel()
// contracts: m(9) n(7) k(6) f32 f32
func.func @main(%A: memref<54xf32>, %B: memref<42xf32>, %C: memref<63xf32>) {
  affine.for %cell = 0 to 63 {
    affine.for %k = 0 to 6 {
      %a = affine.load %A[%cell floordiv 7 * 6 + %k] : memref<54xf32>
      %row = affine.apply affine_map<(cell) -> (cell floordiv 7)>(%cell)
      %at = affine.apply affine_map<(k, cell, row) -> (k * 7 + cell - row * 7)>(%k, %cell, %row)
      %b = memref.load %B[%at] : memref<42xf32>
      %c = affine.load %C[%cell] : memref<63xf32>
      %d = math.fma %a, %b, %c : f32
      affine.store %d, %C[%cell] : memref<63xf32>
    }
  }
  return
}

// -----

// Only the columns that whole tiles leave over; there are none where sizes are aligned.
// name: remainder_alone
// args: A:f16:20x24 B:f16:24x19 C:f32:20x19
// numpy: C[:, 16:] += A @ B[:, 16:]
// expect: mma
// contracts: m(20) n(?) k(24) f16 f16
func.func @main(%A: memref<20x24xf16>, %B: memref<24x?xf16>, %C: memref<20x?xf32>) {
  %c1 = arith.constant 1 : index
  %n = memref.dim %B, %c1 : memref<24x?xf16>
  affine.for %i = 0 to 20 {
    affine.for %j = affine_map<()[n] -> (n - n mod 4)>()[%n] to %n {
      affine.for %k = 0 to 24 {
        %a = affine.load %A[%i, %k] : memref<20x24xf16>
        %b = affine.load %B[%k, %j] : memref<24x?xf16>
        %c = affine.load %C[%i, %j] : memref<20x?xf32>
        %x = arith.extf %a : f16 to f32
        %y = arith.extf %b : f16 to f32
        %d = math.fma %x, %y, %c : f32
        affine.store %d, %C[%i, %j] : memref<20x?xf32>
      }
    }
  }
  return
}

// -----

// Each iteration loads the operands of the next.
// name: loaded_ahead
// args: A:f32:6x9 B:f32:9x7 C:f32:6x7
// numpy: C[:] = A @ B
// contracts: m(6) n(7) k(9) f32 f32
func.func @main(%A: memref<6x9xf32>, %B: memref<9x7xf32>, %C: memref<6x7xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 6 {
    affine.for %j = 0 to 7 {
      %a0 = affine.load %A[%i, 0] : memref<6x9xf32>
      %b0 = affine.load %B[0, %j] : memref<9x7xf32>
      %r:3 = affine.for %k = 1 to 9 iter_args(%sum = %zero, %a = %a0, %b = %b0) -> (f32, f32, f32) {
        %next_a = affine.load %A[%i, %k] : memref<6x9xf32>
        %next_b = affine.load %B[%k, %j] : memref<9x7xf32>
        %next = math.fma %a, %b, %sum : f32
        affine.yield %next, %next_a, %next_b : f32, f32, f32
      }
      %total = math.fma %r#1, %r#2, %r#0 : f32
      affine.store %total, %C[%i, %j] : memref<6x7xf32>
    }
  }
  return
}
