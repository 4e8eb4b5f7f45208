// RUN: vyre-opt %s -p acme-lower,vyre-normalize --split-input-file --verify-diagnostics

func.func @steep(%x: f32) -> f32 {
  // expected-error @+1 {{the slope must be at least 0 and below 1}}
  %y = acme.leaky_relu %x slope(2.0 : f32) : f32
  return %y : f32
}

// -----

func.func @flat(%x: f32) -> f32 {
  // expected-warning @below {{this is a plain ReLU}}
  %y = acme.leaky_relu %x slope(0.0 : f32) : f32
  return %y : f32
}

// -----

func.func private @log(f32)

func.func @host(%x: f32) {
  call @log(%x) : (f32) -> ()
  // expected-remark-re @above {{@host is left as it is{{.*}}@log has no body}}
  return
}
