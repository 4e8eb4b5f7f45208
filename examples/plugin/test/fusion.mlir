// The op rides along through promotion and tiling, and our pass lowers it in the kernel.

// RUN: vyre-opt %s -p vyre-normalize,vyre-promote-fma | filecheck %s --check-prefix=PROMOTED
// RUN: vyre-opt %s -p 'vyre-pipeline{arch=sm_80 kernel-passes=acme-lower}' -t ptx | filecheck %s --check-prefix=PTX
// RUN: xdsl-opt %s -f vyre-mlir -p 'acme-lower,vyre-pipeline{arch=sm_80}' -t ptx | filecheck %s --check-prefix=PTX
// RUN: vyre-run %s --kernel-passes acme-lower --device sim --check | filecheck %s --check-prefix=RAN

// PROMOTED:      func.func @layer({{.*}}) attributes {acme.owner = "vision"}
// PROMOTED:        vyre.contract
// PROMOTED:        } result {
// PROMOTED:          acme.leaky_relu %{{.*}} slope(1.250000e-01 : f32) : f32
// PROMOTED-NEXT:     memref.store
// PROMOTED-NOT:    scf.for

// PTX:     .visible .entry
// PTX:     mma.sync
// PTX:     max.NaN.f32
// PTX-NOT: .visible .entry

// RAN: check passed

#cell = affine_map<(i, j) -> (i, j)>
func.func @layer(%x: memref<32x64xf16>, %w: memref<64x16xf16>, %y: memref<32x16xf32>) attributes {acme.owner = "vision"} {
  linalg.matmul ins(%x, %w : memref<32x64xf16>, memref<64x16xf16>) outs(%y : memref<32x16xf32>)
  linalg.generic {indexing_maps = [#cell], iterator_types = ["parallel", "parallel"]} outs(%y : memref<32x16xf32>) {
  ^bb0(%sum: f32):
    %activated = acme.leaky_relu %sum slope(0.125 : f32) : f32
    linalg.yield %activated : f32
  }
  return
}
