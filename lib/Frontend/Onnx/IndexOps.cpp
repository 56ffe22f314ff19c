// Ops that take parts of tensors, and put them together.

#include "Blocks.h"
#include "Families.h"
#include "Quantization.h"

#include "llvm/ADT/StringSwitch.h"

#include <array>

using namespace mlir;

namespace epifuse::onnx_import {

/// The position that a bound of Slice stands for. It is clamped, between
/// `least` and `length + most`, only where that can be decided now.
static Extent placeBound(const Extent &bound, const Extent &length,
                         int64_t least, int64_t most) {
  if (bound.isStatic() && bound.value() >= INT32_MAX && !length.isStatic())
    return length + most;
  if (bound.isStatic() && bound.value() <= -INT32_MAX && !length.isStatic())
    return least;
  if (isStatic({bound, length})) {
    int64_t index = bound.value();
    return std::min(std::max(index < 0 ? index + length.value() : index, least),
                    length.value() + most);
  }
  if (bound != 0 && !(bound * -1).hasNegativeTerms()) {
    Extent index = bound + length;
    return (Extent(least) - index).hasNegativeTerms() ? index : least;
  }
  return (bound - length - most).hasNegativeTerms() ? bound : length + most;
}

static Tensor slice(Call &call) {
  TensorBuilder &build = call.build;
  Shape starts = call.sizes(1, "starts");
  Shape ends = call.sizes(2, "ends");
  SmallVector<int64_t> axes = call.constants(3, "axes");
  SmallVector<int64_t> steps = call.constants(4, "steps");
  if (axes.empty())
    axes = llvm::to_vector(llvm::seq(std::ssize(starts)));
  if (steps.empty())
    steps.assign(starts.size(), 1);
  if (!llvm::all_equal(
          {starts.size(), ends.size(), axes.size(), steps.size()}) ||
      is_contained(steps, 0))
    return build.fail("it needs a start, an end and a step other than 0 for "
                      "each of its axes");
  Tensor x = call[0];
  for (auto [start, end, given, written] : zip(starts, ends, axes, steps)) {
    size_t axis = call.resolve(given, x.rank());
    if (build.hasFailed())
      return {};
    // No axis is so long that a larger step would matter.
    int64_t step = std::clamp(written, -(int64_t{1} << 48), int64_t{1} << 48);
    int64_t back = step < 0 ? -1 : 0;
    Extent first = placeBound(start, x.shape[axis], 0, back);
    Extent limit = placeBound(end, x.shape[axis], back, back);
    Extent span = step < 0 ? first - limit : limit - first;
    Extent count = floorDivide(span + std::abs(step) - 1, std::abs(step));
    if (!(span * -1).hasNegativeTerms())
      count = 0;
    x = build.slice(x, axis, first, count, count == 1 ? 1 : step);
  }
  return x;
}

static Tensor split(Call &call) {
  TensorBuilder &build = call.build;
  size_t axis = call.resolve(call.integer("axis", 0), call[0].rank());
  Shape lengths = call.sizes(1, "split");
  if (build.hasFailed())
    return {};
  Extent whole = call[0].shape[axis];
  int64_t count = call.node.output_size();
  if (lengths.empty() && call.has("num_outputs")) {
    Extent most = floorDivide(whole + count - 1, count);
    lengths.assign(count - 1, most);
    lengths.push_back(whole - most * (count - 1));
  } else if (lengths.empty()) {
    lengths.assign(count, floorDivide(whole, count));
  }
  Extent total = 0;
  for (const Extent &length : lengths)
    total = total + length;
  if (std::ssize(lengths) != count || !build.equate(total, whole))
    return build.fail("it cannot split " + build.describe(whole) + " into " +
                      build.describe(lengths) + " for its outputs");
  Extent start = 0;
  for (const Extent &length : lengths) {
    call.moreOutputs.push_back(build.slice(call[0], axis, start, length));
    start = start + length;
  }
  Tensor first = call.moreOutputs.front();
  call.moreOutputs.erase(call.moreOutputs.begin());
  return first;
}

static Tensor concat(Call &call) {
  size_t axis = call.resolve(call.integer("axis", 0), call[0].rank());
  return call.haveOneType(call.inputs) ? call.build.concat(call.inputs, axis)
                                       : Tensor();
}

/// What a negative amount of padding takes away.
static Extent cutOf(const Extent &amount) {
  return (amount * -1).hasNegativeTerms() ? Extent(0) : amount * -1;
}

Tensor pad(TensorBuilder &build, const Tensor &x, size_t axis,
           const Extent &before, const Extent &after, const Tensor &value) {
  if (build.hasFailed())
    return {};
  auto filling = [&](const Extent &amount) {
    Shape shape = x.shape;
    shape[axis] = amount + cutOf(amount);
    return build.broadcastTo(value, shape);
  };
  Tensor padded = build.concat({filling(before), x, filling(after)}, axis);
  return build.slice(padded, axis, cutOf(before),
                     x.shape[axis] + before + after);
}

/// The `amount` elements that a mode other than constant puts in front of an
/// axis, or else behind it.
static Tensor borderOf(TensorBuilder &build, const Tensor &x, size_t axis,
                       StringRef mode, const Extent &amount, bool isFront) {
  const Extent &length = x.shape[axis];
  if (mode == "edge") {
    Shape shape = x.shape;
    shape[axis] = amount;
    return build.broadcastTo(
        build.slice(x, axis, isFront ? 0 : length - 1, amount == 0 ? 0 : 1),
        shape);
  }
  if (mode == "reflect")
    return build.slice(x, axis, isFront ? amount : length - 2, amount,
                       amount == 1 ? 1 : -1);
  if (!isStatic({amount, length}) || amount.value() <= length.value() ||
      length == 0)
    return build.slice(x, axis, isFront ? length - amount : 0, amount);
  // It wraps more than once.
  Tensor places = build.range(
      isFront ? length.value() - (amount.value() % length.value()) : 0, amount);
  return build.gather(x, axis,
                      remainderOf(build, places, build.integers({length}, {})));
}

/// The elements that negative amounts cut are gone before any are repeated.
static Tensor padWithOwn(TensorBuilder &build, const Tensor &x, size_t axis,
                         const Extent &before, const Extent &after,
                         StringRef mode) {
  if (build.hasFailed())
    return {};
  Tensor kept = build.slice(x, axis, cutOf(before),
                            x.shape[axis] - cutOf(before) - cutOf(after));
  if (build.hasFailed())
    return {};
  return build.concat(
      {borderOf(build, kept, axis, mode, before + cutOf(before), true), kept,
       borderOf(build, kept, axis, mode, after + cutOf(after), false)},
      axis);
}

static Tensor padOp(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  StringRef mode = call.text("mode", "constant");
  if (!llvm::is_contained({"constant", "edge", "reflect", "wrap"}, mode))
    return build.fail("its mode is constant, edge, reflect or wrap, not " +
                      mode);
  Shape pads = call.sizes(1, "pads");
  SmallVector<int64_t> axes =
      call[3] ? call.constants(3, "axes")
              : llvm::to_vector(llvm::seq<int64_t>(x.rank()));
  if (!call.haveOneType({x, call[2]}) || pads.size() != 2 * axes.size())
    return build.fail("it needs two pads for each axis");
  Tensor value = call[2] ? build.reshape(call[2], {})
                         : build.scalar(call.real("value", 0), x.type);
  value.isBool = x.isBool;
  for (auto [index, given] : enumerate(axes)) {
    size_t axis = call.resolve(given, x.rank());
    const Extent &before = pads[index];
    const Extent &after = pads[index + axes.size()];
    if (before == 0 && after == 0)
      continue;
    x = mode == "constant"
            ? pad(build, x, axis, before, after, value)
            : moveElements(build, x, [&](const Tensor &part) {
                return padWithOwn(build, part, axis, before, after, mode);
              });
  }
  return x;
}

static Tensor centerCropPad(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  SmallVector<int64_t> lengths = call.constants(1, "shape");
  SmallVector<int64_t> axes = call.integers("axes");
  if (axes.empty())
    axes = llvm::to_vector(llvm::seq<int64_t>(x.rank()));
  if (lengths.size() != axes.size())
    return build.fail("it needs a length for each axis");
  for (auto [given, length] : zip_equal(axes, lengths)) {
    size_t axis = call.resolve(given, x.rank());
    if (build.hasFailed() || !x.shape[axis].isStatic() || length < 0)
      return build.fail("its axes need static sizes, which are not negative");
    int64_t more = length - x.shape[axis].value();
    x = pad(build, x, axis, more / 2, more - (more / 2),
            build.scalar(0, x.type));
    x.isBool = call[0].isBool;
  }
  return x;
}

Tensor lookUp(TensorBuilder &build, const Tensor &table, size_t axis,
              const Tensor &indices) {
  if (std::optional<Blocks> blocks = blocksOf(build, table);
      blocks && blocks->axis != axis) {
    for (Tensor *part : {&blocks->integers, &blocks->scale, &blocks->zero})
      if (*part)
        *part = build.gather(widenNibbles(build, *part), axis, indices);
    if (blocks->axis > axis)
      blocks->axis = blocks->axis + indices.rank() - 1;
    return dequantizeBlocks(build, *blocks, table.type);
  }
  if (!table.quantization)
    return build.gather(table, axis, indices);
  Quantization parts = *table.quantization;
  parts.integers =
      build.gather(widenNibbles(build, parts.integers), axis, indices);
  for (Tensor *part : {&parts.scale, &parts.zero}) {
    if (part->rank() == 0)
      continue;
    Tensor whole = build.withRank(*part, table.rank());
    Shape shape = whole.shape;
    if (build.hasFailed())
      return {};
    shape.erase(shape.begin() + axis);
    shape.insert(shape.begin() + axis, indices.rank(), 1);
    *part = whole.shape[axis] == 1 ? build.reshape(whole, shape)
                                   : build.gather(whole, axis, indices);
  }
  return dequantize(build, parts);
}

static Tensor gather(Call &call) {
  size_t axis = call.resolve(call.integer("axis", 0), call[0].rank());
  return call.build.hasFailed() ? Tensor()
                                : lookUp(call.build, call[0], axis, call[1]);
}

/// Each row is multiplied by copies of the matrices that it selects.
static Tensor groupedMatMul(Call &call) {
  TensorBuilder &build = call.build;
  if (!call.areFloats({call[0], call[1], call[3]}) || call[0].rank() != 2 ||
      call[1].rank() != 3 || call[2].rank() != 2 ||
      !build.equate(call[0].shape[0], call[2].shape[0]))
    return build.fail("it takes rows, a stack of matrices, and indices for "
                      "each row");
  Tensor matrices = lookUp(build, call[1], 0, call[2]);
  if (call.integer("transB", 0) != 0)
    matrices = build.permute(matrices, {0, 1, 3, 2});
  Tensor products = build.matmul(
      build.reshape(call[0], {call[0].shape[0], 1, 1, call[0].shape[1]}),
      matrices);
  if (build.hasFailed())
    return {};
  products = build.reshape(
      products, {call[2].shape[0], call[2].shape[1], products.shape[3]});
  if (call[3] &&
      build.expect(call[3], {call[1].shape[0], matrices.shape[3]}, "its bias"))
    products = add(build, products, build.gather(call[3], 0, call[2]));
  return convert(build, products, call[0].type);
}

Tensor gatherElements(TensorBuilder &build, const Tensor &x, size_t axis,
                      const Tensor &indices) {
  if (build.hasFailed() || indices.rank() != x.rank())
    return build.fail("its indices must have the rank of its data");
  std::vector<Tensor> all;
  for (size_t each : llvm::seq(x.rank()))
    all.push_back(each == axis
                      ? indices
                      : build.positions(indices.shape, each, indices.type));
  return build.gather(x, 0, all);
}

static Tensor gatherElementsOp(Call &call) {
  return gatherElements(call.build, call[0],
                        call.resolve(call.integer("axis", 0), call[0].rank()),
                        call[1]);
}

/// The tensors that `indices` holds along its last axis.
static std::vector<Tensor> coordinatesOf(const Call &call, size_t most) {
  TensorBuilder &build = call.build;
  Tensor indices = call[1];
  if (indices.rank() == 0 || !indices.shape.back().isStatic() ||
      indices.shape.back() == 0 ||
      std::cmp_greater(indices.shape.back().value(), most)) {
    build.fail("its indices of " + build.describe(indices.shape) +
               " do not fit data of " + build.describe(call[0].shape));
    return {};
  }
  std::vector<Tensor> coordinates;
  for (int64_t index : llvm::seq(indices.shape.back().value()))
    coordinates.push_back(
        build.reshape(build.slice(indices, indices.rank() - 1, index, 1),
                      Shape(ArrayRef(indices.shape).drop_back())));
  return coordinates;
}

static Tensor gatherND(Call &call) {
  TensorBuilder &build = call.build;
  size_t batch = call.resolve(call.integer("batch_dims", 0),
                              std::min(call[0].rank(), call[1].rank()));
  std::vector<Tensor> indices = coordinatesOf(call, call[0].rank() - batch);
  if (build.hasFailed())
    return {};
  Shape shape = indices.front().shape;
  for (size_t axis : llvm::reverse(llvm::seq(batch))) {
    if (!build.equate(shape[axis], call[0].shape[axis]))
      return build.fail("its data and its indices have different batches");
    indices.insert(indices.begin(), build.positions(shape, axis, call[1].type));
  }
  return build.gather(call[0], 0, indices);
}

/// Puts `block` into `x`, at `starts` along the axes from `axis` on.
static Tensor replaceBlock(TensorBuilder &build, const Tensor &x,
                           const Tensor &block, ArrayRef<Extent> starts,
                           size_t axis = 0) {
  if (axis == starts.size() || build.hasFailed())
    return block;
  Extent end = starts[axis] + block.shape[axis];
  Tensor middle =
      replaceBlock(build, build.slice(x, axis, starts[axis], block.shape[axis]),
                   block, starts, axis + 1);
  return build.concat({build.slice(x, axis, 0, starts[axis]), middle,
                       build.slice(x, axis, end, x.shape[axis] - end)},
                      axis);
}

/// Lets each element of the data take, one after another, those updates whose
/// target is its own of the `places`. `targets` and `updates` run along `axis`,
/// and each of their slices broadcasts to the data in the shape that `shapeOf`
/// gives.
static Tensor scatterFew(const Call &call, const Tensor &places,
                         const Tensor &targets, const Tensor &updates,
                         size_t axis,
                         function_ref<Shape(const Shape &)> shapeOf) {
  constexpr int64_t kMostUpdates = 32;
  TensorBuilder &build = call.build;
  if (build.hasFailed() || !targets.shape[axis].isStatic() ||
      targets.shape[axis].value() > kMostUpdates)
    return build.fail("it is supported only where it assigns to a slice, or "
                      "has a static number of updates, up to " +
                      Twine(kMostUpdates));
  StringRef reduction = call.text("reduction", "none");
  StringRef function = llvm::StringSwitch<StringRef>(reduction)
                           .Cases({"add", "mean"}, "+")
                           .Case("mul", "*")
                           .Case("max", "maximum")
                           .Case("min", "minimum")
                           .Default("");
  if (reduction != "none" && (function.empty() || call[0].isBool))
    return build.fail("its reduction " + reduction + " is not supported");
  Tensor x = call[0];
  Tensor count = build.scalar(1, x.type);
  for (int64_t index : llvm::seq(targets.shape[axis].value())) {
    auto pieceOf = [&](const Tensor &all) {
      Tensor piece = build.slice(all, axis, index, 1);
      return piece ? build.reshape(piece, shapeOf(piece.shape)) : piece;
    };
    Tensor lands = compare(build, "==", places, pieceOf(targets));
    Tensor update = pieceOf(updates);
    if (!function.empty())
      update = applyFunction(build, function, {x, update});
    x = where(build, lands, update, x);
    count = add(build, count, convert(build, lands, x.type), x.type);
  }
  if (reduction != "mean")
    return x;
  // Integers round down.
  if (!isFloat(x.type))
    x = subtract(build, x, remainderOf(build, x, count), x.type);
  return divide(build, x, count, x.type);
}

/// `indices` counted from the front. The gather makes the kernel check them.
static Tensor checkIndices(TensorBuilder &build, const Tensor &indices,
                           const Extent &length) {
  return build.gather(build.range(0, length), 0, indices);
}

/// ScatterND of a few updates, by the row-major number of each one's target.
static Tensor scatterAt(const Call &call, ArrayRef<Tensor> coordinates) {
  TensorBuilder &build = call.build;
  const Tensor x = call[0];
  Tensor targets = build.integers({0}, {});
  Tensor places = targets;
  for (auto [axis, coordinate] : enumerate(coordinates)) {
    auto extend = [&](const Tensor &number, const Tensor &digit) {
      Tensor length = build.integers({x.shape[axis]}, {});
      return add(build, multiply(build, number, length, length.type), digit,
                 length.type);
    };
    targets = extend(targets, checkIndices(build, coordinate, x.shape[axis]));
    places = extend(places, build.positions(x.shape, axis));
  }
  Shape shape = {build.product(targets.shape)};
  targets = build.reshape(targets, shape);
  append_range(shape, drop_begin(x.shape, coordinates.size()));
  return scatterFew(
      call, places, targets, build.reshape(call[2], shape), 0,
      [](const Shape &piece) { return Shape(drop_begin(piece)); });
}

/// What exporters write for `x[a:b, c:d] = y` is a concatenation.
static Tensor scatterND(Call &call) {
  TensorBuilder &build = call.build;
  std::vector<Tensor> coordinates = coordinatesOf(call, call[0].rank());
  if (!call.haveOneType({call[0], call[2]}))
    return {};
  Shape shape = coordinates.front().shape;
  Shape block = call[0].shape;
  Shape starts;
  size_t nextAxis = 0;
  auto skipOnes = [&] {
    while (nextAxis < shape.size() && shape[nextAxis] == 1)
      ++nextAxis;
  };
  for (auto [coordinate, length] : zip(coordinates, block)) {
    std::optional<Progression> progression = progressionOf(coordinate);
    skipOnes();
    Shape steps(shape.size(), 0);
    length = 1;
    if (progression && progression->steps != steps && nextAxis < shape.size()) {
      length = shape[nextAxis];
      steps[nextAxis++] = 1;
    }
    if (progression && progression->steps == steps &&
        !progression->start.hasNegativeTerms())
      starts.push_back(progression->start);
  }
  skipOnes();
  if (starts.size() != coordinates.size() || nextAxis != shape.size() ||
      call.text("reduction", "none") != "none")
    return scatterAt(call, coordinates);
  return replaceBlock(build, call[0], build.reshape(call[2], block), starts);
}

/// So is what they write for `x[:, i] = y`.
static Tensor scatterElements(Call &call) {
  TensorBuilder &build = call.build;
  size_t axis = call.resolve(call.integer("axis", 0), call[0].rank());
  std::optional<Progression> progression = progressionOf(call[1]);
  if (!call.haveOneType({call[0], call[2]}) ||
      !build.expect(call[2], call[1].shape, "its updates"))
    return {};
  if (call[1].rank() != call[0].rank())
    return build.fail("its indices must have the rank of its data");
  Shape starts(call[0].rank(), 0);
  if (!progression || progression->steps != starts ||
      call[1].shape[axis] != 1 || !progression->start.isStatic() ||
      call.text("reduction", "none") != "none") {
    Shape shape = call[0].shape;
    shape[axis] = call[1].shape[axis];
    build.expect(call[1], shape, "its indices");
    Tensor places = build.positions(call[0].shape, axis);
    return scatterFew(call, places,
                      checkIndices(build, call[1], call[0].shape[axis]),
                      call[2], axis, [](const Shape &piece) { return piece; });
  }
  const Extent &index = progression->start;
  starts[axis] = index.value() < 0 ? index + call[0].shape[axis] : index;
  return replaceBlock(build, call[0], call[2], starts);
}

static Tensor triangle(Call &call) {
  TensorBuilder &build = call.build;
  Tensor x = call[0];
  if (x.rank() < 2)
    return build.fail("it takes matrices");
  Tensor rows = build.positions(x.shape, x.rank() - 2);
  Tensor diagonals = subtract(build, build.positions(x.shape, x.rank() - 1),
                              rows, ElementType::I64);
  Tensor first =
      call[1] ? convert(build, build.reshape(call[1], {}), ElementType::I64)
              : build.integers({0}, {});
  Tensor stays = compare(
      build, call.integer("upper", 1) != 0 ? ">=" : "<=", diagonals, first);
  return where(build, stays, x, build.scalar(0, x.type));
}

ArrayRef<Op> indexOps() {
  static constexpr auto kOps = std::to_array<Op>({
      {"CenterCropPad", centerCropPad},
      {"Concat", concat},
      {"Gather", gather},
      {"GatherElements", gatherElementsOp},
      {"GatherND", gatherND},
      {"GroupedMatMul", groupedMatMul},
      {"Pad", padOp},
      {"Scatter", scatterElements},
      {"ScatterElements", scatterElements},
      {"ScatterND", scatterND},
      {"Slice", slice},
      {"Split", split},
      {"Trilu", triangle},
  });
  return kOps;
}

} // namespace epifuse::onnx_import
