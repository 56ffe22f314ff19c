// Writes each chain of steps on rows as one epifuse.rows.

#include "RowsChain.h"
#include "Transforms.h"
#include "epifuse/Dialect/Interface.h"

#include "llvm/ADT/IntEqClasses.h"

using namespace mlir;

namespace epifuse {

using Member = RowsChain::Member;

namespace {

class RowsBuilder {
public:
  explicit RowsBuilder(const RowsChain &chain)
      : chain(chain),
        b(chain.members.back().step->getLoc(), &*chain.members.back().step) {
    numberLoops();
  }

  /// Whether the operands give every loop its extent.
  bool knowsExtents() const;
  void build();

private:
  /// An array or a number as the band's steps see it.
  struct Argument {
    /// The op's operand, or null for a temporary.
    Value operand;
    Type type;
    AffineMap map;
    /// The operands of members that it stands for.
    SmallVector<OpOperand *> uses;
  };

  void numberLoops();
  AffineMap mapOf(OpOperand &operand) const;
  Argument describe(OpOperand &operand, bool isTemporary) const;
  bool isLastRead(OpOperand &input) const;
  void collectArguments();
  void fillRegion(RowsOp op);

  const RowsChain &chain;
  ImplicitLocOpBuilder b;
  /// The first number of each member's loops. One more follows them, for the
  /// groups of its scales.
  DenseMap<Operation *, unsigned> firstLoop;
  llvm::IntEqClasses loops;
  std::optional<unsigned> maskedLoop;
  SmallVector<Argument, 0> inputs, outputs, temporaries;
};

} // namespace

/// Loops are one where they run over the same dimension of a member's result.
void RowsBuilder::numberLoops() {
  unsigned count = chain.rowLoops;
  for (const Member &member : chain.members) {
    StepOpInterface step = member.step;
    unsigned first = firstLoop[step] = count;
    loops.grow(count += member.rowOf.size() + 1);
    for (auto [loop, row] : llvm::enumerate(member.rowOf))
      if (row)
        loops.join(first + loop, *row);
    for (OpOperand &operand : step->getOpOperands()) {
      const Member *writer = chain.findMember(operand.get().getDefiningOp());
      if (writer && writer->along && member.along &&
          step.getMapOf(operand).isFunctionOfDim(*member.along))
        loops.join(first + *member.along,
                   firstLoop[writer->step] + *writer->along);
    }
  }
  loops.compress();
}

AffineMap RowsBuilder::mapOf(OpOperand &operand) const {
  auto step = cast<StepOpInterface>(operand.getOwner());
  AffineMap own = step.getMapOf(operand);
  SmallVector<AffineExpr> indices;
  for (auto [index, size] :
       llvm::zip(own.getResults(), staticShapeOf(operand.get()))) {
    auto dim = dyn_cast<AffineDimExpr>(index);
    if (!dim || size == 1) {
      indices.push_back(getAffineConstantExpr(0, own.getContext()));
      continue;
    }
    unsigned loop = dim.getPosition();
    if (step.getRole(operand) == Role::Scale && loop + 1 == own.getNumDims())
      ++loop;
    indices.push_back(
        getAffineDimExpr(loops[firstLoop.at(step) + loop], own.getContext()));
  }
  return AffineMap::get(loops.getNumClasses(), 0, indices, own.getContext());
}

bool RowsBuilder::knowsExtents() const {
  llvm::SmallBitVector needed(loops.getNumClasses());
  llvm::SmallBitVector known = needed;
  for (const Member &member : chain.members) {
    StepOpInterface step = member.step;
    for (OpOperand &operand : step->getOpOperands()) {
      Value array = step.isDpsInit(&operand) ? step.getTiedOpResult(&operand)
                                             : operand.get();
      bool isInside = chain.findMember(array.getDefiningOp()) &&
                      !chain.isNeededOutside(array);
      (isInside ? needed : known) |=
          getUnusedDimsBitVector(mapOf(operand)).flip();
    }
  }
  return !needed.test(known);
}

RowsBuilder::Argument RowsBuilder::describe(OpOperand &operand,
                                            bool isTemporary) const {
  Argument argument{isTemporary ? Value() : operand.get(),
                    operand.get().getType(),
                    mapOf(operand),
                    {&operand}};
  if (!isa<ShapedType>(argument.type))
    return argument;
  SmallVector<int64_t> shape(staticShapeOf(operand.get()));
  for (auto [size, index] : llvm::zip(shape, argument.map.getResults()))
    if (auto loop = dyn_cast<AffineDimExpr>(index);
        loop && (loop.getPosition() < chain.rowLoops ||
                 loop.getPosition() == maskedLoop))
      size = ShapedType::kDynamic;
  argument.type = MemRefType::get(shape, getElementTypeOrSelf(argument.type));
  return argument;
}

/// Whether the result of its step may overwrite `input`.
bool RowsBuilder::isLastRead(OpOperand &input) const {
  auto step = cast<StepOpInterface>(input.getOwner());
  return step->getNumResults() == 1 &&
         llvm::all_of(input.get().getUses(), [&](OpOperand &use) {
           return use.getOwner() == step
                      ? step.readsAhead(use, *step.getDpsInitOperand(0))
                      : use.getOwner()->isBeforeInBlock(step);
         });
}

void RowsBuilder::collectArguments() {
  DenseMap<Value, size_t> temporaryOf;
  for (const Member &member : chain.members) {
    StepOpInterface step = member.step;
    for (OpOperand *input : step.getDpsInputOperands())
      if (!chain.findMember(input->get().getDefiningOp()))
        inputs.push_back(describe(*input, /*isTemporary=*/false));

    for (OpResult result : step->getResults()) {
      bool isTemporary = !chain.isNeededOutside(result);
      Argument argument = describe(*step.getTiedOpOperand(result), isTemporary);
      for (OpOperand &use : result.getUses())
        if (chain.findMember(use.getOwner()))
          argument.uses.push_back(&use);
      if (!isTemporary) {
        outputs.push_back(argument);
        continue;
      }
      size_t number = temporaries.size();
      for (OpOperand *input : step.getDpsInputOperands())
        if (auto held = temporaryOf.find(input->get());
            held != temporaryOf.end() && isLastRead(*input) &&
            temporaries[held->second].type == argument.type)
          number = held->second;
      temporaryOf[result] = number;
      if (number == temporaries.size())
        temporaries.push_back(argument);
      else
        temporaries[number].uses.append(argument.uses);
    }
  }
}

void RowsBuilder::fillRegion(RowsOp op) {
  Block *band = b.createBlock(&op.getBand());
  DenseMap<OpOperand *, Value> inBand;
  for (Argument &argument :
       llvm::concat<Argument>(inputs, outputs, temporaries)) {
    Value value = band->addArgument(argument.type, b.getLoc());
    for (OpOperand *use : argument.uses)
      inBand[use] = value;
  }
  for (const Member &member : chain.members) {
    Operation *step = member.step;
    auto operands = llvm::map_to_vector(
        step->getOpOperands(), [&](OpOperand &use) { return inBand.at(&use); });
    OperationState state(step->getLoc(), step->getName(), operands, {},
                         step->getAttrDictionary().getValue());
    // Its own reason would tell equal steps apart.
    if (step->hasAttr(kUnfusedAttr))
      state.attributes.set(kUnfusedAttr,
                           b.getStringAttr("runs on rows that are in cache"));
    state.addRegion()->takeBody(step->getRegion(0));
    b.create(state);
  }
}

void RowsBuilder::build() {
  auto [visible, visibleMap] = countVisibleKeys(chain);
  if (const Member &last = chain.members.back(); visible)
    maskedLoop = loops[firstLoop.at(last.step) + *last.along];
  collectArguments();

  SmallVector<AffineMap> maps;
  for (Argument &argument :
       llvm::concat<Argument>(inputs, outputs, temporaries))
    maps.push_back(argument.map);
  if (visible)
    maps.push_back(AffineMap::get(loops.getNumClasses(), 0,
                                  visibleMap.getResults(), b.getContext()));
  auto operandsOf = [](ArrayRef<Argument> arguments) {
    return llvm::map_to_vector(arguments, std::mem_fn(&Argument::operand));
  };
  SmallVector<Value> empties = operandsOf(outputs);
  auto op = RowsOp::create(
      b, ValueRange(empties).getTypes(), operandsOf(inputs), empties, visible,
      b.getAffineMapArrayAttr(maps), chain.rowLoops,
      maskedLoop ? b.getI32IntegerAttr(static_cast<int32_t>(*maskedLoop))
                 : nullptr);
  for (Operation *follower : llvm::reverse(chain.followers))
    if (follower->isBeforeInBlock(op))
      follower->moveAfter(op);
  fillRegion(op);

  for (auto [output, result] : llvm::zip(outputs, op.getResults())) {
    OpOperand *init = output.uses.front();
    cast<StepOpInterface>(init->getOwner())
        .getTiedOpResult(init)
        .replaceAllUsesWith(result);
  }
  for (const Member &member : llvm::reverse(chain.members))
    member.step->erase();
}

/// Spares a reduction the array of equal numbers that it starts from.
static void absorbStart(linalg::GenericOp op) {
  if (!asNest(op) || op.getNumResults() != 1 ||
      asStep(op).getRole(*op.getDpsInitOperand(0)) != Role::Accumulator)
    return;
  TypedAttr start = matchUniform(op.getOutputs()[0]);
  if (!start)
    return;
  OpBuilder builder(op);
  op.getDpsInitOperand(0)->set(
      createEmptyLike(builder, op.getLoc(), op.getResult(0)));
  op->setAttr(kStartAttr, start);
}

void formRows(Block &block) {
  bandImages(block);
  llvm::for_each(block.getOps<linalg::GenericOp>(), absorbStart);
  eraseUnusedOps(block);
  DenseSet<Operation *> taken;
  for (linalg::GenericOp seed :
       llvm::to_vector(block.getOps<linalg::GenericOp>())) {
    if (taken.contains(seed))
      continue;
    std::optional<RowsChain> chain = RowsChain::around(seed);
    if (!chain)
      continue;
    RowsBuilder builder(*chain);
    if (!builder.knowsExtents())
      continue;
    for (const Member &member : chain->members)
      taken.insert(member.step);
    builder.build();
  }
  // All layers share one mask, and so its count.
  cleanUp(block, [](Operation *op) {
    auto reason = op->getAttrOfType<StringAttr>(kUnfusedAttr);
    return op->getNumRegions() == 0 || (reason && reason == kCountsKeys);
  });
  separateEmpties(block);
}

} // namespace epifuse
