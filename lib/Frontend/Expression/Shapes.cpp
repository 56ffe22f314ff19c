#include "Shapes.h"

#include "../Operand.h"
#include "epifuse/Support/MemoryError.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace epifuse {

using Inferred = Expected<SymbolicShape>;

Error ShapeChecker::disagreement(const Extent &left, const Extent &right,
                                 StringRef rule) {
  facts.blame({left, right});
  bool isStatic = facts.valueOf(left) && facts.valueOf(right);
  return error("sizes disagree in '" + node().token +
               "': " + facts.describeAxis(left) + " against " +
               facts.describeAxis(right) + "; " + rule +
               (isStatic ? "" : ", so give both one name or one number"));
}

Expected<Axes> ShapeChecker::findAxes(Shape shape) {
  auto rank = std::ssize(shape);
  if (!node().axes)
    return to_vector<4>(seq<int64_t>(rank));
  Axes found;
  for (int64_t axis : *node().axes) {
    if (axis < -rank || axis >= rank)
      return error(formatv("there is no axis {0} in the shape {1}", axis,
                           facts.describe(shape)));
    int64_t position = axis < 0 ? axis + rank : axis;
    if (is_contained(found, position) && node().kind != Node::Kind::SwapAxes)
      return error(formatv("axis {0} is given twice", position));
    found.push_back(position);
  }
  return found;
}

Inferred ShapeChecker::broadcast(Shape left, Shape right) {
  SymbolicShape result(left.size() < right.size() ? right : left);
  for (auto [extent, first, second] :
       zip(reverse(result), reverse(left), reverse(right))) {
    // A 1 that the program itself makes, as `keepdims` does, ties nothing.
    if (first == 1 || second == 1) {
      extent = first == 1 ? second : first;
    } else if (facts.tie(first, second)) {
      extent = first;
    } else if (facts.isOne(first) || facts.isOne(second)) {
      facts.relate(facts.isOne(first) ? first : second, 1);
      extent = facts.isOne(first) ? second : first;
    } else {
      return disagreement(first, second,
                          "sizes other than a static 1 must be equal");
    }
  }
  return result;
}

Inferred ShapeChecker::broadcastAll(ArrayRef<unsigned> arrays) {
  SymbolicShape result;
  for (unsigned array : arrays)
    if (Error error = broadcast(result, shapes[array]).moveInto(result))
      return error;
  return result;
}

Inferred ShapeChecker::multiply(Shape left, Shape right) {
  if (left.empty() || right.empty())
    return error(Twine("the ") + (left.empty() ? "left" : "right") +
                 " side of '@' is a scalar; scale with '*'");
  Shape leftMatrix = left.take_back(2);
  Shape rightMatrix = right.take_back(2);
  if (!facts.tie(leftMatrix.back(), rightMatrix.front()))
    return disagreement(leftMatrix.back(), rightMatrix.front(),
                        "the left side's columns must equal the right side's "
                        "rows");
  Inferred result = broadcast(left.drop_back(leftMatrix.size()),
                              right.drop_back(rightMatrix.size()));
  if (result) {
    append_range(*result, leftMatrix.drop_back());
    append_range(*result, rightMatrix.drop_front());
  }
  return result;
}

Error ShapeChecker::checkGroups(const Extent &rows, const Extent &groups) {
  std::optional<int64_t> depth = facts.valueOf(rows);
  std::optional<int64_t> count = facts.valueOf(groups);
  if (count == 1 && !node().integer)
    facts.relate(groups, 1);
  if (!depth || !count)
    return Error::success();
  if (std::optional<int64_t> group = node().integer) {
    int64_t needed = divideCeilSigned(*depth, *group);
    if (count == needed)
      return Error::success();
    return disagreement(
        rows, groups,
        formatv("groups of {0} need {1} rows of scales", *group, needed).str());
  }
  if (depth == 0 || (count != 0 && *depth % *count == 0))
    return Error::success();
  return disagreement(rows, groups,
                      "the scales' rows must divide the weights' rows, unless "
                      "a length such as group=32 allows a short last group");
}

Inferred ShapeChecker::dequantize(Shape weights, Shape scales, Shape zeros) {
  if (weights.size() < 2 ||
      (scales.size() != 1 && scales.size() != weights.size()))
    return error("dequant takes KxN weights and GxN or N scales, not " +
                 facts.describe(weights) + " and " + facts.describe(scales));
  for (auto [fromEnd, weight, scale] :
       zip(seq(scales.size()), reverse(weights), reverse(scales)))
    if (fromEnd != 1 && !facts.tie(weight, scale))
      return disagreement(weight, scale,
                          "weights and scales may differ only in their rows");
  if (Error error = checkGroups(
          weights.end()[-2], scales.size() > 1 ? scales.end()[-2] : Extent(1)))
    return error;

  if (zeros.size() > 1 && zeros.size() != scales.size())
    return error("dequant takes one zero point, one for each column, or one "
                 "for each scale, not " +
                 facts.describe(zeros) + " for " + facts.describe(scales));
  for (auto [scale, zero] : zip(reverse(scales), reverse(zeros))) {
    if (facts.tie(scale, zero))
      continue;
    if (!facts.isOne(zero))
      return disagreement(scale, zero,
                          "zero points have the sizes of the scales, or 1");
    facts.relate(zero, 1);
  }
  return SymbolicShape(weights);
}

/// Products that quantize the same rows can share that work only while their
/// counts of groups are known to be equal.
void ShapeChecker::shareGroups() {
  auto quantizedBy = [&](const Node &product) -> std::optional<unsigned> {
    if (product.kind != Node::Kind::Matmul ||
        nodes[product.arguments[0]].kind != Node::Kind::Quantize ||
        nodes[product.arguments[1]].kind != Node::Kind::Dequantize)
      return std::nullopt;
    return nodes[product.arguments[0]].arguments[0];
  };
  auto groupsOf = [&](const Node &product) {
    Shape scales = shapes[nodes[product.arguments[1]].arguments[1]];
    return scales.size() > 1 ? scales.end()[-2] : Extent(1);
  };
  if (!quantizedBy(node()))
    return;
  for (const Node &earlier : nodes.take_front(current()))
    if (quantizedBy(earlier) == quantizedBy(node()) &&
        facts.declared(groupsOf(earlier)) == facts.declared(groupsOf(node())))
      return facts.relate(groupsOf(earlier), groupsOf(node()));
}

Inferred ShapeChecker::reduce() {
  Shape shape = argument(0);
  Axes &reduced = axes[current()];
  if (Error error = findAxes(shape).moveInto(reduced))
    return error;
  sort(reduced);
  bool needsElements =
      node().kind != Node::Kind::Sum && node().kind != Node::Kind::Mean;
  SymbolicShape result;
  for (auto [axis, extent] : enumerate(shape)) {
    if (!is_contained(reduced, static_cast<int64_t>(axis))) {
      result.push_back(extent);
      continue;
    }
    if (needsElements &&
        !facts.assume(extent - 1, node().token,
                      node().token + " needs an axis that is not empty"))
      return error(formatv("{0} needs elements, but axis {1} of {2} is empty",
                           node().token, axis, facts.describe(shape)));
    if (node().flag)
      result.push_back(1);
  }
  return result;
}

Inferred ShapeChecker::normalize() {
  if (argument(0).empty())
    return error(node().token + " works along an axis, and is given a scalar");
  if (node().axes) {
    if (Error error = findAxes(argument(0)).moveInto(axes[current()]))
      return error;
  } else if (Shape epsilon = shapes[node().arguments.back()];
             !epsilon.empty()) {
    return error("'eps' is a scalar, not " + facts.describe(epsilon));
  }
  return broadcastAll(node().arguments);
}

/// Gives keys or values the heads of the queries, if they have fewer.
Inferred ShapeChecker::matchHeads(SymbolicShape shape) {
  if (shape.size() < 3 || argument(0).size() < 3)
    return shape;
  Extent &own = shape.end()[-3];
  const Extent &wanted = argument(0).end()[-3];
  if (facts.isOne(own) || facts.isOne(wanted) ||
      facts.declared(own) == facts.declared(wanted))
    return shape;
  std::optional<int64_t> fewer = facts.valueOf(own);
  std::optional<int64_t> more = facts.valueOf(wanted);
  if (!fewer || !more || fewer == 0 || more == 0 || *more % *fewer != 0) {
    facts.blame({own, wanted});
    return error("attention has " + facts.describeAxis(wanted) +
                 " heads of queries and " + facts.describeAxis(own) +
                 " of keys or values; counts that differ must be static, and "
                 "the first a multiple of the second");
  }
  facts.relate(own, *fewer);
  facts.relate(wanted, *more);
  own = wanted;
  return shape;
}

Inferred ShapeChecker::attend() {
  enum : uint8_t { Queries, Keys, Values, Mask, Scale };
  for (size_t position : {Queries, Keys, Values})
    if (argument(position).size() < 2)
      return error("attention takes arrays of [..., heads, rows, depth], not " +
                   facts.describe(argument(position)));
  if (!argument(Scale).empty())
    return error("'scale' is a scalar, not " + facts.describe(argument(Scale)));
  if (!facts.tie(argument(Queries).back(), argument(Keys).back()))
    return disagreement(argument(Queries).back(), argument(Keys).back(),
                        "queries and keys must have the same depth");
  if (!facts.tie(argument(Keys).end()[-2], argument(Values).end()[-2]))
    return disagreement(argument(Keys).end()[-2], argument(Values).end()[-2],
                        "there must be one value for each key");

  SymbolicShape keys;
  SymbolicShape values;
  SymbolicShape scores;
  if (Error error = matchHeads(argument(Keys)).moveInto(keys))
    return error;
  if (Error error = matchHeads(argument(Values)).moveInto(values))
    return error;
  std::swap(keys.end()[-2], keys.back());
  if (Error error = multiply(argument(Queries), keys).moveInto(scores))
    return error;
  if (Error error = broadcast(scores, argument(Mask)).moveInto(scores))
    return error;
  return multiply(scores, values);
}

Inferred ShapeChecker::infer() {
  using enum Node::Kind;
  if (node().isWhole()) {
    Expected<Extent> value = evaluateWhole();
    if (!value)
      return value.takeError();
    wholes[current()] = *value;
  }
  switch (node().kind) {
  case Node::Kind::Operand:
    return facts.shapeOf(node().operand);
  case Matmul:
    shareGroups();
    return multiply(argument(0), argument(1));
  case Dequantize:
    return dequantize(argument(0), argument(1), argument(2));
  case Transpose:
  case MatrixTranspose:
    return transpose();
  case Sum:
  case Mean:
  case Max:
  case Min:
  case Argmax:
  case Argmin:
    return reduce();
  case Softmax:
  case LogSoftmax:
  case LayerNorm:
  case RmsNorm:
    return normalize();
  case Attention:
    return attend();
  case Convolution:
  case TransposedConvolution:
    return convolve();
  case MaxPool:
  case AveragePool:
    return pool();
  case Index:
    return index();
  case Concat:
    return concat();
  case Reshape:
    return reshape();
  case Permute:
  case SwapAxes:
    return permute();
  case BroadcastTo:
    return broadcastTo();
  case Arange:
    return arange();
  default:
    return broadcastAll(node().arguments);
  }
}

Error ShapeChecker::check() {
  while (shapes.size() < nodes.size()) {
    Inferred shape = infer();
    if (!shape)
      return shape.takeError();
    if (shape->size() > kMaxRank)
      return error(formatv("this result has {0} axes, and the limit is {1}",
                           shape->size(), kMaxRank));
    if (!all_of(*shape, [&](const Extent &extent) {
          return facts.declared(extent).isValid();
        }))
      return error(formatv("a size of this result is too large, or too long a "
                           "formula; the limit is {0} terms and factors",
                           Extent::kMostParts));
    if (isTooLarge(facts.dimensionsOf(*shape)))
      return memoryError(
          toString(error("this result, " + facts.describe(*shape) +
                         ", is too large for any memory")));
    shapes.push_back(std::move(*shape));
  }
  return Error::success();
}

Expected<ShapeChecker> checkShapes(const Program &program,
                                   const Syntax &syntax) {
  ShapeChecker checker(program, syntax);
  if (Error error = checker.check())
    return error;
  return checker;
}

} // namespace epifuse
