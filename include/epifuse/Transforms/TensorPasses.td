#ifndef EPIFUSE_TRANSFORMS_TENSORPASSES_TD
#define EPIFUSE_TRANSFORMS_TENSORPASSES_TD

include "mlir/Pass/PassBase.td"

class TensorPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::epifuse::EpifuseDialect", "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect", "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect", "::mlir::tensor::TensorDialect"];
}

def ConvertMemrefsPass : TensorPass<"epifuse-convert-memrefs"> {
  let summary = "Rewrites functions on memrefs as functions on tensors";
  let description = [{
    Follows the contents of each buffer through the function. An argument that
    is written gains a result of the same name, and is marked
    `epifuse.updated_as`. A function is left alone if it has a caller, or uses
    a buffer in a way that has no tensor form.
  }];
}

def ConvertLookupsPass : TensorPass<"epifuse-convert-lookups"> {
  let summary = "Gives each gather a linalg.generic of its own";
  let description = [{
    A `tensor.extract` at computed indices becomes a reduction over its table
    that yields an `epifuse.pick`.
  }];
}

def FormRowsPass : TensorPass<"epifuse-form-rows"> {
  let summary = "Gathers reductions over rows, and their neighbours, in bands";
  let description = [{
    A reduction along the last axis, the product before it, the loops after it
    and perhaps a second product become one `epifuse.rows`. Where a mask hides
    the last columns of a softmax, a loop counts the others. A reduction that
    starts from a constant takes that as `epifuse.start`. Before that, the layers
    around a pool or a depthwise convolution are cut into bands of a large
    image's rows. Expects the output of `epifuse-fuse`.
  }];
}

def FormWinogradPass : TensorPass<"epifuse-form-winograd"> {
  let summary = "Computes 3x3 convolutions by Winograd's algorithm";
  let description = [{
    A product of the 3x3 windows of an f32 image, at a stride of 1, with
    constant weights becomes an `epifuse.winograd` where that is quicker. This
    changes the bits of its sums. Expects the output of `epifuse-fuse`.
  }];
}

def InferSizesPass : TensorPass<"epifuse-infer-sizes"> {
  let summary = "Finds which `?` sizes are equal, and names them";
  let description = [{
    Solves the equations that ops place on sizes. Records the outcome as
    `epifuse.sizes` and `epifuse.shape`, makes static what must be static, and
    computes every other size from the arguments. An equation that only the
    caller can satisfy becomes a `cf.assert`, and one that nobody can is an
    error. A run-time size never broadcasts, which decides the `scf.if` ops of
    tosa-to-linalg. An updated argument is dropped if the function needs neither
    its contents nor its sizes.

    A function is left alone if it has a caller, or an unknown op on tensors.
  }];
}

def NormalizePass : TensorPass<"epifuse-normalize"> {
  let summary = "Rewrites linalg ops as generics of one form";
  let description = [{
    The loops become the result's dimensions in order, and then the reductions.
    An elementwise op gets one result and an empty `outs`. Scalar code from
    outside is copied into the body, fastmath flags are dropped, and the
    multiply and add of a contraction become `math.fma`.
  }];
}

def ChooseLayoutsPass : TensorPass<"epifuse-choose-layouts"> {
  let summary = "Keeps images channels-last between convolutions and pools";
  let description = [{
    Moves the transpose that follows a convolution or a pool down through
    elementwise ops, reductions, lookups, reshapes, slices and concatenations,
    until the one before the next cancels it. No sum changes its order.
    Expects the output of `epifuse-infer-sizes` and `epifuse-normalize`.
  }];
}

def FoldReshapesPass : TensorPass<"epifuse-fold-reshapes"> {
  let summary = "Moves reshapes out from between ops";
  let description = [{
    A reshape that only adds or drops sizes of 1 becomes an indexing map. Others
    are cancelled against each other, folded into constants, or moved towards
    the function's boundary by splitting the loops of the ops that they pass.
    Slices move up through transposes and broadcasts.
    Expects the output of `epifuse-infer-sizes` and `epifuse-normalize`.
  }];
}

def FusePass : TensorPass<"epifuse-fuse"> {
  let summary = "Gathers each product and its epilogue into an epifuse.matmul";
  let description = [{
    Transposes and broadcasts become indexing maps. An elementwise op joins the
    latest product that it depends on, if it reads that product element by
    element. Two products of one left matrix that meet become one op. No product
    is computed twice. Every `linalg.generic` that is left says why in
    `epifuse.unfused`. Expects the output of `epifuse-normalize`.
  }];
  let options = [
    Option<"fuseEpilogues", "epilogues", "bool", "true",
           "If false, each epilogue becomes one loop after its product">
  ];
}

def CheckSupportedPass : TensorPass<"epifuse-check-supported"> {
  let summary = "Reports whatever the kernel generator cannot compile";
  let description = [{
    Changes nothing. Fails at the first type or op that is outside the normal
    form, with a message that says what would be accepted.
  }];
}

#endif // EPIFUSE_TRANSFORMS_TENSORPASSES_TD
