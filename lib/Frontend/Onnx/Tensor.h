// What is known, while a graph is imported, of each value in it.

#ifndef EPIFUSE_FRONTEND_ONNX_TENSOR_H
#define EPIFUSE_FRONTEND_ONNX_TENSOR_H

#include "epifuse/Sizes/Extent.h"
#include "epifuse/Support/Array.h"

#include "mlir/IR/Value.h"

namespace epifuse::onnx_import {

/// In terms of the run-time sizes of InputShapes.
using Shape = SymbolicShape;

struct Origin;
struct Progression;
struct Quantization;
struct Scaling;

struct Tensor {
  /// A scalar or a tensor. Null if this is a list of `sizes`, or is absent.
  mlir::Value value;
  ElementType type = ElementType::F32;
  Shape shape;
  /// The elements are u8, and 0 or 1.
  bool isBool = false;
  /// The elements of a constant.
  std::optional<Array> data;
  /// The elements of a few integers, of which some depend on run-time sizes.
  std::optional<Shape> sizes;

  // The rest are other ways to get the same elements. An op may take one of
  // them instead of `value`, and whatever then has no use is dropped.

  /// The integers that these floats stand for.
  std::shared_ptr<const Quantization> quantization;
  std::shared_ptr<const Origin> origin;
  std::shared_ptr<const Progression> progression;
  std::shared_ptr<const Scaling> scaling;

  explicit operator bool() const { return value || sizes; }
  size_t rank() const { return shape.size(); }
  bool isKnown() const { return data || sizes; }
};

/// (integers - zero) * scale. The last two broadcast, and `zero` may be absent.
struct Quantization {
  Tensor integers, scale, zero;
  /// The integers are the sums of a product or a pool.
  bool isProduct = false;

  bool isUniform() const { return scale.rank() == 0 && zero.rank() == 0; }
};

/// The operation that a tensor came from, if a later one may undo or skip it.
struct Origin {
  enum Kind : uint8_t {
    Reshape,
    Permute,
    Broadcast,
    Concat,
    Convert,
    Equal,
    /// Of two dequantized tensors.
    Add,
    /// Of what stands for integers, between two constants.
    Clip,
  };

  Kind kind;
  std::vector<Tensor> inputs;
  /// The order of a permutation, or the axis of a concatenation.
  llvm::SmallVector<int64_t> axes;
  /// The length of the longest chain of origins that ends here.
  unsigned depth = 1;
};

/// Integers that are `start` plus each axis's position times its step, as what
/// is made from a Range. Exporters write a slice of a mask as a gather at them.
struct Progression {
  Extent start;
  /// 0 along an axis of one element.
  Shape steps;
};

/// `unscaled` times `factor`.
struct Scaling {
  Tensor unscaled;
  float factor = 1;
};

/// `tensor`, remembering where it came from.
Tensor withOrigin(Tensor tensor, Origin origin);
/// The first input of the origin of `tensor`, or null if that is another kind.
const Tensor *sourceOf(const Tensor &tensor, Origin::Kind kind);

bool isStatic(llvm::ArrayRef<Extent> extents);
/// The elements, if they are few, whole and known at compile time.
std::optional<Shape> integersOf(const Tensor &tensor);
/// The element of a constant that has only one.
std::optional<double> numberOf(const Tensor &tensor);
/// Also of a single known integer.
std::optional<Progression> progressionOf(const Tensor &tensor);
/// `tensor`, whose elements are `progression` with its steps aligned at the
/// end.
Tensor withProgression(Tensor tensor, Progression progression);

/// Constants up to this many elements are always computed at compile time.
constexpr int64_t kFewElements = 1024;
bool hasFewElements(llvm::ArrayRef<Extent> shape);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_FRONTEND_ONNX_TENSOR_H
