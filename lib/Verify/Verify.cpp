#include "epifuse/Verify/Verify.h"

#include "CaseWriter.h"
#include "epifuse/Driver/Describe.h"
#include "epifuse/Runtime/Machine.h"
#include "epifuse/Support/Error.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"

using namespace epifuse;
using llvm::Error;
using llvm::Expected;

/// Multiply-adds in all the cases of one machine.
static constexpr double kEmulatedBudget = 1 << 25;
static constexpr double kNativeBudget = 1 << 28;

static Expected<Verification> verifyOn(const Machine &machine,
                                       const CompiledKernel &kernel,
                                       const Oracle &oracle,
                                       const VerifyOptions &options) {
  CaseWriter writer(kernel, oracle, options, JobVerify);
  std::optional<unsigned> bits = machine.vectorBits();
  Expected<CaseSizes> chosen =
      writer.addCases(bits ? llvm::SmallVector<unsigned>{*bits}
                           : usualVectorBits(kernel.target),
                      machine.isEmulated() ? kEmulatedBudget : kNativeBudget);
  if (!chosen)
    return chosen.takeError();
  Expected<std::string> executable = writer.builder.link();
  if (!executable)
    return executable.takeError();
  Expected<Machine::Outcome> outcome = machine.execute(*executable);
  if (!outcome)
    return outcome.takeError();

  Verification passed = {.machine = machine.describe(),
                         .vectorBits = bits,
                         .leftOut = chosen->leftOut,
                         .agreement = oracle.describeAgreement().str()};
  if (outcome->status != 0 || !llvm::to_integer(outcome->output, passed.cases))
    return llvm::createStringError("verification failed on " + passed.machine +
                                   " with --seed " + llvm::Twine(options.seed) +
                                   ": " + outcome->errors);
  if (passed.cases == 0)
    return inputError("the program's assertions on its shapes refuse every "
                      "size that was tried; give the operands static sizes "
                      "that satisfy them");
  if (!writer.comparesResults)
    return inputError(
        "every case that was tried has an index out of range, so no "
        "result could be compared; give the indices as data");
  passed.refused = writer.builder.job.cases.count - passed.cases;
  return passed;
}

Error epifuse::verify(const Program &program, const CompiledKernel &kernel,
                      const VerifyOptions &options,
                      llvm::function_ref<void(const Verification &)> report) {
  llvm::SmallVector<std::optional<unsigned>> lengths = {options.vectorBits};
  if (!options.vectorBits && kernel.target.instructions.scalable &&
      !kernel.target.runsOnHost())
    lengths = llvm::to_vector_of<std::optional<unsigned>>(
        usualVectorBits(kernel.target));
  Oracle oracle;
  if (Error error = oracle.load(program, kernel, options.reassociate))
    return error;
  for (std::optional<unsigned> bits : lengths) {
    Expected<Machine> machine = Machine::find(kernel.target, bits);
    if (!machine)
      return machine.takeError();
    Expected<Verification> passed = verifyOn(*machine, kernel, oracle, options);
    if (!passed)
      return passed.takeError();
    report(*passed);
  }
  return Error::success();
}

Expected<std::string> epifuse::buildSelftest(const Program &program,
                                             const CompiledKernel &kernel,
                                             const VerifyOptions &options) {
  Oracle oracle;
  if (Error error = oracle.load(program, kernel, options.reassociate))
    return error;
  CaseWriter writer(kernel, oracle, options, JobSelftest);
  Expected<CaseSizes> chosen =
      writer.addCases(usualVectorBits(kernel.target), kEmulatedBudget);
  if (!chosen)
    return chosen.takeError();
  writer.addTimings();
  writer.builder.job.title = writer.builder.add(
      llvm::formatv("{0} for {1}, seed {2}", program.source,
                    describeTarget(kernel.target), options.seed)
          .str());
  return writer.builder.link();
}
