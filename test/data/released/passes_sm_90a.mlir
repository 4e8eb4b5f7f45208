// after: vyre-normalize
builtin.module {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) {
    %0 = arith.constant 0 : index
    %1 = arith.constant 64 : index
    %2 = arith.constant 1 : index
    scf.for %3 = %0 to %1 step %2 {
      scf.for %4 = %0 to %1 step %2 {
        scf.for %5 = %0 to %1 step %2 {
          %6 = memref.load %A[%3, %5] : memref<64x64xf16>
          %7 = memref.load %B[%5, %4] : memref<64x64xf16>
          %8 = memref.load %C[%3, %4] : memref<64x64xf32>
          %9 = arith.extf %6 : f16 to f32
          %10 = arith.extf %7 : f16 to f32
          %11 = arith.mulf %9, %10 : f32
          %12 = arith.addf %8, %11 : f32
          memref.store %12, %C[%3, %4] : memref<64x64xf32>
        }
      } {vyre.parallel}
    } {vyre.parallel}
    scf.for %13 = %0 to %1 step %2 {
      %14 = memref.load %D[%13] : memref<64xf32>
      %15 = math.absf %14 : f32
      memref.store %15, %D[%13] : memref<64xf32>
    } {vyre.parallel}
    func.return
  }
}
// -----
// after: vyre-promote-fma
builtin.module {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) {
    %0 = arith.constant 64 : index
    vyre.contract batch() m(%0) n(%0) k(%0) lhs {
    ^bb0(%1: index, %2: index):
      %3 = memref.load %A[%1, %2] : memref<64x64xf16>
      vyre.yield %3 : f16
    } rhs {
    ^bb0(%4: index, %5: index):
      %6 = memref.load %B[%5, %4] : memref<64x64xf16>
      vyre.yield %6 : f16
    } result {
    ^bb0(%7: index, %8: index, %9: f32):
      %10 = memref.load %C[%7, %8] : memref<64x64xf32>
      %11 = arith.addf %10, %9 : f32
      memref.store %11, %C[%7, %8] : memref<64x64xf32>
      vyre.yield
    }
    %12 = arith.constant 0 : index
    %13 = arith.constant 1 : index
    scf.for %14 = %12 to %0 step %13 {
      %15 = memref.load %D[%14] : memref<64xf32>
      %16 = math.absf %15 : f32
      memref.store %16, %D[%14] : memref<64xf32>
    } {vyre.parallel}
    func.return
  }
}
// -----
// after: vyre-plan{arch=sm_90a tile=64,16,64}
builtin.module attributes {vyre.target = "sm_90a", vyre.sm_count = 132 : i64} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    vyre.contract batch() m(%0) n(%0) k(%0) attributes {schedule = {path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}} lhs {
    ^bb0(%1: index, %2: index):
      %3 = memref.load %A[%1, %2] : memref<64x64xf16>
      vyre.yield %3 : f16
    } rhs {
    ^bb0(%4: index, %5: index):
      %6 = memref.load %B[%5, %4] : memref<64x64xf16>
      vyre.yield %6 : f16
    } result {
    ^bb0(%7: index, %8: index, %9: f32):
      %10 = memref.load %C[%7, %8] : memref<64x64xf32>
      %11 = arith.addf %10, %9 : f32
      memref.store %11, %C[%7, %8] : memref<64x64xf32>
      vyre.yield
    }
    %12 = arith.constant 0 : index
    %13 = arith.constant 1 : index
    scf.for %14 = %12 to %0 step %13 {
      %15 = memref.load %D[%14] : memref<64xf32>
      %16 = math.absf %15 : f32
      memref.store %16, %D[%14] : memref<64xf32>
    } {vyre.parallel}
    func.return
  }
}
// -----
// after: vyre-tile
builtin.module attributes {vyre.target = "sm_90a", vyre.sm_count = 132 : i64} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.reinterpret_cast %A to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %2 = vyre.tensor_map %1 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>
    %3 = memref.reinterpret_cast %B to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %4 = vyre.tensor_map %3 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>
    %5 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %6 = vyre.tensor_map %5 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
    %7 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %8 = vyre.tensor_map %7 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
    %9 = arith.constant 4 : index
    %10 = arith.constant 1 : index
    %11 = arith.constant 256 : index
    gpu.launch blocks(%12, %13, %14) in (%15 = %9, %16 = %10, %17 = %10) threads(%18, %19, %20) in (%21 = %11, %22 = %10, %23 = %10) {
      %24 = vyre.stage : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %25 = vyre.stage : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %26 = vyre.stage : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>
      %27 = vyre.stage : memref<8xi64, 3 : i64>
      %28 = vyre.stage : memref<8xi64, 3 : i64>
      %29 = arith.constant 0 : index
      %30 = arith.cmpi eq, %18, %29 : index
      %31 = arith.constant 1 : index
      %32 = arith.constant 2 : index
      %33 = arith.constant 3 : index
      %34 = arith.constant 4 : index
      %35 = arith.constant 5 : index
      %36 = arith.constant 6 : index
      %37 = arith.constant 7 : index
      scf.if %30 {
        vyre.mbarrier_init %27[%29] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%29] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%31] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%31] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%32] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%32] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%33] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%33] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%34] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%34] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%35] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%35] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%36] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%36] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%37] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%37] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init_fence
      }
      gpu.barrier
      %38 = arith.constant 128 : index
      %39 = arith.divui %18, %38 : index
      %40 = arith.cmpi slt, %39, %31 : index
      %41 = arith.constant 0 : i32
      %42 = arith.constant 0.000000e+00 : f32
      %43 = arith.constant 64 : index
      %44 = arith.muli %39, %43 : index
      %45 = arith.constant 16 : index
      %46 = arith.constant 32 : index
      %47 = arith.constant 48 : index
      %48 = arith.constant 1 : i32
      %49 = arith.constant 7 : i32
      %50 = arith.remui %18, %46 : index
      %51 = arith.cmpi slt, %50, %31 : index
      %52 = arith.divui %18, %46 : index
      %53 = arith.remui %52, %34 : index
      %54 = arith.muli %53, %45 : index
      %55 = arith.divui %50, %34 : index
      %56 = arith.addi %44, %54 : index
      %57 = arith.addi %56, %55 : index
      %58 = arith.remui %18, %34 : index
      %59 = arith.muli %58, %32 : index
      %60 = arith.constant 8 : index
      %61 = arith.addi %57, %60 : index
      %62 = arith.cmpi eq, %50, %29 : index
      %63 = arith.addi %55, %60 : index
      %64 = arith.addi %59, %60 : index
      %65 = arith.cmpi eq, %18, %38 : index
      %66 = arith.constant 10240 : index
      scf.if %40 {
        %67, %68 = scf.for %69 = %12 to %34 step %34 iter_args(%70 = %41, %71 = %41) -> (i32, i32) {
          %72 = vyre.fill %42 : f32 -> !vyre.fragment<acc, 64x16xf32>
          %73 = arith.index_cast %70 : i32 to index
          %74 = arith.index_cast %71 : i32 to index
          vyre.mbarrier_wait %27[%73] parity %74 : memref<8xi64, 3 : i64>
          %75 = vyre.warpgroup_fence %72 : !vyre.fragment<acc, 64x16xf32>
          %76 = vyre.descriptor %25[%73, %29, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %77 = vyre.descriptor %24[%73, %44, %29] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %78 = vyre.warpgroup_mma %77, %76, %75 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %79 = vyre.descriptor %25[%73, %45, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %80 = vyre.descriptor %24[%73, %44, %45] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %81 = vyre.warpgroup_mma %80, %79, %78 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %82 = vyre.descriptor %25[%73, %46, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %83 = vyre.descriptor %24[%73, %44, %46] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %84 = vyre.warpgroup_mma %83, %82, %81 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %85 = vyre.descriptor %25[%73, %47, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %86 = vyre.descriptor %24[%73, %44, %47] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %87 = vyre.warpgroup_mma %86, %85, %84 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          vyre.warpgroup_commit
          %88 = arith.xori %71, %48 : i32
          %89 = arith.addi %70, %48 : i32
          %90 = arith.cmpi eq, %70, %49 : i32
          %91 = arith.select %90, %41, %89 : i32
          %92 = arith.select %90, %88, %71 : i32
          %93 = vyre.warpgroup_wait 0, %87 : !vyre.fragment<acc, 64x16xf32>
          scf.if %51 {
            vyre.mbarrier_arrive %28[%73] : memref<8xi64, 3 : i64>
          }
          %94, %95, %96, %97, %98, %99, %100, %101 = vyre.unpack %93 : !vyre.fragment<acc, 64x16xf32> -> f32, f32, f32, f32, f32, f32, f32, f32
          %102 = arith.muli %45, %69 : index
          %103 = arith.addi %59, %102 : index
          %104 = vector.load %C[%57, %103] : memref<64x64xf32>, vector<2xf32>
          %105 = vector.load %C[%61, %103] : memref<64x64xf32>, vector<2xf32>
          %106 = arith.addi %103, %60 : index
          %107 = vector.load %C[%57, %106] : memref<64x64xf32>, vector<2xf32>
          %108 = vector.load %C[%61, %106] : memref<64x64xf32>, vector<2xf32>
          %109 = vector.extract %104[0] : f32 from vector<2xf32>
          %110 = vector.extract %104[1] : f32 from vector<2xf32>
          %111 = arith.addf %109, %94 : f32
          %112 = arith.addf %110, %95 : f32
          %113 = vector.from_elements %111, %112 : vector<2xf32>
          %114 = vector.extract %105[0] : f32 from vector<2xf32>
          %115 = vector.extract %105[1] : f32 from vector<2xf32>
          %116 = arith.addf %114, %96 : f32
          %117 = arith.addf %115, %97 : f32
          %118 = vector.from_elements %116, %117 : vector<2xf32>
          %119 = vector.extract %107[0] : f32 from vector<2xf32>
          %120 = vector.extract %107[1] : f32 from vector<2xf32>
          %121 = arith.addf %119, %98 : f32
          %122 = arith.addf %120, %99 : f32
          %123 = vector.from_elements %121, %122 : vector<2xf32>
          %124 = vector.extract %108[0] : f32 from vector<2xf32>
          %125 = vector.extract %108[1] : f32 from vector<2xf32>
          %126 = arith.addf %124, %100 : f32
          %127 = arith.addf %125, %101 : f32
          %128 = vector.from_elements %126, %127 : vector<2xf32>
          scf.if %62 {
            vyre.tma_wait 0 read
          }
          vyre.warp_barrier
          vector.store %113, %26[%52, %29, %55, %59] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %118, %26[%52, %29, %63, %59] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %123, %26[%52, %29, %55, %64] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %128, %26[%52, %29, %63, %64] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vyre.proxy_fence
          vyre.warp_barrier
          scf.if %62 {
            vyre.tma_store %26[%52, %29, %29, %29] to %6[%56, %102] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
            vyre.tma_commit
          }
          scf.yield %91, %92 : i32, i32
        }
        scf.if %62 {
          vyre.tma_wait 0 read
        }
      } else {
        scf.if %65 {
          %129, %130 = scf.for %131 = %12 to %34 step %34 iter_args(%132 = %41, %133 = %48) -> (i32, i32) {
            %134 = arith.index_cast %132 : i32 to index
            %135 = arith.index_cast %133 : i32 to index
            vyre.mbarrier_wait %28[%134] parity %135 : memref<8xi64, 3 : i64>
            vyre.mbarrier_arrive %27[%134] expect %66 : memref<8xi64, 3 : i64>
            vyre.tma_load %2[%29, %29] to %24[%134, %29, %29] barrier %27[%134] : !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>, memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64>, memref<8xi64, 3 : i64>
            %136 = arith.muli %45, %131 : index
            vyre.tma_load %4[%29, %136] to %25[%134, %29, %29] barrier %27[%134] : !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>, memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64>, memref<8xi64, 3 : i64>
            vyre.tma_prefetch %8[%29, %136] : !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
            %137 = arith.xori %133, %48 : i32
            %138 = arith.addi %132, %48 : i32
            %139 = arith.cmpi eq, %132, %49 : i32
            %140 = arith.select %139, %41, %138 : i32
            %141 = arith.select %139, %137, %133 : i32
            scf.yield %140, %141 : i32, i32
          }
        }
      }
      gpu.terminator
    } {vyre.min_blocks = 1 : i64, vyre.schedule = {path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}}
    %142 = arith.constant 0 : index
    %143 = arith.constant 1 : index
    scf.for %144 = %142 to %0 step %143 {
      %145 = memref.load %D[%144] : memref<64xf32>
      %146 = math.absf %145 : f32
      memref.store %146, %D[%144] : memref<64xf32>
    } {vyre.parallel}
    func.return
  }
}
// -----
// after: vyre-map-loops{arch=sm_90a}
builtin.module attributes {vyre.target = "sm_90a", vyre.sm_count = 132 : i64} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.reinterpret_cast %A to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %2 = vyre.tensor_map %1 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>
    %3 = memref.reinterpret_cast %B to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %4 = vyre.tensor_map %3 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>
    %5 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %6 = vyre.tensor_map %5 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
    %7 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %8 = vyre.tensor_map %7 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
    %9 = arith.constant 4 : index
    %10 = arith.constant 1 : index
    %11 = arith.constant 256 : index
    gpu.launch blocks(%12, %13, %14) in (%15 = %9, %16 = %10, %17 = %10) threads(%18, %19, %20) in (%21 = %11, %22 = %10, %23 = %10) {
      %24 = vyre.stage : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %25 = vyre.stage : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %26 = vyre.stage : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>
      %27 = vyre.stage : memref<8xi64, 3 : i64>
      %28 = vyre.stage : memref<8xi64, 3 : i64>
      %29 = arith.constant 0 : index
      %30 = arith.cmpi eq, %18, %29 : index
      %31 = arith.constant 1 : index
      %32 = arith.constant 2 : index
      %33 = arith.constant 3 : index
      %34 = arith.constant 4 : index
      %35 = arith.constant 5 : index
      %36 = arith.constant 6 : index
      %37 = arith.constant 7 : index
      scf.if %30 {
        vyre.mbarrier_init %27[%29] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%29] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%31] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%31] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%32] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%32] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%33] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%33] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%34] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%34] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%35] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%35] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%36] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%36] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %27[%37] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %28[%37] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init_fence
      }
      gpu.barrier
      %38 = arith.constant 128 : index
      %39 = arith.divui %18, %38 : index
      %40 = arith.cmpi slt, %39, %31 : index
      %41 = arith.constant 0 : i32
      %42 = arith.constant 0.000000e+00 : f32
      %43 = arith.constant 64 : index
      %44 = arith.muli %39, %43 : index
      %45 = arith.constant 16 : index
      %46 = arith.constant 32 : index
      %47 = arith.constant 48 : index
      %48 = arith.constant 1 : i32
      %49 = arith.constant 7 : i32
      %50 = arith.remui %18, %46 : index
      %51 = arith.cmpi slt, %50, %31 : index
      %52 = arith.divui %18, %46 : index
      %53 = arith.remui %52, %34 : index
      %54 = arith.muli %53, %45 : index
      %55 = arith.divui %50, %34 : index
      %56 = arith.addi %44, %54 : index
      %57 = arith.addi %56, %55 : index
      %58 = arith.remui %18, %34 : index
      %59 = arith.muli %58, %32 : index
      %60 = arith.constant 8 : index
      %61 = arith.addi %57, %60 : index
      %62 = arith.cmpi eq, %50, %29 : index
      %63 = arith.addi %55, %60 : index
      %64 = arith.addi %59, %60 : index
      %65 = arith.cmpi eq, %18, %38 : index
      %66 = arith.constant 10240 : index
      scf.if %40 {
        %67, %68 = scf.for %69 = %12 to %34 step %34 iter_args(%70 = %41, %71 = %41) -> (i32, i32) {
          %72 = vyre.fill %42 : f32 -> !vyre.fragment<acc, 64x16xf32>
          %73 = arith.index_cast %70 : i32 to index
          %74 = arith.index_cast %71 : i32 to index
          vyre.mbarrier_wait %27[%73] parity %74 : memref<8xi64, 3 : i64>
          %75 = vyre.warpgroup_fence %72 : !vyre.fragment<acc, 64x16xf32>
          %76 = vyre.descriptor %25[%73, %29, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %77 = vyre.descriptor %24[%73, %44, %29] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %78 = vyre.warpgroup_mma %77, %76, %75 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %79 = vyre.descriptor %25[%73, %45, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %80 = vyre.descriptor %24[%73, %44, %45] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %81 = vyre.warpgroup_mma %80, %79, %78 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %82 = vyre.descriptor %25[%73, %46, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %83 = vyre.descriptor %24[%73, %44, %46] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %84 = vyre.warpgroup_mma %83, %82, %81 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %85 = vyre.descriptor %25[%73, %47, %29] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %86 = vyre.descriptor %24[%73, %44, %47] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %87 = vyre.warpgroup_mma %86, %85, %84 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          vyre.warpgroup_commit
          %88 = arith.xori %71, %48 : i32
          %89 = arith.addi %70, %48 : i32
          %90 = arith.cmpi eq, %70, %49 : i32
          %91 = arith.select %90, %41, %89 : i32
          %92 = arith.select %90, %88, %71 : i32
          %93 = vyre.warpgroup_wait 0, %87 : !vyre.fragment<acc, 64x16xf32>
          scf.if %51 {
            vyre.mbarrier_arrive %28[%73] : memref<8xi64, 3 : i64>
          }
          %94, %95, %96, %97, %98, %99, %100, %101 = vyre.unpack %93 : !vyre.fragment<acc, 64x16xf32> -> f32, f32, f32, f32, f32, f32, f32, f32
          %102 = arith.muli %45, %69 : index
          %103 = arith.addi %59, %102 : index
          %104 = vector.load %C[%57, %103] : memref<64x64xf32>, vector<2xf32>
          %105 = vector.load %C[%61, %103] : memref<64x64xf32>, vector<2xf32>
          %106 = arith.addi %103, %60 : index
          %107 = vector.load %C[%57, %106] : memref<64x64xf32>, vector<2xf32>
          %108 = vector.load %C[%61, %106] : memref<64x64xf32>, vector<2xf32>
          %109 = vector.extract %104[0] : f32 from vector<2xf32>
          %110 = vector.extract %104[1] : f32 from vector<2xf32>
          %111 = arith.addf %109, %94 : f32
          %112 = arith.addf %110, %95 : f32
          %113 = vector.from_elements %111, %112 : vector<2xf32>
          %114 = vector.extract %105[0] : f32 from vector<2xf32>
          %115 = vector.extract %105[1] : f32 from vector<2xf32>
          %116 = arith.addf %114, %96 : f32
          %117 = arith.addf %115, %97 : f32
          %118 = vector.from_elements %116, %117 : vector<2xf32>
          %119 = vector.extract %107[0] : f32 from vector<2xf32>
          %120 = vector.extract %107[1] : f32 from vector<2xf32>
          %121 = arith.addf %119, %98 : f32
          %122 = arith.addf %120, %99 : f32
          %123 = vector.from_elements %121, %122 : vector<2xf32>
          %124 = vector.extract %108[0] : f32 from vector<2xf32>
          %125 = vector.extract %108[1] : f32 from vector<2xf32>
          %126 = arith.addf %124, %100 : f32
          %127 = arith.addf %125, %101 : f32
          %128 = vector.from_elements %126, %127 : vector<2xf32>
          scf.if %62 {
            vyre.tma_wait 0 read
          }
          vyre.warp_barrier
          vector.store %113, %26[%52, %29, %55, %59] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %118, %26[%52, %29, %63, %59] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %123, %26[%52, %29, %55, %64] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %128, %26[%52, %29, %63, %64] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vyre.proxy_fence
          vyre.warp_barrier
          scf.if %62 {
            vyre.tma_store %26[%52, %29, %29, %29] to %6[%56, %102] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
            vyre.tma_commit
          }
          scf.yield %91, %92 : i32, i32
        }
        scf.if %62 {
          vyre.tma_wait 0 read
        }
      } else {
        scf.if %65 {
          %129, %130 = scf.for %131 = %12 to %34 step %34 iter_args(%132 = %41, %133 = %48) -> (i32, i32) {
            %134 = arith.index_cast %132 : i32 to index
            %135 = arith.index_cast %133 : i32 to index
            vyre.mbarrier_wait %28[%134] parity %135 : memref<8xi64, 3 : i64>
            vyre.mbarrier_arrive %27[%134] expect %66 : memref<8xi64, 3 : i64>
            vyre.tma_load %2[%29, %29] to %24[%134, %29, %29] barrier %27[%134] : !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>, memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64>, memref<8xi64, 3 : i64>
            %136 = arith.muli %45, %131 : index
            vyre.tma_load %4[%29, %136] to %25[%134, %29, %29] barrier %27[%134] : !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>, memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64>, memref<8xi64, 3 : i64>
            vyre.tma_prefetch %8[%29, %136] : !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
            %137 = arith.xori %133, %48 : i32
            %138 = arith.addi %132, %48 : i32
            %139 = arith.cmpi eq, %132, %49 : i32
            %140 = arith.select %139, %41, %138 : i32
            %141 = arith.select %139, %137, %133 : i32
            scf.yield %140, %141 : i32, i32
          }
        }
      }
      gpu.terminator
    } {vyre.min_blocks = 1 : i64, vyre.schedule = {path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}}
    %142 = arith.constant 0 : index
    %143 = arith.constant 1 : index
    %144 = arith.constant 1 : index
    %145 = arith.constant 64 : index
    gpu.launch blocks(%146, %147, %148) in (%149 = %144, %150 = %144, %151 = %144) threads(%152, %153, %154) in (%155 = %145, %156 = %144, %157 = %144) {
      %158 = memref.load %D[%152] : memref<64xf32>
      %159 = math.absf %158 : f32
      memref.store %159, %D[%152] : memref<64xf32>
      gpu.terminator
    }
    func.return
  }
}
// -----
// after: vyre-outline-kernels
builtin.module attributes {vyre.target = "sm_90a", vyre.sm_count = 132 : i64, gpu.container_module} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.reinterpret_cast %A to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %2 = vyre.tensor_map %1 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>
    %3 = memref.reinterpret_cast %B to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %4 = vyre.tensor_map %3 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>
    %5 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %6 = vyre.tensor_map %5 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
    %7 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %8 = vyre.tensor_map %7 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
    %9 = arith.constant 4 : index
    %10 = arith.constant 1 : index
    %11 = arith.constant 256 : index
    gpu.launch_func @kernels::@main_kernel blocks in (%9, %10, %10) threads in (%11, %10, %10) args(%C : memref<64x64xf32>, %6 : !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>, %2 : !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>, %4 : !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>, %8 : !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>) {vyre.written = array<i64: 0, 1, 0, 0, 1>, vyre.alignment = array<i64: 8, 1, 1, 1, 1>}
    %12 = arith.constant 0 : index
    %13 = arith.constant 1 : index
    %14 = arith.constant 1 : index
    %15 = arith.constant 64 : index
    gpu.launch_func @kernels::@main_kernel1 blocks in (%14, %14, %14) threads in (%15, %14, %14) args(%D : memref<64xf32>) {vyre.written = array<i64: 1>, vyre.alignment = array<i64: 1>}
    func.return
  }
  gpu.module @kernels {
    gpu.func @main_kernel(%C: memref<64x64xf32>, %0: !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>, %1: !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>, %2: !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>, %3: !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>) kernel attributes {vyre.min_blocks = 1 : i64, vyre.schedule = {path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}, gpu.known_block_size = array<i32: 256, 1, 1>, gpu.known_grid_size = array<i32: 4, 1, 1>} {
      %4 = gpu.block_id x
      %5 = gpu.thread_id x
      %6 = vyre.stage : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %7 = vyre.stage : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %8 = vyre.stage : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>
      %9 = vyre.stage : memref<8xi64, 3 : i64>
      %10 = vyre.stage : memref<8xi64, 3 : i64>
      %11 = arith.constant 0 : index
      %12 = arith.cmpi eq, %5, %11 : index
      %13 = arith.constant 1 : index
      %14 = arith.constant 2 : index
      %15 = arith.constant 3 : index
      %16 = arith.constant 4 : index
      %17 = arith.constant 5 : index
      %18 = arith.constant 6 : index
      %19 = arith.constant 7 : index
      scf.if %12 {
        vyre.mbarrier_init %9[%11] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%11] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%13] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%13] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%14] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%14] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%15] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%15] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%16] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%16] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%17] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%17] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%18] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%18] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %9[%19] count 1 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init %10[%19] count 4 : memref<8xi64, 3 : i64>
        vyre.mbarrier_init_fence
      }
      gpu.barrier
      %20 = arith.constant 128 : index
      %21 = arith.divui %5, %20 : index
      %22 = arith.cmpi slt, %21, %13 : index
      %23 = arith.constant 0 : i32
      %24 = arith.constant 0.000000e+00 : f32
      %25 = arith.constant 64 : index
      %26 = arith.muli %21, %25 : index
      %27 = arith.constant 16 : index
      %28 = arith.constant 32 : index
      %29 = arith.constant 48 : index
      %30 = arith.constant 1 : i32
      %31 = arith.constant 7 : i32
      %32 = arith.remui %5, %28 : index
      %33 = arith.cmpi slt, %32, %13 : index
      %34 = arith.divui %5, %28 : index
      %35 = arith.remui %34, %16 : index
      %36 = arith.muli %35, %27 : index
      %37 = arith.divui %32, %16 : index
      %38 = arith.addi %26, %36 : index
      %39 = arith.addi %38, %37 : index
      %40 = arith.remui %5, %16 : index
      %41 = arith.muli %40, %14 : index
      %42 = arith.constant 8 : index
      %43 = arith.addi %39, %42 : index
      %44 = arith.cmpi eq, %32, %11 : index
      %45 = arith.addi %37, %42 : index
      %46 = arith.addi %41, %42 : index
      %47 = arith.cmpi eq, %5, %20 : index
      %48 = arith.constant 10240 : index
      scf.if %22 {
        %49, %50 = scf.for %51 = %4 to %16 step %16 iter_args(%52 = %23, %53 = %23) -> (i32, i32) {
          %54 = vyre.fill %24 : f32 -> !vyre.fragment<acc, 64x16xf32>
          %55 = arith.index_cast %52 : i32 to index
          %56 = arith.index_cast %53 : i32 to index
          vyre.mbarrier_wait %9[%55] parity %56 : memref<8xi64, 3 : i64>
          %57 = vyre.warpgroup_fence %54 : !vyre.fragment<acc, 64x16xf32>
          %58 = vyre.descriptor %7[%55, %11, %11] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %59 = vyre.descriptor %6[%55, %26, %11] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %60 = vyre.warpgroup_mma %59, %58, %57 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %61 = vyre.descriptor %7[%55, %27, %11] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %62 = vyre.descriptor %6[%55, %26, %27] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %63 = vyre.warpgroup_mma %62, %61, %60 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %64 = vyre.descriptor %7[%55, %28, %11] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %65 = vyre.descriptor %6[%55, %26, %28] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %66 = vyre.warpgroup_mma %65, %64, %63 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          %67 = vyre.descriptor %7[%55, %29, %11] : memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<b, 16x16xf16, mn_major>
          %68 = vyre.descriptor %6[%55, %26, %29] : memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64> -> !vyre.descriptor<a, 64x16xf16>
          %69 = vyre.warpgroup_mma %68, %67, %66 : !vyre.descriptor<a, 64x16xf16>, !vyre.descriptor<b, 16x16xf16, mn_major>, !vyre.fragment<acc, 64x16xf32>
          vyre.warpgroup_commit
          %70 = arith.xori %53, %30 : i32
          %71 = arith.addi %52, %30 : i32
          %72 = arith.cmpi eq, %52, %31 : i32
          %73 = arith.select %72, %23, %71 : i32
          %74 = arith.select %72, %70, %53 : i32
          %75 = vyre.warpgroup_wait 0, %69 : !vyre.fragment<acc, 64x16xf32>
          scf.if %33 {
            vyre.mbarrier_arrive %10[%55] : memref<8xi64, 3 : i64>
          }
          %76, %77, %78, %79, %80, %81, %82, %83 = vyre.unpack %75 : !vyre.fragment<acc, 64x16xf32> -> f32, f32, f32, f32, f32, f32, f32, f32
          %84 = arith.muli %27, %51 : index
          %85 = arith.addi %41, %84 : index
          %86 = vector.load %C[%39, %85] : memref<64x64xf32>, vector<2xf32>
          %87 = vector.load %C[%43, %85] : memref<64x64xf32>, vector<2xf32>
          %88 = arith.addi %85, %42 : index
          %89 = vector.load %C[%39, %88] : memref<64x64xf32>, vector<2xf32>
          %90 = vector.load %C[%43, %88] : memref<64x64xf32>, vector<2xf32>
          %91 = vector.extract %86[0] : f32 from vector<2xf32>
          %92 = vector.extract %86[1] : f32 from vector<2xf32>
          %93 = arith.addf %91, %76 : f32
          %94 = arith.addf %92, %77 : f32
          %95 = vector.from_elements %93, %94 : vector<2xf32>
          %96 = vector.extract %87[0] : f32 from vector<2xf32>
          %97 = vector.extract %87[1] : f32 from vector<2xf32>
          %98 = arith.addf %96, %78 : f32
          %99 = arith.addf %97, %79 : f32
          %100 = vector.from_elements %98, %99 : vector<2xf32>
          %101 = vector.extract %89[0] : f32 from vector<2xf32>
          %102 = vector.extract %89[1] : f32 from vector<2xf32>
          %103 = arith.addf %101, %80 : f32
          %104 = arith.addf %102, %81 : f32
          %105 = vector.from_elements %103, %104 : vector<2xf32>
          %106 = vector.extract %90[0] : f32 from vector<2xf32>
          %107 = vector.extract %90[1] : f32 from vector<2xf32>
          %108 = arith.addf %106, %82 : f32
          %109 = arith.addf %107, %83 : f32
          %110 = vector.from_elements %108, %109 : vector<2xf32>
          scf.if %44 {
            vyre.tma_wait 0 read
          }
          vyre.warp_barrier
          vector.store %95, %8[%34, %11, %37, %41] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %100, %8[%34, %11, %45, %41] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %105, %8[%34, %11, %37, %46] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vector.store %110, %8[%34, %11, %45, %46] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, vector<2xf32>
          vyre.proxy_fence
          vyre.warp_barrier
          scf.if %44 {
            vyre.tma_store %8[%34, %11, %11, %11] to %0[%38, %84] : memref<4x2x16x16xf32, #vyre.arrangement<swizzled>, 3 : i64>, !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
            vyre.tma_commit
          }
          scf.yield %73, %74 : i32, i32
        }
        scf.if %44 {
          vyre.tma_wait 0 read
        }
      } else {
        scf.if %47 {
          %111, %112 = scf.for %113 = %4 to %16 step %16 iter_args(%114 = %23, %115 = %30) -> (i32, i32) {
            %116 = arith.index_cast %114 : i32 to index
            %117 = arith.index_cast %115 : i32 to index
            vyre.mbarrier_wait %10[%116] parity %117 : memref<8xi64, 3 : i64>
            vyre.mbarrier_arrive %9[%116] expect %48 : memref<8xi64, 3 : i64>
            vyre.tma_load %1[%11, %11] to %6[%116, %11, %11] barrier %9[%116] : !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>, memref<8x64x64xf16, #vyre.arrangement<swizzled>, 3 : i64>, memref<8xi64, 3 : i64>
            %118 = arith.muli %27, %113 : index
            vyre.tma_load %2[%11, %118] to %7[%116, %11, %11] barrier %9[%116] : !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>, memref<8x64x16xf16, #vyre.arrangement<swizzled>, 3 : i64>, memref<8xi64, 3 : i64>
            vyre.tma_prefetch %3[%11, %118] : !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
            %119 = arith.xori %115, %30 : i32
            %120 = arith.addi %114, %30 : i32
            %121 = arith.cmpi eq, %114, %31 : i32
            %122 = arith.select %121, %23, %120 : i32
            %123 = arith.select %121, %119, %115 : i32
            scf.yield %122, %123 : i32, i32
          }
        }
      }
      gpu.return
    }
    gpu.func @main_kernel1(%D: memref<64xf32>) kernel attributes {gpu.known_block_size = array<i32: 64, 1, 1>, gpu.known_grid_size = array<i32: 1, 1, 1>} {
      %0 = gpu.thread_id x
      %1 = memref.load %D[%0] : memref<64xf32>
      %2 = math.absf %1 : f32
      memref.store %2, %D[%0] : memref<64xf32>
      gpu.return
    }
  }
}
// -----
// after: vyre-lower-to-ptx{arch=sm_90a}
builtin.module attributes {vyre.target = "sm_90a", vyre.sm_count = 132 : i64, gpu.container_module} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "wgmma", tile = [64 : i64, 16 : i64, 64 : i64], warps = [4 : i64, 1 : i64], stages = 8 : i64, line = 8 : i64, arrangement = "swizzled", transport = "descriptor", fill = "tma", group = 8 : i64, split_k = 1 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.reinterpret_cast %A to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %2 = vyre.tensor_map %1 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>
    %3 = memref.reinterpret_cast %B to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf16> to memref<64x64xf16, strided<[64, 1]>>
    %4 = vyre.tensor_map %3 : memref<64x64xf16, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>
    %5 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %6 = vyre.tensor_map %5 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>
    %7 = memref.reinterpret_cast %C to offset: [0], sizes: [64, 64], strides: [64, 1] : memref<64x64xf32> to memref<64x64xf32, strided<[64, 1]>>
    %8 = vyre.tensor_map %7 : memref<64x64xf32, strided<[64, 1]>> -> !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>
    %9 = arith.constant 4 : index
    %10 = arith.constant 1 : index
    %11 = arith.constant 256 : index
    gpu.launch_func @kernels::@main_kernel blocks in (%9, %10, %10) threads in (%11, %10, %10) args(%C : memref<64x64xf32>, %6 : !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>, %2 : !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>, %4 : !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>, %8 : !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>) {vyre.written = array<i64: 0, 1, 0, 0, 1>, vyre.alignment = array<i64: 8, 1, 1, 1, 1>, vyre.entry = "main_kernel", vyre.shared_bytes = 90240 : i64}
    %12 = arith.constant 0 : index
    %13 = arith.constant 1 : index
    %14 = arith.constant 1 : index
    %15 = arith.constant 64 : index
    gpu.launch_func @kernels::@main_kernel1 blocks in (%14, %14, %14) threads in (%15, %14, %14) args(%D : memref<64xf32>) {vyre.written = array<i64: 1>, vyre.alignment = array<i64: 1>, vyre.entry = "main_kernel1", vyre.shared_bytes = 0 : i64}
    func.return
  }
  ptx.module "sm_90a" version "8.0" shared_alignment 1024 {
    ptx.entry "main_kernel" [".u64 $main_kernel_0", ".align 64 .b8 $main_kernel_1[128]", ".align 64 .b8 $main_kernel_2[128]", ".align 64 .b8 $main_kernel_3[128]", ".align 64 .b8 $main_kernel_4[128]"] directives [".reqntid 256, 1, 1", ".minnctapersm 1"] declares [".reg .pred %p<12>", ".reg .b32 %r<98>", ".reg .b64 %rd<22>"] notes ["grid (4, 1, 1), block (256, 1, 1), 90240 bytes of dynamic shared memory", "parameter 0: %C : memref<64x64xf32>", "parameter 1: %arg1 : !vyre.tensor_map<memref<16x16xf32, #vyre.arrangement<swizzled>>>", "parameter 2: %arg2 : !vyre.tensor_map<memref<64x64xf16, #vyre.arrangement<swizzled>>>", "parameter 3: %arg3 : !vyre.tensor_map<memref<64x16xf16, #vyre.arrangement<swizzled>>>", "parameter 4: %arg4 : !vyre.tensor_map<memref<64x32xf32, #vyre.arrangement<swizzled>>>"] {
      ptx.inst "ld.param.u64" "%rd0, [$main_kernel_0]"
      ptx.inst "cvta.to.global.u64" "%rd1, %rd0"
      ptx.inst "mov.b64" "%rd2, $main_kernel_1"
      ptx.inst "cvta.param.u64" "%rd3, %rd2"
      ptx.inst "mov.u32" "%r0, %tid.x"
      ptx.inst "setp.eq.s32" "%p0, %r0, 0"
      ptx.inst "prefetch.tensormap" "[%rd3]" if "%p0"
      ptx.inst "mov.b64" "%rd4, $main_kernel_2"
      ptx.inst "cvta.param.u64" "%rd5, %rd4"
      ptx.inst "prefetch.tensormap" "[%rd5]" if "%p0"
      ptx.inst "mov.b64" "%rd6, $main_kernel_3"
      ptx.inst "cvta.param.u64" "%rd7, %rd6"
      ptx.inst "prefetch.tensormap" "[%rd7]" if "%p0"
      ptx.inst "mov.b64" "%rd8, $main_kernel_4"
      ptx.inst "cvta.param.u64" "%rd9, %rd8"
      ptx.inst "prefetch.tensormap" "[%rd9]" if "%p0"
      ptx.inst "mov.u32" "%r1, $shared"
      ptx.inst "bra" "$end0" if "!%p0"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90112], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90176], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90120], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90184], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90128], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90192], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90136], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90200], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90144], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90208], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90152], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90216], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90160], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90224], 4"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90168], 1"
      ptx.inst "mbarrier.init.shared::cta.b64" "[%r1+90232], 4"
      ptx.inst "fence.mbarrier_init.release.cluster"
      ptx.label "$end0"
      ptx.inst "bar.sync" "0"
      ptx.inst "div.u32" "%r2, %r0, 128"
      ptx.inst "shfl.sync.idx.b32" "%r3, %r2, 0, 31, -1"
      ptx.inst "setp.lt.s32" "%p1, %r3, 1"
      ptx.inst "and.b32" "%r4, %r0, 31"
      ptx.inst "setp.lt.s32" "%p2, %r4, 1"
      ptx.inst "setp.eq.s32" "%p3, %r4, 0"
      ptx.inst "setp.eq.s32" "%p4, %r0, 128"
      ptx.inst "bfe.u32" "%r5, %r1, 4, 14"
      ptx.inst "mov.u32" "%r6, %ctaid.x"
      ptx.inst "div.u32" "%r7, %r0, 32"
      ptx.inst "shfl.sync.idx.b32" "%r8, %r7, 0, 31, -1"
      ptx.inst "bra" "$else2" if "!%p1"
      ptx.inst "mov.b32" "%r9, 0xC0000010"
      ptx.inst "shl.b32" "%r10, %r3, 9"
      ptx.inst "add.s32" "%r11, %r5, %r10"
      ptx.inst "mov.b32" "%r12, 0x40000040"
      ptx.inst "mov.pred" "%p5, -1"
      ptx.inst "shr.u32" "%r13, %r4, 2"
      ptx.inst "and.b32" "%r14, %r0, 3"
      ptx.inst "shl.b32" "%r15, %r8, 6"
      ptx.inst "add.s32" "%r16, %r6, %r15"
      ptx.inst "mul.wide.s32" "%rd10, %r16, 64"
      ptx.inst "add.s64" "%rd11, %rd1, %rd10"
      ptx.inst "shl.b32" "%r17, %r13, 5"
      ptx.inst "add.s32" "%r18, %r17, %r14"
      ptx.inst "mul.wide.s32" "%rd12, %r18, 8"
      ptx.inst "add.s64" "%rd13, %rd11, %rd12"
      ptx.inst "shr.u32" "%r19, %r4, 3"
      ptx.inst "shr.u32" "%r20, %r14, 1"
      ptx.inst "xor.b32" "%r21, %r19, %r20"
      ptx.inst "and.b32" "%r22, %r0, 1"
      ptx.inst "shl.b32" "%r23, %r8, 11"
      ptx.inst "add.s32" "%r24, %r1, %r23"
      ptx.inst "shl.b32" "%r25, %r13, 6"
      ptx.inst "shl.b32" "%r26, %r21, 4"
      ptx.inst "add.s32" "%r27, %r25, %r26"
      ptx.inst "shl.b32" "%r28, %r22, 3"
      ptx.inst "add.s32" "%r29, %r27, %r28"
      ptx.inst "add.s32" "%r30, %r24, %r29"
      ptx.inst "add.s32" "%r31, %r20, 2"
      ptx.inst "xor.b32" "%r32, %r31, %r19"
      ptx.inst "add.s32" "%r33, %r25, %r28"
      ptx.inst "shl.b32" "%r34, %r32, 4"
      ptx.inst "add.s32" "%r35, %r33, %r34"
      ptx.inst "add.s32" "%r36, %r24, %r35"
      ptx.inst "shl.b32" "%r37, %r6, 4"
      ptx.inst "and.b32" "%r38, %r8, 3"
      ptx.inst "shl.b32" "%r39, %r3, 6"
      ptx.inst "shl.b32" "%r40, %r38, 4"
      ptx.inst "add.s32" "%r41, %r39, %r40"
      ptx.inst "mov.b32" "%r42, 0"
      ptx.inst "mov.b32" "%r43, 0"
      ptx.inst "mov.b32" "%r44, 0"
      ptx.label "$loop3"
      ptx.inst "shl.b32" "%r45, %r42, 3"
      ptx.inst "add.s32" "%r46, %r1, %r45"
      ptx.label "$wait5"
      ptx.inst "mbarrier.try_wait.parity.shared::cta.b64" "%p6, [%r46+90112], %r43"
      ptx.inst "bra" "$wait5" if "!%p6"
      ptx.inst "mov.b32" "%r47, 0"
      ptx.inst "mov.b32" "%r48, 0"
      ptx.inst "mov.b32" "%r49, 0"
      ptx.inst "mov.b32" "%r50, 0"
      ptx.inst "mov.b32" "%r51, 0"
      ptx.inst "mov.b32" "%r52, 0"
      ptx.inst "mov.b32" "%r53, 0"
      ptx.inst "mov.b32" "%r54, 0"
      ptx.inst "wgmma.fence.sync.aligned"
      ptx.inst "shl.b32" "%r55, %r42, 7"
      ptx.inst "add.s32" "%r56, %r5, %r55"
      ptx.inst "add.s32" "%r57, %r56, 8392704"
      ptx.inst "mov.b64" "%rd14, {%r57, %r9}"
      ptx.inst "shl.b32" "%r58, %r42, 9"
      ptx.inst "add.s32" "%r59, %r11, %r58"
      ptx.inst "add.s32" "%r60, %r59, 65536"
      ptx.inst "mov.b64" "%rd15, {%r60, %r12}"
      ptx.inst "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16" "{%r47, %r48, %r49, %r50, %r51, %r52, %r53, %r54}, %rd15, %rd14, %p5, 1, 1, 0, 1"
      ptx.inst "add.s32" "%r61, %r56, 8392736"
      ptx.inst "mov.b64" "%rd16, {%r61, %r9}"
      ptx.inst "add.s32" "%r62, %r59, 65538"
      ptx.inst "mov.b64" "%rd17, {%r62, %r12}"
      ptx.inst "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16" "{%r47, %r48, %r49, %r50, %r51, %r52, %r53, %r54}, %rd17, %rd16, %p5, 1, 1, 0, 1"
      ptx.inst "add.s32" "%r63, %r56, 8392768"
      ptx.inst "mov.b64" "%rd18, {%r63, %r9}"
      ptx.inst "add.s32" "%r64, %r59, 65540"
      ptx.inst "mov.b64" "%rd19, {%r64, %r12}"
      ptx.inst "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16" "{%r47, %r48, %r49, %r50, %r51, %r52, %r53, %r54}, %rd19, %rd18, %p5, 1, 1, 0, 1"
      ptx.inst "add.s32" "%r65, %r56, 8392800"
      ptx.inst "mov.b64" "%rd20, {%r65, %r9}"
      ptx.inst "add.s32" "%r66, %r59, 65542"
      ptx.inst "mov.b64" "%rd21, {%r66, %r12}"
      ptx.inst "wgmma.mma_async.sync.aligned.m64n16k16.f32.f16.f16" "{%r47, %r48, %r49, %r50, %r51, %r52, %r53, %r54}, %rd21, %rd20, %p5, 1, 1, 0, 1"
      ptx.inst "wgmma.commit_group.sync.aligned"
      ptx.inst "xor.b32" "%r67, %r43, 1"
      ptx.inst "add.s32" "%r68, %r42, 1"
      ptx.inst "setp.eq.u32" "%p7, %r42, 7"
      ptx.inst "selp.b32" "%r42, 0, %r68, %p7"
      ptx.inst "selp.b32" "%r43, %r67, %r43, %p7"
      ptx.inst "wgmma.wait_group.sync.aligned" "0"
      ptx.inst "mbarrier.arrive.shared::cta.b64" "_, [%r46+90176]" if "%p2"
      ptx.inst "ld.global.v2.b32" "{%r69, %r70}, [%rd13]"
      ptx.inst "ld.global.v2.b32" "{%r71, %r72}, [%rd13+2048]"
      ptx.inst "ld.global.v2.b32" "{%r73, %r74}, [%rd13+32]"
      ptx.inst "ld.global.v2.b32" "{%r75, %r76}, [%rd13+2080]"
      ptx.inst "add.rn.f32" "%r77, %r69, %r47"
      ptx.inst "add.rn.f32" "%r78, %r70, %r48"
      ptx.inst "add.rn.f32" "%r79, %r71, %r49"
      ptx.inst "add.rn.f32" "%r80, %r72, %r50"
      ptx.inst "add.rn.f32" "%r81, %r73, %r51"
      ptx.inst "add.rn.f32" "%r82, %r74, %r52"
      ptx.inst "add.rn.f32" "%r83, %r75, %r53"
      ptx.inst "add.rn.f32" "%r84, %r76, %r54"
      ptx.inst "cp.async.bulk.wait_group.read" "0" if "%p3"
      ptx.inst "bar.warp.sync" "-1"
      ptx.inst "st.shared.v2.b32" "[%r30+81920], {%r77, %r78}"
      ptx.inst "st.shared.v2.b32" "[%r30+82432], {%r79, %r80}"
      ptx.inst "st.shared.v2.b32" "[%r36+81920], {%r81, %r82}"
      ptx.inst "st.shared.v2.b32" "[%r36+82432], {%r83, %r84}"
      ptx.inst "fence.proxy.async.shared::cta"
      ptx.inst "bar.warp.sync" "-1"
      ptx.inst "cp.async.bulk.tensor.2d.global.shared::cta.bulk_group" "[%rd3, {%r37, %r41}], [%r24+81920]" if "%p3"
      ptx.inst "cp.async.bulk.commit_group" if "%p3"
      ptx.inst "add.s32" "%r44, %r44, 1"
      ptx.inst "setp.lt.s32" "%p8, %r44, 1"
      ptx.inst "bra" "$loop3" if "%p8"
      ptx.inst "cp.async.bulk.wait_group.read" "0" if "%p3"
      ptx.inst "bra" "$end1"
      ptx.label "$else2"
      ptx.inst "bra" "$end6" if "!%p4"
      ptx.inst "mov.b32" "%r85, 0"
      ptx.inst "shl.b32" "%r86, %r6, 4"
      ptx.inst "mov.b32" "%r87, 0"
      ptx.inst "mov.b32" "%r88, 1"
      ptx.inst "mov.b32" "%r89, 0"
      ptx.label "$loop7"
      ptx.inst "shl.b32" "%r90, %r87, 3"
      ptx.inst "add.s32" "%r91, %r1, %r90"
      ptx.label "$wait9"
      ptx.inst "mbarrier.try_wait.parity.shared::cta.b64" "%p9, [%r91+90176], %r88"
      ptx.inst "bra" "$wait9" if "!%p9"
      ptx.inst "mbarrier.arrive.expect_tx.shared::cta.b64" "_, [%r91+90112], 10240"
      ptx.inst "shl.b32" "%r92, %r87, 13"
      ptx.inst "add.s32" "%r93, %r1, %r92"
      ptx.inst "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" "[%r93], [%rd5, {%r85, %r85}], [%r91+90112]"
      ptx.inst "shl.b32" "%r94, %r87, 11"
      ptx.inst "add.s32" "%r95, %r1, %r94"
      ptx.inst "cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes" "[%r95+65536], [%rd7, {%r86, %r85}], [%r91+90112]"
      ptx.inst "cp.async.bulk.prefetch.tensor.2d.L2.global" "[%rd9, {%r86, %r85}]"
      ptx.inst "xor.b32" "%r96, %r88, 1"
      ptx.inst "add.s32" "%r97, %r87, 1"
      ptx.inst "setp.eq.u32" "%p10, %r87, 7"
      ptx.inst "selp.b32" "%r87, 0, %r97, %p10"
      ptx.inst "selp.b32" "%r88, %r96, %r88, %p10"
      ptx.inst "add.s32" "%r89, %r89, 1"
      ptx.inst "setp.lt.s32" "%p11, %r89, 1"
      ptx.inst "bra" "$loop7" if "%p11"
      ptx.label "$end6"
      ptx.label "$end1"
      ptx.inst "ret"
    }
    ptx.entry "main_kernel1" [".u64 $main_kernel1_0"] directives [".reqntid 64, 1, 1"] declares [".reg .b32 %r<3>", ".reg .b64 %rd<4>"] notes ["grid (1, 1, 1), block (64, 1, 1), 0 bytes of dynamic shared memory", "parameter 0: %D : memref<64xf32>"] {
      ptx.inst "ld.param.u64" "%rd0, [$main_kernel1_0]"
      ptx.inst "cvta.to.global.u64" "%rd1, %rd0"
      ptx.inst "mov.u32" "%r0, %tid.x"
      ptx.inst "mul.wide.s32" "%rd2, %r0, 4"
      ptx.inst "add.s64" "%rd3, %rd1, %rd2"
      ptx.inst "ld.global.b32" "%r1, [%rd3]"
      ptx.inst "abs.f32" "%r2, %r1"
      ptx.inst "st.global.b32" "[%rd3], %r2"
      ptx.inst "ret"
    }
  }
}
