// RUN: vyre-opt %s -p vyre-promote-fma --remarks 2>%t | filecheck %s --check-prefix=IR
// RUN: filecheck %s --input-file %t

// IR-NOT: vyre.mma
// IR: @repeated_a
// IR-NOT: vyre.mma

func.func @repeated_a(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: an a register is repeated
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a0, %b0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @repeated_c(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: a c register is repeated
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c0 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @one_b(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: there must be two different b registers, not 1
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b0, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b0, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @three_bs(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: there must be two different b registers, not 3
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %a0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @out_of_cycle(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: the b registers are out of their cycle
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b0, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b1, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @chained(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: one FMA feeds another of the four
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %d0 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @interrupted(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: there are only 3 in a row
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
  %x = arith.negf %c0 : f32
  // CHECK: :[[# @LINE + 1]]:3: remark: not collapsed into vyre.mma: there is only 1 in a row
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}
