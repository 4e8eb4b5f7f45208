// RUN: vyre-opt %s -p 'vyre-plan{arch=sm_80},vyre-tile-statements' | vyre-opt | filecheck %s

// The row is gathered once. Cells past its end enter the maximum as minus infinity.
// CHECK-LABEL: @below_top
// CHECK: gpu.launch
// CHECK: %[[ROW:.*]] = vyre.tile.gather{{.*}} -> !vyre.tile<4x128xf32>
// CHECK: memref.load %X
// CHECK: %[[TERMS:.*]] = vyre.tile.gather{{.*}} with(%[[ROW]] {{.*}} padding(
// CHECK: %[[TOP:.*]] = vyre.tile.reduce %[[TERMS]] along 1
// CHECK: %[[TOPS:.*]] = vyre.tile.broadcast %[[TOP]]
// CHECK-NOT: memref.load
// CHECK: vyre.tile.scatter{{.*}} with(%[[TOPS]], %[[ROW]]
// CHECK-NOT: memref.load
// CHECK: memref.store
func.func @below_top(%X: memref<8x100xf32>, %Y: memref<8x100xf32>) {
  %c8 = arith.constant 8 : index
  %c100 = arith.constant 100 : index
  vyre.map (%c8) {
  ^bb0(%i: index):
    %top = vyre.reduce (%c100) ["maximumf"] -> f32 {
    ^bb0(%j: index):
      %x = memref.load %X[%i, %j] : memref<8x100xf32>
      vyre.map.yield %x : f32
    }
    vyre.map (%c100) {
    ^bb0(%j: index):
      %x = memref.load %X[%i, %j] : memref<8x100xf32>
      %y = arith.subf %x, %top : f32
      memref.store %y, %Y[%i, %j] : memref<8x100xf32>
      vyre.map.yield
    }
    vyre.map.yield
  }
  return
}

// One long row is cut into parts. A second kernel combines their totals.
// CHECK-LABEL: @total
// CHECK: %[[PARTS:.*]] = memref.alloc() : memref<1x32xf32>
// CHECK: gpu.launch
// CHECK: memref.store %{{.*}}, %[[PARTS]]
// CHECK: gpu.launch
// CHECK: memref.load %[[PARTS]]
// CHECK: memref.store %{{.*}}, %T[]
// CHECK: memref.dealloc %[[PARTS]]
func.func @total(%X: memref<65536xf32>, %T: memref<f32>) {
  %size = arith.constant 65536 : index
  vyre.map () {
    %sum = vyre.reduce (%size) ["addf"] -> f32 {
    ^bb0(%j: index):
      %x = memref.load %X[%j] : memref<65536xf32>
      vyre.map.yield %x : f32
    }
    memref.store %sum, %T[] : memref<f32>
    vyre.map.yield
  }
  return
}

// A loop whose iterations are independent gets threads of its own, so the statement in it stays. So does a small one.
// CHECK-LABEL: @left
// CHECK-NOT: gpu.launch
// CHECK-COUNT-2: vyre.map(
func.func @left(%X: memref<64x512xf32>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %c512 = arith.constant 512 : index
  scf.for %i = %c0 to %c64 step %c1 {
    vyre.map (%c512) {
    ^bb0(%j: index):
      memref.store %x, %X[%i, %j] : memref<64x512xf32>
      vyre.map.yield
    }
  }
  vyre.map (%c64) {
  ^bb0(%i: index):
    memref.store %x, %X[%i, %c0] : memref<64x512xf32>
    vyre.map.yield
  }
  return
}
