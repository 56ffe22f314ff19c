// Reads the messages of a file, and answers small questions about them.

#include "Parser.h"
#include "epifuse/Frontend/OnnxModel.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

#include <array>
#include <climits>

using namespace llvm;
using onnx::TensorProto;

namespace epifuse {

/// ONNX Runtime refuses an attribute that is given twice, except that it makes
/// a Constant of its first.
static Error checkAttributes(StringRef path, const onnx::GraphProto &graph) {
  for (const onnx::NodeProto &node : graph.node()) {
    SmallDenseSet<StringRef, 8> names;
    for (const onnx::AttributeProto &attribute : node.attribute())
      if (!names.insert(attribute.name()).second &&
          node.op_type() != "Constant")
        return inputError("'" + path + "' is damaged: " + describeNode(node) +
                          " has the attribute '" + attribute.name() +
                          "' twice");
  }
  return Error::success();
}

Expected<OnnxModel> OnnxModel::read(StringRef path) {
  Expected<ReadOnlyFile> contents = readInputFile(path, Holding::Mapped);
  if (!contents)
    return contents.takeError();
  return parse(path, std::move(*contents), /*leavesPayloads=*/false);
}

Expected<OnnxModel> OnnxModel::view(StringRef path, ReadOnlyFile contents) {
  return parse(path, std::move(contents), /*leavesPayloads=*/true);
}

Expected<OnnxModel> OnnxModel::parse(StringRef path, ReadOnlyFile contents,
                                     bool leavesPayloads) {
  StringRef bytes = bytesIn(*contents);
  if (bytes.size() > INT_MAX)
    return inputError("'" + path +
                      "' is over protobuf's limit of 2 GiB; save its weights "
                      "as external data");
  OnnxModel result;
  result.file = path;
  result.model = std::make_shared<onnx::ModelProto>();
  onnx::ModelProto &model = *result.model;
  if (leavesPayloads
          ? !parseAroundPayloads(bytes, model, result.payloads)
          : !model.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())))
    return inputError("'" + path +
                      "' is damaged or no ONNX model: its protobuf messages "
                      "cannot be parsed; it may be truncated, or nest more "
                      "than 100 messages, which is about 30 subgraphs");
  if (!model.has_graph())
    return inputError("'" + path +
                      "' is damaged or no ONNX model: it has no graph");
  if (Error error = checkAttributes(path, model.graph()))
    return error;
  if (leavesPayloads)
    result.contents = std::move(contents);

  if (model.opset_import().empty())
    return inputError("'" + path +
                      "' names no opset for ONNX's own ops; it may be "
                      "truncated");
  // As in ONNX Runtime, the last entry counts, and none means the newest.
  result.version = kNewestOpset;
  for (const onnx::OperatorSetIdProto &set : model.opset_import())
    if (isDefaultDomain(set.domain()))
      result.version = set.version();
  if (result.version < kOldestOpset || result.version > kNewestOpset)
    return inputError(formatv(
        "'{0}' has the unknown opset {1}; the known ones are {2} to {3}. "
        "Export it for one of those, or use onnx.version_converter",
        path, result.version, kOldestOpset, kNewestOpset));
  return result;
}

std::optional<ElementType> elementTypeOfOnnx(int32_t dataType) {
  switch (dataType) {
  case TensorProto::FLOAT:
    return ElementType::F32;
  case TensorProto::FLOAT16:
    return ElementType::F16;
  case TensorProto::BFLOAT16:
    return ElementType::BF16;
  case TensorProto::INT64:
    return ElementType::I64;
  case TensorProto::INT32:
    return ElementType::I32;
  case TensorProto::INT8:
    return ElementType::I8;
  case TensorProto::UINT8:
    return ElementType::U8;
  case kOnnxInt4:
    return ElementType::I4;
  default:
    return std::nullopt;
  }
}

std::string nameOfOnnxType(int32_t dataType) {
  static constexpr auto kNewerNames = std::to_array<StringLiteral>(
      {"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz",
       "uint4", "int4", "float4e2m1", "float8e8m0", "uint2", "int2",
       "float6e2m3", "float6e3m2"});
  if (TensorProto::DataType_IsValid(dataType))
    return StringRef(TensorProto::DataType_Name(dataType)).lower();
  uint32_t newer = static_cast<uint32_t>(dataType) - TensorProto::BFLOAT16 - 1;
  return newer < kNewerNames.size() ? kNewerNames[newer].str()
                                    : "type " + std::to_string(dataType);
}

bool isDefaultDomain(StringRef domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string describeNode(const onnx::NodeProto &node) {
  if (!node.name().empty() || node.output().empty())
    return node.op_type() + " '" + node.name() + "'";
  return "the " + node.op_type() + " that gives '" + node.output(0) + "'";
}

const onnx::AttributeProto *findAttribute(const onnx::NodeProto &node,
                                          StringRef name) {
  for (const onnx::AttributeProto &attribute : node.attribute())
    if (attribute.name() == name)
      return &attribute;
  return nullptr;
}

int64_t integerAttribute(const onnx::NodeProto &node, StringRef name,
                         int64_t fallback) {
  const onnx::AttributeProto *attribute = findAttribute(node, name);
  return attribute ? attribute->i() : fallback;
}

StringRef stringAttribute(const onnx::NodeProto &node, StringRef name,
                          StringRef fallback) {
  const onnx::AttributeProto *attribute = findAttribute(node, name);
  return attribute ? StringRef(attribute->s()) : fallback;
}

SmallVector<int64_t> integersAttribute(const onnx::NodeProto &node,
                                       StringRef name) {
  const onnx::AttributeProto *attribute = findAttribute(node, name);
  return attribute ? to_vector(attribute->ints()) : SmallVector<int64_t>();
}

} // namespace epifuse
