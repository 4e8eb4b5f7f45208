// RUN: vyre-opt %s -p 'vyre-promote-fma{assume-fragments=true}' | filecheck %s

// CHECK-LABEL: @packed_pairs_in_f32
// CHECK-COUNT-4: arith.bitcast %a{{[0-3]}} : f32 to i32
// CHECK-NEXT: vyre.pack {{.*}} : i32, i32, i32, i32 -> !vyre.fragment<a, 16x16xf16>
// CHECK: vyre.pack %c0, %c1, %c2, %c3
// CHECK-NEXT: vyre.mma
// CHECK-NOT: math.fma
func.func @packed_pairs_in_f32(%a0: f32, %a1: f32, %a2: f32, %a3: f32,
    %b0: f32, %b1: f32, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  %d0 = math.fma %a0, %b0, %c0 : f32
  %d1 = math.fma %a1, %b1, %c1 : f32
  %d2 = math.fma %a2, %b0, %c2 : f32
  %d3 = math.fma %a3, %b1, %c3 : f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}

// CHECK-LABEL: @the_same_rules_hold
// CHECK-COUNT-4: math.fma
func.func @the_same_rules_hold(%a0: f32, %a1: f32, %a2: f32, %a3: f32,
    %b0: f32, %b1: f32, %c0: f32, %c1: f32, %c2: f32, %c3: f32) -> (f32, f32, f32, f32) {
  %d0 = math.fma %a0, %b0, %c0 : f32
  %d1 = math.fma %a1, %b0, %c1 : f32
  %d2 = math.fma %a2, %b1, %c2 : f32
  %d3 = math.fma %a3, %b1, %c3 : f32
  return %d0, %d1, %d2, %d3 : f32, f32, f32, f32
}
