#include "Version.h"

#include "ggml-backend-impl.h"

#include <string_view>

// A ggml that lacks them must still get as far as the message.
#pragma weak ggml_version
#pragma weak ggml_commit

namespace epifuse::ggml {

/// What ggml says for a tree that is no git checkout.
static constexpr std::string_view kUnknown = "unknown";

static std::string describe(std::string_view version, std::string_view commit) {
  return std::string(version) +
         (commit == kUnknown ? "" : " at commit " + std::string(commit));
}

/// Two trees of one version and no known commit can still differ. An op that is
/// added, which is the most common change, moves the last ones.
static bool hasSameOps() {
  return std::string_view(ggml_op_name(GGML_OP_CUSTOM)) == "CUSTOM";
}

std::string describeOtherVersion() {
  std::string running = "an older one";
  if (ggml_version && ggml_commit) {
    std::string_view commit = ggml_commit();
    if (ggml_version() == std::string_view(EPIFUSE_GGML_VERSION) &&
        (commit == EPIFUSE_GGML_COMMIT || commit == kUnknown ||
         EPIFUSE_GGML_COMMIT == kUnknown) &&
        hasSameOps())
      return "";
    running = "another, " + describe(ggml_version(), commit);
  }
  return "it was built for ggml " +
         describe(EPIFUSE_GGML_VERSION, EPIFUSE_GGML_COMMIT) +
         " (API version " + std::to_string(GGML_BACKEND_API_VERSION) +
         "), and this program has " + running +
         ". Build it against this program's source tree, with `make ggml "
         "LLAMA_CPP=DIR`.";
}

} // namespace epifuse::ggml
