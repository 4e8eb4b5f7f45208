// RUN: vyre-opt %s --print-op-generic | vyre-opt | vyre-opt | filecheck %s
// RUN: vyre-opt %S/../../examples/sparse_linear.mlir | vyre-opt | filecheck %s --check-prefix=TILES
// RUN: vyre-opt %S/../../examples/sparse_linear.mlir -p vyre-tile | vyre-opt | filecheck %s --check-prefix=THREADS

!a = !vyre.fragment<a, 16x16xf16>
!b = !vyre.fragment<b, 16x8xf16>
!c = !vyre.fragment<acc, 16x8xf32>
!wide_a = !vyre.descriptor<a, 64x16xf16>
!wide_b = !vyre.descriptor<b, 16x128xf16>
!wide_c = !vyre.fragment<acc, 64x128xf32>
func.func @main(%a: !a, %b: !b, %c: !c, %A: !wide_a, %B: !wide_b, %C: !wide_c, %e: i32, %p: i1) {
  // CHECK: vyre.mma_sparse %a, %b, %b, %c metadata %e {selector = 1
  %d = vyre.mma_sparse %a, %b, %b, %c metadata %e {selector = 1} : !a, !b, !b, !c, i32
  // CHECK: vyre.warpgroup_mma_sparse %A, %B, %C metadata %e accumulate %p :
  %D = vyre.warpgroup_mma_sparse %A, %B, %C metadata %e accumulate %p : !wide_a, !wide_b, !wide_c, i32
  return
}

// TILES: vyre.tile.dot %w, transpose %rows, %partial metadata(%e : !vyre.tile<64x16xi8>)

// THREADS: vyre.mma_sparse
