// RUN: epifuse-opt %s --epifuse-plan=target=x86-64-v3 | FileCheck %s --check-prefixes=CHECK,AVX2
// RUN: epifuse-opt %s --epifuse-plan='target=x86-64-v4 cpu=znver4 reassociate' | FileCheck %s --check-prefixes=CHECK,ZEN4
// RUN: epifuse-opt %s --epifuse-plan='target=aarch64 cpu=neoverse-v1' | FileCheck %s --check-prefixes=CHECK,ARM
// RUN: epifuse-opt %s --epifuse-plan='target=riscv64 march=rv64gcv_zvfbfwma' | FileCheck %s --check-prefixes=CHECK,RVV

#mk = affine_map<(m, n, k) -> (m, k)>
#kn = affine_map<(m, n, k) -> (k, n)>
#mn = affine_map<(m, n, k) -> (m, n)>

// CHECK-LABEL: @bytes
// AVX2: #epifuse.multiplication<i16_pairs, lhs = i8, rhs = i8, lhs_unsigned = true, converts_left = true>
// ZEN4: #epifuse.multiplication<u8_i8_quads, {{[^>]*}}converts_left = true>
// ARM: #epifuse.multiplication<i8_2x2x8, {{[^>]*}}converts_left = true>
// RVV: #epifuse.multiplication<i16, lhs = i8, rhs = i8, lhs_unsigned = true>
func.func @bytes(%a: tensor<?x?xi8>, %b: tensor<?x?xi8>, %e: tensor<?x?xi32>) -> tensor<?x?xi32> {
  %0 = epifuse.matmul lhs(%a : tensor<?x?xi8>) rhs(%b : tensor<?x?xi8>) outs(%e : tensor<?x?xi32>)
      maps [#mk, #kn, #mn] attributes {lhs_unsigned} {
  ^bb0(%sum: i32):
    epifuse.yield %sum : i32
  } -> tensor<?x?xi32>
  return %0 : tensor<?x?xi32>
}

// Neoverse V1 has bfdot, but that rounds in its own way.
// CHECK-LABEL: @brain_floats
// AVX2: #epifuse.multiplication<f32, {{[^>]*}}converts_left = true>
// AVX2-SAME: decodes}
// ZEN4: #epifuse.multiplication<bf16_pairs, {{[^>]*}}converts_left = true>
// ARM: #epifuse.multiplication<f32, {{[^>]*}}converts_left = true>
// RVV: #epifuse.multiplication<bf16, lhs = bf16, rhs = bf16>
// RVV-NOT: decodes
func.func @brain_floats(%a: tensor<?x?xbf16>, %b: tensor<?x?xbf16>, %e: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = epifuse.matmul lhs(%a : tensor<?x?xbf16>) rhs(%b : tensor<?x?xbf16>) outs(%e : tensor<?x?xf32>)
      maps [#mk, #kn, #mn] {
  ^bb0(%sum: f32):
    epifuse.yield %sum : f32
  } -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}

// CHECK-LABEL: @floats
// CHECK-NOT: epifuse.multiplication
// CHECK-NOT: decodes
func.func @floats(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>, %e: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %0 = epifuse.matmul lhs(%a : tensor<?x?xf32>) rhs(%b : tensor<?x?xf32>) outs(%e : tensor<?x?xf32>)
      maps [#mk, #kn, #mn] {
  ^bb0(%sum: f32):
    epifuse.yield %sum : f32
  } -> tensor<?x?xf32>
  return %0 : tensor<?x?xf32>
}
