// A test program in the style of MLIR's own: main fills its arrays, multiplies them and prints.
func.func @main() {
  %a = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf16>
  %zeros = arith.constant dense<0.0> : tensor<2x2xf32>
  %c = linalg.matmul ins(%a, %a : tensor<2x2xf16>, tensor<2x2xf16>) outs(%zeros : tensor<2x2xf32>) -> tensor<2x2xf32>
  %unranked = tensor.cast %c : tensor<2x2xf32> to tensor<*xf32>
  call @printMemrefF32(%unranked) : (tensor<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(tensor<*xf32>)
