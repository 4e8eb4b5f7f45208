// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_80},vyre-distribute' | vyre-opt | filecheck %s --check-prefixes=CHECK,AMPERE
// RUN: vyre-opt %s -p 'vyre-plan{arch=wgpu},vyre-distribute' | vyre-opt | filecheck %s --check-prefixes=CHECK,PORTABLE

// Each row lies in four lanes of each of two warps.
!rows = !vyre.tile<8x32xf32, #vyre.layout<threads [4 cols 4, 8 rows 1, 2 cols 16], elements [4 cols 1]>>
!column = !vyre.tile<8x1xf32, #vyre.layout<threads [4 copies, 8 rows 1, 2 copies], elements []>>
func.func @main(%X: memref<8x32xf32>, %Y: memref<8xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1) threads(%t, %u, %v) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    // CHECK: vector.load %X{{.*}} vector<4xf32>
    // CHECK-NOT: vector.load
    // AMPERE-COUNT-4: vyre.round_tf32
    // PORTABLE-NOT: vyre.round_tf32
    // PORTABLE: arith.andi
    %xs = vyre.tile.gather [%c0, %c0] below [%c8, %c32] -> !rows {
    ^bb0(%i: index, %j: index):
      %value = memref.load %X[%i, %j] : memref<8x32xf32>
      %rounded = vyre.round_tf32 %value
      vyre.tile.yield %rounded : f32
    }
    // CHECK-COUNT-3: arith.addf
    // AMPERE-COUNT-2: gpu.shuffle xor
    // AMPERE: vyre.stage : memref<1x8x2xf32
    // PORTABLE-NOT: gpu.shuffle
    // PORTABLE: vyre.stage : memref<1x8x8xf32
    // CHECK: gpu.barrier
    %totals = vyre.tile.reduce %xs along 1 : !rows -> !column {
    ^bb0(%p: f32, %q: f32):
      %r = arith.addf %p, %q : f32
      vyre.tile.yield %r : f32
    }
    // Of the eight threads that hold a total, one stores it. WebGPU uses the stage again.
    // AMPERE-NOT: gpu.barrier
    // PORTABLE: gpu.barrier
    // CHECK: scf.if
    // CHECK: memref.store %{{.*}}, %Y
    // CHECK-NOT: vyre.tile
    vyre.tile.scatter [%c0, %c0] below [%c8, %c1] with(%totals : !column) {
    ^bb0(%i: index, %j: index, %total: f32):
      memref.store %total, %Y[%i] : memref<8xf32>
      vyre.tile.yield
    }
    gpu.terminator
  }
  return
}
