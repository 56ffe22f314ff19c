// What torch-mlir 20261001 writes for three convolutions and two pools, with run-time sizes.
#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<()[s0] -> (s0 + 4)>
module {
  func.func @convolutions(%arg0: tensor<?x3x?x?xf32>, %arg1: tensor<4x3x3x3xf32>, %arg2: tensor<4xf32>, %arg3: tensor<4x1x3x3xf32>, %arg4: tensor<6x2x3x1xf32>) -> (tensor<?x6x?x?xf32>, tensor<?x6x?x?xf32>) {
    %c1_i64 = arith.constant 1 : i64
    %c2_i64 = arith.constant 2 : i64
    %c0 = arith.constant 0 : index
    %c3 = arith.constant 3 : index
    %c2 = arith.constant 2 : index
    %cst = arith.constant 0.000000e+00 : f32
    %cst_0 = arith.constant 0xFF800000 : f32
    %c-1_i64 = arith.constant -1 : i64
    %cst_1 = arith.constant 4.000000e+00 : f32
    %dim = tensor.dim %arg0, %c0 : tensor<?x3x?x?xf32>
    %dim_2 = tensor.dim %arg0, %c2 : tensor<?x3x?x?xf32>
    %dim_3 = tensor.dim %arg0, %c3 : tensor<?x3x?x?xf32>
    %padded = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst : f32
    } : tensor<?x3x?x?xf32> to tensor<?x3x?x?xf32>
    %0 = arith.index_cast %dim_2 : index to i64
    %1 = arith.addi %0, %c-1_i64 : i64
    %2 = arith.floordivsi %1, %c2_i64 : i64
    %3 = arith.addi %2, %c1_i64 : i64
    %4 = arith.index_cast %3 : i64 to index
    %5 = arith.index_cast %dim_3 : index to i64
    %6 = arith.addi %5, %c-1_i64 : i64
    %7 = arith.floordivsi %6, %c2_i64 : i64
    %8 = arith.addi %7, %c1_i64 : i64
    %9 = arith.index_cast %8 : i64 to index
    %10 = tensor.empty(%dim, %4, %9) : tensor<?x4x?x?xf32>
    %broadcasted = linalg.broadcast ins(%arg2 : tensor<4xf32>) outs(%10 : tensor<?x4x?x?xf32>) dimensions = [0, 2, 3] 
    %11 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded, %arg1 : tensor<?x3x?x?xf32>, tensor<4x3x3x3xf32>) outs(%broadcasted : tensor<?x4x?x?xf32>) -> tensor<?x4x?x?xf32>
    %12 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%11 : tensor<?x4x?x?xf32>) outs(%10 : tensor<?x4x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %42 = arith.cmpf ugt, %in, %cst : f32
      %43 = arith.select %42, %in, %cst : f32
      linalg.yield %43 : f32
    } -> tensor<?x4x?x?xf32>
    %padded_4 = tensor.pad %12 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst : f32
    } : tensor<?x4x?x?xf32> to tensor<?x4x?x?xf32>
    %13 = linalg.fill ins(%cst : f32) outs(%10 : tensor<?x4x?x?xf32>) -> tensor<?x4x?x?xf32>
    %collapsed = tensor.collapse_shape %arg3 [[0, 1], [2], [3]] : tensor<4x1x3x3xf32> into tensor<4x3x3xf32>
    %14 = linalg.depthwise_conv_2d_nchw_chw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%padded_4, %collapsed : tensor<?x4x?x?xf32>, tensor<4x3x3xf32>) outs(%13 : tensor<?x4x?x?xf32>) -> tensor<?x4x?x?xf32>
    %padded_5 = tensor.pad %14 low[0, 0, 2, 0] high[0, 0, 2, 0] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst : f32
    } : tensor<?x4x?x?xf32> to tensor<?x4x?x?xf32>
    %15 = tensor.empty(%dim, %4, %9) : tensor<?x6x?x?xf32>
    %16 = affine.apply #map1()[%4]
    %expanded = tensor.expand_shape %padded_5 [[0], [1, 2], [3], [4]] output_shape [%dim, 2, 2, %16, %9] : tensor<?x4x?x?xf32> into tensor<?x2x2x?x?xf32>
    %expanded_6 = tensor.expand_shape %arg4 [[0, 1], [2], [3], [4]] output_shape [2, 3, 2, 3, 1] : tensor<6x2x3x1xf32> into tensor<2x3x2x3x1xf32>
    %expanded_7 = tensor.expand_shape %15 [[0], [1, 2], [3], [4]] output_shape [%dim, 2, 3, %4, %9] : tensor<?x6x?x?xf32> into tensor<?x2x3x?x?xf32>
    %17 = linalg.fill ins(%cst : f32) outs(%expanded_7 : tensor<?x2x3x?x?xf32>) -> tensor<?x2x3x?x?xf32>
    %18 = linalg.conv_2d_ngchw_gfchw {dilations = dense<[2, 1]> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%expanded, %expanded_6 : tensor<?x2x2x?x?xf32>, tensor<2x3x2x3x1xf32>) outs(%17 : tensor<?x2x3x?x?xf32>) -> tensor<?x2x3x?x?xf32>
    %collapsed_8 = tensor.collapse_shape %18 [[0], [1, 2], [3], [4]] : tensor<?x2x3x?x?xf32> into tensor<?x6x?x?xf32>
    %padded_9 = tensor.pad %collapsed_8 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg5: index, %arg6: index, %arg7: index, %arg8: index):
      tensor.yield %cst_0 : f32
    } : tensor<?x6x?x?xf32> to tensor<?x6x?x?xf32>
    %19 = arith.floordivsi %7, %c2_i64 : i64
    %20 = arith.addi %19, %c1_i64 : i64
    %21 = arith.index_cast %20 : i64 to index
    %22 = arith.floordivsi %2, %c2_i64 : i64
    %23 = arith.addi %22, %c1_i64 : i64
    %24 = arith.index_cast %23 : i64 to index
    %25 = tensor.empty(%dim, %24, %21) : tensor<?x6x?x?xf32>
    %26 = linalg.fill ins(%cst_0 : f32) outs(%25 : tensor<?x6x?x?xf32>) -> tensor<?x6x?x?xf32>
    %27 = tensor.empty() : tensor<3x3xf32>
    %28 = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded_9, %27 : tensor<?x6x?x?xf32>, tensor<3x3xf32>) outs(%26 : tensor<?x6x?x?xf32>) -> tensor<?x6x?x?xf32>
    %29 = arith.addi %7, %c-1_i64 : i64
    %30 = arith.floordivsi %29, %c2_i64 : i64
    %31 = arith.addi %30, %c1_i64 : i64
    %32 = arith.index_cast %31 : i64 to index
    %33 = arith.addi %2, %c-1_i64 : i64
    %34 = arith.floordivsi %33, %c2_i64 : i64
    %35 = arith.addi %34, %c1_i64 : i64
    %36 = arith.index_cast %35 : i64 to index
    %37 = tensor.empty(%dim, %36, %32) : tensor<?x6x?x?xf32>
    %38 = linalg.fill ins(%cst : f32) outs(%37 : tensor<?x6x?x?xf32>) -> tensor<?x6x?x?xf32>
    %39 = tensor.empty() : tensor<2x2xf32>
    %40 = linalg.pooling_nchw_sum {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%collapsed_8, %39 : tensor<?x6x?x?xf32>, tensor<2x2xf32>) outs(%38 : tensor<?x6x?x?xf32>) -> tensor<?x6x?x?xf32>
    %41 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%40 : tensor<?x6x?x?xf32>) outs(%37 : tensor<?x6x?x?xf32>) {
    ^bb0(%in: f32, %out: f32):
      %42 = arith.divf %in, %cst_1 : f32
      linalg.yield %42 : f32
    } -> tensor<?x6x?x?xf32>
    return %28, %41 : tensor<?x6x?x?xf32>, tensor<?x6x?x?xf32>
  }
}
