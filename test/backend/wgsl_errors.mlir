// RUN: vyre-opt %s -t vyre-wgsl --verify-diagnostics

gpu.module @kernels {
  gpu.func @asserts() kernel attributes {gpu.known_block_size = array<i32: 1, 1, 1>} {
    %false = arith.constant false
    // expected-error @+1 {{this assertion has no number yet; run vyre-outline-kernels first}}
    cf.assert %false, "never"
    gpu.return
  }
}
