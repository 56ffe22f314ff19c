// RNN, GRU and LSTM. One product projects the inputs of all time steps and both
// directions. Each direction is then a recurrence around the cell of Cells.h.

#include "../Casts.h"
#include "Cells.h"
#include "epifuse/Dialect/Interface.h"
#include "epifuse/Sizes/Materialize.h"

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"

#include <array>

using namespace mlir;

namespace epifuse::onnx_import {

namespace {

/// The positions of the inputs.
enum Input : uint8_t { X, W, R, B, Lengths, InitialH, InitialC, Peepholes };

struct CellKind {
  int64_t gates;
  size_t states;
  ArrayRef<StringRef> activations;
  void (*build)(const Cell &cell);
};

class LayerBuilder {
public:
  LayerBuilder(Call &call, const CellKind &kind)
      : call(call), build(call.build), kind(kind) {}

  Tensor run();

private:
  bool readAttributes();
  bool checkInputs();
  Shape shapeOf(StringRef axes, int64_t columns, int64_t directions = 1) const;
  Tensor project();
  void applyLengths();
  Tensor ofDirection(const Tensor &all, int64_t direction, size_t axis = 0);
  void addDirection(ImplicitLocOpBuilder &b, int64_t direction);

  Call &call;
  TensorBuilder &build;
  const CellKind &kind;
  int64_t hiddenSize = 0;
  /// For each direction, whether it goes backwards.
  SmallVector<bool, 2> isReversed;
  std::vector<Activation> activations;
  /// In the letters of RecurrenceBuilder, with `1` for the directions.
  StringRef inputAxes, stateAxes, outputAxes;
  Extent length, rows;

  Tensor projected, isActive;
  std::vector<Tensor> initialStates;
  /// What each direction gives.
  std::vector<Tensor> outputs;
  std::array<std::vector<Tensor>, 2> lastStates;
};

} // namespace

static bool isPacked(const Tensor &tensor) {
  auto argument = dyn_cast<BlockArgument>(tensor.value);
  return argument && cast<func::FuncOp>(argument.getOwner()->getParentOp())
                         .getArgAttr(argument.getArgNumber(), kPackedAttr);
}

bool LayerBuilder::readAttributes() {
  StringRef direction = call.text("direction", "forward");
  if (direction == "forward" || direction == "bidirectional")
    isReversed.push_back(false);
  if (direction == "reverse" || direction == "bidirectional")
    isReversed.push_back(true);
  if (isReversed.empty())
    build.fail("its direction is forward, reverse or bidirectional, not '" +
               direction + "'");
  activations = readActivations(call, kind.activations, std::ssize(isReversed));
  if (!(call.real("clip", 1) > 0))
    build.fail("its clip must be above 0");

  int64_t layout = call.integer("layout", 0);
  if (layout != 0 && layout != 1)
    build.fail("its layout is 0 or 1, not " + Twine(layout));
  inputAxes = layout == 0 ? "trc" : "rtc";
  stateAxes = layout == 0 ? "1rc" : "r1c";
  outputAxes = layout == 0 ? "t1rc" : "rt1c";
  // Exporters go on to join the directions with the columns. With the rows in
  // front of both, that moves nothing.
  if (layout == 0 && call.hasOutput(0) &&
      llvm::none_of(call.model.graph().output(), [&](const auto &output) {
        return output.name() == call.node.output(0);
      }))
    outputAxes = "tr1c";
  return !build.hasFailed();
}

bool LayerBuilder::checkInputs() {
  if (!call[W] || !call[R])
    build.fail("an input that it needs is missing");
  if (!call.areFloats({call[X], call[W], call[R], call[B], call[InitialH],
                       call[InitialC], call[Peepholes]}))
    return false;
  if (call[X].rank() != 3 || call[R].rank() != 3) {
    build.fail("its X and R must have 3 dimensions, but are " +
               build.describe(call[X].shape) + " and " +
               build.describe(call[R].shape));
    return false;
  }
  length = call[X].shape[inputAxes.find('t')];
  rows = call[X].shape[inputAxes.find('r')];
  Extent depth = call[R].shape.back();
  hiddenSize =
      call.integer("hidden_size", depth.isStatic() ? depth.value() : 0);
  if (hiddenSize < 1 || hiddenSize > INT32_MAX) {
    build.fail("its hidden_size must be above 0, and known at compile time");
    return false;
  }

  int64_t directions = std::ssize(isReversed);
  int64_t columns = kind.gates * hiddenSize;
  auto expect = [&](Input input, const Shape &shape, StringRef name) {
    if (call[input])
      build.expect(call[input], shape, name);
  };
  expect(W, {directions, columns, call[X].shape.back()}, "its W");
  expect(R, {directions, columns, hiddenSize}, "its R");
  expect(B, {directions, 2 * columns}, "its B");
  expect(Lengths, {rows}, "its sequence_lens");
  expect(InitialH, shapeOf(stateAxes, hiddenSize, directions), "its initial_h");
  expect(InitialC, shapeOf(stateAxes, hiddenSize, directions), "its initial_c");
  expect(Peepholes, {directions, 3 * hiddenSize}, "its P");
  if (call[Lengths] && call[Lengths].type != ElementType::I32)
    build.fail("its sequence_lens must be int32");
  return !build.hasFailed();
}

Shape LayerBuilder::shapeOf(StringRef axes, int64_t columns,
                            int64_t directions) const {
  Shape shape;
  for (char axis : axes)
    shape.push_back(axis == 't'   ? length
                    : axis == 'r' ? rows
                                  : Extent(axis == 'c' ? columns : directions));
  return shape;
}

Tensor LayerBuilder::project() {
  int64_t columns = kind.gates * hiddenSize;
  int64_t all = std::ssize(isReversed) * columns;
  Tensor weights = build.reshape(call[W], {all, call[X].shape.back()});
  Tensor sums = build.matmul(call[X], build.permute(weights, {1, 0}));
  if (!call[B])
    return sums;
  return add(build, sums,
             build.reshape(build.slice(call[B], 1, 0, columns), {all}));
}

/// A row keeps its states beyond its end, which also lets a reversed direction
/// start there. As in ONNX Runtime, an empty one's are 0.
void LayerBuilder::applyLengths() {
  auto alongRows = [&](StringRef axes) {
    return build.reshape(call[Lengths],
                         alongAxis(rows, axes.find('r'), axes.size()));
  };
  isActive =
      compare(build, "<", build.positions({length, rows}, 0, ElementType::I32),
              alongRows("tr"));
  for (size_t state : llvm::seq(kind.states))
    if (call[InitialH + state])
      initialStates[state] =
          where(build,
                compare(build, ">", alongRows(stateAxes),
                        build.scalar(0, ElementType::I32)),
                initialStates[state], build.scalar(0, call[X].type));
}

Tensor LayerBuilder::ofDirection(const Tensor &all, int64_t direction,
                                 size_t axis) {
  return build.slice(all, axis, direction, 1);
}

void LayerBuilder::addDirection(ImplicitLocOpBuilder &b, int64_t direction) {
  RecurrenceBuilder steps(b);
  // The cell's types must have all that is known of the shape. After a failure
  // any tensor will do, since the module is dropped.
  auto typed = [&](const Tensor &tensor, StringRef axes) -> Value {
    if (!tensor)
      return tensor::EmptyOp::create(b, SmallVector<int64_t>(axes.size(), 1),
                                     b.getF32Type());
    auto type = RankedTensorType::get(staticShapeOf(tensor.shape),
                                      mlirTypeOf(tensor.type, b));
    return b.createOrFold<tensor::CastOp>(type, tensor.value);
  };
  auto addInput = [&](const Tensor &tensor, StringRef axes) {
    return steps.addInput(typed(tensor, axes), axes);
  };
  auto addOutput = [&](StringRef axes, int64_t columns, ElementType type) {
    SmallVector<OpFoldResult> sizes;
    for (const Extent &extent : shapeOf(axes, columns))
      sizes.push_back(build.materialize(extent));
    return steps.addOutput(sizes, mlirTypeOf(type, b), axes);
  };
  auto addTemporary = [&](int64_t gates) {
    return addOutput("rc", gates * hiddenSize, ElementType::F32);
  };
  auto addWeights = [&](int64_t first, int64_t count) {
    Tensor weights = build.slice(ofDirection(call[R], direction), 1,
                                 first * hiddenSize, count * hiddenSize);
    if (!weights || weights.data || isPacked(weights))
      return addInput(weights, "1ck");
    // Transposed once, they are read where they lie at each point in time.
    return addInput(build.permute(weights, {0, 2, 1}), "1kc");
  };

  int64_t columns = kind.gates * hiddenSize;
  size_t count = kind.activations.size();
  Cell cell{.call = call,
            .steps = steps,
            .hiddenSize = hiddenSize,
            .activations =
                ArrayRef(activations).slice(direction * count, count),
            .addTemporary = addTemporary,
            .addWeights = addWeights};
  cell.projected = steps.columns(addInput(projected, inputAxes),
                                 direction * columns, columns);
  for (const Tensor &initial : initialStates)
    cell.states.push_back(steps.addState(
        typed(ofDirection(initial, direction, stateAxes.find('1')), stateAxes),
        stateAxes));
  if (call[B])
    cell.bias = addInput(
        build.slice(ofDirection(call[B], direction), 1, columns, columns),
        "1c");
  if (call[Peepholes])
    cell.peepholes = addInput(ofDirection(call[Peepholes], direction), "1c");
  if (isActive)
    cell.isActive = addInput(isActive, "tr");
  if (call.hasOutput(0))
    cell.output = addOutput(outputAxes, hiddenSize, call[X].type);
  kind.build(cell);
  steps.finish(isReversed[direction]);

  auto resultOf = [&](Cell::Buffer buffer) {
    return Tensor{steps.resultOf(buffer), call[X].type,
                  shapeOf(buffer.axes, hiddenSize)};
  };
  if (cell.output)
    outputs.push_back(resultOf(cell.output));
  for (auto [last, state] : llvm::zip(lastStates, cell.states))
    last.push_back(resultOf(state));
}

Tensor LayerBuilder::run() {
  if (!readAttributes() || !checkInputs())
    return {};
  projected = project();
  for (size_t state : llvm::seq(kind.states))
    initialStates.push_back(
        call[InitialH + state]
            ? call[InitialH + state]
            : build.broadcastTo(
                  build.scalar(0, call[X].type),
                  shapeOf(stateAxes, hiddenSize, std::ssize(isReversed))));
  if (call[Lengths])
    applyLengths();
  build.layer(projected, projected.type, projected.shape,
              [&](ArrayBuilder &arrays, ArrayRef<Value> values) {
                for (int64_t direction : llvm::seq(std::ssize(isReversed)))
                  addDirection(arrays.builder(), direction);
                return values.front();
              });
  if (build.hasFailed())
    return {};

  for (size_t state : llvm::seq(kind.states))
    call.moreOutputs.push_back(
        build.concat(lastStates[state], stateAxes.find('1')));
  // Nothing can read an output that has no name.
  if (!call.hasOutput(0))
    return call.moreOutputs.front();
  Tensor output = build.concat(outputs, outputAxes.find('1'));
  return outputAxes == "tr1c" ? build.permute(output, {0, 2, 1, 3}) : output;
}

static Tensor rnn(Call &call) {
  return LayerBuilder(call, {1, 1, {"Tanh"}, buildRnnCell}).run();
}

static Tensor gru(Call &call) {
  return LayerBuilder(call, {3, 1, {"Sigmoid", "Tanh"}, buildGruCell}).run();
}

static Tensor lstm(Call &call) {
  return LayerBuilder(call, {4, 2, {"Sigmoid", "Tanh", "Tanh"}, buildLstmCell})
      .run();
}

ArrayRef<Op> recurrentOps() {
  static constexpr auto kOps =
      std::to_array<Op>({{"GRU", gru}, {"LSTM", lstm}, {"RNN", rnn}});
  return kOps;
}

} // namespace epifuse::onnx_import
