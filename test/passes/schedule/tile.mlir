// RUN: vyre-opt %s -p 'vyre-plan{tile=64,64,32 warps=2,2 stages=3},vyre-tile' | vyre-opt | filecheck %s
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_90a tile=128,64,64}' | vyre-opt -p vyre-tile | vyre-opt | filecheck %s --check-prefix=HOPPER
// RUN: vyre-opt %s -p 'vyre-plan{path=cooperative},vyre-tile' | vyre-opt | filecheck %s --check-prefix=FMA

func.func @main(%A: memref<256x256xf16>, %B: memref<256x256xf16>, %C: memref<256x256xf32>) {
  %size = arith.constant 256 : index
  vyre.contract batch() m(%size) n(%size) k(%size) lhs {
  ^bb0(%i: index, %k: index):
    %a = memref.load %A[%i, %k] : memref<256x256xf16>
    vyre.yield %a : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    %b = memref.load %B[%k, %j] : memref<256x256xf16>
    vyre.yield %b : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    memref.store %sum, %C[%i, %j] : memref<256x256xf32>
    vyre.yield
  }
  return
}

// CHECK: gpu.launch
// CHECK: vyre.stage : memref<3x64x32xf16, #vyre.arrangement<swizzled>, 3
// CHECK: vyre.stage : memref<3x32x64xf16, #vyre.arrangement<swizzled>, 3
// CHECK: vyre.async_wait 2
// CHECK: scf.for
// CHECK: vyre.ldmatrix {{.*}} transposed
// CHECK: vyre.mma
// CHECK: vyre.async_wait 1
// CHECK-NEXT: gpu.barrier
// CHECK: vyre.ldmatrix
// Sizes divide, so no copy checks an edge.
// CHECK: vyre.async_copy 8 from %A[{{[^ ]*, [^ ]*}}] to {{[^ ]*, [^ ]*, [^ ]*}}] :
// CHECK: vyre.async_commit
// CHECK-NOT: gpu.barrier
// CHECK: scf.yield
// CHECK: vector.store {{.*}}, %C[{{.*}}vector<4xf32>
// CHECK: vyre.schedule = #vyre.schedule<path = "mma"

// HOPPER-COUNT-3: vyre.tensor_map %
// HOPPER: gpu.launch
// HOPPER: vyre.set_registers 232 increase
// HOPPER: vyre.mbarrier_wait
// HOPPER-COUNT-4: vyre.warpgroup_mma
// HOPPER: vyre.warpgroup_wait 1
// HOPPER: vyre.warpgroup_wait 0
// HOPPER: vyre.proxy_fence
// HOPPER: vyre.tma_store
// HOPPER: vyre.set_registers 40
// HOPPER: vyre.tma_load

// FMA-NOT: vyre.mma
// FMA: vyre.stage : memref<{{.*}}xf32
// FMA: math.fma
