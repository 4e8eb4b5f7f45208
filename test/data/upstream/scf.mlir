func.func @parallel(%a: memref<8x8xf32>, %n: index, %x: f32, %c: i1) -> f32 {
  scf.parallel (%i, %j) = (%n, %n) to (%n, %n) step (%n, %n) {
    memref.store %x, %a[%i, %j] : memref<8x8xf32>
  }
  %r:2 = scf.parallel (%i) = (%n) to (%n) step (%n) init (%x, %n) -> (f32, index) {
    scf.reduce(%x, %i : f32, index) {
    ^bb0(%l: f32, %r: f32):
      %s = arith.addf %l, %r : f32
      scf.reduce.return %s : f32
    }, {
    ^bb0(%l: index, %r: index):
      scf.reduce.return %l : index
    }
  }
  scf.forall (%i, %j) in (4, %n) {
    memref.store %x, %a[%i, %j] : memref<8x8xf32>
  } {mapping = [#gpu.block<y>, #gpu.block<x>]}
  %0 = scf.if %c -> f32 {
    scf.yield %x : f32
  } else {
    scf.yield %r#0 : f32
  } {note}
  %1 = scf.for %i = %n to %n step %n iter_args(%acc = %x) -> f32 {
    scf.yield %acc : f32
  }
  %2 = scf.while (%i = %n) : (index) -> index {
    scf.condition(%c) %i : index
  } do {
  ^bb0(%i: index):
    scf.yield %i : index
  }
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    scf.yield
  }
  scf.execute_region {
    scf.yield
  }
  %3 = scf.index_switch %n -> f32
  case 2 {
    scf.yield %x : f32
  }
  default {
    scf.yield %0 : f32
  }
  scf.index_switch %n
  case 1 {
    scf.yield
  }
  default {
  }
  cf.assert %c, "sizes differ"
  return %0 : f32
}
func.func @shared_outs(%t: tensor<8x8xf32>, %n: index) -> tensor<8x8xf32> {
  %0 = scf.forall (%i) = (0) to (%n) step (2) shared_outs(%out = %t) -> (tensor<8x8xf32>) {
    %rows = tensor.extract_slice %t[%i, 0] [2, 8] [1, 1] : tensor<8x8xf32> to tensor<2x8xf32>
    scf.forall.in_parallel {
      tensor.parallel_insert_slice %rows into %out[%i, 0] [2, 8] [1, 1] : tensor<2x8xf32> into tensor<8x8xf32>
    }
  } {mapping = [#gpu.thread<linear_dim_0>]}
  return %0 : tensor<8x8xf32>
}
