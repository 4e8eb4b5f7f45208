// RUN: vyre-opt %s -p vyre-assign-layouts | vyre-opt -p vyre-assign-layouts | filecheck %s
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a},vyre-assign-layouts' | vyre-opt | filecheck %s --check-prefix=HOPPER
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_70},vyre-assign-layouts' | vyre-opt | filecheck %s --check-prefix=VOLTA
// RUN: vyre-opt %s -p 'vyre-plan{arch=wgpu},vyre-assign-layouts' --remarks 2>&1 | filecheck %s --check-prefix=FMA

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

// a is loaded in 16-byte lines, and becomes fragments once, before the loop.
// CHECK: vyre.tile.gather{{.*}}#vyre.layout<threads [4 cols 8, 32 rows 1], elements [8 cols 1, 2 rows 32]>>
// CHECK: vyre.tile.convert {{.*}} -> !vyre.tile<64x32xf16, #vyre.arrangement<swizzled>>
// CHECK: %[[A:.*]] = vyre.tile.convert {{.*}} #vyre.layout<threads [4 cols 2, 8 rows 1, 4 rows 16], elements [2 cols 1, 2 rows 8, 4 cols 8]>>
// CHECK: scf.for
// CHECK: vyre.tile.slice %[[A]][0, 0]
// CHECK: vyre.tile.dot {{.*}}{form = "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32"}
// CHECK: vyre.tile.slice %[[A]][0, 16]
// CHECK: vyre.tile.dot
// CHECK-NOT: vyre.tile.convert
// CHECK: vyre.tile.reduce {{.*}} -> !vyre.tile<64x1xf32, #vyre.layout<threads [4 copies, 8 rows 1, 4 rows 16], elements [2 rows 8]>>
// CHECK-NOT: vyre.tile.convert
// CHECK: #vyre.schedule<path = "mma", warps = [4, 1], stages = 3, arrangement = "swizzled", transport = "ldmatrix", fill = "async">

// HOPPER: vyre.tile.dot {{.*}}"wgmma{{.*}} : !vyre.tile<64x32xf16, #vyre.arrangement<swizzled>>, !vyre.tile<32x32xf16, #vyre.arrangement<swizzled>>
// HOPPER-NOT: vyre.tile.dot
// HOPPER: fill = "tma"

// Opaque sums can only be reduced after a trip through shared memory.
// VOLTA: vyre.tile.dot {{.*}} wmma acc>>
// VOLTA: vyre.tile.convert {{.*}} wmma acc>> -> !vyre.tile<64x32xf32, #vyre.arrangement<padded>>
// VOLTA: vyre.tile.reduce

// FMA: remark: this dot runs on FMAs: wgpu has no MMA for its types and sizes
// FMA: arith.extf
// FMA: path = "cooperative"
