#include "TensorBuilder.h"

#include "../Casts.h"
#include "../Operand.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Arith/Utils/Utils.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlowOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

using namespace mlir;

namespace epifuse::onnx_import {

static const Extent kOne{1};

Tensor TensorBuilder::fail(const Twine &message) {
  if (!failure)
    failure = message.str();
  return {};
}

bool TensorBuilder::accepts(ArrayRef<Tensor> inputs) {
  for (const Tensor &input : inputs)
    if (!input)
      fail("an input that it needs is missing");
  return !failure;
}

bool TensorBuilder::checkSize(ArrayRef<Extent> shape) {
  auto least = [](const Extent &extent) {
    int64_t atOne = extent.substitute([](unsigned) { return 1; }).value();
    return Dimension{extent.isStatic() ? atOne : std::max<int64_t>(atOne, 1)};
  };
  if (shape.size() > kMaxRank)
    fail("a tensor has " + Twine(shape.size()) +
         " dimensions, and the limit is " + Twine(kMaxRank));
  else if (!all_of(shape, std::mem_fn(&Extent::isValid)))
    fail("a size is too large, or too long a formula; the limit is " +
         Twine(Extent::kMostParts) + " terms and factors");
  else if (any_of(shape, [](const Extent &size) {
             return size.isStatic() && size.value() < 0;
           }))
    fail("no tensor has the shape " + describe(shape));
  else if (isTooLarge(llvm::map_to_vector(shape, least)))
    fail("a tensor of " + describe(shape) + " is too large for any memory");
  else
    for (const Extent &size : shape)
      sizes.assumeNotNegative(size);
  return !failure;
}

Extent TensorBuilder::product(ArrayRef<Extent> extents) {
  Extent result = productOf(extents);
  if (!result.isValid())
    fail("the product of " + describe(extents) + " is too large");
  return failure ? kOne : result;
}

Shape TensorBuilder::broadcast(ArrayRef<Extent> left, ArrayRef<Extent> right) {
  Shape result(left.size() < right.size() ? right : left);
  auto isOne = [&](const Extent &size) { return sizes.resolve(size) == kOne; };
  for (auto [extent, first, second] :
       zip(reverse(result), reverse(left), reverse(right))) {
    extent = isOne(first) ? second : first;
    if (!failure && !isOne(first) && !isOne(second) && !equate(first, second))
      fail("the shapes " + describe(left) + " and " + describe(right) +
           " do not broadcast");
  }
  return result;
}

bool TensorBuilder::expect(const Tensor &tensor, const Shape &shape,
                           StringRef what) {
  if (accepts(tensor) &&
      !llvm::equal(tensor.shape, shape, [&](const Extent &a, const Extent &b) {
        return equate(a, b);
      }))
    fail(what + " must be " + describe(shape) + ", not " +
         describe(tensor.shape));
  return !failure;
}

Tensor TensorBuilder::constant(llvm::Expected<Array> array) {
  if (!array)
    return fail(toString(array.takeError()));
  Shape shape;
  for (int64_t size : array->shape())
    shape.push_back({size});
  if (!checkSize(shape))
    return {};
  ElementType type = array->elementType();
  Value value =
      shape.empty() && type == ElementType::I64
          ? arith::ConstantIntOp::create(b, array->integerAt(0), 64)
          : arrays.constant(*array, "c" + std::to_string(constants++));
  return {.value = value, .type = type, .shape = shape, .data = *array};
}

Tensor TensorBuilder::stored(llvm::Expected<Array> array) {
  if (array)
    storedElements += static_cast<int64_t>(array->elementCount());
  return constant(std::move(array));
}

Tensor TensorBuilder::scalar(double value, ElementType type) {
  llvm::Expected<Array> array = Array::allocate(type, {});
  if (array)
    array->setValue(0, value);
  return constant(std::move(array));
}

Tensor TensorBuilder::integers(const Shape &elements, const Shape &shape,
                               ElementType type) {
  if (!isStatic(elements))
    return {.type = type, .shape = shape, .sizes = elements};
  llvm::Expected<Array> array = Array::allocate(type, staticShapeOf(shape));
  if (array)
    for (auto [index, element] : enumerate(elements))
      array->setInteger(index, element.value());
  return constant(std::move(array));
}

Tensor TensorBuilder::range(const Extent &start, const Extent &count,
                            int64_t step, ElementType type) {
  if (!checkSize(count))
    return {};
  Tensor result;
  if (hasFewElements(count)) {
    Shape elements;
    for (int64_t index : llvm::seq(count.value()))
      elements.push_back(index);
    result = integers(elements, {count}, type);
  } else {
    auto position = [&](ImplicitLocOpBuilder &b, ValueRange at) -> Value {
      return arith::IndexCastOp::create(b, mlirTypeOf(type, b), at[0]);
    };
    result = {arrays.generate(materialize(count), position), type, {count}};
  }
  if (start != 0 || step != 1)
    result =
        map({result, integers({step}, {}, type), integers({start}, {}, type)},
            type, [](ImplicitLocOpBuilder &b, ValueRange x) -> Value {
              return arith::AddIOp::create(
                  b, b.createOrFold<arith::MulIOp>(x[0], x[1]), x[2]);
            });
  return withProgression(result, {start, {step}});
}

Tensor TensorBuilder::positions(const Shape &shape, size_t axis,
                                ElementType type) {
  Shape own(shape.size() - axis, kOne);
  own.front() = shape[axis];
  return reshape(range(0, shape[axis], 1, type), own);
}

Tensor TensorBuilder::argument(size_t index, ElementType type) {
  Tensor result{arguments[index], type, sizes.shapeOf(index)};
  // The later passes learn of a formula from the sizes of this view.
  if (any_of(result.shape, [](const Extent &size) {
        return !size.isStatic() && !size.asSize();
      }))
    result.value =
        arrays.broadcastTo(result.value, materializeAll(result.shape));
  return result;
}

Tensor TensorBuilder::fixSizes(Tensor tensor) {
  auto fix = [&](const Extent &size) { return sizes.fix(size); };
  if (tensor.sizes)
    if (Shape fixed = llvm::map_to_vector<4>(*tensor.sizes, fix);
        fixed != *tensor.sizes)
      return integers(fixed, tensor.shape, tensor.type);
  for (size_t axis : llvm::seq(tensor.rank())) {
    Shape shape = tensor.shape;
    Extent formula = std::exchange(shape[axis], fix(shape[axis]));
    if (formula == shape[axis] || !checkSize(shape))
      continue;
    auto indexOf = [&](const Extent &size) {
      return getValueOrCreateConstantIndexOp(b, b.getLoc(), materialize(size));
    };
    Value actual = indexOf(formula);
    cf::AssertOp::create(b,
                         arith::CmpIOp::create(b, arith::CmpIPredicate::eq,
                                               actual, indexOf(shape[axis])),
                         sizes.describe(formula) + " must be " +
                             sizes.describe(shape[axis]));
    tensor = {arrays.slice(tensor.value, axis, materialize(0),
                           materialize(shape[axis])),
              tensor.type, shape, tensor.isBool};
  }
  return tensor;
}

Value TensorBuilder::valueOf(const Tensor &tensor) {
  if (!tensor.sizes)
    return tensor.value;
  SmallVector<Value> elements;
  for (const Extent &size : *tensor.sizes)
    elements.push_back(
        getValueOrCreateConstantIndexOp(b, b.getLoc(), materialize(size)));
  size_t count = elements.size();
  if (tensor.rank() != 0)
    elements.push_back(
        reshape(range(0, std::ssize(elements), 1, ElementType::I32),
                tensor.shape)
            .value);
  Type type = mlirTypeOf(tensor.type, b);
  return arrays.map(elements, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    Value result = arith::IndexCastOp::create(b, type, x[0]);
    for (size_t index : llvm::seq<size_t>(1, count)) {
      Value isHere = arith::CmpIOp::create(
          b, arith::CmpIPredicate::eq, x.back(),
          arith::ConstantIntOp::create(b, static_cast<int64_t>(index), 32));
      result = arith::SelectOp::create(
          b, isHere, arith::IndexCastOp::create(b, type, x[index]), result);
    }
    return result;
  });
}

Value TensorBuilder::asResult(const Tensor &tensor) {
  return accepts(tensor) ? arrays.asTensor(valueOf(tensor)) : Value();
}

/// What `tensor` was made from by splitting the last axis, as into heads.
static const Tensor *flatOf(const Tensor &tensor) {
  const Tensor *source = sourceOf(tensor, Origin::Reshape);
  if (!source || source->rank() < 2 || tensor.rank() <= source->rank())
    return nullptr;
  ArrayRef<Extent> kept = ArrayRef(source->shape).drop_back();
  return ArrayRef(tensor.shape).take_front(kept.size()) == kept ? source
                                                                : nullptr;
}

/// The inputs with their last axes joined, if those of full `shape` have been
/// split and the others are constant along these axes. Otherwise none.
std::vector<Tensor> TensorBuilder::flatten(ArrayRef<Tensor> inputs,
                                           const Shape &shape) {
  const auto *split = find_if(inputs, [&](const Tensor &input) {
    return flatOf(input) && input.shape == shape;
  });
  if (split == inputs.end())
    return {};
  const Shape &joined = flatOf(*split)->shape;
  size_t rank = joined.size();
  std::vector<Tensor> flat;
  for (const Tensor &input : inputs) {
    Shape own(shape.size() - input.rank(), kOne);
    own.append(input.shape);
    if (flatOf(input) && flatOf(input)->shape == joined && own == shape)
      flat.push_back(*flatOf(input));
    else if (input.rank() == 0)
      flat.push_back(input);
    else if (product(ArrayRef(own).drop_front(rank - 1)) == kOne)
      flat.push_back(reshape(input, Shape(ArrayRef(own).take_front(rank))));
    else
      return {};
  }
  return flat;
}

Tensor TensorBuilder::map(ArrayRef<Tensor> inputs, ElementType type, Body body,
                          Fold fold) {
  Shape shape;
  for (const Tensor &input : inputs)
    shape = broadcast(shape, input.shape);
  if (!accepts(inputs) || !checkSize(shape))
    return {};
  // A mask thus stays as small as what it was expanded from.
  auto unexpanded = llvm::map_to_vector<3>(inputs, [](const Tensor &input) {
    const Tensor *source = sourceOf(input, Origin::Broadcast);
    return source ? *source : input;
  });
  if (any_of(inputs,
             [](const Tensor &x) { return sourceOf(x, Origin::Broadcast); }))
    return broadcastTo(map(unexpanded, type, body, fold), shape);
  // An op on the split columns of a product thus stays next to it.
  if (std::vector<Tensor> flat = flatten(inputs, shape); !flat.empty())
    return reshape(map(flat, type, body), shape);

  auto buildElement = [&](ImplicitLocOpBuilder &b, ValueRange stored) -> Value {
    SmallVector<Value> elements;
    for (auto [element, input] : zip(stored, inputs))
      elements.push_back(
          castElement(b, element, input.type, widened(input.type)));
    Value result = body(b, elements);
    Type wanted = mlirTypeOf(type, b);
    if (result.getType() == wanted)
      return result;
    if (isFloat(type))
      return arith::TruncFOp::create(b, wanted, result);
    if (result.getType().isInteger(1))
      return arith::ExtUIOp::create(b, wanted, result);
    if (type == ElementType::I64)
      return arith::ExtSIOp::create(b, wanted, result);
    return arith::TruncIOp::create(b, wanted, result);
  };

  // A product widens narrow weights itself, however few they are.
  bool interprets = none_of(inputs, [](const Tensor &x) {
    return x.rank() >= 2 && bytesOf(x.type) < 4 && !x.isBool;
  });
  // A large constant that is larger than its parts would only cost memory.
  if (all_of(inputs, [](const Tensor &x) { return x.data.has_value(); }) &&
      (hasFewElements(shape) || (fold && any_of(inputs, [&](const Tensor &x) {
                                   return product(x.shape) == product(shape);
                                 })))) {
    llvm::Expected<Array> result = Array::allocate(type, staticShapeOf(shape));
    auto data =
        llvm::map_to_vector<3>(inputs, [](const Tensor &x) { return *x.data; });
    if (result && fold)
      foldElements(data, *result, fold);
    if (!result || fold ||
        (interprets &&
         interpretElements(data, *result, b.getLoc(), buildElement)))
      return constant(std::move(result));
  }
  auto values = map_to_vector(inputs, [&](auto &x) { return valueOf(x); });
  return {arrays.map(values, buildElement), type, shape};
}

Tensor TensorBuilder::layer(ArrayRef<Tensor> inputs, ElementType type,
                            const Shape &shape, Layer build) {
  if (!accepts(inputs.front()) || !checkSize(shape))
    return {};
  auto values = map_to_vector(inputs, [&](auto &x) { return valueOf(x); });
  values.front() = arrays.asTensor(values.front());
  return {build(arrays, values), type, shape};
}

Tensor TensorBuilder::reduce(const Tensor &input, ArrayRef<int64_t> axes,
                             bool keeps, Reduction build) {
  if (!accepts(input))
    return {};
  Shape shape = input.shape;
  for (int64_t axis : reverse(axes))
    if (keeps)
      shape[axis] = kOne;
    else
      shape.erase(shape.begin() + axis);
  return layer(input, input.type, shape, [&](auto &arrays, ArrayRef<Value> x) {
    Value result = build(arrays, x[0], axes);
    return keeps ? arrays.restoreAxes(result, axes) : result;
  });
}

Tensor TensorBuilder::matmul(const Tensor &left, const Tensor &right) {
  if (!accepts({left, right}))
    return {};
  ArrayRef<Extent> a = left.shape;
  ArrayRef<Extent> b = right.shape;
  if (a.empty() || b.empty() || !equate(a.back(), b.take_back(2).front()))
    return fail("it cannot multiply " + describe(a) + " by " + describe(b) +
                "; the left side's columns must equal the right side's rows");
  Shape shape = broadcast(a.drop_back(a.take_back(2).size()),
                          b.drop_back(b.take_back(2).size()));
  append_range(shape, a.take_back(2).drop_back());
  append_range(shape, b.take_back(2).drop_front());

  ElementType type = widened(left.type);
  auto widen = [&](const Tensor &x) {
    return x.type == type ? x : map(x, type, [](auto &, ValueRange element) {
      return element[0];
    });
  };
  if (type == ElementType::I64)
    return fail("a product of int64 is not supported");
  Value first = valueOf(widen(left));
  Value second = valueOf(widen(right));
  if (!checkSize(shape))
    return {};
  return {arrays.matmul(first, second), type, shape};
}

OpFoldResult TensorBuilder::materialize(const Extent &extent) {
  return epifuse::materialize(b, b.getLoc(), extent, [&](unsigned size) {
    auto [input, axis] = sizes.originOf(size);
    return tensor::DimOp::create(b, arguments[input], axis);
  });
}

SmallVector<OpFoldResult> TensorBuilder::materializeAll(const Shape &shape) {
  return llvm::map_to_vector(
      shape, [&](const Extent &extent) { return materialize(extent); });
}

} // namespace epifuse::onnx_import
