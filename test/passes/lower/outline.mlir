// RUN: vyre-opt %s --split-input-file -p vyre-outline-kernels,vyre-outline-kernels | filecheck %s

// Sizes, views and index arithmetic are recomputed, so the kernel takes whole buffers, in the function's order.
// CHECK-LABEL: func.func @recomputes
// CHECK-NOT: arith.muli
// CHECK: %scale = arith.mulf
// CHECK: gpu.launch_func @kernels::@recomputes_kernel
// CHECK-SAME: args(%in : memref<?xf32>, %out : memref<64xf32>, %scale : f32)
// CHECK-SAME: vyre.written = array<i64: 0, 1, 0>, vyre.alignment = array<i64: 8, 1, 1>
// CHECK: gpu.func @recomputes_kernel
// CHECK-SAME: known_block_size = array<i32: 32, 1, 1>
// CHECK-NOT: known_grid_size
// CHECK-DAG: memref.dim
// CHECK-DAG: arith.muli
// CHECK-DAG: memref.reinterpret_cast
// CHECK-DAG: gpu.thread_id x
// CHECK: gpu.return
func.func @recomputes(%in: memref<?xf32>, %out: memref<64xf32>, %x: f32) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c32 = arith.constant 32 : index
  %n = memref.dim %in, %c0 : memref<?xf32>
  %start = arith.muli %n, %c32 : index
  %scale = arith.mulf %x, %x : f32
  %half = memref.reinterpret_cast %out to offset: [32], sizes: [32], strides: [1]
      : memref<64xf32> to memref<32xf32, strided<[1], offset: 32>>
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    memref.store %scale, %half[%tx] : memref<32xf32, strided<[1], offset: 32>>
    %pair = vector.load %in[%start] : memref<?xf32>, vector<2xf32>
    gpu.terminator
  }
  return
}

// -----

// The range of a host loop's index goes with it.
// CHECK-LABEL: func.func @repeats
// CHECK: gpu.launch_func @kernels::@repeats_kernel
// CHECK: gpu.launch_func @kernels::@repeats_kernel1
// CHECK: gpu.func @repeats_kernel({{.*}}vyre.bounds = array<i64: 1, 1, 7>
// CHECK: gpu.func @repeats_kernel1({{.*}}vyre.cluster = array<i64: 2, 1, 1>
func.func @repeats(%out: memref<8xindex>) {
  %c1 = arith.constant 1 : index
  %c8 = arith.constant 8 : index
  scf.for %i = %c1 to %c8 step %c1 {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      memref.store %i, %out[%i] : memref<8xindex>
      gpu.terminator
    }
  }
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c8, %gy = %c1, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
    gpu.terminator
  } {vyre.cluster = array<i64: 2, 1, 1>}
  return
}

// -----

// Only a kernel whose launch is known gets a host function.
// CHECK-LABEL: gpu.module @alone
// CHECK-NOT: func.func @any_grid
// CHECK: func.func @one_block(%out: memref<32xindex>)
// CHECK: gpu.launch_func @alone::@one_block
// CHECK-NOT: func.func
gpu.module @alone {
  gpu.func @any_grid(%out: memref<32xindex>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %block = gpu.block_id x
    memref.store %block, %out[%block] : memref<32xindex>
    gpu.return
  }
  gpu.func @one_block(%out: memref<32xindex>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %thread = gpu.thread_id x
    memref.store %thread, %out[%thread] : memref<32xindex>
    gpu.return
  }
}
