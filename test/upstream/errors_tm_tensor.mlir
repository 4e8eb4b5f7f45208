// RUN: vyre-opt %s --split-input-file --verify-diagnostics

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{expected one input and two outputs}}
  tm_tensor.scan dimension(0) inclusive(true) ins(%t : tensor<4xf32>) outs(%t : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @f(%R: memref<4xf32>, %t: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{expected only tensors or only memrefs}}
  tm_tensor.scan dimension(0) inclusive(true) ins(%R : memref<4xf32>) outs(%t, %s : tensor<4xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>, tensor<f32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{the results must match outs}}
  tm_tensor.scan dimension(0) inclusive(true) ins(%t : tensor<4xf32>) outs(%t, %s : tensor<4xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  }
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{the dimension is out of range}}
  tm_tensor.scan dimension(1) inclusive(true) ins(%t : tensor<4xf32>) outs(%t, %s : tensor<4xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>, tensor<f32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %u: tensor<8xf32>, %s: tensor<f32>) {
  // expected-error @+1 {{the first output must have the input's shape}}
  tm_tensor.scan dimension(0) inclusive(true) ins(%t : tensor<4xf32>) outs(%u, %s : tensor<8xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<8xf32>, tensor<f32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{one element for each row}}
  tm_tensor.scan dimension(0) inclusive(true) ins(%t : tensor<4xf32>) outs(%t, %t : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %s: tensor<f32>, %k: tensor<4xi32>) {
  // expected-error @+1 {{the element types of the operands differ}}
  tm_tensor.scan dimension(0) inclusive(true) ins(%k : tensor<4xi32>) outs(%t, %s : tensor<4xf32>, tensor<f32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>, tensor<f32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{the body must take (f32, f32) and yield i1}}
  tm_tensor.sort dimension(0) outs(%t : tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %u: tensor<8xf32>, %k: tensor<4xi32>) {
  // expected-error @+1 {{the indices must be integers: a row for each update}}
  tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) ins(%t, %k : tensor<4xf32>, tensor<4xi32>) outs(%u : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<8xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %T: tensor<4x4xf32>, %L: tensor<4x2xi32>) {
  // expected-error @+1 {{dimension_map must name distinct axes}}
  tm_tensor.scatter {dimension_map = array<i64: 0, 0>} unique_indices(true) ins(%t, %L : tensor<4xf32>, tensor<4x2xi32>) outs(%T : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %T: tensor<4x4xf32>, %K: tensor<4x1xi32>) {
  // expected-error @+1 {{each axis needs an index}}
  tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) ins(%t, %K : tensor<4xf32>, tensor<4x1xi32>) outs(%T : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>, %K: tensor<4x1xi32>, %W: tensor<4x8xf32>) {
  // expected-error @+1 {{an update exceeds the output}}
  tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) ins(%W, %K : tensor<4x8xf32>, tensor<4x1xi32>) outs(%T : tensor<4x4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%u: tensor<8xf32>, %k: tensor<4xi32>, %K: tensor<4x1xi32>) {
  // expected-error @+1 {{the updates must have the output's element type}}
  tm_tensor.scatter {dimension_map = array<i64: 0>} unique_indices(true) ins(%k, %K : tensor<4xi32>, tensor<4x1xi32>) outs(%u : tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<8xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %u: tensor<8xf32>) {
  // expected-error @+1 {{the outputs must have one shape}}
  tm_tensor.sort dimension(0) outs(%t, %u : tensor<4xf32>, tensor<8xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>, tensor<8xf32>
  return
}

// -----

func.func @f(%u: tensor<8xf32>, %k: tensor<4xi32>) {
  // expected-error @+1 {{the shapes may differ only}}
  tm_tensor.topk dimension(0) ins(%u : tensor<8xf32>) outs(%u, %k : tensor<8xf32>, tensor<4xi32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<8xf32>, tensor<4xi32>
  return
}

// -----

func.func @f(%u: tensor<8xf32>, %k: tensor<4xi32>) {
  // expected-error @+1 {{each input must have its output's element type}}
  tm_tensor.topk dimension(0) ins(%u : tensor<8xf32>) outs(%k, %k : tensor<4xi32>, tensor<4xi32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xi32>, tensor<4xi32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>, %u: tensor<8xf32>) {
  // expected-error @+1 {{the indices must be integers}}
  tm_tensor.topk dimension(0) ins(%u : tensor<8xf32>) outs(%t, %t : tensor<4xf32>, tensor<4xf32>) {
  ^bb0(%a: f32, %b: f32):
    tm_tensor.yield %a : f32
  } -> tensor<4xf32>, tensor<4xf32>
  return
}

// -----

func.func @f(%t: tensor<4xf32>) {
  // expected-error @+1 {{the operands need one rank, of 2 or more}}
  tm_tensor.attention ins(%t, %t, %t : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) outs(%t : tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>, %W: tensor<4x8xf32>) {
  // expected-error @+1 {{the shape of operand 1 does not suit}}
  tm_tensor.attention ins(%T, %W, %T : tensor<4x4xf32>, tensor<4x8xf32>, tensor<4x4xf32>) outs(%T : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>, %I: tensor<4x4xi32>) {
  // expected-error @+1 {{the elements must be floats}}
  tm_tensor.attention ins(%T, %T, %I : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xi32>) outs(%T : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>) {
  // expected-error @+1 {{put a scale into Q}}
  tm_tensor.attention {is_causal = true} ins(%T, %T, %T : tensor<4x4xf32>, tensor<4x4xf32>, tensor<4x4xf32>) outs(%T : tensor<4x4xf32>) -> tensor<4x4xf32>
  return
}
