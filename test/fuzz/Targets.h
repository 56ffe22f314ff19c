// What the fuzzer can feed. Each function takes one input, and ends the process
// if epifuse breaks a promise on it.

#ifndef EPIFUSE_TEST_FUZZ_TARGETS_H
#define EPIFUSE_TEST_FUZZ_TARGETS_H

#include "llvm/ADT/StringRef.h"
#include "llvm/Support/ErrorHandling.h"

#include <random>

namespace epifuse::fuzz {

/// An expression, and then an operand on each further line.
void expression(llvm::StringRef input);
void operand(llvm::StringRef input);
void npy(llvm::StringRef input);
void safetensors(llvm::StringRef input);
void onnx(llvm::StringRef input);
void mlirFile(llvm::StringRef input);
/// `--target`, `--cpu`, `--march` and `--mabi`, a line each.
void target(llvm::StringRef input);
/// A file that an output is about to replace.
void ownOutput(llvm::StringRef input);
/// Five bytes that choose a kernel, its sizes and the buffer's place, and then
/// pairs of a position in the header and the byte to put there.
void packedHeader(llvm::StringRef input);
/// A byte that chooses a model, one of flags, and two of a new length. Then two
/// bytes of a position and the byte to put there, any number of times.
void weightFile(llvm::StringRef input);

using Random = std::mt19937_64;
/// libFuzzer's own changes. They leave at most `most` bytes.
void mutateBytes(std::string &bytes, size_t most);
/// Replaces a number or a name, in one place or in all.
void mutateWords(std::string &text, Random &random);
/// Changes, adds or removes a field of a protobuf message, at any depth.
void mutateFields(std::string &bytes, Random &random);

inline void require(bool holds, const char *promise) {
  if (!holds)
    llvm::reportFatalInternalError(promise);
}

} // namespace epifuse::fuzz

#endif // EPIFUSE_TEST_FUZZ_TARGETS_H
