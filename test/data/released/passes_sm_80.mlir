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
// after: vyre-plan{arch=sm_80 tile=32,32,16 warps=2,2 split-k=2}
builtin.module attributes {vyre.target = "sm_80", vyre.sm_count = 108 : i64} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    vyre.contract batch() m(%0) n(%0) k(%0) attributes {schedule = {path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}} lhs {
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
builtin.module attributes {vyre.target = "sm_80", vyre.sm_count = 108 : i64} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.alloc() : memref<2x1x64x64xf32>
    %2 = arith.constant 8 : index
    %3 = arith.constant 1 : index
    %4 = arith.constant 128 : index
    gpu.launch blocks(%5, %6, %7) in (%8 = %2, %9 = %3, %10 = %3) threads(%11, %12, %13) in (%14 = %4, %15 = %3, %16 = %3) {
      %17 = vyre.stage : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %18 = vyre.stage : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %19 = arith.constant 0.000000e+00 : f32
      %20 = vyre.fill %19 : f32 -> !vyre.fragment<acc, 16x8xf32>
      %21 = arith.constant 0 : index
      %22 = arith.constant 2 : index
      %23 = arith.constant 1 : index
      %24 = arith.constant 64 : index
      %25 = arith.cmpi slt, %11, %24 : index
      %26 = arith.remui %5, %22 : index
      %27 = arith.constant 32 : index
      %28 = arith.muli %26, %27 : index
      %29 = arith.divui %11, %22 : index
      %30 = arith.remui %29, %27 : index
      %31 = arith.addi %28, %30 : index
      %32 = arith.constant 4 : index
      %33 = arith.divui %5, %32 : index
      %34 = arith.muli %33, %27 : index
      %35 = arith.divui %11, %24 : index
      %36 = arith.constant 16 : index
      %37 = arith.muli %35, %36 : index
      %38 = arith.remui %11, %22 : index
      %39 = arith.constant 8 : index
      %40 = arith.muli %38, %39 : index
      %41 = arith.addi %34, %37 : index
      %42 = arith.addi %41, %40 : index
      %43 = arith.addi %37, %40 : index
      %44 = arith.divui %11, %32 : index
      %45 = arith.remui %44, %36 : index
      %46 = arith.addi %34, %45 : index
      %47 = arith.remui %5, %32 : index
      %48 = arith.divui %47, %22 : index
      %49 = arith.muli %48, %27 : index
      %50 = arith.muli %35, %27 : index
      %51 = arith.remui %11, %32 : index
      %52 = arith.muli %51, %39 : index
      %53 = arith.addi %49, %50 : index
      %54 = arith.addi %53, %52 : index
      %55 = arith.addi %50, %52 : index
      scf.for %56 = %21 to %22 step %23 {
        %57 = arith.muli %36, %56 : index
        %58 = arith.addi %42, %57 : index
        scf.if %25 {
          vyre.async_copy 8 from %A[%31, %58] to %17[%56, %30, %43] : memref<64x64xf16> -> memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
        }
        %59 = arith.addi %46, %57 : index
        scf.if %25 {
          vyre.async_copy 8 from %B[%59, %54] to %18[%56, %45, %55] : memref<64x64xf16> -> memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
        }
        vyre.async_commit
      }
      vyre.async_wait 1
      gpu.barrier
      %60 = arith.constant 0 : i32
      %61 = arith.remui %11, %27 : index
      %62 = arith.divui %61, %39 : index
      %63 = arith.remui %62, %22 : index
      %64 = arith.muli %63, %39 : index
      %65 = arith.remui %11, %39 : index
      %66 = arith.addi %37, %64 : index
      %67 = arith.addi %66, %65 : index
      %68 = arith.divui %61, %36 : index
      %69 = arith.muli %68, %39 : index
      %70, %71, %72, %73 = vyre.ldmatrix %17[%21, %67, %69] : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
      %74 = vyre.pack %70, %71, %72, %73 : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x16xf16>
      %75 = arith.addi %64, %65 : index
      %76 = arith.divui %11, %27 : index
      %77 = arith.remui %76, %22 : index
      %78 = arith.muli %77, %36 : index
      %79 = arith.addi %78, %69 : index
      %80, %81, %82, %83 = vyre.ldmatrix %18[%21, %75, %79] transposed : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
      %84 = vyre.pack %80, %81 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
      %85 = vyre.pack %82, %83 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
      %86 = arith.constant 1024 : i32
      %87 = arith.constant 1024 : index
      %88, %89, %90, %91, %92, %93 = scf.for %94 = %21 to %22 step %23 iter_args(%95 = %60, %96 = %20, %97 = %20, %98 = %74, %99 = %84, %100 = %85) -> (i32, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>) {
        %101 = arith.addi %95, %86 : i32
        %102 = arith.cmpi eq, %95, %86 : i32
        %103 = arith.select %102, %60, %101 : i32
        vyre.async_wait 0
        gpu.barrier
        %104 = arith.index_cast %103 : i32 to index
        %105 = arith.divui %104, %87 : index
        %106, %107, %108, %109 = vyre.ldmatrix %17[%105, %67, %69] : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
        %110 = vyre.pack %106, %107, %108, %109 : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x16xf16>
        %111, %112, %113, %114 = vyre.ldmatrix %18[%105, %75, %79] transposed : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
        %115 = vyre.pack %111, %112 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
        %116 = vyre.pack %113, %114 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
        vyre.async_commit
        %117 = vyre.mma %98, %99, %96 : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
        %118 = vyre.mma %98, %100, %97 : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
        scf.yield %103, %117, %118, %110, %115, %116 : i32, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>
      }
      gpu.barrier
      memref.dealloc %17 : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      memref.dealloc %18 : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %119 = vyre.stage : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>
      %120, %121, %122, %123 = vyre.unpack %89 : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
      %124, %125, %126, %127 = vyre.unpack %90 : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
      %128 = vector.from_elements %120, %121 : vector<2xf32>
      %129 = arith.divui %61, %32 : index
      %130 = arith.muli %38, %22 : index
      %131 = arith.divui %51, %22 : index
      %132 = arith.muli %131, %32 : index
      %133 = arith.addi %130, %64 : index
      %134 = arith.addi %133, %132 : index
      vector.store %128, %119[%76, %129, %134] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %135 = vector.from_elements %122, %123 : vector<2xf32>
      %136 = arith.addi %129, %39 : index
      vector.store %135, %119[%76, %136, %134] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %137 = vector.from_elements %124, %125 : vector<2xf32>
      %138 = arith.addi %131, %22 : index
      %139 = arith.muli %63, %22 : index
      %140 = arith.xori %138, %139 : index
      %141 = arith.muli %140, %32 : index
      %142 = arith.addi %130, %141 : index
      vector.store %137, %119[%76, %129, %142] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %143 = vector.from_elements %126, %127 : vector<2xf32>
      vector.store %143, %119[%76, %136, %142] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      vyre.warp_barrier
      %144 = arith.xori %51, %139 : index
      %145 = arith.muli %144, %32 : index
      %146 = vector.load %119[%76, %129, %145] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<4xf32>
      %147 = vector.load %119[%76, %136, %145] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<4xf32>
      %148 = arith.addi %28, %37 : index
      %149 = arith.addi %148, %129 : index
      %150 = arith.muli %51, %32 : index
      %151 = arith.addi %49, %78 : index
      %152 = arith.addi %151, %150 : index
      vector.store %146, %1[%33, %21, %149, %152] : memref<2x1x64x64xf32>, vector<4xf32>
      %153 = arith.addi %149, %39 : index
      vector.store %147, %1[%33, %21, %153, %152] : memref<2x1x64x64xf32>, vector<4xf32>
      gpu.terminator
    } {vyre.schedule = {path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}}
    %154 = arith.constant 4 : index
    %155 = arith.constant 256 : index
    gpu.launch blocks(%156, %157, %158) in (%159 = %154, %160 = %3, %161 = %3) threads(%162, %163, %164) in (%165 = %155, %166 = %3, %167 = %3) {
      %168 = arith.constant 0.000000e+00 : f32
      %169 = vector.broadcast %168 : f32 to vector<4xf32>
      %170 = arith.constant 0 : index
      %171 = arith.constant 2 : index
      %172 = arith.constant 1 : index
      %173 = arith.constant 16 : index
      %174 = arith.muli %156, %173 : index
      %175 = arith.divui %162, %173 : index
      %176 = arith.addi %174, %175 : index
      %177 = arith.remui %162, %173 : index
      %178 = arith.constant 4 : index
      %179 = arith.muli %177, %178 : index
      %180 = scf.for %181 = %170 to %171 step %172 iter_args(%182 = %169) -> (vector<4xf32>) {
        %183 = vector.load %1[%181, %170, %176, %179] : memref<2x1x64x64xf32>, vector<4xf32>
        %184 = arith.addf %182, %183 : vector<4xf32>
        scf.yield %184 : vector<4xf32>
      }
      %185 = vector.load %C[%176, %179] : memref<64x64xf32>, vector<4xf32>
      %186 = vector.extract %185[0] : f32 from vector<4xf32>
      %187 = vector.extract %185[1] : f32 from vector<4xf32>
      %188 = vector.extract %185[2] : f32 from vector<4xf32>
      %189 = vector.extract %185[3] : f32 from vector<4xf32>
      %190 = vector.extract %180[0] : f32 from vector<4xf32>
      %191 = vector.extract %180[1] : f32 from vector<4xf32>
      %192 = vector.extract %180[2] : f32 from vector<4xf32>
      %193 = vector.extract %180[3] : f32 from vector<4xf32>
      %194 = arith.addf %186, %190 : f32
      %195 = arith.addf %187, %191 : f32
      %196 = arith.addf %188, %192 : f32
      %197 = arith.addf %189, %193 : f32
      %198 = vector.from_elements %194, %195, %196, %197 : vector<4xf32>
      vector.store %198, %C[%176, %179] : memref<64x64xf32>, vector<4xf32>
      gpu.terminator
    }
    memref.dealloc %1 : memref<2x1x64x64xf32>
    %199 = arith.constant 0 : index
    %200 = arith.constant 1 : index
    scf.for %201 = %199 to %0 step %200 {
      %202 = memref.load %D[%201] : memref<64xf32>
      %203 = math.absf %202 : f32
      memref.store %203, %D[%201] : memref<64xf32>
    } {vyre.parallel}
    func.return
  }
}
// -----
// after: vyre-map-loops{arch=sm_80}
builtin.module attributes {vyre.target = "sm_80", vyre.sm_count = 108 : i64} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.alloc() : memref<2x1x64x64xf32>
    %2 = arith.constant 8 : index
    %3 = arith.constant 1 : index
    %4 = arith.constant 128 : index
    gpu.launch blocks(%5, %6, %7) in (%8 = %2, %9 = %3, %10 = %3) threads(%11, %12, %13) in (%14 = %4, %15 = %3, %16 = %3) {
      %17 = vyre.stage : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %18 = vyre.stage : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %19 = arith.constant 0.000000e+00 : f32
      %20 = vyre.fill %19 : f32 -> !vyre.fragment<acc, 16x8xf32>
      %21 = arith.constant 0 : index
      %22 = arith.constant 2 : index
      %23 = arith.constant 1 : index
      %24 = arith.constant 64 : index
      %25 = arith.cmpi slt, %11, %24 : index
      %26 = arith.remui %5, %22 : index
      %27 = arith.constant 32 : index
      %28 = arith.muli %26, %27 : index
      %29 = arith.divui %11, %22 : index
      %30 = arith.remui %29, %27 : index
      %31 = arith.addi %28, %30 : index
      %32 = arith.constant 4 : index
      %33 = arith.divui %5, %32 : index
      %34 = arith.muli %33, %27 : index
      %35 = arith.divui %11, %24 : index
      %36 = arith.constant 16 : index
      %37 = arith.muli %35, %36 : index
      %38 = arith.remui %11, %22 : index
      %39 = arith.constant 8 : index
      %40 = arith.muli %38, %39 : index
      %41 = arith.addi %34, %37 : index
      %42 = arith.addi %41, %40 : index
      %43 = arith.addi %37, %40 : index
      %44 = arith.divui %11, %32 : index
      %45 = arith.remui %44, %36 : index
      %46 = arith.addi %34, %45 : index
      %47 = arith.remui %5, %32 : index
      %48 = arith.divui %47, %22 : index
      %49 = arith.muli %48, %27 : index
      %50 = arith.muli %35, %27 : index
      %51 = arith.remui %11, %32 : index
      %52 = arith.muli %51, %39 : index
      %53 = arith.addi %49, %50 : index
      %54 = arith.addi %53, %52 : index
      %55 = arith.addi %50, %52 : index
      scf.for %56 = %21 to %22 step %23 {
        %57 = arith.muli %36, %56 : index
        %58 = arith.addi %42, %57 : index
        scf.if %25 {
          vyre.async_copy 8 from %A[%31, %58] to %17[%56, %30, %43] : memref<64x64xf16> -> memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
        }
        %59 = arith.addi %46, %57 : index
        scf.if %25 {
          vyre.async_copy 8 from %B[%59, %54] to %18[%56, %45, %55] : memref<64x64xf16> -> memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
        }
        vyre.async_commit
      }
      vyre.async_wait 1
      gpu.barrier
      %60 = arith.constant 0 : i32
      %61 = arith.remui %11, %27 : index
      %62 = arith.divui %61, %39 : index
      %63 = arith.remui %62, %22 : index
      %64 = arith.muli %63, %39 : index
      %65 = arith.remui %11, %39 : index
      %66 = arith.addi %37, %64 : index
      %67 = arith.addi %66, %65 : index
      %68 = arith.divui %61, %36 : index
      %69 = arith.muli %68, %39 : index
      %70, %71, %72, %73 = vyre.ldmatrix %17[%21, %67, %69] : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
      %74 = vyre.pack %70, %71, %72, %73 : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x16xf16>
      %75 = arith.addi %64, %65 : index
      %76 = arith.divui %11, %27 : index
      %77 = arith.remui %76, %22 : index
      %78 = arith.muli %77, %36 : index
      %79 = arith.addi %78, %69 : index
      %80, %81, %82, %83 = vyre.ldmatrix %18[%21, %75, %79] transposed : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
      %84 = vyre.pack %80, %81 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
      %85 = vyre.pack %82, %83 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
      %86 = arith.constant 1024 : i32
      %87 = arith.constant 1024 : index
      %88, %89, %90, %91, %92, %93 = scf.for %94 = %21 to %22 step %23 iter_args(%95 = %60, %96 = %20, %97 = %20, %98 = %74, %99 = %84, %100 = %85) -> (i32, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>) {
        %101 = arith.addi %95, %86 : i32
        %102 = arith.cmpi eq, %95, %86 : i32
        %103 = arith.select %102, %60, %101 : i32
        vyre.async_wait 0
        gpu.barrier
        %104 = arith.index_cast %103 : i32 to index
        %105 = arith.divui %104, %87 : index
        %106, %107, %108, %109 = vyre.ldmatrix %17[%105, %67, %69] : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
        %110 = vyre.pack %106, %107, %108, %109 : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x16xf16>
        %111, %112, %113, %114 = vyre.ldmatrix %18[%105, %75, %79] transposed : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
        %115 = vyre.pack %111, %112 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
        %116 = vyre.pack %113, %114 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
        vyre.async_commit
        %117 = vyre.mma %98, %99, %96 : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
        %118 = vyre.mma %98, %100, %97 : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
        scf.yield %103, %117, %118, %110, %115, %116 : i32, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>
      }
      gpu.barrier
      memref.dealloc %17 : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      memref.dealloc %18 : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %119 = vyre.stage : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>
      %120, %121, %122, %123 = vyre.unpack %89 : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
      %124, %125, %126, %127 = vyre.unpack %90 : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
      %128 = vector.from_elements %120, %121 : vector<2xf32>
      %129 = arith.divui %61, %32 : index
      %130 = arith.muli %38, %22 : index
      %131 = arith.divui %51, %22 : index
      %132 = arith.muli %131, %32 : index
      %133 = arith.addi %130, %64 : index
      %134 = arith.addi %133, %132 : index
      vector.store %128, %119[%76, %129, %134] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %135 = vector.from_elements %122, %123 : vector<2xf32>
      %136 = arith.addi %129, %39 : index
      vector.store %135, %119[%76, %136, %134] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %137 = vector.from_elements %124, %125 : vector<2xf32>
      %138 = arith.addi %131, %22 : index
      %139 = arith.muli %63, %22 : index
      %140 = arith.xori %138, %139 : index
      %141 = arith.muli %140, %32 : index
      %142 = arith.addi %130, %141 : index
      vector.store %137, %119[%76, %129, %142] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %143 = vector.from_elements %126, %127 : vector<2xf32>
      vector.store %143, %119[%76, %136, %142] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      vyre.warp_barrier
      %144 = arith.xori %51, %139 : index
      %145 = arith.muli %144, %32 : index
      %146 = vector.load %119[%76, %129, %145] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<4xf32>
      %147 = vector.load %119[%76, %136, %145] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<4xf32>
      %148 = arith.addi %28, %37 : index
      %149 = arith.addi %148, %129 : index
      %150 = arith.muli %51, %32 : index
      %151 = arith.addi %49, %78 : index
      %152 = arith.addi %151, %150 : index
      vector.store %146, %1[%33, %21, %149, %152] : memref<2x1x64x64xf32>, vector<4xf32>
      %153 = arith.addi %149, %39 : index
      vector.store %147, %1[%33, %21, %153, %152] : memref<2x1x64x64xf32>, vector<4xf32>
      gpu.terminator
    } {vyre.schedule = {path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}}
    %154 = arith.constant 4 : index
    %155 = arith.constant 256 : index
    gpu.launch blocks(%156, %157, %158) in (%159 = %154, %160 = %3, %161 = %3) threads(%162, %163, %164) in (%165 = %155, %166 = %3, %167 = %3) {
      %168 = arith.constant 0.000000e+00 : f32
      %169 = vector.broadcast %168 : f32 to vector<4xf32>
      %170 = arith.constant 0 : index
      %171 = arith.constant 2 : index
      %172 = arith.constant 1 : index
      %173 = arith.constant 16 : index
      %174 = arith.muli %156, %173 : index
      %175 = arith.divui %162, %173 : index
      %176 = arith.addi %174, %175 : index
      %177 = arith.remui %162, %173 : index
      %178 = arith.constant 4 : index
      %179 = arith.muli %177, %178 : index
      %180 = scf.for %181 = %170 to %171 step %172 iter_args(%182 = %169) -> (vector<4xf32>) {
        %183 = vector.load %1[%181, %170, %176, %179] : memref<2x1x64x64xf32>, vector<4xf32>
        %184 = arith.addf %182, %183 : vector<4xf32>
        scf.yield %184 : vector<4xf32>
      }
      %185 = vector.load %C[%176, %179] : memref<64x64xf32>, vector<4xf32>
      %186 = vector.extract %185[0] : f32 from vector<4xf32>
      %187 = vector.extract %185[1] : f32 from vector<4xf32>
      %188 = vector.extract %185[2] : f32 from vector<4xf32>
      %189 = vector.extract %185[3] : f32 from vector<4xf32>
      %190 = vector.extract %180[0] : f32 from vector<4xf32>
      %191 = vector.extract %180[1] : f32 from vector<4xf32>
      %192 = vector.extract %180[2] : f32 from vector<4xf32>
      %193 = vector.extract %180[3] : f32 from vector<4xf32>
      %194 = arith.addf %186, %190 : f32
      %195 = arith.addf %187, %191 : f32
      %196 = arith.addf %188, %192 : f32
      %197 = arith.addf %189, %193 : f32
      %198 = vector.from_elements %194, %195, %196, %197 : vector<4xf32>
      vector.store %198, %C[%176, %179] : memref<64x64xf32>, vector<4xf32>
      gpu.terminator
    }
    memref.dealloc %1 : memref<2x1x64x64xf32>
    %199 = arith.constant 0 : index
    %200 = arith.constant 1 : index
    %201 = arith.constant 1 : index
    %202 = arith.constant 64 : index
    gpu.launch blocks(%203, %204, %205) in (%206 = %201, %207 = %201, %208 = %201) threads(%209, %210, %211) in (%212 = %202, %213 = %201, %214 = %201) {
      %215 = memref.load %D[%209] : memref<64xf32>
      %216 = math.absf %215 : f32
      memref.store %216, %D[%209] : memref<64xf32>
      gpu.terminator
    }
    func.return
  }
}
// -----
// after: vyre-outline-kernels
builtin.module attributes {vyre.target = "sm_80", vyre.sm_count = 108 : i64, gpu.container_module} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.alloc() : memref<2x1x64x64xf32>
    %2 = arith.constant 8 : index
    %3 = arith.constant 1 : index
    %4 = arith.constant 128 : index
    gpu.launch_func @kernels::@main_kernel blocks in (%2, %3, %3) threads in (%4, %3, %3) args(%A : memref<64x64xf16>, %B : memref<64x64xf16>, %1 : memref<2x1x64x64xf32>) {vyre.written = array<i64: 0, 0, 1>, vyre.alignment = array<i64: 16, 16, 16>}
    %5 = arith.constant 4 : index
    %6 = arith.constant 256 : index
    gpu.launch_func @kernels::@main_kernel1 blocks in (%5, %3, %3) threads in (%6, %3, %3) args(%C : memref<64x64xf32>, %1 : memref<2x1x64x64xf32>) {vyre.written = array<i64: 1, 0>, vyre.alignment = array<i64: 16, 16>}
    memref.dealloc %1 : memref<2x1x64x64xf32>
    %7 = arith.constant 0 : index
    %8 = arith.constant 1 : index
    %9 = arith.constant 1 : index
    %10 = arith.constant 64 : index
    gpu.launch_func @kernels::@main_kernel2 blocks in (%9, %9, %9) threads in (%10, %9, %9) args(%D : memref<64xf32>) {vyre.written = array<i64: 1>, vyre.alignment = array<i64: 1>}
    func.return
  }
  gpu.module @kernels {
    gpu.func @main_kernel(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %0: memref<2x1x64x64xf32>) kernel attributes {vyre.schedule = {path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}, gpu.known_block_size = array<i32: 128, 1, 1>, gpu.known_grid_size = array<i32: 8, 1, 1>} {
      %1 = gpu.block_id x
      %2 = gpu.thread_id x
      %3 = vyre.stage : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %4 = vyre.stage : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %5 = arith.constant 0.000000e+00 : f32
      %6 = vyre.fill %5 : f32 -> !vyre.fragment<acc, 16x8xf32>
      %7 = arith.constant 0 : index
      %8 = arith.constant 2 : index
      %9 = arith.constant 1 : index
      %10 = arith.constant 64 : index
      %11 = arith.cmpi slt, %2, %10 : index
      %12 = arith.remui %1, %8 : index
      %13 = arith.constant 32 : index
      %14 = arith.muli %12, %13 : index
      %15 = arith.divui %2, %8 : index
      %16 = arith.remui %15, %13 : index
      %17 = arith.addi %14, %16 : index
      %18 = arith.constant 4 : index
      %19 = arith.divui %1, %18 : index
      %20 = arith.muli %19, %13 : index
      %21 = arith.divui %2, %10 : index
      %22 = arith.constant 16 : index
      %23 = arith.muli %21, %22 : index
      %24 = arith.remui %2, %8 : index
      %25 = arith.constant 8 : index
      %26 = arith.muli %24, %25 : index
      %27 = arith.addi %20, %23 : index
      %28 = arith.addi %27, %26 : index
      %29 = arith.addi %23, %26 : index
      %30 = arith.divui %2, %18 : index
      %31 = arith.remui %30, %22 : index
      %32 = arith.addi %20, %31 : index
      %33 = arith.remui %1, %18 : index
      %34 = arith.divui %33, %8 : index
      %35 = arith.muli %34, %13 : index
      %36 = arith.muli %21, %13 : index
      %37 = arith.remui %2, %18 : index
      %38 = arith.muli %37, %25 : index
      %39 = arith.addi %35, %36 : index
      %40 = arith.addi %39, %38 : index
      %41 = arith.addi %36, %38 : index
      scf.for %42 = %7 to %8 step %9 {
        %43 = arith.muli %22, %42 : index
        %44 = arith.addi %28, %43 : index
        scf.if %11 {
          vyre.async_copy 8 from %A[%17, %44] to %3[%42, %16, %29] : memref<64x64xf16> -> memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
        }
        %45 = arith.addi %32, %43 : index
        scf.if %11 {
          vyre.async_copy 8 from %B[%45, %40] to %4[%42, %31, %41] : memref<64x64xf16> -> memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
        }
        vyre.async_commit
      }
      vyre.async_wait 1
      gpu.barrier
      %46 = arith.constant 0 : i32
      %47 = arith.remui %2, %13 : index
      %48 = arith.divui %47, %25 : index
      %49 = arith.remui %48, %8 : index
      %50 = arith.muli %49, %25 : index
      %51 = arith.remui %2, %25 : index
      %52 = arith.addi %23, %50 : index
      %53 = arith.addi %52, %51 : index
      %54 = arith.divui %47, %22 : index
      %55 = arith.muli %54, %25 : index
      %56, %57, %58, %59 = vyre.ldmatrix %3[%7, %53, %55] : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
      %60 = vyre.pack %56, %57, %58, %59 : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x16xf16>
      %61 = arith.addi %50, %51 : index
      %62 = arith.divui %2, %13 : index
      %63 = arith.remui %62, %8 : index
      %64 = arith.muli %63, %22 : index
      %65 = arith.addi %64, %55 : index
      %66, %67, %68, %69 = vyre.ldmatrix %4[%7, %61, %65] transposed : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
      %70 = vyre.pack %66, %67 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
      %71 = vyre.pack %68, %69 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
      %72 = arith.constant 1024 : i32
      %73 = arith.constant 1024 : index
      %74, %75, %76, %77, %78, %79 = scf.for %80 = %7 to %8 step %9 iter_args(%81 = %46, %82 = %6, %83 = %6, %84 = %60, %85 = %70, %86 = %71) -> (i32, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>) {
        %87 = arith.addi %81, %72 : i32
        %88 = arith.cmpi eq, %81, %72 : i32
        %89 = arith.select %88, %46, %87 : i32
        vyre.async_wait 0
        gpu.barrier
        %90 = arith.index_cast %89 : i32 to index
        %91 = arith.divui %90, %73 : index
        %92, %93, %94, %95 = vyre.ldmatrix %3[%91, %53, %55] : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
        %96 = vyre.pack %92, %93, %94, %95 : vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16> -> !vyre.fragment<a, 16x16xf16>
        %97, %98, %99, %100 = vyre.ldmatrix %4[%91, %61, %65] transposed : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64> -> vector<2xf16>, vector<2xf16>, vector<2xf16>, vector<2xf16>
        %101 = vyre.pack %97, %98 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
        %102 = vyre.pack %99, %100 : vector<2xf16>, vector<2xf16> -> !vyre.fragment<b, 16x8xf16>
        vyre.async_commit
        %103 = vyre.mma %84, %85, %82 : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
        %104 = vyre.mma %84, %86, %83 : !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<acc, 16x8xf32>
        scf.yield %89, %103, %104, %96, %101, %102 : i32, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<acc, 16x8xf32>, !vyre.fragment<a, 16x16xf16>, !vyre.fragment<b, 16x8xf16>, !vyre.fragment<b, 16x8xf16>
      }
      gpu.barrier
      memref.dealloc %3 : memref<2x32x16xf16, #vyre.arrangement<swizzled>, 3 : i64>
      memref.dealloc %4 : memref<2x16x32xf16, #vyre.arrangement<swizzled>, 3 : i64>
      %105 = vyre.stage : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>
      %106, %107, %108, %109 = vyre.unpack %75 : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
      %110, %111, %112, %113 = vyre.unpack %76 : !vyre.fragment<acc, 16x8xf32> -> f32, f32, f32, f32
      %114 = vector.from_elements %106, %107 : vector<2xf32>
      %115 = arith.divui %47, %18 : index
      %116 = arith.muli %24, %8 : index
      %117 = arith.divui %37, %8 : index
      %118 = arith.muli %117, %18 : index
      %119 = arith.addi %116, %50 : index
      %120 = arith.addi %119, %118 : index
      vector.store %114, %105[%62, %115, %120] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %121 = vector.from_elements %108, %109 : vector<2xf32>
      %122 = arith.addi %115, %25 : index
      vector.store %121, %105[%62, %122, %120] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %123 = vector.from_elements %110, %111 : vector<2xf32>
      %124 = arith.addi %117, %8 : index
      %125 = arith.muli %49, %8 : index
      %126 = arith.xori %124, %125 : index
      %127 = arith.muli %126, %18 : index
      %128 = arith.addi %116, %127 : index
      vector.store %123, %105[%62, %115, %128] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      %129 = vector.from_elements %112, %113 : vector<2xf32>
      vector.store %129, %105[%62, %122, %128] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<2xf32>
      vyre.warp_barrier
      %130 = arith.xori %37, %125 : index
      %131 = arith.muli %130, %18 : index
      %132 = vector.load %105[%62, %115, %131] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<4xf32>
      %133 = vector.load %105[%62, %122, %131] : memref<4x16x16xf32, #vyre.arrangement<in_order>, 3 : i64>, vector<4xf32>
      %134 = arith.addi %14, %23 : index
      %135 = arith.addi %134, %115 : index
      %136 = arith.muli %37, %18 : index
      %137 = arith.addi %35, %64 : index
      %138 = arith.addi %137, %136 : index
      vector.store %132, %0[%19, %7, %135, %138] : memref<2x1x64x64xf32>, vector<4xf32>
      %139 = arith.addi %135, %25 : index
      vector.store %133, %0[%19, %7, %139, %138] : memref<2x1x64x64xf32>, vector<4xf32>
      gpu.return
    }
    gpu.func @main_kernel1(%C: memref<64x64xf32>, %0: memref<2x1x64x64xf32>) kernel attributes {gpu.known_block_size = array<i32: 256, 1, 1>, gpu.known_grid_size = array<i32: 4, 1, 1>} {
      %1 = gpu.block_id x
      %2 = gpu.thread_id x
      %3 = arith.constant 0.000000e+00 : f32
      %4 = vector.broadcast %3 : f32 to vector<4xf32>
      %5 = arith.constant 0 : index
      %6 = arith.constant 2 : index
      %7 = arith.constant 1 : index
      %8 = arith.constant 16 : index
      %9 = arith.muli %1, %8 : index
      %10 = arith.divui %2, %8 : index
      %11 = arith.addi %9, %10 : index
      %12 = arith.remui %2, %8 : index
      %13 = arith.constant 4 : index
      %14 = arith.muli %12, %13 : index
      %15 = scf.for %16 = %5 to %6 step %7 iter_args(%17 = %4) -> (vector<4xf32>) {
        %18 = vector.load %0[%16, %5, %11, %14] : memref<2x1x64x64xf32>, vector<4xf32>
        %19 = arith.addf %17, %18 : vector<4xf32>
        scf.yield %19 : vector<4xf32>
      }
      %20 = vector.load %C[%11, %14] : memref<64x64xf32>, vector<4xf32>
      %21 = vector.extract %20[0] : f32 from vector<4xf32>
      %22 = vector.extract %20[1] : f32 from vector<4xf32>
      %23 = vector.extract %20[2] : f32 from vector<4xf32>
      %24 = vector.extract %20[3] : f32 from vector<4xf32>
      %25 = vector.extract %15[0] : f32 from vector<4xf32>
      %26 = vector.extract %15[1] : f32 from vector<4xf32>
      %27 = vector.extract %15[2] : f32 from vector<4xf32>
      %28 = vector.extract %15[3] : f32 from vector<4xf32>
      %29 = arith.addf %21, %25 : f32
      %30 = arith.addf %22, %26 : f32
      %31 = arith.addf %23, %27 : f32
      %32 = arith.addf %24, %28 : f32
      %33 = vector.from_elements %29, %30, %31, %32 : vector<4xf32>
      vector.store %33, %C[%11, %14] : memref<64x64xf32>, vector<4xf32>
      gpu.return
    }
    gpu.func @main_kernel2(%D: memref<64xf32>) kernel attributes {gpu.known_block_size = array<i32: 64, 1, 1>, gpu.known_grid_size = array<i32: 1, 1, 1>} {
      %0 = gpu.thread_id x
      %1 = memref.load %D[%0] : memref<64xf32>
      %2 = math.absf %1 : f32
      memref.store %2, %D[%0] : memref<64xf32>
      gpu.return
    }
  }
}
// -----
// after: vyre-lower-to-ptx{arch=sm_80}
builtin.module attributes {vyre.target = "sm_80", vyre.sm_count = 108 : i64, gpu.container_module} {
  func.func @main(%A: memref<64x64xf16>, %B: memref<64x64xf16>, %C: memref<64x64xf32>, %D: memref<64xf32>) attributes {vyre.schedules = [{path = "mma", tile = [32 : i64, 32 : i64, 16 : i64], warps = [2 : i64, 2 : i64], stages = 2 : i64, line = 8 : i64, arrangement = "swizzled", transport = "ldmatrix", fill = "async", group = 8 : i64, split_k = 2 : i64, cluster = 1 : i64, flush = 0 : i64, repack = false, adapt = false}]} {
    %0 = arith.constant 64 : index
    %1 = memref.alloc() : memref<2x1x64x64xf32>
    %2 = arith.constant 8 : index
    %3 = arith.constant 1 : index
    %4 = arith.constant 128 : index
    gpu.launch_func @kernels::@main_kernel blocks in (%2, %3, %3) threads in (%4, %3, %3) args(%A : memref<64x64xf16>, %B : memref<64x64xf16>, %1 : memref<2x1x64x64xf32>) {vyre.written = array<i64: 0, 0, 1>, vyre.alignment = array<i64: 16, 16, 16>, vyre.entry = "main_kernel", vyre.shared_bytes = 4096 : i64}
    %5 = arith.constant 4 : index
    %6 = arith.constant 256 : index
    gpu.launch_func @kernels::@main_kernel1 blocks in (%5, %3, %3) threads in (%6, %3, %3) args(%C : memref<64x64xf32>, %1 : memref<2x1x64x64xf32>) {vyre.written = array<i64: 1, 0>, vyre.alignment = array<i64: 16, 16>, vyre.entry = "main_kernel1", vyre.shared_bytes = 0 : i64}
    memref.dealloc %1 : memref<2x1x64x64xf32>
    %7 = arith.constant 0 : index
    %8 = arith.constant 1 : index
    %9 = arith.constant 1 : index
    %10 = arith.constant 64 : index
    gpu.launch_func @kernels::@main_kernel2 blocks in (%9, %9, %9) threads in (%10, %9, %9) args(%D : memref<64xf32>) {vyre.written = array<i64: 1>, vyre.alignment = array<i64: 1>, vyre.entry = "main_kernel2", vyre.shared_bytes = 0 : i64}
    func.return
  }
  ptx.module "sm_80" version "7.0" shared_alignment 512 {
    ptx.entry "main_kernel" [".u64 $main_kernel_0", ".u64 $main_kernel_1", ".u64 $main_kernel_2"] directives [".reqntid 128, 1, 1"] declares [".reg .pred %p<4>", ".reg .b32 %r<152>", ".reg .b64 %rd<12>"] notes ["grid (8, 1, 1), block (128, 1, 1), 4096 bytes of dynamic shared memory", "parameter 0: %A : memref<64x64xf16>", "parameter 1: %B : memref<64x64xf16>", "parameter 2: %arg2 : memref<2x1x64x64xf32>"] {
      ptx.inst "ld.param.u64" "%rd0, [$main_kernel_0]"
      ptx.inst "cvta.to.global.u64" "%rd1, %rd0"
      ptx.inst "ld.param.u64" "%rd2, [$main_kernel_1]"
      ptx.inst "cvta.to.global.u64" "%rd3, %rd2"
      ptx.inst "ld.param.u64" "%rd4, [$main_kernel_2]"
      ptx.inst "cvta.to.global.u64" "%rd5, %rd4"
      ptx.inst "mov.u32" "%r0, $shared"
      ptx.inst "mov.u32" "%r1, %tid.x"
      ptx.inst "setp.lt.s32" "%p0, %r1, 64"
      ptx.inst "shr.u32" "%r2, %r1, 6"
      ptx.inst "shr.u32" "%r3, %r1, 1"
      ptx.inst "and.b32" "%r4, %r3, 31"
      ptx.inst "and.b32" "%r5, %r1, 1"
      ptx.inst "shr.u32" "%r6, %r4, 2"
      ptx.inst "and.b32" "%r7, %r6, 1"
      ptx.inst "xor.b32" "%r8, %r5, %r7"
      ptx.inst "shl.b32" "%r9, %r4, 5"
      ptx.inst "shl.b32" "%r10, %r2, 10"
      ptx.inst "add.s32" "%r11, %r9, %r10"
      ptx.inst "shl.b32" "%r12, %r8, 4"
      ptx.inst "add.s32" "%r13, %r11, %r12"
      ptx.inst "add.s32" "%r14, %r0, %r13"
      ptx.inst "mov.u32" "%r15, %ctaid.x"
      ptx.inst "and.b32" "%r16, %r15, 1"
      ptx.inst "shr.u32" "%r17, %r15, 2"
      ptx.inst "shl.b32" "%r18, %r16, 8"
      ptx.inst "shl.b32" "%r19, %r4, 3"
      ptx.inst "add.s32" "%r20, %r18, %r19"
      ptx.inst "shl.b32" "%r21, %r17, 2"
      ptx.inst "add.s32" "%r22, %r20, %r21"
      ptx.inst "shl.b32" "%r23, %r2, 1"
      ptx.inst "add.s32" "%r24, %r22, %r23"
      ptx.inst "add.s32" "%r25, %r24, %r5"
      ptx.inst "mul.wide.s32" "%rd6, %r25, 16"
      ptx.inst "add.s64" "%rd7, %rd1, %rd6"
      ptx.inst "shr.u32" "%r26, %r1, 2"
      ptx.inst "and.b32" "%r27, %r26, 15"
      ptx.inst "and.b32" "%r28, %r1, 3"
      ptx.inst "shr.u32" "%r29, %r27, 1"
      ptx.inst "and.b32" "%r30, %r29, 3"
      ptx.inst "xor.b32" "%r31, %r28, %r30"
      ptx.inst "shl.b32" "%r32, %r27, 6"
      ptx.inst "add.s32" "%r33, %r10, %r32"
      ptx.inst "shl.b32" "%r34, %r31, 4"
      ptx.inst "add.s32" "%r35, %r33, %r34"
      ptx.inst "add.s32" "%r36, %r0, %r35"
      ptx.inst "and.b32" "%r37, %r15, 3"
      ptx.inst "shr.u32" "%r38, %r37, 1"
      ptx.inst "shl.b32" "%r39, %r17, 8"
      ptx.inst "shl.b32" "%r40, %r2, 2"
      ptx.inst "add.s32" "%r41, %r39, %r40"
      ptx.inst "shl.b32" "%r42, %r27, 3"
      ptx.inst "add.s32" "%r43, %r41, %r42"
      ptx.inst "shl.b32" "%r44, %r38, 2"
      ptx.inst "add.s32" "%r45, %r43, %r44"
      ptx.inst "add.s32" "%r46, %r45, %r28"
      ptx.inst "mul.wide.s32" "%rd8, %r46, 16"
      ptx.inst "add.s64" "%rd9, %rd3, %rd8"
      ptx.inst "mov.b32" "%r47, 0"
      ptx.label "$loop0"
      ptx.inst "shl.b32" "%r48, %r47, 10"
      ptx.inst "add.s32" "%r49, %r14, %r48"
      ptx.inst "cp.async.cg.shared.global" "[%r49], [%rd7], 16" if "%p0"
      ptx.inst "add.s32" "%r50, %r36, %r48"
      ptx.inst "cp.async.cg.shared.global" "[%r50+2048], [%rd9], 16" if "%p0"
      ptx.inst "cp.async.commit_group"
      ptx.inst "add.s64" "%rd7, %rd7, 32"
      ptx.inst "add.s64" "%rd9, %rd9, 2048"
      ptx.inst "add.s32" "%r47, %r47, 1"
      ptx.inst "setp.lt.s32" "%p1, %r47, 2"
      ptx.inst "bra" "$loop0" if "%p1"
      ptx.inst "cp.async.wait_group" "1"
      ptx.inst "bar.sync" "0"
      ptx.inst "and.b32" "%r51, %r1, 31"
      ptx.inst "shr.u32" "%r52, %r51, 3"
      ptx.inst "and.b32" "%r53, %r52, 1"
      ptx.inst "and.b32" "%r54, %r1, 7"
      ptx.inst "shr.u32" "%r55, %r51, 4"
      ptx.inst "shr.u32" "%r56, %r54, 2"
      ptx.inst "xor.b32" "%r57, %r55, %r56"
      ptx.inst "shl.b32" "%r58, %r2, 9"
      ptx.inst "shl.b32" "%r59, %r53, 8"
      ptx.inst "add.s32" "%r60, %r58, %r59"
      ptx.inst "shl.b32" "%r61, %r54, 5"
      ptx.inst "add.s32" "%r62, %r60, %r61"
      ptx.inst "shl.b32" "%r63, %r57, 4"
      ptx.inst "add.s32" "%r64, %r62, %r63"
      ptx.inst "add.s32" "%r65, %r0, %r64"
      ptx.inst "ldmatrix.sync.aligned.m8n8.x4.shared.b16" "{%r66, %r67, %r68, %r69}, [%r65]"
      ptx.inst "shr.u32" "%r70, %r1, 5"
      ptx.inst "and.b32" "%r71, %r70, 1"
      ptx.inst "shl.b32" "%r72, %r71, 1"
      ptx.inst "add.s32" "%r73, %r55, %r72"
      ptx.inst "shr.u32" "%r74, %r54, 1"
      ptx.inst "xor.b32" "%r75, %r73, %r74"
      ptx.inst "shl.b32" "%r76, %r53, 9"
      ptx.inst "shl.b32" "%r77, %r54, 6"
      ptx.inst "add.s32" "%r78, %r76, %r77"
      ptx.inst "shl.b32" "%r79, %r75, 4"
      ptx.inst "add.s32" "%r80, %r78, %r79"
      ptx.inst "add.s32" "%r81, %r0, %r80"
      ptx.inst "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16" "{%r82, %r83, %r84, %r85}, [%r81+2048]"
      ptx.inst "mov.b32" "%r86, 0"
      ptx.inst "mov.b32" "%r87, 0"
      ptx.inst "mov.b32" "%r88, 0"
      ptx.inst "mov.b32" "%r89, 0"
      ptx.inst "mov.b32" "%r90, 0"
      ptx.inst "mov.b32" "%r91, 0"
      ptx.inst "mov.b32" "%r92, 0"
      ptx.inst "mov.b32" "%r93, 0"
      ptx.inst "mov.b32" "%r94, 0"
      ptx.inst "mov.b32" "%r95, 0"
      ptx.label "$loop2"
      ptx.inst "add.s32" "%r96, %r86, 1024"
      ptx.inst "setp.eq.u32" "%p2, %r86, 1024"
      ptx.inst "selp.b32" "%r86, 0, %r96, %p2"
      ptx.inst "cp.async.wait_group" "0"
      ptx.inst "bar.sync" "0"
      ptx.inst "add.s32" "%r97, %r65, %r86"
      ptx.inst "ldmatrix.sync.aligned.m8n8.x4.shared.b16" "{%r98, %r99, %r100, %r101}, [%r97]"
      ptx.inst "add.s32" "%r102, %r81, %r86"
      ptx.inst "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16" "{%r103, %r104, %r105, %r106}, [%r102+2048]"
      ptx.inst "cp.async.commit_group"
      ptx.inst "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" "{%r87, %r88, %r89, %r90}, {%r66, %r67, %r68, %r69}, {%r82, %r83}, {%r87, %r88, %r89, %r90}"
      ptx.inst "mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32" "{%r91, %r92, %r93, %r94}, {%r66, %r67, %r68, %r69}, {%r84, %r85}, {%r91, %r92, %r93, %r94}"
      ptx.inst "mov.b32" "%r66, %r98"
      ptx.inst "mov.b32" "%r67, %r99"
      ptx.inst "mov.b32" "%r68, %r100"
      ptx.inst "mov.b32" "%r69, %r101"
      ptx.inst "mov.b32" "%r82, %r103"
      ptx.inst "mov.b32" "%r83, %r104"
      ptx.inst "mov.b32" "%r84, %r105"
      ptx.inst "mov.b32" "%r85, %r106"
      ptx.inst "add.s32" "%r95, %r95, 1"
      ptx.inst "setp.lt.s32" "%p3, %r95, 2"
      ptx.inst "bra" "$loop2" if "%p3"
      ptx.inst "bar.sync" "0"
      ptx.inst "shr.u32" "%r107, %r51, 2"
      ptx.inst "shr.u32" "%r108, %r28, 1"
      ptx.inst "shl.b32" "%r109, %r5, 3"
      ptx.inst "shl.b32" "%r110, %r53, 5"
      ptx.inst "add.s32" "%r111, %r109, %r110"
      ptx.inst "shl.b32" "%r112, %r70, 10"
      ptx.inst "add.s32" "%r113, %r111, %r112"
      ptx.inst "shl.b32" "%r114, %r107, 6"
      ptx.inst "add.s32" "%r115, %r113, %r114"
      ptx.inst "shl.b32" "%r116, %r108, 4"
      ptx.inst "add.s32" "%r117, %r115, %r116"
      ptx.inst "add.s32" "%r118, %r0, %r117"
      ptx.inst "st.shared.v2.b32" "[%r118], {%r87, %r88}"
      ptx.inst "st.shared.v2.b32" "[%r118+512], {%r89, %r90}"
      ptx.inst "add.s32" "%r119, %r108, 2"
      ptx.inst "shl.b32" "%r120, %r53, 1"
      ptx.inst "xor.b32" "%r121, %r119, %r120"
      ptx.inst "add.s32" "%r122, %r109, %r112"
      ptx.inst "add.s32" "%r123, %r122, %r114"
      ptx.inst "shl.b32" "%r124, %r121, 4"
      ptx.inst "add.s32" "%r125, %r123, %r124"
      ptx.inst "add.s32" "%r126, %r0, %r125"
      ptx.inst "st.shared.v2.b32" "[%r126], {%r91, %r92}"
      ptx.inst "st.shared.v2.b32" "[%r126+512], {%r93, %r94}"
      ptx.inst "bar.warp.sync" "-1"
      ptx.inst "xor.b32" "%r127, %r28, %r120"
      ptx.inst "add.s32" "%r128, %r112, %r114"
      ptx.inst "shl.b32" "%r129, %r127, 4"
      ptx.inst "add.s32" "%r130, %r128, %r129"
      ptx.inst "add.s32" "%r131, %r0, %r130"
      ptx.inst "ld.shared.v4.b32" "{%r132, %r133, %r134, %r135}, [%r131]"
      ptx.inst "ld.shared.v4.b32" "{%r136, %r137, %r138, %r139}, [%r131+512]"
      ptx.inst "shl.b32" "%r140, %r16, 9"
      ptx.inst "shl.b32" "%r141, %r17, 10"
      ptx.inst "add.s32" "%r142, %r140, %r141"
      ptx.inst "shl.b32" "%r143, %r2, 8"
      ptx.inst "add.s32" "%r144, %r142, %r143"
      ptx.inst "shl.b32" "%r145, %r38, 3"
      ptx.inst "add.s32" "%r146, %r144, %r145"
      ptx.inst "add.s32" "%r147, %r146, %r28"
      ptx.inst "shl.b32" "%r148, %r71, 2"
      ptx.inst "add.s32" "%r149, %r147, %r148"
      ptx.inst "shl.b32" "%r150, %r107, 4"
      ptx.inst "add.s32" "%r151, %r149, %r150"
      ptx.inst "mul.wide.s32" "%rd10, %r151, 16"
      ptx.inst "add.s64" "%rd11, %rd5, %rd10"
      ptx.inst "st.global.v4.b32" "[%rd11], {%r132, %r133, %r134, %r135}"
      ptx.inst "st.global.v4.b32" "[%rd11+2048], {%r136, %r137, %r138, %r139}"
      ptx.inst "ret"
    }
    ptx.entry "main_kernel1" [".u64 $main_kernel1_0", ".u64 $main_kernel1_1"] directives [".reqntid 256, 1, 1"] declares [".reg .pred %p<1>", ".reg .b32 %r<21>", ".reg .b64 %rd<7>"] notes ["grid (4, 1, 1), block (256, 1, 1), 0 bytes of dynamic shared memory", "parameter 0: %C : memref<64x64xf32>", "parameter 1: %arg1 : memref<2x1x64x64xf32>"] {
      ptx.inst "ld.param.u64" "%rd0, [$main_kernel1_0]"
      ptx.inst "cvta.to.global.u64" "%rd1, %rd0"
      ptx.inst "ld.param.u64" "%rd2, [$main_kernel1_1]"
      ptx.inst "cvta.to.global.u64" "%rd3, %rd2"
      ptx.inst "mov.u32" "%r0, %ctaid.x"
      ptx.inst "mov.u32" "%r1, %tid.x"
      ptx.inst "shl.b32" "%r2, %r0, 8"
      ptx.inst "add.s32" "%r3, %r1, %r2"
      ptx.inst "mul.wide.s32" "%rd4, %r3, 16"
      ptx.inst "add.s64" "%rd5, %rd3, %rd4"
      ptx.inst "mov.b32" "%r4, 0"
      ptx.inst "mov.b32" "%r5, 0"
      ptx.inst "mov.b32" "%r6, 0"
      ptx.inst "mov.b32" "%r7, 0"
      ptx.inst "mov.b32" "%r8, 0"
      ptx.label "$loop0"
      ptx.inst "ld.global.nc.v4.b32" "{%r9, %r10, %r11, %r12}, [%rd5]"
      ptx.inst "add.rn.f32" "%r4, %r4, %r9"
      ptx.inst "add.rn.f32" "%r5, %r5, %r10"
      ptx.inst "add.rn.f32" "%r6, %r6, %r11"
      ptx.inst "add.rn.f32" "%r7, %r7, %r12"
      ptx.inst "add.s64" "%rd5, %rd5, 16384"
      ptx.inst "add.s32" "%r8, %r8, 1"
      ptx.inst "setp.lt.s32" "%p0, %r8, 2"
      ptx.inst "bra" "$loop0" if "%p0"
      ptx.inst "add.s64" "%rd6, %rd1, %rd4"
      ptx.inst "ld.global.v4.b32" "{%r13, %r14, %r15, %r16}, [%rd6]"
      ptx.inst "add.rn.f32" "%r17, %r13, %r4"
      ptx.inst "add.rn.f32" "%r18, %r14, %r5"
      ptx.inst "add.rn.f32" "%r19, %r15, %r6"
      ptx.inst "add.rn.f32" "%r20, %r16, %r7"
      ptx.inst "st.global.v4.b32" "[%rd6], {%r17, %r18, %r19, %r20}"
      ptx.inst "ret"
    }
    ptx.entry "main_kernel2" [".u64 $main_kernel2_0"] directives [".reqntid 64, 1, 1"] declares [".reg .b32 %r<3>", ".reg .b64 %rd<4>"] notes ["grid (1, 1, 1), block (64, 1, 1), 0 bytes of dynamic shared memory", "parameter 0: %D : memref<64xf32>"] {
      ptx.inst "ld.param.u64" "%rd0, [$main_kernel2_0]"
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
