// Where a kernel runs in a process of its own: on this CPU, or under qemu with
// one vector length and no extension that the target does not name.

#ifndef EPIFUSE_RUNTIME_MACHINE_H
#define EPIFUSE_RUNTIME_MACHINE_H

#include "epifuse/Driver/Compiler.h"
#include "epifuse/Runtime/Binding.h"
#include "epifuse/Support/Error.h"

namespace epifuse {

class ScratchFolder;

/// Only a self-test on another machine can do what was asked. The command adds
/// how to make one.
class NeedsMachineError
    : public llvm::ErrorInfo<NeedsMachineError, InputError> {
public:
  static inline char ID = 0; // NOLINT(readability-identifier-naming)

  using ErrorInfo::ErrorInfo;
};

/// Fails unless qemu can run the target's code with vectors of `bits`.
llvm::Error checkVectorBits(const Target &target, unsigned bits);

/// The vector lengths that the target's code is verified at; none if fixed.
llvm::SmallVector<unsigned> usualVectorBits(const Target &target);

class Machine {
public:
  /// This CPU if it can run the target and no length is asked for, else qemu.
  static llvm::Expected<Machine> find(const Target &target,
                                      std::optional<unsigned> vectorBits);

  bool isEmulated() const { return !emulator.empty(); }
  /// The length that is emulated, if the target leaves it open.
  std::optional<unsigned> vectorBits() const { return bits; }
  /// Such as "qemu-riscv64 with 256-bit vectors".
  std::string describe() const;

  struct Outcome {
    /// The exit status, or a negative number after a signal.
    int status = 0;
    std::string output;
    std::string errors;
  };
  /// Runs the static program whose bytes are `executable`.
  llvm::Expected<Outcome> execute(llvm::StringRef executable) const;

  /// Writes the binding's results. The threads' tasks run one after another.
  llvm::Error run(const CompiledKernel &kernel, const Binding &binding,
                  unsigned threads) const;

private:
  /// `input` is the path of its standard input, if it has any.
  llvm::Expected<Outcome> start(const ScratchFolder &folder,
                                llvm::StringRef executable,
                                llvm::StringRef input) const;

  std::string emulator;
  std::string cpu;
  std::optional<unsigned> bits;
};

} // namespace epifuse

#endif // EPIFUSE_RUNTIME_MACHINE_H
