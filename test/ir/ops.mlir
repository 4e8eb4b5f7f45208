// RUN: vyre-opt %s | vyre-opt --print-op-generic | vyre-opt | filecheck %s

// Every op prints as it is written, and survives the generic form.

!A = !vyre.fragment<a, 16x16xf16>
!B = !vyre.fragment<b, 16x8xf16>
!C = !vyre.fragment<acc, 16x8xf32>
!Ring = memref<4x64x64xf16, #vyre.arrangement<swizzled>, 3>
!Map = !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>
!Sums = !vyre.fragment<acc, 64x64xf32>

// CHECK-LABEL: @fragments
func.func @fragments(%M: memref<64x64xf16>, %O: memref<64x64xf32>, %i: index, %x: f32, %p: vector<2xf16>, %w: i32) {
  %c = vyre.fill %x : f32 -> !C
  // CHECK: vyre.fill %x : f32 -> !vyre.fragment<acc, 16x8xf32>
  %a = vyre.load %M[%i, %i] : memref<64x64xf16> -> !A
  // CHECK: vyre.load %M[%i, %i] : memref<64x64xf16> -> !vyre.fragment<a, 16x16xf16>
  %t = vyre.load %M[%i, %i] transposed : memref<64x64xf16> -> !vyre.fragment<b, 16x16xf16, wmma_transposed>
  // CHECK: vyre.load %M[%i, %i] transposed : memref<64x64xf16> -> !vyre.fragment<b, 16x16xf16, wmma_transposed>
  %b = vyre.pack %p, %w : vector<2xf16>, i32 -> !B
  // CHECK: vyre.pack %p, %w : vector<2xf16>, i32 -> !vyre.fragment<b, 16x8xf16>
  %d = vyre.mma %a, %b, %c : !A, !B, !C
  // CHECK: vyre.mma %a, %b, %c : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
  %r:4 = vyre.unpack %d : !C -> f32, f32, f32, f32
  // CHECK: vyre.unpack %d : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
  vyre.store %d, %O[%i, %i] transposed : !C, memref<64x64xf32>
  // CHECK: vyre.store %d, %O[%i, %i] transposed : !vyre.fragment<acc, 16x8xf32>, memref<64x64xf32>
  %f = vyre.fma %p, %p, %x : vector<2xf16>, f32
  // CHECK: vyre.fma %p, %p, %x : vector<2xf16>, f32
  %row = vyre.row_index %i, %i : !C
  // CHECK: vyre.row_index %i, %i : !vyre.fragment<acc, 16x8xf32>
  %col = vyre.col_index %i, %i : !B
  // CHECK: vyre.col_index %i, %i : !vyre.fragment<b, 16x8xf16>
  %run = vyre.contiguous_elements : !A
  // CHECK: vyre.contiguous_elements : !vyre.fragment<a, 16x16xf16>
  %rounded = vyre.round_tf32 %x
  // CHECK: vyre.round_tf32 %x
  %bytes = vyre.permute_bytes %w, %w, %w
  // CHECK: vyre.permute_bytes %w, %w, %w
  return
}

// CHECK-LABEL: @options
func.func @options(%a: !vyre.fragment<a, 16x32xui8>, %b: !vyre.fragment<b, 32x8xi8>, %c: !vyre.fragment<acc, 16x8xi32>,
                   %x: !vyre.fragment<a, 16x64xf4E2M1FN>, %y: !vyre.fragment<b, 64x8xf4E2M1FN>, %z: !C, %s: vector<4xf8E4M3FN>) {
  %d = vyre.mma %a, %b, %c satfinite : !vyre.fragment<a, 16x32xui8>, !vyre.fragment<b, 32x8xi8>, !vyre.fragment<acc, 16x8xi32>
  // CHECK: vyre.mma %a, %b, %c satfinite : !vyre.fragment<a, 16x32xui8>
  %e = vyre.mma_scaled %x, %y, %z scales %s, %s : vector<4xf8E4M3FN> {b_selector = 3}
      : !vyre.fragment<a, 16x64xf4E2M1FN>, !vyre.fragment<b, 64x8xf4E2M1FN>, !C
  // CHECK: vyre.mma_scaled %x, %y, %z scales %s, %s : vector<4xf8E4M3FN> {b_selector = 3 : i64} : !vyre.fragment<a, 16x64xf4E2M1FN>
  return
}

// CHECK-LABEL: @stages
func.func @stages(%M: memref<64x64xf16>, %i: index) {
  %s = vyre.stage : memref<16x64xf16, #vyre.arrangement<padded, 32>, #gpu.address_space<workgroup>>
  // CHECK: vyre.stage : memref<16x64xf16, #vyre.arrangement<padded, 32>, #gpu.address_space<workgroup>>
  %t = vyre.stage : memref<16x8xf16, 3>
  vyre.async_copy 8 from %M[%i, %i] to %t[%i, %i] valid %i : memref<64x64xf16> -> memref<16x8xf16, 3>
  // CHECK: vyre.async_copy 8 from %M[%i, %i] to %t[%i, %i] valid %i : memref<64x64xf16> ->
  vyre.async_commit
  // CHECK: vyre.async_commit
  vyre.async_wait 1
  // CHECK: vyre.async_wait 1
  %r:2 = vyre.ldmatrix %t[%i, %i] transposed : memref<16x8xf16, 3> -> vector<2xf16>, i32
  // CHECK: vyre.ldmatrix %t[%i, %i] transposed : {{.*}} -> vector<2xf16>, i32
  vyre.stmatrix %r#0, %r#1 to %t[%i, %i] : vector<2xf16>, i32 -> memref<16x8xf16, 3>
  // CHECK: vyre.stmatrix {{.*}} to %t[%i, %i] : vector<2xf16>, i32 ->
  vyre.warp_barrier
  // CHECK: vyre.warp_barrier
  vyre.named_barrier %i threads 128
  // CHECK: vyre.named_barrier %i threads 128
  return
}

// CHECK-LABEL: @hopper
func.func @hopper(%M: memref<?x64xf16>, %ring: !Ring, %bars: memref<4xi64, 3>, %i: index, %c: !Sums, %keep: i1) {
  %map = vyre.tensor_map %M : memref<?x64xf16> -> !Map
  // CHECK: vyre.tensor_map %M : memref<?x64xf16> -> !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>
  vyre.mbarrier_init %bars[%i] count 2 : memref<4xi64, 3>
  // CHECK: vyre.mbarrier_init %bars[%i] count 2
  vyre.mbarrier_init_fence
  // CHECK: vyre.mbarrier_init_fence
  vyre.cluster_barrier
  // CHECK: vyre.cluster_barrier
  %rank = vyre.cluster_rank
  // CHECK: %rank = vyre.cluster_rank
  %sums = vyre.stage : memref<64x24xf32, 3>
  %theirs = vyre.cluster_view %sums block %rank : memref<64x24xf32, 3>
  // CHECK: %theirs = vyre.cluster_view %sums block %rank
  vyre.mbarrier_arrive %bars[%i] expect %i block %rank : memref<4xi64, 3>
  // CHECK: vyre.mbarrier_arrive %bars[%i] expect %i block %rank
  vyre.tma_load %map[%i, %rank] to %ring[%i, %i, %i] barrier %bars[%rank] multicast %i : !Map, !Ring, memref<4xi64, 3>
  // CHECK: vyre.tma_load %map[%i, %rank] to %ring[%i, %i, %i] barrier %bars[%rank] multicast %i
  vyre.mbarrier_wait %bars[%i] parity %rank : memref<4xi64, 3>
  // CHECK: vyre.mbarrier_wait %bars[%i] parity %rank
  vyre.set_registers 232 increase
  // CHECK: vyre.set_registers 232 increase
  %a = vyre.descriptor %ring[%i, %i, %i] : !Ring -> !vyre.descriptor<a, 64x16xf16>
  %b = vyre.descriptor %ring[%i, %i, %i] : !Ring -> !vyre.descriptor<b, 16x64xf16, mn_major>
  // CHECK: %b = vyre.descriptor %ring[%i, %i, %i] : {{.*}} -> !vyre.descriptor<b, 16x64xf16, mn_major>
  %ready = vyre.warpgroup_fence %c : !Sums
  // CHECK: %ready = vyre.warpgroup_fence %c : !vyre.fragment<acc, 64x64xf32>
  %d = vyre.warpgroup_mma %a, %b, %ready accumulate %keep : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x64xf16, mn_major>, !Sums
  // CHECK: vyre.warpgroup_mma %a, %b, %ready accumulate %keep : !vyre.descriptor<a, 64x16xf16>
  vyre.warpgroup_commit
  // CHECK: vyre.warpgroup_commit
  vyre.warpgroup_wait 1
  // CHECK: vyre.warpgroup_wait 1
  %done = vyre.warpgroup_wait 0, %d : !Sums
  // CHECK: %done = vyre.warpgroup_wait 0, %d : !vyre.fragment<acc, 64x64xf32>
  vyre.proxy_fence
  // CHECK: vyre.proxy_fence
  vyre.tma_store %ring[%i, %i, %i] to %map[%rank, %i] : !Ring, !Map
  // CHECK: vyre.tma_store %ring[%i, %i, %i] to %map[%rank, %i]
  vyre.tma_prefetch %map[%rank, %i] : !Map
  // CHECK: vyre.tma_prefetch %map[%rank, %i]
  vyre.tma_commit
  // CHECK: vyre.tma_commit
  vyre.tma_wait 0 read
  // CHECK: vyre.tma_wait 0 read
  return
}

// CHECK-LABEL: @contraction
func.func @contraction(%A: memref<?x?xi8>, %C: memref<?x?xi32>, %n: index) {
  // CHECK: vyre.contract batch() m(%n) n(%n) k(%n) lhs unsigned {
  vyre.contract batch() m(%n) n(%n) k(%n) lhs unsigned {
  ^bb0(%i: index, %k: index):
    %a = memref.load %A[%i, %k] : memref<?x?xi8>
    // CHECK: vyre.yield %a : i8
    vyre.yield %a : i8
  // CHECK: } rhs {
  } rhs {
  ^bb0(%j: index, %k: index):
    %b = memref.load %A[%k, %j] : memref<?x?xi8>
    vyre.yield %b : i8
  // CHECK: } result {
  } result {
  ^bb0(%i: index, %j: index, %sum: i32):
    memref.store %sum, %C[%i, %j] : memref<?x?xi32>
    vyre.yield
  }
  return
}
