#include "epifuse/Codegen/Emit/Emit.h"
#include "epifuse/Codegen/Passes.h"
#include "epifuse/Dialect/Attributes.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/DialectConversion.h"

#define GEN_PASS_DEF_CONVERTTOLLVM
#include "epifuse/Codegen/PassBase.h"

using namespace mlir;

namespace epifuse {

/// LLVM's maxnum may give either zero and treats a signalling NaN differently
/// from one target to the next, so arith.maxnumf gets the stricter meaning too.
static void lowerMaximumNumber(Operation *op) {
  bool isMaximum = isa<MaximumNumOp, arith::MaxNumFOp>(op);
  if (!isMaximum && !isa<MinimumNumOp, arith::MinNumFOp>(op))
    return;
  Emitter b(op->getLoc(), op);
  op->replaceAllUsesWith(LLVM::CallIntrinsicOp::create(
      b, op->getResult(0).getType(),
      b.getStringAttr(isMaximum ? "llvm.maximumnum" : "llvm.minimumnum"),
      op->getOperands()));
  op->erase();
}

/// Whether `value` comes out of arithmetic, which quiets a signalling NaN.
static bool isQuiet(Value value) {
  return isa_and_nonnull<arith::AddFOp, arith::SubFOp, arith::MulFOp,
                         arith::DivFOp, math::FmaOp, arith::ConstantOp>(
      value.getDefiningOp());
}

/// Selects on the bits, so that LLVM cannot see a maximum in it.
static void hideMaximum(arith::SelectOp select) {
  auto compare = select.getCondition().getDefiningOp<arith::CmpFOp>();
  if (!compare || !isa<FloatType>(getElementTypeOrSelf(select.getType())) ||
      llvm::all_of(compare.getOperands(), isQuiet))
    return;
  Emitter b(select.getLoc(), select);
  Type bits = b.getI32Type();
  if (auto vector = dyn_cast<VectorType>(select.getType()))
    bits = vector.clone(bits);
  Value whenTrue = arith::BitcastOp::create(b, bits, select.getTrueValue());
  Value whenFalse = arith::BitcastOp::create(b, bits, select.getFalseValue());
  Value chosen = arith::SelectOp::create(b, compare, whenTrue, whenFalse);
  select.replaceAllUsesWith(
      arith::BitcastOp::create(b, select.getType(), chosen).getResult());
  select.erase();
}

/// Makes a loop that only counts end at 0, which takes no register. Integer
/// sums without vectors leave none to spare.
static void countUpToZero(scf::ForOp loop) {
  if (!loop.getInductionVar().use_empty() ||
      !loop.getInductionVar().getType().isIndex())
    return;
  Emitter b(loop.getLoc(), loop);
  loop.setLowerBound(
      (Index(b, loop.getLowerBound()) - Index(b, loop.getUpperBound())).get(b));
  loop.setUpperBound(Index(0).get(b));
}

static LogicalResult convertToLLVM(ModuleOp module,
                                   const InstructionSet &machine) {
  if (machine.maximumLeaksSignallingNaN)
    module.walk(hideMaximum);
  module.walk(lowerMaximumNumber);
  if (machine.lanes == 1)
    module.walk(countUpToZero);
  // So that the result can be translated by tools that lack our dialect.
  for (auto function : module.getOps<func::FuncOp>())
    for (unsigned number = 0; number < function.getNumArguments(); ++number)
      function.removeArgAttr(number, kRoleAttr);

  MLIRContext *context = module.getContext();
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(machine.pointerBits);
  LLVMTypeConverter types(context, options);

  RewritePatternSet structured(context);
  populateAffineToStdConversionPatterns(structured);
  arith::populateCeilFloorDivExpandOpsPatterns(structured);
  populateSCFToControlFlowConversionPatterns(structured);
  ConversionTarget flat(*context);
  flat.addIllegalDialect<affine::AffineDialect, scf::SCFDialect>();
  flat.addIllegalOp<arith::CeilDivSIOp, arith::CeilDivUIOp,
                    arith::FloorDivSIOp>();
  flat.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  ConversionConfig config{.allowPatternRollback = false,
                          .foldingMode = DialectConversionFoldingMode::Never};
  if (failed(
          applyPartialConversion(module, flat, std::move(structured), config)))
    return failure();

  RewritePatternSet patterns(context);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  ub::populateUBToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  if (failed(applyFullConversion(module, target, std::move(patterns), config)))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

namespace {
struct ConvertToLLVMPass : passes::impl::ConvertToLLVMBase<ConvertToLLVMPass> {
  void runOnOperation() override {
    FailureOr<Target> target = readTarget(getOperation());
    if (failed(target) ||
        failed(convertToLLVM(getOperation(), target->instructions)))
      signalPassFailure();
  }
};
} // namespace

} // namespace epifuse
