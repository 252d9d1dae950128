// Squares a signal, then reads the squares from the far end.
func.func @reverse(%in: memref<256xi32>, %squares: memref<256xi32>, %out: memref<256xi32>) {
  affine.for %i = 0 to 256 {
    %x = affine.load %in[%i] : memref<256xi32>
    %y = arith.muli %x, %x : i32
    affine.store %y, %squares[%i] : memref<256xi32>
  }
  affine.for %i = 0 to 256 {
    %y = affine.load %squares[255 - %i] : memref<256xi32>
    affine.store %y, %out[%i] : memref<256xi32>
  }
  return
}
