// The ops that a graph may have. Each family of them is a table in a file.

#ifndef EPIFUSE_LIB_FRONTEND_ONNX_OPS_H
#define EPIFUSE_LIB_FRONTEND_ONNX_OPS_H

#include "TensorBuilder.h"
#include "epifuse/Frontend/OnnxModel.h"
#include "llvm/ADT/StringMap.h"

namespace epifuse::onnx_import {

using Attributes = llvm::StringMap<const onnx::AttributeProto *>;

/// A node that is being built.
struct Call {
  const OnnxModel &model;
  const onnx::NodeProto &node;
  llvm::ArrayRef<Tensor> inputs;
  TensorBuilder &build;
  /// Those that refer to a function's own have been looked up.
  const Attributes &attributes;
  int64_t opset = 0;
  /// The result is the scores of an attention.
  bool feedsSoftmax = false;
  /// The outputs after the first.
  llvm::SmallVector<Tensor, 0> moreOutputs;

  /// Absent if the node leaves it out.
  Tensor operator[](size_t index) const {
    return index < inputs.size() ? inputs[index] : Tensor();
  }
  /// The same node, with other inputs.
  Call with(llvm::ArrayRef<Tensor> others) const {
    return {model, node, others, build, attributes, opset, feedsSoftmax};
  }
  bool hasOutput(int index) const {
    return index < node.output_size() && !node.output(index).empty();
  }
  bool has(llvm::StringRef name) const { return attributes.contains(name); }
  /// These fail if the attribute has another type. This one gives null if there
  /// is none.
  const onnx::AttributeProto *
  find(llvm::StringRef name, onnx::AttributeProto::AttributeType type) const;
  int64_t integer(llvm::StringRef name, int64_t fallback) const;
  float real(llvm::StringRef name, float fallback) const;
  llvm::StringRef text(llvm::StringRef name, llvm::StringRef fallback) const;
  /// Empty if there is none.
  llvm::SmallVector<int64_t> integers(llvm::StringRef name) const;
  /// The integers of an input or, in older opsets, of the attribute `name`.
  /// These fail unless they are known at compile time.
  Shape sizes(size_t input, llvm::StringRef name) const;
  llvm::SmallVector<int64_t> constants(size_t input,
                                       llvm::StringRef name) const;
  /// Fails if the node has that input, which it calls `name`.
  void refuseInput(size_t input, llvm::StringRef name) const;
  /// `axis` counted from the front. Fails, and gives 0, if it is not below
  /// `rank`.
  size_t resolve(int64_t axis, size_t rank) const;
  /// Fails unless all of `tensors` that are present have one type.
  bool haveOneType(llvm::ArrayRef<Tensor> tensors) const;
  /// The same, for a type that must be a float.
  bool areFloats(llvm::ArrayRef<Tensor> tensors) const;
};

Tensor readTensor(TensorBuilder &build, const OnnxModel &model,
                  const onnx::TensorProto &tensor);

struct Op {
  /// With its domain and a point in front, unless that is the default one.
  llvm::StringLiteral name;
  Tensor (*build)(Call &call);
};

llvm::ArrayRef<Op> activationOps();
llvm::ArrayRef<Op> arithmeticOps();
llvm::ArrayRef<Op> attentionOps();
llvm::ArrayRef<Op> bitOps();
llvm::ArrayRef<Op> blockOps();
llvm::ArrayRef<Op> classOps();
llvm::ArrayRef<Op> convolutionOps();
llvm::ArrayRef<Op> einsumOps();
llvm::ArrayRef<Op> fusedAttentionOps();
llvm::ArrayRef<Op> gridOps();
llvm::ArrayRef<Op> imageOps();
llvm::ArrayRef<Op> indexOps();
llvm::ArrayRef<Op> logicOps();
llvm::ArrayRef<Op> machineLearningOps();
llvm::ArrayRef<Op> normalizationOps();
llvm::ArrayRef<Op> poolOps();
llvm::ArrayRef<Op> productOps();
llvm::ArrayRef<Op> quantizationOps();
llvm::ArrayRef<Op> recurrentOps();
llvm::ArrayRef<Op> reductionOps();
llvm::ArrayRef<Op> resizeOps();
llvm::ArrayRef<Op> sequenceOps();
llvm::ArrayRef<Op> shapeOps();

/// As in Op::name.
std::string qualifiedNameOf(const onnx::NodeProto &node);
/// Null if there is none of that name.
const Op *findOp(llvm::StringRef name);

/// Functions of floats, rounded to `type`. Constants give a constant.
Tensor add(TensorBuilder &build, const Tensor &x, const Tensor &y,
           ElementType type = ElementType::F32);
Tensor subtract(TensorBuilder &build, const Tensor &x, const Tensor &y,
                ElementType type = ElementType::F32);
Tensor multiply(TensorBuilder &build, const Tensor &x, const Tensor &y,
                ElementType type = ElementType::F32);
Tensor divide(TensorBuilder &build, const Tensor &x, const Tensor &y,
              ElementType type = ElementType::F32);
/// ONNX's Cast.
Tensor convert(TensorBuilder &build, const Tensor &x, ElementType type);

/// `symbol` is one of the expression language's comparisons.
Tensor compare(TensorBuilder &build, llvm::StringRef symbol, const Tensor &x,
               const Tensor &y);
Tensor toBool(TensorBuilder &build, const Tensor &x);
Tensor where(TensorBuilder &build, const Tensor &condition, const Tensor &x,
             const Tensor &y);
/// Applies one of the expression language's elementwise functions.
Tensor applyFunction(TensorBuilder &build, llvm::StringRef name,
                     llvm::ArrayRef<Tensor> inputs);
/// Of f32.
Tensor softmax(TensorBuilder &build, const Tensor &x, size_t axis);
/// Adds `value` around an axis. A negative amount cuts instead.
Tensor pad(TensorBuilder &build, const Tensor &x, size_t axis,
           const Extent &before, const Extent &after, const Tensor &value);
/// ONNX's Gather, which dequantizes only what it picks.
Tensor lookUp(TensorBuilder &build, const Tensor &table, size_t axis,
              const Tensor &indices);

/// The shape of `rank` dimensions that has `size` at `axis`, and else ones.
Shape alongAxis(const Extent &size, size_t axis, size_t rank);

} // namespace epifuse::onnx_import

#endif // EPIFUSE_LIB_FRONTEND_ONNX_OPS_H
