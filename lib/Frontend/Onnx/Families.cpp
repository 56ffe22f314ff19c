#include "Families.h"

#include "Quantization.h"

#include <algorithm>

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

Tensor readFloats(const Call &call, StringRef name) {
  const auto *attribute = call.find(name, onnx::AttributeProto::FLOATS);
  if (!attribute || call.build.hasFailed())
    return {};
  auto array = Array::allocate(ElementType::F32, attribute->floats_size());
  if (array)
    llvm::copy(attribute->floats(), array->elements<float>().begin());
  return call.build.constant(std::move(array));
}

Tensor asFloat(TensorBuilder &build, const Extent &length) {
  return convert(build, build.integers({length}, {}), ElementType::F32);
}

Tensor mapScalars(TensorBuilder &build, ArrayRef<Tensor> inputs,
                  ScalarFormula formula, ElementType type) {
  return build.map(inputs, type, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    auto wrap = [&](Value element) { return Scalar{&b, element}; };
    return formula(llvm::map_to_vector(x, wrap)).value;
  });
}

Scalar clamp(Scalar x, Term least, Term greatest) {
  Scalar raised = select(x < least, least, x);
  return select(raised > greatest, greatest, raised);
}

Scalar floor(Scalar x) { return x.build<math::FloorOp>(x.value); }

Scalar nearestIndex(Scalar place, Scalar length) {
  // A NaN becomes 0.
  Scalar raised = select(place > 0.0F, place, 0.0F);
  Scalar inside = select(raised < length, raised, length - 1.0F);
  return inside.build<arith::FPToSIOp>(inside.builder->getI32Type(),
                                       inside.value);
}

Scalar cubicWeight(Scalar distance, float a) {
  Scalar near = (distance * (a + 2) - (a + 3)) * distance * distance + 1.0F;
  Scalar rest = distance - 2.0F;
  Scalar far = (distance - 1.0F) * a * rest * rest;
  return select(distance < 1.0F, near, select(distance < 2.0F, far, 0.0F));
}

Tensor toChannelsLast(TensorBuilder &build, const Tensor &images) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(images.rank()));
  if (order.size() > 2)
    std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return build.permute(images, order);
}

Tensor toChannelsFirst(TensorBuilder &build, const Tensor &images) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(images.rank()));
  if (order.size() > 2)
    std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return build.permute(images, order);
}

Tensor moveElements(TensorBuilder &build, const Tensor &x,
                    function_ref<Tensor(const Tensor &)> move) {
  return x.quantization && x.quantization->isUniform()
             ? rearrange(build, x, move)
             : move(x);
}

} // namespace epifuse::onnx_import
