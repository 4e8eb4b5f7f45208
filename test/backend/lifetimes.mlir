// RUN: vyre-opt %s -p 'vyre-pipeline{arch=sm_90a promote=false}' -t vyre-launch \
// RUN:   | grep -E '^    "[a-z_]+": \{|"op": "(allocate|free|launch|for|if)"|"yields"' | filecheck %s

!row = memref<2048xf32>

// Whatever the source does, at most two of the three are held at once, and the unused one never.
// CHECK-LABEL: "chain"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "free"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "free"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "free"
func.func @chain(%x: !row) {
  %a = memref.alloc() : !row
  %b = memref.alloc() : !row
  %c = memref.alloca() : !row
  %unused = memref.alloc() : !row
  linalg.exp ins(%x : !row) outs(%a : !row)
  linalg.exp ins(%a : !row) outs(%b : !row)
  linalg.exp ins(%b : !row) outs(%c : !row)
  linalg.exp ins(%c : !row) outs(%x : !row)
  memref.dealloc %a : !row
  return
}

// Each branch frees %a as soon as it can, and only the branch that needs %b allocates it.
// CHECK-NEXT: "branches"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "if"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "free"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "free"
// CHECK-NEXT: "yields"
// CHECK-NEXT: "free"
// CHECK-NEXT: "yields"
func.func @branches(%x: !row, %condition: i1) {
  %a = memref.alloc() : !row
  %b = memref.alloc() : !row
  linalg.exp ins(%x : !row) outs(%a : !row)
  scf.if %condition {
    linalg.exp ins(%a : !row) outs(%b : !row)
    linalg.exp ins(%b : !row) outs(%x : !row)
  }
  return
}

// %carried outlives the loop, and %inner each iteration's use of it.
// CHECK-NEXT: "loop"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "for"
// CHECK-NEXT: "allocate"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "free"
// CHECK-NEXT: "launch"
// CHECK-NEXT: "yields"
// CHECK-NEXT: "free"
func.func @loop(%x: !row, %n: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %carried = memref.alloc() : !row
  linalg.exp ins(%x : !row) outs(%carried : !row)
  scf.for %i = %c0 to %n step %c1 {
    %inner = memref.alloc() : !row
    linalg.exp ins(%carried : !row) outs(%inner : !row)
    linalg.add ins(%inner, %x : !row, !row) outs(%carried : !row)
    linalg.exp ins(%x : !row) outs(%x : !row)
  }
  return
}
