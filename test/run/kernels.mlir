// RUN: vyre-run %s --device sim | filecheck %s
// RUN: vyre-opt %s -p vyre-pipeline | vyre-opt -t ptx | filecheck %s --check-prefix=PTX

// PTX: .extern .func (.param .b32 count) vprintf
// PTX: call (%{{.*}}), vprintf, (%{{.*}}, %{{.*}});

!shared = memref<4xf32, #gpu.address_space<workgroup>>
memref.global "private" @scratch : !shared
memref.global "private" @results : memref<4xf32> = uninitialized

// Only a kernel can call this, so it is no entry although it is public.
func.func @reversed(%buffer: !shared, %value: f32) -> f32 {
  %lane = gpu.thread_id x
  memref.store %value, %buffer[%lane] : !shared
  gpu.barrier
  %other = affine.apply affine_map<(lane) -> (3 - lane)>(%lane)
  %result = memref.load %buffer[%other] : !shared
  return %result : f32
}

func.func @launch(%results: memref<4xf32>, %scratch: !shared) {
  %one = arith.constant 1 : index
  %four = arith.constant 4 : index
  gpu.launch blocks(%bx, %by, %bz) in (%gx = %one, %gy = %one, %gz = %one)
      threads(%tx, %ty, %tz) in (%sx = %four, %sy = %one, %sz = %one) workgroup(%own : !shared) {
    %byte = arith.index_cast %tx : index to i8
    %value = arith.sitofp %byte : i8 to f32
    %once = func.call @reversed(%own, %value) : (!shared, f32) -> f32
    %square = arith.mulf %once, %once : f32
    %twice = func.call @reversed(%scratch, %square) : (!shared, f32) -> f32
    gpu.printf "thread %d of %lld: %#04x, %.2f%%\n", %tx, %sx, %byte, %once : index, index, i8, f32
    memref.store %twice, %results[%tx] : memref<4xf32>
    gpu.terminator
  }
  return
}

// CHECK:      before
// CHECK-NEXT: thread 0 of 4: 0000, 3.00%
// CHECK-NEXT: thread 1 of 4: 0x01, 2.00%
// CHECK-NEXT: thread 2 of 4: 0x02, 1.00%
// CHECK-NEXT: thread 3 of 4: 0x03, 0.00%
// CHECK-NEXT: Unranked Memref
// CHECK-NEXT: [0, 1, 4, 9]
func.func @main() {
  %results = memref.get_global @results : memref<4xf32>
  %scratch = memref.get_global @scratch : !shared
  %unranked = memref.cast %results : memref<4xf32> to memref<*xf32>
  gpu.host_register %unranked : memref<*xf32>
  vector.print str "before\n"
  call @launch(%results, %scratch) : (memref<4xf32>, !shared) -> ()
  call @show(%unranked) : (memref<*xf32>) -> ()
  return
}

func.func @show(%array: memref<*xf32>) {
  call @printMemrefF32(%array) : (memref<*xf32>) -> ()
  return
}

func.func private @printMemrefF32(memref<*xf32>)
