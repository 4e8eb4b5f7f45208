module attributes {gpu.container_module} {
  gpu.module @kernels [#nvvm.target<chip = "sm_80">] {
    gpu.func @ids(%a: memref<4xf32> {llvm.noalias})
        workgroup(%shared: memref<4xf32, #gpu.address_space<workgroup>>) private(%own: memref<4xf32, 5>)
        kernel attributes {known_block_size = array<i32: 32, 1, 1>} {
      %thread = gpu.thread_id x upper_bound 32
      %block = gpu.block_id y
      %size = gpu.block_dim z
      %lane = gpu.lane_id
      %warp = gpu.subgroup_id : index
      %width = gpu.subgroup_size upper_bound 32 : index
      %one = arith.constant 1 : i32
      %other, %valid = gpu.shuffle xor %one, %one, %one : i32
      %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
      gpu.barrier
      gpu.return
    }
  }
  func.func @host(%a: memref<4xf32>, %n: index, %s: i32) {
    gpu.launch_func @kernels::@ids blocks in (%n, %n, %n) threads in (%n, %n, %n) dynamic_shared_memory_size %s args(%a : memref<4xf32>)
    %0 = gpu.wait async
    %buffer, %1 = gpu.alloc async [%0] (%n) : memref<?xf32>
    %2 = gpu.memcpy async [%1] %buffer, %buffer : memref<?xf32>, memref<?xf32>
    %3 = gpu.launch_func async [%2] @kernels::@ids clusters in (%s, %s, %s) blocks in (%s, %s, %s) threads in (%s, %s, %s) : i32 args(%a : memref<4xf32>)
    gpu.dealloc %buffer : memref<?xf32>
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n) threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %n) dynamic_shared_memory_size %s {
      %sum = arith.addi %bx, %sz : index
      gpu.terminator
    } {note}
    return
  }
}
