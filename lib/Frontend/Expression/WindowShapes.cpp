// The shapes of convolutions and pools. The image's sizes may be any formulas,
// but how the window moves is static.

#include "../TransposedConvolution.h"
#include "Shapes.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace llvm;

namespace epifuse {

using Inferred = Expected<SymbolicShape>;

/// So that the span of a window is far from an overflow.
static constexpr int64_t kLargestSetting = int64_t{1} << 24;

Expected<Axes> ShapeChecker::readSetting(const Setting &setting) {
  bool mayBeZero = setting.name.ends_with("padding");
  auto refuse = [&](const Twine &message) {
    return errorAt(program.source, setting.token,
                   "'" + setting.name + "' of " + node().token + " " + message);
  };
  Axes numbers;
  for (unsigned item : setting.items) {
    const Extent &extent = wholes.at(item);
    std::optional<int64_t> number = facts.valueOf(extent);
    if (!number) {
      facts.blame(extent);
      return refuse("must be static, and is " + facts.describe(extent));
    }
    if (*number < (mayBeZero ? 0 : 1) || *number > kLargestSetting)
      return refuse(formatv("is from {0} to {1}, not {2}", mayBeZero ? 0 : 1,
                            kLargestSetting, *number));
    facts.relate(extent, *number);
    numbers.push_back(*number);
  }
  return numbers;
}

Error ShapeChecker::planWindow(WindowPlan &plan) {
  if (argument(0).size() != 4)
    return error(node().token + " takes images of NxHxWxC, not " +
                 facts.describe(argument(0)));
  for (const Setting &setting : node().settings) {
    Expected<Axes> numbers = readSetting(setting);
    if (!numbers)
      return numbers.takeError();
    // One number stands for both axes, and a pair for both of their ends.
    auto at = [&](size_t place) { return (*numbers)[place % numbers->size()]; };
    for (auto [axis, moves] : enumerate(plan.window)) {
      if (setting.name == "size") {
        plan.size[axis] = moves.stride = at(axis);
      } else if (setting.name == "stride") {
        moves.stride = at(axis);
      } else if (setting.name == "dilation") {
        moves.dilation = at(axis);
      } else if (setting.name == "padding") {
        moves.before = at(axis);
        moves.after = at(axis + 2);
      } else if (setting.name == "output_padding") {
        moves.after -= at(axis);
      } else {
        plan.groups = at(0);
      }
    }
  }
  return Error::success();
}

Inferred ShapeChecker::slide(const layers::Window &window, Shape size,
                             const Extent &channels) {
  Shape image = argument(0);
  SymbolicShape result{image[0]};
  for (auto [moves, length, taps] :
       zip_equal(window, image.slice(1, 2), size)) {
    Extent padded = length + moves.before + moves.after;
    Extent span = (taps - 1) * moves.dilation + 1;
    Extent room = padded - span + moves.stride;
    if (!facts.assume(room, node().token,
                      "an image is too small for the window of " +
                          node().token))
      return error(formatv("the window of {0} spans {1} pixels, but the image "
                           "has {2}, and {3} with its padding",
                           node().token, facts.describe(span),
                           facts.describeAxis(length), facts.describe(padded)));
    result.push_back(floorDivide(room, moves.stride));
  }
  result.push_back(channels);
  return result;
}

Inferred ShapeChecker::spread(const layers::Window &window, Shape weights) {
  if (!all_of(weights,
              [&](const Extent &each) { return facts.valueOf(each); })) {
    facts.blame(weights);
    return error(node().token + " needs weights of static sizes, not " +
                 facts.describe(weights));
  }
  Shape image = argument(0);
  SymbolicShape result{image[0]};
  for (auto [moves, length, taps] : zip(window, image.slice(1, 2), weights)) {
    if (StringRef limit =
            layers::findTransposedLimit(*facts.valueOf(taps), moves);
        !limit.empty())
      return error(node().token + " needs " + limit);
    if (!facts.assume(length - 1, node().token,
                      node().token + " needs an image that has pixels"))
      return error(node().token + " needs pixels, and the image is " +
                   facts.describe(image));
    Extent whole =
        (length - 1) * moves.stride + (taps - 1) * moves.dilation + 1;
    result.push_back(whole - moves.before - moves.after);
    if (!facts.assume(result.back(), node().token,
                      "an image is too small for the padding of " +
                          node().token))
      return error("the padding cuts off more than the " +
                   facts.describe(whole) + " pixels that there are");
  }
  result.push_back(weights.back());
  return result;
}

Inferred ShapeChecker::pool() {
  WindowPlan &plan = windows[current()];
  if (Error error = planWindow(plan))
    return error;
  return slide(plan.window, {plan.size[0], plan.size[1]}, argument(0).back());
}

Inferred ShapeChecker::convolve() {
  WindowPlan &plan = windows[current()];
  if (Error error = planWindow(plan))
    return error;
  Shape weights = argument(1);
  if (weights.size() != 4)
    return error(node().token + " takes weights of KHxKWx(C/groups)xO, not " +
                 facts.describe(weights));
  // Code is faster for a known filter, and a model has few of those.
  for (const Extent &extent : weights)
    if (std::optional<int64_t> value = facts.valueOf(extent))
      facts.relate(extent, *value);
  for (const Extent &taps : weights.take_front(2))
    if (!facts.assume(taps - 1, node().token, "a filter must not be empty"))
      return error("the filter of " + facts.describe(weights) + " is empty");

  const Extent &channels = argument(0).back();
  if (!facts.tie(channels, weights[2] * plan.groups))
    return disagreement(
        channels, weights[2],
        plan.groups == 1
            ? "the image's channels must equal the weights' third size"
            : formatv("the image's channels must be {0} times the weights' "
                      "third size",
                      plan.groups)
                  .str());
  const Extent &filters = weights.back();
  if (!facts.assume(floorDivide(filters, plan.groups) * plan.groups - filters,
                    node().token, "groups must divide the output channels"))
    return error(formatv("{0} groups do not divide the output channels, {1}",
                         plan.groups, facts.describeAxis(filters)));
  if (node().kind == Node::Kind::TransposedConvolution)
    return spread(plan.window, weights);
  return slide(plan.window, weights.take_front(2), filters);
}

} // namespace epifuse
