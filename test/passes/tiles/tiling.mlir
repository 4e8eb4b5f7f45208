// RUN: vyre-opt %s -p 'vyre-plan{tile=64,32,32},vyre-tile-contractions' | vyre-opt | filecheck %s
// RUN: vyre-opt %s -p 'vyre-plan{tile=64,32,32 split-k=2},vyre-tile-contractions' | vyre-opt | filecheck %s --check-prefix=SPLIT
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a tile=64,32,32 flush=64 sm-count=2},vyre-tile-contractions' | filecheck %s --check-prefix=HOPPER
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a}' | sed 's/"sm_90a"/"sm_80"/' | not vyre-opt -p vyre-tile 2>&1 | filecheck %s --check-prefix=MOVED

func.func @main(%A: memref<100x128xf16>, %B: memref<64x128xf16>, %C: memref<100x64xf16>) {
  %m = arith.constant 100 : index
  %n = arith.constant 64 : index
  %k = arith.constant 128 : index
  vyre.contract batch() m(%m) n(%n) k(%k) lhs {
  ^bb0(%i: index, %l: index):
    %a = memref.load %A[%i, %l] : memref<100x128xf16>
    vyre.yield %a : f16
  } rhs {
  ^bb0(%j: index, %l: index):
    %b = memref.load %B[%j, %l] : memref<64x128xf16>
    vyre.yield %b : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    %c = arith.truncf %sum : f32 to f16
    memref.store %c, %C[%i, %j] : memref<100x64xf16>
    vyre.yield
  }
  return
}

// Only m is ragged. What is read past its edge is never stored.
// CHECK: gpu.launch
// CHECK: scf.for
// CHECK: %[[A:.*]] = vyre.tile.gather{{.*}} {edges = ["unused", "none"]} -> !vyre.tile<64x32xf16>
// CHECK: memref.load %A
// CHECK: %[[B:.*]] = vyre.tile.gather{{.*}} {edges = ["none", "none"]} -> !vyre.tile<32x32xf16>
// CHECK: vyre.tile.dot %[[A]], transpose %[[B]],
// CHECK: vyre.tile.scatter{{.*}} {edges = ["masked", "none"]}
// CHECK: arith.truncf
// CHECK-NEXT: memref.store %c, %C
// CHECK: vyre.schedule = #vyre.schedule<path = "mma", tile = [64, 32, 32]

// SPLIT: %[[PARTS:.*]] = memref.alloc() : memref<2x1x100x64xf32>
// SPLIT: vyre.tile.dot
// SPLIT: memref.store %{{.*}}, %[[PARTS]]
// SPLIT: gpu.launch
// SPLIT: scf.for
// SPLIT: memref.load %[[PARTS]]
// SPLIT: vyre.tile.map
// SPLIT: memref.store %c, %C
// SPLIT: vyre.purpose = "split_k_sum_100x64x128"

// Blocks stay for several tiles, and add a short sum into a long one after every two steps.
// HOPPER-COUNT-3: scf.for
// HOPPER: vyre.tile.dot
// HOPPER: vyre.tile.map
// HOPPER: vyre.tile.scatter

// MOVED: error: its schedule has path=wgmma, but on sm_80 this product would get path=mma (no wgmma: {{.*}}); run vyre-plan for this target first
