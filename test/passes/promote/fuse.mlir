// RUN: vyre-opt %s -p vyre-fuse | filecheck %s
// RUN: vyre-opt %s -p vyre-fuse,vyre-form-contractions | filecheck %s --check-prefix=CONTRACT

// One map over the rows, with no temporary. The sum of f16 is kept in f32.
// CHECK-LABEL: @shares
// CHECK-NOT: memref.alloc
// CHECK: vyre.map(
// CHECK: vyre.reduce{{.*}}["addf"] -> f32
// CHECK: [[SUM:%.*]] = arith.truncf
// CHECK: vyre.map(
// CHECK: arith.divf {{.*}}, [[SUM]]
// CHECK-NOT: vyre.map(
func.func @shares(%X: memref<4x8xf16>, %Y: memref<4x8xf16>) {
  %rows = arith.constant 4 : index
  %cols = arith.constant 8 : index
  %S = memref.alloc() : memref<4xf16>
  vyre.map (%rows) {
  ^bb0(%i: index):
    %sum = vyre.reduce (%cols) ["addf"] -> f16 {
    ^bb0(%j: index):
      %x = memref.load %X[%i, %j] : memref<4x8xf16>
      vyre.map.yield %x : f16
    }
    memref.store %sum, %S[%i] : memref<4xf16>
    vyre.map.yield
  }
  vyre.map (%rows, %cols) {
  ^bb0(%i: index, %j: index):
    %x = memref.load %X[%i, %j] : memref<4x8xf16>
    %sum = memref.load %S[%i] : memref<4xf16>
    %share = arith.divf %x, %sum : f16
    memref.store %share, %Y[%i, %j] : memref<4x8xf16>
    vyre.map.yield
  }
  return
}

// One map would read cells that other points have overwritten.
// CHECK-LABEL: @transposed_in_place
// CHECK: memref.store {{.*}}, %T
// CHECK: vyre.map(
// CHECK: memref.store {{.*}}, %X
func.func @transposed_in_place(%X: memref<8x8xf32>) {
  %size = arith.constant 8 : index
  %T = memref.alloc() : memref<8x8xf32>
  vyre.map (%size, %size) {
  ^bb0(%i: index, %j: index):
    %x = memref.load %X[%j, %i] : memref<8x8xf32>
    memref.store %x, %T[%i, %j] : memref<8x8xf32>
    vyre.map.yield
  }
  vyre.map (%size, %size) {
  ^bb0(%i: index, %j: index):
    %t = memref.load %T[%i, %j] : memref<8x8xf32>
    memref.store %t, %X[%i, %j] : memref<8x8xf32>
    vyre.map.yield
  }
  return
}

// A product takes in the map after it, and stays a map until the next pass.
// CHECK-LABEL: @product
// CHECK: vyre.map(
// CHECK: vyre.reduce
// CHECK-NOT: vyre.map(
// CHECK: math.exp
// CONTRACT-NOT: vyre.contract
// CONTRACT: @product
// CONTRACT-NOT: vyre.map
// CONTRACT: vyre.contract
// CONTRACT: math.exp
// CONTRACT-NOT: vyre.map
func.func @product(%A: memref<8x8xf32>, %B: memref<8x8xf32>, %C: memref<8x8xf32>) {
  %size = arith.constant 8 : index
  vyre.map (%size, %size) {
  ^bb0(%i: index, %j: index):
    %sum = vyre.reduce (%size) ["addf"] -> f32 {
    ^bb0(%k: index):
      %a = memref.load %A[%i, %k] : memref<8x8xf32>
      %b = memref.load %B[%k, %j] : memref<8x8xf32>
      %term = arith.mulf %a, %b : f32
      vyre.map.yield %term : f32
    }
    memref.store %sum, %C[%i, %j] : memref<8x8xf32>
    vyre.map.yield
  }
  vyre.map (%size, %size) {
  ^bb0(%i: index, %j: index):
    %c = memref.load %C[%i, %j] : memref<8x8xf32>
    %e = math.exp %c : f32
    memref.store %e, %C[%i, %j] : memref<8x8xf32>
    vyre.map.yield
  }
  return
}
