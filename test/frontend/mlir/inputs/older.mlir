// Ops as MLIR 16 to 21 spell them, inside IREE's own functions.

module {
  util.global private @twos = dense<2.0> : tensor<4xf32>

  util.func public @products(%a: tensor<?x5xf32>, %b: tensor<4x5xf32>)
      -> (tensor<?x4xf32>, tensor<5x5xf32>) {
    %c0 = arith.constant 0 : index
    %zero = util.unfoldable_constant 0.0 : f32
    %rows = tensor.dim %a, %c0 : tensor<?x5xf32>
    %0 = tensor.empty(%rows) : tensor<?x4xf32>
    %1 = linalg.fill ins(%zero : f32) outs(%0 : tensor<?x4xf32>) -> tensor<?x4xf32>
    %2 = linalg.matmul_transpose_b ins(%a, %b : tensor<?x5xf32>, tensor<4x5xf32>)
        outs(%1 : tensor<?x4xf32>) -> tensor<?x4xf32>
    %3 = flow.tensor.constant dense<0.0> : tensor<5x5xf32>
    %4 = linalg.matmul_transpose_a {cast = #linalg.type_fn<cast_signed>}
        ins(%a, %a : tensor<?x5xf32>, tensor<?x5xf32>) outs(%3 : tensor<5x5xf32>) -> tensor<5x5xf32>
    %5 = util.optimization_barrier %2 : tensor<?x4xf32>
    util.return %5, %4 : tensor<?x4xf32>, tensor<5x5xf32>
  }

  func.func @batches(%a: tensor<2x3x5xf32>) -> (tensor<2x3x3xf32>, tensor<2x5x5xf32>) {
    %0 = arith.constant dense<0.0> : tensor<2x3x3xf32>
    %1 = arith.constant dense<0.0> : tensor<2x5x5xf32>
    %2 = linalg.batch_matmul_transpose_b ins(%a, %a : tensor<2x3x5xf32>, tensor<2x3x5xf32>)
        outs(%0 : tensor<2x3x3xf32>) -> tensor<2x3x3xf32>
    %3 = linalg.batch_matmul_transpose_a ins(%a, %a : tensor<2x3x5xf32>, tensor<2x3x5xf32>)
        outs(%1 : tensor<2x5x5xf32>) -> tensor<2x5x5xf32>
    return %2, %3 : tensor<2x3x3xf32>, tensor<2x5x5xf32>
  }

  util.func private @clamp(%x: tensor<4xf32>) -> tensor<4xf32> {
    %twos = util.global.load immutable @twos : tensor<4xf32>
    %0 = linalg.map ins(%x, %twos : tensor<4xf32>, tensor<4xf32>) outs(%x : tensor<4xf32>)
      (%a: f32, %most: f32) {
        %least = arith.constant 0.5 : f32
        %1 = arith.minf %a, %most : f32
        %2 = arith.maxf %1, %least : f32
        linalg.yield %2 : f32
      }
    util.return %0 : tensor<4xf32>
  }

  util.func public @elements(%x: tensor<4xf32>) -> tensor<4xf32> {
    %three = arith.constant 3.0 : f32
    %0 = linalg.elemwise_unary {fun = #linalg.unary_fn<abs>} ins(%x : tensor<4xf32>)
        outs(%x : tensor<4xf32>) -> tensor<4xf32>
    %1 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>} ins(%0, %three : tensor<4xf32>, f32)
        outs(%x : tensor<4xf32>) -> tensor<4xf32>
    %2 = util.call @clamp(%1) : (tensor<4xf32>) -> tensor<4xf32>
    %3 = linalg.elemwise_binary ins(%2, %x : tensor<4xf32>, tensor<4xf32>)
        outs(%x : tensor<4xf32>) -> tensor<4xf32>
    util.return %3 : tensor<4xf32>
  }

  func.func @reshapes(%x: tensor<?x6xf32>) -> (tensor<?x2x6xf32>, tensor<?x3xf32>) {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %0 = tensor.expand_shape %x [[0, 1], [2]] : tensor<?x6xf32> into tensor<?x2x6xf32>
    %1 = tensor.dim %x, %c0 : tensor<?x6xf32>
    %2:2 = util.assume.int %1[<umin = 1>, <udiv = 2>], %c2<umax = 2> : index, index
    %3 = arith.muli %2#0, %2#1 : index
    %4 = flow.tensor.reshape %x : tensor<?x6xf32>{%1} -> tensor<?x3xf32>{%3}
    return %0, %4 : tensor<?x2x6xf32>, tensor<?x3xf32>
  }

  func.func @buffers(%x: tensor<4xf32>) -> tensor<2x2xf32> {
    %0 = bufferization.to_memref %x : memref<4xf32>
    %1 = memref.expand_shape %0 [[0, 1]] : memref<4xf32> into memref<2x2xf32>
    %2 = bufferization.to_tensor %1 restrict : memref<2x2xf32>
    %3 = arith.negf %2 : tensor<2x2xf32>
    return %3 : tensor<2x2xf32>
  }
}
