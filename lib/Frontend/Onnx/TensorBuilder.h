// The few operations that all of ONNX's ops are made of. Each checks its
// shapes. After the first failure they all give absent tensors, so an op's code
// reads as its formula and looks for an error only before it indexes a shape.

#ifndef EPIFUSE_LIB_FRONTEND_ONNX_TENSORBUILDER_H
#define EPIFUSE_LIB_FRONTEND_ONNX_TENSORBUILDER_H

#include "../ArrayBuilder.h"
#include "Folding.h"
#include "InputShapes.h"

namespace epifuse::onnx_import {

class TensorBuilder {
public:
  using Body = ArrayBuilder::Body;
  using Fold = onnx_import::Fold;
  using Layer = llvm::function_ref<mlir::Value(ArrayBuilder &,
                                               llvm::ArrayRef<mlir::Value>)>;
  using Reduction = llvm::function_ref<mlir::Value(ArrayBuilder &, mlir::Value,
                                                   llvm::ArrayRef<int64_t>)>;

  /// `arguments` are the inputs that `sizes` numbers.
  TensorBuilder(mlir::ImplicitLocOpBuilder &builder, InputShapes &sizes,
                mlir::ValueRange arguments)
      : b(builder), arrays(builder), sizes(sizes), arguments(arguments) {}

  Tensor fail(const llvm::Twine &message);
  bool hasFailed() const { return failure.has_value(); }
  const std::optional<std::string> &problem() const { return failure; }
  std::string describe(llvm::ArrayRef<Extent> shape) const {
    return sizes.describe(shape);
  }
  bool equate(const Extent &left, const Extent &right) {
    return sizes.equate(left, right);
  }
  /// False for the length of any tensor so far, such as `N - 1`.
  bool mayBeNegative(const Extent &extent) const {
    return sizes.mayBeNegative(extent);
  }
  /// Fails, with `what` as the subject, unless `tensor` can have `shape`.
  bool expect(const Tensor &tensor, const Shape &shape, llvm::StringRef what);

  Tensor constant(llvm::Expected<Array> array);
  /// A constant that comes with the model, as opposed to a computed one.
  Tensor stored(llvm::Expected<Array> array);
  Tensor scalar(double value, ElementType type = ElementType::F32);
  Tensor integers(const Shape &elements, const Shape &shape,
                  ElementType type = ElementType::I64);
  /// `count` integers, from `start` on and `step` apart.
  Tensor range(const Extent &start, const Extent &count, int64_t step = 1,
               ElementType type = ElementType::I64);
  /// The positions along `axis` of `shape`, to broadcast against it.
  Tensor positions(const Shape &shape, size_t axis,
                   ElementType type = ElementType::I64);
  /// An argument, with the sizes that have been found out for it.
  Tensor argument(size_t index, ElementType type);
  /// `tensor` with the numbers that its sizes must be. The kernel checks them.
  Tensor fixSizes(Tensor tensor);
  /// As a function returns it.
  mlir::Value asResult(const Tensor &tensor);

  /// Applies `body` to the inputs, broadcast together. Its elements are f32,
  /// i32 or i64, and what it gives is rounded or wrapped to `type`, unless it
  /// is a byte already. Small constants give a constant, and with a `fold` all
  /// do.
  Tensor map(llvm::ArrayRef<Tensor> inputs, ElementType type, Body body,
             Fold fold = nullptr);
  /// What a function of Layers.h makes of `inputs`, of which all but the first
  /// may be absent. The caller has checked their shapes.
  Tensor layer(llvm::ArrayRef<Tensor> inputs, ElementType type,
               const Shape &shape, Layer build);
  /// Lets `build` remove the sorted `axes`, and puts them back as sizes of 1 if
  /// it `keeps` them.
  Tensor reduce(const Tensor &input, llvm::ArrayRef<int64_t> axes, bool keeps,
                Reduction build);
  /// numpy.matmul, summed in f32 or i32.
  Tensor matmul(const Tensor &left, const Tensor &right);

  // These move elements, and are in Views.cpp.

  Tensor permute(const Tensor &input, llvm::ArrayRef<int64_t> order);
  Tensor reshape(const Tensor &input, const Shape &shape);
  /// Puts sizes of 1 in front.
  Tensor withRank(const Tensor &input, size_t rank);
  /// numpy.broadcast_to.
  Tensor broadcastTo(const Tensor &input, const Shape &shape);
  /// `count` positions along `axis`, from `start` on and `step` apart. Where
  /// only a call can tell whether they exist, the kernel checks it.
  Tensor slice(const Tensor &input, size_t axis, const Extent &start,
               const Extent &count, int64_t step = 1);
  Tensor concat(llvm::ArrayRef<Tensor> inputs, size_t axis);
  /// As in ArrayBuilder.
  Tensor gather(const Tensor &table, size_t axis,
                llvm::ArrayRef<Tensor> indices);
  /// Moves the elements of a permuted constant now, however large it is. Any
  /// other tensor stays as it is.
  Tensor foldPermuted(const Tensor &tensor);

  Extent product(llvm::ArrayRef<Extent> extents);
  Shape broadcast(llvm::ArrayRef<Extent> left, llvm::ArrayRef<Extent> right);
  mlir::OpFoldResult materialize(const Extent &extent);

private:
  /// Turns a position in a result into one in an input, and gives its number.
  using Locate = llvm::function_ref<size_t(llvm::SmallVector<int64_t> &)>;

  bool accepts(llvm::ArrayRef<Tensor> inputs);
  bool checkSize(llvm::ArrayRef<Extent> shape);
  /// A list of sizes becomes data only here.
  mlir::Value valueOf(const Tensor &tensor);
  std::vector<Tensor> flatten(llvm::ArrayRef<Tensor> inputs,
                              const Shape &shape);
  /// Moves the elements of known `inputs` at compile time.
  Tensor pick(llvm::ArrayRef<Tensor> inputs, const Shape &shape, Locate locate);
  Tensor gatherAsSlices(Tensor table, size_t axis,
                        llvm::ArrayRef<Tensor> indices, const Shape &picked);
  llvm::SmallVector<mlir::OpFoldResult> materializeAll(const Shape &shape);

  mlir::ImplicitLocOpBuilder &b;
  ArrayBuilder arrays;
  InputShapes &sizes;
  mlir::ValueRange arguments;
  unsigned constants = 0;
  int64_t storedElements = 0;
  std::optional<std::string> failure;
};

/// f32, i32 or i64: what elements of `type` are computed in.
inline ElementType widened(ElementType type) {
  if (isFloat(type))
    return ElementType::F32;
  return type == ElementType::I64 ? type : ElementType::I32;
}

} // namespace epifuse::onnx_import

#endif // EPIFUSE_LIB_FRONTEND_ONNX_TENSORBUILDER_H
