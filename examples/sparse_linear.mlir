// y = x * W^T + bias, where W has two non-zeros in each four along k. vyre_dialect.pack_sparse gives its values and
// its metadata. The sparse operand is the left one, so a block computes a tile of y^T.
!x = memref<?x256xf16>
!values = memref<128x128xf16>
!metadata = memref<128x32xi8>
!y = memref<?x128xf32>
!sums = !vyre.tile<64x64xf32>
func.func @sparse_linear(%x: !x, %W: !values, %E: !metadata, %bias: memref<128xf32>, %y: !y) {
  %c0 = arith.constant 0 : index   %c1 = arith.constant 1 : index   %c2 = arith.constant 2 : index
  %c16 = arith.constant 16 : index   %c64 = arith.constant 64 : index   %c128 = arith.constant 128 : index
  %zero = arith.constant 0.0 : f32
  %tokens = memref.dim %x, %c0 : !x
  %blocks = arith.ceildivui %tokens, %c64 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %blocks, %gy = %c2, %gz = %c1)
             threads(%tx, %ty, %tz) in (%sx = %c128, %sy = %c1, %sz = %c1) {
    %token = arith.muli %bx, %c64 : index   %feature = arith.muli %by, %c64 : index
    %zeros = vyre.tile.splat %zero : f32 -> !sums
    %sums = scf.for %step = %c0 to %c2 step %c1 iter_args(%partial = %zeros) -> (!sums) {
      %k = arith.muli %step, %c128 : index   %kept = arith.muli %step, %c64 : index
      %byte = arith.muli %step, %c16 : index
      %w = vyre.tile.load %W[%feature, %kept] : !values -> !vyre.tile<64x64xf16>
      %e = vyre.tile.load %E[%feature, %byte] : !metadata -> !vyre.tile<64x16xi8>
      %rows = vyre.tile.load %x[%token, %k] : !x -> !vyre.tile<64x128xf16>
      %next = vyre.tile.dot %w, transpose %rows, %partial metadata(%e : !vyre.tile<64x16xi8>)
          : !vyre.tile<64x64xf16>, !vyre.tile<64x128xf16>, !sums
      scf.yield %next : !sums
    }
    vyre.tile.scatter [%feature, %token] below [%c128, %tokens] with(%sums : !sums) {
    ^bb0(%j: index, %i: index, %sum: f32):
      %b = memref.load %bias[%j] : memref<128xf32>
      %out = arith.addf %sum, %b : f32
      memref.store %out, %y[%i, %j] : !y
      vyre.tile.yield
    }
    gpu.terminator
  }
  return
}
