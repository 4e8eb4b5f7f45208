#mk = affine_map<(m, n, k) -> (m, k)>
#nk = affine_map<(m, n, k) -> (n, k)>
#mn = affine_map<(m, n, k) -> (m, n)>
#id = affine_map<(i, j) -> (i, j)>
func.func @products(%h: memref<8x8xf16>, %q: memref<8x8xi8>, %f: memref<8x8xf32>, %w: memref<8x8xi32>, %v: memref<8xf32>, %b: tensor<2x8x8xf32>, %zero: i32) {
  linalg.matmul ins(%h, %h : memref<8x8xf16>, memref<8x8xf16>) outs(%f : memref<8x8xf32>)
  linalg.matmul indexing_maps = [#mk, #nk, #mn] {cast = #linalg.type_fn<cast_unsigned>} ins(%q, %q : memref<8x8xi8>, memref<8x8xi8>) outs(%w : memref<8x8xi32>)
  linalg.matmul_transpose_b ins(%q, %h : memref<8x8xi8>, memref<8x8xf16>) outs(%f : memref<8x8xf32>)
  linalg.contract indexing_maps = [#mk, #nk, #mn] ins(%h, %h : memref<8x8xf16>, memref<8x8xf16>) outs(%f : memref<8x8xf32>)
  linalg.matvec ins(%f, %v : memref<8x8xf32>, memref<8xf32>) outs(%v : memref<8xf32>)
  linalg.quantized_matmul ins(%q, %q, %zero, %zero : memref<8x8xi8>, memref<8x8xi8>, i32, i32) outs(%w : memref<8x8xi32>)
  %0 = linalg.batch_matmul ins(%b, %b : tensor<2x8x8xf32>, tensor<2x8x8xf32>) outs(%b : tensor<2x8x8xf32>) -> tensor<2x8x8xf32>
  return
}
func.func @windows(%image: memref<1x9x9x4xf16>, %filter: memref<3x3x4x8xf16>, %out: memref<1x4x4x8xf32>, %window: memref<3x3xf16>, %pooled: memref<1x7x7x4xf16>) {
  linalg.conv_2d_nhwc_hwcf {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%image, %filter : memref<1x9x9x4xf16>, memref<3x3x4x8xf16>) outs(%out : memref<1x4x4x8xf32>)
  linalg.pooling_nhwc_max ins(%image, %window : memref<1x9x9x4xf16>, memref<3x3xf16>) outs(%pooled : memref<1x7x7x4xf16>)
  return
}
func.func @elementwise(%t: tensor<4x8xf32>, %u: tensor<8x4xf32>, %row: tensor<8xf32>, %x: f64, %c: tensor<4x8xi1>, %tiles: tensor<2x2x2x4xf32>, %pad: f32) {
  %0 = linalg.fill ins(%x : f64) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %1 = linalg.copy ins(%0 : tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %2 = linalg.add ins(%0, %1 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %3 = linalg.reciprocal ins(%2 : tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %4 = linalg.select ins(%c, %2, %3 : tensor<4x8xi1>, tensor<4x8xf32>, tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %5 = linalg.elementwise kind=#linalg.elementwise_kind<max_signed> ins(%0, %1 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %6 = linalg.elementwise kind=#linalg.elementwise_kind<exp> indexing_maps = [affine_map<(i, j) -> (j)>, #id] ins(%row : tensor<8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %7 = linalg.transpose ins(%u : tensor<8x4xf32>) outs(%t : tensor<4x8xf32>) permutation = [1, 0]
  %8 = linalg.broadcast ins(%row : tensor<8xf32>) outs(%t : tensor<4x8xf32>) dimensions = [0]
  %9 = linalg.map { arith.mulf } ins(%7, %8 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%t : tensor<4x8xf32>)
  %10 = linalg.map ins(%9 : tensor<4x8xf32>) outs(%t : tensor<4x8xf32>)
    (%in: f32) {
      %square = arith.mulf %in, %in : f32
      linalg.yield %square : f32
    }
  %11 = linalg.reduce { arith.addf } ins(%10 : tensor<4x8xf32>) outs(%row : tensor<8xf32>) dimensions = [0]
  %12:2 = linalg.reduce ins(%9, %10 : tensor<4x8xf32>, tensor<4x8xf32>) outs(%row, %11 : tensor<8xf32>, tensor<8xf32>) dimensions = [0]
    (%a: f32, %b: f32, %most: f32, %least: f32) {
      %max = arith.maximumf %a, %most : f32
      %min = arith.minimumf %b, %least : f32
      linalg.yield %max, %min : f32, f32
    }
  %13 = linalg.generic {indexing_maps = [#id], iterator_types = ["parallel", "parallel"], doc = "ramp"} outs(%t : tensor<4x8xf32>) attrs = {note} {
  ^bb0(%out: f32):
    %i = linalg.index 1 : index
    %n = arith.index_cast %i : index to i32
    %f = arith.sitofp %n : i32 to f32
    linalg.yield %f : f32
  } -> tensor<4x8xf32>
  %14 = linalg.softmax dimension(1) ins(%13 : tensor<4x8xf32>) outs(%t : tensor<4x8xf32>) -> tensor<4x8xf32>
  %15 = linalg.pack %t padding_value(%pad : f32) outer_dims_perm = [1, 0] inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %tiles : tensor<4x8xf32> -> tensor<2x2x2x4xf32>
  %16 = linalg.unpack %15 inner_dims_pos = [0, 1] inner_tiles = [2, 4] into %t : tensor<2x2x2x4xf32> -> tensor<4x8xf32>
  return
}
