// RUN: vyre-opt %s --split-input-file --verify-diagnostics | filecheck %s

// CHECK: ptx.module "sm_80" version "7.0" shared_alignment 16 files ["a.mlir"] {
// CHECK-NEXT: ptx.entry "spin" [".u64 p"] directives [".reqntid 32"] declares [".reg .pred %p<1>"] notes ["a note"] {
// CHECK-NEXT: ptx.label "$top"
// CHECK-NEXT: ptx.loc 1, 2, 3
// CHECK-NEXT: ptx.inst "bra" "$top" if "!%p0"
// CHECK-NEXT: ptx.inst "ret"
ptx.module "sm_80" version "7.0" shared_alignment 16 files ["a.mlir"] {
  ptx.entry "spin" [".u64 p"] directives [".reqntid 32"] declares [".reg .pred %p<1>"] notes ["a note"] {
    ptx.label "$top"
    ptx.loc 1, 2, 3
    ptx.inst "bra" "$top" if "!%p0"
    ptx.inst "ret"
  }
}

// -----

// expected-error @+1 {{'wgpu' is no PTX target}}
ptx.module "wgpu" version "7.0" {
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    ptx.inst "ret"
  }
}

// -----

// expected-error @+1 {{'new' is not a version}}
ptx.module "sm_80" version "new" {
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    ptx.inst "ret"
  }
}

// -----

// expected-error @+1 {{it holds only kernels}}
ptx.module "sm_80" version "7.0" {
  ptx.inst "ret"
}

// -----

ptx.module "sm_80" version "7.0" {
  // expected-error @+1 {{'two words' is not a PTX name}}
  ptx.entry "two words" [] directives [] declares [] notes [] {
    ptx.inst "ret"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  // expected-error @+1 {{is not one phrase of PTX}}
  ptx.entry "main" [] directives [] declares [".reg .b32 %r; exit"] notes [] {
    ptx.inst "ret"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  // expected-error @+1 {{it holds only ptx.inst, ptx.label and ptx.loc}}
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    gpu.barrier
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  // expected-error @+1 {{%r1 is not declared}}
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    ptx.inst "mov.b32" "%r0, %r1"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  // expected-error @+1 {{two labels share a name}}
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    ptx.label "$top"
    ptx.label "$top"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  // expected-error @+1 {{there is no label '$top' to branch to}}
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    ptx.inst "bra" "$top"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    // expected-error @+1 {{'1st' is not a PTX name}}
    ptx.label "1st"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    // expected-error @+1 {{is not an opcode}}
    ptx.inst "mov.b32 %r0, 1"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    // expected-error @+1 {{is not a list of operands}}
    ptx.inst "mov.b32" "%r0, 1 // one"
  }
}

// -----

ptx.module "sm_80" version "7.0" {
  ptx.entry "main" [] directives [] declares [".reg .b32 %r<1>"] notes [] {
    // expected-error @+1 {{'true' is not a guard}}
    ptx.inst "ret" if "true"
  }
}
