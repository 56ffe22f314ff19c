#include "epifuse/Frontend/TransposeArguments.h"

#include "ArrayBuilder.h"
#include "epifuse/Dialect/Interface.h"

#include "mlir/IR/BuiltinOps.h"

using namespace mlir;

namespace epifuse {

template <typename Element>
static SmallVector<Element> withLastTwoSwapped(ArrayRef<Element> axes) {
  SmallVector<Element> swapped(axes);
  std::swap(swapped.end()[-2], swapped.back());
  return swapped;
}

void transposeArguments(ModuleOp module, ArrayRef<unsigned> numbers) {
  for (auto function : module.getOps<func::FuncOp>()) {
    Block &body = function.front();
    auto b = ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body);
    ArrayBuilder arrays(b);
    for (unsigned number : numbers) {
      Value argument = body.getArgument(number);
      auto uses = llvm::to_vector(llvm::make_pointer_range(argument.getUses()));
      auto type = cast<RankedTensorType>(argument.getType());
      argument.setType(type.clone(withLastTwoSwapped(type.getShape())));
      Value view = arrays.transpose(argument);
      for (OpOperand *use : uses)
        use->set(view);
      auto names = function.getArgAttrOfType<ArrayAttr>(number, kSizeNamesAttr);
      function.setArgAttr(number, kSizeNamesAttr,
                          b.getArrayAttr(withLastTwoSwapped(names.getValue())));
    }
    function.setType(
        b.getFunctionType(body.getArgumentTypes(), function.getResultTypes()));
  }
}

} // namespace epifuse
