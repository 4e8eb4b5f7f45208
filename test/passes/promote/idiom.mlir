// RUN: vyre-opt %s -p vyre-promote-fma | filecheck %s
// A second run changes nothing, and CSE and DCE leave groups whole.
// RUN: vyre-opt %s -p cse,dce,vyre-promote-fma,vyre-promote-fma | filecheck %s

// CHECK-LABEL: @four_in_a_row
// CHECK-NEXT: [[A:%.*]] = vyre.pack %a0, %a1, %a2, %a3 : {{.*}} -> !vyre.fragment<a, 16x16xf16>
// CHECK-NEXT: [[B:%.*]] = vyre.pack %b0, %b1 : {{.*}} -> !vyre.fragment<b, 16x8xf16>
// CHECK-NEXT: [[C:%.*]] = vyre.pack %c0, %c1, %c2, %c3 : {{.*}} -> !vyre.fragment<acc, 16x8xf32>
// CHECK-NEXT: [[D:%.*]] = vyre.mma [[A]], [[B]], [[C]]
// CHECK-NEXT: %d0, %d1, %d2, %d3 = vyre.unpack [[D]]
// CHECK-NEXT: return %d0, %d1, %d2, %d3
func.func @four_in_a_row(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

// CHECK-LABEL: @shared_zero_and_a_second_group
// CHECK: vyre.pack %zero, %zero, %zero, %zero
// CHECK-NEXT: vyre.mma
// CHECK-NEXT: %e0, %e1, %e2, %e3 = vyre.unpack
// CHECK: vyre.pack %b1, %b0
// CHECK-NEXT: vyre.pack %e0, %e1, %e2, %e3
// CHECK-NEXT: vyre.mma
// CHECK-NOT: vyre.fma
func.func @shared_zero_and_a_second_group(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  %zero = arith.constant 0.0 : f32
  %e0 = vyre.fma %a0, %b0, %zero : vector<2xf16>, f32
  %e1 = vyre.fma %a1, %b1, %zero : vector<2xf16>, f32
  %e2 = vyre.fma %a2, %b0, %zero : vector<2xf16>, f32
  %e3 = vyre.fma %a3, %b1, %zero : vector<2xf16>, f32
  %d0 = vyre.fma %a0, %b1, %e0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b0, %e1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b1, %e2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b0, %e3 : vector<2xf16>, f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

// CHECK-LABEL: @carried_by_a_loop
// CHECK: scf.for
// CHECK: vyre.pack %s0, %s1, %s2, %s3
// CHECK-NEXT: vyre.mma
// CHECK-NEXT: %t0, %t1, %t2, %t3 = vyre.unpack
// CHECK-NEXT: scf.yield %t0, %t1, %t2, %t3
func.func @carried_by_a_loop(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32, %n: index) -> (f32, f32, f32, f32) {
  %from = arith.constant 0 : index
  %step = arith.constant 1 : index
  %d:4 = scf.for %k = %from to %n step %step iter_args(%s0 = %c0, %s1 = %c1, %s2 = %c2, %s3 = %c3) -> (f32, f32, f32, f32) {
    %t0 = vyre.fma %a0, %b0, %s0 : vector<2xf16>, f32
    %t1 = vyre.fma %a1, %b1, %s1 : vector<2xf16>, f32
    %t2 = vyre.fma %a2, %b0, %s2 : vector<2xf16>, f32
    %t3 = vyre.fma %a3, %b1, %s3 : vector<2xf16>, f32
    scf.yield %t0, %t1, %t2, %t3 : f32, f32, f32, f32
  }
  return %d#0, %d#1, %d#2, %d#3 : f32, f32, f32, f32
}

// CHECK-LABEL: @one_result_used_in_a_region
// CHECK: vyre.mma
// CHECK-NEXT: %d0, %d1, %d2, %d3 = vyre.unpack
// CHECK-NEXT: scf.if
// CHECK-NEXT: scf.yield %d2
func.func @one_result_used_in_a_region(%a0: vector<2xf16>, %a1: vector<2xf16>, %a2: vector<2xf16>, %a3: vector<2xf16>,
    %b0: vector<2xf16>, %b1: vector<2xf16>, %c0: f32, %c1: f32, %c2: f32, %c3: f32, %which: i1) -> (f32, f32, f32, f32) {
  %d0 = vyre.fma %a0, %b0, %c0 : vector<2xf16>, f32
  %d1 = vyre.fma %a1, %b1, %c1 : vector<2xf16>, f32
  %d2 = vyre.fma %a2, %b0, %c2 : vector<2xf16>, f32
  %d3 = vyre.fma %a3, %b1, %c3 : vector<2xf16>, f32
  %r = scf.if %which -> f32 {
    scf.yield %d2 : f32
  } else {
    scf.yield %c0 : f32
  }
  return %r, %r, %r, %r : f32, f32, f32, f32
}

// CHECK-LABEL: @scalar_arithmetic_stays
// CHECK-COUNT-4: math.fma
func.func @scalar_arithmetic_stays(%a0: f32, %a1: f32, %a2: f32, %a3: f32,
    %b0: f32, %b1: f32, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  %d0 = math.fma %a0, %b0, %c0 : f32
  %d1 = math.fma %a1, %b1, %c1 : f32
  %d2 = math.fma %a2, %b0, %c2 : f32
  %d3 = math.fma %a3, %b1, %c3 : f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}
