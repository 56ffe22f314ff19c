// The order in which a tensor's elements are stored, where that is not the
// order in which the program counts them.
//
// An N x C x H x W image that is stored channels-last has the parts N, C, H and
// W, and the stored axes {0}, {2}, {3} and {1}. If the program reshapes it to
// N x G x C/G x H*W, nothing moves: the parts become N, G, C/G, H and W, and
// the stored axes {0}, {3}, {4} and {1, 2}. So a layout is independent of the
// program's shape, and is aligned with one when an op needs that.

#ifndef EPIFUSE_LIB_TRANSFORMS_TENSOR_LAYOUT_H
#define EPIFUSE_LIB_TRANSFORMS_TENSOR_LAYOUT_H

#include "epifuse/Sizes/Extent.h"

namespace epifuse {

/// Numbers of parts, the slowest first.
using Parts = llvm::SmallVector<unsigned, 4>;

struct Layout {
  /// The axes of `shape` as they are.
  static Layout inOrder(llvm::ArrayRef<Extent> shape);

  SymbolicShape sizesOf(llvm::ArrayRef<unsigned> numbers) const;
  SymbolicShape storedShape() const;
  Parts storedOrder() const;
  bool isInOrder() const;
  /// The stored axis that holds `part`.
  unsigned axisOf(unsigned part) const;

  /// Splits parts until each axis of `shape` is a run of them, and returns
  /// those runs. Changes nothing if there is no such way.
  std::optional<llvm::SmallVector<Parts>> align(llvm::ArrayRef<Extent> shape);
  /// Makes `run` a stored axis of its own, where its longest part was.
  void isolate(llvm::ArrayRef<unsigned> run);

  /// The factors of the number of elements, in the program's order. None is 1.
  SymbolicShape parts;
  /// An axis without parts has the size 1.
  llvm::SmallVector<Parts> axes;
};

} // namespace epifuse

#endif // EPIFUSE_LIB_TRANSFORMS_TENSOR_LAYOUT_H
