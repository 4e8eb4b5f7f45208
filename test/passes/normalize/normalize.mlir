// RUN: vyre-opt %s -p vyre-normalize --split-input-file | filecheck %s

// The shape of the normal form. That it computes the same is tested by running it, in test_programs.py.

// CHECK-LABEL: @affine_bounds
// CHECK:      scf.for %i =
// CHECK:        %[[STOP:.*]] = arith.minsi
// CHECK:        scf.for %j = %i to %[[STOP]]
// CHECK:          %[[GROUP:.*]] = arith.divui %j
// CHECK-NEXT:     memref.store %x, %M[%[[GROUP]]]
func.func @affine_bounds(%M: memref<64xf32>, %x: f32) {
  affine.for %i = 0 to 40 step 16 {
    affine.for %j = affine_map<(i) -> (i)>(%i) to min affine_map<(i) -> (i + 16, 40)>(%i) {
      affine.store %x, %M[%j floordiv 4] : memref<64xf32>
    }
  }
  return
}

// -----

// A slice's element gets the root's subscripts; any other view becomes one cast of the root.

// CHECK-LABEL: @views
// CHECK-NOT:  memref.subview
// CHECK:      %[[ROW:.*]] = arith.addi %i
// CHECK:      memref.load %M[%[[ROW]], %{{.*}}] : memref<8x8xf32>
// CHECK:      %[[FLAT:.*]] = memref.reinterpret_cast %M to offset: [16], sizes: [32], strides: [1]
// CHECK-NEXT: memref.store %x, %[[FLAT]][%i]
// CHECK-NEXT: } {vyre.parallel}
func.func @views(%M: memref<8x8xf32>) {
  %rows = memref.subview %M[2, 0] [4, 8] [1, 1] : memref<8x8xf32> to memref<4x8xf32, strided<[8, 1], offset: 16>>
  scf.forall (%i) in (4) {
    %x = memref.load %rows[%i, %i] : memref<4x8xf32, strided<[8, 1], offset: 16>>
    %flat = memref.collapse_shape %rows [[0, 1]] : memref<4x8xf32, strided<[8, 1], offset: 16>> into memref<32xf32, strided<[1], offset: 16>>
    memref.store %x, %flat[%i] : memref<32xf32, strided<[1], offset: 16>>
  }
  return
}

// -----

// CHECK-LABEL: @affine_layout(%M: memref<4x8xf32, strided<[1, 4], offset: 2>>)
func.func @affine_layout(%M: memref<4x8xf32, affine_map<(i, j) -> (i + j * 4 + 2)>>) {
  return
}

// -----

// Tiles are updated where they lie. The one copy keeps the argument unwritten, and is what is returned.

// CHECK-LABEL: @tiles_in_place(%T: memref<8x8xf32>) -> memref<64xf32>
// CHECK:      %[[OUT:.*]] = memref.alloc() : memref<64xf32>
// CHECK-NOT:  memref.alloc
// CHECK:      memref.store
// CHECK:      scf.for %{{.*}} step %{{.*}} {
// CHECK:        math.exp
// CHECK-NEXT:   memref.store
// CHECK-NOT:  memref.store
// CHECK:      return %[[OUT]]
func.func @tiles_in_place(%T: tensor<8x8xf32>) -> tensor<64xf32> {
  %all = scf.forall (%i) = (0) to (8) step (2) shared_outs(%out = %T) -> tensor<8x8xf32> {
    %rows = tensor.extract_slice %out[%i, 0] [2, 8] [1, 1] : tensor<8x8xf32> to tensor<2x8xf32>
    %new = linalg.exp ins(%rows : tensor<2x8xf32>) outs(%rows : tensor<2x8xf32>) -> tensor<2x8xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %new into %out[%i, 0] [2, 8] [1, 1] : tensor<2x8xf32> into tensor<8x8xf32>
    }
  }
  %flat = tensor.collapse_shape %all [[0, 1]] : tensor<8x8xf32> into tensor<64xf32>
  return %flat : tensor<64xf32>
}

// -----

// A vector that a loop carries from a read to the write of the same place needs no temporary.

// CHECK-LABEL: @accumulator_in_place
// CHECK-NOT:  memref.alloc
// CHECK:      scf.for %k =
// CHECK:        scf.for %[[J:.*]] =
// CHECK-NEXT:     memref.load %A[%k, %[[J]]]
// CHECK-NEXT:     memref.load %C[%[[J]]]
// CHECK-NEXT:     %[[SUM:.*]] = arith.addf
// CHECK-NEXT:     memref.store %[[SUM]], %C[%[[J]]]
// CHECK-NOT:  memref.store
func.func @accumulator_in_place(%A: memref<64x8xf32>, %C: memref<8xf32>) {
  %c = affine.vector_load %C[0] : memref<8xf32>, vector<8xf32>
  %sum = affine.for %k = 0 to 64 iter_args(%acc = %c) -> vector<8xf32> {
    %a = affine.vector_load %A[%k, 0] : memref<64x8xf32>, vector<8xf32>
    %next = arith.addf %a, %acc : vector<8xf32>
    affine.yield %next : vector<8xf32>
  }
  affine.vector_store %sum, %C[0] : memref<8xf32>, vector<8xf32>
  return
}

// -----

// Threads that multiply on their own go back to their launch.

// CHECK-NOT:   gpu.module
// CHECK:       func.func @outlined
// CHECK-NEXT:    gpu.launch blocks(%{{.*}}) threads(%[[X:[^,]*]],
// CHECK-NEXT:      memref.load %M[%[[X]]]
gpu.module @kernels {
  gpu.func @square(%M: memref<32xf32>) kernel {
    %i = gpu.thread_id x
    %x = memref.load %M[%i] : memref<32xf32>
    %y = arith.mulf %x, %x : f32
    memref.store %y, %M[%i] : memref<32xf32>
    gpu.return
  }
}
func.func @outlined(%M: memref<32xf32>, %n: index) {
  gpu.launch_func @kernels::@square blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%M : memref<32xf32>)
  return
}

// -----

// Registers go from one nvgpu op to the next whole, and 1-D vectors stay.

// CHECK-LABEL: gpu.func @warp(%C: memref<32x2xf16>) kernel
// CHECK-NEXT: %tile = memref.alloc() : memref<16x16xf16, #gpu.address_space<workgroup>>
// CHECK:      %[[R0:.*]], %[[R1:.*]] = vyre.ldmatrix %tile
// CHECK:      vyre.pack %[[R0]], %[[R1]] : vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x8xf16>
// CHECK:      %[[D:.*]] = vyre.mma
// CHECK-NEXT: %[[TOP:.*]], %{{.*}} = vyre.unpack %[[D]]
// CHECK-NEXT: vector.store %[[TOP]]
gpu.module @kernels {
  gpu.func @warp(%C: memref<32x2xf16>) workgroup(%tile: memref<16x16xf16, #gpu.address_space<workgroup>>) kernel {
    %c0 = arith.constant 0 : index
    %lane = gpu.lane_id
    %b = arith.constant dense<1.0> : vector<1x2xf16>
    %a = nvgpu.ldmatrix %tile[%lane, %c0] {numTiles = 2 : i32, transpose = false} : memref<16x16xf16, #gpu.address_space<workgroup>> -> vector<2x2xf16>
    %d = nvgpu.mma.sync(%a, %b, %a) {mmaShape = [16, 8, 8]} : (vector<2x2xf16>, vector<1x2xf16>, vector<2x2xf16>) -> vector<2x2xf16>
    %top = vector.extract %d[0] : vector<2xf16> from vector<2x2xf16>
    vector.store %top, %C[%lane, %c0] : memref<32x2xf16>, vector<2xf16>
    gpu.return
  }
}

// -----

// What front ends leave around a program.

// CHECK:      builtin.module attributes {dlti.dl_spec = #dlti.dl_spec<i1 = dense<8> : vector<2xi64>>} {
// CHECK-NEXT:   func.func @leftovers() -> f32
// CHECK-NEXT:     arith.constant 0.000000e+00 : f32
module attributes {dlti.dl_spec = #dlti.dl_spec<i1 = dense<8> : vector<2xi64>>} {
  ml_program.global private mutable @seed(dense<0> : tensor<i64>) : tensor<i64>
  func.func private @never_called(f32)
  func.func @leftovers() -> f32 {
    %x = llvm.mlir.undef : f32
    return %x : f32
  }
}
