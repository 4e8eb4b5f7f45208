// RUN: vyre-opt %s -p vyre-normalize,vyre-lift-statements --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file %t

// The loops change places, and the cell's old value joins the maximum once.
// CHECK-LABEL: @column_maxima
// CHECK: vyre.map
// CHECK-NEXT: ^{{.*}}([[J:%.*]]: index):
// CHECK-NEXT: [[TOP:%.*]] = vyre.reduce{{.*}}["maxsi"] -> i32
// CHECK-NEXT: ^{{.*}}([[I:%.*]]: index):
// CHECK-NEXT: [[X:%.*]] = memref.load %X{{\[}}[[I]], [[J]]]
// CHECK-NEXT: vyre.map.yield [[X]]
// CHECK: [[OLD:%.*]] = memref.load %M{{\[}}[[J]]]
// CHECK-NEXT: arith.maxsi [[OLD]], [[TOP]]
func.func @column_maxima(%X: memref<4x8xi32>, %M: memref<8xi32>) {
  affine.for %i = 0 to 4 {
    affine.for %j = 0 to 8 {
      %x = affine.load %X[%i, %j] : memref<4x8xi32>
      %best = affine.load %M[%j] : memref<8xi32>
      %stays = arith.cmpi sgt, %best, %x : i32
      %next = arith.select %stays, %best, %x : i32
      affine.store %next, %M[%j] : memref<8xi32>
    }
  }
  return
}

// Each nest gets a statement of its own.
// CHECK-LABEL: @chain
// CHECK: %T = memref.alloc
// CHECK: vyre.map(
// CHECK: math.exp
// CHECK: vyre.map(
// CHECK: math.log
func.func @chain(%X: memref<8xf32>, %Y: memref<8xf32>) {
  %T = memref.alloc() : memref<8xf32>
  linalg.exp ins(%X : memref<8xf32>) outs(%T : memref<8xf32>)
  linalg.log ins(%T : memref<8xf32>) outs(%Y : memref<8xf32>)
  return
}

// CHECK-LABEL: @in_order
// CHECK-NOT: vyre.map
func.func @in_order(%X: memref<8xf32>, %Y: memref<f32>) {
  // REMARK: :[[# @LINE + 1]]:3: remark: not promoted: a loop updates one place in %Y by something other than a sum
  affine.for %j = 0 to 8 {
    %x = affine.load %X[%j] : memref<8xf32>
    %old = affine.load %Y[] : memref<f32>
    %next = arith.subf %x, %old : f32
    affine.store %next, %Y[] : memref<f32>
  }
  return
}
// REMARK-NOT: remark
