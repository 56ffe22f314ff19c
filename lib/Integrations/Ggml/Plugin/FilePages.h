// llama.cpp maps a model's file, and keeps the mapping for the few tensors that
// stay with ggml. The pages of those that have been repacked would stay in the
// process too, as a second copy.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_FILEPAGES_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_FILEPAGES_H

#include <cstddef>
#include <span>

namespace epifuse::ggml {

/// The contents of such a mapping come back when they are next read.
bool isInSharedMapping(std::span<const std::byte> bytes);

/// Gives back the whole pages in `bytes`, which must lie in a shared mapping.
void releasePages(std::span<const std::byte> bytes);

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_PLUGIN_FILEPAGES_H
