// Ops that combine the elements along axes. Narrow types are widened first.

#include "../Functions.h"
#include "Families.h"
#include "Formulas.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

namespace {
/// The input of a Reduce op, widened, and the axes that it names.
struct Reduced {
  explicit Reduced(const Call &call);
  Reduced(TensorBuilder &build, Tensor x, SmallVector<int64_t> axes, bool keeps)
      : build(build), x(std::move(x)), axes(std::move(axes)), keeps(keeps) {}

  Tensor by(TensorBuilder::Reduction reduction, const Tensor &terms) const {
    return axes.empty() ? terms : build.reduce(terms, axes, keeps, reduction);
  }
  Tensor sumOfSquares() const {
    return by(layers::sum, multiply(build, x, x, x.type));
  }

  TensorBuilder &build;
  Tensor x;
  SmallVector<int64_t> axes;
  bool keeps;
};
} // namespace

Reduced::Reduced(const Call &call)
    : build(call.build), x(convert(build, call[0], widened(call[0].type))),
      keeps(call.integer("keepdims", 1) != 0) {
  for (int64_t axis : call.constants(1, "axes"))
    axes.push_back(static_cast<int64_t>(call.resolve(axis, x.rank())));
  if (axes.empty() && call.integer("noop_with_empty_axes", 0) == 0)
    axes = llvm::to_vector(llvm::seq<int64_t>(x.rank()));
  llvm::sort(axes);
  axes.erase(llvm::unique(axes), axes.end());
}

template <Tensor (*Formula)(const Reduced &), bool NeedsFloats = false>
static Tensor reduceOp(Call &call) {
  if (NeedsFloats && !call.areFloats(call[0]))
    return {};
  Tensor result = Formula(Reduced(call));
  if (call[0].isBool)
    return compare(call.build, ">", result, call.build.scalar(0, result.type));
  return convert(call.build, result, call[0].type);
}

/// A list of sizes gives a size, as for `x.numel()`.
static Tensor combine(const Reduced &r, StringRef function,
                      TensorBuilder::Reduction reduction) {
  Shape sizes = integersOf(r.x).value_or(Shape());
  if (integersOf(r.x) && (function == "+" || function == "*"))
    sizes.push_back(function == "*" ? 1 : 0);
  std::optional<Extent> result;
  if (!sizes.empty() && r.axes.size() == r.x.rank())
    result = sizes.pop_back_val();
  for (const Extent &size : sizes)
    result = result ? combineSizes(function, *result, size) : result;
  if (!result || !result->isValid())
    return r.by(reduction, r.x);
  return r.build.integers({*result}, Shape(r.keeps ? r.x.rank() : 0, 1),
                          r.x.type);
}

static Tensor sum(const Reduced &r) { return combine(r, "+", layers::sum); }
static Tensor max(const Reduced &r) {
  return combine(r, "maximum", layers::max);
}
static Tensor min(const Reduced &r) {
  return combine(r, "minimum", layers::min);
}

static Tensor product(const Reduced &r) {
  return combine(r, "*", [&](ArrayBuilder &arrays, Value x, auto axes) {
    return arrays.reduce(x, axes, arrays.scalar(1, r.x.type),
                         findFunction("*")->build);
  });
}

static Tensor mean(const Reduced &r) {
  if (isFloat(r.x.type))
    return r.by(layers::mean, r.x);
  Extent count = 1;
  for (int64_t axis : r.build.hasFailed() ? ArrayRef<int64_t>() : r.axes)
    count = count * r.x.shape[axis];
  return divide(r.build, sum(r), r.build.integers({count}, {}, r.x.type),
                r.x.type);
}

static Tensor sumOfSquares(const Reduced &r) { return r.sumOfSquares(); }

static Tensor sumOfMagnitudes(const Reduced &r) {
  return r.by(layers::sum, applyFunction(r.build, "abs", r.x));
}

static Tensor length(const Reduced &r) {
  return applyFunction(r.build, "sqrt", r.sumOfSquares());
}

static Tensor logSum(const Reduced &r) {
  return applyFunction(r.build, "log", sum(r));
}

/// The maximum is taken out, unless it is infinite.
static Tensor logSumExp(const Reduced &r) {
  TensorBuilder &build = r.build;
  Tensor greatest = build.reduce(r.x, r.axes, /*keeps=*/true, layers::max);
  Tensor shift =
      where(build,
            compare(build, "<", applyFunction(build, "abs", greatest),
                    build.scalar(INFINITY)),
            greatest, build.scalar(0));
  Tensor total = r.by(layers::sum,
                      applyFunction(build, "exp", subtract(build, r.x, shift)));
  return add(build, applyFunction(build, "log", total),
             build.reshape(shift, total.shape));
}

/// Over the batch and the pixels, unless it names its axes.
static Tensor meanVarianceNormalization(Call &call) {
  TensorBuilder &build = call.build;
  if (!call.areFloats(call[0]))
    return {};
  Reduced r(call);
  if (!call.has("axes"))
    r.axes = {0, 2, static_cast<int64_t>(call.resolve(3, r.x.rank()))};
  Tensor centred = subtract(build, r.x, mean(r));
  Tensor deviation = applyFunction(
      build, "sqrt", r.by(layers::mean, multiply(build, centred, centred)));
  return divide(
      build, centred,
      add(build, deviation, build.scalar(call.real("epsilon", 1e-9F))),
      call[0].type);
}

Tensor findExtremum(TensorBuilder &build, const Tensor &x, size_t axis,
                    layers::Extremum which, bool keeps, bool takesLast) {
  if (!build.hasFailed() && x.shape[axis] == 0)
    return build.fail("its axis is empty");
  Tensor result = build.reduce(
      convert(build, x, widened(x.type)), static_cast<int64_t>(axis), keeps,
      [&](ArrayBuilder &arrays, Value x, ArrayRef<int64_t> axes) {
        return layers::findExtremum(arrays, x, axes[0], which, takesLast);
      });
  result.type = ElementType::I64;
  return result;
}

template <layers::Extremum Which>
static Tensor findExtremumOp(Call &call) {
  return findExtremum(call.build, call[0],
                      call.resolve(call.integer("axis", 0), call[0].rank()),
                      Which, call.integer("keepdims", 1) != 0,
                      call.integer("select_last_index", 0) != 0);
}

/// Each result is a reduction of its own, over a new axis in front of the given
/// one, in which `neutral` stands for what does not count. That takes the
/// square of the length, but it has the order of a scan.
static Tensor accumulate(const Call &call, ArrayRef<int64_t> given,
                         Tensor (*formula)(const Reduced &), double neutral) {
  TensorBuilder &build = call.build;
  Tensor x = convert(build, call[0], widened(call[0].type));
  if (given.size() != 1)
    return build.fail("it needs one axis");
  size_t axis = call.resolve(given[0], x.rank());
  if (build.hasFailed())
    return {};
  Shape square = x.shape;
  square.insert(square.begin() + axis, x.shape[axis]);
  Shape terms = square;
  terms[axis + 1] = 1;
  std::string symbol = call.integer("reverse", 0) != 0 ? ">" : "<";
  if (call.integer("exclusive", 0) == 0)
    symbol += '=';
  Tensor from = build.positions(square, axis, ElementType::I32);
  Tensor counts = compare(build, symbol, from,
                          build.positions(square, axis + 1, ElementType::I32));
  Tensor masked = where(build, counts, build.reshape(x, terms),
                        build.scalar(neutral, x.type));
  return convert(
      build,
      formula({build, masked, {static_cast<int64_t>(axis)}, /*keeps=*/false}),
      call[0].type);
}

template <Tensor (*Formula)(const Reduced &), int Neutral>
static Tensor cumulative(Call &call) {
  return accumulate(call, call.constants(1, "axis"), Formula, Neutral);
}

static Tensor logCumSumExp(Call &call) {
  return call.areFloats(call[0])
             ? accumulate(call, call.integer("axis", 0), logSumExp, -INFINITY)
             : Tensor();
}

ArrayRef<Op> reductionOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"ArgMax", findExtremumOp<layers::Extremum::Greatest>},
      {"ArgMin", findExtremumOp<layers::Extremum::Least>},
      {"CumProd", cumulative<product, 1>},
      {"CumSum", cumulative<sum, 0>},
      {"LogCumSumExp", logCumSumExp},
      {"MeanVarianceNormalization", meanVarianceNormalization},
      {"ReduceL1", reduceOp<sumOfMagnitudes>},
      {"ReduceL2", reduceOp<length, /*NeedsFloats=*/true>},
      {"ReduceLogSum", reduceOp<logSum, /*NeedsFloats=*/true>},
      {"ReduceLogSumExp", reduceOp<logSumExp, /*NeedsFloats=*/true>},
      {"ReduceMax", reduceOp<max>},
      {"ReduceMean", reduceOp<mean>},
      {"ReduceMin", reduceOp<min>},
      {"ReduceProd", reduceOp<product>},
      {"ReduceSum", reduceOp<sum>},
      {"ReduceSumSquare", reduceOp<sumOfSquares>},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
