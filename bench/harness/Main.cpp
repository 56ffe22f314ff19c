// Checks and times the contenders on one problem. bench/run.py drives it:
//
//   harness PROGRAM LAYOUT BATCH M K N SECONDS ROUNDS (NAME CONTENDER)...
//
//   CONTENDER: epifuse LIBRARY THREADS PADDING same-bits|close
//              onednn plain|reordered gate-first|up-first
//              sgemm LIBRARY | sgemv LIBRARY | peak THREADS
//
// It prints a line for each contender, with tabs between the fields: the name,
// the implementation, and the GFLOPS of each round.

#include "Contender.h"
#include "Problem.h"
#include "Support.h"
#include "Timing.h"

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <span>
#include <string>
#include <vector>

using namespace bench;

namespace {
class Arguments {
public:
  Arguments(int count, char **words) : rest(words + 1, words + count) {}

  bool empty() const { return rest.empty(); }
  std::string word() {
    if (empty())
      fail("too few arguments; bench/run.py supplies them");
    const char *first = rest.front();
    rest = rest.subspan(1);
    return first;
  }
  int integer() { return std::stoi(word()); }

private:
  std::span<char *> rest;
};
} // namespace

static Contender parseContender(const Problem &problem, Arguments &arguments) {
  const std::string kind = arguments.word();
  if (kind == "epifuse") {
    const std::string library = arguments.word();
    const int threadCount = arguments.integer();
    const int padding = arguments.integer();
    const bool close = arguments.word() == "close";
    return makeEpifuse(problem, library, threadCount, padding,
                       close ? Agreement::Close : Agreement::SameBits);
  }
  if (kind == "onednn") {
    const bool reorderWeights = arguments.word() == "reordered";
    return makeOneDnn(problem, reorderWeights,
                      arguments.word() == "gate-first");
  }
  if (kind == "sgemm")
    return makeSgemm(problem, arguments.word());
  if (kind == "sgemv")
    return makeSgemv(problem, arguments.word());
  if (kind == "peak")
    return makePeak(arguments.integer());
  fail("unknown contender " + kind);
}

static bool agrees(const Problem &problem, float actual, float expected,
                   Agreement agreement) {
  if (agreement == Agreement::SameBits)
    return std::bit_cast<uint32_t>(actual) == std::bit_cast<uint32_t>(expected);
  // A fused scale and bias can round to the next integer.
  if (problem.program == Program::Quantized)
    return std::abs(actual - expected) <= 1;
  // Another order of summation moves a result by about 1e-6, and one lost term
  // by about 1e-2.
  return std::abs(actual - expected) <= 1e-4F * (1 + std::abs(expected));
}

static void checkResult(const Problem &problem, const std::string &name,
                        const Contender &contender,
                        const std::vector<float> &expected) {
  if (contender.agreement == Agreement::NoResult)
    return;
  problem.spoilResult();
  contender.run();
  for (size_t i = 0; i < expected.size(); ++i) {
    if (agrees(problem, problem.resultAt(i), expected[i], contender.agreement))
      continue;
    std::fprintf(stderr, "row %zu, column %zu is %.9g and should be %.9g\n",
                 i / problem.call.n, i % problem.call.n, problem.resultAt(i),
                 expected[i]);
    fail("wrong result from " + name);
  }
}

int main(int argc, char **argv) {
  keepFreedMemory();
  Arguments arguments(argc, argv);
  // Braces evaluate from left to right.
  const Problem problem{parseProgram(arguments.word()),
                        parseTransposes(arguments.word()),
                        arguments.integer(),
                        arguments.integer(),
                        arguments.integer(),
                        arguments.integer()};
  const double seconds = std::stod(arguments.word());
  const int minimumRounds = arguments.integer();

  const std::vector<float> expected = computeReference(problem);
  std::vector<std::string> names;
  std::vector<Contender> contenders;
  while (!arguments.empty()) {
    names.push_back(arguments.word());
    contenders.push_back(parseContender(problem, arguments));
    checkResult(problem, names.back(), contenders.back(), expected);
  }

  const auto speeds = timeInRounds(contenders, seconds, minimumRounds);
  for (size_t i = 0; i < contenders.size(); ++i) {
    std::printf("%s\t%s", names[i].c_str(),
                contenders[i].implementation.c_str());
    for (const double speed : speeds[i])
      std::printf("\t%.6g", speed);
    std::printf("\n");
  }
}
