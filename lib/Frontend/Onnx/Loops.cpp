// Scan and Loop, whose rounds are counted at compile time and built one after
// another. Equal rounds then share their code, as equal layers do.

#include "GraphBuilder.h"

#include <cmath>

using namespace mlir;
using llvm::Expected;

namespace epifuse::onnx_import {

constexpr int64_t kMostRounds = 256;

static Tensor failToCount(TensorBuilder &build) {
  return build.fail("it must have 1 to " + Twine(kMostRounds) +
                    " rounds, whose number is known at compile time");
}

/// An entry of a list of Scan's, which may be left out.
static int64_t entryOf(const Call &call, StringRef name, size_t index) {
  SmallVector<int64_t> list = call.integers(name);
  return index < list.size() ? list[index] : 0;
}

/// The last values that are `carried`, and then each further result of all
/// `rounds`, stacked.
static SmallVector<Tensor, 0> collect(const Call &call,
                                      ArrayRef<SmallVector<Tensor, 0>> rounds,
                                      size_t carried) {
  TensorBuilder &build = call.build;
  if (rounds.empty())
    return {failToCount(build)};
  SmallVector<Tensor, 0> results = rounds.back();
  for (auto [index, result] : enumerate(drop_begin(results, carried))) {
    size_t axis = call.resolve(entryOf(call, "scan_output_axes", index),
                               result.rank() + 1);
    std::vector<Tensor> pieces;
    for (const SmallVector<Tensor, 0> &round : rounds) {
      const Tensor &piece = round[carried + index];
      Shape shape = piece.shape;
      shape.insert(shape.begin() + std::min(axis, shape.size()), 1);
      pieces.push_back(build.reshape(piece, shape));
    }
    if (entryOf(call, "scan_output_directions", index) != 0)
      std::ranges::reverse(pieces);
    if (call.haveOneType(pieces))
      result = build.concat(pieces, axis);
  }
  return results;
}

Expected<GraphBuilder::Tensors> GraphBuilder::unrollScan(const Call &call,
                                                         Scope &outer) {
  int64_t scanned = call.integer("num_scan_inputs", 0);
  if (call.opset < 9 || scanned < 1 || scanned > std::ssize(call.inputs))
    return Tensors{build.fail("it needs opset 9, and inputs to scan")};
  size_t carried = call.inputs.size() - scanned;
  SmallVector<size_t> axes;
  Extent count = 0;
  for (auto [index, input] : enumerate(call.inputs.drop_front(carried))) {
    axes.push_back(
        call.resolve(entryOf(call, "scan_input_axes", index), input.rank()));
    if (index == 0 && !build.hasFailed())
      count = input.shape[axes.back()];
    if (build.hasFailed() || !build.equate(count, input.shape[axes.back()]))
      return Tensors{build.fail("the inputs that it scans differ in length")};
  }
  if (!count.isStatic() || count.value() > kMostRounds)
    return Tensors{failToCount(build)};

  std::vector<Tensors> rounds;
  for (int64_t round : llvm::seq(count.value())) {
    Tensors inputs(
        (rounds.empty() ? call.inputs : rounds.back()).take_front(carried));
    for (auto [index, axis] : enumerate(axes)) {
      Shape shape = call[carried + index].shape;
      shape.erase(shape.begin() + axis);
      bool isBackwards = entryOf(call, "scan_input_directions", index) != 0;
      inputs.push_back(
          build.reshape(build.slice(call[carried + index], axis,
                                    isBackwards ? count - 1 - round : round, 1),
                        shape));
    }
    Expected<Tensors> results =
        addSubgraph(call, "body", inputs, outer, count.value());
    if (!results)
      return results;
    if (build.hasFailed() || results->size() < carried)
      return Tensors{build.fail("its body must give all that it carries")};
    rounds.push_back(std::move(*results));
  }
  return collect(call, rounds, carried);
}

Expected<GraphBuilder::Tensors> GraphBuilder::unrollLoop(const Call &call,
                                                         Scope &outer) {
  std::optional<double> limit = call[0] ? numberOf(call[0]) : INFINITY;
  Tensor proceeds = call[1] ? call[1] : toBool(build, build.scalar(1));
  ArrayRef<Tensor> initial =
      call.inputs.drop_front(call.inputs.take_front(2).size());
  std::vector<Tensors> rounds;
  for (int64_t round = 0; limit > round || !limit; ++round) {
    if (!limit || !numberOf(proceeds) || round == kMostRounds)
      return Tensors{failToCount(build)};
    if (numberOf(proceeds) == 0)
      break;
    Tensors inputs = {build.integers({round}, {}), proceeds};
    append_range(
        inputs,
        (rounds.empty() ? initial : rounds.back()).take_front(initial.size()));
    Expected<Tensors> results =
        addSubgraph(call, "body", inputs, outer,
                    *limit <= kMostRounds ? static_cast<size_t>(*limit) : 1);
    if (!results)
      return results;
    if (build.hasFailed() || results->size() <= initial.size())
      return Tensors{build.fail("its body must give all that it carries")};
    proceeds = results->front();
    rounds.emplace_back(drop_begin(*results));
  }
  return collect(call, rounds, initial.size());
}

} // namespace epifuse::onnx_import
