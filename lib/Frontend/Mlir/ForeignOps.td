// The operations of IREE, of torch-mlir and of older MLIR releases that a file
// may hold. They exist only to be parsed: Foreign.cpp replaces each of them.

include "mlir/IR/OpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class ForeignDialect<string prefix> : Dialect {
  let name = prefix;
  let cppNamespace = "::epifuse::foreign";
}
def Flow : ForeignDialect<"flow">;
def Hal : ForeignDialect<"hal">;
def LinalgExt : ForeignDialect<"iree_linalg_ext">;
def TensorExt : ForeignDialect<"iree_tensor_ext">;
def TmTensor : ForeignDialect<"tm_tensor">;
def Util : ForeignDialect<"util">;
// Respell.cpp puts an operation here if its syntax has since changed.
def Older : ForeignDialect<"older">;

defvar ParsedByHand = [{
  static ::mlir::ParseResult parse(::mlir::OpAsmParser &parser,
                                   ::mlir::OperationState &state);
}];

def Fence : Type<CPred<"true">>, BuildableType<[{
  ::mlir::OpaqueType::get($_builder.getStringAttr("hal"), "fence")
}]>;

// IREE's calling convention

def ImportOp : Op<Hal, "tensor.import", [AttrSizedOperandSegments]> {
  let arguments = (ins AnyType:$source, Variadic<Index>:$sizes,
      Optional<Fence>:$fence, OptionalAttr<StrAttr>:$label, UnitAttr:$consume);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    (`wait` `(` $fence^ `)` `=` `>`)? (`consume` $consume^)? $source ($label^)?
    `:` type($source) `->` type($result) (`{` $sizes^ `}`)?
    attr-dict-with-keyword
  }];
}

def ExportOp : Op<Hal, "tensor.export"> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes,
      OptionalAttr<StrAttr>:$label);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $source ($label^)? `:` type($source) (`{` $sizes^ `}`)? `->` type($result)
    attr-dict-with-keyword
  }];
}

def ViewDimOp : Op<Hal, "buffer_view.dim", [Pure]> {
  let arguments = (ins AnyType:$view, IndexAttr:$axis);
  let results = (outs Index:$result);
  let assemblyFormat = [{
    `<` $view `:` type($view) `>` `[` $axis `]` `:` type($result)
    attr-dict-with-keyword
  }];
}

def JoinOp : Op<Hal, "tensor.barrier", [AllTypesMatch<["sources", "joined"]>]> {
  let arguments = (ins Variadic<AnyType>:$sources, AnyType:$fence);
  let results = (outs Variadic<AnyType>:$joined);
  let assemblyFormat = [{
    `join` `(` $sources `:` type($sources) `)` `=` `>` $fence `:` type($fence)
    attr-dict-with-keyword
  }];
}

// What is in the function that only waits for another

def NullOp : Op<Util, "null"> {
  let results = (outs AnyType:$result);
  let assemblyFormat = "attr-dict `:` type($result)";
}

def GetDeviceOp : Op<Hal, "devices.get"> {
  let arguments = (ins Index:$number);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$number attr-dict `:` type($result)";
}

def CreateFenceOp : Op<Hal, "fence.create"> {
  let arguments = (ins AnyType:$device, StrAttr:$flags);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    `device` `(` $device `:` type($device) `)` `flags` `(` $flags `)`
    `:` type($result) attr-dict-with-keyword
  }];
}

def AwaitFenceOp : Op<Hal, "fence.await"> {
  let arguments = (ins Variadic<Fence>:$fences, I32:$timeout,
      OptionalAttr<StrAttr>:$flags);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    `until` `(` `[` $fences `]` `)` `timeout_millis` `(` $timeout `)`
    (`flags` `(` $flags^ `)`)? `:` type($result) attr-dict-with-keyword
  }];
}

// Hints to IREE's own passes. Each result is the operand in its place.

def OptimizationBarrierOp : Op<Util, "optimization_barrier",
                               [AllTypesMatch<["sources", "same"]>]> {
  let arguments = (ins Variadic<AnyType>:$sources);
  let results = (outs Variadic<AnyType>:$same);
  let assemblyFormat = "attr-dict $sources `:` type($sources)";
}

def AssumeOp : Op<Util, "assume.int", [AllTypesMatch<["sources", "same"]>]> {
  let arguments = (ins Variadic<AnyType>:$sources);
  let results = (outs Variadic<AnyType>:$same);
  let extraClassDeclaration = ParsedByHand;
}

class ShapeHint<Dialect dialect, string mnemonic, string ending = "">
    : Op<dialect, mnemonic, [AllTypesMatch<["source", "result"]>]> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = "$source `:` type($source) (`{` $sizes^ `}`)? " #
                       ending # " attr-dict-with-keyword";
}
def TieShapeOp : ShapeHint<Flow, "tensor.tie_shape">;
def StartComputeOp
    : ShapeHint<TensorExt, "compute_barrier.start", "`->` type($result)">;
def EndComputeOp
    : ShapeHint<TensorExt, "compute_barrier.end", "`->` type($result)">;

// Weights and layers

def GlobalOp : Op<Util, "global"> {
  let arguments = (ins SymbolNameAttr:$sym_name, OptionalAttr<AnyAttr>:$value);
  let extraClassDeclaration = ParsedByHand;
}

def LoadGlobalOp : Op<Util, "global.load"> {
  let arguments = (ins FlatSymbolRefAttr:$global, UnitAttr:$immutable);
  let results = (outs AnyType:$result);
  let assemblyFormat =
      "(`immutable` $immutable^)? $global attr-dict `:` type($result)";
}

def FlowReshapeOp : Op<Flow, "tensor.reshape", [AttrSizedOperandSegments]> {
  let arguments = (ins AnyRankedTensor:$source, Variadic<Index>:$source_sizes,
      Variadic<Index>:$sizes);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $source `:` type($source) (`{` $source_sizes^ `}`)? `->` type($result)
    (`{` $sizes^ `}`)? attr-dict-with-keyword
  }];
}

def AttentionOp : Op<LinalgExt, "attention"> {
  let arguments = (ins Variadic<AnyType>:$inputs, AnyRankedTensor:$output,
      AffineMapArrayAttr:$indexing_maps);
  let results = (outs AnyRankedTensor:$result);
  let regions = (region MaxSizedRegion<1>:$scoring);
  let extraClassDeclaration = ParsedByHand;
}

def ArgCompareOp : Op<LinalgExt, "arg_compare"> {
  let arguments = (ins AnyRankedTensor:$source, AnyRankedTensor:$start,
      AnyRankedTensor:$start_position, I64Attr:$dimension);
  let results = (outs AnyRankedTensor:$best, AnyRankedTensor:$position);
  let regions = (region SizedRegion<1>:$comparison);
  let assemblyFormat = [{
    attr-dict `dimension` `(` $dimension `)`
    `ins` `(` $source `:` type($source) `)`
    `outs` `(` $start `,` $start_position `:` type($start) `,`
    type($start_position) `)` $comparison `->` type($best) `,` type($position)
  }];
}

class Scan<Dialect dialect> : Op<dialect, "scan"> {
  let arguments = (ins AnyRankedTensor:$source, AnyRankedTensor:$output,
      AnyRankedTensor:$start, I64Attr:$dimension, BoolAttr:$inclusive);
  let results = (outs AnyRankedTensor:$sums, AnyRankedTensor:$last);
  let regions = (region SizedRegion<1>:$step);
  let assemblyFormat = [{
    attr-dict `dimension` `(` $dimension `)` `inclusive` `(` $inclusive `)`
    `ins` `(` $source `:` type($source) `)`
    `outs` `(` $output `,` $start `:` type($output) `,` type($start) `)`
    $step `->` type($sums) `,` type($last)
  }];
}
def IreeScanOp : Scan<LinalgExt>;
def TorchScanOp : Scan<TmTensor>;

class Yield<Dialect dialect> : Op<dialect, "yield", [Terminator]> {
  let arguments = (ins AnyType:$value);
  let assemblyFormat = "attr-dict $value `:` type($value)";
}
def IreeYieldOp : Yield<LinalgExt>;
def TorchYieldOp : Yield<TmTensor>;

// Older releases

def ExpandShapeOp : Op<Older, "expand_shape"> {
  let arguments = (ins AnyShaped:$source,
      TypedArrayAttrBase<I64ArrayAttr, "runs of axes">:$runs);
  let results = (outs AnyShaped:$result);
  let assemblyFormat =
      "$source $runs attr-dict `:` type($source) `into` type($result)";
}

def ElementwiseOp : Op<Older, "elemwise"> {
  let arguments = (ins Variadic<AnyType>:$inputs, AnyShaped:$output,
      OptionalAttr<AnyAttr>:$fun);
  let results = (outs Variadic<AnyRankedTensor>:$tensors);
  let assemblyFormat = [{
    attr-dict `ins` `(` $inputs `:` type($inputs) `)`
    `outs` `(` $output `:` type($output) `)` (`->` type($tensors)^)?
  }];
}

class TensorOfMemRef<string memref, string tensor>
    : TypesMatchWith<"the tensor has the memref's shape", memref, tensor,
                     "::mlir::memref::getTensorTypeFromMemRefType($_self)">;

def ToTensorOp : Op<Older, "to_tensor", [TensorOfMemRef<"buffer", "result">]> {
  let arguments = (ins AnyMemRef:$buffer, UnitAttr:$restrict,
      UnitAttr:$writable);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    $buffer (`restrict` $restrict^)? (`writable` $writable^)? attr-dict
    `:` type($buffer)
  }];
}

def ToMemRefOp : Op<Older, "to_memref", [TensorOfMemRef<"result", "tensor">]> {
  let arguments = (ins AnyRankedTensor:$tensor, UnitAttr:$read_only);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat =
      "$tensor (`read_only` $read_only^)? attr-dict `:` type($result)";
}
