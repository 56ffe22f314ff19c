// The instruction sets and cores that the compiler knows.

#ifndef EPIFUSE_LIB_TARGET_TABLES_H
#define EPIFUSE_LIB_TARGET_TABLES_H

#include "epifuse/Target/Target.h"

#include "llvm/ADT/ArrayRef.h"

namespace epifuse {

llvm::ArrayRef<InstructionSet> instructionSets();

/// Each name of RISC-V has two rows.
const InstructionSet &instructionSetNamed(llvm::StringRef name,
                                          bool hasVectors);

llvm::ArrayRef<Extension> knownExtensions();

/// The row for `core`, or else the instruction set's default.
const Tuning &tuningFor(const InstructionSet &instructions,
                        llvm::StringRef core);

} // namespace epifuse

#endif // EPIFUSE_LIB_TARGET_TABLES_H
