memref.global "private" constant @table : memref<2x2xf32> = dense<[[1.0, 2.0], [3.0, 4.0]]> {alignment = 64 : i64}
memref.global "private" @stage : memref<32xf16, 3>
memref.global @scratch : memref<4xi32> = uninitialized
func.func @views(%a: memref<8x?xf32>, %b: memref<8x?xf32>, %n: index, %x: f32, %bytes: memref<64xi8>, %shape: memref<1xindex>) {
  memref.copy %a, %b : memref<8x?xf32> to memref<8x?xf32>
  %0 = memref.cast %a : memref<8x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
  %1 = memref.subview %a[%n, 2] [1, 4] [1, %n] : memref<8x?xf32> to memref<4xf32, strided<[?], offset: ?>>
  %2 = memref.transpose %a (i, j) -> (j, i) : memref<8x?xf32> to memref<?x8xf32, strided<[1, ?]>>
  %3 = memref.collapse_shape %a [[0, 1]] : memref<8x?xf32> into memref<?xf32>
  %4 = memref.expand_shape %a [[0], [1, 2]] output_shape [8, %n, 2] : memref<8x?xf32> into memref<8x?x2xf32>
  %5 = memref.reinterpret_cast %a to offset: [%n], sizes: [2, %n], strides: [4, 1] : memref<8x?xf32> to memref<2x?xf32, strided<[4, 1], offset: ?>>
  %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %a : memref<8x?xf32> -> memref<f32>, index, index, index, index, index
  %6 = memref.view %bytes[%n][] : memref<64xi8> to memref<4xf32>
  %7 = memref.get_global @table : memref<2x2xf32>
  %8 = memref.atomic_rmw addf %x, %a[%n, %n] : (f32, memref<8x?xf32>) -> f32
  %9 = memref.atomic_rmw maxnumf %x, %a[%n, %n] : (f32, memref<8x?xf32>) -> f32
  %10 = memref.assume_alignment %a, 16 : memref<8x?xf32>
  %11 = memref.rank %a : memref<8x?xf32>
  %12 = memref.alloc(%n) {alignment = 64 : i64} : memref<?xf32>
  %13 = memref.alloca() : memref<vector<4xf32>>
  %14 = memref.memory_space_cast %a : memref<8x?xf32> to memref<8x?xf32, 1>
  %15 = memref.reshape %a(%shape) : (memref<8x?xf32>, memref<1xindex>) -> memref<?xf32>
  %16 = memref.collapse_shape %7 [[0, 1]] : memref<2x2xf32> into memref<4xf32>
  memref.prefetch %a[%n, %n], read, locality<3>, data : memref<8x?xf32>
  memref.alloca_scope {
    memref.store %x, %12[%n] {nontemporal = true} : memref<?xf32>
  }
  memref.dealloc %12 : memref<?xf32>
  return
}
