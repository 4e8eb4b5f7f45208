// Four `vyre.fma`s on the registers of three fragments spell out one m16n8k16 product, which vyre-promote-fma collapses.
!pair = vector<2xf16>
!a = !vyre.fragment<a, 16x16xf16>
!b = !vyre.fragment<b, 16x8xf16>
!acc = !vyre.fragment<acc, 16x8xf32>
func.func @one_tile(%A: memref<16x16xf16>, %B: memref<16x8xf16>, %C: memref<16x8xf32>) {
  %i0 = arith.constant 0 : index
  %i1 = arith.constant 1 : index
  %warp = arith.constant 32 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %i1, %gy = %i1, %gz = %i1)
             threads(%tx, %ty, %tz) in (%sx = %warp, %sy = %i1, %sz = %i1) {
    %a = vyre.load %A[%i0, %i0] : memref<16x16xf16> -> !a
    %b = vyre.load %B[%i0, %i0] : memref<16x8xf16> -> !b
    %c = vyre.load %C[%i0, %i0] : memref<16x8xf32> -> !acc
    %a0, %a1, %a2, %a3 = vyre.unpack %a : !a -> !pair, !pair, !pair, !pair
    %b0, %b1 = vyre.unpack %b : !b -> !pair, !pair
    %c0, %c1, %c2, %c3 = vyre.unpack %c : !acc -> f32, f32, f32, f32
    %d0 = vyre.fma %a0, %b0, %c0 : !pair, f32
    %d1 = vyre.fma %a1, %b1, %c1 : !pair, f32
    %d2 = vyre.fma %a2, %b0, %c2 : !pair, f32
    %d3 = vyre.fma %a3, %b1, %c3 : !pair, f32
    %d = vyre.pack %d0, %d1, %d2, %d3 : f32, f32, f32, f32 -> !acc
    vyre.store %d, %C[%i0, %i0] : !acc, memref<16x8xf32>
    gpu.terminator
  }
  return
}
