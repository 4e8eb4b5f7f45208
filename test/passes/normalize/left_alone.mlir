// RUN: vyre-opt %s -p vyre-normalize,vyre-promote-fma --split-input-file --allow-unregistered-dialect \
// RUN:   --verify-diagnostics | filecheck %s

// A caller of an external function stays, with all that it names. The function that it calls is still promoted.
// CHECK:       memref.global{{.*}}ones
// CHECK-LABEL: func.func private @product(%{{.*}}: memref<16x16xf16>, %{{.*}}: memref<16x16xf32>) -> memref<16x16xf32>
// CHECK:         vyre.contract
// CHECK-LABEL: func.func @host(%A: tensor<16x16xf16>, %C: tensor<16x16xf32>)
// CHECK-NEXT:    memref.get_global @ones
// CHECK-NEXT:    linalg.matmul
// CHECK-NEXT:    bufferization.to_buffer{{.*}}%A
// CHECK-NEXT:    bufferization.to_buffer
// CHECK-NEXT:    call @product
// CHECK-NEXT:    bufferization.to_tensor
// CHECK-NEXT:    call @send
!a = tensor<16x16xf16>
!c = tensor<16x16xf32>
memref.global "private" constant @ones : memref<4xf32> = dense<1.0>
func.func private @send(!c, memref<4xf32>)

func.func private @product(%A: !a, %C: !c) -> !c {
  %D = linalg.matmul ins(%A, %A : !a, !a) outs(%C : !c) -> !c
  return %D : !c
}

func.func @host(%A: !a, %C: !c) {
  %ones = memref.get_global @ones : memref<4xf32>
  %D = linalg.matmul ins(%A, %A : !a, !a) outs(%C : !c) -> !c
  %E = call @product(%A, %D) : (!a, !c) -> !c
  // expected-remark @below {{@host is left as it is by vyre-normalize: func.call: @send has no body}}
  // expected-remark @below {{@host is left as it is by vyre-promote-fma}}
  call @send(%E, %ones) : (!c, memref<4xf32>) -> ()
  return
}

// -----

// So does a function with an op that has effects, the kernels that it launches, and its callers.
// CHECK-LABEL: gpu.module @kernels
// CHECK:         gpu.global_id x
// CHECK-LABEL: func.func @logs
// CHECK:         affine.for
// CHECK-NEXT:      "acme.log"
// CHECK-LABEL: func.func @calls
// CHECK-NEXT:    call @logs
// CHECK-LABEL: func.func @plain
// CHECK:         vyre.map
module attributes {gpu.container_module} {
  gpu.module @kernels {
    gpu.func @idle() kernel {
      %id = gpu.global_id x
      gpu.return
    }
  }
  func.func @logs(%n: index) {
    affine.for %i = 0 to 4 {
      // expected-remark-re @+1 {{@logs is left as it is by {{.*}}: acme.log cannot be compiled; lower it first}}
      "acme.log"(%i) : (index) -> ()
    }
    // expected-remark-re @+1 {{@kernels is left as it is by {{.*}}: @logs launches its kernels}}
    gpu.launch_func @kernels::@idle blocks in (%n, %n, %n) threads in (%n, %n, %n)
    return
  }
  func.func @calls(%n: index) {
    // expected-remark @+1 {{it uses @logs, which cannot be compiled}}
    call @logs(%n) : (index) -> ()
    return
  }
  func.func @plain(%M: memref<4xindex>) {
    // expected-remark @+1 {{not promoted}}
    affine.for %i = 0 to 4 {
      affine.store %i, %M[%i] : memref<4xindex>
    }
    return
  }
}

// -----

// CHECK:       "acme.settings"
// CHECK-LABEL: func.func @branches
// CHECK-NEXT:    cf.br
// CHECK-LABEL: func.func @recurses
// expected-remark @+1 {{acme.settings is left as it is}}
"acme.settings"() : () -> ()

func.func @branches() {
  // expected-remark @+1 {{that form no loop}}
  cf.br ^next
^next:
  cf.br ^next
}

func.func @recurses() {
  // expected-remark @+1 {{@recurses is recursive}}
  call @recurses() : () -> ()
  return
}
