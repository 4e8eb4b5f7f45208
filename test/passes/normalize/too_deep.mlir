// RUN: vyre-opt %s -p vyre-normalize --verify-diagnostics

// Each function is within the limit, until the calls are inlined.
func.func private @inner(%c: i1) {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  // expected-error @+1 {{nested deeper than the limit of 64 levels}}
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } }
  return
}

func.func private @middle(%c: i1) {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  func.call @inner(%c) : (i1) -> ()
  } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } }
  return
}

func.func private @outer(%c: i1) {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c { scf.if %c {
  func.call @middle(%c) : (i1) -> ()
  } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } } }
  return
}
