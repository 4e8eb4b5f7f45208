func.func @tensors(%t: tensor<8x?xf32>, %n: index, %x: f32, %m: memref<4xf32>, %shape: tensor<1xi64>) {
  %0 = tensor.empty(%n) : tensor<?x4xf32>
  %1 = tensor.dim %t, %n : tensor<8x?xf32>
  %2 = tensor.extract_slice %t[%n, 0] [1, %n] [1, 2] : tensor<8x?xf32> to tensor<?xf32>
  %3 = tensor.insert_slice %2 into %t[0, 0] [1, %n] [1, 1] : tensor<?xf32> into tensor<8x?xf32>
  %4 = tensor.collapse_shape %t [[0, 1]] : tensor<8x?xf32> into tensor<?xf32>
  %5 = tensor.expand_shape %t [[0], [1, 2]] output_shape [8, %n, 2] : tensor<8x?xf32> into tensor<8x?x2xf32>
  %6 = tensor.pad %t nofold low[1, %n] high[2, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<8x?xf32> to tensor<11x?xf32>
  %7 = tensor.generate %n {
  ^bb0(%i: index):
    tensor.yield %x : f32
  } : tensor<?xf32>
  %8 = tensor.concat dim(0) %t, %3 : (tensor<8x?xf32>, tensor<8x?xf32>) -> tensor<16x?xf32>
  %9 = tensor.cast %t : tensor<8x?xf32> to tensor<8x4xf32>
  %10 = tensor.extract %t[%n, %n] : tensor<8x?xf32>
  %11 = tensor.insert %x into %t[%n, %n] : tensor<8x?xf32>
  %12 = tensor.from_elements %x, %10 : tensor<1x2xf32>
  %13 = tensor.splat %x : tensor<4xf32>
  %14 = tensor.reshape %t(%shape) : (tensor<8x?xf32>, tensor<1xi64>) -> tensor<?xf32>
  %15 = bufferization.to_tensor %m restrict writable : memref<4xf32> to tensor<4xf32>
  %16 = bufferization.to_buffer %13 read_only : tensor<4xf32> to memref<4xf32>
  %17 = bufferization.alloc_tensor() copy(%13) : tensor<4xf32>
  %18 = bufferization.materialize_in_destination %13 in %17 : (tensor<4xf32>, tensor<4xf32>) -> tensor<4xf32>
  bufferization.materialize_in_destination %13 in writable %m : (tensor<4xf32>, memref<4xf32>) -> ()
  %19 = tensor.from_elements %x : tensor<f32>
  %20 = tensor.expand_shape %19 [] output_shape [1, 1] : tensor<f32> into tensor<1x1xf32>
  %21 = tensor.collapse_shape %20 [] : tensor<1x1xf32> into tensor<f32>
  return
}
