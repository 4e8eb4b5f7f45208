// RUN: vyre-opt %s -p vyre-normalize | filecheck %s
// RUN: vyre-opt %s -p 'vyre-normalize{assertions=false}' | filecheck %s --check-prefix DROPPED

// CHECK-LABEL: @folded
// CHECK-NOT: "always"
// CHECK: scf.for
// CHECK-NOT: "always"
// CHECK: cf.assert %{{.*}}, "perhaps"
// DROPPED-LABEL: @folded
// DROPPED-NOT: scf.for
// DROPPED-NOT: "perhaps"
func.func @folded(%n: index) {
  %c8 = arith.constant 8 : index
  affine.for %i = 0 to 8 {
    %always = arith.cmpi ult, %i, %c8 : index
    cf.assert %always, "always"
    %perhaps = arith.cmpi slt, %i, %n : index
    cf.assert %perhaps, "perhaps"
  }
  return
}

// A size check leaves its loop, and comes once.
// CHECK-LABEL: @copies
// CHECK: cf.assert %{{.*}}, "copy: the sizes disagree: dimension 0 of %a is {0}
// CHECK-NOT: cf.assert
// CHECK: scf.for
// CHECK-NOT: cf.assert
// DROPPED-LABEL: @copies
// DROPPED: "copy: the sizes disagree
func.func @copies(%a: memref<?xf32>, %b: memref<?xf32>) {
  affine.for %i = 0 to 8 {
    memref.copy %a, %b : memref<?xf32> to memref<?xf32>
    memref.copy %b, %a : memref<?xf32> to memref<?xf32>
  }
  return
}
