// Data for timing a program whose user has given none.

#ifndef EPIFUSE_VERIFY_TIMINGDATA_H
#define EPIFUSE_VERIFY_TIMINGDATA_H

#include "epifuse/Frontend/Program.h"
#include "epifuse/Runtime/Binding.h"

namespace epifuse {

/// Binds `arrays`, and random data of these sizes to the other operands. No
/// index leaves its table, and no mask hides a key.
llvm::Expected<Binding> bindForTiming(const Program &program,
                                      const Signature &signature,
                                      llvm::ArrayRef<int64_t> sizes,
                                      llvm::StringMap<Array> arrays,
                                      uint64_t seed);

} // namespace epifuse

#endif // EPIFUSE_VERIFY_TIMINGDATA_H
