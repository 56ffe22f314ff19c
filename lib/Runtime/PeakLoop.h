// The loop that measures a core's peak, for `bench` and for the self-test.

#ifndef EPIFUSE_LIB_RUNTIME_PEAKLOOP_H
#define EPIFUSE_LIB_RUNTIME_PEAKLOOP_H

#include "epifuse/Target/Target.h"

namespace llvm {
class Module;
} // namespace llvm

namespace epifuse {

/// Adds the ShimPeak of Shim.h: independent chains of f32 multiply-adds in
/// nearly all the vector registers.
void addPeakLoop(llvm::Module &module, const InstructionSet &set);

} // namespace epifuse

#endif // EPIFUSE_LIB_RUNTIME_PEAKLOOP_H
