#include "MemoryPlan.h"

#include "epifuse/Codegen/Emit/Views.h"
#include "epifuse/Transforms/Aliases.h"

#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "mlir/IR/TypeUtilities.h"

#include <map>
#include <set>

using namespace mlir;

namespace epifuse {

/// Orders of buffers are compared with every run-time size at each of these: a
/// single input, and a batch or a prompt.
static constexpr int64_t kLikelySizes[] = {1, 128};
/// Beyond any memory, and small enough to be added up.
static constexpr int64_t kMostBytes = int64_t{1} << 61;

std::optional<unsigned> returnedAs(Value tensor) {
  for (OpOperand &use : tensor.getUses())
    if (isa<func::ReturnOp>(use.getOwner()))
      return use.getOperandNumber();
  return std::nullopt;
}

static Value withoutReshapes(Value tensor) {
  while (isReshape(tensor.getDefiningOp()))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

MemoryPlan::MemoryPlan(func::FuncOp function)
    : steps(function.getOps<StepOpInterface>()) {
  for (auto [number, step] : llvm::enumerate(steps))
    numbers[step] = number;
}

unsigned MemoryPlan::lastReaderOf(Value tensor) const {
  unsigned last = numbers.lookup(tensor.getDefiningOp());
  for (Operation *user : tensor.getUsers())
    last = std::max(last, isAlias(user) ? lastReaderOf(user->getResult(0))
                                        : numbers.lookup(user));
  if (auto concat = tensor.getDefiningOp<tensor::ConcatOp>())
    for (Value piece : concat.getInputs())
      last = std::max(last, lastReaderOf(withoutReshapes(piece)));
  return last;
}

bool MemoryPlan::mayTakeOver(OpResult result, Value tensor) const {
  auto step = cast<StepOpInterface>(result.getOwner());
  if (findUseAsPiece(result) || tensor.getDefiningOp<tensor::ConcatOp>() ||
      lastReaderOf(tensor) != numbers.lookup(step) ||
      tensor.getDefiningOp() == step ||
      bytesOf(getElementTypeOrSelf(tensor)) !=
          bytesOf(getElementTypeOrSelf(result)))
    return false;
  OpOperand *own = step.getDpsInitOperand(result.getResultNumber());
  bool accumulates = step.getRole(*own) == Role::Accumulator;
  return llvm::all_of(step->getOpOperands(), [&](OpOperand &operand) {
    if (withoutReshapes(operand.get()) != tensor)
      return withoutAliases(operand.get()) != tensor;
    return accumulates ? &operand == own
                       : step.readsAhead(operand, *own) &&
                             step.getMapOf(operand) == step.getMapOf(*own);
  });
}

/// A buffer for each chain of results that overwrite each other.
void MemoryPlan::gatherBuffers() {
  DenseMap<Value, size_t> holderOf;
  for (auto [number, step] : llvm::enumerate(steps))
    for (OpResult result : step->getResults()) {
      Value whole = wholeOf(result);
      if (returnedAs(whole) || holderOf.contains(whole))
        continue;
      size_t holder = buffers.size();
      for (Value operand : step->getOperands()) {
        auto held = holderOf.find(withoutReshapes(operand));
        if (held == holderOf.end() || !mayTakeOver(result, held->first))
          continue;
        holder = held->second;
        holderOf.erase(held);
        break;
      }
      if (holder == buffers.size())
        buffers.push_back({.first = static_cast<unsigned>(number)});
      buffers[holder].tensors.push_back(whole);
      buffers[holder].last = lastReaderOf(whole);
      holderOf[whole] = holder;
    }
}

bool takesOver(OpResult result, Value tensor) {
  auto holderOf = [](Value value) -> int64_t {
    Operation *op = value.getDefiningOp();
    auto placement =
        op ? op->getAttrOfType<PlacementAttr>(kPlacementAttr) : nullptr;
    if (!placement || returnedAs(value) || findUseAsPiece(value))
      return -1;
    return placement.getResults()[cast<OpResult>(value).getResultNumber()];
  };
  return holderOf(result) >= 0 &&
         holderOf(result) == holderOf(withoutReshapes(tensor));
}

Indices MemoryPlan::stack(ArrayRef<Index> bytes, Combine sum,
                          Combine greater) const {
  Indices tops(steps.size(), 0);
  auto highestOf = [&](ArrayRef<Index> range) {
    Index highest = 0;
    SmallVector<Index> seen;
    for (Index top : range)
      if (llvm::none_of(seen, [&](Index other) { return other.isSameAs(top); }))
        highest = greater(highest, seen.emplace_back(top));
    return highest;
  };
  Indices offsets;
  for (auto [buffer, size] : llvm::zip_equal(buffers, bytes)) {
    auto alive = MutableArrayRef(tops).slice(buffer.first,
                                             buffer.last - buffer.first + 1);
    llvm::fill(alive, sum(offsets.emplace_back(highestOf(alive)), size));
  }
  offsets.push_back(highestOf(tops));
  return offsets;
}

std::optional<Indices> MemoryPlan::bytesAt(const InferredShapes &shapes,
                                           ValueOfSize valueOf) const {
  auto valuesOf = [&](ArrayRef<Extent> shape) {
    return llvm::map_to_vector(shape, [&](const Extent &extent) {
      if (!extent.isStatic() && !valueOf)
        return ShapedType::kDynamic;
      Extent value =
          extent.substitute([&](unsigned size) { return valueOf(size); });
      return std::max<int64_t>(value.value(), 0);
    });
  };
  Indices all;
  for (const Buffer &buffer : buffers) {
    if (buffer.tensors.empty()) {
      StepOpInterface step = steps[buffer.first];
      std::optional<int64_t> bytes =
          step.boundScratchBytes(valuesOf(shapes.extentsOf(step)));
      if (!bytes && !valueOf)
        return std::nullopt;
      all.push_back(bytes.value_or(kMostBytes));
      continue;
    }
    Value tensor = buffer.tensors.front();
    uint64_t bytes = bytesOf(getElementTypeOrSelf(tensor));
    for (int64_t extent : valuesOf(shapes.shapeOf(tensor))) {
      if (ShapedType::isDynamic(extent))
        return std::nullopt;
      bytes = llvm::SaturatingMultiply<uint64_t>(bytes, extent);
    }
    all.push_back(roundUp(std::min<uint64_t>(bytes, kMostBytes), kCacheLine));
  }
  return all;
}

static int64_t topOf(const MemoryPlan &plan, ArrayRef<Index> bytes) {
  auto sum = [](Index x, Index y) { return min(x + y, kMostBytes); };
  auto greater = [](Index x, Index y) { return max(x, y); };
  return *plan.stack(bytes, sum, greater).back().constant();
}

std::optional<int64_t> MemoryPlan::measure(const InferredShapes &shapes,
                                           ValueOfSize valueOf) const {
  std::optional<Indices> bytes = bytesAt(shapes, valueOf);
  int64_t top = bytes ? topOf(*this, *bytes) : kMostBytes;
  return top < kMostBytes ? std::optional(top) : std::nullopt;
}

/// The height of each buffer, if each takes the lowest level that is free when
/// it is written. Scratch memory goes between the first two levels.
static SmallVector<int64_t> heightsByLevel(ArrayRef<Buffer> buffers) {
  SmallVector<int64_t> heights;
  SmallVector<unsigned> busyUntil;
  for (const Buffer &buffer : buffers) {
    if (buffer.tensors.empty()) {
      heights.push_back(1);
      continue;
    }
    auto *level = llvm::find_if(
        busyUntil, [&](unsigned last) { return last < buffer.first; });
    if (level == busyUntil.end())
      level = &busyUntil.emplace_back();
    *level = buffer.last;
    heights.push_back(2 * (level - busyUntil.begin()));
  }
  return heights;
}

using Range = std::pair<int64_t, int64_t>;

/// Adds to sorted `ranges` one that overlaps none of them. Those that touch
/// are joined, so a thousand buffers on top of each other are one range.
static void addRange(SmallVectorImpl<Range> &ranges, Range added) {
  Range *above = llvm::lower_bound(ranges, added);
  if (above != ranges.end() && above->first == added.second) {
    added.second = above->second;
    above = ranges.erase(above);
  }
  if (above != ranges.begin() && above[-1].second == added.first)
    above[-1].second = added.second;
  else
    ranges.insert(above, added);
}

/// The offset of each buffer, if the largest go first, each into the lowest gap
/// that holds it. That suits long-lived results of very different sizes.
static SmallVector<int64_t> heightsBySize(ArrayRef<Buffer> buffers,
                                          ArrayRef<Index> bytes,
                                          size_t stepCount) {
  auto sizeOf = [&](size_t buffer) { return *bytes[buffer].constant(); };
  auto order = llvm::to_vector(llvm::seq(buffers.size()));
  std::ranges::sort(order, {},
                    [&](size_t i) { return std::pair(-sizeOf(i), i); });
  SmallVector<int64_t> heights(buffers.size());
  std::vector<SmallVector<Range>> takenInStep(stepCount);
  for (size_t number : order) {
    const Buffer &buffer = buffers[number];
    auto alive = MutableArrayRef(takenInStep)
                     .slice(buffer.first, buffer.last - buffer.first + 1);
    std::set<Range> taken;
    for (ArrayRef<Range> ranges : alive)
      taken.insert(ranges.begin(), ranges.end());
    int64_t &height = heights[number];
    for (auto [begin, end] : taken)
      if (begin < height + sizeOf(number))
        height = std::max(height, end);
    for (auto &ranges : alive)
      addRange(ranges, {height, std::min(height + sizeOf(number), kMostBytes)});
  }
  return heights;
}

MemoryPlan MemoryPlan::choose(func::FuncOp function,
                              const InferredShapes &shapes) {
  MemoryPlan unordered(function);
  unordered.gatherBuffers();
  for (unsigned step : llvm::seq<unsigned>(unordered.steps.size()))
    unordered.buffers.push_back({.first = step, .last = step});
  auto likelyBytes = llvm::map_to_vector(kLikelySizes, [&](int64_t size) {
    return *unordered.bytesAt(shapes, [&](unsigned) { return size; });
  });

  // The product of the tops weighs small and large sizes alike.
  std::optional<std::pair<double, MemoryPlan>> best;
  for (ArrayRef<int64_t> heights :
       {heightsByLevel(unordered.buffers),
        heightsBySize(unordered.buffers, likelyBytes.back(),
                      unordered.steps.size())}) {
    auto order = llvm::to_vector(llvm::seq(heights.size()));
    std::ranges::sort(order, {},
                      [&](size_t i) { return std::pair(heights[i], i); });
    MemoryPlan plan = unordered;
    for (auto [buffer, number] : llvm::zip_equal(plan.buffers, order))
      buffer = unordered.buffers[number];
    double cost = 1;
    for (const Indices &bytes : likelyBytes)
      cost *= static_cast<double>(
          1 + topOf(plan, llvm::map_to_vector(
                              order, [&](size_t i) { return bytes[i]; })));
    if (!best || cost < best->first)
      best.emplace(cost, std::move(plan));
  }
  return std::move(best->second);
}

void MemoryPlan::record() const {
  SmallVector<unsigned> scratch(steps.size());
  DenseMap<Value, int64_t> holderOf;
  for (auto [number, buffer] : llvm::enumerate(buffers)) {
    if (buffer.tensors.empty())
      scratch[buffer.first] = number;
    for (Value tensor : buffer.tensors)
      holderOf[tensor] = number;
  }
  for (auto [step, own] : llvm::zip_equal(steps, scratch)) {
    auto results = llvm::map_to_vector(step->getResults(), [&](Value result) {
      return holderOf.lookup_or(wholeOf(result), -1);
    });
    step->setAttr(kPlacementAttr,
                  PlacementAttr::get(step->getContext(), own, results));
  }
}

FailureOr<MemoryPlan> MemoryPlan::read(func::FuncOp function) {
  MemoryPlan plan(function);
  std::map<int64_t, Buffer> numbered;
  for (auto [index, step] : llvm::enumerate(plan.steps)) {
    auto number = static_cast<unsigned>(index);
    auto placement = step->getAttrOfType<PlacementAttr>(kPlacementAttr);
    auto refuse = [&] {
      return emitError(step->getLoc(), "this step's placement would overwrite "
                                       "what is still needed; run "
                                       "epifuse-plan-memory again");
    };
    if (!placement || !numbered
                           .emplace(placement.getScratch(),
                                    Buffer{.first = number, .last = number})
                           .second)
      return refuse();
    for (auto [result, holder] :
         llvm::zip_equal(step->getResults(), placement.getResults())) {
      Value whole = wholeOf(result);
      if (returnedAs(whole))
        continue;
      auto [entry, isNew] = numbered.emplace(holder, Buffer{.first = number});
      Buffer &buffer = entry->second;
      if (llvm::is_contained(buffer.tensors, whole))
        continue;
      if (!isNew && (buffer.tensors.empty() ||
                     !plan.mayTakeOver(result, buffer.tensors.back())))
        return refuse();
      buffer.tensors.push_back(whole);
      buffer.last = plan.lastReaderOf(whole);
    }
  }
  llvm::append_range(plan.buffers, llvm::make_second_range(numbered));
  return plan;
}

} // namespace epifuse
