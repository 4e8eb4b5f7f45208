// RUN: vyre-opt %s -p vyre-normalize,vyre-promote-fma | filecheck %s
// RUN: vyre-opt %s -p 'vyre-normalize,vyre-promote-fma{arch=wgpu}' | filecheck %s --check-prefix=WGPU

// Each temporary feeds a running sum, so that fusion cannot remove it.

// WGPU-NOT: memref.alloc() : memref<{{.*}}16>

// A maximum of widened values fits their type.
// CHECK-LABEL: @pooled
// CHECK: memref.alloc() : memref<4xbf16>
// CHECK: arith.maximumf
// CHECK-NEXT: arith.truncf {{.*}} f32 to bf16
func.func @pooled(%X: memref<4x8xbf16>, %Y: memref<4xf32>) {
  %least = arith.constant 0xFF800000 : f32
  %T = memref.alloc() : memref<4xf32>
  linalg.fill ins(%least : f32) outs(%T : memref<4xf32>)
  linalg.reduce ins(%X : memref<4x8xbf16>) outs(%T : memref<4xf32>) dimensions = [1] (%x: bf16, %most: f32) {
    %wide = arith.extf %x : bf16 to f32
    %more = arith.maximumf %wide, %most : f32
    linalg.yield %more : f32
  }
  affine.for %i = 1 to 4 {
    %t = affine.load %T[%i] : memref<4xf32>
    %y = affine.load %Y[%i - 1] : memref<4xf32>
    %next = arith.addf %y, %t : f32
    affine.store %next, %Y[%i] : memref<4xf32>
  }
  return
}

// A sum of them does not.
// CHECK-LABEL: @summed
// CHECK: memref.alloc() : memref<4xf32>
func.func @summed(%X: memref<4x8xbf16>, %Y: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  %T = memref.alloc() : memref<4xf32>
  linalg.fill ins(%zero : f32) outs(%T : memref<4xf32>)
  linalg.reduce ins(%X : memref<4x8xbf16>) outs(%T : memref<4xf32>) dimensions = [1] (%x: bf16, %sum: f32) {
    %wide = arith.extf %x : bf16 to f32
    %more = arith.addf %wide, %sum : f32
    linalg.yield %more : f32
  }
  affine.for %i = 1 to 4 {
    %t = affine.load %T[%i] : memref<4xf32>
    %y = affine.load %Y[%i - 1] : memref<4xf32>
    %next = arith.addf %y, %t : f32
    affine.store %next, %Y[%i] : memref<4xf32>
  }
  return
}

// CHECK-LABEL: @differences
// CHECK: memref.alloc() : memref<8xi16>
// CHECK: arith.extsi {{.*}} i16 to i32
func.func @differences(%X: memref<8xi8>, %Y: memref<8xi32>) {
  %offset = arith.constant 100 : i32
  %T = memref.alloc() : memref<8xi32>
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xi8>
    %wide = arith.extsi %x : i8 to i32
    %less = arith.subi %wide, %offset : i32
    affine.store %less, %T[%i] : memref<8xi32>
  }
  affine.for %i = 1 to 8 {
    %t = affine.load %T[%i] : memref<8xi32>
    %y = affine.load %Y[%i - 1] : memref<8xi32>
    %next = arith.addi %y, %t : i32
    affine.store %next, %Y[%i] : memref<8xi32>
  }
  return
}

// The scale moves behind the load, so the temporary holds f16.
// CHECK-LABEL: @scaled
// CHECK: %T = memref.alloc() : memref<8xf16>
// CHECK: memref.load %T
// CHECK-NEXT: arith.extf
// CHECK-NEXT: arith.mulf {{.*}}, %scale
func.func @scaled(%X: memref<8xf16>, %scale: f32, %Y: memref<8xf32>) {
  %T = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xf16>
    %wide = arith.extf %x : f16 to f32
    %t = arith.mulf %wide, %scale : f32
    affine.store %t, %T[%i] : memref<8xf32>
  }
  affine.for %i = 1 to 8 {
    %t = affine.load %T[%i] : memref<8xf32>
    %y = affine.load %Y[%i - 1] : memref<8xf32>
    %next = arith.addf %y, %t : f32
    affine.store %next, %Y[%i] : memref<8xf32>
  }
  return
}

// This scale is overwritten before the temporary is read.
// CHECK-LABEL: @scale_changes
// CHECK: %T = memref.alloc() : memref<8xf32>
func.func @scale_changes(%X: memref<8xf16>, %Y: memref<8xf32>) {
  %T = memref.alloc() : memref<8xf32>
  affine.for %i = 0 to 8 {
    %x = affine.load %X[%i] : memref<8xf16>
    %scale = affine.load %Y[0] : memref<8xf32>
    %wide = arith.extf %x : f16 to f32
    %t = arith.mulf %wide, %scale : f32
    affine.store %t, %T[%i] : memref<8xf32>
  }
  affine.for %i = 1 to 8 {
    %t = affine.load %T[%i] : memref<8xf32>
    %y = affine.load %Y[%i - 1] : memref<8xf32>
    %next = arith.addf %y, %t : f32
    affine.store %next, %Y[%i] : memref<8xf32>
  }
  return
}
