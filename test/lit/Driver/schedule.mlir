// RUN: epifuse compile %s --target riscv64 --function named --emit mlir --stage planned -o - | FileCheck %s
// RUN: epifuse compile %s --target riscv64 --function reshaped --emit mlir --stage planned -o - | FileCheck %s
// RUN: epifuse compile %s --target riscv64 --function widened --emit mlir --stage planned -o - | FileCheck %s

// A schedule on a contraction lasts through every pass that builds the op anew.
// CHECK: epifuse.matmul {{.*}} block_depth = 48,

!matrix = tensor<64x64xf32>

func.func @named(%a: !matrix, %b: !matrix, %c: !matrix) -> !matrix {
  %0 = linalg.matmul {epifuse.schedule = {block_depth = 48}}
      ins(%a, %b : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %0 : !matrix
}

func.func @reshaped(%a: !matrix, %b: !matrix, %r: tensor<4x16x64xf32>) -> tensor<4x16x64xf32> {
  %zeros = arith.constant dense<0.0> : !matrix
  %0 = linalg.matmul {epifuse.schedule = {block_depth = 48}}
      ins(%a, %b : !matrix, !matrix) outs(%zeros : !matrix) -> !matrix
  %1 = tensor.expand_shape %0 [[0, 1], [2]] output_shape [4, 16, 64] : !matrix into tensor<4x16x64xf32>
  %2 = arith.addf %1, %r : tensor<4x16x64xf32>
  return %2 : tensor<4x16x64xf32>
}

func.func @widened(%a: !matrix, %b: tensor<64x64xf16>, %c: !matrix) -> !matrix {
  %wide = arith.extf %b : tensor<64x64xf16> to !matrix
  %0 = linalg.matmul {epifuse.schedule = {block_depth = 48}}
      ins(%a, %wide : !matrix, !matrix) outs(%c : !matrix) -> !matrix
  return %0 : !matrix
}
