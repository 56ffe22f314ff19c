#include "StepReports.h"

#include "NodeNames.h"
#include "epifuse/Dialect/KernelOps.h"
#include "epifuse/Dialect/Loops.h"
#include "epifuse/Transforms/SizeAnalysis.h"
#include "epifuse/Weights/Store.h"

using namespace mlir;

namespace epifuse {

/// Carries the names of a step's scalar ops through planning, which moves
/// steps.
static constexpr StringLiteral kOperationsAttr = "epifuse.operations";

static ArrayAttr nameOperations(StepOpInterface step) {
  SmallVector<Attribute> names;
  for (Operation &scalar : step->getRegion(0).front().without_terminator())
    if (!scalar.hasTrait<OpTrait::ConstantLike>())
      names.push_back(scalar.getName().getIdentifier());
  return ArrayAttr::get(step->getContext(), names);
}

StepReporter::StepReporter(func::FuncOp function, const Program &program)
    : function(function), program(program) {
  function.walk([](StepOpInterface step) {
    if (step->getRegion(0).getOps<StepOpInterface>().empty())
      step->setAttr(kOperationsAttr, nameOperations(step));
  });
}

static Extent countGroups(StepOpInterface step, const InferredShapes &shapes) {
  for (OpOperand &operand : step->getOpOperands()) {
    if (step.getRole(operand) != Role::Scale)
      continue;
    AffineMap map = step.getMapOf(operand);
    if (std::optional<unsigned> dimension = map.getResultPosition(
            getAffineDimExpr(map.getNumDims() - 1, map.getContext())))
      return shapes.shapeOf(findSource(operand.get()))[*dimension];
  }
  return 1;
}

/// Lets `step` add its own part to `report`.
static StepReport describe(StepOpInterface step, ArrayRef<Extent> extents,
                           const CompiledKernel &kernel,
                           StepReport report = {}) {
  report.extents.assign(extents.begin(), extents.end());
  report.extentNames.clear();
  for (const Extent &extent : extents)
    report.extentNames.push_back(kernel.signature.describe(extent));
  step.report(kernel.target, report);
  return report;
}

LogicalResult StepReporter::report(CompiledKernel &kernel) {
  FailureOr<InferredShapes> shapes = InferredShapes::of(function);
  if (failed(shapes))
    return failure();
  auto add = [&](StepOpInterface step, StepReport report) {
    auto names = cast_if_present<ArrayAttr>(step->removeAttr(kOperationsAttr));
    for (StringRef name :
         (names ? names : nameOperations(step)).getAsValueRange<StringAttr>())
      report.operations.push_back(name.str());
    report.nodes =
        nameNodes(step, report.products > 0 || report.isDepthwise, program);
    report.groups = countGroups(step, *shapes);
    if (report.extension && report.extension->isBeyondQemu)
      kernel.target.instructions.emulator = "";
    kernel.steps.push_back(std::move(report));
    ++kernel.calls.back().stepCount;
  };
  for (auto [number, step] :
       llvm::enumerate(function.getOps<StepOpInterface>())) {
    kernel.calls.push_back({.firstStep = kernel.steps.size()});
    SymbolicShape extents = shapes->extentsOf(step);
    StepReport whole = describe(step, extents, kernel);
    auto parts = step->getRegion(0).getOps<StepOpInterface>();
    // Planning may add a copy, which is no step of the user's program.
    if (parts.empty() &&
        (step->hasAttr(kOperationsAttr) || !whole.reason.empty()))
      add(step, whole);
    whole.rowsStep = number;
    for (auto [position, part] : llvm::enumerate(parts)) {
      whole.symbol = partSymbol("", position);
      SymbolicShape own;
      for (auto [loop, extent] :
           llvm::zip_equal(findOuterLoops(part), findLoopExtents(part))) {
        auto [array, dimension] = extent;
        if (loop)
          own.push_back(whole.extents[*loop]);
        else
          own.push_back(
              array ? cast<ShapedType>(array.getType()).getDimSize(dimension)
                    : 1);
      }
      add(part, describe(part, own, kernel, whole));
    }
  }
  return success();
}

void StepReporter::addCode(func::FuncOp entry, CompiledKernel &kernel) {
  for (auto [number, call] : llvm::enumerate(kernel.calls))
    call.symbol = stepSymbol(entry.getName(), number);
  // A constant is named just before the first step that reads it.
  DenseSet<std::pair<Attribute, Attribute>> named;
  auto next = kernel.calls.begin();
  for (Operation &op : entry.getOps()) {
    if (auto call = dyn_cast<func::CallOp>(op))
      (next++)->symbol = call.getCallee();
    else if (auto weight = dyn_cast<WeightOp>(op);
             weight &&
             named.insert({weight.getValue(), weight.getPanelsAttr()}).second)
      next->weightBytes += WeightStore::of(weight).size();
  }
  for (const StepCall &call : kernel.calls)
    for (StepReport &step :
         MutableArrayRef(kernel.steps).slice(call.firstStep, call.stepCount))
      step.symbol.insert(0, call.symbol);
}

} // namespace epifuse
