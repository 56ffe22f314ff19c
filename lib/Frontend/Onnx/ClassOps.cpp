// Ops between scores and the numbers of classes: the best ones, one-hot rows
// and the losses.

#include "Families.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

static Tensor oneHot(Call &call) {
  TensorBuilder &build = call.build;
  std::optional<Shape> depth =
      integersOf(convert(build, call[1], ElementType::I64));
  if (!depth || depth->size() != 1)
    return build.fail("its depth must be constant or follow from Shape");
  size_t axis = call.resolve(call.integer("axis", -1), call[0].rank() + 1);
  if (!build.expect(call[2], {2}, "its values"))
    return {};
  Shape shape = call[0].shape;
  shape.insert(shape.begin() + axis, 1);
  Tensor given =
      build.reshape(convert(build, call[0], ElementType::I64), shape);
  Tensor index =
      where(build, compare(build, "<", given, build.integers({0}, {})),
            add(build, given, build.integers(*depth, {}), given.type), given);
  shape[axis] = depth->front();
  Tensor isHot = compare(build, "==", index, build.positions(shape, axis));
  Tensor off = build.slice(call[2], 0, 0, 1);
  return where(build, isHot, build.slice(call[2], 0, 1, 1), off);
}

/// Before opset 13, all axes from `axis` on count as one.
static Tensor hardmax(Call &call) {
  TensorBuilder &build = call.build;
  bool isOld = call.opset < 13;
  size_t axis =
      call.resolve(call.integer("axis", isOld ? 1 : -1), call[0].rank());
  if (!call.areFloats(call[0]))
    return {};
  Shape shape = call[0].shape;
  if (isOld) {
    shape[axis] = build.product(ArrayRef(shape).drop_front(axis));
    shape.truncate(axis + 1);
  }
  Tensor best = findExtremum(build, build.reshape(call[0], shape), axis,
                             layers::Extremum::Greatest, /*keeps=*/true);
  Tensor isBest = compare(build, "==", best, build.positions(shape, axis));
  return build.reshape(convert(build, isBest, call[0].type), call[0].shape);
}

/// Each round finds the best of what ranks behind the last round's find. A NaN
/// ranks as +infinity.
static Tensor topK(Call &call) {
  constexpr int64_t kMostRounds = 32;
  TensorBuilder &build = call.build;
  Tensor x = convert(build, call[0], widened(call[0].type));
  size_t axis = call.resolve(call.integer("axis", -1), x.rank());
  SmallVector<int64_t> count =
      call[1] ? call.constants(1, "k") : SmallVector{call.integer("k", 0)};
  if (build.hasFailed() || count.size() != 1 || count[0] < 1 ||
      count[0] > kMostRounds)
    return build.fail("its k must be from 1 to " + Twine(kMostRounds));
  // That many must exist.
  if (!build.slice(x, axis, 0, count[0]))
    return {};
  if (isFloat(x.type))
    x = where(build, compare(build, "==", x, x), x, build.scalar(INFINITY));
  bool takesLargest = call.integer("largest", 1) != 0;
  auto [least, greatest] = rangeOf(isFloat(x.type) ? ElementType::I32 : x.type);
  Tensor worst =
      isFloat(x.type)
          ? build.scalar(takesLargest ? -INFINITY : INFINITY)
          : build.integers({takesLargest ? least : greatest}, {}, x.type);
  Tensor places = build.positions(x.shape, axis);
  Tensor nowhere = build.integers({INT64_MAX}, {});
  auto reduce = [&](const Tensor &terms, TensorBuilder::Reduction reduction) {
    return build.reduce(terms, static_cast<int64_t>(axis), /*keeps=*/true,
                        reduction);
  };
  Tensor remains = build.scalar(1, ElementType::U8);
  std::vector<Tensor> found;
  while (std::ssize(found) < count[0]) {
    Tensor best = reduce(where(build, remains, x, worst),
                         takesLargest ? layers::max : layers::min);
    Tensor ties = compare(build, "==", x, best);
    Tensor candidates = where(build, remains, places, nowhere);
    found.push_back(
        reduce(where(build, ties, candidates, nowhere), layers::min));
    Tensor isLater = compare(build, ">", places, found.back());
    remains = where(build, ties, isLater,
                    compare(build, takesLargest ? "<" : ">", x, best));
  }
  call.moreOutputs = {build.concat(found, axis)};
  return gatherElements(build, call[0], axis, call.moreOutputs[0]);
}

/// The negative log likelihood, of logarithms in f32 with the classes along
/// axis 1.
static Tensor lossOf(const Call &call, const Tensor &logarithms) {
  TensorBuilder &build = call.build;
  StringRef reduction = call.text("reduction", "mean");
  if (!call.areFloats({call[0], call[2]}) || logarithms.rank() < 2 ||
      !llvm::is_contained({"none", "sum", "mean"}, reduction))
    return build.fail("it takes a batch of classes, and the reduction none, "
                      "sum or mean");
  Shape shape = logarithms.shape;
  shape.erase(shape.begin() + 1);
  Tensor labels = call[1];
  if (!build.expect(labels, shape, "its labels") ||
      (call[2] && !build.expect(call[2], {logarithms.shape[1]}, "its weights")))
    return {};
  Tensor counts = build.scalar(1, ElementType::U8);
  if (call.has("ignore_index")) {
    counts = compare(build, "!=", convert(build, labels, ElementType::I64),
                     build.integers({call.integer("ignore_index", 0)}, {}));
    labels = where(build, counts, labels, build.scalar(0, labels.type));
  }
  Shape apart = logarithms.shape;
  apart[1] = 1;
  Tensor picked = build.reshape(
      gatherElements(build, logarithms, 1, build.reshape(labels, apart)),
      shape);
  Tensor weights =
      call[2] ? convert(build, build.gather(call[2], 0, labels), picked.type)
              : build.broadcastTo(build.scalar(1), shape);
  Tensor zero = build.scalar(0);
  Tensor loss =
      where(build, counts,
            subtract(build, zero, multiply(build, picked, weights)), zero);
  auto total = [&](const Tensor &terms) {
    return build.reduce(terms,
                        llvm::to_vector(llvm::seq<int64_t>(shape.size())),
                        /*keeps=*/false, layers::sum);
  };
  if (reduction != "none")
    loss = total(loss);
  if (reduction == "mean")
    loss = divide(build, loss, total(where(build, counts, weights, zero)));
  return convert(build, loss, call[0].type);
}

static Tensor negativeLogLikelihoodLoss(Call &call) {
  return lossOf(call, convert(call.build, call[0], ElementType::F32));
}

static Tensor softmaxCrossEntropyLoss(Call &call) {
  TensorBuilder &build = call.build;
  Tensor scores = convert(build, call[0], ElementType::F32);
  Tensor logarithms = logSoftmax(build, scores, call.resolve(1, scores.rank()));
  call.moreOutputs = {convert(build, logarithms, call[0].type)};
  return lossOf(call, logarithms);
}

ArrayRef<Op> classOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Hardmax", hardmax},
      {"NegativeLogLikelihoodLoss", negativeLogLikelihoodLoss},
      {"OneHot", oneHot},
      {"SoftmaxCrossEntropyLoss", softmaxCrossEntropyLoss},
      {"TopK", topK},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
