#ifndef EPIFUSE_DIALECT_WINDOWOPS_TD
#define EPIFUSE_DIALECT_WINDOWOPS_TD

include "epifuse/Dialect/EpifuseDialect.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Epifuse_Pair : ConfinedAttr<DenseI64ArrayAttr, [DenseArrayCount<2>]>;

def Epifuse_WindowsOp : Epifuse_Op<"windows", [Pure, AttrSizedOperandSegments]> {
  let summary = "All windows of an image, as an array that is never stored";
  let description = [{
    `image` is N x H x W x C. A window takes KH x KW pixels, and one of G groups
    of their channels. `window` gives KH, KW and C / G. The result has the
    `sizes` N x OH x OW x K x G, where K counts through a window in the order
    (kh, kw, c). Beyond the image lies `fill`, a scalar or an array of no axes.

    A convolution is a product whose left matrix this is. A pool and a depthwise
    convolution have a group for each channel, and are loops that reduce K.

    ```mlir
    %windows = epifuse.windows %x, %zero window [%c3, %c3, %c16]
        sizes [%c1, %c8, %c8, %c144, %c1] strides [1, 1] dilations [1, 1]
        before [1, 1] after [1, 1]
        : tensor<1x8x8x16xf32>, f32 to tensor<1x8x8x144x1xf32>
    ```
  }];
  let arguments = (ins AnyShaped:$image, AnyType:$fill, Variadic<Index>:$window,
                       Variadic<Index>:$sizes, Epifuse_Pair:$strides,
                       Epifuse_Pair:$dilations, Epifuse_Pair:$before,
                       Epifuse_Pair:$after);
  let results = (outs AnyShaped:$result);
  let assemblyFormat = [{
    $image `,` $fill `window` `[` $window `]` `sizes` `[` $sizes `]`
    `strides` $strides `dilations` $dilations `before` $before `after` $after
    attr-dict `:` type($image) `,` type($fill) `to` type($result)
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// The axes of the result.
    enum Axis : uint8_t { Batch, Down, Across, Depth, Group };
  }];
}

def Epifuse_CarriedOp : Epifuse_Op<"carried", [Pure, SameOperandsAndResultType]> {
  let summary = "What a loop with an epilogue has reduced so far";
  let description = [{
    It is `start` at first, and afterwards the last operand of `epifuse.total`.
  }];
  let arguments = (ins AnyType:$start);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$start attr-dict `:` type($result)";
}

def Epifuse_TotalOp : Epifuse_Op<"total", [Pure, SameOperandsAndResultType]> {
  let summary = "The end of a loop's reduction, and the start of its epilogue";
  let description = [{
    What leads to `next` runs at each position of the reduction. What uses the
    result runs once, after the last. The loop's `outs` is not read.
  }];
  let arguments = (ins AnyType:$next);
  let results = (outs AnyType:$result);
  let assemblyFormat = "$next attr-dict `:` type($result)";
}

def Epifuse_GatherWindowsOp : Epifuse_Op<"gather_windows"> {
  let summary = "Copies a block of a convolution's left matrix into rows";
  let description = [{
    Row i of `destination` gets the window of `group` at the pixel `pixel + i`,
    counted through all images, from `first_depth` on. With an
    `epifuse.multiplication`, the values become what its K loop reads.

    With a `table`, which is rows x runs, the K loop finds each run of a row at
    the address in it. Only those runs are copied that cannot be read in the
    image itself.
  }];
  let arguments = (ins Arg<AnyMemRef, "", [MemRead]>:$windows, Index:$pixel,
                       Index:$group, Index:$first_depth,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$destination,
                       Arg<Optional<AnyStridedMemRef>, "", [MemWrite]>:$table);
  let assemblyFormat = [{
    $windows `at` `[` $pixel `,` $group `,` $first_depth `]` `into` $destination
    (`table` `(` $table^ `:` type($table) `)`)?
    attr-dict `:` type($windows) `,` type($destination)
  }];
}

def Epifuse_AddressOp : Epifuse_Op<"address", [Pure]> {
  let summary = "Where the first element of a view lies";
  let arguments = (ins AnyStridedMemRef:$view);
  let results = (outs AnySignlessInteger:$result);
  let assemblyFormat = "$view attr-dict `:` type($view) `to` type($result)";
}

#endif // EPIFUSE_DIALECT_WINDOWOPS_TD
