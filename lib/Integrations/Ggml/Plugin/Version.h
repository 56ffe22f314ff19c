// ggml refuses a back end of another API version. But its structures and the
// numbers of its ops change far more often than that version does.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_VERSION_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_VERSION_H

#include <string>

namespace epifuse::ggml {

/// Empty if the running ggml is the one that the plug-in was built against.
std::string describeOtherVersion();

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_VERSION_H
