#include "ShimBuilder.h"

#include "Shim.h"
#include "epifuse/Target/CodeGen.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using namespace epifuse;
using llvm::Type;
using llvm::Value;

namespace {
class ShimBuilder {
public:
  ShimBuilder(llvm::Module &module, const CompiledKernel &kernel,
              llvm::StringRef suffix)
      : module(module), signature(kernel.signature), suffix(suffix),
        builder(module.getContext()), pointer(builder.getPtrTy()),
        word(builder.getIntNTy(kernel.target.instructions.pointerBits)) {}

  void addCall();
  void addWorkspaceSize();
  void addPackSize();
  void addPack();
  void addResultSizes();

private:
  llvm::Function *begin(llvm::StringRef name, llvm::ArrayRef<Type *> types) {
    auto *function = llvm::Function::Create(
        llvm::FunctionType::get(word, types, false),
        llvm::Function::ExternalLinkage, name + suffix, module);
    function->setDoesNotThrow();
    builder.SetInsertPoint(
        llvm::BasicBlock::Create(module.getContext(), "", function));
    return function;
  }
  Value *load(Type *type, Value *list, size_t index) {
    return builder.CreateLoad(type,
                              builder.CreateConstGEP1_64(type, list, index));
  }
  template <typename Range>
  void passSizes(Value *sizes, const Range &indices) {
    for (unsigned index : indices)
      arguments.push_back(load(builder.getInt64Ty(), sizes, index));
  }
  void passArray(const Parameter &array, Value *data, Value *strides) {
    arguments.push_back(data);
    for (size_t i = 0; i + 1 < array.shape.size(); ++i)
      arguments.push_back(load(builder.getInt64Ty(), strides, i));
  }
  /// f16 and bf16 go as their bits.
  void passScalar(ElementType type, Value *data) {
    if (type == ElementType::U8 || bytesOf(type) == sizeof(uint16_t))
      unsignedArguments.push_back(arguments.size());
    arguments.push_back(load(type == ElementType::F32
                                 ? builder.getFloatTy()
                                 : builder.getIntNTy(bytesOf(type) * CHAR_BIT),
                             data, 0));
  }
  /// Calls one of the kernel's functions with `arguments`, and returns.
  void finish(Type *result, const llvm::Twine &ending);
  /// Switches on the second argument, with a case for each packed operand.
  void forEachPacked(llvm::Function *function,
                     llvm::function_ref<void(const Parameter &)> buildCase);

  llvm::Module &module;
  const Signature &signature;
  llvm::StringRef suffix;
  llvm::IRBuilder<> builder;
  Type *pointer;
  llvm::IntegerType *word;
  llvm::SmallVector<Value *> arguments;
  llvm::SmallVector<size_t> unsignedArguments;
};
} // namespace

void ShimBuilder::finish(Type *result, const llvm::Twine &ending) {
  auto types = llvm::map_to_vector(
      arguments, [](Value *argument) { return argument->getType(); });
  llvm::CallInst *call = builder.CreateCall(
      module.getOrInsertFunction((signature.name + ending).str(),
                                 llvm::FunctionType::get(result, types, false)),
      arguments);
  // C extends short integers, and on RISC-V an int too, which is harmless.
  for (auto [index, type] : llvm::enumerate(types))
    if (llvm::is_contained(unsignedArguments, index))
      call->addParamAttr(index, llvm::Attribute::ZExt);
    else if (type->isIntegerTy() && type->getIntegerBitWidth() <= 32)
      call->addParamAttr(index, llvm::Attribute::SExt);
  builder.CreateRet(builder.CreateZExt(call, word));
  arguments.clear();
  unsignedArguments.clear();
}

void ShimBuilder::forEachPacked(
    llvm::Function *function,
    llvm::function_ref<void(const Parameter &)> buildCase) {
  auto *other = llvm::BasicBlock::Create(module.getContext(), "", function);
  llvm::SwitchInst *choice = builder.CreateSwitch(function->getArg(1), other);
  builder.SetInsertPoint(other);
  builder.CreateRet(llvm::Constant::getAllOnesValue(word));
  for (auto [index, operand] : llvm::enumerate(signature.operands)) {
    if (!operand.packed)
      continue;
    auto *block = llvm::BasicBlock::Create(module.getContext(), "", function);
    choice->addCase(llvm::ConstantInt::get(word, index), block);
    builder.SetInsertPoint(block);
    passSizes(function->getArg(0), sizesOf(operand));
    buildCase(operand);
  }
}

void ShimBuilder::addCall() {
  llvm::Function *function =
      begin(SHIM_CALL, {pointer, pointer, pointer, pointer, word, pointer});
  passSizes(function->getArg(0), llvm::seq(signature.sizes.size()));
  if (signature.weightFileBytes) {
    llvm::GlobalVariable *file =
        module.getOrInsertGlobal(SHIM_WEIGHTS, pointer);
    file->setInitializer(llvm::Constant::getNullValue(pointer));
    arguments.push_back(builder.CreateLoad(pointer, file));
  }
  for (auto [index, parameter] : llvm::enumerate(llvm::concat<const Parameter>(
           signature.operands, signature.results))) {
    if (parameter.updatedAs)
      continue;
    Value *data = load(pointer, function->getArg(1), index);
    if (parameter.packed)
      arguments.push_back(data);
    else if (parameter.shape.empty() && index < signature.operands.size())
      passScalar(parameter.elementType, data);
    else
      passArray(parameter, data, load(pointer, function->getArg(2), index));
  }
  for (llvm::Argument &argument : llvm::drop_begin(function->args(), 3))
    arguments.push_back(&argument);
  finish(builder.getInt32Ty(), "");
}

void ShimBuilder::addWorkspaceSize() {
  llvm::Function *function = begin(SHIM_WORKSPACE_SIZE, {pointer, word});
  passSizes(function->getArg(0), llvm::seq(signature.sizes.size()));
  arguments.push_back(
      builder.CreateTrunc(function->getArg(1), builder.getInt32Ty()));
  finish(word, "_workspace_size");
}

void ShimBuilder::addPackSize() {
  forEachPacked(
      begin(SHIM_PACK_SIZE, {pointer, word}), [&](const Parameter &operand) {
        finish(word, "_pack_" + identifierFor(operand.name) + "_size");
      });
}

void ShimBuilder::addPack() {
  llvm::Function *function =
      begin(SHIM_PACK, {pointer, word, pointer, pointer, pointer});
  forEachPacked(function, [&](const Parameter &operand) {
    passArray(operand, function->getArg(2), function->getArg(3));
    arguments.push_back(function->getArg(4));
    finish(builder.getInt32Ty(), "_pack_" + identifierFor(operand.name));
  });
}

void ShimBuilder::addResultSizes() {
  llvm::Function *function = begin(SHIM_RESULT_SIZES, {pointer, pointer});
  passSizes(function->getArg(0), llvm::seq(signature.sizes.size()));
  arguments.push_back(function->getArg(1));
  finish(builder.getInt32Ty(), "_result_sizes");
}

void epifuse::addResultSizesShim(llvm::Module &module,
                                 const CompiledKernel &kernel,
                                 llvm::StringRef suffix) {
  ShimBuilder(module, kernel, suffix).addResultSizes();
}

void epifuse::addShim(llvm::Module &module, const CompiledKernel &kernel,
                      llvm::StringRef suffix) {
  ShimBuilder builder(module, kernel, suffix);
  builder.addCall();
  builder.addWorkspaceSize();
  builder.addPackSize();
  builder.addPack();
}

llvm::Expected<std::string>
epifuse::buildObject(const Target &target,
                     llvm::function_ref<void(llvm::Module &)> build) {
  llvm::LLVMContext context;
  llvm::Module module("epifuse", context);
  build(module);
  optimizeForTarget(module, target);
  return emitMachineCode(module, target, llvm::CodeGenFileType::ObjectFile);
}
