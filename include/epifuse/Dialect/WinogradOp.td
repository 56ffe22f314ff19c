#ifndef EPIFUSE_DIALECT_WINOGRADOP_TD
#define EPIFUSE_DIALECT_WINOGRADOP_TD

include "epifuse/Dialect/EpifuseDialect.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Epifuse_WinogradOp : Epifuse_Op<"winograd", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, IsolatedFromAbove,
    NoTerminator, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "A 3x3 convolution and its epilogue, by Winograd's algorithm";
  let description = [{
    Computes patches of `patch` x `patch` pixels of the result at a time. Each
    is made of `(patch + 2)^2` points, and `weights` has a transformed C x O
    matrix for each of those. `image` is N x H x W x C, with `top` rows and
    `left` columns of zeros before it, and with as many after it as are needed.

    The region holds two steps on buffers. Its arguments are the operands, and
    then the transformed image, the products and the sums. An `epifuse.matmul`
    takes the first of these three to the second, and a `linalg.generic` is the
    epilogue of the third. `indexing_maps` has a map for each argument, from the
    loops of WinogradOp::Loop.

    Planning sets `band`, the number of patches that are transformed at a time.
  }];
  let arguments = (ins AnyShaped:$image, AnyShaped:$weights,
                       Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       AffineMapArrayAttr:$indexing_maps, I32Attr:$patch,
                       I32Attr:$top, I32Attr:$left,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$band);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$steps);
  let assemblyFormat = [{
    `image` `(` $image `:` type($image) `)`
    `weights` `(` $weights `:` type($weights) `)`
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` `maps` $indexing_maps
    attr-dict-with-keyword $steps (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The first four are the loops of the epilogue.
    enum Loop : uint8_t {
      Batch, Row, Column, Output, ImageRow, ImageColumn, Input, Point, Patch,
      LoopCount
    };
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    /// The points along one side of a patch.
    int64_t getSide() { return int64_t{getPatch()} + 2; }
    MatmulOp getProduct() { return ::llvm::cast<MatmulOp>(getBody()->front()); }
    ::mlir::linalg::GenericOp getEpilogue() {
      return ::llvm::cast<::mlir::linalg::GenericOp>(getBody()->back());
    }
  }];
}

#endif // EPIFUSE_DIALECT_WINOGRADOP_TD
