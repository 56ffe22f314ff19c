// The patches of all images are numbered through. A band of them is
// transformed, multiplied and transformed back while it stays in cache.

#ifndef EPIFUSE_LIB_CODEGEN_WINOGRAD_PATCHES_H
#define EPIFUSE_LIB_CODEGEN_WINOGRAD_PATCHES_H

#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Dialect/WinogradOp.h"

namespace epifuse {

/// An array of points x patches x channels in scratch memory.
struct Transformed {
  int64_t channels = 0;
  /// In bytes.
  Index offset = 0;
  /// In elements.
  Index pointStride = 0;
  Index patchStride = 0;
};

/// One thread's scratch memory. It starts with a pixel of zeros, which is the
/// padding.
struct PatchLayout {
  /// `extents` has one entry for each loop of `op`.
  PatchLayout(WinogradOp op, llvm::ArrayRef<Index> extents);

  /// The images, and the patches down and across one.
  Indices grid;
  /// The most patches in a band.
  Index band = 0;
  Transformed image, products;
  /// Behind these is the scratch memory of the product.
  Index bytes = 0;
};

/// The patches of a register tile of the product, which has been planned.
int64_t patchUnitOf(WinogradOp op);
int64_t chooseBand(WinogradOp op, const Target &target);

/// Takes a line of `patch` + 2 pixels to its points.
Values transformPixels(Emitter &b, const Vectors &vectors,
                       llvm::ArrayRef<mlir::Value> pixels);
/// Takes the products at a line's points to its `patch` sums.
Values transformProducts(Emitter &b, const Vectors &vectors,
                         llvm::ArrayRef<mlir::Value> products);

/// Replaces the op by its tasks.
void tileWinograd(WinogradOp op, const Target &target, llvm::StringRef symbol);

} // namespace epifuse

#endif // EPIFUSE_LIB_CODEGEN_WINOGRAD_PATCHES_H
