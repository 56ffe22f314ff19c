// A program at one shape: the operands that all contenders read, the buffer
// that they all write, and the result that they must produce.

#ifndef EPIFUSE_BENCH_HARNESS_PROBLEM_H
#define EPIFUSE_BENCH_HARNESS_PROBLEM_H

#include "Adapter.h"

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace bench {

enum class Program : uint8_t {
  Relu,      // relu(a @ b + bias)
  Gelu,      // gelu(a @ b + bias)
  Silu,      // silu(a @ b + bias)
  Residual,  // relu(a @ b + bias + residual)
  Gated,     // silu(a @ gate) * (a @ up)
  Product,   // a @ b
  Quantized, // u8(relu(a @ b * scales + bias)) of u8 and i8
  Bf16       // relu(a @ b + bias) of bf16
};

Program parseProgram(const std::string &name);

/// Which matrices are stored transposed.
struct Transposes {
  bool a = false;
  bool b = false;
};

/// A letter for each matrix, as in BLAS: nn, nt, tn or tt.
Transposes parseTransposes(const std::string &letters);

struct Problem {
  /// Fills the operands with random values, the same ones in every run.
  /// Weights that are bytes come from standard input, since a kernel may have
  /// them compiled in.
  Problem(Program program, Transposes transposes, int64_t batch, int64_t m,
          int64_t k, int64_t n);

  int weightCount() const { return program == Program::Gated ? 2 : 1; }
  int64_t resultSize() const { return call.batch * call.m * call.n; }
  double flops() const {
    return 2.0 * weightCount() * static_cast<double>(resultSize() * call.k);
  }
  /// Fills the result with what no contender should leave there.
  void spoilResult() const;
  float resultAt(size_t index) const;

  Program program;
  Transposes transposes;
  /// The operands as floats, and in the types that contenders are given.
  BenchCall floats{}, call{};
};

/// The result by the definition: a chain of fmaf with k rising, then the
/// epilogue, with activations in double precision.
std::vector<float> computeReference(const Problem &problem);

} // namespace bench

#endif // EPIFUSE_BENCH_HARNESS_PROBLEM_H
