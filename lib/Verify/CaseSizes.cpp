#include "CaseSizes.h"

#include "llvm/ADT/Sequence.h"

#include <numeric>
#include <set>

using namespace epifuse;

static constexpr int64_t kChains = 32;
static constexpr std::array<int64_t, 2> kBands = {48, 192};
static constexpr std::array<int64_t, 4> kIdleSizes = {9, 67, 300, 1031};

namespace {
/// The part that an extent plays in a step.
enum class Axis : uint8_t { Other, Rows, Columns, Depth };

class SizeChooser {
public:
  SizeChooser(const CompiledKernel &kernel, llvm::ArrayRef<unsigned> vectorBits,
              std::mt19937_64 &random);

  /// `fixed` has `value`, and the others are edges that fit the budget.
  Sizes around(size_t fixed, int64_t value, double budget);
  /// Multiply-adds, with an allowance for filling and comparing the arrays.
  double costOf(const Sizes &sizes) const;

  /// For each run-time size.
  std::vector<std::set<int64_t>> edges;

private:
  const CompiledKernel &kernel;
  std::mt19937_64 &random;
};
} // namespace

static void forEachSize(
    const CompiledKernel &kernel,
    llvm::function_ref<void(const StepReport &, Axis, unsigned size)> visit) {
  for (const StepReport &step : kernel.steps) {
    for (auto [index, extent] : llvm::enumerate(step.extents)) {
      size_t fromEnd = step.extents.size() - 1 - index;
      Axis axis =
          step.products > 0 && fromEnd < 3
              ? std::array{Axis::Depth, Axis::Columns, Axis::Rows}[fromEnd]
              : Axis::Other;
      // Of several sizes that are collapsed into one, the rest act as batches.
      if (!extent.isProduct())
        for (unsigned size : extent.sizes())
          visit(step, axis, size);
      else if (!extent.isStatic())
        visit(step, axis, extent.sizes().back());
    }
  }
}

/// Makes a step's groups cover its depth.
static void fitGroups(const StepReport &step, Sizes &sizes) {
  if (step.products == 0)
    return;
  const Extent &depth = step.extents.back();
  int64_t length = depth.evaluate(sizes);
  if (step.groupDepth) {
    if (!step.groups.isStatic())
      sizes[step.groups.sizes().back()] =
          llvm::divideCeilSigned(length, step.groupDepth);
    else if (!depth.isStatic() && step.groups != 0)
      sizes[depth.sizes().back()] =
          (step.groups.value() - 1) * step.groupDepth +
          (length + step.groupDepth - 1) % step.groupDepth + 1;
    return;
  }
  if (length == 0)
    return;
  int64_t groups = std::max<int64_t>(step.groups.evaluate(sizes), 1);
  if (!step.groups.isStatic()) {
    while (depth.isStatic() && length % groups != 0)
      groups = std::min(groups + 1, length);
    sizes[step.groups.sizes().back()] = groups;
  }
  if (depth.isStatic() || (step.groups.isStatic() && groups == 1))
    return;
  // Half of the long groups are of a usual length.
  constexpr int64_t kUsual = 16;
  int64_t &size = sizes[depth.sizes().back()];
  int64_t unit = size > kUsual * groups && size % 2 ? kUsual * groups : groups;
  size = llvm::divideCeilSigned(size, unit) * unit;
}

/// Rounds sizes up to what the program's reshapes and groups can divide.
static Sizes makeDivisible(const CompiledKernel &kernel, Sizes sizes) {
  Sizes multiples(sizes.size(), 1);
  auto note = [&](llvm::ArrayRef<Extent> extents) {
    for (const Extent &extent : extents)
      if (!extent.isStatic() && extent.isProduct())
        multiples[extent.sizes().back()] =
            std::lcm(multiples[extent.sizes().back()], extent.divisor);
  };
  for (const StepReport &step : kernel.steps) {
    note(step.extents);
    fitGroups(step, sizes);
  }
  for (const Parameter &result : kernel.signature.results)
    note(result.shape);
  for (auto [size, multiple] : llvm::zip(sizes, multiples))
    size = llvm::divideCeilSigned(size, multiple) * multiple;
  return sizes;
}

/// The sizes that are no loop's extent, such as the length of an array that is
/// only sliced. They cost little, and a program may need them to be large.
static llvm::SmallVector<unsigned> findIdleSizes(const CompiledKernel &kernel) {
  auto idle =
      llvm::to_vector(llvm::seq<unsigned>(kernel.signature.sizes.size()));
  for (const StepReport &step : kernel.steps)
    for (const Extent &extent : step.extents)
      for (unsigned size : extent.sizes())
        llvm::erase(idle, size);
  return idle;
}

/// Every size by the part that it plays.
static Sizes sizesFor(const CompiledKernel &kernel, int64_t rows,
                      int64_t columns, int64_t depth) {
  Sizes sizes(kernel.signature.sizes.size(), 2);
  for (unsigned size : findIdleSizes(kernel))
    sizes[size] = kIdleSizes.back();
  forEachSize(kernel, [&](const StepReport &step, Axis axis, unsigned size) {
    if (axis != Axis::Other)
      sizes[size] =
          std::array{rows, columns, depth}[llvm::to_underlying(axis) - 1];
  });
  return makeDivisible(kernel, sizes);
}

SizeChooser::SizeChooser(const CompiledKernel &kernel,
                         llvm::ArrayRef<unsigned> vectorBits,
                         std::mt19937_64 &random)
    : edges(kernel.signature.sizes.size(), {0, 1, 2, 3}), kernel(kernel),
      random(random) {
  for (unsigned size : findIdleSizes(kernel))
    edges[size].insert(kIdleSizes.begin(), kIdleSizes.end());
  const Target &target = kernel.target;
  llvm::SmallVector<unsigned> lengths(vectorBits);
  if (lengths.empty())
    lengths.push_back(target.tuning.vectorBits);
  forEachSize(kernel, [&](const StepReport &step, Axis axis, unsigned size) {
    auto addEdge = [&](int64_t edge) {
      if (edge > 0)
        edges[size].insert({edge - 1, edge, edge + 1});
    };
    // The chains of a sum, and the bands of a rows step.
    if (step.products == 0 || step.rowsStep)
      addEdge(kChains);
    if (step.rowsStep)
      llvm::for_each(kBands, addEdge);
    if (axis == Axis::Depth) {
      int64_t unroll = target.tuning.unroll;
      for (int64_t edge : {unroll, 2 * unroll, 4 * unroll, step.blockDepth})
        addEdge(edge);
      edges[size].insert({5, 6, 67, (2 * step.blockDepth) + 3});
      return;
    }
    if (axis == Axis::Other) {
      if (step.products == 0)
        for (unsigned bits : lengths)
          for (unsigned registers : {1, 4, 8})
            addEdge(registers * bits / 32);
      return;
    }
    addEdge(axis == Axis::Rows ? step.blockRows : step.blockColumns);
    // Either side of the result may be the one that the vectors run along.
    for (const VariantReport &variant : step.variants) {
      for (int64_t rows : variant.rows)
        addEdge(rows);
      for (unsigned bits : lengths) {
        int64_t width =
            variant.vectors * variant.lanes * bits / target.tuning.vectorBits;
        addEdge(width);
        edges[size].insert((2 * width) + 3);
      }
    }
  });
}

double SizeChooser::costOf(const Sizes &sizes) const {
  auto volumeOf = [&](llvm::ArrayRef<Extent> extents) {
    double volume = 1;
    for (const Extent &extent : extents)
      volume *= static_cast<double>(extent.evaluate(sizes));
    return volume;
  };
  double cost = 0;
  for (const StepReport &step : kernel.steps)
    cost += volumeOf(step.extents) * std::max(step.products, 1U);
  for (const Parameter &operand : kernel.signature.operands)
    cost += volumeOf(operand.shape);
  for (const Parameter &result : kernel.signature.results)
    cost += 16 * volumeOf(result.shape);
  return cost;
}

Sizes SizeChooser::around(size_t fixed, int64_t value, double budget) {
  Sizes sizes(edges.size(), 1);
  sizes[fixed] = value;
  // In a random order, each size takes a random edge that still fits.
  auto order = llvm::to_vector(llvm::seq(sizes.size()));
  llvm::shuffle(order.begin(), order.end(), random);
  for (size_t size : order) {
    if (size == fixed)
      continue;
    Sizes fitting = {1};
    for (int64_t edge : edges[size]) {
      sizes[size] = edge;
      if (edge > 1 && costOf(sizes) <= budget)
        fitting.push_back(edge);
    }
    sizes[size] = fitting[random() % fitting.size()];
  }
  return makeDivisible(kernel, sizes);
}

/// No call can be made at which an extent such as `N - 2` is negative.
static bool isImpossible(const CompiledKernel &kernel, const Sizes &sizes) {
  auto isNegative = [&](const Extent &extent) {
    return extent.evaluate(sizes) < 0;
  };
  auto hasNegative = [&](const Parameter &parameter) {
    return llvm::any_of(parameter.shape, isNegative);
  };
  return llvm::any_of(kernel.signature.operands, hasNegative) ||
         llvm::any_of(kernel.signature.results, hasNegative) ||
         llvm::any_of(kernel.steps, [&](const StepReport &step) {
           return llvm::any_of(step.extents, isNegative);
         });
}

std::optional<Sizes> epifuse::shrink(const CompiledKernel &kernel,
                                     Sizes sizes) {
  if (sizes.empty())
    return std::nullopt;
  Sizes smaller = sizes;
  int64_t &largest = *llvm::max_element(smaller);
  largest = (largest + 1) / 2;
  smaller = makeDivisible(kernel, smaller);
  if (llvm::sum_of(smaller) >= llvm::sum_of(sizes) ||
      isImpossible(kernel, smaller))
    return std::nullopt;
  return smaller;
}

CaseSizes epifuse::chooseCaseSizes(const CompiledKernel &kernel,
                                   llvm::ArrayRef<unsigned> vectorBits,
                                   const std::set<int64_t> &limits,
                                   double budget, std::mt19937_64 &random) {
  // A longer table is a vocabulary, which limits no size.
  constexpr int64_t kLongestLimit = 2048;
  SizeChooser chooser(kernel, vectorBits, random);
  size_t count = kernel.signature.sizes.size();
  for (std::set<int64_t> &own : chooser.edges)
    for (int64_t limit : limits)
      if (limit <= kLongestLimit)
        own.insert({limit, limit + 1});
  std::set<Sizes> edges = {Sizes(count, 0),
                           makeDivisible(kernel, Sizes(count, 1))};
  for (size_t size = 0; size < count; ++size)
    for (int64_t edge : chooser.edges[size])
      for (double share : {1024, 128})
        edges.insert(chooser.around(size, edge, budget / share));

  CaseSizes cases;
  cases.edges.assign(edges.begin(), edges.end());
  llvm::sort(cases.edges, [&](const Sizes &a, const Sizes &b) {
    return std::pair(chooser.costOf(a), a) < std::pair(chooser.costOf(b), b);
  });
  for (int64_t depth : {1, 2, 3, 1, 2, 5})
    cases.shallow.push_back(sizesFor(kernel, 7 + depth, 33 + depth, depth));
  int64_t blockDepth = 0;
  for (const StepReport &step : kernel.steps)
    blockDepth = std::max(blockDepth, step.blockDepth);
  cases.large = {
      sizesFor(kernel, 131, 149, std::max<int64_t>(blockDepth + 11, 113)),
      sizesFor(kernel, 3, 1031, 677)};

  for (std::vector<Sizes> *list : {&cases.edges, &cases.shallow, &cases.large})
    llvm::erase_if(
        *list, [&](const Sizes &sizes) { return isImpossible(kernel, sizes); });

  // A whole model affords fewer rows than one layer.
  auto fit = [&](std::vector<Sizes> &list, double allowance) {
    for (Sizes &sizes : list)
      while (chooser.costOf(sizes) > allowance) {
        std::optional<Sizes> smaller = shrink(kernel, sizes);
        if (!smaller)
          break;
        sizes = *smaller;
      }
  };
  fit(cases.shallow, budget / 4);
  fit(cases.large, 2 * budget);

  // The first of each list stays, and the edges get as far as a sum that is
  // not empty, whatever they cost.
  auto trim = [&](std::vector<Sizes> &list, size_t kept, double allowance) {
    kept = std::min(kept, list.size());
    while (kept < list.size() && chooser.costOf(list[kept]) <= allowance)
      allowance -= chooser.costOf(list[kept++]);
    cases.leftOut += list.size() - kept;
    list.resize(kept);
  };
  auto firstFull = llvm::find_if(cases.edges, [](const Sizes &sizes) {
    return !llvm::is_contained(sizes, 0);
  });
  trim(cases.edges, firstFull - cases.edges.begin() + 1, 2 * budget);
  trim(cases.shallow, 1, budget);
  trim(cases.large, 0, 4 * budget);
  return cases;
}

std::vector<Sizes> epifuse::chooseTimingSizes(const CompiledKernel &kernel) {
  std::vector<Sizes> timings;
  for (const Sizes &sizes :
       {sizesFor(kernel, 256, 256, 256), sizesFor(kernel, 64, 64, 64),
        sizesFor(kernel, 1, 512, 512)})
    if (!llvm::is_contained(timings, sizes))
      timings.push_back(sizes);
  return timings;
}
