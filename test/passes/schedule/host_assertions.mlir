// RUN: vyre-opt %s -p vyre-map-loops | filecheck %s
// RUN: vyre-opt %s -p vyre-map-loops,vyre-lower-to-ptx -t ptx | filecheck %s --check-prefix PTX

// CHECK: cf.assert %{{.*}}, "known"
// CHECK: gpu.launch
// CHECK-NOT: "known"
// CHECK: cf.assert %{{.*}}, "loaded"

// PTX: .entry positive_assertion
// PTX: .reqntid 256
// PTX: bra $holds
// PTX: st.volatile.u32 [%{{.*}}], 1;
// PTX-NEXT: membar.sys;
// PTX-NEXT: trap;
// PTX-NOT: trap;
func.func @positive(%x: memref<4096xi32>, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4096 = arith.constant 4096 : index
  %zero = arith.constant 0 : i32
  scf.for %i = %c0 to %c4096 step %c1 {
    %is_below = arith.cmpi slt, %i, %n : index
    cf.assert %is_below, "known"
    %value = memref.load %x[%i] : memref<4096xi32>
    %is_positive = arith.cmpi sgt, %value, %zero : i32
    cf.assert %is_positive, "loaded"
  }
  return
}
