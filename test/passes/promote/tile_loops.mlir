// RUN: vyre-opt %s -p vyre-report-tile-loops | filecheck %s

func.func @no_loop(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

func.func @in_a_loop(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32, %n: index) -> (f32, f32, f32, f32) {
  %from = arith.constant 0 : index
  %step = arith.constant 1 : index
  // CHECK: tile loop at {{.*}}:[[# @LINE + 1]]:3: scf.for: region path [1.0], loop index 2, first FMA 0
  %d:4 = scf.for %k = %from to %n step %step iter_args(%s0 = %c0, %s1 = %c1, %s2 = %c2, %s3 = %c3) -> (f32, f32, f32, f32) {
    %t0 = vyre.fma %a0, %b0, %s0 : vector<2xf16>, f32
    %t1 = vyre.fma %a1, %b1, %s1 : vector<2xf16>, f32
    %t2 = vyre.fma %a2, %b0, %s2 : vector<2xf16>, f32
    %t3 = vyre.fma %a3, %b1, %s3 : vector<2xf16>, f32
    scf.yield %t0, %t1, %t2, %t3 : f32, f32, f32, f32
  }
  return %d#0, %d#1, %d#2, %d#3 : f32, f32, f32, f32
}

func.func @only_the_inner_loop(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32, %which: i1) {
  affine.for %i = 0 to 4 {
    scf.if %which {
    } else {
      // CHECK-NEXT: :[[# @LINE + 1]]:7: affine.for: region path [2.0, 0.0, 0.1], loop index 0, first FMA 1
      affine.for %k = 0 to 4 {
        %x = arith.negf %c0 : f32
        %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
        %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
        %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
        %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
      }
    }
  }
  affine.for %i = 0 to 4 {
    %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
    %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
    %d2 = vyre.fma %a0, %b0, %c2 : vector<2xf16>, f32
    %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  }
  return
}

// CHECK-NOT: tile loop
// CHECK-NOT: vyre.mma
