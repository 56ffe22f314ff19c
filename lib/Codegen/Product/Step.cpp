// The product as a kind of step.

#include "epifuse/Dialect/Step.h"
#include "GroupBlocks.h"
#include "Packing.h"
#include "Parts.h"
#include "Planner.h"
#include "TileProduct.h"
#include "epifuse/Codegen/Emit/Cheapen.h"
#include "epifuse/Codegen/Emit/NarrowIntegers.h"
#include "epifuse/Codegen/Steps.h"
#include "epifuse/Dialect/QuantizedOps.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;

namespace epifuse {

static Schedule scheduleOf(Operation *op) {
  return readSchedule(op).value_or(Schedule());
}

static std::string purposeOf(const Variant &variant, bool isMain,
                             int64_t columns) {
  if (isMain)
    return "the main tile";
  if (variant.decodes && variant.panels == 1)
    return "few rows, with the weights decoded in registers";
  if (variant.missing)
    return "a last panel of one vector, with the panel before it";
  if (variant.panels == 1)
    return llvm::formatv("a last panel of up to {0} columns", columns);
  return llvm::formatv("up to {0} row{1}, across {2} panels",
                       variant.rows.front(),
                       variant.rows.front() == 1 ? "" : "s", variant.panels);
}

static std::string summarize(const StepReport &report) {
  ArrayRef<std::string> extents = report.extentNames;
  ArrayRef<std::string> sizes = extents.take_back(3);
  std::string text = report.products == 1 ? "product"
                                          : llvm::utostr(report.products) +
                                                " products of one left matrix";
  text += llvm::formatv(", rows {0}, columns {1}, depth {2}", sizes[0],
                        sizes[1], sizes[2]);
  if (extents.size() > sizes.size())
    text += ", batch " + llvm::join(extents.drop_back(3), " x ");
  return text;
}

namespace {
struct ProductStep : StepOpInterface::ExternalModel<ProductStep, MatmulOp> {
  Role getRole(Operation *op, OpOperand &operand) const {
    auto product = cast<MatmulOp>(op);
    unsigned number = operand.getOperandNumber();
    if (number <= product.getRhs().size())
      return number == 0 ? Role::Left : Role::Weights;
    if (product.isScale(operand))
      return Role::Scale;
    return product.isDpsInit(&operand) ? Role::Result : Role::Element;
  }

  AffineMap getMapOf(Operation *op, OpOperand &operand) const {
    return cast<MatmulOp>(op).getIndexingMap(operand);
  }

  Value addScalar(Operation *op, Value scalar) const {
    auto product = cast<MatmulOp>(op);
    return appendScalarInput(product, scalar, product.getRhs().size());
  }

  void chooseInstruction(Operation *op, const Target &target,
                         const PlanOptions &options) const {
    Multiplication::choose(cast<MatmulOp>(op), target, options.reassociate)
        .recordOn(op);
  }

  LogicalResult plan(Operation *op, const Target &target,
                     const PlanOptions &options) const {
    auto product = cast<MatmulOp>(op);
    cheapenClamps(*product.getBody(), target);
    return success(succeeded(narrowIntegers(*product.getBody(), target)) &&
                   succeeded(planProduct(product, target, options)));
  }

  LogicalResult checkPlanned(Operation *op) const { return readSchedule(op); }

  std::shared_ptr<Packer> getPacker(Operation *, OpOperand &operand) const {
    return takesPanels(operand) ? createPanelPacker(operand) : nullptr;
  }

  OpFoldResult emitScratchBytes(Operation *op, Emitter &b, const Target &target,
                                ArrayRef<OpFoldResult> extents) const {
    Schedule schedule = scheduleOf(op);
    Indices sizes = llvm::map_to_vector<4>(
        extents, [&](OpFoldResult extent) { return Index::unfold(b, extent); });
    if (auto product = cast<MatmulOp>(op); sumsGroups(product))
      return groupScratchBytes(product, schedule, sizes.back(),
                               sizes[product.getColumnLoop()],
                               emitPanelWidth(b, target, schedule),
                               target.instructions.pointerBits)
          .fold(b);
    ProductShape shape = shapeOfProduct(cast<MatmulOp>(op), schedule, sizes,
                                        emitPanelWidth(b, target, schedule));
    return scratchFor(schedule, shape).totalBytes.fold(b);
  }

  std::optional<int64_t> boundScratchBytes(Operation *op,
                                           ArrayRef<int64_t> extents) const {
    auto product = cast<MatmulOp>(op);
    if (sumsGroups(product))
      return boundGroupScratch(product, scheduleOf(op), extents);
    return scratchBound(product, scheduleOf(op), extents);
  }

  void tile(Operation *op, const Target &target, StringRef symbol) const {
    TiledProduct product{cast<MatmulOp>(op), target, scheduleOf(op),
                         symbol.str()};
    tileProduct(product);
  }

  void report(Operation *op, const Target &target, StepReport &report) const {
    Schedule schedule = scheduleOf(op);
    report.products = cast<MatmulOp>(op).getRhs().size();
    report.kind = findWindows(op) ? "convolution" : "product";
    report.summary = summarize(report);
    if (findWindows(op))
      report.summary += ", on the windows of an image";
    if (sumsGroups(cast<MatmulOp>(op)))
      report.summary += ", summed in integers";
    report.groupDepth = statedGroupDepth(op);
    report.extension = target.find(Multiplication::of(op).instruction);
    llvm::raw_string_ostream(report.schedule) << op->getAttr(kScheduleAttr);
    report.blockRows = schedule.blockRows;
    report.blockColumns = schedule.blockColumns;
    report.blockDepth = schedule.blockDepth;
    for (const Variant &variant : schedule.variants) {
      int64_t lmul = variant.lmul * variant.joined;
      int64_t lanes = lmul * target.tuning.vectorBits / 32;
      report.variants.push_back(
          {.suffix = variantSymbol("", variant),
           .purpose = purposeOf(variant, report.variants.empty(),
                                variant.vectors * lanes),
           .rows = {variant.rows.begin(), variant.rows.end()},
           .vectors = variant.across(),
           .lmul = lmul,
           .lanes = lanes});
    }
  }
};

template <typename Op>
struct Part : VectorizableOpInterface::ExternalModel<Part<Op>, Op> {
  LogicalResult vectorize(Operation *op, Emitter &b, const Target &target,
                          StringRef) const {
    if (isa<TileOp>(op) && failed(readSchedule(op)))
      return failure();
    epifuse::vectorize(b, target, cast<Op>(op));
    return success();
  }
};
} // namespace

template <typename... Ops>
static void attachParts(MLIRContext &context) {
  (Ops::template attachInterface<Part<Ops>>(context), ...);
}

void registerProductStep(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *context, EpifuseDialect *) {
    MatmulOp::attachInterface<ProductStep>(*context);
    attachParts<TileOp, PackOp, DotsOp, ConvertPanelsOp, ConvertRowsOp,
                GatherWindowsOp, InterleaveRowsOp, RowSumsOp, ColumnSumsOp>(
        *context);
  });
}

} // namespace epifuse
