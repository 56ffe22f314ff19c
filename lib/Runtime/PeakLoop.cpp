#include "PeakLoop.h"

#include "Shim.h"

#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/Module.h"

using llvm::Value;

static constexpr int64_t kPeakRounds = 1 << 12;

void epifuse::addPeakLoop(llvm::Module &module, const InstructionSet &set) {
  llvm::LLVMContext &context = module.getContext();
  llvm::IRBuilder<> builder(context);
  llvm::IntegerType *word = builder.getIntNTy(set.pointerBits);
  auto *function = llvm::Function::Create(
      llvm::FunctionType::get(word, builder.getPtrTy(), false),
      llvm::Function::ExternalLinkage, SHIM_PEAK, module);
  function->setDoesNotThrow();
  auto *entry = llvm::BasicBlock::Create(context, "", function);
  auto *loop = llvm::BasicBlock::Create(context, "", function);
  auto *exit = llvm::BasicBlock::Create(context, "", function);
  auto lanes = llvm::ElementCount::get(set.lanes, set.scalable);
  auto *type = llvm::VectorType::get(builder.getFloatTy(), lanes);
  Value *scratch = function->getArg(0);
  llvm::Align align(sizeof(float));

  // Volatile accesses keep LLVM from seeing that the chains are equal.
  builder.SetInsertPoint(entry);
  auto load = [&] {
    return builder.CreateAlignedLoad(type, scratch, align, true);
  };
  Value *factor = load();
  llvm::SmallVector<Value *> sums(set.vectorRegisters * 3 / 4);
  for (Value *&sum : sums)
    sum = load();
  builder.CreateBr(loop);

  builder.SetInsertPoint(loop);
  auto carry = [&](Value *first) {
    llvm::PHINode *phi = builder.CreatePHI(first->getType(), 2);
    phi->addIncoming(first, entry);
    return phi;
  };
  llvm::PHINode *rounds = carry(llvm::ConstantInt::get(word, kPeakRounds));
  for (auto [sum, phi] : llvm::zip(sums, llvm::map_to_vector(sums, carry))) {
    sum = builder.CreateFMA(factor, factor, phi);
    phi->addIncoming(sum, loop);
  }
  Value *left = builder.CreateSub(rounds, llvm::ConstantInt::get(word, 1));
  rounds->addIncoming(left, loop);
  builder.CreateCondBr(builder.CreateIsNotNull(left), loop, exit);

  builder.SetInsertPoint(exit);
  for (Value *sum : sums)
    builder.CreateAlignedStore(sum, scratch, align, true);
  builder.CreateRet(builder.CreateMul(
      builder.CreateElementCount(word, lanes),
      llvm::ConstantInt::get(word, kPeakRounds * sums.size())));
}
