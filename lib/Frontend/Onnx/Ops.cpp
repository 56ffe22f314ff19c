#include "Ops.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace epifuse::onnx_import {

using onnx::AttributeProto;

const AttributeProto *Call::find(StringRef name,
                                 AttributeProto::AttributeType type) const {
  const AttributeProto *attribute = attributes.lookup(name);
  // The field of another type would read as 0.
  if (attribute && attribute->type() != type &&
      attribute->type() != AttributeProto::UNDEFINED)
    build.fail("its attribute '" + name + "' must have the type " +
               AttributeProto::AttributeType_Name(type));
  return attribute;
}

int64_t Call::integer(StringRef name, int64_t fallback) const {
  const AttributeProto *attribute = find(name, AttributeProto::INT);
  return attribute ? attribute->i() : fallback;
}

float Call::real(StringRef name, float fallback) const {
  const AttributeProto *attribute = find(name, AttributeProto::FLOAT);
  return attribute ? attribute->f() : fallback;
}

StringRef Call::text(StringRef name, StringRef fallback) const {
  const AttributeProto *attribute = find(name, AttributeProto::STRING);
  return attribute ? StringRef(attribute->s()) : fallback;
}

SmallVector<int64_t> Call::integers(StringRef name) const {
  const AttributeProto *attribute = find(name, AttributeProto::INTS);
  return attribute ? to_vector(attribute->ints()) : SmallVector<int64_t>();
}

Shape Call::sizes(size_t input, StringRef name) const {
  if (!(*this)[input])
    return to_vector_of<Extent, 4>(integers(name));
  std::optional<Shape> known = integersOf(inputs[input]);
  if (!known)
    build.fail("its " + name +
               " must be constant or follow from Shape. A shape may only be "
               "computed by sums, products, and the division of a length by a "
               "positive constant or by one of its factors");
  return known.value_or(Shape());
}

SmallVector<int64_t> Call::constants(size_t input, StringRef name) const {
  std::optional<Shape> known =
      (*this)[input] ? integersOf(inputs[input]) : sizes(input, name);
  if (known && isStatic(*known))
    return map_to_vector(*known, std::mem_fn(&Extent::value));
  build.fail("its " + name + " must be constants");
  return {};
}

void Call::refuseInput(size_t input, StringRef name) const {
  if ((*this)[input])
    build.fail("its input '" + name + "' is not supported");
}

size_t Call::resolve(int64_t axis, size_t rank) const {
  auto count = static_cast<int64_t>(rank);
  if (axis >= -count && axis < count)
    return axis < 0 ? axis + count : axis;
  build.fail(formatv("there is no axis {0} among {1}", axis, rank));
  return 0;
}

static StringRef typeNameOf(const Tensor &tensor) {
  return tensor.isBool ? "bool" : nameOf(tensor.type);
}

bool Call::haveOneType(ArrayRef<Tensor> tensors) const {
  if (tensors.empty() || !tensors.front())
    build.fail("an input that it needs is missing");
  for (const Tensor &tensor : tensors)
    if (tensor && typeNameOf(tensor) != typeNameOf(tensors.front()))
      build.fail("its inputs must have one type, but are " +
                 typeNameOf(tensors.front()) + " and " + typeNameOf(tensor));
  return !build.hasFailed();
}

bool Call::areFloats(ArrayRef<Tensor> tensors) const {
  if (haveOneType(tensors) && !isFloat(tensors[0].type))
    build.fail("it takes floats, not " + typeNameOf(tensors[0]));
  return !build.hasFailed();
}

Tensor readTensor(TensorBuilder &build, const OnnxModel &model,
                  const onnx::TensorProto &tensor) {
  Tensor result = build.stored(model.readArray(tensor));
  result.isBool = tensor.data_type() == onnx::TensorProto::BOOL;
  return result;
}

std::string qualifiedNameOf(const onnx::NodeProto &node) {
  return isDefaultDomain(node.domain()) ? node.op_type()
                                        : node.domain() + "." + node.op_type();
}

const Op *findOp(StringRef name) {
  static const StringMap<const Op *> kByName = [] {
    StringMap<const Op *> byName;
    for (ArrayRef<Op> family : {
             activationOps(),  arithmeticOps(),      attentionOps(),
             bitOps(),         blockOps(),           classOps(),
             convolutionOps(), einsumOps(),          fusedAttentionOps(),
             gridOps(),        imageOps(),           indexOps(),
             logicOps(),       machineLearningOps(), normalizationOps(),
             poolOps(),        productOps(),         quantizationOps(),
             recurrentOps(),   reductionOps(),       resizeOps(),
             sequenceOps(),    shapeOps(),
         })
      for (const Op &op : family)
        byName[op.name] = &op;
    return byName;
  }();
  return kByName.lookup(name);
}

Shape alongAxis(const Extent &size, size_t axis, size_t rank) {
  Shape shape(rank, Extent{1});
  shape[axis] = size;
  return shape;
}

} // namespace epifuse::onnx_import
