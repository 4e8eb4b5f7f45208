// arith and math: flags, vector forms, and the ops that xDSL lacks.
func.func @floats(%h: f16, %x: f32, %v: vector<4xf32>, %scale: f8E8M0FNU, %q: f4E2M1FN) -> (f32, vector<4xf16>) {
  %0 = arith.extf %h fastmath<contract> : f16 to f32
  %1 = arith.truncf %x fastmath<nnan,ninf> : f32 to f16
  %2 = arith.truncf %x to_nearest_even : f32 to bf16
  %3 = arith.truncf %v : vector<4xf32> to vector<4xf16>
  %4 = arith.remf %x, %0 : f32
  %5 = arith.cmpf ogt, %v, %v fastmath<fast> : vector<4xf32>
  %6 = arith.select %5, %v, %v : vector<4xi1>, vector<4xf32>
  %7 = arith.cmpf uno, %x, %x : f32
  %8 = arith.select %7, %v, %v : vector<4xf32>
  %9 = arith.fptosi %v : vector<4xf32> to vector<4xi8>
  %10 = arith.bitcast %v : vector<4xf32> to vector<4xi32>
  %11 = arith.scaling_extf %q, %scale : f4E2M1FN, f8E8M0FNU to f32
  %12 = math.fma %x, %x, %4 fastmath<contract> : f32
  %13 = math.isnan %x : f32
  %14 = math.isinf %v : vector<4xf32>
  %15 = math.erfc %x : f32
  %16 = math.exp %v fastmath<afn> : vector<4xf32>
  %17 = math.fpowi %v, %10 : vector<4xf32>, vector<4xi32>
  %18 = arith.negf %x : f32
  return %12, %3 : f32, vector<4xf16>
}
func.func @integers(%i: i32, %v: vector<2x4xi8>, %n: index, %t: tensor<4xi8>) {
  %0 = arith.extsi %v : vector<2x4xi8> to vector<2x4xi32>
  %1 = arith.extui %t : tensor<4xi8> to tensor<4xi32>
  %2 = arith.trunci %0 overflow<nsw> : vector<2x4xi32> to vector<2x4xi16>
  %3 = arith.index_castui %i : i32 to index
  %4 = arith.index_cast %0 : vector<2x4xi32> to vector<2x4xindex>
  %5 = arith.sitofp %v : vector<2x4xi8> to vector<2x4xf16>
  %6 = arith.cmpi slt, %v, %v : vector<2x4xi8>
  %7 = arith.addi %n, %3 overflow<nsw, nuw> : index
  %8 = arith.uitofp %t : tensor<4xi8> to tensor<4xf32>
  return
}
func.func @constants() {
  %0 = arith.constant 0xFF800000 : f32
  %1 = arith.constant dense<0xFF800000> : vector<4xf32>
  %2 = arith.constant dense<[0x7C00, -0.0, 1.5]> : tensor<3xf16>
  %3 = arith.constant dense<[0.0, -0.0]> : tensor<2xf32>
  %4 = arith.constant dense<"0x0000803F00000040"> : tensor<2xf32>
  %5 = arith.constant dense<[[1, -2], [3, 255]]> : tensor<2x2xi8>
  %6 = arith.constant dense<[true, false, true]> : vector<3xi1>
  %7 = arith.constant dense<[1, -2, 7]> : tensor<3xi4>
  %8 = arith.constant 1.0e-40 : f32
  %9 = arith.constant 0.1 : bf16
  %10 = arith.constant 448.0 : f8E4M3FN
  %11 = arith.constant dense<> : tensor<0x4xf32>
  %13 = ub.poison : f32
  %14 = arith.constant 1.0e+20 : f64
  %15 = arith.constant 0.70710678118654757 : f64
  return
}
