// name: affine_if_and_negative_division
// args: X:i32:12 Y:i32:12
// numpy: i = np.arange(12); Y[:] = np.where((i >= 3) & (i % 2 == 0), X[(i - 7) // 3 + 3], X[(i - 7) % 5] + X[-((7 - i) // 4) + 2])
func.func @main(%X: memref<12xi32>, %Y: memref<12xi32>) {
  affine.for %i = 0 to 12 {
    %v = affine.if affine_set<(d0) : (d0 - 3 >= 0, d0 mod 2 == 0)>(%i) -> i32 {
      %a = affine.load %X[(%i - 7) floordiv 3 + 3] : memref<12xi32>
      affine.yield %a : i32
    } else {
      %a = affine.load %X[(%i - 7) mod 5] : memref<12xi32>
      %b = affine.load %X[(%i - 7) ceildiv 4 + 2] : memref<12xi32>
      %s = arith.addi %a, %b : i32
      affine.yield %s : i32
    }
    affine.store %v, %Y[%i] : memref<12xi32>
  }
  return
}
// -----
// name: affine_parallel_with_symbols
// args: X:f32:6x9 Y:f32:6x9 S:f32:2
// numpy: Y[1:5, 1::2] = X[1:5, 7::-2]; S[:] = X.sum(), X.max()
func.func @main(%X: memref<?x?xf32>, %Y: memref<?x?xf32>, %S: memref<2xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %m = memref.dim %X, %c0 : memref<?x?xf32>
  %n = memref.dim %X, %c1 : memref<?x?xf32>
  affine.parallel (%i, %j) = (max(1, symbol(%m) - 8), 1) to (min(5, symbol(%m)), symbol(%n)) step (1, 2) {
    %x = affine.load %X[%i, symbol(%n) - 1 - %j] : memref<?x?xf32>
    affine.store %x, %Y[%i, %j] : memref<?x?xf32>
  }
  %r:2 = affine.parallel (%i, %j) = (0, 0) to (symbol(%m), symbol(%n)) reduce ("addf", "maximumf") -> (f32, f32) {
    %x = affine.load %X[%i, %j] : memref<?x?xf32>
    affine.yield %x, %x : f32, f32
  }
  affine.store %r#0, %S[0] : memref<2xf32>
  affine.store %r#1, %S[1] : memref<2xf32>
  return
}
// -----
// name: linear_indices
// args: X:f32:2x3x4 Y:f32:24
// numpy: Y[:] = X.transpose(2, 0, 1).ravel()
func.func @main(%X: memref<2x3x4xf32>, %Y: memref<24xf32>) {
  %c3 = arith.constant 3 : index
  scf.forall (%n) in (24) {
    %at:3 = affine.delinearize_index %n into (2, %c3, 4) : index, index, index
    %to = affine.linearize_index [%at#2, %at#0, %at#1] by (2, %c3) : index
    %x = memref.load %X[%at#0, %at#1, %at#2] : memref<2x3x4xf32>
    memref.store %x, %Y[%to] : memref<24xf32>
  }
  return
}
// -----
// name: parallel_with_reductions
// args: X:i32:5x7 S:i32:2
// numpy: S[:] = S[0] + X[:, ::2].sum(), min(S[1], X[:, ::2].min())
func.func @main(%X: memref<5x7xi32>, %S: memref<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c5 = arith.constant 5 : index
  %c7 = arith.constant 7 : index
  %sum = memref.load %S[%c0] : memref<2xi32>
  %least = memref.load %S[%c1] : memref<2xi32>
  %r:2 = scf.parallel (%i, %j) = (%c0, %c0) to (%c5, %c7) step (%c1, %c2) init (%sum, %least) -> (i32, i32) {
    %x = memref.load %X[%i, %j] : memref<5x7xi32>
    scf.reduce(%x, %x : i32, i32) {
    ^bb0(%a: i32, %b: i32):
      %s = arith.addi %a, %b : i32
      scf.reduce.return %s : i32
    }, {
    ^bb0(%a: i32, %b: i32):
      %s = arith.minsi %a, %b : i32
      scf.reduce.return %s : i32
    }
  }
  memref.store %r#0, %S[%c0] : memref<2xi32>
  memref.store %r#1, %S[%c1] : memref<2xi32>
  return
}
// -----
// name: counting_while
// args: X:f32:7 S:f32:1
// numpy: S[0] += X[1::2].sum()
func.func @main(%X: memref<7xf32>, %S: memref<1xf32>) {
  %c1 = arith.constant 1 : i32
  %c2 = arith.constant 2 : i32
  %c7 = arith.constant 7 : i32
  %first = affine.load %S[0] : memref<1xf32>
  %r:2 = scf.while (%sum = %first, %i = %c1) : (f32, i32) -> (f32, i32) {
    %more = arith.cmpi slt, %i, %c7 : i32
    scf.condition(%more) %sum, %i : f32, i32
  } do {
  ^bb0(%sum: f32, %i: i32):
    %at = arith.index_cast %i : i32 to index
    %x = memref.load %X[%at] : memref<7xf32>
    %new = arith.addf %sum, %x : f32
    %next = arith.addi %i, %c2 : i32
    scf.yield %new, %next : f32, i32
  }
  affine.store %r#0, %S[0] : memref<1xf32>
  return
}
// -----
// name: switch_calls_and_scopes
// args: X:f32:6
// numpy: X *= [1, 2, 1, 1, 4, 0]
func.func private @twice(%x: f32) -> f32 {
  %y = arith.addf %x, %x : f32
  return %y : f32
}
func.func private @four_times(%x: f32) -> f32 {
  %y = call @twice(%x) : (f32) -> f32
  %z = call @twice(%y) : (f32) -> f32
  return %z : f32
}
func.func @main(%X: memref<6xf32>) {
  %true = arith.constant true
  cf.assert %true, "holds"
  affine.for %i = 0 to 6 {
    %x = memref.load %X[%i] : memref<6xf32>
    %y = scf.index_switch %i -> f32
    case 4 {
      %r = func.call @four_times(%x) : (f32) -> f32
      scf.yield %r : f32
    }
    case 1 {
      %r = scf.execute_region -> f32 {
        %s = func.call @twice(%x) : (f32) -> f32
        scf.yield %s : f32
      }
      scf.yield %r : f32
    }
    case 5 {
      %r = arith.subf %x, %x : f32
      scf.yield %r : f32
    }
    default {
      scf.yield %x : f32
    }
    memref.alloca_scope {
      memref.store %y, %X[%i] : memref<6xf32>
    }
  }
  return
}
// -----
// name: spelled_out_scalars
// args: X:f32:7 Q:i8:7 Y:f32:4x7
// setup: X[:3] = np.nan, -np.inf, 7.5
// numpy: Y[0] = np.isnan(X); Y[1] = np.isinf(X); Y[2] = np.where(np.isfinite(X), np.fmod(np.nan_to_num(X), 2), 9); Y[3] = Q % 256
func.func @main(%X: memref<7xf32>, %Q: memref<7xi8>, %Y: memref<4x7xf32>) {
  %two = arith.constant 2.0 : f32
  %nine = arith.constant 9.0 : f32
  affine.for %i = 0 to 7 {
    %x = affine.load %X[%i] : memref<7xf32>
    %nan = math.isnan %x : f32
    %inf = math.isinf %x : f32
    %finite = math.isfinite %x : f32
    %0 = arith.uitofp %nan : i1 to f32
    %1 = arith.uitofp %inf : i1 to f32
    %rest = arith.remf %x, %two : f32
    %2 = arith.select %finite, %rest, %nine : f32
    %q = affine.load %Q[%i] : memref<7xi8>
    %n = arith.index_castui %q : i8 to index
    %w = arith.index_castui %n : index to i32
    %3 = arith.sitofp %w : i32 to f32
    affine.store %0, %Y[0, %i] : memref<4x7xf32>
    affine.store %1, %Y[1, %i] : memref<4x7xf32>
    affine.store %2, %Y[2, %i] : memref<4x7xf32>
    affine.store %3, %Y[3, %i] : memref<4x7xf32>
  }
  return
}
// -----
// name: divisions_spelled_in_selects
// args: Y:i32:6x20
// numpy: x = np.arange(20) - 9; Y[:] = [-(-x // 4), x // 4, x % 4, -(-x // 4), x // 4, -(-(x + 9) // 4)]
func.func @main(%Y: memref<6x20xi32>) {
  %minus = arith.constant -1 : index
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c9 = arith.constant 9 : index
  %false = arith.constant false
  affine.for %i = 0 to 20 {
    %x = arith.subi %i, %c9 : index
    %is_low = arith.cmpi sle, %x, %c0 : index
    %negated = arith.subi %c0, %x : index
    %less = arith.addi %x, %minus : index
    %size = arith.select %is_low, %negated, %less : index
    %q = arith.divsi %size, %c4 : index
    %down = arith.subi %c0, %q : index
    %up = arith.addi %q, %c1 : index
    %ceiling = arith.select %is_low, %down, %up : index

    %is_negative = arith.cmpi slt, %x, %c0 : index
    %flipped = arith.subi %minus, %x : index
    %natural = arith.select %is_negative, %flipped, %x : index
    %p = arith.divsi %natural, %c4 : index
    %back = arith.subi %minus, %p : index
    %floor = arith.select %is_negative, %back, %p : index

    %r = arith.remsi %x, %c4 : index
    %is_below = arith.cmpi slt, %r, %c0 : index
    %lifted = arith.addi %r, %c4 : index
    %modulo = arith.select %is_below, %lifted, %r : index

    %t = arith.divsi %x, %c4 : index
    %whole = arith.muli %t, %c4 : index
    %is_inexact = arith.cmpi ne, %x, %whole : index
    %is_natural = arith.cmpi eq, %is_negative, %false : i1
    %goes_up = arith.andi %is_inexact, %is_natural : i1
    %next = arith.addi %t, %c1 : index
    %raised = arith.select %goes_up, %next, %t : index
    %goes_down = arith.andi %is_inexact, %is_negative : i1
    %before = arith.addi %t, %minus : index
    %lowered = arith.select %goes_down, %before, %t : index

    %is_zero = arith.cmpi eq, %i, %c0 : index
    %last = arith.subi %i, %c1 : index
    %u = arith.divui %last, %c4 : index
    %count = arith.addi %u, %c1 : index
    %unsigned = arith.select %is_zero, %c0, %count : index

    %all = vector.from_elements %ceiling, %floor, %modulo, %raised, %lowered, %unsigned : vector<6xindex>
    %narrow = arith.index_cast %all : vector<6xindex> to vector<6xi32>
    vector.transfer_write %narrow, %Y[%c0, %i] {in_bounds = [true], permutation_map = affine_map<(row, i) -> (row)>}
        : vector<6xi32>, memref<6x20xi32>
  }
  return
}
// -----
// name: loops_lifted_from_branches
// args: X:i32:9 Y:i32:2
// numpy: Y[:] = X.sum(), 16
func.func @main(%X: memref<9xi32>, %Y: memref<2xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c9 = arith.constant 9 : index
  %zero = arith.constant 0 : i32
  %one = arith.constant 1 : i32
  %ten = arith.constant 10 : i32
  %no_index = ub.poison : index
  %no_sum = ub.poison : i32
  %r:3 = scf.while (%i = %c0, %sum = %zero) : (index, i32) -> (index, i32, i32) {
    %goes_on = arith.cmpi slt, %i, %c9 : index
    %next:2 = scf.if %goes_on -> (index, i32) {
      %x = memref.load %X[%i] : memref<9xi32>
      %more = arith.addi %sum, %x : i32
      %after = arith.addi %i, %c1 : index
      scf.yield %after, %more : index, i32
    } else {
      scf.yield %no_index, %no_sum : index, i32
    }
    scf.condition(%goes_on) %next#0, %next#1, %sum : index, i32, i32
  } do {
  ^bb0(%i: index, %sum: i32, %unused: i32):
    scf.yield %i, %sum : index, i32
  }
  %power = scf.while (%p = %one) : (i32) -> i32 {
    %is_small = arith.cmpi slt, %p, %ten : i32
    %next = scf.if %is_small -> i32 {
      %twice = arith.addi %p, %p : i32
      scf.yield %twice : i32
    } else {
      scf.yield %p : i32
    }
    scf.condition(%is_small) %next : i32
  } do {
  ^bb0(%p: i32):
    scf.yield %p : i32
  }
  memref.store %r#2, %Y[%c0] : memref<2xi32>
  memref.store %power, %Y[%c1] : memref<2xi32>
  return
}
