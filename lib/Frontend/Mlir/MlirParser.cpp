#include "MlirParser.h"
#include "Foreign.h"

#include "mlir/AsmParser/AsmParser.h"
#include "mlir/AsmParser/AsmParserState.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/Support/CrashRecoveryContext.h"
#include "llvm/Support/SourceMgr.h"

#include <mutex>

using namespace mlir;

namespace epifuse {

static constexpr StringLiteral kAdvice =
    "; check its types, its operands and its attributes";

/// What `work` had allocated when it crashed is lost.
static bool survives(function_ref<void()> work) {
  static std::mutex handlers;
  std::scoped_lock lock(handlers);
  llvm::CrashRecoveryContext::Enable();
  bool survived = llvm::CrashRecoveryContext().RunSafely(work);
  llvm::CrashRecoveryContext::Disable();
  return survived;
}

/// Parses again, to see how far the parser gets.
static void reportParserCrash(StringRef text, StringRef path,
                              const ParserConfig &config) {
  llvm::SourceMgr sources;
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBuffer(text, path), {});
  AsmParserState state;
  Block parsed;
  survives([&] { (void)parseAsmSourceFile(sources, &parsed, config, &state); });
  SMLoc reached = SMLoc::getFromPointer(text.begin());
  for (const AsmParserState::OperationDefinition &op : state.getOpDefs())
    reached = op.scopeLoc.End;
  auto [line, column] = sources.getLineAndColumn(reached);
  emitError(FileLineColLoc::get(config.getContext(), path, line, column))
      << "the first operation that ends after this point is malformed"
      << kAdvice;
}

static void reportVerifierCrash(ModuleOp module) {
  Operation *culprit = module;
  module.walk([&](Operation *op) {
    if (survives([&] { (void)verify(op, /*verifyRecursively=*/false); }))
      return WalkResult::advance();
    culprit = op;
    return WalkResult::interrupt();
  });
  emitError(culprit->getLoc())
      << "'" << culprit->getName() << "' is malformed" << kAdvice;
}

/// Upstream cannot build the indexing map of an empty permutation. `op` has not
/// been verified, so it may lack any of its parts.
static void replaceScalarTranspose(linalg::TransposeOp op) {
  DenseI64ArrayAttr permutation = op.getPermutationAttr();
  if (!permutation || !permutation.empty() || op->getNumOperands() != 2)
    return;
  auto isScalarArray = [](Type type) {
    return isa<RankedTensorType, MemRefType>(type) &&
           cast<ShapedType>(type).getRank() == 0;
  };
  Value source = op->getOperand(0);
  Value target = op->getOperand(1);
  if (!llvm::all_of(op->getOperandTypes(), isScalarArray) ||
      getElementTypeOrSelf(source) != getElementTypeOrSelf(target))
    return;
  IRRewriter(op).replaceOpWithNewOp<linalg::CopyOp>(op, op->getResultTypes(),
                                                    source, target);
}

/// Before MLIR 22, the body had no argument for the result.
static void completeMapBody(linalg::MapOp op) {
  Region &body = op->getRegion(0);
  if (!body.empty() && body.getNumArguments() + 1 == op->getNumOperands())
    body.addArgument(getElementTypeOrSelf(op->getOperands().back()),
                     op.getLoc());
}

/// Upstream takes a width of -2^63 for a run-time one, and does not check that
/// there is an operand for it.
static WalkResult verifyWidths(tensor::PadOp op) {
  unsigned rank = op.getSourceType().getRank();
  return success(succeeded(verifyListOfOperandsOrIntegers(
                     op, "low", rank, op.getStaticLow(), op.getLow())) &&
                 succeeded(verifyListOfOperandsOrIntegers(
                     op, "high", rank, op.getStaticHigh(), op.getHigh())));
}

OwningOpRef<ModuleOp> parseAndVerify(StringRef text, StringRef path,
                                     MLIRContext &context) {
  loadForeignDialects(context);
  ParserConfig config(&context, /*verifyAfterParse=*/false);
  OwningOpRef<ModuleOp> module;
  if (!survives(
          [&] { module = parseSourceString<ModuleOp>(text, config, path); }))
    reportParserCrash(text, path, config);
  if (!module)
    return nullptr;
  bool isValid = false;
  if (!survives([&] {
        module->walk(replaceScalarTranspose);
        module->walk(completeMapBody);
        isValid = succeeded(verify(*module)) &&
                  !module->walk(verifyWidths).wasInterrupted() &&
                  succeeded(replaceForeignOps(*module)) &&
                  succeeded(verify(*module));
      }))
    reportVerifierCrash(*module);
  return isValid ? std::move(module) : nullptr;
}

} // namespace epifuse
