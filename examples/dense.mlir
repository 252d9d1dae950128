// A dense layer and a residual sum, as a machine-learning front end writes them.
func.func @dense(%x: tensor<16x24xf32>, %w: tensor<24x24xf32>) -> tensor<16x24xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<16x24xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<16x24xf32>) -> tensor<16x24xf32>
  %product = linalg.matmul ins(%x, %w : tensor<16x24xf32>, tensor<24x24xf32>) outs(%start : tensor<16x24xf32>) -> tensor<16x24xf32>
  %result = tensor.empty() : tensor<16x24xf32>
  %sum = linalg.add ins(%product, %x : tensor<16x24xf32>, tensor<16x24xf32>) outs(%result : tensor<16x24xf32>) -> tensor<16x24xf32>
  return %sum : tensor<16x24xf32>
}
