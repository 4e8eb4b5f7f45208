// RUN: vyre-opt %s --split-input-file -p 'vyre-normalize,vyre-promote-fma{arch=sm_90a}' | filecheck %s --check-prefix=PROMOTED
// RUN: vyre-opt %s --split-input-file -p 'vyre-normalize,vyre-promote-fma{arch=sm_90a},vyre-plan{arch=sm_90a},vyre-tile-contractions' \
// RUN:   | vyre-opt --split-input-file | filecheck %s --check-prefix=TILED

// The bytes are staged as they are, and each part of a step unpacks its own columns.

// TILED-LABEL: @nibbles
// TILED:       vyre.tile.unpack %[[BYTES:\w+]][0, 0] {{.*}}first_bits = array<i64: 0, 4>{{.*}} -> !vyre.tile<64x64xi4>
// TILED:       vyre.tile.dot
// TILED:       vyre.tile.unpack %[[BYTES]][0, 64]
func.func @nibbles(%X: memref<16x256xf16>, %W: memref<64x128xi8>, %Y: memref<16x64xf32>) {
  %c15 = arith.constant 15 : i8
  affine.parallel (%i, %j) = (0, 0) to (16, 64) {
    %sum = affine.parallel (%k) = (0) to (256) reduce ("addf") -> f32 {
      %x = affine.load %X[%i, %k] : memref<16x256xf16>
      %byte = affine.load %W[%j, %k floordiv 2] : memref<64x128xi8>
      %bit = affine.apply affine_map<(k) -> (k mod 2 * 4)>(%k)
      %shift = arith.index_cast %bit : index to i8
      %low = arith.shrui %byte, %shift : i8
      %q = arith.andi %low, %c15 : i8
      %left = arith.extf %x : f16 to f32
      %right = arith.uitofp %q : i8 to f32
      %term = arith.mulf %left, %right : f32
      affine.yield %term : f32
    }
    affine.store %sum, %Y[%i, %j] : memref<16x64xf32>
  }
  return
}

// -----

// The loop over experts becomes a batch axis, and the loads of its offsets become the range.

// PROMOTED-LABEL: @experts
// PROMOTED-NOT:   for
// PROMOTED:       vyre.contract batch(%{{.+}}) m(
// PROMOTED:       } range {
// PROMOTED:         memref.load %O[
// PROMOTED:         vyre.yield %{{.+}}, %{{.+}} : index, index
func.func @experts(%X: memref<99x64xf16>, %W: memref<4x64x64xf16>, %O: memref<5xi32>, %Y: memref<99x64xf32>) {
  %c1 = arith.constant 1 : index
  affine.for %e = 0 to 4 {
    %first = affine.load %O[%e] : memref<5xi32>
    %last = affine.load %O[%e + 1] : memref<5xi32>
    %from = arith.index_cast %first : i32 to index
    %to = arith.index_cast %last : i32 to index
    scf.for %i = %from to %to step %c1 {
      affine.for %j = 0 to 64 {
        %sum = affine.parallel (%k) = (0) to (64) reduce ("addf") -> f32 {
          %x = memref.load %X[%i, %k] : memref<99x64xf16>
          %w = affine.load %W[%e, %j, %k] : memref<4x64x64xf16>
          %left = arith.extf %x : f16 to f32
          %right = arith.extf %w : f16 to f32
          %term = arith.mulf %left, %right : f32
          affine.yield %term : f32
        }
        memref.store %sum, %Y[%i, %j] : memref<99x64xf32>
      }
    }
  }
  return
}
