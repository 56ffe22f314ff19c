// The command line, checked and turned into what the libraries take.

#ifndef EPIFUSE_TOOLS_EPIFUSE_COMMANDLINE_H
#define EPIFUSE_TOOLS_EPIFUSE_COMMANDLINE_H

#include "epifuse/Driver/Compiler.h"
#include "epifuse/Verify/Verify.h"

#include "llvm/ADT/StringMap.h"

namespace epifuse {

struct CommandLine {
  VerifyOptions verifyOptions() const;
  /// Refuses a word that is neither an operand nor one of the kernel's sizes.
  llvm::Error checkSizes(const Signature &signature) const;

  /// Carries the command out. Null after `--help` and `--version`.
  llvm::Error (*action)(CommandLine &) = nullptr;
  Program program;
  CompileOptions compile;
  /// `M=128` under `bench` and `explain`.
  std::vector<Dimension> sizes;
  /// By the name of the operand that was read from it.
  llvm::StringMap<std::string> operandFiles;
  std::vector<std::string> outputs;
  std::string weightFile;
  /// The command that writes a self-test of the same program, for a shell.
  std::string selftestCommand;
  std::optional<unsigned> vectorBits;
  std::optional<unsigned> threads;
  uint64_t seed = 1;
  bool hasName = false;
  bool selftest = false;
  bool reference = false;
  bool json = false;
  bool verbose = false;
  bool profile = false;
};

/// Also reads the operands' files, and answers `--help` and `--version`.
llvm::Expected<CommandLine>
parseCommandLine(llvm::ArrayRef<const char *> arguments);

llvm::Error runCommand(CommandLine &line);
llvm::Error compileCommand(CommandLine &line);
llvm::Error verifyCommand(CommandLine &line);
llvm::Error explainCommand(CommandLine &line);
llvm::Error benchCommand(CommandLine &line);
llvm::Error accelerateCommand(CommandLine &line);

} // namespace epifuse

#endif // EPIFUSE_TOOLS_EPIFUSE_COMMANDLINE_H
