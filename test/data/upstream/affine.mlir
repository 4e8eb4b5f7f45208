#set = affine_set<(d0)[s0] : (d0 - s0 >= 0, d0 mod 2 == 0)>
func.func @loops(%a: memref<?x?xf32>, %n: index, %x: f32, %z: memref<f32>) -> f32 {
  %sum = affine.for %i = max affine_map<()[s0] -> (0, s0 - 8)>()[%n] to min affine_map<()[s0] -> (s0, 64)>()[%n] step 2 iter_args(%acc = %x) -> f32 {
    %0 = affine.load %a[%i, symbol(%n) - 1] : memref<?x?xf32>
    %1 = affine.load %a[%i floordiv 4 + %i * symbol(%n), (%i + 1) mod 3] : memref<?x?xf32>
    affine.store %0, %a[symbol(%n), -%i + 2] : memref<?x?xf32>
    affine.store %1, %z[] : memref<f32>
    %v = affine.vector_load %a[%i, symbol(%n)] : memref<?x?xf32>, vector<4xf32>
    affine.vector_store %v, %a[%i, 4] : memref<?x?xf32>, vector<4xf32>
    affine.if #set(%i)[%n] {
      affine.store %0, %z[] : memref<f32>
    }
    %2 = affine.if #set(%i)[%n] -> f32 {
      affine.yield %0 : f32
    } else {
      affine.yield %1 : f32
    }
    affine.yield %2 : f32
  }
  affine.for %i = -2 to %n {
    affine.prefetch %a[%i, 0], read, locality<3>, data : memref<?x?xf32>
  }
  affine.parallel (%i, %j) = (0, max(0, symbol(%n) - 4)) to (symbol(%n), min(32, symbol(%n))) step (1, 4) {
    affine.parallel (%k) = (%i) to (%j + 4) {
      affine.store %x, %a[%i, %k] : memref<?x?xf32>
    }
  }
  %r:2 = affine.parallel (%i) = (0) to (8) reduce ("addf", "maximumf") -> (f32, f32) {
    affine.yield %x, %x : f32, f32
  }
  return %sum : f32
}
func.func @indices(%i: index, %n: index) {
  %0 = affine.apply affine_map<(d0)[s0] -> (d0 * s0 + s0 ceildiv 4)>(%i)[%n]
  %1 = affine.min affine_map<(d0)[s0] -> (-d0 + s0, 16)>(%i)[%n]
  %2 = affine.max affine_map<()[s0, s1] -> (s0 floordiv s1, 0)>()[%i, %n]
  %3:3 = affine.delinearize_index %i into (4, %n, 8) : index, index, index
  %4:2 = affine.delinearize_index %i into (8) : index, index
  %5 = affine.linearize_index disjoint [%i, %0] by (4, %n) : index
  %6 = affine.linearize_index [%i, %0] by (16) : index
  return
}
