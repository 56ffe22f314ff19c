// Strided arrays in the generated code. A size or stride that is known while
// compiling is part of the memref's type, and so survives from pass to pass.

#ifndef EPIFUSE_CODEGEN_EMIT_VIEWS_H
#define EPIFUSE_CODEGEN_EMIT_VIEWS_H

#include "epifuse/Codegen/Emit/Emit.h"

#include "mlir/IR/BuiltinTypes.h"

namespace epifuse {

/// The bytes of a cache line, which every buffer of ours is aligned to.
constexpr int64_t kCacheLine = 64;

mlir::Type pointerType(mlir::MLIRContext *context);
Condition isNull(Emitter &b, mlir::Value pointer);
Condition isSamePointer(Emitter &b, mlir::Value x, mlir::Value y);
Index addressAsIndex(Emitter &b, mlir::Value pointer);
mlir::Value advanceBytes(Emitter &b, mlir::Value pointer, Index bytes);
/// The first multiple of a cache line at or after `pointer`, as a distance.
Index bytesToCacheLine(Emitter &b, mlir::Value pointer);

/// In a caller's array, where an i4 takes a byte.
mlir::Type inBytes(mlir::Type elementType);
int64_t bytesOf(mlir::Type elementType);
Indices denseStrides(llvm::ArrayRef<Index> sizes);

/// An array that starts at `base`, a pointer or another view.
mlir::Value makeView(Emitter &b, mlir::Value base, mlir::Type elementType,
                     llvm::ArrayRef<Index> sizes,
                     llvm::ArrayRef<Index> strides);
/// Other sizes and strides for the elements from the start of `view`.
mlir::Value reshapeView(Emitter &b, mlir::Value view,
                        llvm::ArrayRef<Index> sizes,
                        llvm::ArrayRef<Index> strides);
/// The pointer that `view` was made of, or null if it has been moved since.
mlir::Value pointerOf(mlir::Value view);
mlir::Value advance(Emitter &b, mlir::Value view, Index elements);
mlir::Value slice(Emitter &b, mlir::Value view, llvm::ArrayRef<Index> offsets,
                  llvm::ArrayRef<Index> sizes);
mlir::Value transposeView(Emitter &b, mlir::Value matrix);
/// One of two views of the same rank, chosen at run time.
mlir::Value selectView(Emitter &b, Condition condition, mlir::Value whenTrue,
                       mlir::Value whenFalse);

/// A linalg.generic that copies one view, or tensor, into another.
mlir::Operation *emitCopy(Emitter &b, mlir::Value source,
                          mlir::Value destination);

Index sizeOf(Emitter &b, mlir::Value view, unsigned dimension);
Index strideOf(Emitter &b, mlir::Value view, unsigned dimension);
Indices sizesOf(Emitter &b, mlir::Value view);
Indices stridesOf(Emitter &b, mlir::Value view);
bool hasStride(mlir::Value view, unsigned dimension, int64_t stride);

inline bool isView(mlir::Value value) {
  return llvm::isa<mlir::MemRefType>(value.getType());
}

/// How far one iteration of each loop moves in an array with these strides. It
/// is 0 for the loops that `map` does not name.
Indices stridesByLoop(mlir::AffineMap map, llvm::ArrayRef<Index> strides);
/// The extent of each loop of an op on buffers; 1 if no operand has it.
Indices loopExtents(Emitter &b, mlir::ValueRange operands,
                    llvm::ArrayRef<mlir::AffineMap> maps);

} // namespace epifuse

#endif // EPIFUSE_CODEGEN_EMIT_VIEWS_H
