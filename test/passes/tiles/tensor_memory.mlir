// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_100a},vyre-assign-layouts' | vyre-opt | filecheck %s --check-prefix=PLACES
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_100a},vyre-assign-layouts,vyre-pipeline-tiles' | vyre-opt | filecheck %s --check-prefix=ROLES
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_100a},vyre-assign-layouts,vyre-pipeline-tiles' | vyre-opt -p vyre-distribute | vyre-opt | filecheck %s --check-prefix=THREADS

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

// The sums stay in tensor memory throughout the loop.
// PLACES: scf.for {{.*}} -> (!vyre.tile<64x32xf32, #vyre.in_tensor_memory>)
// PLACES: vyre.tile.dot {{.*}}form = "tcgen05.mma
// PLACES-NEXT: scf.yield
// PLACES: vyre.tile.convert {{.*}}#vyre.in_tensor_memory> -> !vyre.tile<64x32xf32, #vyre.layout
// PLACES: path = "tcgen05"

// Nobody writes the zeros, and the warps give the columns back before they work on the sums.
// ROLES: vyre.tmem_alloc !vyre.tensor_memory<32>
// ROLES: vyre.tile.specialize 128 consumers
// ROLES-NOT: scf.for
// ROLES: vyre.mbarrier_wait %[[DONE:[0-9]+]]
// ROLES: vyre.tile.tmem_view
// ROLES: vyre.tmem_wait "loads"
// ROLES: vyre.mbarrier_arrive %[[READY:[0-9]+]]
// ROLES: vyre.tile.reduce
// ROLES: vyre.tmem_dealloc
// ROLES: producer
// ROLES: scf.for
// ROLES: vyre.mbarrier_wait %[[EMPTY:[0-9]+]]
// ROLES: vyre.mbarrier_arrive %[[FULL:[0-9]+]]
// ROLES: issuers
// ROLES: vyre.mbarrier_wait %[[READY]]
// ROLES: scf.for
// ROLES: vyre.mbarrier_wait %[[FULL]]
// ROLES: vyre.tile.tmem_view {{.*}} or_zero
// ROLES: vyre.tile.dot
// ROLES: vyre.tmem_commit %{{.*}} to %[[EMPTY]]
// ROLES: scf.yield
// ROLES: vyre.tmem_commit %{{.*}} to %[[DONE]]

// THREADS-NOT: vyre.tile.
// THREADS-DAG: vyre.elect
// THREADS-DAG: vyre.tma_load
// THREADS-DAG: vyre.tmem_mma {{.*}} accumulate
// THREADS-DAG: vyre.tmem_load "16x256b"
// THREADS-NOT: vyre.tile.
