// RUN: vyre-opt %s -p vyre-normalize --split-input-file --verify-diagnostics | filecheck %s

// CHECK-LABEL:   gpu.func @sums
// CHECK:         memref.alloc() : memref<1056xf32, 3
// CHECK-COUNT-2: gpu.barrier
// CHECK-COUNT-2: gpu.shuffle xor
gpu.module @kernels {
  gpu.func @sums(%x: f32, %out: memref<f32>) kernel {
    %block = gpu.all_reduce add %x {} : (f32) -> f32
    %quad = gpu.subgroup_reduce maximumf %block cluster(size = 4) : (f32) -> f32
    memref.store %quad, %out[] : memref<f32>
    gpu.return
  }
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{gpu.all_reduce has no meaning outside a kernel}}
  %y = gpu.all_reduce add %x {} : (f32) -> f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{it needs either a kind, such as add, or a body}}
  %y = gpu.all_reduce %x {} : (f32) -> f32
  return
}

// -----

func.func @f(%x: vector<2xf32>) {
  // expected-error @+1 {{it takes one integer or float}}
  %y = gpu.subgroup_reduce add %x : (vector<2xf32>) -> vector<2xf32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{size and stride must be powers of two}}
  %y = gpu.subgroup_reduce add %x cluster(size = 3) : (f32) -> f32
  return
}

// -----

gpu.module @kernels {
  gpu.func @f(%x: f32) kernel {
    // expected-error @+1 {{a cluster of 16 with stride 4 exceeds a warp's 32 lanes}}
    %y = gpu.subgroup_reduce add %x cluster(size = 16, stride = 4) : (f32) -> f32
    gpu.return
  }
}
