// RUN: vyre-opt %s -p vyre-normalize,vyre-map-loops --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file %t
// RUN: vyre-opt %s -p 'vyre-normalize,vyre-map-loops{arch=wgpu}' | filecheck %s --check-prefix=WGPU

// The column loop is outermost, and still goes to neighbouring threads; k stays a loop in each.
// CHECK-LABEL: @coalesced
// CHECK: gpu.launch
// CHECK-DAG: [[J:%.*]] = arith.remui
// CHECK: scf.for
// CHECK-NOT: scf.for
// CHECK: memref.store {{.*}}, %Y[{{.*}}, [[J]]]
func.func @coalesced(%X: memref<8x48x40xf32>, %Y: memref<48x40xf32>) {
  affine.for %j = 0 to 40 {
    affine.for %k = 0 to 8 {
      affine.for %i = 0 to 48 {
        %x = affine.load %X[%k, %i, %j] : memref<8x48x40xf32>
        %y = affine.load %Y[%i, %j] : memref<48x40xf32>
        %most = arith.maximumf %x, %y : f32
        affine.store %most, %Y[%i, %j] : memref<48x40xf32>
      }
    }
  }
  return
}

// CHECK-LABEL: @prefix_sum
// CHECK: gpu.launch blocks({{.*}}) in ({{%[^ ]*}} = [[ONE:%[^,]*]], {{.*}} threads({{.*}}) in ({{%[^ ]*}} = [[ONE]],
// CHECK-NEXT: scf.for
func.func @prefix_sum(%X: memref<64xf32>) {
  // REMARK: :[[# @LINE + 1]]:3: remark: runs on one thread
  affine.for %i = 1 to 64 {
    %before = affine.load %X[%i - 1] : memref<64xf32>
    %x = affine.load %X[%i] : memref<64xf32>
    %sum = arith.addf %before, %x : f32
    affine.store %sum, %X[%i] : memref<64xf32>
  }
  return
}

// CHECK-LABEL: @time_steps
// CHECK: scf.for
// CHECK: gpu.launch
// CHECK-NOT: scf.for
// CHECK: gpu.launch
// CHECK-NOT: scf.for
func.func @time_steps(%X: memref<65xf32>, %Y: memref<65xf32>) {
  // REMARK-NEXT: :[[# @LINE + 1]]:3: remark: stays on the host, and launches the nests in it
  affine.for %t = 0 to 3 {
    affine.for %i = 0 to 64 {
      %x = affine.load %X[%i + 1] : memref<65xf32>
      affine.store %x, %Y[%i] : memref<65xf32>
    }
    affine.for %i = 0 to 64 {
      %y = affine.load %Y[%i + 1] : memref<65xf32>
      affine.store %y, %X[%i] : memref<65xf32>
    }
  }
  return
}

// A total goes from one kernel to the next through memory, and the host reads nothing back.
// CHECK-LABEL: @normalised
// CHECK-NEXT: [[CELL:%.*]] = memref.alloc() : memref<f32>
// CHECK: memref.store {{.*}}, [[CELL]][]
// CHECK-NOT: memref.load
// CHECK: gpu.launch
// CHECK-NEXT: memref.load [[CELL]][]
func.func @normalised(%X: memref<64xf32>) {
  %zero = arith.constant 0.0 : f32
  // REMARK-NEXT: :[[# @LINE + 1]]:3: remark: runs on one thread
  %total = affine.for %i = 0 to 64 iter_args(%sum = %zero) -> f32 {
    %x = affine.load %X[%i] : memref<64xf32>
    %next = arith.addf %sum, %x : f32
    affine.yield %next : f32
  }
  affine.for %i = 0 to 64 {
    %x = affine.load %X[%i] : memref<64xf32>
    %share = arith.divf %x, %total : f32
    affine.store %share, %X[%i] : memref<64xf32>
  }
  return
}

// Only the declaration says that the places differ. 2^26 cells need more blocks than WebGPU has, so threads stride.
// CHECK-LABEL: @declared_parallel
// CHECK-NOT: scf.for
// WGPU-LABEL: @declared_parallel
// WGPU: arith.constant 65535 : index
// WGPU: gpu.launch
// WGPU: scf.for
func.func @declared_parallel(%places: memref<?xindex>, %Y: memref<?xf32>, %x: f32) {
  affine.parallel (%i) = (0) to (67108864) {
    %place = affine.load %places[%i] : memref<?xindex>
    memref.store %x, %Y[%place] : memref<?xf32>
  }
  return
}
// REMARK-NOT: remark
