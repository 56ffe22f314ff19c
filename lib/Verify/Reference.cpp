#include "epifuse/Verify/Reference.h"

#include "ReferenceChecks.h"
#include "ReferenceEntry.h"
#include "ReferenceGroups.h"
#include "ReferenceMeaning.h"
#include "ReferenceRecurrence.h"
#include "ReferenceWindows.h"
#include "epifuse/Driver/Compiler.h"

#include "epifuse/Support/Diagnostics.h"
#include "epifuse/Target/CodeGen.h"
#include "epifuse/Transforms/WidenFloats.h"

#include "mlir/Conversion/AffineToStandard/AffineToStandard.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/BufferizationToMemRef/BufferizationToMemRef.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVMPass.h"
#include "mlir/Conversion/IndexToLLVM/IndexToLLVM.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/Dialect/Arith/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/Bufferization/IR/Bufferization.h"
#include "mlir/Dialect/Bufferization/Pipelines/Passes.h"
#include "mlir/Dialect/Bufferization/Transforms/Passes.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Linalg/Passes.h"
#include "mlir/Dialect/Linalg/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/MemRef/Transforms/AllocationOpInterfaceImpl.h"
#include "mlir/Dialect/MemRef/Transforms/Passes.h"
#include "mlir/Dialect/SCF/Transforms/BufferDeallocationOpInterfaceImpl.h"
#include "mlir/Dialect/SCF/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/Dialect/Tensor/IR/TensorInferTypeOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/BufferizableOpInterfaceImpl.h"
#include "mlir/Dialect/Tensor/Transforms/SubsetInsertionOpInterfaceImpl.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/IR/LLVMContext.h"
#include "llvm/IR/Module.h"

using namespace mlir;
using namespace epifuse;

static DialectRegistry createRegistry() {
  DialectRegistry registry;
  registry
      .insert<affine::AffineDialect, bufferization::BufferizationDialect,
              LLVM::LLVMDialect, math::MathDialect, memref::MemRefDialect>();
  arith::registerBufferDeallocationOpInterfaceExternalModels(registry);
  arith::registerBufferizableOpInterfaceExternalModels(registry);
  linalg::registerBufferizableOpInterfaceExternalModels(registry);
  memref::registerAllocationOpInterfaceExternalModels(registry);
  scf::registerBufferDeallocationOpInterfaceExternalModels(registry);
  scf::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerBufferizableOpInterfaceExternalModels(registry);
  tensor::registerInferTypeOpInterfaceExternalModels(registry);
  tensor::registerSubsetOpInterfaceExternalModels(registry);
  registerBuiltinDialectTranslation(registry);
  registerLLVMDialectTranslation(registry);
  return registry;
}

static void concatWithSlices(tensor::ConcatOp op) {
  IRRewriter rewriter(op);
  rewriter.replaceOp(op, *op.decomposeOperation(rewriter));
}

/// A strided memref.copy would call into MLIR's run-time library.
static void copyWithLoops(memref::CopyOp copy) {
  IRRewriter(copy).replaceOpWithNewOp<linalg::CopyOp>(copy, copy.getSource(),
                                                      copy.getTarget());
}

/// Upstream's lowering crashes when one dimension splits into two dynamic ones.
static void expandWithStrides(memref::ExpandShapeOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto source = memref::ExtractStridedMetadataOp::create(builder, op.getSrc());
  SmallVector<OpFoldResult> sizes =
      getMixedValues(op.getStaticOutputShape(), op.getOutputShape(), builder);
  SmallVector<OpFoldResult> strides(sizes.size(), builder.getIndexAttr(1));
  for (auto [run, innermost] :
       llvm::zip_equal(op.getReassociationIndices(), source.getStrides())) {
    Value stride = innermost;
    for (int64_t dim : llvm::reverse(run)) {
      strides[dim] = stride;
      stride = arith::MulIOp::create(
          builder, stride,
          getValueOrCreateConstantIndexOp(builder, op.getLoc(), sizes[dim]));
    }
  }
  Value view = memref::ReinterpretCastOp::create(
      builder, source.getBaseBuffer(), source.getOffset(), sizes, strides);
  IRRewriter(op).replaceOpWithNewOp<memref::CastOp>(op, op.getType(), view);
}

static LogicalResult lowerToLLVM(ModuleOp module, const Signature &signature) {
  if (failed(spellOutGroupedProducts(module)))
    return failure();
  expandRecurrences(module);
  // Before the passes below, which fold, and would use libm for a constant.
  settleMeaning(module);
  storeWindows(module);
  if (failed(buildReferenceEntry(*module.getOps<func::FuncOp>().begin(),
                                 signature)))
    return failure();
  assertShapes(module);
  assertIndices(module);
  module.walk(concatWithSlices);

  PassManager toBuffers(module.getContext());
  toBuffers.addPass(createLinalgGeneralizeNamedOpsPass());
  toBuffers.addPass(bufferization::createOneShotBufferizePass());
  bufferization::buildBufferDeallocationPipeline(toBuffers);
  toBuffers.addPass(createConvertBufferizationToMemRefPass());
  if (failed(toBuffers.run(module)))
    return failure();
  settleSums(module);
  module.walk(copyWithLoops);
  module.walk(expandWithStrides);

  PassManager toBranches(module.getContext());
  toBranches.addPass(createConvertLinalgToLoopsPass());
  toBranches.addPass(memref::createExpandStridedMetadataPass());
  toBranches.addPass(createLowerAffinePass());
  toBranches.addPass(createSCFToControlFlowPass());
  if (failed(toBranches.run(module)))
    return failure();
  returnOnFailedAssertions(module);
  // LLVM would call a library to pass a bf16 from one block to the next.
  replaceByIntegers(module, BFloat16Type::get(module.getContext()));

  PassManager toLLVM(module.getContext());
  toLLVM.addPass(createFinalizeMemRefToLLVMConversionPass());
  toLLVM.addPass(createConvertMathToLLVMPass());
  toLLVM.addPass(createArithToLLVMConversionPass());
  toLLVM.addPass(createConvertIndexToLLVMPass());
  toLLVM.addPass(createUBToLLVMConversionPass());
  toLLVM.addPass(createConvertControlFlowToLLVMPass());
  toLLVM.addPass(createConvertFuncToLLVMPass());
  toLLVM.addPass(createReconcileUnrealizedCastsPass());
  return toLLVM.run(module);
}

llvm::Expected<std::string>
epifuse::compileReference(const Program &program,
                          const CompiledKernel &kernel) {
  llvm::Expected<Target> host = Target::create({});
  if (!host)
    return host.takeError();
  MLIRContext context(createRegistry(), MLIRContext::Threading::DISABLED);
  context.loadAllAvailableDialects();
  llvm::Expected<OwningOpRef<ModuleOp>> module =
      importProgram(program, context);
  if (!module)
    return module.takeError();
  if (kernel.quantized)
    if (llvm::Error error =
            quantizeWeights(**module, kernel.quantized->type).takeError())
      return error;

  DiagnosticCollector diagnostics(context);
  llvm::LLVMContext llvmContext;
  std::unique_ptr<llvm::Module> lowered;
  if (succeeded(lowerToLLVM(**module, kernel.signature)))
    lowered = translateModuleToLLVMIR(**module, llvmContext);
  if (!lowered)
    return llvm::createStringError("cannot compile the scalar reference: " +
                                   diagnostics.takeText());
  optimizeForTarget(*lowered, *host);
  return emitMachineCode(*lowered, *host, llvm::CodeGenFileType::ObjectFile);
}
