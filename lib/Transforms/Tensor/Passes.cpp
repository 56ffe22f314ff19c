#include "Transforms.h"
#include "epifuse/Dialect/EpifuseOps.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/RecurrenceOps.h"
#include "epifuse/Dialect/WinogradOp.h"
#include "epifuse/Transforms/TensorPasses.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Pass/PassManager.h"

using namespace mlir;

namespace epifuse {

#define GEN_PASS_DEF_CONVERTMEMREFSPASS
#define GEN_PASS_DEF_CONVERTLOOKUPSPASS
#define GEN_PASS_DEF_FORMROWSPASS
#define GEN_PASS_DEF_FORMWINOGRADPASS
#define GEN_PASS_DEF_INFERSIZESPASS
#define GEN_PASS_DEF_NORMALIZEPASS
#define GEN_PASS_DEF_CHOOSELAYOUTSPASS
#define GEN_PASS_DEF_FOLDRESHAPESPASS
#define GEN_PASS_DEF_FUSEPASS
#define GEN_PASS_DEF_CHECKSUPPORTEDPASS
#include "epifuse/Transforms/TensorPasses.h.inc"

/// The functions of one block that nothing refers to, whose types may change.
static SmallVector<func::FuncOp> findEntryPoints(ModuleOp module) {
  SymbolTableCollection tables;
  SymbolUserMap users(tables, module);
  return llvm::filter_to_vector(
      module.getOps<func::FuncOp>(), [&](func::FuncOp function) {
        return function.getBody().hasOneBlock() && users.useEmpty(function);
      });
}

/// The blocks that hold linalg ops, inner ones first. Those inside a step
/// are finished.
static SmallVector<Block *> findLinalgBlocks(ModuleOp module) {
  SmallVector<Block *> blocks;
  for (auto function : module.getOps<func::FuncOp>())
    function.walk([&](Block *block) {
      if (block->getParentOp() == function ||
          (!isa<RowsOp, RecurrenceOp, WinogradOp>(block->getParentOp()) &&
           llvm::any_of(*block, llvm::IsaPred<linalg::LinalgOp>)))
        blocks.push_back(block);
    });
  return blocks;
}

namespace {

struct ConvertMemrefsPass : impl::ConvertMemrefsPassBase<ConvertMemrefsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : findEntryPoints(getOperation()))
      convertMemrefs(function);
  }
};

struct ConvertLookupsPass : impl::ConvertLookupsPassBase<ConvertLookupsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : findEntryPoints(getOperation()))
      convertLookups(function.front());
  }
};

struct InferSizesPass : impl::InferSizesPassBase<InferSizesPass> {
  void runOnOperation() override {
    for (func::FuncOp function : findEntryPoints(getOperation()))
      if (failed(inferSizes(function)))
        signalPassFailure();
  }
};

struct NormalizePass : impl::NormalizePassBase<NormalizePass> {
  void runOnOperation() override {
    for (Block *block : findLinalgBlocks(getOperation()))
      normalize(*block);
  }
};

struct ChooseLayoutsPass : impl::ChooseLayoutsPassBase<ChooseLayoutsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : findEntryPoints(getOperation()))
      if (function->hasAttr(kSizesAttr))
        chooseLayouts(function);
  }
};

struct FoldReshapesPass : impl::FoldReshapesPassBase<FoldReshapesPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      foldReshapes(function);
  }
};

struct FusePass : impl::FusePassBase<FusePass> {
  using FusePassBase::FusePassBase;
  void runOnOperation() override {
    for (Block *block : findLinalgBlocks(getOperation()))
      fuse(*block, fuseEpilogues);
  }
};

struct CheckSupportedPass : impl::CheckSupportedPassBase<CheckSupportedPass> {
  void runOnOperation() override {
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (failed(checkSupported(function)))
        signalPassFailure();
    markAllAnalysesPreserved();
  }
};

struct FormWinogradPass : impl::FormWinogradPassBase<FormWinogradPass> {
  void runOnOperation() override {
    for (func::FuncOp function : findEntryPoints(getOperation()))
      if (function->hasAttr(kSizesAttr))
        formWinograd(function.front());
  }
};

struct FormRowsPass : impl::FormRowsPassBase<FormRowsPass> {
  void runOnOperation() override {
    for (func::FuncOp function : findEntryPoints(getOperation()))
      if (function->hasAttr(kSizesAttr))
        formRows(function.front());
  }
};

} // namespace

void registerTensorDependencies(DialectRegistry &registry) {
  registry
      .insert<EpifuseDialect, affine::AffineDialect, arith::ArithDialect,
              bufferization::BufferizationDialect, cf::ControlFlowDialect,
              func::FuncDialect, linalg::LinalgDialect, math::MathDialect,
              memref::MemRefDialect, scf::SCFDialect, tensor::TensorDialect>();
}

void addFusionPasses(OpPassManager &modulePM, bool fuseEpilogues) {
  modulePM.addPass(createConvertMemrefsPass());
  modulePM.addPass(createConvertLookupsPass());
  // Before normalization, which drops operands that only constrain sizes.
  modulePM.addPass(createInferSizesPass());
  modulePM.addPass(createNormalizePass());
  modulePM.addPass(createChooseLayoutsPass());
  modulePM.addPass(createFoldReshapesPass());
  modulePM.addPass(createFusePass({fuseEpilogues}));
  modulePM.addPass(createCheckSupportedPass());
}

} // namespace epifuse
