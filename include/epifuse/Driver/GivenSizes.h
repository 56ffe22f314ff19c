// Values for a kernel's run-time sizes, from words such as `batch=8`.

#ifndef EPIFUSE_DRIVER_GIVENSIZES_H
#define EPIFUSE_DRIVER_GIVENSIZES_H

#include "epifuse/Frontend/Program.h"
#include "epifuse/Support/Signature.h"

namespace epifuse {

constexpr int64_t kNotGiven = -1;

/// One value for each size, or kNotGiven. A size also goes by its name as an
/// identifier, which a shell likes better.
std::vector<int64_t> findGivenSizes(const Signature &signature,
                                    llvm::ArrayRef<Dimension> given);

/// Whether the size first appears as an operand's first axis, as a batch does.
bool isLeadingSize(const Signature &signature, unsigned size);

/// Those that are not given are 1 if they lead, and 128 otherwise.
std::vector<int64_t> chooseExampleSizes(const Signature &signature,
                                        llvm::ArrayRef<Dimension> given);

} // namespace epifuse

#endif // EPIFUSE_DRIVER_GIVENSIZES_H
