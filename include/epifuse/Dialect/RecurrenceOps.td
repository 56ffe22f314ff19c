#ifndef EPIFUSE_DIALECT_RECURRENCEOPS_TD
#define EPIFUSE_DIALECT_RECURRENCEOPS_TD

include "epifuse/Dialect/EpifuseDialect.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Epifuse_RecurrenceOp : Epifuse_Op<"recurrence", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, IsolatedFromAbove,
    NoTerminator, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Steps that run one after another at each point in time";
  let description = [{
    Loop 0 runs over time, from the end under `reverse`. Loop 1 runs over rows
    that do not depend on each other. All other loops have static extents.
    `indexing_maps` has a map for each operand.

    The region holds the steps for one point in time, on buffers. It has an
    argument for each operand, in which time has the size 1. The rows are the
    only dynamic size there, and are static only where there is just one.

    The first `states` outputs start with their operands' contents, and keep
    what is written to them from one point in time to the next. Any other
    output either runs along time, or is a temporary whose result means nothing.

    ```mlir
    %last, %sums, %all = epifuse.recurrence
        ins(%x, %r : tensor<?x?x8xf32>, tensor<8x8xf32>)
        outs(%first, %e0, %e1 : tensor<?x8xf32>, tensor<?x8xf32>,
                                tensor<?x?x8xf32>)
        maps [#tbc, #kc, #bc, #bc, #tbc] states 1 {
    ^bb0(%now: memref<1x?x8xf32>, %weights: memref<8x8xf32>,
         %h: memref<?x8xf32>, %s: memref<?x8xf32>, %y: memref<1x?x8xf32>):
      epifuse.matmul lhs(%h) rhs(%weights) outs(%s) ...
      linalg.generic ... ins(%now, %s) outs(%h, %y)
    } -> tensor<?x8xf32>, tensor<?x8xf32>, tensor<?x?x8xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       AffineMapArrayAttr:$indexing_maps,
                       ConfinedAttr<I32Attr, [IntNonNegative]>:$states,
                       UnitAttr:$reverse);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$cell);
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)`
    `maps` $indexing_maps `states` $states (`reverse` $reverse^)?
    attr-dict-with-keyword $cell (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let hasRegionVerifier = 1;
  let extraClassDeclaration = [{
    static constexpr unsigned kTimeLoop = 0;
    static constexpr unsigned kRowLoop = 1;

    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    ::mlir::AffineMap getIndexingMap(::mlir::OpOperand &operand);
    /// The dimension of `operand` that `loop` runs over, if there is one.
    std::optional<unsigned> findAxis(::mlir::OpOperand &operand, unsigned loop);
    ::mlir::BlockArgument getArgumentFor(::mlir::OpOperand &operand) {
      return getBody()->getArgument(operand.getOperandNumber());
    }
    bool isState(::mlir::OpOperand &operand);
  }];
}

def Epifuse_ColumnsOp : Epifuse_Op<"columns",
    [Pure, HasParent<"RecurrenceOp">]> {
  let summary = "A range of a buffer's last axis, such as one gate's";
  let description = [{
    It is no `memref.subview`, since the types in a recurrence's region leave
    the strides open.
  }];
  let arguments = (ins Non0RankedMemRefOf<[AnyType]>:$source,
                       ConfinedAttr<I64Attr, [IntNonNegative]>:$first);
  let results = (outs Non0RankedMemRefOf<[AnyType]>:$result);
  let assemblyFormat = [{
    $source `from` $first attr-dict `:` type($source) `to` type($result)
  }];
  let hasVerifier = 1;
}

#endif // EPIFUSE_DIALECT_RECURRENCEOPS_TD
