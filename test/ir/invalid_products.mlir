// RUN: vyre-opt %s --split-input-file --verify-diagnostics --parsing-diagnostics | filecheck %s

// CHECK: error: {{.*}}a and b are f32; pack two f16 into each
func.func @main(%x: f32) {
  %d = vyre.fma %x, %x, %x : f32, f32
  return
}

// -----

// CHECK: error: {{.*}}c is f16; keep the sum in f32
func.func @main(%p: vector<2xf16>, %x: f16) {
  %d = vyre.fma %p, %p, %x : vector<2xf16>, f16
  return
}

// -----

// CHECK: error: {{.*}}stands where role a belongs; pass a, b, acc in that order
func.func @main(%a: !vyre.fragment<a, 16x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 16x8xf32>) {
  %d = vyre.mma %b, %a, %c : !vyre.fragment<b, 16x8xf16>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}wmma fragments do not mix with others
func.func @main(%a: !vyre.fragment<a, 16x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 16x16xf32, wmma>) {
  %d = vyre.mma %a, %b, %c : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x16xf32, wmma>
  return
}

// -----

// CHECK: error: {{.*}}takes no descriptor; use vyre.warpgroup_mma
func.func @main(%a: !vyre.descriptor<a, 64x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 16x8xf32>) {
  %d = vyre.mma %a, %b, %c : !vyre.descriptor<a, 64x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}16x8 times 16x8 does not give 16x8
func.func @main(%a: !vyre.fragment<a, 16x8xf16>, %b: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 16x8xf32>) {
  %d = vyre.mma %a, %b, %c : !vyre.fragment<a, 16x8xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}no mma.sync m16n8k16 multiplies f16 by bf16 into f32
func.func @main(%a: !vyre.fragment<a, 16x16xf16>, %b: !vyre.fragment<b, 16x8xbf16>, %c: !vyre.fragment<acc, 16x8xf32>) {
  %d = vyre.mma %a, %b, %c : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xbf16>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}these scales or options suit no form
func.func @main(%a: !vyre.fragment<a, 16x16xf16>, %b: !vyre.fragment<b, 16x8xf16>, %c: !vyre.fragment<acc, 16x8xf32>) {
  %d = vyre.mma %a, %b, %c satfinite : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}vyre.mma_scaled: these scales or options suit no form
func.func @main(%a: !vyre.fragment<a, 16x32xf8E4M3FN>, %b: !vyre.fragment<b, 32x8xf8E4M3FN>, %c: !vyre.fragment<acc, 16x8xf32>, %s: vector<2xf8E8M0FNU>) {
  %d = vyre.mma_scaled %a, %b, %c scales %s, %s : vector<2xf8E8M0FNU> : !vyre.fragment<a, 16x32xf8E4M3FN>, !vyre.fragment<b, 32x8xf8E4M3FN>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}there is no selector 2; use 0 to 1
func.func @main(%a: !vyre.fragment<a, 16x32xf8E4M3FN>, %b: !vyre.fragment<b, 32x8xf8E4M3FN>, %c: !vyre.fragment<acc, 16x8xf32>, %s: vector<1xf8E8M0FNU>) {
  %d = vyre.mma_scaled %a, %b, %c scales %s, %s : vector<1xf8E8M0FNU> {a_selector = 2} : !vyre.fragment<a, 16x32xf8E4M3FN>, !vyre.fragment<b, 32x8xf8E4M3FN>, !vyre.fragment<acc, 16x8xf32>
  return
}

// -----

// CHECK: error: {{.*}}give lhs 2 index arguments
func.func @main(%n: index, %x: f16) {
  vyre.contract batch() m(%n) n(%n) k(%n) lhs {
  ^bb0(%i: index):
    vyre.yield %x : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    vyre.yield %x : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    vyre.yield
  }
  return
}

// -----

// CHECK: error: {{.*}}end lhs with a vyre.yield of one element
func.func @main(%n: index, %x: f16) {
  vyre.contract batch() m(%n) n(%n) k(%n) lhs {
  ^bb0(%i: index, %k: index):
    vyre.yield
  } rhs {
  ^bb0(%j: index, %k: index):
    vyre.yield %x : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    vyre.yield
  }
  return
}

// -----

// CHECK: error: {{.*}}f16 cannot be widened to a sum of bf16
func.func @main(%n: index, %x: f16) {
  vyre.contract batch() m(%n) n(%n) k(%n) lhs {
  ^bb0(%i: index, %k: index):
    vyre.yield %x : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    vyre.yield %x : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: bf16):
    vyre.yield
  }
  return
}

// -----

// CHECK: error: {{.*}}move their stores to result
func.func @main(%n: index, %x: f16, %m: memref<f16>) {
  vyre.contract batch() m(%n) n(%n) k(%n) lhs {
  ^bb0(%i: index, %k: index):
    memref.store %x, %m[] : memref<f16>
    vyre.yield %x : f16
  } rhs {
  ^bb0(%j: index, %k: index):
    vyre.yield %x : f16
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    vyre.yield
  }
  return
}
