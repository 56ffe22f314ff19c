#ifndef EPIFUSE_DIALECT_EPIFUSEOPS_TD
#define EPIFUSE_DIALECT_EPIFUSEOPS_TD

include "epifuse/Dialect/EpifuseDialect.td"
include "mlir/Interfaces/DestinationStyleOpInterface.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Epifuse_MatmulOp : Epifuse_Op<"matmul", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, IsolatedFromAbove,
    SingleBlock, DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Products of one left matrix, and the epilogue of their sums";
  let description = [{
    Multiplies `lhs` with each matrix of `rhs`. Every sum is the chain
    `acc = fma(lhs, rhs, acc)` with k rising, from the matching value of
    `starts`, or from +0 if there are none. The region is the epilogue. Its
    arguments are the complete sums and then the elements of `inputs`, so an
    activation inside the K loop cannot be expressed. It yields one element for
    each of `outputs`, whose old contents are not read.

    The iteration space is `(batch..., m, n, k)`. `indexing_maps` has one map
    for each operand, in order. A result of a map is a dimension that it names
    once, or 0 for a size of 1; a scalar's map has no results. A dimension that
    no map names has the extent 1, which is how vectors are multiplied. All
    outputs share one map, and `n`, if it is named, comes last in it.

    The element types of the matrices give one of four products:

    - Floats: any mix of f32, f16 and bf16, widened exactly. The sums are f32.
    - Integers: i8 on both sides, read as unsigned under `lhs_unsigned` and
      `rhs_unsigned`. The sums are i32 and wrap. With `lhs_zero`, which does
      not depend on n or k, and `rhs_zeros`, which do not depend on m or k, a
      sum is that of `(lhs - lhs_zero) * (rhs - rhs_zero)`. A zero point is i32,
      or i8 with the signedness of its matrix.
    - A float `lhs` and quantized weights, i8 or i4. A weight is `f32(rhs)`,
      times its float of `scales`, if there are any, rounded to f32. Where the
      map of a scale names k, its extent G divides K, and each scale covers
      K / G consecutive values of k, or else as many as the attribute
      `epifuse.group_depth` says. Zero points for each matrix may follow the
      scales, and are subtracted first. They and `rhs` may be `rhs_unsigned`.
    - The same weights and an i8 `lhs` from `epifuse.quantize`, whose summaries
      come last in `scales`. Each group is summed in integers, and the sums of
      the groups in f32.

    All of `rhs` have one element type. Starts have that of the sums, or a
    narrower one, which is widened as a float or as a signed integer.

    ```mlir
    %y = epifuse.matmul lhs(%a : tensor<?x?xf32>) rhs(%b : tensor<?x?xf32>)
        ins(%bias : tensor<?xf32>) outs(%empty : tensor<?x?xf32>)
        maps [#mk, #kn, #n, #mn] {
    ^bb0(%sum: f32, %c: f32):
      %0 = arith.addf %sum, %c : f32
      epifuse.yield %0 : f32
    } -> tensor<?x?xf32>
    ```
  }];
  let arguments = (ins AnyShaped:$lhs, Variadic<AnyShaped>:$rhs,
                       Variadic<AnyType>:$starts, Variadic<AnyType>:$inputs,
                       Variadic<AnyShaped>:$outputs,
                       Optional<AnyType>:$lhs_zero,
                       Variadic<AnyType>:$rhs_zeros,
                       Variadic<AnyShaped>:$scales,
                       AffineMapArrayAttr:$indexing_maps,
                       UnitAttr:$lhs_unsigned, UnitAttr:$rhs_unsigned);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    `lhs` `(` $lhs `:` type($lhs) `)` `rhs` `(` $rhs `:` type($rhs) `)`
    (`starts` `(` $starts^ `:` type($starts) `)`)?
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)`
    (`lhs_zero` `(` $lhs_zero^ `:` type($lhs_zero) `)`)?
    (`rhs_zeros` `(` $rhs_zeros^ `:` type($rhs_zeros) `)`)?
    (`scales` `(` $scales^ `:` type($scales) `)`)?
    `maps` $indexing_maps
    attr-dict-with-keyword $epilogue (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    ::mlir::AffineMap getIndexingMap(::mlir::OpOperand &operand);
    unsigned getNumLoops();
    unsigned getNumBatchLoops() { return getNumLoops() - 3; }
    unsigned getRowLoop() { return getNumLoops() - 3; }
    unsigned getColumnLoop() { return getNumLoops() - 2; }
    unsigned getDepthLoop() { return getNumLoops() - 1; }
    /// i32 for a product of integers without scales, and otherwise f32.
    ::mlir::Type getSumType();
    /// Scales have an extent of their own along k.
    bool isScale(::mlir::OpOperand &operand);
    /// The extent of each loop, or ShapedType::kDynamic.
    ::llvm::SmallVector<int64_t> getStaticExtents();
  }];
}

def Epifuse_RowsOp : Epifuse_Op<"rows", [
    AttrSizedOperandSegments, DestinationStyleOpInterface, IsolatedFromAbove,
    NoTerminator, SingleBlock,
    DeclareOpInterfaceMethods<MemoryEffectsOpInterface>]> {
  let summary = "Steps that run one after another on each band of rows";
  let description = [{
    The first `row_loops` loops run over rows that do not depend on each other.
    The region holds the steps for one band of them, on buffers. Its arguments
    are the band's parts of `inputs` and of `outputs`, and then temporaries,
    which never leave the cache. `indexing_maps` has a map for each argument.
    A temporary has at most one loop that is no row loop, and that comes last.

    `visible` is an i32 array over some of the row loops, whose map comes after
    all others. It promises that a row's result depends only on that many
    positions of the loop `masked_loop`, or on all if it is 0.

    ```mlir
    %y = epifuse.rows ins(%x, %x : tensor<?x64xf32>, tensor<?x64xf32>)
        outs(%empty : tensor<?x64xf32>) maps [#mn, #mn, #mn, #m] row_loops 1 {
    ^bb0(%a: memref<?x64xf32>, %b: memref<?x64xf32>, %out: memref<?x64xf32>,
         %sums: memref<?xf32>):
      linalg.generic ... ins(%a) outs(%sums)
      linalg.generic ... ins(%b, %sums) outs(%out)
    } -> tensor<?x64xf32>
    ```
  }];
  let arguments = (ins Variadic<AnyType>:$inputs, Variadic<AnyShaped>:$outputs,
                       Optional<AnyShaped>:$visible,
                       AffineMapArrayAttr:$indexing_maps,
                       ConfinedAttr<I32Attr, [IntPositive]>:$row_loops,
                       OptionalAttr<I32Attr>:$masked_loop);
  let results = (outs Variadic<AnyRankedTensor>:$results);
  let regions = (region SizedRegion<1>:$band);
  let assemblyFormat = [{
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)`
    (`visible` `(` $visible^ `:` type($visible) `)`)?
    `maps` $indexing_maps `row_loops` $row_loops
    attr-dict-with-keyword $band (`->` type($results)^)?
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    ::mlir::MutableOperandRange getDpsInitsMutable() {
      return getOutputsMutable();
    }
    ::mlir::AffineMap getIndexingMap(::mlir::OpOperand &operand);
    /// Of one of the region's arguments.
    ::mlir::AffineMap getIndexingMap(::mlir::Value argument);
    ::llvm::ArrayRef<::mlir::BlockArgument> getTemporaries() {
      return getBody()->getArguments().drop_front(getInputs().size() +
                                                  getOutputs().size());
    }
  }];
}

def Epifuse_PickOp : Epifuse_Op<"pick", [
    Pure, SameVariadicOperandSize, AllTypesMatch<["element", "result"]>]> {
  let summary = "The element at which some loops have the wanted positions";
  let description = [{
    A reduction that yields this is a lookup. Its reduction loops run over a
    table, and `positions` are their `linalg.index`. The kernel does not run
    them, but goes straight to `wanted`, and returns an error if that is not
    in the table. So a gather needs no rule of its own for sizes or fusion.
  }];
  let arguments = (ins AnyType:$element, Variadic<Index>:$positions,
                       Variadic<AnySignlessIntegerOrIndex>:$wanted);
  let results = (outs AnyType:$result);
  let assemblyFormat = [{
    $element `where` `[` $positions `]` `is` `[` $wanted `:` type($wanted) `]`
    attr-dict `:` type($element)
  }];
}

def Epifuse_ChainedAddOp : Epifuse_Op<"chained_add",
    [Pure, SameOperandsAndResultType]> {
  let summary = "The addition of a reduction that sums a row in 32 chains";
  let arguments = (ins F32:$sum, F32:$element);
  let results = (outs F32:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

def Epifuse_YieldOp : Epifuse_Op<"yield", [Pure, Terminator]> {
  let summary = "The elements that an epilogue gives";
  let arguments = (ins Variadic<AnyType>:$values);
  let assemblyFormat = "attr-dict ($values^ `:` type($values))?";
}

def Epifuse_IndexOp : Epifuse_Op<"index", [Pure]> {
  let summary = "An epilogue's position along one loop, like linalg.index";
  let arguments = (ins ConfinedAttr<I64Attr, [IntNonNegative]>:$dim);
  let results = (outs Index:$result);
  let assemblyFormat = "$dim attr-dict";
}

class Epifuse_ScalarOp<string mnemonic, string text>
    : Epifuse_Op<mnemonic,
                 [Pure, SameOperandsAndResultType] # ElementwiseMappable.traits> {
  let summary = text;
  let results = (outs FloatLike:$result);
  let assemblyFormat = "operands attr-dict `:` type($result)";
}

// MLIR 22's arith lacks these two.
let arguments = (ins FloatLike:$lhs, FloatLike:$rhs) in {
  def Epifuse_MaximumNumOp : Epifuse_ScalarOp<"maximumnumf",
      "IEEE 754 maximumNumber: ignores a NaN, and +0 is above -0">;
  def Epifuse_MinimumNumOp : Epifuse_ScalarOp<"minimumnumf",
      "IEEE 754 minimumNumber: ignores a NaN, and -0 is below +0">;
}

// Spelled out with math ops, these would lose their accuracy and their limits.
let arguments = (ins FloatLike:$operand) in {
  def Epifuse_SigmoidOp : Epifuse_ScalarOp<"sigmoid", "1 / (1 + exp(-x))">;
  def Epifuse_SoftplusOp : Epifuse_ScalarOp<"softplus", "log(1 + exp(x))">;
def Epifuse_SiluOp : Epifuse_ScalarOp<"silu", "x * sigmoid(x)">;
  def Epifuse_GeluOp : Epifuse_ScalarOp<"gelu", "x * (1 + erf(x / sqrt(2))) / 2">;
  def Epifuse_GeluTanhOp : Epifuse_ScalarOp<"gelu_tanh",
      "x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x^3))) / 2">;
}

#endif // EPIFUSE_DIALECT_EPIFUSEOPS_TD
