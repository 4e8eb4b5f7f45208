// RUN: vyre-opt %s | vyre-opt --print-op-generic | vyre-opt | filecheck %s

// Every op for tensor memory prints as it is written, and survives the generic form.

func.func @main(%word: memref<1xi32, 3>, %done: memref<2xi64, 3>, %scales: memref<4x128xf8E8M0FNU, 3>, %i: index,
                %a: !vyre.descriptor<a, 128x16xf16>, %b: !vyre.descriptor<b, 16x32xf16, mn_major>,
                %a8: !vyre.descriptor<a, 128x32xf8E4M3FN>, %b8: !vyre.descriptor<b, 32x16xf8E5M2>) {
  // CHECK: %is_elected = vyre.elect
  %is_elected = vyre.elect
  // CHECK: vyre.tmem_alloc !vyre.tensor_memory<64, pair> to %word last : memref<1xi32, 3 : i64>
  vyre.tmem_alloc !vyre.tensor_memory<64, pair> to %word last : memref<1xi32, 3>
  // CHECK: %tmem = vyre.tmem_address %word : memref<1xi32, 3 : i64> -> !vyre.tensor_memory<64, pair>
  %tmem = vyre.tmem_address %word : memref<1xi32, 3> -> !vyre.tensor_memory<64, pair>
  // CHECK: %x, %y = vyre.tmem_load "16x128b" %tmem[%i, %i] : !vyre.tensor_memory<64, pair> -> f32, vector<2xf16>
  %x, %y = vyre.tmem_load "16x128b" %tmem[%i, %i] : !vyre.tensor_memory<64, pair> -> f32, vector<2xf16>
  // CHECK: vyre.tmem_store "32x32b" %x, %y to %tmem[%i, %i] : !vyre.tensor_memory<64, pair>, f32, vector<2xf16>
  vyre.tmem_store "32x32b" %x, %y to %tmem[%i, %i] : !vyre.tensor_memory<64, pair>, f32, vector<2xf16>
  // CHECK: vyre.tmem_wait "stores"
  vyre.tmem_wait "stores"
  // CHECK: vyre.tmem_fence "before"
  vyre.tmem_fence "before"
  // CHECK: vyre.tmem_copy %a to %tmem[%i] : !vyre.descriptor<a, 128x16xf16>, !vyre.tensor_memory<64, pair>
  vyre.tmem_copy %a to %tmem[%i] : !vyre.descriptor<a, 128x16xf16>, !vyre.tensor_memory<64, pair>
  // CHECK: vyre.tmem_copy_scales %scales[%i, %i] to %tmem[%i] : memref<4x128xf8E8M0FNU, 3 : i64>, !vyre.tensor_memory<64, pair>
  vyre.tmem_copy_scales %scales[%i, %i] to %tmem[%i] : memref<4x128xf8E8M0FNU, 3>, !vyre.tensor_memory<64, pair>
  // CHECK: %held = vyre.tmem_operand %tmem[%i] : !vyre.tensor_memory<64, pair> -> !vyre.descriptor<a, 128x16xf16, tensor_memory>
  %held = vyre.tmem_operand %tmem[%i] : !vyre.tensor_memory<64, pair> -> !vyre.descriptor<a, 128x16xf16, tensor_memory>
  // CHECK: vyre.tmem_mma %held, %b into %tmem[%i] accumulate %is_elected {sum_type = f32} : !vyre.descriptor<a, 128x16xf16, tensor_memory>, !vyre.descriptor<b, 16x32xf16, mn_major>, !vyre.tensor_memory<64, pair>
  vyre.tmem_mma %held, %b into %tmem[%i] accumulate %is_elected {sum_type = f32} : !vyre.descriptor<a, 128x16xf16, tensor_memory>, !vyre.descriptor<b, 16x32xf16, mn_major>, !vyre.tensor_memory<64, pair>
  // CHECK: vyre.tmem_mma %a8, %b8 into %tmem[%i] scales(%i, %i) {sum_type = f32, scale_type = f8E8M0FNU, scale_byte = 3 : i64} : !vyre.descriptor<a, 128x32xf8E4M3FN>, !vyre.descriptor<b, 32x16xf8E5M2>, !vyre.tensor_memory<64, pair>
  vyre.tmem_mma %a8, %b8 into %tmem[%i] scales(%i, %i) {sum_type = f32, scale_type = f8E8M0FNU, scale_byte = 3 : i64} : !vyre.descriptor<a, 128x32xf8E4M3FN>, !vyre.descriptor<b, 32x16xf8E5M2>, !vyre.tensor_memory<64, pair>
  // CHECK: vyre.tmem_commit %tmem to %done[%i] : !vyre.tensor_memory<64, pair>, memref<2xi64, 3 : i64>
  vyre.tmem_commit %tmem to %done[%i] : !vyre.tensor_memory<64, pair>, memref<2xi64, 3>
  // CHECK: vyre.tmem_dealloc %tmem : !vyre.tensor_memory<64, pair>
  vyre.tmem_dealloc %tmem : !vyre.tensor_memory<64, pair>
  return
}
