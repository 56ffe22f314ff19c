// What the plug-in's kernels compute.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_GENERATOR_PROGRAMS_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_GENERATOR_PROGRAMS_H

#include <string>
#include <vector>

namespace epifuse::ggml {

/// A function in MLIR, or else an expression with its operands.
struct Source {
  std::string name;
  std::string text;
  std::vector<std::string> operands = {};
  std::vector<std::string> packed = {};

  bool isMlir() const { return operands.empty(); }
};

/// In the order of KernelNumber.
std::vector<Source> listSources();

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_GENERATOR_PROGRAMS_H
