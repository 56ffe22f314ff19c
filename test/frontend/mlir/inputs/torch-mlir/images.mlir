// What torch-mlir 20261001 writes for a transposed convolution and other layers on images.
#map = affine_map<(d0, d1, d2, d3) -> (d0, d1, d2, d3)>
#map1 = affine_map<(d0, d1, d2, d3) -> (d0, d1, 0, 0)>
#map2 = affine_map<(d0) -> (d0)>
#map3 = affine_map<(d0, d1, d2, d3) -> (d1, 0, 0)>
module {
  func.func @convolutions(%arg0: tensor<2x3x5x7xf32>, %arg1: tensor<4x3x3xf32>, %arg2: tensor<3x2x4x4xf32>, %arg3: tensor<3xf32>) -> (tensor<2x2x5x7xf32>, tensor<2x4x4xf32>, tensor<2x2x1x1xf32>, tensor<2x3x5x7xf32>, tensor<2x3x5x7xf32>, tensor<2x3x10x14xf32>) {
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %cst = arith.constant 0.000000e+00 : f32
    %c5_i64 = arith.constant 5 : i64
    %c7_i64 = arith.constant 7 : i64
    %cst_0 = arith.constant 0xFF800000 : f32
    %c6_i64 = arith.constant 6 : i64
    %c8_i64 = arith.constant 8 : i64
    %cst_1 = arith.constant 1.000000e-05 : f64
    %c3 = arith.constant 3 : index
    %cst_2 = arith.constant 1.400000e+02 : f32
    %c2_i64 = arith.constant 2 : i64
    %cst_3 = arith.constant 2.000000e+00 : f32
    %cst_4 = arith.constant 4.000000e+00 : f32
    %cst_5 = arith.constant 6.000000e+00 : f32
    %0 = tensor.empty() : tensor<2x3x4x4xf32>
    %1 = linalg.fill ins(%cst : f32) outs(%0 : tensor<2x3x4x4xf32>) -> tensor<2x3x4x4xf32>
    %2 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%1 : tensor<2x3x4x4xf32>) {
    ^bb0(%out: f32):
      %31 = linalg.index 0 : index
      %32 = linalg.index 1 : index
      %33 = linalg.index 2 : index
      %34 = linalg.index 3 : index
      %35 = arith.subi %c3, %33 : index
      %36 = arith.subi %c3, %34 : index
      %extracted = tensor.extract %arg2[%32, %31, %35, %36] : tensor<3x2x4x4xf32>
      linalg.yield %extracted : f32
    } -> tensor<2x3x4x4xf32>
    %3 = tensor.empty() : tensor<2x3x13x17xf32>
    %4 = linalg.fill ins(%cst : f32) outs(%3 : tensor<2x3x13x17xf32>) -> tensor<2x3x13x17xf32>
    %inserted_slice = tensor.insert_slice %arg0 into %4[0, 0, 2, 2] [2, 3, 5, 7] [1, 1, 2, 2] : tensor<2x3x5x7xf32> into tensor<2x3x13x17xf32>
    %5 = tensor.empty() : tensor<2x2x10x14xf32>
    %6 = linalg.fill ins(%cst : f32) outs(%5 : tensor<2x2x10x14xf32>) -> tensor<2x2x10x14xf32>
    %7 = linalg.conv_2d_nchw_fchw {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%inserted_slice, %2 : tensor<2x3x13x17xf32>, tensor<2x3x4x4xf32>) outs(%6 : tensor<2x2x10x14xf32>) -> tensor<2x2x10x14xf32>
    %padded = tensor.pad %7 low[0, 0, 0, 0] high[0, 0, 2, 2] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index, %arg7: index):
      tensor.yield %cst_0 : f32
    } : tensor<2x2x10x14xf32> to tensor<2x2x12x16xf32>
    %8 = tensor.empty() : tensor<2x2x5x7xf32>
    %9 = linalg.fill ins(%cst_0 : f32) outs(%8 : tensor<2x2x5x7xf32>) -> tensor<2x2x5x7xf32>
    %10 = tensor.empty() : tensor<3x3xf32>
    %11 = linalg.pooling_nchw_max {dilations = dense<1> : vector<2xi64>, strides = dense<2> : vector<2xi64>} ins(%padded, %10 : tensor<2x2x12x16xf32>, tensor<3x3xf32>) outs(%9 : tensor<2x2x5x7xf32>) -> tensor<2x2x5x7xf32>
    %extracted_slice = tensor.extract_slice %arg0[0, 0, 0, 0] [2, 3, 1, 7] [1, 1, 1, 1] : tensor<2x3x5x7xf32> to tensor<2x3x1x7xf32>
    %collapsed = tensor.collapse_shape %extracted_slice [[0], [1, 2], [3]] : tensor<2x3x1x7xf32> into tensor<2x3x7xf32>
    %padded_6 = tensor.pad %collapsed low[0, 0, 1] high[0, 0, 1] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index):
      tensor.yield %cst : f32
    } : tensor<2x3x7xf32> to tensor<2x3x9xf32>
    %12 = tensor.empty() : tensor<2x4x4xf32>
    %13 = linalg.fill ins(%cst : f32) outs(%12 : tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
    %14 = linalg.conv_1d_ncw_fcw {dilations = dense<1> : vector<1xi64>, strides = dense<2> : vector<1xi64>} ins(%padded_6, %arg1 : tensor<2x3x9xf32>, tensor<4x3x3xf32>) outs(%13 : tensor<2x4x4xf32>) -> tensor<2x4x4xf32>
    %15 = tensor.empty() : tensor<2x2x1x1xf32>
    %16 = linalg.fill ins(%cst : f32) outs(%15 : tensor<2x2x1x1xf32>) -> tensor<2x2x1x1xf32>
    %17 = linalg.generic {indexing_maps = [#map, #map1], iterator_types = ["parallel", "parallel", "reduction", "reduction"]} ins(%7 : tensor<2x2x10x14xf32>) outs(%16 : tensor<2x2x1x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = arith.addf %in, %out : f32
      linalg.yield %31 : f32
    } -> tensor<2x2x1x1xf32>
    %18 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%17 : tensor<2x2x1x1xf32>) outs(%15 : tensor<2x2x1x1xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = arith.divf %in, %cst_2 : f32
      linalg.yield %31 : f32
    } -> tensor<2x2x1x1xf32>
    %padded_7 = tensor.pad %arg0 low[0, 0, 1, 1] high[0, 0, 1, 1] {
    ^bb0(%arg4: index, %arg5: index, %arg6: index, %arg7: index):
      tensor.yield %cst : f32
    } : tensor<2x3x5x7xf32> to tensor<2x3x7x9xf32>
    %19 = tensor.empty() : tensor<2x3x5x7xf32>
    %20 = linalg.fill ins(%cst : f32) outs(%19 : tensor<2x3x5x7xf32>) -> tensor<2x3x5x7xf32>
    %21 = linalg.pooling_nchw_sum {dilations = dense<1> : vector<2xi64>, strides = dense<1> : vector<2xi64>} ins(%padded_7, %10 : tensor<2x3x7x9xf32>, tensor<3x3xf32>) outs(%20 : tensor<2x3x5x7xf32>) -> tensor<2x3x5x7xf32>
    %22 = linalg.generic {indexing_maps = [#map, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%21 : tensor<2x3x5x7xf32>) outs(%19 : tensor<2x3x5x7xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = linalg.index 2 : index
      %32 = arith.index_cast %31 : index to i64
      %33 = arith.subi %32, %c1_i64 : i64
      %34 = arith.addi %32, %c2_i64 : i64
      %35 = arith.minsi %34, %c6_i64 : i64
      %36 = arith.minsi %35, %c5_i64 : i64
      %37 = arith.subi %c1_i64, %32 : i64
      %38 = arith.maxsi %37, %c0_i64 : i64
      %39 = arith.subi %36, %33 : i64
      %40 = arith.subi %39, %38 : i64
      %41 = arith.maxsi %40, %c0_i64 : i64
      %42 = linalg.index 3 : index
      %43 = arith.index_cast %42 : index to i64
      %44 = arith.subi %43, %c1_i64 : i64
      %45 = arith.addi %43, %c2_i64 : i64
      %46 = arith.minsi %45, %c8_i64 : i64
      %47 = arith.minsi %46, %c7_i64 : i64
      %48 = arith.subi %c1_i64, %43 : i64
      %49 = arith.maxsi %48, %c0_i64 : i64
      %50 = arith.subi %47, %44 : i64
      %51 = arith.subi %50, %49 : i64
      %52 = arith.maxsi %51, %c0_i64 : i64
      %53 = arith.muli %41, %52 : i64
      %54 = arith.sitofp %53 : i64 to f32
      %55 = arith.divf %in, %54 : f32
      linalg.yield %55 : f32
    } -> tensor<2x3x5x7xf32>
    %23 = tensor.empty() : tensor<3xf32>
    %24 = linalg.generic {indexing_maps = [#map2, #map2, #map2], iterator_types = ["parallel"]} ins(%arg3, %arg3 : tensor<3xf32>, tensor<3xf32>) outs(%23 : tensor<3xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %31 = arith.mulf %in, %in_9 : f32
      linalg.yield %31 : f32
    } -> tensor<3xf32>
    %25 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%24 : tensor<3xf32>) outs(%23 : tensor<3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = arith.truncf %cst_1 : f64 to f32
      %32 = arith.addf %in, %31 : f32
      linalg.yield %32 : f32
    } -> tensor<3xf32>
    %26 = linalg.generic {indexing_maps = [#map2, #map2], iterator_types = ["parallel"]} ins(%25 : tensor<3xf32>) outs(%23 : tensor<3xf32>) {
    ^bb0(%in: f32, %out: f32):
      %31 = math.rsqrt %in : f32
      linalg.yield %31 : f32
    } -> tensor<3xf32>
    %expanded = tensor.expand_shape %arg3 [[0, 1, 2]] output_shape [3, 1, 1] : tensor<3xf32> into tensor<3x1x1xf32>
    %expanded_8 = tensor.expand_shape %26 [[0, 1, 2]] output_shape [3, 1, 1] : tensor<3xf32> into tensor<3x1x1xf32>
    %27 = linalg.generic {indexing_maps = [#map, #map3, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%arg0, %expanded : tensor<2x3x5x7xf32>, tensor<3x1x1xf32>) outs(%19 : tensor<2x3x5x7xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %31 = arith.subf %in, %in_9 : f32
      linalg.yield %31 : f32
    } -> tensor<2x3x5x7xf32>
    %28 = linalg.generic {indexing_maps = [#map, #map3, #map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} ins(%27, %expanded_8 : tensor<2x3x5x7xf32>, tensor<3x1x1xf32>) outs(%19 : tensor<2x3x5x7xf32>) {
    ^bb0(%in: f32, %in_9: f32, %out: f32):
      %31 = arith.mulf %in, %in_9 : f32
      linalg.yield %31 : f32
    } -> tensor<2x3x5x7xf32>
    %29 = tensor.empty() : tensor<2x3x10x14xf32>
    %30 = linalg.generic {indexing_maps = [#map], iterator_types = ["parallel", "parallel", "parallel", "parallel"]} outs(%29 : tensor<2x3x10x14xf32>) {
    ^bb0(%out: f32):
      %31 = linalg.index 0 : index
      %32 = linalg.index 1 : index
      %33 = linalg.index 2 : index
      %34 = linalg.index 3 : index
      %35 = arith.index_cast %33 : index to i64
      %36 = arith.sitofp %35 : i64 to f32
      %37 = arith.divf %36, %cst_3 : f32
      %38 = math.floor %37 : f32
      %39 = arith.maximumf %38, %cst : f32
      %40 = arith.minimumf %39, %cst_4 : f32
      %41 = arith.fptosi %40 : f32 to i64
      %42 = arith.index_cast %41 : i64 to index
      %43 = arith.index_cast %34 : index to i64
      %44 = arith.sitofp %43 : i64 to f32
      %45 = arith.divf %44, %cst_3 : f32
      %46 = math.floor %45 : f32
      %47 = arith.maximumf %46, %cst : f32
      %48 = arith.minimumf %47, %cst_5 : f32
      %49 = arith.fptosi %48 : f32 to i64
      %50 = arith.index_cast %49 : i64 to index
      %extracted = tensor.extract %arg0[%31, %32, %42, %50] : tensor<2x3x5x7xf32>
      linalg.yield %extracted : f32
    } -> tensor<2x3x10x14xf32>
    return %11, %14, %18, %22, %28, %30 : tensor<2x2x5x7xf32>, tensor<2x4x4xf32>, tensor<2x2x1x1xf32>, tensor<2x3x5x7xf32>, tensor<2x3x5x7xf32>, tensor<2x3x10x14xf32>
  }
}
