// RUN: vyre-opt %s | vyre-opt --print-op-generic | vyre-opt | filecheck %s

func.func @main(%X: memref<?x?xf32>, %Y: memref<?x?xf32>, %rows: index, %cols: index) {
  // CHECK: vyre.map(%rows) {
  vyre.map (%rows) {
  ^bb0(%i: index):
    // CHECK: %sum, %top, %at = vyre.reduce(%cols) ["addf", "argmaximumf"] -> f32, f32, index {
    %sum, %top, %at = vyre.reduce (%cols) ["addf", "argmaximumf"] -> f32, f32, index {
    ^bb0(%j: index):
      %x = memref.load %X[%i, %j] : memref<?x?xf32>
      vyre.map.yield %x, %x, %j : f32, f32, index
    }
    // CHECK: vyre.map() {
    vyre.map () {
      %share = arith.divf %top, %sum : f32
      memref.store %share, %Y[%i, %at] : memref<?x?xf32>
      vyre.map.yield
    }
    vyre.map.yield
  }
  return
}
