// RUN: vyre-opt %s | filecheck %s --check-prefix=PRINTED
// RUN: vyre-opt %s -p vyre-normalize | filecheck %s

// PRINTED: dense<2.500000e+00> : tensor<1000000x1000000xf32>
// CHECK-NOT: memref.global
memref.global "private" constant @huge : memref<1000000x1000000xf32> = dense<2.5>
memref.global "private" constant @large : memref<5000xf32> = dense<1.5>

// PRINTED: dense<true> : tensor<1000000x1000000xi1>
// CHECK-LABEL: @tensor
// CHECK-NEXT: %[[TRUE:.*]] = arith.constant true
// CHECK-NEXT: return %[[TRUE]]
func.func @tensor(%i: index) -> i1 {
  %mask = arith.constant dense<true> : tensor<1000000x1000000xi1>
  %bit = tensor.extract %mask[%i, %i] : tensor<1000000x1000000xi1>
  return %bit : i1
}

// CHECK-LABEL: @global
// CHECK-NEXT: %[[X:.*]] = arith.constant 2.500000e+00
// CHECK-NEXT: return %[[X]]
func.func @global(%i: index) -> f32 {
  %all = memref.get_global @huge : memref<1000000x1000000xf32>
  %row = memref.subview %all[1, 0] [1, 8] [1, 1] : memref<1000000x1000000xf32> to memref<8xf32, strided<[1], offset: 1000000>>
  %x = memref.load %row[%i] : memref<8xf32, strided<[1], offset: 1000000>>
  return %x : f32
}

// CHECK-LABEL: @address_needed
// CHECK: %[[BUFFER:.*]] = memref.alloc
// CHECK: %[[FILL:.*]] = arith.constant 1.500000e+00
// CHECK: memref.store %[[FILL]], %[[BUFFER]]
// CHECK: return %[[BUFFER]]
func.func @address_needed() -> memref<5000xf32> {
  %all = memref.get_global @large : memref<5000xf32>
  return %all : memref<5000xf32>
}

// CHECK-LABEL: @buffer_of_a_tensor
// CHECK-NEXT: %[[X:.*]] = arith.constant 7 : i32
// CHECK-NEXT: return %[[X]]
func.func @buffer_of_a_tensor(%i: index) -> i32 {
  %sevens = arith.constant dense<7> : tensor<100000000xi32>
  %buffer = bufferization.to_buffer %sevens : tensor<100000000xi32> to memref<100000000xi32>
  %x = memref.load %buffer[%i] : memref<100000000xi32>
  return %x : i32
}
