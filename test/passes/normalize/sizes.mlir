// RUN: vyre-opt %s -p vyre-normalize | filecheck %s

// CHECK-LABEL: @reshaped
// CHECK-NOT: arith.select
// CHECK: return
func.func @reshaped(%x: tensor<?xf32>, %inferred: i64) -> i64 {
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0 : i64
  %dim = tensor.dim %x, %c0 : tensor<?xf32>
  %size = arith.index_cast %dim : index to i64
  %is_open = arith.cmpi slt, %size, %zero : i64
  %chosen = arith.select %is_open, %inferred, %size : i64
  return %chosen : i64
}

// Only %y may be broadcast.
// CHECK-LABEL: @broadcast
// CHECK: scf.for [[I:%[^ ]*]] =
// CHECK: [[J:%.*]] = arith.select
// CHECK-NOT: arith.select
// CHECK: memref.load %x{{\[}}[[I]]]
// CHECK: memref.load %y{{\[}}[[J]]]
func.func @broadcast(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %n = tensor.dim %x, %c0 : tensor<?xf32>
  %m = tensor.dim %y, %c0 : tensor<?xf32>
  %empty = tensor.empty(%n) : tensor<?xf32>
  %sums = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%empty : tensor<?xf32>) {
  ^bb0(%unused: f32):
    %i = linalg.index 0 : index
    %x_is_one = arith.cmpi eq, %n, %c1 : index
    %y_is_one = arith.cmpi eq, %m, %c1 : index
    %at_x = arith.select %x_is_one, %c0, %i : index
    %at_y = arith.select %y_is_one, %c0, %i : index
    %a = tensor.extract %x[%at_x] : tensor<?xf32>
    %b = tensor.extract %y[%at_y] : tensor<?xf32>
    %sum = arith.addf %a, %b : f32
    linalg.yield %sum : f32
  } -> tensor<?xf32>
  return %sums : tensor<?xf32>
}
