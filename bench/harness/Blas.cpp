#include "Adapter.h"
#include "Contender.h"
#include "Problem.h"
#include "Support.h"

#include <cstdint>
#include <string>

using namespace bench;

// The CBLAS interface, which the standard fixes for every library.
constexpr int rowMajor = 101, noTranspose = 111, transpose = 112;
using Sgemm = void(int layout, int transposeA, int transposeB, int m, int n,
                   int k, float alpha, const float *a, int aStride,
                   const float *b, int bStride, float beta, float *c,
                   int cStride);
using Sgemv = void(int layout, int transposeA, int rows, int columns,
                   float alpha, const float *a, int aStride, const float *x,
                   int xStep, float beta, float *y, int yStep);

static void addBiasAndRelu(float *__restrict out, const float *__restrict bias,
                           int64_t rows, int64_t columns) {
  for (int64_t i = 0; i < rows; ++i, out += columns) {
#pragma clang loop vectorize(enable)
    for (int64_t j = 0; j < columns; ++j) {
      const float sum = out[j] + bias[j];
      out[j] = sum > 0 ? sum : 0;
    }
  }
}

static void checkProgram(const Problem &problem) {
  if (problem.call.batch != 1 ||
      (problem.program != Program::Relu && problem.program != Program::Product))
    fail("a BLAS is measured only on relu(a @ b + bias) and a @ b");
}

static int flagOf(bool isTransposed) {
  return isTransposed ? transpose : noTranspose;
}

Contender bench::makeSgemm(const Problem &problem, const std::string &library) {
  checkProgram(problem);
  const BenchCall &call = problem.call;
  const Transposes transposes = problem.transposes;
  auto *sgemm = findFunction<Sgemm>(library, "cblas_sgemm");
  const int m = static_cast<int>(call.m), k = static_cast<int>(call.k),
            n = static_cast<int>(call.n);
  auto run = [=] {
    sgemm(rowMajor, flagOf(transposes.a), flagOf(transposes.b), m, n, k, 1,
          call.a, transposes.a ? m : k, call.weights[0], transposes.b ? k : n,
          0, call.out, n);
    if (call.bias)
      addBiasAndRelu(call.out, call.bias, m, n);
  };
  return {.run = run, .flops = problem.flops()};
}

Contender bench::makeSgemv(const Problem &problem, const std::string &library) {
  checkProgram(problem);
  const BenchCall &call = problem.call;
  if (call.m > 1 && call.n > 1)
    fail("sgemv is measured only where M or N is 1");
  auto *sgemv = findFunction<Sgemv>(library, "cblas_sgemv");
  const float *matrix = call.m == 1 ? call.weights[0] : call.a;
  const float *vector = call.m == 1 ? call.a : call.weights[0];
  const bool sumsDown =
      call.m == 1 ? !problem.transposes.b : problem.transposes.a;
  const int results = static_cast<int>(call.m * call.n);
  const int k = static_cast<int>(call.k);
  const int rows = sumsDown ? k : results, columns = sumsDown ? results : k;
  auto run = [=] {
    sgemv(rowMajor, flagOf(sumsDown), rows, columns, 1, matrix, columns, vector,
          1, 0, call.out, 1);
    if (call.bias)
      addBiasAndRelu(call.out, call.bias, call.m, call.n);
  };
  return {.run = run, .flops = problem.flops()};
}
