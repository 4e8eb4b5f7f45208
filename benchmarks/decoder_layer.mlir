// One Llama-style decoder layer in bf16, as torch-mlir exports it: 2048 tokens, width 4096, 32 heads over 8, SwiGLU 14336.
// The arguments are x, cos and sin, and then the layer's nine weights.
#map = affine_map<(d0, d1, d2) -> (d0, d1, d2)>
#map1 = affine_map<(d0, d1, d2) -> (d0, d1, 0)>
#map2 = affine_map<(d0, d1, d2) -> (d2)>
#map3 = affine_map<(d0, d1) -> (d0, d1)>
#map4 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map5 = affine_map<(d0, d1, d2, d3) -> (d2, d3)>
#map6 = affine_map<(d0) -> (d0)>
#map7 = affine_map<(d0, d1) -> (0, d1)>
#map8 = affine_map<(d0, d1) -> (d0, 0)>
#map9 = affine_map<(d0, d1) -> ()>
#map10 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d3, d4)>
#map11 = affine_map<(d0, d1, d2, d3, d4) -> (d0, d1, d2, d3, d4)>
#map12 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2)>
#map13 = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, 0)>
module {
  func.func @main(%arg0: tensor<1x2048x4096xbf16>, %arg1: tensor<2048x128xbf16>, %arg2: tensor<2048x128xbf16>, %arg3: tensor<4096xbf16>, %arg4: tensor<4096xbf16>, %arg5: tensor<4096x4096xbf16>, %arg6: tensor<1024x4096xbf16>, %arg7: tensor<1024x4096xbf16>, %arg8: tensor<4096x4096xbf16>, %arg9: tensor<14336x4096xbf16>, %arg10: tensor<14336x4096xbf16>, %arg11: tensor<4096x14336xbf16>) -> tensor<1x2048x4096xbf16> {
    %c2_i64 = arith.constant 2 : i64
    %c0_i64 = arith.constant 0 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %true = arith.constant true
    %cst_1 = arith.constant 1.000000e+00 : f32
    %cst_2 = arith.constant dense<0.000000e+00> : tensor<1x32x2048x2048xf32>
    %cst_3 = arith.constant dense<0.000000e+00> : tensor<f32>
    %cst_4 = arith.constant dense<0xFF800000> : tensor<f32>
    %cst_5 = arith.constant dense<true> : tensor<2048x2048xi1>
    %cst_6 = arith.constant 0xFFF0000000000000 : f64
    %cst_7 = arith.constant 0.29730177875068026 : f64
    %cst_8 = arith.constant 9.9999999999999995E-7 : f64
    %cst_9 = arith.constant 4.096000e+03 : f32
    %0 = tensor.empty() : tensor<1x2048x4096xf32>
    %1 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0 : tensor<1x2048x4096xbf16>) outs(%0 : tensor<1x2048x4096xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %117 = arith.extf %in : bf16 to f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x4096xf32>
    %2 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1 : tensor<1x2048x4096xf32>) outs(%0 : tensor<1x2048x4096xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %117 : f32
    } -> tensor<1x2048x4096xf32>
    %3 = tensor.empty() : tensor<1x2048x1xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<1x2048x1xf32>) -> tensor<1x2048x1xf32>
    %5 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%2 : tensor<1x2048x4096xf32>) outs(%4 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.addf %in, %out : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x1xf32>
    %6 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%5 : tensor<1x2048x1xf32>) outs(%3 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.divf %in, %cst_9 : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x1xf32>
    %7 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%6 : tensor<1x2048x1xf32>) outs(%3 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.truncf %cst_8 : f64 to f32
      %118 = arith.addf %in, %117 : f32
      linalg.yield %118 : f32
    } -> tensor<1x2048x1xf32>
    %8 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%7 : tensor<1x2048x1xf32>) outs(%3 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = math.rsqrt %in : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x1xf32>
    %9 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%1, %8 : tensor<1x2048x4096xf32>, tensor<1x2048x1xf32>) outs(%0 : tensor<1x2048x4096xf32>) {
    ^bb0(%in: f32, %in_44: f32, %out: f32):
      %117 = arith.mulf %in, %in_44 : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x4096xf32>
    %10 = tensor.empty() : tensor<1x2048x4096xbf16>
    %11 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%9 : tensor<1x2048x4096xf32>) outs(%10 : tensor<1x2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x4096xbf16>
    %12 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%11, %arg3 : tensor<1x2048x4096xbf16>, tensor<4096xbf16>) outs(%10 : tensor<1x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x4096xbf16>
    %13 = tensor.empty() : tensor<4096x4096xbf16>
    %transposed = linalg.transpose ins(%arg5 : tensor<4096x4096xbf16>) outs(%13 : tensor<4096x4096xbf16>) permutation = [1, 0] 
    %collapsed = tensor.collapse_shape %12 [[0, 1], [2]] : tensor<1x2048x4096xbf16> into tensor<2048x4096xbf16>
    %14 = tensor.empty() : tensor<2048x4096xf32>
    %15 = linalg.fill ins(%cst : f32) outs(%14 : tensor<2048x4096xf32>) -> tensor<2048x4096xf32>
    %16 = linalg.matmul ins(%collapsed, %transposed : tensor<2048x4096xbf16>, tensor<4096x4096xbf16>) outs(%15 : tensor<2048x4096xf32>) -> tensor<2048x4096xf32>
    %17 = tensor.empty() : tensor<2048x4096xbf16>
    %18 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%16 : tensor<2048x4096xf32>) outs(%17 : tensor<2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x4096xbf16>
    %expanded = tensor.expand_shape %18 [[0, 1], [2, 3]] output_shape [1, 2048, 32, 128] : tensor<2048x4096xbf16> into tensor<1x2048x32x128xbf16>
    %19 = tensor.empty() : tensor<1x32x2048x128xbf16>
    %transposed_10 = linalg.transpose ins(%expanded : tensor<1x2048x32x128xbf16>) outs(%19 : tensor<1x32x2048x128xbf16>) permutation = [0, 2, 1, 3] 
    %extracted_slice = tensor.extract_slice %transposed_10[0, 0, 0, 0] [1, 32, 2048, 64] [1, 1, 1, 1] : tensor<1x32x2048x128xbf16> to tensor<1x32x2048x64xbf16>
    %extracted_slice_11 = tensor.extract_slice %transposed_10[0, 0, 0, 64] [1, 32, 2048, 64] [1, 1, 1, 1] : tensor<1x32x2048x128xbf16> to tensor<1x32x2048x64xbf16>
    %20 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_10, %arg1 : tensor<1x32x2048x128xbf16>, tensor<2048x128xbf16>) outs(%19 : tensor<1x32x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x32x2048x128xbf16>
    %21 = tensor.empty() : tensor<1x32x2048x64xbf16>
    %22 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_11 : tensor<1x32x2048x64xbf16>) outs(%21 : tensor<1x32x2048x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %117 = arith.negf %in : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x32x2048x64xbf16>
    %concat = tensor.concat dim(3) %22, %extracted_slice : (tensor<1x32x2048x64xbf16>, tensor<1x32x2048x64xbf16>) -> tensor<1x32x2048x128xbf16>
    %23 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat, %arg2 : tensor<1x32x2048x128xbf16>, tensor<2048x128xbf16>) outs(%19 : tensor<1x32x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x32x2048x128xbf16>
    %24 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%20, %23 : tensor<1x32x2048x128xbf16>, tensor<1x32x2048x128xbf16>) outs(%19 : tensor<1x32x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.addf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x32x2048x128xbf16>
    %25 = tensor.empty() : tensor<4096x1024xbf16>
    %transposed_12 = linalg.transpose ins(%arg6 : tensor<1024x4096xbf16>) outs(%25 : tensor<4096x1024xbf16>) permutation = [1, 0] 
    %26 = tensor.empty() : tensor<2048x1024xf32>
    %27 = linalg.fill ins(%cst : f32) outs(%26 : tensor<2048x1024xf32>) -> tensor<2048x1024xf32>
    %28 = linalg.matmul ins(%collapsed, %transposed_12 : tensor<2048x4096xbf16>, tensor<4096x1024xbf16>) outs(%27 : tensor<2048x1024xf32>) -> tensor<2048x1024xf32>
    %29 = tensor.empty() : tensor<2048x1024xbf16>
    %30 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%28 : tensor<2048x1024xf32>) outs(%29 : tensor<2048x1024xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x1024xbf16>
    %expanded_13 = tensor.expand_shape %30 [[0, 1], [2, 3]] output_shape [1, 2048, 8, 128] : tensor<2048x1024xbf16> into tensor<1x2048x8x128xbf16>
    %31 = tensor.empty() : tensor<1x8x2048x128xbf16>
    %transposed_14 = linalg.transpose ins(%expanded_13 : tensor<1x2048x8x128xbf16>) outs(%31 : tensor<1x8x2048x128xbf16>) permutation = [0, 2, 1, 3] 
    %extracted_slice_15 = tensor.extract_slice %transposed_14[0, 0, 0, 0] [1, 8, 2048, 64] [1, 1, 1, 1] : tensor<1x8x2048x128xbf16> to tensor<1x8x2048x64xbf16>
    %extracted_slice_16 = tensor.extract_slice %transposed_14[0, 0, 0, 64] [1, 8, 2048, 64] [1, 1, 1, 1] : tensor<1x8x2048x128xbf16> to tensor<1x8x2048x64xbf16>
    %32 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_14, %arg1 : tensor<1x8x2048x128xbf16>, tensor<2048x128xbf16>) outs(%31 : tensor<1x8x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x8x2048x128xbf16>
    %33 = tensor.empty() : tensor<1x8x2048x64xbf16>
    %34 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%extracted_slice_16 : tensor<1x8x2048x64xbf16>) outs(%33 : tensor<1x8x2048x64xbf16>) {
    ^bb0(%in: bf16, %out: bf16):
      %117 = arith.negf %in : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x8x2048x64xbf16>
    %concat_17 = tensor.concat dim(3) %34, %extracted_slice_15 : (tensor<1x8x2048x64xbf16>, tensor<1x8x2048x64xbf16>) -> tensor<1x8x2048x128xbf16>
    %35 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%concat_17, %arg2 : tensor<1x8x2048x128xbf16>, tensor<2048x128xbf16>) outs(%31 : tensor<1x8x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x8x2048x128xbf16>
    %36 = linalg.generic {indexing_maps = [#map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%32, %35 : tensor<1x8x2048x128xbf16>, tensor<1x8x2048x128xbf16>) outs(%31 : tensor<1x8x2048x128xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.addf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x8x2048x128xbf16>
    %transposed_18 = linalg.transpose ins(%arg7 : tensor<1024x4096xbf16>) outs(%25 : tensor<4096x1024xbf16>) permutation = [1, 0] 
    %37 = linalg.matmul ins(%collapsed, %transposed_18 : tensor<2048x4096xbf16>, tensor<4096x1024xbf16>) outs(%27 : tensor<2048x1024xf32>) -> tensor<2048x1024xf32>
    %38 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%37 : tensor<2048x1024xf32>) outs(%29 : tensor<2048x1024xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x1024xbf16>
    %expanded_19 = tensor.expand_shape %38 [[0, 1], [2, 3]] output_shape [1, 2048, 8, 128] : tensor<2048x1024xbf16> into tensor<1x2048x8x128xbf16>
    %transposed_20 = linalg.transpose ins(%expanded_19 : tensor<1x2048x8x128xbf16>) outs(%31 : tensor<1x8x2048x128xbf16>) permutation = [0, 2, 1, 3] 
    %39 = tensor.empty() : tensor<1x32x2048x128xf32>
    %40 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%24 : tensor<1x32x2048x128xbf16>) outs(%39 : tensor<1x32x2048x128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %117 = arith.extf %in : bf16 to f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x128xf32>
    %41 = tensor.empty() : tensor<1x8x2048x128xf32>
    %42 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%36 : tensor<1x8x2048x128xbf16>) outs(%41 : tensor<1x8x2048x128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %117 = arith.extf %in : bf16 to f32
      linalg.yield %117 : f32
    } -> tensor<1x8x2048x128xf32>
    %43 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_20 : tensor<1x8x2048x128xbf16>) outs(%41 : tensor<1x8x2048x128xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %117 = arith.extf %in : bf16 to f32
      linalg.yield %117 : f32
    } -> tensor<1x8x2048x128xf32>
    %44 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%40 : tensor<1x32x2048x128xf32>) outs(%39 : tensor<1x32x2048x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.truncf %cst_7 : f64 to f32
      %118 = arith.mulf %in, %117 : f32
      linalg.yield %118 : f32
    } -> tensor<1x32x2048x128xf32>
    %45 = tensor.empty() : tensor<2048xi64>
    %46 = linalg.generic {indexing_maps = [#map6], iterator_types = ["parallel"]} outs(%45 : tensor<2048xi64>) {
    ^bb0(%out: i64):
      %117 = linalg.index 0 : index
      %118 = arith.index_cast %117 : index to i64
      linalg.yield %118 : i64
    } -> tensor<2048xi64>
    %expanded_21 = tensor.expand_shape %46 [[0, 1]] output_shape [1, 2048] : tensor<2048xi64> into tensor<1x2048xi64>
    %expanded_22 = tensor.expand_shape %46 [[0, 1]] output_shape [2048, 1] : tensor<2048xi64> into tensor<2048x1xi64>
    %47 = tensor.empty() : tensor<2048x2048xi64>
    %48 = linalg.generic {indexing_maps = [#map7, #map8, #map3], iterator_types = ["parallel", "parallel"]} ins(%expanded_21, %expanded_22 : tensor<1x2048xi64>, tensor<2048x1xi64>) outs(%47 : tensor<2048x2048xi64>) {
    ^bb0(%in: i64, %in_44: i64, %out: i64):
      %117 = arith.subi %in, %in_44 : i64
      linalg.yield %117 : i64
    } -> tensor<2048x2048xi64>
    %49 = tensor.empty() : tensor<2048x2048xi1>
    %50 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%48 : tensor<2048x2048xi64>) outs(%49 : tensor<2048x2048xi1>) {
    ^bb0(%in: i64, %out: i1):
      %117 = arith.cmpi sle, %in, %c0_i64 : i64
      linalg.yield %117 : i1
    } -> tensor<2048x2048xi1>
    %51 = linalg.generic {indexing_maps = [#map3, #map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%50, %cst_5 : tensor<2048x2048xi1>, tensor<2048x2048xi1>) outs(%49 : tensor<2048x2048xi1>) {
    ^bb0(%in: i1, %in_44: i1, %out: i1):
      %117 = arith.andi %in, %in_44 : i1
      linalg.yield %117 : i1
    } -> tensor<2048x2048xi1>
    %52 = tensor.empty() : tensor<2048x2048xf32>
    %53 = linalg.generic {indexing_maps = [#map3, #map9, #map9, #map3], iterator_types = ["parallel", "parallel"]} ins(%51, %cst_3, %cst_4 : tensor<2048x2048xi1>, tensor<f32>, tensor<f32>) outs(%52 : tensor<2048x2048xf32>) {
    ^bb0(%in: i1, %in_44: f32, %in_45: f32, %out: f32):
      %117 = arith.select %in, %in_44, %in_45 : f32
      linalg.yield %117 : f32
    } -> tensor<2048x2048xf32>
    %54 = tensor.empty() : tensor<1x8x4x2048x128xf32>
    %55 = linalg.generic {indexing_maps = [#map10, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%42 : tensor<1x8x2048x128xf32>) outs(%54 : tensor<1x8x4x2048x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x8x4x2048x128xf32>
    %collapsed_23 = tensor.collapse_shape %55 [[0], [1, 2], [3], [4]] : tensor<1x8x4x2048x128xf32> into tensor<1x32x2048x128xf32>
    %56 = linalg.generic {indexing_maps = [#map10, #map11], iterator_types = ["parallel", "parallel", "parallel", "parallel", "parallel"]} ins(%43 : tensor<1x8x2048x128xf32>) outs(%54 : tensor<1x8x4x2048x128xf32>) {
    ^bb0(%in: f32, %out: f32):
      linalg.yield %in : f32
    } -> tensor<1x8x4x2048x128xf32>
    %57 = tensor.empty() : tensor<1x32x128x2048xf32>
    %transposed_24 = linalg.transpose ins(%collapsed_23 : tensor<1x32x2048x128xf32>) outs(%57 : tensor<1x32x128x2048xf32>) permutation = [0, 1, 3, 2] 
    %58 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%transposed_24 : tensor<1x32x128x2048xf32>) outs(%57 : tensor<1x32x128x2048xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.truncf %cst_7 : f64 to f32
      %118 = arith.mulf %in, %117 : f32
      linalg.yield %118 : f32
    } -> tensor<1x32x128x2048xf32>
    %collapsed_25 = tensor.collapse_shape %44 [[0, 1], [2], [3]] : tensor<1x32x2048x128xf32> into tensor<32x2048x128xf32>
    %collapsed_26 = tensor.collapse_shape %58 [[0, 1], [2], [3]] : tensor<1x32x128x2048xf32> into tensor<32x128x2048xf32>
    %59 = tensor.empty() : tensor<32x2048x2048xf32>
    %60 = linalg.fill ins(%cst : f32) outs(%59 : tensor<32x2048x2048xf32>) -> tensor<32x2048x2048xf32>
    %61 = linalg.batch_matmul ins(%collapsed_25, %collapsed_26 : tensor<32x2048x128xf32>, tensor<32x128x2048xf32>) outs(%60 : tensor<32x2048x2048xf32>) -> tensor<32x2048x2048xf32>
    %expanded_27 = tensor.expand_shape %61 [[0, 1], [2], [3]] output_shape [1, 32, 2048, 2048] : tensor<32x2048x2048xf32> into tensor<1x32x2048x2048xf32>
    %62 = tensor.empty() : tensor<1x32x2048x2048xf32>
    %63 = linalg.generic {indexing_maps = [#map4, #map5, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_27, %53 : tensor<1x32x2048x2048xf32>, tensor<2048x2048xf32>) outs(%62 : tensor<1x32x2048x2048xf32>) {
    ^bb0(%in: f32, %in_44: f32, %out: f32):
      %117 = arith.addf %in, %in_44 : f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x2048xf32>
    %64 = tensor.empty() : tensor<1x32x2048xi64>
    %65 = linalg.fill ins(%c0_i64 : i64) outs(%64 : tensor<1x32x2048xi64>) -> tensor<1x32x2048xi64>
    %66 = tensor.empty() : tensor<1x32x2048xf32>
    %67 = linalg.fill ins(%cst_0 : f32) outs(%66 : tensor<1x32x2048xf32>) -> tensor<1x32x2048xf32>
    %68:2 = linalg.generic {indexing_maps = [#map4, #map12, #map12], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%63 : tensor<1x32x2048x2048xf32>) outs(%67, %65 : tensor<1x32x2048xf32>, tensor<1x32x2048xi64>) {
    ^bb0(%in: f32, %out: f32, %out_44: i64):
      %117 = linalg.index 3 : index
      %118 = arith.index_cast %117 : index to i64
      %119 = arith.maximumf %in, %out : f32
      %120 = arith.cmpf ogt, %in, %out : f32
      %121 = arith.select %120, %118, %out_44 : i64
      linalg.yield %119, %121 : f32, i64
    } -> (tensor<1x32x2048xf32>, tensor<1x32x2048xi64>)
    %expanded_28 = tensor.expand_shape %68#0 [[0], [1], [2, 3]] output_shape [1, 32, 2048, 1] : tensor<1x32x2048xf32> into tensor<1x32x2048x1xf32>
    %69 = linalg.generic {indexing_maps = [#map4, #map13, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%63, %expanded_28 : tensor<1x32x2048x2048xf32>, tensor<1x32x2048x1xf32>) outs(%62 : tensor<1x32x2048x2048xf32>) {
    ^bb0(%in: f32, %in_44: f32, %out: f32):
      %117 = arith.subf %in, %in_44 : f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x2048xf32>
    %70 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%69 : tensor<1x32x2048x2048xf32>) outs(%62 : tensor<1x32x2048x2048xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = math.exp %in : f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x2048xf32>
    %71 = tensor.empty() : tensor<1x32x2048x1xf32>
    %72 = linalg.fill ins(%cst : f32) outs(%71 : tensor<1x32x2048x1xf32>) -> tensor<1x32x2048x1xf32>
    %73 = linalg.generic {indexing_maps = [#map4, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%70 : tensor<1x32x2048x2048xf32>) outs(%72 : tensor<1x32x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.addf %in, %out : f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x1xf32>
    %74 = linalg.generic {indexing_maps = [#map4, #map13, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%70, %73 : tensor<1x32x2048x2048xf32>, tensor<1x32x2048x1xf32>) outs(%62 : tensor<1x32x2048x2048xf32>) {
    ^bb0(%in: f32, %in_44: f32, %out: f32):
      %117 = arith.divf %in, %in_44 : f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x2048xf32>
    %75 = tensor.empty() : tensor<1x32x2048x2048xi1>
    %76 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%63 : tensor<1x32x2048x2048xf32>) outs(%75 : tensor<1x32x2048x2048xi1>) {
    ^bb0(%in: f32, %out: i1):
      %117 = arith.extf %in : f32 to f64
      %118 = arith.cmpf oeq, %117, %cst_6 : f64
      linalg.yield %118 : i1
    } -> tensor<1x32x2048x2048xi1>
    %77 = tensor.empty() : tensor<1x32x2048x1xi1>
    %78 = linalg.fill ins(%true : i1) outs(%77 : tensor<1x32x2048x1xi1>) -> tensor<1x32x2048x1xi1>
    %79 = linalg.generic {indexing_maps = [#map4, #map13], iterator_types = ["parallel", "parallel", "parallel", "reduction"]} ins(%76 : tensor<1x32x2048x2048xi1>) outs(%78 : tensor<1x32x2048x1xi1>) {
    ^bb0(%in: i1, %out: i1):
      %117 = arith.andi %in, %out : i1
      linalg.yield %117 : i1
    } -> tensor<1x32x2048x1xi1>
    %80 = linalg.generic {indexing_maps = [#map13, #map4, #map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%79, %cst_2, %74 : tensor<1x32x2048x1xi1>, tensor<1x32x2048x2048xf32>, tensor<1x32x2048x2048xf32>) outs(%62 : tensor<1x32x2048x2048xf32>) {
    ^bb0(%in: i1, %in_44: f32, %in_45: f32, %out: f32):
      %117 = arith.select %in, %in_44, %in_45 : f32
      linalg.yield %117 : f32
    } -> tensor<1x32x2048x2048xf32>
    %collapsed_29 = tensor.collapse_shape %80 [[0, 1], [2], [3]] : tensor<1x32x2048x2048xf32> into tensor<32x2048x2048xf32>
    %collapsed_30 = tensor.collapse_shape %56 [[0, 1, 2], [3], [4]] : tensor<1x8x4x2048x128xf32> into tensor<32x2048x128xf32>
    %81 = tensor.empty() : tensor<32x2048x128xf32>
    %82 = linalg.fill ins(%cst : f32) outs(%81 : tensor<32x2048x128xf32>) -> tensor<32x2048x128xf32>
    %83 = linalg.batch_matmul ins(%collapsed_29, %collapsed_30 : tensor<32x2048x2048xf32>, tensor<32x2048x128xf32>) outs(%82 : tensor<32x2048x128xf32>) -> tensor<32x2048x128xf32>
    %expanded_31 = tensor.expand_shape %83 [[0, 1], [2], [3]] output_shape [1, 32, 2048, 128] : tensor<32x2048x128xf32> into tensor<1x32x2048x128xf32>
    %84 = linalg.generic {indexing_maps = [#map4, #map4], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%expanded_31 : tensor<1x32x2048x128xf32>) outs(%19 : tensor<1x32x2048x128xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<1x32x2048x128xbf16>
    %85 = tensor.empty() : tensor<1x2048x32x128xbf16>
    %transposed_32 = linalg.transpose ins(%84 : tensor<1x32x2048x128xbf16>) outs(%85 : tensor<1x2048x32x128xbf16>) permutation = [0, 2, 1, 3] 
    %transposed_33 = linalg.transpose ins(%arg8 : tensor<4096x4096xbf16>) outs(%13 : tensor<4096x4096xbf16>) permutation = [1, 0] 
    %collapsed_34 = tensor.collapse_shape %transposed_32 [[0, 1], [2, 3]] : tensor<1x2048x32x128xbf16> into tensor<2048x4096xbf16>
    %86 = linalg.matmul ins(%collapsed_34, %transposed_33 : tensor<2048x4096xbf16>, tensor<4096x4096xbf16>) outs(%15 : tensor<2048x4096xf32>) -> tensor<2048x4096xf32>
    %87 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%86 : tensor<2048x4096xf32>) outs(%17 : tensor<2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x4096xbf16>
    %expanded_35 = tensor.expand_shape %87 [[0, 1], [2]] output_shape [1, 2048, 4096] : tensor<2048x4096xbf16> into tensor<1x2048x4096xbf16>
    %88 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%arg0, %expanded_35 : tensor<1x2048x4096xbf16>, tensor<1x2048x4096xbf16>) outs(%10 : tensor<1x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.addf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x4096xbf16>
    %89 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%88 : tensor<1x2048x4096xbf16>) outs(%0 : tensor<1x2048x4096xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %117 = arith.extf %in : bf16 to f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x4096xf32>
    %90 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89 : tensor<1x2048x4096xf32>) outs(%0 : tensor<1x2048x4096xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = math.fpowi %in, %c2_i64 : f32, i64
      linalg.yield %117 : f32
    } -> tensor<1x2048x4096xf32>
    %91 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction"]} ins(%90 : tensor<1x2048x4096xf32>) outs(%4 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.addf %in, %out : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x1xf32>
    %92 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%91 : tensor<1x2048x1xf32>) outs(%3 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.divf %in, %cst_9 : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x1xf32>
    %93 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%92 : tensor<1x2048x1xf32>) outs(%3 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.truncf %cst_8 : f64 to f32
      %118 = arith.addf %in, %117 : f32
      linalg.yield %118 : f32
    } -> tensor<1x2048x1xf32>
    %94 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%93 : tensor<1x2048x1xf32>) outs(%3 : tensor<1x2048x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = math.rsqrt %in : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x1xf32>
    %95 = linalg.generic {indexing_maps = [#map, #map1, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%89, %94 : tensor<1x2048x4096xf32>, tensor<1x2048x1xf32>) outs(%0 : tensor<1x2048x4096xf32>) {
    ^bb0(%in: f32, %in_44: f32, %out: f32):
      %117 = arith.mulf %in, %in_44 : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x4096xf32>
    %96 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%95 : tensor<1x2048x4096xf32>) outs(%10 : tensor<1x2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x4096xbf16>
    %97 = linalg.generic {indexing_maps = [#map, #map2, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%96, %arg4 : tensor<1x2048x4096xbf16>, tensor<4096xbf16>) outs(%10 : tensor<1x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x4096xbf16>
    %98 = tensor.empty() : tensor<4096x14336xbf16>
    %transposed_36 = linalg.transpose ins(%arg9 : tensor<14336x4096xbf16>) outs(%98 : tensor<4096x14336xbf16>) permutation = [1, 0] 
    %collapsed_37 = tensor.collapse_shape %97 [[0, 1], [2]] : tensor<1x2048x4096xbf16> into tensor<2048x4096xbf16>
    %99 = tensor.empty() : tensor<2048x14336xf32>
    %100 = linalg.fill ins(%cst : f32) outs(%99 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %101 = linalg.matmul ins(%collapsed_37, %transposed_36 : tensor<2048x4096xbf16>, tensor<4096x14336xbf16>) outs(%100 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %102 = tensor.empty() : tensor<2048x14336xbf16>
    %103 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%101 : tensor<2048x14336xf32>) outs(%102 : tensor<2048x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x14336xbf16>
    %expanded_38 = tensor.expand_shape %103 [[0, 1], [2]] output_shape [1, 2048, 14336] : tensor<2048x14336xbf16> into tensor<1x2048x14336xbf16>
    %104 = tensor.empty() : tensor<1x2048x14336xf32>
    %105 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%expanded_38 : tensor<1x2048x14336xbf16>) outs(%104 : tensor<1x2048x14336xf32>) {
    ^bb0(%in: bf16, %out: f32):
      %117 = arith.extf %in : bf16 to f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x14336xf32>
    %106 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%105 : tensor<1x2048x14336xf32>) outs(%104 : tensor<1x2048x14336xf32>) {
    ^bb0(%in: f32, %out: f32):
      %117 = arith.negf %in : f32
      %118 = math.exp %117 : f32
      %119 = arith.addf %118, %cst_1 : f32
      %120 = arith.divf %cst_1, %119 : f32
      linalg.yield %120 : f32
    } -> tensor<1x2048x14336xf32>
    %107 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%105, %106 : tensor<1x2048x14336xf32>, tensor<1x2048x14336xf32>) outs(%104 : tensor<1x2048x14336xf32>) {
    ^bb0(%in: f32, %in_44: f32, %out: f32):
      %117 = arith.mulf %in, %in_44 : f32
      linalg.yield %117 : f32
    } -> tensor<1x2048x14336xf32>
    %108 = tensor.empty() : tensor<1x2048x14336xbf16>
    %109 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%107 : tensor<1x2048x14336xf32>) outs(%108 : tensor<1x2048x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x14336xbf16>
    %transposed_39 = linalg.transpose ins(%arg10 : tensor<14336x4096xbf16>) outs(%98 : tensor<4096x14336xbf16>) permutation = [1, 0] 
    %110 = linalg.matmul ins(%collapsed_37, %transposed_39 : tensor<2048x4096xbf16>, tensor<4096x14336xbf16>) outs(%100 : tensor<2048x14336xf32>) -> tensor<2048x14336xf32>
    %111 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%110 : tensor<2048x14336xf32>) outs(%102 : tensor<2048x14336xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x14336xbf16>
    %expanded_40 = tensor.expand_shape %111 [[0, 1], [2]] output_shape [1, 2048, 14336] : tensor<2048x14336xbf16> into tensor<1x2048x14336xbf16>
    %112 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%109, %expanded_40 : tensor<1x2048x14336xbf16>, tensor<1x2048x14336xbf16>) outs(%108 : tensor<1x2048x14336xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.mulf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x14336xbf16>
    %113 = tensor.empty() : tensor<14336x4096xbf16>
    %transposed_41 = linalg.transpose ins(%arg11 : tensor<4096x14336xbf16>) outs(%113 : tensor<14336x4096xbf16>) permutation = [1, 0] 
    %collapsed_42 = tensor.collapse_shape %112 [[0, 1], [2]] : tensor<1x2048x14336xbf16> into tensor<2048x14336xbf16>
    %114 = linalg.matmul ins(%collapsed_42, %transposed_41 : tensor<2048x14336xbf16>, tensor<14336x4096xbf16>) outs(%15 : tensor<2048x4096xf32>) -> tensor<2048x4096xf32>
    %115 = linalg.generic {indexing_maps = [#map3, #map3], iterator_types = ["parallel", "parallel"]} ins(%114 : tensor<2048x4096xf32>) outs(%17 : tensor<2048x4096xbf16>) {
    ^bb0(%in: f32, %out: bf16):
      %117 = arith.truncf %in : f32 to bf16
      linalg.yield %117 : bf16
    } -> tensor<2048x4096xbf16>
    %expanded_43 = tensor.expand_shape %115 [[0, 1], [2]] output_shape [1, 2048, 4096] : tensor<2048x4096xbf16> into tensor<1x2048x4096xbf16>
    %116 = linalg.generic {indexing_maps = [#map, #map, #map], iterator_types = ["parallel", "parallel", "parallel"]} ins(%88, %expanded_43 : tensor<1x2048x4096xbf16>, tensor<1x2048x4096xbf16>) outs(%10 : tensor<1x2048x4096xbf16>) {
    ^bb0(%in: bf16, %in_44: bf16, %out: bf16):
      %117 = arith.addf %in, %in_44 : bf16
      linalg.yield %117 : bf16
    } -> tensor<1x2048x4096xbf16>
    return %116 : tensor<1x2048x4096xbf16>
  }
}
