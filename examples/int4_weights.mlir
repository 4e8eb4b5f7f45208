// y = x * W^T, with 4-bit weights and one scale for each 64 of them. The weights are widened on their way to the
// fragments; no f16 copy is ever stored in global memory.
func.func @int4_linear(%x: memref<32x256xf16>, %W: memref<128x256xi4>, %scales: memref<128x4xf16>, %y: memref<32x128xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 32 {
    affine.for %j = 0 to 128 {
      %sum = affine.for %k = 0 to 256 iter_args(%acc = %zero) -> (f32) {
        %a = affine.load %x[%i, %k] : memref<32x256xf16>
        %q = affine.load %W[%j, %k] : memref<128x256xi4>
        %scale = affine.load %scales[%j, %k floordiv 64] : memref<128x4xf16>
        %level = arith.sitofp %q : i4 to f16
        %w = arith.mulf %level, %scale : f16
        %a32 = arith.extf %a : f16 to f32
        %w32 = arith.extf %w : f16 to f32
        %next = math.fma %a32, %w32, %acc : f32
        affine.yield %next : f32
      }
      affine.store %sum, %y[%i, %j] : memref<32x128xf32>
    }
  }
  return
}
