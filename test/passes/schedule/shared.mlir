// RUN: vyre-opt %s -p vyre-plan | vyre-opt -p vyre-tile | vyre-opt | filecheck %s
// RUN: vyre-opt %s -p vyre-plan,vyre-tile | vyre-opt -p vyre-map-loops,vyre-lower-to-ptx -t ptx | filecheck %s --check-prefix=PTX

// The second product is the first on other buffers, so it launches the same kernel.
// CHECK: gpu.launch_func @kernels::@[[KERNEL:main_matmul_64x64x64_line[0-9]+]] {{.*}}args(%A : {{.*}}, %B : {{.*}})
// CHECK: gpu.launch_func @kernels::@[[KERNEL]] {{.*}}args(%B : {{.*}}, %A : {{.*}})
// CHECK: gpu.func @[[KERNEL]]
// CHECK-NOT: gpu.func
// PTX: .entry main_matmul_64x64x64_line16(
// PTX-NOT: .entry

!square = memref<64x64xf32>

func.func @main(%A: !square, %B: !square) {
  %size = arith.constant 64 : index
  vyre.contract batch() m(%size) n(%size) k(%size) lhs {
  ^bb0(%i: index, %k: index):
    %a = memref.load %A[%i, %k] : !square
    vyre.yield %a : f32
  } rhs {
  ^bb0(%j: index, %k: index):
    %b = memref.load %A[%k, %j] : !square
    vyre.yield %b : f32
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    memref.store %sum, %B[%i, %j] : !square
    vyre.yield
  }
  vyre.contract batch() m(%size) n(%size) k(%size) lhs {
  ^bb0(%i: index, %k: index):
    %a = memref.load %B[%i, %k] : !square
    vyre.yield %a : f32
  } rhs {
  ^bb0(%j: index, %k: index):
    %b = memref.load %B[%k, %j] : !square
    vyre.yield %b : f32
  } result {
  ^bb0(%i: index, %j: index, %sum: f32):
    memref.store %sum, %A[%i, %j] : !square
    vyre.yield
  }
  return
}
