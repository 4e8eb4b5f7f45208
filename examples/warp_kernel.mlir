// A kernel written by hand: each block is one warp, and multiplies one 16x8 tile straight from global memory.
!a = !vyre.fragment<a, 16x16xf16>
!b = !vyre.fragment<b, 16x8xf16>
!acc = !vyre.fragment<acc, 16x8xf32>
func.func @warp_matmul(%A: memref<64x128xf16>, %B: memref<128x32xf16>, %C: memref<64x32xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %c32 = arith.constant 32 : index
  %c128 = arith.constant 128 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %c4, %gy = %c4, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c32, %sy = %c1, %sz = %c1) {
    %i = arith.muli %bx, %c16 : index
    %j = arith.muli %by, %c8 : index
    %zero = arith.constant 0.0 : f32
    %zeros = vyre.fill %zero : f32 -> !acc
    %sum = scf.for %k = %c0 to %c128 step %c16 iter_args(%acc = %zeros) -> (!acc) {
      %a = vyre.load %A[%i, %k] : memref<64x128xf16> -> !a
      %b = vyre.load %B[%k, %j] : memref<128x32xf16> -> !b
      %next = vyre.mma %a, %b, %acc : !a, !b, !acc
      scf.yield %next : !acc
    }
    vyre.store %sum, %C[%i, %j] : !acc, memref<64x32xf32>
    gpu.terminator
  }
  return
}
