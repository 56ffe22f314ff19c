#ifndef EPIFUSE_DIALECT_QUANTIZEDOPS_TD
#define EPIFUSE_DIALECT_QUANTIZEDOPS_TD

include "epifuse/Dialect/EpifuseDialect.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Epifuse_GroupedProductOp : Epifuse_Op<"grouped_product",
    [Pure, DestinationStyleOpInterface, AttrSizedOperandSegments,
     AllTypesMatch<["output", "result"]>]> {
  let summary = "Floats times weights that are quantized in groups along K";
  let description = [{
    The loops are the dimensions of `output`, then k, and then the groups.
    `indexing_maps` has a map for each operand up to `output`. A group is
    `group_depth` values of k, and the last one may be shorter. With 0, the
    groups divide K.

    A weight stands for `(rhs - zeros) * scales`. Under `is_unsigned`, that is
    how `rhs` is read, and `zeros` too unless they are i32. With `quantizes`,
    each group of a row of `lhs` is rounded to eight bits and summed in
    integers, as docs/numerics.md defines it.

    Two things need `quantizes`, two matrices, and groups that divide K.
    `planes` are the further arrays of weights in blocks, which the attributes
    of `BlockFormat` describe. With `summaries`, those and `lhs` are the results
    of an `epifuse.quantize` that has run before.

    linalg cannot say this, since the groups are a function of k. Fusion turns
    the op into an `epifuse.matmul`, with an `epifuse.quantize` before it.
  }];
  let arguments = (ins AnyRankedTensor:$lhs, AnyRankedTensor:$rhs,
                       AnyRankedTensor:$scales,
                       Optional<AnyRankedTensor>:$zeros,
                       RankedTensorOf<[F32]>:$output,
                       Variadic<AnyRankedTensor>:$planes,
                       Optional<2DTensorOf<[F32]>>:$summaries,
                       AffineMapArrayAttr:$indexing_maps,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$group_depth,
                       UnitAttr:$quantizes, UnitAttr:$is_unsigned);
  let results = (outs AnyRankedTensor:$result);
  let assemblyFormat = [{
    `lhs` `(` $lhs `:` type($lhs) `)` `rhs` `(` $rhs `:` type($rhs) `)`
    `scales` `(` $scales `:` type($scales) `)`
    (`zeros` `(` $zeros^ `:` type($zeros) `)`)?
    (`planes` `(` $planes^ `:` type($planes) `)`)?
    (`summaries` `(` $summaries^ `:` type($summaries) `)`)?
    `outs` `(` $output `:` type($output) `)` `maps` $indexing_maps attr-dict
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputMutable();
    }
    ::llvm::SmallVector<::mlir::AffineMap> getMaps();
    /// The dimension of `scales` that counts the groups, if there is one.
    std::optional<unsigned> getGroupDimension();
    bool hasWholeGroups() { return !getPlanes().empty() || getSummaries(); }
  }];
}

def Epifuse_QuantizeOp : Epifuse_Op<"quantize", [
    DestinationStyleOpInterface, IsolatedFromAbove, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Rounds each group of each row to eight bits";
  let description = [{
    A row is the last dimension of `source`, and `values` has the same shape.
    `summaries` has two elements for each group: its scale, and the bits of the
    i32 sum of its values. `group_depth` is as in `epifuse.grouped_product`.
    The region is empty but for its terminator.
  }];
  let arguments = (ins AnyShaped:$source, AnyShaped:$values,
                       AnyShaped:$summaries,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$group_depth);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `ins` `(` $source `:` type($source) `)`
    `outs` `(` $values `,` $summaries `:` type($values) `,` type($summaries) `)`
    attr-dict-with-keyword $region (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return {getOperation(), 1, 2};
    }
  }];
}

#endif // EPIFUSE_DIALECT_QUANTIZEDOPS_TD
