// gelu(x * W^T + bias) for any number of rows, on tensors, as an ML front end prints it. It becomes one kernel.
#cell = affine_map<(i, j) -> (i, j)>
#column = affine_map<(i, j) -> (j)>
func.func @linear_gelu(%x: tensor<?x256xf16>, %W: tensor<128x256xf16>, %bias: tensor<128xf32>) -> tensor<?x128xf16> {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %half = arith.constant 0.5 : f32
  %one = arith.constant 1.0 : f32
  %rsqrt2 = arith.constant 0.70710678 : f32
  %rows = tensor.dim %x, %c0 : tensor<?x256xf16>
  %empty = tensor.empty(%rows) : tensor<?x128xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<?x128xf32>) -> tensor<?x128xf32>
  %product = linalg.matmul
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (j, k)>, affine_map<(i, j, k) -> (i, j)>]
      ins(%x, %W : tensor<?x256xf16>, tensor<128x256xf16>) outs(%zeros : tensor<?x128xf32>) -> tensor<?x128xf32>
  %out = tensor.empty(%rows) : tensor<?x128xf16>
  %y = linalg.generic {indexing_maps = [#cell, #column, #cell], iterator_types = ["parallel", "parallel"]}
      ins(%product, %bias : tensor<?x128xf32>, tensor<128xf32>) outs(%out : tensor<?x128xf16>) {
  ^bb0(%sum: f32, %b: f32, %unused: f16):
    %v = arith.addf %sum, %b : f32
    %scaled = arith.mulf %v, %rsqrt2 : f32
    %erf = math.erf %scaled : f32
    %gate = arith.addf %erf, %one : f32
    %halved = arith.mulf %v, %half : f32
    %gelu = arith.mulf %halved, %gate : f32
    %narrow = arith.truncf %gelu : f32 to f16
    linalg.yield %narrow : f16
  } -> tensor<?x128xf16>
  return %y : tensor<?x128xf16>
}
