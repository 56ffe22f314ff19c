#include "Cells.h"

#include "Families.h"
#include "epifuse/Dialect/EpifuseOps.h"

#include "mlir/IR/TypeUtilities.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace epifuse::scalar;

namespace epifuse::onnx_import {

using Buffer = Cell::Buffer;
using Scalars = SmallVector<Scalar>;

template <typename ScalarOp>
static Scalar apply(Scalar x, float = 0, float = 0) {
  return x.build<ScalarOp>(x.value);
}

namespace {
struct ActivationKind {
  StringLiteral name;
  Scalar (*formula)(Scalar x, float alpha, float beta);
  /// The defaults of the parameters that it has.
  std::optional<float> alpha = std::nullopt;
  std::optional<float> beta = std::nullopt;
};
} // namespace

static constexpr ActivationKind kActivations[] = {
    {"Sigmoid", apply<SigmoidOp>},
    {"Tanh", apply<math::TanhOp>},
    {"Softplus", apply<SoftplusOp>},
    {"Relu", [](Scalar x, float, float) { return select(x < 0.0F, 0.0F, x); }},
    {"Softsign", [](Scalar x, float, float) { return x / (abs(x) + 1.0F); }},
    {"LeakyRelu",
     [](Scalar x, float a, float) { return select(x < 0.0F, x * a, x); },
     0.01F},
    {"ThresholdedRelu",
     [](Scalar x, float a, float) { return select(x > a, x, 0.0F); }, 1},
    {"Elu",
     [](Scalar x, float a, float) {
       Scalar negative = apply<math::ExpM1Op>(x) * a;
       return select(x < 0.0F, negative, x);
     },
     1},
    {"Affine", [](Scalar x, float a, float b) { return x * a + b; }, 1, 0},
    {"ScaledTanh",
     [](Scalar x, float a, float b) { return apply<math::TanhOp>(x * b) * a; },
     1, 1},
    {"HardSigmoid",
     [](Scalar x, float a, float b) { return clamp(x * a + b, 0, 1); }, 0.2F,
     0.5F},
};

std::vector<Activation> readActivations(const Call &call,
                                        ArrayRef<StringRef> defaults,
                                        int64_t directions) {
  size_t count = defaults.size() * directions;
  SmallVector<StringRef> names;
  if (const auto *given =
          call.find("activations", onnx::AttributeProto::STRINGS))
    llvm::append_range(names, given->strings());
  else
    while (names.size() < count)
      llvm::append_range(names, defaults);
  // RNN's default names two, whatever the direction.
  if (count == 1 && names.size() == 2)
    names.pop_back();
  if (names.size() != count)
    call.build.fail(llvm::formatv("it needs {0} activations, not {1}", count,
                                  names.size()));

  // Each activation that has a parameter takes the next of that list.
  auto parameters = [&](StringRef name) {
    const auto *list = call.find(name, onnx::AttributeProto::FLOATS);
    return [list, next = 0](std::optional<float> fallback) mutable {
      return fallback && list && next < list->floats_size()
                 ? list->floats(next++)
                 : fallback.value_or(0);
    };
  };
  auto nextAlpha = parameters("activation_alpha");
  auto nextBeta = parameters("activation_beta");
  std::vector<Activation> activations;
  for (StringRef name : names) {
    const auto *kind = llvm::find_if(kActivations, [&](const auto &known) {
      return name.equals_insensitive(known.name);
    });
    if (kind == std::end(kActivations)) {
      call.build.fail("its activation '" + name + "' is not supported");
      break;
    }
    activations.emplace_back([kind, alpha = nextAlpha(kind->alpha),
                              beta = nextBeta(kind->beta)](Scalar x) {
      return kind->formula(x, alpha, beta);
    });
  }
  return call.build.hasFailed() ? std::vector<Activation>() : activations;
}

/// The gate that the activation `number` makes of `sum`.
static Scalar activate(const Cell &cell, size_t number, Scalar sum) {
  if (float limit = cell.call.real("clip", 0); limit > 0)
    sum = clamp(sum, -limit, limit);
  return cell.activations[number](sum);
}

static Buffer gatesOf(const Cell &cell, Buffer all, int64_t first,
                      int64_t count = 1) {
  return all ? cell.steps.columns(all, first * cell.hiddenSize,
                                  count * cell.hiddenSize)
             : all;
}

/// Appends each of the first `count` gates of `all` by itself.
static void appendGates(SmallVector<Buffer> &buffers, const Cell &cell,
                        Buffer all, int64_t count) {
  for (int64_t gate : llvm::seq(count))
    buffers.push_back(gatesOf(cell, all, gate));
}

/// Rb + left @ R.T, for `count` gates from `first` on.
static Buffer multiply(const Cell &cell, Buffer left, int64_t first,
                       int64_t count) {
  Buffer weights = cell.addWeights(first, count);
  Buffer start = gatesOf(cell, cell.bias, first, count);
  Buffer sums = cell.addTemporary(count);
  cell.steps.multiply(left, weights, start, sums);
  return sums;
}

static Scalars widen(ImplicitLocOpBuilder &b, ValueRange elements) {
  Scalars wide;
  for (Value element : elements)
    wide.push_back(
        {&b, element.getType().isF32()
                 ? element
                 : arith::ExtFOp::create(b, b.getF32Type(), element)});
  return wide;
}

/// The loop that ends a cell. `formula` gives the next states from the elements
/// of `inputs` and of the present ones.
static void
update(const Cell &cell, SmallVector<Buffer> inputs,
       function_ref<Scalars(ArrayRef<Scalar> elements, ArrayRef<Scalar> states)>
           formula) {
  size_t count = inputs.size();
  size_t states = cell.states.size();
  inputs.append(cell.states);
  if (cell.isActive)
    inputs.push_back(cell.isActive);
  SmallVector<Buffer> outputs(cell.states.begin(), cell.states.end());
  if (cell.output)
    outputs.push_back(cell.output);

  cell.steps.map(inputs, outputs, [&](ImplicitLocOpBuilder &b, ValueRange x) {
    Scalars elements = widen(b, x.take_front(count));
    Scalars present = widen(b, x.slice(count, states));
    Scalars next = formula(elements, present);
    Scalar output = next.front();
    if (cell.isActive) {
      Value no = arith::ConstantIntOp::create(b, x.back().getType(), 0);
      Scalar isActive{
          &b, arith::CmpIOp::create(b, arith::CmpIPredicate::ne, x.back(), no)};
      output = select(isActive, output, 0.0F);
      for (auto [after, before] : llvm::zip_equal(next, present))
        after = select(isActive, after, before);
    }
    if (cell.output)
      next.push_back(output);
    Type type = x[count].getType();
    SmallVector<Value> results;
    for (Scalar result : next)
      results.push_back(type.isF32()
                            ? result.value
                            : arith::TruncFOp::create(b, type, result.value));
    return results;
  });
}

void buildRnnCell(const Cell &cell) {
  update(cell, {cell.projected, multiply(cell, cell.states[0], 0, 1)},
         [&](ArrayRef<Scalar> x, ArrayRef<Scalar>) {
           return Scalars{activate(cell, 0, x[0] + x[1])};
         });
}

/// The gates are z, r and h.
void buildGruCell(const Cell &cell) {
  Buffer hidden = cell.states[0];
  bool isLinear = cell.call.integer("linear_before_reset", 0) != 0;
  Buffer sums = multiply(cell, hidden, 0, isLinear ? 3 : 2);
  SmallVector<Buffer> reset{gatesOf(cell, cell.projected, 1),
                            gatesOf(cell, sums, 1)};
  SmallVector<Buffer> inputs{gatesOf(cell, cell.projected, 0),
                             gatesOf(cell, sums, 0),
                             gatesOf(cell, cell.projected, 2)};
  if (isLinear) {
    inputs.push_back(gatesOf(cell, sums, 2));
    inputs.append(reset);
  } else {
    // The second product needs the whole of the state that has been reset.
    Buffer kept = cell.addTemporary(1);
    reset.push_back(hidden);
    cell.steps.map(reset, kept, [&](ImplicitLocOpBuilder &b, ValueRange all) {
      Scalars x = widen(b, all);
      return SmallVector<Value>{(activate(cell, 0, x[0] + x[1]) * x[2]).value};
    });
    inputs.push_back(multiply(cell, kept, 2, 1));
  }
  update(cell, inputs, [&](ArrayRef<Scalar> x, ArrayRef<Scalar> states) {
    Scalar recurrent = isLinear ? activate(cell, 0, x[4] + x[5]) * x[3] : x[3];
    Scalar z = activate(cell, 0, x[0] + x[1]);
    Scalar candidate = activate(cell, 1, x[2] + recurrent);
    Scalar fresh = (-z + 1.0F) * candidate;
    return Scalars{fma(z, states[0], fresh)};
  });
}

/// The gates are i, o, f and c. The first three may have peepholes.
void buildLstmCell(const Cell &cell) {
  constexpr int64_t kGates = 4;
  SmallVector<Buffer> inputs;
  appendGates(inputs, cell, multiply(cell, cell.states[0], 0, kGates), kGates);
  appendGates(inputs, cell, cell.projected, kGates);
  appendGates(inputs, cell, cell.peepholes, cell.peepholes ? kGates - 1 : 0);
  bool isCoupled = cell.call.integer("input_forget", 0) != 0;
  update(cell, inputs, [&](ArrayRef<Scalar> x, ArrayRef<Scalar> states) {
    auto sumOf = [&](int64_t gate) { return x[kGates + gate] + x[gate]; };
    auto open = [&](int64_t gate, Scalar seen) {
      Scalar sum = sumOf(gate);
      if (cell.peepholes)
        sum = fma(x[(2 * kGates) + gate], seen, sum);
      return activate(cell, 0, sum);
    };
    Scalar input = open(0, states[1]);
    Scalar forget = isCoupled ? -input + 1.0F : open(2, states[1]);
    Scalar fresh = input * activate(cell, 1, sumOf(3));
    Scalar memory = fma(forget, states[1], fresh);
    Scalar output = open(1, memory);
    return Scalars{output * cell.activations[2](memory), memory};
  });
}

} // namespace epifuse::onnx_import
