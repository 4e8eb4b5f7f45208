// The sum is taken while the row is overwritten, and the maximum is needed afterwards.
// name: softmax_in_place
// args: X:f32:5x70
// numpy: E = np.exp(X - X.max(1, keepdims=True)); X[:] = E / E.sum(1, keepdims=True)
// tolerance: 1e-6
// maps: map(5){maxnumf(70) addf(70) map(70){store}}
func.func @main(%X: memref<5x70xf32>) {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  affine.for %i = 0 to 5 {
    %top = affine.for %j = 0 to 70 iter_args(%best = %lowest) -> f32 {
      %x = affine.load %X[%i, %j] : memref<5x70xf32>
      %wins = arith.cmpf ogt, %x, %best : f32
      %greater = arith.select %wins, %x, %best : f32
      affine.yield %greater : f32
    }
    %total = affine.for %j = 0 to 70 iter_args(%acc = %zero) -> f32 {
      %x = affine.load %X[%i, %j] : memref<5x70xf32>
      %below = arith.subf %x, %top : f32
      %weight = math.exp %below : f32
      affine.store %weight, %X[%i, %j] : memref<5x70xf32>
      %next = arith.addf %acc, %weight : f32
      affine.yield %next : f32
    }
    affine.for %j = 0 to 70 {
      %weight = affine.load %X[%i, %j] : memref<5x70xf32>
      %share = arith.divf %weight, %total : f32
      affine.store %share, %X[%i, %j] : memref<5x70xf32>
    }
  }
  return
}

// -----

// The residual is stored last, since the sum needs its old value.
// name: residual_in_place
// args: X:f32:5x70 R:f32:5x70 Y:f32:5x70
// numpy: R += X; Y[:] = R - R.sum(1, keepdims=True)
// maps: map(5){addf(70) map(70){store store}}
func.func @main(%X: memref<5x70xf32>, %R: memref<5x70xf32>, %Y: memref<5x70xf32>) {
  %zero = arith.constant 0.0 : f32
  %S = memref.alloc() : memref<5xf32>
  linalg.add ins(%X, %R : memref<5x70xf32>, memref<5x70xf32>) outs(%R : memref<5x70xf32>)
  linalg.fill ins(%zero : f32) outs(%S : memref<5xf32>)
  linalg.reduce { arith.addf } ins(%R : memref<5x70xf32>) outs(%S : memref<5xf32>) dimensions = [1]
  linalg.broadcast ins(%S : memref<5xf32>) outs(%Y : memref<5x70xf32>) dimensions = [1]
  linalg.sub ins(%R, %Y : memref<5x70xf32>, memref<5x70xf32>) outs(%Y : memref<5x70xf32>)
  return
}

// -----

// Each row needs the sum of another, so the two cannot share a kernel.
// name: next_rows_sum
// args: X:f32:70x70
// numpy: X -= X.sum(1)[::-1, None]
// maps: alloc map(70){addf(70) store} map(70, 70){store}
func.func @main(%X: memref<70x70xf32>) {
  %zero = arith.constant 0.0 : f32
  %S = memref.alloc() : memref<70xf32>
  linalg.fill ins(%zero : f32) outs(%S : memref<70xf32>)
  linalg.reduce { arith.addf } ins(%X : memref<70x70xf32>) outs(%S : memref<70xf32>) dimensions = [1]
  affine.for %i = 0 to 70 {
    affine.for %j = 0 to 70 {
      %x = affine.load %X[%i, %j] : memref<70x70xf32>
      %s = affine.load %S[69 - %i] : memref<70xf32>
      %y = arith.subf %x, %s : f32
      affine.store %y, %X[%i, %j] : memref<70x70xf32>
    }
  }
  return
}

// -----

// Groups of channels are rows, and a constant table picks each channel's group, as torch-mlir writes it.
// name: groups_of_channels
// args: X:f32:2x6x40 Y:f32:2x6x40
// numpy: Y[:] = X - X.reshape(2, 2, 120).max(2).repeat(3, 1)[..., None]
// maps: map(2, 2){maximumf(3, 40) map(3, 40){store}}
memref.global "private" constant @groups : memref<6xi64> = dense<[0, 0, 0, 1, 1, 1]>
func.func @main(%X: memref<2x6x40xf32>, %Y: memref<2x6x40xf32>) {
  %lowest = arith.constant 0xFF800000 : f32
  %groups = memref.get_global @groups : memref<6xi64>
  %M = memref.alloc() : memref<2x2xf32>
  %T = memref.alloc() : memref<2x6x40xf32>
  %flat = memref.collapse_shape %T [[0], [1, 2]] : memref<2x6x40xf32> into memref<2x240xf32>
  %rows = memref.expand_shape %flat [[0], [1, 2]] output_shape [2, 2, 120] : memref<2x240xf32> into memref<2x2x120xf32>
  memref.copy %X, %T : memref<2x6x40xf32> to memref<2x6x40xf32>
  linalg.fill ins(%lowest : f32) outs(%M : memref<2x2xf32>)
  linalg.reduce { arith.maximumf } ins(%rows : memref<2x2x120xf32>) outs(%M : memref<2x2xf32>) dimensions = [2]
  affine.parallel (%n, %c, %j) = (0, 0, 0) to (2, 6, 40) {
    %entry = affine.load %groups[%c] : memref<6xi64>
    %g = arith.index_cast %entry : i64 to index
    %x = affine.load %T[%n, %c, %j] : memref<2x6x40xf32>
    %top = memref.load %M[%n, %g] : memref<2x2xf32>
    %y = arith.subf %x, %top : f32
    affine.store %y, %Y[%n, %c, %j] : memref<2x6x40xf32>
  }
  return
}

// -----

// Only the picked class of the log-softmax's numerator is computed.
// name: picked_class
// args: X:f32:6x70 L:i32:6 Y:f32:6
// setup: L[:] = 0, 69, 3, 3, 40, 7
// numpy: Y[:] = (X - X.max(1, keepdims=True))[np.arange(6), L.astype(int)]
// maps: map(6){maximumf(70) store}
func.func @main(%X: memref<6x70xf32>, %L: memref<6xi32>, %Y: memref<6xf32>) {
  %lowest = arith.constant 0xFF800000 : f32
  %M = memref.alloc() : memref<6xf32>
  %T = memref.alloc() : memref<6x70xf32>
  linalg.fill ins(%lowest : f32) outs(%M : memref<6xf32>)
  linalg.reduce { arith.maximumf } ins(%X : memref<6x70xf32>) outs(%M : memref<6xf32>) dimensions = [1]
  linalg.broadcast ins(%M : memref<6xf32>) outs(%T : memref<6x70xf32>) dimensions = [1]
  linalg.sub ins(%X, %T : memref<6x70xf32>, memref<6x70xf32>) outs(%T : memref<6x70xf32>)
  affine.for %i = 0 to 6 {
    %label = affine.load %L[%i] : memref<6xi32>
    %j = arith.index_cast %label : i32 to index
    %y = memref.load %T[%i, %j] : memref<6x70xf32>
    affine.store %y, %Y[%i] : memref<6xf32>
  }
  return
}

// -----

// The total is taken for each row first, in the kernel that finds the row's maximum.
// name: total_below_maxima
// args: X:f32:6x70 Y:f32:1
// numpy: Y += (X - X.max(1, keepdims=True)).sum()
// maps: alloc map(6){maximumf(70) addf(70) store} map(){addf(6) store}
func.func @main(%X: memref<6x70xf32>, %Y: memref<1xf32>) {
  %lowest = arith.constant 0xFF800000 : f32
  %M = memref.alloc() : memref<6xf32>
  linalg.fill ins(%lowest : f32) outs(%M : memref<6xf32>)
  linalg.reduce { arith.maximumf } ins(%X : memref<6x70xf32>) outs(%M : memref<6xf32>) dimensions = [1]
  affine.for %i = 0 to 6 {
    affine.for %j = 0 to 70 {
      %x = affine.load %X[%i, %j] : memref<6x70xf32>
      %top = affine.load %M[%i] : memref<6xf32>
      %y = affine.load %Y[0] : memref<1xf32>
      %below = arith.subf %x, %top : f32
      %next = arith.addf %y, %below : f32
      affine.store %next, %Y[0] : memref<1xf32>
    }
  }
  return
}

// -----

// In f16 the sum would stop growing at 2048.
// name: half_sums
// args: X:f16:3000x8 Y:f16:8
// setup: X[:] = 1
// numpy: Y[:] = X.sum(0)
// maps: map(8){addf(3000) store}
func.func @main(%X: memref<3000x8xf16>, %Y: memref<8xf16>) {
  %zero = arith.constant 0.0 : f16
  linalg.fill ins(%zero : f16) outs(%Y : memref<8xf16>)
  linalg.reduce { arith.addf } ins(%X : memref<3000x8xf16>) outs(%Y : memref<8xf16>) dimensions = [0]
  return
}

// -----

// Taken apart, each of the two sums would round the differences away.
// name: differences_stay_together
// args: X:f32:4x300 Z:f32:4x300 Y:f32:4
// setup: X += 2**23; Z += 2**23
// numpy: Y += (X - Z).sum(1)
// maps: map(4){addf(300) store}
func.func @main(%X: memref<4x300xf32>, %Z: memref<4x300xf32>, %Y: memref<4xf32>) {
  %T = memref.alloc() : memref<4x300xf32>
  linalg.sub ins(%X, %Z : memref<4x300xf32>, memref<4x300xf32>) outs(%T : memref<4x300xf32>)
  linalg.reduce { arith.addf } ins(%T : memref<4x300xf32>) outs(%Y : memref<4xf32>) dimensions = [1]
  return
}

// -----

// A count under a condition on data, and an argmax that branches and keeps its state in memory.
// name: branches
// args: X:i32:4x70 N:i32:4 V:i32:4 P:i32:4
// numpy: N[:] = (X > 0).sum(1); P[:] = np.where(X.max(1) > V, X.argmax(1), P); V[:] = np.maximum(V, X.max(1))
// setup: V[0] = 3
// maps: map(4){addi+maxsi+argmaxsi(70) store store store}
func.func @main(%X: memref<4x70xi32>, %N: memref<4xi32>, %V: memref<4xi32>, %P: memref<4xi32>) {
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  affine.for %i = 0 to 4 {
    %count = affine.for %j = 0 to 70 iter_args(%n = %zero) -> i32 {
      %x = affine.load %X[%i, %j] : memref<4x70xi32>
      %counts = arith.cmpi sgt, %x, %zero : i32
      %next = scf.if %counts -> i32 {
        %more = arith.addi %n, %one : i32
        scf.yield %more : i32
      } else {
        scf.yield %n : i32
      }
      affine.yield %next : i32
    }
    affine.store %count, %N[%i] : memref<4xi32>
    affine.for %j = 0 to 70 {
      %x = affine.load %X[%i, %j] : memref<4x70xi32>
      %best = affine.load %V[%i] : memref<4xi32>
      %wins = arith.cmpi sgt, %x, %best : i32
      scf.if %wins {
        %place = arith.index_cast %j : index to i32
        memref.store %x, %V[%i] : memref<4xi32>
        memref.store %place, %P[%i] : memref<4xi32>
      }
    }
  }
  return
}

// -----

// A total that a later nest uses, and that the function returns.
// name: total_handed_on
// args: X:f32:600 Y:f32:600
// numpy: Y[:] = X * 2; result = Y.sum(); Y -= result
// maps: alloc map(){addf(600) store map(600){store}}
func.func @main(%X: memref<600xf32>, %Y: memref<600xf32>) -> f32 {
  %zero = arith.constant 0.0 : f32
  %total = affine.for %j = 0 to 600 iter_args(%acc = %zero) -> f32 {
    %x = affine.load %X[%j] : memref<600xf32>
    %twice = arith.addf %x, %x : f32
    affine.store %twice, %Y[%j] : memref<600xf32>
    %next = arith.addf %acc, %twice : f32
    affine.yield %next : f32
  }
  affine.for %j = 0 to 600 {
    %y = affine.load %Y[%j] : memref<600xf32>
    %less = arith.subf %y, %total : f32
    affine.store %less, %Y[%j] : memref<600xf32>
  }
  return %total : f32
}

// -----

// Weights that are multiplied in a nest of their own make a reduction, not a matrix-vector product.
// name: weighted_sum
// args: X:f16:6x70 W:f16:70 Y:f16:6
// numpy: Y += X @ W
// maps: map(6){addf(70) store}
func.func @main(%X: memref<6x70xf16>, %W: memref<70xf16>, %Y: memref<6xf16>) {
  %T = memref.alloc() : memref<6x70xf16>
  linalg.broadcast ins(%W : memref<70xf16>) outs(%T : memref<6x70xf16>) dimensions = [0]
  linalg.mul ins(%X, %T : memref<6x70xf16>, memref<6x70xf16>) outs(%T : memref<6x70xf16>)
  linalg.reduce { arith.addf } ins(%T : memref<6x70xf16>) outs(%Y : memref<6xf16>) dimensions = [1]
  return
}

// -----

// Two parts of one result share their rows.
// name: concatenation
// args: X:f32:6x70 Z:f32:6x30
// numpy: result = np.concatenate([X, Z], 1)
// maps: alloc map(6){map(70){store} map(30){store}}
func.func @main(%X: tensor<6x70xf32>, %Z: tensor<6x30xf32>) -> tensor<6x100xf32> {
  %both = tensor.concat dim(1) %X, %Z : (tensor<6x70xf32>, tensor<6x30xf32>) -> tensor<6x100xf32>
  return %both : tensor<6x100xf32>
}

// -----

// The rounded rows are stored by the kernel that finds their maxima, and the product only loads them.
// name: normalised_operand
// args: X:f16:16x32 W:f16:32x16 Y:f32:16x16
// numpy: Y += (X - X.max(1, keepdims=True)) @ W
// maps: alloc map(16){maximumf(32) map(32){store}} contract
func.func @main(%X: memref<16x32xf16>, %W: memref<32x16xf16>, %Y: memref<16x16xf32>) {
  %lowest = arith.constant 0xFC00 : f16
  %M = memref.alloc() : memref<16xf16>
  %T = memref.alloc() : memref<16x32xf16>
  linalg.fill ins(%lowest : f16) outs(%M : memref<16xf16>)
  linalg.reduce { arith.maximumf } ins(%X : memref<16x32xf16>) outs(%M : memref<16xf16>) dimensions = [1]
  linalg.broadcast ins(%M : memref<16xf16>) outs(%T : memref<16x32xf16>) dimensions = [1]
  linalg.sub ins(%X, %T : memref<16x32xf16>, memref<16x32xf16>) outs(%T : memref<16x32xf16>)
  linalg.matmul ins(%T, %W : memref<16x32xf16>, memref<32x16xf16>) outs(%Y : memref<16x16xf32>)
  return
}

// -----

// An argmax as StableHLO spells it: the positions come from a buffer, and the first NaN wins.
// name: argmax_over_an_iota
// args: X:f32:4x70
// setup: X[1, [9, 40]] = np.nan
// numpy: result = X.argmax(1)
// maps: alloc map(4){argmaximumf(70) store}
func.func @main(%X: tensor<4x70xf32>) -> tensor<4xi32> {
  %cells = tensor.empty() : tensor<4x70xi32>
  %iota = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      outs(%cells : tensor<4x70xi32>) {
  ^bb0(%unused: i32):
    %j = linalg.index 1 : index
    %place = arith.index_cast %j : index to i32
    linalg.yield %place : i32
  } -> tensor<4x70xi32>
  %lowest = arith.constant dense<0xFF800000> : tensor<4xf32>
  %first = arith.constant dense<0> : tensor<4xi32>
  %top, %where = linalg.reduce ins(%X, %iota : tensor<4x70xf32>, tensor<4x70xi32>)
      outs(%lowest, %first : tensor<4xf32>, tensor<4xi32>) dimensions = [1] (%x: f32, %j: i32, %best: f32, %at: i32) {
    %greater = arith.cmpf ogt, %best, %x : f32
    %is_nan = arith.cmpf une, %best, %best : f32
    %stays = arith.ori %greater, %is_nan : i1
    %equal = arith.cmpf oeq, %best, %x : f32
    %earlier = arith.cmpi slt, %at, %j : i32
    %tie = arith.andi %equal, %earlier : i1
    %place_stays = arith.ori %stays, %tie : i1
    %value = arith.select %stays, %best, %x : f32
    %place = arith.select %place_stays, %at, %j : i32
    linalg.yield %value, %place : f32, i32
  }
  return %where : tensor<4xi32>
}

// -----

// A scalar that is computed in a buffer of its own, and loaded ahead of the nest that uses it.
// name: scalar_between_nests
// args: X:f32:6x70 S:f32:1 Y:f32:6x70
// numpy: Y[:] = (X + X) * (S * S)
// maps: map(6, 70){store}
func.func @main(%X: memref<6x70xf32>, %S: memref<1xf32>, %Y: memref<6x70xf32>) {
  %T = memref.alloc() : memref<6x70xf32>
  %Q = memref.alloc() : memref<1xf32>
  linalg.add ins(%X, %X : memref<6x70xf32>, memref<6x70xf32>) outs(%T : memref<6x70xf32>)
  linalg.mul ins(%S, %S : memref<1xf32>, memref<1xf32>) outs(%Q : memref<1xf32>)
  %square = affine.load %Q[0] : memref<1xf32>
  affine.parallel (%i, %j) = (0, 0) to (6, 70) {
    %t = affine.load %T[%i, %j] : memref<6x70xf32>
    %y = arith.mulf %t, %square : f32
    affine.store %y, %Y[%i, %j] : memref<6x70xf32>
  }
  return
}

// -----

// The loop that finds the maximum and the sum stores nothing.
// name: online_softmax
// args: X:f32:5x70 Y:f32:5x70
// numpy: E = np.exp(X - X.max(1, keepdims=True)); Y[:] = E / E.sum(1, keepdims=True)
// tolerance: 1e-6
// maps: map(5){maximumf(70) addf(70) map(70){store}}
func.func @main(%X: memref<5x70xf32>, %Y: memref<5x70xf32>) {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  affine.for %i = 0 to 5 {
    %top, %total = affine.for %j = 0 to 70 iter_args(%best = %lowest, %acc = %zero) -> (f32, f32) {
      %x = affine.load %X[%i, %j] : memref<5x70xf32>
      %greater = arith.maximumf %best, %x : f32
      %drop = arith.subf %best, %greater : f32
      %fade = math.exp %drop : f32
      %below = arith.subf %x, %greater : f32
      %weight = math.exp %below : f32
      %next = math.fma %acc, %fade, %weight : f32
      affine.yield %greater, %next : f32, f32
    }
    affine.for %j = 0 to 70 {
      %x = affine.load %X[%i, %j] : memref<5x70xf32>
      %below = arith.subf %x, %top : f32
      %weight = math.exp %below : f32
      %share = arith.divf %weight, %total : f32
      affine.store %share, %Y[%i, %j] : memref<5x70xf32>
    }
  }
  return
}

// -----

// Neither loop stores anything, and each row needs a maximum and a sum of its own.
// name: total_of_online_sums
// args: X:f32:5x70 Y:f32:1
// numpy: Y[0] = np.log(np.exp(X).sum(1)).sum()
// tolerance: 1e-6
// maps: alloc map(5){maximumf(70) store} map(){addf(5){maximumf(70) addf(70)} store}
func.func @main(%X: memref<5x70xf32>, %Y: memref<1xf32>) {
  %zero = arith.constant 0.0 : f32
  %lowest = arith.constant 0xFF800000 : f32
  %loss = affine.for %i = 0 to 5 iter_args(%sum = %zero) -> f32 {
    %top, %total = affine.for %j = 0 to 70 iter_args(%best = %lowest, %acc = %zero) -> (f32, f32) {
      %x = affine.load %X[%i, %j] : memref<5x70xf32>
      %greater = arith.maximumf %best, %x : f32
      %drop = arith.subf %best, %greater : f32
      %fade = math.exp %drop : f32
      %below = arith.subf %x, %greater : f32
      %weight = math.exp %below : f32
      %next = math.fma %acc, %fade, %weight : f32
      affine.yield %greater, %next : f32, f32
    }
    %logarithm = math.log %total : f32
    %term = arith.addf %top, %logarithm : f32
    %more = arith.addf %sum, %term : f32
    affine.yield %more : f32
  }
  affine.store %loss, %Y[0] : memref<1xf32>
  return
}

// -----

// The last position is the highest i8, which would also stand for a row without a NaN.
// name: argmax_fills_its_position_type
// args: X:f32:3x128 P:i8:3
// setup: X[:, -1] = 9
// numpy: P[:] = X.argmax(1)
// maps: for{for{} store}
func.func @main(%X: memref<3x128xf32>, %P: memref<3xi8>) {
  %first = arith.constant 0 : i8
  %lowest = arith.constant 0xFF800000 : f32
  affine.for %i = 0 to 3 {
    %top, %where = affine.for %j = 0 to 128 iter_args(%best = %lowest, %at = %first) -> (f32, i8) {
      %x = affine.load %X[%i, %j] : memref<3x128xf32>
      %here = arith.index_cast %j : index to i8
      %wins = arith.cmpf ogt, %x, %best : f32
      %greater = arith.maximumf %x, %best : f32
      %place = arith.select %wins, %here, %at : i8
      affine.yield %greater, %place : f32, i8
    }
    affine.store %where, %P[%i] : memref<3xi8>
  }
  return
}

// -----

// The condition reads the cell only where it exists, so the store cannot be made for all.
// name: store_under_a_guarded_test
// args: X:f32:300
// numpy: X[X < 0] = 0
// maps: for{store}
func.func @main(%X: memref<300xf32>) {
  %zero = arith.constant 0.0 : f32
  %size = arith.constant 300 : index
  affine.for %i = 0 to 512 {
    %is_inside = arith.cmpi slt, %i, %size : index
    %x = scf.if %is_inside -> f32 {
      %loaded = memref.load %X[%i] : memref<300xf32>
      scf.yield %loaded : f32
    } else {
      scf.yield %zero : f32
    }
    %is_negative = arith.cmpf olt, %x, %zero : f32
    scf.if %is_negative {
      memref.store %zero, %X[%i] : memref<300xf32>
    }
  }
  return
}
