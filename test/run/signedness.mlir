// RUN: vyre-run %s --device sim | filecheck %s --match-full-lines

func.func @main() {
  %bytes = arith.constant dense<[3, -100]> : vector<2xi8>
  %unsigned = vector.bitcast %bytes : vector<2xi8> to vector<2xui8>
  %signed = vector.bitcast %bytes : vector<2xi8> to vector<2xsi8>
  // CHECK: ( 3, 156 )
  vector.print %unsigned : vector<2xui8>
  // CHECK-NEXT: ( 3, -100 )
  vector.print %signed : vector<2xsi8>

  %long = arith.constant dense<-2> : vector<1xi64>
  %large = vector.bitcast %long : vector<1xi64> to vector<1xui64>
  // CHECK-NEXT: ( 18446744073709551614 )
  vector.print %large : vector<1xui64>

  %one = arith.constant 1 : index
  %mask = vector.create_mask %one : vector<i1>
  // CHECK-NEXT: ( 1 )
  vector.print %mask : vector<i1>
  return
}
