// RUN: vyre-opt %s -p vyre-plan --remarks 2>&1 | filecheck %s
// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_86 tile=64,128,32 warps=2,2 stages=3}' | filecheck %s --check-prefix=ASKED
// RUN: not vyre-opt %s -p 'vyre-plan{arch=metal require-mma=true}' 2>&1 | filecheck %s --check-prefix=REQUIRED
// RUN: not vyre-opt %s -p vyre-tile 2>&1 | filecheck %s --check-prefix=UNPLANNED

// CHECK: plan.mlir:[[# @LINE + 9]]:3: remark: 4096x4096x? product promoted to mma.sync.m16n8k16 with path=mma tile=128,256,64
// CHECK: vyre.target = "sm_80"
// CHECK: vyre.schedules = [#vyre.schedule<path = "mma", tile = [128, 256, 64]
// ASKED: schedule = #vyre.schedule<path = "mma", tile = [64, 128, 32], warps = [2, 2], stages = 3
// REQUIRED: plan.mlir:[[# @LINE + 5]]:3: error: require-mma is set, but this product gets no MMA: the metal back end lowers no MMA
func.func @main(%A: memref<4096x?xf16>, %B: memref<?x4096xf16>, %C: memref<4096x4096xf32>) {
  %c1 = arith.constant 1 : index
  %size = arith.constant 4096 : index
  %K = memref.dim %A, %c1 : memref<4096x?xf16>
  vyre.contract batch() m(%size) n(%size) k(%K) lhs {
  ^bb0(%i: index, %k: index):
    %a = memref.load %A[%i, %k] : memref<4096x?xf16>
    vyre.yield %a : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    %b = memref.load %B[%k, %j] : memref<?x4096xf16>
    vyre.yield %b : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    memref.store %sum, %C[%i, %j] : memref<4096x4096xf32>
    vyre.yield
  }
  return
}

// One contraction for rows that are a multiple of 16 bytes, and one for any.
// CHECK: arith.remui
// CHECK: scf.if
// CHECK-NEXT: vyre.contract {{.*}}aligned
// CHECK: } else {
// CHECK-NEXT: vyre.contract

// UNPLANNED: error: this vyre.contract has no schedule; run vyre-plan before vyre-tile
