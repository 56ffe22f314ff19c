#include "epifuse/Driver/StepLines.h"

#include "epifuse/Support/Text.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"

using namespace llvm;

namespace epifuse {

static unsigned multiplyAddsAtEachPoint(const StepReport &step) {
  return step.isDepthwise ? 1 : step.products;
}

static const StepReport *findLeader(ArrayRef<StepReport> steps) {
  const StepReport *found = find_if(steps, multiplyAddsAtEachPoint);
  return found == steps.end() ? steps.data() : found;
}

static std::string describeKinds(ArrayRef<StepReport> steps) {
  if (steps.size() < 2)
    return steps.empty() ? "copy" : steps.front().kind.str();
  if (steps.front().winogradPatch)
    return "Winograd convolution";
  // Among other steps, one word does for all the plain loops.
  MapVector<StringRef, unsigned> counts;
  for (const StepReport &step : steps)
    ++counts[step.kind == "copy" || step.kind == "reduction" ? "loop"
                                                             : step.kind];
  SmallVector<std::string> parts;
  for (auto [kind, count] : counts)
    parts.push_back(count == 1 ? kind.str()
                               : utostr(count) + " " + kind.str() + "s");
  return join(parts, " + ");
}

static std::vector<std::string> nodesOf(ArrayRef<StepReport> steps) {
  SetVector<StringRef> names;
  if (!steps.empty())
    names.insert_range(findLeader(steps)->nodes);
  for (const StepReport &step : steps)
    names.insert_range(step.nodes);
  return {names.begin(), names.end()};
}

static StepLine beginLine(const StepCall &call, ArrayRef<StepReport> steps) {
  StepLine line = {.numbers = "-", .computes = describeKinds(steps)};
  if (steps.empty())
    return line;
  line.leader = findLeader(steps);
  line.numbers = utostr(call.firstStep + 1);
  if (steps.size() > 1)
    line.numbers += "-" + utostr(call.firstStep + steps.size());
  if (line.leader->isRecurrent)
    line.computes = "recurrence of " + line.computes;
  std::vector<std::string> nodes = nodesOf(steps);
  if (!nodes.empty())
    line.label = nodes.front();
  if (nodes.size() > 1)
    line.label += " and " + utostr(nodes.size() - 1) + " more";
  return line;
}

/// A layer of an image network may run band by band, and its first and last
/// bands have code of their own. This is the same for all of them, or empty.
static std::string identifyLayer(const StepLine &line) {
  constexpr size_t kImageAxes = 4;
  if (line.label.empty() || line.leader->extents.size() < kImageAxes)
    return "";
  return line.label + "\n" + line.computes + "\n" +
         join(ArrayRef(line.leader->extentNames).take_back(2), "\n");
}

std::vector<StepLine> listDistinctSteps(const CompiledKernel &kernel) {
  std::vector<StepLine> lines;
  StringMap<size_t> byCode;
  StringMap<size_t> byLayer;
  for (auto [number, call] : enumerate(kernel.calls)) {
    auto steps = ArrayRef(kernel.steps).slice(call.firstStep, call.stepCount);
    // One function may be called with different run-time sizes.
    std::string code = call.symbol;
    for (const StepReport &step : steps)
      code += "\n" + step.summary + "\n" + step.rowsSummary;
    StepLine own = beginLine(call, steps);
    std::string layer = identifyLayer(own);
    size_t position =
        byCode
            .try_emplace(code, byLayer.contains(layer) ? byLayer.at(layer)
                                                       : lines.size())
            .first->second;
    if (!layer.empty())
      byLayer.try_emplace(layer, position);
    if (position == lines.size())
      lines.push_back(std::move(own));

    StepLine &line = lines[position];
    line.calls.push_back(number);
    line.nodes.push_back(nodesOf(steps));
    line.weightBytes += call.weightBytes;
    for (const StepReport &step : steps)
      if (unsigned count = multiplyAddsAtEachPoint(step))
        append_values(line.work.emplace_back(step.extents), step.repeats,
                      Extent(count));
  }
  return lines;
}

double StepLine::multiplyAdds(ArrayRef<int64_t> sizes) const {
  double sum = 0;
  for (ArrayRef<Extent> factors : work) {
    double product = 1;
    for (const Extent &factor : factors)
      product *=
          static_cast<double>(std::max<int64_t>(factor.evaluate(sizes), 0));
    sum += product;
  }
  return sum;
}

double countMultiplyAdds(ArrayRef<StepLine> lines, ArrayRef<int64_t> sizes) {
  double sum = 0;
  for (const StepLine &line : lines)
    sum += line.multiplyAdds(sizes);
  return sum;
}

json::Object toJSON(const StepLine &line) {
  json::Array nodes;
  for (ArrayRef<std::string> names : line.nodes)
    nodes.push_back(json::Array(map_range(names, json::fixUTF8)));
  return json::Object{{"step", line.numbers},
                      {"runs", line.calls.size()},
                      {"computes", line.computes},
                      {"nodes", std::move(nodes)}};
}

std::vector<std::string> labelProfile(ArrayRef<StepLine> lines) {
  std::vector<TableRow> rows = {{"Step", "Runs", "Computes", "Nodes"}};
  for (const StepLine &line : lines)
    rows.push_back(
        {line.numbers, utostr(line.calls.size()), line.computes, line.label});
  return alignColumns(rows, /*numbers=*/2);
}

} // namespace epifuse
