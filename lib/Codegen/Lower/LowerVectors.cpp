#include "LowerAccesses.h"
#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Codegen/Passes.h"
#include "epifuse/Dialect/Attributes.h"
#include "epifuse/Dialect/WindowOps.h"
#include "epifuse/Weights/Embed.h"

#include "mlir/Dialect/SCF/Transforms/Patterns.h"
#include "mlir/Transforms/DialectConversion.h"

#define GEN_PASS_DEF_LOWERVECTORS
#include "epifuse/Codegen/PassBase.h"

using namespace mlir;

namespace epifuse {

namespace {
/// A view as a pointer to its first element. Upstream's descriptor keeps a
/// base and an offset apart, which would cost a K loop an addition for each
/// load.
struct Descriptor {
  Descriptor(Emitter &b, Value view, ValueRange lowered)
      : type(cast<MemRefType>(view.getType())), pointer(lowered.front()) {
    auto next = lowered.begin();
    auto read = [&](int64_t known) {
      return ShapedType::isStatic(known) ? Index(known) : Index(b, *++next);
    };
    sizes = llvm::map_to_vector<4>(type.getShape(), read);
    strides = llvm::map_to_vector<4>(type.getStridesAndOffset().first, read);
  }

  Value addressOf(Emitter &b, ArrayRef<Index> indices) const {
    // Constant parts last, where they become a load's own offset.
    Value address = pointer;
    Index constant = 0;
    for (auto [index, stride] : llvm::zip_equal(indices, strides))
      if (Index offset = index * stride; offset.constant())
        constant = constant + offset;
      else
        address = advanceElements(b, address, type.getElementType(), offset);
    return advanceElements(b, address, type.getElementType(), constant);
  }

  MemRefType type;
  Value pointer;
  Indices sizes;
  Indices strides;
};
} // namespace

/// The pointer, then the sizes and strides that the type of `view` leaves open.
static Values flatten(Emitter &b, Value view, Value pointer,
                      ArrayRef<Index> sizes, ArrayRef<Index> strides) {
  auto type = cast<MemRefType>(view.getType());
  Values lowered{pointer};
  auto append = [&](ArrayRef<int64_t> known, ArrayRef<Index> actual) {
    for (auto [part, index] : llvm::zip_equal(known, actual))
      if (ShapedType::isDynamic(part))
        lowered.push_back(index.get(b));
  };
  append(type.getShape(), sizes);
  append(type.getStridesAndOffset().first, strides);
  return lowered;
}

/// What each result of the op becomes.
using Lowered = SmallVector<Values>;

namespace {
/// Lowers an Op with a function that is given the descriptor of its view.
template <typename Op>
class ViewPattern : public OpConversionPattern<Op> {
public:
  using Lower = std::function<Lowered(Emitter &, Op, const Descriptor &)>;

  ViewPattern(const TypeConverter &types, MLIRContext *context, Lower lower)
      : OpConversionPattern<Op>(types, context), lower(std::move(lower)) {}

  LogicalResult
  matchAndRewrite(Op op,
                  typename OpConversionPattern<Op>::OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    size_t position =
        llvm::find_if(op->getOperands(), isView) - op->operand_begin();
    Emitter b(op.getLoc(), op);
    Descriptor view(b, op->getOperand(position),
                    adaptor.getOperands()[position]);
    rewriter.replaceOpWithMultiple(op, lower(b, op, view));
    return success();
  }

private:
  Lower lower;
};

struct LowerView : OpConversionPattern<ViewOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(ViewOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Emitter b(op.getLoc(), op);
    rewriter.replaceOpWithMultiple(
        op, Lowered{flatten(b, op, adaptor.getBase().front(),
                            indicesOf(b, op.getSizes()),
                            indicesOf(b, op.getStrides()))});
    return success();
  }
};

struct LowerSelect : OpConversionPattern<arith::SelectOp> {
  using OpConversionPattern::OpConversionPattern;

  LogicalResult
  matchAndRewrite(arith::SelectOp op, OneToNOpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Values chosen;
    for (auto [x, y] :
         llvm::zip_equal(adaptor.getTrueValue(), adaptor.getFalseValue()))
      chosen.push_back(arith::SelectOp::create(rewriter, op.getLoc(),
                                               op.getCondition(), x, y));
    rewriter.replaceOpWithMultiple(op, Lowered{chosen});
    return success();
  }
};
} // namespace

static void addViewPatterns(RewritePatternSet &patterns,
                            const TypeConverter &types,
                            const InstructionSet &machine) {
  auto add = [&]<typename Op>(typename ViewPattern<Op>::Lower lower) {
    patterns.add<ViewPattern<Op>>(types, patterns.getContext(),
                                  std::move(lower));
  };
  auto addressIn = [](Emitter &b, auto op, const Descriptor &view) {
    return view.addressOf(b, indicesOf(b, op.getIndices()));
  };
  patterns.add<LowerView, LowerSelect>(types, patterns.getContext());
  add.operator()<AdvanceOp>([](Emitter &b, AdvanceOp op,
                               const Descriptor &view) {
    Value moved = advanceElements(b, view.pointer, view.type.getElementType(),
                                  {b, op.getElements()});
    return Lowered{flatten(b, op, moved, view.sizes, view.strides)};
  });
  add.operator()<memref::SubViewOp>(
      [](Emitter &b, memref::SubViewOp op, const Descriptor &view) {
        auto indices = [&](ArrayRef<OpFoldResult> mixed) {
          return llvm::map_to_vector<4>(
              mixed, [&](OpFoldResult part) { return Index::unfold(b, part); });
        };
        return Lowered{flatten(b, op,
                               view.addressOf(b, indices(op.getMixedOffsets())),
                               indices(op.getMixedSizes()), view.strides)};
      });
  add.operator()<AddressOp>([](Emitter &b, AddressOp op,
                               const Descriptor &view) {
    return Lowered{{LLVM::PtrToIntOp::create(b, op.getType(), view.pointer)}};
  });
  add.operator()<memref::DimOp>(
      [](Emitter &b, memref::DimOp op, const Descriptor &view) {
        return Lowered{{view.sizes[op.getConstantIndex().value_or(0)].get(b)}};
      });
  add.operator()<memref::ExtractStridedMetadataOp>(
      [](Emitter &b, auto, const Descriptor &view) {
        Lowered parts{{view.pointer}, {Index(0).get(b)}};
        for (Index part : llvm::concat<const Index>(view.sizes, view.strides))
          parts.push_back({part.get(b)});
        return parts;
      });
  add.operator()<memref::LoadOp>(
      [=](Emitter &b, memref::LoadOp op, const Descriptor &view) {
        return Lowered{
            {LLVM::LoadOp::create(b, op.getType(), addressIn(b, op, view))}};
      });
  add.operator()<memref::StoreOp>(
      [=](Emitter &b, memref::StoreOp op, const Descriptor &view) {
        LLVM::StoreOp::create(b, op.getValue(), addressIn(b, op, view));
        return Lowered();
      });
  add.operator()<memref::PrefetchOp>(
      [=](Emitter &b, memref::PrefetchOp op, const Descriptor &view) {
        LLVM::Prefetch::create(b, addressIn(b, op, view), op.getIsWrite(),
                               op.getLocalityHint(), op.getIsDataCache());
        return Lowered();
      });
  add.operator()<vector::TransferReadOp>(
      [=, &machine](Emitter &b, vector::TransferReadOp op,
                    const Descriptor &view) {
        Access access{addressIn(b, op, view), view.strides.back(),
                      op.getMask()};
        bool fillsWithZero = !op.getPadding().getDefiningOp<ub::PoisonOp>();
        return Lowered{
            {lowerLoad(b, machine, op.getVectorType(), access, fillsWithZero)}};
      });
  add.operator()<vector::TransferWriteOp>(
      [=, &machine](Emitter &b, vector::TransferWriteOp op,
                    const Descriptor &view) {
        lowerStore(b, machine, op.getVector(),
                   {addressIn(b, op, view), view.strides.back(), op.getMask()});
        return Lowered();
      });
}

static LogicalResult lowerViews(ModuleOp module,
                                const InstructionSet &machine) {
  MLIRContext *context = module.getContext();
  TypeConverter types;
  types.addConversion([](Type type) { return type; });
  types.addConversion([&](MemRefType type, SmallVectorImpl<Type> &lowered) {
    lowered.push_back(pointerType(context));
    lowered.append(
        type.getNumDynamicDims() +
            llvm::count(type.getStridesAndOffset().first, ShapedType::kDynamic),
        IndexType::get(context));
    return success();
  });

  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal([](Operation *op) {
    return llvm::none_of(op->getOperands(), isView) &&
           llvm::none_of(op->getResults(), isView);
  });
  RewritePatternSet patterns(context);
  scf::populateSCFStructuralTypeConversions(types, patterns);
  addViewPatterns(patterns, types, machine);
  return applyFullConversion(module, target, std::move(patterns),
                             {.allowPatternRollback = false});
}

namespace {
struct LowerVectorsPass : passes::impl::LowerVectorsBase<LowerVectorsPass> {
  void runOnOperation() override {
    FailureOr<Target> target = readTarget(getOperation());
    if (failed(target) || failed(embedWeights(getOperation())) ||
        failed(lowerViews(getOperation(), target->instructions)))
      return signalPassFailure();
    lowerMasks(getOperation(), target->instructions);
    eraseUnusedOps(getOperation());
  }
};
} // namespace

} // namespace epifuse
