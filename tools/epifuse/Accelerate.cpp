// The command that prepares a model for ONNX Runtime, and its table.

#include "CommandLine.h"

#include "epifuse/Integrations/OnnxRuntime/Accelerate.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace epifuse;
using llvm::formatv;
using llvm::utostr;

static void printTable(llvm::ArrayRef<TableRow> rows) {
  llvm::outs() << llvm::join(alignColumns(rows), "\n") << "\n";
}

static void printReport(const Acceleration &report) {
  double taken = 0;
  double left = 0;
  size_t uncounted = 0;
  for (const FusedSubgraph &subgraph : report.fused)
    taken += subgraph.multiplyAdds;
  for (const LeftNodes &nodes : report.left) {
    left += nodes.multiplyAdds;
    uncounted += nodes.isCounted ? 0 : nodes.count;
  }
  double total = taken + left;
  bool hasProducts = !report.fused.empty() || total > 0 || uncounted > 0;

  std::vector<TableRow> rows = {{"Op", "Nodes", "Products", "Kernels", "Work",
                                 "First node", "Last node"}};
  for (const FusedSubgraph &subgraph : report.fused)
    rows.push_back({subgraph.op, utostr(subgraph.nodes),
                    utostr(subgraph.products), utostr(subgraph.kernels),
                    describeShare(subgraph.multiplyAdds, total), subgraph.first,
                    subgraph.last});
  if (report.fused.empty()) {
    llvm::outs() << "Nothing was fused"
                 << (hasProducts ? "" : ": the model has no matrix product")
                 << ". The result runs as the original does.\n";
  } else {
    llvm::outs() << "Fused:\n";
    printTable(rows);
  }
  if (!hasProducts)
    return;

  rows = {{"Op", "Nodes", "Work", "First node", "Why"}};
  for (const LeftNodes &nodes : report.left)
    rows.push_back(
        {nodes.opType, utostr(nodes.count),
         nodes.isCounted ? describeShare(nodes.multiplyAdds, total) : "?",
         nodes.example, nodes.reason});
  if (!report.left.empty()) {
    llvm::outs() << "Left to ONNX Runtime:\n";
    printTable(rows);
  }
  llvm::outs() << formatv(
      "{0} of the work is left to ONNX Runtime: {1:F0} of {2:F0} "
      "multiply-adds{3}.\nA run-time size counts as {4} on an input's first "
      "axis and as {5} on others.\n",
      describeShare(left, total), left, total,
      uncounted ? ", without those of the nodes marked '?'" : "",
      kCountedFirstAxis, kCountedOtherAxes);
}

llvm::Error epifuse::accelerateCommand(CommandLine &line) {
  if (line.outputs.size() != 1)
    return inputError("accelerate needs -o FILE once, as in -o fast.onnx");
  const std::string &output = line.outputs.front();
  llvm::Expected<Acceleration> report =
      accelerate(line.program.source, output, line.compile.plan,
                 [](const llvm::Twine &step) {
                   llvm::errs() << printable(step.str()) << "\n";
                 });
  if (!report)
    return report.takeError();
  llvm::outs() << formatv(
      "Wrote {0}{1} and {2}, the library for register_custom_ops_library.\n",
      output, report->data.empty() ? "" : ", " + report->data, report->library);
  printReport(*report);
  return llvm::Error::success();
}
