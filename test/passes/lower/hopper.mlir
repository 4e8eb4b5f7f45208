// RUN: vyre-opt %s -p 'vyre-lower-to-ptx{arch=sm_90a}' | vyre-opt -t ptx | filecheck %s

// The descriptor's high word holds the swizzle mode and 1024 / 16; b's leading offset is its panel, 2048 / 16.
// CHECK: .version 8.0
// CHECK: .target sm_90a
// CHECK: .extern .shared .align 1024 .b8 $shared[];
// CHECK: .param .align 64 .b8 $consumer_0[128]
// CHECK-NEXT: .reqntid 256, 1, 1
// CHECK-NEXT: .minnctapersm 1
// CHECK-NEXT: .reqnctapercluster 2, 1, 1
// CHECK: @%p{{[0-9]+}} prefetch.tensormap
// CHECK: setmaxnreg.inc.sync.aligned.u32 232;
// CHECK: shfl.sync.idx.b32 %r{{[0-9]+}}, %r{{[0-9]+}}, 0, 31, -1;
// CHECK: mov.b32 %r{{[0-9]+}}, 0x40000040;
// CHECK: add.s32 %r{{[0-9]+}}, %r{{[0-9]+}}, 8389632;
// CHECK: wgmma.fence.sync.aligned;
// CHECK-NOT: mov.b32
// CHECK: wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {{.*}}, 1, 1, 0, 1;
// CHECK-NEXT: wgmma.commit_group.sync.aligned;
// CHECK-NEXT: wgmma.wait_group.sync.aligned 0;
!a_stage = memref<128x64xf16, #vyre.arrangement<swizzled>, 3>
!b_stage = memref<16x128xf16, #vyre.arrangement<swizzled>, 3>
!acc = !vyre.fragment<acc, 64x128xf32>
gpu.module @kernels {
  gpu.func @consumer(%map: !vyre.tensor_map<memref<64x64xf16>>) kernel
      attributes {known_block_size = array<i32: 256, 1, 1>, vyre.cluster = array<i64: 2, 1, 1>} {
    %c0 = arith.constant 0 : index
    %c64 = arith.constant 64 : index
    %c128 = arith.constant 128 : index
    %zero = arith.constant 0.0 : f32
    %as = vyre.stage : !a_stage
    %bs = vyre.stage : !b_stage
    vyre.set_registers 232 increase
    %t = gpu.thread_id x
    %group = arith.divui %t, %c128 : index
    %row = arith.muli %group, %c64 : index
    %a = vyre.descriptor %as[%row, %c0] : !a_stage -> !vyre.descriptor<a, 64x16xf16>
    %b = vyre.descriptor %bs[%c0, %c0] : !b_stage -> !vyre.descriptor<b, 16x128xf16, mn_major>
    %zeros = vyre.fill %zero : f32 -> !acc
    %ready = vyre.warpgroup_fence %zeros : !acc
    %d = vyre.warpgroup_mma %a, %b, %ready
        : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x128xf16, mn_major>, !acc
    vyre.warpgroup_commit
    %done = vyre.warpgroup_wait 0, %d : !acc
    gpu.return
  }
}
