// The kernels that the generator writes and the plug-in calls. There is one set
// of them for each kind of CPU, and all sets have the same order.

#ifndef EPIFUSE_LIB_INTEGRATIONS_GGML_KERNELTABLE_H
#define EPIFUSE_LIB_INTEGRATIONS_GGML_KERNELTABLE_H

#include "../../Runtime/Shim.h"
#include "../../Target/CpuReport.h"
#include "Formats.h"

#include <span>

namespace epifuse::ggml {

/// What becomes of `product + bias`: it is added to another matrix, or
/// multiplied by an activation of that.
enum class Epilogue : uint8_t { Add, SiluGate, GeluGate };
inline constexpr std::array kEpilogues = {Epilogue::Add, Epilogue::SiluGate,
                                          Epilogue::GeluGate};

/// The positions in a set, with the arrays that each kernel takes.
enum KernelNumber : uint8_t {
  /// x; bytes, summaries. In groups of 16 or 32.
  Quantize16,
  Quantize32,
  /// x, gain, epsilon; y.
  RmsNorm,
  /// queries, keys, values, mask, scale; y.
  Attention,
  /// x or else bytes and summaries, the planes, bias, other; y.
  FirstProduct,
};

/// `format` is one of kFormats.
constexpr size_t productNumber(const Format &format, Epilogue epilogue) {
  return FirstProduct + (&format - kFormats.data()) * kEpilogues.size() +
         static_cast<size_t>(epilogue);
}

/// The array and the axis whose extent a run-time size is.
struct SizeOrigin {
  size_t array;
  size_t axis;
};

struct Kernel {
  ShimCall *call;
  ShimWorkspaceSize *workspaceSize;
  ShimPackSize *packSize;
  ShimPack *pack;
  std::span<const SizeOrigin> sizes;
};

struct KernelSet {
  const char *name;
  std::span<const CpuFeature> features;
  std::span<const Kernel> kernels;
};

/// The fastest first.
std::span<const KernelSet> generatedKernelSets();

} // namespace epifuse::ggml

#endif // EPIFUSE_LIB_INTEGRATIONS_GGML_KERNELTABLE_H
