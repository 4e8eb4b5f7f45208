// A 3x3 convolution, NHWC. It runs as a product whose m is (image, y, x) and whose k is (row, column, channel).
func.func @convolution(%image: memref<2x18x18x32xf16>, %filter: memref<3x3x32x64xf16>, %out: memref<2x16x16x64xf32>) {
  %zero = arith.constant 0.0 : f32
  linalg.fill ins(%zero : f32) outs(%out : memref<2x16x16x64xf32>)
  linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<1> : tensor<2xi64>}
      ins(%image, %filter : memref<2x18x18x32xf16>, memref<3x3x32x64xf16>) outs(%out : memref<2x16x16x64xf32>)
  return
}
