#include "epifuse/Dialect/Interface.h"

#include "epifuse/Sizes/Materialize.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

ElementType elementTypeOf(Type type, bool isUnsigned) {
  Type element = getElementTypeOrSelf(type);
  if (element.isF16())
    return ElementType::F16;
  if (element.isBF16())
    return ElementType::BF16;
  if (element.isInteger(64))
    return ElementType::I64;
  if (element.isInteger(32))
    return ElementType::I32;
  if (element.isInteger(8))
    return isUnsigned ? ElementType::U8 : ElementType::I8;
  if (element.isInteger(4))
    return isUnsigned ? ElementType::U4 : ElementType::I4;
  return ElementType::F32;
}

static Parameter readParameter(Type type, DictionaryAttr attributes,
                               const Twine &defaultName) {
  Parameter parameter;
  auto name = attributes.getAs<StringAttr>(kNameAttr);
  parameter.name = name ? name.str() : defaultName.str();
  parameter.elementType =
      elementTypeOf(type, attributes.contains(kUnsignedAttr));
  AffineMap shape = attributes.getAs<AffineMapAttr>(kShapeAttr).getValue();
  auto sizes =
      llvm::map_to_vector(llvm::seq(shape.getNumSymbols()), Extent::ofSize);
  for (AffineExpr extent : shape.getResults())
    parameter.shape.push_back(fromAffineExpr(extent, sizes).value_or(0));
  parameter.packed = attributes.contains(kPackedAttr);
  if (auto result = attributes.getAs<IntegerAttr>(kUpdatedAsAttr))
    parameter.updatedAs = result.getInt();
  return parameter;
}

Signature readSignature(func::FuncOp function) {
  Signature signature;
  signature.name = function.getName();
  for (StringRef size : function->getAttrOfType<ArrayAttr>(kSizesAttr)
                            .getAsValueRange<StringAttr>())
    signature.sizes.push_back(size.str());
  for (unsigned i = 0; i < function.getNumArguments(); ++i)
    signature.operands.push_back(readParameter(function.getArgumentTypes()[i],
                                               function.getArgAttrDict(i),
                                               "arg" + Twine(i)));
  for (unsigned i = 0, count = function.getNumResults(); i < count; ++i)
    signature.results.push_back(readParameter(
        function.getResultTypes()[i], function.getResultAttrDict(i),
        count == 1 ? "out" : "out" + std::to_string(i)));
  return signature;
}

} // namespace epifuse
