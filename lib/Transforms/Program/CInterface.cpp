#include "CInterface.h"
#include "ArrayChecks.h"

#include "CFunction.h"
#include "epifuse/Codegen/Emit/PackedFormat.h"
#include "epifuse/Codegen/Emit/Threads.h"
#include "epifuse/Codegen/Emit/Vectors.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Dialect/KernelOps.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace epifuse {

static Type operandElement(KernelSource &kernel, unsigned number) {
  return getElementTypeOrSelf(kernel.function.getArgument(number));
}

static Type resultElement(KernelSource &kernel, unsigned position) {
  return getElementTypeOrSelf(kernel.function.getResultTypes()[position]);
}

/// What a size function returns: `bytes`, or SIZE_MAX.
static Value sizeOrMost(Emitter &b, Index bytes, const RunTimeSizes &sizes) {
  return select(sizes.isInvalid(), -1, bytes).get(b);
}

Value ScalarCopier::copy(Value value) {
  if (Value known = copies.lookupOrNull(value))
    return known;
  Operation *op = value.getDefiningOp();
  if (auto dim = dyn_cast<tensor::DimOp>(op)) {
    SymbolicShape shape = shapes.shapeOf(dim.getSource());
    return sizes.valueOf(shape[dim.getConstantIndex().value_or(0)]).get(b);
  }

  Values operands = llvm::map_to_vector(
      op->getOperands(), [&](Value operand) { return copy(operand); });
  if (isa<arith::DivSIOp, arith::DivUIOp, arith::RemSIOp, arith::RemUIOp,
          arith::CeilDivSIOp, arith::CeilDivUIOp, arith::FloorDivSIOp>(op) &&
      !getConstantIntValue(operands[1])) {
    // Any size may be 0, and a division by it would trap.
    Value one =
        arith::ConstantOp::create(b, b.getIntegerAttr(value.getType(), 1));
    operands[1] = arith::MaxSIOp::create(b, operands[1], one);
  }
  Operation *twin = b.insert(op->cloneWithoutRegions());
  twin->setOperands(operands);
  copies.map(op->getResults(), twin->getResults());
  return copies.lookup(value);
}

/// C has no narrow floats, so their bits come as an integer.
static Value addScalar(Emitter &b, CFunction &function, Type type) {
  if (!type.isF16() && !type.isBF16())
    return function.addParameter(type);
  return arith::BitcastOp::create(b, type,
                                  function.addParameter(b.getI16Type()));
}

static ArrayArgument addArray(Emitter &b, CFunction &function,
                              RunTimeSizes &sizes, const Parameter &parameter,
                              Type element, bool hasStrides) {
  ArrayArgument array{function.addPointer(),
                      inBytes(element),
                      sizes.valuesOf(parameter.shape),
                      {}};
  array.hasElements = sizes.checkedBytes(array.sizes, element) > 0;
  for (size_t i = 0; hasStrides && i < array.sizes.size(); ++i)
    array.strides.push_back(
        i + 1 == array.sizes.size() ? 1 : function.addIndex(b.getI64Type()));
  return array;
}

static Value viewOf(Emitter &b, const ArrayArgument &array) {
  return makeView(b, array.pointer, array.element, array.sizes, array.strides);
}

static PackedLayout layoutOf(KernelSource &kernel, unsigned number) {
  if (auto packer = findPacker(kernel.function.getArgument(number)))
    return packer->layout;
  const Parameter &operand = kernel.signature.operands[number];
  return PackedLayout::forRows(operand.shape.size(),
                               inBytes(operandElement(kernel, number)),
                               operand.elementType);
}

static Value openPacked(Emitter &b, KernelSource &kernel, unsigned number,
                        const ArrayArgument &array) {
  PackedLayout layout = layoutOf(kernel, number);
  // An empty array needs no buffer, but one that is given has to fit.
  Values opened = emitChoice(
      b, isNull(b, array.pointer),
      [&] {
        return Values{Condition(true).get(b), array.pointer, Index(1).get(b)};
      },
      [&] {
        OpenedBuffer buffer =
            emitOpening(b, kernel.target, layout, array.sizes, array.pointer);
        return Values{buffer.fits.get(b), buffer.data, buffer.width.get(b)};
      });
  refuseIf(b, !Condition(b, opened[0]), Status::WrongPacking);
  if (!layout.inPanels)
    return makeView(b, opened[1], operandElement(kernel, number), array.sizes,
                    denseStrides(array.sizes));
  auto type = cast<ShapedType>(kernel.function.getArgument(number).getType());
  return PackedMatrixOp::create(
      b, MemRefType::get(type.getShape(), type.getElementType()), opened[1],
      opened[2], valuesOf(b, array.sizes));
}

/// The threads to plan for, and whether the pool lacks its function.
static std::pair<Index, Condition> readThreads(Emitter &b, Value threads) {
  Values read = emitChoice(
      b, isNull(b, threads),
      [&] { return Values{Index(1).get(b), Condition(false).get(b)}; },
      [&] {
        Index count(b, arith::IndexCastOp::create(
                           b, b.getIndexType(),
                           loadThreadsField(b, threads, ThreadsField::Count)));
        Value run = loadThreadsField(b, threads, ThreadsField::ParallelFor);
        return Values{max(count, 1).get(b),
                      (count > 1 && isNull(b, run)).get(b)};
      });
  return {Index(b, read[0]), Condition(b, read[1])};
}

static void checkSizes(Emitter &b, KernelSource &kernel, RunTimeSizes &sizes) {
  refuseIf(b, sizes.isInvalid(), Status::InvalidSize);
  ScalarCopier scalars(b, sizes, kernel.shapes);
  for (auto assertion : kernel.function.getOps<cf::AssertOp>())
    refuseIf(b, !Condition(b, scalars.copy(assertion.getArg())),
             Status::ShapeAssertion);
}

static void checkVectorLength(Emitter &b, KernelSource &kernel) {
  kernel.function.walk([&](Operation *op) {
    MultiplicationAttr multiplication = readMultiplication(op);
    const Extension *extension =
        multiplication ? kernel.target.find(multiplication.getInstruction())
                       : nullptr;
    if (!extension || !extension->vectorBits)
      return WalkResult::advance();
    Index bits = emitLanes(b, kernel.target, 1) * 32;
    refuseIf(b, equal(bits & extension->vectorBits, 0),
             Status::WrongVectorLength);
    return WalkResult::interrupt();
  });
}

func::FuncOp emitKernelFunction(
    Emitter &b, KernelSource &kernel,
    function_ref<void(RunTimeSizes &, const CheckedCall &)> body) {
  const Signature &signature = kernel.signature;
  CFunction function(b, signature.name);
  RunTimeSizes sizes(b, kernel.target, function.addSizes(signature));

  CheckedCall call;
  if (llvm::any_of(kernel.plan.steps,
                   [](StepOpInterface step) { return step.mayFail(); })) {
    call.failure = allocate(b, b.getI32Type(), 1);
    LLVM::StoreOp::create(b, arith::ConstantIntOp::create(b, 0, 32),
                          call.failure);
  }
  call.operands.resize(signature.operands.size());
  SmallVector<ArrayArgument, 4> operands(signature.operands.size());
  SmallVector<ArrayArgument, 1> results;
  for (auto [number, operand] : llvm::enumerate(signature.operands)) {
    if (operand.updatedAs)
      continue;
    Type element = operandElement(kernel, number);
    if (!operand.shape.empty()) {
      operands[number] =
          addArray(b, function, sizes, operand, element, !operand.packed);
      continue;
    }
    call.operands[number] = addScalar(b, function, element);
    if (isa<ShapedType>(kernel.function.getArgument(number).getType())) {
      // A 0-d tensor goes by value too, but its steps expect it in memory.
      Value cell = allocate(b, element, 1);
      LLVM::StoreOp::create(b, call.operands[number], cell);
      call.operands[number] = makeView(b, cell, element, {}, {});
    }
  }
  for (auto [position, result] : llvm::enumerate(signature.results))
    results.push_back(addArray(b, function, sizes, result,
                               resultElement(kernel, position), true));
  Value workspace = function.addPointer();
  Value workspaceBytes = function.addParameter(b.getIndexType());
  call.threads = function.addPointer();

  auto [threadCount, lacksFunction] = readThreads(b, call.threads);
  call.layout = Workspace::emit(b, sizes, kernel.plan, kernel.shapes,
                                kernel.target, threadCount);
  Index needed = call.layout.total;
  checkVectorLength(b, kernel);
  checkSizes(b, kernel, sizes);
  checkArrays(b, signature, operands, results);
  refuseIf(b, lacksFunction, Status::MissingPointer);
  if (!needed.is(0)) {
    Value isShort = arith::CmpIOp::create(b, arith::CmpIPredicate::ult,
                                          workspaceBytes, needed.get(b));
    refuseIf(b, {b, isShort}, Status::ShortWorkspace);
    refuseIf(b, isNull(b, workspace) && needed > 0, Status::MissingPointer);
  }

  for (const ArrayArgument &result : results)
    call.results.push_back(viewOf(b, result));
  for (auto [number, operand] : llvm::enumerate(signature.operands))
    if (operand.updatedAs)
      call.operands[number] = call.results[*operand.updatedAs];
    else if (operand.packed)
      call.operands[number] = openPacked(b, kernel, number, operands[number]);
    else if (!operand.shape.empty())
      call.operands[number] = viewOf(b, operands[number]);

  call.workspace = advanceBytes(b, workspace, bytesToCacheLine(b, workspace));
  call.threadCount = threadCount.get(b);
  body(sizes, call);
  return function.finish(Status::Ok);
}

/// Notes whether an array would not fit the address space.
static void checkParameters(KernelSource &kernel, RunTimeSizes &sizes) {
  const Signature &signature = kernel.signature;
  for (auto [number, operand] : llvm::enumerate(signature.operands))
    sizes.checkedBytes(sizes.valuesOf(operand.shape),
                       operandElement(kernel, number));
  for (auto [position, result] : llvm::enumerate(signature.results))
    sizes.checkedBytes(sizes.valuesOf(result.shape),
                       resultElement(kernel, position));
}

void emitWorkspaceSizeFunction(Emitter &b, KernelSource &kernel) {
  CFunction function(b, kernel.signature.name + "_workspace_size");
  RunTimeSizes sizes(b, kernel.target, function.addSizes(kernel.signature));
  Index threadCount = max(sizes.checked(function.addIndex(b.getI32Type())), 1);
  checkParameters(kernel, sizes);
  Workspace workspace = Workspace::emit(b, sizes, kernel.plan, kernel.shapes,
                                        kernel.target, threadCount);
  function.finish(sizeOrMost(b, workspace.total, sizes));
}

void emitResultSizesFunction(Emitter &b, KernelSource &kernel) {
  CFunction function(b, kernel.signature.name + "_result_sizes");
  RunTimeSizes sizes(b, kernel.target, function.addSizes(kernel.signature));
  Value list = function.addPointer();
  checkParameters(kernel, sizes);
  Indices extents;
  for (const Parameter &result : kernel.signature.results)
    extents.append(sizes.valuesOf(result.shape));
  checkSizes(b, kernel, sizes);
  refuseIf(b, isNull(b, list) && Condition(!extents.empty()),
           Status::MissingPointer);
  for (auto [position, extent] : llvm::enumerate(extents))
    LLVM::StoreOp::create(
        b, arith::IndexCastOp::create(b, b.getI64Type(), extent.get(b)),
        advanceBytes(b, list, position * sizeof(int64_t)));
  function.finish(Status::Ok);
}

void emitPackFunctions(Emitter &b, KernelSource &kernel, unsigned number) {
  const Signature &signature = kernel.signature;
  const Parameter &operand = signature.operands[number];
  std::string name = signature.name + "_pack_" + identifierFor(operand.name);
  PackedLayout layout = layoutOf(kernel, number);
  Type element = operandElement(kernel, number);
  std::shared_ptr<Packer> packer =
      findPacker(kernel.function.getArgument(number));

  auto isOwnSize = [&](unsigned symbol) {
    return llvm::is_contained(sizesOf(operand), symbol);
  };
  auto bufferBytes = [&](RunTimeSizes &sizes) {
    Indices shape = sizes.valuesOf(operand.shape);
    sizes.checkedBytes(shape, element);
    shape = packedShape(layout, shape,
                        packer ? packer->emitWidth(b, kernel.target) : 1);
    Index bytes = sizes.checkedBytes(shape, layout.element);
    if (layout.hasColumnSums)
      bytes = sizes.checkedSum(
          bytes, sizes.checkedBytes({shape[0], shape[2]}, b.getI32Type()));
    return sizes.checkedSum(bytes, packedOverheadBytes(layout));
  };
  {
    CFunction function(b, name + "_size");
    RunTimeSizes sizes(b, kernel.target,
                       function.addSizes(signature, isOwnSize));
    Index bytes = bufferBytes(sizes);
    function.finish(sizeOrMost(b, bytes, sizes));
  }

  CFunction function(b, name);
  RunTimeSizes sizes(b, kernel.target, function.addSizes(signature, isOwnSize));
  ArrayArgument array = addArray(b, function, sizes, operand, element, true);
  Value buffer = function.addPointer();
  bufferBytes(sizes);
  refuseIf(b, sizes.isInvalid(), Status::InvalidSize);
  refuseIf(b,
           isNull(b, buffer) || (isNull(b, array.pointer) && array.hasElements),
           Status::MissingPointer);
  refuseIf(b, isSamePointer(b, buffer, array.pointer), Status::AliasedResult);
  emitPacking(b, kernel.target, layout, packer.get(), viewOf(b, array), buffer);
  function.finish(Status::Ok);
}

} // namespace epifuse
