// RUN: vyre-opt %s -p vyre-normalize,vyre-promote-fma --remarks 2>%t | filecheck %s
// RUN: filecheck %s --check-prefix=REMARK --input-file %t

!rows = tensor<64x16xf16>
!scores = tensor<64x64xf32>
!out = tensor<64x16xf32>
#id = affine_map<(i, j) -> (i, j)>
#cells = {indexing_maps = [#id, #id], iterator_types = ["parallel", "parallel"]}

// The mask becomes the range, the weights keep f32's precision, and no temporary is left.
// CHECK-LABEL: @causal
// CHECK-NOT: memref<64x64x
// CHECK: vyre.chain batch() m({{.*}}) attributes {masks, split} range {
// CHECK-NEXT: ^{{.*}}([[I:%.*]]: index):
// CHECK: [[END:%.*]] = arith.addi [[I]],
// CHECK: vyre.chain.yield {{%.*}}, [[END]]
// CHECK: } score {
// CHECK-NEXT: ^{{.*}}, [[DOT:%[^:]*]]: f32):
// CHECK-NEXT: vyre.chain.yield [[DOT]]
// CHECK: } weight {
// CHECK-NEXT: ^{{.*}}, [[E:%[^:]*]]: f32):
// CHECK-NEXT: vyre.chain.yield [[E]], [[E]]
// CHECK-NOT: vyre.contract
// CHECK-NOT: vyre.map
func.func @causal(%Q: !rows, %K: tensor<16x64xf16>, %V: !rows) -> !out {
  %lowest = arith.constant 0xFF800000 : f32
  %no_scores = arith.constant dense<0.0> : !scores
  %nothing = arith.constant dense<0.0> : !out
  %dots = linalg.matmul ins(%Q, %K : !rows, tensor<16x64xf16>) outs(%no_scores : !scores) -> !scores
  %scores = linalg.generic #cells ins(%dots : !scores) outs(%no_scores : !scores) {
  ^bb0(%dot: f32, %unused: f32):
    %i = linalg.index 0 : index
    %j = linalg.index 1 : index
    %is_later = arith.cmpi sgt, %j, %i : index
    %score = arith.select %is_later, %lowest, %dot : f32
    linalg.yield %score : f32
  } -> !scores
  %weights = linalg.softmax dimension(1) ins(%scores : !scores) outs(%no_scores : !scores) -> !scores
  %out = linalg.matmul ins(%weights, %V : !scores, !rows) outs(%nothing : !out) -> !out
  return %out : !out
}

// CHECK-LABEL: @weights_returned
// CHECK-NOT: vyre.chain
// CHECK: vyre.contract
// CHECK: vyre.map
// CHECK: vyre.contract
func.func @weights_returned(%Q: !rows, %K: tensor<16x64xf16>, %V: !rows) -> (!out, !scores) {
  %no_scores = arith.constant dense<0.0> : !scores
  %nothing = arith.constant dense<0.0> : !out
  %dots = linalg.matmul ins(%Q, %K : !rows, tensor<16x64xf16>) outs(%no_scores : !scores) -> !scores
  %weights = linalg.softmax dimension(1) ins(%dots : !scores) outs(%no_scores : !scores) -> !scores
  // REMARK: remark: not fused with the product that gives its scores: {{.*}} needed elsewhere too
  %out = linalg.matmul ins(%weights, %V : !scores, !rows) outs(%nothing : !out) -> !out
  return %out, %weights : !out, !scores
}

// A softmax down the columns is not known when a row is.
// CHECK-LABEL: @other_axis
// CHECK-NOT: vyre.chain
// CHECK: return
func.func @other_axis(%Q: !rows, %K: tensor<16x64xf16>, %V: !rows) -> !out {
  %no_scores = arith.constant dense<0.0> : !scores
  %nothing = arith.constant dense<0.0> : !out
  %dots = linalg.matmul ins(%Q, %K : !rows, tensor<16x64xf16>) outs(%no_scores : !scores) -> !scores
  %weights = linalg.softmax dimension(0) ins(%dots : !scores) outs(%no_scores : !scores) -> !scores
  %out = linalg.matmul ins(%weights, %V : !scores, !rows) outs(%nothing : !out) -> !out
  return %out : !out
}
