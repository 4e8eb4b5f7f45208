// RUN: vyre-opt %s --split-input-file --verify-diagnostics -p vyre-outline-kernels -t vyre-wgsl | filecheck %s

// CHECK-NOT:  enable f16;
// CHECK:      fn is_nan(
// CHECK:      fn or_nan(
// CHECK-NOT:  fn erf_of(
// CHECK:      struct k0_Arguments { {{.*}}, p0: i32, p1: f32 }
// CHECK-NEXT: @group(0) @binding(0) var<uniform> k0: k0_Arguments;
// CHECK-NEXT: @group(0) @binding(1) var<storage, read> k0_buffer0: array<u32>;
// CHECK-NEXT: @group(0) @binding(2) var<storage, read_write> k0_buffer1: array<f32>;
// CHECK-NEXT: var<workgroup> k0_memory{{[0-9]+}}: array<f32, 92>;
// CHECK-NEXT: @compute @workgroup_size(8, 1, 1)
// CHECK-NEXT: fn run_clampU2e_all(
// CHECK:      or_nan(
// CHECK:      workgroupBarrier();
// CHECK-NOT:  storageBarrier
gpu.module @kernels {
  gpu.func @clamp.all(%in: memref<?xf16>, %out: memref<8xf32>, %low: f32) kernel
      attributes {known_block_size = array<i32: 8, 1, 1>} {
    %t = gpu.thread_id x
    %stage = vyre.stage : memref<8x8xf32, #vyre.arrangement<padded>, 3>
    %x = memref.load %in[%t] : memref<?xf16>
    %wide = arith.extf %x : f16 to f32
    %clamped = arith.maximumf %wide, %low : f32
    gpu.barrier
    memref.store %clamped, %out[%t] : memref<8xf32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @main(%x: f32) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{WGSL has no f64; use f32, f16, i32 or i64}}
    %wide = arith.extf %x : f32 to f64
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{WGSL has no buffers of i8}}
  gpu.func @main(%x: memref<4xi8>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @main(%x: f32) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{WebGPU has no warp-level op such as vyre.fill}}
    %c = vyre.fill %x : f32 -> !vyre.fragment<acc, 16x8xf32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @main(%x: f32, %sum: memref<f32>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{this memref.atomic_rmw cannot run on WebGPU}}
    %old = memref.atomic_rmw addf %x, %sum[] : (f32, memref<f32>) -> f32
    gpu.return
  }
}

// -----

// An index is an i32 where its range allows.
// CHECK-LABEL: fn run_main(
// CHECK:       let [[T:v[0-9]+]] = i32(thread.x);
// CHECK-NEXT:  let [[SMALL:v[0-9]+]] = i32(1000003);
// CHECK-NEXT:  let [[LARGE:v[0-9]+]] = i32(1103515245);
// CHECK-NEXT:  = [[T]] * [[SMALL]];
// CHECK-NEXT:  let [[WIDE:v[0-9]+]] = long_multiply(long_from_signed([[T]]), long_from_signed([[LARGE]]));
// CHECK-NEXT:  = i32((long_subtract([[WIDE]],
gpu.module @kernels {
  gpu.func @main() kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %t = gpu.thread_id x
    %small = arith.constant 1000003 : index
    %large = arith.constant 1103515245 : index
    %narrow = arith.muli %t, %small : index
    %wide = arith.muli %t, %large : index
    %rest = arith.remui %wide, %small : index
    gpu.return
  }
}

// -----

gpu.module @kernels {
  gpu.func @main(%n: index) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    // expected-error @+1 {{WGSL sizes a kernel's own buffers when compiling}}
    %mine = memref.alloca(%n) : memref<?xf32>
    gpu.return
  }
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{WGSL fixes a block's size when compiling}}
  gpu.func @main() kernel {
    gpu.return
  }
}
