// The shapes of transposes, reshapes and concatenations, and the formulas that
// give them their sizes.

#include "Shapes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/Support/FormatVariadic.h"

#include <algorithm>

using namespace llvm;

namespace epifuse {

using Inferred = Expected<SymbolicShape>;

Expected<Extent> ShapeChecker::evaluateWhole() {
  if (node().isIntegerLiteral)
    return boundedValueOf(node());
  if (node().kind == Node::Kind::Length) {
    Shape shape = shapes[node().parts.front()];
    Expected<Axes> axis = findAxes(shape);
    if (!axis)
      return axis.takeError();
    return shape[axis->front()];
  }

  Extent x = wholes.at(node().parts[0]);
  Extent y = wholes.at(node().parts[1]);
  StringRef symbol = node().token;
  Extent value;
  if (symbol != "//") {
    value = symbol == "+" ? x + y : symbol == "-" ? x - y : x * y;
  } else if (std::optional<int64_t> divisor = facts.valueOf(y); divisor > 0) {
    value = floorDivide(x, *divisor);
  } else if (std::optional<Extent> exact =
                 divide(facts.declared(x), facts.declared(y));
             !divisor && exact && exact->divisor == 1 &&
             facts.assume(y - 1, symbol, "a divisor must be above 0")) {
    value = *exact;
  } else {
    facts.blame(y);
    return error("'//' divides by a static size above 0, or by a factor of its "
                 "left side, and not by " +
                 facts.describe(y));
  }
  // Only a literal that has been cut short reaches this far.
  if (!facts.declared(value).isValid() ||
      any_of(std::array{x, y}, [](const Extent &side) {
        return side.isStatic() && AbsoluteValue(side.value()) >= kBeyondAnyAxis;
      }))
    return error(formatv("this size is too large, or too long a formula; the "
                         "limit is {0} terms and factors",
                         Extent::kMostParts));
  return value;
}

Inferred ShapeChecker::listSizes(std::optional<size_t> *wildcard) {
  SymbolicShape sizes;
  for (unsigned part : node().parts) {
    const Node &item = nodes[part];
    if (item.kind == Node::Kind::Shape) {
      Shape all = shapes[item.parts.front()];
      auto rank = std::ssize(all);
      auto place = [&](int64_t bound) {
        return std::clamp<int64_t>(bound < 0 ? bound + rank : bound, 0, rank);
      };
      for (int64_t axis = item.axes ? place(item.axes->front()) : 0;
           axis < (item.axes ? place(item.axes->back()) : rank); ++axis)
        sizes.push_back(all[axis]);
      continue;
    }
    sizes.push_back(wholes.at(part));
    if (wildcard && item.integer == -1) {
      if (std::exchange(*wildcard, sizes.size() - 1))
        return error("only one size can be -1");
      sizes.back() = 1;
    } else if (!facts.assume(sizes.back(), node().token,
                             "a size must not be negative")) {
      return error("the size " + facts.describe(sizes.back()) + " is negative");
    }
  }
  return sizes;
}

Inferred ShapeChecker::transpose() {
  SymbolicShape shape = argument(0);
  if (node().kind == Node::Kind::Transpose && shape.size() > 2)
    return error("'.T' would reverse all axes of a batch (" +
                 facts.describe(shape) +
                 "); '.mT' transposes each of its matrices");
  if (node().kind == Node::Kind::MatrixTranspose && shape.size() < 2)
    return error("'.mT' needs a matrix or a batch of them, not the shape " +
                 facts.describe(shape));
  if (shape.size() >= 2)
    std::swap(shape[shape.size() - 2], shape.back());
  return shape;
}

Inferred ShapeChecker::permute() {
  Shape shape = argument(0);
  Axes &order = axes[current()];
  if (Error error = findAxes(shape).moveInto(order))
    return error;
  if (node().kind == Node::Kind::SwapAxes) {
    Axes pair = std::exchange(order, to_vector<4>(seq<int64_t>(shape.size())));
    std::swap(order[pair[0]], order[pair[1]]);
  } else if (!node().axes) {
    std::ranges::reverse(order);
  }
  if (order.size() != shape.size())
    return error(formatv("transpose needs an order of all {0} axes of {1}, and "
                         "is given {2}",
                         shape.size(), facts.describe(shape), order.size()));
  SymbolicShape result;
  for (int64_t axis : order)
    result.push_back(shape[axis]);
  return result;
}

Inferred ShapeChecker::concat() {
  SymbolicShape result = argument(0);
  if (Error error = findAxes(result).moveInto(axes[current()]))
    return error;
  size_t joined = axes[current()].front();
  for (unsigned piece : drop_begin(node().arguments)) {
    if (shapes[piece].size() != result.size())
      return error("concat takes arrays with the same number of axes, not " +
                   facts.describe(argument(0)) + " and " +
                   facts.describe(shapes[piece]));
    for (auto [axis, total, extent] : enumerate(result, shapes[piece])) {
      if (axis != joined && !facts.tie(total, extent))
        return disagreement(total, extent,
                            "the arrays may differ only along the axis");
      if (axis != joined)
        continue;
      // Hundreds of pieces are too long a formula until their sizes are put in.
      Extent sum = total + extent;
      total =
          sum.isValid() ? sum : facts.declared(total) + facts.declared(extent);
    }
  }
  return result;
}

Inferred ShapeChecker::reshape() {
  std::optional<size_t> wildcard;
  Inferred result = listSizes(&wildcard);
  if (!result)
    return result;
  Shape from = argument(0);
  Shape to = *result;
  Extent count = productOf(from);
  Extent known = productOf(to);
  auto refuse = [&](const Twine &cause) {
    return error("cannot reshape " + facts.describe(from) + " " + cause);
  };

  if (wildcard) {
    if (std::optional<Extent> rest = facts.divideExactly(count, known)) {
      (*result)[*wildcard] = *rest;
      return result;
    }
    facts.blame(known);
    return refuse("with -1: " + facts.describe(known) +
                  ", the product of the other sizes, must be a factor of " +
                  facts.describe(count) + " and not 0");
  }
  // Axes that a reshape keeps are tied one by one, which leaves it a mere view.
  auto areKept = [&](const Extent &before, const Extent &after) {
    return facts.valueOf(before) != 0 &&
           facts.declared(before) == facts.declared(after) &&
           facts.tie(before, after);
  };
  Shape before = from;
  Shape after = to;
  while (!before.empty() && !after.empty() && areKept(before[0], after[0])) {
    before.consume_front();
    after.consume_front();
  }
  while (!before.empty() && !after.empty() &&
         areKept(before.back(), after.back())) {
    before.consume_back();
    after.consume_back();
  }
  if (productOf(before).isValid() && productOf(after).isValid() &&
      facts.tie(productOf(before), productOf(after)))
    return result;
  facts.blame(before);
  facts.blame(after);
  bool isStatic = facts.valueOf(count) && facts.valueOf(known);
  return refuse("to " + facts.describe(to) + ": the one has " +
                facts.describe(count) + " elements, and the other " +
                facts.describe(known) +
                (isStatic ? "" : "; give static sizes, or -1 for one of them"));
}

Inferred ShapeChecker::broadcastTo() {
  Inferred result = listSizes();
  if (!result)
    return result;
  if (argument(0).size() > result->size())
    return error("cannot broadcast " + facts.describe(argument(0)) + " to " +
                 facts.describe(*result) + ", which has fewer axes");
  for (auto [own, wanted] : zip(reverse(argument(0)), reverse(*result))) {
    if (facts.isOne(own))
      facts.relate(own, 1);
    else if (!facts.tie(own, wanted))
      return disagreement(own, wanted, "only a static 1 broadcasts");
  }
  return result;
}

Inferred ShapeChecker::arange() {
  ArrayRef<unsigned> bounds = node().parts;
  Extent start = bounds.size() == 1 ? 0 : wholes.at(bounds.front());
  Extent count = wholes.at(bounds.back()) - start;
  wholes[current()] = start;
  if (!facts.assume(count, node().token,
                    "arange must not stop before its start"))
    count = 0;
  return SymbolicShape{count};
}

} // namespace epifuse
