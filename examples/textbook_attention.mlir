// Causal attention as a textbook writes it: O = softmax(Q K^T / 8) V, for 2 heads of 256 tokens.
!matrix = memref<2x256x64xf16>
func.func @main(%Q: !matrix, %K: !matrix, %V: !matrix, %O: !matrix) {
  %zero = arith.constant 0.0 : f32
  %minus_inf = arith.constant 0xFF800000 : f32
  %scale = arith.constant 0.125 : f32
  affine.for %h = 0 to 2 {
    affine.for %i = 0 to 256 {
      %row = memref.alloca() : memref<256xf32>
      // 1. The masked scores of query i, and their maximum.
      %max = affine.for %j = 0 to 256 iter_args(%best = %minus_inf) -> f32 {
        %dot = affine.for %d = 0 to 64 iter_args(%acc = %zero) -> f32 {
          %q = affine.load %Q[%h, %i, %d] : !matrix
          %k = affine.load %K[%h, %j, %d] : !matrix
          %q32 = arith.extf %q : f16 to f32
          %k32 = arith.extf %k : f16 to f32
          %next = math.fma %q32, %k32, %acc : f32
          affine.yield %next : f32
        }
        %scaled = arith.mulf %dot, %scale : f32
        %is_visible = arith.cmpi sle, %j, %i : index
        %score = arith.select %is_visible, %scaled, %minus_inf : f32
        affine.store %score, %row[%j] : memref<256xf32>
        %greater = arith.maximumf %best, %score : f32
        affine.yield %greater : f32
      }
      // 2. Their exponentials, and the sum of those.
      %total = affine.for %j = 0 to 256 iter_args(%acc = %zero) -> f32 {
        %score = affine.load %row[%j] : memref<256xf32>
        %shifted = arith.subf %score, %max : f32
        %weight = math.exp %shifted : f32
        affine.store %weight, %row[%j] : memref<256xf32>
        %next = arith.addf %acc, %weight : f32
        affine.yield %next : f32
      }
      // 3. The weighted mean of the values.
      affine.for %d = 0 to 64 {
        %sum = affine.for %j = 0 to 256 iter_args(%acc = %zero) -> f32 {
          %weight = affine.load %row[%j] : memref<256xf32>
          %v = affine.load %V[%h, %j, %d] : !matrix
          %v32 = arith.extf %v : f16 to f32
          %next = math.fma %weight, %v32, %acc : f32
          affine.yield %next : f32
        }
        %mean = arith.divf %sum, %total : f32
        %result = arith.truncf %mean : f32 to f16
        affine.store %result, %O[%h, %i, %d] : !matrix
      }
    }
  }
  return
}
