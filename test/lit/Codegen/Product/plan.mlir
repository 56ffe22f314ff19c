// RUN: epifuse-opt %s --epifuse-plan=target=riscv64 | FileCheck %s

#mk = affine_map<(m, n, k) -> (m, k)>
#kn = affine_map<(m, n, k) -> (k, n)>
#mn = affine_map<(m, n, k) -> (m, n)>

// CHECK: epifuse.target = {name = "riscv64"}
// CHECK-LABEL: @dynamic_sizes
// CHECK: #epifuse.schedule<edges = auto,
// CHECK-SAME: pipeline_lmul = 1
// CHECK-SAME: block_depth = 128
// CHECK-SAME: variants = [{rows = [6, 5, 4, 3, 2], vectors = 1, lmul = 4, panels = 1}
// CHECK-SAME: {rows = [10, {{[^}]*}}lmul = 2,
// CHECK-SAME: {rows = [10, {{[^}]*}}lmul = 1,
// CHECK-SAME: {rows = [1], vectors = 1, lmul = 4, panels = 2
func.func @dynamic_sizes(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %e: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = epifuse.matmul lhs(%a : tensor<?x?xf32>) rhs(%b : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>)
      maps [#mk, #kn, #mn] {
  ^bb0(%sum: f32):
    epifuse.yield %sum : f32
  } -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// Four columns fit one register at any length, and three rows need one K loop.
// CHECK-LABEL: @static_sizes
// CHECK: variants = [{rows = [3], vectors = 1, lmul = 1, panels = 1}]
func.func @static_sizes(%a: tensor<3x?xf32>, %b: tensor<?x4xf32>, %e: tensor<3x4xf32>) -> tensor<3x4xf32> {
  %0 = epifuse.matmul lhs(%a : tensor<3x?xf32>) rhs(%b : tensor<?x4xf32>) outs(%e : tensor<3x4xf32>)
      maps [#mk, #kn, #mn] {
  ^bb0(%sum: f32):
    epifuse.yield %sum : f32
  } -> tensor<3x4xf32>
  return %0 : tensor<3x4xf32>
}

// Two matrices share the registers of a row.
// CHECK-LABEL: @gated
// CHECK: variants = [{rows = [6, {{[^}]*}}lmul = 2,
func.func @gated(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %e: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = epifuse.matmul lhs(%a : tensor<?x?xf32>) rhs(%b, %b : tensor<?x?xf32>, tensor<?x?xf32>)
      outs(%e : tensor<?x?xf32>) maps [#mk, #kn, #kn, #mn] {
  ^bb0(%gate: f32, %up: f32):
    %1 = arith.mulf %gate, %up : f32
    epifuse.yield %1 : f32
  } -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// `group` is the released spelling of `lmul`.
// CHECK-LABEL: @overridden
// CHECK: unroll = 4
// CHECK-SAME: block_depth = 48
// CHECK-SAME: variants = [{rows = [12], vectors = 1, lmul = 2, panels = 1}]
func.func @overridden(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %e: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = epifuse.matmul lhs(%a : tensor<?x?xf32>) rhs(%b : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>)
      maps [#mk, #kn, #mn] attributes {epifuse.schedule = {
        block_depth = 48, variants = [{rows = [12], vectors = 1, group = 2, panels = 1}]}} {
  ^bb0(%sum: f32):
    epifuse.yield %sum : f32
  } -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
