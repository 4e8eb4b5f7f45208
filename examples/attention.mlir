// Causal flash attention on tiles: O = softmax(Q K^T / 8) V for each head. A block takes 128 queries.
!rows = memref<?x?x64xf16>
!q = !vyre.tile<128x64xf16>
!kv = !vyre.tile<64x64xf16>
!sums = !vyre.tile<128x64xf32>
!column = !vyre.tile<128x1xf32>
func.func @attention(%Q: !rows, %K: !rows, %V: !rows, %O: !rows) {
  %c0 = arith.constant 0 : index   %c1 = arith.constant 1 : index   %c64 = arith.constant 64 : index
  %c128 = arith.constant 128 : index   %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32   %lowest = arith.constant 0xFF800000 : f32
  %scale = arith.constant 0.18033688 : f32  // log2(e) / 8
  %heads = memref.dim %Q, %c0 : !rows   %length = memref.dim %Q, %c1 : !rows
  %blocks = arith.ceildivui %length, %c128 : index
  gpu.launch blocks(%x, %head, %z) in (%gx = %blocks, %gy = %heads, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c256, %sy = %c1, %sz = %c1) {
    %first = arith.muli %x, %c128 : index   %after = arith.addi %first, %c128 : index
    %end = arith.minsi %after, %length : index
    %q = vyre.tile.load %Q[%head, %first, %c0] : !rows -> !q
    %zeros = vyre.tile.splat %zero : f32 -> !sums
    %none = vyre.tile.splat %zero : f32 -> !column
    %lows = vyre.tile.splat %lowest : f32 -> !column
    %top, %total, %sums = scf.for %key = %c0 to %end step %c64
        iter_args(%m0 = %lows, %l0 = %none, %o0 = %zeros) -> (!column, !column, !sums) {
      %k = vyre.tile.load %K[%head, %key, %c0] : !rows -> !kv
      %v = vyre.tile.load %V[%head, %key, %c0] : !rows -> !kv
      %qk = vyre.tile.dot %q, transpose %k, %zeros : !q, !kv, !sums
      %s = vyre.tile.gather [%first, %key] below [%after, %after] with(%qk : !sums) {edges = ["none", "none"]} -> !sums {
      ^bb0(%i: index, %j: index, %score: f32):
        %is_seen = arith.cmpi sle, %j, %i : index   %scaled = arith.mulf %score, %scale : f32
        %masked = arith.select %is_seen, %scaled, %lowest : f32
        vyre.tile.yield %masked : f32
      }
      %most = vyre.tile.reduce %s along 1 : !sums -> !column {
      ^bb0(%a: f32, %b: f32):
        %c = arith.maximumf %a, %b : f32   vyre.tile.yield %c : f32
      }
      %m1, %shrink = vyre.tile.map %m0, %most : !column, !column -> !column, !column {
      ^bb0(%old: f32, %new: f32):
        %m = arith.maximumf %old, %new : f32   %d = arith.subf %old, %m : f32   %e = math.exp2 %d : f32
        vyre.tile.yield %m, %e : f32, f32
      }
      %ms = vyre.tile.broadcast %m1 : !column -> !sums
      %shrinks = vyre.tile.broadcast %shrink : !column -> !sums
      %p, %weights, %kept = vyre.tile.map %s, %ms, %o0, %shrinks : !sums, !sums, !sums, !sums -> !sums, !q, !sums {
      ^bb0(%score: f32, %m: f32, %o: f32, %by: f32):
        %d = arith.subf %score, %m : f32   %e = math.exp2 %d : f32   %w = arith.truncf %e : f32 to f16
        %shrunk = arith.mulf %o, %by : f32
        vyre.tile.yield %e, %w, %shrunk : f32, f16, f32
      }
      %part = vyre.tile.reduce %p along 1 : !sums -> !column {
      ^bb0(%a: f32, %b: f32):
        %c = arith.addf %a, %b : f32   vyre.tile.yield %c : f32
      }
      %l1 = vyre.tile.map %l0, %shrink, %part : !column, !column, !column -> !column {
      ^bb0(%l: f32, %by: f32, %more: f32):
        %c = math.fma %l, %by, %more : f32   vyre.tile.yield %c : f32
      }
      %o1 = vyre.tile.dot %weights, %v, %kept : !q, !kv, !sums
      scf.yield %m1, %l1, %o1 : !column, !column, !sums
    }
    %totals = vyre.tile.broadcast %total : !column -> !sums
    %out = vyre.tile.map %sums, %totals : !sums, !sums -> !q {
    ^bb0(%o: f32, %l: f32):
      %c = arith.divf %o, %l : f32   %narrow = arith.truncf %c : f32 to f16
      vyre.tile.yield %narrow : f16
    }
    vyre.tile.store %out, %O[%head, %first, %c0] : !q, !rows
    gpu.terminator
  }
  return
}
