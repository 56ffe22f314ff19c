// The operations that only move elements. They move known elements at compile
// time, and leave out the detours that exporters take, so that what reaches the
// later passes is a plain view of a cache or a mask.

#include "TensorBuilder.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

#include <cstring>

using namespace mlir;

namespace epifuse::onnx_import {

static Tensor movedFrom(const Tensor &input, Value value, const Shape &shape) {
  return {value, input.type, shape, input.isBool};
}

Tensor TensorBuilder::pick(ArrayRef<Tensor> inputs, const Shape &shape,
                           Locate locate) {
  ElementType type = inputs.front().type;
  SmallVector<int64_t> extents = staticShapeOf(shape);
  llvm::Expected<Array> array = Array::allocate(type, extents);
  if (!array)
    return constant(std::move(array));
  bool hasSizes = any_of(inputs, [](const Tensor &x) { return !x.data; });
  auto shapes = llvm::map_to_vector(
      inputs, [](const Tensor &input) { return staticShapeOf(input.shape); });
  size_t width = bytesOf(type);
  Shape elements;
  SmallVector<int64_t> position(shape.size());
  SmallVector<int64_t> at;
  for (char *next = array->bytes().begin(), *end = array->bytes().end();
       next != end; next += width) {
    at = position;
    size_t number = locate(at);
    const Tensor &input = inputs[number];
    size_t index = 0;
    for (auto [coordinate, size] : zip_equal(at, shapes[number]))
      index = (index * size) + coordinate;
    if (hasSizes)
      elements.push_back(input.data ? input.data->integerAt(index)
                                    : (*input.sizes)[index]);
    else
      std::memcpy(next, &input.data->bytes()[index * width], width);
    for (size_t axis : llvm::reverse(llvm::seq(shape.size()))) {
      if (++position[axis] != extents[axis])
        break;
      position[axis] = 0;
    }
  }
  Tensor result =
      hasSizes ? integers(elements, shape, type) : constant(std::move(array));
  result.isBool = inputs.front().isBool;
  return result;
}

/// Fills `result` in order. Each of its axes has a stride in `source`, in
/// bytes.
template <size_t Width>
static char *copyStrided(const char *source, ArrayRef<int64_t> shape,
                         ArrayRef<int64_t> strides, char *result) {
  for (int64_t index : llvm::seq(shape.front())) {
    const char *part = source + (index * strides.front());
    result = shape.size() == 1
                 ? std::copy_n(part, Width, result)
                 : copyStrided<Width>(part, shape.drop_front(),
                                      strides.drop_front(), result);
  }
  return result;
}

/// Far faster than `pick`, for the weights of all convolutions.
static llvm::Expected<Array> permuteArray(const Array &array,
                                          ArrayRef<int64_t> order) {
  size_t width = bytesOf(array.elementType());
  SmallVector<int64_t> strides =
      applyPermutation(computeStrides(array.shape()), order);
  for (int64_t &stride : strides)
    stride *= static_cast<int64_t>(width);
  llvm::Expected<Array> result = Array::allocate(
      array.elementType(), applyPermutation(array.shape(), order));
  auto *copy = width == 1   ? copyStrided<1>
               : width == 2 ? copyStrided<2>
               : width == 4 ? copyStrided<4>
                            : copyStrided<8>;
  if (result)
    copy(array.bytes().data(), result->shape(), strides,
         result->bytes().data());
  return result;
}

Tensor TensorBuilder::foldPermuted(const Tensor &tensor) {
  const Tensor *source = sourceOf(tensor, Origin::Permute);
  if (!source || !source->isKnown() || tensor.isKnown())
    return tensor;
  if (source->data && !source->isBool && source->data->elementCount() != 0)
    return constant(permuteArray(*source->data, tensor.origin->axes));
  SmallVector<int64_t> back = invertPermutationVector(tensor.origin->axes);
  return pick(*source, tensor.shape, [&](SmallVector<int64_t> &at) {
    at = applyPermutation(at, back);
    return 0;
  });
}

Tensor TensorBuilder::permute(const Tensor &input, ArrayRef<int64_t> order) {
  if (!accepts(input))
    return {};
  Shape shape;
  SmallVector<int64_t> longAxes;
  for (int64_t axis : order)
    if (shape.emplace_back(input.shape[axis]) != 1)
      longAxes.push_back(axis);
  if (is_sorted(order) || (input.isKnown() && is_sorted(longAxes)))
    return reshape(input, shape);
  if (const Tensor *source = sourceOf(input, Origin::Permute))
    return permute(*source, applyPermutation(input.origin->axes, order));

  // PyTorch joins the leading axes of its keys only to swap the last two.
  size_t moved = order.size();
  for (int64_t axis = 0; order[axis] == axis; ++axis)
    --moved;
  if (const Tensor *source = sourceOf(input, Origin::Reshape);
      source && source->rank() > input.rank() &&
      ArrayRef(source->shape).take_back(moved) ==
          ArrayRef(input.shape).take_back(moved)) {
    auto longer = llvm::to_vector(llvm::seq<int64_t>(source->rank() - moved));
    for (int64_t axis : order.take_back(moved))
      longer.push_back(axis + std::ssize(source->shape) - std::ssize(order));
    return reshape(permute(*source, longer), shape);
  }

  Tensor result =
      withOrigin(movedFrom(input, arrays.permute(valueOf(input), order), shape),
                 {Origin::Permute, {input}, to_vector(order)});
  return hasFewElements(shape) ? foldPermuted(result) : result;
}

/// The progression of `input` in `shape`, if that only adds or drops ones.
static std::optional<Progression> reshapeProgression(const Tensor &input,
                                                     const Shape &shape) {
  if (!input.progression)
    return std::nullopt;
  Progression result{input.progression->start, Shape(shape.size(), 0)};
  size_t axis = 0;
  for (auto [size, step] : zip(input.shape, input.progression->steps)) {
    if (size == 1)
      continue;
    while (axis < shape.size() && shape[axis] == 1)
      ++axis;
    if (axis == shape.size() || shape[axis] != size)
      return std::nullopt;
    result.steps[axis++] = step;
  }
  return result;
}

Tensor TensorBuilder::reshape(const Tensor &input, const Shape &shape) {
  if (!checkSize(shape) || !accepts(input))
    return {};
  if (!equate(product(input.shape), product(shape)))
    return fail("it cannot reshape " + describe(input.shape) + " to " +
                describe(shape));
  Tensor result = input;
  result.quantization = nullptr;
  if (shape == input.shape)
    return result;

  // A reshape whose sizes the kernel must check cannot be left out.
  const Tensor *source = sourceOf(input, Origin::Reshape);
  bool skips =
      source && product(source->shape) == product(input.shape) &&
      all_of(input.shape, [](auto &size) { return size.divisor == 1; });
  if (input.sizes && isStatic(shape)) {
    result = integers(*input.sizes, shape, input.type);
  } else if (input.data && isStatic(shape)) {
    result = constant(Array(
        input.type, staticShapeOf(shape),
        {std::make_shared<Array>(*input.data), input.data->bytes().data()}));
  } else if (skips) {
    result = reshape(*source, shape);
  } else {
    // Only a split carries its sizes in the IR, where they are checked.
    Value value = valueOf(input);
    if (shape.size() == 1 && shape[0] != product(input.shape))
      value = arrays.reshape(value, materializeAll({shape[0], 1}));
    result = withOrigin(
        movedFrom(input, arrays.reshape(value, materializeAll(shape)), shape),
        {Origin::Reshape, {input}});
  }
  result.isBool = input.isBool;
  std::optional<Progression> progression = reshapeProgression(input, shape);
  return progression ? withProgression(result, *progression) : result;
}

Tensor TensorBuilder::withRank(const Tensor &input, size_t rank) {
  Shape shape(rank - std::min(rank, input.rank()), 1);
  shape.append(input.shape);
  return reshape(input, shape);
}

Tensor TensorBuilder::broadcastTo(const Tensor &input, const Shape &shape) {
  if (!accepts(input) || !checkSize(shape))
    return {};
  if (input.rank() > shape.size() ||
      !all_of(zip(reverse(input.shape), reverse(shape)), [&](auto pair) {
        auto [own, whole] = pair;
        return sizes.resolve(own) == 1 || equate(own, whole);
      }))
    return fail(describe(input.shape) + " does not broadcast to " +
                describe(shape));
  if (shape == input.shape)
    return input;
  const Tensor *earlier = sourceOf(input, Origin::Broadcast);
  const Tensor &source = earlier ? *earlier : input;
  Tensor result;
  if (source.isKnown() && hasFewElements(shape))
    result = pick(source, shape, [&](SmallVector<int64_t> &at) {
      at.erase(at.begin(), at.end() - source.rank());
      for (auto [coordinate, size] : zip(at, source.shape))
        coordinate = size == 1 ? 0 : coordinate;
      return 0;
    });
  else
    result = movedFrom(
        input, arrays.broadcastTo(valueOf(source), materializeAll(shape)),
        shape);
  if (std::optional<Progression> progression = progressionOf(input))
    result = withProgression(result, *progression);
  return withOrigin(result, {Origin::Broadcast, {source}});
}

static bool isSumOfSizes(const Extent &extent) {
  return extent.terms.size() > 1 && extent.divisor == 1 &&
         all_of(extent.terms, [](const Extent::Term &term) {
           return term.scale > 0 && term.floors.empty();
         });
}

/// The piece of a concatenation that a slice takes, if it takes exactly one.
static const Tensor *findPiece(const Tensor &input, size_t axis, Extent start,
                               const Extent &count) {
  if (!sourceOf(input, Origin::Concat) ||
      std::cmp_not_equal(input.origin->axes[0], axis))
    return nullptr;
  for (const Tensor &piece : input.origin->inputs) {
    if (start == 0 && piece.shape[axis] == count)
      return &piece;
    start = start - piece.shape[axis];
  }
  return nullptr;
}

Tensor TensorBuilder::slice(const Tensor &input, size_t axis,
                            const Extent &start, const Extent &count,
                            int64_t step) {
  if (!accepts(input))
    return {};
  Extent length = sizes.resolve(input.shape[axis]);
  Shape shape = input.shape;
  shape[axis] = count;
  if (!checkSize(shape))
    return {};
  if (count == 0) {
    Tensor zero = scalar(0, input.type);
    zero.isBool = input.isBool;
    return broadcastTo(zero, shape);
  }
  if (start == 0 && step == 1) {
    // A mask that is read up to the past and the new tokens ends there.
    if (isSumOfSizes(count) && sizes.isLengthOfMask(length) &&
        !is_contained(count.sizes(), *length.asSize())) {
      sizes.assumeNotNegative(count - length);
      equate(length, count);
    }
    if (sizes.resolve(length) == sizes.resolve(count))
      return reshape(input, shape);
  }
  if (const Tensor *piece = findPiece(input, axis, start, count);
      piece && step == 1)
    return *piece;

  Extent last = start + (count - 1) * step;
  bool surelyFits = true;
  for (const Extent &room :
       {step > 0 ? start : last, length - 1 - (step > 0 ? last : start)}) {
    if (!room.isValid() || (room.isStatic() && room.value() < 0))
      return fail("it reads beyond the axis " + Twine(axis) + " of " +
                  describe(input.shape));
    surelyFits &= !room.hasNegativeTerms();
    sizes.assumeNotNegative(room);
  }
  Tensor result;
  if (input.isKnown() && isStatic({start, count})) {
    int64_t first = start.value();
    result = pick(input, shape, [&](SmallVector<int64_t> &at) {
      at[axis] = first + (at[axis] * step);
      return 0;
    });
  } else {
    OpFoldResult first = materialize(start);
    result = movedFrom(
        input,
        arrays.slice(valueOf(input), axis, first, materialize(count), step),
        shape);
  }
  if (!input.progression || !surelyFits)
    return result;
  Progression progression = *input.progression;
  progression.start = progression.start + start * progression.steps[axis];
  progression.steps[axis] = progression.steps[axis] * step;
  return withProgression(result, progression);
}

Tensor TensorBuilder::concat(ArrayRef<Tensor> inputs, size_t axis) {
  if (!accepts(inputs))
    return {};
  std::vector<Tensor> pieces;
  Shape shape = inputs.front().shape;
  Extent total = 0;
  for (const Tensor &input : inputs) {
    if (input.rank() == shape.size())
      shape[axis] = input.shape[axis];
    if (!expect(input, shape, "an input"))
      return {};
    total = total + input.shape[axis];
    if (input.shape[axis] != 0)
      pieces.push_back(input);
  }
  if (pieces.size() < 2)
    return pieces.empty() ? inputs.front() : pieces.front();
  shape[axis] = total;
  if (!checkSize(shape))
    return {};
  auto isKnown = [&](const Tensor &piece) {
    return piece.data || (piece.sizes && hasFewElements(shape));
  };
  // Joining a constant to itself again and again would fill any memory.
  int64_t mostElements = (2 * storedElements) + (1 << 20);
  Tensor result;
  if (llvm::all_of(pieces, isKnown) && product(shape).value() <= mostElements) {
    result = pick(pieces, shape, [&](SmallVector<int64_t> &at) {
      size_t number = 0;
      while (at[axis] >= pieces[number].shape[axis].value())
        at[axis] -= pieces[number++].shape[axis].value();
      return number;
    });
  } else {
    auto values =
        llvm::map_to_vector(pieces, [&](auto &x) { return valueOf(x); });
    result = movedFrom(pieces.front(), arrays.concat(values, axis), shape);
  }
  return withOrigin(result,
                    {Origin::Concat, pieces, {static_cast<int64_t>(axis)}});
}

/// The axes along which a progression's integers change.
static SmallVector<size_t> movingAxesOf(const Progression &progression) {
  SmallVector<size_t> axes;
  for (auto [axis, step] : enumerate(progression.steps))
    if (step != 0)
      axes.push_back(axis);
  return axes;
}

/// Absent, with no failure, unless each index walks along an axis of its own.
Tensor TensorBuilder::gatherAsSlices(Tensor table, size_t axis,
                                     ArrayRef<Tensor> indices,
                                     const Shape &picked) {
  struct Range {
    Extent start, count, step;
  };
  SmallVector<Range, 2> ranges;
  Shape split(ArrayRef(table.shape).take_front(axis));
  Shape walked(picked.size(), 1);
  size_t nextAxis = 0;
  for (auto [index, length] : zip(indices, drop_begin(table.shape, axis))) {
    std::optional<Progression> progression = progressionOf(index);
    if (!progression)
      return {};
    auto &[start, steps] = *progression;
    SmallVector<size_t> moving = movingAxesOf(*progression);
    if (moving.empty() && start.isStatic() && start.value() < 0)
      start = start + length;
    else if (start.hasNegativeTerms() || moving.size() > 2)
      return {};
    for (size_t own : moving) {
      size_t place = own + picked.size() - index.rank();
      if (std::exchange(nextAxis, place + 1) > place)
        return {};
      walked[place] = index.shape[own];
    }
    if (moving.size() == 2) {
      // `row * columns + column`, for every row of a flattened matrix.
      const Extent &rows = index.shape[moving[0]];
      const Extent &columns = steps[moving[0]];
      if (start != 0 || steps[moving[1]] != 1 || rows * columns != length)
        return {};
      split.append({rows, columns});
      ranges.append({{0, rows, 1}, {0, index.shape[moving[1]], 1}});
      continue;
    }
    split.push_back(length);
    Range &range = ranges.emplace_back(
        moving.empty()
            ? Range{start, 1, 1}
            : Range{start, index.shape[moving[0]], steps[moving[0]]});
    // A position beyond a fixed table stays an index that is out of range.
    if (!range.step.isStatic() || range.step.value() < 0 ||
        (length.isStatic() && !isStatic({range.start, range.count})))
      return {};
  }
  Shape rest(ArrayRef(table.shape).drop_front(axis + indices.size()));
  split.append(rest);
  table = reshape(table, split);
  for (auto [number, range] : enumerate(ranges))
    table = slice(table, axis + number, range.start, range.count,
                  range.step.value());
  walked.insert(walked.begin(), split.begin(), split.begin() + axis);
  walked.append(rest);
  return reshape(table, walked);
}

Tensor TensorBuilder::gather(const Tensor &table, size_t axis,
                             ArrayRef<Tensor> indices) {
  Shape picked;
  for (const Tensor &index : indices) {
    picked = broadcast(picked, index.shape);
    if (index && (isFloat(index.type) || bytesOf(index.type) < 4))
      fail("its indices must be int32 or int64");
  }
  if (!accepts(table) || !accepts(indices))
    return {};
  Shape shape(ArrayRef(table.shape).take_front(axis));
  shape.append(picked);
  append_range(shape, drop_begin(table.shape, axis + indices.size()));
  if (!checkSize(shape))
    return {};
  if (Tensor sliced = gatherAsSlices(table, axis, indices, picked);
      sliced || failure)
    return broadcastTo(sliced, shape);

  if (!table.isKnown() || indices.size() != 1 || !indices[0].data ||
      (!hasFewElements(shape) &&
       product(shape).value() > product(table.shape).value())) {
    auto values = map_to_vector(indices, [&](auto &x) { return valueOf(x); });
    return movedFrom(table, arrays.gather(valueOf(table), axis, values), shape);
  }
  const Array &given = *indices[0].data;
  int64_t length = table.shape[axis].value();
  for (size_t index : llvm::seq(given.elementCount()))
    if (int64_t value = given.integerAt(index);
        value < -length || value >= length)
      return fail("its index " + Twine(value) + " is beyond the axis " +
                  Twine(axis) + " of " + describe(table.shape));
  SmallVector<int64_t> strides = computeStrides(given.shape());
  return pick(table, shape, [&](SmallVector<int64_t> &at) {
    int64_t value = given.integerAt(
        linearize(ArrayRef(at).slice(axis, strides.size()), strides));
    at.erase(at.begin() + axis, at.begin() + axis + strides.size());
    at.insert(at.begin() + axis, value < 0 ? value + length : value);
    return 0;
  });
}

} // namespace epifuse::onnx_import
