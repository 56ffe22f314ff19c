#include "epifuse/Target/Stack.h"

#include "llvm/CodeGen/MachineFrameInfo.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/CodeGen/MachineFunctionPass.h"
#include "llvm/CodeGen/TargetFrameLowering.h"
#include "llvm/CodeGen/TargetSubtargetInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Module.h"

using namespace llvm;

namespace epifuse {

using Frames = DenseMap<const Function *, StackUse>;

static StackUse measureFrame(const MachineFunction &function,
                             const InstructionSet &instructions) {
  // What a frame's size leaves out: x86's red zone and return address, and the
  // padding around scalable vectors.
  constexpr uint64_t kUncounted = 128 + 16;
  const MachineFrameInfo &frame = function.getFrameInfo();
  const TargetFrameLowering &lowering =
      *function.getSubtarget().getFrameLowering();
  StackUse use{frame.getStackSize()};
  // Without vectors the size is exact, and a microcontroller counts its bytes.
  if (instructions.lanes > 1)
    use.bytes += frame.getMaxAlign().value() + kUncounted;
  else if (frame.getMaxAlign() > lowering.getStackAlign())
    use.bytes += frame.getMaxAlign().value();
  if (!lowering.hasReservedCallFrame(function))
    use.bytes += frame.getMaxCallFrameSize();
  for (int slot : seq(frame.getObjectIndexBegin(), frame.getObjectIndexEnd()))
    if (!frame.isDeadObjectIndex(slot) && frame.hasScalableStackID(slot))
      use.scalableRegisters += divideCeil(frame.getObjectSize(slot),
                                          instructions.lanes * sizeof(float));
  // RVV rounds their area up to two registers.
  use.scalableRegisters = alignTo(use.scalableRegisters, 2);
  return use;
}

namespace {
class FramePass : public MachineFunctionPass {
public:
  FramePass(Frames &frames, const InstructionSet &instructions)
      : MachineFunctionPass(identity), frames(frames),
        instructions(instructions) {}

  bool runOnMachineFunction(MachineFunction &function) override {
    frames[&function.getFunction()] = measureFrame(function, instructions);
    return false;
  }

protected:
  void getAnalysisUsage(AnalysisUsage &usage) const override {
    usage.setPreservesAll();
    MachineFunctionPass::getAnalysisUsage(usage);
  }

private:
  static inline char identity = 0;
  Frames &frames;
  const InstructionSet &instructions;
};
} // namespace

Pass *StackMeter::createPass(const InstructionSet &instructions) {
  return new FramePass(frames, instructions);
}

StackUse operator+(StackUse a, StackUse b) {
  return {a.bytes + b.bytes, a.scalableRegisters + b.scalableRegisters};
}

StackUse atLeastBoth(StackUse a, StackUse b) {
  return {std::max(a.bytes, b.bytes),
          std::max(a.scalableRegisters, b.scalableRegisters)};
}

/// A task that is handed to the pool counts as called: the pool may run it on
/// the caller's thread. No function is recursive.
static StackUse withCallers(const Function &function, const Frames &frames,
                            Frames &known) {
  if (auto entry = known.find(&function); entry != known.end())
    return entry->second;
  StackUse above;
  for (const User *user : function.users())
    if (const auto *instruction = dyn_cast<llvm::Instruction>(user))
      above = atLeastBoth(
          above, withCallers(*instruction->getFunction(), frames, known));
  return known[&function] = above + frames.lookup(&function);
}

StackUse StackMeter::deepest() const {
  StackUse most;
  Frames known;
  for (const Function *function : frames.keys())
    most = atLeastBoth(most, withCallers(*function, frames, known));
  return most;
}

static ConstantFP *asFloatSplat(Value *value) {
  auto *constant = dyn_cast<Constant>(value);
  if (!constant || !constant->getType()->isVectorTy() ||
      constant->isNullValue())
    return nullptr;
  return dyn_cast_if_present<ConstantFP>(constant->getSplatValue());
}

void reloadConstantsAtEachUse(Module &module) {
  DenseMap<Constant *, GlobalVariable *> cells;
  auto reload = [&](Use &use, ConstantFP *number) {
    GlobalVariable *&cell = cells[number];
    if (!cell)
      cell = new GlobalVariable(module, number->getType(), /*isConstant=*/true,
                                GlobalValue::PrivateLinkage, number);
    IRBuilder<> builder(cast<llvm::Instruction>(use.getUser()));
    use.set(builder.CreateVectorSplat(
        cast<VectorType>(use->getType())->getElementCount(),
        builder.CreateLoad(number->getType(), cell, /*isVolatile=*/true)));
  };
  for (Function &function : module)
    for (llvm::Instruction &instruction : instructions(function))
      for (Use &use : instruction.operands())
        if (ConstantFP *number = asFloatSplat(use);
            number && !isa<PHINode>(instruction))
          reload(use, number);
}

} // namespace epifuse
