// RUN: vyre-opt %s -p vyre-assign-layouts | vyre-opt -p vyre-pipeline-tiles | vyre-opt | filecheck %s
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_75},vyre-assign-layouts,vyre-pipeline-tiles' | vyre-opt | filecheck %s --check-prefix=TURING
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a},vyre-assign-layouts,vyre-pipeline-tiles' | vyre-opt | filecheck %s --check-prefix=HOPPER
// RUN: not vyre-opt %s -p vyre-pipeline-tiles 2>&1 | filecheck %s --check-prefix=EARLY

!a = !vyre.tile<64x32xf16>
!b = !vyre.tile<32x32xf16>
!sums = !vyre.tile<64x32xf32>
func.func @main(%A: memref<64x32xf16>, %B: memref<256x32xf16>, %C: memref<64x1xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  %c256 = arith.constant 256 : index
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%t, %u, %v) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %a = vyre.tile.load %A[%c0, %c0] : memref<64x32xf16> -> !a
    %zeros = vyre.tile.splat %zero : f32 -> !sums
    %sums = scf.for %k = %c0 to %c256 step %c32 iter_args(%old = %zeros) -> (!sums) {
      %b = vyre.tile.load %B[%k, %c0] : memref<256x32xf16> -> !b
      %new = vyre.tile.dot %a, %b, %old : !a, !b, !sums
      scf.yield %new : !sums
    }
    %totals = vyre.tile.reduce %sums along 1 : !sums -> !vyre.tile<64x1xf32> {
    ^bb0(%p: f32, %q: f32):
      %r = arith.addf %p, %q : f32
      vyre.tile.yield %r : f32
    }
    vyre.tile.store %totals, %C[%c0, %c0] : !vyre.tile<64x1xf32>, memref<64x1xf32>
    gpu.terminator
  } {vyre.schedule = #vyre.schedule<stages = 3>}
  return
}

// The ring takes the place of a, which is in registers by then.
// CHECK: %[[ONCE:.*]] = vyre.stage : memref<1x64x32xf16
// CHECK: vyre.async_wait 0
// CHECK-NEXT: gpu.barrier
// CHECK: gpu.barrier
// CHECK-NEXT: memref.dealloc %[[ONCE]]
// CHECK-NEXT: %[[RING:.*]] = vyre.stage : memref<3x32x32xf16
// CHECK: scf.for
// CHECK: vyre.tile.copy{{.*}} to %[[RING]]
// CHECK: vyre.async_wait 2
// CHECK-NEXT: gpu.barrier
// One barrier an iteration; the next one's first fragments are read before this one's last MMAs.
// CHECK: scf.for
// CHECK: vyre.tile.dot
// CHECK: vyre.async_wait 1
// CHECK-NEXT: gpu.barrier
// CHECK: vyre.tile.view %[[RING]]
// CHECK: vyre.tile.convert
// CHECK: vyre.tile.copy
// CHECK: vyre.async_commit
// CHECK-NOT: gpu.barrier
// CHECK: vyre.tile.dot
// CHECK-NEXT: scf.yield

// TURING: scf.for
// TURING: %[[NEXT:.*]] = vyre.tile.gather{{.*}} when %
// TURING: vyre.tile.dot
// TURING: vyre.tile.write %[[NEXT]]
// TURING-NEXT: gpu.barrier

// HOPPER: vyre.mbarrier_init_fence
// HOPPER: vyre.tile.specialize 128 consumers
// HOPPER: vyre.mbarrier_wait
// HOPPER: scf.for
// HOPPER: vyre.mbarrier_wait
// HOPPER: vyre.tile.dot {{.*}} in_flight
// HOPPER: vyre.tile.wait 1
// HOPPER: vyre.mbarrier_arrive
// HOPPER: vyre.tile.wait 0,
// HOPPER: vyre.tile.reduce
// HOPPER: producer
// HOPPER: vyre.tile.copy{{.*}} barrier(
// HOPPER: scf.for
// HOPPER: vyre.mbarrier_arrive {{.*}} expect
// HOPPER: vyre.tile.copy{{.*}} barrier(

// EARLY: error: the tiles of this vyre.tile.load have no layouts; run vyre-assign-layouts first
