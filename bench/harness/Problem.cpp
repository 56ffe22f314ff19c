#include "Problem.h"

#include "Adapter.h"
#include "Support.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <map>
#include <numbers>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

using namespace bench;

Program bench::parseProgram(const std::string &name) {
  const std::map<std::string, Program> programs = {
      {"relu", Program::Relu},           {"residual", Program::Residual},
      {"gelu", Program::Gelu},           {"silu", Program::Silu},
      {"gated", Program::Gated},         {"product", Program::Product},
      {"quantized", Program::Quantized}, {"bf16", Program::Bf16}};
  if (!programs.contains(name))
    fail("unknown program " + name);
  return programs.at(name);
}

Transposes bench::parseTransposes(const std::string &letters) {
  if (letters.size() != 2 ||
      letters.find_first_not_of("nt") != std::string::npos)
    fail("unknown layout " + letters);
  return {.a = letters[0] == 't', .b = letters[1] == 't'};
}

/// Replaces `values` with what `encode` makes of them, and `mirror` with the
/// floats that those stand for. `encode` rounds its argument in place.
template <typename Encode>
static void narrow(const float *&values, const float *&mirror, int64_t count,
                   Encode encode) {
  using Element = std::invoke_result_t<Encode, float &>;
  auto *elements =
      static_cast<Element *>(allocateBytes(count * sizeof(Element)));
  float *rounded = allocateFloats(count);
  std::copy_n(values, count, rounded);
  std::transform(rounded, rounded + count, elements, encode);
  values = reinterpret_cast<const float *>(elements);
  mirror = rounded;
}

static uint16_t truncateToBf16(float &value) {
  const uint32_t bits = std::bit_cast<uint32_t>(value) & 0xffff0000;
  value = std::bit_cast<float>(bits);
  return bits >> 16;
}

static int8_t readByte(float &value) {
  const int byte = std::getchar();
  if (byte == EOF)
    fail("too few weights on standard input; bench/run.py supplies them");
  const auto weight = static_cast<int8_t>(byte);
  value = weight;
  return weight;
}

Problem::Problem(Program program, Transposes transposes, int64_t batch,
                 int64_t m, int64_t k, int64_t n)
    : program(program), transposes(transposes) {
  // NOLINTNEXTLINE(bugprone-random-generator-seed): runs must be repeatable.
  std::mt19937 generator(1);
  auto random = [&](int64_t count, float bound) {
    float *values = allocateFloats(count);
    std::uniform_real_distribution<float> uniform(-bound, bound);
    std::generate_n(values, count, [&] { return uniform(generator); });
    return values;
  };
  call.batch = batch;
  call.m = m;
  call.k = k;
  call.n = n;
  call.a = random(batch * m * k, 1);
  // Sums then have unit variance at any K, as in a trained layer.
  const float weightBound = 3 / std::sqrt(static_cast<float>(k));
  for (int i = 0; i < weightCount(); ++i)
    call.weights[i] = random(batch * k * n, weightBound);
  call.weightStride = transposes.b ? k : n;
  if (program != Program::Gated && program != Program::Product)
    call.bias = random(n, 1);
  if (program == Program::Residual)
    call.residual = random(resultSize(), 1);
  call.out = allocateFloats(resultSize());

  floats = call;
  if (program == Program::Bf16) {
    narrow(call.a, floats.a, m * k, truncateToBf16);
    narrow(call.weights[0], floats.weights[0], k * n, truncateToBf16);
  } else if (program == Program::Quantized) {
    narrow(call.a, floats.a, m * k, [](float &value) {
      return static_cast<uint8_t>(value = std::round((value + 1) * 127.5F));
    });
    narrow(call.weights[0], floats.weights[0], k * n, readByte);
    call.scales = floats.scales = random(n, weightBound / 100);
  }
}

void Problem::spoilResult() const {
  std::fill_n(call.out, resultSize(), std::numeric_limits<float>::quiet_NaN());
}

float Problem::resultAt(size_t index) const {
  if (program == Program::Quantized)
    return reinterpret_cast<const uint8_t *>(call.out)[index];
  return call.out[index];
}

// The reference works on small tiles only so that large shapes do not wait.
constexpr int64_t tileRows = 4, tileColumns = 16;
using TileRow = std::array<float, tileColumns>;
using Tile = std::array<TileRow, tileRows>;

/// Multiplies up to `tileRows` rows of `a` by a panel of weights.
static Tile multiplyTile(const float *a, int64_t rowStep, int64_t depthStep,
                         int64_t rows, const std::vector<TileRow> &panel) {
  Tile sums{};
  const auto depth = static_cast<int64_t>(panel.size());
  for (int64_t k = 0; k < depth; ++k)
    for (int64_t i = 0; i < tileRows; ++i)
      for (int64_t j = 0; j < tileColumns; ++j)
        sums[i][j] =
            std::fma(a[std::min(i, rows - 1) * rowStep + k * depthStep],
                     panel[k][j], sums[i][j]);
  return sums;
}

static std::vector<float> multiply(const Problem &problem, const float *b) {
  const BenchCall &call = problem.floats;
  const int64_t kStep = problem.transposes.b ? 1 : call.n;
  const int64_t nStep = problem.transposes.b ? call.k : 1;
  const int64_t rowStep = problem.transposes.a ? 1 : call.k;
  const int64_t depthStep = problem.transposes.a ? call.m : 1;
  std::vector<float> product(problem.resultSize());
  std::vector<TileRow> panel(call.k);
  for (int64_t batch = 0; batch < call.batch; ++batch, b += call.k * call.n) {
    for (int64_t n = 0; n < call.n; n += tileColumns) {
      const int64_t columns = std::min(tileColumns, call.n - n);
      for (int64_t k = 0; k < call.k; ++k)
        for (int64_t j = 0; j < columns; ++j)
          panel[k][j] = b[k * kStep + (n + j) * nStep];
      for (int64_t m = 0; m < call.m; m += tileRows) {
        const int64_t row = batch * call.m + m;
        const int64_t rows = std::min(tileRows, call.m - m);
        Tile sums = multiplyTile(call.a + batch * call.m * call.k + m * rowStep,
                                 rowStep, depthStep, rows, panel);
        for (int64_t i = 0; i < rows; ++i)
          std::copy_n(sums[i].begin(), columns,
                      &product[(row + i) * call.n + n]);
      }
    }
  }
  return product;
}

static float activate(Program program, float value) {
  const double x = value;
  switch (program) {
  case Program::Relu:
  case Program::Residual:
  case Program::Bf16:
    return value > 0 ? value : 0;
  case Program::Quantized:
    return value > 0 ? std::min(std::nearbyint(value), 255.0F) : 0;
  case Program::Gelu:
    return static_cast<float>(x / 2 * std::erfc(-x / std::numbers::sqrt2));
  case Program::Silu:
  case Program::Gated:
    return static_cast<float>(x / (1 + std::exp(-x)));
  case Program::Product:
    break;
  }
  return value;
}

std::vector<float> bench::computeReference(const Problem &problem) {
  const BenchCall &call = problem.floats;
  std::vector<float> result = multiply(problem, call.weights[0]);
  for (int64_t i = 0; i < problem.resultSize(); ++i) {
    if (call.scales)
      result[i] *= call.scales[i % call.n];
    if (call.bias)
      result[i] += call.bias[i % call.n];
    if (call.residual)
      result[i] += call.residual[i];
    result[i] = activate(problem.program, result[i]);
  }
  if (problem.program == Program::Gated) {
    const std::vector<float> up = multiply(problem, call.weights[1]);
    for (int64_t i = 0; i < problem.resultSize(); ++i)
      result[i] *= up[i];
  }
  return result;
}
