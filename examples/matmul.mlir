// C += A * B, as anyone would write it.
func.func @matmul(%A: memref<256x256xf16>, %B: memref<256x256xf16>, %C: memref<256x256xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = arith.constant 256 : index
  scf.for %i = %c0 to %size step %c1 {
    scf.for %j = %c0 to %size step %c1 {
      %init = memref.load %C[%i, %j] : memref<256x256xf32>
      %sum = scf.for %k = %c0 to %size step %c1 iter_args(%acc = %init) -> (f32) {
        %a = memref.load %A[%i, %k] : memref<256x256xf16>
        %b = memref.load %B[%k, %j] : memref<256x256xf16>
        %a32 = arith.extf %a : f16 to f32
        %b32 = arith.extf %b : f16 to f32
        %next = math.fma %a32, %b32, %acc : f32
        scf.yield %next : f32
      }
      memref.store %sum, %C[%i, %j] : memref<256x256xf32>
    }
  }
  return
}
