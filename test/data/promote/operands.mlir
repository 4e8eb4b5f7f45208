// Packed 4-bit weights with a scale for each group of 16.
// name: nibbles_by_shift
// args: A:f16:8x32 Q:u8:16x16 S:f16:16x2 C:f32:8x16
// numpy: C += A @ ((np.stack([Q % 16, Q // 16], 2).reshape(16, 32) - 8) * S.repeat(16, 1)).T
// contracts: m(8) n(16) k(32) f16 f16
// data: full
func.func @main(%A: memref<8x32xf16>, %Q: memref<16x16xi8>, %S: memref<16x2xf16>, %C: memref<8x16xf32>) {
  %mask = arith.constant 15 : i8
  %eight = arith.constant 8.0 : f16
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 16 {
      affine.for %k = 0 to 32 {
        %byte = affine.load %Q[%j, %k floordiv 2] : memref<16x16xi8>
        %place = affine.apply affine_map<(k) -> (k mod 2 * 4)>(%k)
        %shift = arith.index_cast %place : index to i8
        %low = arith.shrui %byte, %shift : i8
        %nibble = arith.andi %low, %mask : i8
        %q = arith.uitofp %nibble : i8 to f16
        %centred = arith.subf %q, %eight : f16
        %s = affine.load %S[%j, %k floordiv 16] : memref<16x2xf16>
        %w = arith.mulf %centred, %s : f16
        %a = affine.load %A[%i, %k] : memref<8x32xf16>
        %aw = arith.extf %a : f16 to f32
        %ww = arith.extf %w : f16 to f32
        %c = affine.load %C[%i, %j] : memref<8x16xf32>
        %d = math.fma %aw, %ww, %c : f32
        affine.store %d, %C[%i, %j] : memref<8x16xf32>
      }
    }
  }
  return
}

// -----

// Each iteration takes a byte apart: two products of different spelling, one k axis.
// name: nibbles_in_pairs
// args: A:f16:8x32 Q:u8:16x16 C:f32:8x16
// numpy: C += A @ np.stack([Q % 16, Q // 16], 2).reshape(16, 32).T
// contracts: m(8) n(16) k(32) f16 f16
// data: full
func.func @main(%A: memref<8x32xf16>, %Q: memref<16x16xi8>, %C: memref<8x16xf32>) {
  %mask = arith.constant 15 : i8
  %four = arith.constant 4 : i8
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 16 {
      affine.for %k = 0 to 16 {
        %byte = affine.load %Q[%j, %k] : memref<16x16xi8>
        %low = arith.andi %byte, %mask : i8
        %high = arith.shrui %byte, %four : i8
        %w0 = arith.uitofp %low : i8 to f32
        %w1 = arith.uitofp %high : i8 to f32
        %a0 = affine.load %A[%i, %k * 2] : memref<8x32xf16>
        %a1 = affine.load %A[%i, %k * 2 + 1] : memref<8x32xf16>
        %x0 = arith.extf %a0 : f16 to f32
        %x1 = arith.extf %a1 : f16 to f32
        %c = affine.load %C[%i, %j] : memref<8x16xf32>
        %d = math.fma %x0, %w0, %c : f32
        %e = math.fma %x1, %w1, %d : f32
        affine.store %e, %C[%i, %j] : memref<8x16xf32>
      }
    }
  }
  return
}

// -----

// The scale moves out of the sum, so the operands stay narrow.
// name: column_scale_in_f32
// args: A:bf16:8x16 W:i8:16x16 S:f32:16 C:f32:8x16
// numpy: C -= A @ (W * S[:, None]).T
// contracts: m(8) n(16) k(16) bf16 bf16
// data: full
func.func @main(%A: memref<8x16xbf16>, %W: memref<16x16xi8>, %S: memref<16xf32>, %C: memref<8x16xf32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 16 {
      affine.for %k = 0 to 16 {
        %a = affine.load %A[%i, %k] : memref<8x16xbf16>
        %q = affine.load %W[%j, %k] : memref<16x16xi8>
        %s = affine.load %S[%j] : memref<16xf32>
        %aw = arith.extf %a : bf16 to f32
        %minus = arith.negf %aw : f32
        %qw = arith.sitofp %q : i8 to f32
        %w = arith.mulf %qw, %s : f32
        %c = affine.load %C[%i, %j] : memref<8x16xf32>
        %d = math.fma %minus, %w, %c : f32
        affine.store %d, %C[%i, %j] : memref<8x16xf32>
      }
    }
  }
  return
}

// -----

// The scales multiply the sum of a block, and still end up each with its operand.
// name: scales_outside_each_block
// args: A:f8E4M3FN:16x64 SA:f8E8M0FNU:16x2 B:f8E4M3FN:8x64 SB:f8E8M0FNU:8x2 C:f32:16x8
// numpy: C += (A * SA.repeat(32, 1)) @ (B * SB.repeat(32, 1)).T
// contracts: m(16) n(8) k(64) f64 f64
// arch: sm_120a
// expect: block_scale
// setup: SA[:] = 2.0 ** (np.arange(32).reshape(16, 2) % 3); SB[:] = 0.5 ** (np.arange(16).reshape(8, 2) % 5)
func.func @main(%A: memref<16x64xf8E4M3FN>, %SA: memref<16x2xf8E8M0FNU>, %B: memref<8x64xf8E4M3FN>, %SB: memref<8x2xf8E8M0FNU>, %C: memref<16x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 16 {
    affine.for %j = 0 to 8 {
      affine.for %g = 0 to 2 {
        %block = affine.for %k = 0 to 32 iter_args(%sum = %zero) -> f32 {
          %a = affine.load %A[%i, %g * 32 + %k] : memref<16x64xf8E4M3FN>
          %b = affine.load %B[%j, %g * 32 + %k] : memref<8x64xf8E4M3FN>
          %aw = arith.extf %a : f8E4M3FN to f32
          %bw = arith.extf %b : f8E4M3FN to f32
          %next = math.fma %aw, %bw, %sum : f32
          affine.yield %next : f32
        }
        %sa = affine.load %SA[%i, %g] : memref<16x2xf8E8M0FNU>
        %sb = affine.load %SB[%j, %g] : memref<8x2xf8E8M0FNU>
        %saw = arith.extf %sa : f8E8M0FNU to f32
        %sbw = arith.extf %sb : f8E8M0FNU to f32
        %scale = arith.mulf %sbw, %saw : f32
        %c = affine.load %C[%i, %j] : memref<16x8xf32>
        %d = math.fma %scale, %block, %c : f32
        affine.store %d, %C[%i, %j] : memref<16x8xf32>
      }
    }
  }
  return
}

// -----

// Rows picked by a table.
// name: gathered_rows
// args: A:f16:4x16 R:i32:8 B:f16:16x8 C:f32:8x8
// numpy: C += A[R.astype(int)] @ B
// contracts: m(8) n(8) k(16) f16 f16
// setup: R[:] = abs(R)
func.func @main(%A: memref<4x16xf16>, %R: memref<8xi32>, %B: memref<16x8xf16>, %C: memref<8x8xf32>) {
  affine.for %i = 0 to 8 {
    %entry = affine.load %R[%i] : memref<8xi32>
    %row = arith.index_cast %entry : i32 to index
    affine.for %j = 0 to 8 {
      affine.for %k = 0 to 16 {
        %a = memref.load %A[%row, %k] : memref<4x16xf16>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %c = affine.load %C[%i, %j] : memref<8x8xf32>
        %d = math.fma %aw, %bw, %c : f32
        affine.store %d, %C[%i, %j] : memref<8x8xf32>
      }
    }
  }
  return
}

// -----

// A convolution that reads zeros beyond the edges.
// name: padding_by_choice
// args: X:f16:10x8 F:f16:3x8x8 Y:f32:10x8
// numpy: P = np.pad(X, ((1, 1), (0, 0))); Y += sum(P[r:r + 10] @ F[r] for r in range(3))
// contracts: m(10) n(8) k(3, 8) f16 f16
func.func @main(%X: memref<10x8xf16>, %F: memref<3x8x8xf16>, %Y: memref<10x8xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %x = 0 to 10 {
    affine.for %f = 0 to 8 {
      affine.for %r = 0 to 3 {
        affine.for %ch = 0 to 8 {
          %aw = affine.if affine_set<(x, r) : (x + r - 1 >= 0, 10 - x - r >= 0)>(%x, %r) -> f32 {
            %a = affine.load %X[%x + %r - 1, %ch] : memref<10x8xf16>
            %wide = arith.extf %a : f16 to f32
            affine.yield %wide : f32
          } else {
            affine.yield %zero : f32
          }
          %b = affine.load %F[%r, %ch, %f] : memref<3x8x8xf16>
          %bw = arith.extf %b : f16 to f32
          %c = affine.load %Y[%x, %f] : memref<10x8xf32>
          %d = math.fma %aw, %bw, %c : f32
          affine.store %d, %Y[%x, %f] : memref<10x8xf32>
        }
      }
    }
  }
  return
}

// -----

// Bytes multiplied in i16 cannot wrap, so the product may be widened.
// name: product_in_i16
// args: A:i8:8x32 B:i8:32x8 C:i32:8x8
// numpy: C += A @ B
// contracts: m(8) n(8) k(32) i8 i8
// data: full
func.func @main(%A: memref<8x32xi8>, %B: memref<32x8xi8>, %C: memref<8x8xi32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      affine.for %k = 0 to 32 {
        %a = affine.load %A[%i, %k] : memref<8x32xi8>
        %b = affine.load %B[%k, %j] : memref<32x8xi8>
        %aw = arith.extsi %a : i8 to i16
        %bw = arith.extsi %b : i8 to i16
        %p = arith.muli %aw, %bw : i16
        %pw = arith.extsi %p : i16 to i32
        %c = affine.load %C[%i, %j] : memref<8x8xi32>
        %d = arith.addi %c, %pw : i32
        affine.store %d, %C[%i, %j] : memref<8x8xi32>
      }
    }
  }
  return
}

// -----

// A byte less its zero point spans nine bits, so the zero points are multiplied out.
// name: zero_points
// args: A:u8:8x32 B:i8:32x8 C:i32:8x8
// numpy: C += (A - 120) @ (B - 3)
// contracts: m(8) n(8) k(32) i8 i8
// expect: mma
// data: full
func.func @main(%A: memref<8x32xi8>, %B: memref<32x8xi8>, %C: memref<8x8xi32>) {
  %za = arith.constant 120 : i32
  %zb = arith.constant 3 : i32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      affine.for %k = 0 to 32 {
        %a = affine.load %A[%i, %k] : memref<8x32xi8>
        %b = affine.load %B[%k, %j] : memref<32x8xi8>
        %aw = arith.extui %a : i8 to i32
        %bw = arith.extsi %b : i8 to i32
        %x = arith.subi %aw, %za : i32
        %y = arith.subi %bw, %zb : i32
        %p = arith.muli %x, %y : i32
        %c = affine.load %C[%i, %j] : memref<8x8xi32>
        %d = arith.addi %c, %p : i32
        affine.store %d, %C[%i, %j] : memref<8x8xi32>
      }
    }
  }
  return
}

// -----

// The sum lives in f16 memory and is added to in f32.
// name: rounded_every_iteration
// args: A:f16:8x16 B:f16:16x8 C:f16:8x8
// numpy: C += A @ B
// contracts: m(8) n(8) k(16) f16 f16
func.func @main(%A: memref<8x16xf16>, %B: memref<16x8xf16>, %C: memref<8x8xf16>) {
  affine.for %i = 0 to 8 {
    affine.for %k = 0 to 16 {
      affine.for %j = 0 to 8 {
        %a = affine.load %A[%i, %k] : memref<8x16xf16>
        %b = affine.load %B[%k, %j] : memref<16x8xf16>
        %c = affine.load %C[%i, %j] : memref<8x8xf16>
        %aw = arith.extf %a : f16 to f32
        %bw = arith.extf %b : f16 to f32
        %cw = arith.extf %c : f16 to f32
        %d = math.fma %aw, %bw, %cw : f32
        %e = arith.truncf %d : f32 to f16
        affine.store %e, %C[%i, %j] : memref<8x8xf16>
      }
    }
  }
  return
}

// -----

// With no iterations, alpha is never used.
// name: empty_sum_times_infinity
// args: alpha:f32 K:index A:f32:4x4 B:f32:4x4 C:f32:4x4
// numpy: C += 0
// contracts: m(4) n(4) k(?) f32 f32
func.func @main(%alpha: f32, %K: index, %A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>) {
  %c3 = arith.constant 3 : index
  %zero = arith.constant 0.0 : f32
  %infinite = arith.divf %alpha, %zero : f32
  %few = arith.subi %K, %c3 : index
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 4 {
      affine.for %k = 0 to %few {
        %a = affine.load %A[%i, %k] : memref<4x4xf32>
        %scaled = arith.mulf %a, %infinite : f32
        %b = affine.load %B[%k, %j] : memref<4x4xf32>
        %c = affine.load %C[%i, %j] : memref<4x4xf32>
        %d = math.fma %scaled, %b, %c : f32
        affine.store %d, %C[%i, %j] : memref<4x4xf32>
      }
    }
  }
  return
}

// -----

// Whole numbers this small are exact in f16, though they are computed in f32.
// name: nibbles_centred_in_f32
// args: A:f16:8x32 Q:u8:16x16 C:f32:8x16
// numpy: C += A @ np.stack([Q % 16, Q // 16], 2).reshape(16, 32).T - 8 * A.sum(1)[:, None]
// contracts: m(8) n(16) k(32) f16 f16
// data: full
func.func @main(%A: memref<8x32xf16>, %Q: memref<16x16xi8>, %C: memref<8x16xf32>) {
  %mask = arith.constant 15 : i8
  %eight = arith.constant 8.0 : f32
  %four = arith.constant 4 : i8
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 16 {
      affine.for %k = 0 to 16 {
        %byte = affine.load %Q[%j, %k] : memref<16x16xi8>
        %low = arith.andi %byte, %mask : i8
        %high = arith.shrui %byte, %four : i8
        %q0 = arith.uitofp %low : i8 to f32
        %w0 = arith.subf %q0, %eight : f32
        %q1 = arith.uitofp %high : i8 to f32
        %w1 = arith.subf %q1, %eight : f32
        %a0 = affine.load %A[%i, %k * 2] : memref<8x32xf16>
        %a1 = affine.load %A[%i, %k * 2 + 1] : memref<8x32xf16>
        %x0 = arith.extf %a0 : f16 to f32
        %x1 = arith.extf %a1 : f16 to f32
        %c = affine.load %C[%i, %j] : memref<8x16xf32>
        %d = math.fma %x0, %w0, %c : f32
        %e = math.fma %x1, %w1, %d : f32
        affine.store %e, %C[%i, %j] : memref<8x16xf32>
      }
    }
  }
  return
}

// -----

// An unsigned byte less 128 is a signed one.
// name: zero_point_that_fits
// args: A:u8:8x32 B:i8:32x8 C:i32:8x8
// numpy: C += (A - 128) @ B
// contracts: m(8) n(8) k(32) i8 i8
// expect: mma
// kernels: 1
// data: full
func.func @main(%A: memref<8x32xi8>, %B: memref<32x8xi8>, %C: memref<8x8xi32>) {
  %za = arith.constant 128 : i32
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 8 {
      affine.for %k = 0 to 32 {
        %a = affine.load %A[%i, %k] : memref<8x32xi8>
        %b = affine.load %B[%k, %j] : memref<32x8xi8>
        %aw = arith.extui %a : i8 to i32
        %bw = arith.extsi %b : i8 to i32
        %x = arith.subi %aw, %za : i32
        %p = arith.muli %x, %bw : i32
        %c = affine.load %C[%i, %j] : memref<8x8xi32>
        %d = arith.addi %c, %p : i32
        affine.store %d, %C[%i, %j] : memref<8x8xi32>
      }
    }
  }
  return
}

// -----

// An i32 is not exact in any 16-bit float.
// name: integers_too_wide
// args: A:bf16:8x16 W:i32:16x16 S:f32:16 C:f32:8x16
// numpy: C -= A @ (W * S[:, None]).T
// contracts: m(8) n(16) k(16) bf16 f32
// setup: W[:] = W * 4099
func.func @main(%A: memref<8x16xbf16>, %W: memref<16x16xi32>, %S: memref<16xf32>, %C: memref<8x16xf32>) {
  affine.for %i = 0 to 8 {
    affine.for %j = 0 to 16 {
      affine.for %k = 0 to 16 {
        %a = affine.load %A[%i, %k] : memref<8x16xbf16>
        %q = affine.load %W[%j, %k] : memref<16x16xi32>
        %s = affine.load %S[%j] : memref<16xf32>
        %aw = arith.extf %a : bf16 to f32
        %minus = arith.negf %aw : f32
        %qw = arith.sitofp %q : i32 to f32
        %w = arith.mulf %qw, %s : f32
        %c = affine.load %C[%i, %j] : memref<8x16xf32>
        %d = math.fma %minus, %w, %c : f32
        affine.store %d, %C[%i, %j] : memref<8x16xf32>
      }
    }
  }
  return
}

// -----

// A test of one cell says nothing of the cell that is chosen, so the temporary needs more than a byte.
// name: test_of_another_cell
// args: X:i32:8 Y:i32:8
// numpy: Y[:] = np.where(X<100, np.where(X[::-1]>0, X[::-1], 0), 100)[::-1]
// setup: X[:] = 1,2,3,4,1000,2000,3000,4000
// contracts: none
// remark: it holds no sum of products
func.func @main(%X: memref<8xi32>, %Y: memref<8xi32>) {
  %T = memref.alloc() : memref<8xi32>
  %h = arith.constant 100 : i32
  %z = arith.constant 0 : i32
  %s = arith.constant 7 : index
  %U = memref.alloc() : memref<8xi32>
  affine.for %i = 0 to 8 {
    %x = memref.load %X[%i] : memref<8xi32>
    %m = arith.maxsi %x, %z : i32
    memref.store %m, %U[%i] : memref<8xi32>
  }
  affine.for %i = 0 to 8 {
    %r = arith.subi %s, %i : index
    %x = memref.load %U[%i] : memref<8xi32>
    %y = memref.load %U[%r] : memref<8xi32>
    %l = arith.cmpi slt, %x, %h : i32
    %v = arith.select %l, %y, %h : i32
    memref.store %v, %T[%i] : memref<8xi32>
  }
  affine.for %i = 0 to 8 {
    %r = arith.subi %s, %i : index
    %t = memref.load %T[%r] : memref<8xi32>
    memref.store %t, %Y[%i] : memref<8xi32>
  }
  return
}

// -----

// f8E8M0FNU has no zero to pad with.
// name: padded_powers_of_two
// args: X:f8E8M0FNU:32x64 W:bf16:64x24 C:f32:32x24
// numpy: T = X*(np.arange(64)<40); C += T @ W
// data: normal
// tolerance: 1e-5
// setup: X[:] = 2; W[:40] = 0; W[40:] = 2.0**120
// contracts: m(32) n(24) k(64) bf16 bf16
func.func @main(%X: memref<32x64xf8E8M0FNU>, %W: memref<64x24xbf16>, %C: memref<32x24xf32>) {
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 24 {
      affine.for %k = 0 to 64 {
        %x = memref.load %X[%i, %k] : memref<32x64xf8E8M0FNU>
        %e = arith.extf %x : f8E8M0FNU to f32
        %z = arith.constant 0.0 : f32
        %h = arith.constant 40 : index
        %l = arith.cmpi slt, %k, %h : index
        %a = arith.select %l, %e, %z : f32
        %w = memref.load %W[%k, %j] : memref<64x24xbf16>
        %y = arith.extf %w : bf16 to f32
        %c = memref.load %C[%i, %j] : memref<32x24xf32>
        %n = math.fma %a, %y, %c : f32
        memref.store %n, %C[%i, %j] : memref<32x24xf32>
      }
    }
  }
  return
}

// -----

// Both tests read the value from before the clamp.
// name: clamped_by_nested_selects
// args: X:f32:32x64 W:f16:64x24 S:f32:32 C:f32:32x24
// numpy: T = np.clip(np.floor(X/S[:,None]),-128,127); C += T @ W
// expect: mma
// data: normal
// tolerance: 1e-5
// setup: S[:] = 2.0**-5
// contracts: m(32) n(24) k(64) f16 f16
func.func @main(%X: memref<32x64xf32>, %W: memref<64x24xf16>, %S: memref<32xf32>, %C: memref<32x24xf32>) {
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 24 {
      affine.for %k = 0 to 64 {
        %x = memref.load %X[%i, %k] : memref<32x64xf32>
        %lo = arith.constant -128.0 : f32
        %hi = arith.constant 127.0 : f32
        %s = memref.load %S[%i] : memref<32xf32>
        %d = arith.divf %x, %s : f32
        %r = math.floor %d : f32
        %l = arith.cmpf olt, %r, %lo : f32
        %g = arith.cmpf ogt, %r, %hi : f32
        %m = arith.select %g, %hi, %r : f32
        %a = arith.select %l, %lo, %m : f32
        %w = memref.load %W[%k, %j] : memref<64x24xf16>
        %y = arith.extf %w : f16 to f32
        %c = memref.load %C[%i, %j] : memref<32x24xf32>
        %n = math.fma %a, %y, %c : f32
        memref.store %n, %C[%i, %j] : memref<32x24xf32>
      }
    }
  }
  return
}

// -----

// A product of unsigned bytes fits 16 bits, so it may be widened after it is taken.
// name: unsigned_product_widened
// args: A:u8:33x48 B:u8:48x40 zb:i8:40 C:i32:33x40
// numpy: C += A@B
// expect: mma
// data: full
// contracts: m(33) n(40) k(48) i8 i8
func.func @main(%A: memref<33x48xi8>, %B: memref<48x40xi8>, %zb: memref<40xi8>, %C: memref<33x40xi32>) {
  affine.for %i = 0 to 33 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 48 {
        %a = memref.load %A[%i, %k] : memref<33x48xi8>
        %b = memref.load %B[%k, %j] : memref<48x40xi8>
        %z = memref.load %zb[%j] : memref<40xi8>
        %c = memref.load %C[%i, %j] : memref<33x40xi32>
        %x = arith.extui %a : i8 to i16
        %y = arith.extui %b : i8 to i16
        %q = arith.muli %x, %y : i16
        %p = arith.extui %q : i16 to i32
        %n = arith.addi %c, %p : i32
        memref.store %n, %C[%i, %j] : memref<33x40xi32>
      }
    }
  }
  return
}

// -----

// Each product of bytes is exact in f32.
// name: integer_product_in_a_float_sum
// args: A:u8:33x48 B:i8:48x40 zb:i8:40 C:f32:33x40
// numpy: C += A@B
// expect: mma
// data: full
// contracts: m(33) n(40) k(48) f16 f16
func.func @main(%A: memref<33x48xi8>, %B: memref<48x40xi8>, %zb: memref<40xi8>, %C: memref<33x40xf32>) {
  affine.for %i = 0 to 33 {
    affine.for %j = 0 to 40 {
      affine.for %k = 0 to 48 {
        %a = memref.load %A[%i, %k] : memref<33x48xi8>
        %b = memref.load %B[%k, %j] : memref<48x40xi8>
        %z = memref.load %zb[%j] : memref<40xi8>
        %c = memref.load %C[%i, %j] : memref<33x40xf32>
        %x = arith.extui %a : i8 to i32
        %y = arith.extsi %b : i8 to i32
        %q = arith.muli %x, %y : i32
        %p = arith.sitofp %q : i32 to f32
        %n = arith.addf %c, %p : f32
        memref.store %n, %C[%i, %j] : memref<33x40xf32>
      }
    }
  }
  return
}

// -----

// The temporary keeps f16, and both conversions go.
// name: widened_and_narrowed_again
// args: X:f16:8 Y:f16:8
// numpy: Y[:] = X[::-1]
// contracts: none
// remark: it holds no sum of products
func.func @main(%X: memref<8xf16>, %Y: memref<8xf16>) {
  %T = memref.alloc() : memref<8xf32>
  %s = arith.constant 7 : index
  affine.for %i = 0 to 8 {
    %x = memref.load %X[%i] : memref<8xf16>
    %w = arith.extf %x : f16 to f32
    memref.store %w, %T[%i] : memref<8xf32>
  }
  affine.for %i = 0 to 8 {
    %r = arith.subi %s, %i : index
    %t = memref.load %T[%r] : memref<8xf32>
    %n = arith.truncf %t : f32 to f16
    memref.store %n, %Y[%i] : memref<8xf16>
  }
  return
}

// -----

// Bytes less a zero point are padded with zeros, which is the bytes padded with the zero point.
// name: padded_after_its_zero_point
// args: X:i8:1x34x16 W:i8:3x16x24 Y:i32:1x34x24
// numpy: P=np.pad(X-5,((0,0),(1,1),(0,0))); Y+=sum(P[:,r:r+34]@W[r] for r in range(3))
// expect: mma
// data: full
// contracts: m(34) n(24) k(3, 16) i8 i8
func.func @main(%X: memref<1x34x16xi8>, %W: memref<3x16x24xi8>, %Y: memref<1x34x24xi32>) {
  %P = memref.alloc() : memref<1x36x16xi32>
  %V = memref.alloc() : memref<3x16x24xi32>
  %z = arith.constant 0 : i32
  %five = arith.constant 5 : i32
  %o = arith.constant 0 : index
  linalg.fill ins(%z : i32) outs(%P : memref<1x36x16xi32>)
  affine.for %i = 0 to 34 {
    affine.for %k = 0 to 16 {
      %x = memref.load %X[%o, %i, %k] : memref<1x34x16xi8>
      %w = arith.extsi %x : i8 to i32
      %d = arith.subi %w, %five : i32
      affine.store %d, %P[0,%i+1,%k] : memref<1x36x16xi32>
    }
  }
  linalg.copy ins(%W : memref<3x16x24xi8>) outs(%V : memref<3x16x24xi32>)
  linalg.conv_1d_nwc_wcf ins(%P,%V : memref<1x36x16xi32>,memref<3x16x24xi32>) outs(%Y : memref<1x34x24xi32>)
  return
}
