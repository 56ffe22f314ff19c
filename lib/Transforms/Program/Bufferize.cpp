#include "CFunction.h"
#include "CInterface.h"
#include "Transforms.h"
#include "epifuse/Codegen/Emit/PackedFormat.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Transforms/Aliases.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/StringMap.h"

using namespace mlir;

namespace epifuse {

namespace {
/// Rebuilds the steps of the function on tensors, on views.
class StepBufferizer {
public:
  StepBufferizer(Emitter &b, KernelSource &kernel, RunTimeSizes &sizes,
                 const CheckedCall &call)
      : b(b), kernel(kernel), sizes(sizes), call(call),
        scalars(b, sizes, kernel.shapes) {
    views.map(kernel.function.getArguments(), call.operands);
  }

  void run() {
    for (auto [step, scratch] :
         llvm::zip_equal(kernel.plan.steps, call.layout.scratch))
      bufferizeStep(step, scratch);
  }

private:
  void bufferizeStep(StepOpInterface step, const Workspace::Scratch &scratch) {
    Values operands;
    SmallVector<std::pair<Value, Value>> copies;
    for (OpOperand &operand : step->getOpOperands()) {
      if (!step.isDpsInit(&operand)) {
        operands.push_back(inputOf(step, operand));
        continue;
      }
      OpResult result = step.getTiedOpResult(&operand);
      operands.push_back(allocate(result));
      if (step.getRole(operand) == Role::Accumulator &&
          !operand.get().getDefiningOp<tensor::EmptyOp>() &&
          !takesOver(result, operand.get()))
        copies.emplace_back(viewOf(operand.get()), operands.back());
    }

    Value memory = advanceBytes(b, call.workspace, scratch.offset);
    auto steps = StepsOp::create(b, memory, scratch.bytesForEachThread.get(b),
                                 call.threads, call.threadCount,
                                 step.mayFail() ? call.failure : Value());
    b.createBlock(&steps.getRegion());
    for (auto [initial, result] : copies)
      emitCopy(b, initial, result);
    NamedAttrList attributes = step->getAttrDictionary();
    // Neither changes its code, so they must not tell equal steps apart.
    attributes.erase(kPlacementAttr);
    attributes.erase(kUnfusedAttr);
    OperationState state(step.getLoc(), step->getName(), operands, {},
                         attributes);
    IRMapping unused;
    step->getRegion(0).cloneInto(state.addRegion(), unused);
    b.create(state);
    b.setInsertionPointAfter(steps);
    if (step.mayFail())
      refuseIf(b,
               {b, LLVM::TruncOp::create(
                       b, b.getI1Type(),
                       LLVM::LoadOp::create(b, b.getI32Type(), call.failure))},
               Status::IndexOutOfRange);
  }

  Value inputOf(StepOpInterface step, OpOperand &operand) {
    auto constant = operand.get().getDefiningOp<arith::ConstantOp>();
    std::shared_ptr<Packer> packer =
        constant ? step.getPacker(operand) : nullptr;
    if (!packer)
      return viewOf(operand.get());
    int64_t width = packer->tunedWidth(kernel.target);
    Value panels = nameWeight(constant, packer->layout.toAttribute(width));
    Value widthValue = Index(width).get(b);
    auto type = cast<ShapedType>(constant.getType());
    return PackedMatrixOp::create(
        b, MemRefType::get(type.getShape(), type.getElementType()), panels,
        widthValue, valuesOf(b, shapeOf(constant)));
  }

  Value nameWeight(arith::ConstantOp constant, PanelsAttr panels) {
    return WeightOp::create(b, pointerType(b.getContext()),
                            cast<ElementsAttr>(constant.getValue()), panels);
  }

  Value allocate(Value tensor) {
    if (!views.contains(tensor))
      views.map(tensor, findPlaceOf(tensor));
    return views.lookup(tensor);
  }

  Value findPlaceOf(Value tensor) {
    if (std::optional<unsigned> position = returnedAs(tensor))
      return call.results[*position];
    OpOperand *use = findUseAsPiece(tensor);
    if (!use) {
      Index offset = Index::unfold(b, call.layout.offsets.at(tensor));
      return denseView(advanceBytes(b, call.workspace, offset), tensor);
    }
    if (use->get() != tensor) {
      auto collapse = use->get().getDefiningOp<tensor::CollapseShapeOp>();
      return expandView(allocate(collapse), tensor,
                        collapse.getReassociationIndices());
    }
    auto concat = cast<tensor::ConcatOp>(use->getOwner());
    Indices start(concat.getRank(), 0);
    start[concat.getDim()] =
        sizes.valueOf(startsOfPieces(concat)[use->getOperandNumber()]);
    return partOf(allocate(concat), start, tensor, Indices(start.size(), 1));
  }

  ArrayRef<Extent> startsOfPieces(tensor::ConcatOp concat) {
    auto [entry, isNew] = pieceStarts.try_emplace(concat, 1, Extent(0));
    std::vector<Extent> &starts = entry->second;
    if (isNew)
      for (Value piece : concat.getInputs().drop_back())
        starts.push_back(starts.back() +
                         kernel.shapes.shapeOf(piece)[concat.getDim()]);
    return starts;
  }

  /// The offset goes into the pointer, so that equal steps stay equal.
  Value partOf(Value whole, ArrayRef<Index> start, Value tensor,
               ArrayRef<Index> steps) {
    Type element = getElementTypeOrSelf(tensor);
    Indices strides = stridesOf(b, whole);
    Value pointer = advanceBytes(b, pointerOf(whole),
                                 dot(start, strides) * bytesOf(element));
    for (auto [stride, step] : llvm::zip_equal(strides, steps))
      stride = stride * step;
    return makeView(b, pointer, element, shapeOf(tensor), strides);
  }

  Indices valuesOfMixed(ArrayRef<OpFoldResult> mixed) {
    return llvm::map_to_vector<4>(mixed, [&](OpFoldResult part) {
      auto value = dyn_cast<Value>(part);
      return Index::unfold(b, value ? scalars.copy(value) : part);
    });
  }

  Indices shapeOf(Value tensor) {
    return sizes.valuesOf(kernel.shapes.shapeOf(tensor));
  }

  Value denseView(Value base, Value tensor) {
    Indices shape = shapeOf(tensor);
    Indices strides(shape.size(), 1);
    // From `sizes`, so that equal strides are one argument of the step.
    for (size_t i = shape.size(); i > 1; --i)
      strides[i - 2] =
          sizes.withoutRepeats([&] { return strides[i - 1] * shape[i - 1]; });
    return makeView(b, base, getElementTypeOrSelf(tensor), shape, strides);
  }

  Value viewOf(Value tensor) {
    if (!views.contains(tensor))
      views.map(tensor, makeViewOf(tensor));
    return views.lookup(tensor);
  }

  Value viewWindows(WindowsOp windows) {
    Values operands = {viewOf(windows.getImage()), viewOf(windows.getFill())};
    operands.append(
        valuesOf(b, valuesOfMixed(getAsOpFoldResult(windows.getWindow()))));
    operands.append(valuesOf(b, shapeOf(windows)));
    ShapedType type = windows.getType();
    Operation *copy = b.clone(*windows);
    copy->setOperands(operands);
    copy->getResult(0).setType(
        MemRefType::get(type.getShape(), type.getElementType()));
    return copy->getResult(0);
  }

  /// Only intermediate results and packed operands are collapsed. Those are
  /// dense, or the panels of this very matrix.
  Value viewCollapsed(tensor::CollapseShapeOp collapse) {
    Value source = viewOf(collapse.getSrc());
    auto packed = source.getDefiningOp<PackedMatrixOp>();
    if (!packed)
      return denseView(source, collapse);
    ShapedType type = collapse.getType();
    return PackedMatrixOp::create(
        b, MemRefType::get(type.getShape(), type.getElementType()),
        packed.getPanels(), packed.getWidth(), valuesOf(b, shapeOf(collapse)));
  }

  Value makeViewOf(Value tensor) {
    Operation *op = tensor.getDefiningOp();
    if (!isa<ShapedType>(tensor.getType()))
      return scalars.copy(tensor);
    if (auto constant = dyn_cast<arith::ConstantOp>(op))
      return denseView(nameWeight(constant, {}), tensor);
    if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op))
      return partOf(viewOf(slice.getSource()),
                    valuesOfMixed(slice.getMixedOffsets()), tensor,
                    valuesOfMixed(slice.getMixedStrides()));
    if (auto windows = dyn_cast<WindowsOp>(op))
      return viewWindows(windows);
    if (auto collapse = dyn_cast<tensor::CollapseShapeOp>(op))
      return viewCollapsed(collapse);

    auto expand = cast<tensor::ExpandShapeOp>(op);
    return expandView(viewOf(expand.getSrc()), tensor,
                      expand.getReassociationIndices());
  }

  /// `source` in the finer shape of `tensor`.
  Value expandView(Value source, Value tensor,
                   ArrayRef<ReassociationIndices> runs) {
    Indices shape = shapeOf(tensor);
    Indices strides(shape.size(), 1);
    for (auto [dimension, parts] : llvm::enumerate(runs)) {
      Index stride = strideOf(b, source, dimension);
      for (int64_t part : llvm::reverse(parts)) {
        strides[part] = stride;
        stride = stride * shape[part];
      }
    }
    return reshapeView(b, source, shape, strides);
  }

  Emitter &b;
  KernelSource &kernel;
  RunTimeSizes &sizes;
  const CheckedCall &call;
  ScalarCopier scalars;
  IRMapping views;
  DenseMap<Operation *, std::vector<Extent>> pieceStarts;
};
} // namespace

static LogicalResult checkBufferizable(func::FuncOp function,
                                       const Signature &signature,
                                       const Target &target) {
  for (const Parameter &array :
       llvm::concat<const Parameter>(signature.operands, signature.results)) {
    uint64_t bytes = bytesOf(array.elementType);
    for (const Extent &extent : array.shape)
      if (extent.isStatic())
        bytes = llvm::SaturatingMultiply<uint64_t>(bytes, extent.value());
    if (std::cmp_greater(bytes, llvm::maxIntN(target.instructions.pointerBits)))
      return emitError(function.getLoc())
             << array.name << " is too large for the address space of "
             << target.instructions.name;
  }
  llvm::StringMap<StringRef> owners;
  for (const Parameter &operand : signature.operands) {
    if (!operand.packed)
      continue;
    if (operand.shape.empty() || operand.updatedAs)
      return emitError(function.getLoc(), "--pack ")
             << operand.name
             << ": only an array that is not written can be packed";
    for (StringRef suffix : {"", "_size"}) {
      std::string symbol = identifierFor(operand.name) + suffix.str();
      if (auto [owner, isNew] = owners.try_emplace(symbol, operand.name);
          !isNew)
        return emitError(function.getLoc(), "the packed operands '")
               << owner->second << "' and '" << operand.name
               << "' both need a function NAME_pack_" << symbol
               << "; rename one of them";
    }
  }
  return success();
}

LogicalResult bufferize(func::FuncOp function, const Target &target) {
  Signature signature = readSignature(function);
  if (failed(checkBufferizable(function, signature, target)))
    return failure();
  auto steps = function.getOps<StepOpInterface>();
  auto isPlaced = [](StepOpInterface step) {
    return step->hasAttr(kPlacementAttr);
  };
  auto isPlanned = [](StepOpInterface step) {
    return succeeded(step.checkPlanned());
  };
  if (!llvm::all_of(steps, isPlanned) ||
      (!llvm::all_of(steps, isPlaced) && failed(planMemory(function))))
    return failure();
  FailureOr<MemoryPlan> plan = MemoryPlan::read(function);
  FailureOr<InferredShapes> shapes = InferredShapes::of(function);
  if (failed(plan) || failed(shapes))
    return failure();

  Emitter b(function.getLoc(), function);
  SmallVector<Attribute> overwritable;
  SmallVector<int32_t> appended;
  for (auto [position, result] : llvm::enumerate(signature.results)) {
    for (auto [number, operand] : llvm::enumerate(signature.operands))
      if (!operand.packed && !operand.updatedAs && !operand.shape.empty() &&
          function.getArgAttr(number, kShapeAttr) ==
              function.getResultAttr(position, kShapeAttr) &&
          mayOverwrite(resultOf(function, position),
                       function.getArgument(number)))
        result.mayOverwrite.push_back(number);
    if (BlockArgument first =
            findAppendedArgument(resultOf(function, position)))
      if (const Parameter &operand = signature.operands[first.getArgNumber()];
          !operand.packed && !operand.updatedAs)
        result.appendsTo = first.getArgNumber();
    appended.push_back(
        result.appendsTo ? static_cast<int32_t>(*result.appendsTo) : -1);
    overwritable.push_back(b.getDenseI32ArrayAttr(
        llvm::to_vector_of<int32_t>(result.mayOverwrite)));
  }

  KernelSource kernel{function, signature, target, *shapes, std::move(*plan)};
  func::FuncOp entry = emitKernelFunction(
      b, kernel, [&](RunTimeSizes &sizes, const CheckedCall &call) {
        StepBufferizer(b, kernel, sizes, call).run();
      });
  entry->setAttr(kMayOverwriteAttr, b.getArrayAttr(overwritable));
  if (llvm::any_of(signature.results, [](const Parameter &result) {
        return result.appendsTo.has_value();
      }))
    entry->setAttr(kAppendsToAttr, b.getDenseI32ArrayAttr(appended));
  if (std::optional<int64_t> bound = Workspace::bound(kernel.plan, *shapes))
    entry->setAttr(kWorkspaceMaxAttr, b.getI64IntegerAttr(*bound));

  emitWorkspaceSizeFunction(b, kernel);
  emitResultSizesFunction(b, kernel);
  for (auto [number, operand] : llvm::enumerate(signature.operands))
    if (operand.packed)
      emitPackFunctions(b, kernel, number);
  function.erase();
  return success();
}

} // namespace epifuse
