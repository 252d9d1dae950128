// out = max(a b, 0).
func.func @product(%a: memref<48x64xf32>, %b: memref<64x40xf32>, %out: memref<48x40xf32>) {
  %zero = arith.constant 0.0 : f32
  affine.for %i = 0 to 48 {
    affine.for %j = 0 to 40 {
      %sum = affine.for %k = 0 to 64 iter_args(%so_far = %zero) -> f32 {
        %a_ik = affine.load %a[%i, %k] : memref<48x64xf32>
        %b_kj = affine.load %b[%k, %j] : memref<64x40xf32>
        %term = arith.mulf %a_ik, %b_kj : f32
        %next = arith.addf %so_far, %term : f32
        affine.yield %next : f32
      }
      %positive = arith.maximumf %sum, %zero : f32
      affine.store %positive, %out[%i, %j] : memref<48x40xf32>
    }
  }
  return
}
