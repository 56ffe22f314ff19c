// All convolutions are one: as with products, those on integers dequantize
// their inputs, and a convolution of two dequantized tensors sums the bytes.

#include "../TransposedConvolution.h"
#include "Product.h"
#include "Sliding.h"
#include "epifuse/Sizes/Materialize.h"

#include <array>

using namespace mlir;

namespace epifuse::onnx_import {

namespace {
class Convolution {
public:
  /// With `isIntegerBias`, the bias is in the units of the sums.
  Convolution(const Call &call, bool isIntegerBias)
      : call(call), build(call.build), isIntegerBias(isIntegerBias),
        isTransposed(call.node.op_type() == "ConvTranspose"),
        groups(call.integer("group", 1)) {}

  Tensor apply(const Tensor &images, const Tensor &given, Tensor bias);

private:
  bool checkShapes(const Tensor &image, const Tensor &given);
  bool takeBytes(Tensor &image, Tensor &given);
  Tensor byOutput(const Tensor &parameter, const Tensor &given);
  Tensor arrangeWeights(const Tensor &given);
  Sliding readTransposed(Tensor &image, const Tensor &filling);
  void moveZeroInto(Tensor &bias, ArrayRef<SlidingAxis> axes);
  Tensor convolvePlanes(const Planes &planes);
  bool takesWeightsInPlace(const Tensor &given);
  Tensor multiplyPixels(Tensor images, const Tensor &given, const Tensor &bias);

  const Call &call;
  TensorBuilder &build;
  bool isIntegerBias, isTransposed;
  int64_t groups;
  SmallVector<int64_t> kernel;
  /// The channels of one group's input, and all of the output.
  Extent inputs, outputs;
  /// Taps along any further axes, by KH x KW x inputs x outputs.
  Tensor weights;
  /// Where bytes are summed. The zero points may be absent even then.
  Tensor imageZero, weightsZero, scale;
};
} // namespace

bool Convolution::checkShapes(const Tensor &image, const Tensor &given) {
  auto refuse = [&] {
    build.fail(
        "weights of " + build.describe(given.shape) +
        (groups == 1 ? "" : " in " + std::to_string(groups) + " groups") +
        " do not fit an input of " + build.describe(call[0].shape));
    return false;
  };
  if (build.hasFailed() || image.rank() < 3 || given.rank() != image.rank() ||
      groups < 1)
    return refuse();
  kernel = staticShapeOf(ArrayRef(given.shape).drop_front(2));
  if (any_of(kernel, [](int64_t size) { return size < 1; }))
    return refuse();
  if (call.has("kernel_shape") && call.integers("kernel_shape") != kernel) {
    build.fail("its kernel_shape is not that of its weights, " +
               build.describe(given.shape));
    return false;
  }
  if ((groups != 1 || isTransposed) &&
      (!isStatic(given.shape) || given.shape[0].value() % groups != 0))
    return refuse();
  inputs = isTransposed ? given.shape[0].value() / groups : given.shape[1];
  outputs = isTransposed ? given.shape[1] * groups : given.shape[0];
  return build.equate(image.shape.back(), inputs * groups) || refuse();
}

/// A scale or a zero point of the weights, as a scalar or a vector.
Tensor Convolution::byOutput(const Tensor &parameter, const Tensor &given) {
  if (parameter.rank() == 0)
    return parameter;
  if (!isTransposed)
    return build.reshape(parameter, {outputs});
  Tensor row = build.reshape(parameter, {1, given.shape[1]});
  return build.reshape(build.broadcastTo(row, {groups, given.shape[1]}),
                       {outputs});
}

/// Puts their integers in place of both, if no scale changes along the sum.
bool Convolution::takeBytes(Tensor &image, Tensor &given) {
  size_t axis = isTransposed ? 1 : 0;
  auto isByOutput = [&](const Tensor &part) {
    return part.rank() == 0 ||
           part.shape == alongAxis(given.shape[axis], axis, given.rank());
  };
  if (!hasUniformBytes(image) || !given.quantization)
    return false;
  Quantization left = *image.quantization;
  Quantization right = *given.quantization;
  right.integers = widenNibbles(build, right.integers);
  if (!isByte(right.integers) || !isByOutput(right.scale) ||
      !isByOutput(right.zero))
    return false;
  imageZero = left.zero;
  weightsZero = byOutput(widenNibbles(build, right.zero), given);
  scale = multiply(build, left.scale, byOutput(right.scale, given));
  image = left.integers;
  given = right.integers;
  return true;
}

Tensor Convolution::arrangeWeights(const Tensor &given) {
  Shape sizes(ArrayRef(given.shape).drop_front(2));
  Tensor split = given;
  SmallVector<int64_t> channels = {1, 0};
  if (isTransposed) {
    Shape shape = {groups, inputs, given.shape[1]};
    shape.append(sizes);
    split = build.reshape(given, shape);
    channels = {1, 0, 2};
  }
  auto order = llvm::to_vector(
      llvm::seq<int64_t>(channels.size(), channels.size() + sizes.size()));
  order.append(channels);
  if (sizes.size() == 1)
    sizes.insert(sizes.begin(), 1);
  return build.reshape(build.foldPermuted(build.permute(split, order)),
                       {build.product(ArrayRef(sizes).drop_back(2)),
                        sizes.end()[-2], sizes.back(), inputs, outputs});
}

/// Puts `stride - 1` fillings after each element of `axis`.
static Tensor spread(TensorBuilder &build, const Tensor &x, size_t axis,
                     int64_t stride, const Tensor &filling) {
  Shape apart = x.shape;
  Shape joined = x.shape;
  apart.insert(apart.begin() + axis + 1, 1);
  joined[axis] = joined[axis] * stride;
  return build.reshape(
      pad(build, build.reshape(x, apart), axis + 1, 0, stride - 1, filling),
      joined);
}

/// The last two axes get what is cut off as their padding. Along any others,
/// this becomes an ordinary convolution of an image with zeros spread in.
Sliding Convolution::readTransposed(Tensor &image, const Tensor &filling) {
  Sliding axes = readAxes(call, kernel);
  SmallVector<int64_t> extra = readList(call, "output_padding", axes.size(), 0);
  SmallVector<int64_t> wanted = call.integers("output_shape");
  if (wanted.size() == axes.size() + 2)
    wanted.erase(wanted.begin(), wanted.begin() + 2);
  else
    readList(call, "output_shape", axes.size(), 1);
  StringRef padding = call.text("auto_pad", "NOTSET");
  for (auto [index, axis] : enumerate(axes)) {
    if (StringRef limit = layers::findTransposedLimit(
            axis.size, {axis.stride, axis.dilation});
        !limit.empty())
      build.fail("it needs " + limit);
    if (build.hasFailed())
      break;
    Extent length = image.shape[index + 1];
    Extent uncut = ((length - 1) * axis.stride) + axis.span() + extra[index];
    if (!wanted.empty() || padding.starts_with("SAME_")) {
      Extent total =
          uncut - (wanted.empty() ? length * axis.stride : wanted[index]);
      if (!total.isStatic()) {
        build.fail("with an output_shape, it needs static sizes");
        break;
      }
      // A longer result is filled at its end, and only if it is asked for.
      int64_t cut = std::max<int64_t>(total.value(), 0);
      axis.before = (cut + (padding == "SAME_UPPER" ? 0 : 1)) / 2;
      axis.after = (wanted.empty() ? cut : total) - axis.before;
    }
    if (Extent rest = uncut - axis.before - axis.after;
        !rest.isValid() || (rest.isStatic() && rest.value() < 1))
      build.fail("its pads leave nothing of " + build.describe({uncut}));
    axis.after = axis.after - extra[index];
    if (index + 2 < axes.size()) {
      image = spread(build, image, index + 1, axis.stride, filling);
      axis.before = axis.span() - 1 - axis.before;
      axis.after = axis.span() - axis.after - std::exchange(axis.stride, 1);
    }
  }
  return axes;
}

Tensor Convolution::convolvePlanes(const Planes &planes) {
  Extent tap = isTransposed ? weights.shape[0] - 1 - planes.tap : planes.tap;
  Tensor own = build.reshape(build.slice(weights, 0, tap, 1),
                             Shape(ArrayRef(weights.shape).drop_front()));
  Shape shape = planes.resultShape(outputs);
  if (isTransposed)
    for (auto [index, axis] : llvm::enumerate(planes.window))
      shape[index + 1] = ((planes.image.shape[index + 1] - 1) * axis.stride) +
                         (Extent(planes.size[index] - 1) * axis.dilation) + 1 -
                         axis.before - axis.after;
  return build.layer(
      {planes.image, imageZero, own, weightsZero}, widened(own.type), shape,
      [&](ArrayBuilder &arrays, ArrayRef<Value> x) {
        return (isTransposed ? layers::convolveTransposed : layers::convolve)(
            arrays, samplesOf(planes.image, x[0], x[1]),
            samplesOf(own, x[2], x[3]), planes.window, groups);
      });
}

/// Makes a `Pad` in front, as in models from TensorFlow, part of the windows'
/// own padding, which is never stored.
static void absorbPad(TensorBuilder &build, Tensor &image, Sliding &axes,
                      const Tensor &filling) {
  const Tensor *padded = sourceOf(image, Origin::Permute);
  if (!padded || !numberOf(filling))
    return;
  SmallVector<int64_t> order = image.origin->axes;
  Tensor core = *padded;
  while (sourceOf(core, Origin::Concat)) {
    int64_t joined = core.origin->axes.front();
    size_t axis = find(order, joined) - order.begin();
    ArrayRef<Tensor> pieces = core.origin->inputs;
    auto isBorder = [&](const Tensor &piece) {
      const Tensor *value = sourceOf(piece, Origin::Broadcast);
      return value && numberOf(*value) == numberOf(filling) &&
             piece.shape[joined].isStatic();
    };
    size_t first = isBorder(pieces.front()) ? 1 : 0;
    bool hasLast = pieces.size() == first + 2 && isBorder(pieces.back());
    if (axis == 0 || axis > axes.size() ||
        pieces.size() != first + (hasLast ? 2 : 1))
      break;
    SlidingAxis &own = axes[axis - 1];
    own.before = own.before + (first ? pieces.front().shape[joined] : 0);
    own.after = own.after + (hasLast ? pieces.back().shape[joined] : 0);
    core = Tensor(pieces[first]);
  }
  if (core.value != padded->value)
    image = build.permute(core, order);
}

/// Where no window has padding, the image's zero point takes the same constant
/// from each sum of a channel, and the epilogue need not add that by itself.
void Convolution::moveZeroInto(Tensor &bias, ArrayRef<SlidingAxis> axes) {
  bool hasIntegers = isIntegerBias || isInUnitsOf(bias, scale);
  Tensor integers =
      hasIntegers && !isIntegerBias ? bias.quantization->integers : bias;
  // An instruction for unsigned bytes adds 128, which cancels -128 for nothing.
  if (!imageZero.data || numberOf(imageZero) == INT8_MIN || weightsZero ||
      !weights.data || isTransposed ||
      (bias &&
       (!hasIntegers || !integers.data || integers.type != ElementType::I32)) ||
      any_of(axes, [](const SlidingAxis &axis) {
        return axis.before != 0 || axis.after != 0;
      }))
    return;
  std::vector<int64_t> totals(outputs.value());
  for (size_t index : llvm::seq(weights.data->elementCount()))
    totals[index % totals.size()] += weights.data->integerAt(index);
  llvm::Expected<Array> sums =
      Array::allocate(ElementType::I32, outputs.value());
  int64_t zero = imageZero.data->integerAt(0);
  if (sums)
    for (auto [index, total] : llvm::enumerate(totals))
      sums->setInteger(index, (bias ? integers.data->integerAt(index) : 0) -
                                  (zero * total));
  bias = build.constant(std::move(sums));
  isIntegerBias = true;
  imageZero = {};
}

/// 1x1 weights that the caller passes are a left matrix as they lie. Buffers
/// that callers have packed hold them in that form too.
bool Convolution::takesWeightsInPlace(const Tensor &given) {
  auto areAll = [](ArrayRef<int64_t> list, int64_t value) {
    return all_of(list, [&](int64_t entry) { return entry == value; });
  };
  const Tensor &stored =
      given.quantization ? given.quantization->integers : given;
  return !stored.data && !isTransposed && groups == 1 && areAll(kernel, 1) &&
         areAll(call.integers("strides"), 1) &&
         areAll(call.integers("pads"), 0);
}

Tensor Convolution::multiplyPixels(Tensor images, const Tensor &given,
                                   const Tensor &bias) {
  auto withAxes = [&](const Tensor &x, size_t rank) {
    return !x ? x : rearrange(build, x, [&](const Tensor &part) {
      Shape shape(ArrayRef(part.shape).take_front(rank - 1));
      shape.push_back(build.product(ArrayRef(part.shape).drop_front(rank - 1)));
      return build.reshape(part, shape);
    });
  };
  // A scale that differs from pixel to pixel cannot be flattened with them.
  if (images.quantization && !images.quantization->isUniform())
    images.quantization = nullptr;
  Tensor left = withAxes(given, 2);
  Tensor product = multiplyMatrices(build, left, withAxes(images, 3));
  Tensor sums = addBias(build, product, withAxes(bias, 2), isIntegerBias);
  if (build.hasFailed())
    return {};
  return rearrange(build, sums, [&](const Tensor &part) {
    Shape shape = {part.shape[0], part.shape[1]};
    for (const Extent &length : drop_begin(images.shape, 2))
      shape.push_back(part.shape[2] == sums.shape[2] ? length : 1);
    return build.reshape(part, shape);
  });
}

Tensor Convolution::apply(const Tensor &images, const Tensor &given,
                          Tensor bias) {
  Tensor image = toChannelsLast(call, images);
  if (!checkShapes(image, given) ||
      (bias && !build.expect(bias, {outputs}, "its bias")))
    return {};
  if (takesWeightsInPlace(given))
    return multiplyPixels(images, given, bias);
  Tensor stored = given;
  bool sumsBytes = takeBytes(image, stored);
  weights = arrangeWeights(foldDequantized(build, stored));
  Tensor filling = imageZero ? imageZero : build.scalar(0, image.type);
  Sliding axes = isTransposed ? readTransposed(image, filling)
                              : readSliding(call, image, kernel);
  if (!isTransposed)
    absorbPad(build, image, axes, filling);
  moveZeroInto(bias, axes);
  auto ofPlanes = [&](const Planes &planes) { return convolvePlanes(planes); };
  Tensor sums = slide(build, image, axes, {ofPlanes, "+", filling});
  if (sumsBytes)
    sums = dequantize(build,
                      {.integers = sums, .scale = scale, .isProduct = true});
  return toChannelsFirst(call, addBias(build, sums, bias, isIntegerBias));
}

/// In f32.
static Tensor convolveFloats(const Call &call) {
  if (!call.areFloats({call[0], call[1], call[2]}))
    return {};
  return Convolution(call, /*isIntegerBias=*/false)
      .apply(call[0], call[1], call[2]);
}

static Tensor conv(Call &call) {
  return convert(call.build, convolveFloats(call), call[0].type);
}

/// Adds its fourth input, and then applies an activation, whose attributes are
/// one list.
static Tensor fusedConv(Call &call) {
  struct Activation {
    StringRef name;
    SmallVector<StringRef, 2> parameters;
  };
  const std::array<Activation, 7> activations = {{
      {"Identity"},
      {"Relu"},
      {"Sigmoid"},
      {"Tanh"},
      {"LeakyRelu", {"alpha"}},
      {"HardSigmoid", {"alpha", "beta"}},
      {"Clip", {"min", "max"}},
  }};
  TensorBuilder &build = call.build;
  StringRef name = call.text("activation", "Identity");
  const Activation *activation = llvm::find_if(
      activations, [&](const Activation &each) { return each.name == name; });
  if (activation == activations.end())
    return build.fail("its activation '" + name + "' is not supported");
  const onnx::AttributeProto *list =
      call.attributes.lookup("activation_params");
  int count = static_cast<int>(activation->parameters.size());
  if (count != 0 && (!list || list->floats_size() != count))
    return build.fail("its activation '" + name + "' needs " + Twine(count) +
                      " activation_params");
  std::array<onnx::AttributeProto, 2> values;
  Attributes attributes;
  for (int index : llvm::seq(count)) {
    values[index].set_f(list->floats(index));
    attributes[activation->parameters[index]] = &values[index];
  }
  Tensor sums = convolveFloats(call);
  if (call[3] && call.haveOneType({call[0], call[3]}) &&
      build.expect(call[3], sums.shape, "its input 'Z'"))
    sums = add(build, sums, call[3]);
  Call inner{call.model, call.node, sums, build, attributes, call.opset};
  return convert(build, findOp(name)->build(inner), call[0].type);
}

static Tensor convInteger(Call &call) {
  TensorBuilder &build = call.build;
  auto centered = [&](size_t index) {
    if (!isByte(call[index]) ||
        !call.haveOneType({call[index], call[index + 2]}))
      return build.fail("it takes int8 or uint8");
    return dequantize(build, {call[index], build.scalar(1),
                              placeParameter(call, call[index + 2], call[index],
                                             /*axis=*/0)});
  };
  Tensor images = centered(0);
  Tensor result =
      Convolution(call, /*isIntegerBias=*/true).apply(images, centered(1), {});
  return result.quantization
             ? result.quantization->integers
             : build.fail("its input must have a single zero point");
}

static Tensor qLinearConv(Call &call) {
  Tensor images = dequantizeInput(call, 0, 1);
  Tensor weights = dequantizeInput(call, 3, 0);
  return quantizeOutput(
      call,
      Convolution(call, /*isIntegerBias=*/true).apply(images, weights, call[8]),
      6);
}

ArrayRef<Op> convolutionOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Conv", conv},
      {"ConvInteger", convInteger},
      {"ConvTranspose", conv},
      {"QLinearConv", qLinearConv},
      {"com.microsoft.FusedConv", fusedConv},
      {"com.microsoft.QLinearConv", qLinearConv},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
