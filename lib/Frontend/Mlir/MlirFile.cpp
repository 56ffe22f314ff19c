// Applies the operands of the command line to the arguments of a file's
// function.

#include "../ArrayBuilder.h"
#include "../Casts.h"
#include "../Importers.h"
#include "../Operand.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Messages.h"

#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/ADT/BitVector.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using llvm::Expected;

namespace epifuse {

static std::string argumentName(BlockArgument argument) {
  return "arg" + std::to_string(argument.getArgNumber());
}

static ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<ShapedType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

static llvm::Error checkArgumentTypes(func::FuncOp function, StringRef path) {
  for (BlockArgument argument : function.getArguments()) {
    Type type = argument.getType();
    bool isArray = isa<RankedTensorType, MemRefType>(type);
    Builder builder(function);
    if ((isArray ? getElementTypeOrSelf(type) : type) !=
        mlirTypeOf(elementTypeOf(type), builder))
      return inputError(llvm::formatv(
          "'{0}': {1} is {2}, but the types are f32, f16, bf16 and signless "
          "i64, i32, i8 and i4, as a scalar or in a ranked tensor or memref",
          path, argumentName(argument), type));
  }
  return llvm::Error::success();
}

static bool narrows(const Operand &operand, ArrayRef<int64_t> declared) {
  return llvm::equal(typeShapeOf(operand), declared,
                     [](int64_t given, int64_t size) {
                       return given == size || ShapedType::isDynamic(size);
                     });
}

/// The argument that `operand` names, if it fits that argument's type.
static Expected<BlockArgument>
findArgument(func::FuncOp function, StringRef path, const Operand &operand) {
  SmallVector<std::string> names;
  for (BlockArgument argument : function.getArguments()) {
    if (names.emplace_back(argumentName(argument)) != operand.name)
      continue;
    if (!operand.hasType || narrows(operand, shapeOf(argument)))
      return argument;
    return inputError(llvm::formatv(
        "operand '{0}' is {1}, but '{2}' declares it as {3}; the rank and the "
        "static sizes must be those of the file",
        operand.name, describe(operand.shape), path, argument.getType()));
  }
  return inputError(
      "'" + path + "' has no argument '" + operand.name + "'; it takes " +
      (names.empty() ? "none"
                     : listNames(llvm::to_vector_of<StringRef>(names))));
}

/// A file's i8 has no sign, so it takes the bytes of a u8 as they are. Other
/// data is converted to the type that the file declares.
static llvm::Error conform(Operand &operand, func::FuncOp function,
                           BlockArgument argument, StringRef path) {
  ElementType declared = elementTypeOf(
      argument.getType(),
      function.getArgAttr(argument.getArgNumber(), kUnsignedAttr) != nullptr);
  if (operand.hasType && operand.elementType == ElementType::U8 &&
      declared == ElementType::I8)
    return llvm::Error::success();
  return convertOperand(operand, declared, path);
}

static bool isWritten(Value buffer) {
  SmallVector<Value> views{buffer};
  while (!views.empty()) {
    Value view = views.pop_back_val();
    for (Operation *user : view.getUsers()) {
      if (hasEffect<MemoryEffects::Write>(user, view))
        return true;
      if (isa<ViewLikeOpInterface>(user))
        views.push_back(user->getResult(0));
    }
  }
  return false;
}

static Value castTo(ImplicitLocOpBuilder &builder, Value value, Type type) {
  if (value.getType() == type)
    return value;
  if (isa<MemRefType>(type))
    return memref::CastOp::create(builder, type, value);
  return tensor::CastOp::create(builder, type, value);
}

static void replaceWithConstant(ImplicitLocOpBuilder &builder,
                                BlockArgument argument, const Array &data) {
  ArrayBuilder arrays(builder);
  Value value = arrays.constant(data, argumentName(argument));
  if (auto type = dyn_cast<ShapedType>(argument.getType())) {
    value = arrays.asTensor(value);
    if (isa<MemRefType>(type)) {
      value = castTo(builder, value, memref::getTensorTypeFromMemRefType(type));
      value = bufferization::ToBufferOp::create(builder, type, value,
                                                /*read_only=*/true);
    }
    value = castTo(builder, value, type);
  }
  argument.replaceAllUsesWith(value);
}

/// The body goes on seeing the type that it was written for.
static void narrow(ImplicitLocOpBuilder &builder, BlockArgument argument,
                   const Operand &operand) {
  auto declared = dyn_cast<ShapedType>(argument.getType());
  if (!declared || !operand.hasType)
    return;
  argument.setType(declared.clone(typeShapeOf(operand)));
  Value widened = castTo(builder, argument, declared);
  if (widened != argument)
    argument.replaceAllUsesExcept(widened, widened.getDefiningOp());
}

ImportedModule importMlirFile(const Program &program, MLIRContext &context) {
  ImportedModule module = readMlirFunction(program, context);
  if (!module)
    return module;
  auto function = cast<func::FuncOp>((*module)->getBody()->front());
  if (llvm::Error error = checkArgumentTypes(function, program.source))
    return error;

  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  for (BlockArgument argument : function.getArguments())
    annotateArgument(function, argument.getArgNumber(),
                     {.name = argumentName(argument),
                      .elementType = elementTypeOf(argument.getType()),
                      .hasType = false});

  llvm::BitVector constants(function.getNumArguments());
  for (Operand operand : program.operands) {
    Expected<BlockArgument> argument =
        findArgument(function, program.source, operand);
    if (!argument)
      return argument.takeError();
    if (llvm::Error error =
            conform(operand, function, *argument, program.source))
      return error;
    if ((operand.data || operand.packed) &&
        isa<MemRefType>(argument->getType()) && isWritten(*argument))
      return inputError("operand '" + operand.name + "': '" + program.source +
                        "' writes to it, so it can be neither a constant nor "
                        "packed; give only a type, or leave it out");
    if (operand.data) {
      replaceWithConstant(builder, *argument, *operand.data);
      constants.set(argument->getArgNumber());
    } else {
      narrow(builder, *argument, operand);
      annotateArgument(function, argument->getArgNumber(), operand);
    }
  }
  function.setType(builder.getFunctionType(function.front().getArgumentTypes(),
                                           function.getResultTypes()));
  (void)function.eraseArguments(constants);
  return module;
}

Expected<OperandShapes> generalizeForMlirFile(Program &program) {
  MLIRContext context(MLIRContext::Threading::DISABLED);
  loadInputDialects(context);
  ImportedModule module = readMlirFunction(program, context);
  if (!module)
    return module.takeError();
  auto function = cast<func::FuncOp>((*module)->getBody()->front());
  if (llvm::Error error = checkArgumentTypes(function, program.source))
    return error;

  OperandShapes shapes;
  for (Operand &operand : program.operands) {
    Expected<BlockArgument> argument =
        findArgument(function, program.source, operand);
    if (!argument)
      return argument.takeError();
    if (llvm::Error error =
            conform(operand, function, *argument, program.source))
      return error;
    for (auto [dimension, declared] :
         zip_equal(shapes.emplace_back(operand.shape), shapeOf(*argument)))
      if (ShapedType::isDynamic(declared))
        dimension = {.name = Dimension::kUnnamed.str()};
  }
  return shapes;
}

} // namespace epifuse
