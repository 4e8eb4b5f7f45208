// name: warp_loops_over_k
// args: A:f16:32x32 B:f16:32x48 C:f32:32x48
// numpy: C += A @ B
// expect: mma
func.func @main(%A: memref<32x32xf16>, %B: memref<32x48xf16>, %C: memref<32x48xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %pad = arith.constant 0.0 : f16
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c3, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %i = arith.muli %bx, %c16 : index
    %j = arith.muli %by, %c16 : index
    %start = vector.transfer_read %C[%i, %j], %zero {in_bounds = [true, true]} : memref<32x48xf32>, vector<16x16xf32>
    %sum = scf.for %k = %c0 to %c32 step %c16 iter_args(%c = %start) -> vector<16x16xf32> {
      %a = vector.transfer_read %A[%i, %k], %pad {in_bounds = [true, true]} : memref<32x32xf16>, vector<16x16xf16>
      %b = vector.transfer_read %B[%k, %j], %pad {in_bounds = [true, true]} : memref<32x48xf16>, vector<16x16xf16>
      %d = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
        iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
      scf.yield %d : vector<16x16xf32>
    }
    vector.transfer_write %sum, %C[%i, %j] {in_bounds = [true, true]} : vector<16x16xf32>, memref<32x48xf32>
    gpu.terminator
  }
  return
}
// -----
// name: warps_told_apart_by_division
// args: A:f16:32x32 B:f16:32x48 C:f32:32x48
// numpy: C += A @ B
// expect: mma
func.func @main(%A: memref<32x32xf16>, %B: memref<32x48xf16>, %C: memref<32x48xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c64 = arith.constant 64 : index
  %pad = arith.constant 0.0 : f16
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c3, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c64, %sy = %c1, %sz = %c1) {
    %i = affine.apply affine_map<(t) -> (t floordiv 32 * 16)>(%tx)
    %j = arith.muli %by, %c16 : index
    %start = vector.transfer_read %C[%i, %j], %zero {in_bounds = [true, true]} : memref<32x48xf32>, vector<16x16xf32>
    %sum = scf.for %k = %c0 to %c32 step %c16 iter_args(%c = %start) -> vector<16x16xf32> {
      %a = vector.transfer_read %A[%i, %k], %pad {in_bounds = [true, true]} : memref<32x32xf16>, vector<16x16xf16>
      %b = vector.transfer_read %B[%k, %j], %pad {in_bounds = [true, true]} : memref<32x48xf16>, vector<16x16xf16>
      %d = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
        iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
      scf.yield %d : vector<16x16xf32>
    }
    vector.transfer_write %sum, %C[%i, %j] {in_bounds = [true, true]} : vector<16x16xf32>, memref<32x48xf32>
    gpu.terminator
  }
  return
}
// -----
// name: warps_told_apart_by_subgroup_id
// args: A:f16:32x32 B:f16:32x48 C:f32:32x48
// numpy: C += A @ B
// expect: mma
func.func @main(%A: memref<32x32xf16>, %B: memref<32x48xf16>, %C: memref<32x48xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %pad = arith.constant 0.0 : f16
  %zero = arith.constant 0.0 : f32
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c3, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c2, %sz = %c1) {
    %warp = gpu.subgroup_id : index
    %i = arith.muli %warp, %c16 : index
    %j = arith.muli %by, %c16 : index
    %start = vector.transfer_read %C[%i, %j], %zero {in_bounds = [true, true]} : memref<32x48xf32>, vector<16x16xf32>
    %sum = scf.for %k = %c0 to %c32 step %c16 iter_args(%c = %start) -> vector<16x16xf32> {
      %a = vector.transfer_read %A[%i, %k], %pad {in_bounds = [true, true]} : memref<32x32xf16>, vector<16x16xf16>
      %b = vector.transfer_read %B[%k, %j], %pad {in_bounds = [true, true]} : memref<32x48xf16>, vector<16x16xf16>
      %d = vector.contract {indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>, affine_map<(i, j, k) -> (i, j)>],
        iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<16x16xf16>, vector<16x16xf16> into vector<16x16xf32>
      scf.yield %d : vector<16x16xf32>
    }
    vector.transfer_write %sum, %C[%i, %j] {in_bounds = [true, true]} : vector<16x16xf32>, memref<32x48xf32>
    gpu.terminator
  }
  return
}
// -----
// name: warp_runs_linalg_on_a_shared_tile
// args: A:f16:32x32 B:f16:32x48 C:f32:32x48
// numpy: C += A @ B
// expect: mma
func.func @main(%A: memref<32x32xf16>, %B: memref<32x48xf16>, %C: memref<32x48xf32>) {
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c2, %gy = %c3, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1)
      workgroup(%tile : memref<16x32xf16, #gpu.address_space<workgroup>>) {
    %i = arith.muli %bx, %c16 : index
    %j = arith.muli %by, %c16 : index
    %a = memref.subview %A[%i, 0] [16, 32] [1, 1] : memref<32x32xf16> to memref<16x32xf16, strided<[32, 1], offset: ?>>
    %b = memref.subview %B[0, %j] [32, 16] [1, 1] : memref<32x48xf16> to memref<32x16xf16, strided<[48, 1], offset: ?>>
    %c = memref.subview %C[%i, %j] [16, 16] [1, 1] : memref<32x48xf32> to memref<16x16xf32, strided<[48, 1], offset: ?>>
    memref.copy %a, %tile : memref<16x32xf16, strided<[32, 1], offset: ?>> to memref<16x32xf16, #gpu.address_space<workgroup>>
    gpu.barrier
    linalg.matmul ins(%tile, %b : memref<16x32xf16, #gpu.address_space<workgroup>>, memref<32x16xf16, strided<[48, 1], offset: ?>>) outs(%c : memref<16x16xf32, strided<[48, 1], offset: ?>>)
    gpu.terminator
  }
  return
}
// -----
// name: lanes_that_differ_stay_threads
// args: A:f16:32x32 B:f16:32x48 C:f32:32x48
// numpy: C[:, ::16] = A[:, :1] ** 2
// expect: scalar
func.func @main(%A: memref<32x32xf16>, %B: memref<32x48xf16>, %C: memref<32x48xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c3, %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %i = arith.remui %tx, %c32 : index
    %j = arith.muli %by, %c16 : index
    %x = memref.load %A[%i, %c0] : memref<32x32xf16>
    %wide = arith.extf %x : f16 to f32
    %square = arith.mulf %wide, %wide : f32
    memref.store %square, %C[%i, %j] : memref<32x48xf32>
    gpu.terminator
  }
  return
}
