#ifndef EPIFUSE_DIALECT_KERNELOPS_TD
#define EPIFUSE_DIALECT_KERNELOPS_TD

include "epifuse/Dialect/Attributes.td"
include "mlir/Dialect/LLVMIR/LLVMOpBase.td"
include "mlir/Interfaces/InferTypeOpInterface.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Epifuse_ViewOp : Epifuse_Op<"view", [Pure, SameVariadicOperandSize]> {
  let summary = "An array that starts at a pointer, or where another starts";
  let arguments = (ins AnyTypeOf<[LLVM_AnyPointer, AnyStridedMemRef]>:$base,
                       Variadic<Index>:$sizes, Variadic<Index>:$strides);
  let results = (outs AnyStridedMemRef:$result);
  let assemblyFormat = [{
    $base `sizes` `[` $sizes `]` `strides` `[` $strides `]` attr-dict
    `:` type($base) `to` type($result)
  }];
}

def Epifuse_AdvanceOp : Epifuse_Op<"advance",
    [Pure, AllTypesMatch<["source", "result"]>]> {
  let summary = "The same view, moved by a number of elements";
  let arguments = (ins AnyStridedMemRef:$source, Index:$elements);
  let results = (outs AnyStridedMemRef:$result);
  let assemblyFormat = "$source `by` $elements attr-dict `:` type($source)";
}

def Epifuse_PackedMatrixOp : Epifuse_Op<"packed_matrix", [Pure]> {
  let summary = "The matrix, or batch of matrices, that panels hold";
  let description = [{
    `panels` points at `[batch][panel][k][width]` elements. The result has the
    shape of the matrix before it was packed, and can only be the `rhs` of an
    `epifuse.matmul`.
  }];
  let arguments = (ins LLVM_AnyPointer:$panels, Index:$width,
                       Variadic<Index>:$sizes);
  let results = (outs AnyMemRef:$result);
  let assemblyFormat = [{
    $panels `width` $width `sizes` `[` $sizes `]` attr-dict
    `:` type($panels) `to` type($result)
  }];
}

def Epifuse_WeightOp : Epifuse_Op<"weight", [Pure]> {
  let summary = "The address of a constant in the weight store";
  let description = [{
    The store holds `value` as it is, or packed into `panels`. The op only names
    the constant, whose bytes are first read when the store is written.
  }];
  let arguments = (ins ElementsAttr:$value,
                       OptionalAttr<Epifuse_PanelsAttr>:$panels);
  let results = (outs LLVM_AnyPointer:$result);
  let assemblyFormat = [{
    $value (`in` qualified($panels)^)? attr-dict `->` type($result)
  }];
  let hasVerifier = 1;
}

def Epifuse_StepsOp : Epifuse_Op<"steps",
    [NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Steps on buffers, with their scratch memory and threads";
  let description = [{
    Thread `i` may use `scratch_bytes` bytes from `scratch + i * scratch_bytes`.
    `threads` is the caller's `epifuse_threads`, which is only followed when
    `thread_count` is above 1. A step that meets an index out of range sets the
    i32 at `failure` to 1.
  }];
  let arguments = (ins LLVM_AnyPointer:$scratch, Index:$scratch_bytes,
                       LLVM_AnyPointer:$threads, Index:$thread_count,
                       Optional<LLVM_AnyPointer>:$failure);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    `scratch` `(` $scratch `,` $scratch_bytes `:` type($scratch) `)`
    `threads` `(` $threads `,` $thread_count `:` type($threads) `)`
    (`failure` `(` $failure^ `:` type($failure) `)`)?
    attr-dict-with-keyword $region
  }];
}

def Epifuse_ParallelOp : Epifuse_Op<"parallel",
    [NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Runs its region for each task, on the caller's threads";
  let description = [{
    The region's argument is the task's number. A single task runs on the
    calling thread, without a look at `threads`.
  }];
  let arguments = (ins StrAttr:$symbol, LLVM_AnyPointer:$threads, Index:$tasks);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $symbol $tasks `on` $threads `:` type($threads) attr-dict-with-keyword $region
  }];
}

def Epifuse_OutlineOp : Epifuse_Op<"outline",
    [NoTerminator, RecursiveMemoryEffects, SingleBlock]> {
  let summary = "Code that becomes a function of its own";
  let description = [{
    Each register tile gets the whole register file, and LLVM's time stays
    linear in their number.
  }];
  let arguments = (ins StrAttr:$symbol);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$symbol attr-dict-with-keyword $region";
}

def Epifuse_PackOp : Epifuse_Op<"pack"> {
  let summary = "Copies a block of a matrix into panels";
  let description = [{
    `source` is depth x columns, and `panels` is panel x depth x width. What
    the last panel holds beyond the last column is unspecified. `vectors`
    vectors cover the width. `group` is the released spelling of their LMUL.
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$source,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$panels,
                       I64Attr:$vectors, I64Attr:$group);
  let assemblyFormat = [{
    $source `into` $panels attr-dict `:` type($source) `,` type($panels)
  }];
}

def Epifuse_ConvertPanelsOp : Epifuse_Op<"convert_panels",
    [AttrSizedOperandSegments]> {
  let summary = "Like epifuse.pack, for weights that change their form";
  let description = [{
    `source` is depth x columns of a plain matrix. With `storage` it is in
    stored panels, of which that gives the width, the spacing and the first
    column. The type of `panels` says whether they get the stored or the working
    form of the op's `epifuse.multiplication`. `scales` is groups x columns, as
    are any zero points after it, and `scale_groups` holds the first k of
    `source` and the depth of a group.
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$source,
                       Variadic<Index>:$storage,
                       Arg<Variadic<AnyStridedMemRef>, "", [MemRead]>:$scales,
                       Variadic<Index>:$scale_groups,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$panels,
                       I64Attr:$vectors, I64Attr:$group);
  let assemblyFormat = [{
    $source (`stored` `[` $storage^ `]`)?
    (`scales` `(` $scales^ `:` type($scales) `)` `[` $scale_groups `]`)?
    `into` $panels attr-dict `:` type($source) `,` type($panels)
  }];
}

def Epifuse_ConvertRowsOp : Epifuse_Op<"convert_rows"> {
  let summary = "Copies rows, and fills the rest of each with zeros";
  let description = [{
    With an `epifuse.multiplication`, they become what its K loop reads.
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$source,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$destination);
  let assemblyFormat = [{
    $source `into` $destination attr-dict
    `:` type($source) `,` type($destination)
  }];
}

def Epifuse_InterleaveRowsOp : Epifuse_Op<"interleave_rows"> {
  let summary = "Lays out a few rows as a matrix instruction loads them";
  let description = [{
    `source` is rows x length, with contiguous rows, and `destination` is its
    dense transpose. Both have room for an even length.
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$source,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$destination);
  let assemblyFormat = [{
    $source `into` $destination attr-dict
    `:` type($source) `,` type($destination)
  }];
}

def Epifuse_RowSumsOp : Epifuse_Op<"row_sums"> {
  let summary = "Writes the sum of each row of integers to a column";
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$matrix,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$sums);
  let assemblyFormat = [{
    $matrix `into` $sums attr-dict `:` type($matrix) `,` type($sums)
  }];
}

def Epifuse_ColumnSumsOp : Epifuse_Op<"column_sums"> {
  let summary = "Adds the columns of integer panels to a row, or to 0 if first";
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$panels,
                       Arg<AnyStridedMemRef, "", [MemRead, MemWrite]>:$sums,
                       I1:$first, I64Attr:$group);
  let assemblyFormat = [{
    $panels `into` $sums `first` $first attr-dict
    `:` type($panels) `,` type($sums)
  }];
}

def Epifuse_DotsOp : Epifuse_Op<"dots"> {
  let summary = "The sums of a product with very few rows or columns";
  let description = [{
    `lhs` is few x depth, and `rhs` is many x depth. Writes few x many `sums`,
    whose rows have room for whole vectors and one more, and packs nothing. If
    `sums` has one dimension, each row of `lhs` only meets the same row of
    `rhs`. With `any_order`, both have contiguous rows, and the vectors run
    along K.
  }];
  let arguments = (ins Arg<AnyStridedMemRef, "", [MemRead]>:$lhs,
                       Arg<AnyStridedMemRef, "", [MemRead]>:$rhs,
                       Arg<AnyStridedMemRef, "", [MemWrite]>:$sums,
                       UnitAttr:$any_order);
  let assemblyFormat = [{
    $lhs `,` $rhs `into` $sums attr-dict
    `:` type($lhs) `,` type($rhs) `,` type($sums)
  }];
}

def Epifuse_TileOp : Epifuse_Op<"tile",
    [AttrSizedOperandSegments, IsolatedFromAbove, SingleBlock]> {
  let summary = "One register tile of an epifuse.matmul, over one block of K";
  let description = [{
    `lhs` is rows x depth. Each `rhs` is panel x depth x the columns that may
    be read. All other arrays are rows x columns, with a stride of 0 where they
    are broadcast. The sums begin at `starts` (or +0) if `first`, and otherwise
    at `sums`. If `last` the epilogue runs, and otherwise they go to `sums`.
    `position` is where the tile is, for `epifuse.index`: batch..., row, column.
    The K loop prefetches from the start of `ahead`, by its stride. It stores
    each `rhs` in the matching view of `copies`, unless that has a depth of 0.

    `variant` picks the register tile from `schedule`. The first
    `whole_vectors` vectors of a row are known to lie inside the result.
    `padded_inputs` can be read up to the full width of the tile.

    Under an `epifuse.multiplication`, the depth counts its updates. A variant
    that decodes takes `scales` as `epifuse.convert_panels` does. With quantized
    rows, the depth counts values, and `scales` are those of `epifuse.matmul`,
    with the scales and zero points in panels like `rhs`.
  }];
  let arguments = (ins AnyStridedMemRef:$lhs, Variadic<AnyStridedMemRef>:$rhs,
                       Variadic<AnyStridedMemRef>:$sums,
                       Variadic<AnyType>:$starts, Variadic<AnyType>:$inputs,
                       Variadic<AnyStridedMemRef>:$outputs, I1:$first, I1:$last,
                       Variadic<Index>:$position,
                       Variadic<AnyStridedMemRef>:$ahead,
                       Variadic<AnyStridedMemRef>:$copies,
                       Variadic<AnyStridedMemRef>:$scales,
                       Variadic<Index>:$scale_groups,
                       AnyAttrOf<[Epifuse_ScheduleAttr,
                                  DictionaryAttr]>:$schedule,
                       I64Attr:$variant,
                       I64Attr:$whole_vectors, DenseI64ArrayAttr:$padded_inputs);
  let regions = (region SizedRegion<1>:$epilogue);
  let assemblyFormat = [{
    `lhs` `(` $lhs `:` type($lhs) `)` `rhs` `(` $rhs `:` type($rhs) `)`
    (`sums` `(` $sums^ `:` type($sums) `)`)?
    (`starts` `(` $starts^ `:` type($starts) `)`)?
    (`ins` `(` $inputs^ `:` type($inputs) `)`)?
    `outs` `(` $outputs `:` type($outputs) `)` `first` $first `last` $last
    (`at` `[` $position^ `]`)? (`ahead` `(` $ahead^ `:` type($ahead) `)`)?
    (`copies` `(` $copies^ `:` type($copies) `)`)?
    (`scales` `(` $scales^ `:` type($scales) `)` `[` $scale_groups `]`)?
    attr-dict-with-keyword $epilogue
  }];
}

#endif // EPIFUSE_DIALECT_KERNELOPS_TD
