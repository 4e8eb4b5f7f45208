func.func @warp(%global: memref<16x16xf16>, %shared: memref<16x16xf16, #gpu.address_space<workgroup>>, %i: index, %c: vector<2x2xf32>, %wide: vector<4x1xf32>, %half: vector<2x1xf32>) {
  %0 = nvgpu.device_async_copy %global[%i, %i], %shared[%i, %i], 8 {bypassL1} : memref<16x16xf16> to memref<16x16xf16, #gpu.address_space<workgroup>>
  %1 = nvgpu.device_async_copy %global[%i, %i], %shared[%i, %i], 4, %i : memref<16x16xf16> to memref<16x16xf16, #gpu.address_space<workgroup>>
  %group = nvgpu.device_async_create_group %0, %1
  nvgpu.device_async_wait %group {numGroups = 1 : i32}
  %a = nvgpu.ldmatrix %shared[%i, %i] {numTiles = 4 : i32, transpose = false} : memref<16x16xf16, #gpu.address_space<workgroup>> -> vector<4x2xf16>
  %b = nvgpu.ldmatrix %shared[%i, %i] {numTiles = 2 : i32, transpose = true} : memref<16x16xf16, #gpu.address_space<workgroup>> -> vector<2x2xf16>
  %d = nvgpu.mma.sync(%a, %b, %c) {mmaShape = [16, 8, 16]} : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
  %e = nvgpu.mma.sync(%wide, %half, %c) {mmaShape = [16, 8, 8], tf32Enabled} : (vector<4x1xf32>, vector<2x1xf32>, vector<2x2xf32>) -> vector<2x2xf32>
  return
}
func.func @matrices(%in: memref<16x16xf16>, %out: memref<16x16xf32>, %i: index, %x: f32) {
  %a = gpu.subgroup_mma_load_matrix %in[%i, %i] {leadDimension = 16 : index} : memref<16x16xf16> -> !gpu.mma_matrix<16x16xf16, "AOp">
  %b = gpu.subgroup_mma_load_matrix %in[%i, %i] {leadDimension = 16 : index, transpose} : memref<16x16xf16> -> !gpu.mma_matrix<16x16xf16, "BOp">
  %c = gpu.subgroup_mma_constant_matrix %x : !gpu.mma_matrix<16x16xf32, "COp">
  %d = gpu.subgroup_mma_compute %a, %b, %c {b_transpose} : !gpu.mma_matrix<16x16xf16, "AOp">, !gpu.mma_matrix<16x16xf16, "BOp"> -> !gpu.mma_matrix<16x16xf32, "COp">
  %e = gpu.subgroup_mma_elementwise maxf %d, %c : (!gpu.mma_matrix<16x16xf32, "COp">, !gpu.mma_matrix<16x16xf32, "COp">) -> !gpu.mma_matrix<16x16xf32, "COp">
  gpu.subgroup_mma_store_matrix %e, %out[%i, %i] {leadDimension = 16 : index} : !gpu.mma_matrix<16x16xf32, "COp">, memref<16x16xf32>
  return
}
