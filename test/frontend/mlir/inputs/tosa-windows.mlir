// Convolutions and pools, for tosa-to-linalg.
func.func @floats(%x: tensor<?x9x7x4xf32>, %w: tensor<5x3x3x4xf32>, %b: tensor<5xf32>, %d: tensor<3x3x5x2xf32>, %b2: tensor<10xf32>) -> (tensor<?x2x2x10xf32>, tensor<?x5x4x10xf32>) {
 %z = "tosa.const"() <{values = dense<0.0> : tensor<1xf32>}> : () -> tensor<1xf32>
 %c = tosa.conv2d %x, %w, %b, %z, %z {acc_type = f32, pad = array<i64: 1,1,1,1>, stride = array<i64: 2,2>, dilation = array<i64: 1,1>} : (tensor<?x9x7x4xf32>, tensor<5x3x3x4xf32>, tensor<5xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x5x4x5xf32>
 %e = tosa.depthwise_conv2d %c, %d, %b2, %z, %z {acc_type = f32, pad = array<i64: 1,1,1,1>, stride = array<i64: 1,1>, dilation = array<i64: 1,1>} : (tensor<?x5x4x5xf32>, tensor<3x3x5x2xf32>, tensor<10xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x5x4x10xf32>
 %m = tosa.max_pool2d %e {kernel = array<i64: 3,3>, pad = array<i64: 0,0,0,1>, stride = array<i64: 2,2>} : (tensor<?x5x4x10xf32>) -> tensor<?x2x2x10xf32>
 %a = tosa.avg_pool2d %e, %z, %z {acc_type = f32, kernel = array<i64: 3,3>, pad = array<i64: 1,1,1,1>, stride = array<i64: 1,1>} : (tensor<?x5x4x10xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<?x5x4x10xf32>
 return %m, %a : tensor<?x2x2x10xf32>, tensor<?x5x4x10xf32>
}
func.func @bytes(%x: tensor<1x?x?x4xi8>, %w: tensor<5x3x3x4xi8>, %b: tensor<5xi32>) -> tensor<1x?x?x5xi32> {
 %z = "tosa.const"() <{values = dense<-7> : tensor<1xi8>}> : () -> tensor<1xi8>
 %y = "tosa.const"() <{values = dense<3> : tensor<1xi8>}> : () -> tensor<1xi8>
 %c = tosa.conv2d %x, %w, %b, %z, %y {acc_type = i32, pad = array<i64: 1,1,1,1>, stride = array<i64: 2,2>, dilation = array<i64: 1,1>} : (tensor<1x?x?x4xi8>, tensor<5x3x3x4xi8>, tensor<5xi32>, tensor<1xi8>, tensor<1xi8>) -> tensor<1x?x?x5xi32>
 return %c : tensor<1x?x?x5xi32>
}
