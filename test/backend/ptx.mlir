// RUN: vyre-opt %s -p 'vyre-lower-to-ptx{arch=sm_75 line-info=true}' -t ptx | filecheck %s
// RUN: vyre-opt %s -t ptx --verify-diagnostics | filecheck %s --check-prefix EARLY

// EARLY: -t ptx prints one ptx.module, and there are 0; run -p 'vyre-pipeline{arch=sm_80}'

// CHECK:      // fill_kernel
// CHECK-NEXT: //   grid (((%out.size0 + 63) // 64), 1, 1), block (64, 1, 1), 0 bytes of dynamic shared memory
// CHECK-NEXT: //   parameter 0, 1: %out : memref<?xf32> (pointer, size 0)
// CHECK-NEXT: //   parameter 2: %x : f32
// CHECK:      .version 6.3
// CHECK-NEXT: .target sm_75
// CHECK-NEXT: .address_size 64
// CHECK-NEXT: .file 1 "{{.*}}ptx.mlir"
// CHECK:      .visible .entry fill_kernel(
// CHECK-NEXT:     .param .u64 $fill_kernel_0,
// CHECK-NEXT:     .param .u64 $fill_kernel_1,
// CHECK-NEXT:     .param .u32 $fill_kernel_2)
// CHECK-NEXT: .reqntid 64, 1, 1
// CHECK-NEXT: {
func.func @fill(%out: memref<?xf32>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c64 = arith.constant 64 : index
  %n = memref.dim %out, %c0 : memref<?xf32>
  %blocks = arith.ceildivui %n, %c64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %i = gpu.global_id x
    %is_inside = arith.cmpi ult, %i, %n : index
    scf.if %is_inside {
      // CHECK: .loc 1 [[# @LINE + 2]] 7
      // CHECK: @%p0 st.global.b32
      memref.store %x, %out[%i] : memref<?xf32>
    }
    gpu.terminator
  }
  return
}
