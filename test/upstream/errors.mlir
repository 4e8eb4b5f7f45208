// RUN: vyre-opt %s --split-input-file --verify-diagnostics

func.func @f(%x: f32) {
  // expected-error @+1 {{unknown op 'arith.frobnicate'}}
  %y = arith.frobnicate %x : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{gpu.set_default_device is not an op that vyre reads}}
  gpu.set_default_device %x
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{%z is not defined here}}
  %y = arith.addf %x, %z : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{operand is used with type f16, but has been previously used or defined with type f32}}
  %y = arith.addf %x, %x : f16
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{%z does not dominate its use in arith.addf}}
  %y = arith.addf %x, %z : f32
  %z = arith.addf %x, %x : f32
  return
}

// -----

func.func @f(%x: f32, %c: i1) {
  // expected-error @+1 {{%z does not dominate its use in arith.addf}}
  %y = arith.addf %x, %z : f32
  scf.if %c {
    %z = arith.addf %x, %x : f32
  }
  return
}

// -----

func.func @f(%c: i1) -> i1 {
  cf.cond_br %c, ^set, ^join
^set:
  %t = arith.constant true
  cf.br ^join
^join:
  // expected-error @+1 {{%t does not dominate its use in func.return}}
  return %t : i1
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{arith.addf has 1 results, but 2 are named}}
  %y, %z = arith.addf %x, %x : f32
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{this string is not closed}}
  %s = arith.constant {note = "never closed and rather long, which is no reason to take long} 1 : i32
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{unexpected character ';'}}
  %s = arith.constant 1 ; i32
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{location alias #nowhere is never defined}}
  %s = arith.constant 1 : i32 loc(#nowhere)
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{the values of this constant do not have the shape of tensor<2xi32>}}
  %s = arith.constant dense<[1, 2, 3]> : tensor<2xi32>
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{the file lacks the data of resource __elided__}}
  %s = arith.constant dense_resource<__elided__> : tensor<2xi32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{a block of func.func must end with a terminator}}
  %y = arith.addf %x, %x : f32
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{arith.extf: it converts a float to a wider float, not f32 to f16}}
  %y = arith.extf %x : f32 to f16
  return
}

// -----

func.func @f(%x: vector<4xi8>) {
  // expected-error @+1 {{arith.extsi: vector<4xi8> and vector<2xi32> differ in shape}}
  %y = arith.extsi %x : vector<4xi8> to vector<2xi32>
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{arith.cmpi: it compares two integers of one type}}
  %y = arith.cmpi eq, %x, %x : f32
  return
}

// -----

func.func @f(%x: f32) {
  // expected-error @+1 {{arith.select: the condition must be i1}}
  %y = arith.select %x, %x, %x : f32, f32
  return
}

// -----

func.func @f(%c: i1, %x: f32) {
  // expected-error @+1 {{scf.if: each branch must yield the result types}}
  %y = scf.if %c -> f32 {
    scf.yield %x : f32
  }
  return
}

// -----

func.func @f(%c: i1, %x: f32) {
  // expected-error @+1 {{scf.while: the operands, the first region's arguments and the yielded values}}
  scf.while (%a = %x) : (f32) -> () {
    scf.condition(%c)
  } do {
    scf.yield
  }
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{scf.forall: bounds differ in number}}
  scf.forall (%i, %j) in (4) {
  }
  return
}

// -----

func.func @f(%M: memref<4x4xf32>) {
  // expected-error @+1 {{affine.load: memref<4x4xf32> takes 2 subscripts}}
  %x = affine.load %M[0] : memref<4x4xf32>
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @+1 {{affine.max: its map takes 2 operands, but 1 are given}}
  %x = affine.max affine_map<(a, b) -> (a, b)>(%i)
  return
}

// -----

func.func @f(%i: index) {
  // expected-error @+1 {{affine.delinearize_index: expected one extent for each digit}}
  %x = affine.delinearize_index %i into (2, 3, 4) : index
  return
}

// -----

func.func @f(%M: memref<4x4xf32>, %N: memref<4x5xf32>) {
  // expected-error @+1 {{memref.copy: memref<4x4xf32> and memref<4x5xf32> differ}}
  memref.copy %M, %N : memref<4x4xf32> to memref<4x5xf32>
  return
}

// -----

func.func @f(%M: memref<4x4xf32>) {
  // expected-error @+1 {{memref.subview: the slice runs out of bounds along axis 0}}
  %s = memref.subview %M[3, 0] [2, 4] [1, 1] : memref<4x4xf32> to memref<2x4xf32, strided<[4, 1], offset: 12>>
  return
}

// -----

func.func @f(%M: memref<4x4xf32>) {
  // expected-error @+1 {{memref.reinterpret_cast: expected one offset, and a size and a stride for each axis}}
  %s = memref.reinterpret_cast %M to offset: [0], sizes: [16], strides: [4, 1] : memref<4x4xf32> to memref<16xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>) {
  // expected-error @+1 {{tensor.extract_slice: a slice of these sizes cannot have the type tensor<4x2xf32>}}
  %s = tensor.extract_slice %T[0, 0] [2, 4] [1, 1] : tensor<4x4xf32> to tensor<4x2xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>) {
  // expected-error @+1 {{tensor.collapse_shape: an axis of 15 cannot hold sizes}}
  %s = tensor.collapse_shape %T [[0, 1]] : tensor<4x4xf32> into tensor<15xf32>
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>, %x: f32) {
  // expected-error @+1 {{tensor.pad: the padded size is 5, not 4}}
  %s = tensor.pad %T low[1, 0] high[0, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %x : f32
  } : tensor<4x4xf32> to tensor<4x4xf32>
  return
}

// -----

func.func @f(%M: memref<4x4xf32>) {
  // expected-error @+1 {{bufferization.to_tensor: memref<4x4xf32> and tensor<4xf32> differ}}
  %t = bufferization.to_tensor %M : memref<4x4xf32> to tensor<4xf32>
  return
}

// -----

func.func @f(%M: memref<4x4xf32>, %N: memref<5x4xf32>) {
  // expected-error @+1 {{linalg.matmul: axis 0 of operand 1 has size 5, but must be 4}}
  linalg.matmul ins(%M, %N : memref<4x4xf32>, memref<5x4xf32>) outs(%M : memref<4x4xf32>)
  return
}

// -----

func.func @f(%M: memref<4x4xf32>) {
  // expected-error @+1 {{linalg.conv_2d: axis 0 of operand 0 has size 4, but is read up to 6}}
  linalg.conv_2d ins(%M, %M : memref<4x4xf32>, memref<4x4xf32>) outs(%M : memref<4x4xf32>)
  return
}

// -----

func.func @f(%M: memref<4x4xf32>, %H: memref<4x4xf16>) {
  // expected-error @+1 {{linalg.add: the element types of the operands differ}}
  linalg.add ins(%M, %H : memref<4x4xf32>, memref<4x4xf16>) outs(%M : memref<4x4xf32>)
  return
}

// -----

func.func @f(%T: tensor<4x4xf32>) {
  // expected-error @+1 {{linalg.copy: the results must have the types of the tensors in outs}}
  linalg.copy ins(%T : tensor<4x4xf32>) outs(%T : tensor<4x4xf32>)
  return
}

// -----

func.func @f(%M: memref<4x4xf32>) {
  // expected-error @+1 {{linalg.transpose: expected a permutation of the axes}}
  linalg.transpose ins(%M : memref<4x4xf32>) outs(%M : memref<4x4xf32>) permutation = [0, 0]
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{linalg.index: it must name a loop of a linalg op around it}}
  %i = linalg.index 0 : index
  return
}

// -----

func.func @f(%v: vector<4x2xf32>) {
  // expected-error @+1 {{vector.transpose: the result has the wrong shape}}
  %w = vector.transpose %v, [1, 0] : vector<4x2xf32> to vector<4x2xf32>
  return
}

// -----

func.func @f(%v: vector<4x2xf32>) {
  // expected-error @+1 {{vector.shape_cast: the element counts differ}}
  %w = vector.shape_cast %v : vector<4x2xf32> to vector<9xf32>
  return
}

// -----

func.func @f(%v: vector<4x2xf32>) {
  // expected-error @+1 {{vector.broadcast: vector<4x2xf32> does not stretch to vector<4x4xf32>}}
  %w = vector.broadcast %v : vector<4x2xf32> to vector<4x4xf32>
  return
}

// -----

func.func @f(%v: vector<4x2xf32>) {
  // expected-error @+1 {{vector.extract: the position is out of bounds}}
  %w = vector.extract %v[4] : vector<2xf32> from vector<4x2xf32>
  return
}

// -----

func.func @f(%v: vector<4x2xf32>) {
  // expected-error @+1 {{vector.extract_strided_slice: the slice does not lie inside the vector}}
  %w = vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : vector<4x2xf32> to vector<2x2xf32>
  return
}

// -----

func.func @f(%v: vector<4x2xf32>) {
  // expected-error @+1 {{vector.multi_reduction: the result must have the axes that are not reduced}}
  %w = vector.multi_reduction <add>, %v, %v [1] : vector<4x2xf32> to vector<4x2xf32>
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{expected three ids and three sizes}}
  gpu.launch blocks(%x, %y) in (%gx = %n, %gy = %n) threads(%t) in (%s = %n) {
  }
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{func.call: the types differ from those of @f, which is (index) -> ()}}
  func.call @f() : () -> ()
  return
}

// -----

func.func @f(%n: index) {
  // expected-error @+1 {{gpu.launch_func: there is no gpu.func @kernels::@missing}}
  gpu.launch_func @kernels::@missing blocks in (%n, %n, %n) threads in (%n, %n, %n)
  return
}

// -----

gpu.module @kernels {
  // expected-error @+1 {{gpu.func: a kernel returns nothing}}
  gpu.func @k(%x: f32) -> f32 kernel {
    gpu.return %x : f32
  }
}

// -----

func.func @f(%S: memref<8x8xf16, 3>, %i: index) {
  // expected-error @+1 {{nvgpu.ldmatrix: the result must have one row for each tile}}
  %r = nvgpu.ldmatrix %S[%i, %i] {numTiles = 4 : i32, transpose = false} : memref<8x8xf16, 3> -> vector<2x2xf16>
  return
}

// -----

func.func @f(%c: !gpu.mma_matrix<16x16xf16, "COp">) {
  // expected-error @+1 {{gpu.subgroup_mma_compute: the operands must be AOp, BOp, COp}}
  %d = gpu.subgroup_mma_compute %c, %c, %c : !gpu.mma_matrix<16x16xf16, "COp">, !gpu.mma_matrix<16x16xf16, "COp"> -> !gpu.mma_matrix<16x16xf16, "COp">
  return
}

// -----

func.func @f() {
  // expected-error @+1 {{ml_program.global_load: its state, such as a random seed, cannot be compiled}}
  %seed = ml_program.global_load @global_seed : tensor<i64>
  return
}

// -----

// expected-error @+1 {{the string of a constant must be "0x" and hexadecimal digits}}
%c = arith.constant dense<"weights"> : tensor<2xi8>
