// The ops of the domain ai.onnx.ml with which skl2onnx writes scikit-learn's
// linear models, perceptrons and scalers. They compute in f32.

#include "Families.h"
#include "Product.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

static Tensor featuresOf(const Call &call) {
  return convert(call.build, call[0], ElementType::F32);
}

/// An attribute that has one number for all of `x`, or one for each column.
static Tensor readByColumn(const Call &call, StringRef name, const Tensor &x) {
  Tensor numbers = readFloats(call, name);
  if (!numbers)
    return call.build.fail("it lacks the attribute '" + name + "'");
  call.build.broadcastTo(numbers, x.shape);
  return numbers;
}

static Tensor scaler(Call &call) {
  Tensor x = featuresOf(call);
  Tensor centred = subtract(call.build, x, readByColumn(call, "offset", x));
  return multiply(call.build, centred, readByColumn(call, "scale", x));
}

static Tensor imputer(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  if (!call.areFloats(x))
    return {};
  float missing = call.real("replaced_value_float", 0);
  Tensor isMissing = std::isnan(missing)
                         ? compare(build, "!=", x, x)
                         : compare(build, "==", x, build.scalar(missing));
  return where(build, isMissing, readByColumn(call, "imputed_value_floats", x),
               x);
}

static Tensor binarizer(Call &call) {
  TensorBuilder &build = call.build;
  Tensor isAbove = compare(build, ">", featuresOf(call),
                           build.scalar(call.real("threshold", 0)));
  return convert(build, isAbove, call[0].type);
}

/// A row whose norm is 0 stays as it is.
static Tensor normalizer(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = featuresOf(call);
  StringRef kind = call.text("norm", "MAX");
  if (!llvm::is_contained({"MAX", "L1", "L2"}, kind) || x.rank() == 0 ||
      x.rank() > 2)
    return build.fail("it takes a vector or a matrix, and the norm MAX, L1 or "
                      "L2");
  Tensor norm = build.reduce(kind == "L2" ? multiply(build, x, x)
                                          : applyFunction(build, "abs", x),
                             std::ssize(x.shape) - 1, /*keeps=*/true,
                             kind == "MAX" ? layers::max : layers::sum);
  if (kind == "L2")
    norm = applyFunction(build, "sqrt", norm);
  return divide(build, x,
                where(build, compare(build, "==", norm, build.scalar(0)),
                      build.scalar(1), norm));
}

/// A vector gives a matrix of one row.
static Tensor arrayFeatureExtractor(Call &call) {
  TensorBuilder &build = call.build;
  if (call[0].rank() == 0)
    return build.fail("it takes a tensor with at least one axis");
  Tensor places = build.reshape(call[1], {build.product(call[1].shape)});
  return build.withRank(build.gather(call[0], call[0].rank() - 1, places), 2);
}

/// The coefficients are a row for each of the `targets`.
static Tensor predict(const Call &call, int64_t targets) {
  TensorBuilder &build = call.build;
  Tensor x = build.withRank(featuresOf(call), 2);
  Tensor coefficients = readFloats(call, "coefficients");
  if (!coefficients || targets < 1 || x.rank() != 2 ||
      coefficients.shape[0].value() % targets != 0)
    return build.fail("it takes a matrix, and as many coefficients for each "
                      "target");
  Tensor rows = build.reshape(
      coefficients, {targets, coefficients.shape[0].value() / targets});
  Tensor scores = multiplyMatrices(build, x, transposeMatrices(build, rows));
  if (!call.has("intercepts"))
    return scores;
  return add(build, scores, readByColumn(call, "intercepts", scores));
}

static Tensor transformScores(const Call &call, const Tensor &scores) {
  StringRef name = call.text("post_transform", "NONE");
  if (name == "NONE")
    return scores;
  if (name == "LOGISTIC")
    return applyFunction(call.build, "sigmoid", scores);
  if (name == "SOFTMAX")
    return softmax(call.build, scores, 1);
  return call.build.fail("its post_transform " + name + " is not supported");
}

static Tensor linearRegressor(Call &call) {
  return transformScores(call, predict(call, call.integer("targets", 1)));
}

/// Where the classes are strings, a label is the class's position among them.
static Tensor linearClassifier(Call &call) {
  TensorBuilder &build = call.build;
  auto labels =
      llvm::to_vector_of<Extent, 4>(call.integers("classlabels_ints"));
  if (const auto *names = call.attributes.lookup("classlabels_strings"))
    labels.append(llvm::to_vector_of<Extent, 4>(
        llvm::seq<int64_t>(names->strings_size())));
  Tensor intercepts = readFloats(call, "intercepts");
  if (labels.size() < 2 ||
      (intercepts && intercepts.shape[0] != std::ssize(labels)))
    return build.fail("it needs at least two classes, and coefficients and an "
                      "intercept for each");
  Tensor scores = predict(call, std::ssize(labels));
  call.moreOutputs = {transformScores(call, scores)};
  return build.gather(
      build.integers(labels, {std::ssize(labels)}), 0,
      findExtremum(build, scores, 1, layers::Extremum::Greatest));
}

ArrayRef<Op> machineLearningOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"ai.onnx.ml.ArrayFeatureExtractor", arrayFeatureExtractor},
      {"ai.onnx.ml.Binarizer", binarizer},
      {"ai.onnx.ml.Imputer", imputer},
      {"ai.onnx.ml.LinearClassifier", linearClassifier},
      {"ai.onnx.ml.LinearRegressor", linearRegressor},
      {"ai.onnx.ml.Normalizer", normalizer},
      {"ai.onnx.ml.Scaler", scaler},
      // C has no maps, so the probabilities stay a matrix.
      {"ai.onnx.ml.ZipMap", [](Call &call) { return call[0]; }},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
