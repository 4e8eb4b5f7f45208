// The text is that of mlir-runner 21, to the character; test_printing.py compares them.
// RUN: vyre-run %s --device sim | filecheck %s

memref.global "private" constant @f : memref<2x2x3xf32> = dense<[[[1.5, -0.0, 1.0e10], [0x7FC00000, 0xFFC00000, 0x7F800000]], [[1.0e-5, 123456.7, 1234567.0], [0.1, 100000.0, 3.0]]]>
memref.global "private" constant @b : memref<3xi8> = dense<[65, 66, 48]>
memref.global "private" constant @s : memref<2x1xi16> = dense<[[-1], [66]]>
memref.global "private" constant @h : memref<2xf16> = dense<[0.1, -65504.0]>
memref.global "private" constant @bf : memref<1xbf16> = dense<[0.1]>
memref.global "private" constant @z : memref<f64> = dense<0.123456789>
memref.global "private" constant @n : memref<2xindex> = dense<[-1, 7]>
func.func @main() {
  %f = memref.get_global @f : memref<2x2x3xf32>
  %uf = memref.cast %f : memref<2x2x3xf32> to memref<*xf32>
  call @printMemrefF32(%uf) : (memref<*xf32>) -> ()
  call @printMemrefShapeF32(%uf) : (memref<*xf32>) -> ()
  %sv = memref.subview %f[1, 0, 1] [1, 2, 2] [1, 1, 1] : memref<2x2x3xf32> to memref<2x2xf32, strided<[3, 1], offset: 7>>
  %us = memref.cast %sv : memref<2x2xf32, strided<[3, 1], offset: 7>> to memref<*xf32>
  call @printMemrefF32(%us) : (memref<*xf32>) -> ()
  %d = memref.cast %f : memref<2x2x3xf32> to memref<?x?x?xf32>
  call @printMemref3dF32(%d) : (memref<?x?x?xf32>) -> ()
  %b = memref.get_global @b : memref<3xi8>
  %ub = memref.cast %b : memref<3xi8> to memref<*xi8>
  call @printMemrefI8(%ub) : (memref<*xi8>) -> ()
  %s = memref.get_global @s : memref<2x1xi16>
  %uss = memref.cast %s : memref<2x1xi16> to memref<*xi16>
  call @printMemrefI16(%uss) : (memref<*xi16>) -> ()
  %h = memref.get_global @h : memref<2xf16>
  %uh = memref.cast %h : memref<2xf16> to memref<*xf16>
  call @printMemrefF16(%uh) : (memref<*xf16>) -> ()
  %bf = memref.get_global @bf : memref<1xbf16>
  %ubf = memref.cast %bf : memref<1xbf16> to memref<*xbf16>
  call @printMemrefBF16(%ubf) : (memref<*xbf16>) -> ()
  %z = memref.get_global @z : memref<f64>
  %uz = memref.cast %z : memref<f64> to memref<*xf64>
  call @printMemrefF64(%uz) : (memref<*xf64>) -> ()
  %n = memref.get_global @n : memref<2xindex>
  %un = memref.cast %n : memref<2xindex> to memref<*xindex>
  call @printMemrefInd(%un) : (memref<*xindex>) -> ()
  %t = arith.constant dense<[[1, 2], [3, -4]]> : tensor<2x2xi32>
  %ut = tensor.cast %t : tensor<2x2xi32> to tensor<*xi32>
  call @printMemrefI32(%ut) : (tensor<*xi32>) -> ()
  return
}

func.func private @printMemrefF32(memref<*xf32>)
func.func private @printMemrefShapeF32(memref<*xf32>) attributes {llvm.emit_c_interface}
func.func private @printMemref3dF32(memref<?x?x?xf32>) attributes {llvm.emit_c_interface}
func.func private @printMemrefI8(memref<*xi8>) attributes {llvm.emit_c_interface}
func.func private @printMemrefI16(memref<*xi16>) attributes {llvm.emit_c_interface}
func.func private @printMemrefF16(memref<*xf16>) attributes {llvm.emit_c_interface}
func.func private @printMemrefBF16(memref<*xbf16>) attributes {llvm.emit_c_interface}
func.func private @printMemrefF64(memref<*xf64>)
func.func private @printMemrefInd(memref<*xindex>)
func.func private @printMemrefI32(tensor<*xi32>)

// CHECK:               Unranked Memref base@ = 0x0 rank = 3 offset = 0 sizes = [2, 2, 3] strides = [6, 3, 1] data =
// CHECK-NEXT{LITERAL}: [[[1.5,    -0,    1e+10],
// CHECK-NEXT{LITERAL}: [nan,    -nan,    inf]],
// CHECK-NEXT{LITERAL}: [[1e-05,    123457,    1.23457e+06],
// CHECK-NEXT{LITERAL}: [0.1,    100000,    3]]]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 3 offset = 0 sizes = [2, 2, 3] strides = [6, 3, 1]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 2 offset = 7 sizes = [2, 2] strides = [3, 1] data =
// CHECK-NEXT{LITERAL}: [[123457,   1.23457e+06],
// CHECK-NEXT{LITERAL}: [100000,   3]]
// CHECK-NEXT{LITERAL}: Memref base@ = 0x0 rank = 3 offset = 0 sizes = [2, 2, 3] strides = [6, 3, 1] data =
// CHECK-NEXT{LITERAL}: [[[1.5,    -0,    1e+10],
// CHECK-NEXT{LITERAL}: [nan,    -nan,    inf]],
// CHECK-NEXT{LITERAL}: [[1e-05,    123457,    1.23457e+06],
// CHECK-NEXT{LITERAL}: [0.1,    100000,    3]]]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 1 offset = 0 sizes = [3] strides = [1] data =
// CHECK-NEXT{LITERAL}: [A,  B,  0]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 2 offset = 0 sizes = [2, 1] strides = [1, 1] data =
// CHECK-NEXT{LITERAL}: [[-1],
// CHECK-NEXT{LITERAL}: [66]]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 1 offset = 0 sizes = [2] strides = [1] data =
// CHECK-NEXT{LITERAL}: [0.0999756,  -65504]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 1 offset = 0 sizes = [1] strides = [1] data =
// CHECK-NEXT{LITERAL}: [0.100098]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 0 offset = 0 sizes = [] strides = [] data =
// CHECK-NEXT{LITERAL}: [0.123457]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 1 offset = 0 sizes = [2] strides = [1] data =
// CHECK-NEXT{LITERAL}: [18446744073709551615,  7]
// CHECK-NEXT{LITERAL}: Unranked Memref base@ = 0x0 rank = 2 offset = 0 sizes = [2, 2] strides = [2, 1] data =
// CHECK-NEXT{LITERAL}: [[1,   2],
// CHECK-NEXT{LITERAL}: [3,   -4]]
