// The smallest product that fills one MMA. docs/architecture.md follows it down.
func.func @tiny(%A: memref<16x16xf16>, %B: memref<16x8xf16>, %C: memref<16x8xf32>) {
  linalg.matmul ins(%A, %B : memref<16x16xf16>, memref<16x8xf16>) outs(%C : memref<16x8xf32>)
  return
}
