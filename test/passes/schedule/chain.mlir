// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a sm-count=32},vyre-tile-contractions' | filecheck %s
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a sm-count=32},vyre-tile-contractions,vyre-assign-layouts,vyre-pipeline-tiles' \
// RUN:   | filecheck %s --check-prefix=TURNS

// Only a tile on the edge of the range is masked, and the scale is part of the FMA before exp2.
// CHECK:      vyre.tile.dot {{.*}}, transpose
// CHECK:      scf.if
// CHECK:      } else {
// CHECK:        arith.select
// CHECK:      vyre.tile.reduce
// CHECK:        arith.maximumf
// CHECK:        math.fma
// CHECK-NEXT:   math.exp2 {{.*}}afn
// CHECK:      vyre.tile.slice
// CHECK:      vyre.tile.dot
// CHECK:      vyre.tile.reduce
// CHECK:        arith.divf {{.*}}arcp
// CHECK:      vyre.tile.scatter
// CHECK:      vyre.tile.scatter

// A warpgroup starts both dots in its turn, and waits for the second only after the exponentials.
// TURNS:      vyre.tile.dot
// TURNS:      vyre.named_barrier {{.*}} threads 256{{$}}
// TURNS:      vyre.tile.dot {{.*}} in_flight
// TURNS:      vyre.tile.dot {{.*}} in_flight
// TURNS:      vyre.named_barrier {{.*}} threads 256 arrive
// TURNS:      vyre.tile.wait 1
// TURNS:        math.exp2
// TURNS:      vyre.tile.wait 0
!rows = memref<8192x64xf16>
func.func @causal(%Q: !rows, %K: !rows, %V: !rows, %O: memref<8192x64xf32>, %L: memref<8192xf32>) {
  %n = arith.constant 8192 : index   %scale = arith.constant 0.125 : f32
  %c0 = arith.constant 0 : index   %c1 = arith.constant 1 : index   %c64 = arith.constant 64 : index
  vyre.chain batch() m(%n) n(%n) k(%c64) d(%c64) attributes {masks} range {
  ^bb0(%i: index):
    %end = arith.addi %i, %c1 : index   vyre.chain.yield %c0, %end : index, index
  } lhs {
  ^bb0(%i: index, %k: index):
    %q = memref.load %Q[%i, %k] : !rows   vyre.chain.yield %q : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    %key = memref.load %K[%j, %k] : !rows   vyre.chain.yield %key : f16
  } score {
  ^bb0(%i: index, %j: index, %sum: f32):
    %score = arith.mulf %sum, %scale : f32   vyre.chain.yield %score : f32
  } weight {
  ^bb0(%i: index, %j: index, %sum: f32, %e: f32):
    %weight = arith.truncf %e : f32 to f16   vyre.chain.yield %weight, %e : f16, f32
  } values {
  ^bb0(%j: index, %d: index):
    %v = memref.load %V[%j, %d] : !rows   vyre.chain.yield %v : f16
  } result {
  ^bb0(%i: index, %d: index, %sum: f32, %maximum: f32, %total: f32):
    %mean = arith.divf %sum, %total : f32
    memref.store %mean, %O[%i, %d] : memref<8192x64xf32>
    vyre.chain.yield
  } rows {
  ^bb0(%i: index, %maximum: f32, %total: f32):
    %log = math.log %total : f32   %lse = arith.addf %maximum, %log : f32
    memref.store %lse, %L[%i] : memref<8192xf32>
    vyre.chain.yield
  }
  return
}
