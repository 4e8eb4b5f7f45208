#mk = affine_map<(m, n, k) -> (m, k)>
#kn = affine_map<(m, n, k) -> (k, n)>
#mn = affine_map<(m, n, k) -> (m, n)>
func.func @memory(%a: memref<?x?xf32>, %t: tensor<?x?xf32>, %i: index, %x: f32, %at: vector<4xi32>, %z: memref<f32>) {
  %mask = vector.create_mask %i, %i : vector<4x8xi1>
  %lanes = vector.constant_mask [3] : vector<4xi1>
  %0 = vector.transfer_read %a[%i, %i], %x : memref<?x?xf32>, vector<4x8xf32>
  %1 = vector.transfer_read %a[%i, %i], %x, %mask {in_bounds = [true, false], permutation_map = affine_map<(d0, d1) -> (d1, d0)>} : memref<?x?xf32>, vector<8x4xf32>
  %2 = vector.transfer_read %t[%i, %i], %x, %lanes {in_bounds = [false, true], permutation_map = affine_map<(d0, d1) -> (d0, 0)>} : tensor<?x?xf32>, vector<4x8xf32>
  %3 = vector.transfer_write %0, %t[%i, %i] : vector<4x8xf32>, tensor<?x?xf32>
  vector.transfer_write %0, %a[%i, %i], %mask {in_bounds = [true, true]} : vector<4x8xf32>, memref<?x?xf32>
  %4 = vector.mask %mask { vector.transfer_read %a[%i, %i], %x : memref<?x?xf32>, vector<4x8xf32> } : vector<4x8xi1> -> vector<4x8xf32>
  vector.mask %mask { vector.transfer_write %4, %a[%i, %i] : vector<4x8xf32>, memref<?x?xf32> } : vector<4x8xi1>
  %5 = vector.load %a[%i, %i] : memref<?x?xf32>, vector<4xf32>
  vector.store %5, %a[%i, %i] : memref<?x?xf32>, vector<4xf32>
  %6 = vector.maskedload %a[%i, %i], %lanes, %5 : memref<?x?xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %a[%i, %i], %lanes, %6 : memref<?x?xf32>, vector<4xi1>, vector<4xf32>
  %7 = vector.gather %a[%i, %i] [%at], %lanes, %5 : memref<?x?xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %8 = vector.transfer_read %z[], %x : memref<f32>, vector<f32>
  %9 = vector.extract %8[] : f32 from vector<f32>
  vector.transfer_write %8, %z[] : vector<f32>, memref<f32>
  return
}
func.func @values(%a: vector<4x8xf16>, %b: vector<8x2xf16>, %c: vector<4x2xf32>, %v: vector<4xf32>, %w: vector<2xf32>, %x: f32, %i: index) {
  %0 = vector.contract {indexing_maps = [#mk, #kn, #mn], iterator_types = ["parallel", "parallel", "reduction"]} %a, %b, %c : vector<4x8xf16>, vector<8x2xf16> into vector<4x2xf32>
  %1 = vector.outerproduct %v, %w, %c {kind = #vector.kind<maxnumf>} : vector<4xf32>, vector<2xf32>
  %2 = vector.outerproduct %v, %x : vector<4xf32>, f32
  %3 = vector.multi_reduction <add>, %c, %v [1] : vector<4x2xf32> to vector<4xf32>
  %4 = vector.reduction <maximumf>, %v, %x : vector<4xf32> into f32
  %5 = vector.transpose %c, [1, 0] : vector<4x2xf32> to vector<2x4xf32>
  %6 = vector.shape_cast %c : vector<4x2xf32> to vector<8xf32>
  %7 = vector.broadcast %w : vector<2xf32> to vector<4x2xf32>
  %8 = vector.splat %x : vector<4xf32>
  %9 = vector.fma %v, %8, %v : vector<4xf32>
  %10 = vector.extract %c[%i] : vector<2xf32> from vector<4x2xf32>
  %11 = vector.insert %x, %c [1, %i] : f32 into vector<4x2xf32>
  %12 = vector.extract_strided_slice %c {offsets = [2], sizes = [2], strides = [1]} : vector<4x2xf32> to vector<2x2xf32>
  %13 = vector.insert_strided_slice %w, %c {offsets = [1, 0], strides = [1]} : vector<2xf32> into vector<4x2xf32>
  %14 = vector.from_elements %x, %4 : vector<2xf32>
  %15:2 = vector.to_elements %14 : vector<2xf32>
  %16 = vector.shuffle %v, %w [0, 5, 1] : vector<4xf32>, vector<2xf32>
  %17 = vector.bitcast %w : vector<2xf32> to vector<4xf16>
  %18 = vector.step : vector<4xindex>
  %19 = vector.interleave %w, %w : vector<2xf32> -> vector<4xf32>
  %20 = vector.extractelement %v[%i : index] : vector<4xf32>
  %21 = vector.insertelement %x, %v[%i : index] : vector<4xf32>
  %22 = vector.reduction <add>, %v fastmath<reassoc> : vector<4xf32> into f32
  return
}
