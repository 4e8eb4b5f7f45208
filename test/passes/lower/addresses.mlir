// RUN: vyre-opt %s --split-input-file -p vyre-lower-to-ptx -t ptx | filecheck %s

// In the loop, a global pointer is stepped, and the two shared accesses share one addition of 32 bits.
// CHECK-LABEL: .entry main_loop
// CHECK: $loop0:
// CHECK-NEXT: .pragma "nounroll";
// CHECK-NEXT: and.b32 [[SLOT:%r[0-9]+]], [[TURN:%r[0-9]+]], 1;
// CHECK-NEXT: shl.b32 [[START:%r[0-9]+]], [[SLOT]], 13;
// CHECK-NEXT: add.s32 [[TO:%r[0-9]+]], %r{{[0-9]+}}, [[START]];
// CHECK-NEXT: cp.async.cg.shared.global {{\[}}[[TO]]], {{\[}}[[FROM:%rd[0-9]+]]], 16;
// CHECK-NEXT: cp.async.ca.shared.global {{\[}}[[TO]]+4096], {{\[}}[[FROM]]+64], 8;
// CHECK-NEXT: add.s64 [[FROM]], [[FROM]], 128;
// CHECK-NEXT: add.s32 [[TURN]], [[TURN]], 1;
// CHECK-NEXT: setp.lt.s32 [[MORE:%p[0-9]+]], [[TURN]], 64;
// CHECK-NEXT: @[[MORE]] bra $loop0;
gpu.module @kernels {
  gpu.func @main_loop(%A: memref<32x4096xf16>) kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %c4096 = arith.constant 4096 : index
    %t = gpu.thread_id x
    %ring = vyre.stage : memref<2x64x64xf16, #vyre.arrangement<swizzled>, 3>
    scf.for %k = %c0 to %c4096 step %c64 {
      %step = arith.divui %k, %c64 : index
      %slot = arith.remui %step, %c2 : index
      %lower = arith.addi %t, %c32 : index
      %later = arith.addi %k, %c32 : index
      vyre.async_copy 8 from %A[%t, %k] to %ring[%slot, %t, %c0]
          : memref<32x4096xf16> -> memref<2x64x64xf16, #vyre.arrangement<swizzled>, 3>
      vyre.async_copy 4 from %A[%t, %later] to %ring[%slot, %lower, %c0]
          : memref<32x4096xf16> -> memref<2x64x64xf16, #vyre.arrangement<swizzled>, 3>
    } {vyre.no_unroll}
    gpu.return
  }
}

// -----

// Packing is renaming, and the accumulator stays where it is.
// CHECK-LABEL: .entry in_place
// CHECK: ld.global.nc.v4.b32 {[[A:.*]]}, [
// CHECK: $loop0:
// CHECK-NEXT: mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {[[SUMS:[^}]*]]}, {[[A]]}, {{{[^}]*}}}, {[[SUMS]]};
// CHECK-NEXT: add.s32
// CHECK-NOT: mov
// CHECK: st.global.v4.b32 [{{.*}}], {[[SUMS]]};
!a = !vyre.fragment<a, 16x16xf16>
!b = !vyre.fragment<b, 16x8xf16>
!acc = !vyre.fragment<acc, 16x8xf32>
gpu.module @kernels {
  gpu.func @in_place(%A: memref<32x8xf16>, %C: memref<32x4xf32>) kernel
      attributes {known_block_size = array<i32: 32, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c9 = arith.constant 9 : index
    %zero = arith.constant 0.0 : f32
    %t = gpu.thread_id x
    %line = vector.load %A[%t, %c0] : memref<32x8xf16>, vector<8xf16>
    %words = vector.bitcast %line : vector<8xf16> to vector<4xi32>
    %w0 = vector.extract %words[0] : i32 from vector<4xi32>
    %w1 = vector.extract %words[1] : i32 from vector<4xi32>
    %w2 = vector.extract %words[2] : i32 from vector<4xi32>
    %w3 = vector.extract %words[3] : i32 from vector<4xi32>
    %a = vyre.pack %w0, %w1, %w2, %w3 : i32, i32, i32, i32 -> !a
    %b = vyre.pack %w0, %w1 : i32, i32 -> !b
    %zeros = vyre.fill %zero : f32 -> !acc
    %sum = scf.for %i = %c0 to %c9 step %c1 iter_args(%c = %zeros) -> !acc {
      %d = vyre.mma %a, %b, %c : !a, !b, !acc
      scf.yield %d : !acc
    }
    %d:4 = vyre.unpack %sum : !acc -> f32, f32, f32, f32
    %all = vector.from_elements %d#0, %d#1, %d#2, %d#3 : vector<4xf32>
    vector.store %all, %C[%t, %c0] : memref<32x4xf32>, vector<4xf32>
    gpu.return
  }
}

// -----

// Freed space is used again, but not while another branch may hold it.
// CHECK: 3072 bytes of dynamic shared memory
// CHECK-LABEL: .entry reuse
// CHECK: st.shared.b32 {{\[}}[[BASE:%r[0-9]+]]],
// CHECK: st.shared.b32 {{\[}}[[BASE]]],
// CHECK: st.shared.b32 {{\[}}[[BASE]]+1024],
// CHECK: st.shared.b32 {{\[}}[[BASE]]+2048],
gpu.module @kernels {
  gpu.func @reuse(%x: f32, %is_first: i1) kernel {
    %c0 = arith.constant 0 : index
    %early = vyre.stage : memref<512xf32, 3>
    memref.store %x, %early[%c0] : memref<512xf32, 3>
    memref.dealloc %early : memref<512xf32, 3>
    %late = vyre.stage : memref<256xf32, 3>
    memref.store %x, %late[%c0] : memref<256xf32, 3>
    scf.if %is_first {
      %one = vyre.stage : memref<256xf32, 3>
      memref.store %x, %one[%c0] : memref<256xf32, 3>
      memref.dealloc %one : memref<256xf32, 3>
    } else {
      %other = vyre.stage : memref<256xf32, 3>
      memref.store %x, %other[%c0] : memref<256xf32, 3>
    }
    gpu.return
  }
}

// -----

// A buffer that the launch also passes for writing is not read through the read-only cache.
// CHECK-LABEL: .entry aliased
// CHECK: ld.global.b32
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @aliased(%from: memref<f32>, %to: memref<f32>) kernel {
      %x = memref.load %from[] : memref<f32>
      memref.store %x, %to[] : memref<f32>
      gpu.return
    }
  }
  func.func @twice(%x: memref<f32>) {
    %c1 = arith.constant 1 : index
    gpu.launch_func @kernels::@aliased blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(%x : memref<f32>, %x : memref<f32>)
    return
  }
}
