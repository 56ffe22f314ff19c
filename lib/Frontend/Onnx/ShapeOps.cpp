// Ops that give elements another shape, or make a tensor from a shape.

#include "Families.h"
#include "Quantization.h"

#include <array>
#include <cmath>

using namespace mlir;

namespace epifuse::onnx_import {

static Tensor listOf(TensorBuilder &build, ArrayRef<Extent> sizes) {
  return build.integers(Shape(sizes), {std::ssize(sizes)});
}

/// One scale for all elements stays with them.
static Tensor reshapeTo(const Call &call, const Shape &shape) {
  Tensor x = call[0];
  if (x.quantization && !x.quantization->isUniform())
    return call.build.reshape(foldDequantized(call.build, x), shape);
  return rearrange(call.build, x, [&](const Tensor &part) {
    return call.build.reshape(part, shape);
  });
}

static Tensor reshape(Call &call) {
  TensorBuilder &build = call.build;
  Shape source = call[0].shape;
  Shape given = call.sizes(1, "shape");
  if (!call.haveOneType(call[1]))
    return {};
  Shape shape = given;
  auto refuse = [&] {
    return build.fail("it cannot reshape " + build.describe(source) + " to " +
                      build.describe(given));
  };
  std::optional<size_t> open;
  for (auto [axis, size] : enumerate(shape)) {
    if (size == Extent{0} && call.integer("allowzero", 0) == 0) {
      if (axis >= source.size())
        return refuse();
      size = source[axis];
    } else if (size == Extent{-1} && !open) {
      open = axis;
      size = Extent{1};
    } else if (size.isStatic() && size.value() < 0) {
      return refuse();
    }
  }
  if (open) {
    std::optional<Extent> rest =
        epifuse::divide(build.product(source), build.product(shape));
    if (!rest || rest->isFraction())
      return refuse();
    shape[*open] = *rest;
  }
  return reshapeTo(call, shape);
}

static Tensor flatten(Call &call) {
  Shape shape = call[0].shape;
  int64_t given = call.integer("axis", 1);
  size_t axis =
      given == std::ssize(shape) ? given : call.resolve(given, shape.size());
  return reshapeTo(call,
                   {call.build.product(ArrayRef(shape).take_front(axis)),
                    call.build.product(ArrayRef(shape).drop_front(axis))});
}

static Tensor squeeze(Call &call) {
  Shape source = call[0].shape;
  SmallVector<size_t> axes;
  for (int64_t axis : call.constants(1, "axes"))
    axes.push_back(call.resolve(axis, source.size()));
  Shape shape;
  for (auto [axis, size] : enumerate(source)) {
    if (axes.empty() && !size.isStatic())
      return call.build.fail("without axes, it needs static sizes");
    if (axes.empty() ? size != Extent{1} : !is_contained(axes, axis))
      shape.push_back(size);
  }
  return reshapeTo(call, shape);
}

static Tensor unsqueeze(Call &call) {
  Shape shape = call[0].shape;
  SmallVector<int64_t> given = call.constants(1, "axes");
  SmallVector<size_t> axes;
  for (int64_t axis : given)
    axes.push_back(call.resolve(axis, shape.size() + given.size()));
  llvm::sort(axes);
  if (llvm::adjacent_find(axes) != axes.end())
    return call.build.fail("it names an axis twice");
  for (size_t axis : axes)
    shape.insert(shape.begin() + axis, Extent{1});
  return reshapeTo(call, shape);
}

static Tensor transpose(Call &call) {
  auto axes = llvm::to_vector(llvm::seq(std::ssize(call[0].shape)));
  SmallVector<int64_t> order = call.integers("perm");
  if (order.empty())
    order.assign(axes.rbegin(), axes.rend());
  if (!std::ranges::is_permutation(order, axes))
    return call.build.fail("its perm is no order of the axes of " +
                           call.build.describe(call[0].shape));
  return rearrange(call.build, call[0], [&](const Tensor &part) {
    return call.build.permute(part, order);
  });
}

static Tensor identity(Call &call) { return call[0]; }

static Tensor dropout(Call &call) {
  TensorBuilder &build = call.build;
  if (call[2] && numberOf(call[2]) != 0 && numberOf(call[1]) != 0)
    return build.fail("it is in training mode; export the model for inference");
  // Before opset 10, the mask has the type of the data.
  Tensor one = build.scalar(1, call[0].type);
  if (call.hasOutput(1))
    call.moreOutputs = {build.broadcastTo(
        call.opset < 10 ? one : toBool(build, one), call[0].shape)};
  return call[0];
}

/// No optional value can be an input, so a tensor that is there is present.
static Tensor optionalHasElement(Call &call) {
  return toBool(call.build, call.build.scalar(call[0] ? 1 : 0));
}

/// A function's own default is no lasting part of the model, so it is copied.
static Tensor readAttribute(const Call &call, StringRef name) {
  const onnx::AttributeProto *attribute = call.attributes.lookup(name);
  Tensor tensor = readTensor(call.build, call.model, attribute->t());
  if (!tensor || attribute == findAttribute(call.node, name))
    return tensor;
  auto copy = Array::allocate(tensor.type, tensor.data->shape());
  if (copy)
    llvm::copy(tensor.data->bytes(), copy->bytes().begin());
  Tensor result = call.build.constant(std::move(copy));
  result.isBool = tensor.isBool;
  return result;
}

static Tensor constant(Call &call) {
  TensorBuilder &build = call.build;
  for (const onnx::AttributeProto &written : call.node.attribute()) {
    StringRef name = written.name();
    const onnx::AttributeProto *attribute = call.attributes.lookup(name);
    if (!attribute)
      continue;
    if (name == "value")
      return readAttribute(call, name);
    if (name == "value_float")
      return build.scalar(attribute->f());
    if (name == "value_int")
      return build.integers({attribute->i()}, {});
    if (name == "value_ints")
      return listOf(build, llvm::to_vector_of<Extent, 4>(attribute->ints()));
    if (name == "value_floats")
      return readFloats(call, name);
  }
  return build.fail("its value must be a dense tensor or numbers");
}

static Tensor constantOfShape(Call &call) {
  TensorBuilder &build = call.build;
  Tensor value =
      call.has("value") ? readAttribute(call, "value") : build.scalar(0);
  return build.broadcastTo(build.reshape(value, {}), call.sizes(0, "shape"));
}

static Tensor eyeLike(Call &call) {
  TensorBuilder &build = call.build;
  Shape shape = call[0].shape;
  if (shape.size() != 2)
    return build.fail("it takes a matrix");
  Tensor rows =
      add(build, build.positions(shape, 0),
          build.integers({call.integer("k", 0)}, {}), ElementType::I64);
  Tensor eye = compare(build, "==", rows, build.positions(shape, 1));
  if (call.has("dtype"))
    return castTo(build, eye, call.integer("dtype", 0));
  return call[0].isBool ? eye : convert(build, eye, call[0].type);
}

static Tensor shape(Call &call) {
  if (!call.haveOneType(call[0]))
    return {};
  Shape list = call[0].shape;
  int64_t rank = std::ssize(list);
  auto place = [&](StringRef name, int64_t fallback) {
    int64_t index = call.integer(name, fallback);
    return std::clamp<int64_t>(index < 0 ? index + rank : index, 0, rank);
  };
  int64_t end = place("end", rank);
  return listOf(call.build, ArrayRef(list).take_front(end).drop_front(
                                std::min(place("start", 0), end)));
}

static Tensor size(Call &call) {
  return call.haveOneType(call[0])
             ? call.build.integers({call.build.product(call[0].shape)}, {})
             : Tensor();
}

static Tensor expand(Call &call) {
  TensorBuilder &build = call.build;
  return build.broadcastTo(
      call[0], build.broadcast(call[0].shape, call.sizes(1, "shape")));
}

static Tensor tile(Call &call) {
  TensorBuilder &build = call.build;
  Shape repeats = call.sizes(1, "repeats");
  if (repeats.size() != call[0].rank())
    return build.fail("it needs one count of repeats for each axis");
  Tensor x = call[0];
  for (auto [axis, count] : enumerate(repeats)) {
    if (count == 1 || build.hasFailed())
      continue;
    Shape tiled = x.shape;
    Shape apart = x.shape;
    tiled[axis] = build.product({count, tiled[axis]});
    if (apart[axis] != 1)
      apart.insert(apart.begin() + axis, 1);
    x = build.reshape(x, apart);
    apart[axis] = count;
    x = build.reshape(build.broadcastTo(x, apart), tiled);
  }
  return x;
}

/// Also of a size that has been cast to a float, or of a whole constant.
static std::optional<Extent> wholeNumberOf(const Tensor &tensor) {
  const Tensor *source = sourceOf(tensor, Origin::Convert);
  if (std::optional<Shape> list =
          integersOf(source && source->sizes ? *source : tensor))
    return list->size() == 1 ? std::optional(list->front()) : std::nullopt;
  std::optional<double> number = numberOf(tensor);
  if (number && *number == std::trunc(*number) && std::abs(*number) < 0x1p31)
    return static_cast<int64_t>(*number);
  return std::nullopt;
}

static Tensor range(Call &call) {
  TensorBuilder &build = call.build;
  if (!call.haveOneType({call[0], call[1], call[2]}))
    return {};
  ElementType type = call[0].type;
  std::optional<double> delta = numberOf(call[2]);
  if (!delta || *delta == 0 || !(std::abs(*delta) < 0x1p62))
    return build.fail("its delta must be a constant other than 0");
  std::optional<Extent> start = wholeNumberOf(call[0]);
  std::optional<Extent> limit = wholeNumberOf(call[1]);
  if (auto step = wholeNumberOf(call[2]); start && limit && step) {
    int64_t stride = std::abs(step->value());
    Extent count = floorDivide(
        (*delta > 0 ? *limit - *start : *start - *limit) + stride - 1, stride);
    if (count.isStatic() && count.value() < 0)
      count = 0;
    return convert(build, build.range(*start, count, step->value()), type);
  }
  std::optional<double> first = numberOf(call[0]);
  std::optional<double> end = numberOf(call[1]);
  double count = first && end ? std::ceil((*end - *first) / *delta) : NAN;
  if (!(count < 0x1p62))
    return build.fail(
        "its start and limit must be constant or follow from Shape");
  Tensor steps =
      convert(build, build.range(0, static_cast<int64_t>(std::max(count, 0.0))),
              ElementType::F32);
  return add(build, multiply(build, steps, build.scalar(*delta)),
             build.scalar(*first), type);
}

ArrayRef<Op> shapeOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"Constant", constant},
      {"ConstantOfShape", constantOfShape},
      {"Dropout", dropout},
      {"Expand", expand},
      {"EyeLike", eyeLike},
      {"Flatten", flatten},
      {"Identity", identity},
      {"OptionalGetElement", identity},
      {"OptionalHasElement", optionalHasElement},
      {"Range", range},
      {"Reshape", reshape},
      {"Shape", shape},
      {"Size", size},
      {"Squeeze", squeeze},
      {"Tile", tile},
      {"Transpose", transpose},
      {"Unsqueeze", unsqueeze},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
