// Scales a signal, then sums each cell with its two neighbours.
func.func @smooth(%in: memref<1026xi32>, %out: memref<1024xi32>, %gain: i32) {
  %scaled = memref.alloca() : memref<1026xi32>
  affine.for %i = 0 to 1026 {
    %x = affine.load %in[%i] : memref<1026xi32>
    %y = arith.muli %x, %gain : i32
    affine.store %y, %scaled[%i] : memref<1026xi32>
  }
  affine.for %i = 0 to 1024 {
    %a = affine.load %scaled[%i] : memref<1026xi32>
    %b = affine.load %scaled[%i + 1] : memref<1026xi32>
    %c = affine.load %scaled[%i + 2] : memref<1026xi32>
    %ab = arith.addi %a, %b : i32
    %sum = arith.addi %ab, %c : i32
    affine.store %sum, %out[%i] : memref<1024xi32>
  }
  return
}
