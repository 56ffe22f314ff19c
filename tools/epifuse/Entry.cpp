#include "CommandLine.h"

#include "epifuse.h"
#include "epifuse/Runtime/Machine.h"
#include "epifuse/Support/Error.h"
#include "epifuse/Support/FloatMode.h"
#include "epifuse/Support/Progress.h"

#include "llvm/Support/ErrorHandling.h"
#include "llvm/Support/Signals.h"

#include <csignal>
#include <cstdlib>

using namespace epifuse;

constexpr int kBadInput = 2;

/// Ends with a status where LLVM would abort.
static void failWithoutSignal(void *, const char *reason, bool) {
  ProgressDisplay::abandon();
  llvm::errs() << "epifuse: error: " << reason << "\n";
  llvm::sys::RunInterruptHandlers();
  std::_Exit(EXIT_FAILURE);
}

static llvm::Error execute(llvm::ArrayRef<const char *> arguments) {
  ProgressDisplay progress;
  llvm::Expected<CommandLine> line = parseCommandLine(arguments);
  if (!line)
    return line.takeError();
  if (!line->action)
    return llvm::Error::success();
  return llvm::handleErrors(
      line->action(*line), [&](const NeedsMachineError &error) {
        return inputError(error.message() + ". This writes one:\n  " +
                          line->selftestCommand);
      });
}

int epifuse_main(int argc, const char *const *argv) {
  FloatModeScope defaultMode;
  llvm::install_fatal_error_handler(failWithoutSignal);
  llvm::remove_bad_alloc_error_handler();
  llvm::install_bad_alloc_error_handler(failWithoutSignal);
  llvm::install_out_of_memory_new_handler();
  // A closed pipe is then a failed write.
  std::signal(SIGPIPE, SIG_IGN);
  // So is a file past its limit. LLVM's own handler would replace SIG_IGN.
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGXFSZ);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);

  llvm::Error error = execute(llvm::ArrayRef(argv, argc).drop_front());
  llvm::outs().flush();
  if (!error)
    return EXIT_SUCCESS;
  int status = error.isA<InputError>() ? kBadInput : EXIT_FAILURE;
  llvm::errs() << "epifuse: error: " << llvm::toString(std::move(error))
               << "\n";
  return status;
}
