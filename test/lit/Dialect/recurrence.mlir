// RUN: epifuse-opt %s --split-input-file --verify-diagnostics | epifuse-opt | FileCheck %s

#trc = affine_map<(t, r, c, w) -> (t, r, w)>
#rc = affine_map<(t, r, c, w) -> (r, c)>
#now = affine_map<(r, c) -> (0, r, c)>
#each = affine_map<(r, c) -> (r, c)>

// CHECK-LABEL: @running_sum
// CHECK: epifuse.recurrence {{.*}} states 1 reverse {
// CHECK: epifuse.columns %{{.*}} from 8 : memref<1x?x16xf32> to memref<1x?x8xf32>
func.func @running_sum(%x: tensor<?x?x16xf32>, %first: tensor<?x8xf32>) -> tensor<?x8xf32> {
  %last = epifuse.recurrence ins(%x : tensor<?x?x16xf32>) outs(%first : tensor<?x8xf32>)
      maps [#trc, #rc] states 1 reverse {
  ^bb0(%all: memref<1x?x16xf32>, %sum: memref<?x8xf32>):
    %half = epifuse.columns %all from 8 : memref<1x?x16xf32> to memref<1x?x8xf32>
    linalg.generic {indexing_maps = [#now, #each, #each], iterator_types = ["parallel", "parallel"]}
        ins(%half, %sum : memref<1x?x8xf32>, memref<?x8xf32>) outs(%sum : memref<?x8xf32>) {
    ^bb0(%a: f32, %b: f32, %unused: f32):
      %next = arith.addf %a, %b : f32
      linalg.yield %next : f32
    }
  } -> tensor<?x8xf32>
  return %last : tensor<?x8xf32>
}

// -----

#rc = affine_map<(t, r, c) -> (r, c)>
func.func @beyond_the_columns(%first: tensor<?x8xf32>) {
  %last = epifuse.recurrence outs(%first : tensor<?x8xf32>) maps [#rc] states 1 {
  ^bb0(%state: memref<?x8xf32>):
    // expected-error @+1 {{must take a static range of its source's last axis}}
    %part = epifuse.columns %state from 0 : memref<?x8xf32> to memref<?x9xf32>
  } -> tensor<?x8xf32>
  return
}

// -----

#rc = affine_map<(t, r, c) -> (r, c)>
func.func @other_columns(%first: tensor<?x8xf32>) {
  // expected-error @+1 {{has a map or an argument that does not fit operand 0}}
  %last = epifuse.recurrence outs(%first : tensor<?x8xf32>) maps [#rc] states 1 {
  ^bb0(%state: memref<?x9xf32>):
  } -> tensor<?x8xf32>
  return
}

// -----

#tr = affine_map<(t, r) -> (t, r)>
func.func @state_along_time(%first: tensor<?x?xf32>) {
  // expected-error @+1 {{states that do not run along time}}
  %last = epifuse.recurrence outs(%first : tensor<?x?xf32>) maps [#tr] states 1 {
  ^bb0(%state: memref<1x?xf32>):
  } -> tensor<?x?xf32>
  return
}

// -----

#r = affine_map<(t, r) -> (r)>
#each = affine_map<(r) -> (r)>
func.func @writes_an_input(%x: tensor<?xf32>) {
  // expected-error @+1 {{holds a step that writes to an input}}
  %last = epifuse.recurrence ins(%x : tensor<?xf32>) outs(%x : tensor<?xf32>) maps [#r, #r] states 1 {
  ^bb0(%input: memref<?xf32>, %state: memref<?xf32>):
    linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
        ins(%state : memref<?xf32>) outs(%input : memref<?xf32>) {
    ^bb0(%a: f32, %unused: f32):
      linalg.yield %a : f32
    }
  } -> tensor<?xf32>
  return
}
