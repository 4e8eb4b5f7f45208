// RUN: vyre-opt %s -p vyre-promote-fma --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file %t
// RUN: vyre-opt %s -p 'vyre-promote-fma{loops=false}' | filecheck %s --check-prefix=OFF

// OFF-NOT: vyre.contract
// OFF: @plain
// OFF-NOT: vyre.contract

// CHECK-LABEL: @plain
// CHECK-NOT: scf.for
// CHECK: vyre.contract batch() m({{%[^,]*}}) n({{%[^,]*}}) k({{%[^,]*}}) lhs unsigned {
// CHECK-NEXT: ^{{.*}}([[I:%.*]]: index, [[K:%.*]]: index):
// CHECK-NEXT: [[A:%.*]] = memref.load %A{{\[}}[[I]], [[K]]]
// CHECK-NEXT: vyre.yield [[A]] : i8
// CHECK-NEXT: } rhs {
// CHECK-NEXT: ^{{.*}}([[J:%.*]]: index, [[K:%.*]]: index):
// CHECK-NEXT: [[B:%.*]] = memref.load %B{{\[}}[[K]], [[J]]]
// CHECK-NEXT: vyre.yield [[B]] : i8
// CHECK-NEXT: } result {
// CHECK-NEXT: ^{{.*}}([[I:%.*]]: index, [[J:%.*]]: index, [[SUM:%.*]]: i32):
// CHECK-NEXT: [[C:%.*]] = memref.load %C{{\[}}[[I]], [[J]]]
// CHECK-NEXT: [[D:%.*]] = arith.addi [[C]], [[SUM]]
// CHECK-NEXT: memref.store [[D]], %C{{\[}}[[I]], [[J]]]
// CHECK-NOT: scf.for
func.func @plain(%A: memref<?x?xi8>, %B: memref<?x?xi8>, %C: memref<?x?xi32>, %M: index, %N: index, %K: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %k = %c0 to %K step %c1 {
    scf.for %j = %c0 to %N step %c1 {
      %b = memref.load %B[%k, %j] : memref<?x?xi8>
      %bw = arith.extsi %b : i8 to i32
      scf.for %i = %c0 to %M step %c1 {
        %a = memref.load %A[%i, %k] : memref<?x?xi8>
        %aw = arith.extui %a : i8 to i32
        %c = memref.load %C[%i, %j] : memref<?x?xi32>
        %p = arith.muli %bw, %aw : i32
        %d = arith.addi %p, %c : i32
        memref.store %d, %C[%i, %j] : memref<?x?xi32>
      }
    }
  }
  return
}

// CHECK-LABEL: @not_normalised
// CHECK-NEXT: linalg.matmul
// CHECK-NOT: vyre.contract
func.func @not_normalised(%A: memref<4x4xf32>, %B: memref<4x4xf32>, %C: memref<4x4xf32>) {
  // REMARK: :[[# @LINE + 1]]:3: remark: not promoted: linalg.matmul is not in the normal form; run vyre-normalize first
  linalg.matmul ins(%A, %B : memref<4x4xf32>, memref<4x4xf32>) outs(%C : memref<4x4xf32>)
  return
}

// CHECK-LABEL: @may_alias
// CHECK-NOT: vyre.contract
func.func @may_alias(%A: memref<4xf32>, %C: memref<4xf32>, %which: i1) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %X = arith.select %which, %A, %C : memref<4xf32>
  // REMARK-NEXT: :[[# @LINE + 1]]:3: remark: not promoted: a memref may be any of several buffers
  scf.for %k = %c0 to %c4 step %c1 {
    %a = memref.load %A[%k] : memref<4xf32>
    %x = memref.load %X[%k] : memref<4xf32>
    %c = memref.load %C[%c0] : memref<4xf32>
    %d = math.fma %a, %x, %c : f32
    memref.store %d, %C[%c0] : memref<4xf32>
  }
  return
}
// REMARK-NOT: remark
